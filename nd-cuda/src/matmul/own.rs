//! Our own loops, which take any dtype and strides.

use nd_core::Result;
use nd_core::backend::{Axis, MatmulLaunch, steps};
use nd_kernels::{BLOCK, Loop, MATMUL_SMALL, MATMUL_TILED, Routine, Unit};
use smallvec::SmallVec;

use crate::Cuda;
use crate::args::{Args, in_parts};

/// The results of a thread in `matmul_small.cuh`.
const THREAD_RESULTS: usize = 4;
/// The rows and columns of a block in `matmul_tiled.cuh`.
const SIDE: usize = 64;

/// Launches a routine on tiles of that height and width. Their space moves the first `offsets` of: the bytes of the
/// output, x and y, the top row and the left column. `fields` come between those offsets' starts and the space.
///
/// # Safety
/// The launch is valid, and those are the routine's arguments. `geometry` gives blocks and threads for some tiles.
unsafe fn in_tiles(
    cuda: &Cuda,
    launch: &MatmulLaunch,
    (routine, variant): (&'static Routine, usize),
    (height, width, offsets): (usize, usize, usize),
    fields: &[isize],
    geometry: impl Fn(usize) -> (usize, usize),
) -> Result<()> {
    let MatmulLaunch { dtype, x, y, rows, columns, .. } = *launch;
    let unit = Unit::new(Loop::Routine(routine, variant), [if dtype.is_float() { dtype } else { dtype.bits() }]);
    let (function, size) = (cuda.function(&unit)?, dtype.size() as isize);
    let axis = |len: usize, step: usize, moves: &[isize], [top, left]: [isize; 2]| {
        let strides = [moves[0] * size, moves[1] * size, moves[2] * size, top, left];
        Axis { len: len.div_ceil(step), strides: strides[..offsets].iter().map(|at| at * step as isize).collect() }
    };
    let batch = launch.batch.iter().map(|batch| axis(batch.len, 1, &batch.strides, [0, 0]));
    let mut axes: SmallVec<[Axis; 4]> = batch.collect();
    axes.push(axis(rows, height, &[columns as isize, x.row_stride, 0], [1, 0]));
    axes.push(axis(columns, width, &[1, 0, y.column_stride], [0, 1]));
    let start = [launch.output as i64, x.address as i64, y.address as i64, 0, 0];
    in_parts(&mut axes, &start[..offsets], &mut |axes, start| {
        let (mut args, (blocks, threads)) = (Args::new(cuda), geometry(steps(axes)));
        args.offsets(start.iter().copied()).offsets(fields.iter().map(|&field| field as i64));
        // SAFETY: as the caller promises.
        unsafe { args.space(axes, offsets)?.launch(function, (blocks, 1), (threads, 1)) }
    })
}

/// # Safety
/// The launch is valid.
pub(super) unsafe fn small(cuda: &Cuda, launch: &MatmulLaunch) -> Result<()> {
    let MatmulLaunch { x, y, rows, columns, depth, .. } = *launch;
    let size = launch.dtype.size() as isize;
    // A pack's width divides every distance between packs of y and of the output.
    let starts = ((y.address | launch.output) as isize / size) | y.row_stride | columns as isize;
    let distances = launch.batch.iter().fold(starts, |bits, axis| bits | axis.strides[2]);
    let width = if y.column_stride == 1 { 1 << (distances | THREAD_RESULTS as isize).trailing_zeros() } else { 1 };
    let [out_row, x_row, x_term, y_term] =
        [columns as isize, x.row_stride, x.column_stride, y.row_stride].map(|stride| stride * size);
    let fields = [rows as isize, depth as isize, out_row, x_row, x_term, y_term];
    let geometry = |threads: usize| (threads.div_ceil(cuda.block_size(threads)), cuda.block_size(threads));
    // SAFETY: these are the arguments of `matmul_small.cuh`.
    unsafe { in_tiles(cuda, launch, (&MATMUL_SMALL, width), (THREAD_RESULTS / width, width, 4), &fields, geometry) }
}

/// # Safety
/// The launch is valid.
pub(super) unsafe fn tiled(cuda: &Cuda, launch: &MatmulLaunch) -> Result<()> {
    let MatmulLaunch { x, y, rows, columns, depth, .. } = *launch;
    let [x_line, x_term, y_line, y_term] =
        [x.row_stride, x.column_stride, y.column_stride, y.row_stride].map(|step| step * launch.dtype.size() as isize);
    let fields = [depth as isize, rows as isize, x_line, x_term, columns as isize, y_line, y_term];
    // SAFETY: these are the arguments of `matmul_tiled.cuh`.
    unsafe { in_tiles(cuda, launch, (&MATMUL_TILED, 0), (SIDE, SIDE, 5), &fields, |tiles| (tiles, BLOCK)) }
}
