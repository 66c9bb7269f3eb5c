//! The user's functions, in the forms in which the optimisers call them.

use std::marker::PhantomData;

use nd_core::ir::Access;
use nd_core::subset::{ByValue, Executor, Feed, Form, Indexed, MemoryOf, ReadOnly, Scope, Val};
use nd_core::{DType, Data, Element, KernelFunction, Real, Tensor, gradient, kernel};

use super::driver::row_of;
use crate::compensated::plus;

/// A problem's row in x, the number of an observation or a constraint, the observed value, and the parameters.
pub type At<T, const P: usize> = (usize, usize, T, [T; P]);
/// A value and its derivatives.
pub type Sloped<T, const P: usize> = (T, [T; P]);

/// A kernel function of x and an [`At`] that gives `O`.
pub trait Term<T: Real, const P: usize, O>:
    KernelFunction<Parameters = (ReadOnly<T, 3>, ByValue<At<T, P>>), Output = O>
{
}

impl<T: Real, const P: usize, O, F> Term<T, P, O> for F where
    F: KernelFunction<Parameters = (ReadOnly<T, 3>, ByValue<At<T, P>>), Output = O>
{
}

type CostParameters<T, const P: usize> = (ByValue<[T; P]>, ByValue<usize>, ReadOnly<T, 3>, ReadOnly<T>, ReadOnly<T, 2>);

/// The kernel functions that define a fit. Only those that its optimiser calls are compiled.
pub trait Functions<T: Real, const P: usize>: 'static {
    /// The cost without penalties, from the parameters, the problem's number, x, its observations and the weights.
    type Cost: KernelFunction<Parameters = CostParameters<T, P>, Output = T>;
    type Model: Term<T, P, Sloped<T, P>>;
    type Constraint: Term<T, P, T>;
    type SlopedConstraint: Term<T, P, Sloped<T, P>>;
}

impl<T: Real, const P: usize, Cost, Model, Constraint, SlopedConstraint> Functions<T, P>
    for (Cost, Model, Constraint, SlopedConstraint)
where
    Cost: KernelFunction<Parameters = CostParameters<T, P>, Output = T>,
    Model: Term<T, P, Sloped<T, P>>,
    Constraint: Term<T, P, T>,
    SlopedConstraint: Term<T, P, Sloped<T, P>>,
{
    type Cost = Cost;
    type Model = Model;
    type Constraint = Constraint;
    type SlopedConstraint = SlopedConstraint;
}

/// An observation's variables as an `X`, in the form in which `#[kernel]` calls a function.
struct Variables<X>(PhantomData<X>);

impl<X: Data> Variables<X> {
    #[inline(always)]
    fn call<E: Executor, T: Real>(
        x: &impl Indexed<E, T, 3>,
        row: Val<E, u64>,
        observation: Val<E, u64>,
        scope: &mut Scope<E>,
    ) -> Form<E, X> {
        X::take(&mut Reader { x, row, observation, column: 0, scope, element: PhantomData })
    }
}

struct Reader<'r, E: Executor, T, A> {
    x: &'r A,
    row: Val<E, u64>,
    observation: Val<E, u64>,
    column: u64,
    scope: &'r mut Scope<E>,
    element: PhantomData<T>,
}

impl<E: Executor, T: Real, A: Indexed<E, T, 3>> Feed<E> for Reader<'_, E, T, A> {
    #[inline(always)]
    fn value<U: Element>(&mut self) -> Val<E, U> {
        self.column += 1;
        self.x.load::<false>([self.row, self.observation, Val::constant(self.column - 1)], self.scope).convert::<U>()
    }

    fn memory(&mut self, _: DType, _: usize, _: Access) -> MemoryOf<E> {
        unreachable!("data has no memories")
    }
}

#[kernel]
pub fn model<T: Real, const P: usize, X: Data, F: Fn(X, [T; P]) -> T>(
    x: &Tensor<T, 3>,
    (row, at, _, parameters): (usize, usize, T, [T; P]),
) -> T {
    F(Variables::<X>(x, row, at), parameters)
}

#[kernel]
pub fn sloped_model<T: Real, const P: usize, X: Data, F: Fn(X, [T; P]) -> T>(
    x: &Tensor<T, 3>,
    (row, at, _, parameters): (usize, usize, T, [T; P]),
) -> (T, [T; P]) {
    gradient::<T, X, P, F>(F, Variables::<X>(x, row, at), parameters)
}

#[kernel]
pub fn squared_residual<T: Real, const P: usize, Model: Fn(&Tensor<T, 3>, (usize, usize, T, [T; P])) -> T>(
    x: &Tensor<T, 3>,
    at: (usize, usize, T, [T; P]),
) -> T {
    let residual = at.2 - Model(x, at);
    residual * residual
}

#[kernel]
pub fn loss<T: Real, const P: usize, X: Data, F: Fn(X, T, [T; P]) -> T>(
    x: &Tensor<T, 3>,
    (row, at, observed, parameters): (usize, usize, T, [T; P]),
) -> T {
    F(Variables::<X>(x, row, at), observed, parameters)
}

/// The weighted sum of a term for each observation. One with no weight may be NaN.
#[kernel]
pub fn summed<T: Real, const P: usize, Each: Fn(&Tensor<T, 3>, (usize, usize, T, [T; P])) -> T>(
    parameters: &[T; P],
    number: usize,
    x: &Tensor<T, 3>,
    observed: &[T],
    weights: &Tensor<T, 2>,
) -> T {
    let (x_row, weight_row) = (row_of(number, x.dim(0)), row_of(number, weights.dim(0)));
    let mut sum: (T, T) = (0.0, 0.0);
    for at in 0..observed.len() {
        let (term, weight) = (Each(x, (x_row, at, observed[at], *parameters)), weights[[weight_row, at]]);
        sum = plus(sum, if weight == 0.0 { weight } else { weight * term });
    }
    sum.0
}

#[kernel]
pub fn whole<T: Real, const P: usize, F: Fn([T; P], &[T]) -> T>(
    parameters: &[T; P],
    _: usize,
    _: &Tensor<T, 3>,
    data: &[T],
    _: &Tensor<T, 2>,
) -> T {
    F(*parameters, data)
}

/// The constraint with that number, as a model whose variable is the number.
#[kernel]
pub fn one_of<T: Real, const P: usize, const C: usize, G: Fn([T; P]) -> [T; C]>(
    number: usize,
    parameters: [T; P],
) -> T {
    let (values, mut chosen) = (G(parameters), T::NAN);
    for at in 0..C {
        if at == number {
            chosen = values[at];
        }
    }
    chosen
}

#[kernel]
pub fn constraint<T: Real, const P: usize, F: Fn(usize, [T; P]) -> T>(
    _: &Tensor<T, 3>,
    (_, number, _, parameters): (usize, usize, T, [T; P]),
) -> T {
    F(number, parameters)
}

#[kernel]
pub fn sloped_constraint<T: Real, const P: usize, F: Fn(usize, [T; P]) -> T>(
    _: &Tensor<T, 3>,
    (_, number, _, parameters): (usize, usize, T, [T; P]),
) -> (T, [T; P]) {
    gradient::<T, usize, P, F>(F, number, parameters)
}

/// A constraint that always holds.
#[kernel]
pub fn unconstrained<T: Real, const P: usize>(_: usize, _: [T; P]) -> T {
    0.0
}
