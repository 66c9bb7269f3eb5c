//! What the examples of whole jobs share: their command line, their progress bar, their timing and their pictures.

#![allow(dead_code, reason = "each example uses a part")]

use std::fs::File;
use std::io::BufWriter;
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

    pub fn load_all<T: Element, const N: usize>(&self, names: [&str; N], device: &Device) -> Result<[NDArray<T>; N]> {
        let arrays = names.iter().map(|name| self.load(name, device)).collect::<nd4rs::Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|at| arrays[at].clone()))
    }

    pub fn save<T: Element>(&self, name: &str, array: &View<'_, T>) -> nd4rs::Result<()> {
        nd4rs::io::save(self.0.join(format!("out_{name}.npy")), array)
    }
}

/// Runs a job, and prints the seconds of its first run and the median of up to 20 more as JSON.
pub fn timed<R>(device: &Device, mut job: impl FnMut() -> nd4rs::Result<R>) -> Result<R> {
    let mut run = || -> Result<(R, f64)> {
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

pub fn bar(len: u64) -> Result<ProgressBar> {
    Ok(ProgressBar::new(len).with_style(ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}")?))
}

/// Writes red, green and blue of the shape `[height, width, 3]` as a PNG file.
pub fn draw(path: &str, pixels: &NDArray<u8>) -> Result<()> {
    let file = File::create(path).map_err(|error| format!("{path}: {error}"))?;
    let mut encoder = png::Encoder::new(BufWriter::new(file), pixels.shape()[1] as u32, pixels.shape()[0] as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels.to_host()?)?;
    writer.finish()?;
    println!("wrote {path}");
    Ok(())
}

/// A batch on one device that draws a progress bar.
pub fn batch_with_bar(device: &Device) -> Result<Batch<'static>> {
    let bar = bar(0)?;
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
