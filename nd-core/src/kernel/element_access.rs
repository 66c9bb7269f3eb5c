//! Loading and storing one element of a [`Region`], which is what vector code falls back to.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::Region;
use crate::ir::Access;
use crate::lanes::{Binary, Compute};
use crate::{DType, Element};

impl Region {
    /// Where an item's element is, if the index is in range.
    #[inline(always)]
    pub(crate) fn locate(&self, item: usize, index: impl IntoIterator<Item = u64>) -> Option<*mut u8> {
        let mut offset = item as isize * self.item_stride;
        for (at, (len, stride)) in index.into_iter().zip(self.axes) {
            if at >= len as u64 {
                return None;
            }
            offset += at as isize * stride;
        }
        Some(self.start.wrapping_offset(offset))
    }

    /// Adds `len` neighbouring sums to as many that are `stride` bytes apart, atomically.
    ///
    /// # Safety
    /// Both have those elements, of a dtype that atomics take.
    pub unsafe fn add_sums(dtype: DType, (to, stride): (*mut u8, isize), sums: *const u8, len: usize) {
        unsafe fn add<T: Element>(to: *mut u8, stride: isize, sums: *const u8, len: usize) {
            // SAFETY: as the caller promises.
            unsafe {
                let sums = std::slice::from_raw_parts(sums.cast::<T>(), len).iter().enumerate();
                for (at, &sum) in sums.filter(|(_, sum)| sum.to_word() != 0) {
                    store_element(Access::Add, to.offset(at as isize * stride).cast(), sum);
                }
            }
        }
        let add = match dtype {
            DType::F32 => add::<f32>,
            DType::F64 => add::<f64>,
            DType::I32 | DType::U32 => add::<u32>,
            _ => add::<u64>,
        };
        // SAFETY: as the caller promises.
        unsafe { add(to, stride, sums, len) }
    }
}

/// What an element becomes when `value` is stored with that access.
#[inline(always)]
pub(super) fn updated<T: Element>(access: Access, old: T, value: T) -> T {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    // Equal floats differ only as zeros, of which the negative has the higher bits.
    let is_below = |a: T, b: T| a < b || (a == b && a.to_word() > b.to_word());
    match access {
        Access::Add => T::Compute::binary(Binary::Add, old.cast(), value.cast()).cast(),
        Access::Min if !is_nan(value) && !is_below(value, old) => old,
        Access::Max if !is_nan(value) && !is_below(old, value) => old,
        _ => value,
    }
}

/// Stores `value` as [`Instr::Store`](crate::ir::Instr::Store) does.
///
/// # Safety
/// `place` is an aligned, writable element. With atomic access it has 32 or 64 bits, and else no other thread uses it.
#[inline(always)]
pub(crate) unsafe fn store_element<T: Element>(access: Access, place: *mut T, value: T) {
    let update = |old: u64| Some(updated(access, T::from_word(old), value).to_word()).filter(|&new| new != old);
    let adds_integers = access == Access::Add && T::DTYPE.is_integer();
    // SAFETY: as the caller promises.
    unsafe {
        match size_of::<T>() {
            _ if !access.is_atomic() => place.write(value),
            4 if adds_integers => _ = AtomicU32::from_ptr(place.cast()).fetch_add(value.to_word() as u32, Relaxed),
            4 => {
                let update = |old: u32| update(old.into()).map(|new| new as u32);
                _ = AtomicU32::from_ptr(place.cast()).fetch_update(Relaxed, Relaxed, update);
            }
            _ if adds_integers => _ = AtomicU64::from_ptr(place.cast()).fetch_add(value.to_word(), Relaxed),
            _ => _ = AtomicU64::from_ptr(place.cast()).fetch_update(Relaxed, Relaxed, update),
        }
    }
}
