//! Elementwise launches.

use std::sync::Arc;

use nd_core::backend::{Address, Axis, MapLaunch, Operand, Outcome, steps};
use nd_core::{Faults, Result};
use nd_kernels::{Loop, Unit};
use smallvec::SmallVec;

use crate::Cuda;
use crate::args::{Args, Offsets, in_bytes, in_parts};

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &MapLaunch) -> Result<Outcome> {
    let flag = launch.kernel.can_fault().then(|| cuda.flags.take(cuda.context)).transpose()?;
    let faults = flag.as_ref().map_or(0, |flag| flag.address());
    let unit = |shape| Unit::new(shape, launch.operands.iter().map(|operand| operand.dtype));
    let dense_unit = unit(Loop::Dense(launch.kernel));
    let is_packed = |(operand, &stride): (&Operand, &isize)| {
        operand.constant.is_some()
            || stride == 1 && operand.address as usize & (dense_unit.width() * operand.dtype.size() - 1) == 0
    };
    // SAFETY: the launch is valid, and the flag outlives it.
    let launched = unsafe {
        match &launch.axes[..] {
            [axis] if launch.operands.iter().zip(&axis.strides).all(is_packed) => {
                dense(cuda, launch, &dense_unit, faults)
            }
            _ => strided(cuda, launch, &unit(Loop::Strided(launch.kernel)), faults),
        }
    };
    let sealed = flag.as_ref().map_or(Ok(()), |flag| flag.seal());
    launched.and(sealed)?;
    Ok(flag.map_or(Outcome::Known(Faults::NONE), |flag| Outcome::Pending(Arc::new(flag))))
}

/// A bit for each operand that is a constant.
fn constants(operands: &[Operand]) -> u64 {
    operands.iter().rev().fold(0, |bits, operand| bits << 1 | u64::from(operand.constant.is_some()))
}

/// Each operand's address, or its value repeated to fill a word.
fn starts(operands: &[Operand]) -> impl Iterator<Item = i64> {
    operands.iter().map(|operand| operand.repeated_constant().unwrap_or(operand.address) as i64)
}

unsafe fn dense(cuda: &Cuda, launch: &MapLaunch, unit: &Unit, faults: Address) -> Result<()> {
    let (len, width) = (launch.axes[0].len, unit.width());
    let threads = (len / width).div_ceil(unit.unroll());
    let block = cuda.block_size(threads);
    let mut args = Args::new(cuda);
    args.word(len as u64).word(faults).word(constants(&launch.operands)).offsets(starts(&launch.operands));
    // SAFETY: these are the arguments of `map_dense.cuh`.
    unsafe {
        args.launch(cuda.function(unit)?, (threads.div_ceil(block) + usize::from(len % width > 0), 1), (block, 1))
    }
}

/// Every `step`th position of an axis, `len` times.
fn every(axis: &Axis, step: usize, len: usize) -> Axis {
    Axis { len, strides: axis.strides.iter().map(|stride| stride * step as isize).collect() }
}

/// The space of threads, outermost axis first, with the start of its offsets and a thread's step.
struct Threads {
    axes: SmallVec<[Axis; 6]>,
    start: Offsets,
    step: Axis,
}

impl Threads {
    fn new(launch: &MapLaunch, unroll: usize) -> Self {
        let operands = &launch.operands;
        let mut axes: SmallVec<[Axis; 6]> = launch.axes.iter().map(|axis| in_bytes(axis, operands, 0)).collect();
        axes.iter_mut().for_each(|axis| axis.strides.extend([0, 0]));
        let mut start: Offsets = starts(operands).chain([1, 1]).collect();
        // Takes an axis out, and has one of the two last offsets count down its room.
        let mut take = |axes: &mut SmallVec<[Axis; 6]>, at: usize, room: usize| {
            let mut axis = axes.remove(at);
            (axis.strides[operands.len() + room], start[operands.len() + room]) = (-1, axis.len as i64);
            axis
        };
        let inner = axes.len() - 1;
        let step = match launch.transposed_axis() {
            // A warp stores along x, and a thread's loads run along y, so the cache serves all but its first.
            Some(at) if axes[at].len >= unroll && axes[inner].len >= 16 => {
                let (x, y) = (take(&mut axes, inner, 1), take(&mut axes, at, 0));
                let (wide, warps) = (x.len.min(32), y.len.div_ceil(unroll).min(8));
                axes.extend([
                    every(&y, warps * unroll, y.len.div_ceil(warps * unroll)),
                    every(&x, wide, x.len.div_ceil(wide)),
                ]);
                axes.extend([every(&y, unroll, warps), every(&x, 1, wide)]);
                y
            }
            // The few neighbours of a short axis go to neighbouring warps, which share a cache.
            Some(at) if axes[inner].len >= 32 * unroll => {
                let (x, y) = (take(&mut axes, inner, 0), axes.remove(at));
                axes.extend([every(&x, 32 * unroll, x.len.div_ceil(32 * unroll)), y, every(&x, 1, 32)]);
                every(&x, 32, unroll)
            }
            _ if axes[inner].len >= 8 * 32 * unroll => {
                let x = take(&mut axes, inner, 0);
                axes.extend([every(&x, 32 * unroll, x.len.div_ceil(32 * unroll)), every(&x, 1, 32)]);
                every(&x, 32, unroll)
            }
            // Warps run on from one row to the next, and a thread's elements are far apart on a long axis.
            _ => {
                let at = (0..axes.len()).rev().max_by_key(|&at| axes[at].len.min(8 * unroll)).unwrap_or(inner);
                let axis = take(&mut axes, at, 0);
                let part = axis.len.div_ceil(unroll);
                axes.insert(at, every(&axis, 1, part));
                every(&axis, part, unroll)
            }
        };
        Self { axes, start, step }
    }
}

unsafe fn strided(cuda: &Cuda, launch: &MapLaunch, unit: &Unit, faults: Address) -> Result<()> {
    let (function, Threads { mut axes, start, step }) = (cuda.function(unit)?, Threads::new(launch, unit.unroll()));
    in_parts(&mut axes, &start, &mut |axes, start| {
        let mut args = Args::new(cuda);
        args.word(faults).word(constants(&launch.operands)).offsets(start.iter().copied());
        args.offsets(step.strides.iter().map(|&stride| stride as i64)).space(axes, start.len())?;
        let (threads, block) = (steps(axes), cuda.block_size(steps(axes)));
        // SAFETY: these are the arguments of `map_strided.cuh`, whose rooms keep it inside the operands.
        unsafe { args.launch(function, (threads.div_ceil(block), 1), (block, 1)) }
    })
}
