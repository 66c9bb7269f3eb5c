//! The addresses of arrays, and arrays over memory that other code has allocated.

use std::any::Any;

use crate::backend::Address;
use crate::eval::Raw;
use crate::layout::{Layout, checked_len};
use crate::storage::Storage;
use crate::{DType, Device, Element, Kind, NDArray, Order, Result, View, ViewMut, bail};

/// The layout of these axes from their lowest element on, and how many elements it spans.
pub(super) fn spanning(shape: &[usize], strides: &[isize]) -> Result<(Layout, usize)> {
    if strides.len() != shape.len() {
        bail!(Shape, "the strides {strides:?} do not fit the shape {shape:?}: give one for each axis");
    }
    if checked_len(shape)? == 0 {
        return Ok((Layout::dense(shape, Order::C)?, 0));
    }
    // The stride of an axis of length 1 may be anything, and so is not kept.
    let axes = shape.iter().zip(strides).map(|(&len, &stride)| (len, if len == 1 { 0 } else { stride }));
    let mut layout = Layout::from_axes(axes, 0);
    let reach = |(len, stride): (usize, isize)| (len as i128 - 1) * stride as i128;
    let span = 1 + layout.axes().map(|axis| reach(axis).abs()).sum::<i128>();
    if span > isize::MAX as i128 / 8 {
        bail!(Shape, "the shape {shape:?} with the strides {strides:?} spans too many elements to address");
    }
    layout.offset = -layout.axes().map(|axis| reach(axis).min(0)).sum::<i128>() as isize;
    Ok((layout, span as usize))
}

fn foreign(
    owner: Option<Box<dyn Any + Send + Sync>>,
    address: Address,
    (layout, span): (Layout, usize),
    dtype: DType,
    device: &Device,
) -> Result<Raw> {
    let size = dtype.size();
    if span > 0 && (address == 0 || !address.is_multiple_of(size as u64)) {
        bail!(Argument, "no {dtype} can be at the address {address:#x}: it must be a multiple of {size}, and not 0");
    }
    let lowest = address.wrapping_sub((layout.offset as usize * size) as u64);
    Ok(Raw::new(Storage::foreign(device, lowest, span * size, owner), layout, dtype))
}

impl<T: Kind> View<'_, T> {
    /// Where the element at the start of every axis is: an exposed pointer on the CPU, a `CUdeviceptr` on a GPU.
    ///
    /// It is for reading, while this array lives unchanged. On a GPU, the ops that write it may still be queued.
    ///
    /// # Errors
    /// If the elements depend on an op that faulted.
    pub fn address(&self) -> Result<Address> {
        self.raw().storage().verify().map(|()| self.raw().address())
    }
}

impl<T: Kind> ViewMut<'_, T> {
    /// As [`View::address`], for writing too. A bool must be written as 0 or 1.
    pub fn address(&mut self) -> Result<Address> {
        self.view().address()
    }
}

impl<'a, T: Element> View<'a, T> {
    /// A view of the device's memory, with the element at the start of every axis at `address`. Strides count elements.
    ///
    /// # Errors
    /// If the address is null or misaligned, or the shape is too large or has other axes than the strides.
    ///
    /// # Safety
    /// The elements are valid values of `T` in one allocation that the device can reach. They stay there, unchanged,
    /// for `'a` and until the device has finished the ops that were launched on them.
    pub unsafe fn from_raw_parts(
        address: Address,
        shape: &[usize],
        strides: &[isize],
        device: &Device,
    ) -> Result<Self> {
        foreign(None, address, spanning(shape, strides)?, T::DTYPE, device).map(Self::wrap)
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// As [`View::from_raw_parts`], for writing too.
    ///
    /// # Safety
    /// As there. Also, no two indices lead to the same element, and nothing else reads the elements in that time.
    pub unsafe fn from_raw_parts(
        address: Address,
        shape: &[usize],
        strides: &[isize],
        device: &Device,
    ) -> Result<Self> {
        foreign(None, address, spanning(shape, strides)?, T::DTYPE, device).map(Self::wrap)
    }
}

impl<T: Element> NDArray<T> {
    /// Takes over the device's memory at `address`, in C order. `owner` is dropped with the last view of it.
    ///
    /// # Errors
    /// If the address is null or misaligned, or the shape is too large.
    ///
    /// # Safety
    /// The elements are valid values of `T` that the device can reach, and nothing else uses them. They stay there
    /// until `owner` is dropped and the device has finished the ops that were launched before that.
    pub unsafe fn from_owner(
        owner: impl Any + Send + Sync,
        address: Address,
        shape: &[usize],
        device: &Device,
    ) -> Result<Self> {
        let extent = (Layout::dense(shape, Order::C)?, checked_len(shape)?);
        foreign(Some(Box::new(owner)), address, extent, T::DTYPE, device).map(Self::wrap)
    }
}

impl<T: Element> View<'_, T> {
    /// The elements in C order. If this is the only view of a `Vec` that was taken over, and is all of it in that
    /// order, the `Vec` comes back without a copy.
    pub fn into_vec(self) -> Result<Vec<T>> {
        let mut raw = self.into_raw();
        if raw.layout.is_dense(Order::C)
            && raw.fills_storage()
            && let Some(elements) = raw.take_vec()
        {
            return Ok(elements);
        }
        View::<T>::wrap(raw).to_vec()
    }
}
