//! What the examples of whole jobs share: their command line, their progress bar and their timing.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use nd4rs::prelude::*;
use nd4rs::{Batch, Element};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A folder with a job's inputs as `in_NAME.npy`, which gets its outputs as `out_NAME.npy`.
pub struct Folder(PathBuf);

impl Folder {
    /// The one that `--data FOLDER` names, if any.
    pub fn from_arguments() -> Result<Option<Self>> {
        match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [flag, path] if flag == "--data" => Ok(Some(Self(path.into()))),
            _ => Err("give no arguments, or --data FOLDER".into()),
        }
    }

    pub fn load<T: Element>(&self, name: &str, device: &Device) -> nd4rs::Result<NDArray<T>> {
        nd4rs::io::load(self.0.join(format!("in_{name}.npy")), device)
    }

    pub fn save<T: Element>(&self, name: &str, array: &View<'_, T>) -> nd4rs::Result<()> {
        nd4rs::io::save(self.0.join(format!("out_{name}.npy")), array)
    }
}

/// Runs a job, and prints the seconds of its first run and the median of up to 20 more as JSON.
pub fn timed<R>(device: &Device, job: impl Fn() -> nd4rs::Result<R>) -> Result<R> {
    let run = || -> Result<(R, f64)> {
        device.synchronize()?;
        let start = Instant::now();
        let result = job()?;
        device.synchronize()?;
        Ok((result, start.elapsed().as_secs_f64()))
    };
    let ((result, first), mut times) = (run()?, Vec::new());
    while times.len() < 20 && times.iter().sum::<f64>() < 3.0 {
        times.push(run()?.1);
    }
    times.sort_by(f64::total_cmp);
    println!("{}", serde_json::json!({"first": first, "steady": times[times.len() / 2]}));
    Ok(result)
}

/// A batch on one device that draws a progress bar.
pub fn batch_with_bar(device: &Device) -> Result<Batch<'static>> {
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}")?);
    Ok(Batch::on([device]).progress(move |done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        ControlFlow::Continue(())
    }))
}

/// Prints how many fits have converged, and how near they are to the truth.
pub fn report(fits: &nd4rs::sci::fit::Fits<f32>, truth: &NDArray<f32>, names: &[&str], start: Instant) -> Result<()> {
    let (converged, count) = (fits.converged().sum(..).item()?, truth.shape()[0]);
    println!("{converged} of {count} fits converged in {:.2?} on {}", start.elapsed(), truth.device());
    let iterations = fits.iterations.cast::<f32>();
    println!("iterations: {:.1} on average, {} at most", iterations.mean(..).item()?, iterations.max(..).item()?);
    let errors = (&fits.parameters / truth - 1.0).abs().median(0)?;
    for (name, error) in names.iter().zip(errors.to_vec()?) {
        println!("{name:>9}: median error {:.2}%", 100.0 * error);
    }
    Ok(())
}
