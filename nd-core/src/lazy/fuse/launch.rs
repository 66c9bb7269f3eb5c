//! Giving a fused expression its outputs and its loops, and running it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Fused, Output, Variable};
use crate::backend::{Axis, FusedLaunch, Fusion, Nest, Node, Operand, Work};
use crate::eval::{Raw, plan, settle_faults};
use crate::layout::Layout;
use crate::{DType, Device, Literal, Order, Result};

/// A launch but for its data.
pub(in crate::lazy) struct Recipe {
    fusion: Arc<Fusion>,
    /// What to call it in an error.
    name: &'static str,
    /// That of each output, unless it has a target.
    layouts: Vec<(Layout, DType)>,
    /// The bytes from each operand's first element to where the loops start.
    shifts: Vec<u64>,
}

/// How far a layout with that tie moves in a step of the variable.
pub(super) fn stride(layout: &Layout, tie: &[Option<u8>], variable: u8) -> isize {
    tie.iter().position(|&own| own == Some(variable)).map_or(0, |axis| layout.strides[axis])
}

impl Fused {
    /// A new output follows the first input that has its shape, so that nothing is transposed.
    fn layout_of(&self, Output { target, shape, dtype, tie, .. }: &Output) -> Result<(Layout, DType)> {
        let model = self.inputs.iter().find(|(raw, other)| other == tie && raw.shape() == &shape[..]);
        let layout = match (target, model) {
            (Some(target), _) => target.layout.clone(),
            (None, Some((model, _))) => model.layout.dense_like()?,
            (None, None) => Layout::dense(shape, Order::C)?,
        };
        Ok((layout, *dtype))
    }

    /// The loops of a level, in the order of its variables.
    fn axes(&self, level: usize, layouts: &[(Layout, DType)]) -> Nest {
        let written = layouts.iter().zip(&self.outputs).map(|((layout, _), output)| (layout, &output.tie));
        let tied = written.chain(self.inputs.iter().map(|(raw, tie)| (&raw.layout, tie)));
        let needs_position = |node: &Node| matches!(node.work, Work::Reduce(kernel, _) if kernel.is_positional());
        let is_positional = self.nodes.iter().any(|node| node.level + 1 == level && needs_position(node));
        let (mut axes, mut position) = (Nest::new(), isize::from(is_positional));
        for (at, Variable { len, .. }) in
            self.variables.iter().enumerate().rev().filter(|(_, variable)| variable.level == level)
        {
            let strides = tied.clone().map(|(layout, tie)| stride(layout, tie, at as u8));
            axes.insert(0, Axis { len: *len, strides: strides.chain((self.levels > 1).then_some(position)).collect() });
            position *= *len as isize;
        }
        axes
    }

    pub fn recipe(&mut self) -> Result<Recipe> {
        let layouts = self.outputs.iter().map(|output| self.layout_of(output)).collect::<Result<Vec<_>>>()?;
        let dtypes = layouts.iter().map(|&(_, dtype)| dtype).chain(self.inputs.iter().map(|(raw, _)| raw.dtype));
        let mut operands: Vec<Operand> = dtypes.map(|dtype| Operand { dtype, address: 0, constant: None }).collect();
        let mut levels: Vec<Nest> = (0..self.levels).map(|level| self.axes(level, &layouts)).collect();
        if let [axes] = &mut levels[..] {
            plan::face_forwards(axes, &mut operands, 0, 0..);
            plan::sort_and_merge(axes, operands.len(), |axis| axis.strides[0] as usize);
        } else {
            levels.iter_mut().for_each(|axes| plan::sort_and_merge(axes, operands.len() + 1, Fusion::spacing));
        }
        let (can_fault, nodes) = (self.nodes.iter().any(Node::can_fault), std::mem::take(&mut self.nodes));
        let fusion = Fusion {
            nodes,
            outputs: layouts.len(),
            levels,
            block_size: self.block_size,
            can_fault,
            prepared: Default::default(),
        };
        Ok(Recipe {
            fusion: Arc::new(fusion),
            name: self.name,
            layouts,
            shifts: operands.iter().map(|operand| operand.address).collect(),
        })
    }
}

impl Recipe {
    /// Runs it, and gives its outputs.
    ///
    /// # Safety
    /// The arrays are on the device, and have the dtypes and alignment of those that it was made for. The storage of
    /// each holds what those layouts reach from its address. A target may be written, and overlaps no other array.
    pub unsafe fn run<'a>(
        &self,
        device: &Device,
        targets: impl Iterator<Item = Option<&'a Raw>>,
        inputs: &[&Raw],
        scalars: &[Literal],
    ) -> Result<SmallVec<[Raw; 2]>> {
        let run = || {
            let (mut outputs, mut operands) = (SmallVec::<[Raw; 2]>::new(), SmallVec::<[Operand; 8]>::new());
            for ((layout, dtype), target) in self.layouts.iter().zip(targets) {
                outputs.push(target.cloned().map_or_else(|| Raw::uninit(device, layout.clone(), *dtype), Ok)?);
            }
            for (raw, &shift) in outputs.iter().chain(inputs.iter().copied()).zip(&self.shifts) {
                operands.push(Operand { address: raw.address().wrapping_add(shift), ..raw.operand() });
            }
            let launch = FusedLaunch { fusion: &self.fusion, operands: &operands, scalars };
            // SAFETY: as the caller promises, and an output that is no target is new.
            let outcome = unsafe { device.launch(self.name, &launch, &outputs, inputs.iter().copied())? };
            outputs.iter().try_for_each(|output| settle_faults(output, inputs.iter().copied(), self.name, &outcome))?;
            Ok(outputs)
        };
        run().map_err(|error: crate::Error| error.during(self.name))
    }
}
