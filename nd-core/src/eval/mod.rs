//! From a call to a launch: the one place where dtypes, devices, shapes, axes and overlap are checked.

mod call;
mod map;
mod pairs;
mod plan;
mod raw;
mod reduce;

pub use call::Call;
pub(crate) use call::Form;
pub use map::map;
pub(crate) use map::{Input, Map};
pub(crate) use raw::Raw;

use crate::{DType, Device, Result, bail};

#[inline]
fn check_same_device(a: &Device, b: &Device) -> Result<()> {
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
fn check_target_dtype(result: DType, target: &Raw) -> Result<()> {
    if result != target.dtype {
        bail!(DType, "the result is {result}, but the array to write it into is {}", target.dtype);
    }
    Ok(())
}
