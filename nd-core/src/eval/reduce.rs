//! Reduction launches.

use smallvec::SmallVec;

use super::{Input, Raw, check_same_device, plan};
use crate::backend::{Axis, Nest, ReduceLaunch};
use crate::kernel::ReduceKernel;
use crate::layout::{AxisSet, Layout, Shape, broadcast_with, checked_len, copied};
use crate::{Axes, DType, Order, Result, bail};

/// A kernel with inputs of the dtypes that it takes.
pub(crate) struct Reduce<'a> {
    pub name: &'static str,
    pub kernel: &'static ReduceKernel,
    pub inputs: &'a [&'a Raw],
    pub dtype: DType,
    pub parameter: f64,
    /// Whether there is no result for no items.
    pub needs_items: bool,
}

/// The shapes of a reduction.
pub(crate) struct Reduced {
    /// That of the items.
    pub shape: Shape,
    pub axes: AxisSet,
    pub result: Shape,
    /// The items of one result.
    pub count: usize,
}

impl Reduced {
    #[inline]
    pub fn new(shape: Shape, axes: &Axes, needs_items: bool) -> Result<Self> {
        let set = axes.resolve(&shape)?;
        let (mut result, mut count) = (Shape::new(), 1);
        for (axis, &len) in shape.iter().enumerate() {
            if set.contains(axis) {
                count *= len;
            }
            if !set.contains(axis) || axes.keep {
                result.push(if set.contains(axis) { 1 } else { len });
            }
        }
        if count == 0 && needs_items {
            bail!(Shape, "there is nothing to choose from: a reduced axis of the shape {shape:?} is empty");
        }
        Ok(Self { shape, axes: set, result, count })
    }
}

/// Has `write` fill `target` if there is one, and else a new array, which it returns.
#[inline]
pub(super) fn produce(
    inputs: &[&Raw],
    shape: &[usize],
    dtype: DType,
    target: Option<&Raw>,
    write: impl FnOnce(&Raw) -> Result<()>,
) -> Result<Option<Raw>> {
    let device = inputs[0].device();
    inputs[1..].iter().chain(&target).try_for_each(|other| check_same_device(device, other.device()))?;
    if let Some(target) = target.filter(|target| target.shape() != shape) {
        bail!(Shape, "the result has the shape {shape:?}, but the array to write it into has {:?}", target.shape());
    }
    let output = match target {
        Some(target) if !target.storage().is_doubtful() && !inputs.iter().any(|x| x.shares_storage(target)) => {
            target.lend()
        }
        _ => Raw::uninit(device, Layout::dense(shape, Order::C)?, dtype)?,
    };
    if output.layout.len() > 0 {
        write(&output)?;
        inputs.iter().try_for_each(|input| output.storage().inherit(input.storage()))?;
    }
    match target {
        Some(target) if !target.shares_storage(&output) => target.assign(Input::Array(&output)).map(|()| None),
        Some(_) => Ok(None),
        None => Ok(Some(output)),
    }
}

impl Reduce<'_> {
    pub fn run(&self, axes: &Axes, target: Option<&Raw>) -> Result<Option<Raw>> {
        let mut shape = copied(self.inputs[0].shape());
        for other in &self.inputs[1..] {
            broadcast_with(&mut shape, other.shape())?;
            checked_len(&shape)?;
        }
        let Reduced { shape, axes: set, result, count } = Reduced::new(shape, axes, self.needs_items)?;
        produce(self.inputs, &result, self.dtype, target, |output| {
            if count == 0 {
                return output.assign(Input::constant(self.kernel.of_nothing(self.parameter).cast(self.dtype)));
            }
            // SAFETY: the operands are live and checked, and `produce` keeps the output apart.
            unsafe {
                output.device().launch(
                    self.name,
                    &self.plan(&shape, set, output),
                    [output],
                    self.inputs.iter().copied(),
                )
            }
            .map(drop)
        })
    }

    fn plan(&self, shape: &[usize], set: AxisSet, output: &Raw) -> ReduceLaunch {
        let mut operands: SmallVec<_> = SmallVec::new();
        operands.push(output.operand());
        self.inputs.iter().for_each(|input| operands.push(input.operand()));
        let (mut kept, mut reduced) = (Nest::new(), Nest::new());
        let mut output_strides = output.layout.axes().rev().filter(|&(len, _)| len > 1).map(|(_, stride)| stride);
        let mut position = isize::from(self.kernel.is_positional());
        for (axis, &len) in shape.iter().enumerate().rev().filter(|(_, len)| **len > 1) {
            let (nest, first) = if set.contains(axis) {
                let stride = position;
                position *= len as isize;
                (&mut reduced, stride)
            } else {
                (&mut kept, output_strides.next().expect("the output has every kept axis"))
            };
            let mut strides = copied(&[first]);
            self.inputs.iter().for_each(|input| strides.push(input.layout.broadcast_stride(axis, shape.len())));
            nest.push(Axis { len, strides });
        }
        if !self.kernel.is_positional() {
            plan::face_forwards(&mut reduced, &mut operands, 1, 1..);
        }
        for nest in [&mut kept, &mut reduced] {
            nest.reverse();
            plan::sort_and_merge(nest, operands.len(), Axis::spacing);
        }
        ReduceLaunch { kernel: self.kernel, operands, kept, reduced, parameter: self.parameter }
    }
}
