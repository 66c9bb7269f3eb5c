//! Running the compiled loop of a `#[kernel]` function on a tile.
//!
//! That loop only loads and stores whole vectors, without a branch, which keeps a light function's values in registers.
//! Scalars and the end of a tile get buffers here.

use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::{Column, MapKernel, Tile};
use crate::Faults;
use crate::backend::repeated;
use crate::ir::{Access, Program, Var};

/// A kernel with no more work than this is bound by its loads and stores.
const LIGHT: usize = 32;
const CACHE_LINE: usize = 64;

/// Where the lanes of an input or a result are.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    start: *mut u8,
    /// All ones if it has an element for each item, and zero if it has one vector.
    moves: usize,
    /// The bytes from one row to the next.
    pitch: isize,
}

impl Place {
    const NOWHERE: Self = Self { start: std::ptr::null_mut(), moves: 0, pitch: 0 };

    #[inline(always)]
    fn in_row(self, row: usize) -> Self {
        Self { start: self.start.wrapping_offset(row as isize * self.pitch), ..self }
    }

    /// The vector from that item on.
    #[inline(always)]
    pub fn at<T>(self, first: usize) -> *mut T {
        self.start.cast::<T>().wrapping_add(first & self.moves)
    }
}

/// The places in a row, with a copy of the first few. A loop can keep that in registers, since no store may change it.
#[derive(Clone, Copy)]
pub(crate) struct Places<'a> {
    first: [Place; 8],
    all: &'a [Place],
    row: usize,
}

impl<'a> Places<'a> {
    #[inline(always)]
    pub fn new(all: &'a [Place], row: usize) -> Self {
        let get = inlined!(|at: usize| all.get(at).unwrap_or(&Place::NOWHERE).in_row(row));
        Self { first: [get(0), get(1), get(2), get(3), get(4), get(5), get(6), get(7)], all, row }
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> Place {
        if at < self.first.len() { self.first[at] } else { self.all[at].in_row(self.row) }
    }
}

/// Some vectors of a tile, in each of some rows.
#[derive(Clone, Copy)]
pub(crate) struct Strip<'a> {
    /// It ends where the strip does.
    pub tile: Tile<'a>,
    /// One for each of the tile's. That of a position means nothing.
    pub inputs: &'a [Place],
    pub outputs: &'a [Place],
    pub rows: usize,
    /// The first item, and the last with which a vector may start.
    pub first: usize,
    pub last: usize,
    /// If the first vector may end early so that the first result's stores are aligned, the logarithm of its size.
    pub aligned: Option<u32>,
}

impl Strip<'_> {
    /// The item with which the second vector of a row starts.
    #[inline(always)]
    pub fn second(&self, outputs: &Places<'_>, lanes: usize) -> usize {
        let lead = self.aligned.map_or(0, |shift| (outputs.get(0).start.addr() % CACHE_LINE) >> shift);
        self.first + lanes - lead % lanes
    }
}

/// A loop for one instruction set.
#[derive(Clone, Copy)]
pub(crate) struct NativeLoop {
    pub run: unsafe fn(&Strip<'_>) -> Faults,
    pub lanes: usize,
    /// How many of the first inputs are a position in a grid.
    pub positions: usize,
}

#[repr(align(64))]
struct Buffer(#[expect(dead_code, reason = "it is used through pointers")] [u64; MapKernel::MOST_LANES]);

impl NativeLoop {
    /// # Safety
    /// As [`Kernel::run`](super::Kernel::run), and the loop is that of the program, which has that much `work`.
    /// Several rows are as [`Kernel::run_rows`](super::Kernel::run_rows) has them, and no shorter than a vector.
    pub unsafe fn run_on(
        &self,
        program: &Program,
        work: usize,
        tile: &Tile<'_>,
        rows: usize,
        pitches: &[isize],
    ) -> Faults {
        let (Self { run, lanes, positions }, len, main) = (*self, tile.len, &program.main);
        let mut room = SmallVec::<[MaybeUninit<Buffer>; 16]>::with_capacity(tile.inputs.len() + tile.outputs.len());
        let room = room.as_mut_ptr();
        let buffer = |at: usize| Place { start: room.wrapping_add(at).cast(), ..Place::NOWHERE };
        let column_at = |start: *const u8, at: usize| Place {
            start: start.cast_mut(),
            moves: usize::MAX,
            pitch: pitches.get(at).copied().unwrap_or(0),
        };
        let (mut inputs, mut outputs) = (SmallVec::<[Place; 16]>::new(), SmallVec::<[Place; 4]>::new());
        for (at, (column, Var { dtype, .. })) in tile.inputs.iter().zip(&main.inputs).enumerate() {
            if let Column::Same(bits) = *column {
                let (word, words) = (repeated(*dtype, bits), (lanes * dtype.size()).div_ceil(8));
                // SAFETY: a buffer has room for any vector.
                (0..words).for_each(|part| unsafe { buffer(at).at::<u64>(0).add(part).write(word) });
            }
            inputs.push(if let Column::Each(start) = *column {
                column_at(start, tile.outputs.len() + at)
            } else {
                buffer(at)
            });
        }
        tile.outputs.iter().enumerate().for_each(|(at, &start)| outputs.push(column_at(start, at)));

        let counts = tile.inputs[positions..].iter().any(|column| matches!(column, Column::Counting(_)));
        let whole = if counts { 0 } else { len & !(lanes - 1) };
        let strip =
            Strip { tile: *tile, inputs: &inputs, outputs: &outputs, rows, first: 0, last: usize::MAX, aligned: None };
        // An item that writes only its results may run twice. So the last vector can overlap the one before.
        if whole > 0 && main.memories.iter().all(|memory| memory.access == Access::Read) {
            let aligned =
                main.results.first().filter(|_| work <= LIGHT && len >= 8 * lanes).map(|var| var.dtype.size().ilog2());
            // SAFETY: as the caller promises, and each vector lies inside its row.
            return unsafe { run(&Strip { last: len - lanes, aligned, ..strip }) };
        }
        let mut faults = Faults::NONE;
        if whole > 0 {
            // SAFETY: as above.
            faults = unsafe { run(&Strip { tile: Tile { len: whole, ..*tile }, ..strip }) };
        }
        for first in (whole..len).step_by(lanes) {
            let count = lanes.min(len - first);
            // SAFETY: the columns have `count` elements from there on, and the buffers have room for a vector.
            unsafe {
                for (at, (column, input)) in tile.inputs.iter().zip(&main.inputs).enumerate().skip(positions) {
                    let (own, size) = (buffer(at), input.dtype.size());
                    match *column {
                        Column::Same(_) => {}
                        Column::Counting(start) => {
                            (0..lanes).for_each(|lane| own.at::<u64>(0).add(lane).write(start + (first + lane) as u64))
                        }
                        Column::Each(start) => {
                            own.start.copy_from_nonoverlapping(start.add(first * size), count * size);
                            own.start.add(count * size).write_bytes(0, (lanes - count) * size);
                        }
                    }
                    inputs[at] = own;
                }
                outputs.iter_mut().zip(inputs.len()..).for_each(|(output, at)| *output = buffer(at));
                let tile = Tile { len: first + count, ..*tile };
                faults |= run(&Strip {
                    tile,
                    inputs: &inputs,
                    outputs: &outputs,
                    rows,
                    first,
                    last: usize::MAX,
                    aligned: None,
                });
                for ((start, own), result) in tile.outputs.iter().zip(&outputs).zip(&main.results) {
                    let size = result.dtype.size();
                    start.add(first * size).copy_from_nonoverlapping(own.start, count * size);
                }
            }
        }
        faults
    }
}
