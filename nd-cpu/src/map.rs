//! Elementwise launches.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use nd_core::backend::{Axis, MapLaunch, Nest, Operand, locate, steps, transposed_axis, zeroed};
use nd_core::kernel::{MapKernel, prefetch_far};
use nd_core::lanes::Isa;
use nd_core::{DType, Faults};

use crate::loops::{Each, SHORT_ROW, even_part, rows_axis, whole_parts, without};
use crate::memory::Scratch;
use crate::stage::{Patch, Streaming, is_plain, pays_to_stream};
use crate::threads::GRAIN;
use crate::{AHEAD, Cpu, LARGE, pointer};

/// The bytes of the widest operand that are staged at a time, such that a few stages stay in the first-level cache.
const STAGE_BYTES: usize = 4096;
/// The same if they are prefetched, of which the processor can wait for only so many at once.
const PREFETCHED_BYTES: usize = 2048;
/// The longest step through an input that is still prefetched as a whole.
const LONGEST_PREFETCHED_STEP: isize = 4;
/// The bytes of the widest operand in a tile.
const TILE_BYTES: usize = 16 << 10;
/// The bytes in a row and in a column of a transposed tile: in the cache, and in main memory, which wants long runs.
const TRANSPOSED_BYTES: [(usize, usize); 2] = [(2048, 64), (4096, 256)];
/// What an element of a formula that is not light costs, in bytes moved.
pub(crate) const HEAVY_WORK: usize = 24;

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &MapLaunch) -> Faults {
    if launch.operands.iter().all(|operand| operand.dtype == DType::BF16)
        && let Some(kernel) = launch.kernel.on_bf16()
    {
        let operands = launch.operands.iter().map(|&operand| Operand { dtype: DType::U16, ..operand }).collect();
        // SAFETY: it is the same launch on the elements' bits.
        return unsafe { run(cpu, &MapLaunch { kernel, operands, axes: launch.axes.clone() }) };
    }
    let (len, operands) = (steps(&launch.axes), &launch.operands[..]);
    let moving = operands.iter().filter(|operand| operand.constant.is_none());
    let element_bytes: usize = moving.map(|operand| operand.dtype.size()).sum();
    let (bytes, cost) =
        (len.saturating_mul(element_bytes), if launch.kernel.is_light() { element_bytes } else { HEAVY_WORK });
    // SAFETY: the launch is valid.
    unsafe {
        let at_once = (len.saturating_mul(cost) < 2 * GRAIN).then(|| run_at_once(cpu.isa, launch)).flatten();
        at_once.unwrap_or_else(|| Tiling::new(cpu.isa, launch, bytes).share(cpu, cost))
    }
}

/// Runs a launch that is one run of the kernel, with at most one constant, and else does nothing.
#[inline]
unsafe fn run_at_once(isa: Isa, launch: &MapLaunch) -> Option<Faults> {
    let [axis] = &launch.axes[..] else { return None };
    let mut copies = MaybeUninit::<[u64; MapKernel::MOST_LANES]>::uninit();
    let (mut pointers, mut fixed) = (Each::new(), 0);
    for (at, operand) in launch.operands.iter().enumerate() {
        pointers.push(match (operand.repeated_constant(), operand.dtype.size()) {
            (None, _) if is_direct(launch, axis, at) => pointer(operand.address),
            (Some(word), 4 | 8) if fixed == 0 && is_fixed(launch, axis, at) => {
                fixed = 1 << at;
                copies.write([word; MapKernel::MOST_LANES]).as_mut_ptr().cast()
            }
            _ => return None,
        });
    }
    // SAFETY: each operand is contiguous and apart from the outputs, or fixed.
    Some(unsafe { launch.kernel.run(isa, axis.len, &pointers, fixed) })
}

/// Whether the kernel can work on an operand's elements along that axis where they are.
#[inline]
fn is_direct(launch: &MapLaunch, axis: &Axis, at: usize) -> bool {
    let (operand, outputs) = (&launch.operands[at], launch.kernel.outputs().count());
    let is_read = || launch.operands[outputs..].iter().any(|input| input.address == operand.address);
    is_plain(operand.dtype, axis.strides[at]) && !(at < outputs && is_read())
}

/// Whether an operand has one value along that axis, of which the kernel needs just a vector.
#[inline]
fn is_fixed(launch: &MapLaunch, axis: &Axis, at: usize) -> bool {
    axis.strides[at] == 0 && axis.len > 1 && launch.kernel.takes_fixed_inputs()
}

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
    /// Whether streaming the results out takes much of the time, during which inputs are prefetched.
    is_bound_by_stores: bool,
}

/// How an operand reaches the kernel.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    Direct,
    /// Through a stage, for each run of the kernel.
    Staged,
    /// As one vector in a stage, for each run of the kernel.
    Fixed,
    /// Through a stage that is loaded for a whole tile.
    Transposed,
}

struct Feed {
    route: Route,
    prefetches: bool,
    /// The operand's part of the current tile.
    patch: Patch,
    origin: *mut u8,
    stage: *mut u8,
    /// The start, rows and columns of what the stage holds. A broadcast operand often stays the same.
    held: (*mut u8, usize, usize),
}

impl Feed {
    /// # Safety
    /// As [`Patch::load`].
    #[inline]
    unsafe fn load(&mut self, isa: Isa, part: Patch, pitch: usize) {
        if self.held.0 != part.start || self.held.1 < part.rows || self.held.2 < part.columns {
            // SAFETY: as the caller promises.
            unsafe { part.load(isa, self.stage, pitch) };
            self.held = (part.start, part.rows, part.columns);
        }
    }
}

impl<'a> Tiling<'a> {
    #[inline]
    fn new(isa: Isa, launch: &'a MapLaunch, bytes: usize) -> Self {
        let (columns, outer) = launch.axes.split_last().expect("a launch has an axis");
        let (transposed, joined) = (transposed_axis(&launch.axes), columns.len < SHORT_ROW);
        let chosen = rows_axis(&launch.axes);
        let rows = chosen.map_or_else(|| Axis::single(launch.operands.len()), |at| outer[at].clone());
        let outer = without(outer, chosen.unwrap_or(0));

        // An output that is also read is in the cache anyway.
        let streams = pays_to_stream(isa, steps(&launch.axes) * launch.operands[0].dtype.size(), bytes)
            && columns.strides[0] == 1
            && (!joined || rows.strides[0] == columns.len as isize)
            && launch.operands[1..].iter().all(|operand| operand.address != launch.operands[0].address);

        let widest = launch.operands.iter().map(|operand| operand.dtype.compute().size()).max().unwrap_or(1);
        let is_light = launch.kernel.is_light() && !launch.kernel.converts();
        let is_bound_by_stores = streams && is_light && launch.operands[0].dtype.size() == widest;
        let elements = |bytes: usize| bytes >> widest.ilog2();
        let (height, width) = if joined {
            (elements(STAGE_BYTES) / columns.len, columns.len)
        } else if transposed.is_some() {
            let (across, down) = TRANSPOSED_BYTES[usize::from(bytes >= LARGE)];
            let height = rows.len.min(elements(down));
            (height, even_part(columns.len, elements(across).max(elements(2 * STAGE_BYTES) / height)))
        } else if columns.len <= elements(STAGE_BYTES) {
            (if rows.len == 1 { 1 } else { elements(TILE_BYTES) / columns.len }, columns.len)
        } else {
            let is_staged =
                (0..launch.operands.len()).any(|at| !is_direct(launch, columns, at) && !is_fixed(launch, columns, at));
            let bytes = if is_bound_by_stores {
                PREFETCHED_BYTES
            } else if streams || is_staged {
                STAGE_BYTES
            } else {
                TILE_BYTES
            };
            (1, even_part(columns.len, elements(bytes)))
        };
        let tile = (height.min(rows.len), width);
        let grid = (whole_parts(rows.len, tile.0), whole_parts(columns.len, tile.1));
        Self { launch, isa, outer, rows, columns, tile, grid, joined, streams, is_bound_by_stores }
    }

    /// Runs all tiles. `cost` is an element's work.
    #[inline]
    unsafe fn share(&self, cpu: &Cpu, cost: usize) -> Faults {
        let faults = AtomicU8::new(0);
        let work = steps(&self.launch.axes).saturating_mul(cost);
        cpu.team.share(steps(&self.outer) * self.grid.0 * self.grid.1, work, |tiles| {
            // SAFETY: the launch is valid, and each tile is given to one thread.
            let raised = unsafe { self.run(tiles) };
            if raised != Faults::NONE {
                faults.fetch_or(raised.0, Ordering::Relaxed);
            }
        });
        Faults(faults.into_inner())
    }

    #[inline]
    fn route(&self, at: usize) -> Route {
        let (down, across) = (self.rows.strides[at], self.columns.strides[at]);
        let (is_output, has_rows) = (at < self.launch.kernel.outputs().count(), self.tile.0 > 1);
        let has_gaps = self.joined && has_rows && down != self.columns.len as isize;
        if is_direct(self.launch, self.columns, at) && !has_gaps && !(is_output && self.streams) {
            Route::Direct
        } else if !self.joined && is_fixed(self.launch, self.columns, at) {
            Route::Fixed
        } else if !is_output && !self.joined && has_rows && (1..across.unsigned_abs()).contains(&down.unsigned_abs()) {
            Route::Transposed
        } else {
            Route::Staged
        }
    }

    /// Whether an operand is an input in main memory that is read from start to end.
    #[inline]
    fn prefetches(&self, at: usize) -> bool {
        let (down, across) = (self.rows.strides[at], self.columns.strides[at]);
        let len = (self.columns.len as isize).wrapping_mul(across);
        let is_input = at >= self.launch.kernel.outputs().count();
        self.is_bound_by_stores
            && is_input
            && (1..=LONGEST_PREFETCHED_STEP).contains(&across)
            && (self.rows.len == 1 || down.abs_diff(len) <= len.unsigned_abs() / 8)
    }

    /// The elements from one row of a stage to the next. An odd number of cache lines spreads a column over the cache.
    #[inline]
    fn pitch(&self) -> usize {
        if self.joined { self.tile.1 } else { self.tile.1.next_multiple_of(32) + 16 }
    }

    unsafe fn run(&self, tiles: Range<usize>) -> Faults {
        let Self { launch, tile, grid, .. } = *self;
        let count = launch.operands.len();
        let mut scratch = Scratch::new(count, count * (tile.0 * self.pitch() + 1) * 8);
        let mut feeds: Each<Feed> = Each::new();
        for (at, operand) in launch.operands.iter().enumerate() {
            let route = self.route(at);
            let mut patch = Patch::new(operand, 0, (0, self.rows.strides[at]), (0, self.columns.strides[at]));
            let rows =
                if self.joined || route == Route::Transposed { tile.0 } else { usize::from(route != Route::Direct) };
            let bytes = (rows * self.pitch() * operand.dtype.compute().size()).next_multiple_of(8);
            let stage = scratch.take(bytes + 8);
            if let Some(word) = operand.repeated_constant() {
                patch.start = stage.wrapping_add(bytes);
                // SAFETY: the region has an aligned word to spare.
                unsafe { patch.start.cast::<u64>().write(word) };
            }
            feeds.push(Feed {
                route,
                prefetches: self.prefetches(at),
                patch,
                origin: patch.start,
                stage,
                held: (std::ptr::null_mut(), 0, 0),
            });
        }
        let (streaming, mut faults) = (self.streams.then(Streaming::default), Faults::NONE);
        let mut pointers: Each<*mut u8> = feeds.iter().map(|feed| feed.stage).collect();
        let mut bases = zeroed(count);

        let (line, mut across) = if tiles.start == 0 { (0, 0) } else { (tiles.start / grid.1, tiles.start % grid.1) };
        let (mut plane, mut down) = if line == 0 { (0, 0) } else { (line / grid.0, line % grid.0) };
        locate(&self.outer, plane, &mut bases);
        for _ in tiles {
            if down == grid.0 {
                (down, plane) = (0, plane + 1);
                bases.fill(0);
                locate(&self.outer, plane, &mut bases);
            }
            let (row, column) = (down * tile.0, across * tile.1);
            for (Feed { patch, origin, .. }, base) in feeds.iter_mut().zip(&bases) {
                let offset = base + row as isize * patch.row_stride + column as isize * patch.column_stride;
                patch.start = origin.wrapping_offset(offset * patch.dtype.size() as isize);
                (patch.rows, patch.columns) = (tile.0.min(self.rows.len - row), tile.1.min(self.columns.len - column));
            }
            // SAFETY: the patches lie inside the operands, and the stages have room for their routes.
            faults |= unsafe { self.run_tile(&mut feeds, &mut pointers, streaming.as_ref()) };
            (down, across) = if across + 1 == grid.1 { (down + 1, 0) } else { (down, across + 1) };
        }
        faults
    }

    #[inline]
    unsafe fn run_tile(&self, feeds: &mut [Feed], pointers: &mut [*mut u8], streaming: Option<&Streaming>) -> Faults {
        let (isa, kernel, pitch) = (self.isa, self.launch.kernel, self.pitch());
        let (outputs, Patch { rows, columns, .. }) = (kernel.outputs().count(), feeds[0].patch);
        let (runs, height) = if self.joined { (1, rows) } else { (rows, 1) };
        let (mut faults, mut fixed) = (Faults::NONE, 0);
        // SAFETY: as the caller promises.
        unsafe {
            // A copy needs only one of its two stages.
            if let [to, from] = feeds
                && kernel.copies()
                && to.origin != from.origin
            {
                if from.patch.has_plain_rows() && from.patch.row_stride >= 0 {
                    to.patch.store(isa, from.patch.start, from.patch.row_stride as usize, streaming);
                    return faults;
                } else if to.route == Route::Direct && to.patch.row_stride >= 0 {
                    from.patch.load(isa, to.patch.start, to.patch.row_stride as usize);
                    return faults;
                }
            }
            feeds
                .iter_mut()
                .filter(|feed| feed.route == Route::Transposed)
                .for_each(|feed| feed.load(isa, feed.patch, pitch));
            for row in 0..runs {
                let part = |feed: &Feed| Patch { start: feed.patch.row(row), rows: height, ..feed.patch };
                for (at, (feed, pointer)) in feeds.iter_mut().zip(&mut *pointers).enumerate() {
                    *pointer = match feed.route {
                        Route::Direct => feed.patch.row(row),
                        Route::Transposed => feed.stage.add(row * pitch * feed.patch.dtype.compute().size()),
                        Route::Staged if at < outputs => feed.stage,
                        Route::Fixed => {
                            feed.load(isa, Patch { columns: MapKernel::MOST_LANES, ..part(feed) }, 0);
                            fixed |= 1 << at;
                            feed.stage
                        }
                        Route::Staged => {
                            feed.load(isa, part(feed), pitch);
                            feed.stage
                        }
                    };
                }
                for Patch { start, dtype, column_stride, .. } in feeds.iter().filter(|feed| feed.prefetches).map(part) {
                    let lines = (0..height * columns * column_stride as usize * dtype.size()).step_by(64);
                    lines.for_each(|line| prefetch_far(start.wrapping_add(AHEAD + line)));
                }
                let is_copy = kernel.copies() && feeds[0].route == Route::Staged && feeds[0].origin != feeds[1].origin;
                if is_copy {
                    pointers[0] = pointers[1];
                } else {
                    faults |= kernel.run(isa, height * columns, pointers, fixed);
                }
                for (feed, &results) in
                    feeds[..outputs].iter().zip(&*pointers).filter(|(feed, _)| feed.route == Route::Staged)
                {
                    part(feed).store(isa, results, pitch, streaming);
                }
            }
        }
        faults
    }
}
