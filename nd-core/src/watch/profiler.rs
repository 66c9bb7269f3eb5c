//! Timing what a device does.

use std::any::Any;
use std::cell::RefCell;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::{Activity, Event, Operation, Profile, Watcher, current_tag};
use crate::eval::Raw;
use crate::lock::lock;
use crate::{Device, Result, bail};

/// When this many events are open, their times are asked for, which waits for the device.
const MOST_OPEN: usize = 1024;

/// A moment in the order of a device's work.
pub trait Stamp: Any + Send {
    /// Waits for it, and gives the time from an earlier one of the same device.
    fn since(&self, earlier: &dyn Stamp) -> Result<Duration>;
}

impl Stamp for Instant {
    fn since(&self, earlier: &dyn Stamp) -> Result<Duration> {
        Ok(self.duration_since(*(earlier as &dyn Any).downcast_ref().expect("it is of the same device")))
    }
}

pub(super) struct Log {
    /// The start, on the host and on the device.
    origin: (Instant, Box<dyn Stamp>),
    /// Events without their times yet, each with its start and end.
    open: Vec<(Event, [Box<dyn Stamp>; 2])>,
    threads: Vec<ThreadId>,
    profile: Profile,
}

impl Log {
    fn event(&mut self, activity: Activity, name: &'static str, bytes: usize) -> Event {
        let own = std::thread::current().id();
        let thread = self.threads.iter().position(|&other| other == own).unwrap_or(self.threads.len());
        self.threads.resize(self.threads.len().max(thread + 1), own);
        Event { activity, name, tag: current_tag(), thread, start: Duration::ZERO, time: Duration::ZERO, bytes }
    }

    fn close(&mut self) -> Result<()> {
        for (event, [start, end]) in self.open.drain(..) {
            let (time, start) = (end.since(&*start)?, start.since(&*self.origin.1)?);
            self.profile.events.push(Event { start, time, ..event });
        }
        Ok(())
    }
}

/// Times a device's work, from [`Device::profiler`] until it is finished or dropped.
#[must_use = "profiling ends when this is dropped"]
pub struct Profiler(Watcher);

impl Profiler {
    /// Waits for the device, and gives what it has done.
    pub fn finish(self) -> Result<Profile> {
        let mut log = lock(&self.0.0.watch.log);
        let log = log.as_mut().expect("it is there while the profiler is");
        log.close()?;
        log.profile.events.sort_by_key(|event| event.start);
        log.profile.elapsed = log.origin.0.elapsed();
        Ok(std::mem::take(&mut log.profile))
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        lock(&self.0.0.watch.log).take();
    }
}

/// What this thread is timing.
struct Timed {
    device: Device,
    name: &'static str,
    start: Box<dyn Stamp>,
}

thread_local! {
    static TIMED: RefCell<Option<Timed>> = const { RefCell::new(None) };
}

/// A backend compiles or loads code inside this, so that a profile has that apart from the launch that needs it.
pub fn compiling<R>(compile: impl FnOnce() -> Result<R>) -> Result<R> {
    let (began, code) = (Instant::now(), compile()?);
    let note = |timed: &mut Timed| {
        if let Some(log) = &mut *lock(&timed.device.watch.log) {
            let event = log.event(Activity::Compilation, timed.name, 0);
            log.profile.events.push(Event { start: began - log.origin.0, time: began.elapsed(), ..event });
        }
        timed.device.backend.stamp().map(|start| timed.start = start)
    };
    TIMED.with_borrow_mut(|timed| timed.iter_mut().try_for_each(note)).map(|()| code)
}

impl Device {
    /// Starts to time each launch, transfer and compilation of this device, from any thread.
    ///
    /// # Errors
    /// If it is being profiled already.
    pub fn profiler(&self) -> Result<Profiler> {
        let mut log = lock(&self.watch.log);
        if log.is_some() {
            bail!(Argument, "{self:?} is being profiled already: finish that first, or use a `tag`");
        }
        self.synchronize()?;
        let profile = Profile { device: self.to_string(), peak_memory: self.memory().in_use, ..Profile::default() };
        let origin = (Instant::now(), self.backend.stamp()?);
        *log = Some(Log { origin, open: Vec::new(), threads: Vec::new(), profile });
        Ok(Profiler(Watcher::new(self)))
    }

    pub(super) fn is_profiled(&self) -> bool {
        self.is_watched() && lock(&self.watch.log).is_some()
    }

    pub(super) fn time_launch<R>(&self, operation: Operation<'_>, run: impl FnOnce() -> Result<R>) -> Result<R> {
        let bytes = || [operation.outputs, operation.sources].map(distinct_bytes).iter().sum();
        self.time(Activity::Launch, operation.name, bytes, run)
    }

    pub(super) fn time<R>(
        &self,
        activity: Activity,
        name: &'static str,
        bytes: impl FnOnce() -> usize,
        run: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        if !self.is_profiled() {
            return run();
        }
        TIMED.set(Some(Timed { device: self.clone(), name, start: self.backend.stamp()? }));
        let (result, timed) = (run(), TIMED.take());
        let (result, end) = (result?, self.backend.stamp()?);
        if let (Some(log), Some(Timed { start, .. })) = (&mut *lock(&self.watch.log), timed) {
            let event = log.event(activity, name, bytes());
            log.open.push((event, [start, end]));
            log.profile.peak_memory = log.profile.peak_memory.max(self.memory().in_use);
            if log.open.len() >= MOST_OPEN {
                log.close()?;
            }
        }
        Ok(result)
    }
}

/// Views of one storage count as no more than that, and a broadcast element once.
fn distinct_bytes(arrays: &[&Raw]) -> usize {
    let mut arrays = arrays.to_vec();
    arrays.sort_by_key(|raw| raw.storage().address);
    let of_storage = |views: &[&Raw]| {
        views.iter().map(|raw| raw.layout.distinct() * raw.dtype.size()).sum::<usize>().min(views[0].storage().bytes)
    };
    arrays.chunk_by(|a, b| a.shares_storage(b)).map(of_storage).sum()
}
