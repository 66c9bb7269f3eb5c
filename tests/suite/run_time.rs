//! Programs that are made at run time, by the builder, from formula text and from listings.

use fastrand::Rng;
use nd4rs::ir::{Access, Builder, Program};
use nd4rs::lanes::{Binary, Compare};
use nd4rs::ops::AnyOp;
use nd4rs::{DType, DynArray, Fault, Faults, FormulaText, Literal, f16};

use crate::evaluate::{HostMemory, evaluate};
use crate::support::{Data, cpu, literals, random};

/// The results, after a trip through the listing.
fn run(program: &Program, inputs: &[Literal]) -> Vec<Literal> {
    let (results, faults) = evaluate(&program.to_string().parse().unwrap(), inputs, &mut []);
    assert_eq!(faults, Faults::NONE);
    results
}

#[test]
fn a_while_loop_counts_collatz_steps() {
    let b = Builder::new();
    let [one, two, three] = [1u32, 2, 3].map(|n| b.constant(n));
    let (n, steps) = (b.input(DType::U32), b.variable(b.constant(0u32)));
    let round = || {
        let is_odd = b.cast(b.binary(Binary::And, n, one), DType::Bool);
        b.if_else(is_odd, || b.assign(n, b.add(b.mul(n, three), one)), || b.assign(n, b.div(n, two)));
        b.assign(steps, b.add(steps, one));
    };
    b.while_loop(|| b.compare(Compare::Ne, n, one), round);
    let program = b.finish([steps]).unwrap();
    for (start, steps) in [(1u32, 0u32), (6, 8), (27, 111)] {
        assert_eq!(run(&program, &[start.into()]), [steps.into()]);
    }
}

#[test]
fn break_and_continue_act_on_the_innermost_loop() {
    let b = Builder::new();
    let (zero, end, sum) = (b.constant(0), b.input(DType::I32), b.variable(b.constant(0)));
    b.for_range(zero, end, |i| {
        b.if_then(b.compare(Compare::Eq, i, b.constant(9)), || b.break_loop());
        b.for_range(zero, end, |j| {
            b.if_then(b.compare(Compare::Eq, j, b.constant(2)), || b.continue_loop());
            b.if_then(b.compare(Compare::Lt, i, j), || b.break_loop());
            b.assign(sum, b.add(sum, b.mul(i, j)));
            // The counter is not the body's to change.
            b.assign(j, end);
        });
        b.if_then(b.compare(Compare::Eq, i, b.constant(4)), || b.continue_loop());
        b.assign(sum, b.add(sum, b.constant(1000)));
    });
    let program = b.finish([sum]).unwrap();
    for end in [-1, 0, 3, 7, 20] {
        let row = |i: i32| (0..=i).filter(|&j| j != 2).map(|j| i * j).sum::<i32>() + if i == 4 { 0 } else { 1000 };
        assert_eq!(run(&program, &[end.into()]), [(0..end.min(9)).map(row).sum::<i32>().into()]);
    }
}

#[test]
fn memories_are_passed_to_subroutines() {
    let b = Builder::new();
    let (source, at) = (b.memory(DType::I64, 1, Access::Read), b.input(DType::U64));
    let get = b.finish([b.load(source, [at])]).unwrap();

    let (get, count, out) = (b.import(&get), b.input(DType::U64), b.memory(DType::I64, 1, Access::Add));
    let (zero, table, local) = (b.constant(0u64), b.table([2i64, 3, 5]), b.local(3, b.constant(7i64)));
    b.store(local, [zero], b.constant(100i64));
    b.for_range(zero, count, |i| {
        let [p, q] = [table, local].map(|memory| b.call(&get, [i], [memory])[0]);
        b.store(out, [zero], b.mul(p, q));
    });
    let program = b.finish([]).unwrap();
    let mut out = [HostMemory { shape: vec![1], elements: vec![1i64.into()] }];
    assert_eq!(evaluate(&program, &[3u64.into()], &mut out).1, Faults::NONE);
    assert_eq!(out[0].elements, [(1 + 200 + 21 + 35i64).into()]);
    assert_eq!(evaluate(&program, &[4u64.into()], &mut out).1, Fault::IndexOutOfRange.into());
}

#[test]
fn casts_are_those_of_elements() {
    let b = Builder::new();
    for from in DType::ALL {
        let x = b.input(from);
        let program = b.finish_as(DType::ALL.map(|to| (b.cast(x, to), to))).unwrap();
        for value in [0.0, 1.0, -2.7, 300.1, 70_001.0].map(|value: f64| Literal::from(value).cast(from)) {
            let expected = DType::ALL.map(|to| value.cast(to).cast(to.compute()));
            assert_eq!(run(&program, &[value.cast(from.compute())]), expected, "{value:?}");
        }
    }
}

#[test]
fn an_imported_program_rounds_as_its_arrays_would() {
    let b = Builder::new();
    let x = b.input(DType::F16);
    let square = b.finish_as([(b.mul(x, x), DType::F16)]).unwrap();
    let program = b.finish(b.call(&b.import(&square), [b.input(DType::F32)], [])).unwrap();
    let x = f16::from_f32(1.2345);
    assert_eq!(run(&program, &[1.2345f32.into()]), [(x * x).to_f32().into()]);
}

#[test]
fn integer_division_by_zero_faults() {
    let b = Builder::new();
    let program = b.finish([b.div(b.constant(1i8), b.input(DType::I8))]).unwrap();
    assert_eq!(evaluate(&program, &[0i8.into()], &mut []).1, Fault::DivisionByZero.into());
}

#[test]
fn formula_text_has_the_expected_values() {
    let (x, y) = (3f64, 0.5f64);
    let cases = [
        ("x*(1-exp(-y*x))", x * (1.0 - (-y * x).exp())),
        ("(x+y*x**2)/(1+y*x**3)", 7.5 / 14.5),
        ("x*(1-(1+2*y*x)**(-0.5))", 1.5),
        ("x-y*x-arctan(y/(x-1))/pi", 1.5 - 0.25f64.atan() / std::f64::consts::PI),
        ("-x^2 + 2^-x + 2^3^2", 503.125),
        ("-7 % x", -1.0),
        ("(x > y) + (x >= 3) + (x < y) + (x <= y) + (x == 3) * 10 + (x != 3)", 12.0),
        ("x < 1 ? 10 : x < 4 ? 20 : 30", 20.0),
        ("(x - 3 ? 1 : 2) + (nan and y) + (0 or 0) + !y + isnan(nan) + (inf > e)", 5.0),
        ("(x > y ? x < y : x > y) + (x < y ? x < y : x > y) + (x > y ? x > y : 7)", 2.0),
        ("k = x + 1; big = k > 2; f(v) = v*k + big; h(x) = f(x) - y; h(10) + h(x > y)", 45.0),
        ("positive(v) = v > 0; positive(x) ? less(g, x) : 0", 7.0),
    ];
    for (text, expected) in cases {
        let formula = FormulaText::new(text).inputs(["x", "y"]).constant("g", 10.0);
        let program = formula.function("less", ["a", "b"], "a - b").program(DType::F64).unwrap();
        let got: f64 = run(&program, &[x.into(), y.into()])[0].get();
        assert!((got - expected).abs() <= 1e-15 * expected.abs(), "{text}: {got}");
    }
    let program = FormulaText::new("e + 1, e > 2").inputs(["e"]).program(DType::F32).unwrap();
    assert_eq!(run(&program, &[1f32.into()]), [2f32.into(), false.into()]);
}

#[test]
fn formula_text_has_the_bits_of_the_array_ops() {
    let op = |name: &str, x: &DynArray, y: Option<&DynArray>| {
        let name = if y.is_some() { format!("pairWiseTransform.{name}") } else { format!("transform.{name}") };
        AnyOp::from_name(&name).unwrap().execute(x, y.map(Into::into), ..).unwrap()
    };
    let mut rng = Rng::with_seed(1);
    for dtype in DType::ALL.into_iter().filter(|dtype| dtype.is_float()) {
        let [x, y] = [(); 2].map(|()| random(&mut rng, dtype, &[100], Data::Wild));
        let [two, tenth] =
            [2.0, 0.1].map(|value| DynArray::filled([1], Literal::from(value).cast(dtype), &cpu()).unwrap());
        let ratio = op("div", &op("tanh", &op("mul", &y, Some(&tenth)), None), Some(&x));
        let expected = op("add", &op("pow", &x, Some(&two)), Some(&op("rem", &ratio, Some(&y))));
        let program = FormulaText::new("x^2 + tanh(y*0.1)/x % y").inputs(["x", "y"]).program(dtype).unwrap();
        let [x, y, expected] = [x, y, expected].map(|array| literals(&array));
        for at in 0..100 {
            let [x, y, expected] = [x[at], y[at], expected[at]].map(|value| value.cast(dtype.compute()));
            let got = run(&program, &[x, y])[0];
            assert!(got == expected || [got, expected].iter().all(|it| it.get::<f64>().is_nan()), "{x:?} {y:?}");
        }
    }
}

/// The pieces with a few removed, repeated, exchanged or replaced by something odd.
fn mutated(rng: &mut Rng, pieces: &[&str]) -> String {
    const ODD: [&str; 10] = ["\n", "é", "\0", "4294967295 ", "r4294967295 ", "-", "1e", ".", "#", "()"];
    let mut pieces = pieces.to_vec();
    for _ in 0..rng.usize(1..4) {
        let (at, other) = (rng.usize(..pieces.len()), rng.usize(..pieces.len()));
        match rng.u8(..5) {
            0 => _ = pieces.remove(at),
            1 => pieces.insert(at, pieces[other]),
            2 => pieces.swap(at, other),
            3 => pieces[at] = pieces[other],
            _ => pieces[at] = ODD[rng.usize(..ODD.len())],
        }
    }
    pieces.concat()
}

/// Whatever `read` accepts of the mutations runs and comes back from its listing, and the rest get one line.
fn check_mutations(pieces: &[&str], read: impl Fn(&str) -> nd4rs::Result<Program>) {
    let (mut rng, mut accepted) = (Rng::with_seed(2), 0);
    for _ in 0..3000 {
        match read(&mutated(&mut rng, pieces)) {
            Ok(program) => {
                assert_eq!(program.to_string().parse(), Ok(program.clone()));
                if program.main.memories.is_empty() {
                    let inputs: Vec<_> = program.main.inputs.iter().map(|it| Literal::from(1).cast(it.dtype)).collect();
                    assert_eq!(run(&program, &inputs).len(), program.output_dtypes.len());
                }
                accepted += 1;
            }
            Err(error) => assert!(!error.to_string().contains(char::is_control), "{error}"),
        }
    }
    assert!((20..2900).contains(&accepted), "{accepted}");
}

#[test]
fn damaged_listings_are_refused_or_valid() {
    let listing = include_str!("ir_version1.txt");
    for separators in [&['\n'][..], &[' ', '\n']] {
        check_mutations(&listing.split_inclusive(separators).collect::<Vec<_>>(), str::parse);
    }
}

#[test]
fn damaged_texts_are_refused_or_valid() {
    let text =
        "f(v, w) = v*k^-w\nk = 1.5e-2; g() = f(x, pi)\nx < 1 && not k ? if(x, g(), -.5) : max(x % 2, !x), x >= k";
    let characters: Vec<&str> = text.split_inclusive(|_| true).collect();
    check_mutations(&characters, |text| {
        let formula = FormulaText::new(text);
        let names = formula.free_names()?;
        formula.inputs(names).program(DType::F16)
    });
}
