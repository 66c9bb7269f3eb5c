//! Timing by the GPU's own clock.

use std::any::Any;
use std::ffi::c_void;
use std::sync::OnceLock;
use std::time::Duration;

use cudarc::driver::{result, sys};
use nd_core::backend::Stamp;
use nd_core::{Result, bail};

use crate::driver::{Context, While};

/// An event that has been recorded.
pub(crate) struct TimedEvent(sys::CUevent, Context);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for TimedEvent {}

type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;

/// The timer of CUDA 12.0, which later drivers keep. cudarc names only that of 12.8.
fn timer() -> Result<Elapsed> {
    static TIMER: OnceLock<Result<Elapsed>> = OnceLock::new();
    let find = || {
        let mut address = std::ptr::null_mut();
        // SAFETY: it writes one pointer, which is null or that function.
        unsafe {
            sys::cuGetProcAddress_v2(c"cuEventElapsedTime".as_ptr(), &mut address, 12_000, 0, std::ptr::null_mut())
                .result()
                .while_("looking for its timer")?;
            if address.is_null() {
                bail!(Backend, "the driver has no timer for events");
            }
            Ok(std::mem::transmute::<*mut c_void, Elapsed>(address))
        }
    };
    TIMER.get_or_init(find).clone()
}

impl TimedEvent {
    pub fn now(context: Context) -> Result<Self> {
        context.bind()?;
        let own =
            Self(result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT).while_("creating an event")?, context);
        // SAFETY: the event and the stream are of one context, and live.
        unsafe { result::event::record(own.0, context.stream()) }.while_("recording an event").map(|()| own)
    }
}

impl Stamp for TimedEvent {
    fn since(&self, earlier: &dyn Stamp) -> Result<Duration> {
        let (earlier, mut milliseconds) =
            ((earlier as &dyn Any).downcast_ref::<Self>().expect("it is of the same device"), 0.0);
        self.1.bind()?;
        // SAFETY: both events are live.
        unsafe {
            result::event::synchronize(self.0).while_("waiting for the GPU")?;
            timer()?(&mut milliseconds, earlier.0, self.0).result().while_("reading its timer")?;
        }
        Ok(Duration::from_secs_f64(f64::from(milliseconds).max(0.0) / 1e3))
    }
}

impl Drop for TimedEvent {
    fn drop(&mut self) {
        // SAFETY: it is live, and the driver keeps one that is queued until it has passed.
        _ = self.1.bind().map(|()| unsafe { result::event::destroy(self.0) });
    }
}
