//! The load and store stages that all kernels share.
//!
//! They copy a rectangle between an operand, which may be strided, broadcast or of 16-bit floats, and a tile of
//! contiguous rows in the kernel's type. They touch no element outside that rectangle.

mod gather;
mod half;
mod stream;
mod transpose;

use nd_core::DType;
use nd_core::backend::Operand;
use nd_core::kernel::MapKernel;
use nd_core::lanes::Isa;

pub(crate) use stream::{Streaming, pays_to_stream};

/// Whether a kernel can work on elements of that dtype and spacing where they are, without a stage.
#[inline]
pub(crate) fn is_plain(dtype: DType, stride: isize) -> bool {
    stride == 1 && dtype == dtype.compute()
}

/// A rectangle in an operand's memory. Strides are in elements.
#[derive(Clone, Copy)]
pub(crate) struct Patch {
    pub start: *mut u8,
    pub dtype: DType,
    pub rows: usize,
    pub columns: usize,
    pub row_stride: isize,
    pub column_stride: isize,
}

/// Calls `$function::<T>` with the unsigned integer of the dtype's size.
macro_rules! by_size {
    ($dtype:expr, $($function:ident)::+($($argument:expr),*)) => {
        match $dtype.size() {
            1 => $($function)::+::<u8>($($argument),*),
            2 => $($function)::+::<u16>($($argument),*),
            4 => $($function)::+::<u32>($($argument),*),
            _ => $($function)::+::<u64>($($argument),*),
        }
    };
}

/// The bits of one element, zero-extended.
///
/// # Safety
/// It is readable and aligned.
#[inline]
pub(crate) unsafe fn read_bits(element: *const u8, dtype: DType) -> u64 {
    unsafe fn read<T: Into<u64>>(element: *const u8) -> u64 {
        // SAFETY: as the caller promises.
        unsafe { element.cast::<T>().read().into() }
    }
    // SAFETY: as the caller promises.
    unsafe { by_size!(dtype, read(element)) }
}

impl Patch {
    /// The rectangle that starts `offset` elements into an operand. Each axis is a length and a stride.
    #[inline]
    pub fn new(operand: &Operand, offset: isize, rows: (usize, isize), columns: (usize, isize)) -> Self {
        let start = crate::pointer(operand.address).wrapping_offset(offset * operand.dtype.size() as isize);
        Self {
            start,
            dtype: operand.dtype,
            rows: rows.0,
            columns: columns.0,
            row_stride: rows.1,
            column_stride: columns.1,
        }
    }

    #[inline]
    fn is_half(&self) -> bool {
        self.dtype != self.dtype.compute()
    }

    /// Whether a kernel can work on each row where it is.
    #[inline]
    pub fn has_plain_rows(&self) -> bool {
        is_plain(self.dtype, self.column_stride)
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
            ..self
        }
    }

    #[inline]
    pub fn row(&self, row: usize) -> *mut u8 {
        self.start.wrapping_offset(row as isize * self.row_stride * self.dtype.size() as isize)
    }

    /// The same elements as one row, if they and the tile's rows follow each other evenly.
    #[inline]
    fn joined(self, pitch: usize) -> Self {
        let even = self.row_stride == self.columns as isize * self.column_stride && pitch == self.columns;
        if even { Self { rows: 1, columns: self.rows * self.columns, ..self } } else { self }
    }

    /// Copies the elements to a tile whose rows start `pitch` elements apart.
    ///
    /// # Safety
    /// The machine has `isa`, the patch is readable, and the tile has room for its rows in the compute type.
    #[inline]
    pub unsafe fn load(self, isa: Isa, tile: *mut u8, pitch: usize) {
        let patch = self.joined(pitch);
        // SAFETY: as the caller promises.
        unsafe {
            if patch.is_half() {
                half::load(isa, patch, tile.cast(), pitch);
            } else if (patch.rows, patch.columns, patch.column_stride) == (1, MapKernel::MOST_LANES, 0) {
                by_size!(patch.dtype, gather::repeat(isa, patch.start.cast(), tile.cast()));
            } else {
                by_size!(patch.dtype, gather::gather(isa, patch, tile.cast(), pitch));
            }
        }
    }

    /// As [`store`](Self::store), for a patch without 16-bit floats whose columns may be contiguous.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn store_transposed(self, isa: Isa, tile: *mut u8, pitch: usize) {
        let staged = Self { start: tile, row_stride: pitch as isize, column_stride: 1, ..self };
        // SAFETY: as the caller promises. A patch with contiguous columns is a tile of its transpose.
        unsafe {
            match usize::try_from(self.column_stride) {
                Ok(stride) if self.row_stride == 1 => staged.transposed().load(isa, self.start, stride),
                _ => self.store(isa, tile, pitch, None),
            }
        }
    }

    /// Copies the elements from a tile whose rows start `pitch` elements apart.
    ///
    /// # Safety
    /// The machine has `isa`, the patch is writable, and the tile holds its rows in the compute type.
    #[inline]
    pub unsafe fn store(self, isa: Isa, tile: *const u8, pitch: usize, streaming: Option<&Streaming>) {
        let patch = self.joined(pitch);
        // SAFETY: as the caller promises.
        unsafe {
            if patch.is_half() {
                half::store(isa, patch, tile.cast(), pitch, streaming);
            } else {
                by_size!(patch.dtype, gather::scatter(isa, patch, tile.cast(), pitch, streaming));
            }
        }
    }
}
