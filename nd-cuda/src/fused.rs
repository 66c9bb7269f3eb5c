//! Fused expressions. How threads share a reduction depends on its shape and the GPU alone, so its bits repeat.

use nd_core::backend::{Address, Axis, FusedLaunch, Nest, Work, steps};
use nd_core::{Result, bail};
use nd_kernels::{BLOCK, Custom, LevelShape, MapUnit, RowUnit, Stride};

use crate::Cuda;
use crate::args::{Args, MOST_POINTS, Offsets, in_bytes, in_parts};
use crate::map::Elementwise;
use crate::reduce::{TICKETS, power_of_two_below};

/// An inner level of up to this many points is unrolled.
const UNROLLED: usize = 16;
/// From this many elements, throughput counts for more than latency.
const MANY: usize = 1 << 22;

/// # Safety
/// The launch is valid, and `flags` outlives it.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &FusedLaunch, flags: Address) -> Result<()> {
    let uniforms: Offsets =
        [flags].into_iter().chain(launch.scalars.iter().map(|scalar| scalar.bits())).map(|word| word as i64).collect();
    let (nodes, dtypes) = (launch.nodes.clone(), launch.operands.iter().map(|operand| operand.dtype).collect());
    let [axes] = &launch.levels[..] else {
        // SAFETY: as the caller promises.
        return unsafe { reduce(cuda, launch, &uniforms, Geometry::new(cuda, launch).unit(launch, nodes, dtypes)) };
    };
    let elementwise =
        Elementwise { operands: &launch.operands, axes, uniforms: &uniforms, block_size: launch.block_size };
    let mut unit =
        MapUnit { nodes, dtypes, outputs: launch.outputs, is_dense: true, block: launch.block_size.unwrap_or(BLOCK) };
    unit.is_dense = elementwise.is_dense(unit.width());
    let (width, unroll) = (unit.is_dense.then(|| unit.width()), unit.unroll());
    // SAFETY: as the caller promises, and the function is that of this loop shape.
    unsafe { elementwise.run(cuda, cuda.custom_function(Custom::Map(unit))?, width, unroll) }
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
    fn new(cuda: &Cuda, launch: &FusedLaunch) -> Self {
        let (items, len) = (steps(&launch.levels[0]), steps(&launch.levels[1]));
        let spacing = |axes: &Nest| {
            axes[axes.len() - 1].strides[..launch.operands.len()]
                .iter()
                .map(|stride| stride.unsigned_abs())
                .sum::<usize>()
        };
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

    fn unit(self, launch: &FusedLaunch, nodes: Vec<nd_core::backend::Node>, dtypes: Vec<nd_core::DType>) -> RowUnit {
        let Self { members, along, per_thread, keeps, splits } = self;
        let level = |(depth, axes): (usize, &Nest)| {
            let others =
                || launch.levels.iter().enumerate().filter(|&(other, _)| other != depth).flat_map(|(_, axes)| axes);
            let stride = |(at, operand): (usize, &nd_core::backend::Operand)| match &axes[..] {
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

unsafe fn reduce(cuda: &Cuda, launch: &FusedLaunch, uniforms: &[i64], unit: RowUnit) -> Result<()> {
    let in_bytes = |axes: &Nest| axes.iter().map(|axis| in_bytes(axis, &launch.operands, 0)).collect::<Nest>();
    let (mut items, inner) =
        (in_bytes(&launch.levels[0]), launch.levels[1..].iter().map(in_bytes).collect::<Vec<Nest>>());
    let digits: usize = launch.levels.iter().map(|axes| axes.len()).sum();
    let words = uniforms.len() + launch.operands.len() + 2 + launch.levels.len() + digits * (launch.operands.len() + 3);
    if words > Args::MOST_WORDS || inner.iter().any(|axes| axes.len() > 1 && steps(axes) > MOST_POINTS) {
        bail!(Unsupported, "the expression has too many strides for one launch");
    }
    let (slots, chunks, splits) =
        (BLOCK / unit.members, steps(&inner[0]).div_ceil(unit.members * unit.per_thread), unit.splits);
    let function = cuda.custom_function(Custom::Rows(unit))?;
    // A state has no field of over 8 bytes.
    let fields = launch
        .nodes
        .iter()
        .map(|node| if let Work::Reduce(kernel, _) = node.work { kernel.state().count() } else { 0 })
        .sum::<usize>();
    let start: Offsets = launch.operands.iter().map(|operand| operand.address as i64).collect();
    in_parts(&mut items, &start, &mut |items: &[Axis], start| {
        let groups = steps(items).div_ceil(slots);
        let blocks =
            if splits && groups <= TICKETS { (function.resident_blocks / groups).min(chunks / 2).max(1) } else { 1 };
        let mut args = Args::new(cuda);
        let partials = if blocks > 1 { args.temporary(groups * blocks * slots * fields * 8)? } else { 0 };
        args.offsets(uniforms.iter().chain(start).copied()).word(partials).word(cuda.tickets).loops(items);
        inner.iter().for_each(|axes| _ = args.loops(axes));
        // SAFETY: these are the arguments of a `RowUnit`.
        unsafe { args.launch(function, (groups, blocks), (BLOCK, 1)) }
    })
}
