//! Reductions. How threads share one depends on its shape and the GPU alone, so its bits repeat.

use nd_core::backend::{Axis, Nest, ReduceLaunch, steps};
use nd_core::{Result, bail};
use nd_kernels::{BLOCK, Loop, Unit};

use crate::Cuda;
use crate::args::{Args, MOST_POINTS, Offsets, in_bytes, in_parts};

/// Results are split among blocks only if there are fewer groups of them than this.
pub(crate) const TICKETS: usize = 4096;
pub(crate) const TICKET_BYTES: usize = TICKETS * size_of::<u32>();
/// Up to this many items go to one thread.
const SHORT: usize = 12;
/// The fewest items that are worth a thread of their own. A launch of [`MANY_ITEMS`] of one input has twice that.
const ITEMS_PER_THREAD: usize = 16;
const MANY_ITEMS: usize = 1 << 18;
/// How many times long rows should fill the GPU, as long as each thread reads that many bytes for each field of its
/// state. With fewer, the merge and a nearly empty last round of loads take much of a block's time.
const WAVES: usize = 16;
const BYTES_PER_FIELD: usize = 224;
/// The bytes that a GPU fetches for an item on its own.
const SECTOR: usize = 32;

/// A launch with its strides in bytes, and its reduced axes as runs of evenly spaced items.
struct Plan<'a> {
    cuda: &'a Cuda,
    launch: &'a ReduceLaunch,
    run: Axis,
    runs: Nest,
    /// Whether a result's items lie closer together than neighbouring results' do.
    along: bool,
    packed: bool,
}

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &ReduceLaunch) -> Result<()> {
    let plan = Plan::new(cuda, launch)?;
    let mut kept: Nest = launch.kept.iter().map(|axis| in_bytes(axis, &launch.operands, 0)).collect();
    let start: Offsets = launch.operands.iter().map(|operand| operand.address as i64).collect();
    let is_short = plan.run.len <= SHORT && plan.runs.is_empty();
    // SAFETY: the launch is valid.
    in_parts(&mut kept, &start, &mut |kept, start| unsafe {
        if is_short { plan.short(kept, start) } else { plan.long(kept, start) }
    })
}

pub(crate) fn power_of_two_below(n: usize) -> usize {
    1 << n.max(1).ilog2()
}

impl<'a> Plan<'a> {
    fn new(cuda: &'a Cuda, launch: &'a ReduceLaunch) -> Result<Self> {
        let ReduceLaunch { operands, kept, reduced, .. } = launch;
        let chosen = (0..reduced.len()).max_by_key(|&at| reduced[at].len.min(ITEMS_PER_THREAD)).unwrap_or(0);
        let (run, line) = (&reduced[chosen], &kept[kept.len() - 1]);
        let along = line.len == 1 || run.spacing() < line.spacing();
        // Packs of four start at the same item in every input.
        let alike = |at: usize| {
            let apart = |axis: &Axis| axis.strides[at] - axis.strides[1];
            let (size, gap) = (operands[1].dtype.size(), operands[at].address.wrapping_sub(operands[1].address));
            run.strides[at] == 1
                && operands[at].dtype.size() == size
                && (gap as usize).is_multiple_of(4 * size)
                && kept.iter().chain(reduced).all(|axis| apart(axis) % 4 == 0)
        };
        let mut runs: Nest = reduced.iter().map(|axis| in_bytes(axis, operands, 1)).collect();
        let (packed, run) = (along && (1..operands.len()).all(alike), runs.remove(chosen));
        if steps(&runs) > MOST_POINTS {
            bail!(
                Shape,
                "a result has over {MOST_POINTS} separate runs of items, which is too many for a GPU: reduce in steps"
            );
        }
        Ok(Self { cuda, launch, run, runs, along, packed })
    }

    fn unit(&self, shape: Loop) -> Unit {
        Unit::new(shape, self.launch.operands.iter().map(|operand| operand.dtype))
    }

    /// The arguments that both templates start with.
    fn args(&self, start: &[i64]) -> Args<'a> {
        let mut args = Args::new(self.cuda);
        args.offsets(start.iter().copied())
            .offsets(self.run.strides.iter().map(|&stride| stride as i64))
            .word(self.run.len as u64);
        args
    }

    unsafe fn short(&self, kept: &[Axis], start: &[i64]) -> Result<()> {
        let (unit, mut args) = (self.unit(Loop::Short(self.launch.kernel)), self.args(start));
        args.word(self.launch.parameter.to_bits()).space(kept, start.len())?;
        let threads = steps(kept).div_ceil(unit.unroll());
        let block = self.cuda.block_size(threads);
        // SAFETY: these are the arguments of `reduce_short.cuh`.
        unsafe { args.launch(self.cuda.function(&unit)?, (threads.div_ceil(block), 1), (block, 1)) }
    }

    unsafe fn long(&self, kept: &[Axis], start: &[i64]) -> Result<()> {
        let kernel = self.launch.kernel;
        let function =
            self.cuda.function(&self.unit(if self.packed { Loop::Packed(kernel) } else { Loop::Spread(kernel) }))?;
        let (results, runs) = (steps(kept), steps(&self.runs));
        let is_long = kernel.inputs().count() == 1 && (results * runs).saturating_mul(self.run.len) >= MANY_ITEMS;
        // The most threads that a run and a result have work for, and how many a result needs to fill the GPU.
        let per_run = (self.run.len / (ITEMS_PER_THREAD << usize::from(is_long))).max(1);
        let (useful, needed) = (per_run.saturating_mul(runs), (function.resident_blocks * BLOCK).div_ceil(results));
        let (members, slots) = if self.along {
            // Many short waves of blocks leave less of the GPU idle at the end than a few long ones.
            let item_bytes: usize = self.run.strides[1..].iter().map(|stride| stride.unsigned_abs().min(SECTOR)).sum();
            let for_waves = (WAVES * needed)
                .min(self.run.len.saturating_mul(item_bytes) / (BYTES_PER_FIELD * kernel.state().count()));
            let members = power_of_two_below(useful.min(needed.max(per_run.min(32)).max(for_waves)).min(BLOCK));
            // A block holds its place until its last row ends, so rows that wait for a place get small blocks.
            let block = if members >= 32 && members > needed { members.max(64) } else { BLOCK };
            (members, (block / members).min(results.next_multiple_of(32usize.div_ceil(members))))
        } else {
            let members = useful.min(needed).min(BLOCK / results.min(32));
            let slots = if results <= 32 { results } else { BLOCK / power_of_two_below(members) };
            (members.min(BLOCK / slots), slots)
        };
        let groups = results.div_ceil(slots);
        // As many blocks as run at once, so that none is left to finish alone.
        let blocks =
            if groups > TICKETS { 1 } else { (function.resident_blocks / groups).min(useful / members).max(1) };
        let all = blocks * members;
        let width = if runs == 1 { all } else { all.div_ceil(runs).max(power_of_two_below(per_run.min(all))) };

        let mut args = self.args(start);
        // A state has no field of over 8 bytes.
        let partials =
            if blocks > 1 { args.temporary(groups * blocks * slots * kernel.state().count() * 8)? } else { 0 };
        args.pair(width, all / width).word(self.along.into());
        args.word(((self.run.len * runs) as f64).to_bits()).word(self.launch.parameter.to_bits());
        args.word(partials).tickets(blocks)?.space(kept, start.len())?.space(&self.runs, start.len())?;
        // SAFETY: these are the arguments of `reduce.cuh`.
        unsafe { args.launch(function, (groups, blocks), if self.along { (members, slots) } else { (slots, members) }) }
    }
}
