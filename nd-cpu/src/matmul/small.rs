//! Our own loop, for small matrices and for integers. It adds each element's terms in order, without fusing.

use nd_core::inlined;
use nd_core::lanes::Isa;

use super::blocks::Block;
use super::{Term, keep_rolled};

/// The rows of results that are kept in registers.
const ROWS: usize = 4;

/// A [`Kernel`](super::blocks::Kernel), which covers the columns with strips of the widths that are compiled.
pub(super) unsafe fn multiply<T: Term>(isa: Isa, block: &Block) {
    let (columns, mut done) = (block.first[0].columns, 0);
    while done < columns {
        // SAFETY: as for a `Kernel`, and the strip has no more columns than are left.
        done += unsafe {
            match columns - done {
                1 => strip::<T, 1>(isa, block, done),
                2 => strip::<T, 2>(isa, block, done),
                3 => strip::<T, 3>(isa, block, done),
                4..8 => strip::<T, 4>(isa, block, done),
                8..16 => strip::<T, 8>(isa, block, done),
                _ => strip::<T, 16>(isa, block, done),
            }
        };
    }
}

/// Computes `WIDTH` columns of each product from column `left` on, and returns that width.
unsafe fn strip<T: Term, const WIDTH: usize>(isa: Isa, block: &Block, left: usize) -> usize {
    let body = inlined!(|| {
        let Block { first: [output, x, y], count, steps, adds } = *block;
        for product in 0..count as isize {
            // SAFETY: these are elements of the block. Rows past the end repeat the last, and get its sums again.
            unsafe {
                let results = output.start.cast::<T>().offset(product * steps[0]).add(left);
                let xs = x.start.cast::<T>().offset(product * steps[1]);
                let ys = y.start.cast::<T>().offset(product * steps[2]).add(left);
                let mut top = 0;
                while top < output.rows {
                    let row = |at: usize| (top + at).min(output.rows - 1) as isize;
                    let place = |at: usize| results.offset(row(at) * output.row_stride).cast::<[T; WIDTH]>();
                    let mut sums = [[T::default(); WIDTH]; ROWS];
                    if adds {
                        for (at, sums) in sums.iter_mut().enumerate() {
                            *sums = place(at).read();
                        }
                    }
                    for term in 0..x.columns as isize {
                        keep_rolled();
                        let factors = ys.offset(term * y.row_stride).cast::<[T; WIDTH]>().read();
                        for (at, sums) in sums.iter_mut().enumerate() {
                            let scale = xs.offset(row(at) * x.row_stride + term * x.column_stride).read();
                            for column in 0..WIDTH {
                                sums[column] = sums[column] + scale * factors[column];
                            }
                        }
                    }
                    for (at, sums) in sums.into_iter().enumerate() {
                        place(at).write(sums);
                    }
                    top += ROWS;
                }
            }
        }
    });
    // SAFETY: as the caller promises.
    unsafe { isa.enter(body) };
    WIDTH
}
