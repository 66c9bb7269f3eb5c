//! Instruction sets, and code compiled for each.

use std::fmt;

use super::simd::Lanes;
use super::{Compute, Executor, Mask, OneLane, Real, Value};

/// An instruction set that CPU loops are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// Scalar code for the build's target. It runs anywhere.
    Portable,
    /// x86-64-v3: AVX2, FMA and F16C.
    Avx2,
    /// AVX-512 as in Ice Lake, Zen 4 and later.
    Avx512,
    /// 64-bit Arm.
    Neon,
}

impl Isa {
    /// Every instruction set, worst first.
    pub const ALL: [Isa; 4] = [Self::Portable, Self::Avx2, Self::Avx512, Self::Neon];

    /// Whether this machine has it, and the build too.
    pub fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => fearless_simd::Level::new().as_avx2().is_some(),
            #[cfg(all(target_arch = "x86_64", not(nd_no_avx512)))]
            Self::Avx512 => fearless_simd::Level::new().as_avx512().is_some(),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => fearless_simd::Level::new().as_neon().is_some(),
            _ => false,
        }
    }

    /// Those that this machine has, worst first.
    pub fn available() -> impl Iterator<Item = Isa> {
        Self::ALL.into_iter().filter(|isa| isa.is_available())
    }

    /// The best that this machine has.
    pub fn best() -> Isa {
        Self::available().last().unwrap_or(Self::Portable)
    }

    /// Runs an [`inlined!`](crate::inlined) closure, compiled for this instruction set.
    ///
    /// # Safety
    /// The machine has it.
    #[inline]
    pub unsafe fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => fearless_simd::Avx2::enter(body),
            #[cfg(all(target_arch = "x86_64", not(nd_no_avx512)))]
            Self::Avx512 => fearless_simd::Avx512::enter(body),
            _ => body(),
        }
    }

    /// `portable`, `avx2`, `avx512` or `neon`.
    pub fn name(self) -> &'static str {
        ["portable", "avx2", "avx512", "neon"][self as usize]
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// An executor whose lanes are in the CPU's registers.
pub(crate) trait Vector: Executor<Machine = crate::subset::Registers> {
    const LANES: usize;

    /// See [`Target::enter`].
    fn enter<R>(body: impl FnOnce() -> R) -> R;

    /// # Safety
    /// `from` points to `LANES` elements.
    unsafe fn load<T: Compute>(from: *const T) -> Value<Self, T>;
    /// # Safety
    /// `to` has room for `LANES` elements.
    unsafe fn store<T: Compute>(to: *mut T, value: Value<Self, T>);
    /// Stores past the cache, where the instruction set can.
    ///
    /// # Safety
    /// As for a store, and `to` starts a cache line. The thread fences before the elements are used.
    #[inline(always)]
    unsafe fn stream<T: Real>(to: *mut T, value: Value<Self, T>) {
        // SAFETY: as the caller promises.
        unsafe { Self::store(to, value) }
    }
    /// The even or odd lanes of `a`, then those of `b`. Both are numbers.
    fn unzip<T: Compute, const ODD: bool>(a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T>;
    /// The lanes of `a` and `b` in turn: the first half of them, and the second. Both are numbers.
    fn zip<T: Compute>(a: Value<Self, T>, b: Value<Self, T>) -> (Value<Self, T>, Value<Self, T>);
    fn any(mask: Mask<Self>) -> bool;

    /// The same value, without the compiler knowing where it came from. That costs no instruction.
    ///
    /// The compiler turns a choice between a new value and the one in memory into a masked store, which with AVX2 takes
    /// AMD's processors some 20 times as long.
    #[inline(always)]
    fn settled<T: Compute>(value: Value<Self, T>) -> Value<Self, T> {
        value
    }
}

/// 0, 1, 2 and so on.
#[inline(always)]
pub(crate) fn lane_numbers<E: Vector>() -> Value<E, i64> {
    const NUMBERS: [i64; 64] = {
        let (mut numbers, mut at) = ([0; 64], 0);
        while at < numbers.len() {
            (numbers[at], at) = (at as i64, at + 1);
        }
        numbers
    };
    const { assert!(E::LANES <= NUMBERS.len()) };
    // SAFETY: there is a number for each lane.
    unsafe { E::load(NUMBERS.as_ptr()) }
}

/// An [`Isa`] as a type. Code that is generic over one may run only on a machine that has it.
pub(crate) trait Target: 'static {
    /// `K` registers of 32-bit lanes, with masks as wide as `M`.
    type Lanes<M: Real, const K: usize>: Vector;

    /// Runs `body`, which must be `#[inline(always)]`, compiled for this instruction set.
    fn enter<R>(body: impl FnOnce() -> R) -> R;
}

impl Target for OneLane {
    type Lanes<M: Real, const K: usize> = OneLane;

    #[inline(always)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
}

/// A SIMD level whose presence is taken for granted, as [`Target`] allows.
pub(crate) trait Level: fearless_simd::Simd {
    fn present() -> Self;
}

impl<S: Level> Target for S {
    type Lanes<M: Real, const K: usize> = Lanes<S, M, K>;

    #[inline(always)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        S::present().vectorize(body)
    }
}

macro_rules! levels {
    ($($arch:literal $Level:ident,)*) => {$(
        #[cfg(target_arch = $arch)]
        impl Level for fearless_simd::$Level {
            #[inline(always)]
            fn present() -> Self {
                // SAFETY: this trait is private, and reached only through unsafe entry points whose callers
                // have checked `Isa::is_available`.
                unsafe { Self::assume_supported() }
            }
        }
    )*};
}

levels!("x86_64" Avx2, "x86_64" Avx512, "aarch64" Neon,);

/// An array with an entry for each of [`Isa::ALL`], in which `$X` names the [`Target`].
macro_rules! per_isa {
    ($X:ident => $entry:expr) => {
        [
            { type $X = $crate::lanes::OneLane; $entry },
            per_isa!(@on target_arch = "x86_64", Avx2, $X => $entry),
            per_isa!(@on all(target_arch = "x86_64", not(nd_no_avx512)), Avx512, $X => $entry),
            per_isa!(@on target_arch = "aarch64", Neon, $X => $entry),
        ]
    };
    (@on $is_built:meta, $Level:ident, $X:ident => $entry:expr) => {{
        #[cfg($is_built)]
        type $X = fearless_simd::$Level;
        #[cfg(not($is_built))]
        type $X = $crate::lanes::OneLane;
        $entry
    }};
}
pub(crate) use per_isa;
