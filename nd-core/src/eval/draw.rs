//! Launches that fill an array with random numbers.

use smallvec::SmallVec;

use super::{Input, Map, Raw, check_same_device, settle_faults};
use crate::backend::{DrawLaunch, Operand};
use crate::kernel::DrawKernel;
use crate::layout::Layout;
use crate::ops::convert;
use crate::plan::unrecorded;
use crate::random::Key;
use crate::{DType, Device, Literal, NDArray, Order, Result};

/// A kernel with parameters of any dtypes.
pub(crate) struct Draw<'a> {
    pub kernel: &'static DrawKernel,
    pub key: Key,
    /// In a step, the seed and the draw's number.
    pub stored_key: Option<[&'a Raw; 2]>,
    pub parameters: &'a [Input<'a>],
}

/// An array of parameters as a launch takes it: of the kernel's dtype, and laid out as the output is.
fn spread(array: &Raw, dtype: DType, output: &Raw) -> Result<Raw> {
    check_same_device(output.device(), array.device())?;
    array.layout.check_broadcasts_to(output.shape())?;
    if array.dtype == dtype && array.shape() == output.shape() && array.layout.is_dense(Order::C) {
        return Ok(array.clone());
    }
    let copy = Raw::uninit(output.device(), output.layout.clone(), dtype)?;
    Map { name: "cast", kernel: convert::cast(array.dtype, dtype), inputs: &[Input::Array(array)] }.write(&copy)?;
    Ok(copy)
}

impl Draw<'_> {
    pub fn create(&self, device: &Device, shape: &[usize], dtype: DType) -> Result<Raw> {
        let Self { kernel, key, stored_key, parameters } = *self;
        let scalar = |input: &Input<'_>| if let Input::Constant(value) = *input { Some(value) } else { None };
        if let Some(scalars) = parameters.iter().map(scalar).collect::<Option<SmallVec<[Literal; 2]>>>() {
            kernel.check(&scalars)?;
        }
        let output = Raw::uninit(device, Layout::dense(shape, Order::C)?, dtype)?;
        let (mut operands, mut arrays) = (SmallVec::new(), Vec::new());
        operands.push(Operand { dtype: dtype.seen_as(kernel.output()), ..output.operand() });
        for (parameter, dtype) in parameters.iter().zip(kernel.parameters().iter()) {
            operands.push(match *parameter {
                Input::Constant(value) => Operand { dtype, address: 0, constant: Some(value.cast(dtype).bits()) },
                Input::Array(array) => {
                    arrays.push(spread(array, dtype, &output)?);
                    arrays[arrays.len() - 1].operand()
                }
            });
        }
        let len = output.layout.len();
        if len > 0 {
            let launch =
                DrawLaunch { kernel, key, stored_key: stored_key.map(|words| words.map(Raw::address)), len, operands };
            let sources = arrays.iter().chain(stored_key.into_iter().flatten());
            // SAFETY: the output is new, and each array of parameters is live and has its layout.
            let outcome = unsafe { device.launch(kernel.name(), &launch, [&output], sources)? };
            settle_faults(&output, arrays.iter(), kernel.name(), &outcome)
                .or_else(|error| unrecorded(|| self.find_culprit(shape)).and(Err(error)))?;
        }
        Ok(output)
    }

    /// Fails with the first parameters that are out of range.
    #[cold]
    fn find_culprit(&self, shape: &[usize]) -> Result<()> {
        let mut columns = Vec::new();
        for parameter in self.parameters {
            columns.push(match *parameter {
                Input::Constant(value) => vec![value.get()],
                Input::Array(array) => NDArray::<f64>::wrap(array.cast(DType::F64)?).broadcast_to(shape)?.to_vec()?,
            });
        }
        (0..shape.iter().product()).try_for_each(|at| {
            let value = |(column, parameter): (&Vec<f64>, &Input<'_>)| {
                Literal::from(column[at % column.len()]).cast(parameter.dtype())
            };
            let values: SmallVec<[Literal; 2]> = columns.iter().zip(self.parameters).map(value).collect();
            self.kernel.check(&values).map_err(|error| error.during(format_args!("element {at}")))
        })
    }
}
