//! What a user's kernel is given to work on in host memory.

use crate::ir::Memory;

/// One scalar input of some items, in the kernel's type for it.
#[derive(Clone, Copy, Debug)]
pub enum Column {
    /// A value for each item, without gaps.
    Each(*const u8),
    /// The bits of one value for all items.
    Same(u64),
    /// The u64 of the first item. Each next item has one more.
    Counting(u64),
}

/// One [`Memory`] of some items, in that memory's dtype. Strides are in bytes, and elements are aligned.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The first item's first element.
    pub start: *mut u8,
    /// From one item's first element to the next item's. It is zero if they share the memory.
    pub item_stride: isize,
    /// The length and stride of each axis, as far as the memory's rank goes.
    pub axes: [(usize, isize); Memory::MAX_RANK],
}

/// Some items.
///
/// Outputs and regions with [`Access::Write`](crate::ir::Access::Write) overlap nothing else. Other threads may
/// update the regions with atomic access meanwhile.
#[derive(Clone, Copy, Debug)]
pub struct Tile<'a> {
    /// How many there are, which is not zero.
    pub len: usize,
    /// Room for each result of all items, without gaps and in the kernel's type for it.
    pub outputs: &'a [*mut u8],
    /// Each input.
    pub inputs: &'a [Column],
    /// Each memory.
    pub regions: &'a [Region],
}
