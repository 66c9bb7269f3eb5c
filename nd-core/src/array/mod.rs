//! Arrays.

mod access;
mod argument;
mod compare;
mod create;
mod display;
mod operators;
mod products;
mod view_mut;
mod views;
mod write_into;

use std::marker::PhantomData;

pub use argument::Argument;
pub use create::Nested;
pub(crate) use create::reserve;
pub(crate) use operators::binary_operators;
pub use view_mut::ViewMut;
pub use write_into::WriteInto;

use crate::error::or_panic;
use crate::eval::{Call, Input, Map, Raw};
use crate::ops::{Subject, convert};
use crate::{DType, Device, Element, Erased, Kind, Order, Result, bail};

/// An n-dimensional array on a device, which may borrow its elements for `'a`.
///
/// This is the one array type: [`NDArray`] is a view that borrows nothing. Clones and views share storage and cost
/// O(1). Writing to shared storage copies it first, so no array ever changes because another was written to.
///
/// Ops come from the traits in [`ops`](crate::ops), and from the arithmetic and bitwise operators.
#[derive(Clone)]
#[must_use]
#[repr(transparent)]
pub struct View<'a, T: Kind> {
    raw: Raw,
    elements: PhantomData<&'a T>,
}

/// An n-dimensional array on a device. [`View`] has its methods.
pub type NDArray<T> = View<'static, T>;
/// A [`View`] whose dtype is known only at run time.
pub type DynView<'a> = View<'a, Erased>;
/// An [`NDArray`] whose dtype is known only at run time.
pub type DynArray = NDArray<Erased>;

impl<'a, T: Kind> View<'a, T> {
    /// `raw` must stay valid and unchanged for `'a`.
    #[inline]
    pub(crate) fn wrap(raw: Raw) -> Self {
        assert!(T::KNOWN.is_none_or(|dtype| dtype == raw.dtype), "an op's row has the wrong result type");
        Self { raw, elements: PhantomData }
    }

    #[inline]
    pub(crate) fn raw(&self) -> &Raw {
        &self.raw
    }

    /// It must keep its dtype, and stay valid for `'a`.
    pub(crate) fn raw_mut(&mut self) -> &mut Raw {
        &mut self.raw
    }

    #[inline]
    pub(crate) fn into_raw(self) -> Raw {
        self.raw
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.raw.shape()
    }

    /// How many elements apart the neighbours along each axis are in memory.
    pub fn strides(&self) -> &[isize] {
        &self.raw.layout.strides
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.raw.layout.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.raw.dtype
    }

    /// Where the elements are.
    pub fn device(&self) -> &Device {
        self.raw.device()
    }

    /// Whether the elements lie in that order without gaps.
    pub fn is_contiguous(&self, order: Order) -> bool {
        self.raw.layout.is_dense(order)
    }

    /// Whether the two are views of the same memory.
    pub fn shares_storage<U: Kind>(&self, other: &View<'_, U>) -> bool {
        self.raw.shares_storage(&other.raw)
    }

    /// The same array with its dtype as a run-time value.
    pub fn erase(self) -> DynView<'a> {
        View::wrap(self.raw)
    }

    /// The same array with `U` as its element type.
    ///
    /// # Errors
    /// If that is not its dtype. [`cast`](Self::cast) converts.
    pub fn typed<U: Element>(self) -> Result<View<'a, U>> {
        if self.dtype() != U::DTYPE {
            bail!(DType, "the array holds {}, not {}: convert it with `cast`", self.dtype(), U::DTYPE);
        }
        Ok(View::wrap(self.raw))
    }

    /// The same elements in an array that borrows nothing. It copies only what is borrowed.
    pub fn to_array(&self) -> Result<NDArray<T>> {
        self.raw.cast(self.dtype()).map(View::wrap)
    }

    /// The same elements in that order without gaps. It copies only if they are not so already.
    pub fn contiguous(&self, order: Order) -> Result<Self> {
        self.raw.contiguous(order).map(Self::wrap)
    }

    /// The elements converted as by [`Element::cast`]. Panics where [`cast_to`](Self::cast_to) fails.
    #[track_caller]
    pub fn cast<U: Element>(&self) -> NDArray<U> {
        View::wrap(or_panic(self.cast_to(U::DTYPE)).raw)
    }

    /// The elements converted as by [`Element::cast`], to a dtype chosen at run time.
    ///
    /// # Errors
    /// If the device is out of memory.
    pub fn cast_to(&self, dtype: DType) -> Result<DynArray> {
        self.raw.cast(dtype).map(View::wrap).map_err(|error| error.during("cast"))
    }
}

impl View<'_, bool> {
    /// NumPy's `where`: the element of `x` where this is true, else that of `y`. All three are broadcast.
    ///
    /// # Errors
    /// If the operands differ in dtype or device, or do not broadcast.
    #[doc(alias = "where")]
    pub fn select<'b, T: Kind>(
        &self,
        x: impl Into<Argument<'b, T>>,
        y: impl Into<Argument<'b, T>>,
    ) -> Result<NDArray<T>> {
        let (x, y) = (x.into(), y.into());
        let run = || {
            let dtype = y.array().filter(|_| x.array().is_none()).map_or(x.dtype(), |y| y.dtype);
            let inputs = [Input::Array(&self.raw), x.input(dtype)?, y.input(dtype)?];
            crate::eval::check_same_dtype(dtype, inputs[2].dtype())?;
            Map { name: "select", kernel: convert::select(dtype), inputs: &inputs }.create(dtype)
        };
        run().map(View::wrap).map_err(|error| error.during("select"))
    }
}

impl<T: Kind> Subject for View<'_, T> {
    type Elem = T;
    type Output<U: Kind> = NDArray<U>;
    type Second<'y> = Argument<'y, Erased>;

    #[inline]
    fn call<U: Kind>(&self, call: Call<Argument<'_, Erased>>) -> Result<NDArray<U>> {
        Ok(View::wrap(call.run(&self.raw, None)?.expect("there is no target")))
    }
}
