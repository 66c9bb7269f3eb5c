//! Reductions.
//!
//! Vector lanes go either *along* one result's items, and are merged at the end, or *across* neighbouring results.
//! Long reductions are split into parts by their shape alone, so the thread count never changes a result.

use std::mem::MaybeUninit;
use std::ops::Range;

use nd_core::backend::{Axis, Nest, ReduceLaunch, locate, steps, zeroed};
use nd_core::kernel::{FoldLoops, Stream, Sweep};
use nd_core::lanes::Isa;

use crate::loops::{Each, even_part, parts, whole_parts, without};
use crate::memory::Scratch;
use crate::stage::{Patch, is_plain};
use crate::{AHEAD, Cpu, LARGE, pointer};

/// The elements in a staged tile.
const TILE: usize = 4096;
/// The bytes of states that a sweep across works on.
const STATE_BYTES: usize = 32 << 10;
/// The blocks of partial states that a task merges.
const MERGED_BLOCKS: usize = 16;
/// The fewest items in a part, counting all results of a batch.
pub(crate) const SMALLEST_PART: usize = 16 << 10;
/// How many tasks are enough for any machine.
pub(crate) const ENOUGH_TASKS: usize = 256;

/// The bytes that make a stream, and the fewest in a row that is worth reading by itself.
const STREAM: usize = 4096;
const BURST: usize = 128;
/// The bytes by which streams are moved into different sets of the cache.
const SKEW: usize = 256;
/// Rows that are about a multiple of this many bytes apart share a few sets.
const SET_PERIOD: usize = 2048;
/// The rows of a sweep across that make its loads and stores of states cheap.
const TALL: usize = 64;

struct Plan<'a> {
    launch: &'a ReduceLaunch,
    isa: Isa,
    loops: &'a FoldLoops,
    along: bool,
    /// The kept axis that batches of results lie along, and the other kept axes.
    line: &'a Axis,
    lines: Nest,
    /// The reduced axis that sweeps go along, and the other reduced axes.
    run: &'a Axis,
    runs: Nest,
    /// The results in a batch, and the batches in a line.
    batch: usize,
    per_line: usize,
    /// The items of one result, and how many of those are in a part.
    count: usize,
    part: usize,
    block_bytes: usize,
    /// The bytes of an element, if the launch is [`LARGE`].
    streamed_size: Option<usize>,
    prefetches: bool,
}

/// A thread's working memory.
struct Buffers {
    states: *mut u8,
    tiles: Each<*mut u8>,
    _scratch: Scratch,
}

/// Memory that threads write disjoint parts of.
pub(crate) struct Partials(pub *mut u8);

// SAFETY: see above.
unsafe impl Sync for Partials {}

impl Partials {
    pub fn at(&self, bytes: usize) -> *mut u8 {
        self.0.wrapping_add(bytes)
    }
}

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &ReduceLaunch) {
    // SAFETY: the launch is valid.
    if unsafe { run_at_once(cpu.isa, launch) } {
        return;
    }
    let plan = Plan::new(cpu.isa, cpu.team.threads(), launch);
    let (batches, parts) = (plan.batches(), whole_parts(plan.count, plan.part));
    let work = (steps(&launch.kept) * plan.count).saturating_mul(launch.kernel.inputs().bytes());
    // SAFETY: the launch is valid, and each task writes its own results or partial states.
    unsafe {
        if parts == 1 {
            return cpu.team.share(batches, work, |tasks| {
                let buffers = plan.buffers();
                for batch in tasks {
                    let (offsets, results) = plan.locate(batch);
                    plan.accumulate(&buffers, &offsets, results, 0..plan.count);
                    plan.finish(&buffers, buffers.states, offsets[0], results);
                }
            });
        }
        let blocks = plan.blocks(plan.batch);
        let bytes = blocks * plan.block_bytes;
        let mut memory = Scratch::new(1, batches * parts * bytes);
        let partials = Partials(memory.take(batches * parts * bytes));
        cpu.team.share(batches * parts, work, |tasks| {
            let buffers = plan.buffers();
            for task in tasks {
                let ((offsets, results), first) = (plan.locate(task / parts), task % parts * plan.part);
                plan.accumulate(&buffers, &offsets, results, first..plan.count.min(first + plan.part));
                partials.at(task * bytes).copy_from_nonoverlapping(buffers.states, bytes);
            }
        });
        let pieces = blocks.div_ceil(MERGED_BLOCKS);
        cpu.team.share(batches * pieces, batches * parts * bytes, |tasks| {
            let buffers = plan.buffers();
            for task in tasks {
                let (batch, block) = (task / pieces, task % pieces * MERGED_BLOCKS);
                let ((offsets, results), first) = (plan.locate(batch), block * plan.loops.lanes);
                let results = results.saturating_sub(first).min(MERGED_BLOCKS * plan.loops.lanes);
                let states = partials.at(batch * parts * bytes + block * plan.block_bytes);
                (1..parts).for_each(|part| (plan.loops.merge)(states, states.add(part * bytes), plan.blocks(results)));
                if results > 0 {
                    plan.finish(&buffers, states, offsets[0] + first as isize * plan.line.strides[0], results);
                }
            }
        });
    }
}

/// Runs a launch that is one short sweep for one result, without a plan. Returns whether it is such.
#[inline]
unsafe fn run_at_once(isa: Isa, launch: &ReduceLaunch) -> bool {
    let ([line], [run], loops) = (&launch.kept[..], &launch.reduced[..], launch.kernel.loops(isa)) else {
        return false;
    };
    let mut memory = MaybeUninit::<[[u64; 256]; 2]>::uninit();
    let fits = loops.lanes * launch.kernel.state().count() <= 256;
    if line.len > 1 || !(loops.lanes..2 * SMALLEST_PART).contains(&run.len) || !all_plain(launch, run) || !fits {
        return false;
    }
    let mut inputs = Each::new();
    for input in &launch.operands[1..] {
        inputs.push(Stream::new(pointer(input.address), 0, loops.lanes, true));
    }
    let states = memory.as_mut_ptr().cast::<u8>();
    let sweep = Sweep::new(&inputs, loops.lanes, true, (1, run.len), (0, run.strides[0] as i64), true);
    // SAFETY: the run is at least a vector long, and the two halves of the memory hold a block and its results.
    unsafe {
        let results = states.add(size_of_val(&memory) / 2);
        (loops.sweep)(states, &sweep);
        (loops.collapse)(states, 1);
        (loops.finish)(results, states, 1, run.len as f64, launch.parameter);
        Patch::new(&launch.operands[0], 0, (1, 0), (1, 1)).store(isa, results, 1, None);
    }
    true
}

/// Whether the loops can read every input along that axis where it is.
#[inline]
fn all_plain(launch: &ReduceLaunch, axis: &Axis) -> bool {
    launch.operands.iter().zip(&axis.strides).skip(1).all(|(input, &stride)| is_plain(input.dtype, stride))
}

/// Takes the innermost axis out of a nest, or the longest.
#[inline]
fn take_axis(axes: &[Axis], longest: bool) -> (&Axis, Nest) {
    let chosen = (0..axes.len()).max_by_key(|&at| if longest { axes[at].len } else { 0 }).expect("a nest has an axis");
    (&axes[chosen], without(axes, chosen))
}

impl<'a> Plan<'a> {
    #[inline]
    fn new(isa: Isa, threads: usize, launch: &'a ReduceLaunch) -> Self {
        let loops = launch.kernel.loops(isa);
        let (lanes, state_bytes) = (loops.lanes, launch.kernel.state().bytes());
        let short = lanes.max(8);
        let both_short = [&launch.kept, &launch.reduced].iter().all(|axes| axes[axes.len() - 1].len < short);
        let ((line, lines), (run, runs)) =
            (take_axis(&launch.kept, both_short), take_axis(&launch.reduced, both_short));
        let along = if line.len < short {
            run.len >= line.len
        } else {
            run.spacing() <= line.spacing() && run.len >= 4 * short
        };
        let (count, size) = (steps(&launch.reduced), launch.operands[1].dtype.size());
        let streamed_size = ((count * steps(&launch.kept)).saturating_mul(size) >= LARGE).then_some(size);
        let batch = line.len.min(match along {
            // Long rows make enough tasks without being cut, and short ones must add up to long streams.
            true => (4 * SMALLEST_PART / run.len).clamp(8, if streamed_size.is_some() { 256 } else { 64 }) & !7,
            false if all_plain(launch, line) => even_part(line.len, (STATE_BYTES / state_bytes).min(TILE) & !63),
            false => (TILE / run.len.clamp(8, 32)) & !63,
        });
        // Rows with gaps between them would bring in what is not read.
        let (inner, outer) = if along { (run, line) } else { (line, run) };
        let is_one_stream =
            launch.operands.len() == 2 && all_plain(launch, inner) && outer.strides[1] == inner.len as isize;
        // The processor does better by itself on the eight streams of a sweep across longer rows.
        let prefetches = streamed_size.is_some() && is_one_stream && (along || line.len * size < BURST);
        let block_bytes = lanes * state_bytes;
        let per_line = whole_parts(line.len, batch);
        let mut plan = Self {
            launch,
            isa,
            loops,
            along,
            line,
            lines,
            run,
            runs,
            batch,
            per_line,
            count,
            part: count,
            block_bytes,
            streamed_size,
            prefetches,
        };
        if count * batch >= 2 * SMALLEST_PART {
            // Each part costs a merge of the batch's states, which are many in a sweep across.
            let shortest = if streamed_size.is_some() { SMALLEST_PART / 2 } else { 512 };
            // In the cache, fetching those from other cores takes longer than the sweep.
            let fewest_rows = if streamed_size.is_some() { 64 } else { 512 };
            let most = if along { count / shortest } else { (count / fewest_rows).min(32.max(4096 / batch)) };
            // More partial states than a thread keeps room for would need fresh pages each time.
            let most = most.min(Scratch::MOST_KEPT * 3 / 4 / (plan.batches() * plan.blocks(batch) * block_bytes));
            let parts = ENOUGH_TASKS.div_ceil(plan.batches()).min(count * batch / SMALLEST_PART).min(most).max(1);
            let (part, step) = (count.div_ceil(parts), if along { 8 * lanes } else { 8 });
            plan.part = part.next_multiple_of(if part >= plan.run.len { plan.run.len } else { step });
            // Strips of columns keep the other threads busy. They change no result.
            if !along && streamed_size.is_none() {
                let strips = threads.div_ceil(plan.batches() * parts);
                plan.batch = batch.div_ceil(strips).next_multiple_of(lanes).max(64).min(batch);
                plan.per_line = whole_parts(line.len, plan.batch);
            }
        }
        plan
    }

    fn batches(&self) -> usize {
        steps(&self.lines) * self.per_line
    }

    /// How many blocks hold a state for each of that many results.
    #[inline]
    fn blocks(&self, results: usize) -> usize {
        (results + self.loops.lanes - 1) >> self.loops.lanes.ilog2()
    }

    #[inline]
    fn buffers(&self) -> Buffers {
        let inputs = self.launch.operands.len() - 1;
        let state_bytes = self.block_bytes * if self.along { self.batch } else { self.blocks(self.batch) };
        let mut scratch = Scratch::new(inputs + 1, state_bytes + inputs * TILE * 8);
        let tiles = (0..inputs).map(|_| scratch.take(TILE * 8)).collect();
        Buffers { states: scratch.take(state_bytes), tiles, _scratch: scratch }
    }

    /// Where a batch starts in each operand, and how many results it has.
    #[inline]
    fn locate(&self, batch: usize) -> (Each<isize>, usize) {
        let (line, first) =
            if batch == 0 { (0, 0) } else { (batch / self.per_line, batch % self.per_line * self.batch) };
        let mut offsets = zeroed(self.launch.operands.len());
        locate(&self.lines, line, &mut offsets);
        locate(std::slice::from_ref(self.line), first, &mut offsets);
        (offsets, self.batch.min(self.line.len - first))
    }

    /// Leaves the state of each of a batch's results over some of its items, packed at the start of the states.
    unsafe fn accumulate(&self, buffers: &Buffers, offsets: &Each<isize>, results: usize, items: Range<usize>) {
        let mut item = items.start;
        while item < items.end {
            let (outer, inner) = if item == 0 { (0, 0) } else { (item / self.run.len, item % self.run.len) };
            let len = (self.run.len - inner).min(items.end - item);
            let mut starts = offsets.clone();
            starts[0] = 0;
            locate(&self.runs, outer, &mut starts);
            locate(std::slice::from_ref(self.run), inner, &mut starts);
            let segment = Segment { starts, results, len, fresh: item == items.start };
            // SAFETY: the segment lies inside the operands.
            unsafe {
                if self.along { self.sweep_along(buffers, &segment) } else { self.sweep_across(buffers, &segment) }
            };
            item += len;
        }
        if self.along {
            // SAFETY: each result has a block of states.
            unsafe { (self.loops.collapse)(buffers.states, results) };
        }
    }

    /// An input's part of a segment: some results as rows, and some of their items as columns.
    #[inline]
    fn patch(&self, segment: &Segment, at: usize, results: &Range<usize>, items: Items) -> Patch {
        let (across, along) = (self.line.strides[at], self.run.strides[at]);
        let offset = segment.starts[at] + results.start as isize * across + items.first as isize * along;
        Patch::new(&self.launch.operands[at], offset, (results.len(), across), (items.len, along * items.step as isize))
    }

    /// Runs one sweep over a rectangle, whose rows go to the blocks if `along`, and whose columns do otherwise.
    unsafe fn sweep(&self, buffers: &Buffers, segment: &Segment, results: Range<usize>, items: Items) {
        let lanes = self.loops.lanes;
        let mut inputs = Each::new();
        for (at, &tile) in (1..).zip(&buffers.tiles) {
            let mut patch = self.patch(segment, at, &results, items);
            if !self.along {
                patch = patch.transposed();
            }
            // A vector that reaches past the patch must do so in a tile.
            let fits = if self.along { patch.columns >= lanes } else { patch.columns & (lanes - 1) == 0 };
            let (start, pitch) = if patch.has_plain_rows() && fits {
                (patch.start, patch.row_stride)
            } else {
                assert!(patch.rows * patch.columns <= TILE);
                // SAFETY: the patch lies inside the operand, and the tile has room for it.
                unsafe { patch.load(self.isa, tile, patch.columns) };
                (tile, patch.columns as isize)
            };
            inputs.push(Stream::new(start, pitch, lanes, self.along));
        }
        let (stride, fresh) = (self.run.strides[0] as i64, segment.fresh && items.first == 0);
        let positions = (segment.starts[0] as i64 + items.first as i64 * stride, stride * items.step as i64);
        let mut sweep = Sweep::new(&inputs, lanes, self.along, (results.len(), items.len), positions, fresh);
        if let (true, Some(size)) = (self.along, self.streamed_size) {
            let bytes = items.len * size;
            if bytes >= 8 * STREAM {
                let (part, vector) = (sweep.rows / 8, lanes * size);
                // Streams that are a power of two apart would compete for the same few sets of the cache.
                sweep.spread = part - if (part * vector).is_multiple_of(4 * SKEW) { SKEW / vector } else { 0 };
            }
            sweep.interleave = bytes < STREAM && results.len() / 4 * bytes >= 8 * STREAM;
        }
        if self.prefetches {
            // A sweep along reads several streams, each of which advances that much more slowly.
            sweep.ahead = AHEAD
                / if sweep.spread > 0 {
                    8
                } else if self.along {
                    4
                } else {
                    1
                };
        }
        let first_block = if self.along { results.start } else { results.start >> lanes.ilog2() };
        // SAFETY: each vector lies inside an operand, or in a tile and the slack around it.
        unsafe { (self.loops.sweep)(buffers.states.add(first_block * self.block_bytes), &sweep) };
    }

    unsafe fn sweep_along(&self, buffers: &Buffers, segment: &Segment) {
        let Segment { results, len, .. } = *segment;
        let (height, width) = if len >= self.loops.lanes && all_plain(self.launch, self.run) {
            (results, len)
        } else if self.line.spacing() < self.run.spacing() {
            (results.min(64), (TILE / results.min(64)) & !63)
        } else {
            ((TILE / len).max(1), TILE)
        };
        for results in parts(results, height) {
            // SAFETY: the rectangle lies inside the segment, and fits a tile if it is staged.
            parts(len, width).for_each(|items| unsafe { self.sweep(buffers, segment, results.clone(), items.into()) });
        }
    }

    /// Whether the rows are in the cache, and spread over its sets.
    fn suits_tall_sweeps(&self) -> bool {
        let mut inputs = self.launch.operands.iter().zip(&self.run.strides).skip(1);
        self.streamed_size.is_none()
            && inputs.all(|(input, stride)| (stride.unsigned_abs() * input.dtype.size() + 32) % SET_PERIOD >= 64)
    }

    unsafe fn sweep_across(&self, buffers: &Buffers, segment: &Segment) {
        let Segment { results, len, .. } = *segment;
        // Only the results that fill no whole vector are staged, if the others need not be.
        let direct = if all_plain(self.launch, self.line) { results & !(self.loops.lanes - 1) } else { 0 };
        let least = if direct > 0 && self.suits_tall_sweeps() { TALL } else { 8 };
        let height = if len * results <= TILE { len } else { ((TILE / results) & !7).max(least) };
        // Short rows that follow each other are one stream. Eight that are far apart are eight.
        let has_short_rows = self.streamed_size.is_some_and(|size| (BURST..STREAM).contains(&(direct * size)));
        let apart = if has_short_rows { len / 8 } else { 0 };
        let spread = (0..apart).map(|first| Items { first, len: 8, step: apart });
        let rest =
            parts(len - 8 * apart, height).map(|items| Items::from(items.start + 8 * apart..items.end + 8 * apart));
        for items in spread.chain(rest) {
            for results in [0..direct, direct..results].into_iter().filter(|results| !results.is_empty()) {
                // SAFETY: the rectangle lies inside the segment, and fits a tile if it is staged.
                unsafe { self.sweep(buffers, segment, results, items) };
            }
        }
    }

    /// Writes a batch's results, the first of which is `offset` elements into the output.
    unsafe fn finish(&self, buffers: &Buffers, states: *const u8, offset: isize, results: usize) {
        let (blocks, tile) = (self.blocks(results), buffers.tiles[0]);
        let patch = Patch::new(&self.launch.operands[0], offset, (1, 0), (results, self.line.strides[0]));
        // SAFETY: a tile has room for a batch's results, and the patch lies inside the output.
        unsafe {
            (self.loops.finish)(tile, states, blocks, self.count as f64, self.launch.parameter);
            patch.store(self.isa, tile, results, None);
        }
    }
}

/// Consecutive items along the run, for each result of a batch.
struct Segment {
    /// The position of the first item, then its offset in each input.
    starts: Each<isize>,
    results: usize,
    len: usize,
    /// Whether nothing has been accumulated yet.
    fresh: bool,
}

/// Evenly spaced items of a segment.
#[derive(Clone, Copy)]
struct Items {
    first: usize,
    len: usize,
    step: usize,
}

impl From<Range<usize>> for Items {
    fn from(range: Range<usize>) -> Self {
        Self { first: range.start, len: range.len(), step: 1 }
    }
}
