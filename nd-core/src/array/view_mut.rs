//! Mutable views.

use std::marker::PhantomData;

use super::create::layout_of;
use super::views::shared_views;
use crate::error::or_panic;
use crate::eval::{Input, Raw, check_same_dtype};
use crate::layout::Layout;
use crate::storage::Storage;
use crate::{Argument, Axes, Device, Element, Index, Indices, Kind, Order, Result, Slice, View, bail};

/// Exclusive access to some of an array's elements, on any device.
///
/// Its views consume it. Call [`reborrow`](Self::reborrow) first to keep it.
#[must_use]
pub struct ViewMut<'a, T: Kind> {
    pub(super) raw: Raw,
    elements: PhantomData<&'a mut T>,
}

/// Writing first copies storage that is shared or borrowed, and makes a broadcast array dense.
impl<T: Kind> View<'_, T> {
    /// All elements, for writing. Panics if the device has no memory for the copy.
    #[track_caller]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        or_panic(self.unshared())
    }

    pub(crate) fn unshared(&mut self) -> Result<ViewMut<'_, T>> {
        self.raw.make_unique()?;
        Ok(ViewMut::wrap(self.raw.lend()))
    }

    /// The part that an [`s!`](crate::s) list picks, for writing. Panics as [`slice`](Self::slice) does.
    #[track_caller]
    pub fn slice_mut(&mut self, entries: impl AsRef<[Slice]>) -> ViewMut<'_, T> {
        self.view_mut().slice(entries)
    }

    /// See [`ViewMut::assign`].
    pub fn assign<'b>(&mut self, source: impl Into<Argument<'b, T>>) -> Result<()> {
        self.overwrite(source.into().erase()).map_err(|error| error.during("assign"))
    }

    /// See [`ViewMut::fill`].
    #[track_caller]
    pub fn fill(&mut self, value: T::Scalar) {
        or_panic(self.overwrite(value.into().into()).map_err(|error| error.during("fill")));
    }

    /// Nothing of the old elements is needed, so storage that is shared or may be spoilt is left behind.
    fn overwrite(&mut self, source: Argument<'_, crate::Erased>) -> Result<()> {
        if self.raw.is_unique() && !self.raw.storage().is_doubtful() {
            return self.view_mut().overwrite(source);
        }
        let fresh = Raw::uninit(self.device(), self.raw.layout.dense_like()?, self.dtype())?;
        ViewMut::<T>::wrap(fresh.lend()).overwrite(source)?;
        self.raw = fresh;
        Ok(())
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// A mutable view of a slice in C order.
    ///
    /// # Errors
    /// If the shape does not fit, or the device does not work on host memory.
    pub fn from_slice(elements: &'a mut [T], shape: impl AsRef<[usize]>, device: &Device) -> Result<Self> {
        if !device.is_host() {
            bail!(Device, "{device:?} cannot write into a slice: compute there, and read with `to_vec`");
        }
        let layout = layout_of(elements.len(), shape.as_ref(), Order::C)?;
        Ok(Self::wrap(Raw::new(Storage::of_user(device, std::ptr::from_mut(elements)), layout, T::DTYPE)))
    }

    /// Replaces the element at an index such as `[2, -1]`.
    pub fn set(&mut self, index: impl Indices, value: T) -> Result<()> {
        self.raw.with(self.raw.layout.element(&index.to_list())?).assign(Input::constant(value))
    }

    /// The elements, if they are in host memory in C order without gaps.
    pub fn into_slice(self) -> Option<&'a mut [T]> {
        let len = self.view().as_slice()?.len();
        let start = std::ptr::with_exposed_provenance_mut(self.raw.address() as usize);
        // SAFETY: these are this view's elements, which nothing else can reach for `'a`.
        Some(if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(start, len) } })
    }
}

impl<T: Kind> ViewMut<'_, T> {
    /// `raw` must repeat no element, and be the only way to its elements while this lives.
    pub(crate) fn wrap(raw: Raw) -> Self {
        Self { raw, elements: PhantomData }
    }

    pub(crate) fn raw(&self) -> &Raw {
        &self.raw
    }

    pub(crate) fn into_raw(self) -> Raw {
        self.raw
    }

    fn with_layout(mut self, name: &str, change: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Self> {
        self.raw.layout = change(&self.raw.layout).map_err(|error| error.during(name))?;
        Ok(self)
    }

    shared_views!(self: Self);

    /// The same elements in C order under another shape.
    ///
    /// # Errors
    /// If the sizes differ, or strides cannot express it.
    pub fn reshape(self, shape: impl Indices) -> Result<Self> {
        self.with_layout("reshape", |layout| match layout.reshape(&layout.infer_shape(&shape.to_list())?)? {
            Some(layout) => Ok(layout),
            None => bail!(Shape, "the strides {:?} would need a copy: make the array contiguous first", layout.strides),
        })
    }

    /// The two parts before and from `index` along `axis`, which can be written at the same time.
    pub fn split_at(self, axis: impl Index, index: usize) -> Result<(Self, Self)> {
        let (before, after) =
            self.raw.layout.split(axis.to_isize(), index).map_err(|error| error.during("split_at"))?;
        Ok((Self::wrap(self.raw.with(before)), Self::wrap(self.raw.with(after))))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.raw.shape()
    }

    /// The same elements, for reading.
    pub fn view(&self) -> View<'_, T> {
        View::wrap(self.raw.lend())
    }

    /// The same elements, for a shorter time.
    pub fn reborrow(&mut self) -> ViewMut<'_, T> {
        ViewMut::wrap(self.raw.lend())
    }

    /// Overwrites the elements with an array, which is broadcast, or with a scalar.
    ///
    /// # Errors
    /// If the source differs in dtype or device, or does not broadcast to this shape.
    pub fn assign<'b>(&mut self, source: impl Into<Argument<'b, T>>) -> Result<()> {
        self.overwrite(source.into().erase()).map_err(|error| error.during("assign"))
    }

    /// Overwrites the elements with one value. Panics where [`assign`](Self::assign) fails.
    #[track_caller]
    pub fn fill(&mut self, value: T::Scalar) {
        or_panic(self.overwrite(value.into().into()).map_err(|error| error.during("fill")));
    }

    fn overwrite(&mut self, source: Argument<'_, crate::Erased>) -> Result<()> {
        let source = source.input(self.raw.dtype)?;
        check_same_dtype(self.raw.dtype, source.dtype())?;
        self.raw.assign(source)
    }
}

impl<'a, T: Kind> From<&'a mut View<'_, T>> for ViewMut<'a, T> {
    #[track_caller]
    fn from(array: &'a mut View<'_, T>) -> Self {
        array.view_mut()
    }
}

impl<'a, T: Kind> From<&'a mut ViewMut<'_, T>> for ViewMut<'a, T> {
    fn from(view: &'a mut ViewMut<'_, T>) -> Self {
        view.reborrow()
    }
}
