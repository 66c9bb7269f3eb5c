//! The gradient of a kernel function.

use std::marker::PhantomData;

use super::machine::of_parameters;
use super::{DIRECTIONS, Dual, Jet, each_direction};
use crate::lanes::{Executor, Real, Scope, Value};
use crate::subset::{ByValue, Data, Dim, Form, Lanes, Local, Val};
use crate::{KernelFunction, kernel};

/// The value of `f(x, parameters)`, and its derivative by each parameter, exact up to rounding.
///
/// `x` is a scalar, a tuple, a struct or a fixed-size array. `f` may branch, loop and call other kernel functions: the
/// derivative is that of the path that is taken. Whatever has gone through integers or `to_bits` counts as constant.
/// It is quickest where `f` indexes its parameters by literals, and computes them in variables that are not `mut`.
#[kernel(crate = crate)]
pub fn gradient<T: Real, X: Data, const P: usize, F: Fn(X, [T; P]) -> T>(
    f: F,
    x: X,
    parameters: [T; P],
) -> (T, [T; P]) {
    Forward::<T, X, P>(f, x, &parameters)
}

/// The passes over a function, in the form in which `#[kernel]` calls one.
struct Forward<T, X, const P: usize>(PhantomData<(T, X)>);

type Parameters<E, T, const P: usize> = Local<E, T, Dim<P, ()>>;

impl<T: Real, X: Data, const P: usize> Forward<T, X, P> {
    #[inline(always)]
    fn call<E: Executor, F: KernelFunction<Parameters = (ByValue<X>, ByValue<[T; P]>), Output = T>>(
        _: F,
        x: Form<E, X>,
        parameters: &Parameters<E, T, P>,
        scope: &mut Scope<E>,
    ) -> (Val<E, T>, Parameters<E, T, P>) {
        const { assert!(P >= 1 && P <= 256, "a gradient is by 1 to 256 parameters") };
        let (mut value, mut slopes) = (Val::zero(), Local::zero());
        for pass in 0..P.div_ceil(DIRECTIONS) {
            let mut seeded = Parameters::<Dual<E>, T, P>::zero();
            for at in 0..P {
                let mut parameter = Jet::constant(parameters.get(at).lanes);
                each_direction!(own => {
                    if at == pass * DIRECTIONS + own {
                        parameter.set_tangent(own, Value::of(1));
                    }
                });
                seeded.set(at, Val::exact(Value::<Dual<E>, _>(parameter)));
            }
            seeded.number = of_parameters(seeded.number, pass);
            let mut inner = scope.with(scope.active.lift());
            let result = F::apply::<Dual<E>>((X::lift(&x), seeded), &mut inner).lanes.0;
            *scope = inner.with(scope.active);
            value = Val::exact(result.value);
            each_direction!(own => {
                if pass * DIRECTIONS + own < P {
                    slopes.set(pass * DIRECTIONS + own, Val::exact(result.tangent_or_zero(own)));
                }
            });
        }
        (value, slopes)
    }
}
