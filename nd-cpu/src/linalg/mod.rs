//! Factorisations on faer: sharing the work among threads.

mod qr;
mod tasks;

use std::sync::OnceLock;

use faer::Par;
use nd_core::backend::LinalgLaunch;
use nd_core::{DType, Result};
use rayon::ThreadPool;

use crate::Cpu;
use crate::threads::start_pool;

/// From this many multiplications a matrix is shared among threads, and below it the batch is.
const LARGE: usize = 1 << 26;
/// How many ways faer splits its work. Its bits depend on that, so it is the same for any number of threads.
const WAYS: usize = 8;

/// The threads for a large matrix, started on first use. faer needs all that work on one to be in a rayon pool, which
/// the caller of a `Team` is not.
#[derive(Default)]
pub(crate) struct Solvers(OnceLock<Result<ThreadPool>>);

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &LinalgLaunch) -> Result<()> {
    let LinalgLaunch { count, rows, columns, .. } = *launch;
    // SAFETY: the launch is valid, and each matrix is in one range.
    let run = |range, par| unsafe {
        match launch.dtype {
            DType::F32 => tasks::run::<f32>(launch, range, par),
            _ => tasks::run::<f64>(launch, range, par),
        }
    };
    let work = (rows * columns).saturating_mul(rows.min(columns));
    if work < LARGE {
        cpu.team.share(count, count.saturating_mul(work + 1024), |range| run(range, Par::Seq));
    } else {
        let pool = cpu.solvers.0.get_or_init(|| start_pool(cpu.team.threads().min(WAYS)));
        pool.as_ref().map_err(Clone::clone)?.install(|| run(0..count, Par::rayon(WAYS)));
    }
    Ok(())
}
