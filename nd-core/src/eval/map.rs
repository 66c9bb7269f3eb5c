//! Elementwise launches.

use smallvec::SmallVec;

use super::{Raw, check_same_device, plan};
use crate::backend::{Axis, MapLaunch, Nest, Operand, Outcome};
use crate::kernel::MapKernel;
use crate::layout::{Layout, broadcast_with, copied};
use crate::{Argument, DType, Device, DynArray, Erased, Literal, Order, Result, View, bail};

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
    fn operand(&self, taken: DType) -> Operand {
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
pub(super) fn result_layout<'a>(inputs: &[Input<'a>]) -> Result<(&'a Device, Layout)> {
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
        result.storage().verify()?;
        target.assign(Input::Array(&result))
    }

    /// The outputs have one shape, to which the inputs broadcast, and all are on one device.
    pub(super) fn launch(&self, outputs: &[&Raw]) -> Result<()> {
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

        // SAFETY: the operands are live and checked, and overlap only as `Raw` allows.
        let outcome = unsafe { lead.device().backend.map(&launch)? };
        let sources = || self.inputs.iter().filter_map(Input::array);
        for output in outputs {
            if output.storage().is_doubtful() && output.fills_storage() && !sources().any(|s| s.shares_storage(output))
            {
                output.storage().forget_faults();
            }
            sources().try_for_each(|source| output.storage().inherit(source.storage()))?;
            match &outcome {
                Outcome::Known(faults) => faults.into_result()?,
                Outcome::Pending(pending) => output.storage().depend_on(self.name, pending.clone())?,
            }
        }
        Ok(())
    }
}

/// Applies a [`Formula`](crate::formula::Formula) to each element of its broadcast inputs, and gives its outputs.
///
/// On a GPU, a formula that is not built in needs NVRTC.
///
/// # Errors
/// If the number or the dtypes of the inputs are not the formula's, if they are on different devices or do not
/// broadcast, or if the formula raises a fault.
pub fn map(kernel: &'static MapKernel, inputs: &[Argument<'_, Erased>]) -> Result<Vec<DynArray>> {
    let run = || {
        if inputs.len() != kernel.inputs().count() {
            bail!(Argument, "it takes {} inputs, not {}", kernel.inputs().count(), inputs.len());
        }
        let mut checked = Vec::new();
        for (argument, taken) in inputs.iter().zip(kernel.inputs().iter()) {
            let input = argument.input(taken)?;
            if input.dtype().compute() != taken {
                bail!(DType, "input {} is {}, not {taken}: convert it with `cast`", checked.len(), input.dtype());
            }
            checked.push(input);
        }
        let (device, layout) = result_layout(&checked)?;
        let outputs = kernel.outputs().iter().map(|dtype| Raw::uninit(device, layout.clone(), dtype));
        let outputs = outputs.collect::<Result<Vec<Raw>>>()?;
        Map { name: kernel.name(), kernel, inputs: &checked }.launch(&outputs.iter().collect::<Vec<_>>())?;
        Ok(outputs.into_iter().map(View::wrap).collect())
    };
    run().map_err(|error| error.during(kernel.name()))
}
