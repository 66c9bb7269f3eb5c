//! Reading elements, and moving them between devices.

use std::borrow::Cow;

use super::create::reserve;
use crate::eval::Raw;
use crate::layout::Layout;
use crate::plan::unrecorded;
use crate::storage::Storage;
use crate::{Device, Element, Indices, Kind, NDArray, Order, Result, View, bail, with_dtype};

/// Reading waits for the device. It fails if the elements depend on an op that faulted there.
impl<T: Element> View<'_, T> {
    /// The elements, if they are in host memory in C order without gaps.
    pub fn as_slice(&self) -> Option<&[T]> {
        if !self.device().is_host() || !self.is_contiguous(Order::C) || self.raw.storage().verify().is_err() {
            return None;
        }
        if self.is_empty() {
            return Some(&[]);
        }
        let start = std::ptr::with_exposed_provenance(self.raw.address() as usize);
        // SAFETY: these are the array's elements, and nothing writes them while this view exists.
        Some(unsafe { std::slice::from_raw_parts(start, self.len()) })
    }

    /// The elements in C order, in host memory. It copies only if they are not so already.
    pub fn to_host(&self) -> Result<Cow<'_, [T]>> {
        self.as_slice().map_or_else(|| self.to_vec().map(Cow::Owned), |elements| Ok(Cow::Borrowed(elements)))
    }

    /// The elements in C order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.raw.storage().verify()?;
        unrecorded(|| self.read())
    }

    fn read(&self) -> Result<Vec<T>> {
        let (len, device) = (self.len(), self.device());
        let mut elements = reserve::<T>(len, device)?;
        if len == 0 {
            return Ok(elements);
        }
        if device.is_host() && !self.is_contiguous(Order::C) {
            let room = std::ptr::slice_from_raw_parts(elements.as_mut_ptr(), len);
            let target = Raw::new(Storage::of_user(device, room), Layout::dense(self.shape(), Order::C)?, T::DTYPE);
            target.assign(crate::eval::Input::Array(&self.raw))?;
        } else {
            let dense = self.raw.contiguous(Order::C)?;
            // SAFETY: the source is `len` elements without gaps, for which there is room.
            unsafe { device.download(elements.as_mut_ptr().cast(), dense.address(), len * size_of::<T>())? };
        }
        // SAFETY: either branch has written all elements.
        unsafe { elements.set_len(len) };
        Ok(elements)
    }

    /// The elements one by one, in C order, by way of [`to_host`](Self::to_host).
    pub fn iter(&self) -> Result<impl ExactSizeIterator<Item = T> + DoubleEndedIterator> {
        let elements = self.to_host()?;
        Ok((0..elements.len()).map(move |at| elements[at]))
    }

    /// The element at an index such as `[2, -1]`.
    pub fn get(&self, index: impl Indices) -> Result<T> {
        Self::wrap(self.raw.with(self.raw.layout.element(&index.to_list())?)).item()
    }

    /// The only element, such as the result of a reduction over all axes.
    pub fn item(&self) -> Result<T> {
        if self.len() != 1 {
            bail!(Shape, "item: the shape {:?} has {} elements, not one", self.shape(), self.len());
        }
        Ok(self.to_host()?[0])
    }

    /// Replaces the element at an index such as `[2, -1]`.
    pub fn set(&mut self, index: impl Indices, value: T) -> Result<()> {
        self.unshared()?.set(index, value)
    }
}

impl<T: Kind> View<'_, T> {
    /// The same elements on that device. If they are there already, this is [`to_array`](Self::to_array).
    pub fn to_device(&self, device: &Device) -> Result<NDArray<T>> {
        if self.device() == device {
            return self.to_array();
        }
        let order =
            if self.is_contiguous(Order::C) || !self.is_contiguous(Order::Fortran) { Order::C } else { Order::Fortran };
        let in_c_order = if order == Order::C { self.raw.clone() } else { self.raw.with(self.raw.layout.transpose()) };
        let storage = with_dtype!(self.dtype(), U => match View::<U>::wrap(in_c_order).to_host()? {
            Cow::Borrowed(elements) => Storage::upload(device, elements),
            Cow::Owned(elements) => Storage::from_vec(device, elements),
        });
        Ok(View::wrap(Raw::new(storage?, Layout::dense(self.shape(), order)?, self.dtype())))
    }
}
