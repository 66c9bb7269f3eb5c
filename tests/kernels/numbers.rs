//! The dtypes, their casts and limits, operators and methods.

use nd4rs::prelude::*;
use nd4rs::{Element, Integer};

use crate::compare::{also_in_rust, assert_equivalent, drawn, wild};
use crate::support::on_each_backend;

/// Folds every operator of an integer type into few results.
#[kernel]
fn integers<T: Integer>(a: T, b: T) -> (T, T, T, bool) {
    let divisor = if b == 0 as T { T::MAX } else { b };
    let arithmetic = (a + b) ^ (a * b - T::MIN) ^ (a / divisor) ^ (a % divisor * 3 as T);
    let bits = ((a & b) + (!a | b)) ^ (a << b) ^ (a >> b) ^ a.rotate_right(b as u32);
    (arithmetic, bits, a.max(b) - a.min(b).signum() + a.rem_euclid(divisor), (a < b) ^ (a >= divisor) ^ (a != b))
}

macro_rules! check_integers {
    ($device:expr, $($T:ident)*) => {$(
        let (a, b) = (wild::<$T>(1), wild::<$T>(2));
        assert_equivalent!($device, integers::<$T>(a, b), |a: $T, b: $T| {
            let (divisor, count) = (if b == 0 { $T::MAX } else { b }, b as u32);
            let quotient = a.wrapping_div(divisor) ^ a.wrapping_rem(divisor).wrapping_mul(3);
            let shifts = a.wrapping_shl(count) ^ a.wrapping_shr(count) ^ a.rotate_right(count);
            let sign = i128::from(a.min(b)).signum() as $T;
            (
                a.wrapping_add(b) ^ a.wrapping_mul(b).wrapping_sub($T::MIN) ^ quotient,
                (a & b).wrapping_add(!a | b) ^ shifts,
                a.max(b).wrapping_sub(sign).wrapping_add(a.wrapping_rem_euclid(divisor)),
                (a < b) ^ (a >= divisor) ^ (a != b),
            )
        });
    )*};
}

fn integers_wrap(device: &Device) {
    check_integers!(device, i8 i16 i32 i64 u8 u16 u32 u64);
}

type EachDType = (bool, f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, usize);

#[kernel]
fn casts<T: Element>(x: T) -> EachDType {
    (
        x as bool, x as f16, x as bf16, x as f32, x as f64, x as i8, x as i16, x as i32, x as i64, x as u8, x as u16,
        x as u32, x as u64, x as usize,
    )
}

macro_rules! check_casts {
    ($device:expr, $rising:expr, $($T:ident $Wide:ident)*) => {$(
        // Vectors of small numbers alone take a quicker way.
        let mut x = wild::<$T>(3);
        for (at, x) in x.iter_mut().enumerate().take($rising) {
            *x = (1.37 * 2f64.powi(at as i32 * 66 / $rising as i32 - 2) * if at % 3 == 0 { -1.0 } else { 1.0 }).cast();
        }
        assert_equivalent!($device, casts::<$T>(x), |x: $T| {
            let x = $Wide::from(x);
            let halves = (f16::from_f32(x as f32), bf16::from_f32(x as f32));
            let integers = (x as i8, x as i16, x as i32, x as i64, x as u8, x as u16, x as u32, x as u64, x as usize);
            (x != 0 as $Wide, halves, x as f32, x as f64, integers)
        });
    )*};
}

#[allow(clippy::unnecessary_cast)]
fn casts_are_rusts(device: &Device) {
    for rising in [0, crate::compare::LEN] {
        check_casts!(device, rising, bool i128 f16 f64 bf16 f64 f32 f64 f64 f64);
        check_casts!(device, rising, i8 i128 i32 i128 i64 i128 u16 i128 u32 i128 u64 i128);
    }
}

#[kernel]
fn generic<T: Float>(x: T, y: T) -> (T, T, T, bool) {
    let limit = if x < -1.0 {
        T::MIN
    } else if x < 0.0 {
        T::MIN_POSITIVE
    } else if x < 9.0 {
        T::MAX
    } else {
        T::NEG_INFINITY
    };
    (x * 0.1 + y / 3.0 - T::EPSILON, -x % y, limit, x.is_nan() || y.abs() == T::INFINITY)
}

macro_rules! check_floats {
    ($device:expr, $($T:ident)*) => {$(
        let (x, y, of) = (wild::<$T>(4), wild::<$T>(5), |value: f64| value.cast::<$T>());
        assert_equivalent!($device, generic::<$T>(x, y), |x: $T, y: $T| {
            let limits = [(-1.0, $T::MIN), (0.0, $T::MIN_POSITIVE), (9.0, $T::MAX)];
            let limit = limits.iter().find(|(bound, _)| x < of(*bound)).map_or($T::NEG_INFINITY, |pair| pair.1);
            (x * of(0.1) + y / of(3.0) - $T::EPSILON, -x % y, limit, x.is_nan() || y.is_infinite())
        });
    )*};
}

fn a_generic_function_rounds_to_its_type(device: &Device) {
    check_floats!(device, f16 bf16 f32 f64);
}

also_in_rust! {
    pub fn exact(x: f32, y: f32) -> ([f32; 16], [bool; 3]) {
        let (low, flipped) = (y.abs().min(9.0), f32::from_bits(x.to_bits() ^ 1 << 31));
        let values = [
            x.ceil(), x.floor(), x.round(), x.trunc(), x.round_ties_even(), x.fract(), x.sqrt(), x.recip(), x.signum(),
            x.copysign(low - 1.0), x.mul_add(y, 0.1), x.clamp(-2.0, low), f32::max(x, 1.0), low, x.rem_euclid(y), flipped,
        ];
        (values, [x.is_nan(), x.is_finite(), x.is_infinite()])
    }

    #[allow(clippy::unnecessary_cast, clippy::excessive_precision)]
    pub fn literals(half: f16) -> (f32, i64, f64, f16, f64, u8) {
        // Just above the middle between two values of f32, and right on it as an f64.
        let rounded_once = 1.000_000_059_604_644_775_390_626 as f32;
        let scaled = half * f16::from_f32(0.1) + f16::ONE;
        (rounded_once + half.to_f32(), -5_000_000_000 as i64, -0.1 as f64, scaled, half.to_f64(), b'a')
    }

    pub fn exponentials(x: f64, y: f64) -> [f64; 12] {
        [
            x.exp(), x.exp2(), x.exp_m1(), y.ln(), y.log2(), y.log10(), y.ln_1p(), y.powf(x), x.cbrt(), x.hypot(y),
            x.powi(-3), y.powi((x * 5.0) as i32),
        ]
    }

    pub fn angles(x: f32, y: f32) -> [f32; 13] {
        let (sine, cosine) = y.sin_cos();
        [
            sine, cosine, x.tan(), x.asin(), x.acos(), y.atan(), x.atan2(y), x.sinh(), x.cosh(), x.tanh(), x.asinh(),
            (y + 1.0).acosh(), x.atanh(),
        ]
    }
}

/// The methods that have the names of the ops.
#[kernel]
fn named(x: f32, y: f32, n: i32) -> ([f32; 13], [i32; 3], bool) {
    let floats = [
        x.sigmoid(),
        x.softplus(),
        x.erf(),
        x.erfc(),
        x.sign(),
        y.rint(),
        y.log(),
        y.log1p(),
        x.expm1(),
        x.maximum(y),
        x.minimum(y),
        x.sin(),
        x.cos(),
    ];
    (floats, [n.floor_div(-3), n.modulo(-3), n.invert()], x.within(y, 1.0))
}

fn expected_named(x: f32, y: f32, n: i32) -> ([f32; 13], [i32; 3], bool) {
    let floats = [
        1.0 / (1.0 + (-x).exp()),
        x.exp().ln_1p(),
        libm::erff(x),
        libm::erfcf(x),
        x.signum(),
        y.round_ties_even(),
        y.ln(),
        y.ln_1p(),
        x.exp_m1(),
        x.max(y),
        x.min(y),
        x.sin(),
        x.cos(),
    ];
    let quotient = (f64::from(n) / -3.0).floor() as i32;
    (floats, [quotient, n + 3 * quotient, !n], (x - y).abs() <= 1.0)
}

fn exact_methods_and_literals_are_rusts(device: &Device) {
    let (x, y, half) = (wild::<f32>(6), wild::<f32>(7), wild::<f16>(8));
    assert_equivalent!(device, exact(x, y), rust::exact);
    assert_equivalent!(device, literals(half), rust::literals);
}

fn maths_is_near_the_standard_librarys(device: &Device) {
    let (x, y) = (drawn(9, |rng| rng.f64() * 1.9 - 0.95), drawn(10, |rng| rng.f64() * 5.0));
    assert_equivalent!(device, exponentials(x, y), rust::exponentials, 1e-14);
    let [x, y] = [x, y].map(|values| Vec::from_iter(values.into_iter().map(|value| value as f32)));
    let n = drawn(11, |rng| rng.i32(-20..20));
    assert_equivalent!(device, angles(x, y), rust::angles, 1e-6);
    assert_equivalent!(device, named(x, y, n), expected_named, 1e-6);
}

on_each_backend!(
    integers_wrap,
    casts_are_rusts,
    a_generic_function_rounds_to_its_type,
    exact_methods_and_literals_are_rusts,
    maths_is_near_the_standard_librarys,
);
