//! A call of a built-in op.

use smallvec::SmallVec;

use super::map::result_layout;
use super::reduce::Reduce;
use super::{Input, Map, Raw, check_same_dtype, check_target_dtype, pairs};
use crate::layout::{Layout, resolve_axis};
use crate::ops::{Kernels, Operands, Parameters, Row};
use crate::{Argument, Axes, DType, Erased, Error, Literal, Result, bail};

/// An op with everything but its first operand.
#[doc(hidden)]
pub struct Call<'a> {
    pub(crate) row: &'static Row,
    pub(crate) parameters: Parameters,
    pub(crate) form: Form<'a>,
}

pub(crate) enum Form<'a> {
    Unary,
    Binary(Argument<'a, Erased>),
    /// A second operand that spans these axes of the first.
    Spanning(&'a Raw, Axes),
    Reduce(Option<&'a Raw>, Axes),
    AllPairs(&'a Raw),
}

impl Call<'_> {
    /// Writes the result into `target` if there is one, and else returns it.
    pub(crate) fn run(&self, x: &Raw, target: Option<&Raw>) -> Result<Option<Raw>> {
        self.run_unnamed(x, target).map_err(|error| error.during(self.row.name))
    }

    #[inline]
    fn run_unnamed(&self, x: &Raw, target: Option<&Raw>) -> Result<Option<Raw>> {
        let row = self.row;
        if let Some(target) = target {
            check_target_dtype(row.result_dtype(x.dtype), target)?;
        }
        let parameters = row.fill_in(&self.parameters)?;
        let parameter = || parameters[0].map_or(0.0, Literal::get);
        let first = Input::Array(x);
        match &self.form {
            Form::Unary => row.map(&[first], &parameters, target),
            Form::Binary(y) => row.map(&[first, y.input(x.dtype)?], &parameters, target),
            Form::Spanning(y, axes) => row.map(&[first, Input::Array(&spanning(x, y, axes)?)], &parameters, target),
            Form::Reduce(None, axes) => row.reduction(&[x], parameter())?.run(axes, target),
            Form::Reduce(Some(y), axes) => row.reduction(&[x, y], parameter())?.run(axes, target),
            Form::AllPairs(y) => pairs::all_pairs(row, &row.reduction(&[x, y], parameter())?, target),
        }
    }
}

/// `y` with its axes placed at those `axes` of `x`.
fn spanning(x: &Raw, y: &Raw, axes: &Axes) -> Result<Raw> {
    axes.resolve(x.shape())?;
    let all = || (0..x.shape().len() as isize).collect();
    let axes = axes.list.clone().unwrap_or_else(all);
    let mut layout = Layout::from_axes(x.shape().iter().map(|_| (1, 0)), y.layout.offset);
    let mut fits = axes.len() == y.shape().len();
    for (&axis, (len, stride)) in axes.iter().zip(y.layout.axes()) {
        let axis = resolve_axis(axis, x.shape())?;
        fits &= x.shape()[axis] == len;
        (layout.shape[axis], layout.strides[axis]) = (len, stride);
    }
    if !fits {
        bail!(Shape, "the shape {:?} does not span the axes {axes:?} of the shape {:?}", y.shape(), x.shape());
    }
    Ok(y.with(layout))
}

impl Row {
    #[cold]
    fn unsupported(&self, dtype: DType) -> Error {
        let taken: Vec<&str> = DType::ALL.into_iter().filter(|&other| self.takes(other)).map(DType::name).collect();
        let message = format!("it is not defined on {dtype}: cast to one of {}", taken.join(", "));
        Error::new(crate::ErrorKind::DType, message)
    }

    /// The given parameters, and the defaults of the others.
    #[inline]
    fn fill_in(&self, given: &Parameters) -> Result<Parameters> {
        let mut parameters = *given;
        if given.get(self.parameters.len()).is_some_and(Option::is_some) {
            bail!(Argument, "it takes {} parameters, but was given more", self.parameters.len());
        }
        for (slot, &(name, default)) in parameters.iter_mut().zip(self.parameters) {
            *slot = slot.or(default.map(Literal::from));
            if slot.is_none() {
                bail!(Argument, "the parameter `{name}` is missing: give it by `with`");
            }
        }
        Ok(parameters)
    }

    /// Runs an elementwise op. `target` has the result's dtype.
    pub(crate) fn map(
        &self,
        operands: &[Input<'_>],
        parameters: &Parameters,
        target: Option<&Raw>,
    ) -> Result<Option<Raw>> {
        self.with_map(operands, parameters, |map, dtype| match target {
            Some(target) => {
                // An operand that the kernel does not read must fit too.
                operands
                    .iter()
                    .filter_map(Input::array)
                    .try_for_each(|x| x.layout.check_broadcasts_to(target.shape()))?;
                map.write(target).map(|()| None)
            }
            None => {
                let (device, layout) = result_layout(operands)?;
                let output = Raw::uninit(device, layout, dtype)?;
                map.launch(&[&output])?;
                Ok(Some(output))
            }
        })
    }

    /// Runs a binary op whose result has its operands' dtype, in the memory of an operand that is no longer needed.
    pub(crate) fn consume(&self, mut operands: [Argument<'_, Erased>; 2], dtype: DType) -> Result<Raw> {
        let spare = operands.each_mut().map(|x| x.owned().is_some_and(|raw| raw.is_unique() && raw.fills_storage()));
        let inputs = [operands[0].input(dtype)?, operands[1].input(dtype)?];
        self.with_map(&inputs, &Parameters::default(), |map, dtype| {
            let (device, layout) = result_layout(&inputs)?;
            let spare = inputs.iter().zip(spare).filter_map(|(input, spare)| input.array().filter(|_| spare));
            let output = match spare.into_iter().find(|raw| raw.layout.shape == layout.shape) {
                Some(raw) => raw.clone(),
                None => Raw::uninit(device, layout, dtype)?,
            };
            map.launch(&[&output])?;
            Ok(output)
        })
    }

    /// Passes the kernel with its inputs, and the result's dtype, to `then`.
    #[inline]
    fn with_map<R>(
        &self,
        operands: &[Input<'_>],
        parameters: &Parameters,
        then: impl FnOnce(Map<'_>, DType) -> Result<R>,
    ) -> Result<R> {
        let dtype = operands[0].dtype();
        operands[1..].iter().try_for_each(|other| check_same_dtype(dtype, other.dtype()))?;
        let Kernels::Map(kernel, order) = self.kernels else { unreachable!("{} is a reduction", self.name) };
        let kernel = kernel(dtype).ok_or_else(|| self.unsupported(dtype))?;
        let mut inputs: SmallVec<[Input<'_>; 4]> = match order {
            Operands::InOrder => SmallVec::from_slice(operands),
            Operands::Swapped => SmallVec::from_slice(&[operands[1], operands[0]]),
            Operands::SecondOnly => SmallVec::from_slice(&operands[1..]),
        };
        for (parameter, dtype) in parameters.iter().flatten().zip(self.parameter_dtypes(dtype)) {
            inputs.push(Input::Constant(parameter.fit(dtype)?));
        }
        then(Map { name: self.name, kernel, inputs: &inputs }, self.result_dtype(dtype))
    }

    #[inline]
    pub(super) fn reduction<'a>(&self, inputs: &'a [&'a Raw], parameter: f64) -> Result<Reduce<'a>> {
        let dtype = inputs[0].dtype;
        inputs[1..].iter().try_for_each(|other| check_same_dtype(dtype, other.dtype))?;
        let Kernels::Reduce { kernel, needs_items, .. } = self.kernels else { unreachable!("{} is a map", self.name) };
        let kernel = kernel(dtype).ok_or_else(|| self.unsupported(dtype))?;
        Ok(Reduce { kernel, inputs, dtype: self.result_dtype(dtype), parameter, needs_items })
    }
}
