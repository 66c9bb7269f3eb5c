//! The compiled loop of each primitive: a built-in op's wherever that has the same result.

use std::marker::PhantomData;

use crate::formula::{Formula, arithmetic};
use crate::ir::{Expr, Var};
use crate::kernel::MapKernel;
use crate::lanes::{Binary, Compare, Executor, Numeric, Real, Scope, Unary, Value, Values};
use crate::ops::{Kernels, Op, PairwiseOp, TransformOp, convert};
use crate::{DType, Integer};

macro_rules! formulas {
    ($($Name:ident[$($bound:tt)+] $name:literal, $scope:pat, $inputs:tt: $Inputs:ty => $body:expr;)*) => {$(
        struct $Name<T>(PhantomData<T>);

        impl<T: $($bound)+> Formula for $Name<T> {
            const NAME: &'static str = $name;
            const CAN_FAULT: bool = false;
            const STRAIGHT: bool = true;
            type Inputs = $Inputs;
            type Outputs = T;

            #[inline(always)]
            fn apply<E: Executor>($scope: &mut Scope<E>, $inputs: Values<E, $Inputs>) -> Value<E, T> {
                $body
            }
        }
    )*};
}

formulas! {
    Fma[Real] "fma", _, (a, b, c): (T, T, T) => a.mul_add(b, c);
    RoundF16[Real] "round_f16", _, x: T => arithmetic::round_to_f16(x.cast()).cast();
    RoundBf16[Real] "round_bf16", _, x: T => arithmetic::round_to_bf16(x.cast()).cast();
    Shl[Numeric + Integer] "shl", _, (x, count): (T, T) => x << count;
    Shr[Numeric + Integer] "shr", _, (x, count): (T, T) => x >> count;
    Div[Numeric] "div", scope, (x, y): (T, T) => y.eq(Value::of(0)).select(y, arithmetic::div(scope, x, y));
    Rem[Numeric] "rem", scope, (x, y): (T, T) => y.eq(Value::of(0)).select(y, arithmetic::rem(scope, x, y));
}

/// The kernel of a formula above, if the dtype is one of those listed.
macro_rules! own {
    ($Name:ident, $dtype:expr, integers) => {
        own!($Name, $dtype, I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64)
    };
    ($Name:ident, $dtype:expr, $($variant:ident $T:ident)+) => {
        match $dtype {
            $(DType::$variant => Some(MapKernel::of::<$Name<$T>>()),)+
            _ => None,
        }
    };
}

fn builtin<F, R>(op: Op<F, R>, dtype: DType) -> Option<&'static MapKernel> {
    if let Kernels::Map(kernel, _) = op.row().kernels { kernel(dtype) } else { None }
}

fn unary(op: Unary, dtype: DType) -> Option<&'static MapKernel> {
    let is_unsigned = dtype.is_integer() && !dtype.is_signed_integer();
    match op {
        Unary::Neg if is_unsigned => {
            builtin(TransformOp::Neg, [DType::I8, DType::I16, DType::I32, DType::I64][dtype.size().ilog2() as usize])
        }
        Unary::Neg => builtin(TransformOp::Neg, dtype),
        Unary::Abs if is_unsigned => Some(convert::copy(dtype)),
        Unary::Abs => builtin(TransformOp::Abs, dtype),
        Unary::Not => builtin(TransformOp::Not, dtype),
        Unary::Sqrt => builtin(TransformOp::Sqrt, dtype),
        Unary::Floor => builtin(TransformOp::Floor, dtype),
        Unary::Ceil => builtin(TransformOp::Ceil, dtype),
        Unary::Trunc => builtin(TransformOp::Trunc, dtype),
        Unary::Rint => builtin(TransformOp::Rint, dtype),
        Unary::RoundF16 => own!(RoundF16, dtype, F32 f32),
        Unary::RoundBf16 => own!(RoundBf16, dtype, F32 f32),
    }
}

fn binary(op: Binary, dtype: DType) -> Option<&'static MapKernel> {
    match op {
        Binary::Add => builtin(PairwiseOp::Add, dtype),
        Binary::Sub => builtin(PairwiseOp::Sub, dtype),
        Binary::Mul => builtin(PairwiseOp::Mul, dtype),
        // The built-in ops fault on an integer divisor of zero, and give something other than zero.
        Binary::Div => own!(Div, dtype, integers).or(builtin(PairwiseOp::Div, dtype)),
        Binary::Rem => own!(Rem, dtype, integers).or(builtin(PairwiseOp::Rem, dtype)),
        Binary::And => builtin(PairwiseOp::And, dtype),
        Binary::Or => builtin(PairwiseOp::Or, dtype),
        Binary::Xor => builtin(PairwiseOp::Xor, dtype),
        Binary::Shl => own!(Shl, dtype.bits(), U8 u8 U16 u16 U32 u32 U64 u64),
        Binary::Shr => own!(Shr, dtype, integers),
    }
}

fn compare(op: Compare, dtype: DType) -> Option<&'static MapKernel> {
    match op {
        Compare::Eq => builtin(PairwiseOp::Eq, dtype),
        Compare::Ne => builtin(PairwiseOp::Neq, dtype),
        Compare::Lt => builtin(PairwiseOp::Lt, dtype),
        Compare::Le => builtin(PairwiseOp::Lte, dtype),
    }
}

/// The loop that computes a variable of that dtype from other variables alone, and its inputs.
pub(super) fn kernel(dtype: DType, expr: &Expr) -> (&'static MapKernel, Vec<Var>) {
    let (kernel, inputs) = match *expr {
        Expr::Copy(a) | Expr::Bitcast(a) => (Some(convert::copy(dtype)), vec![a]),
        Expr::Unary(op, a) => (unary(op, dtype), vec![a]),
        Expr::Binary(op, a, b) => (binary(op, dtype), vec![a, b]),
        Expr::Compare(op, a, b) => (compare(op, a.dtype), vec![a, b]),
        Expr::Fma(a, b, c) => (own!(Fma, dtype, F32 f32 F64 f64), vec![a, b, c]),
        Expr::Select(mask, a, b) => (Some(convert::select(dtype)), vec![mask, a, b]),
        Expr::Cast(a) => (Some(convert::cast(a.dtype, dtype)), vec![a]),
        Expr::Op(opcode, ref operands) => (opcode.kernel(operands[0].dtype), operands.clone()),
        Expr::Constant(_) | Expr::Lookup(..) | Expr::Load(..) | Expr::Len(..) => (None, Vec::new()),
    };
    (kernel.unwrap_or_else(|| panic!("no loop computes {expr:?} as {dtype}")), inputs)
}
