//! Copying past the cache.

use crate::lanes::Isa;

/// Copies bytes, past the cache if the instruction set can.
///
/// # Safety
/// As `copy_nonoverlapping`. The machine has `isa`, and this thread fences before anything touches the target.
#[inline]
pub unsafe fn stream_bytes(isa: Isa, from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 | Isa::Avx512 => stream(from, to, bytes),
            _ => to.copy_from_nonoverlapping(from, bytes),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::{_mm_stream_si32, _mm256_loadu_si256, _mm256_stream_si256};

    let head = to.align_offset(64).min(bytes);
    let end = bytes - (bytes - head) % 64;
    // SAFETY: the three parts make up the bytes, and the middle one is aligned.
    unsafe {
        // One ordinary store among streamed ones would hold them all up while it fetches its line.
        let edge = |start: usize, end: usize| match (to.addr() | bytes) % 4 {
            0 => (start..end)
                .step_by(4)
                .for_each(|at| _mm_stream_si32(to.add(at).cast(), from.add(at).cast::<i32>().read_unaligned())),
            _ => to.add(start).copy_from_nonoverlapping(from.add(start), end - start),
        };
        edge(0, head);
        for line in (head..end).step_by(64) {
            for at in [line, line + 32] {
                _mm256_stream_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()));
            }
        }
        edge(end, bytes);
    }
}
