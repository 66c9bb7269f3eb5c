//! One variable's values for the items of a strip.

use crate::Element;
use crate::lanes::Isa;

/// Evaluates an expression with `$T` standing for the unsigned integer of that many bytes.
macro_rules! with_size {
    ($size:expr, $T:ident => $body:expr) => {
        with_size!(@$size, $T => $body; 1 => u8, 2 => u16, 4 => u32, _ => u64)
    };
    (@$size:expr, $T:ident => $body:expr; $($bytes:pat => $type:ty),*) => {
        match $size {
            $($bytes => {
                type $T = $type;
                $body
            })*
        }
    };
}

/// Where a variable's values are. They need not be aligned.
///
/// Every unsafe method needs room at `start` for the items that it is asked about, which overlaps no other
/// register's. What it reads must have been written, and the machine must have any `isa`.
#[derive(Clone, Copy)]
pub(super) struct Register {
    pub start: *mut u8,
    /// Zero if each item has its own value. Else all have the same, and only this many copies of it are written.
    pub copies: u32,
    /// The bytes of one value.
    pub size: u8,
}

impl Register {
    /// Whether all items are known to have the same value.
    #[inline(always)]
    pub fn is_uniform(&self) -> bool {
        self.copies != 0
    }

    /// An item's value, as a type of the register's size.
    #[inline(always)]
    pub unsafe fn get<T>(&self, item: usize) -> T {
        // SAFETY: see the type.
        unsafe { self.element(if self.is_uniform() { 0 } else { item }) }
    }

    /// The same, if the register is not uniform.
    #[inline(always)]
    pub unsafe fn element<T>(&self, item: usize) -> T {
        // SAFETY: see the type.
        unsafe { self.start.cast::<T>().add(item).read_unaligned() }
    }

    /// Gives each item its own value.
    #[inline(always)]
    pub unsafe fn write<T>(&mut self, len: usize, mut value: impl FnMut(usize) -> T) {
        let start = self.start.cast::<T>();
        for item in 0..len {
            // SAFETY: see the type.
            unsafe { start.add(item).write_unaligned(value(item)) };
        }
        self.copies = 0;
    }

    /// Gives all items the low bits of `bits`.
    #[inline]
    pub unsafe fn set(&mut self, bits: u64) {
        // SAFETY: see the type.
        unsafe { with_size!(self.size, T => self.start.cast::<T>().write_unaligned(T::from_word(bits))) };
        self.copies = 1;
    }

    /// Sees to it that the first `len` elements are written.
    #[inline]
    pub unsafe fn spread(&mut self, isa: Isa, len: usize) {
        if self.is_uniform() && (self.copies as usize) < len {
            // SAFETY: see the type.
            unsafe { self.repeat_first(isa, len) };
        }
    }

    unsafe fn repeat_first(&mut self, isa: Isa, len: usize) {
        let mut this = *self;
        // SAFETY: see the type.
        unsafe {
            isa.enter(inlined!(move || with_size!(this.size, T => {
                let value: T = this.element(0);
                this.write(len, inlined!(|_| value));
            })));
        }
        self.copies = len as u32;
    }

    /// Takes the values of another register of the same size.
    #[inline]
    pub unsafe fn copy(&mut self, from: Self, len: usize) {
        // SAFETY: see the type.
        unsafe {
            if from.is_uniform() {
                self.set(with_size!(self.size, T => from.element::<T>(0).to_word()));
            } else {
                self.start.copy_from_nonoverlapping(from.start, len * usize::from(self.size));
                self.copies = 0;
            }
        }
    }

    /// The same where `mask`, which has a byte for each item, is not zero.
    pub unsafe fn blend(&mut self, isa: Isa, from: &mut Self, mask: *const u8, len: usize) {
        // SAFETY: see the type.
        unsafe {
            self.spread(isa, len);
            from.spread(isa, len);
        }
        let (mut to, from) = (*self, *from);
        // SAFETY: see the type.
        unsafe {
            isa.enter(inlined!(move || with_size!(to.size, T => {
                let old = to;
                to.write(len, inlined!(|item| {
                    let (old, new): (T, T) = (old.element(item), from.element(item));
                    if *mask.add(item) != 0 { new } else { old }
                }));
            })));
        }
        self.copies = 0;
    }

    /// Takes the entries of a table at a u32 index, or its last for an index past the end.
    pub unsafe fn look_up(&mut self, table: &[u64], index: Self, len: usize) {
        let entry = |index: u32| table[(index as usize).min(table.len() - 1)];
        // SAFETY: see the type.
        unsafe {
            if index.is_uniform() {
                self.set(entry(index.element(0)));
            } else {
                with_size!(self.size, T => self.write(len, |item| T::from_word(entry(index.element(item)))));
            }
        }
    }
}
