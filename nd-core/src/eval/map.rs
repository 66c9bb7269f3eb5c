//! Elementwise launches.

use smallvec::SmallVec;

use super::{Raw, check_same_device, plan, settle_faults};
use crate::backend::{Axis, MapLaunch, Nest, Operand};
use crate::kernel::MapKernel;
use crate::layout::{Layout, broadcast_with, copied};
use crate::{DType, Device, Literal, Order, Result, bail};

#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Array(&'a Raw),
    Constant(Literal),
}

impl<'a> Input<'a> {
    #[inline]
    pub fn constant(value: impl Into<Literal>) -> Self {
        Self::Constant(value.into())
    }

    #[inline]
    pub fn array(&self) -> Option<&'a Raw> {
        if let Self::Array(raw) = *self { Some(raw) } else { None }
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        match *self {
            Self::Array(raw) => raw.dtype,
            Self::Constant(value) => value.dtype(),
        }
    }

    /// The operand for a kernel that takes `taken`.
    #[inline]
    pub fn operand(&self, taken: DType) -> Operand {
        let dtype = self.dtype().seen_as(taken);
        match *self {
            Self::Array(raw) => Operand { dtype, ..raw.operand() },
            Self::Constant(value) => Operand { dtype, address: 0, constant: Some(value.bits()) },
        }
    }
}

/// A kernel with inputs of the dtypes that it takes.
pub(crate) struct Map<'a> {
    /// The op, for a fault that surfaces later.
    pub name: &'static str,
    pub kernel: &'static MapKernel,
    pub inputs: &'a [Input<'a>],
}

/// The device of some operands, and a layout for their result that follows the first that has its shape.
#[inline]
pub(crate) fn result_layout<'a>(inputs: &[Input<'a>]) -> Result<(&'a Device, Layout)> {
    let mut arrays = inputs.iter().filter_map(Input::array);
    let Some(first) = arrays.next() else { bail!(Argument, "all operands are scalars: one must be an array") };
    let mut shape = copied(first.shape());
    for array in arrays {
        check_same_device(first.device(), array.device())?;
        broadcast_with(&mut shape, array.shape())?;
    }
    let layout = match inputs.iter().filter_map(Input::array).find(|array| array.shape().iter().eq(&shape)) {
        Some(model) => model.layout.dense_like()?,
        None => Layout::dense(&shape, Order::C)?,
    };
    Ok((first.device(), layout))
}

impl Map<'_> {
    /// The one output as a new array.
    #[inline]
    pub fn create(&self, dtype: DType) -> Result<Raw> {
        let (device, layout) = result_layout(self.inputs)?;
        let output = Raw::uninit(device, layout, dtype)?;
        self.launch(&[&output])?;
        Ok(output)
    }

    /// Writes the one output into `target`, which an error leaves as it was.
    pub fn write(&self, target: &Raw) -> Result<()> {
        for array in self.inputs.iter().filter_map(Input::array) {
            check_same_device(target.device(), array.device())?;
            array.layout.check_broadcasts_to(target.shape())?;
        }
        if !self.kernel.can_fault() {
            return self.launch(&[target]);
        }
        let result = Raw::uninit(target.device(), target.layout.dense_like()?, target.dtype)?;
        self.launch(&[&result])?;
        result.storage().check_faults()?;
        target.assign(Input::Array(&result))
    }

    /// The outputs have one shape, to which the inputs broadcast, and all are on one device.
    pub(crate) fn launch(&self, outputs: &[&Raw]) -> Result<()> {
        let (lead, kernel) = (outputs[0], self.kernel);
        if lead.layout.len() == 0 {
            return Ok(());
        }
        let mut launch = MapLaunch { kernel, operands: SmallVec::new(), axes: Nest::new() };
        for (output, given) in outputs.iter().zip(kernel.outputs().iter()) {
            launch.operands.push(Input::Array(output).operand(given));
        }
        for (input, taken) in self.inputs.iter().zip(kernel.inputs().iter()) {
            launch.operands.push(input.operand(taken));
        }
        let rank = lead.shape().len();
        for (axis, &len) in lead.shape().iter().enumerate().filter(|(_, len)| **len > 1) {
            let mut strides = SmallVec::new();
            for output in outputs {
                strides.push(output.layout.strides[axis]);
            }
            for input in self.inputs {
                strides.push(input.array().map_or(0, |array| array.layout.broadcast_stride(axis, rank)));
            }
            launch.axes.push(Axis { len, strides });
        }
        plan::face_forwards(&mut launch.axes, &mut launch.operands, 0, 0..);
        plan::sort_and_merge(&mut launch.axes, launch.operands.len(), |axis| axis.strides[0] as usize);

        let sources = self.inputs.iter().filter_map(Input::array);
        // SAFETY: the operands are live and checked, and overlap only as `Raw` allows.
        let outcome = unsafe { lead.device().launch(self.name, &launch, outputs.iter().copied(), sources.clone())? };
        outputs.iter().try_for_each(|output| settle_faults(output, sources.clone(), self.name, &outcome))
    }
}
