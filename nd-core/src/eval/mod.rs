//! From a call to a launch: the one place where dtypes, devices, shapes, axes and overlap are checked.

mod call;
mod draw;
mod map;
mod matmul;
mod pairs;
pub(crate) mod plan;
mod raw;
mod reduce;

pub use call::Call;
pub(crate) use call::{Form, spanned_axes};
pub(crate) use draw::Draw;
pub(crate) use map::{Input, Map, result_layout};
pub(crate) use matmul::{check_factors, matmul};
pub(crate) use pairs::pair_shapes;
pub(crate) use raw::Raw;
pub(crate) use reduce::{Reduce, Reduced};

use crate::backend::Outcome;
use crate::{DType, Device, Result, bail};

#[inline]
pub(crate) fn check_same_device(a: &Device, b: &Device) -> Result<()> {
    if a != b {
        bail!(Device, "the operands are on two devices, {a:?} and {b:?}: move one with `to_device`");
    }
    Ok(())
}

#[inline]
pub(crate) fn check_same_dtype(a: DType, b: DType) -> Result<()> {
    if a != b {
        bail!(DType, "the operands are {a} and {b}: convert one with `cast`");
    }
    Ok(())
}

#[inline]
pub(crate) fn check_target_dtype(result: DType, target: &Raw) -> Result<()> {
    if result != target.dtype {
        bail!(DType, "the result is {result}, but the array to write it into is {}", target.dtype);
    }
    Ok(())
}

/// Passes the faults of the launch that has written `output`, and those pending in its sources, on to the output.
#[inline]
pub(crate) fn settle_faults<'a>(
    output: &Raw,
    mut sources: impl Iterator<Item = &'a Raw> + Clone,
    op: &'static str,
    outcome: &Outcome,
) -> Result<()> {
    let storage = output.storage();
    if storage.is_doubtful() && output.fills_storage() && !sources.clone().any(|source| source.shares_storage(output)) {
        storage.forget_faults();
    }
    sources.try_for_each(|source| storage.inherit(source.storage()))?;
    match outcome {
        Outcome::Known(faults) => faults.into_result(),
        Outcome::Pending(pending) => storage.depend_on(op, pending.clone()),
    }
}

/// No other crate can name this, and so none can call or implement a method that takes it.
pub struct Seal;
