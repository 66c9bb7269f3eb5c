//! Running out of memory, and giving it back.

use nd4rs::ErrorKind;
use nd4rs::cpu::CpuOptions;
use nd4rs::prelude::*;

use crate::child::alone;
use crate::churn::churn;
use crate::support::cpu;

const MIB: usize = 1 << 20;

#[test]
fn a_full_host_is_an_error_and_the_program_carries_on() {
    alone("ulimit -v 600000", || {
        let device = cpu();
        let x = NDArray::linspace(0f32, 1.0, 4 * MIB, &device).unwrap().reshape([2048, 2048]).unwrap();
        let (flat, picks) = (x.reshape(-1).unwrap(), x.slice(s![0]).argsort(0).unwrap());
        let deep = flat.slice(s![NewAxis, ..MIB / 4]);
        let jobs: [&dyn Fn() -> nd4rs::Result<()>; 13] = [
            &|| x.to_vec().map(drop),
            &|| x.transform(TransformOp::Exp).map(drop),
            &|| x.softmax(1).map(drop),
            &|| flat.sort(0).map(drop),
            &|| flat.argsort(0).map(drop),
            &|| flat.cumsum(0).map(drop),
            &|| flat.scalar(ScalarOp::GreaterThan, 0.0)?.flat_nonzero().map(drop),
            &|| x.median(0).map(drop),
            &|| x.scatter_add(&picks, &x, 0).map(drop),
            &|| x.slice(s![0]).histogram(2 * MIB, None).map(drop),
            &|| x.slice(s![.., ..8]).matmul(&x.slice(s![..8])).map(drop),
            &|| deep.best_match(&deep, &flat.slice(s![..1])).map(drop),
            &|| x.host_map(|element: f32| element).map(drop),
        ];
        for (number, job) in jobs.into_iter().enumerate() {
            // Ballast is dropped until the job fits, so that it runs out at each of its allocations in turn.
            let mut ballast = Vec::with_capacity(300);
            ballast.extend(std::iter::from_fn(|| NDArray::<u8>::zeros([3 * MIB], &device).ok()));
            ballast.truncate(ballast.len() - 2);
            let mut failures = 0;
            while let Err(error) = job() {
                assert!(error.kind() == ErrorKind::OutOfMemory && ballast.len() > 2, "job {number}: {error}");
                ballast.truncate(ballast.len() - 2);
                failures += 1;
            }
            assert!(failures > 0, "job {number} had room");
        }
    });
}

#[test]
fn many_sizes_leave_the_pool_bounded() {
    alone("ulimit -v 1000000", || {
        let device = CpuOptions { pool_bytes: 64 * MIB, threads: 2, ..Default::default() }.open().unwrap();
        churn(&device, 22, 64 * MIB);
        assert_eq!(NDArray::<u8>::ones([700 * MIB], &device).unwrap().get(-1).unwrap(), 1);
    });
}
