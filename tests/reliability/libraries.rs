//! A GPU whose driver comes without NVRTC, cuBLAS and cuSOLVER.

use nd4rs::plan::Plan;
use nd4rs::prelude::*;
use nd4rs::random::Generator;
use nd4rs::sci::fit::Fit;
use nd4rs::sci::special::lgamma;
use nd4rs::{ErrorKind, Result};

use crate::child::alone;
use crate::support::{assert_fails, assert_same, cpu, gpu};

#[kernel]
fn larger(a: f32, b: f32) -> f32 {
    a.max(b)
}

#[kernel]
fn line(t: f32, p: [f32; 2]) -> f32 {
    p[0] * t + p[1]
}

type Feature = (&'static str, fn(&NDArray<f32>) -> Result<NDArray<f32>>);

const ON_THE_GPU: [Feature; 6] = [
    ("ops", |x| Ok((x.exp() + x.t()).std(0, 1))),
    ("expressions", |x| (x.lazy().tanh() * x).sum(1).eval()),
    ("the toolkit", |x| x.softmax(1)?.sort(0)?.cumsum(1)),
    ("products", |x| x.matmul(x)),
    ("draws", |x| Generator::new(1, x.device()).normal(x.shape(), x, 1.0)),
    ("plans", |x| {
        let mut plan = Plan::record(x, |now, _| (now.lazy().sin() + x).eval().map(|next| *now = next))?;
        plan.run(40).map(|()| plan.state().clone())
    }),
];

const ON_THE_HOST: [Feature; 4] = [
    ("kernels", |x| larger::map((x, 0.5))),
    ("reductions", |x| larger::reduce(x, 0.0, 0)),
    ("special functions", |x| lgamma::map(x)),
    ("fits", |x| Ok(Fit::model(line::KERNEL, &x.slice(s![0]), x).levenberg_marquardt([1.0, 0.0])?.parameters)),
];

#[test]
fn each_feature_works_or_names_what_is_missing() {
    if gpu().is_none() {
        return;
    }
    // The loader gives a name up at the first file that has it, even if that is empty.
    let folder = tempfile::tempdir().unwrap();
    for library in ["nvrtc", "cublas", "cusolver"] {
        for version in ["", ".1", ".9", ".10", ".11", ".12", ".13"] {
            std::fs::write(folder.path().join(format!("lib{library}.so{version}")), "").unwrap();
        }
    }
    alone(&format!("export ND_CACHE_DIR= LD_LIBRARY_PATH='{}':$LD_LIBRARY_PATH", folder.path().display()), || {
        let (device, on_host) =
            (gpu().unwrap(), Generator::new(0, &cpu()).uniform_in([200, 200], 0.1f32, 1.0).unwrap());
        let x = on_host.to_device(&device).unwrap();
        let check =
            |(name, feature): Feature| assert_same(&feature(&x).expect(name), &feature(&on_host).unwrap(), 1e-4, name);
        device.set_strict(true);
        ON_THE_GPU.into_iter().for_each(check);
        ON_THE_HOST.into_iter().for_each(|(_, feature)| assert_fails(feature(&x), ErrorKind::Device, "NVRTC"));
        device.set_strict(false);
        ON_THE_HOST.into_iter().for_each(check);

        #[cfg(feature = "linalg")]
        {
            use nd4rs::linalg::{Triangle, cholesky, eigh, qr, solve, solve_triangular, svd};

            for result in [
                solve(&x, &x).map(drop),
                cholesky(&x).map(drop),
                qr(&x).map(drop),
                svd(&x).map(drop),
                eigh(&x).map(drop),
                solve_triangular(&x, &x, Triangle::Lower).map(drop),
            ] {
                assert_fails(result, ErrorKind::Unsupported, "was not found: install");
            }
        }
    });
}
