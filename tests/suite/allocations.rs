//! The allocator of a test binary that watches what each thread allocates.

#![allow(dead_code, reason = "each binary uses a part")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub allocations: u64,
    /// All the bytes that were asked for. That bounds both the memory and the copying.
    pub asked: usize,
    /// The most bytes that were held at once.
    pub peak: usize,
    held: isize,
}

const NOTHING: Usage = Usage { allocations: 0, asked: 0, peak: 0, held: 0 };

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(NOTHING) };
}

struct Counting;

// SAFETY: every call goes to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Usage { allocations, asked, peak, held } = USAGE.get();
        let (asked, held) = (asked.saturating_add(layout.size()), held.saturating_add_unsigned(layout.size()));
        USAGE.set(Usage { allocations: allocations + 1, asked, peak: peak.max(held.max(0) as usize), held });
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        let usage = USAGE.get();
        USAGE.set(Usage { held: usage.held.saturating_sub_unsigned(layout.size()), ..usage });
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What `work` gives, and what it has allocated on this thread.
pub fn usage_of<R>(work: impl FnOnce() -> R) -> (R, Usage) {
    USAGE.set(NOTHING);
    (work(), USAGE.get())
}
