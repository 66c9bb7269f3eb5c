//! NVIDIA's libraries, each loaded on first use. A device has one handle of each, which works in its stream.

use std::sync::{Mutex, MutexGuard, OnceLock};

use cudarc::cublas::sys as blas;
#[cfg(feature = "linalg")]
use cudarc::cusolver::sys as solver;
use nd_core::backend::Backend;
use nd_core::{Error, ErrorKind, Result, bail};

use crate::Cuda;
use crate::driver::{While, lock};

/// A library's handle, as a pointer type.
pub(crate) trait Open: Sized {
    /// Needs the device's context to be bound.
    fn open(cuda: &Cuda) -> Result<Self>;
}

/// The first outcome of opening it lasts, so that a call gives the same bits each time.
pub(crate) struct Library<H>(OnceLock<Result<Mutex<H>>>);

// SAFETY: a handle may be used from any thread, by one at a time.
unsafe impl<H: Open> Send for Library<H> {}
// SAFETY: as above.
unsafe impl<H: Open> Sync for Library<H> {}

impl<H> Default for Library<H> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<H: Open> Library<H> {
    pub fn turned_off(reason: Error) -> Self {
        Self(OnceLock::from(Err(reason)))
    }

    /// The handle, with the context bound. Callers take turns, since they share its workspace.
    pub fn lock(&self, cuda: &Cuda) -> Result<MutexGuard<'_, H>> {
        cuda.context.bind()?;
        // A library allocates for itself, and may need what our cache holds.
        let open = || H::open(cuda).or_else(|_| cuda.trim().and_then(|()| H::open(cuda))).map(Mutex::new);
        self.0.get_or_init(open).as_ref().map(lock).map_err(Clone::clone)
    }
}

macro_rules! statuses {
    ($($(#[$condition:meta])* $name:literal $Status:ty: $success:ident $full:ident,)*) => {$(
        $(#[$condition])*
        impl While<()> for $Status {
            fn while_(self, doing: &str) -> Result<()> {
                let kind = match self {
                    Self::$success => return Ok(()),
                    Self::$full => ErrorKind::OutOfMemory,
                    _ => ErrorKind::Backend,
                };
                Err(Error::new(kind, format!("{} failed while {doing}: {self:?}", $name)))
            }
        }
    )*};
}

statuses! {
    "cuBLAS" blas::cublasStatus_t: CUBLAS_STATUS_SUCCESS CUBLAS_STATUS_ALLOC_FAILED,
    #[cfg(feature = "linalg")]
    "cuSOLVER" solver::cusolverStatus_t: CUSOLVER_STATUS_SUCCESS CUSOLVER_STATUS_ALLOC_FAILED,
}

fn require(is_present: bool, name: &str) -> Result<()> {
    if !is_present {
        let file = name.to_lowercase();
        bail!(
            Unsupported,
            "{name} was not found: install the CUDA toolkit or `pip install nvidia-{file}`, \
             and put lib{file} on the library path"
        );
    }
    Ok(())
}

impl Open for blas::cublasHandle_t {
    fn open(cuda: &Cuda) -> Result<Self> {
        let (mut handle, mut version) = (std::ptr::null_mut(), 0);
        // SAFETY: the library is called only if it loads, with a handle that it has made and a stream that lasts.
        unsafe {
            require(blas::is_culib_present(), "cuBLAS")?;
            blas::cublasCreate_v2(&mut handle).while_("starting")?;
            blas::cublasGetVersion_v2(handle, &mut version).while_("starting")?;
            // Older ones number the compute types differently.
            require(version >= 11_000, "cuBLAS")?;
            blas::cublasSetStream_v2(handle, cuda.context.stream().cast()).while_("starting")?;
            // Otherwise this is the default mode, which has no TF32.
            let mode = blas::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
            blas::cublasSetMathMode(handle, mode).while_("starting")?;
        }
        Ok(handle)
    }
}

#[cfg(feature = "linalg")]
impl Open for solver::cusolverDnHandle_t {
    fn open(cuda: &Cuda) -> Result<Self> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: the library is called only if it loads, with a handle that it has made and a stream that lasts.
        unsafe {
            require(solver::is_culib_present(), "cuSOLVER")?;
            solver::cusolverDnCreate(&mut handle).while_("starting")?;
            solver::cusolverDnSetStream(handle, cuda.context.stream().cast()).while_("starting")?;
        }
        Ok(handle)
    }
}
