//! Elementwise kernels without an opcode: copies, casts, `select` and ramps.

use std::marker::PhantomData;

use super::Module;
use crate::formula::Formula;
use crate::kernel::MapKernel;
use crate::lanes::{Compute, Executor, Numeric, Scope, Values};
use crate::{DType, Float, bf16, f16};

macro_rules! formulas {
    ($($Name:ident<$($T:ident: $Bound:ident),+> $name:literal $straight:literal,
       $inputs:tt: $Inputs:ty => $Output:ty, $body:expr;)*) => {$(
        struct $Name<$($T),+>(PhantomData<($($T,)+)>);

        impl<$($T: $Bound),+> Formula for $Name<$($T),+> {
            const NAME: &'static str = $name;
            const CAN_FAULT: bool = false;
            const STRAIGHT: bool = $straight;
            type Inputs = $Inputs;
            type Outputs = $Output;

            #[inline(always)]
            fn apply<E: Executor>(_: &mut Scope<E>, $inputs: Values<E, $Inputs>) -> Values<E, $Output> {
                $body
            }
        }
    )*};
}

formulas! {
    Cast<T: Compute, U: Compute> "cast" true, x: T => U, x.cast();
    Select<T: Compute> "select" true, (mask, x, y): (bool, T, T) => T, mask.select(x, y);
    Ramp<W: Numeric, T: Compute> "ramp" true, (coarse, fine, start, step): (W, W, W, W) => T,
        (start + (coarse + fine) * step).cast();
    Round<H: Float> "round_half" false, x: f32 => f32, x.round_to::<H>();
}

const fn builtin<F: Formula>() -> &'static MapKernel {
    const { &MapKernel::new::<F>(Some(Module::Transform)) }
}

/// Copies elements of that dtype, bit for bit.
pub(crate) fn copy(dtype: DType) -> &'static MapKernel {
    cast(dtype.bits(), dtype.bits())
}

/// The pair of compute types whose cast has the same effect on the bits.
const fn canonical(from: DType, to: DType) -> (DType, DType) {
    let from = if matches!(from, DType::Bool) { DType::U8 } else { from.compute() };
    if from.is_float() || to.is_float() {
        (from, to.compute())
    } else if matches!(to, DType::Bool) {
        (from.bits(), to)
    } else {
        (if to.size() <= from.size() { from.bits() } else { from }, to.bits())
    }
}

const fn is_canonical(from: DType, to: DType) -> bool {
    canonical(from, to).0 as u8 == from as u8 && canonical(from, to).1 as u8 == to as u8
}

pub(crate) fn cast(from: DType, to: DType) -> &'static MapKernel {
    fn between<T: Compute, U: Compute>() -> Option<&'static MapKernel> {
        // A constant condition, so that the other pairs are never compiled.
        if const { !is_canonical(T::DTYPE, U::DTYPE) } {
            return None;
        }
        Some(const { &builtin::<Cast<T, U>>().copying(T::DTYPE as u8 == U::DTYPE as u8) })
    }
    let (from, to) = if from == to { (from.bits(), to.bits()) } else { canonical(from, to) };
    let kernel = in_class!(Number, from, T => in_class!(Element, to, U => between::<T, U>()));
    kernel.flatten().flatten().expect("every cast has a canonical form")
}

/// Rounds an f32 to the nearest value of `dtype`, if that is f16 or bf16. It is only ever fused.
pub(crate) fn round(dtype: DType) -> Option<&'static MapKernel> {
    match dtype {
        DType::F16 => Some(const { &MapKernel::new::<Round<f16>>(None) }),
        DType::BF16 => Some(const { &MapKernel::new::<Round<bf16>>(None) }),
        _ => None,
    }
}

/// `(mask, x, y)` to x or y, bit for bit.
pub(crate) fn select(dtype: DType) -> &'static MapKernel {
    in_class!(Bits, dtype.bits(), T => builtin::<Select<T>>()).expect("every dtype has bits")
}

/// `(coarse, fine, start, step)` to start + (coarse + fine)·step, in f64 for a float and in i64 for an integer.
pub(crate) fn ramp(dtype: DType) -> &'static MapKernel {
    let of_floats = in_class!(Float, dtype, T => builtin::<Ramp<f64, T>>());
    of_floats.or(in_class!(Bits, dtype.bits(), T => builtin::<Ramp<i64, T>>())).expect("every dtype has bits")
}
