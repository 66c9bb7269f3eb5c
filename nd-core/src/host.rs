//! Work that only the host can do, on arrays of any device.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use crate::array::reserve;
use crate::eval::Raw;
use crate::lock::lock;
use crate::plan::{Action, HostFunction, record};
use crate::watch::Operation;
use crate::{Device, Element, NDArray, Result, View, bail};

/// What a device does about round trips through the host.
pub(crate) struct RoundTrips {
    host: OnceLock<Device>,
    is_strict: AtomicBool,
    /// The reasons that have been logged.
    logged: Mutex<HashSet<String>>,
}

impl RoundTrips {
    pub fn new() -> Self {
        Self { host: OnceLock::new(), is_strict: crate::device::is_set("ND_STRICT").into(), logged: Mutex::default() }
    }
}

impl Device {
    /// Makes each round trip through the host an error, or not. `ND_STRICT=1` makes that the default.
    pub fn set_strict(&self, is_strict: bool) {
        self.round_trips.is_strict.store(is_strict, Ordering::Relaxed);
    }

    /// Names the device that runs the kernels that this one cannot. The first call counts. `nd4rs` names the CPU.
    pub fn fall_back_on(&self, host: &Device) {
        if host.is_host() && !self.is_host() {
            self.round_trips.host.get_or_init(|| host.clone());
        }
    }

    /// Makes room for exactly `more` elements in a `Vec` for one of this device's arrays. If memory is short, the
    /// host's pool gives back what it keeps.
    ///
    /// # Errors
    /// If there is no room even then, where `Vec` would abort.
    pub fn reserve_on_host<T>(&self, elements: &mut Vec<T>, more: usize) -> Result<()> {
        if elements.try_reserve_exact(more).is_ok() {
            return Ok(());
        }
        self.is_host().then_some(self).or(self.round_trips.host.get()).map(Device::trim).transpose()?;
        if elements.try_reserve_exact(more).is_err() {
            let len = more.saturating_add(elements.len());
            bail!(OutOfMemory, "the host has no room for {len} elements of {} bytes", size_of::<T>());
        }
        Ok(())
    }

    /// Another device on the same hardware and with the same settings, whose work overlaps this one's.
    pub(crate) fn twin(&self) -> Result<Option<Device>> {
        Ok(self.backend.twin()?.inspect(|twin| {
            twin.set_finite_check(self.checks_finite());
            twin.set_strict(self.round_trips.is_strict.load(Ordering::Relaxed));
            self.round_trips.host.get().into_iter().for_each(|host| twin.fall_back_on(host));
        }))
    }

    /// Allows a round trip or refuses it. Each reason is logged once: as a warning if there is a logger that takes
    /// those, and else on standard error.
    pub(crate) fn permit_round_trip(&self, reason: &str) -> Result<()> {
        if self.is_host() {
            return Ok(());
        }
        if self.round_trips.is_strict.load(Ordering::Relaxed) {
            bail!(Device, "strict mode forbids a round trip from {self:?} through the host: {reason}");
        }
        if lock(&self.round_trips.logged).insert(reason.into()) {
            let message = format!("arrays on {self:?} make a round trip through the host: {reason}");
            if log::max_level() == log::LevelFilter::Off {
                eprintln!("nd4rs: {message}")
            } else {
                log::warn!("{message}")
            }
        }
        Ok(())
    }

    /// Runs a function of arrays that makes a round trip. A plan that is being recorded keeps it.
    pub(crate) fn on_host(
        &self,
        name: &'static str,
        outputs: &[&Raw],
        sources: &[&Raw],
        mut function: HostFunction,
    ) -> Result<()> {
        record(self, Operation { name, outputs, sources }, || {
            function(outputs, sources).map(|()| ((), Action::Host(function)))
        })
    }

    /// The device to run a kernel on, which this one cannot for that reason.
    pub(crate) fn fallback(&self, reason: &str) -> Result<&Device> {
        let Some(host) = self.round_trips.host.get() else {
            bail!(Unsupported, "{self:?} cannot run it, and has no CPU device to fall back on: {reason}");
        };
        self.permit_round_trip(reason).map(|()| host)
    }
}

/// Any Rust closure, on the calling thread and in C order. An array on a GPU makes a round trip through the host,
/// which is logged once, and is an error in [strict mode](Device::set_strict).
impl<T: Element> View<'_, T> {
    fn on_host(&self) -> Result<std::borrow::Cow<'_, [T]>> {
        self.device().permit_round_trip("a closure runs only there, so write it as a #[kernel] function")?;
        self.to_host()
    }

    /// What `function` gives for each element.
    pub fn host_map<U: Element>(&self, function: impl FnMut(T) -> U) -> Result<NDArray<U>> {
        let run = || {
            let (elements, mut results) = (self.on_host()?, reserve(self.len(), self.device())?);
            results.extend(elements.iter().copied().map(function));
            NDArray::from_vec(results, self.shape(), self.device())
        };
        run().map_err(|error| error.during("host_map"))
    }

    /// Has `function` fill a row of `len` zeros for each row along the last axis.
    pub fn host_map_rows<U: Element>(
        &self,
        len: usize,
        mut function: impl FnMut(&[T], &mut [U]),
    ) -> Result<NDArray<U>> {
        let mut run = || {
            let Some((&width, items)) = self.shape().split_last() else { bail!(Shape, "the shape [] has no rows") };
            let shape = [items, &[len]].concat();
            let size = crate::layout::checked_len(&shape)?;
            let (elements, mut results) = (self.on_host()?, reserve(size, self.device())?);
            results.resize(size, U::default());
            for row in 0..items.iter().product() {
                function(&elements[row * width..][..width], &mut results[row * len..][..len]);
            }
            NDArray::from_vec(results, shape, self.device())
        };
        run().map_err(|error: crate::Error| error.during("host_map_rows"))
    }
}
