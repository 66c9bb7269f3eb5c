//! Draws the Mandelbrot set with a kernel function, and times it beside the same function in a plain loop.
//!
//! Usage: `mandelbrot [PICTURE.png]`. `ND_DEVICE=cpu ND_THREADS=1` compares the two on one thread.

mod job;

use std::time::{Duration, Instant};

use job::Result;
use nd4rs::prelude::*;

const WIDTH: usize = 1800;
const HEIGHT: usize = 1500;
const LIMIT: u32 = 500;

/// Defines `escape_time` with some attributes, so that the kernel and the plain function are the same text.
macro_rules! escape_time {
    ($(#[$attribute:meta])? $name:ident) => {
        $(#[$attribute])?
        fn $name(cr: f32, ci: f32, limit: u32) -> u32 {
            let (mut r, mut i, mut n) = (0.0, 0.0, 0);
            while n < limit && r * r + i * i < 4.0 {
                (r, i, n) = (r * r - i * i + cr, 2.0 * r * i + ci, n + 1);
            }
            n
        }
    };
}

escape_time!(
    #[kernel]
    escape_time
);
escape_time!(plain_escape_time);

/// Red, green and blue: black inside the set, and from blue through white to amber on the way there.
#[kernel]
fn colour(steps: u32, limit: u32) -> [u8; 3] {
    const PHASES: [f32; 3] = [0.0, 0.5, 1.2];
    let mut colour = [0; 3];
    if steps < limit {
        for channel in 0..3 {
            colour[channel] = (127.5 - 127.5 * ((steps as f32).sqrt() * 0.55 - 0.6 + PHASES[channel]).cos()) as u8;
        }
    }
    colour
}

/// The result of `job`, and the least time that it took in three runs.
fn timed<T>(mut job: impl FnMut() -> nd4rs::Result<T>) -> Result<(T, Duration)> {
    let mut run = || {
        let start = Instant::now();
        job().map(|result| (result, start.elapsed()))
    };
    let runs = [run()?, run()?, run()?];
    Ok(runs.into_iter().min_by_key(|run| run.1).expect("there are runs"))
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).unwrap_or_else(|| "mandelbrot.png".into());
    let device = nd4rs::default_device()?;
    let columns = NDArray::linspace(-2.2f32, 0.8, WIDTH, &device)?;
    let rows = NDArray::linspace(1.25f32, -1.25, HEIGHT, &device)?.insert_axis(1)?;

    let (steps, kernel_time) = timed(|| {
        let steps = escape_time::map((&columns, &rows, LIMIT))?;
        device.synchronize().map(|()| steps)
    })?;
    let (xs, ys) = (columns.to_vec()?, rows.to_vec()?);
    let (plain, plain_time) = timed(|| {
        Ok(ys.iter().flat_map(|&y| xs.iter().map(move |&x| plain_escape_time(x, y, LIMIT))).collect::<Vec<u32>>())
    })?;
    if steps.to_vec()? != plain {
        return Err("the kernel and the plain loop disagree".into());
    }

    job::draw(&path, &colour::map((&steps, LIMIT))?)?;
    let ratio = plain_time.as_secs_f64() / kernel_time.as_secs_f64();
    println!("{kernel_time:.2?} on {device}, {ratio:.1} times as fast as {plain_time:.2?} in a plain loop");
    Ok(())
}
