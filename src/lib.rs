#![doc = include_str!("../README.md")]

pub use nd_core::*;
#[cfg(feature = "cpu")]
pub use nd_cpu as cpu;
#[cfg(feature = "cuda")]
pub use nd_cuda as cuda;
pub use nd_io as io;

/// The examples of the manual, as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/arrays.md")]
#[doc = include_str!("../docs/ops.md")]
#[doc = include_str!("../docs/devices.md")]
#[doc = include_str!("../docs/architecture.md")]
struct Manual;

/// The array types, the op traits and their opcodes.
pub mod prelude {
    pub use nd_core::ops::{
        AnyOp, Broadcast, BroadcastOp, IndexReduce, IndexReduceOp, Pairwise, PairwiseOp, Reduce, Reduce3, Reduce3Op,
        ReduceOp, Scalar, ScalarOp, Transform, TransformOp,
    };
    pub use nd_core::{
        DType, Device, DynArray, DynView, Ellipsis, NDArray, NewAxis, Order, View, ViewMut, bf16, f16, keepdims, s,
    };
}

/// The device that `ND_DEVICE` names, or else the first GPU if one is built in and present, or else the CPU.
///
/// # Errors
/// As [`device`].
pub fn default_device() -> Result<Device> {
    match std::env::var("ND_DEVICE") {
        Ok(name) if !name.is_empty() => device(&name).map_err(|error| error.during("ND_DEVICE")),
        _ => device("cuda").or_else(|_| device("cpu")),
    }
}

/// The device named `cpu`, `cuda`, or `cuda:N` for GPU number N. The same name always gives the same device.
///
/// # Errors
/// If there is no such device, or its backend is not built in.
pub fn device(name: &str) -> Result<Device> {
    let (backend, ordinal) = name.split_once(':').map_or((name, Ok(0)), |(backend, n)| (backend, n.parse::<usize>()));
    match (backend, ordinal) {
        #[cfg(feature = "cpu")]
        ("cpu", Ok(0)) => cpu::device(),
        #[cfg(feature = "cuda")]
        ("cuda", Ok(ordinal)) => cuda::device(ordinal),
        #[cfg(not(feature = "cpu"))]
        ("cpu", Ok(0)) => bail!(Device, "the CPU backend is not built in: turn on the feature `cpu` of nd4rs"),
        #[cfg(not(feature = "cuda"))]
        ("cuda", Ok(_)) => bail!(Device, "CUDA is not built in: turn on the feature `cuda` of nd4rs"),
        _ => bail!(Device, "no device is named {name:?}: use cpu, cuda or cuda:N"),
    }
}
