//! Products of floats on the gemm crate, with a tile of the output for each thread.
//!
//! gemm adds an element's terms in an order that depends on the depth alone, except that it has other loops for
//! outputs of at most 64 × 64 or 256 elements. No cut makes a tile that small, so the thread count changes no bit.

use gemm_common::Parallelism;
use nd_core::DType;
use nd_core::backend::{MatmulLaunch, locate, steps};
use nd_core::lanes::Isa;

use super::blocks::Block;
use super::{Product, part, work};
use crate::Cpu;
use crate::threads::GRAIN;

const OTHER_LOOP_SIDE: usize = 64;
const OTHER_LOOP_AREA: usize = 256;
/// Cuts fall on multiples of these, which are whole register tiles.
const ROW_UNIT: usize = 12;
const COLUMN_UNIT: usize = 64;

/// # Safety
/// The patches are live, and of f32 or f64.
unsafe fn multiply([output, mut x, mut y]: Product, adds: bool) {
    if y.row_stride < 0 {
        (x.start, x.column_stride) = (x.transposed().row(x.columns - 1), -x.column_stride);
        (y.start, y.row_stride) = (y.row(y.rows - 1), -y.row_stride);
    }
    // gemm wants contiguous columns, so it computes the transpose: yᵀ·xᵀ.
    macro_rules! call {
        ($gemm:expr) => {
            $gemm(
                output.columns,
                output.rows,
                x.columns,
                output.start.cast(),
                output.row_stride,
                1,
                adds,
                y.start.cast(),
                y.row_stride,
                y.column_stride,
                x.start.cast(),
                x.row_stride,
                x.column_stride,
                1.0,
                1.0,
                false,
                false,
                false,
                Parallelism::None,
            )
        };
    }
    // SAFETY: as the caller promises.
    unsafe {
        match output.dtype {
            DType::F32 => call!(gemm_f32::gemm::f32::get_gemm_fn()),
            _ => call!(gemm_f64::gemm::f64::get_gemm_fn()),
        }
    }
}

/// A [`Kernel`](super::blocks::Kernel) for 16-bit floats that have been widened.
pub(super) unsafe fn kernel(_: Isa, block: &Block) {
    for product in 0..block.count as isize {
        let mut patches = block.first;
        for (patch, step) in patches.iter_mut().zip(block.steps) {
            patch.start = patch.start.wrapping_offset(product * step * size_of::<f32>() as isize);
        }
        // SAFETY: as the caller promises.
        unsafe { multiply(patches, block.adds) };
    }
}

/// The start and length of one of `parts` parts of whole units. The last has the remainder too.
fn cut(len: usize, unit: usize, parts: usize, at: usize) -> (usize, usize) {
    if parts == 1 {
        return (0, len);
    }
    let edge = |at: usize| if at == parts { len } else { len / unit * at / parts * unit };
    (edge(at), edge(at + 1) - edge(at))
}

/// Into how many parts to cut the rows and the columns, for at most `tiles` tiles with the least to pack.
fn grid(rows: usize, columns: usize, tiles: usize) -> (usize, usize) {
    if tiles == 1 {
        return (1, 1);
    }
    let most = |len: usize, unit: usize, across: usize| {
        let side = if across > OTHER_LOOP_SIDE { 0 } else { OTHER_LOOP_SIDE };
        (len / (side.max(OTHER_LOOP_AREA / across) + 1).next_multiple_of(unit)).max(1)
    };
    // Parts of the columns stay above the side in any case, so that those of the rows need not.
    let most_across = most(columns, COLUMN_UNIT, rows.min(OTHER_LOOP_SIDE));
    let grids = (1..=most(rows, ROW_UNIT, columns).min(tiles)).map(|down| (down, most_across.min(tiles / down)));
    let packed = |(down, across): (usize, usize)| rows * across + columns * down;
    grids.min_by_key(|&grid| (tiles - grid.0 * grid.1, packed(grid))).unwrap_or((1, 1))
}

/// # Safety
/// The launch is valid, and of f32 or f64.
pub(super) unsafe fn run(cpu: &Cpu, launch: &MatmulLaunch) {
    let (products, work) = (steps(&launch.batch), work(launch));
    let threads = cpu.team.threads().min(work / GRAIN).max(1);
    // Few products are cut so that each thread gets as many tiles as the others.
    let is_even = |tiles: &usize| products >= 8 * threads || (tiles * products).is_multiple_of(threads);
    let (down, across) = grid(launch.rows, launch.columns, (1..threads).find(is_even).unwrap_or(threads));
    cpu.team.share(products * down * across, work, |tasks| {
        for task in tasks {
            let mut offsets = [0; 3];
            locate(&launch.batch, task / (down * across), &mut offsets);
            let rows = cut(launch.rows, ROW_UNIT, down, task / across % down);
            let columns = cut(launch.columns, COLUMN_UNIT, across, task % across);
            // SAFETY: the tile lies inside the operands, and no other task writes it.
            unsafe { multiply(part(launch, offsets, [rows, columns, (0, launch.depth)]), false) };
        }
    });
}
