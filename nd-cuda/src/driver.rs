//! Thin wrappers of the driver's handles. None is ever destroyed, since devices live as long as the process.

use std::sync::OnceLock;

use cudarc::driver::{DriverError, result, sys};
pub(crate) use nd_core::backend::lock;
use nd_core::{Error, ErrorKind, Result, bail};

/// Turns a driver's result into ours.
pub(crate) trait While<T> {
    fn while_(self, doing: &str) -> Result<T>;
}

impl<T> While<T> for Result<T, DriverError> {
    #[inline]
    fn while_(self, doing: &str) -> Result<T> {
        self.map_err(|error| {
            let kind = if error.0 == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY {
                ErrorKind::OutOfMemory
            } else {
                ErrorKind::Backend
            };
            let text = error.error_string().map(|text| text.to_string_lossy()).unwrap_or_default();
            Error::new(kind, format!("CUDA failed while {doing}: {text} ({:?})", error.0))
        })
    }
}

/// Loads and starts the driver. Nothing else of the driver may be called before this has succeeded.
pub(crate) fn start() -> Result<()> {
    static STARTED: OnceLock<Result<()>> = OnceLock::new();
    let start = || {
        // SAFETY: this only tries to load the library.
        if !unsafe { sys::is_culib_present() } {
            bail!(Device, "CUDA is not available: no NVIDIA driver was found. Install one, or use the device cpu");
        }
        if let Err(error) = result::init().while_("starting") {
            bail!(Device, "CUDA is not available, so use the device cpu: {error}");
        }
        let mut version = 0;
        // SAFETY: it writes one integer.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result().while_("asking for its version")?;
        if version < 12_000 {
            bail!(
                Device,
                "the driver is for CUDA {}.{}: update it to one for 12.0 or later",
                version / 1000,
                version % 1000 / 10
            );
        }
        Ok(())
    };
    STARTED.get_or_init(start).clone()
}

/// A GPU's primary context, and our stream in it.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    context: sys::CUcontext,
    stream: sys::CUstream,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn open(ordinal: usize) -> Result<Self> {
        let open = || {
            // SAFETY: the device and the context have just come from the driver.
            unsafe {
                let context = result::primary_ctx::retain(result::device::get(ordinal as i32)?)?;
                result::ctx::set_current(context)?;
                Ok(Self { context, stream: result::stream::create(result::stream::StreamKind::NonBlocking)? })
            }
        };
        open().while_("creating a context")
    }

    pub fn handle(self) -> sys::CUcontext {
        self.context
    }

    pub fn stream(self) -> sys::CUstream {
        self.stream
    }

    /// Makes this the thread's context, as every call that follows needs. Other code may have changed it.
    #[inline]
    pub fn bind(self) -> Result<()> {
        if result::ctx::get_current() == Ok(Some(self.context)) {
            return Ok(());
        }
        // SAFETY: the context is never released.
        unsafe { result::ctx::set_current(self.context) }.while_("binding its context")
    }

    pub fn synchronize(self) -> Result<()> {
        self.bind()?;
        // SAFETY: the stream is never destroyed.
        unsafe { result::stream::synchronize(self.stream) }.while_("waiting for the GPU")
    }

    /// Zeroes memory, in the stream's order.
    ///
    /// # Safety
    /// The bytes lie in a live allocation.
    pub unsafe fn clear(self, address: sys::CUdeviceptr, bytes: usize) -> Result<()> {
        self.bind()?;
        // SAFETY: as the caller promises.
        unsafe { result::memset_d8_async(address, 0, bytes, self.stream) }.while_("clearing memory")
    }

    /// Page-locked host memory that the GPU can reach at the same address.
    pub fn allocate_pinned(self, bytes: usize) -> Result<Pinned> {
        self.bind()?;
        // SAFETY: the flag is one of that call's.
        let start = unsafe { result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP) };
        Ok(Pinned(start.while_("pinning host memory")?.cast()))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Pinned(pub *mut u8);

// SAFETY: it is plain memory, and each user orders its accesses with an event.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

/// A point in the stream. One that has not been recorded counts as passed.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    event: sys::CUevent,
    context: Context,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    pub fn new(context: Context) -> Result<Self> {
        context.bind()?;
        let event = result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING).while_("creating an event")?;
        Ok(Self { event, context })
    }

    pub fn record(self) -> Result<()> {
        self.context.bind()?;
        // SAFETY: the event and the stream are of one context, and live.
        unsafe { result::event::record(self.event, self.context.stream) }.while_("recording an event")
    }

    pub fn has_passed(self) -> bool {
        // SAFETY: the event is live.
        self.context.bind().is_ok() && unsafe { result::event::query(self.event) }.is_ok()
    }

    pub fn wait(self) -> Result<()> {
        self.context.bind()?;
        // SAFETY: the event is live.
        unsafe { result::event::synchronize(self.event) }.while_("waiting for the GPU")
    }
}
