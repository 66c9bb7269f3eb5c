//! What a kernel function indexes, and the arrays of a launch in particular.

use std::marker::PhantomData;

use super::registers::Reach;
use super::{Machine, Primitive, Val, operators};
use crate::ir::{Access, Memory};
use crate::kernel::Region;
use crate::lanes::{Executor, OneLane, Scope, Value};
use crate::{Element, Fault, Float, Integer, Number};

pub type MemoryOf<E> = <<E as Executor>::Machine as Machine<E>>::Memory;

macro_rules! usages {
    ($($(#[$doc:meta])* $Name:ident;)*) => {$(
        $(#[$doc])*
        pub struct $Name<T, const R: usize = 1>(std::convert::Infallible, PhantomData<T>);
    )*};
}

usages! {
    /// A parameter of a kernel function for `R` axes of an array, as a slice is for one.
    ///
    /// It is indexed as `a[[i, j]]`, and `a.dim(0)` is the length of an axis. `&mut Tensor` can be written.
    Tensor;
    /// A parameter of a kernel function for an array that all items add to, with `a.atomic_add([i, j], value)`.
    ///
    /// The sum of floats depends on the order of the items, and so may differ from run to run. That method is
    /// `atomic_add_unordered`.
    AtomicSum;
    /// A parameter of a kernel function for an array that all items lower, with `a.atomic_min([i, j], value)`.
    AtomicMin;
    /// A parameter of a kernel function for an array that all items raise, with `a.atomic_max([i, j], value)`.
    AtomicMax;
    #[doc(hidden)]
    ReadOnly;
}

/// An array that is borrowed for `'a`, and has `R` axes of `T`.
pub struct Window<'a, E: Executor, T, const R: usize, U> {
    pub(super) memory: MemoryOf<E>,
    types: PhantomData<(&'a T, U)>,
}

impl<E: Executor, T: Element, const R: usize, U> Window<'_, E, T, R, U> {
    /// # Safety
    /// The memory is as this type says, and allows the usage `U`.
    #[inline(always)]
    pub(super) unsafe fn new(memory: MemoryOf<E>) -> Self {
        const { assert!(R >= 1 && R <= Memory::MAX_RANK, "an array of a kernel function has 1 to 4 axes") };
        Self { memory, types: PhantomData }
    }
}

impl<'a, T: Element> Window<'a, OneLane, T, 1, ReadOnly<T>> {
    /// The slice of a call on plain values.
    pub fn of<P: Primitive<Element = T>>(slice: &'a [P]) -> Self {
        // SAFETY: this only reads the slice.
        unsafe { Self::new(whole(std::ptr::from_ref(slice).cast_mut())) }
    }
}

impl<'a, T: Element> Window<'a, OneLane, T, 1, Tensor<T>> {
    /// The slice of a call on plain values.
    pub fn of_mut<P: Primitive<Element = T>>(slice: &'a mut [P]) -> Self {
        // SAFETY: the slice is borrowed for writing.
        unsafe { Self::new(whole(slice)) }
    }
}

fn whole<P: Primitive>(slice: *mut [P]) -> Reach {
    const { assert!(size_of::<P>() == size_of::<P::Element>()) };
    let axes = [(slice.len(), size_of::<P>() as isize); Memory::MAX_RANK];
    Reach { region: Region { start: slice.cast(), item_stride: 0, axes }, is_whole: true }
}

/// An array with `R` axes of `T`.
pub trait Indexed<E: Executor, T: Element, const R: usize> {
    /// `self[index]`. A `UNIFORM` index is sure to be the same in all lanes.
    fn load<const UNIFORM: bool>(&self, index: [Val<E, u64>; R], scope: &mut Scope<E>) -> Val<E, T>;
    fn extent(&self, axis: usize) -> Val<E, u64>;

    #[inline(always)]
    fn len(&self, _: &mut Scope<E>) -> Val<E, u64> {
        self.extent(0)
    }

    #[inline(always)]
    fn is_empty(&self, scope: &mut Scope<E>) -> Val<E, bool> {
        operators::eq(self.extent(0), Val::constant(0), scope)
    }

    /// The length of an axis. An axis that is not there is an index out of range.
    #[inline(always)]
    fn dim(&self, axis: Val<E, u64>, scope: &mut Scope<E>) -> Val<E, u64> {
        if let Some(axis) = axis.uniform().filter(|&axis| axis < R as u64) {
            return self.extent(axis as usize);
        }
        scope.raise(axis.lanes.ge(Value::of(R as u64)), Fault::IndexOutOfRange);
        let mut len = self.extent(0).lanes.cast::<u64>();
        for other in 1..R {
            len = axis.lanes.eq(Value::of(other as u64)).select(self.extent(other).lanes, len);
        }
        Val::exact(len)
    }
}

/// What can be passed as `&[T]` or `&Tensor<T, R>`.
pub trait Readable<E: Executor, T: Element, const R: usize>: Indexed<E, T, R> {
    fn share(&self) -> Window<'_, E, T, R, ReadOnly<T, R>>;
}

/// What can be written at an index.
pub trait Writable<E: Executor, T: Element, const R: usize>: Indexed<E, T, R> {
    /// `self[index] = value`. Unless `MASKED`, the lanes that are not active may change too.
    fn store<const UNIFORM: bool, const MASKED: bool>(
        &mut self,
        index: [Val<E, u64>; R],
        value: Val<E, T>,
        scope: &mut Scope<E>,
    );
}

/// What can be passed as `&mut [T]` or `&mut Tensor<T, R>`.
pub trait Lendable<E: Executor, T: Element, const R: usize>: Readable<E, T, R> + Writable<E, T, R> {
    fn lend(&mut self) -> Window<'_, E, T, R, Tensor<T, R>>;
}

macro_rules! readable_windows {
    ($($Usage:ident)*) => {$(
        impl<E: Executor, T: Element, const R: usize> Indexed<E, T, R> for Window<'_, E, T, R, $Usage<T, R>> {
            #[inline(always)]
            fn load<const UNIFORM: bool>(&self, index: [Val<E, u64>; R], scope: &mut Scope<E>) -> Val<E, T> {
                // SAFETY: see `new`.
                unsafe { E::Machine::load(self.memory, index, scope) }
            }

            #[inline(always)]
            fn extent(&self, axis: usize) -> Val<E, u64> {
                E::Machine::len(self.memory, axis)
            }
        }

        impl<E: Executor, T: Element, const R: usize> Readable<E, T, R> for Window<'_, E, T, R, $Usage<T, R>> {
            #[inline(always)]
            fn share(&self) -> Window<'_, E, T, R, ReadOnly<T, R>> {
                // SAFETY: it is the same memory.
                unsafe { Window::new(self.memory) }
            }
        }
    )*};
}

readable_windows!(ReadOnly Tensor);

impl<E: Executor, T: Element, const R: usize> Writable<E, T, R> for Window<'_, E, T, R, Tensor<T, R>> {
    #[inline(always)]
    fn store<const UNIFORM: bool, const MASKED: bool>(
        &mut self,
        index: [Val<E, u64>; R],
        value: Val<E, T>,
        scope: &mut Scope<E>,
    ) {
        // SAFETY: see `new`.
        unsafe { E::Machine::store(self.memory, Access::Write, index, value, scope) }
    }
}

impl<E: Executor, T: Element, const R: usize> Lendable<E, T, R> for Window<'_, E, T, R, Tensor<T, R>> {
    #[inline(always)]
    fn lend(&mut self) -> Window<'_, E, T, R, Tensor<T, R>> {
        // SAFETY: it is the same memory.
        unsafe { Window::new(self.memory) }
    }
}

macro_rules! atomics {
    ($($Usage:ident $access:ident $Class:ident $method:ident,)*) => {$(
        impl<E: Executor, T: $Class, const R: usize> Window<'_, E, T, R, $Usage<T, R>> {
            #[inline(always)]
            pub fn $method(&self, index: [Val<E, u64>; R], value: Val<E, T>, scope: &mut Scope<E>) {
                const { assert!(size_of::<T>() >= 4, "atomics need numbers of 32 or 64 bits") };
                // SAFETY: see `new`.
                unsafe { E::Machine::store(self.memory, Access::$access, index, value, scope) }
            }
        }
    )*};
    (shapes $($Usage:ident)*) => {$(
        impl<E: Executor, T: Element, const R: usize> Window<'_, E, T, R, $Usage<T, R>> {
            #[inline(always)]
            pub fn reborrow(&self) -> Window<'_, E, T, R, $Usage<T, R>> {
                // SAFETY: it is the same memory.
                unsafe { Window::new(self.memory) }
            }

            #[inline(always)]
            pub fn len(&self, _: &mut Scope<E>) -> Val<E, u64> {
                E::Machine::len(self.memory, 0)
            }

            #[inline(always)]
            pub fn dim(&self, axis: Val<E, u64>, scope: &mut Scope<E>) -> Val<E, u64> {
                // SAFETY: nothing is loaded through it.
                unsafe { Window::<E, T, R, ReadOnly<T, R>>::new(self.memory) }.dim(axis, scope)
            }
        }
    )*};
}

atomics!(AtomicSum Add Integer atomic_add, AtomicSum Add Float atomic_add_unordered, AtomicMin Min Number atomic_min, AtomicMax Max Number atomic_max,);
atomics!(shapes AtomicSum AtomicMin AtomicMax);
