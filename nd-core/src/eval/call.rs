//! A call of a built-in op.

use smallvec::{Array, SmallVec};

use super::map::result_layout;
use super::reduce::Reduce;
use super::{Input, Map, Raw, check_same_dtype, check_target_dtype, pairs};
use crate::kernel::{MapKernel, ReduceKernel};
use crate::layout::{Shape, resolve_axis};
use crate::ops::{Kernels, Operands, Parameters, Row};
use crate::{Argument, Axes, DType, Erased, Error, Literal, Result, bail};

/// An op with everything but its first operand. `Y` is the type of the second.
#[doc(hidden)]
pub struct Call<Y> {
    pub(crate) row: &'static Row,
    pub(crate) parameters: Parameters,
    pub(crate) second: Option<Y>,
    pub(crate) form: Form,
}

/// How the operands meet. Only in a `Map` may the second be a scalar.
pub(crate) enum Form {
    Map,
    /// The second operand spans these axes of the first.
    Spanning(Axes),
    Reduce(Axes),
    AllPairs,
}

impl Call<Argument<'_, Erased>> {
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
        let (first, array) = (Input::Array(x), || self.second.as_ref().and_then(Argument::array).expect("see `Form`"));
        match (&self.form, &self.second) {
            (Form::Map, None) => row.map(&[first], &parameters, target),
            (Form::Map, Some(y)) => row.map(&[first, y.input(x.dtype)?], &parameters, target),
            (Form::Spanning(axes), _) => {
                let layout = array().layout.placed(&spanned_axes(x.shape(), array().shape(), axes)?, x.shape().len());
                row.map(&[first, Input::Array(&array().with(layout))], &parameters, target)
            }
            (Form::Reduce(axes), None) => row.reduction(&[x], parameter())?.run(axes, target),
            (Form::Reduce(axes), Some(_)) => row.reduction(&[x, array()], parameter())?.run(axes, target),
            (Form::AllPairs, _) => pairs::all_pairs(row, &row.reduction(&[x, array()], parameter())?, target),
        }
    }
}

/// The axis of the shape `x` that each axis of the shape `y` spans.
pub(crate) fn spanned_axes(x: &[usize], y: &[usize], axes: &Axes) -> Result<Shape> {
    axes.resolve(x)?;
    let axes = axes.list.clone().unwrap_or_else(|| (0..x.len() as isize).collect());
    let places = axes.iter().map(|&axis| resolve_axis(axis, x)).collect::<Result<Shape>>()?;
    if !places.iter().map(|&axis| &x[axis]).eq(y) {
        bail!(Shape, "the shape {y:?} does not span the axes {axes:?} of the shape {x:?}");
    }
    Ok(places)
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
    pub(crate) fn fill_in(&self, given: &Parameters) -> Result<Parameters> {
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
        let spare = operands.each_mut().map(|x| x.owned().is_some_and(Raw::is_spare));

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
        let mut inputs = SmallVec::<[Input<'_>; 4]>::from_slice(operands);
        let kernel = self.bind(dtype, &mut inputs, parameters, Input::Constant)?;
        then(Map { name: self.name, kernel, inputs: &inputs }, self.result_dtype(dtype))
    }

    /// Turns the operands of an elementwise op into the inputs of its kernel, and gives that.
    #[inline]
    pub(crate) fn bind<A: Array>(
        &self,
        dtype: DType,
        operands: &mut SmallVec<A>,
        parameters: &Parameters,
        constant: impl Fn(Literal) -> A::Item,
    ) -> Result<&'static MapKernel> {
        let Kernels::Map(kernel, order) = self.kernels else { unreachable!("{} is a reduction", self.name) };
        let kernel = kernel(dtype).ok_or_else(|| self.unsupported(dtype))?;
        match order {
            Operands::InOrder => {}
            Operands::Swapped => operands.swap(0, 1),
            Operands::SecondOnly => drop(operands.remove(0)),
        }
        for (parameter, dtype) in parameters.iter().flatten().zip(self.parameter_dtypes(dtype)) {
            operands.push(constant(parameter.fit(dtype)?));
        }
        Ok(kernel)
    }

    /// The kernel of a reduction, and whether there is no result for no items.
    #[inline]
    pub(crate) fn reduce_kernel(&self, dtype: DType) -> Result<(&'static ReduceKernel, bool)> {
        let Kernels::Reduce { kernel, needs_items, .. } = self.kernels else { unreachable!("{} is a map", self.name) };
        Ok((kernel(dtype).ok_or_else(|| self.unsupported(dtype))?, needs_items))
    }

    #[inline]
    pub(super) fn reduction<'a>(&self, inputs: &'a [&'a Raw], parameter: f64) -> Result<Reduce<'a>> {
        let dtype = inputs[0].dtype;
        inputs[1..].iter().try_for_each(|other| check_same_dtype(dtype, other.dtype))?;
        let (kernel, needs_items) = self.reduce_kernel(dtype)?;
        Ok(Reduce { name: self.name, kernel, inputs, dtype: self.result_dtype(dtype), parameter, needs_items })
    }
}
