//! How a fused expression is cut into tiles. It depends on the shape alone, so the thread count changes no result.

use nd_core::backend::{Axis, FusedLaunch, Fusion, Nest, Node, Operand, Work, steps, transposed_axis};

use super::chain;
use super::ops::{Fold, Op, Ops};
use crate::Isa;
use crate::loops::{SHORT_ROW, even_part, rows_axis, whole_parts, without};
use crate::map::HEAVY_WORK;
use crate::reduce::{ENOUGH_TASKS, SMALLEST_PART};
use crate::stage::pays_to_stream;

/// The bytes of the widest value in a tile, such that a few stay in the first-level cache.
const TILE_BYTES: usize = 8 << 10;
/// The same for a single chain or call, which keeps nothing in the cache.
const CHAIN_TILE_BYTES: usize = 64 << 10;
/// An operand of this size is taken to be in main memory.
const FAR_BYTES: usize = 8 << 20;
/// The shortest rows on which a chain applies other kernels.
const LONG_ROW: usize = 512;
/// The longest rows whose values stay from one pass to the next, in the second-level cache.
const LONGEST_KEPT: usize = 16 << 10;
/// What an element of a light op costs in the cache, in bytes moved.
const LIGHT_WORK: usize = 3;

/// The tiles of level 0.
pub(super) struct Top {
    /// The axes of a tile, and the others.
    pub rows: Axis,
    pub columns: Axis,
    pub outer: Nest,
    /// The rows and columns of a whole tile, and how many tiles there are down and across.
    pub tile: (usize, usize),
    pub grid: (usize, usize),
}

/// The tiles of a level after the first.
pub(super) struct Level {
    /// The axis that a tile has items of, and the other axes.
    pub run: Axis,
    pub runs: Nest,
    /// Whether a tile's rows are results and its columns their items, and not the reverse.
    pub along: bool,
    /// The most results and items in a tile.
    pub results: usize,
    pub items: usize,
}

pub(super) struct Plan {
    pub isa: Isa,
    pub ops: Ops,
    pub top: Top,
    pub levels: Vec<Level>,
    /// How many tiles level 0 has.
    pub tiles: usize,
    /// The items of level 1 in a task, if a tile is split.
    pub part: Option<usize>,
    /// That of the whole launch, in bytes moved or their worth in arithmetic.
    pub work: usize,
    /// The most elements in any tile, and their largest size.
    pub capacity: usize,
    pub widest: usize,
    pub streams: bool,
    /// Whether the values of level 1 stay between its passes.
    pub keeps: bool,
}

/// The innermost axis unless it is short, and else the longest.
fn line_of(axes: &[Axis]) -> usize {
    (0..axes.len()).max_by_key(|&at| axes[at].len.min(8)).expect("a nest has an axis")
}

impl Top {
    fn new(rows: Axis, columns: &Axis, outer: Nest, (height, width): (usize, usize)) -> Self {
        let tile = (height.clamp(1, rows.len), width.min(columns.len));
        let grid = (whole_parts(rows.len, tile.0), whole_parts(columns.len, tile.1));
        Self { rows, columns: columns.clone(), outer, tile, grid }
    }

    /// Those of an expression without reductions, with about `tile` elements.
    fn elementwise(axes: &[Axis], tile: usize) -> Self {
        let ((columns, others), chosen) = (axes.split_last().expect("a nest has an axis"), rows_axis(axes));
        let rows = chosen.map_or_else(|| Axis::single(columns.strides.len()), |at| others[at].clone());
        let shape = if columns.len >= SHORT_ROW && transposed_axis(axes).is_some() {
            (16, even_part(columns.len, tile / 4))
        } else {
            let width = if columns.len < 2 * tile { columns.len } else { even_part(columns.len, tile) };
            (tile / width, width)
        };
        Self::new(rows, columns, without(others, chosen.unwrap_or(0)), shape)
    }
}

impl Level {
    /// `line` is the axis of its results, `tile` the elements that a tile should have, and `keeps` whether it is to
    /// have whole rows.
    fn new(axes: &[Axis], line: &Axis, is_last: bool, tile: usize, keeps: bool) -> Self {
        let (run, runs) = (axes[line_of(axes)].clone(), without(axes, line_of(axes)));
        // The columns are the next level's results, of which it wants many.
        let is_long = run.len >= if is_last { 32 } else { 256 };
        let is_close = Fusion::spacing(&run) <= Fusion::spacing(line);
        let along = (is_close && is_long) || ((line.len < 8 || !is_last) && run.len >= line.len);
        let (results, items) = match (along, keeps) {
            (true, true) => {
                // Such tiles are few, so their number is one that threads share evenly.
                let tiles = line.len.div_ceil((8 * tile / run.len).clamp(1, 64));
                (line.len.div_ceil(tiles.next_multiple_of(tiles.next_power_of_two().min(16))), run.len)
            }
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

    /// Each level of an expression with reductions, and whether the values of level 1 stay between its passes.
    fn all(fusion: &Fusion, tile: usize) -> (Top, Vec<Self>, bool) {
        let (items, mut levels) = (&fusion.levels[0], Vec::<Self>::new());
        let columns = &items[line_of(items)];
        let (mut line, mut keeps) = (columns.clone(), false);
        for (depth, axes) in fusion.levels.iter().enumerate().skip(1) {
            let level = |keeps| Self::new(axes, &line, depth + 1 == fusion.levels.len(), tile, keeps);
            let whole = Some(level(true))
                .filter(|whole| depth == 1 && whole.runs.is_empty() && whole.results * whole.items <= LONGEST_KEPT);
            let whole = whole.filter(|_| fusion.passes() > 1);
            keeps |= whole.is_some();
            levels.push(whole.unwrap_or_else(|| level(false)));
            if levels[depth - 1].along {
                line = levels[depth - 1].run.clone();
            }
        }
        // Several batches of short rows share the cost of the ops of level 0.
        let first = &levels[0];
        let batch = if first.along && !keeps {
            (SMALLEST_PART / first.count()).clamp(first.results, 64)
        } else {
            first.results
        };
        (
            Top::new(Axis::single(columns.strides.len()), columns, without(items, line_of(items)), (1, batch)),
            levels,
            keeps,
        )
    }

    pub fn count(&self) -> usize {
        steps(&self.runs) * self.run.len
    }
}

fn work(fusion: &Fusion) -> usize {
    let points = |level: usize| fusion.levels[..=level].iter().map(|axes| steps(axes)).fold(1, usize::saturating_mul);
    let work = |node: &Node| match &node.work {
        Work::Scalar(_) | Work::Result(_) => 0,
        Work::Map(kernel) if !kernel.is_light() => points(node.level).saturating_mul(HEAVY_WORK),
        Work::Call(kernel) => points(node.level).saturating_mul(kernel.work()),
        Work::Reduce(..) => points(node.level + 1).saturating_mul(LIGHT_WORK),
        _ => points(node.level).saturating_mul(LIGHT_WORK),
    };
    fusion.nodes.iter().map(work).fold(0, usize::saturating_add)
}

/// Whether an expression has only such ops, on operands that need no stage.
fn has_only(fusion: &Fusion, is_allowed: impl Fn(&Node) -> bool) -> bool {
    let is_allowed =
        |node: &Node| is_allowed(node) || matches!(node.work, Work::Load(_) | Work::Scalar(_) | Work::Store(_));
    let inner = fusion.levels[0].last().expect("a nest has an axis");
    inner.strides.iter().all(|stride| (0..=1).contains(stride))
        && inner.len >= SHORT_ROW
        && fusion.nodes.iter().all(is_allowed)
}

fn is_one_chain(fusion: &Fusion, apply: bool) -> bool {
    fusion.nodes.len() <= chain::LONGEST && has_only(fusion, |node| chain::actions(node, apply).is_some())
}

/// Whether it is a light compiled kernel alone, whose tiles would otherwise take longer to set up than to compute.
fn is_one_call(fusion: &Fusion) -> bool {
    let is_light =
        |node: &Node| matches!(&node.work, Work::Call(kernel) if kernel.is_compiled() && kernel.work() <= HEAVY_WORK);
    fusion.nodes.iter().filter(|node| is_light(node)).count() == 1
        && has_only(fusion, |node| is_light(node) || matches!(node.work, Work::Result(_)))
}

impl Plan {
    pub fn new(isa: Isa, launch: &FusedLaunch<'_>) -> Self {
        // The level at which the expression meets memory.
        let main = launch.levels.len().min(2) - 1;
        let sizes = launch
            .nodes
            .iter()
            .filter(|node| node.level >= main && !matches!(node.work, Work::Scalar(_)))
            .map(|node| node.dtype.size());
        let is_far = |(at, operand): (usize, &Operand)| {
            let moving = launch.levels.iter().flatten().filter(|axis| axis.strides[at] != 0);
            moving.map(|axis| axis.len).fold(operand.dtype.size(), usize::saturating_mul) >= FAR_BYTES
        };
        let far: Vec<bool> = launch.operands.iter().enumerate().map(is_far).collect();
        // A heavy op on a whole tile would leave main memory idle meanwhile.
        let inner = launch.levels[main].last().expect("a nest has an axis");
        let mut apply = launch.levels.len() <= 2 && inner.len >= LONG_ROW;
        let tile = if is_one_chain(launch, apply) || is_one_call(launch) { CHAIN_TILE_BYTES } else { TILE_BYTES }
            / sizes.fold(4, usize::max);
        let (top, levels, keeps) = if main == 0 {
            (Top::elementwise(&launch.levels[0], tile), Vec::new(), false)
        } else {
            Level::all(launch, tile)
        };
        apply &= levels.iter().all(|level| level.along);
        let ops = Ops::new(launch, keeps, far, apply);
        let tiles = steps(&top.outer) * top.grid.0 * top.grid.1;

        let points = launch.levels[..=main].iter().map(|axes| steps(axes)).product::<usize>();
        let moved = |stores_only: bool| {
            let size = |node: &Node| match node.work {
                Work::Store(operand) if node.level == main => launch.operands[operand].dtype.size(),
                Work::Load(operand) if node.level >= main && !stores_only => launch.operands[operand].dtype.size(),
                _ => 0,
            };
            points.saturating_mul(launch.nodes.iter().map(size).sum())
        };
        let streams = pays_to_stream(isa, moved(true), moved(false));

        let has_one_pass = ops.top_level().filter(|op| matches!(op, Op::Pass { .. })).count() == 1;
        let part = levels.first().filter(|level| has_one_pass && level.results >= top.tile.1).and_then(|level| {
            let items = levels.iter().map(Level::count).fold(top.tile.1, usize::saturating_mul);
            let most = level.count() / if level.along { 256 } else { 64 };
            let parts = ENOUGH_TASKS.div_ceil(tiles).min(items / SMALLEST_PART).min(most);
            (parts > 1).then(|| level.count().div_ceil(parts).next_multiple_of(level.items))
        });
        let capacity = levels.iter().map(|level| level.results * level.items).fold(top.tile.0 * top.tile.1, usize::max);
        let widest = ops.values.iter().map(|value| value.dtype.size()).max().unwrap_or(1);
        Self { isa, ops, top, levels, tiles, part, work: work(launch), capacity, widest, streams, keeps }
    }

    /// The bytes of the states of a fold with that many results, whose lanes are apart or have been merged.
    #[inline]
    pub fn state_bytes(&self, fold: &Fold, results: usize, lanes_are_apart: bool) -> usize {
        let lanes = fold.kernel.loops(self.isa).lanes;
        let states = if lanes_are_apart { results * lanes } else { (results + lanes - 1) & !(lanes - 1) };
        (states * fold.state_size).next_multiple_of(64)
    }

    /// The bytes that one part leaves of one tile.
    pub fn partial_bytes(&self) -> usize {
        self.ops.top_level().flat_map(Op::folds).map(|fold| self.state_bytes(fold, self.top.tile.1, false)).sum()
    }
}
