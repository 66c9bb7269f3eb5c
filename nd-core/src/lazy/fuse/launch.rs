//! Giving a fused expression its outputs and its loops, and running it.

use smallvec::SmallVec;

use super::{Fused, Output, Variable};
use crate::backend::{Axis, FusedLaunch, Nest, Node, Work};
use crate::eval::{Raw, plan, settle_faults};
use crate::layout::Layout;
use crate::{Device, Order, Result};

/// Entries with their new arrays.
type Computed = SmallVec<[(usize, Vec<Raw>); 1]>;

/// How far an array with that tie moves in a step of the variable.
pub(super) fn stride(raw: &Raw, tie: &[Option<u8>], variable: u8) -> isize {
    tie.iter().position(|&own| own == Some(variable)).map_or(0, |axis| raw.layout.strides[axis])
}

impl Fused {
    /// Runs it. An entry that it has written into a target has no new array.
    pub fn launch(&mut self, device: &Device) -> Result<Computed> {
        let mut arrays = SmallVec::<[Raw; 2]>::new();
        for Output { target, shape, dtype, tie, .. } in &self.outputs {
            let model = self.inputs.iter().find(|(raw, other)| other == tie && raw.shape() == &shape[..]);
            let layout = || model.map_or_else(|| Layout::dense(shape, Order::C), |(raw, _)| raw.layout.dense_like());
            arrays.push(target.clone().map_or_else(|| Raw::uninit(device, layout()?, *dtype), Ok)?);
        }
        let written = arrays.iter().zip(self.outputs.iter().map(|output| &output.tie));
        let tied = written.chain(self.inputs.iter().map(|(raw, tie)| (raw, tie)));
        let mut launch = FusedLaunch {
            nodes: std::mem::take(&mut self.nodes),
            operands: tied.clone().map(|(raw, _)| raw.operand()).collect(),
            outputs: arrays.len(),
            scalars: std::mem::take(&mut self.scalars),
            levels: SmallVec::new(),
            block_size: self.block_size,
        };
        let (operands, reduces) = (launch.operands.len(), self.levels > 1);
        let is_positional = |node: &Node, level| matches!(node.work, Work::Reduce(kernel, _) if kernel.is_positional() && node.level + 1 == level);
        for level in 0..self.levels {
            let (mut axes, mut position) =
                (Nest::new(), isize::from(launch.nodes.iter().any(|node| is_positional(node, level))));
            for (at, Variable { len, .. }) in
                self.variables.iter().enumerate().rev().filter(|(_, variable)| variable.level == level)
            {
                let strides =
                    tied.clone().map(|(raw, tie)| stride(raw, tie, at as u8)).chain(reduces.then_some(position));
                axes.insert(0, Axis { len: *len, strides: strides.collect() });
                position *= *len as isize;
            }
            if reduces {
                plan::sort_and_merge(&mut axes, operands + 1, |axis| {
                    axis.strides[..operands].iter().map(|stride| stride.unsigned_abs()).sum()
                });
            } else {
                plan::face_forwards(&mut axes, &mut launch.operands, 0, 0..);
                plan::sort_and_merge(&mut axes, operands, |axis| axis.strides[0] as usize);
            }
            launch.levels.push(axes);
        }
        // SAFETY: the operands are live and checked. An output is new, or that of a `ViewMut`, which no leaf overlaps.
        let outcome = unsafe { device.backend.fused(&launch)? };
        let mut results = Computed::new();
        for (output, array) in self.outputs.iter().zip(arrays) {
            settle_faults(&array, self.inputs.iter().map(|(raw, _)| raw), self.name, &outcome)?;
            if results.last().is_none_or(|&(entry, _)| entry != output.entry) {
                results.push((output.entry, Vec::new()));
            }
            let last = results.len() - 1;
            results[last].1.extend(output.target.is_none().then_some(array));
        }
        Ok(results)
    }
}
