//! Gradients of kernel functions and of formula text.

use nd4rs::ir::Opcode;
use nd4rs::prelude::*;
use nd4rs::sci::special::{digamma, gamma_pdf, igam, lgamma};
use nd4rs::{ErrorKind, FormulaText, Kernel, args, gradient};

use crate::assert_near;
use crate::support::{array, assert_fails, assert_same, cpu, on_each_backend};

on_each_backend!(gradients_have_the_same_bits_everywhere);

/// A central difference of the fourth order.
fn difference(f: impl Fn(f64) -> f64, x: f64) -> f64 {
    const STEP: f64 = 1.0 / 8192.0;
    (8.0 * (f(x + STEP) - f(x - STEP)) - (f(x + 2.0 * STEP) - f(x - 2.0 * STEP))) / (12.0 * STEP)
}

/// The value of a text of `a` and `b`, and its two derivatives.
fn sloped(text: &str) -> impl Fn(f64, f64) -> Vec<f64> + use<> {
    let kernel =
        Kernel::new(FormulaText::new(text).inputs(["a", "b"]).gradient(DType::F64, ["a", "b"]).unwrap()).unwrap();
    move |a, b| {
        let results = kernel.launch().map(args![array([a], &cpu()), b]).unwrap();
        results.into_iter().map(|result| result.typed().unwrap().item().unwrap()).collect()
    }
}

#[test]
fn every_op_has_its_derivative() {
    let call = |op: Opcode| {
        let kernel = op.kernel(DType::F64).filter(|kernel| kernel.outputs().iter().eq([DType::F64]))?;
        Some(format!("{}({})", op.name(), ["a", "b"][..kernel.inputs().count()].join(", ")))
    };
    let others = ["f(v) = v*b; a < 1 ? f(a) : -f(f(a))", "a % b + (a > b)"].map(String::from);
    for text in Opcode::all().filter_map(call).chain(others) {
        let (f, mut checked) = (sloped(&text), 0);
        for (a, b) in [(0.3, 1.7), (-0.6, 0.45), (2.4, -0.9)] {
            let got = f(a, b);
            let expected = [got[0], difference(|a| f(a, b)[0], a), difference(|b| f(a, b)[0], b)];
            if got[0].is_finite() {
                assert_near(&got, &expected, 1e-9, &text);
                checked += 1;
            }
        }
        assert!(checked > 0, "{text}");
    }
}

#[test]
fn singular_points_spoil_no_other_derivative() {
    assert_eq!(sloped("a^2 + b")(0.0, 1.0), [1.0, 0.0, 1.0]);
    assert_eq!(sloped("b + 1/(1 + exp(a*b))")(800.0, 2.0), [2.0, 0.0, 1.0]);
    assert_eq!(sloped("a^2")(-3.0, 1.0), [9.0, -6.0, 0.0]);
    assert_eq!(sloped("a^b")(0.0, 2.5), [0.0; 3]);
    assert_eq!(sloped("sqrt(a + 0*b) + b")(0.0, 1.0), [1.0, f64::INFINITY, 1.0]);
    assert_eq!(sloped("a > 0 ? log(a) : b")(-1.0, 2.0), [2.0, 0.0, 1.0]);
}

#[test]
fn a_text_without_a_gradient_is_refused() {
    let gradient = |text: &str, dtype, by| FormulaText::new(text).inputs(["a"]).gradient(dtype, [by]);
    assert_fails(gradient("a", DType::F64, "b"), ErrorKind::Argument, "not an input");
    assert_fails(gradient("a, a", DType::F64, "a"), ErrorKind::Argument, "give it one");
    assert_fails(gradient("a < 1", DType::F64, "a"), ErrorKind::Argument, "give it one");
    assert_fails(gradient("a", DType::F16, "a"), ErrorKind::DType, "f32 or f64");
    let doubling: String = (1..18).map(|n| format!("f{n}(v) = f{0}(v) + f{0}(v + 1);", n - 1)).collect();
    assert_fails(
        gradient(&format!("f0(v) = exp(v); {doubling} f17(a)"), DType::F64, "a"),
        ErrorKind::Argument,
        "too long",
    );
}

#[kernel]
fn newton_root(mut square: f64) -> f64 {
    square += 2.0;
    let mut root = square;
    while (root * root - square).abs() > 1e-15 * square {
        root = 0.5 * (root + square / root);
    }
    root
}

/// More parameters than one pass takes, in each construct that carries a value.
#[kernel]
fn winding((x, turns): (f64, u32), p: [f64; 10]) -> f64 {
    if x > 2.0 {
        return p[9].powi(turns as i32) * p[0].copysign(-1.0);
    }
    let mut parts = [p[1], 0.0, x];
    for at in 2..8 {
        parts[at % 3] += p[at] * x;
    }
    let (sin, cos) = p[8].sin_cos();
    let chosen = match turns {
        0 => sin,
        _ => cos.mul_add(p[9], p[turns as usize]),
    };
    newton_root(parts[0]) * parts[1].max(parts[2]) + chosen * p[0]
}

#[kernel]
fn specials(x: f64, p: [f64; 3]) -> f64 {
    lgamma(p[0]) + igam(p[1], x * p[2])
}

#[test]
fn derivatives_follow_branches_loops_arrays_and_calls() {
    let p = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 1.1, 1.2];
    for x in [(0.5, 0), (1.5, 2), (2.5, 3)] {
        let changed = |at: usize, value: f64| std::array::from_fn(|other| if other == at { value } else { p[other] });
        let expected: Vec<f64> = (0..10).map(|at| difference(|value| winding(x, changed(at, value)), p[at])).collect();
        let (value, slopes) = gradient(winding::KERNEL, x, p);
        assert_eq!(value, winding(x, p));
        assert_near(&slopes, &expected, 1e-9, "winding");
    }
    // A whole shape ends the continued fraction early, and x = a is the middle of the uniform expansion.
    for (first, a, x) in [(1.0, 2.0, 5.0), (2.0, 0.5, 1.0), (7.5, 6.0, 3.0), (0.25, 200.0, 200.0)] {
        let expected = [digamma(first), difference(|a| igam(a, x), a), x * gamma_pdf(x, a, 1.0)];
        assert_near(&gradient(specials::KERNEL, x, [first, a, 1.0]).1, &expected, 1e-10, "specials");
    }
}

fn gradients_have_the_same_bits_everywhere(device: &Device) {
    let mut rng = fastrand::Rng::with_seed(4);
    let items: Vec<(f64, u32, [f64; 10])> =
        (0..77).map(|_| (rng.f64() * 3.0, rng.u32(..4), [0; 10].map(|_| rng.f64()))).collect();
    let x = NDArray::from_fn([77], device, |at| items[at[0]].0).unwrap();
    let turns = NDArray::from_fn([77], device, |at| items[at[0]].1).unwrap();
    let p = NDArray::from_fn([77, 10], device, |at| items[at[0]].2[at[1]]).unwrap();
    let expected: Vec<[f64; 10]> =
        items.iter().map(|&(x, turns, p)| gradient(winding::KERNEL, (x, turns), p).1).collect();
    let columns = (0..10).map(|at| p.slice(s![.., at]).into());
    let kernel = crate::traced::<gradient<f64, (f64, u32), 10, winding>>();
    let results = kernel.launch().map(args![&x, &turns].into_iter().chain(columns)).unwrap();
    assert_same(&nd4rs::stack(&results[1..], 1).unwrap().typed().unwrap(), &array(expected, &cpu()), 0.0, "winding");
}
