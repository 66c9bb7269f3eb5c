//! Copying elements from computed positions.

use nd_core::Result;
use nd_core::backend::{Address, GatherLaunch, Nest, steps};
use nd_kernels::toolkit::{GATHER, GATHERED};

use super::{threads, unsigned};
use crate::Cuda;
use crate::args::{Args, in_bytes, in_parts};

/// # Safety
/// The launch is valid, and `flags` outlives it.
pub(super) unsafe fn run(cuda: &Cuda, launch: &GatherLaunch, flags: Address) -> Result<()> {
    let (operands, size) = (&launch.operands, launch.operands[0].dtype.size());
    let mut axes: Nest = launch.axes.iter().map(|axis| in_bytes(axis, operands, 0)).collect();
    let (start, stride) = (operands.map(|operand| operand.address as i64), (launch.stride * size as isize) as i64);
    // Neighbours that have one index move together, as far as everything is aligned.
    let (inner, outer) = axes.split_last_mut().expect("a nest has an axis");
    let mut unit = size;
    if inner.strides[..] == [size as isize, size as isize, 0] {
        let moves = outer.iter().flat_map(|axis| &axis.strides[..2]).map(|&stride| stride as i64);
        unit = 1
            << moves.fold(start[0] | start[1] | stride | (inner.len * size) as i64 | 16, |a, b| a | b).trailing_zeros();
        inner.len /= unit / size;
        inner.strides[..2].fill(unit as isize);
    }
    in_parts(&mut axes, &start, &mut |axes, start| {
        let mut args = Args::new(cuda);
        args.offsets(start.iter().copied()).counts([launch.len]).offsets([stride]).word(flags).space(axes, 3)?;
        // SAFETY: these are the arguments of `gather.cuh`.
        unsafe { args.run((&GATHER, unsigned(unit.min(8)), unit.div_ceil(8)), threads(steps(axes).div_ceil(GATHERED))) }
    })
}
