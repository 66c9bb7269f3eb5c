//! An op of each family at three sizes, on every backend that is present and on the ndarray crate.
//! `RUSTFLAGS="--cfg candle"` adds candle.

use std::hint::black_box;
use std::time::{Duration, Instant};

#[cfg(candle)]
use candle_core::Tensor;
use criterion::{BenchmarkId, Criterion, Throughput};
use nd4rs::prelude::*;
use ndarray::{Array2, Axis};

const SIDES: [usize; 3] = [32, 512, 4096];

type Ours = fn(&NDArray<f32>, &NDArray<f32>) -> DynArray;
type Theirs = fn(&Array2<f32>, &Array2<f32>);

fn keep<T>(result: T) {
    drop(black_box(result));
}

fn position_of_largest(row: ndarray::ArrayView1<'_, f32>) -> usize {
    row.iter().enumerate().fold((0, f32::NEG_INFINITY), |best, (at, &x)| if x > best.1 { (at, x) } else { best }).0
}

const CASES: [(&str, Ours, Theirs); 9] = [
    ("transform exp", |x, _| x.exp().erase(), |x, _| keep(x.exp())),
    ("pairwise add", |x, y| (x + y).erase(), |x, y| keep(x + y)),
    ("pairwise add transposed", |x, y| (x + y.t()).erase(), |x, y| keep(x + &y.t())),
    ("scalar mul", |x, _| (x * 1.5).erase(), |x, _| keep(x * 1.5)),
    (
        "broadcast sub",
        |x, y| x.broadcast(BroadcastOp::Sub.erase(), y.slice(s![0]), 1).unwrap(),
        |x, y| keep(x - &y.row(0)),
    ),
    ("reduce sum of rows", |x, _| x.sum(1).erase(), |x, _| keep(x.sum_axis(Axis(1)))),
    ("reduce std of columns", |x, _| x.std(0, 1).erase(), |x, _| keep(x.std_axis(Axis(0), 1.0))),
    ("reduce3 euclidean", |x, y| x.euclidean(y, 1).erase(), |x, y| keep((x - y).pow2().sum_axis(Axis(1)).sqrt())),
    ("index_reduce imax", |x, _| x.imax(1).erase(), |x, _| keep(x.map_axis(Axis(1), position_of_largest))),
];

/// In the order of [`CASES`].
#[cfg(candle)]
const ON_CANDLE: [fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>; CASES.len()] = [
    |x, _| x.exp(),
    |x, y| x + y,
    |x, y| x + y.t()?,
    |x, _| x * 1.5,
    |x, y| x.broadcast_sub(&y.get(0)?),
    |x, _| x.sum(1),
    |x, _| x.var(0)?.sqrt(),
    |x, y| (x - y)?.sqr()?.sum(1)?.sqrt(),
    |x, _| x.argmax(1),
];

fn main() -> nd4rs::Result<()> {
    let (warm_up, measurement) = (Duration::from_millis(200), Duration::from_secs(1));
    let criterion = Criterion::default().sample_size(20).warm_up_time(warm_up).measurement_time(measurement);
    let mut criterion = criterion.configure_from_args();
    let open = |name| nd4rs::device(name).inspect_err(|error| eprintln!("skipped {name}: {error}")).ok();
    let devices: Vec<Device> = ["cpu", "cuda"].into_iter().filter_map(open).collect();
    let mut rng = fastrand::Rng::with_seed(0);
    for side in SIDES {
        let [x, y] = [(); 2].map(|()| Array2::from_shape_simple_fn((side, side), || rng.f32() * 8.0 - 4.0));
        for (name, ours, theirs) in CASES {
            let mut group = criterion.benchmark_group(name);
            group.throughput(Throughput::Elements((side * side) as u64));
            group.bench_function(BenchmarkId::new("ndarray", side), |bencher| bencher.iter(|| theirs(&x, &y)));
            #[cfg(candle)]
            group.bench_function(BenchmarkId::new("candle", side), |bencher| {
                let op = ON_CANDLE[CASES.iter().position(|case| case.0 == name).expect("it is a case")];
                let [x, y] = [&x, &y].map(|matrix| {
                    let flat = Tensor::from_iter(matrix.iter().copied(), &candle_core::Device::Cpu);
                    flat.and_then(|flat| flat.reshape((side, side))).expect("it is square")
                });
                bencher.iter(|| keep(op(&x, &y).expect("candle has this op")));
            });
            for device in &devices {
                let upload =
                    |matrix: &Array2<f32>| NDArray::from_vec(matrix.iter().copied().collect(), [side, side], device);
                let (x, y) = (upload(&x)?, upload(&y)?);
                group.bench_function(BenchmarkId::new(device.name(), side), |bencher| {
                    bencher.iter_custom(|rounds| {
                        let start = Instant::now();
                        (0..rounds).for_each(|_| keep(ours(&x, &y)));
                        device.synchronize().expect("the device failed");
                        start.elapsed()
                    });
                });
            }
        }
    }
    criterion.final_summary();
    Ok(())
}
