#![doc = include_str!("../README.md")]

pub use nd_core::*;
#[cfg(feature = "cpu")]
pub use nd_cpu as cpu;
pub use nd_io as io;
pub use nd_macros::facade_kernel as kernel;
pub use nd_sci as sci;

/// Steps that are recorded once and run many times. `docs/plans.md` is the guide.
pub mod plan {
    pub use nd_core::plan::*;
    pub use nd_macros::FacadeState as State;
}

/// The CUDA backend.
#[cfg(feature = "cuda")]
pub mod cuda {
    #[cfg(feature = "cudarc")]
    pub use nd_cuda::interop;
    pub use nd_cuda::{Cuda, DeviceInfo, devices, source};

    /// GPU number `ordinal`, opened on first use and kept for the life of the process. A kernel that it cannot compile
    /// runs on the device `cpu`, if that is built in.
    ///
    /// # Errors
    /// If there is no driver or no such GPU, or if either is too old.
    pub fn device(ordinal: usize) -> crate::Result<crate::Device> {
        let device = nd_cuda::device(ordinal)?;
        if let Ok(cpu) = crate::device("cpu") {
            device.fall_back_on(&cpu);
        }
        Ok(device)
    }
}

/// The examples of the manual, as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/arrays.md")]
#[doc = include_str!("../docs/ops.md")]
#[doc = include_str!("../docs/toolkit.md")]
#[doc = include_str!("../docs/linalg.md")]
#[doc = include_str!("../docs/kernels.md")]
#[doc = include_str!("../docs/special.md")]
#[doc = include_str!("../docs/fitting.md")]
#[doc = include_str!("../docs/plans.md")]
#[doc = include_str!("../docs/sparse.md")]
#[doc = include_str!("../docs/profiling.md")]
#[doc = include_str!("../docs/random.md")]
#[doc = include_str!("../docs/devices.md")]
#[doc = include_str!("../docs/files.md")]
#[doc = include_str!("../docs/architecture.md")]
struct Manual;

/// The array types, the op traits and their opcodes.
pub mod prelude {
    pub use nd_core::ops::{
        AnyOp, Broadcast, BroadcastOp, IndexReduce, IndexReduceOp, Pairwise, PairwiseOp, Reduce, Reduce3, Reduce3Op,
        ReduceOp, Scalar, ScalarOp, Transform, TransformOp,
    };
    pub use nd_core::{
        AtomicMax, AtomicMin, AtomicSum, DType, Device, DynArray, DynView, Ellipsis, Evaluate, Float, KernelFunction,
        Lazy, NDArray, NewAxis, Order, Real, Tensor, View, ViewMut, bf16, f16, keepdims, s, scratch,
    };
    pub use nd_macros::facade_kernel as kernel;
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
