//! The buffer pool, and scratch memory.
//!
//! Fresh pages cost a fault each, which takes longer than most ops do. So large buffers are kept when they are
//! freed, and are made of huge pages.

use std::alloc::{Layout, alloc, dealloc};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use nd_core::backend::{MemoryStats, lock, size_class};
use nd_core::{Result, bail};

/// The system's allocator is quick for anything smaller, so that bypasses the pool and its statistics.
const SMALLEST_POOLED: usize = 32 << 10;
const MOST_BUFFERS: usize = 256;
const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

struct Buffer {
    start: *mut u8,
    bytes: usize,
}

// SAFETY: a buffer in the pool is plain memory that nothing else refers to.
unsafe impl Send for Buffer {}

#[derive(Default)]
struct Shelf {
    /// The most recently freed last.
    free: VecDeque<Buffer>,
    stats: MemoryStats,
}

impl Shelf {
    /// Frees the oldest buffers until no more than `bytes` are left.
    fn shrink(&mut self, bytes: usize) {
        while (self.stats.cached > bytes || self.free.len() > MOST_BUFFERS)
            && let Some(buffer) = self.free.pop_front()
        {
            self.stats.cached -= buffer.bytes;
            // SAFETY: it was allocated with this layout.
            unsafe { dealloc(buffer.start, pooled_layout(buffer.bytes).expect("it has been allocated")) };
        }
    }
}

pub(crate) struct Pool {
    limit: usize,
    shelf: Mutex<Shelf>,
}

fn pooled_layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes, if bytes >= 2 * HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE }).ok()
}

/// A small buffer is aligned by hand, which is several times quicker than asking the allocator to.
fn small_layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes + CACHE_LINE, 8).expect("it is small")
}

fn allocate_fresh(bytes: usize) -> Option<*mut u8> {
    let layout = pooled_layout(bytes)?;
    // SAFETY: the size is not zero.
    let start = Some(unsafe { alloc(layout) }).filter(|start| !start.is_null())?;
    #[cfg(target_os = "linux")]
    if layout.align() == HUGE_PAGE {
        // SAFETY: this is advice about memory that we own, and may fail without harm.
        unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) };
    }
    Some(start)
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit, shelf: Mutex::default() }
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        lock(&self.shelf)
    }

    /// Memory that starts on a cache line.
    pub fn allocate(&self, bytes: usize) -> Result<*mut u8> {
        if bytes < SMALLEST_POOLED {
            // SAFETY: the spare cache line has room for the gap, whose length is noted in its last byte.
            unsafe {
                let block = alloc(small_layout(bytes));
                if block.is_null() {
                    bail!(OutOfMemory, "the host has no room for {bytes} bytes");
                }
                let gap = CACHE_LINE - block.addr() % CACHE_LINE;
                block.add(gap - 1).write(gap as u8);
                return Ok(block.add(gap));
            }
        }
        let (class, mut shelf) = (size_class(bytes), self.shelf());
        let cached = shelf.free.iter().rposition(|buffer| buffer.bytes == class).and_then(|at| shelf.free.remove(at));
        let fresh = |shelf: &mut Shelf| {
            allocate_fresh(class).or_else(|| {
                shelf.shrink(0);
                allocate_fresh(class)
            })
        };
        let Some(start) = cached.as_ref().map(|buffer| buffer.start).or_else(|| fresh(&mut shelf)) else {
            bail!(OutOfMemory, "the host has no room for {bytes} bytes, with {} in use", shelf.stats.in_use);
        };
        shelf.stats.note_allocation(class, cached.is_some());
        Ok(start)
    }

    /// # Safety
    /// `start` came from `allocate(bytes)`, and is not used again.
    pub unsafe fn release(&self, start: *mut u8, bytes: usize) {
        if bytes < SMALLEST_POOLED {
            // SAFETY: this undoes `allocate`.
            return unsafe { dealloc(start.sub(start.sub(1).read().into()), small_layout(bytes)) };
        }
        let (buffer, mut shelf) = (Buffer { start, bytes: size_class(bytes) }, self.shelf());
        shelf.stats.note_release(buffer.bytes);
        // One that can never stay goes first, so that it does not push the others out.
        if buffer.bytes > self.limit {
            shelf.free.push_front(buffer)
        } else {
            shelf.free.push_back(buffer)
        }
        shelf.shrink(self.limit);
    }

    pub fn stats(&self) -> MemoryStats {
        self.shelf().stats
    }

    pub fn trim(&self) {
        self.shelf().shrink(0);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.trim();
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "it is read through pointers")] [u8; CACHE_LINE]);

thread_local! {
    /// A stack, since a launch may hold some while its tasks take theirs.
    static SPARE: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// Initialised working memory, which a thread keeps for its next launch.
pub(crate) struct Scratch {
    lines: Vec<Line>,
    used: usize,
}

impl Scratch {
    /// What a vector may read before and after a region without meaning to.
    const SLACK: usize = 2 * CACHE_LINE;
    pub const MOST_KEPT: usize = 4 << 20;

    /// Room for that many regions, of that many bytes in all.
    #[inline]
    pub fn new(regions: usize, bytes: usize) -> Self {
        let mut lines = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        let needed = (bytes + (regions + 1) * (Self::SLACK + CACHE_LINE)).div_ceil(CACHE_LINE);
        if lines.len() < needed {
            lines = vec![Line([0; CACHE_LINE]); needed];
        }
        Self { lines, used: Self::SLACK }
    }

    /// The next region, which starts on a cache line.
    #[inline]
    pub fn take(&mut self, bytes: usize) -> *mut u8 {
        let start = self.lines.as_mut_ptr().cast::<u8>().wrapping_add(self.used);
        self.used += bytes.next_multiple_of(CACHE_LINE) + Self::SLACK;
        assert!(self.used <= self.lines.len() * CACHE_LINE, "more scratch memory was taken than asked for");
        start
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.lines.len() * CACHE_LINE <= Self::MOST_KEPT {
            // A thread that is ending has nowhere to keep it.
            _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.lines)));
        }
    }
}
