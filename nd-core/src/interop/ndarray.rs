//! Conversions to and from the `ndarray` crate.

use ndarray::{
    Array, ArrayBase, ArrayD, ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD, Axis, Dimension, IxDyn, RawData,
    ShapeBuilder, StrideShape,
};

use super::memory::spanning;
use crate::array::reserve;
use crate::backend::Address;
use crate::eval::Raw;
use crate::storage::Storage;
use crate::{Device, Element, NDArray, Order, Result, View, ViewMut, bail};

/// A copy on the device, in Fortran order if the array is in that and else in C order.
fn uploaded<T: Element, D: Dimension>(array: ArrayView<'_, T, D>, device: &Device) -> Result<NDArray<T>> {
    if let Some(elements) = array.as_slice() {
        return View::from_slice(elements, array.shape(), device)?.to_array();
    }
    if array.t().is_standard_layout() {
        return Ok(uploaded(array.t(), device)?.t());
    }
    let mut elements = reserve(array.len(), device)?;
    elements.extend(array.iter().copied());
    NDArray::from_vec(elements, array.shape(), device)
}

/// An array's shape and lowest element. `ndarray` takes no negative strides, so each axis runs forwards from there.
fn forwards<T: Element>(array: &View<'_, T>) -> Result<(StrideShape<IxDyn>, *mut T)> {
    if !array.device().is_host() {
        bail!(Device, "ndarray cannot view an array on {:?}: copy it with `to_ndarray`", array.device());
    }
    let first = std::ptr::with_exposed_provenance_mut::<T>(array.address()? as usize);
    let (layout, span) = spanning(array.shape(), array.strides())?;
    let strides: Vec<usize> = layout.strides.iter().map(|stride| stride.unsigned_abs()).collect();
    Ok(match span {
        // The default strides of an empty shape are zero.
        0 => (IxDyn(array.shape()).into(), std::ptr::dangling_mut()),
        _ => (IxDyn(array.shape()).strides(IxDyn(&strides)), first.wrapping_offset(-layout.offset)),
    })
}

/// Turns round the axes that [`forwards`] has turned.
fn turned<S: RawData>(mut view: ArrayBase<S, IxDyn>, strides: &[isize]) -> ArrayBase<S, IxDyn> {
    (0..strides.len()).filter(|&axis| strides[axis] < 0).for_each(|axis| view.invert_axis(Axis(axis)));
    view
}

impl<T: Element> NDArray<T> {
    /// Takes over an array of `ndarray` on the CPU, whatever its strides, and uploads it to a GPU.
    ///
    /// # Errors
    /// If it has too many axes, or the device is out of memory.
    pub fn from_ndarray<D: Dimension>(array: Array<T, D>, device: &Device) -> Result<Self> {
        if !device.is_host() {
            return uploaded(array.view(), device);
        }
        let (mut layout, _) = spanning(array.shape(), array.strides())?;
        let (elements, first) = array.into_raw_vec_and_offset();
        layout.offset = first.unwrap_or(0) as isize;
        Ok(Self::wrap(Raw::new(Storage::from_vec(device, elements)?, layout, T::DTYPE)))
    }
}

impl<'a, T: Element> View<'a, T> {
    /// Borrows a view of `ndarray` on the CPU, whatever its strides, and uploads it to a GPU.
    ///
    /// # Errors
    /// If it has too many axes, or the device is out of memory.
    pub fn from_ndarray_view<D: Dimension>(view: ArrayView<'a, T, D>, device: &Device) -> Result<Self> {
        if !device.is_host() {
            return uploaded(view, device);
        }
        let address = view.as_ptr().expose_provenance() as Address;
        // SAFETY: the view keeps its elements valid and unchanged for `'a`.
        unsafe { Self::from_raw_parts(address, view.shape(), view.strides(), device) }
    }

    /// The same memory as a view of `ndarray`, whatever its strides.
    ///
    /// # Errors
    /// If the array is not in host memory.
    pub fn as_ndarray(&self) -> Result<ArrayViewD<'_, T>> {
        let (shape, lowest) = forwards(self)?;
        // SAFETY: these are the array's elements, and nothing writes them while this view exists.
        Ok(turned(unsafe { ArrayView::from_shape_ptr(shape, lowest) }, self.strides()))
    }

    /// A copy in an array of `ndarray`, from any device.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        self.clone().into_ndarray()
    }

    /// As [`to_ndarray`](Self::to_ndarray), but without a copy where [`into_vec`](Self::into_vec) makes none of this
    /// array or of its transpose.
    pub fn into_ndarray(self) -> Result<ArrayD<T>> {
        let is_fortran = !self.is_contiguous(Order::C) && self.is_contiguous(Order::Fortran);
        let shape = IxDyn(self.shape()).set_f(is_fortran);
        let mut raw = self.into_raw();
        if is_fortran {
            raw.layout = raw.layout.transpose();
        }
        Ok(ArrayD::from_shape_vec(shape, Self::wrap(raw).into_vec()?).expect("the elements fill the shape"))
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// Borrows a mutable view of `ndarray`, whatever its strides.
    ///
    /// # Errors
    /// If it has too many axes, or the device does not work on host memory.
    pub fn from_ndarray_view<D: Dimension>(mut view: ArrayViewMut<'a, T, D>, device: &Device) -> Result<Self> {
        if !device.is_host() {
            bail!(Device, "{device:?} cannot write into an ndarray: compute there, and read with `to_ndarray`");
        }
        let address = view.as_mut_ptr().expose_provenance() as Address;
        // SAFETY: the view is the only way to its elements for `'a`, and repeats none.
        unsafe { Self::from_raw_parts(address, view.shape(), view.strides(), device) }
    }

    /// The same memory as a mutable view of `ndarray`, whatever its strides.
    ///
    /// # Errors
    /// If the array is not in host memory.
    pub fn into_ndarray(self) -> Result<ArrayViewMutD<'a, T>> {
        let (shape, lowest) = forwards(&self.view())?;
        // SAFETY: these are this view's elements, which nothing else can reach for `'a`. None is repeated.
        Ok(turned(unsafe { ArrayViewMut::from_shape_ptr(shape, lowest) }, self.view().strides()))
    }
}
