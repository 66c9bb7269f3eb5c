//! Converting f16 and bf16 to f32 and back.

use std::mem::MaybeUninit;

use half::f16;
use nd_core::formula::arithmetic::round_to_bf16;
use nd_core::kernel::prefetch_ahead;
use nd_core::lanes::{Isa, OneLane, Value};
use nd_core::{DType, inlined};

use super::gather::{gather, scatter};
use super::{Patch, Streaming};

/// How many elements are gathered, or rounded, before they move on.
const BATCH: usize = 2048;

#[repr(align(64))]
struct Batch(MaybeUninit<[u16; BATCH]>);

/// Calls `visit` with parts of the patch of at most [`BATCH`] elements, and the place of each in the tile.
#[inline]
fn in_batches(patch: Patch, pitch: usize, mut visit: impl FnMut(Patch, usize)) {
    let width = if patch.row_stride == 1 { BATCH / patch.rows.min(32) } else { BATCH }.min(patch.columns);
    for row in (0..patch.rows).step_by(BATCH / width) {
        for column in (0..patch.columns).step_by(width) {
            let start = patch.row(row).wrapping_offset(2 * column as isize * patch.column_stride);
            let (rows, columns) = ((patch.rows - row).min(BATCH / width), (patch.columns - column).min(width));
            visit(Patch { start, rows, columns, ..patch }, row * pitch + column);
        }
    }
}

/// The count and length of the runs in which a batch is converted: one, if the tile's rows follow each other.
#[inline]
fn runs(part: Patch, pitch: usize) -> (usize, usize) {
    if pitch == part.columns { (1, part.rows * part.columns) } else { (part.rows, part.columns) }
}

/// # Safety
/// As [`Patch::load`].
pub(super) unsafe fn load(isa: Isa, patch: Patch, tile: *mut f32, pitch: usize) {
    // SAFETY: each run is one of the patch or of the batch just gathered, and has its place in the tile.
    unsafe {
        if patch.column_stride == 1 && patch.columns >= 16 {
            for row in 0..patch.rows {
                widen(isa, patch.dtype, patch.row(row).cast(), tile.add(row * pitch), patch.columns);
                // The next part arrives while the kernel works on this one.
                (0..2 * patch.columns).step_by(64).for_each(|line| prefetch_ahead(patch.row(row).wrapping_add(line)));
            }
            return;
        }
        let mut batch = Batch(MaybeUninit::uninit());
        let batch = batch.0.as_mut_ptr().cast::<u16>();
        in_batches(patch, pitch, |part, place| {
            gather(isa, part, batch, part.columns);
            let (count, len) = runs(part, pitch);
            (0..count)
                .for_each(|run| widen(isa, patch.dtype, batch.add(run * len), tile.add(place + run * pitch), len));
        });
    }
}

/// # Safety
/// As [`Patch::store`].
pub(super) unsafe fn store(isa: Isa, patch: Patch, tile: *const f32, pitch: usize, streaming: Option<&Streaming>) {
    // SAFETY: each run is one of the tile, and has its place in the patch or in the batch about to be scattered.
    unsafe {
        if patch.column_stride == 1 && patch.columns >= 16 && streaming.is_none() {
            return (0..patch.rows)
                .for_each(|row| narrow(isa, patch.dtype, tile.add(row * pitch), patch.row(row).cast(), patch.columns));
        }
        let mut batch = Batch(MaybeUninit::uninit());
        let batch = batch.0.as_mut_ptr().cast::<u16>();
        in_batches(patch, pitch, |part, place| {
            let (count, len) = runs(part, pitch);
            (0..count)
                .for_each(|run| narrow(isa, patch.dtype, tile.add(place + run * pitch), batch.add(run * len), len));
            scatter(isa, part, batch, part.columns, streaming);
        });
    }
}

unsafe fn widen(isa: Isa, dtype: DType, from: *const u16, to: *mut f32, len: usize) {
    // SAFETY: both runs have `len` elements.
    unsafe {
        match (dtype, isa) {
            (DType::BF16, _) => isa.enter(inlined!(move || {
                (0..len).for_each(|at| *to.add(at) = f32::from_bits(u32::from(*from.add(at)) << 16));
            })),
            #[cfg(target_arch = "x86_64")]
            (_, Isa::Avx2 | Isa::Avx512) if len >= 8 => avx2::widen(from, to, len),
            _ => (0..len).for_each(|at| *to.add(at) = f16::from_bits(*from.add(at)).to_f32()),
        }
    }
}

#[inline(always)]
fn to_bf16(value: f32) -> u16 {
    (round_to_bf16::<OneLane>(Value::splat(value)).get().to_bits() >> 16) as u16
}

unsafe fn narrow(isa: Isa, dtype: DType, from: *const f32, to: *mut u16, len: usize) {
    // SAFETY: both runs have `len` elements.
    unsafe {
        match (dtype, isa) {
            (DType::BF16, _) => {
                isa.enter(inlined!(move || (0..len).for_each(|at| *to.add(at) = to_bf16(*from.add(at)))))
            }
            #[cfg(target_arch = "x86_64")]
            (_, Isa::Avx2 | Isa::Avx512) if len >= 8 => avx2::narrow(from, to, len),
            _ => (0..len).for_each(|at| *to.add(at) = f16::from_f32(*from.add(at)).to_bits()),
        }
    }
}

/// Runs of at least one vector. The last vector moves back to end with the run.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx2,f16c")]
    pub unsafe fn widen(from: *const u16, to: *mut f32, len: usize) {
        // SAFETY: 8 elements from `at` lie inside both runs.
        let convert =
            |at: usize| unsafe { _mm256_storeu_ps(to.add(at), _mm256_cvtph_ps(_mm_loadu_si128(from.add(at).cast()))) };
        for vector in 0..len / 8 {
            convert(8 * vector);
        }
        convert(len - 8);
    }

    #[target_feature(enable = "avx2,f16c")]
    pub unsafe fn narrow(from: *const f32, to: *mut u16, len: usize) {
        // SAFETY: 8 elements from `at` lie inside both runs.
        let convert = |at: usize| unsafe {
            _mm_storeu_si128(
                to.add(at).cast(),
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from.add(at))),
            );
        };
        for vector in 0..len / 8 {
            convert(8 * vector);
        }
        convert(len - 8);
    }
}
