//! Launches of one kernel for each item, and their fallback on the host.

use super::Options;
use crate::backend::{Axis, ItemInput, ItemLaunch, ItemMemory, Nest, Operand, Outcome};
use crate::eval::{self, Raw, check_same_device, plan, settle_faults};
use crate::ir::Access;
use crate::layout::{Layout, Shape, broadcast_with, checked_len};
use crate::plan::is_recording;
use crate::{DType, Device, DynView, ErrorKind, Faults, Kernel, Literal, Order, Result, bail};

#[derive(Clone)]
pub(super) enum Input {
    Scalar(Literal),
    Array(Raw),
    /// The position along that axis of the grid.
    Position(usize),
}

#[derive(Clone)]
pub(super) enum Place {
    /// The memory is its last axes. If the kernel writes it, it is that of a `ViewMut`.
    Array(Raw),
    Scratch(Shape),
}

/// A kernel with arguments of the right kinds, dtypes and ranks.
#[derive(Clone)]
pub(super) struct Items<'s> {
    pub kernel: Kernel,
    pub options: Options,
    pub grid: Option<&'s [usize]>,
    /// The axes that each output has after those of the items. It takes a result for each of their elements.
    pub vectors: &'s [Shape],
    pub inputs: Vec<Input>,
    pub places: Vec<Place>,
}

/// An array's first axes, without the last `dropped`.
fn leading(raw: &Raw, dropped: usize) -> Layout {
    Layout::from_axes(raw.layout.axes().take(raw.shape().len() - dropped), raw.layout.offset)
}

fn moved(raw: &Raw, device: &Device) -> Result<Raw> {
    DynView::wrap(raw.clone()).to_device(device).map(DynView::into_raw)
}

impl Items<'_> {
    /// The most bytes of one item's scratch.
    pub const MOST_SCRATCH: usize = 1 << 24;

    /// Each array, with how many of its last axes an item has, and how it is used.
    fn arrays(&self) -> impl Iterator<Item = (&Raw, usize, Access)> + Clone {
        let inputs = self
            .inputs
            .iter()
            .filter_map(|input| if let Input::Array(raw) = input { Some((raw, 0, Access::Read)) } else { None });
        let memories = self.places.iter().zip(&self.kernel.program().main.memories);
        inputs.chain(memories.filter_map(|(place, memory)| match place {
            Place::Array(raw) => Some((raw, memory.rank.into(), memory.access)),
            Place::Scratch(_) => None,
        }))
    }

    fn written(&self) -> impl Iterator<Item = &Raw> {
        self.arrays().filter(|&(.., access)| access != Access::Read).map(|(raw, ..)| raw)
    }

    fn shape(&self) -> Result<Shape> {
        let mut shape = Shape::from_slice(self.grid.unwrap_or_default());
        for (raw, rank, _) in self.arrays() {
            match self.grid {
                Some(grid) => leading(raw, rank).check_broadcasts_to(grid)?,
                None => broadcast_with(&mut shape, &leading(raw, rank).shape)?,
            }
        }
        let items = checked_len(&shape)?;
        if let Some((raw, ..)) = self
            .arrays()
            .find(|&(raw, rank, access)| access == Access::Write && items > 0 && leading(raw, rank).len() != items)
        {
            bail!(
                Shape,
                "the items {shape:?} would write to the same part of the shape {:?}: give each its own, or use atomics",
                raw.shape()
            );
        }
        Ok(shape)
    }

    pub fn run(&self) -> Result<Vec<Raw>> {
        let Some(device) = self.arrays().next().map(|(raw, ..)| raw.device()).or(self.options.device.as_ref()) else {
            bail!(
                Argument,
                "no argument is an array, so there is no device: give one, or name it as in `f::launch().on(&device)`"
            );
        };
        self.arrays()
            .map(|(raw, ..)| raw.device())
            .chain(&self.options.device)
            .try_for_each(|other| check_same_device(device, other))?;
        let (shape, mut dtypes) = (self.shape()?, &self.kernel.program().output_dtypes[..]);
        let mut outputs = Vec::new();
        for vector in self.vectors {
            outputs.push(Raw::uninit(device, Layout::dense(&[&shape[..], vector].concat(), Order::C)?, dtypes[0])?);
            dtypes = &dtypes[vector.iter().product()..];
        }
        if shape.contains(&0) {
            return Ok(outputs);
        }
        let restores = self.kernel.can_fault() && !self.options.spoils && !is_recording(device);
        let backups = self
            .written()
            .filter(|_| restores)
            .map(|raw| raw.copy(raw.layout.dense_like()?))
            .collect::<Result<Vec<Raw>>>()?;
        let (launch, sources) = (self.plan(&shape, &outputs), self.arrays().map(|(raw, ..)| raw));
        let all_outputs = outputs.iter().chain(self.written());
        // SAFETY: the operands are live and checked. Those that are written are new, or those of `ViewMut`s.
        let mut outcome = match unsafe { device.launch(self.kernel.name(), &launch, all_outputs, sources.clone()) } {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return self.fall_back(device, &outputs, error.to_string()).map(|()| outputs);
            }
            outcome => outcome?,
        };
        if let (Outcome::Pending(pending), false) = (&outcome, backups.is_empty()) {
            outcome = Outcome::Known(pending.wait()?);
        }
        if matches!(outcome, Outcome::Known(faults) if faults != Faults::NONE) {
            self.written().zip(&backups).try_for_each(|(raw, backup)| raw.assign(eval::Input::Array(backup)))?;
        }
        for output in outputs.iter().chain(self.written()) {
            settle_faults(output, sources.clone(), self.kernel.name(), &outcome)?;
        }
        // A kernel that writes nothing can still fault.
        match outcome {
            Outcome::Known(faults) => faults.into_result().map(|()| outputs),
            Outcome::Pending(_) => Ok(outputs),
        }
    }

    /// Runs on the host. It does so by a function that holds none of the arrays, and that a plan can therefore keep.
    fn fall_back(&self, device: &Device, outputs: &[Raw], reason: String) -> Result<()> {
        let reason = format!("it cannot run the kernel {}: {reason}", self.kernel.name());
        let host = device.fallback(&reason)?;
        let options = Options { spoils: true, device: Some(host.clone()), block_size: None };
        let blank = Raw::uninit(host, Layout::dense(&[0], Order::C)?, DType::U8)?;
        let Items { kernel, inputs, places, .. } = self.with_arrays(|| Ok(blank.clone()))?;
        let (own, grid, vectors) = (device.clone(), self.grid.map(<[usize]>::to_vec), self.vectors.to_vec());
        let run = move |outputs: &[&Raw], sources: &[&Raw]| {
            let (host, mut sources) = (own.fallback(&reason)?, sources.iter());
            let (kernel, options, inputs, places) = (kernel.clone(), options.clone(), inputs.clone(), places.clone());
            let blanks = Items { kernel, options, grid: grid.as_deref(), vectors: &vectors, inputs, places };
            let items = blanks.with_arrays(|| moved(sources.next().expect("each array is a source"), host))?;
            let results = items.run()?;
            let mut pairs = outputs.iter().zip(results.iter().chain(items.written()));
            pairs.try_for_each(|(output, result)| output.assign(eval::Input::Array(&moved(result, &own)?)))
        };
        let (outputs, sources) = (outputs.iter().chain(self.written()), self.arrays().map(|(raw, ..)| raw));
        device.on_host(self.kernel.name(), &Vec::from_iter(outputs), &Vec::from_iter(sources), Box::new(run))
    }

    /// The same with each of its [`arrays`](Self::arrays) replaced in turn.
    fn with_arrays(&self, mut next: impl FnMut() -> Result<Raw>) -> Result<Self> {
        let mut copy = self.clone();
        let inputs =
            copy.inputs.iter_mut().filter_map(|input| if let Input::Array(raw) = input { Some(raw) } else { None });
        let places =
            copy.places.iter_mut().filter_map(|place| if let Place::Array(raw) = place { Some(raw) } else { None });
        inputs.chain(places).try_for_each(|raw| next().map(|new| *raw = new))?;
        Ok(copy)
    }

    fn plan(&self, shape: &[usize], outputs: &[Raw]) -> ItemLaunch {
        // Each operand, and its layout over the items.
        let mut operands = Vec::<(Operand, Layout)>::new();
        let mut add = |operand: Operand, layout: Layout| {
            operands.push((operand, layout));
            operands.len() - 1
        };
        for (output, vector) in outputs.iter().zip(self.vectors) {
            for element in 0..vector.iter().product::<usize>() {
                let address = output.address() + (element * output.dtype.size()) as u64;
                add(Operand { address, ..output.operand() }, leading(output, vector.len()));
            }
        }
        let input = |input: &Input| match input {
            Input::Scalar(value) => ItemInput::Scalar(value.cast(value.dtype().compute())),
            Input::Array(raw) => ItemInput::Element(add(raw.operand(), raw.layout.clone())),
            Input::Position(own) => {
                let layout =
                    Layout::from_axes(shape.iter().enumerate().map(|(axis, &len)| (len, (axis == *own).into())), 0);
                ItemInput::Position(add(Operand { dtype: DType::U8, address: 0, constant: None }, layout))
            }
        };
        let inputs = self.inputs.iter().map(input).collect();
        let memory = |(place, memory): (&Place, &crate::ir::Memory)| match place {
            Place::Array(raw) => {
                let items = leading(raw, memory.rank.into());
                let axes = raw.layout.axes().skip(items.shape.len()).collect();
                ItemMemory { operand: Some(add(raw.operand(), items)), dtype: memory.dtype, axes }
            }
            Place::Scratch(shape) => {
                let axes = Layout::dense(shape, Order::C).expect("it has been checked").axes().collect();
                ItemMemory { operand: None, dtype: memory.dtype, axes }
            }
        };
        let memories = self.places.iter().zip(&self.kernel.program().main.memories).map(memory).collect();
        let axis = |(axis, &len)| Axis {
            len,
            strides: operands.iter().map(|(_, layout)| layout.broadcast_stride(axis, shape.len())).collect(),
        };
        let mut axes: Nest = shape.iter().enumerate().filter(|(_, len)| **len > 1).map(axis).collect();
        plan::sort_and_merge(&mut axes, operands.len(), |_| 0);
        let operands = operands.into_iter().map(|(operand, _)| operand).collect();
        ItemLaunch {
            kernel: self.kernel.clone(),
            operands,
            inputs,
            memories,
            axes,
            block_size: self.options.block_size,
        }
    }
}
