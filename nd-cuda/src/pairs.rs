//! All pairs of rows.

use nd_core::Result;
use nd_core::backend::PairLaunch;
use nd_kernels::{BLOCK, Loop, Unit};

use crate::args::{Args, MOST_POINTS};
use crate::{Cuda, reduce};

/// The rows of y in a block, and those of x for each row of a thread.
const BLOCK_COLUMNS: usize = 64;
const BLOCK_ROWS: usize = 16;

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &PairLaunch) -> Result<()> {
    let ([output, x, y], [x_rows, y_rows, terms]) = launch.parts();
    let unit = |shape| Unit::new(shape, [output.dtype; 3]);
    let blocks = |unit: &Unit| x_rows.len.div_ceil(BLOCK_ROWS * unit.unroll()) * y_rows.len.div_ceil(BLOCK_COLUMNS);
    let (many, multiprocessors) = (unit(Loop::ManyPairs(launch.kernel)), cuda.info.multiprocessors);
    let unit = if blocks(&many) >= 2 * multiprocessors { many } else { unit(Loop::FewPairs(launch.kernel)) };
    // Blocks that are nearly empty, or few and deep, lose to a plain reduction.
    let is_poor = x_rows.len.min(y_rows.len) < 3 || (blocks(&unit) < multiprocessors / 8 && terms.len > 256);
    if is_poor || blocks(&unit) > MOST_POINTS {
        // SAFETY: the launch is valid.
        return unsafe { reduce::run(cuda, &launch.reduction) };
    }
    let (mut args, size) = (Args::new(cuda), output.dtype.size() as i64);
    for (at, operand, rows, columns) in [(0, output, x_rows, y_rows), (1, x, x_rows, terms), (2, y, y_rows, terms)] {
        args.word(operand.address)
            .word(rows.len as u64)
            .offsets([rows, columns].map(|axis| axis.strides[at] as i64 * size));
    }
    // SAFETY: these are the arguments of `pairs.cuh`.
    unsafe { args.word(terms.len as u64).launch(cuda.function(&unit)?, (blocks(&unit), 1), (BLOCK, 1)) }
}
