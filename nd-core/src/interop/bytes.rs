//! Arrays that are filled piece by piece from raw bytes, so that no second copy is ever whole.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::eval::Raw;
use crate::layout::Layout;
use crate::{DType, Device, DynArray, Order, Result, bail};

/// Stays in the cache while it is filled and converted.
const HOST_PIECE: usize = 256 << 10;
const UPLOADED_PIECE: usize = 2 << 20;
/// What is worth a thread. A multiple of both pieces and of a huge page.
const SMALLEST_STRIP: usize = 16 << 20;
const MOST_STRIPS: usize = 4;

/// Initialises the piece at an offset, and gives it back as proof.
type Fill<'a> = dyn FnMut(usize, &mut [MaybeUninit<u8>]) -> Result<&mut [u8]> + 'a;
type SharedFill<'a> = dyn Fn(usize, &mut [MaybeUninit<u8>]) -> Result<&mut [u8]> + Sync + 'a;

/// An array for the host to fill, which is a constant to a step that is being recorded.
fn blank(dtype: DType, shape: &[usize], order: Order, device: &Device) -> Result<Raw> {
    crate::plan::unrecorded(|| Raw::uninit(device, Layout::dense(shape, order)?, dtype))
}

/// Writes a range of the bytes of a new array.
///
/// # Safety
/// The range lies in the array's storage, and nothing else is using it.
unsafe fn fill_strip(raw: &Raw, strip: Range<usize>, fill: &mut Fill<'_>) -> Result<()> {
    let device = raw.device();
    let step = if device.is_host() { HOST_PIECE } else { UPLOADED_PIECE };
    let mut staged = Box::new_uninit_slice(if device.is_host() { 0 } else { step.min(strip.len()) });
    for start in strip.clone().step_by(step) {
        let (address, len) = (raw.address() + start as u64, step.min(strip.end - start));
        let room = if device.is_host() {
            // SAFETY: the piece is part of the strip.
            unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address as usize), len) }
        } else {
            &mut staged[..len]
        };
        let first = room.as_ptr().addr();
        let piece = fill(start, room)?;
        if (piece.as_ptr().addr(), piece.len()) != (first, len) {
            bail!(Argument, "from_bytes_at: `fill` must give back the whole piece that it was given");
        }
        if raw.dtype == DType::Bool {
            piece.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        if !device.is_host() {
            // SAFETY: the piece is part of the strip.
            unsafe { device.upload(address, piece)? };
        }
    }
    Ok(())
}

/// Each fails with the first error of `fill`, or if the shape is too large or the device is out of memory.
impl DynArray {
    /// An array whose memory `fill` overwrites, in consecutive pieces of whole elements in the host's byte order.
    ///
    /// On the CPU a piece is the array's own memory, and on a GPU a small buffer that is then uploaded. Any byte but
    /// zero is a true bool.
    pub fn from_bytes(
        dtype: DType,
        shape: &[usize],
        order: Order,
        device: &Device,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let raw = blank(dtype, shape, order, device)?;
        let clear_and_fill: &mut Fill<'_> = &mut |_, room| {
            room.fill(MaybeUninit::new(0));
            // SAFETY: it has just been cleared.
            let piece = unsafe { room.assume_init_mut() };
            fill(piece).map(|()| piece)
        };
        // SAFETY: this is all of the new storage.
        unsafe { fill_strip(&raw, 0..raw.storage().bytes, clear_and_fill)? };
        Ok(Self::wrap(raw))
    }

    /// As [`from_bytes`](Self::from_bytes), but `fill` gets each piece with its offset in bytes, in any order. The
    /// piece is not cleared first, so `fill` gives it back initialised. For a large array it runs on up to four threads.
    pub fn from_bytes_at(
        dtype: DType,
        shape: &[usize],
        order: Order,
        device: &Device,
        fill: &SharedFill<'_>,
    ) -> Result<Self> {
        let raw = blank(dtype, shape, order, device)?;
        let bytes = raw.storage().bytes;
        let most = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_STRIPS);
        let strips = if bytes <= SMALLEST_STRIP { 1 } else { most() };
        let strip = bytes.div_ceil(strips).max(1).next_multiple_of(SMALLEST_STRIP);
        // SAFETY: the strips are disjoint parts of the new storage.
        let run = &|start: usize| unsafe { fill_strip(&raw, start..bytes.min(start + strip), &mut &fill) };
        std::thread::scope(|scope| {
            let spawn = |start| std::thread::Builder::new().spawn_scoped(scope, move || run(start)).map_err(|_| start);
            let helpers: Vec<_> = (strip..bytes).step_by(strip).map(spawn).collect();
            run(0)?;
            helpers.into_iter().try_for_each(|helper| match helper {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                Err(start) => run(start),
            })
        })?;
        Ok(Self::wrap(raw))
    }
}
