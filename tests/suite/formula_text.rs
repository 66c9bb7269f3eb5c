//! Formula text: its grammar, its errors and its limits.

use nd4rs::FormulaText;
use nd4rs::ir::{Expr, Instr, Opcode, Program};
use nd4rs::{DType, ErrorKind, Literal, Result};

fn program(text: &str) -> Result<Program> {
    FormulaText::new(text).inputs(["x", "y", "z"]).program(DType::F32)
}

#[track_caller]
fn assert_refused(result: Result<Program>, start: &str) {
    let error = result.map(drop).expect_err(start);
    assert!(error.kind() == ErrorKind::Argument && error.to_string().starts_with(start), "{error}");
}

#[test]
fn spellings_of_one_formula_give_one_program() {
    let pairs = [
        ("-x^2", "-(pow(x, 2))"),
        ("2**-x*y", "(2^(-x))*y"),
        ("x^y^z", "x^(y^z)"),
        ("x-y-z", "(x-y)-z"),
        ("x+y*z%2/x", "x+(((y*z)%2)/x)"),
        ("x > y+1", "x > (y+1)"),
        ("x<1 or y<1 and not z<1", "(x<1) || ((y<1) && !(z<1))"),
        ("!x < y", "(!x) < y"),
        ("x<0 ? 1 : y<0 ? 2 : 3", "if(x<0, 1, where(y<0, 2, 3))"),
        (".5 + 5. + 1e-3 + 1E+2", "0.5 + 5 + 0.001 + 100"),
        ("ln(+x) + arctan2(x, y)", "log(x) + atan2(x, y)"),
        ("\n# a note\r\nk = x +\r\n y # more\n\n(k\n* k);\n", "k = x + y; k*k"),
        ("f(v) = g(v); g(w) = w*x; f(y)", "b(p) = p*x; a(p) = b(p); unused() = 1; a(y)"),
        ("e = x; exp(v) = v; exp(e)", "f(v) = v; f(x)"),
    ];
    for (text, plain) in pairs {
        assert_eq!(program(text).unwrap(), program(plain).unwrap(), "{text}");
    }
}

#[test]
fn errors_point_at_the_column() {
    let cases = [
        ("", "column 1: found the end of the text, expected a number, a name or `(`"),
        ("x + * y", "column 5: found `*`, expected a number"),
        ("(x + y", "column 7: found the end of the text, expected an operator or `)`"),
        ("x + y)", "column 6: found `)`, expected an operator, `,` or the end"),
        ("2x", "column 2: found `x`"),
        ("1e+", "column 2: found `e`"),
        ("αβ = 1; αβ € 2", "column 12: found `€`"),
        ("x\0", "column 2: found `\\0`"),
        ("x ? y", "column 6: found the end of the text, expected an operator or `:`"),
        ("x < y <= z", "column 7: found `<=`, expected `&&` between comparisons"),
        ("x + not y", "column 5: found `not`"),
        ("max(x,)", "column 7: found `)`"),
        ("k = 1", "column 6: found the end of the text, expected an operator, or `;`"),
        ("k = 1\r\nk +\r\n  q", "line 3, column 3: found the unknown name `q`"),
        ("x\n+ y", "line 2, column 1: found `+`, expected the end of the text after the result"),
        ("1 + sine(x)", "column 5: found the unknown function `sine`"),
        ("1 + sin", "column 5: found the function `sin`"),
        ("2*sin(x, y)", "column 3: `sin` takes 1 argument, but is given 2"),
        ("if(x, y)", "column 1: `if` takes 3 arguments"),
        ("f(a, b) = a; f(x)", "column 14: `f` takes 2 arguments"),
        ("f(a, a) = a; x", "column 6: found `a`, expected a new name"),
        ("f(a) = g(a); g(a) = f(a); f(x)", "column 21: the function `f` calls itself"),
        ("f(a) = q; x", "column 8: found the unknown name `q`"),
        ("f(a) = a; f(b) = b; x", "column 11: the function `f` is already defined"),
        ("x = 1; x", "column 1: `x` is already defined"),
        ("f() = k; k = f(); k", "column 7: `k` is used before it has a value"),
    ];
    cases.into_iter().for_each(|(text, start)| assert_refused(program(text), start));
}

#[test]
fn what_is_given_beside_the_text_is_checked() {
    let check = |text: FormulaText, start| assert_refused(text.program(DType::F64), start);
    let one = || FormulaText::new("1");
    check(one().inputs(["a b"]), "`a b` is not a name");
    check(one().inputs(["not"]), "`not` is not a name");
    check(one().inputs(["g"]).constant("g", 1.0), "the name `g` is given twice");
    check(one().function("f", ["v", "v"], "v"), "the function `f`: the name `v` is given twice");
    check(one().function("f", ["v"], "v*w"), "the function `f`, column 3: found the unknown name `w`");
    check(one().function("f", ["v"], "v, v"), "the function `f`, column 2: found `,`");
    assert_eq!(one().program(DType::I32).unwrap_err().kind(), ErrorKind::DType);
}

#[test]
fn free_names_come_in_order_of_first_use() {
    let text = FormulaText::new("f(v) = v*b; k = a + pi; g(b) = b*c; h(k, e, a) + g0, v");
    let text = text.constant("g0", 1.0).inputs(["e"]).function("h", ["p", "q", "r"], "p*d");
    assert_eq!(text.free_names().unwrap(), ["b", "a", "c", "e", "v", "d"]);
}

#[test]
fn every_float_op_is_a_function() {
    for opcode in Opcode::all().filter(|opcode| opcode.kernel(DType::F32).is_some()) {
        let operands = ["x", "y"][..opcode.kernel(DType::F32).unwrap().inputs().count()].join(",");
        let listing = program(&format!("{}({operands})", opcode.name())).unwrap().to_string();
        assert!(listing.contains(&format!("op {} r0", opcode.name())), "{listing}");
    }
}

#[test]
fn names_do_not_reach_the_program() {
    let text = FormulaText::new("secret_k = secret_c; secret_f(secret_x) * secret_k").inputs(["secret_x"]);
    let text = text.constant("secret_c", 2.0).function("secret_f", ["secret_v"], "secret_v");
    assert!(!format!("{:?}", text.program(DType::F16).unwrap()).contains("secret"));
}

#[test]
fn literals_are_rounded_once() {
    let constant = |text: FormulaText, dtype| match &text.program(dtype).unwrap().main.instrs[..] {
        [Instr::Let(_, Expr::Constant(value))] => value.cast(dtype).bits(),
        other => panic!("{other:?}"),
    };
    let bits = |text: &str, dtype| constant(text.into(), dtype);
    assert_eq!(bits("1.00000005960464477539062500000001", DType::F32), 0x3f80_0001);
    assert_eq!(bits("65519.99999999999999999999", DType::F16), 0x7bff);
    assert_eq!(bits("65520", DType::F16), 0x7c00);
    assert_eq!((bits("1e999999999999", DType::BF16), bits("1e-99", DType::BF16)), (0x7f80, 0));
    assert_eq!(constant(FormulaText::new("k").constant("k", -1.0 - 2f64.powi(-11) - 1e-12), DType::F16), 0xbc01);
    for (dtype, largest) in [(DType::F16, 0x7bff), (DType::BF16, 0x7f7f)] {
        for low in (0..largest).step_by(7) {
            let value = |bits| Literal::from_bits(dtype, bits).get::<f64>();
            let midpoint = format!("{:.140}", (value(low) + value(low + 1)) / 2.0);
            let last = midpoint.rfind(|c| !matches!(c, '0' | '.')).unwrap();
            let lowered = char::from(midpoint.as_bytes()[last] - 1);
            let below = format!("{}{lowered}{}", &midpoint[..last], midpoint[last + 1..].replace('0', "9"));
            let rounded = [below, midpoint.clone(), format!("{midpoint}1")].map(|text| bits(&text, dtype));
            assert_eq!(rounded, [low, low + low % 2, low + 1], "{midpoint}");
        }
    }
}

#[test]
fn nesting_up_to_the_limit_fits_half_a_small_stack() {
    let check = || {
        let openers = [("(", ")"), ("-", ""), ("x^", ""), ("not ", ""), ("x?", ":y"), ("x||x&&x<x+x*sin(", ")")];
        for (open, close) in openers {
            let nested = |depth| program(&format!("{}x{}", open.repeat(depth), close.repeat(depth)));
            nested(FormulaText::MAX_NESTING).unwrap();
            for depth in [FormulaText::MAX_NESTING + 1, 100_000] {
                assert!(nested(depth).unwrap_err().to_string().contains("nested over 256 deep"));
            }
        }
        let chain = |depth: usize, prelude: &str| {
            let functions: String = (1..depth).map(|n| format!("f{n}(v) = v + f{}(v + y);", n - 1)).collect();
            program(&format!("f0(v) = v*z; {functions} {prelude} f{}(x)", depth - 1))
        };
        assert_eq!(chain(Program::MAX_CALL_DEPTH, "").unwrap().subroutines.len(), Program::MAX_CALL_DEPTH);
        for (depth, prelude) in [(Program::MAX_CALL_DEPTH + 1, "k = f40(x);"), (5000, "")] {
            assert!(chain(depth, prelude).unwrap_err().to_string().contains("calls are nested over 64 deep"));
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn long_flat_texts_work_up_to_the_limits() {
    assert_eq!(program(&vec!["x*y"; 50_000].join(" + ")).unwrap().main.instrs.len(), 99_999);
    program(&format!("{} z", "x < 1 ? y :".repeat(5000))).unwrap();
    let doubling: String = (1..60).map(|n| format!("f{n}(v) = f{0}(v) + f{0}(v + 1);", n - 1)).collect();
    assert_refused(program(&format!("f0(v) = v; {doubling} f59(x)")), "the formula takes millions of steps");
    assert_refused(program(&" ".repeat(FormulaText::MAX_BYTES + 1)), "the formula has 2097153 bytes");
    assert_refused(program(&vec!["x"; 257].join(",")), "column 513: found `x`, expected at most 256 results");
    // Each call passes on a thousand values.
    let values: String = (0..1000).map(|n| format!("k{n} = x;")).collect();
    let sum: String = (0..1000).map(|n| format!("k{n} +")).collect();
    let error = program(&format!("{values} f() = {sum} 1; {} 1", "f() +".repeat(100_000))).map(drop).unwrap_err();
    assert!(error.to_string().contains("passes 1048576 instructions"), "{error}");
}

#[test]
fn the_nist_regression_models_parse() {
    let models = [
        "(b1+b2*x+b3*x**2+b4*x**3)/(1+b5*x+b6*x**2+b7*x**3)",
        "(b1/b2)*exp(-0.5*((x-b3)/b2)**2)",
        "b0+b1*x",
        "b0+b1*x+b2*x**2+b3*x**3+b4*x**4+b5*x**5",
        "b0+b1*x1+b2*x2+b3*x3+b4*x4+b5*x5+b6*x6",
        "b1*(1-(1+2*b2*x)**(-0.5))",
        "b1*(1-exp(-b2*x))",
        "b1*(x**2+x*b2)/(x**2+x*b3+b4)",
        "b1*b2*x*((1+b2*x)**(-1))",
        "b1*exp(-b2*x)+b3*exp(-(x-b4)**2/b5**2)+b6*exp(-(x-b7)**2/b8**2)",
        "b1*exp(-b2*x)+b3*exp(-b4*x)+b5*exp(-b6*x)",
        "b1*x**b2",
        "b1+b2*exp(-x*b4)+b3*exp(-x*b5)",
        "b1-b2*x-atan(b3/(x-b4))/pi",
        "b1-b2*x1*exp(-b3*x2)",
        "b1/((1+exp(b2-b3*x))**(1/b4))",
        "b1/(1+exp(b2-b3*x))",
        "exp(-b1*x)/(b2+b3*x)",
    ];
    for model in models.map(FormulaText::new) {
        let names = model.free_names().unwrap();
        assert!(names.iter().all(|name| name.starts_with(['b', 'x'])), "{names:?}");
        model.inputs(names).program(DType::F64).unwrap();
    }
}
