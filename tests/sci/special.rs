//! Special functions against values from mpmath, at the edges of their domains, and on every backend.

use nd4rs::prelude::*;
use nd4rs::sci::polynomial::legendre;
use nd4rs::sci::special::*;
use nd4rs::{Element, Given, Kernel};

use crate::support::{Data, assert_same, cpu, on_each_backend, random_literal};
use crate::traced;

on_each_backend!(launches_have_the_bits_of_plain_calls, they_fuse_and_nest);

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

struct Function<T> {
    name: &'static str,
    call: fn(&[T]) -> T,
    kernel: fn() -> Kernel,
}

#[kernel]
fn legendre_of_floats<T: Real>(degree: T, x: T) -> T {
    legendre((degree as u32).min(200), x)
}

fn functions<T: Real>() -> Vec<Function<T>> {
    macro_rules! list {
        ($($($name:ident)+: $arguments:tt;)*) => {
            vec![$($(Function { name: stringify!($name), call: |x| list!(@$name x $arguments), kernel: traced::<$name<T>> },)+)*]
        };
        (@$name:ident $x:ident ($($at:literal)+)) => { $name($($x[$at]),+) };
    }
    list! {
        gamma lgamma digamma lgam1p lanczos_sum_scaled erfinv erfcinv log1pmx log_cosh: (0);
        bessel_i0 bessel_i0e log_bessel_i0 log_bessel_i0e: (0);
        igam igamc igami igamci legendre_of_floats: (0 1);
        normal_pdf normal_log_pdf normal_cdf normal_quantile gamma_pdf gamma_log_pdf gamma_cdf: (0 1 2);
    }
}

/// Each row's arguments, exact result, and the size that an error is relative to.
fn known<T: Real>(name: &str) -> Vec<(Vec<T>, f64, f64)> {
    let start = format!("{} {} ", name.trim_end_matches("_of_floats"), T::DTYPE);
    let parse = |line: &str| {
        let numbers: Vec<f64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        let [arguments @ .., exact, size] = &numbers[..] else { panic!("{line}") };
        (arguments.iter().map(|x| x.cast()).collect(), *exact, *size)
    };
    include_str!("special_values.txt").lines().filter_map(|line| line.strip_prefix(&start)).map(parse).collect()
}

#[test]
fn values_are_within_their_tolerance() {
    fn check<T: Real>(tolerance: f64) {
        for Function { name, call, .. } in functions::<T>() {
            assert!(known::<T>(name).len() >= 8, "{name}");
            for (arguments, exact, size) in known::<T>(name) {
                let got: f64 = call(&arguments).cast();
                assert!((got - exact).abs() <= tolerance * size, "{name}{arguments:?} is {got}, not {exact}");
            }
        }
    }
    check::<f32>(2e-5);
    check::<f64>(1e-12);
}

#[test]
fn edges_of_the_domains() {
    fn check<T: Real>() {
        #[rustfmt::skip]
        let edges: &[(&str, &[f64], f64)] = &[
            ("gamma", &[0.0], INF), ("gamma", &[-0.0], -INF), ("gamma", &[-3.0], NAN), ("gamma", &[INF], INF),
            ("gamma", &[-INF], NAN), ("gamma", &[200.0], INF), ("gamma", &[-300.5], 0.0), ("gamma", &[11.0], 3628800.0),
            ("lgamma", &[0.0], INF), ("lgamma", &[-2.0], INF), ("lgamma", &[1.0], 0.0), ("lgamma", &[2.0], 0.0),
            ("lgamma", &[INF], INF), ("lgam1p", &[0.0], 0.0), ("lgam1p", &[-1.0], INF),
            ("digamma", &[0.0], -INF), ("digamma", &[-1.0], NAN), ("digamma", &[INF], INF),
            ("lanczos_sum_scaled", &[-1.5], NAN), ("lanczos_sum_scaled", &[0.0], INF),
            ("erfinv", &[1.0], INF), ("erfinv", &[-1.0], -INF), ("erfinv", &[1.5], NAN), ("erfinv", &[0.0], 0.0),
            ("erfcinv", &[0.0], INF), ("erfcinv", &[2.0], -INF), ("erfcinv", &[-0.1], NAN), ("erfcinv", &[2.1], NAN),
            ("log1pmx", &[-1.0], -INF), ("log1pmx", &[-1.5], NAN), ("log1pmx", &[INF], -INF), ("log_cosh", &[-INF], INF),
            ("bessel_i0", &[0.0], 1.0), ("bessel_i0", &[-INF], INF), ("bessel_i0e", &[INF], 0.0),
            ("log_bessel_i0", &[0.0], 0.0), ("log_bessel_i0", &[INF], INF), ("log_bessel_i0e", &[INF], -INF),
            ("igam", &[2.0, 0.0], 0.0), ("igam", &[0.5, 0.0], 0.0), ("igam", &[500.0, 0.0], 0.0), ("igam", &[2.0, INF], 1.0),
            ("igam", &[0.0, 1.0], NAN), ("igam", &[1.0, -1.0], NAN), ("igam", &[1e30, 1e30], 0.5), ("igam", &[1e30, 2e30], 1.0),
            ("igamc", &[3.0, 0.0], 1.0), ("igamc", &[3.0, INF], 0.0), ("igamc", &[-1.0, 1.0], NAN),
            ("igami", &[2.0, 0.0], 0.0), ("igami", &[2.0, 1.0], INF), ("igami", &[2.0, 1.5], NAN), ("igami", &[0.0, 0.5], NAN),
            ("igami", &[1e36, 0.25], 1e36), ("igamci", &[2.0, 0.0], INF), ("igamci", &[2.0, 1.0], 0.0), ("igamci", &[2.0, -0.5], NAN),
            ("legendre_of_floats", &[7.0, -1.0], -1.0), ("legendre_of_floats", &[199.0, -1e30], -INF),
            ("normal_pdf", &[INF, 0.0, 1.0], 0.0), ("normal_pdf", &[0.0, 0.0, 0.0], NAN), ("normal_log_pdf", &[0.0, 0.0, -1.0], NAN),
            ("normal_cdf", &[INF, 0.0, 1.0], 1.0), ("normal_cdf", &[-INF, 0.0, 1.0], 0.0), ("normal_cdf", &[3.0, 3.0, 2.0], 0.5),
            ("normal_quantile", &[0.0, 0.0, 1.0], -INF), ("normal_quantile", &[0.5, 3.0, 1.0], 3.0),
            ("gamma_pdf", &[-1.0, 2.0, 1.0], 0.0), ("gamma_pdf", &[0.0, 0.5, 1.0], INF), ("gamma_pdf", &[0.0, 1.0, 1.0], 1.0),
            ("gamma_pdf", &[0.0, 2.0, 1.0], 0.0), ("gamma_pdf", &[INF, 2.0, 1.0], 0.0), ("gamma_pdf", &[1.0, 2.0, 0.0], NAN),
            ("gamma_cdf", &[1e38, 10.0, 0.1], 1.0),
            ("gamma_cdf", &[-1.0, 2.0, 1.0], 0.0), ("gamma_cdf", &[INF, 20.0, 1.0], 1.0), ("gamma_cdf", &[1.0, 2.0, -1.0], NAN),
        ];
        let functions = functions::<T>();
        for &(name, arguments, expected) in edges {
            let call = functions.iter().find(|function| function.name == name).unwrap().call;
            let got = call(&arguments.iter().map(|x| x.cast()).collect::<Vec<T>>());
            let (wide, tolerance) = (got.cast::<f64>(), 2.0 * T::EPSILON.cast::<f64>());
            let is_near = (wide / expected - 1.0).abs() <= tolerance || (wide.is_nan() && expected.is_nan());
            assert!(wide == expected || is_near, "{name}{arguments:?} is {got} in {}", T::DTYPE);
        }
        for Function { name, call, kernel } in functions {
            for at in usize::from(name.starts_with("legendre"))..kernel().program().input_dtypes.len() {
                let mut arguments = [0.25.cast::<T>(); 3];
                arguments[at] = T::NAN;
                assert!(call(&arguments).cast::<f64>().is_nan(), "{name}{arguments:?}");
            }
        }
    }
    check::<f32>();
    check::<f64>();
    assert_eq!(gamma(23.0), 1124000727777607680000.0f64);
    assert!((gamma_quantile(0.5, 1.0, 2.0) - 4f64.ln()).abs() < 1e-15);
}

#[test]
fn the_inverses_hold_for_shapes_beyond_the_table() {
    for a in [1e5, 1e7, 1e10f64] {
        for tail in [1e-300, 1e-30, 1e-3, 0.5] {
            // One ULP of x moves the tail by this much.
            let tolerance = 40.0 * a.sqrt() * f64::EPSILON;
            assert!((igam(a, igami(a, tail)) / tail - 1.0).abs() < tolerance, "{a} {tail}");
            assert!((igamc(a, igamci(a, tail)) / tail - 1.0).abs() < tolerance, "{a} {tail}");
        }
    }
}

fn launches_have_the_bits_of_plain_calls(device: &Device) {
    fn check<T: Real>(device: &Device) {
        let mut rng = fastrand::Rng::with_seed(1);
        for Function { name, call, kernel } in functions::<T>() {
            let (kernel, mut rows) = (kernel(), known::<T>(name).into_iter().map(|row| row.0).collect::<Vec<_>>());
            let width = rows[0].len();
            rows.extend(
                (0..300).map(|_| (0..width).map(|_| random_literal(&mut rng, T::DTYPE, Data::Wild).get()).collect()),
            );
            let columns = (0..width).map(|at| NDArray::from_fn([rows.len()], device, |row| rows[row[0]][at]).unwrap());
            let got = kernel.launch().map(columns.map(Given::from)).unwrap().remove(0).typed::<T>().unwrap();
            assert_same(&got, &NDArray::from_fn([rows.len()], &cpu(), |row| call(&rows[row[0]])).unwrap(), 0.0, name);
        }
    }
    check::<f32>(device);
    check::<f64>(device);
}

#[kernel]
fn log_beta(a: f32, b: f32) -> f32 {
    lgamma(a) + lgamma(b) - lgamma(a + b)
}

fn they_fuse_and_nest(device: &Device) {
    let value = |at: &[usize]| at[0] as f32 * 0.37 - 5.0;
    let (x, host) = (NDArray::from_fn([77], device, value).unwrap(), |f: fn(f32) -> f32| {
        NDArray::from_fn([77], &cpu(), |at| f(value(at))).unwrap()
    });
    let fused = (lgamma::<f32>::lazy(x.lazy() * 2.0).unwrap() + 1.0).eval().unwrap();
    assert_same(&fused, &host(|x| lgamma(x * 2.0) + 1.0), 0.0, "lazy");
    assert_same(&log_beta::map((&x, 2.5)).unwrap(), &host(|x| log_beta(x, 2.5)), 0.0, "nested");
}
