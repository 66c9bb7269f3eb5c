//! Fits the IVIM model of diffusion MRI to each of many voxels: a bounded maximum likelihood under Rician noise, by
//! Nelder-Mead.
//!
//! Usage: `rician_fit [--data FOLDER]`. Without a folder it makes its own voxels. With one it reads `in_data.npy`,
//! prints its times, and writes `out_params.npy` and `out_converged.npy`.

mod job;

use std::time::Instant;

use job::{Folder, Result};
use nd4rs::prelude::*;
use nd4rs::random::Generator;
use nd4rs::sci::fit::Fit;
use nd4rs::sci::special::log_bessel_i0e;

const VOXELS: usize = 250_000;
const NAMES: [&str; 4] = ["s0", "f", "d", "d*"];
const B_VALUES: [f32; 16] = [0., 10., 20., 30., 40., 60., 80., 100., 150., 200., 300., 400., 500., 600., 800., 1000.];
const SIGMA: f32 = 0.02;
const START: [f32; 4] = [1.0, 0.15, 1e-3, 0.02];

#[kernel]
fn signal(b: f32, p: &[f32; 4]) -> f32 {
    p[0] * (p[1] * (-b * p[3]).exp() + (1.0 - p[1]) * (-b * p[2]).exp())
}

/// The negative log-likelihood of a measurement, less the terms that do not depend on the parameters.
#[kernel]
fn surprise(b: f32, measured: f32, p: [f32; 4]) -> f32 {
    const PRECISION: f32 = 1.0 / (SIGMA * SIGMA);
    let expected = signal(b, &p);
    0.5 * PRECISION * (measured - expected).powi(2) - log_bessel_i0e(PRECISION * measured * expected)
}

fn main() -> Result<()> {
    let device = nd4rs::default_device()?;
    let b = NDArray::from_nested(&B_VALUES, &device)?;
    let fit = |voxels: &NDArray<f32>| {
        Fit::loss(surprise::KERNEL, &b, voxels)
            .bounds([0.5, 0.0, 1e-4, 5e-3], [1.5, 0.5, 4e-3, 0.1])
            .cost_tolerance(2e-5)
            .step_tolerance(1e-3)
            .classic_simplex()
    };

    if let Some(folder) = Folder::from_arguments()? {
        let voxels = folder.load("data", &device)?;
        let (fits, converged) = job::timed(&device, || {
            fit(&voxels).nelder_mead(START).map(|fits| (fits.parameters.clone(), fits.converged()))
        })?;
        folder.save("params", &fits)?;
        return Ok(folder.save("converged", &converged)?);
    }

    let mut random = Generator::new(0, &device);
    let low = NDArray::from_nested(&[0.8f32, 0.05, 5e-4, 0.01], &device)?;
    let high = NDArray::from_nested(&[1.2f32, 0.35, 2.5e-3, 0.06], &device)?;
    let truth = random.uniform_in([VOXELS, 4], &low, &high)?;
    let real = signal::map((&b, truth.insert_axis(1)?))? + random.normal([VOXELS, 16], 0.0, SIGMA)?;
    let voxels = real.hypot(&random.normal([VOXELS, 16], 0.0, SIGMA)?);

    let began = Instant::now();
    let fits = fit(&voxels).batch(job::batch_with_bar(&device)?).nelder_mead(START)?;
    job::report(&fits, &truth, &NAMES, began)
}
