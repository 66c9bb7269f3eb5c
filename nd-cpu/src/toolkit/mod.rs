//! Gathers, scatters, scans and sorts.

mod best_match;
mod compress;
mod deliver;
mod gather;
mod key;
mod scan;
mod scatter;
mod search;
mod sort;
mod sparse_product;

use nd_core::backend::{Address, ToolkitLaunch};
use nd_core::{Faults, Result};

use crate::Cpu;

/// Evaluates an expression with `$B` the unsigned integer of that many bytes.
macro_rules! with_bits {
    ($bytes:expr, $B:ident => $body:expr) => {
        with_bits!(@ $bytes, $B => $body; 1 u8, 2 u16, 4 u32, _ u64)
    };
    (@ $bytes:expr, $B:ident => $body:expr; $($size:tt $type:ty),*) => {
        match $bytes {
            $($size => {
                type $B = $type;
                $body
            })*
        }
    };
}
use with_bits;

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &ToolkitLaunch) -> Result<Faults> {
    // SAFETY: as the caller promises.
    unsafe {
        match launch {
            ToolkitLaunch::Gather(launch) => return Ok(gather::run(cpu, launch)),
            ToolkitLaunch::Scatter(launch) => return scatter::run(cpu, launch),
            ToolkitLaunch::Compress(launch) => compress::run(cpu, launch),
            ToolkitLaunch::Scan(launch) => scan::run(cpu, launch),
            ToolkitLaunch::Sort(launch) => sort::run(cpu, launch)?,
            ToolkitLaunch::Search(launch) => search::run(cpu, launch),
            ToolkitLaunch::BestMatch(launch) => best_match::run(cpu, launch)?,
            ToolkitLaunch::SparseProduct(launch) => sparse_product::run(cpu, launch),
            ToolkitLaunch::Deliver(launch) => deliver::run(cpu, launch),
        }
    }
    Ok(Faults::NONE)
}

/// Elements that threads share. No two use one that either writes.
struct Elements<T>(*mut T);

// SAFETY: see above.
unsafe impl<T> Sync for Elements<T> {}
// SAFETY: see above.
unsafe impl<T> Send for Elements<T> {}

impl<T> Copy for Elements<T> {}

impl<T> Clone for Elements<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Elements<T> {
    #[inline(always)]
    fn new(address: Address) -> Self {
        Self(crate::pointer(address).cast())
    }

    #[inline(always)]
    fn at(self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }

    #[inline(always)]
    fn from(self, index: usize) -> Self {
        Self(self.at(index))
    }

    /// # Safety
    /// They exist, and nothing writes them meanwhile.
    #[inline(always)]
    unsafe fn run<'a>(self, start: usize, len: usize) -> &'a [T] {
        // SAFETY: as the caller promises.
        unsafe { std::slice::from_raw_parts(self.at(start), len) }
    }

    /// # Safety
    /// They exist and have been written, and nothing else uses them meanwhile.
    #[inline(always)]
    unsafe fn run_mut<'a>(self, start: usize, len: usize) -> &'a mut [T] {
        // SAFETY: as the caller promises.
        unsafe { std::slice::from_raw_parts_mut(self.at(start), len) }
    }
}

/// Uninitialised elements from the device's pool.
struct Temporary<'a, T> {
    cpu: &'a Cpu,
    bytes: usize,
    elements: Elements<T>,
}

impl<'a, T> Temporary<'a, T> {
    fn new(cpu: &'a Cpu, len: usize) -> Result<Self> {
        let bytes = len.max(1).saturating_mul(size_of::<T>());
        Ok(Self { cpu, bytes, elements: Elements(cpu.pool.allocate(bytes)?.cast()) })
    }
}

impl<T> Drop for Temporary<'_, T> {
    fn drop(&mut self) {
        // SAFETY: this is the allocation of `new`.
        unsafe { self.cpu.pool.release(self.elements.0.cast(), self.bytes) }
    }
}

/// An index counted from the start. It is below `len` only if it is in range.
#[inline(always)]
fn from_start(index: i64, len: usize) -> usize {
    index.wrapping_add((index >> 63) & len as i64) as usize
}
