//! Loads and stores for the items of a strip.

use super::masks::Items;
use super::register::Register;
use crate::ir::{Access, Memory};
use crate::kernel::element_access::updated;
use crate::kernel::{Region, store_element};
use crate::lanes::Isa;
use crate::{DType, Element, Fault, Faults, Literal, bf16, f16};

/// The element that each item of a strip names.
///
/// A load or a store needs a machine that has `isa`, and a region of its dtype that is valid for `len` items. The
/// index has a register of u64 for each axis, and at least one item is active.
pub(super) struct Elements<'a> {
    pub isa: Isa,
    pub len: usize,
    pub active: Items,
    pub region: Region,
    pub index: &'a [Register],
}

pub(super) type Load = unsafe fn(&Elements<'_>, &mut Register) -> Faults;
pub(super) type Store = unsafe fn(&Elements<'_>, Access, Register) -> Faults;

/// `$function` for a type that moves elements of that dtype between a memory and a register.
macro_rules! moving {
    ($function:ident, $dtype:expr) => {
        match ($dtype, $dtype.size()) {
            (DType::F16, _) => $function::<f16>,
            (DType::BF16, _) => $function::<bf16>,
            (_, 1) => $function::<u8>,
            (_, 2) => $function::<u16>,
            (_, 4) => $function::<u32>,
            _ => $function::<u64>,
        }
    };
}

pub(super) fn loader(memory: &Memory) -> Load {
    moving!(load, memory.dtype)
}

pub(super) fn storer(memory: &Memory) -> Store {
    match memory.dtype {
        dtype if !memory.access.is_atomic() => moving!(store, dtype),
        DType::F32 => update::<f32>,
        DType::F64 => update::<f64>,
        DType::I32 => update::<i32>,
        DType::I64 => update::<i64>,
        DType::U32 => update::<u32>,
        DType::U64 => update::<u64>,
        dtype => panic!("a memory of {dtype} cannot be atomic"),
    }
}

/// The elements as they lie in an array of that dtype.
pub(super) fn pack(dtype: DType, elements: &[Literal]) -> Box<[u64]> {
    let mut words = vec![0u64; (elements.len() * dtype.size()).div_ceil(size_of::<u64>())];
    for (place, element) in bytemuck::cast_slice_mut(&mut words).chunks_exact_mut(dtype.size()).zip(elements) {
        crate::with_dtype!(dtype, T => place.copy_from_slice(bytemuck::bytes_of(&element.get::<T>())));
    }
    words.into()
}

impl Elements<'_> {
    /// Where the first item's element is, if all items have one index and that is in range.
    #[inline(always)]
    unsafe fn shared_place<T>(&self) -> Option<*mut T> {
        if !self.index.iter().all(Register::is_uniform) {
            return None;
        }
        // SAFETY: a uniform register has its first element.
        self.region.locate(0, self.index.iter().map(|axis| unsafe { axis.element(0) })).map(<*mut u8>::cast)
    }

    /// Visits each item, with its element if it is active and that is in range.
    #[inline(always)]
    unsafe fn each<T>(&self, visit: impl FnMut(usize, Option<*mut T>)) -> Faults {
        let region = self.region;
        // SAFETY: the registers have a value for each item.
        unsafe {
            match *self.index {
                [only] => self.each_at(inlined!(|item| region.locate(item, [only.get(item)])), visit),
                [row, column] => {
                    self.each_at(inlined!(|item| region.locate(item, [row.get(item), column.get(item)])), visit)
                }
                ref axes => self.each_at(|item| region.locate(item, axes.iter().map(|axis| axis.get(item))), visit),
            }
        }
    }

    #[inline(always)]
    unsafe fn each_at<T>(
        &self,
        locate: impl Fn(usize) -> Option<*mut u8>,
        mut visit: impl FnMut(usize, Option<*mut T>),
    ) -> Faults {
        let (active, mut faults) = (self.active, Faults::NONE);
        for item in 0..self.len {
            // SAFETY: the item is in the strip.
            let place = unsafe { active.contains(item) }.then(|| locate(item));
            if place == Some(None) {
                faults = Fault::IndexOutOfRange.into();
            }
            visit(item, place.flatten().map(<*mut u8>::cast));
        }
        faults
    }
}

unsafe fn load<T: Element>(elements: &Elements<'_>, to: &mut Register) -> Faults {
    let (len, stride, mut target) = (elements.len, elements.region.item_stride, *to);
    to.copies = 0;
    // SAFETY: see `Elements`. An index that all items share is in range for the inactive ones too.
    unsafe {
        match elements.shared_place::<T>() {
            Some(first) if stride == 0 => to.set(first.read().cast::<T::Compute>().to_word()),
            Some(first) if stride == size_of::<T>() as isize => elements.isa.enter(inlined!(move || {
                target.write(len, inlined!(|item| first.add(item).read().cast::<T::Compute>()));
            })),
            Some(first) => to.write(len, |item| first.byte_offset(item as isize * stride).read().cast::<T::Compute>()),
            None => {
                return elements.each(inlined!(|item, place: Option<*mut T>| {
                    let value = place.map_or(T::default(), |place| place.read());
                    target.start.cast::<T::Compute>().add(item).write_unaligned(value.cast());
                }));
            }
        }
    }
    Faults::NONE
}

/// Stores to memory that belongs to each item.
unsafe fn store<T: Element>(elements: &Elements<'_>, _: Access, from: Register) -> Faults {
    let (len, stride, active) = (elements.len, elements.region.item_stride, elements.active);
    // SAFETY: see `Elements`. The register has a value for each item.
    unsafe {
        let value = inlined!(move |item| from.get::<T::Compute>(item).cast::<T>());
        match elements.shared_place::<T>() {
            Some(first) if stride == size_of::<T>() as isize && !from.is_uniform() => {
                let value = inlined!(move |item| from.element::<T::Compute>(item).cast::<T>());
                elements.isa.enter(inlined!(move || write_run(first, size_of::<T>() as isize, len, active, value)));
            }
            Some(first) if stride == size_of::<T>() as isize => {
                let value = value(0);
                elements.isa.enter(inlined!(move || write_run(
                    first,
                    size_of::<T>() as isize,
                    len,
                    active,
                    inlined!(|_| value)
                )));
            }
            Some(first) => write_run(first, stride, len, active, value),
            None => {
                return elements.each(inlined!(|item, place: Option<*mut T>| {
                    if let Some(place) = place {
                        place.write(value(item));
                    }
                }));
            }
        }
    }
    Faults::NONE
}

/// Writes the active items' values, `stride` bytes apart.
#[inline(always)]
unsafe fn write_run<T>(first: *mut T, stride: isize, len: usize, active: Items, value: impl Fn(usize) -> T) {
    // SAFETY: the caller provides an element and a value for each item.
    unsafe {
        let write = inlined!(|item: usize| first.byte_offset(item as isize * stride).write(value(item)));
        match active.mask {
            None => (0..len).for_each(write),
            Some(mask) => (0..len).filter(|&item| *mask.add(item) != 0).for_each(write),
        }
    }
}

/// Stores to memory with atomic access.
unsafe fn update<T: Element>(elements: &Elements<'_>, access: Access, from: Register) -> Faults {
    // SAFETY: see `Elements`. The register has a value for each item.
    unsafe {
        match elements.shared_place::<T>() {
            // All items want one element, and so do other threads: they are combined first, and contend once.
            Some(place) if elements.region.item_stride == 0 => {
                let values =
                    (0..elements.len).filter(|&item| elements.active.contains(item)).map(|item| from.get(item));
                if let Some(combined) = values.reduce(|old, value| updated(access, old, value)) {
                    store_element(access, place, combined);
                }
                Faults::NONE
            }
            _ => elements.each(inlined!(|item, place: Option<*mut T>| {
                if let Some(place) = place {
                    store_element(access, place, from.get(item));
                }
            })),
        }
    }
}
