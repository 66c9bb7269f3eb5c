//! A sparse matrix times a dense one.

use std::ops::Range;

use nd_core::backend::SparseProductLaunch;
use nd_core::kernel::{prefetch, prefetch_ahead};
use nd_core::{DType, Element, inlined};

use super::Elements;
use crate::Cpu;

/// The entries of a row whose factors are asked for ahead.
const MOST_PREFETCHED: usize = 128;

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cpu: &Cpu, launch: &SparseProductLaunch) {
    // SAFETY: as the caller promises.
    unsafe { if launch.matrix.values.dtype == DType::F32 { of::<f32>(cpu, launch) } else { of::<f64>(cpu, launch) } }
}

unsafe fn of<T: Element>(cpu: &Cpu, launch: &SparseProductLaunch) {
    let SparseProductLaunch { matrix, width, .. } = *launch;
    let (starts, columns) = (Elements::<i64>::new(matrix.starts), Elements::<u32>::new(matrix.columns));
    let [values, dense, output] = [matrix.values.address, launch.dense, launch.output].map(Elements::<T>::new);
    // SAFETY: the matrix's entries are in range, and each row of the output is one thread's.
    let multiply = inlined!(|rows: Range<usize>| unsafe {
        for row in rows {
            let (start, len) = (*starts.at(row) as usize, (*starts.at(row + 1) - *starts.at(row)) as usize);
            let entries = Row { columns: columns.run(start, len), values: values.run(start, len), width };
            // The rows of a wide factor are far apart, so the next row's are asked for now.
            if width >= 8 && row + 1 < matrix.rows {
                for &column in
                    columns.run(start + len, (*starts.at(row + 2) as usize - start - len).min(MOST_PREFETCHED))
                {
                    prefetch(dense.at(column as usize * width));
                }
            }
            let (to, mut done) = (output.from(row * width), 0);
            while done < width {
                let (from, to) = (dense.from(done), to.from(done));
                done += match width - done {
                    32.. => entries.times::<32, 1>(from, to),
                    8.. => entries.times::<8, 2>(from, to),
                    4.. => entries.times::<4, 2>(from, to),
                    _ => entries.times::<1, 8>(from, to),
                };
            }
        }
    });
    let work = (matrix.entries + matrix.rows).saturating_mul(12 + 2 * width);
    // SAFETY: the machine has that instruction set.
    cpu.team.share(matrix.rows, work, |rows| unsafe { cpu.isa.enter(inlined!(|| multiply(rows))) });
}

struct Row<'a, T> {
    columns: &'a [u32],
    values: &'a [T],
    /// How far apart the rows of the dense factor are.
    width: usize,
}

impl<T: Element> Row<'_, T> {
    /// Writes its products with `N` neighbouring columns, and returns `N`. Each is `SUMS` sums, which take turns.
    #[inline(always)]
    unsafe fn times<const N: usize, const SUMS: usize>(&self, dense: Elements<T>, output: Elements<T>) -> usize {
        let mut sums = [[0f64; N]; SUMS];
        let row_of = inlined!(|column: u32| dense.at(column as usize * self.width).cast::<[T; N]>());
        let add = inlined!(|sums: &mut [f64; N], value: T, factors: &[T; N]| {
            for (sum, factor) in sums.iter_mut().zip(factors) {
                *sum += value.cast::<f64>() * (*factor).cast::<f64>();
            }
        });
        let ((columns, last_columns), (values, last_values)) =
            (self.columns.as_chunks::<SUMS>(), self.values.as_chunks::<SUMS>());
        for (columns, values) in columns.iter().zip(values) {
            // All are loaded first, so that their conversions and sums are vectors.
            let mut factors = [[T::default(); N]; SUMS];
            for turn in 0..SUMS {
                // SAFETY: the column is in range.
                factors[turn] = unsafe { row_of(columns[turn]).read() };
            }
            prefetch_ahead(columns.as_ptr());
            prefetch_ahead(values.as_ptr());
            for turn in 0..SUMS {
                add(&mut sums[turn], values[turn], &factors[turn]);
            }
        }
        for (&column, &value) in last_columns.iter().zip(last_values) {
            // SAFETY: as above.
            add(&mut sums[0], value, unsafe { &*row_of(column) });
        }
        for at in 0..N {
            let mut total = 0.0;
            for own in &sums {
                total += own[at];
            }
            // SAFETY: the output's row has that element.
            unsafe { output.at(at).write(total.cast()) };
        }
        N
    }
}
