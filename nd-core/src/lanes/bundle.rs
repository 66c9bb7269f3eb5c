//! Tuples of values, which formulas take, return and carry through control flow.

use super::{Compute, Executor, Mask, Value};
use crate::DType;

// Loops read and write memory on the word of these traits.
mod sealed {
    pub trait Sealed {}
}
use sealed::Sealed;

impl<T: Compute> Sealed for T {}
impl<E: Executor, T: Compute> Sealed for Value<E, T> {}

/// A list of dtypes that can be built at compile time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DTypes {
    /// Four bits each, the first lowest.
    codes: u128,
    len: usize,
}

impl DTypes {
    /// The most that a list holds, and so the most operands of a formula.
    pub const CAPACITY: usize = 32;

    /// How many there are.
    #[inline(always)]
    pub const fn count(self) -> usize {
        self.len
    }

    /// The dtypes, in order.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = DType> + Clone {
        (0..self.len).map(move |at| self.get(at))
    }

    /// The sum of their sizes.
    pub const fn bytes(self) -> usize {
        let (mut at, mut bytes) = (0, 0);
        while at < self.len {
            (at, bytes) = (at + 1, bytes + self.get(at).size());
        }
        bytes
    }

    #[inline(always)]
    pub(crate) const fn get(self, at: usize) -> DType {
        DType::ALL[(self.codes >> (4 * at)) as usize & 15]
    }

    pub(crate) const fn then(self, rest: Self) -> Self {
        assert!(self.len + rest.len <= Self::CAPACITY, "a formula has at most 32 operands");
        Self { codes: self.codes | rest.codes.wrapping_shl(4 * self.len as u32), len: self.len + rest.len }
    }

    /// As many of that one dtype.
    pub(crate) const fn all_as(self, dtype: DType) -> Self {
        let (mut list, one) = (Self { codes: 0, len: 0 }, Self { codes: dtype as u128, len: 1 });
        while list.len < self.len {
            list = list.then(one);
        }
        list
    }

    pub(crate) const fn all_are(self, dtype: DType) -> bool {
        self.codes == self.all_as(dtype).codes
    }

    pub(crate) const fn all_have_size(self, size: usize) -> bool {
        let mut at = 0;
        while at < self.len && self.get(at).size() == size {
            at += 1;
        }
        at == self.len
    }

    /// Whether the first is a 64-bit type, which then decides the width of masks.
    pub(crate) const fn leads_wide(self) -> bool {
        self.get(0).size() == 8
    }
}

/// A compute type, or a tuple of `Types`.
pub trait Types: Sealed + 'static {
    /// The same structure with a [`Value`] for each type.
    type Values<E: Executor>: Bundle<E>;
    /// The dtypes, in order.
    const DTYPES: DTypes;
}

/// The values of the [`Types`] `T` on the executor `E`.
pub type Values<E, T> = <T as Types>::Values<E>;

/// Makes values of any type.
pub trait Source<E: Executor> {
    /// The next value.
    fn next<T: Compute>(&mut self) -> Value<E, T>;
}

/// Takes values of any type.
pub trait Sink<E: Executor> {
    /// Takes the next value.
    fn put<T: Compute>(&mut self, value: Value<E, T>);
}

/// Makes one value of two.
pub trait Combine<E: Executor> {
    /// Combines one pair.
    fn combine<T: Compute>(&self, a: Value<E, T>, b: Value<E, T>) -> Value<E, T>;
}

/// A mask combines by selecting.
impl<E: Executor> Combine<E> for Mask<E> {
    #[inline(always)]
    fn combine<T: Compute>(&self, a: Value<E, T>, b: Value<E, T>) -> Value<E, T> {
        self.select(a, b)
    }
}

/// A [`Value`], or a tuple of bundles.
pub trait Bundle<E: Executor>: Sealed + Copy {
    /// Takes each value from `source`, in order.
    fn gather(source: &mut impl Source<E>) -> Self;
    /// Gives each value to `sink`, in order.
    fn scatter(self, sink: &mut impl Sink<E>);
    /// Combines each value with its counterpart in `other`.
    fn zip(self, other: Self, how: &impl Combine<E>) -> Self;
}

impl<T: Compute> Types for T {
    type Values<E: Executor> = Value<E, T>;
    const DTYPES: DTypes = DTypes { codes: T::DTYPE as u128, len: 1 };
}

impl<E: Executor, T: Compute> Bundle<E> for Value<E, T> {
    #[inline(always)]
    fn gather(source: &mut impl Source<E>) -> Self {
        source.next()
    }

    #[inline(always)]
    fn scatter(self, sink: &mut impl Sink<E>) {
        sink.put(self);
    }

    #[inline(always)]
    fn zip(self, other: Self, how: &impl Combine<E>) -> Self {
        how.combine(self, other)
    }
}

macro_rules! tuples {
    ($(($($T:ident $i:tt)*))*) => {$(
        impl<$($T),*> Sealed for ($($T,)*) {}

        impl<$($T: Types),*> Types for ($($T,)*) {
            type Values<E: Executor> = ($($T::Values<E>,)*);
            const DTYPES: DTypes = DTypes { codes: 0, len: 0 }$(.then($T::DTYPES))*;
        }

        #[allow(unused, clippy::unused_unit)]
        impl<E: Executor, $($T: Bundle<E>),*> Bundle<E> for ($($T,)*) {
            #[inline(always)]
            fn gather(source: &mut impl Source<E>) -> Self {
                ($($T::gather(source),)*)
            }

            #[inline(always)]
            fn scatter(self, sink: &mut impl Sink<E>) {
                $(self.$i.scatter(sink);)*
            }

            #[inline(always)]
            fn zip(self, other: Self, how: &impl Combine<E>) -> Self {
                ($(self.$i.zip(other.$i, how),)*)
            }
        }
    )*};
}

tuples! { () (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 F 4) (A 0 B 1 C 2 D 3 F 4 G 5) }
