//! Fused expressions. How threads share a reduction depends on its shape and the GPU alone, so its bits repeat.

use nd_core::backend::{Address, Axis, FusedLaunch, Fusion, Nest, Node, Operand, Work, steps};
use nd_core::{DType, Result, bail};
use nd_kernels::{BLOCK, Custom, LevelShape, MapUnit, RowUnit, Stride};

use smallvec::SmallVec;

use crate::Cuda;
use crate::args::{Args, MOST_POINTS, Offsets, in_bytes, in_parts};
use crate::map::Elementwise;
use crate::modules::Function;
use crate::reduce::{TICKETS, power_of_two_below};

/// An inner level of up to this many points is unrolled.
const UNROLLED: usize = 16;
/// From this many elements, throughput counts for more than latency.
const MANY: usize = 1 << 22;

/// # Safety
/// The launch is valid, and `flags` outlives it.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &FusedLaunch<'_>, flags: Address) -> Result<()> {
    let mut uniforms = Offsets::from_slice(&[flags as i64]);
    launch.scalars.iter().for_each(|scalar| uniforms.push(scalar.bits() as i64));
    if launch.levels.len() == 1 {
        // SAFETY: as the caller promises.
        return unsafe { run_map(cuda, launch, uniforms) };
    }
    let prepare = || {
        let dtypes = launch.operands.iter().map(|operand| operand.dtype).collect();
        Rows::new(cuda, launch, Geometry::new(cuda, launch).unit(launch, launch.nodes.clone(), dtypes))
    };
    // SAFETY: as the caller promises.
    unsafe { launch.prepared(prepare)?.run(cuda, launch.operands, &uniforms) }
}

/// A loaded [`MapUnit`].
struct Map {
    function: Function,
    width: Option<usize>,
    unroll: usize,
    shared: u64,
    /// Without the strides of the shared operands.
    axes: Nest,
}

/// The entries whose bit is set, or those whose bit is not.
fn picked<T>(entries: &[T], bits: u64, is_set: bool) -> impl Iterator<Item = &T> {
    entries.iter().enumerate().filter(move |(at, _)| (bits >> at & 1 == 1) == is_set).map(|(_, entry)| entry)
}

impl Map {
    fn new(cuda: &Cuda, launch: &FusedLaunch<'_>) -> Result<Self> {
        let (all, Fusion { nodes, outputs, levels, block_size, .. }) = (launch.operands, &**launch.fusion);
        let is_shared = |&at: &usize| levels[0].iter().all(|axis| axis.len > 1 && axis.strides[at] == 0);
        let shared = (*outputs..all.len()).filter(is_shared).fold(0, |bits, at| bits | 1 << at);
        let own =
            |axis: &Axis| Axis { len: axis.len, strides: picked(&axis.strides, shared, false).copied().collect() };
        let (axes, operands): (Nest, Vec<Operand>) =
            (levels[0].iter().map(own).collect(), picked(all, shared, false).copied().collect());
        let [dtypes, shared_dtypes] =
            [false, true].map(|is_set| picked(all, shared, is_set).map(|operand| operand.dtype).collect());
        let elementwise = Elementwise { operands: &operands, axes: &axes, uniforms: &[], block_size: None };
        let (nodes, is_stencil, block) = (nodes.clone(), elementwise.is_stencil(), block_size.unwrap_or(BLOCK));
        let mut unit =
            MapUnit { nodes, dtypes, shared_dtypes, outputs: *outputs, is_dense: true, shared, is_stencil, block };
        unit.is_dense = elementwise.is_dense(unit.width());
        let (width, unroll) = (unit.is_dense.then(|| unit.width()), unit.unroll());
        Ok(Self { function: cuda.custom_function(Custom::Map(unit))?, width, unroll, shared, axes })
    }
}

unsafe fn run_map(cuda: &Cuda, launch: &FusedLaunch<'_>, mut uniforms: Offsets) -> Result<()> {
    let &Map { function, width, unroll, shared, ref axes } = launch.prepared(|| Map::new(cuda, launch))?;
    uniforms.extend(picked(launch.operands, shared, true).map(|operand| operand.address as i64));
    let operands: SmallVec<[Operand; 8]> = picked(launch.operands, shared, false).copied().collect();
    let elementwise = Elementwise { operands: &operands, axes, uniforms: &uniforms, block_size: launch.block_size };
    // SAFETY: the launch is valid, and the function is that of this loop shape.
    unsafe { elementwise.run(cuda, function, width, unroll) }
}

/// How threads share level 1.
struct Geometry {
    members: usize,
    along: bool,
    per_thread: usize,
    keeps: bool,
    splits: bool,
}

impl Geometry {
    fn new(cuda: &Cuda, launch: &FusedLaunch<'_>) -> Self {
        let (items, len) = (steps(&launch.levels[0]), steps(&launch.levels[1]));
        let spacing = |axes: &Nest| Fusion::spacing(&axes[axes.len() - 1]);
        let (is_nested, has_one_pass) = (launch.levels.len() > 2, launch.passes() == 1);
        let along = items == 1 || is_nested || spacing(&launch.levels[1]) < spacing(&launch.levels[0]);
        let loads = launch
            .nodes
            .iter()
            .filter(|node| node.level == 1 && matches!(node.work, Work::Load(_)))
            .map(|node| node.dtype.size().max(4));
        let (bytes, widest) = loads.fold((0, 4), |(sum, widest), size| (sum + size, size.max(widest)));
        // The members that fill the GPU, and the most that leave a warp's accesses whole.
        let needed = (cuda.info.multiprocessors * 1024).div_ceil(items);
        let most = if along { BLOCK } else { BLOCK / items.next_power_of_two().min(32) };
        let kept = if items.saturating_mul(len) >= MANY { 128 / widest } else { 8 };
        if !has_one_pass && !is_nested && len <= most * 128 / widest {
            let members = len
                .div_ceil(kept)
                .next_power_of_two()
                .max(if along { power_of_two_below(len / 8).min(8) } else { 1 })
                .min(most);
            return Self {
                members,
                along,
                per_thread: len.div_ceil(members).next_multiple_of(4),
                keeps: true,
                splits: false,
            };
        }
        let per_thread =
            if is_nested { 4 } else { power_of_two_below(128 / bytes.max(8)).max(4).min(len.next_multiple_of(4)) };
        let coalescing = match (along && !is_nested, has_one_pass) {
            (true, true) => 32,
            // Each pass finds the rows of the blocks in flight in the cache only if those are few.
            (true, false) => BLOCK,
            (false, _) => 1,
        };
        let members = power_of_two_below(needed.max(coalescing).min(len / per_thread).min(most));
        Self { members, along, per_thread, keeps: false, splits: has_one_pass && members == most && members > 1 }
    }

    fn unit(self, launch: &FusedLaunch<'_>, nodes: Vec<Node>, dtypes: Vec<DType>) -> RowUnit {
        let Self { members, along, per_thread, keeps, splits } = self;
        let level = |(depth, axes): (usize, &Nest)| {
            let others =
                || launch.levels.iter().enumerate().filter(|&(other, _)| other != depth).flat_map(|(_, axes)| axes);
            let stride = |(at, operand): (usize, &Operand)| match &axes[..] {
                _ if axes.iter().all(|axis| axis.strides[at] == 0) => Stride::None,
                [axis] if axis.strides[at] == 1 => {
                    let is_aligned = (operand.address as usize).is_multiple_of(4 * operand.dtype.size())
                        && others().all(|axis| axis.strides[at] % 4 == 0);
                    if is_aligned && depth > 0 { Stride::Packed } else { Stride::Unit }
                }
                _ => Stride::Any,
            };
            let mut strides: Vec<Stride> = launch.operands.iter().enumerate().map(stride).collect();
            // Threads take neighbouring packs only if that suits every operand.
            if depth == 1 && members > 1 && (!along || strides.contains(&Stride::Unit)) {
                strides
                    .iter_mut()
                    .filter(|stride| **stride == Stride::Packed)
                    .for_each(|stride| *stride = Stride::Unit);
            }
            LevelShape { rank: axes.len(), len: Some(steps(axes)).filter(|&len| depth > 1 && len <= UNROLLED), strides }
        };
        let (levels, has_whole_groups) =
            (launch.levels.iter().enumerate().map(level).collect(), steps(&launch.levels[1]).is_multiple_of(4));
        RowUnit { nodes, dtypes, levels, members, along, per_thread, keeps, has_whole_groups, splits }
    }
}

/// A loaded [`RowUnit`].
struct Rows {
    function: Function,
    /// With their strides in bytes.
    levels: Vec<Nest>,
    /// The items in a block.
    slots: usize,
    /// The most blocks that an item has work for.
    blocks: usize,
    /// At least the bytes of the states of an item.
    state_bytes: usize,
}

impl Rows {
    fn new(cuda: &Cuda, launch: &FusedLaunch<'_>, unit: RowUnit) -> Result<Self> {
        let in_bytes = |axes: &Nest| axes.iter().map(|axis| in_bytes(axis, launch.operands, 0)).collect();
        let (levels, operands): (Vec<Nest>, _) = (launch.levels.iter().map(in_bytes).collect(), launch.operands.len());
        let words = launch.scalars.len()
            + operands
            + 3
            + levels.iter().map(|axes| 1 + axes.len() * (operands + 3)).sum::<usize>();
        if words > Args::MOST_WORDS || levels[1..].iter().any(|axes| axes.len() > 1 && steps(axes) > MOST_POINTS) {
            bail!(Unsupported, "the expression has too many strides for one launch");
        }
        let blocks = if unit.splits { steps(&levels[1]) / (2 * unit.members * unit.per_thread) } else { 1 };
        // A state has no field of over 8 bytes.
        let bytes = |node: &Node| if let Work::Reduce(kernel, _) = node.work { 8 * kernel.state().count() } else { 0 };
        let (slots, state_bytes) = (BLOCK / unit.members, launch.nodes.iter().map(bytes).sum());
        Ok(Self { function: cuda.custom_function(Custom::Rows(unit))?, levels, slots, blocks, state_bytes })
    }

    unsafe fn run(&self, cuda: &Cuda, operands: &[Operand], uniforms: &[i64]) -> Result<()> {
        let start: Offsets = operands.iter().map(|operand| operand.address as i64).collect();
        in_parts(&mut self.levels[0].clone(), &start, &mut |items: &[Axis], start| {
            let (groups, mut args) = (steps(items).div_ceil(self.slots), Args::new(cuda));
            let blocks =
                if groups > TICKETS { 1 } else { (self.function.resident_blocks / groups).min(self.blocks).max(1) };
            let partials =
                if blocks > 1 { args.temporary((groups * blocks * self.slots * self.state_bytes).max(1))? } else { 0 };
            args.offsets(uniforms.iter().chain(start).copied()).word(partials).tickets(blocks)?.loops(items);
            self.levels[1..].iter().for_each(|axes| _ = args.loops(axes));
            // SAFETY: these are the arguments of a `RowUnit`.
            unsafe { args.launch(self.function, (groups, blocks), (BLOCK, 1)) }
        })
    }
}
