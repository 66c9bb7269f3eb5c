//! The builder of programs.

use nd4rs::DType;
use nd4rs::ir::Builder;
use nd4rs::ir::{Access, Instr, Var};

#[test]
fn mistakes_are_reported_at_the_end() {
    let check = |words: &str, build: fn(&Builder, Var)| {
        let b = Builder::new();
        build(&b, b.input(DType::F32));
        let error = b.finish([]).expect_err(words).to_string();
        assert!(error.contains(words), "{error}");
    };
    check("no op is named `tan\\nh`", |b, x| _ = b.op("tan\nh", [x]));
    check("no operands", |b, _| _ = b.op("tanh", []));
    check("use f32", |b, x| _ = b.add(x, b.constant(1f64)));
    check("use bool", |b, x| b.if_then(x, || ()));
    check("use an integer", |b, x| b.for_range(x, x, |_| ()));
    check("outside the body of a loop", |b, _| b.break_loop());
    check("outside the body of a loop", |b, _| {
        let condition = || {
            b.continue_loop();
            b.constant(true)
        };
        b.while_loop(|| b.constant(true), || b.while_loop(condition, || ()));
    });
    check("after the end of its region", |b, x| {
        let mut inner = x;
        b.if_then(b.constant(true), || inner = b.add(x, x));
        b.assign(x, inner);
    });
    check("no elements", |b, _| _ = b.table([0u8; 0]));
    check("table entries", |b, _| _ = b.table(std::iter::repeat(0u8)));
    check("read-only", |b, x| b.store(b.memory(DType::F32, 1, Access::Read), [b.constant(0u64)], x));
    check("is not defined", |b, x| b.assign(x, Var { id: 99, ..x }));
    check("an imported program", |b, _| {
        let mut program = Builder::new().finish([]).unwrap();
        program.main.instrs.push(Instr::End);
        b.call(&b.import(&program), [], []);
    });
    check("no open region", |b, _| {
        let body = || {
            b.break_loop();
            b.continue_loop();
            b.while_loop(|| b.constant(true), || assert!(b.finish([]).is_err()));
        };
        b.while_loop(|| b.constant(true), body);
    });
}

#[test]
fn a_function_is_imported_once() {
    let b = Builder::new();
    let mut program = b.finish([b.op("exp", [b.input(DType::F64)])]).unwrap();
    for _ in 0..40 {
        let inner = b.call(&b.import(&program), [b.input(DType::F64)], []);
        program = b.finish(b.call(&b.import(&program), inner, [])).unwrap();
    }
    assert_eq!(program.subroutines.len(), 40);
}

#[test]
fn inputs_and_results_keep_the_dtypes_of_their_arrays() {
    let b = Builder::new();
    let program = b.finish_as(DType::ALL.map(|dtype| (b.input(dtype), dtype))).unwrap();
    assert_eq!((&program.input_dtypes[..], &program.output_dtypes[..]), (&DType::ALL[..], &DType::ALL[..]));
    assert!(b.finish_as([(b.input(DType::F64), DType::F16)]).is_err());
}
