//! Moving bundles between lanes and host memory.

use crate::formula::arithmetic::round_to_bf16;
use crate::lanes::{Bundle, Compute, DTypes, OneLane, Sink, Source, Value, Vector};

/// Where successive values of a bundle lie.
pub(super) trait Places {
    fn next<T>(&mut self, lanes: usize) -> *mut T;
}

/// Value `i` lies `offset(i)` elements after `starts[i]`.
pub(super) struct Columns<'a, F> {
    starts: &'a [*mut u8; DTypes::CAPACITY],
    at: usize,
    offset: F,
}

impl<'a, F: Fn(usize) -> isize> Columns<'a, F> {
    #[inline(always)]
    pub fn new(starts: &'a [*mut u8; DTypes::CAPACITY], first: usize, offset: F) -> Self {
        Self { starts, at: first, offset }
    }
}

impl<F: Fn(usize) -> isize> Places for Columns<'_, F> {
    #[inline(always)]
    fn next<T>(&mut self, _: usize) -> *mut T {
        self.at += 1;
        self.starts[self.at - 1].cast::<T>().wrapping_offset((self.offset)(self.at - 1))
    }
}

/// The values lie one after another.
pub(super) struct Packed(pub *mut u8);

impl Places for Packed {
    #[inline(always)]
    fn next<T>(&mut self, lanes: usize) -> *mut T {
        let place = self.0.cast::<T>();
        self.0 = place.wrapping_add(lanes).cast();
        place
    }
}

/// Exists only inside [`load`] and [`store`], whose callers vouch for the places.
struct Access<P>(P);

impl<E: Vector, P: Places> Source<E> for Access<P> {
    #[inline(always)]
    fn next<T: Compute>(&mut self) -> Value<E, T> {
        // SAFETY: see `load`.
        unsafe { E::load(self.0.next(E::LANES)) }
    }
}

impl<E: Vector, P: Places> Sink<E> for Access<P> {
    #[inline(always)]
    fn put<T: Compute>(&mut self, value: Value<E, T>) {
        // SAFETY: see `store`.
        unsafe { E::store(self.0.next(E::LANES), value) }
    }
}

/// # Safety
/// Each place holds `E::LANES` values of its type.
#[inline(always)]
pub(super) unsafe fn load<E: Vector, B: Bundle<E>>(places: impl Places) -> B {
    B::gather(&mut Access(places))
}

/// # Safety
/// Each place has room for `E::LANES` values of its type.
#[inline(always)]
pub(super) unsafe fn store<E: Vector, B: Bundle<E>>(places: impl Places, bundle: B) {
    bundle.scatter(&mut Access(places));
}

/// Places that hold bf16 where a formula has f32. It exists only inside [`in_bf16`].
struct Bf16Access<P>(P);

impl<P: Places> Source<OneLane> for Bf16Access<P> {
    #[inline(always)]
    fn next<T: Compute>(&mut self) -> Value<OneLane, T> {
        // SAFETY: see `in_bf16`.
        let bits = unsafe { self.0.next::<u16>(1).read() };
        Value::<OneLane, f32>::splat(f32::from_bits(u32::from(bits) << 16)).cast()
    }
}

impl<P: Places> Sink<OneLane> for Bf16Access<P> {
    #[inline(always)]
    fn put<T: Compute>(&mut self, value: Value<OneLane, T>) {
        let bits = round_to_bf16(value.cast()).get().to_bits();
        // SAFETY: see `in_bf16`.
        unsafe { self.0.next::<u16>(1).write((bits >> 16) as u16) }
    }
}

/// Applies a function of f32 to one element of bf16 in each input, and rounds its results.
///
/// # Safety
/// Each input holds a bf16, and each output has room for one.
#[inline(always)]
pub(super) unsafe fn in_bf16<A: Bundle<OneLane>, B: Bundle<OneLane>>(
    inputs: impl Places,
    outputs: impl Places,
    function: impl FnOnce(A) -> B,
) {
    function(A::gather(&mut Bf16Access(inputs))).scatter(&mut Bf16Access(outputs));
}

/// `count` values in a local array, which the compiler can keep in registers across stores.
#[inline(always)]
pub(super) fn local<A: Copy + Default>(count: usize, value: impl Fn(usize) -> A) -> [A; DTypes::CAPACITY] {
    let (mut values, mut at) = ([A::default(); DTypes::CAPACITY], 0);
    // An iterator would be compiled anew for each of two thousand callers.
    while at < count {
        values[at] = value(at);
        at += 1;
    }
    values
}

/// Asks for the cache line that a loop which is now at `address` will need soon. Any address will do.
#[inline(always)]
pub fn prefetch_ahead<T>(address: *const T) {
    prefetch(address.wrapping_byte_add(2048));
}

/// Asks for the cache line at `address`. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    prefetch_into::<T, false>(address);
}

/// As [`prefetch`], into the second-level cache only.
#[inline(always)]
pub fn prefetch_far<T>(address: *const T) {
    prefetch_into::<T, true>(address);
}

#[inline(always)]
fn prefetch_into<T, const FAR: bool>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if FAR { _mm_prefetch::<_MM_HINT_T1>(address.cast()) } else { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
