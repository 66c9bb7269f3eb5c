//! Choosing devices, and the CPU's threads and pool.

use nd4rs::ErrorKind;
use nd4rs::cpu::{CpuOptions, Isa};
use nd4rs::prelude::*;
use rayon::prelude::*;

use crate::support::{assert_fails, counting, cpu, on_each_backend};

#[test]
fn devices_have_names() {
    assert_eq!(nd4rs::device("cpu").unwrap(), cpu());
    for name in ["gpu", "cuda:", "cuda:-1", "cpu:1", ""] {
        assert_fails(nd4rs::device(name), ErrorKind::Device, "use cpu, cuda or cuda:N");
    }
    assert!(nd4rs::device("cuda:9999").is_err_and(|error| error.kind() == ErrorKind::Device));
}

#[test]
fn the_default_device_is_the_gpu_if_there_is_one() {
    let expected = match std::env::var("ND_DEVICE") {
        Ok(name) => nd4rs::device(&name).unwrap(),
        Err(_) => nd4rs::device("cuda").unwrap_or_else(|error| {
            assert_fails(Err::<(), _>(error), ErrorKind::Device, "CUDA is not");
            cpu()
        }),
    };
    assert_eq!(nd4rs::default_device().unwrap(), expected);
}

#[test]
fn impossible_options_are_errors() {
    assert_fails(CpuOptions { threads: 0, ..Default::default() }.open(), ErrorKind::Device, "0 threads");
    let isa = Isa::ALL.into_iter().find(|isa| !isa.is_available()).unwrap();
    assert_fails(CpuOptions { isa, ..Default::default() }.open(), ErrorKind::Device, isa.name());
}

fn ops_run_inside_rayon_jobs(device: &Device) {
    let x = counting(&[300_000], device);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let sums: Vec<i64> = pool.install(|| (0..48).into_par_iter().map(|at| (&x + at).sum(..).item().unwrap()).collect());
    assert!(sums.into_iter().eq((0..48).map(|at| 300_000 * at + 299_999 * 150_000)));
}

on_each_backend!(ops_run_inside_rayon_jobs);

#[test]
fn the_pool_reuses_buffers_and_stays_bounded() {
    let device = CpuOptions { pool_bytes: 4 << 20, ..Default::default() }.open().unwrap();
    let churn = |bytes: usize| drop(NDArray::<u8>::zeros([bytes], &device).unwrap());
    [1 << 20, (1 << 20) - 9, 5 << 20, 1 << 20].into_iter().for_each(churn);
    let stats = device.memory();
    assert_eq!((stats.hits, stats.misses, stats.in_use, stats.peak, stats.cached), (2, 2, 0, 5 << 20, 1 << 20));
    (1..300).for_each(|at| churn(at * 9973));
    assert!((1..=4 << 20).contains(&device.memory().cached));
    device.trim().unwrap();
    assert_eq!(device.memory().cached, 0);
}
