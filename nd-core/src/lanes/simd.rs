//! The executor on SIMD registers.
//!
//! A value of up to 32 bits fills `K` registers of 32-bit lanes, sign- or zero-extended. One of 64 bits
//! fills `2K`. Masks have the width of `M`, and are converted where they meet values of the other width.

use std::marker::PhantomData;
use std::mem::transmute_copy;

use fearless_simd::{MaskNarrow, MaskWiden, SimdBase, SimdFloat, SimdInt, SimdMask, SimdNarrow, SimdWiden};

use super::convert;
use super::isa::{Level, Target};
use super::registers::{self, assemble, each, part};
use super::{Binary, Bundle, Compare, Compute, Executor, Mask, Numeric, Real, Scope, Unary, Value, Values, Vector};
use crate::formula::Formula;
use crate::formula::arithmetic::{round_to_bf16, round_to_f16};
use crate::{DType, Element, Fault};

#[derive(Clone, Copy)]
pub(crate) struct Lanes<S, M, const K: usize>(PhantomData<(S, M)>);

type WordMasks<S, const K: usize> = [<S as fearless_simd::Simd>::mask32s; K];
type DoubleMasks<S, const K: usize> = [[<S as fearless_simd::Simd>::mask64s; 2]; K];

/// Whether the compute type `$T` is one of these dtypes, as a constant that prunes the other branch.
macro_rules! is {
    ($T:ty, $($dtype:ident)|+) => { const { matches!(<$T>::DTYPE, $(DType::$dtype)|+) } };
}

/// Calls `$float` or `$integer` with the register type that holds the number `$T`.
macro_rules! on_registers {
    ($T:ty, $float:ident | $integer:ident::<$($rest:tt),*>($($argument:expr),*)) => {
        if is!($T, F32) {
            registers::$float::<S, S::f32s, $($rest),*>($($argument),*)
        } else if is!($T, F64) {
            registers::$float::<S, S::f64s, $($rest),*>($($argument),*)
        } else if is!($T, I64) {
            registers::$integer::<S, S::i64s, $($rest),*>($($argument),*)
        } else if is!($T, U64) {
            registers::$integer::<S, S::u64s, $($rest),*>($($argument),*)
        } else if is!($T, I8 | I16 | I32) {
            registers::$integer::<S, S::i32s, $($rest),*>($($argument),*)
        } else {
            registers::$integer::<S, S::u32s, $($rest),*>($($argument),*)
        }
    };
}

impl<S: Level, M: Real, const K: usize> Lanes<S, M, K> {
    /// Masks for the lanes of `T` as masks for the lanes of `U`.
    ///
    /// # Safety
    /// `A` and `B` are those two groups of masks.
    #[inline(always)]
    unsafe fn resize<A: Copy, B, T: Compute, U: Compute>(from: A) -> B {
        // SAFETY: as the caller promises.
        unsafe {
            if const { (size_of::<T>() == 8) == (size_of::<U>() == 8) } {
                transmute_copy(&from)
            } else if const { size_of::<T>() == 8 } {
                each!(|from: [S::mask64s; 2]| from[0].narrow(from[1]))
            } else {
                each!(|from: S::mask32s| <[S::mask64s; 2]>::from(from.widen()))
            }
        }
    }

    /// Restores the extension of a narrow integer after its lane may have overflowed.
    #[inline(always)]
    fn wrap<T: Compute>(value: Value<Self, T>) -> Value<Self, T> {
        if !is!(T, I8 | I16 | U8 | U16) {
            return value;
        }
        let (value, spare) = (value.0, 32 - 8 * size_of::<T>() as u32);
        // SAFETY: a narrow integer is held in 32-bit lanes.
        Value(unsafe {
            if is!(T, I8 | I16) {
                each!(|value: S::i32s| (value << spare) >> spare)
            } else {
                each!(|value: S::u32s| value & (u32::MAX >> spare))
            }
        })
    }

    /// While the quotient is a whole number that a float holds, one fused step leaves the exact remainder, or that
    /// less the divisor if the division has rounded up. Out of line, so that it costs other primitives no build time.
    #[inline(never)]
    fn float_rem<T: Real>(a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T> {
        Self::enter(inlined!(|| {
            let quotient = (a.abs() / b.abs()).trunc();
            let rest = (-quotient).mul_add(b.abs(), a.abs());
            (!(quotient.lt((1u64 << T::FRACTION_BITS) as f64) & b.is_finite())).patch(
                rest.lt(0.0).select(rest + b.abs(), rest).times_sign(a),
                inlined!(|| Self::per_lane(a, b, inlined!(|a, b| T::binary(Binary::Rem, a, b)))),
            )
        }))
    }

    /// Applies what has no instruction to one lane after another, out of line.
    #[inline(never)]
    fn per_lane<T: Compute, U: Compute>(a: Value<Self, T>, b: Value<Self, T>, f: impl Fn(T, T) -> U) -> Value<Self, U> {
        assert!(!is!(T, Bool) && !is!(U, Bool));
        // SAFETY: a number's registers are an array of `LANES` of its lane type.
        Value(unsafe { each!(|a: T::Lane, b: T::Lane| f(a.cast(), b.cast()).cast::<U::Lane>()) })
    }
}

impl<S: Level, M: Real, const K: usize> Executor for Lanes<S, M, K> {
    type Repr<T: Compute> = T::Pick<M::Pick<(), WordMasks<S, K>, DoubleMasks<S, K>>, [S::u32s; K], [[S::u64s; 2]; K]>;
    type Machine = crate::subset::Registers;

    #[inline(always)]
    fn splat<T: Compute>(value: T) -> Value<Self, T> {
        let word = value.cast::<T::Lane>().to_word();
        // SAFETY: each branch makes the registers that `Repr` picks.
        Value(unsafe {
            if is!(T, Bool) && is!(M, F64) {
                assemble::<S, _, _>(inlined!(move |_| <S::mask64s as SimdMask<S>>::splat(S::present(), word != 0)))
            } else if is!(T, Bool) {
                assemble::<S, _, _>(inlined!(move |_| <S::mask32s as SimdMask<S>>::splat(S::present(), word != 0)))
            } else if const { size_of::<T>() == 8 } {
                assemble::<S, _, _>(inlined!(move |_| S::u64s::splat(S::present(), word)))
            } else {
                assemble::<S, _, _>(inlined!(move |_| S::u32s::splat(S::present(), word as u32)))
            }
        })
    }

    #[inline(always)]
    fn unary<T: Compute>(op: Unary, a: Value<Self, T>) -> Value<Self, T> {
        if is!(T, Bool) {
            return Self::binary(Binary::Xor, a, Value::of(true));
        }
        if is!(T, F32) && matches!(op, Unary::RoundF16 | Unary::RoundBf16) {
            return if op == Unary::RoundF16 { round_to_f16(a.cast()) } else { round_to_bf16(a.cast()) }.cast();
        }
        // SAFETY: the register type is the one that holds `T`.
        Self::wrap(Value(unsafe { on_registers!(T, float_unary | integer_unary::<_>(op, a.0)) }))
    }

    #[inline(always)]
    fn binary<T: Compute>(op: Binary, a: Value<Self, T>, mut b: Value<Self, T>) -> Value<Self, T> {
        // SAFETY: each register type is the one that holds `T`.
        unsafe {
            if is!(T, Bool) && is!(M, F64) {
                return Value(registers::mask_binary::<S, S::mask64s, _>(op, a.0, b.0));
            } else if is!(T, Bool) {
                return Value(registers::mask_binary::<S, S::mask32s, _>(op, a.0, b.0));
            }
            match op {
                Binary::Rem if is!(T, F32) => return Self::float_rem::<f32>(a.cast(), b.cast()).cast(),
                Binary::Rem if is!(T, F64) => return Self::float_rem::<f64>(a.cast(), b.cast()).cast(),
                Binary::Rem => return Self::per_lane(a, b, inlined!(|a, b| T::binary(Binary::Rem, a, b))),
                Binary::Div if !is!(T, F32 | F64) => {
                    return Self::per_lane(a, b, inlined!(|a, b| T::binary(Binary::Div, a, b)));
                }
                Binary::Shl | Binary::Shr if !is!(T, F32 | F64) => {
                    let largest = Value::<Self, T>::of(8 * size_of::<T>() as u32 - 1);
                    b = Value(on_registers!(T, float_binary | integer_binary::<_>(Binary::And, b.0, largest.0)));
                }
                _ => {}
            }
            Self::wrap(Value(on_registers!(T, float_binary | integer_binary::<_>(op, a.0, b.0))))
        }
    }

    #[inline(always)]
    fn compare<T: Compute>(op: Compare, a: Value<Self, T>, b: Value<Self, T>) -> Mask<Self> {
        assert!(!is!(T, Bool));
        // SAFETY: the register type is the one that holds `T`, and the masks have its width.
        Value(unsafe {
            let masks: T::Pick<(), WordMasks<S, K>, DoubleMasks<S, K>> =
                on_registers!(T, compare | compare::<_, _>(op, a.0, b.0));
            Self::resize::<_, _, T, M>(masks)
        })
    }

    #[inline(always)]
    fn fma<T: Real>(a: Value<Self, T>, b: Value<Self, T>, c: Value<Self, T>) -> Value<Self, T> {
        // SAFETY: the register type is the one that holds `T`.
        Value(unsafe {
            if is!(T, F32) {
                registers::fma::<S, S::f32s, _>(a.0, b.0, c.0)
            } else {
                registers::fma::<S, S::f64s, _>(a.0, b.0, c.0)
            }
        })
    }

    #[inline(always)]
    fn select<T: Compute>(mask: Mask<Self>, a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T> {
        assert!(!is!(T, Bool));
        // SAFETY: the register type is the one that holds `T`, and the masks have its width.
        Value(unsafe {
            let masks: T::Pick<(), WordMasks<S, K>, DoubleMasks<S, K>> = Self::resize::<_, _, M, T>(mask.0);
            on_registers!(T, select | select::<_, _>(masks, a.0, b.0))
        })
    }

    #[inline(always)]
    fn cast<T: Compute, U: Compute>(value: Value<Self, T>) -> Value<Self, U> {
        assert!(!is!(T, Bool) && !is!(U, Bool));
        let a = value.0;
        // SAFETY: each branch reads the registers that hold `T` and makes those that hold `U`.
        Self::wrap(Value(unsafe {
            if is!(T, F32) && is!(U, F64) {
                each!(|a: S::f32s| <[S::f64s; 2]>::from(a.widen()))
            } else if is!(T, F64) && is!(U, F32) {
                each!(|a: [S::f64s; 2]| a[0].narrow(a[1]))
            } else if is!(T, I8 | I16 | I32 | U8 | U16) && is!(U, F32) {
                each!(|a: S::i32s| a.to_float::<S::f32s>())
            } else if is!(T, F32 | F64) || is!(U, F32 | F64) {
                let quick = if is!(T, F32) {
                    convert::from_single(value.cast(), Value(each!(|a: S::f32s| a.to_int_precise::<S::i32s>())))
                } else if is!(T, F64) {
                    convert::from_double(value.cast())
                } else if is!(U, F32) {
                    convert::to_single(value).map(inlined!(|single| single.cast()))
                } else {
                    Some(convert::to_double(value).cast())
                };
                return match quick {
                    Some(converted) => converted,
                    None => Self::per_lane(value, value, inlined!(|a: T, _| a.cast())),
                };
            } else if is!(T, I64 | U64) && !is!(U, I64 | U64) {
                each!(|a: [S::u64s; 2]| a[0].narrow(a[1]))
            } else if is!(T, I8 | I16 | I32) && is!(U, I64 | U64) {
                each!(|a: S::i32s| <[S::i64s; 2]>::from(a.widen()))
            } else if is!(T, U8 | U16 | U32) && is!(U, I64 | U64) {
                each!(|a: S::u32s| <[S::u64s; 2]>::from(a.widen()))
            } else {
                transmute_copy(&a)
            }
        }))
    }

    #[inline(always)]
    fn bitcast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U> {
        assert!(const { size_of::<T>() == size_of::<U>() && size_of::<T>() >= 4 });
        // SAFETY: numbers of one size are held in the same registers.
        unsafe { transmute_copy(&a) }
    }

    #[inline(always)]
    fn lookup<T: Numeric>(table: &'static [T], index: Value<Self, u32>) -> Value<Self, T> {
        Self::per_lane(index, index, inlined!(|index: u32, _| table[(index as usize).min(table.len() - 1)]))
    }

    #[inline(always)]
    fn when<B: Bundle<Self>, const RARE: bool>(condition: Mask<Self>, skipped: B, body: impl FnOnce() -> B) -> B {
        if !Self::any(condition) {
            return skipped;
        }
        if RARE {
            super::cold_path();
        }
        body().zip(skipped, &condition)
    }

    #[inline(always)]
    fn repeat<B: Bundle<Self>>(
        mut state: B,
        running: impl Fn(B) -> Mask<Self>,
        mut body: impl FnMut(Mask<Self>, B) -> B,
    ) -> B {
        loop {
            let lanes = running(state);
            if !Self::any(lanes) {
                return state;
            }
            state = body(lanes, state).zip(state, &lanes);
        }
    }

    #[inline(never)]
    fn call<F: Formula>(scope: &mut Scope<Self>, inputs: Values<Self, F::Inputs>) -> Values<Self, F::Outputs> {
        S::enter(inlined!(move || F::apply(scope, inputs)))
    }

    #[inline(always)]
    fn raise(lanes: Mask<Self>, _: Fault) -> bool {
        Self::any(lanes)
    }
}

/// A register whose low bytes are those at `from`, and whose others are zero.
///
/// # Safety
/// `from` points to that many bytes, which are no more than a register's.
#[inline(always)]
unsafe fn load_low<S: Level, V: SimdBase<S>>(from: *const u8, bytes: usize) -> V {
    let mut register = V::splat(S::present(), false.into());
    // SAFETY: as the caller promises.
    unsafe { std::ptr::copy_nonoverlapping(from, (&raw mut register).cast::<u8>(), bytes) };
    register
}

impl<S: Level, M: Real, const K: usize> Vector for Lanes<S, M, K> {
    const LANES: usize = K * S::u32s::LEN;

    #[inline(always)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        S::enter(body)
    }

    #[inline(always)]
    unsafe fn load<T: Compute>(from: *const T) -> Value<Self, T> {
        let bytes = S::u32s::LEN * size_of::<T>();
        // SAFETY: the caller provides `LANES` elements, of which each register takes its share.
        unsafe {
            if const { size_of::<T>() >= 4 } {
                let from = from.cast::<S::u32s>();
                return Value(assemble::<S, _, _>(inlined!(move |index| from.add(index).read_unaligned())));
            }
            let words: Value<Self, u32> = Value(assemble::<S, S::u32s, _>(inlined!(move |index| {
                let from = from.cast::<u8>().add(index * bytes);
                if is!(T, I8) {
                    load_low::<S, S::i8s>(from, bytes).widen().0.widen().0.cast_unsigned()
                } else if is!(T, I16) {
                    load_low::<S, S::i16s>(from, bytes).widen().0.cast_unsigned()
                } else if is!(T, U16) {
                    load_low::<S, S::u16s>(from, bytes).widen().0
                } else {
                    load_low::<S, S::u8s>(from, bytes).widen().0.widen().0
                }
            })));
            if is!(T, Bool) { words.cast() } else { transmute_copy(&words) }
        }
    }

    #[inline(always)]
    unsafe fn store<T: Compute>(to: *mut T, value: Value<Self, T>) {
        // SAFETY: the caller provides room for `LANES` elements, of which each register fills its share.
        unsafe {
            if const { size_of::<T>() >= 4 } {
                return S::enter(inlined!(move || {
                    for index in 0..size_of_val(&value) / size_of::<S::u32s>() {
                        to.cast::<S::u32s>().add(index).write_unaligned(part(&value, index));
                    }
                }));
            }
            let words = value.cast::<u32>();
            S::enter(inlined!(move || {
                for index in 0..K {
                    let words: S::u32s = part(&words, index);
                    let halves = words.narrow(words);
                    let bytes = halves.narrow(halves);
                    let low = if size_of::<T>() == 2 { (&raw const halves).cast() } else { (&raw const bytes).cast() };
                    std::ptr::copy_nonoverlapping::<T>(low, to.add(index * S::u32s::LEN), S::u32s::LEN);
                }
            }));
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn stream<T: Real>(to: *mut T, value: Value<Self, T>) {
        use std::arch::x86_64::{__m256i, __m512i, _mm256_stream_si256, _mm512_stream_si512};

        // SAFETY: as the caller promises. The two levels of x86-64 have registers of these two sizes.
        S::enter(inlined!(move || unsafe {
            for index in 0..size_of_val(&value) / size_of::<S::u32s>() {
                if const { size_of::<S::u32s>() == 64 } {
                    _mm512_stream_si512(to.cast::<__m512i>().add(index), part(&value, index));
                } else {
                    _mm256_stream_si256(to.cast::<__m256i>().add(index), part(&value, index));
                }
            }
        }));
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn settled<T: Compute>(value: Value<Self, T>) -> Value<Self, T> {
        use std::arch::x86_64::__m256i;

        #[inline]
        #[target_feature(enable = "avx")]
        fn hidden(mut register: __m256i) -> __m256i {
            // SAFETY: it is a comment.
            unsafe {
                std::arch::asm!("/* {0} */", inout(ymm_reg) register, options(pure, nomem, nostack, preserves_flags))
            };
            register
        }
        if is!(T, Bool) || const { size_of::<S::u32s>() != size_of::<__m256i>() } {
            return value;
        }
        let value = value.0;
        // SAFETY: with AVX2, numbers are held in such registers.
        Value(unsafe { each!(|value: __m256i| hidden(value)) })
    }

    #[inline(always)]
    fn unzip<T: Compute, const ODD: bool>(a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T> {
        assert!(!is!(T, Bool));
        // SAFETY: the register type is the one that holds `T`.
        Value(unsafe { on_registers!(T, unzip | unzip::<_, ODD>(a.0, b.0)) })
    }

    #[inline(always)]
    fn zip<T: Compute>(a: Value<Self, T>, b: Value<Self, T>) -> (Value<Self, T>, Value<Self, T>) {
        assert!(!is!(T, Bool));
        // SAFETY: the register type is the one that holds `T`.
        let [first, second] = unsafe { on_registers!(T, zip | zip::<_>(a.0, b.0)) };
        (Value(first), Value(second))
    }

    #[inline(always)]
    fn any(mask: Mask<Self>) -> bool {
        // SAFETY: masks have the width of `M`.
        unsafe {
            if is!(M, F64) {
                registers::any::<S, S::mask64s, _>(mask.0)
            } else {
                registers::any::<S, S::mask32s, _>(mask.0)
            }
        }
    }
}
