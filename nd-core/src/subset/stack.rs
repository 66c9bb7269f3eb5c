//! Room on the stack for large kernel functions.
//!
//! A local array has a copy for each lane, and unoptimised code has a slot for each move of each value. That can be
//! far more than the 2 MB of a spawned thread, so such a function runs on a thread of its own.

use std::sync::Mutex;

use crate::Faults;
use crate::backend::lock;
use crate::ir::{Instr, Program};
use crate::kernel::Strip;

/// What a function may take of its caller's stack.
const SPARE_BYTES: usize = 1 << 20;
/// Enough for unoptimised code with [`Program::MAX_LOCAL_BYTES`] of arrays. Only the pages in use cost memory.
const ROOMY_BYTES: usize = 256 << 20;

/// Two registers of f32 on AVX-512.
const MOST_LANES: usize = 32;
/// Whether code is taken to be unoptimised, which Rust does not tell.
pub(super) const IS_DEBUG: bool = cfg!(debug_assertions);
/// How many slots an array takes, and the bytes that an instruction does.
const ARRAY_COPIES: usize = if IS_DEBUG { 32 } else { 4 };
const INSTRUCTION_BYTES: usize = if IS_DEBUG { 16 << 10 } else { 64 };

/// Whether the compiled form of a program may need more stack than its caller can spare.
pub(super) fn needs_room(program: &Program) -> bool {
    let bytes = |instr: &Instr| match instr {
        Instr::Local(memory, len, _) => ARRAY_COPIES * MOST_LANES * memory.dtype.size().max(4) * *len as usize,
        _ => INSTRUCTION_BYTES,
    };
    program.functions().flat_map(|function| &function.instrs).map(bytes).sum::<usize>() > SPARE_BYTES
}

/// Runs `job` on a large stack, and waits for it. Where the system refuses that, the present one has to do.
pub(super) fn with_room<R: Send>(job: impl FnOnce() -> R + Send) -> R {
    // A thread that fails to start would take the job with it.
    let job = Mutex::new(Some(job));
    let job = || lock(&job).take().expect("it runs once")();
    std::thread::scope(|scope| match std::thread::Builder::new().stack_size(ROOMY_BYTES).spawn_scoped(scope, job) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => job(),
    })
}

/// # Safety
/// `entry` may be called with that strip.
pub(super) unsafe fn run_with_room(entry: unsafe fn(&Strip<'_>) -> Faults, strip: &Strip<'_>) -> Faults {
    struct Lent<'t>(Strip<'t>);

    // SAFETY: the thread that has the strip's memory waits while the other works on it.
    unsafe impl Sync for Lent<'_> {}

    impl Lent<'_> {
        /// A closure that named the field would capture that alone.
        fn strip(&self) -> &Strip<'_> {
            &self.0
        }
    }

    let lent = Lent(*strip);
    // SAFETY: as the caller promises.
    with_room(|| unsafe { entry(lent.strip()) })
}
