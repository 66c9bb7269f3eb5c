//! A load for an allocator.

use nd4rs::prelude::*;

/// Makes 10,000 arrays of up to 2^`bits` bytes, a few alive at a time. The pool must never keep over `most_cached`.
pub fn churn(device: &Device, bits: u32, most_cached: usize) {
    let (mut rng, before) = (fastrand::Rng::with_seed(7), device.memory());
    let mut alive = vec![None; 16];
    for _ in 0..10_000 {
        let len = rng.usize(1..1 << bits) >> rng.u32(..10);
        alive[rng.usize(..16)] = Some(NDArray::<u8>::zeros([len], device).unwrap());
        assert!(device.memory().cached <= most_cached);
    }
    drop(alive);
    let after = device.memory();
    assert!(after.in_use == before.in_use && after.hits - before.hits > after.misses - before.misses, "{after:?}");
}
