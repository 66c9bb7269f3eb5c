//! Jobs in chunks and on several devices.

use std::ops::ControlFlow;
use std::sync::Mutex;

use nd4rs::prelude::*;
use nd4rs::{Batch, Error, ErrorKind, Part};

use crate::support::{array, assert_fails, assert_same, counting, cpu, on_each_backend};

on_each_backend!(a_kernel_is_split_over_devices);

#[kernel]
fn weigh(row: &[i32], weights: &[i32]) -> (i32, [i32; 2]) {
    (row[0] * weights[0] + row[1] * weights[1], [row[1], row[2]])
}

fn a_kernel_is_split_over_devices(device: &Device) {
    for (home, count) in [(&cpu(), 300_001), (device, 300_001), (&cpu(), 1), (&cpu(), 0)] {
        let (rows, weights, used) = (counting(&[count, 3], home), array([2, -3], home), Mutex::new(Vec::new()));
        let mut reports = Vec::new();
        let batch = Batch::on([&cpu(), device, device]).chunk(7000).progress(|done, total| {
            reports.push((done, total));
            ControlFlow::Continue(())
        });
        let got = { batch }.run(count, home, |part| {
            used.lock().unwrap().push(part.device().name());
            // Long enough that no device can take all chunks.
            std::thread::sleep(std::time::Duration::from_millis(2));
            weigh::rows((part.rows(&rows)?, part.shared(&weights)?))
        });
        let (got, expected) = (got.unwrap(), weigh::rows((&rows, &weights)).unwrap());
        assert_eq!(got.0.device(), home);
        assert_same(&got.0, &expected.0, 0.0, "sums");
        assert_same(&got.1, &expected.1, 0.0, "pairs");
        assert!(
            reports.is_sorted() && reports.len() == count.div_ceil(7000).max(1) && reports.ends_with(&[(count, count)])
        );
        assert!(count < 2 || used.into_inner().unwrap().contains(&device.name()));
    }
}

#[test]
fn a_chunk_that_does_not_fit_is_halved() {
    let x = counting(&[1000], &cpu());
    let within = |most: usize| {
        Batch::on([&cpu()]).run(1000, &cpu(), |part| match part.items.len() <= most {
            true => part.rows(&x),
            false => Err(Error::new(ErrorKind::OutOfMemory, "no room")),
        })
    };
    assert_same(&within(37).unwrap(), &x, 0.0, "halved");
    assert_fails(within(0), ErrorKind::OutOfMemory, "no room");
}

/// The host's array is larger than what is left of the GPU's memory.
#[test]
#[ignore = "it fills the GPU's memory, so it must run alone"]
fn a_batch_can_be_larger_than_the_gpu() {
    let Some(gpu) = crate::support::gpu() else { return };
    let x = NDArray::<f32>::ones([1 << 17, 1 << 12], &cpu()).unwrap();
    let mut ballast: Vec<_> = std::iter::from_fn(|| NDArray::<u8>::zeros([1 << 28], &gpu).ok()).collect();
    ballast.truncate(ballast.len() - 4);
    gpu.trim().unwrap();
    assert_fails(x.to_device(&gpu), ErrorKind::OutOfMemory, "no room");
    let sums = Batch::on([&gpu]).run(1 << 17, &cpu(), |part| part.rows(&x)?.reduce(ReduceOp::Sum, 1)).unwrap();
    assert!(sums.equal(4096.0).all(..).item().unwrap());
}

#[test]
fn a_callback_cancels_and_mistakes_are_named() {
    let (x, started) = (counting(&[1000], &cpu()), Mutex::new(0));
    let slow = |part: &Part<'_, '_>| {
        *started.lock().unwrap() += 1;
        std::thread::sleep(std::time::Duration::from_millis(5));
        part.rows(&x)
    };
    let batch = || Batch::on([&cpu()]).chunk(1);
    assert_fails(
        batch().progress(|_, _| ControlFlow::Break(())).run(1000, &cpu(), slow),
        ErrorKind::Cancelled,
        "after 1 of 1000",
    );
    assert!(*started.lock().unwrap() < 1000);
    assert_fails(batch().run(999, &cpu(), slow), ErrorKind::Shape, "the 999 items");
    assert_fails(batch().run(5, &cpu(), |_| Ok(x.clone())), ErrorKind::Shape, "its chunk has 1 items");
    assert_fails(batch().run(5, &cpu(), |part| Ok(counting(&[1, part.items.end], &cpu()))), ErrorKind::Shape, "differ");
    assert_fails(Batch::on([]).run(1000, &cpu(), slow), ErrorKind::Argument, "needs a device");
    let panics = || batch().run(5, &cpu(), |_| -> nd4rs::Result<()> { panic!("in a chunk") });
    assert_eq!(std::panic::catch_unwind(panics).unwrap_err().downcast_ref(), Some(&"in a chunk"));
}
