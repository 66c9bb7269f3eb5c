//! The raw elements of an array, read and written in pieces so that no second copy is ever whole.

use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;

use nd_core::{DType, Device, DynArray, DynView, Element, MAX_RANK, NDArray, Order, Result, bail, s, with_dtype};

use crate::source::{Extent, Source, read_error};

/// How many bytes are converted at a time.
const CHUNK: usize = 256 << 10;
/// The most bytes that a save gathers or downloads at a time.
const PIECE: usize = 8 << 20;

/// How a file holds an array's elements.
pub(crate) struct Stored {
    pub dtype: DType,
    pub big_endian: bool,
    pub order: Order,
    pub shape: Vec<usize>,
}

/// Turns elements of `size` bytes from one byte order into the host's, or back.
fn reorder(bytes: &mut [u8], size: usize, big_endian: bool) {
    match if big_endian == cfg!(target_endian = "big") { 1 } else { size } {
        2 => bytes.as_chunks_mut().0.iter_mut().for_each(|x| *x = u16::from_le_bytes(*x).to_be_bytes()),
        4 => bytes.as_chunks_mut().0.iter_mut().for_each(|x| *x = u32::from_le_bytes(*x).to_be_bytes()),
        8 => bytes.as_chunks_mut().0.iter_mut().for_each(|x| *x = u64::from_le_bytes(*x).to_be_bytes()),
        _ => {}
    }
}

/// Reads into memory that has not been cleared, since clearing it would show in the time of a load.
#[cfg(unix)]
fn fill_at<'a>(file: &File, room: &'a mut [MaybeUninit<u8>], position: u64) -> io::Result<&'a mut [u8]> {
    let mut filled = 0;
    while filled < room.len() {
        match rustix::io::pread(file, &mut room[filled..], position + filled as u64) {
            Ok(([], _)) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok((bytes, _)) => filled += bytes.len(),
            Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    // SAFETY: the reads have initialised all of it.
    Ok(unsafe { room.assume_init_mut() })
}

#[cfg(not(unix))]
fn fill_at<'a>(mut file: &File, room: &'a mut [MaybeUninit<u8>], position: u64) -> io::Result<&'a mut [u8]> {
    use std::io::{Read, Seek, SeekFrom};
    static CURSOR: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let bytes = room.write_copy_of_slice(&vec![0; room.len()]);
    let _alone = CURSOR.lock();
    file.seek(SeekFrom::Start(position))?;
    file.read_exact(bytes).map(|()| bytes)
}

impl Stored {
    /// The size of the elements, if that is no more than `present`.
    pub fn bytes_within(&self, present: u64) -> Result<usize> {
        let Self { dtype, shape, .. } = self;
        if shape.len() > MAX_RANK {
            bail!(Format, "the shape has {} axes, and an array has at most {MAX_RANK}", shape.len());
        }
        let Some(promised) = shape.iter().try_fold(dtype.size(), |bytes, &len| bytes.checked_mul(len)) else {
            bail!(Format, "the header is damaged: the shape {shape:?} has too many elements to address");
        };
        if present < promised as u64 {
            bail!(
                Format,
                "the file is cut off: the shape {shape:?} of {dtype} needs {promised} bytes, but {present} are there"
            );
        }
        Ok(promised)
    }

    /// Reads the elements at a position of a file that is known to have them.
    pub fn read_at(&self, file: &File, position: u64, device: &Device) -> Result<DynArray> {
        DynArray::from_bytes_at(self.dtype, &self.shape, self.order, device, &|offset, room| {
            let piece = fill_at(file, room, position + offset as u64).map_err(read_error)?;
            reorder(piece, self.dtype.size(), self.big_endian);
            Ok(piece)
        })
    }

    /// Reads the elements that come next, and that are the last thing to be read from a file.
    pub fn read(&self, source: &mut Source<'_>, device: &Device) -> Result<DynArray> {
        let bytes = self.bytes_within(source.left())?;
        match &source.extent {
            Extent::File(file, _) => self.read_at(file, source.position, device),
            Extent::Stored(_) => DynArray::from_bytes(self.dtype, &self.shape, self.order, device, &mut |piece| {
                source.fill(piece).map(|()| reorder(piece, self.dtype.size(), self.big_endian))
            }),
            Extent::AtMost(_) => with_dtype!(self.dtype, T => {
                let elements = self.collect::<T>(source, bytes / size_of::<T>(), device)?;
                Ok(NDArray::from_vec_in(self.order, elements, &self.shape, device)?.erase())
            }),
        }
    }

    /// Reads `len` elements into memory that is never more than twice what has arrived.
    fn collect<T: Element>(&self, source: &mut Source<'_>, len: usize, device: &Device) -> Result<Vec<T>> {
        let (size, mut elements) = (size_of::<T>(), Vec::new());
        let mut chunk = vec![0; CHUNK.min(len * size)];
        while elements.len() < len {
            let missing = len - elements.len();
            let bytes = &mut chunk[..CHUNK.min(missing * size)];
            source.fill(bytes)?;
            reorder(bytes, size, self.big_endian);
            let (arrived, room) = (bytes.len() / size, elements.capacity() - elements.len());
            if room < arrived {
                let more = elements.len().clamp(arrived, missing);
                device.reserve_on_host(&mut elements, more)?;
            }
            elements.extend(bytes.chunks_exact(size_of::<T>()).map(|element| {
                let (mut word, start) = ([0; 8], if cfg!(target_endian = "big") { 8 - size_of::<T>() } else { 0 });
                word[start..][..size_of::<T>()].copy_from_slice(element);
                T::from_word(u64::from_ne_bytes(word))
            }));
        }
        Ok(elements)
    }
}

/// Calls `visit` with consecutive parts, in C order, each of which is small enough to copy to the host.
pub(crate) fn in_pieces(array: &DynView<'_>, visit: &mut dyn FnMut(&DynView<'_>) -> Result<()>) -> Result<()> {
    let bytes = array.len() * array.dtype().size();
    if bytes <= PIECE {
        return visit(array);
    }
    let rows = array.shape()[0];
    match PIECE / (bytes / rows) {
        0 => array.axis_iter(0)?.try_for_each(|row| in_pieces(&row, visit)),
        step => (0..rows).step_by(step).try_for_each(|first| visit(&array.slice(s![first..first + step]))),
    }
}

/// Writes the elements in C order.
pub(crate) fn write(writer: &mut dyn Write, array: &DynView<'_>, big_endian: bool) -> Result<()> {
    let mut write_bytes = |bytes: &[u8]| {
        if big_endian == cfg!(target_endian = "big") {
            return writer.write_all(bytes);
        }
        bytes.chunks(CHUNK).try_for_each(|chunk| {
            let mut chunk = chunk.to_vec();
            reorder(&mut chunk, array.dtype().size(), big_endian);
            writer.write_all(&chunk)
        })
    };
    in_pieces(
        array,
        &mut |piece| with_dtype!(piece.dtype(), T => Ok(write_bytes(bytemuck::cast_slice(&piece.clone().typed::<T>()?.to_host()?))?)),
    )
}
