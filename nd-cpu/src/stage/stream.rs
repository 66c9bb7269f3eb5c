//! Stores that bypass the cache, and so spare a large output from being read before it is written.

use std::marker::PhantomData;

use nd_core::kernel::stream_bytes;
use nd_core::lanes::Isa;

/// Whether an output of that size, in a launch that moves `total` bytes, would leave the cache anyway.
pub(crate) fn pays_to_stream(isa: Isa, output: usize, total: usize) -> bool {
    matches!(isa, Isa::Avx2 | Isa::Avx512) && output >= 8 << 20 && total >= 24 << 20
}

/// A thread's licence to stream. Dropping it orders those stores before later ones, as other threads expect.
#[derive(Default)]
pub(crate) struct Streaming(PhantomData<*mut ()>);

impl Streaming {
    /// # Safety
    /// As `copy_nonoverlapping`. The machine has `isa`, and nothing touches the target until this is dropped.
    pub unsafe fn copy(&self, isa: Isa, from: *const u8, to: *mut u8, bytes: usize) {
        // SAFETY: as the caller promises.
        unsafe { stream_bytes(isa, from, to, bytes) }
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE is part of x86-64.
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}
