//! Times steps as plans and as eager loops, sparse products, and what the profiler costs, on the default device.
//!
//! `cargo bench --bench plans [--features cuda]`. A time is the median of five runs.

use std::time::Instant;

use nd4rs::Result;
use nd4rs::plan::{Plan, Probe, State};
use nd4rs::prelude::*;
use nd4rs::random::Generator;
use nd4rs::sparse::Csr;

#[kernel]
fn relax(x: f32, target: f32) -> f32 {
    x + 0.01 * (target.sin() - x)
}

/// The µs of each of that many steps.
fn time(device: &Device, steps: u64, mut run: impl FnMut(u64) -> Result<()>) -> Result<f64> {
    let once = |_| {
        device.synchronize()?;
        let start = Instant::now();
        run(steps).and_then(|()| device.synchronize()).map(|()| start.elapsed().as_secs_f64() * 1e6 / steps as f64)
    };
    let mut times = (0..6).map(once).collect::<Result<Vec<f64>>>()?.split_off(1);
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}

fn compare<S: State + Clone>(name: &str, steps: u64, start: S, step: impl Fn(&mut S) -> Result<()>) -> Result<Plan<S>> {
    let mut plan = Plan::record(&start, |state, _| step(state))?;
    let device = plan.device().clone();
    let eager = time(&device, steps, |steps| {
        let mut state = start.clone();
        (0..steps).try_for_each(|_| step(&mut state))
    })?;
    let replayed = time(&device, steps, |steps| plan.run(steps))?;
    println!("{name:44} {:>8} {eager:>10.2} {replayed:>10.2}", plan.launches());
    Ok(plan)
}

fn main() -> Result<()> {
    let device = &nd4rs::default_device()?;
    let mut random = Generator::new(0, device);
    let x = random.uniform::<f32>([1000])?;
    println!("{:44} {:>8} {:>10} {:>10}", format!("µs a step on {}", device.name()), "launches", "eager", "plan");

    let chain = |[a, b, c]: &mut [NDArray<f32>; 3]| {
        *a = relax::map((&*a, &*c))?;
        *b = (b.lazy() * 0.9 + &*a).eval()?;
        *c = b.tanh();
        Ok(())
    };
    let mut plan = compare("three small kernels", 20_000, [x.clone(), x.clone(), x.clone()], chain)?;
    compare("three that are independent", 20_000, [x.clone(), x.clone(), x.clone()], |[a, b, c]| {
        (*a, *b, *c) = (relax::map((&*a, 1.0))?, (b.lazy() * 0.9 + 1.0).eval()?, c.tanh());
        Ok(())
    })?;
    let probed = ([x.clone(), x.clone(), x.clone()], random.clone(), Probe::new([], 10, 20_000, device)?);
    compare("three, with noise and a probe of the mean", 20_000, probed, |(arrays, random, probe)| {
        arrays[0] += random.normal([1000], 0.0, 0.1)?;
        chain(arrays).and_then(|()| probe.record(arrays[2].mean(..)))
    })?;
    let arrays = (0..1000).map(|_| random.uniform::<f32>([16])).collect::<Result<Vec<_>>>()?;
    compare("one kernel on 1,000 arrays of 16", 200, arrays, |arrays| {
        arrays.iter_mut().try_for_each(|x| relax::map((&*x, 1.0)).map(|next| *x = next))
    })?;

    let before = device.memory();
    plan.run(1_000_000).and_then(|()| device.synchronize())?;
    println!("\nthe allocator before a million steps: {before:?}\nand after: {:?}", device.memory());

    let ops = |steps| (0..steps).try_for_each(|_| x.transform(TransformOp::Neg).map(drop));
    let (plain, profiler) = (time(device, 20_000, ops)?, device.profiler()?);
    println!("\na small op takes {plain:.2} µs, and {:.2} while it is profiled", time(device, 20_000, ops)?);
    drop(profiler);

    let (rows, columns) = (NDArray::arange(0, 100_000, 1, device)?, random.integers([100_000, 100], 0..100_000)?);
    let matrix =
        Csr::from_entries([100_000; 2], &rows.insert_axis(1)?, &columns, &random.uniform::<f32>([100_000, 100])?)?;
    for shape in [&[100_000][..], &[100_000, 32]] {
        let x = random.uniform(shape)?;
        let each = time(device, 5, |steps| (0..steps).try_for_each(|_| matrix.matmul(&x).map(drop)))?;
        println!("10 million entries times {shape:?} take {each:.0} µs");
    }
    Ok(())
}
