//! Elementwise launches.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use nd_core::Faults;
use nd_core::backend::{Axis, MapLaunch, Nest, locate, steps};
use nd_core::lanes::Isa;
use smallvec::{SmallVec, smallvec};

use crate::Cpu;
use crate::memory::Scratch;
use crate::stage::{Patch, Streaming, pays_to_stream};

/// The bytes of the widest operand in a tile, such that a few tiles stay in the first-level cache.
const TILE_BYTES: usize = 4096;
/// The bytes in a row and in a column of a transposed tile. Both sides want long runs of memory.
const TRANSPOSED_BYTES: (usize, usize) = (1024, 256);
/// Shorter rows are joined, so that the kernel runs once for a tile.
const SHORT_ROW: usize = 96;
/// What an element of a formula with branches costs, in bytes moved.
const HEAVY_WORK: usize = 24;

type Each<T> = SmallVec<[T; 4]>;

/// A launch cut into rectangles.
struct Tiling<'a> {
    launch: &'a MapLaunch,
    isa: Isa,
    outer: Nest,
    rows: Axis,
    columns: &'a Axis,
    /// The rows and columns of a whole tile.
    tile: (usize, usize),
    /// How many tiles there are down and across.
    grid: (usize, usize),
    /// Whether the kernel runs once for a tile, and not once for each of its rows.
    joined: bool,
    streams: bool,
}

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &MapLaunch) -> Faults {
    let len = steps(&launch.axes);
    let moving = launch.operands.iter().filter(|operand| operand.constant.is_none());
    let bytes = len * moving.map(|operand| operand.dtype.size()).sum::<usize>();
    let tiling = Tiling::new(cpu.isa, launch, pays_to_stream(cpu.isa, len * launch.operands[0].dtype.size(), bytes));
    let faults = AtomicU8::new(0);
    let work = if launch.kernel.is_light() { bytes } else { len.saturating_mul(HEAVY_WORK) };
    cpu.team.share(steps(&tiling.outer) * tiling.grid.0 * tiling.grid.1, work, |tiles| {
        // SAFETY: the launch is valid, and each tile is given to one thread.
        let raised = unsafe { tiling.run(tiles) };
        if raised != Faults::NONE {
            faults.fetch_or(raised.0, Ordering::Relaxed);
        }
    });
    Faults(faults.into_inner())
}

/// The length of about equal parts of at most `most`, in whole cache lines.
fn even_part(len: usize, most: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(64) }
}

/// A staged operand's tile, and the patch that it holds.
struct Stage {
    tile: *mut u8,
    holds: Option<Patch>,
}

impl<'a> Tiling<'a> {
    #[inline]
    fn new(isa: Isa, launch: &'a MapLaunch, streams: bool) -> Self {
        let (columns, outer) = launch.axes.split_last().expect("a launch has an axis");
        let mut outer: Nest = outer.iter().cloned().collect();
        let widest = launch.operands.iter().map(|operand| operand.dtype.compute().size()).max().unwrap_or(1);
        let (area, transposed) = (TILE_BYTES >> widest.ilog2(), launch.transposed_axis());
        let is_tiny = |axis: &Axis| axis.len * columns.len < SHORT_ROW;
        let rows = match (transposed.or(outer.len().checked_sub(1)), (0..outer.len()).max_by_key(|&at| outer[at].len)) {
            (Some(near), Some(longest)) => outer.remove(if is_tiny(&outer[near]) { longest } else { near }),
            _ => Axis::single(launch.operands.len()),
        };
        let tile = if transposed.is_some() && columns.len >= SHORT_ROW {
            let height = rows.len.min(TRANSPOSED_BYTES.1 / widest);
            (height, even_part(columns.len, (TRANSPOSED_BYTES.0 / widest).max(2 * area / height)))
        } else {
            let width = even_part(columns.len, area);
            (if rows.len == 1 { 1 } else { (area / width).clamp(1, rows.len) }, width)
        };
        let parts = |len: usize, part: usize| if len == part { 1 } else { len.div_ceil(part) };
        let grid = (parts(rows.len, tile.0), parts(columns.len, tile.1));
        // An output that is also read is in the cache anyway.
        let in_place = launch.operands[1..].iter().any(|operand| operand.address == launch.operands[0].address);
        let joined = columns.len < SHORT_ROW;
        let streams =
            streams && !in_place && columns.strides[0] == 1 && (!joined || rows.strides[0] == columns.len as isize);
        Self { launch, isa, outer, rows, columns, tile, grid, joined, streams }
    }

    /// Whether the kernel cannot work on an operand where it is.
    fn is_staged(&self, at: usize) -> bool {
        let (operands, outputs) = (&self.launch.operands, self.launch.kernel.outputs().count());
        let operand = &operands[at];
        let is_plain = self.columns.strides[at] == 1 && operand.dtype == operand.dtype.compute();
        let has_gaps = self.joined && self.tile.0 > 1 && self.rows.strides[at] != self.columns.len as isize;
        let is_read = || operands[outputs..].iter().any(|input| input.address == operand.address);
        !is_plain || has_gaps || (at < outputs && (self.streams || is_read()))
    }

    unsafe fn run(&self, tiles: Range<usize>) -> Faults {
        let Self { launch, isa, tile, grid, .. } = *self;
        let (count, outputs) = (launch.operands.len(), launch.kernel.outputs().count());
        // An odd number of cache lines between rows keeps a column out of one cache set.
        let pitch = if self.joined || tile.0 == 1 { tile.1 } else { tile.1.next_multiple_of(32) + 16 };
        let mut scratch = Scratch::new(count, count * tile.0 * pitch * 8);
        let mut stages: Each<Option<Stage>> = SmallVec::new();
        for (at, operand) in launch.operands.iter().enumerate() {
            let bytes = tile.0 * pitch * operand.dtype.compute().size();
            stages.push(self.is_staged(at).then(|| Stage { tile: scratch.take(bytes), holds: None }));
        }
        let streaming = self.streams.then(Streaming::default);
        let mut faults = Faults::NONE;
        let mut bases: Each<isize> = smallvec![0; count];
        let mut pointers: Each<*mut u8> = smallvec![std::ptr::null_mut(); count];
        let mut pitches = bases.clone();
        let constants: Each<u64> = launch.operands.iter().map(constant_bytes).collect();

        let (line, mut across) = if tiles.start == 0 { (0, 0) } else { (tiles.start / grid.1, tiles.start % grid.1) };
        let (mut plane, mut down) = if line == 0 { (0, 0) } else { (line / grid.0, line % grid.0) };
        locate(&self.outer, plane, &mut bases);
        for _ in tiles {
            let (row, column) = (down * tile.0, across * tile.1);
            let (rows, columns) = (tile.0.min(self.rows.len - row), tile.1.min(self.columns.len - column));
            let patch = |at: usize| {
                let (row_stride, column_stride) = (self.rows.strides[at], self.columns.strides[at]);
                let offset = bases[at] + row as isize * row_stride + column as isize * column_stride;
                let patch = Patch::new(&launch.operands[at], offset, (rows, row_stride), (columns, column_stride));
                match launch.operands[at].constant {
                    Some(value) => {
                        Patch { start: (&raw const constants[at]).cast_mut().cast(), dtype: value.dtype(), ..patch }
                    }
                    None => patch,
                }
            };
            // SAFETY: the patches lie inside the operands, and each stage has room for a tile.
            unsafe {
                for (at, stage) in stages.iter_mut().enumerate() {
                    let mut patch = patch(at);
                    let size = patch.dtype.compute().size() as isize;
                    let Some(stage) = stage else {
                        (pointers[at], pitches[at]) = (patch.start, patch.row_stride * size);
                        continue;
                    };
                    (pointers[at], pitches[at]) = (stage.tile, pitch as isize * size);
                    if patch.row_stride == 0 && !self.joined {
                        (patch.rows, pitches[at]) = (1, 0);
                    }
                    // A broadcast operand often stays the same from tile to tile.
                    let covers = |held: Patch| {
                        held.start == patch.start && held.rows >= patch.rows && held.columns >= patch.columns
                    };
                    if at >= outputs && !stage.holds.is_some_and(covers) {
                        patch.load(isa, stage.tile, pitch);
                        stage.holds = Some(patch);
                    }
                }
                let size = launch.operands[0].dtype.compute().size() as isize;
                if launch.kernel.copies() && pitches[1] > 0 && launch.operands[0].address != launch.operands[1].address
                {
                    patch(0).store(
                        isa,
                        pointers[1],
                        if self.joined { pitch } else { (pitches[1] / size) as usize },
                        streaming.as_ref(),
                    );
                } else {
                    for _ in 0..if self.joined { 1 } else { rows } {
                        faults |= launch.kernel.run(isa, if self.joined { rows * columns } else { columns }, &pointers);
                        pointers
                            .iter_mut()
                            .zip(&pitches)
                            .for_each(|(pointer, &pitch)| *pointer = pointer.wrapping_offset(pitch));
                    }
                    for (at, stage) in stages[..outputs].iter().enumerate() {
                        if let Some(stage) = stage {
                            patch(at).store(isa, stage.tile, pitch, streaming.as_ref());
                        }
                    }
                }
            }
            across += 1;
            if across == grid.1 {
                (across, down) = (0, down + 1);
                if down == grid.0 {
                    (down, plane) = (0, plane + 1);
                    bases.fill(0);
                    locate(&self.outer, plane, &mut bases);
                }
            }
        }
        faults
    }
}

/// A word whose first bytes in memory are the operand's constant.
fn constant_bytes(operand: &nd_core::backend::Operand) -> u64 {
    let spare_bits =
        |value: nd_core::Literal| if cfg!(target_endian = "big") { 64 - 8 * value.dtype().size() } else { 0 };
    operand.constant.map_or(0, |value| value.bits() << spare_bits(value))
}
