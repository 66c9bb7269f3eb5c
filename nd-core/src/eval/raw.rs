//! An array without its element type and lifetime.

use std::ptr::NonNull;
use std::sync::Arc;

use super::{Input, Map};
use crate::backend::{Address, Operand};
use crate::layout::Layout;
use crate::ops::convert;
use crate::plan::{is_recording, mark_temporary};
use crate::storage::Storage;
use crate::{DType, Device, Order, Result};

#[derive(Clone)]
enum Handle {
    /// Counts as a user of the storage.
    Shared(Arc<Storage>),
    /// Taken from an array that is mutably borrowed for as long as the typed wrapper of this one lives.
    Lent(NonNull<Storage>),
}

// SAFETY: `Lent` is a shared reference to a `Storage`, which is `Sync`.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// Every element of the layout lies inside the storage.
///
/// Nothing is written through a `Raw` unless it is new, [unique](Self::is_unique), or that of a `ViewMut`. So an
/// input can overlap an output only by being the very same elements.
#[derive(Clone)]
pub(crate) struct Raw {
    handle: Handle,
    pub layout: Layout,
    pub dtype: DType,
}

impl Raw {
    #[inline]
    pub fn new(storage: Storage, layout: Layout, dtype: DType) -> Self {
        Self { handle: Handle::Shared(Arc::new(storage)), layout, dtype }
    }

    /// An array with a gapless layout, whose elements the caller must write before any is read.
    #[inline]
    pub fn uninit(device: &Device, layout: Layout, dtype: DType) -> Result<Self> {
        let mut storage = Storage::allocate(device, layout.len() * dtype.size())?;
        mark_temporary(&mut storage);
        Ok(Self::new(storage, layout, dtype))
    }

    #[inline]
    pub fn storage(&self) -> &Storage {
        match &self.handle {
            Handle::Shared(storage) => storage,
            // SAFETY: see `Handle::Lent`.
            Handle::Lent(storage) => unsafe { storage.as_ref() },
        }
    }

    #[inline]
    pub fn device(&self) -> &Device {
        &self.storage().device
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    #[inline]
    pub fn address(&self) -> Address {
        self.storage().address.wrapping_add_signed(self.layout.offset as i64 * self.dtype.size() as i64)
    }

    #[inline]
    pub fn operand(&self) -> Operand {
        Operand { dtype: self.dtype, address: self.address(), constant: None }
    }

    /// Another view of the same storage.
    #[inline]
    pub fn with(&self, layout: Layout) -> Self {
        Self { handle: self.handle.clone(), layout, dtype: self.dtype }
    }

    /// A view of the same storage, which holds elements of that dtype there.
    pub fn retyped(&self, layout: Layout, dtype: DType) -> Self {
        Self { dtype, ..self.with(layout) }
    }

    /// A handle that does not count as a user. It must not outlive this one.
    #[inline]
    pub fn lend(&self) -> Self {
        Self { handle: Handle::Lent(self.storage().into()), layout: self.layout.clone(), dtype: self.dtype }
    }

    /// Whether this keeps its memory alive and unchanged by itself.
    #[inline]
    pub fn is_owner(&self) -> bool {
        matches!(&self.handle, Handle::Shared(storage) if !storage.is_users())
    }

    /// Whether a write to an element would be seen nowhere else.
    #[inline]
    pub fn is_unique(&mut self) -> bool {
        self.is_owner() && !self.layout.repeats() && self.users() == 1
    }

    /// Whether a result can take its memory, once it is no longer needed. A step needs its constants again.
    #[inline]
    pub fn is_spare(&mut self) -> bool {
        self.is_unique() && self.fills_storage() && (self.storage().mark.is_some() || !is_recording(self.device()))
    }

    /// How many handles keep the storage alive, if this is one.
    #[inline]
    pub fn users(&self) -> usize {
        let Handle::Shared(storage) = &self.handle else { return 0 };
        let users = Arc::strong_count(storage);
        // Orders this thread's writes after the reads of handles that other threads have dropped.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        users
    }

    /// Whether this is all of its storage, given that it repeats no element.
    #[inline]
    pub fn fills_storage(&self) -> bool {
        self.layout.len() * self.dtype.size() == self.storage().bytes
    }

    #[inline]
    pub fn shares_storage(&self, other: &Raw) -> bool {
        std::ptr::eq(self.storage(), other.storage())
    }

    /// The `Vec` behind the storage, if this is its only user. If there is one, this must not be used afterwards.
    pub fn take_vec<T: crate::Element>(&mut self) -> Option<Vec<T>> {
        let Handle::Shared(storage) = &mut self.handle else { return None };
        Arc::get_mut(storage)?.take_vec()
    }

    pub fn make_unique(&mut self) -> Result<()> {
        if !self.is_unique() {
            *self = self.copy(self.layout.dense_like()?)?;
        }
        Ok(())
    }

    /// A copy with a gapless layout of the same shape.
    pub fn copy(&self, layout: Layout) -> Result<Self> {
        let copy = Self::uninit(self.device(), layout, self.dtype)?;
        copy.assign(Input::Array(self))?;
        Ok(copy)
    }

    pub fn contiguous(&self, order: Order) -> Result<Self> {
        if self.layout.is_dense(order) { Ok(self.clone()) } else { self.copy(Layout::dense(self.shape(), order)?) }
    }

    /// Overwrites the elements with `source`, which has this dtype.
    pub fn assign(&self, source: Input<'_>) -> Result<()> {
        Map { name: "copy", kernel: convert::copy(self.dtype), inputs: &[source] }.write(self)
    }

    /// The elements in another dtype, in memory that the result owns.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype && self.is_owner() {
            return Ok(self.clone());
        }
        Map { name: "cast", kernel: convert::cast(self.dtype, dtype), inputs: &[Input::Array(self)] }.create(dtype)
    }
}
