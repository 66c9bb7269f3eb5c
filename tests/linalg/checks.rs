//! Random matrices, and comparisons of factors.

use fastrand::Rng;
use nd4rs::prelude::*;

use crate::support::{Data, Layout, assert_same, cpu, sampler};

/// Elements between −1 and 1, in any layout that repeats none.
pub fn matrices(rng: &mut Rng, dtype: DType, shape: &[usize], device: &Device) -> DynArray {
    let layout = rng.choice([Layout::Dense, Layout::Offset, Layout::Transposed, Layout::Stepped, Layout::Reversed]);
    let centred = |x: &DynArray| (x.cast::<f64>() * 2.0 - 2.0).cast_to(dtype).unwrap();
    layout.unwrap().sample(rng, dtype, shape, Data::Tame).map(centred).on(device)
}

/// The elements as f64 on the CPU.
pub fn wide(x: &DynArray) -> NDArray<f64> {
    x.to_device(&cpu()).unwrap().cast()
}

pub fn transposed(x: &NDArray<f64>) -> NDArray<f64> {
    let mut axes: Vec<usize> = (0..x.rank()).collect();
    axes.swap(x.rank() - 2, x.rank() - 1);
    x.permute(axes).unwrap()
}

pub fn product(x: &NDArray<f64>, y: &NDArray<f64>) -> NDArray<f64> {
    x.matmul(y).unwrap()
}

/// What a backward stable method may lose on the tests' matrices.
pub fn tolerance(dtype: DType) -> f64 {
    if dtype == DType::F32 { 2e-4 } else { 4e-13 }
}

#[track_caller]
pub fn assert_identity(x: &NDArray<f64>, tolerance: f64, label: &str) {
    let identity = NDArray::eye(x.shape()[x.rank() - 1], &cpu()).unwrap();
    assert_same(x, &identity.broadcast_to(x.shape()).unwrap(), tolerance, label);
}

/// Calls `check` with random batches of `[m, n]` matrices of each dtype, and a label.
pub fn for_shapes(device: &Device, shapes: &[[usize; 2]], mut check: impl FnMut(&mut Rng, &DynArray, &str)) {
    let (rng, mut is_sampled) = (&mut Rng::with_seed(7), sampler());
    for (shape, dtype) in shapes.iter().flat_map(|shape| [(shape, DType::F32), (shape, DType::F64)]) {
        let batches: &[&[usize]] = if shape[0] * shape[1] > 2000 { &[&[], &[2]] } else { &[&[], &[2, 3], &[0]] };
        for batch in batches.iter().filter(|_| is_sampled()) {
            let a = matrices(rng, dtype, &[batch, &shape[..]].concat(), device);
            check(rng, &a, &format!("{dtype} {:?} with strides {:?}", a.shape(), a.strides()));
        }
    }
}
