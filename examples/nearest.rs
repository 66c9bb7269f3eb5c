//! Finds each row's nearest other row by cosine similarity, after standardising the columns.
//!
//! Usage: `nearest [FILE.npy [OUT.npy]]`. Without a file it makes a matrix. `OUT.npy` gets each row's neighbour.

use std::process::ExitCode;
use std::time::Instant;

use nd4rs::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// How many similarities exist at a time, which bounds the memory.
const BLOCK_ELEMENTS: usize = 48 << 20;
const ROWS_SHOWN: usize = 5;

fn generate(device: &Device) -> nd4rs::Result<DynArray> {
    let mut rng = fastrand::Rng::with_seed(0);
    Ok(NDArray::from_fn([20_000, 64], device, |_| rng.f32())?.erase())
}

/// Rows of length 1, whose dot products are the cosines between the standardised rows.
///
/// A constant column becomes zeros, and so does a row at the mean of every column.
fn directions<T: nd4rs::Float>(x: &NDArray<T>) -> Result<NDArray<T>> {
    if !x.is_finite().all(..).item()? {
        return Err("the matrix has NaN or infinite elements: fill or drop those rows first".into());
    }
    let divide = |values: NDArray<T>, size: NDArray<T>| size.greater(T::default()).select(values / &size, T::default());
    let z = divide(x - x.mean(0), x.std(0, 0))?;
    let lengths = z.norm2(keepdims(1));
    Ok(divide(z, lengths)?)
}

/// Each row's nearest other row, and their similarity.
fn nearest(rows: &NDArray<f32>) -> Result<(NDArray<i64>, NDArray<f32>)> {
    let (count, device) = (rows.shape()[0], rows.device());
    let (mut neighbours, mut similarities) = (NDArray::zeros([count], device)?, NDArray::zeros([count], device)?);
    let block = (BLOCK_ELEMENTS / count).max(1);
    for start in (0..count).step_by(block) {
        let part = s![start..start + block];
        let mut cosines = rows.slice(part).all_pairs(Reduce3Op::Dot, rows)?;
        cosines.slice_mut(s![.., start..]).diagonal()?.fill(f32::NEG_INFINITY);
        cosines.write_into(neighbours.slice_mut(part)).imax(1);
        cosines.write_into(similarities.slice_mut(part)).max(1);
    }
    Ok((neighbours, similarities))
}

fn run() -> Result<()> {
    let paths: Vec<_> = std::env::args_os().skip(1).collect();
    if paths.len() > 2 {
        return Err("usage: nearest [FILE.npy [OUT.npy]]".into());
    }
    let device = nd4rs::default_device()?;
    let x = paths.first().map_or_else(|| generate(&device), |path| nd4rs::io::load_dyn(path, &device))?;
    let &[count @ (2..), columns @ (1..)] = x.shape() else {
        return Err(
            format!("the shape {:?} is not that of a matrix with at least two rows and a column", x.shape()).into()
        );
    };
    println!("device: {device}\nmatrix: {count} x {columns} of {}", x.dtype());

    let start = Instant::now();
    // Data that f32 cannot hold is standardised before it is rounded.
    let fits_f32 = x.dtype().size() < 4 || x.dtype() == DType::F32;
    let rows = if fits_f32 { directions(&x.cast::<f32>())? } else { directions(&x.cast::<f64>())?.cast() };
    let (neighbours, similarities) = nearest(&rows)?;
    let (indices, cosines) = (neighbours.to_vec()?, similarities.to_vec()?);
    let elapsed = start.elapsed();

    for row in 0..count.min(ROWS_SHOWN) {
        println!("row {row}: nearest is row {} at {:.6}", indices[row], cosines[row]);
    }
    let closest = similarities.imax(..).item()? as usize;
    println!("closest pair: rows {closest} and {} at {:.6}", indices[closest], cosines[closest]);
    println!("mean similarity: {:.6}\ntime: {elapsed:.1?}", similarities.mean(..).item()?);
    Ok(paths.get(1).map_or(Ok(()), |path| nd4rs::io::save(path, &neighbours))?)
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
