//! Fits that are defined by formula text.
//!
//! The text's programs are linked into the trace of an optimiser. That is compiled for a few numbers of parameters,
//! and those beyond the text's own stay fixed.

use std::cell::RefCell;
use std::collections::HashMap;

use nd_core::ir::{Access, Builder, Program, Var};
use nd_core::lanes::Compare;
use nd_core::subset::{Linked, link};
use nd_core::{DType, FormulaText, Kernel, Real, Result, View, bail};

use super::inputs::Inputs;
use super::methods::Method;
use super::terms::{At, Sloped, squared_residual, summed};
use super::{Definition, Fit, LeastSquares, Loss, Objective};

/// The most parameters of a text.
const MOST_PARAMETERS: usize = 32;

/// The formula texts of a fit, and the names in them.
pub struct Text {
    formula: FormulaText,
    parameters: Vec<String>,
    variables: Vec<String>,
    /// The name of the observed value, if the formula is a loss.
    observed: Option<String>,
    is_model: bool,
    constraints: Vec<FormulaText>,
    /// Each optimiser that has been linked, by its name.
    drivers: RefCell<HashMap<&'static str, Kernel>>,
}

fn names(list: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    list.into_iter().map(Into::into).collect()
}

impl Text {
    fn new(formula: FormulaText, parameters: Vec<String>, variables: Vec<String>) -> Self {
        let (observed, constraints, drivers) = Default::default();
        Self { formula, parameters, variables, observed, is_model: false, constraints, drivers }
    }

    /// The program of a [`Linked`] with room for that many parameters. It gives one of the formulas: the only one,
    /// which also has the observation's names, or else the constraint with the number that it is called with.
    fn term(&self, formulas: Formulas, dtype: DType, room: usize, has_slopes: bool) -> Result<Program> {
        let b = Builder::new();
        let (x, row, at) = (b.memory(dtype, 3, Access::Read), b.input(DType::U64), b.input(DType::U64));
        let (observed, mut names) = (b.input(dtype), self.parameters.clone());
        let mut arguments: Vec<Var> = (0..room).map(|_| b.input(dtype)).collect();
        arguments.truncate(names.len());
        let texts = match formulas {
            Formulas::Constraints => &self.constraints[..],
            Formulas::Main => {
                names.extend(self.variables.iter().chain(&self.observed).cloned());
                let columns = 0..self.variables.len() as u64;
                arguments.extend(columns.map(|column| b.load(x, [row, at, b.constant(column)])));
                arguments.extend(self.observed.as_ref().map(|_| observed));
                std::slice::from_ref(&self.formula)
            }
        };
        let mut results = vec![b.cast(b.constant(0), dtype); if has_slopes { 1 + room } else { 1 }];
        for (number, text) in (0u64..).zip(texts) {
            let program = text.clone().inputs(&names).gradient(dtype, self.parameters.iter().filter(|_| has_slopes))?;
            if program.input_dtypes.len() != names.len() {
                bail!(Argument, "the formula has inputs of its own: name them as variables or parameters of the fit");
            }
            for (result, value) in results.iter_mut().zip(b.call(&b.import(&program), arguments.clone(), [])) {
                *result = if number == 0 {
                    value
                } else {
                    b.select(b.compare(Compare::Eq, at, b.constant(number)), value, *result)
                };
            }
        }
        b.finish(results)
    }

    fn link<T: Real, const P: usize, M: Method>(&self) -> Result<Kernel> {
        type Value<T, const P: usize, const AT: usize> = Linked<T, 3, At<T, P>, T, AT>;
        type Slopes<T, const P: usize, const AT: usize> = Linked<T, 3, At<T, P>, Sloped<T, P>, AT>;
        type Functions<T, const P: usize> =
            (summed<T, P, Value<T, P, 0>>, Slopes<T, P, 0>, Value<T, P, 1>, Slopes<T, P, 1>);

        let mut main = self.term(Formulas::Main, T::DTYPE, P, M::DIFFERENTIATES)?;
        if self.is_model && !M::DIFFERENTIATES {
            main = link::<squared_residual<T, P, Value<T, P, 0>>>(&[main])?.program().clone();
        }
        let constraints = self.term(Formulas::Constraints, T::DTYPE, P, M::DIFFERENTIATES);
        link::<M::Driver<T, P, Functions<T, P>>>(&[main, constraints.map_err(|error| error.during("a constraint"))?])
    }
}

#[derive(Clone, Copy)]
enum Formulas {
    Main,
    Constraints,
}

impl<T: Real> Definition<T> for Text {
    fn parameters(&self) -> usize {
        self.parameters.len()
    }

    fn kernel<M: Method>(&self) -> Result<Kernel> {
        if let Some(driver) = self.drivers.borrow().get(M::NAME) {
            return Ok(driver.clone());
        }
        let driver = match self.parameters.len() {
            1..=3 => self.link::<T, 3, M>(),
            4..=5 => self.link::<T, 5, M>(),
            6..=8 => self.link::<T, 8, M>(),
            9..=16 => self.link::<T, 16, M>(),
            17..=MOST_PARAMETERS => self.link::<T, MOST_PARAMETERS, M>(),
            count => bail!(Argument, "a formula text has 1 to {MOST_PARAMETERS} parameters, and not {count}"),
        }?;
        self.drivers.borrow_mut().insert(M::NAME, driver.clone());
        Ok(driver)
    }
}

impl<'a, T: Real> Fit<'a, T, LeastSquares, Text> {
    /// As [`model`](Fit::model), for a formula text with these names, such as `b1*(1-exp(-b2*x))`.
    pub fn model_text(
        model: impl Into<FormulaText>,
        parameters: impl IntoIterator<Item: Into<String>>,
        variables: impl IntoIterator<Item: Into<String>>,
        x: &View<'a, T>,
        y: &View<'a, T>,
    ) -> Self {
        let text = Text { is_model: true, ..Text::new(model.into(), names(parameters), names(variables)) };
        let inputs = Inputs::observations(x, text.variables.len(), y);
        Self::new(text, inputs)
    }
}

impl<'a, T: Real> Fit<'a, T, Loss, Text> {
    /// As [`loss`](Fit::loss), for a formula text with these names, in which `observed` stands for y.
    pub fn loss_text(
        loss: impl Into<FormulaText>,
        parameters: impl IntoIterator<Item: Into<String>>,
        variables: impl IntoIterator<Item: Into<String>>,
        observed: impl Into<String>,
        x: &View<'a, T>,
        y: &View<'a, T>,
    ) -> Self {
        let text =
            Text { observed: Some(observed.into()), ..Text::new(loss.into(), names(parameters), names(variables)) };
        let inputs = Inputs::observations(x, text.variables.len(), y);
        Self::new(text, inputs)
    }
}

impl<'a, T: Real> Fit<'a, T, Objective, Text> {
    /// As [`objective`](Fit::objective), for a formula text that has a name for each column of the data.
    pub fn objective_text(
        objective: impl Into<FormulaText>,
        parameters: impl IntoIterator<Item: Into<String>>,
        columns: impl IntoIterator<Item: Into<String>>,
        data: &View<'a, T>,
    ) -> Self {
        let text = Text::new(objective.into(), names(parameters), names(columns));
        let inputs = Inputs::one_observation(data, text.variables.len());
        Self::new(text, inputs)
    }
}

impl<T: Real, K> Fit<'_, T, K, Text> {
    /// Asks that each of these formulas of the parameters is at most 0, by a penalty as for kernel functions.
    pub fn constraints(mut self, constraints: impl IntoIterator<Item: Into<FormulaText>>, penalty: T) -> Self {
        self.definition.constraints = constraints.into_iter().map(Into::into).collect();
        self.definition.drivers.get_mut().clear();
        let settings = &mut self.options.settings;
        (settings.constraints, settings.penalty) = (self.definition.constraints.len(), penalty);
        self
    }
}
