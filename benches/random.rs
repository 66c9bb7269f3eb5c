//! Every distribution at two sizes, on the default device. `scripts/random_peers.py` times NumPy and PyTorch likewise.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, Throughput};
use nd4rs::prelude::*;
use nd4rs::random::Generator;

const SIZES: [usize; 2] = [1 << 10, 1 << 24];

type Draw = fn(&mut Generator, usize) -> nd4rs::Result<()>;

fn keep<T>(result: T) {
    drop(black_box(result));
}

const CASES: &[(&str, Draw)] = &[
    ("uniform f16", |rng, len| rng.uniform::<f16>([len]).map(keep)),
    ("uniform f32", |rng, len| rng.uniform::<f32>([len]).map(keep)),
    ("uniform f64", |rng, len| rng.uniform::<f64>([len]).map(keep)),
    ("normal f16", |rng, len| rng.standard_normal::<f16>([len]).map(keep)),
    ("normal f32", |rng, len| rng.standard_normal::<f32>([len]).map(keep)),
    ("normal f64", |rng, len| rng.standard_normal::<f64>([len]).map(keep)),
    ("log_normal f32", |rng, len| rng.log_normal([len], 0f32, 1.0).map(keep)),
    ("exponential f32", |rng, len| rng.exponential([len], 1f32).map(keep)),
    ("gamma 0.5 f32", |rng, len| rng.gamma([len], 0.5f32, 1.0).map(keep)),
    ("gamma 3 f64", |rng, len| rng.gamma([len], 3f64, 1.0).map(keep)),
    ("integers i32", |rng, len| rng.integers([len], 0..1000i32).map(keep)),
    ("integers i64", |rng, len| rng.integers([len], 0..1000i64).map(keep)),
    ("bernoulli", |rng, len| rng.bernoulli([len], 0.3f32).map(keep)),
    ("binomial 20", |rng, len| rng.binomial([len], 20, 0.3).map(keep)),
    ("binomial 1000", |rng, len| rng.binomial([len], 1000, 0.3).map(keep)),
    ("poisson 4", |rng, len| rng.poisson([len], 4.0).map(keep)),
    ("poisson 100", |rng, len| rng.poisson([len], 100.0).map(keep)),
    ("permutation", |rng, len| rng.permutation(len).map(keep)),
];

fn main() -> nd4rs::Result<()> {
    let (warm_up, measurement) = (Duration::from_millis(200), Duration::from_secs(1));
    let criterion = Criterion::default().sample_size(10).warm_up_time(warm_up).measurement_time(measurement);
    let mut criterion = criterion.configure_from_args();
    let device = nd4rs::default_device()?;
    let mut rng = Generator::new(0, &device);
    for &(name, draw) in CASES {
        let mut group = criterion.benchmark_group(name);
        for len in SIZES {
            group.throughput(Throughput::Elements(len as u64));
            group.bench_function(BenchmarkId::new(device.name(), len), |bencher| {
                bencher.iter_custom(|rounds| {
                    let start = Instant::now();
                    (0..rounds).try_for_each(|_| draw(&mut rng, len)).expect("the draw failed");
                    device.synchronize().expect("the device failed");
                    start.elapsed()
                });
            });
        }
    }
    criterion.final_summary();
    Ok(())
}
