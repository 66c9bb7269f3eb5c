//! The caching allocator.
//!
//! A freed buffer may still be in use by launches in the stream. Handing it out again is safe, because its next
//! user comes later in the same stream. It goes back to the driver only after the stream has been waited for.

use std::collections::BTreeMap;
use std::sync::Mutex;

use cudarc::driver::result;
use nd_core::backend::{Address, MemoryStats, size_class};
use nd_core::{ErrorKind, Result, bail};

use crate::driver::{Context, While, lock};

#[derive(Default)]
struct Shelf {
    /// By size class, the most recently freed last.
    free: BTreeMap<usize, Vec<Address>>,
    stats: MemoryStats,
}

pub(crate) struct Allocator {
    capacity: usize,
    shelf: Mutex<Shelf>,
}

impl Shelf {
    fn trim(&mut self, context: Context) -> Result<()> {
        context.synchronize()?;
        for (class, addresses) in std::mem::take(&mut self.free) {
            self.stats.cached -= class * addresses.len();
            for address in addresses {
                // SAFETY: nothing refers to the buffer, and its launches are over.
                unsafe { result::free_sync(address) }.while_("freeing memory")?;
            }
        }
        Ok(())
    }
}

impl Allocator {
    /// For a GPU with that many bytes, of which the cache keeps at most half.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, shelf: Mutex::default() }
    }

    pub fn allocate(&self, context: Context, bytes: usize) -> Result<Address> {
        let (class, mut shelf) = (size_class(bytes), lock(&self.shelf));
        if let Some(address) = shelf.free.get_mut(&class).and_then(Vec::pop) {
            shelf.stats.note_allocation(class, true);
            return Ok(address);
        }
        context.bind()?;
        // SAFETY: any size may be asked for.
        let fresh = || unsafe { result::malloc_sync(class) }.while_("allocating memory");
        let is_full =
            |outcome: &Result<Address>| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory);
        let mut outcome = fresh();
        if is_full(&outcome) && class <= self.capacity {
            shelf.trim(context)?;
            outcome = fresh();
        }
        if is_full(&outcome) {
            let (in_use, capacity) = (shelf.stats.in_use, self.capacity);
            bail!(
                OutOfMemory,
                "the GPU has no room for {bytes} bytes, with {in_use} of its {capacity} in use: work in parts"
            );
        }
        outcome.inspect(|_| shelf.stats.note_allocation(class, false))
    }

    /// # Safety
    /// `address` came from `allocate(bytes)`, and no later launch uses it.
    pub unsafe fn release(&self, context: Context, address: Address, bytes: usize) {
        let (class, mut shelf) = (size_class(bytes), lock(&self.shelf));
        shelf.stats.note_release(class);
        shelf.free.entry(class).or_default().push(address);
        if shelf.stats.cached > self.capacity / 2 {
            // A failure of the GPU is reported by the next call that can return it.
            _ = shelf.trim(context);
        }
    }

    pub fn stats(&self) -> MemoryStats {
        lock(&self.shelf).stats
    }

    pub fn trim(&self, context: Context) -> Result<()> {
        lock(&self.shelf).trim(context)
    }
}
