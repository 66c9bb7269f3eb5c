//! Transposing in 128-bit registers, which every supported processor has, or in pairs of those.

use fearless_simd::{Level, Simd, SimdBase, dispatch, u8x16, u16x8, u32x4, u64x2};
use nd_core::inlined;
use nd_core::kernel::prefetch_far;
use nd_core::lanes::Isa;

use crate::AHEAD;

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
/// The machine has `isa`, those are valid, and there are at least `T::SIDE` rows and columns.
pub(super) unsafe fn transpose<T: Transposable>(
    isa: Isa,
    from: *const T,
    stride: isize,
    tile: *mut T,
    pitch: usize,
    rows: usize,
    columns: usize,
) {
    // SAFETY: as the caller promises, and each block lies inside the rectangle.
    unsafe {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 | Isa::Avx512 if size_of::<T>() == 4 && columns >= 8 => Isa::Avx2.enter(inlined!(move || {
                in_blocks(
                    from,
                    stride,
                    tile,
                    pitch,
                    (rows, 4),
                    (columns, 8),
                    inlined!(|from: *const T, to: *mut T| { two_squares(from.cast(), stride, to.cast(), pitch) }),
                )
            })),
            _ => dispatch!(Level::baseline(), simd => {
                in_blocks(from, stride, tile, pitch, (rows, T::SIDE), (columns, T::SIDE), inlined!(|from, to| {
                    square(simd, from, stride, to, pitch)
                }))
            }),
        }
    }
}

/// Calls `block` with the start of each block in the source and in the tile. An axis is its length and a block's.
#[inline(always)]
fn in_blocks<T>(
    from: *const T,
    stride: isize,
    tile: *mut T,
    pitch: usize,
    (rows, height): (usize, usize),
    (columns, width): (usize, usize),
    block: impl Fn(*const T, *mut T),
) {
    // Short columns are one stream, whose reading stops and starts too often for the processor to foresee it.
    let streamed = if (1..=32).contains(&stride) { stride as usize * width * size_of::<T>() } else { 0 };
    // The last block in each direction moves back to end with the data.
    for column in (0..columns).step_by(width).map(|column| column.min(columns - width)) {
        let from = from.wrapping_offset(column as isize * stride);
        (0..streamed).step_by(64).for_each(|line| prefetch_far(from.wrapping_byte_add(AHEAD + line)));
        for row in (0..rows).step_by(height).map(|row| row.min(rows - height)) {
            block(from.wrapping_add(row), tile.wrapping_add(row * pitch + column));
        }
    }
}

/// Two squares of 4 side by side, one in each half of the registers.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn two_squares(from: *const f32, stride: isize, to: *mut f32, pitch: usize) {
    use std::arch::x86_64::{_mm256_loadu2_m128, _mm256_storeu_ps, _mm256_unpackhi_ps, _mm256_unpacklo_ps};

    // SAFETY: the caller has AVX2, and provides the squares.
    unsafe {
        let read = inlined!(|at: isize| _mm256_loadu2_m128(from.offset((at + 4) * stride), from.offset(at * stride)));
        let shuffle = inlined!(|[a, b, c, d]: [_; 4]| {
            [_mm256_unpacklo_ps(a, c), _mm256_unpackhi_ps(a, c), _mm256_unpacklo_ps(b, d), _mm256_unpackhi_ps(b, d)]
        });
        for (at, row) in shuffle(shuffle([read(0), read(1), read(2), read(3)])).into_iter().enumerate() {
            _mm256_storeu_ps(to.add(at * pitch), row);
        }
    }
}

#[inline(always)]
unsafe fn square<S: Simd, T: Transposable>(_: S, from: *const T, stride: isize, to: *mut T, pitch: usize) {
    let side = T::SIDE;
    // SAFETY: the caller provides the square.
    unsafe {
        let read = |at: usize| from.offset(at as isize * stride).cast::<T::Row<S>>().read_unaligned();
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
        (0..side).for_each(|at| to.add(at * pitch).cast::<T::Row<S>>().write_unaligned(square[at]));
    }
}
