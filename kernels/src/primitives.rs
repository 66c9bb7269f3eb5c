//! The IR's primitives as CUDA C++ expressions.

use nd_core::lanes::{Binary, Compare, Unary};
use nd_core::{DType, Literal};

pub(crate) fn compare(op: Compare, a: &str, b: &str) -> String {
    let symbol = match op {
        Compare::Eq => "==",
        Compare::Ne => "!=",
        Compare::Lt => "<",
        Compare::Le => "<=",
    };
    format!("{a} {symbol} {b}")
}

pub(crate) fn constant(value: Literal) -> String {
    match value.dtype() {
        // As a number, so that the compiler can fold it. Rust prints the digits that identify it.
        DType::F32 if value.get::<f32>().is_finite() => format!("{:e}f", value.get::<f32>()),
        DType::F64 if value.get::<f64>().is_finite() => format!("{:e}", value.get::<f64>()),
        dtype => format!("{dtype}_t::value({:#x})", value.bits()),
    }
}

pub(crate) fn float_function(function: &str, dtype: DType, arguments: &str) -> String {
    format!("{function}{}({arguments})", if dtype == DType::F32 { "f" } else { "" })
}

/// The unsigned type in which C++ wraps around for this integer.
fn wrapping(dtype: DType) -> DType {
    if dtype.size() == 8 { DType::U64 } else { DType::U32 }
}

pub(crate) fn unary(op: Unary, dtype: DType, a: &str) -> String {
    let negated = format!("({dtype})(0 - ({}){a})", wrapping(dtype));
    match op {
        Unary::Neg if dtype.is_float() => format!("-{a}"),
        Unary::Neg => negated,
        Unary::Abs if dtype.is_float() => float_function("fabs", dtype, a),
        Unary::Abs => format!("{a} > 0 ? {a} : {negated}"),
        Unary::Not if dtype == DType::Bool => format!("!{a}"),
        Unary::Not => format!("({dtype})~{a}"),
        Unary::Sqrt => float_function("sqrt", dtype, a),
        Unary::Floor => float_function("floor", dtype, a),
        Unary::Ceil => float_function("ceil", dtype, a),
        Unary::Trunc => float_function("trunc", dtype, a),
        Unary::Rint => float_function("rint", dtype, a),
        Unary::RoundF16 => format!("f16_t::value(f16_t::bits({a}))"),
        Unary::RoundBf16 => format!("bf16_t::value(bf16_t::bits({a}))"),
    }
}

pub(crate) fn binary(op: Binary, dtype: DType, a: &str, b: &str) -> String {
    let symbol = match op {
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::Rem => "%",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
        Binary::Shl => "<<",
        Binary::Shr => ">>",
    };
    let (wide, largest_shift) = (wrapping(dtype), 8 * dtype.size() - 1);
    match op {
        Binary::Rem if dtype.is_float() => format!("float_rem({a}, {b})"),
        _ if !dtype.is_integer() => format!("{a} {symbol} {b}"),
        // The lowest integer divided by −1 overflows, which C++ leaves undefined.
        Binary::Div | Binary::Rem if dtype.is_signed_integer() => {
            let by_minus_one = if op == Binary::Div { unary(Unary::Neg, dtype, a) } else { "0".into() };
            format!("{b} == 0 ? 0 : {b} == -1 ? {by_minus_one} : {a} {symbol} {b}")
        }
        Binary::Div | Binary::Rem => format!("{b} == 0 ? 0 : {a} {symbol} {b}"),
        Binary::Shl => format!("({dtype})(({wide}){a} << ({b} & {largest_shift}))"),
        Binary::Shr => format!("({dtype})({a} >> ({b} & {largest_shift}))"),
        _ => format!("({dtype})(({wide}){a} {symbol} ({wide}){b})"),
    }
}

pub(crate) fn cast(from: DType, to: DType, a: &str) -> String {
    if !(from.is_float() && to.is_integer()) {
        return format!("({to}){a}");
    }
    // These intrinsics saturate, but do not all make 0 of NaN.
    let source = if from == DType::F32 { "float" } else { "double" };
    let target = match to {
        DType::I64 => "ll",
        DType::U64 => "ull",
        DType::U32 => "uint",
        _ => "int",
    };
    let mut whole = format!("__{source}2{target}_rz({a})");
    if to.size() < 4 {
        let limit = |x: f64| Literal::from(x).cast(to);
        whole = format!("max({}, min({whole}, {}))", limit(f64::MIN), limit(f64::MAX));
    }
    format!("{a} != {a} ? 0 : ({to}){whole}")
}
