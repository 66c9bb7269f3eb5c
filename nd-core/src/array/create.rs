//! Constructors.

use crate::eval::{Input, Map, Raw};
use crate::layout::{Layout, Shape, checked_len};
use crate::ops::convert;
use crate::storage::Storage;
use crate::{DType, Device, DynArray, Element, Float, Literal, NDArray, Number, Order, Result, View, bail, s};

/// An empty `Vec` with room for `len` elements, or an error where `Vec` would abort.
pub(crate) fn reserve<T>(len: usize, device: &Device) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    device.reserve_on_host(&mut elements, len).map(|()| elements)
}

/// The layout of `len` elements that are to fill `shape`.
pub(super) fn layout_of(len: usize, shape: &[usize], order: Order) -> Result<Layout> {
    let layout = Layout::dense(shape, order)?;
    if layout.len() != len {
        bail!(Shape, "the shape {shape:?} needs {} elements, not {len}", layout.len());
    }
    Ok(layout)
}

/// An element, or arrays or `Vec`s of those nested to any depth.
pub trait Nested {
    /// The type of the elements.
    type Elem: Element;

    /// Appends the lengths of the first list at each depth.
    #[doc(hidden)]
    fn measure(this: Option<&Self>, shape: &mut Vec<usize>);
    /// Appends the elements, unless a list differs from `shape`.
    #[doc(hidden)]
    fn flatten(&self, shape: &[usize], elements: &mut Vec<Self::Elem>) -> Result<()>;
}

impl<T: Element> Nested for T {
    type Elem = T;

    fn measure(_: Option<&Self>, _: &mut Vec<usize>) {}

    fn flatten(&self, _: &[usize], elements: &mut Vec<T>) -> Result<()> {
        elements.push(*self);
        Ok(())
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $List:ty, $len:expr;)*) => {$(
        impl<I: Nested, $($generics)*> Nested for $List {
            type Elem = I::Elem;

            fn measure(this: Option<&Self>, shape: &mut Vec<usize>) {
                shape.push(this.map_or($len, |list| list.len()));
                I::measure(this.and_then(|list| list.first()), shape);
            }

            fn flatten(&self, shape: &[usize], elements: &mut Vec<I::Elem>) -> Result<()> {
                if self.len() != shape[0] {
                    bail!(Shape, "the lists are ragged: one has {} entries, the first {}", self.len(), shape[0]);
                }
                self.iter().try_for_each(|item| item.flatten(&shape[1..], elements))
            }
        }
    )*};
}

lists!([const N: usize] [I; N], N; [] Vec<I>, 0; [] [I], 0;);

/// Each fails if the shape is too large or does not fit the elements, or if the device is out of memory.
impl<T: Element> NDArray<T> {
    /// An array of elements in C order. On the CPU it takes over the `Vec`.
    pub fn from_vec(elements: Vec<T>, shape: impl AsRef<[usize]>, device: &Device) -> Result<Self> {
        Self::from_vec_in(Order::C, elements, shape, device)
    }

    /// An array of elements in the given order. On the CPU it takes over the `Vec`.
    pub fn from_vec_in(order: Order, elements: Vec<T>, shape: impl AsRef<[usize]>, device: &Device) -> Result<Self> {
        let layout = layout_of(elements.len(), shape.as_ref(), order)?;
        Ok(Self::wrap(Raw::new(Storage::from_vec(device, elements)?, layout, T::DTYPE)))
    }

    /// An array of nested lists, such as `&[[1, 2], [3, 4]]`.
    pub fn from_nested(lists: &(impl Nested<Elem = T> + ?Sized), device: &Device) -> Result<Self> {
        let (mut shape, mut elements) = (Vec::new(), Vec::new());
        Nested::measure(Some(lists), &mut shape);
        lists.flatten(&shape, &mut elements)?;
        Self::from_vec(elements, shape, device)
    }

    /// An array of what `element` gives for each index. It is called on the host, in C order.
    pub fn from_fn(
        shape: impl AsRef<[usize]>,
        device: &Device,
        mut element: impl FnMut(&[usize]) -> T,
    ) -> Result<Self> {
        let shape = shape.as_ref();
        let len = checked_len(shape)?;
        let (mut elements, mut index): (_, Shape) = (reserve(len, device)?, smallvec::smallvec![0; shape.len()]);
        for _ in 0..len {
            elements.push(element(&index));
            for (at, &len) in index.iter_mut().zip(shape).rev() {
                *at = if *at + 1 == len { 0 } else { *at + 1 };
                if *at != 0 {
                    break;
                }
            }
        }
        Self::from_vec(elements, shape, device)
    }

    /// An array with one value everywhere.
    pub fn full(shape: impl AsRef<[usize]>, value: T, device: &Device) -> Result<Self> {
        DynArray::filled(shape, value.into(), device)?.typed()
    }

    /// An array of zeros.
    pub fn zeros(shape: impl AsRef<[usize]>, device: &Device) -> Result<Self> {
        Self::full(shape, 0.cast(), device)
    }

    /// An array of ones.
    pub fn ones(shape: impl AsRef<[usize]>, device: &Device) -> Result<Self> {
        Self::full(shape, 1.cast(), device)
    }

    /// The identity matrix of `size` rows.
    pub fn eye(size: usize, device: &Device) -> Result<Self> {
        let mut matrix = Self::zeros([size, size], device)?;
        matrix.view_mut().diagonal()?.assign(1.cast::<T>())?;
        Ok(matrix)
    }
}

impl DynArray {
    /// An array with one value everywhere, of that value's dtype.
    pub fn filled(shape: impl AsRef<[usize]>, value: Literal, device: &Device) -> Result<Self> {
        let raw = Raw::uninit(device, Layout::dense(shape.as_ref(), Order::C)?, value.dtype())?;
        raw.assign(Input::constant(value))?;
        Ok(Self::wrap(raw))
    }
}

impl<'a, T: Element> View<'a, T> {
    /// A view of a slice in C order. On the CPU it borrows the slice, and on a GPU it holds a copy.
    pub fn from_slice(elements: &'a [T], shape: impl AsRef<[usize]>, device: &Device) -> Result<Self> {
        let layout = layout_of(elements.len(), shape.as_ref(), Order::C)?;
        let storage =
            if device.is_host() { Storage::of_user(device, elements) } else { Storage::upload(device, elements)? };
        Ok(Self::wrap(Raw::new(storage, layout, T::DTYPE)))
    }
}

/// start + i·step for `len` values of i, computed in `W`.
///
/// An index is the sum of a coarse and a fine part, so that the host makes only about 2√len of them.
fn ramp<W: Element>(dtype: DType, start: W, step: W, len: usize, device: &Device) -> Result<Raw> {
    let width = len.isqrt().max(1024).min(len.max(1));
    let grid = Raw::uninit(device, Layout::dense(&[len.div_ceil(width), width], Order::C)?, dtype)?;
    let coarse = NDArray::<W>::from_fn([grid.shape()[0], 1], device, |at| ((at[0] * width) as u64).cast())?;
    let fine = NDArray::<W>::from_fn([width], device, |at| (at[0] as u64).cast())?;
    let inputs = [Input::Array(coarse.raw()), Input::Array(fine.raw()), Input::constant(start), Input::constant(step)];
    Map { name: "ramp", kernel: convert::ramp(dtype), inputs: &inputs }.write(&grid)?;
    Ok(grid.with(Layout::dense(&[len], Order::C)?))
}

impl<T: Number> NDArray<T> {
    /// `start`, `start + step` and so on, up to but without `stop`.
    ///
    /// # Errors
    /// If `step` is zero, or an argument is not finite.
    pub fn arange(start: T, stop: T, step: T, device: &Device) -> Result<Self> {
        if step == T::default() || ![start, stop, step].iter().all(|x| x.cast::<f64>().is_finite()) {
            bail!(
                Argument,
                "arange: from {start} to {stop} by {step} has no end: use finite numbers and a step that is not 0"
            );
        }
        let raw = if T::DTYPE.is_float() {
            let [start, stop, step] = [start, stop, step].map(T::cast::<f64>);
            let steps = ((stop - start) / step).ceil();
            // A step such as 0.01 is rounded, which may add a last value that is `stop` in all but name.
            let last = start + (steps - 1.0) * step;
            let is_stop = (stop - last.cast::<T>().cast::<f64>()) / step <= 0.0 && (stop - last) / step < 0.5;
            ramp(T::DTYPE, start, step, (steps - f64::from(u8::from(is_stop))) as usize, device)
        } else {
            let wide = |x: T| Literal::from(x).whole().expect("it is an integer");
            let span = ((wide(stop) - wide(start)) * wide(step).signum()).max(0) as u128;
            let len = span.div_ceil(wide(step).unsigned_abs()).try_into().unwrap_or(usize::MAX);
            ramp(T::DTYPE, start.cast::<i64>(), step.cast(), len, device)
        };
        raw.map(Self::wrap)
    }
}

impl<T: Float> NDArray<T> {
    /// `len` evenly spaced values from `start` to `stop`, both included.
    pub fn linspace(start: T, stop: T, len: usize, device: &Device) -> Result<Self> {
        let (from, to, steps) = (start.cast::<f64>(), stop.cast::<f64>(), len.saturating_sub(1).max(1) as f64);
        if !(to - from).is_finite() {
            bail!(Argument, "linspace: the distance from {start:?} to {stop:?} is not a finite number");
        }
        let mut values = Self::wrap(ramp(T::DTYPE, from, (to - from) / steps, len, device)?);
        if len > 1 {
            values.slice_mut(s![-1]).assign(stop)?;
        }
        Ok(values)
    }
}
