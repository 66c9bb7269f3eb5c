//! Sharing a loop among threads, for about the cost of a cache miss.
//!
//! Waking a thread takes longer than a medium op does. So the caller starts at once and never waits for a thread to
//! arrive, and helpers, which are tasks on a rayon pool, watch for the next job for a moment before they leave.
//! The caller waits only for chunks that are being worked on, so a call from inside any rayon job cannot deadlock.

use std::any::Any;
use std::cell::UnsafeCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use nd_core::backend::lock;
use nd_core::{Error, ErrorKind, Result};

/// How long an idle helper watches for the next job.
const LINGER: Duration = Duration::from_micros(200);
/// The least work, in bytes moved or their worth in arithmetic, that pays for another thread or a chunk.
pub(crate) const GRAIN: usize = 96 << 10;
/// More chunks than threads let those that started early take over from the others.
const CHUNKS_PER_THREAD: usize = 16;
/// Short chunks are claimed together, up to this much work and half of what is left, since each call has a cost.
const CLAIM: usize = 16 * GRAIN;

/// That of a main thread. A kernel's local arrays are on the stack, with a copy for each lane.
const STACK_BYTES: usize = 8 << 20;

/// The fields of [`Shared::state`]: helpers at work, how many threads are wanted (0 when closed), the job's number.
const WORKING: u64 = 0xffff;
const WANTED_SHIFT: u32 = 16;
const NUMBER_SHIFT: u32 = 32;

#[derive(Default)]
#[repr(align(128))]
struct Alone<T>(T);

#[derive(Clone, Copy)]
struct Job {
    body: *const (dyn Fn(Range<usize>) + Sync),
    items: (usize, usize),
    chunk: usize,
    /// The most chunks in a claim.
    claim: usize,
    threads: usize,
}

#[derive(Default)]
struct Seat {
    /// How many chunks of this seat's share have been claimed. A thread has the same share of like jobs, and so
    /// finds it in its cache.
    claimed: Alone<AtomicUsize>,
    taken: Alone<AtomicBool>,
}

struct Shared {
    state: Alone<AtomicU64>,
    /// Written by the caller that holds seat 0, while the state is closed and no helper is at work.
    job: UnsafeCell<Option<Job>>,
    seats: Box<[Seat]>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `state` guards `job`, whose body is `Sync`.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

pub(crate) struct Team {
    shared: Arc<Shared>,
    pool: Option<rayon::ThreadPool>,
}

pub(crate) fn start_pool(threads: usize) -> Result<rayon::ThreadPool> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
    let pool = builder.thread_name(|at| format!("nd-cpu-{at}")).build();
    pool.map_err(|error| Error::new(ErrorKind::Device, format!("no threads could be started: {error}")))
}

impl Team {
    pub const MOST_THREADS: usize = 4096;

    pub fn new(threads: usize) -> Result<Self> {
        let pool = (threads > 1).then(|| start_pool(threads - 1)).transpose()?;
        let seats = (0..threads).map(|_| Seat::default()).collect();
        let shared = Shared { state: Alone::default(), job: UnsafeCell::new(None), seats, panic: Mutex::default() };
        Ok(Self { shared: Arc::new(shared), pool })
    }

    pub fn threads(&self) -> usize {
        self.shared.seats.len()
    }

    /// Calls `body` on ranges that cover `0..items` once. `work` is that of all items, measured as [`GRAIN`] is.
    #[inline]
    pub fn share(&self, items: usize, work: usize, body: impl Fn(Range<usize>) + Sync) {
        match &self.pool {
            Some(pool) if (work / GRAIN).min(items) > 1 => self.share_among(pool, items, work, &body),
            _ => body(0..items),
        }
    }

    /// As [`share`](Self::share), and gives one of the body's errors.
    pub fn try_share(&self, items: usize, work: usize, body: impl Fn(Range<usize>) -> Result<()> + Sync) -> Result<()> {
        let failure = OnceLock::new();
        self.share(items, work, |part| _ = body(part).map_err(|error| failure.set(error)));
        failure.into_inner().map_or(Ok(()), Err)
    }

    fn share_among(&self, pool: &rayon::ThreadPool, items: usize, work: usize, body: &(dyn Fn(Range<usize>) + Sync)) {
        let (shared, grains) = (&*self.shared, (work / GRAIN).min(items));
        let threads = self.threads().min(grains);
        let chunk = items.div_ceil((grains / threads).min(CHUNKS_PER_THREAD) * threads);
        // While another caller has the team, this one works alone.
        let mut first = 0;
        while shared.seats[0].taken.0.swap(true, Acquire) {
            body(first..items.min(first + chunk));
            first += chunk;
            if first >= items {
                return;
            }
        }
        // SAFETY: only the lifetime changes, and this function does not return while a helper can reach the body.
        let body = unsafe {
            std::mem::transmute::<&(dyn Fn(Range<usize>) + Sync), &'static (dyn Fn(Range<usize>) + Sync)>(body)
        };
        let claim = (CLAIM / (work / items * chunk).max(1)).max(1);
        let job = Job { body, items: (first, items), chunk, claim, threads };
        // SAFETY: this thread holds seat 0, and the last job is over.
        unsafe { *shared.job.get() = Some(job) };
        shared.seats[..threads].iter().for_each(|seat| seat.claimed.0.store(0, Relaxed));
        let number = (shared.state.0.load(Relaxed) >> NUMBER_SHIFT) + 1;
        shared.state.0.store(number << NUMBER_SHIFT | (threads as u64) << WANTED_SHIFT, Release);
        if let Some(helper) = recruit(&self.shared, threads) {
            pool.spawn(helper);
        }

        shared.work(job, 0);
        shared.state.0.fetch_and(!(WORKING << WANTED_SHIFT), Relaxed);
        let mut spins = 0;
        while shared.state.0.load(Acquire) & WORKING != 0 {
            pause(&mut spins);
        }
        let panic = lock(&shared.panic).take();
        shared.seats[0].taken.0.store(false, Release);
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}

/// Spins, and now and then lets a thread that shares this core run. Returns whether it did that.
fn pause(spins: &mut u32) -> bool {
    *spins = spins.wrapping_add(1);
    let yields = spins.is_multiple_of(256);
    if yields {
        std::thread::yield_now()
    } else {
        std::hint::spin_loop()
    }
    yields
}

/// A helper for the first free seat. It recruits two more, so the caller pays for waking just one.
fn recruit(shared: &Arc<Shared>, threads: usize) -> Option<Box<dyn FnOnce() + Send>> {
    let is_free = |seat: &Seat| !seat.taken.0.load(Relaxed) && !seat.taken.0.swap(true, Acquire);
    let seat = (1..threads).find(|&at| is_free(&shared.seats[at]))?;
    let shared = shared.clone();
    Some(Box::new(move || {
        (0..2).filter_map(|_| recruit(&shared, threads)).for_each(rayon::spawn);
        shared.help(seat);
        shared.seats[seat].taken.0.store(false, Release);
    }))
}

impl Shared {
    fn help(&self, seat: usize) {
        let (mut last_number, mut idle_since, mut spins) = (None, None, 0);
        loop {
            let state = self.state.0.load(Relaxed);
            let (number, wanted) = (Some(state >> NUMBER_SHIFT), (state >> WANTED_SHIFT & WORKING) as usize);
            if number == last_number || seat >= wanted {
                if pause(&mut spins) && idle_since.get_or_insert_with(Instant::now).elapsed() > LINGER {
                    return;
                }
            } else if self.state.0.compare_exchange_weak(state, state + 1, Acquire, Relaxed).is_ok() {
                // SAFETY: the job was open when this helper joined, and stays until it has left.
                self.work(unsafe { *self.job.get() }.expect("an open state has a job"), seat);
                self.state.0.fetch_sub(1, Release);
                (last_number, idle_since, spins) = (number, None, 0);
            }
        }
    }

    /// Works off the seat's own share, and then what is left of the others'.
    fn work(&self, job: Job, seat: usize) {
        let Job { body, items: (first, end), chunk, claim, threads } = job;
        let chunks = (end - first).div_ceil(chunk);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for owner in (seat..threads).chain(0..seat) {
                let (start, stop) = (chunks * owner / threads, chunks * (owner + 1) / threads);
                let claimed = &self.seats[owner].claimed.0;
                while let left @ 1.. = (stop - start).saturating_sub(claimed.load(Relaxed)) {
                    let count = left.div_ceil(2).min(claim);
                    let at = start + claimed.fetch_add(count, Relaxed);
                    if at < stop {
                        // SAFETY: the caller of `share` is still waiting for this thread.
                        (unsafe { &*body })(first + at * chunk..end.min(first + stop.min(at + count) * chunk));
                    }
                }
            }
        }));
        if let Err(panic) = outcome {
            *lock(&self.panic) = Some(panic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_team_usable() {
        let (team, done) = (Team::new(4).unwrap(), AtomicUsize::new(0));
        let panics = AssertUnwindSafe(|| team.share(1000, usize::MAX, |_| panic!("in a job")));
        assert_eq!(catch_unwind(panics).unwrap_err().downcast_ref(), Some(&"in a job"));
        team.share(1000, usize::MAX, |items| _ = done.fetch_add(items.len(), Relaxed));
        assert_eq!(done.into_inner(), 1000);
    }
}
