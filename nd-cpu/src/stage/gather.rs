//! Strided copies of elements of one size.

use nd_core::inlined;
use nd_core::kernel::MapKernel;
use nd_core::lanes::Isa;

use super::transpose::{Transposable, transpose};
use super::{Patch, Streaming};

/// Runs `$body` with `$N` as a constant if `$value` is one of the listed ones, so that the compiler can shuffle.
macro_rules! constant {
    ($value:expr, $N:ident in [$($case:literal),*] => $body:expr, else $otherwise:expr) => {
        match $value {
            $($case => {
                const $N: isize = $case;
                $body
            })*
            _ => $otherwise,
        }
    };
}

/// Fills a kernel's fixed input, with stores as wide as the loads that follow at once.
///
/// # Safety
/// The machine has `isa`, the element is readable, and there is room for its copies.
#[inline]
pub(super) unsafe fn repeat<T: Copy>(isa: Isa, element: *const T, copies: *mut [T; MapKernel::MOST_LANES]) {
    // SAFETY: as the caller promises.
    unsafe { isa.enter(inlined!(move || copies.write([element.read(); _]))) }
}

/// # Safety
/// As [`Patch::load`], for elements of the size of `T`.
pub(super) unsafe fn gather<T: Transposable>(isa: Isa, patch: Patch, tile: *mut T, pitch: usize) {
    let Patch { rows, columns, row_stride, column_stride, .. } = patch;
    let from = patch.start.cast_const().cast::<T>();
    // SAFETY: every loop reads elements of the patch, and writes their places in the tile.
    unsafe {
        if row_stride == 1 && column_stride != 0 && rows.min(columns) >= T::SIDE {
            return transpose(isa, from, column_stride, tile, pitch, rows, columns);
        }
        // For AVX-512 the compiler picks gather instructions, which are several times slower than shuffles.
        (if isa == Isa::Avx512 { Isa::Avx2 } else { isa }).enter(inlined!(move || {
            let copy = inlined!(|row: usize, column: usize, row_stride: isize, column_stride: isize, pitch: usize| {
                *tile.add(row * pitch + column) =
                    *from.offset(row as isize * row_stride + column as isize * column_stride);
            });
            let by_rows = inlined!(|columns: usize, row_stride: isize, column_stride: isize, pitch: usize| {
                for row in 0..rows {
                    for column in 0..columns {
                        copy(row, column, row_stride, column_stride, pitch);
                    }
                }
            });
            let by_columns = inlined!(|rows: usize, row_stride: isize, column_stride: isize| {
                for column in 0..columns {
                    for row in 0..rows {
                        copy(row, column, row_stride, column_stride, pitch);
                    }
                }
            });
            let short_rows = inlined!(|| {
                constant!(columns, N in [2, 3, 4] => match (pitch == columns, row_stride, column_stride) {
                    (true, 1, 0) => by_rows(N as usize, 1, 0, N as usize),
                    (true, 1, _) => by_rows(N as usize, 1, column_stride, N as usize),
                    _ => by_rows(N as usize, row_stride, column_stride, pitch),
                }, else for column in 0..columns {
                    for row in 0..rows {
                        copy(row, column, row_stride, column_stride, pitch);
                    }
                })
            });
            if columns < 8 {
                short_rows();
            } else if column_stride == 0 {
                for row in 0..rows {
                    let value = *from.offset(row as isize * row_stride);
                    (0..columns).for_each(|column| *tile.add(row * pitch + column) = value);
                }
            } else if row_stride == 1 && column_stride == rows as isize && (2..=4).contains(&rows) {
                constant!(rows, N in [2, 3, 4] => by_columns(N as usize, 1, N), else unreachable!());
            } else {
                constant!(column_stride, N in [1, -1, 2, 3] => by_rows(columns, row_stride, N, pitch),
                    else by_rows(columns, row_stride, column_stride, pitch));
            }
        }));
    }
}

/// # Safety
/// As [`Patch::store`], for elements of the size of `T`.
pub(super) unsafe fn scatter<T: Copy>(
    isa: Isa,
    patch: Patch,
    tile: *const T,
    pitch: usize,
    streaming: Option<&Streaming>,
) {
    let Patch { rows, columns, column_stride, .. } = patch;
    for row in 0..rows {
        // SAFETY: these are a row of the tile and the same row of the patch.
        unsafe {
            let (from, to) = (tile.add(row * pitch), patch.row(row).cast::<T>());
            match streaming {
                _ if column_stride != 1 || columns < 8 => {
                    (0..columns).for_each(|column| *to.offset(column as isize * column_stride) = *from.add(column));
                }
                Some(streaming) => streaming.copy(isa, from.cast(), to.cast(), columns * size_of::<T>()),
                None => to.copy_from_nonoverlapping(from, columns),
            }
        }
    }
}
