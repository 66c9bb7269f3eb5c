//! Lets heat spread over a plate with a fixed border, until little changes any more.
//!
//! Usage: `heat [--data FOLDER]`. Without a folder it makes its own plate, and draws `heat.png`. With one it reads
//! `in_u.npy`, prints its times, and writes `out_u.npy` and `out_steps.npy`.

mod job;

use std::time::Instant;

use job::{Folder, Result};
use nd4rs::plan::{Plan, State};
use nd4rs::prelude::*;
use nd4rs::random::Generator;

const SIDE: usize = 768;
const ALPHA: f32 = 3.0 / 16.0;
const TOLERANCE: f32 = 5e-5;
const CHECK_EVERY: u64 = 100;
const MOST_STEPS: u64 = 20_000;

/// The temperatures now and one step ago.
#[derive(Clone, State)]
struct Plate {
    u: NDArray<f32>,
    before: NDArray<f32>,
}

impl Plate {
    fn new(u: &NDArray<f32>) -> Self {
        Self { u: u.clone(), before: u.clone() }
    }

    fn step(&mut self) -> nd4rs::Result<()> {
        std::mem::swap(&mut self.u, &mut self.before);
        let u = &self.before;
        let (above, below) = (u.slice(s![..-2, 1..-1]), u.slice(s![2.., 1..-1]));
        let (left, right) = (u.slice(s![1..-1, ..-2]), u.slice(s![1..-1, 2..]));
        let next = diffuse::lazy((u.slice(s![1..-1, 1..-1]), above, below, left, right))?;
        next.eval_into(self.u.slice_mut(s![1..-1, 1..-1]))
    }

    fn has_settled(&self) -> nd4rs::Result<bool> {
        Ok((self.u.lazy() - &self.before).norm_max(..).eval()?.item()? < TOLERANCE)
    }
}

#[kernel]
fn diffuse(own: f32, above: f32, below: f32, left: f32, right: f32) -> f32 {
    (1.0 - 4.0 * ALPHA) * own + ALPHA * (above + below + left + right)
}

/// From black through red and yellow to white.
#[kernel]
fn glow(u: f32) -> [u8; 3] {
    [(765.0 * u) as u8, (765.0 * u - 255.0) as u8, (765.0 * u - 510.0) as u8]
}

fn main() -> Result<()> {
    let device = nd4rs::default_device()?;
    if let Some(folder) = Folder::from_arguments()? {
        let start = Plate::new(&folder.load("u", &device)?);
        let mut plan = Plan::record(&start, |plate, _| plate.step())?;
        job::timed(&device, || {
            plan.restart(start.clone());
            plan.run_until(CHECK_EVERY, MOST_STEPS, Plate::has_settled)
        })?;
        folder.save("u", &plan.state().u)?;
        return Ok(folder.save("steps", &NDArray::full([], plan.steps() as i32, &device)?)?);
    }

    let mut u = NDArray::zeros([SIDE, SIDE], &device)?;
    u.slice_mut(s![1..-1, 1..-1]).assign(Generator::new(0, &device).uniform([SIDE - 2, SIDE - 2])?)?;
    u.slice_mut(s![0]).fill(1.0);

    let (began, bar) = (Instant::now(), job::bar(MOST_STEPS)?);
    let mut plan = Plan::record(&Plate::new(&u), |plate, _| plate.step())?;
    plan.run_until(CHECK_EVERY, MOST_STEPS, |plate| {
        bar.inc(CHECK_EVERY);
        plate.has_settled()
    })?;
    bar.finish_and_clear();
    println!("{} steps of {SIDE} × {SIDE} points in {:.2?} on {device}", plan.steps(), began.elapsed());
    job::draw("heat.png", &glow::map(&plan.state().u)?)
}
