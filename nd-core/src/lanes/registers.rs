//! Primitives on a group of SIMD registers.
//!
//! A group `R` is an array of registers, which these functions read as registers of the type `V`. Each
//! primitive is a small function of its own with the instruction set enabled. The compiler then optimises
//! it once, and a call that it does not inline is still vector code.

use std::mem::MaybeUninit;

use fearless_simd::{Select, SimdBase, SimdFloat, SimdInt, SimdMask};

use super::isa::{Level, Target};
use super::primitive::undefined;
use super::{Binary, Compare, Unary};

/// Part `index` of a group.
///
/// # Safety
/// The group is a whole number of `V`, more than `index`, and its bits are valid as such.
#[inline(always)]
pub(super) unsafe fn part<V: Copy, R>(group: &R, index: usize) -> V {
    // SAFETY: as the caller promises.
    unsafe { std::ptr::from_ref(group).cast::<V>().add(index).read() }
}

/// The group whose parts are `make(0)`, `make(1)` and so on.
///
/// # Safety
/// The group is a whole number of `V`, and their bits are valid in it.
#[inline(always)]
pub(super) unsafe fn assemble<S: Level, V: Copy, R>(make: impl Fn(usize) -> V) -> R {
    S::enter(inlined!(move || {
        let mut group = MaybeUninit::<R>::uninit();
        let mut index = 0;
        while index < const { size_of::<R>() / size_of::<V>() } {
            // SAFETY: the part lies inside the group.
            unsafe { group.as_mut_ptr().cast::<V>().add(index).write(make(index)) };
            index += 1;
        }
        // SAFETY: every part has been written.
        unsafe { group.assume_init() }
    }))
}

/// Applies an expression to corresponding parts of groups. It needs what [`part`] and [`assemble`] need.
macro_rules! each {
    (|$($group:ident: $V:ty),+| $body:expr) => {
        assemble::<S, _, _>(inlined!(move |index| {
            $(let $group: $V = part(&$group, index);)+
            $body
        }))
    };
}
pub(super) use each;

/// # Safety
/// `R` is an array of `V`.
#[inline(always)]
pub(super) unsafe fn float_unary<S: Level, V: SimdFloat<S>, R: Copy>(op: Unary, a: R) -> R {
    // SAFETY: as the caller promises.
    unsafe {
        match op {
            Unary::Neg => each!(|a: V| -a),
            Unary::Abs => each!(|a: V| a.abs()),
            Unary::Sqrt => each!(|a: V| a.sqrt()),
            Unary::Floor => each!(|a: V| a.floor()),
            Unary::Ceil => each!(|a: V| a.ceil()),
            Unary::Trunc => each!(|a: V| a.trunc()),
            Unary::Rint => each!(|a: V| a.round_ties_even()),
            Unary::Not | Unary::RoundF16 | Unary::RoundBf16 => undefined(op, "float registers"),
        }
    }
}

/// Every primitive of floats but `Rem`.
///
/// # Safety
/// `R` is an array of `V`.
#[inline(always)]
pub(super) unsafe fn float_binary<S: Level, V: SimdFloat<S>, R: Copy>(op: Binary, a: R, b: R) -> R {
    // SAFETY: as the caller promises.
    unsafe {
        match op {
            Binary::Add => each!(|a: V, b: V| a + b),
            Binary::Sub => each!(|a: V, b: V| a - b),
            Binary::Mul => each!(|a: V, b: V| a * b),
            Binary::Div => each!(|a: V, b: V| a / b),
            _ => undefined(op, "floats"),
        }
    }
}

/// # Safety
/// `R` is an array of `V`.
#[inline(always)]
pub(super) unsafe fn fma<S: Level, V: SimdFloat<S>, R: Copy>(a: R, b: R, c: R) -> R {
    // SAFETY: as the caller promises.
    unsafe { each!(|a: V, b: V, c: V| a.mul_add_precise(b, c)) }
}

/// # Safety
/// `R` is an array of `V`.
#[inline(always)]
pub(super) unsafe fn integer_unary<S: Level, V: SimdInt<S>, R: Copy>(op: Unary, a: R) -> R {
    // SAFETY: as the caller promises.
    unsafe {
        match op {
            Unary::Neg => each!(|a: V| !a + V::Element::from(true)),
            Unary::Abs => each!(|a: V| a.abs()),
            Unary::Not => each!(|a: V| !a),
            _ => undefined(op, "integers"),
        }
    }
}

/// Every primitive of integers but `Div` and `Rem`. Shift counts are below the lane's width.
///
/// # Safety
/// `R` is an array of `V`.
#[inline(always)]
pub(super) unsafe fn integer_binary<S: Level, V: SimdInt<S>, R: Copy>(op: Binary, a: R, b: R) -> R {
    // SAFETY: as the caller promises.
    unsafe {
        match op {
            Binary::Add => each!(|a: V, b: V| a + b),
            Binary::Sub => each!(|a: V, b: V| a - b),
            Binary::Mul => each!(|a: V, b: V| a * b),
            Binary::And => each!(|a: V, b: V| a & b),
            Binary::Or => each!(|a: V, b: V| a | b),
            Binary::Xor => each!(|a: V, b: V| a ^ b),
            Binary::Shl => each!(|a: V, b: V| a << b),
            Binary::Shr => each!(|a: V, b: V| a >> b),
            Binary::Div | Binary::Rem => undefined(op, "integer registers"),
        }
    }
}

/// # Safety
/// `R` is an array of `V`.
#[inline(always)]
pub(super) unsafe fn mask_binary<S: Level, V: SimdMask<S>, R: Copy>(op: Binary, a: R, b: R) -> R {
    // SAFETY: as the caller promises.
    unsafe {
        match op {
            Binary::And => each!(|a: V, b: V| a & b),
            Binary::Or => each!(|a: V, b: V| a | b),
            Binary::Xor => each!(|a: V, b: V| a ^ b),
            _ => undefined(op, "bool"),
        }
    }
}

/// # Safety
/// `R` is an array of `V`.
#[inline(always)]
pub(super) unsafe fn any<S: Level, V: SimdMask<S>, R: Copy>(mask: R) -> bool {
    // SAFETY: as the caller promises.
    S::enter(inlined!(move || unsafe {
        let mut union: V = part(&mask, 0);
        for index in 1..size_of::<R>() / size_of::<V>() {
            union |= part::<V, R>(&mask, index);
        }
        union.any_true()
    }))
}

/// # Safety
/// `R` is an array of `V`, and `M` one of as many `V::Mask`.
#[inline(always)]
pub(super) unsafe fn compare<S: Level, V: SimdBase<S>, R: Copy, M>(op: Compare, a: R, b: R) -> M {
    // SAFETY: as the caller promises.
    unsafe {
        match op {
            Compare::Eq => each!(|a: V, b: V| a.simd_eq(b)),
            Compare::Ne => each!(|a: V, b: V| a.simd_ne(b)),
            Compare::Lt => each!(|a: V, b: V| a.simd_lt(b)),
            Compare::Le => each!(|a: V, b: V| a.simd_le(b)),
        }
    }
}

/// # Safety
/// `R` is an array of `V`, and `M` one of as many `V::Mask`.
#[inline(always)]
pub(super) unsafe fn select<S: Level, V: SimdBase<S>, R: Copy, M: Copy>(mask: M, a: R, b: R) -> R {
    // SAFETY: as the caller promises.
    unsafe { each!(|mask: V::Mask, a: V, b: V| mask.select(a, b)) }
}

/// # Safety
/// `R` is an array of `V`.
#[inline(always)]
pub(super) unsafe fn unzip<S: Level, V: SimdBase<S>, R: Copy, const ODD: bool>(a: R, b: R) -> R {
    let both = [a, b];
    // SAFETY: `both` has two parts for each of the result's.
    unsafe {
        assemble::<S, V, R>(inlined!(move |index| {
            let (low, high): (V, V) = (part(&both, 2 * index), part(&both, 2 * index + 1));
            if ODD { low.unzip_high(high) } else { low.unzip_low(high) }
        }))
    }
}

/// # Safety
/// `R` is an array of `V`.
#[inline(always)]
pub(super) unsafe fn zip<S: Level, V: SimdBase<S>, R: Copy>(a: R, b: R) -> [R; 2] {
    // SAFETY: the result has two parts for each of an operand's.
    unsafe {
        assemble::<S, V, _>(inlined!(move |index| {
            let (a, b): (V, V) = (part(&a, index / 2), part(&b, index / 2));
            if index % 2 == 0 { a.zip_low(b) } else { a.zip_high(b) }
        }))
    }
}
