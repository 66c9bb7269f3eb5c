//! Sharing device memory with code that uses [`cudarc`], without a copy.
//!
//! Both sides use the GPU's primary context, which is the one that `CudaContext::new` opens. The functions here order
//! the two streams with events, so the host waits for neither.

use std::sync::Arc;

pub use cudarc;
use cudarc::driver::sys::{CUdeviceptr, CUevent_flags, CUevent_wait_flags, CUstream};
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DevicePtrMut, result};
use nd_core::{Device, Element, Kind, NDArray, Result, View, ViewMut, bail};

use crate::Cuda;
use crate::driver::{Context, While};

fn context_of(device: &Device) -> Result<Context> {
    match device.backend::<Cuda>() {
        Some(cuda) => Ok(cuda.context),
        None => bail!(Device, "{device:?} has no CUDA memory to share: use a GPU, and move arrays with `to_device`"),
    }
}

/// The stream in which all of the device's ops run. Work that is queued in it needs no further ordering with them, so
/// it goes with [`View::address`] and [`View::from_raw_parts`]. It must not be destroyed.
///
/// # Errors
/// If the device is not a GPU.
pub fn stream(device: &Device) -> Result<CUstream> {
    context_of(device).map(Context::stream)
}

/// Our stream and another one in the same context.
struct Streams {
    ours: Context,
    theirs: Arc<CudaStream>,
}

impl Streams {
    fn new(device: &Device, theirs: &Arc<CudaStream>) -> Result<Self> {
        let (ours, context) = (context_of(device)?, theirs.context());
        if context.cu_ctx() != ours.handle() {
            bail!(
                Device,
                "the stream is in a context of cuda:{} that is not that of {device:?}: open that GPU with `CudaContext::new`",
                context.ordinal()
            );
        }
        Ok(Self { ours, theirs: theirs.clone() })
    }

    /// Makes what is queued in `later` from now on wait for what is in `earlier` now.
    fn order(&self, earlier: CUstream, later: CUstream) -> Result<()> {
        self.ours.bind()?;
        let event = result::event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING).while_("creating an event")?;
        // SAFETY: both streams are live and of the bound context. The driver keeps an event that is being waited for.
        let outcome = unsafe {
            let wait = |()| result::stream::wait_event(later, event, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT);
            result::event::record(event, earlier).and_then(wait).and(result::event::destroy(event))
        };
        outcome.while_("ordering two streams")
    }

    /// Lets their stream work after ours, until the turn is dropped.
    fn their_turn(self) -> Result<Turn> {
        let (ours, theirs) = (self.ours.stream(), self.theirs.cu_stream());
        self.order(ours, theirs).map(|()| Turn { streams: self, is_ours: false })
    }

    /// Lets our stream work after theirs, until the turn is dropped.
    fn our_turn(self) -> Result<Turn> {
        let (ours, theirs) = (self.ours.stream(), self.theirs.cu_stream());
        self.order(theirs, ours).map(|()| Turn { streams: self, is_ours: true })
    }
}

/// The time in which one stream uses the other's memory. Its end makes the other wait, after a panic too.
struct Turn {
    streams: Streams,
    is_ours: bool,
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (ours, theirs) = (self.streams.ours.stream(), self.streams.theirs.cu_stream());
        let (earlier, later) = if self.is_ours { (ours, theirs) } else { (theirs, ours) };
        if self.streams.order(earlier, later).is_err() {
            // A failure of the GPU is reported by the next call that can return it.
            // SAFETY: the stream is live.
            _ = unsafe { result::stream::synchronize(earlier) };
        }
    }
}

/// Calls `read` with the array's [address](View::address), to queue work in `stream` that reads it.
///
/// That work comes after the ops that made the array, and before the device's later ops. The elements lie as
/// [`View::strides`] says, so make the array contiguous first for a kernel that needs that.
///
/// # Errors
/// If the array and the stream are not on one GPU, or the elements depend on an op that faulted.
pub fn lend<T: Kind, R>(
    array: &View<'_, T>,
    stream: &Arc<CudaStream>,
    read: impl FnOnce(CUdeviceptr) -> R,
) -> Result<R> {
    let (streams, address) = (Streams::new(array.device(), stream)?, array.address()?);
    let _turn = streams.their_turn()?;
    Ok(read(address))
}

/// As [`lend`], for work that may write the elements too.
pub fn lend_mut<'a, T: Kind, R>(
    array: impl Into<ViewMut<'a, T>>,
    stream: &Arc<CudaStream>,
    write: impl FnOnce(CUdeviceptr) -> R,
) -> Result<R> {
    lend(&array.into().view(), stream, write)
}

/// The C-order strides of a shape that is to have `len` elements.
fn strides_of(shape: &[usize], len: usize) -> Result<Vec<isize>> {
    if shape.iter().try_fold(1usize, |product, &len| product.checked_mul(len)) != Some(len) {
        bail!(Shape, "the shape {shape:?} does not fit a slice of {len} elements");
    }
    let after = |axis: usize| shape[axis + 1..].iter().fold(1isize, |stride, &len| stride.wrapping_mul(len as isize));
    Ok((0..shape.len()).map(after).collect())
}

/// Calls `read` with a view, in C order, of a `CudaSlice` or `CudaView`.
///
/// Its ops come after the work that wrote the slice, and before later work on it.
///
/// # Errors
/// If the slice is not on that device, or the shape does not fit it.
pub fn borrow<T: Element, R>(
    slice: &impl DevicePtr<T>,
    shape: impl AsRef<[usize]>,
    device: &Device,
    read: impl FnOnce(View<'_, T>) -> R,
) -> Result<R> {
    let (streams, strides) = (Streams::new(device, slice.stream())?, strides_of(shape.as_ref(), slice.len())?);
    // cudarc notes the read when this is dropped, which is after the turn has ended.
    let (address, _access) = slice.device_ptr(slice.stream());
    let _turn = streams.our_turn()?;
    // SAFETY: the address is trusted as in cudarc's own safe calls. The view cannot leave `read`, and the
    // slice's stream then waits for all ops on it.
    Ok(read(unsafe { View::from_raw_parts(address, shape.as_ref(), &strides, device)? }))
}

/// As [`borrow`], with a mutable view of a `CudaSlice` or `CudaViewMut`.
///
/// # Errors
/// Also if what was written depends on an op that faulted.
pub fn borrow_mut<T: Element, R>(
    slice: &mut impl DevicePtrMut<T>,
    shape: impl AsRef<[usize]>,
    device: &Device,
    write: impl FnOnce(ViewMut<'_, T>) -> R,
) -> Result<R> {
    let stream = slice.stream().clone();
    let (streams, strides) = (Streams::new(device, &stream)?, strides_of(shape.as_ref(), slice.len())?);
    let (address, _access) = slice.device_ptr_mut(&stream);
    let _turn = streams.our_turn()?;
    // SAFETY: as in `borrow`, and the slice is borrowed mutably.
    let mut view = unsafe { ViewMut::from_raw_parts(address, shape.as_ref(), &strides, device)? };
    let outcome = write(view.reborrow());
    view.address().map(|_| outcome)
}

/// Takes over a `CudaSlice` as an array in C order. It is freed after the last op on it.
///
/// # Errors
/// If the slice is not on that device, or the shape does not fit it.
pub fn adopt<T: Element>(mut slice: CudaSlice<T>, shape: impl AsRef<[usize]>, device: &Device) -> Result<NDArray<T>> {
    /// Fields drop in order: the slice's stream waits for ours, and then frees it.
    struct Owner<T> {
        _turn: Turn,
        _slice: CudaSlice<T>,
    }
    let stream = slice.stream().clone();
    let streams = Streams::new(device, &stream)?;
    strides_of(shape.as_ref(), slice.len())?;
    let address = slice.device_ptr_mut(&stream).0;
    let owner = Owner { _turn: streams.our_turn()?, _slice: slice };
    // SAFETY: the slice has those elements, is ours alone, and is freed in its stream once that has waited for ours.
    unsafe { NDArray::from_owner(owner, address, shape.as_ref(), device) }
}
