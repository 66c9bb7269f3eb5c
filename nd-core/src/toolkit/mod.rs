//! Indexing, joining, sorting, scans and statistics, composed of ops and a few launches of their own.

mod best_match;
mod index;
mod join;
mod mask;
mod order;
mod rearrange;
mod scan;
mod statistics;
mod tally;

pub(crate) use index::{as_indices, extremes};
pub use join::{cartesian_product, concat, meshgrid, stack};
pub use order::Side;
pub use rearrange::Pad;
pub use tally::Unique;

use crate::backend::{Lines, ToolkitLaunch};
use crate::eval::{Raw, settle_faults};
use crate::layout::{Layout, Shape, copied, resolve_axis};
use crate::{DType, Device, Index, Kind, Order, Result, View, bail};

/// Puts a function's name before the errors of its body.
#[inline]
pub(crate) fn named<R>(name: &str, body: impl FnOnce() -> Result<R>) -> Result<R> {
    body().map_err(|error| error.during(name))
}

/// A new array in C order, whose elements the caller must write.
#[inline]
pub(crate) fn room(device: &Device, shape: &[usize], dtype: DType) -> Result<Raw> {
    Raw::uninit(device, Layout::dense(shape, Order::C)?, dtype)
}

/// The shape with another length for one axis.
fn resized(shape: &[usize], axis: usize, len: usize) -> Shape {
    let mut shape = copied(shape);
    shape[axis] = len;
    shape
}

fn lines(shape: &[usize], axis: usize) -> Lines {
    Lines { outer: shape[..axis].iter().product(), len: shape[axis], inner: shape[axis + 1..].iter().product() }
}

/// Runs a launch, unless its outputs are empty.
///
/// # Safety
/// It is valid if they are not, and writes only those.
pub(crate) unsafe fn launch(
    name: &'static str,
    outputs: &[&Raw],
    sources: &[&Raw],
    launch: ToolkitLaunch,
) -> Result<()> {
    if outputs[0].layout.len() == 0 {
        return Ok(());
    }
    // SAFETY: as the caller promises.
    let outcome =
        unsafe { outputs[0].device().launch(name, &launch, outputs.iter().copied(), sources.iter().copied())? };
    outputs.iter().try_for_each(|output| settle_faults(output, sources.iter().copied(), name, &outcome))
}

fn check_float(dtype: DType) -> Result<()> {
    if !dtype.is_float() {
        bail!(DType, "it takes floats, not {dtype}: convert the array with `cast`");
    }
    Ok(())
}

fn check_vector(shape: &[usize], role: &str) -> Result<usize> {
    let &[len] = shape else { bail!(Shape, "{role} must have one axis, not the shape {shape:?}: use `reshape(-1)`") };
    Ok(len)
}

impl Raw {
    /// `len` positions along an axis from `start` on, all of which exist.
    pub(crate) fn part(&self, axis: usize, start: usize, len: usize) -> Self {
        let mut layout = self.layout.clone();
        layout.shape[axis] = len;
        layout.offset += if layout.len() == 0 { 0 } else { start as isize * layout.strides[axis] };
        self.with(layout)
    }

    /// With one axis taken out and put in at another place.
    fn moved(&self, from: usize, to: usize) -> Self {
        let mut layout = self.layout.clone();
        let (len, stride) = (layout.shape.remove(from), layout.strides.remove(from));
        layout.shape.insert(to, len);
        layout.strides.insert(to, stride);
        self.with(layout)
    }
}

impl<T: Kind> View<'_, T> {
    fn axis(&self, axis: impl Index) -> Result<usize> {
        resolve_axis(axis.to_isize(), self.shape())
    }
}
