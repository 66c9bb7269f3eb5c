//! A program in the form that the machine runs.

use super::access::{Load, Store};
use crate::ir::{Access, Memory};
use crate::kernel::MapKernel;
use crate::{Fault, Literal};

/// The number of a register. Variables that are never alive together share one.
pub(super) type Slot = u32;
/// The number of a region, among those of all functions.
pub(super) type View = u32;
/// A few slots, without an allocation.
pub(super) type SlotList = smallvec::SmallVec<[Slot; Memory::MAX_RANK]>;

/// What is done to a whole strip at once. It runs only if an item is active.
///
/// A step that defines a variable does so for the inactive items too, so every element of a live register is valid.
pub(super) enum Step {
    /// Gives all items the same bits.
    Set {
        to: Slot,
        bits: u64,
    },
    /// Runs a loop. Its output comes first, and is none of its inputs.
    Apply {
        kernel: &'static MapKernel,
        operands: SlotList,
    },
    /// Copies the active items' values. Only those still in the region `up` levels out need theirs kept.
    /// If it `takes`, the source is not needed again and the two may trade their room.
    Move {
        to: Slot,
        from: Slot,
        up: u32,
        takes: bool,
    },
    /// Reads a table of zero-extended entries.
    Lookup {
        to: Slot,
        index: Slot,
        table: Box<[u64]>,
    },
    Len {
        to: Slot,
        view: View,
        axis: u8,
    },
    Load {
        load: Load,
        to: Slot,
        view: View,
        index: SlotList,
    },
    Store {
        store: Store,
        access: Access,
        from: Slot,
        view: View,
        index: SlotList,
    },
    /// Lays out and fills an array whose elements have `size` bytes, at that offset among the locals.
    Local {
        store: Store,
        fill: Slot,
        view: View,
        offset: usize,
        len: u32,
        size: u8,
    },
    /// Points a view at `len` packed elements of `size` bytes.
    Table {
        view: View,
        words: Box<[u64]>,
        len: usize,
        size: u8,
    },
    /// Passes a memory to a subroutine.
    Bind {
        to: View,
        from: View,
    },
    Raise {
        condition: Slot,
        fault: Fault,
    },
    /// `closer` is the position of the step that closes the region, here and below.
    If {
        condition: Slot,
        closer: usize,
        has_else: bool,
    },
    Else {
        closer: usize,
    },
    /// Opens a block or a loop.
    Enter {
        closer: usize,
    },
    /// Closes a loop, whose first step is at `start`.
    Repeat {
        start: usize,
    },
    End,
    /// The active items leave their region, and the `up` around it.
    Leave {
        up: u32,
    },
    Call {
        start: usize,
    },
    Return,
}

/// Where a register's elements lie. Times the length of a strip, `offset` is a place in the working memory.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub offset: usize,
    pub size: u8,
}

/// All functions of a program. Offsets and sizes are in bytes for each item.
pub(super) struct Code {
    pub steps: Vec<Step>,
    /// The entry point's first step.
    pub start: usize,
    /// The room of each slot.
    pub rooms: Vec<Room>,
    /// The slots that hold one value throughout.
    pub constants: Vec<(Slot, Literal)>,
    pub inputs: Vec<Slot>,
    /// These have no room but the tile's.
    pub outputs: Vec<Slot>,
    /// The views of the entry point's memories.
    pub memories: Vec<View>,
    pub view_count: usize,
    pub locals_offset: usize,
    pub masks_offset: usize,
    pub item_bytes: usize,
    /// The most items that are worked on at once.
    pub strip: usize,
}

/// The longest strip.
pub(super) const LONGEST_STRIP: usize = 1024;

/// The length of a strip whose items need that much working memory each.
pub(super) fn strip_len(item_bytes: usize) -> usize {
    const FIRST_CACHE: usize = 32 << 10;
    const SECOND_CACHE: usize = 512 << 10;
    // Below this, starting a loop costs more than missing the first cache does.
    const WORTH_A_LOOP: usize = 256;
    let len = (FIRST_CACHE / item_bytes).clamp(WORTH_A_LOOP, LONGEST_STRIP).min(SECOND_CACHE / item_bytes);
    // Whole vectors, which also start every register on a cache line.
    if len >= MapKernel::MOST_LANES { len - len % MapKernel::MOST_LANES } else { 1 << len.max(1).ilog2() }
}
