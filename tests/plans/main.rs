//! Plans, sparse matrices, the profiler and the check for NaN.

#![cfg(feature = "cpu")]

#[path = "../suite/evaluate.rs"]
#[allow(dead_code)]
mod evaluate;
#[path = "../suite/reference.rs"]
#[allow(dead_code)]
mod reference;
#[path = "../suite/support.rs"]
#[allow(dead_code)]
mod support;

mod errors;
mod history;
mod replay;
mod sparse;
mod watching;

use nd4rs::cpu::CpuOptions;
use nd4rs::prelude::*;

/// A device of the same kind that no other test sees, for one that changes its settings or counts its work.
fn private(device: &Device) -> Device {
    #[cfg(feature = "cuda")]
    if !device.is_host() {
        return nd4rs::cuda::Cuda::without_cublas(0).unwrap();
    }
    assert!(device.is_host());
    CpuOptions { threads: 3, ..Default::default() }.open().unwrap()
}

#[kernel]
fn pick(at: i32, table: &[f32]) -> f32 {
    table[at as usize]
}
