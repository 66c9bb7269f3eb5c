//! Jobs on many items, in chunks and on several devices.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use crate::lock::lock;
use crate::{Device, DynArray, Ellipsis, Error, ErrorKind, Kind, NDArray, Result, View, bail, s};

/// How long a chunk should take: long enough to hide its overheads, and short enough to share out the work evenly.
const CHUNK_TIME: Duration = Duration::from_millis(40);
/// The items of a first chunk. Those of a GPU give each of its threads one.
const FIRST_ON_HOST: usize = 1 << 12;
const FIRST_ON_GPU: usize = 1 << 17;

type Progress<'p> = Box<dyn FnMut(usize, usize) -> ControlFlow<()> + 'p>;

/// Runs a job on independent items in chunks, on one device or several.
///
/// Each device takes the next chunk when it is free, so a quicker one gets more. A chunk that runs out of memory is
/// halved. If the results go to the host, a GPU works on two chunks at once, so that one's transfers overlap the
/// other's launches.
#[must_use = "nothing happens until it is run"]
pub struct Batch<'p> {
    devices: Vec<Device>,
    chunk: Option<usize>,
    progress: Option<Progress<'p>>,
}

/// A chunk of the items, and the device that it runs on. `'a` is that of the arrays that all chunks share.
pub struct Part<'w, 'a> {
    /// Which items it has.
    pub items: Range<usize>,
    total: usize,
    worker: &'w Worker<'a>,
}

struct Worker<'a> {
    device: Device,
    /// The copies of shared arrays, by the address of the original, which is borrowed for `'a`.
    shared: Mutex<Vec<(usize, DynArray)>>,
    originals: std::marker::PhantomData<fn(&'a ()) -> &'a ()>,
}

/// What a job gives for a chunk: arrays whose first axis is its items.
pub trait Joinable: Sized + Send {
    /// Its arrays, in a fixed order.
    fn into_arrays(self) -> Vec<DynArray>;
    /// The reverse of [`into_arrays`](Self::into_arrays).
    fn from_arrays(arrays: Vec<DynArray>) -> Result<Self>;
}

fn exactly<const N: usize>(arrays: Vec<DynArray>) -> Result<[DynArray; N]> {
    let count = arrays.len();
    arrays.try_into().or_else(|_| bail!(Argument, "there are {count} arrays, where {N} are needed"))
}

impl<T: crate::Element> Joinable for NDArray<T> {
    fn into_arrays(self) -> Vec<DynArray> {
        vec![self.erase()]
    }

    fn from_arrays(arrays: Vec<DynArray>) -> Result<Self> {
        exactly(arrays).and_then(|[array]| array.typed())
    }
}

impl Joinable for Vec<DynArray> {
    fn into_arrays(self) -> Self {
        self
    }

    fn from_arrays(arrays: Self) -> Result<Self> {
        Ok(arrays)
    }
}

macro_rules! tuples {
    ($(($($T:ident $array:ident)*))*) => {$(
        impl<$($T: crate::Element),*> Joinable for ($(NDArray<$T>,)*) {
            fn into_arrays(self) -> Vec<DynArray> {
                let ($($array,)*) = self;
                vec![$($array.erase()),*]
            }

            fn from_arrays(arrays: Vec<DynArray>) -> Result<Self> {
                let [$($array),*] = exactly(arrays)?;
                Ok(($($array.typed()?,)*))
            }
        }
    )*};
}

tuples!(() (A a B b) (A a B b C c) (A a B b C c D d) (A a B b C c D d E e) (A a B b C c D d E e F f));

impl<'a> Part<'_, 'a> {
    /// Where to launch. It may be a twin of a listed GPU, so take each array through this part.
    pub fn device(&self) -> &Device {
        &self.worker.device
    }

    /// This chunk of an array whose first axis is the items, on the chunk's device.
    pub fn rows<'v, T: Kind>(&self, array: &View<'v, T>) -> Result<View<'v, T>> {
        if array.shape().first() != Some(&self.total) {
            bail!(Shape, "the shape {:?} does not start with the {} items of the batch", array.shape(), self.total);
        }
        let rows = array.slice(s![self.items.clone(), Ellipsis]);
        if rows.device() == self.device() { Ok(rows) } else { rows.to_device(self.device()) }
    }

    /// A whole array on the chunk's device. It is moved once, and not for each chunk.
    pub fn shared<T: Kind>(&self, array: &'a View<'a, T>) -> Result<View<'a, T>> {
        if array.device() == self.device() {
            return Ok(array.clone());
        }
        let (mut copies, original) = (lock(&self.worker.shared), std::ptr::from_ref(array).addr());
        if !copies.iter().any(|&(known, _)| known == original) {
            copies.push((original, array.to_device(self.device())?.erase()));
        }
        let (_, copy) = copies.iter().find(|&&(known, _)| known == original).expect("it has been added");
        Ok(View::wrap(copy.raw().clone()))
    }
}

/// What the workers have in common.
struct Work<'h> {
    total: usize,
    home: &'h Device,
    /// The items that no worker has taken.
    left: Mutex<Range<usize>>,
    is_stopped: AtomicBool,
    results: Mutex<Option<Vec<DynArray>>>,
}

impl Work<'_> {
    fn take(&self, most: usize) -> Range<usize> {
        let mut left = lock(&self.left);
        let taken = left.start..left.start + most.min(left.len());
        left.start = taken.end;
        taken
    }

    fn keep(&self, items: Range<usize>, arrays: Vec<DynArray>) -> Result<()> {
        if let Some(array) = arrays.iter().find(|array| array.shape().first() != Some(&items.len())) {
            bail!(Shape, "a result has the shape {:?}, but its chunk has {} items", array.shape(), items.len());
        }
        let arrays = arrays.iter().map(|array| array.to_device(self.home)).collect::<Result<Vec<_>>>()?;
        let mut results = lock(&self.results);
        let room = |array: &DynArray| {
            let zero = crate::Literal::from_bits(array.dtype(), 0);
            DynArray::filled([&[self.total], &array.shape()[1..]].concat(), zero, self.home)
        };
        let wholes = match &mut *results {
            Some(wholes) => wholes,
            none => none.insert(arrays.iter().map(room).collect::<Result<_>>()?),
        };
        let is_alike = |(whole, array): (&DynArray, &DynArray)| whole.shape()[1..] == array.shape()[1..];
        if wholes.len() != arrays.len() || !wholes.iter().zip(&arrays).all(is_alike) {
            bail!(Shape, "the chunks' results differ in their number or their shapes");
        }
        wholes
            .iter_mut()
            .zip(&arrays)
            .try_for_each(|(whole, array)| whole.slice_mut(s![items.clone(), Ellipsis]).assign(array))
    }

    /// Takes chunks until there are none, and reports how many items each had.
    fn serve<'a>(
        &self,
        worker: &Worker<'a>,
        fixed_chunk: Option<usize>,
        job: &(dyn Fn(&Part<'_, 'a>) -> Result<Vec<DynArray>> + Sync),
        report: impl Fn(usize),
    ) -> Result<()> {
        let first = if worker.device.is_host() { FIRST_ON_HOST } else { FIRST_ON_GPU };
        let (mut size, mut may_grow, mut own) = (fixed_chunk.unwrap_or(first), fixed_chunk.is_none(), 0..0);
        loop {
            if own.is_empty() {
                own = self.take(size);
            }
            // Even no items have results, with a shape.
            if (own.is_empty() && self.total > 0) || self.is_stopped.load(Ordering::Relaxed) {
                return Ok(());
            }
            let (items, started) = (own.start..own.start + size.min(own.len()), Instant::now());
            let arrays = job(&Part { items: items.clone(), total: self.total, worker });
            match arrays.and_then(|arrays| worker.device.synchronize().map(|()| arrays)) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory && items.len() > 1 => {
                    (size, may_grow) = (items.len() / 2, false);
                    continue;
                }
                arrays => self.keep(items.clone(), arrays?)?,
            }
            report(items.len());
            own.start = items.end;
            if self.total == 0 {
                return Ok(());
            }
            if may_grow && started.elapsed() < CHUNK_TIME / 2 {
                size = size.saturating_mul(2);
            }
        }
    }
}

impl<'p> Batch<'p> {
    /// A batch on these devices. One may be listed more than once.
    pub fn on<'d>(devices: impl IntoIterator<Item = &'d Device>) -> Self {
        Self { devices: devices.into_iter().cloned().collect(), chunk: None, progress: None }
    }

    /// Sets the most items in a chunk. By default chunks grow until one takes about 40 ms.
    pub fn chunk(self, items: usize) -> Self {
        Self { chunk: Some(items), ..self }
    }

    /// Calls `report` with the items that are done and their total, on the calling thread, after each chunk. If it
    /// breaks before the end, no more chunks are started, and the error is of the kind [`Cancelled`](ErrorKind::Cancelled).
    pub fn progress(self, report: impl FnMut(usize, usize) -> ControlFlow<()> + 'p) -> Self {
        Self { progress: Some(Box::new(report)), ..self }
    }

    /// Runs `job` on chunks that cover the items once, and joins its results on the device `home`.
    ///
    /// # Errors
    /// The first of any chunk, or if there is no device, or if it is cancelled.
    pub fn run<'a, R: Joinable>(
        &mut self,
        items: usize,
        home: &Device,
        job: impl Fn(&Part<'_, 'a>) -> Result<R> + Sync,
    ) -> Result<R> {
        R::from_arrays(self.run_erased(items, home, &|part| job(part).map(R::into_arrays))?)
    }

    fn run_erased<'a>(
        &mut self,
        total: usize,
        home: &Device,
        job: &(dyn Fn(&Part<'_, 'a>) -> Result<Vec<DynArray>> + Sync),
    ) -> Result<Vec<DynArray>> {
        if self.devices.is_empty() || self.chunk == Some(0) {
            bail!(Argument, "a batch needs a device, and chunks of at least one item");
        }
        let twins = self.devices.iter().filter(|_| home.is_host()).filter_map(|device| device.twin().transpose());
        let twins = twins.collect::<Result<Vec<Device>>>()?;
        let work =
            &Work { total, home, left: Mutex::new(0..total), is_stopped: false.into(), results: Mutex::default() };
        let (sender, receiver) = mpsc::channel::<Result<usize>>();
        let (chunk, mut outcome, mut done) = (self.chunk, Ok(()), 0);
        std::thread::scope(|scope| {
            let _stop = StopOnPanic(&work.is_stopped);
            let start = |device: &Device| {
                let (device, sender) = (device.clone(), sender.clone());
                scope.spawn(move || {
                    let (_stop, worker) = (
                        StopOnPanic(&work.is_stopped),
                        Worker { device, shared: Mutex::default(), originals: Default::default() },
                    );
                    if let Err(error) = work.serve(&worker, chunk, job, |items| _ = sender.send(Ok(items))) {
                        _ = sender.send(Err(error));
                    }
                })
            };
            let workers: Vec<_> = self.devices.iter().chain(&twins).take(total.max(1)).map(start).collect();
            drop(sender);
            for message in receiver {
                outcome = std::mem::replace(&mut outcome, Ok(())).and(message).and_then(|items| {
                    done += items;
                    match self.progress.as_mut().map(|report| report(done, total)) {
                        Some(ControlFlow::Break(())) if done < total => {
                            Err(Error::new(ErrorKind::Cancelled, format!("cancelled after {done} of {total} items")))
                        }
                        _ => Ok(()),
                    }
                });
                if outcome.is_err() {
                    work.is_stopped.store(true, Ordering::Relaxed);
                }
            }
            workers
                .into_iter()
                .for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        });
        // Nobody else can reach a twin's memory.
        twins.iter().try_for_each(Device::trim)?;
        outcome.map(|()| lock(&work.results).take().expect("a chunk has been kept"))
    }
}

/// Stops the workers if its thread panics.
struct StopOnPanic<'w>(&'w AtomicBool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(std::thread::panicking(), Ordering::Relaxed);
    }
}
