//! Running reductions. How threads share a line depends on the shape and the GPU alone, so the bits repeat.

use nd_core::Result;
use nd_core::backend::{Lines, ScanLaunch};
use nd_kernels::BLOCK;
use nd_kernels::toolkit::{SCAN, ScanShape};

use super::threads;
use crate::Cuda;
use crate::args::Args;

/// The most parts of a column, each of which adds up the totals of those before it.
const MOST_PARTS: usize = 256;

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cuda: &Cuda, launch: &ScanLaunch) -> Result<()> {
    let ScanLaunch { scan, output, input, lines: Lines { outer, len, inner } } = *launch;
    let (lines, filling) = (outer * inner, cuda.info.multiprocessors * 1024);
    let shape = match inner {
        1 if len <= 16 => ScanShape::Columns,
        1 if len <= 256 || (len <= 1024 && lines >= 256) || lines >= filling / 32 => ScanShape::Warps,
        _ if inner == 1 || (inner < 16 && len >= 1024) => ScanShape::Tiles,
        _ => ScanShape::Columns,
    };
    let (form, per_thread) = ((&SCAN, output.dtype, shape.variant(scan)), shape.per_thread(scan, output.dtype));
    let state_bytes = scan.reduction(output.dtype).state().bytes();
    let start = || {
        let mut args = Args::new(cuda);
        args.addresses([output.address, input]).counts([lines, len, inner]);
        args
    };
    let mut args = start();
    // SAFETY: these are the arguments of `scan_lines.cuh` and of `scan_columns.cuh`.
    unsafe {
        match shape {
            ScanShape::Warps => args.counts([0; 3]).run(form, threads(32 * lines)),
            ScanShape::Tiles => {
                let tiles = len.div_ceil(BLOCK * per_thread);
                args.counts([tiles]).lookback(lines, tiles, state_bytes)?.run(form, (lines * tiles, 1))
            }
            ScanShape::Columns => {
                let wanted = if len <= 128 { 1 } else { (filling / lines).min(len.isqrt()).clamp(1, MOST_PARTS) };
                let part_len = len.div_ceil(wanted).next_multiple_of(per_thread);
                let (parts, blocks) = (len.div_ceil(part_len), threads(lines).0);
                let totals = if parts > 1 { args.temporary(parts * lines * state_bytes)? } else { 0 };
                if parts > 1 {
                    start().counts([part_len]).word(totals).word(1).run(form, (blocks, parts - 1))?;
                }
                args.counts([part_len]).word(totals).word(0).run(form, (blocks, parts))
            }
        }
    }
}
