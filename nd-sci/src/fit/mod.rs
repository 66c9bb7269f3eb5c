//! Many small fits at once, one in each SIMD lane or GPU thread. `docs/fitting.md` is the guide.

mod brent;
mod compiled;
mod covariance;
mod driver;
mod inputs;
mod marquardt;
mod methods;
mod powell;
mod results;
mod search;
mod simplex;
mod subplex;
mod terms;
mod text;

use std::cell::RefCell;
use std::marker::PhantomData;

use driver::Settings;
pub use inputs::PerParameter;
use inputs::{Arrays, Inputs, Limits};
use methods::Method;
use nd_core::{Batch, Kernel, NDArray, Real, Result, View, bail};
pub use results::{Fits, Status};

/// A cost to minimise for each of many problems.
///
/// It starts from a [`model`](Self::model), a [`loss`](Self::loss) or an [`objective`](Self::objective), or from the
/// formula text of one. Options follow, and then an optimiser, which reports any mistake in them. `K` is the kind of
/// cost, and `D` the functions that define it.
///
/// A problem's result depends on nothing but its own data: not on the other problems, their order or the device.
#[must_use = "nothing happens until an optimiser is called"]
pub struct Fit<'a, T: Real, K, D> {
    definition: D,
    inputs: Result<Inputs<'a, T>>,
    options: Options<'a, T>,
    batch: RefCell<Option<Batch<'a>>>,
    kind: PhantomData<K>,
}

/// The kind of a [`Fit::model`].
pub enum LeastSquares {}
/// The kind of a [`Fit::loss`].
pub enum Loss {}
/// The kind of a [`Fit::objective`].
pub enum Objective {}

/// The kinds of cost that are sums over observations.
pub trait Summed {}

impl Summed for LeastSquares {}
impl Summed for Loss {}

/// The functions that define a fit: kernel functions or formula text.
pub trait Definition<T: Real> {
    #[doc(hidden)]
    fn parameters(&self) -> usize;
    #[doc(hidden)]
    fn kernel<M: Method>(&self) -> Result<Kernel>;
}

struct Options<'a, T: Real> {
    limits: Limits<'a, T>,
    fixed: Vec<usize>,
    iterations: Option<u32>,
    /// Those that do not depend on the optimiser or the problems.
    settings: Settings<T>,
}

impl<T: Real> Options<'_, T> {
    fn settings(&self, parameters: usize, iterations: u32) -> Result<Settings<T>> {
        let Settings { cost_tolerance, step_tolerance, penalty, .. } = self.settings;
        for (name, value) in
            [("cost tolerance", cost_tolerance), ("step tolerance", step_tolerance), ("penalty", penalty)]
        {
            if !(T::default()..T::INFINITY).contains(&value) {
                bail!(Argument, "the {name} is {value}: give a finite number that is not negative");
            }
        }
        if let Some(at) = self.fixed.iter().find(|&&at| at >= parameters) {
            bail!(Index, "parameter {at} cannot be fixed, since there are {parameters}");
        }
        let iterations = self.iterations.unwrap_or(iterations);
        if iterations == 0 {
            bail!(Argument, "a fit takes at least one iteration, which gives the cost at its start");
        }
        // No step is finer than the floats are.
        let finest = 8.0 * nd_core::Element::cast::<f64>(T::EPSILON);
        let step_tolerance = nd_core::Element::cast(step_tolerance.cast::<f64>().max(finest));
        let fixed = self.fixed.iter().fold(0, |bits, at| bits | 1 << at);
        Ok(Settings { step_tolerance, iterations, fixed, ..self.settings })
    }
}

/// Options.
impl<'a, T: Real, K, D> Fit<'a, T, K, D> {
    fn new(definition: D, inputs: Result<Inputs<'a, T>>) -> Self {
        let tolerances: [f64; 2] = if size_of::<T>() == 4 { [1e-6, 1e-4] } else { [1e-12, 1e-8] };
        let ([cost_tolerance, step_tolerance], zero) = (tolerances.map(nd_core::Element::cast), T::default());
        let [low, high, scale] = [T::NEG_INFINITY, T::INFINITY, zero].map(PerParameter::all);
        let settings = Settings { cost_tolerance, step_tolerance, adapts: true, ..Settings::default() };
        let limits = Limits { weights: None, low, high, scale };
        let options = Options { limits, fixed: Vec::new(), iterations: None, settings };
        Self { definition, inputs, options, batch: RefCell::new(None), kind: PhantomData }
    }

    /// Gives each observation a weight, in the shape `[n]` or `[problems, n]`. One of weight 0 may be NaN.
    pub fn weights(mut self, weights: &View<'a, T>) -> Self
    where
        K: Summed,
    {
        self.options.limits.weights = Some(weights.clone());
        self
    }

    /// Keeps the parameters within bounds, which may be infinite. The cost is never evaluated outside them, and a start
    /// is moved inside. Equal bounds fix a parameter.
    pub fn bounds(mut self, low: impl Into<PerParameter<'a, T>>, high: impl Into<PerParameter<'a, T>>) -> Self {
        (self.options.limits.low, self.options.limits.high) = (low.into(), high.into());
        self
    }

    /// Leaves the parameters with these numbers at their start.
    pub fn fixed(mut self, parameters: impl IntoIterator<Item = usize>) -> Self {
        self.options.fixed = parameters.into_iter().collect();
        self
    }

    /// Gives a typical change of each parameter: the first step of the optimisers without derivatives, and the floor
    /// of the step tolerance. By default, and where it is 0, it is a tenth of the start, or all of it between two
    /// finite bounds. A first step is 0.1 from a start of 0, and at most a quarter of the way between the bounds.
    pub fn scales(mut self, scales: impl Into<PerParameter<'a, T>>) -> Self {
        self.options.limits.scale = scales.into();
        self
    }

    /// Sets the relative gain in cost that is not worth another step. The default is 1e-6 in f32 and 1e-12 in f64.
    pub fn cost_tolerance(mut self, tolerance: T) -> Self {
        self.options.settings.cost_tolerance = tolerance;
        self
    }

    /// Sets the step that counts as none, relative to a parameter's size plus its scale. The default is 1e-4 in f32
    /// and 1e-8 in f64.
    pub fn step_tolerance(mut self, tolerance: T) -> Self {
        self.options.settings.step_tolerance = tolerance;
        self
    }

    /// Limits how often a problem's cost is evaluated. The default is 2,000 for Levenberg-Marquardt, and else 5,000
    /// for each parameter.
    pub fn max_iterations(mut self, iterations: u32) -> Self {
        self.options.iterations = Some(iterations);
        self
    }

    /// Gives a simplex the coefficients of Nelder and Mead, in place of those that adapt to the number of parameters.
    /// They are the same for two. They take fewer steps for up to about five, and may fail for many.
    pub fn classic_simplex(mut self) -> Self {
        self.options.settings.adapts = false;
        self
    }

    /// Solves the problems in chunks on the batch's devices, wherever their arrays are.
    pub fn batch(self, batch: Batch<'a>) -> Self {
        Self { batch: RefCell::new(Some(batch)), ..self }
    }
}

/// The optimisers. Each takes a start for all problems or for each.
///
/// Each fails if shapes, devices or options do not fit, if a text has a mistake, or if the function has a fault such as
/// an index out of range. A problem that cannot be solved is no error, but has a [`Status`].
impl<'a, T: Real, K, D: Definition<T>> Fit<'a, T, K, D> {
    /// The method of Nelder and Mead, with coefficients that adapt to the number of parameters. It is the first choice
    /// for a few parameters without derivatives.
    pub fn nelder_mead<'s>(&self, start: impl Into<PerParameter<'s, T>>) -> Result<Fits<T>> {
        self.optimise::<methods::NelderMead>(&start.into())
    }

    /// Powell's method with Brent's line search, for smooth costs.
    pub fn powell<'s>(&self, start: impl Into<PerParameter<'s, T>>) -> Result<Fits<T>> {
        self.optimise::<methods::Powell>(&start.into())
    }

    /// Rowan's Subplex, for many parameters that are loosely coupled, and for noisy costs.
    pub fn subplex<'s>(&self, start: impl Into<PerParameter<'s, T>>) -> Result<Fits<T>> {
        self.optimise::<methods::Subplex>(&start.into())
    }

    fn optimise<M: Method>(&self, start: &PerParameter<'_, T>) -> Result<Fits<T>> {
        self.run::<M>(start, self.definition.parameters())
    }

    fn run<M: Method>(&self, start: &PerParameter<'_, T>, width: usize) -> Result<Fits<T>> {
        let run = || {
            let (driver, parameters) = (self.definition.kernel::<M>()?, self.definition.parameters());
            let (iterations, round) = if M::DIFFERENTIATES { (2000, 8) } else { (5000 * parameters as u32, 16) };
            let settings = Settings { round, ..self.options.settings(parameters, iterations)? };
            let arrays =
                Arrays::new(self.inputs.as_ref().map_err(Clone::clone)?, &self.options.limits, start, parameters)?;
            match &mut *self.batch.borrow_mut() {
                None => arrays.solve(&driver, settings, width),
                Some(batch) => batch
                    .run(arrays.problems, arrays.device(), |part| arrays.part(part)?.solve(&driver, settings, width)),
            }
        };
        run().map_err(|error| error.during(M::NAME))
    }
}

/// What only least squares has.
impl<T: Real, D: Definition<T>> Fit<'_, T, LeastSquares, D> {
    /// Levenberg-Marquardt, with the model's exact derivatives. It is by far the quickest for a smooth model.
    pub fn levenberg_marquardt<'s>(&self, start: impl Into<PerParameter<'s, T>>) -> Result<Fits<T>> {
        self.optimise::<methods::LevenbergMarquardt>(&start.into())
    }

    /// Says that the weights are 1/σ² of the observations, so that the covariance is not scaled by the residuals.
    pub fn absolute_weights(mut self) -> Self {
        self.options.settings.has_absolute_weights = true;
        self
    }

    /// The covariance of fitted parameters, in the shape `[problems, p, p]`.
    ///
    /// It is (JᵀWJ)⁻¹ times the cost over the degrees of freedom. Bounds only move the parameters inside them, and
    /// constraints do not count. A fixed parameter has zeros. It is all NaN where JᵀWJ is singular or no degree of
    /// freedom is left.
    pub fn covariance<'s>(&self, parameters: impl Into<PerParameter<'s, T>>) -> Result<NDArray<T>> {
        let count = self.definition.parameters();
        let rows = self.run::<methods::Covariance>(&parameters.into(), count * count)?.parameters;
        rows.reshape([rows.shape()[0], count, count])
    }
}
