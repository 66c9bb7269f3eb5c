//! Times each way to run a computation of one's own, on the default device and at two sizes.
//!
//! `cargo bench --bench kernels [--features cuda] [-- FILTER]`. Each row also gives its first call, which on a GPU
//! includes compiling. A second run takes that from the disk cache.

use std::time::Instant;

use nd4rs::prelude::*;
use nd4rs::{FormulaText, Kernel, Result, args};

#[kernel]
fn model(x: f32, b1: f32, b2: f32) -> f32 {
    b1 * (1.0 - (-b2 * x).exp())
}

#[kernel]
fn halvings(mut x: f32) -> u32 {
    let mut count = 0;
    while x > 0.001 {
        (x, count) = (x * 0.5, count + 1);
    }
    count
}

#[kernel]
fn blur((i, j): (usize, usize), u: &Tensor<f32, 2>) -> f32 {
    if i == 0 || j == 0 || i + 1 == u.dim(0) || j + 1 == u.dim(1) {
        return u[[i, j]];
    }
    0.25 * (u[[i - 1, j]] + u[[i + 1, j]] + u[[i, j - 1]] + u[[i, j + 1]])
}

#[kernel]
fn gather(x: f32, table: &[f32]) -> f32 {
    table[(x * 1000.0) as usize]
}

#[kernel]
fn count(x: f32, bins: &AtomicSum<u32>) {
    bins.atomic_add((x * 256.0) as usize, 1);
}

#[kernel]
fn length(row: &[f32]) -> f32 {
    let mut sum = 0.0;
    for at in 0..row.len() {
        sum += row[at] * row[at];
    }
    sum.sqrt()
}

#[kernel]
fn running_sum(row: &[f32], sums: &mut [f32]) {
    let mut sum = 0.0;
    for at in 0..row.len() {
        sum += row[at];
        sums[at] = sum;
    }
}

#[kernel]
fn cross(a: [f32; 3], b: [f32; 3]) -> [f32; 3] {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

#[kernel]
fn larger(a: f32, b: f32) -> f32 {
    a.max(b)
}

/// The seconds of the first call, and the median of five batches of calls.
fn time(device: &Device, job: &mut dyn FnMut() -> Result<()>) -> Result<(f64, f64)> {
    let mut batch = |calls: usize| -> Result<f64> {
        let start = Instant::now();
        (0..calls).try_for_each(|_| job())?;
        device.synchronize().map(|()| start.elapsed().as_secs_f64() / calls as f64)
    };
    let (first, calls) = (batch(1)?, (0.01 / batch(2)?).ceil() as usize);
    let mut times = (0..5).map(|_| batch(calls)).collect::<Result<Vec<f64>>>()?;
    times.sort_by(f64::total_cmp);
    Ok((first, times[2]))
}

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let (device, mut rng) = (nd4rs::default_device()?, fastrand::Rng::with_seed(0));
    let text = Kernel::new(FormulaText::new("b1*(1-exp(-b2*x))").inputs(["x", "b1", "b2"]).program(DType::F32)?)?;
    let interpreted = |kernel: Result<Kernel>| Ok::<_, nd4rs::Error>(Kernel::new(kernel?.program().clone())?.launch());
    let (text, loops, stencil, rows) =
        (text.launch(), interpreted(halvings::kernel())?, interpreted(blur::kernel())?, interpreted(length::kernel())?);
    println!("{device}\n{:<28}{:>12}{:>14}{:>12}", "case", "elements", "first call ms", "µs");
    for side in [48, 4080] {
        let x = NDArray::from_fn([side, side], &device, |_| rng.f32())?;
        let (table, mut bins) =
            (NDArray::linspace(0.0f32, 1.0, 1000, &device)?, NDArray::<u32>::zeros([256], &device)?);
        let (short, triples, mut sums) =
            (x.reshape([-1, 24])?, x.reshape([-1, 3])?, NDArray::zeros([side * side / 24, 24], &device)?);
        let cases: [(&str, &mut dyn FnMut() -> Result<()>); 16] = [
            ("copy", &mut || x.scalar(ScalarOp::Add, 0.0).map(drop)),
            ("model, op by op", &mut || (1.0 - (&x * -0.5).exp()).scalar(ScalarOp::Mul, 240.0).map(drop)),
            ("model, lazy", &mut || (240.0 * (1.0 - (x.lazy() * -0.5).exp())).eval().map(drop)),
            ("model, #[kernel]", &mut || model::map((&x, 240.0, 0.5)).map(drop)),
            ("model, text", &mut || text.map(args![&x, 240.0, 0.5]).map(drop)),
            ("loop, #[kernel]", &mut || halvings::map(&x).map(drop)),
            ("loop, IR", &mut || loops.map(args![&x]).map(drop)),
            ("stencil, #[kernel]", &mut || blur::grid(x.shape(), &x).map(drop)),
            ("stencil, IR", &mut || stencil.grid(x.shape(), args![&x]).map(drop)),
            ("gather", &mut || gather::map((&x, &table)).map(drop)),
            ("histogram", &mut || count::map((&x, &mut bins))),
            ("rows of 24, #[kernel]", &mut || length::rows(&short).map(drop)),
            ("rows of 24, IR", &mut || rows.rows(args![&short]).map(drop)),
            ("rows of 24, written", &mut || running_sum::rows((&short, &mut sums))),
            ("vectors of 3", &mut || cross::map((&triples, [1.0, 2.0, 3.0])).map(drop)),
            ("reduction", &mut || larger::reduce(&x, f32::NEG_INFINITY, ..).map(drop)),
        ];
        for (name, job) in cases.into_iter().filter(|(name, _)| name.contains(&filter)) {
            let (first, steady) = time(&device, job)?;
            println!("{name:<28}{:>12}{:>14.1}{:>12.1}", x.len(), first * 1e3, steady * 1e6);
        }
    }
    Ok(())
}
