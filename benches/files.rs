//! Loading and saving each format, on every backend that is present. Files are read from the page cache.
//!
//! If `ND_PYTHON` names a Python that has NumPy, that loads the same `.npy` file too.

use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use nd4rs::io;
use nd4rs::prelude::*;

/// Each file, and the rows of 1,000 f32 that it has.
const FILES: [(&str, usize); 5] = [
    ("1GB.npy", 250_000),
    ("100MB.npz", 25_000),
    ("100MB.safetensors", 25_000),
    ("100MB.bin", 25_000),
    ("4MB.csv", 1_000),
];

/// Prints the seconds of as many loads as its second argument says.
const NUMPY: &str =
    "import numpy, sys, timeit; print(timeit.timeit(lambda: numpy.load(sys.argv[1]), number=int(sys.argv[2])))";

fn time_numpy(python: &Path, file: &Path, loads: u64) -> Duration {
    let output = Command::new(python).args(["-c", NUMPY]).arg(file).arg(loads.to_string()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Duration::from_secs_f64(String::from_utf8_lossy(&output.stdout).trim().parse().unwrap())
}

fn main() -> nd4rs::Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let devices: Vec<_> = ["cpu", "cuda"].into_iter().filter_map(|name| nd4rs::device(name).ok()).collect();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    for (name, rows) in FILES {
        let path = folder.path().join(name);
        let make = |device| NDArray::<f32>::linspace(-1.0, 1.0, rows * 1000, device)?.reshape([-1, 1000]);
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat).throughput(Throughput::BytesDecimal(rows as u64 * 4000));
        for device in &devices {
            let x = make(device)?;
            io::save(&path, &x)?;
            group.bench_function(format!("load/{device:?}"), |bencher| {
                bencher.iter(|| {
                    // As in a program's first load, the memory is fresh.
                    device.trim().unwrap();
                    let loaded = black_box(io::load::<f32>(&path, device).unwrap());
                    device.synchronize().map(|()| loaded).unwrap()
                });
            });
            group.bench_function(format!("save/{device:?}"), |bencher| bencher.iter(|| io::save(&path, &x).unwrap()));
        }
        if let Some(python) = std::env::var_os("ND_PYTHON").filter(|_| name.ends_with(".npy")) {
            group.bench_function("load/numpy", |bencher| {
                bencher.iter_custom(|loads| time_numpy(python.as_ref(), &path, loads))
            });
        }
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}
