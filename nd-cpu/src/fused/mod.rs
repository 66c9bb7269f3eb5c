//! Fused expressions.
//!
//! The whole expression is evaluated for one small tile after another, each op by its own compiled loop, so that all
//! but the operands stays in the cache. A reduction evaluates the next level on tiles of its results and their items.

mod ops;
mod worker;

use std::sync::atomic::{AtomicU8, Ordering};

use nd_core::Faults;
use nd_core::backend::{Axis, FusedLaunch, Nest, Work, locate, steps, transposed_axis};

use self::ops::{Op, Ops};
use self::worker::{Share, Worker};
use crate::loops::{SHORT_ROW, even_part, rows_axis, whole_parts, without};
use crate::map::HEAVY_WORK;
use crate::reduce::{ENOUGH_TASKS, Partials, SMALLEST_PART};
use crate::stage::pays_to_stream;
use crate::{Cpu, Isa, LARGE};

/// The bytes of the widest value in a tile, such that a few stay in the first-level cache.
const TILE_BYTES: usize = 4096;
/// The longest rows whose values stay from one pass to the next, in the second-level cache.
const LONGEST_KEPT: usize = 16 << 10;
/// What an element of a light op costs in the cache, in bytes moved.
const LIGHT_WORK: usize = 3;

/// How a level after the first is cut into tiles.
struct Level<'a> {
    /// The axis that a tile has items of, and the other axes.
    run: &'a Axis,
    runs: Nest,
    /// Whether a tile's rows are results and its columns their items, and not the reverse.
    along: bool,
    /// The most results and items in a tile.
    results: usize,
    items: usize,
}

struct Plan<'a> {
    launch: &'a FusedLaunch,
    isa: Isa,
    ops: Ops<'a>,
    /// The axes of level 0: those of a tile, and the others.
    rows: Axis,
    columns: &'a Axis,
    outer: Nest,
    /// The rows and columns of a whole tile of level 0.
    tile: (usize, usize),
    levels: Vec<Level<'a>>,
    /// The most elements in any tile, and their largest size.
    capacity: usize,
    widest: usize,
    is_large: bool,
    streams: bool,
}

/// The innermost axis unless it is short, and else the longest.
fn line_of(axes: &[Axis]) -> usize {
    (0..axes.len()).max_by_key(|&at| axes[at].len.min(8)).expect("a nest has an axis")
}

impl<'a> Level<'a> {
    /// `line` is the axis of its results, `tile` the elements that a tile should have, and `keeps` whether it is to
    /// have whole rows.
    fn new(axes: &'a [Axis], line: &Axis, is_last: bool, tile: usize, keeps: bool) -> Self {
        let (run, runs) = (&axes[line_of(axes)], without(axes, line_of(axes)));
        let spacing = |axis: &Axis| {
            axis.strides[..axis.strides.len() - 1].iter().map(|stride| stride.unsigned_abs()).sum::<usize>()
        };
        // The columns are the next level's results, of which it wants many.
        let is_long = run.len >= if is_last { 32 } else { 256 };
        let along = (spacing(run) <= spacing(line) && is_long) || ((line.len < 8 || !is_last) && run.len >= line.len);
        let (results, items) = match (along, keeps) {
            (true, true) => ((4 * tile / run.len).clamp(1, 64), run.len),
            (true, false) if run.len <= 2 * tile => ((2 * tile / run.len).min(64), run.len),
            (true, false) => (1, tile),
            (false, true) => ((4 * tile / run.len).clamp(64, 512) & !63, run.len),
            (false, false) => {
                let results = line.len.min(if is_last && run.len > 8 { tile / 2 } else { tile / 4 });
                (results, run.len.min((tile / results).max(8) & !7))
            }
        };
        Self { run, runs, along, results: results.min(line.len), items }
    }

    fn count(&self) -> usize {
        steps(&self.runs) * self.run.len
    }
}

impl<'a> Plan<'a> {
    fn new(isa: Isa, launch: &'a FusedLaunch) -> Self {
        let (axes, points) =
            (&launch.levels[0], launch.levels.iter().take(2).map(|axes| steps(axes)).product::<usize>());
        let widest = launch
            .nodes
            .iter()
            .filter(|node| !matches!(node.work, Work::Scalar(_)) && (node.level > 0 || launch.levels.len() == 1));
        let tile = TILE_BYTES >> widest.map(|node| node.dtype.size()).max().unwrap_or(1).max(4).ilog2();
        let mut levels = Vec::<Level<'a>>::new();
        let (line, mut keeps) = (if launch.levels.len() == 1 { axes.len() - 1 } else { line_of(axes) }, false);
        let (columns, others) = (&axes[line], without(axes, line));
        let (rows, outer, shape) = if let [_, rows, ..] = &launch.levels[..] {
            let is_last = launch.levels.len() == 2;
            let whole = Level::new(rows, columns, is_last, tile, true);
            keeps = launch.passes() > 1 && whole.runs.is_empty() && whole.results * whole.items <= LONGEST_KEPT;
            levels.push(if keeps { whole } else { Level::new(rows, columns, is_last, tile, false) });
            for (depth, axes) in launch.levels.iter().enumerate().skip(2) {
                let outer = &levels[depth - 2];
                let line = if outer.along {
                    outer.run
                } else {
                    levels[..depth - 2].iter().rfind(|level| level.along).map_or(columns, |level| level.run)
                };
                levels.push(Level::new(axes, line, depth + 1 == launch.levels.len(), tile, false));
            }
            let is_batched = levels[0].along && !keeps && levels[0].count() < SMALLEST_PART;
            let batch = if is_batched {
                (SMALLEST_PART / levels[0].count()).clamp(levels[0].results, 64)
            } else {
                levels[0].results
            };
            (Axis::single(columns.strides.len()), others, (1, batch.min(columns.len)))
        } else {
            let chosen = rows_axis(axes);
            let rows = chosen.map_or_else(|| Axis::single(columns.strides.len()), |at| others[at].clone());
            let is_transposed = columns.len >= SHORT_ROW && transposed_axis(axes).is_some();
            let width = even_part(columns.len, if is_transposed { tile / 4 } else { tile });
            let height = if is_transposed { 16 } else { (tile / width).max(1) };
            let shape = (height.min(rows.len), width);
            (rows, without(&others, chosen.unwrap_or(0)), shape)
        };
        let capacity = levels.iter().map(|level| level.results * level.items).fold(shape.0 * shape.1, usize::max);
        let ops = Ops::new(launch, keeps);
        let bytes = points.saturating_mul(launch.operands.iter().map(|operand| operand.dtype.size()).sum());
        let stored = launch
            .nodes
            .iter()
            .rev()
            .take_while(|node| matches!(node.work, Work::Store(_)))
            .any(|node| node.level + 1 >= launch.levels.len().min(2));
        let streams = stored && pays_to_stream(isa, points * launch.operands[0].dtype.size(), bytes);
        let widest = ops.values.iter().map(|value| value.dtype.size()).max().unwrap_or(1);
        Self {
            launch,
            isa,
            ops,
            rows,
            columns,
            outer,
            tile: shape,
            levels,
            capacity,
            widest,
            is_large: bytes >= LARGE,
            streams,
        }
    }

    /// The work of the whole launch, in bytes moved or their worth in arithmetic.
    fn work(&self) -> usize {
        let mut points = [1usize; FusedLaunch::MOST_LEVELS];
        for (level, axes) in self.launch.levels.iter().enumerate() {
            points[level] = points[level.saturating_sub(1)].saturating_mul(steps(axes));
        }
        let work = |node: &nd_core::backend::Node| match &node.work {
            Work::Scalar(_) | Work::Result(_) => 0,
            Work::Map(kernel) if !kernel.is_light() => points[node.level].saturating_mul(HEAVY_WORK),
            Work::Call(kernel) => points[node.level].saturating_mul(kernel.work()),
            Work::Reduce(..) => points[node.level + 1].saturating_mul(LIGHT_WORK),
            _ => points[node.level].saturating_mul(LIGHT_WORK),
        };
        self.launch.nodes.iter().map(work).fold(0, usize::saturating_add)
    }

    fn grid(&self) -> (usize, usize) {
        (whole_parts(self.rows.len, self.tile.0), whole_parts(self.columns.len, self.tile.1))
    }

    /// The items of level 1 in a part. They are split by the shape alone, so the thread count changes no result.
    fn part(&self, tiles: usize) -> Option<usize> {
        let mut passes = self.ops.top_level().filter(|op| matches!(op, Op::Pass { .. }));
        let level =
            self.levels.first().filter(|_| passes.nth(1).is_none()).filter(|level| level.results >= self.tile.1)?;
        let work = self.levels.iter().map(Level::count).fold(self.tile.1, usize::saturating_mul);
        let parts = ENOUGH_TASKS
            .div_ceil(tiles)
            .min(work / SMALLEST_PART)
            .min(level.count() / if level.along { 256 } else { 64 });
        (parts > 1).then(|| level.count().div_ceil(parts).next_multiple_of(level.items))
    }

    /// # Safety
    /// The launch is valid, and no other thread has that share of that tile.
    unsafe fn run_tile(&self, worker: &mut Worker<'_>, tile: usize, share: Share) {
        let (grid, mut offsets) = (self.grid(), worker::Offsets::from_elem(0, self.columns.strides.len()));
        let (line, across) = if tile < grid.1 { (0, tile) } else { (tile / grid.1, tile % grid.1) };
        let (plane, down) = if line < grid.0 { (0, line) } else { (line / grid.0, line % grid.0) };
        let (row, column) = (down * self.tile.0, across * self.tile.1);
        for (axes, step) in [
            (&self.outer[..], plane),
            (std::slice::from_ref(&self.rows), row),
            (std::slice::from_ref(self.columns), column),
        ] {
            locate(axes, step, &mut offsets);
        }
        let (rows, columns) = (self.tile.0.min(self.rows.len - row), self.tile.1.min(self.columns.len - column));
        // SAFETY: the tile lies inside the operands.
        unsafe { worker.run_top(&offsets, (rows, &self.rows), (columns, self.columns), share) }
    }
}

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &FusedLaunch) -> Faults {
    let (plan, faults) = (Plan::new(cpu.isa, launch), AtomicU8::new(0));
    let (tiles, work) = (steps(&plan.outer) * plan.grid().0 * plan.grid().1, plan.work());
    let share = |tasks: usize, work: usize, task: &(dyn Fn(usize) -> (usize, Share) + Sync)| {
        cpu.team.share(tasks, work, |tasks| {
            let mut worker = Worker::new(&plan);
            // SAFETY: the launch is valid, and each task is given to one thread.
            tasks.map(task).for_each(|(tile, share)| unsafe { plan.run_tile(&mut worker, tile, share) });
            if worker.faults != Faults::NONE {
                faults.fetch_or(worker.faults.0, Ordering::Relaxed);
            }
        });
    };
    if let Some(part) = plan.part(tiles) {
        let (count, bytes) = (plan.levels[0].count(), worker::partial_bytes(&plan));
        let parts = count.div_ceil(part);
        let mut memory = Vec::<u64>::with_capacity((tiles * parts * bytes).div_ceil(8));
        let partials = &Partials(memory.as_mut_ptr().cast());
        share(tiles * parts, work, &|task| {
            let (partials, first) = (partials, task % parts * part);
            (
                task / parts,
                Share::Part { items: first..count.min(first + part), states: partials.0.wrapping_add(task * bytes) },
            )
        });
        share(tiles, tiles * parts * bytes, &|tile| {
            let partials = partials;
            (tile, Share::Merge { states: partials.0.wrapping_add(tile * parts * bytes), parts, bytes })
        });
    } else {
        share(tiles, work, &|tile| (tile, Share::Whole));
    }
    Faults(faults.into_inner())
}
