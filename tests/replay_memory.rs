//! A replay allocates nothing. This counts the process's allocations, so it has a process of its own.

#![cfg(feature = "cpu")]

#[allow(dead_code, unused_macros, unused_imports)]
#[path = "suite/support.rs"]
mod support;

#[path = "suite/allocations.rs"]
mod allocations;

use nd4rs::plan::{Plan, Probe, Ring};
use nd4rs::prelude::*;
use nd4rs::random::Generator;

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
    let before = device.memory();
    let ((), usage) = allocations::usage_of(|| plan.run(steps).unwrap());
    // A run that can fault leaves a note of that on a GPU.
    assert!(usage.allocations <= if device.is_host() { 0 } else { 16 }, "{usage:?}");
    assert_eq!(device.memory(), before);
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
