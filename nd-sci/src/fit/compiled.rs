//! Fits that are defined by kernel functions.

use std::marker::PhantomData;

use nd_core::subset::{ByValue, Linked, ReadOnly};
use nd_core::{Data, Kernel, KernelFunction, Real, Result, View};

use super::inputs::Inputs;
use super::methods::Method;
use super::terms::{
    At, Sloped, constraint, loss, model, one_of, sloped_constraint, sloped_model, squared_residual, summed,
    unconstrained, whole,
};
use super::{Definition, Fit, LeastSquares, Objective};

/// The kernel functions of a fit with `P` parameters: its cost, its model with derivatives, and its constraints.
pub struct Compiled<const P: usize, Cost, Model, Constraints>(PhantomData<(Cost, Model, Constraints)>);

/// Stands for the model of a fit that is not by least squares. Nothing calls it.
type NoModel<T, const P: usize> = Linked<T, 3, At<T, P>, Sloped<T, P>, 0>;

impl<T: Real, const P: usize, Cost, Model, G> Definition<T> for Compiled<P, Cost, Model, G>
where
    G: KernelFunction<Parameters = (ByValue<usize>, ByValue<[T; P]>), Output = T>,
    (Cost, Model, constraint<T, P, G>, sloped_constraint<T, P, G>): super::terms::Functions<T, P>,
{
    fn parameters(&self) -> usize {
        const { assert!(P >= 1 && P <= 64, "a fit has 1 to 64 parameters") };
        P
    }

    fn kernel<M: Method>(&self) -> Result<Kernel> {
        M::Driver::<T, P, (Cost, Model, constraint<T, P, G>, sloped_constraint<T, P, G>)>::kernel()
    }
}

/// How many scalars an `X` has.
fn variables<X: Data>() -> usize {
    let mut shapes = Vec::new();
    X::shapes(&mut shapes);
    shapes.iter().map(|shape| shape.iter().product::<usize>()).sum()
}

impl<'a, T: Real, const P: usize, X: Data, F>
    Fit<
        'a,
        T,
        LeastSquares,
        Compiled<
            P,
            summed<T, P, squared_residual<T, P, model<T, P, X, F>>>,
            sloped_model<T, P, X, F>,
            unconstrained<T, P>,
        >,
    >
where
    F: KernelFunction<Parameters = (ByValue<X>, ByValue<[T; P]>), Output = T>,
{
    /// Minimises Σ w·(y − model(x, parameters))².
    ///
    /// The model is a kernel function `fn(x: X, parameters: [T; P]) -> T`. `X` is a scalar, and `x` then has the shape
    /// `[n]`, or it is a tuple, struct or array of several, and `x` has the shape `[n, variables]`. `y` has the shape
    /// `[n]`. Either has an axis of problems in front, unless all problems share it.
    pub fn model(_model: F, x: &View<'a, T>, y: &View<'a, T>) -> Self {
        Self::new(Compiled(PhantomData), Inputs::observations(x, variables::<X>(), y))
    }
}

impl<'a, T: Real, const P: usize, X: Data, F>
    Fit<'a, T, super::Loss, Compiled<P, summed<T, P, loss<T, P, X, F>>, NoModel<T, P>, unconstrained<T, P>>>
where
    F: KernelFunction<Parameters = (ByValue<X>, ByValue<T>, ByValue<[T; P]>), Output = T>,
{
    /// Minimises Σ w·loss(x, y, parameters), such as a negative log-likelihood.
    ///
    /// The loss is a kernel function `fn(x: X, y: T, parameters: [T; P]) -> T`. `x` and `y` are as for a model.
    pub fn loss(_loss: F, x: &View<'a, T>, y: &View<'a, T>) -> Self {
        Self::new(Compiled(PhantomData), Inputs::observations(x, variables::<X>(), y))
    }
}

impl<'a, T: Real, const P: usize, F>
    Fit<'a, T, Objective, Compiled<P, whole<T, P, F>, NoModel<T, P>, unconstrained<T, P>>>
where
    F: KernelFunction<Parameters = (ByValue<[T; P]>, ReadOnly<T>), Output = T>,
{
    /// Minimises a kernel function `fn(parameters: [T; P], data: &[T]) -> T`.
    ///
    /// `data` has the shape `[problems, n]`, or `[n]` if all problems share it. It may be empty.
    pub fn objective(_objective: F, data: &View<'a, T>) -> Self {
        Self::new(Compiled(PhantomData), Inputs::data(data))
    }
}

impl<'a, T: Real, K, const P: usize, Cost, Model> Fit<'a, T, K, Compiled<P, Cost, Model, unconstrained<T, P>>> {
    /// Asks that each result of a kernel function `fn(parameters: [T; P]) -> [T; C]` is at most 0.
    ///
    /// Each that is not adds `penalty` times its square to the cost. So an active constraint is exceeded by about the
    /// cost's slope across it over twice the penalty.
    pub fn constraints<const C: usize, G>(
        self,
        _constraints: G,
        penalty: T,
    ) -> Fit<'a, T, K, Compiled<P, Cost, Model, one_of<T, P, C, G>>>
    where
        G: KernelFunction<Parameters = (ByValue<[T; P]>,), Output = [T; C]>,
    {
        let Fit { inputs, mut options, batch, kind, .. } = self;
        (options.settings.constraints, options.settings.penalty) = (C, penalty);
        Fit { definition: Compiled(PhantomData), inputs, options, batch, kind }
    }
}
