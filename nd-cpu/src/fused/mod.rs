//! Fused expressions.
//!
//! The whole expression is evaluated for one small tile after another, each op by its own compiled loop, so that all
//! but the operands stays in the cache. A reduction evaluates the next level on tiles of its results and their items.

mod chain;
mod ops;
mod plan;
mod worker;

use std::sync::atomic::{AtomicU8, Ordering};

use nd_core::backend::FusedLaunch;
use nd_core::{Faults, Result};

use self::plan::Plan;
use self::worker::{Share, Worker};
use crate::Cpu;
use crate::memory::Scratch;
use crate::reduce::Partials;

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &FusedLaunch<'_>) -> Result<Faults> {
    let (plan, faults) = (launch.prepared(|| Ok(Plan::new(cpu.isa, launch)))?, AtomicU8::new(0));
    let share = |tasks: usize, work: usize, task: &(dyn Fn(usize) -> (usize, Share) + Sync)| {
        cpu.team.share(tasks, work, |tasks| {
            let mut worker = Worker::new(plan, launch);
            // SAFETY: the launch is valid, and each task is given to one thread.
            tasks.map(task).for_each(|(tile, share)| unsafe { worker.run_tile(tile, &share) });
            if worker.faults != Faults::NONE {
                faults.fetch_or(worker.faults.0, Ordering::Relaxed);
            }
        });
    };
    if let Some(part) = plan.part {
        let (count, bytes) = (plan.levels[0].count(), plan.partial_bytes());
        let parts = count.div_ceil(part);
        let mut memory = Scratch::new(1, plan.tiles * parts * bytes);
        let partials = Partials(memory.take(plan.tiles * parts * bytes));
        share(plan.tiles * parts, plan.work, &|task| {
            let items = task % parts * part..count.min((task % parts + 1) * part);
            (task / parts, Share::Part { items, states: partials.at(task * bytes) })
        });
        let merge = |tile| (tile, Share::Merge { states: partials.at(tile * parts * bytes), parts, bytes });
        share(plan.tiles, plan.tiles * parts * bytes, &merge);
    } else {
        share(plan.tiles, plan.work, &|tile| (tile, Share::Whole));
    }
    Ok(Faults(faults.into_inner()))
}
