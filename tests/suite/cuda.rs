//! What only the CUDA backend has.

use nd4rs::cuda::Cuda;
use nd4rs::prelude::*;

use crate::support::{counting, gpu};

#[test]
fn gpus_are_listed() {
    let Some(device) = gpu() else { return };
    let info = nd4rs::cuda::devices().unwrap().remove(0);
    assert_eq!(device.backend::<Cuda>().unwrap().info(), &info);
    assert_eq!(device, nd4rs::device("cuda:0").unwrap());
    assert!(device.to_string().contains(&info.name) && info.memory > 1 << 30 && info.multiprocessors > 0);
    assert!(info.supports_f64() && info.f64_slowdown >= 2 && matches!(info.cores_per_multiprocessor(), Some(64 | 128)));
}

#[test]
fn operands_may_be_dropped_while_their_launches_are_queued() {
    let Some(device) = gpu() else { return };
    let round = |at: i32| (NDArray::full([4_000_000], at, &device).unwrap() + 1).max(..);
    let queued: Vec<_> = (0..200).map(round).collect();
    assert!(queued.iter().map(|max| max.item().unwrap()).eq(1..=200));
}

#[test]
fn large_transfers_arrive_whole() {
    let Some(device) = gpu() else { return };
    for len in [(1 << 19) + 1, 25_000_003] {
        assert!((counting(&[len], &device) + 1).iter().unwrap().eq(1..=len as i32));
    }
}

#[test]
fn over_four_billion_elements_are_reached() {
    let Some(device) = gpu() else { return };
    let len = (1 << 32) + 5;
    let ones = NDArray::<u8>::ones([1], &device).unwrap().broadcast_to([len]).unwrap();
    assert_eq!(ones.sum(..).item().unwrap(), len as u64);
}
