//! The elementary functions against the `libm` crate, whose f64 functions are themselves within about 1 ULP.

use fastrand::Rng;
use nd4rs::prelude::*;
use nd4rs::{Float, Literal};

use crate::support::{array, on_each_backend};

type Function = fn(f64, f64) -> f64;

macro_rules! unary {
    ($($name:ident $bound:literal)*) => { [$((stringify!($name), $bound, (|x, _| libm::$name(x)) as Function)),*] };
}

fn functions() -> Vec<(&'static str, f64, Function)> {
    let mut all = unary! {
        exp 2.0 exp2 2.0 expm1 2.0 log 2.0 log2 2.0 log10 2.0 log1p 2.0 sin 2.0 cos 2.0 cbrt 2.0 asin 2.0 acos 2.0
        atan 2.0 erf 2.0 sinh 3.0 cosh 3.0 tanh 3.0 asinh 3.0 atanh 3.0 tan 4.0 erfc 5.0
    }
    .to_vec();
    all.extend::<[(_, _, Function); 6]>([
        ("acosh", 3.0, |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        ("sigmoid", 4.0, |x, _| libm::exp(x.min(0.0) + 0.0 * x.signum()) / (1.0 + libm::exp(-x.abs()))),
        ("softplus", 4.0, |x, _| x.max(0.0) + libm::log1p(libm::exp(-x.abs()))),
        ("pairWiseTransform.pow", 2.0, libm::pow),
        ("atan2", 2.0, libm::atan2),
        ("hypot", 2.0, libm::hypot),
    ]);
    all
}

/// Every pair of special values, then numbers of every size, and many near multiples of π/2.
fn arguments<T: Float>() -> (Vec<T>, Vec<T>) {
    let special = [
        0.0,
        1e-310,
        1e-40,
        0.5,
        1.0,
        2.0,
        2.5,
        3.0,
        88.7,
        89.2,
        103.0,
        709.7,
        710.4,
        745.0,
        3e38,
        1.7e308,
        f64::INFINITY,
        f64::NAN,
    ];
    let special = || special.into_iter().flat_map(|x| [x, -x]);
    let mut rng = Rng::with_seed(8);
    let mut draw = move || match rng.u8(..6) {
        0 => Literal::from_bits(T::DTYPE, rng.u64(..)).get(),
        1 => f64::from(rng.u32(..) >> rng.u32(8..32)) * std::f64::consts::FRAC_PI_2,
        scale => (rng.f64() * 2.0 - 1.0) * [1.0, 2.0, 30.0, 800.0][usize::from(scale) - 2],
    };
    let pairs = special().flat_map(|x| special().map(move |y| (x, y))).chain((0..20_000).map(|_| (draw(), draw())));
    pairs.map(|(x, y)| (nd4rs::Element::cast::<T>(x), nd4rs::Element::cast::<T>(y))).unzip()
}

fn check<T: Float>(device: &Device, digits: i32, smallest_exponent: i32, reference_error: f64) {
    let (x, y) = arguments::<T>();
    for (name, bound, function) in functions() {
        let op = AnyOp::from_name(name).unwrap();
        let second = (op.module() == nd4rs::ops::Module::Pairwise).then(|| array(y.clone(), device).into());
        let got = op.execute(&array(x.clone(), device), second, ..).unwrap().typed::<T>().unwrap();
        for ((&x, &y), got) in x.iter().zip(&y).zip(got.iter().unwrap()) {
            let (exact, got) = (function(x.cast(), y.cast()), got.cast::<f64>());
            let rounded = nd4rs::Element::cast::<T>(exact).cast::<f64>();
            let ulp = libm::ldexp(1.0, libm::frexp(exact).1.max(smallest_exponent) - digits);
            let is_near = exact != 0.0 && exact.is_finite() && (got - exact).abs() <= (bound + reference_error) * ulp;
            let is_right = is_near || got.to_bits() == rounded.to_bits() || (got.is_nan() && exact.is_nan());
            assert!(is_right, "{name} of {x:?} and {y:?} in {} on {device} is {got:e}, not {exact:e}", T::DTYPE);
        }
    }
}

fn f32_functions_keep_their_bounds(device: &Device) {
    check::<f32>(device, f32::MANTISSA_DIGITS as i32, f32::MIN_EXP, 0.0);
}

fn f64_functions_keep_their_bounds(device: &Device) {
    check::<f64>(device, f64::MANTISSA_DIGITS as i32, f64::MIN_EXP, 1.0);
}

fn the_hardest_argument_reduction_keeps_its_digits(device: &Device) {
    // This f64 is within 2⁻⁶⁰ of a multiple of π/2.
    let x = array([6381956970095103.0 * 2f64.powi(797)], device);
    assert!((x.cos().item().unwrap() / -4.687165924254628e-19 - 1.0).abs() < 1e-15);
}

on_each_backend!(
    f32_functions_keep_their_bounds,
    f64_functions_keep_their_bounds,
    the_hardest_argument_reduction_keeps_its_digits
);
