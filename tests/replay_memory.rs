//! A replay allocates nothing. This counts the process's allocations, so it has a process of its own.

#![cfg(feature = "cpu")]

#[allow(dead_code, unused_macros, unused_imports)]
#[path = "suite/support.rs"]
mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use nd4rs::plan::{Plan, Probe, Ring};
use nd4rs::prelude::*;
use nd4rs::random::Generator;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[kernel]
fn blend(at: usize, x: f32, past: &[f32]) -> f32 {
    0.5 * (x + past[past.len() - 1 - at])
}

fn check(device: &Device, steps: u64) {
    let x = NDArray::<f32>::zeros([16], device).unwrap();
    let start =
        (x.clone(), Ring::new(3, &x).unwrap(), Probe::new([], 1000, 2000, device).unwrap(), Generator::new(0, device));
    let mut plan = Plan::record(&start, |(x, ring, probe, random), _| {
        *x = (x.lazy() * 0.9 - x.norm_max(..) * 0.1 + random.uniform([16])?).eval()?;
        *x = blend::grid([16], (&*x, ring.delayed(2)?))?;
        ring.push(&*x).and_then(|()| probe.record(x.mean(..)))
    })
    .unwrap();
    plan.run(2000).unwrap();
    let before = (ALLOCATIONS.get(), device.memory());
    plan.run(steps).unwrap();
    // A run that can fault leaves a note of that on a GPU.
    assert!(ALLOCATIONS.get() - before.0 <= if device.is_host() { 0 } else { 16 }, "{}", ALLOCATIONS.get() - before.0);
    assert_eq!(device.memory(), before.1);
    let means = plan.state().2.samples();
    assert!(means.len() as u64 == 2 + steps / 1000 && means.min(..).item().unwrap() > 1.0);
}

#[test]
fn cpu() {
    check(&support::cpu(), 100_000);
}

#[test]
fn cuda() {
    support::gpu().iter().for_each(|device| check(device, 1_000_000));
}
