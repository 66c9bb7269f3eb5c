//! The one way from a checked call to a backend, and what looks on there: recordings, the profiler, the check for NaN.

mod finite;
mod profiler;
mod report;
mod tag;

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::LocalKey;

use profiler::Log;
pub use profiler::{Profiler, Stamp, compiling};
pub use report::{Activity, Event, Profile, Total};
pub(crate) use tag::{Label, current_tag, tag_as};
pub use tag::{Tag, tag};

use crate::backend::{Address, Command, Outcome};
use crate::eval::Raw;
use crate::plan::{self, Action};
use crate::{Device, Result};

/// Who looks at a device's launches.
pub(crate) struct Watch {
    /// How many do. While none does, a launch costs only this load more.
    watchers: AtomicUsize,
    checks_finite: AtomicBool,
    log: Mutex<Option<Log>>,
}

impl Watch {
    pub fn new() -> Self {
        let checks_finite = crate::device::is_set("ND_CHECK_FINITE");
        Self { watchers: usize::from(checks_finite).into(), checks_finite: checks_finite.into(), log: Mutex::default() }
    }
}

/// Counts as a watcher of a device while it lives.
pub(crate) struct Watcher(pub Device);

impl Watcher {
    pub fn new(device: &Device) -> Self {
        device.watch.watchers.fetch_add(1, Relaxed);
        Self(device.clone())
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.watch.watchers.fetch_sub(1, Relaxed);
    }
}

/// A launch as a user sees it.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub name: &'static str,
    /// Every address of the launch is in one of these.
    pub outputs: &'a [&'a Raw],
    pub sources: &'a [&'a Raw],
}

thread_local! {
    static IS_UNWATCHED: Cell<bool> = const { Cell::new(false) };
}

/// Sets a flag of this thread while `body` runs.
pub(crate) fn with_flag<R>(flag: &'static LocalKey<Cell<bool>>, body: impl FnOnce() -> R) -> R {
    struct Restore(&'static LocalKey<Cell<bool>>, bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    let _restore = Restore(flag, flag.replace(true));
    body()
}

/// Runs ops of a watcher's own, which none sees.
pub(crate) fn unwatched<R>(body: impl FnOnce() -> R) -> R {
    with_flag(&IS_UNWATCHED, || plan::unrecorded(body))
}

impl Device {
    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.watch.watchers.load(Relaxed) != 0 && !IS_UNWATCHED.get()
    }

    /// Whether each launch is timed or checked.
    pub(crate) fn is_inspected(&self) -> bool {
        self.is_watched() && (self.checks_finite() || self.is_profiled())
    }

    /// Runs a launch.
    ///
    /// # Safety
    /// It is valid on this device, and writes only the outputs.
    #[inline]
    pub(crate) unsafe fn launch<'a>(
        &self,
        name: &'static str,
        command: &(impl Command + ?Sized),
        outputs: impl IntoIterator<Item = &'a Raw>,
        sources: impl IntoIterator<Item = &'a Raw>,
    ) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        let run = || unsafe { command.run(&self.backend) };
        if !self.is_watched() {
            return run();
        }
        let (outputs, sources) = (Vec::from_iter(outputs), Vec::from_iter(sources));
        let operation = Operation { name, outputs: &outputs, sources: &sources };
        let run = || self.check_finite(operation, || command.scalars(), || self.time_launch(operation, run));
        plan::record(self, operation, || run().map(|outcome| (outcome, Action::Launch(command.moved(&|same| same)))))
    }

    /// Runs a factorisation, which no step can have.
    #[cfg(feature = "linalg")]
    pub(crate) fn factorise(&self, matrices: &Raw, run: impl FnOnce() -> Result<()>) -> Result<()> {
        plan::refuse_in_step("a step cannot factorise, which waits for the outcome: do that before")?;
        self.time_launch(Operation { name: "linalg", outputs: &[matrices], sources: &[matrices] }, run)
    }

    /// # Safety
    /// As [`Backend::upload`](crate::backend::Backend::upload).
    pub(crate) unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        self.time(Activity::Transfer, "upload", || from.len(), || unsafe { self.backend.upload(to, from) })
    }

    /// # Safety
    /// As [`Backend::download`](crate::backend::Backend::download).
    pub(crate) unsafe fn download(&self, to: *mut u8, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        self.time(Activity::Transfer, "download", || bytes, || unsafe { self.backend.download(to, from, bytes) })
    }
}
