//! The CUDA allocator. This fills the GPU and counts allocations, so it has a process of its own.

#![cfg(all(feature = "cpu", feature = "cuda"))]

#[allow(dead_code, unused_macros, unused_imports)]
#[path = "suite/support.rs"]
mod support;

#[path = "reliability/churn.rs"]
mod churn;

use nd4rs::ErrorKind;
use nd4rs::prelude::*;

#[test]
fn the_allocator_caches_and_trims_before_it_gives_up() {
    let Some(device) = support::gpu() else { return };
    let capacity = nd4rs::cuda::devices().unwrap()[0].memory;
    let bytes = |len: usize| NDArray::<u8>::ones([len], &device);

    let before = device.memory();
    [1 << 20, (1 << 20) - 9].into_iter().for_each(|len| drop(bytes(len).unwrap()));
    let after = device.memory();
    assert_eq!((after.hits - before.hits, after.misses - before.misses), (1, 1));
    assert_eq!((after.in_use, after.cached), (before.in_use, 1 << 20));

    churn::churn(&device, 28, capacity / 2);
    drop(bytes(capacity / 10 * 8).unwrap());

    // The second fits only once the first has gone back to the driver.
    drop(bytes(capacity / 10 * 4).unwrap());
    assert!(device.memory().cached >= capacity / 10 * 4);
    let mut large = bytes(capacity / 10 * 7).unwrap();
    assert_eq!(device.memory().cached, 0);
    support::assert_fails(bytes(capacity / 2), ErrorKind::OutOfMemory, "the GPU has no room");

    // On a large GPU this also takes both loops past 2³² elements.
    large.slice_mut(s![1..;2]).fill(0);
    large.set(-2, 9).unwrap();
    assert_eq!(large.imax(..).item().unwrap(), large.len() as i64 - 2);
    assert_eq!(large.sum(..).item().unwrap(), (large.len() as u64 - 2).div_ceil(2) + 9 + large.len() as u64 % 2);

    drop(large);
    device.trim().unwrap();
    assert_eq!((device.memory().cached, device.memory().in_use), (0, before.in_use));
}
