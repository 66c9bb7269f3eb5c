//! Transposing in 128-bit registers, which every supported processor has.

use fearless_simd::{Level, Simd, SimdBase, dispatch, u8x16, u16x8, u32x4, u64x2};
use nd_core::kernel::prefetch_ahead;

/// An unsigned integer, with the vector in which squares of it are transposed.
pub(super) trait Transposable: Copy {
    const SIDE: usize = 16 / size_of::<Self>();
    type Row<S: Simd>: SimdBase<S>;
}

macro_rules! rows {
    ($($T:ident $Row:ident,)*) => {$(
        impl Transposable for $T {
            type Row<S: Simd> = $Row<S>;
        }
    )*};
}

rows!(u8 u8x16, u16 u16x8, u32 u32x4, u64 u64x2,);

/// Makes `tile[row * pitch + column]` the element `from[row + column * stride]`.
///
/// # Safety
/// Those are valid, and there are at least `T::SIDE` rows and columns.
pub(super) unsafe fn transpose<T: Transposable>(
    from: *const T,
    stride: isize,
    tile: *mut T,
    pitch: usize,
    rows: usize,
    columns: usize,
) {
    // SAFETY: as the caller promises.
    dispatch!(Level::baseline(), simd => unsafe { squares(simd, from, stride, tile, pitch, rows, columns) });
}

#[inline(always)]
unsafe fn squares<S: Simd, T: Transposable>(
    _: S,
    from: *const T,
    stride: isize,
    tile: *mut T,
    pitch: usize,
    rows: usize,
    columns: usize,
) {
    let (side, is_stream) = (T::SIDE, (1..=32).contains(&stride));
    // The last square in each direction moves back to end with the data.
    for column in (0..columns).step_by(side).map(|column| column.min(columns - side)) {
        // Short columns are one stream, whose reading stops and starts too often for the processor to foresee it.
        for line in (0..if is_stream { stride as usize * 16 } else { 0 }).step_by(64) {
            prefetch_ahead(from.wrapping_offset(column as isize * stride).wrapping_byte_add(line));
        }
        for row in (0..rows).step_by(side).map(|row| row.min(rows - side)) {
            // SAFETY: the square lies inside the rectangle.
            unsafe {
                let read = |at: usize| {
                    from.offset((column + at) as isize * stride).add(row).cast::<T::Row<S>>().read_unaligned()
                };
                let mut square = [read(0); 16];
                (1..side).for_each(|at| square[at] = read(at));
                // Each perfect shuffle of the rows moves one bit of the row number into the column number.
                for _ in 0..side.ilog2() {
                    let old = square;
                    for at in 0..side / 2 {
                        square[2 * at] = old[at].zip_low(old[at + side / 2]);
                        square[2 * at + 1] = old[at].zip_high(old[at + side / 2]);
                    }
                }
                (0..side).for_each(|at| {
                    tile.add((row + at) * pitch + column).cast::<T::Row<S>>().write_unaligned(square[at])
                });
            }
        }
    }
}
