//! Clusters points by Lloyd's algorithm.
//!
//! Usage: `kmeans [--data FOLDER]`. Without a folder it makes its own points. With one it reads `in_x.npy` and
//! `in_start.npy`, prints its times, and writes `out_centres.npy` and `out_labels.npy`.

mod job;

use std::time::Instant;

use job::{Folder, Result};
use nd4rs::prelude::*;
use nd4rs::random::Generator;

const ITERATIONS: usize = 20;
const POINTS: usize = 1 << 18;
const CLUSTERS: usize = 64;
const FEATURES: usize = 32;

/// Labels each point by its nearest centre, and moves the centres to the means of their points.
fn iterate(x: &NDArray<f32>, centres: &mut NDArray<f32>) -> nd4rs::Result<NDArray<i64>> {
    // The nearest centre c has the highest x·c − |c|²/2.
    let offsets = ((centres.lazy() * &*centres).sum(1) * -0.5).eval()?;
    let (labels, _) = x.best_match(centres, &offsets)?;
    let sums = NDArray::zeros(centres.shape(), x.device())?.scatter_add(&labels, x, 0)?;
    let counts = NDArray::<i64>::zeros([offsets.len(), 1], x.device())?.scatter_add(&labels, 1, 0)?.lazy();
    *centres = counts.greater(0).select(sums.lazy() / counts.cast::<f32>(), &*centres)?.eval()?;
    Ok(labels)
}

/// The centres and the labels.
fn cluster(x: &NDArray<f32>, start: &NDArray<f32>) -> nd4rs::Result<(NDArray<f32>, NDArray<i64>)> {
    let mut centres = start.clone();
    for _ in 1..ITERATIONS {
        _ = iterate(x, &mut centres)?;
    }
    iterate(x, &mut centres).map(|labels| (centres, labels))
}

fn main() -> Result<()> {
    let device = nd4rs::default_device()?;
    if let Some(folder) = Folder::from_arguments()? {
        let [x, start] = folder.load_all(["x", "start"], &device)?;
        let (centres, labels) = job::timed(&device, || cluster(&x, &start))?;
        folder.save("centres", &centres)?;
        return Ok(folder.save("labels", &labels.cast::<i32>())?);
    }

    let mut random = Generator::new(0, &device);
    let blobs = random.standard_normal::<f32>([CLUSTERS, FEATURES])?;
    let x =
        blobs.take(&random.integers([POINTS], 0..CLUSTERS as i64)?, 0)? + random.standard_normal([POINTS, FEATURES])?;

    let began = Instant::now();
    let (centres, labels) = cluster(&x, &x.slice(s![..CLUSTERS]))?;
    let (sizes, time) = (labels.bincount(CLUSTERS)?, began.elapsed());
    let gaps = x.lazy() - centres.take(&labels, 0)?;
    println!("{POINTS} points in {CLUSTERS} clusters, after {ITERATIONS} iterations in {time:.2?} on {device}");
    println!("the clusters have {} to {} points", sizes.min(..).item()?, sizes.max(..).item()?);
    println!("the mean squared distance to a centre is {:.3}", (&gaps * &gaps).sum(1).mean(..).eval()?.item()?);
    Ok(())
}
