//! Fits a Gaussian spot to each of a million images of 5 × 5 pixels, by Levenberg-Marquardt.
//!
//! Usage: `gauss_fit [--data FOLDER]`. Without a folder it makes its own images. With one it reads `in_data.npy` and
//! `in_start.npy`, prints its times, and writes `out_params.npy` and `out_converged.npy`.

mod job;

use std::time::Instant;

use job::{Folder, Result};
use nd4rs::prelude::*;
use nd4rs::random::Generator;
use nd4rs::sci::fit::Fit;

const IMAGES: usize = 1_000_000;
const NAMES: [&str; 5] = ["amplitude", "x", "y", "width", "offset"];

#[kernel]
fn spot((x, y): (f32, f32), p: [f32; 5]) -> f32 {
    let (dx, dy) = (x - p[1], y - p[2]);
    p[0] * ((dx * dx + dy * dy) * (-0.5 / (p[3] * p[3]))).exp() + p[4]
}

fn main() -> Result<()> {
    let device = nd4rs::default_device()?;
    let pixels = NDArray::from_fn([25, 2], &device, |at| [at[0] % 5, at[0] / 5][at[1]] as f32)?;
    let fit = |images: &NDArray<f32>| Fit::model(spot::KERNEL, &pixels, images).cost_tolerance(5e-5).max_iterations(21);

    if let Some(folder) = Folder::from_arguments()? {
        let (images, start) = (folder.load("data", &device)?, folder.load("start", &device)?);
        let (fits, converged) = job::timed(&device, || {
            fit(&images).levenberg_marquardt(&start).map(|fits| (fits.parameters.clone(), fits.converged()))
        })?;
        folder.save("params", &fits)?;
        return Ok(folder.save("converged", &converged)?);
    }

    let mut random = Generator::new(0, &device);
    let low = NDArray::from_nested(&[400.0f32, 1.5, 1.5, 0.9, 8.0], &device)?;
    let high = NDArray::from_nested(&[600.0f32, 2.5, 2.5, 1.1, 12.0], &device)?;
    let truth = random.uniform_in([IMAGES, 5], &low, &high)?;
    let clean = spot::map(((pixels.slice(s![.., 0]), pixels.slice(s![.., 1])), truth.insert_axis(1)?))?;
    let images = clean + random.normal([IMAGES, 25], 0.0, 10.0)?;
    let start = &truth * random.uniform_in([IMAGES, 5], 0.8, 1.2)?;

    let began = Instant::now();
    let fits = fit(&images).batch(job::batch_with_bar(&device)?).levenberg_marquardt(&start)?;
    job::report(&fits, &truth, &NAMES, began)
}
