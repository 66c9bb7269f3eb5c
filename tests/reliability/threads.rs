//! Sharing a device, repeating results, panics and rest.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use nd4rs::Batch;
use nd4rs::cpu::CpuOptions;
use nd4rs::plan::Plan;
use nd4rs::prelude::*;
use nd4rs::random::Generator;

use crate::child::alone;
use crate::support::{counting, cpu, gpu, on_each_backend, repeats};

fn noise(shape: [usize; 2], device: &Device) -> NDArray<f32> {
    Generator::new(5, device).normal(shape, 0.0, 100.0).unwrap()
}

/// The bits of an op of each kind of launch. Operands are dropped as soon as their op is queued.
fn results(x: &NDArray<f32>, shift: f32) -> nd4rs::Result<Vec<Vec<u32>>> {
    let x = || x + shift;
    let rows = x().imax(1) % 7;
    let queued = [
        x().sum(..),
        x().std(0, 1),
        x().norm2(1),
        (x().lazy() * 0.01).exp().mean(..).eval()?,
        x().softmax(1)?,
        x().reshape(-1)?.cumsum(0)?,
        x().sort(1)?,
        x().slice(s![..7]).scatter_add(&rows, x(), 0)?,
        x().slice(s![.., ..40]).t().matmul(&x())?,
        x().slice(s![..30]).all_pairs(Reduce3Op::Euclidean, x())?,
        noise([300, 300], rows.device()),
    ];
    queued.iter().map(|result| Ok(result.iter()?.map(f32::to_bits).collect())).collect()
}

fn threads_that_share_a_device_get_the_serial_results(device: &Device) {
    let x = noise([300, 257], device);
    let serial: Vec<_> = (0..16).map(|thread| results(&x, thread as f32).unwrap()).collect();
    std::thread::scope(|scope| {
        for (thread, expected) in serial.iter().enumerate() {
            let mut own = x.clone();
            scope.spawn(move || {
                assert!(results(&own, thread as f32).unwrap() == *expected);
                // The others still read the same storage.
                own += thread as f32;
                assert!(results(&own, 0.0).unwrap() == *expected);
            });
        }
    });
}

fn check_repeats(device: &Device) {
    let x = noise([500, 301], device);
    let first = results(&x, 0.0).unwrap();
    assert!((0..repeats(100, 1)).all(|_| results(&x, 0.0).unwrap() == first));
}

#[test]
fn a_hundred_repeats_give_the_same_bits() {
    check_repeats(&CpuOptions { threads: 4, ..Default::default() }.open().unwrap());
}

#[test]
fn a_hundred_repeats_give_the_same_bits_on_cuda() {
    gpu().iter().for_each(check_repeats);
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    for shape in [[1500, 1001], [40_000, 41]] {
        let on = |threads| results(&noise(shape, &CpuOptions { threads, ..Default::default() }.open().unwrap()), 0.0);
        let alone = on(1).unwrap();
        assert!(on(2).unwrap() == alone && on(16).unwrap() == alone, "{shape:?}");
    }
}

fn a_panic_in_a_closure_leaves_the_library_usable(device: &Device) {
    let x = counting(&[100, 3000], device);
    let (batch, start) = (|| Batch::on([device, &cpu()]).chunk(10), || x.slice(s![0, ..8]));
    let doubling = || Plan::record(&start(), |x, _| x.in_place().scalar(ScalarOp::Mul, 2)).unwrap();
    let closures: [&dyn Fn(); 8] = [
        &|| drop(x.host_map(|_| -> i32 { panic!("mine") })),
        &|| drop(x.host_map_rows(1, |_, _: &mut [i32]| panic!("mine"))),
        &|| drop(NDArray::<i32>::from_fn([3], device, |_| panic!("mine"))),
        &|| drop(batch().run::<NDArray<i64>>(100, device, |_| panic!("mine"))),
        &|| drop(batch().progress(|_, _| panic!("mine")).run(100, device, |part| Ok(part.rows(&x)?.sum(1)))),
        &|| drop(Plan::record(&start(), |_, _| panic!("mine"))),
        &|| {
            let step = |x: &mut NDArray<i32>, step: &mut nd4rs::plan::Step| {
                step.schedule(|number| if number < 5 { 1 } else { panic!("mine") }).map(|one| *x = &*x + one)
            };
            drop(Plan::record(&start(), step).unwrap().run(10));
        },
        &|| drop(doubling().run_until(1, 10, |_| panic!("mine"))),
    ];
    for (number, closure) in closures.into_iter().enumerate() {
        let panic = catch_unwind(AssertUnwindSafe(closure)).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"mine"), "closure {number}");
        let mut plan = doubling();
        plan.run(3).unwrap();
        assert_eq!((plan.state().get(7).unwrap(), (&x + 1).max(..).item().unwrap()), (56, 300_000));
    }
}

on_each_backend!(threads_that_share_a_device_get_the_serial_results, a_panic_in_a_closure_leaves_the_library_usable);

/// Whether each thread of the library sleeps, and how often those have been switched out.
fn helpers() -> (bool, Vec<String>) {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let statuses = tasks.map(|task| std::fs::read_to_string(task.unwrap().path().join("status")).unwrap());
    let statuses: Vec<String> = statuses.filter(|status| status.contains("nd-cpu")).collect();
    let switches = statuses.iter().flat_map(|status| status.lines()).filter(|line| line.contains("ctxt_switches"));
    (statuses.iter().all(|status| status.contains("(sleeping)")), switches.map(String::from).collect())
}

#[test]
fn idle_threads_sleep_and_never_wake() {
    alone("true", || {
        let x = noise([1000, 1000], &CpuOptions { threads: 4, ..Default::default() }.open().unwrap());
        results(&x, 0.0).unwrap();
        let is_at_rest = |_| {
            let before = helpers();
            std::thread::sleep(Duration::from_millis(300));
            before.0 && before.1.len() == 6 && helpers() == before
        };
        assert!((0..50).any(is_at_rest));
    });
}
