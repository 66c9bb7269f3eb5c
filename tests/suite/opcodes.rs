//! The opcode tables, and ops by name.

use nd4rs::ops::Module;
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, Literal};

use crate::support::{array, assert_fails, counting, cpu, cpus};

#[test]
fn nd4js_numbers_come_first() {
    let tables = [
        ("reduce", "mean sum bias max min norm1 norm2 normmax prod std var"),
        ("reduce3", "manhattan euclidean cosinesimilarity"),
        (
            "transform",
            "abs ceil cos exp floor log neg pow round setrange sigmoid sign sin softplus sqrt tanh acos asin atan",
        ),
        ("pairWiseTransform", "add copy div eq gt lt mul rdiv rsub sub eps gte lte max min neq"),
        ("scalar", "add sub mul div rdiv rsub max lessthan greaterthan eq lte neq min set"),
        ("broadcast", "add sub mul div rdiv rsub copy"),
        ("indexReduce", "imax imin"),
    ];
    for (module, names) in tables {
        for (code, name) in (0..).zip(names.split(' ')) {
            let op = AnyOp::from_name(&format!("{module}.{name}")).unwrap();
            assert_eq!((op.module().name(), op.code(), op.name()), (module, code, name));
        }
    }
    AnyOp::all().for_each(|op| assert_eq!(AnyOp::from_code(op.module(), op.code()).unwrap(), op));
}

#[test]
fn names_match_exactly() {
    assert_eq!(AnyOp::from_name("broadcastadd").unwrap(), BroadcastOp::Add);
    assert_eq!(AnyOp::from_name("add_scalar").unwrap(), ScalarOp::Add);
    assert_eq!(AnyOp::from_name("add").unwrap(), PairwiseOp::Add);
    assert_eq!(AnyOp::from_name("max").unwrap(), ReduceOp::Max);
    assert_eq!(ScalarOp::from_name("max").unwrap(), ScalarOp::Max);
    for name in ["", "Add", "ad", "add ", "addx", "reduce.add", "scalar."] {
        assert_fails(AnyOp::from_name(name), ErrorKind::UnknownOp, &format!("{name:?}"));
    }
    assert_fails(IndexReduceOp::from_name("argmax"), ErrorKind::UnknownOp, "use one of imax, imin");
    assert_fails(AnyOp::from_code(Module::IndexReduce, 2), ErrorKind::UnknownOp, "use 0 to 1");
    assert_fails(ScalarOp::from_code(Module::Reduce, 0), ErrorKind::UnknownOp, "not those of scalar");
}

#[test]
fn ops_run_by_name() {
    let x = counting(&[2, 2], &cpu());
    let run = |name, y, axes: nd4rs::Axes| AnyOp::from_name(name)?.execute(&x, y, axes);
    assert_eq!(run("sum", None, 0.into()).unwrap(), array([2i64, 4], &cpu()).erase());
    assert_eq!(run("mul_scalar", Some(3.into()), (..).into()).unwrap(), (&x * 3).erase());
    assert_fails(run("sum", Some(1.into()), 0.into()), ErrorKind::Argument, "takes one array and axes");
    assert_fails(run("neg", None, 0.into()), ErrorKind::Argument, "takes one array and no axes");
    assert_fails(run("setrange", None, (..).into()), ErrorKind::Argument, "`low` is missing");
    assert_fails(x.transform(TransformOp::Neg.with([1])), ErrorKind::Argument, "takes 0 parameters");
}

#[test]
fn errors_name_the_op_and_its_operands() {
    let (x, floats) = (counting(&[2, 3], &cpu()), array([1.0f32], &cpu()).erase());
    assert_fails(
        x.pairwise(PairwiseOp::Add, x.t()),
        ErrorKind::Shape,
        "add: the shapes [2, 3] and [3, 2] do not broadcast",
    );
    assert_fails(
        x.transform(TransformOp::Exp),
        ErrorKind::DType,
        "exp: it is not defined on i32: cast to one of f16, bf16, f32, f64",
    );
    assert_fails(x.reduce(ReduceOp::Sum, 2), ErrorKind::Axis, "sum: the shape [2, 3] has no axis 2");
    assert_fails(x.reduce(ReduceOp::Sum, [1, -1]), ErrorKind::Axis, "twice");
    assert_fails(
        floats.pairwise(PairwiseOp::Mul, x.clone().erase()),
        ErrorKind::DType,
        "mul: the operands are f32 and i32",
    );
    assert_fails(
        x.pairwise(PairwiseOp::Sub, x.to_device(&cpus()[0]).unwrap()),
        ErrorKind::Device,
        "move one with `to_device`",
    );
    assert_fails(floats.all_pairs(Reduce3Op::Dot, &floats), ErrorKind::Shape, "need two matrices");
    for inexact in [Literal::from(0.5), (1i64 << 40).into(), f64::NAN.into()] {
        assert_fails(x.clone().erase().scalar(ScalarOp::Add, inexact), ErrorKind::DType, "is not a value of i32");
    }
}

#[test]
fn a_scalar_of_another_dtype_must_be_exact() {
    let (signed, unsigned) = (array(0i64, &cpu()).erase(), array(0u64, &cpu()).erase());
    assert_eq!(unsigned.scalar(ScalarOp::Add, 1e19.into()).unwrap(), array(10u64.pow(19), &cpu()).erase());
    assert_fails(signed.scalar(ScalarOp::Add, 2f64.powi(63).into()), ErrorKind::DType, "not a value of i64");
    assert_fails(unsigned.scalar(ScalarOp::Add, (-1i64).into()), ErrorKind::DType, "not a value of u64");
}

#[test]
#[should_panic(expected = "add: the shapes [2, 3] and [3, 2] do not broadcast")]
fn operators_panic_with_the_same_message() {
    let x = counting(&[2, 3], &cpu());
    let _ = &x + x.t();
}
