//! Products of a matrix and a vector, which read the matrix once, in the order of its memory.

use nd_core::backend::{MatmulLaunch, locate, steps};
use nd_core::inlined;

use super::{Term, keep_rolled, part, work};
use crate::Cpu;
use crate::loops::parts;
use crate::stage::Patch;

/// The lines of the matrix that are read at once.
const LINES: usize = 4;
/// The partial sums of a result whose terms are contiguous.
const LANES: usize = 16;
/// The results in a task, if their terms are contiguous and if they themselves are.
const TASK_ALONG: usize = 16;
const TASK_ACROSS: usize = 256;
/// The results that stay in the first-level cache while terms are added to them.
const STRETCH: usize = 2048;

/// The output, the matrix with a row for each result, and the vector as a row.
fn oriented(launch: &MatmulLaunch, offsets: [isize; 3]) -> [Patch; 3] {
    let [output, x, y] = part(launch, offsets, [(0, launch.rows), (0, launch.columns), (0, launch.depth)]);
    if launch.columns == 1 { [output, x, y.transposed()] } else { [output, y.transposed(), x] }
}

/// Whether a product with a vector has a layout for these loops.
pub(super) fn takes(launch: &MatmulLaunch) -> bool {
    let [_, matrix, _] = oriented(launch, [0; 3]);
    launch.dtype == launch.dtype.compute() && (matrix.column_stride == 1 || matrix.row_stride == 1)
}

/// # Safety
/// The launch is valid, of `T`, and one that this module [`takes`].
pub(super) unsafe fn run<T: Term>(cpu: &Cpu, launch: &MatmulLaunch) {
    let (results, is_along) = (launch.rows * launch.columns, oriented(launch, [0; 3])[1].column_stride == 1);
    let task = if is_along { TASK_ALONG } else { TASK_ACROSS };
    let each = results.div_ceil(task);
    cpu.team.share(steps(&launch.batch) * each, work(launch), |tasks| {
        for product in tasks.start / each..tasks.end.div_ceil(each) {
            let mut offsets = [0; 3];
            locate(&launch.batch, product, &mut offsets);
            let [output, matrix, mut vector] = oriented(launch, offsets);
            let [first, end] = [tasks.start, tasks.end].map(|at| results.min(at.saturating_sub(product * each) * task));
            let matrix = Patch { start: matrix.row(first), rows: end - first, ..matrix };
            // SAFETY: these results are this thread's, the output is contiguous, and the layout is as each loop needs.
            unsafe {
                let (sums, mut dense) = (output.start.cast::<T>().add(first), Vec::new());
                if is_along && vector.column_stride != 1 {
                    dense.extend((0..launch.depth).map(|term| vector.transposed().row(term).cast::<T>().read()));
                    vector.start = dense.as_mut_ptr().cast();
                }
                match is_along {
                    true => cpu.isa.enter(inlined!(|| along(sums, matrix, vector))),
                    false => cpu.isa.enter(inlined!(|| across(sums, matrix, vector))),
                }
            }
        }
    });
}

/// # Safety
/// There is room for a sum for each row. The rows and the vector are live and contiguous.
#[inline(always)]
unsafe fn along<T: Term>(sums: *mut T, matrix: Patch, vector: Patch) {
    let (depth, vector) = (matrix.columns, vector.start.cast::<T>());
    let whole = depth - depth % LANES;
    for rows in parts(matrix.rows, LINES) {
        // Rows past the end repeat the last.
        let lines: [*mut T; LINES] = std::array::from_fn(|at| matrix.row((rows.start + at).min(rows.end - 1)).cast());
        let mut partial = [[T::default(); LANES]; LINES];
        // SAFETY: as the caller promises.
        unsafe {
            for block in 0..whole / LANES {
                keep_rolled();
                let factors = vector.cast::<[T; LANES]>().add(block).read();
                let next = inlined!(|at: usize| {
                    let (mut sums, terms) = (partial[at], lines[at].cast::<[T; LANES]>().add(block).read());
                    for lane in 0..LANES {
                        sums[lane] = sums[lane] + terms[lane] * factors[lane];
                    }
                    sums
                });
                // Not a loop, which the compiler would spread over lanes.
                partial = [next(0), next(1), next(2), next(3)];
            }
            // Through memory, or the compiler would lay the loop above out to suit the sums below.
            for ((row, line), mut partial) in rows.zip(lines).zip(std::hint::black_box(partial)) {
                keep_rolled();
                for half in [8, 4, 2, 1] {
                    for lane in 0..half {
                        partial[lane] = partial[lane] + partial[lane + half];
                    }
                }
                let rest = (whole..depth).map(|term| line.add(term).read() * vector.add(term).read());
                sums.add(row).write(rest.fold(partial[0], T::add));
            }
        }
    }
}

/// # Safety
/// There is room for a sum for each row. The columns are contiguous, and they and the vector are live.
#[inline(always)]
unsafe fn across<T: Term>(sums: *mut T, matrix: Patch, vector: Patch) {
    let (columns, depth) = (matrix.transposed(), matrix.columns);
    for rows in parts(matrix.rows, STRETCH) {
        // SAFETY: as the caller promises, and zero bits are a number.
        unsafe {
            let sums = sums.add(rows.start);
            sums.write_bytes(0, rows.len());
            let line = |term: usize| {
                (columns.row(term).cast::<T>().add(rows.start), vector.transposed().row(term).cast::<T>().read())
            };
            for first in 0..depth / LINES {
                add_lines::<T, LINES>(sums, rows.len(), std::array::from_fn(|at| line(first * LINES + at)));
            }
            for term in depth - depth % LINES..depth {
                add_lines(sums, rows.len(), [line(term)]);
            }
        }
    }
}

/// Adds lines to the sums, each times its factor.
///
/// # Safety
/// All have `len` elements.
#[inline(always)]
unsafe fn add_lines<T: Term, const N: usize>(sums: *mut T, len: usize, lines: [(*mut T, T); N]) {
    let mut done = 0;
    macro_rules! in_strips {
        ($($width:expr),*) => {$(
            for _ in 0..(len - done) / $width {
                // SAFETY: the strip ends within `len`.
                unsafe {
                    let place = sums.add(done).cast::<[T; $width]>();
                    let mut strip = place.read();
                    for (line, factor) in lines {
                        let terms = line.add(done).cast::<[T; $width]>().read();
                        for lane in 0..$width {
                            strip[lane] = strip[lane] + terms[lane] * factor;
                        }
                    }
                    place.write(strip);
                }
                keep_rolled();
                done += $width;
            }
        )*};
    }
    in_strips!(LANES, 4, 1);
}
