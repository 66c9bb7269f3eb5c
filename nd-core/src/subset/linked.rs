//! Kernel functions that call programs which are made at run time.

use std::any::Any;
use std::marker::PhantomData;

use super::entry::program_of;
use super::function::{Launchable, Parameter};
use super::{ByValue, Data, Feed, Form, KernelFunction, MemoryOf, ReadOnly, Sink, Val};
use crate::ir::tracer::{self, Tracer};
use crate::ir::{Access, Program, Var};
use crate::lanes::{Executor, Scope, Value};
use crate::{DType, Element, Kernel, Result};

/// The kernel of `F` without compiled loops, in which each [`Linked`] is one of these valid programs.
///
/// # Errors
/// If the whole is past a limit of a program.
pub fn link<F: KernelFunction<Parameters: Launchable>>(programs: &[Program]) -> Result<Kernel> {
    Ok(Kernel::of(F::NAME, program_of(F::NAME, super::entry::trace::<F>, programs)?, None))
}

/// A kernel function `fn(&Tensor<T, R>, V) -> O` that stands for program number `AT` of [`link`]. It cannot be launched
/// in any other way.
#[derive(Clone, Copy)]
pub struct Linked<T, const R: usize, V, O, const AT: usize>(PhantomData<(T, V, O)>);

fn traced<A: Any, B: Any + Copy>(value: A) -> B {
    *(&value as &dyn Any).downcast_ref().expect("a linked function is only traced")
}

struct Variables(std::collections::VecDeque<Var>);

impl<E: Executor> Sink<E> for Variables {
    fn put<T: Element>(&mut self, value: Val<E, T>) {
        self.0.push_back(traced::<_, Value<Tracer, T::Compute>>(value.lanes).0);
    }
}

impl<E: Executor> Feed<E> for Variables {
    fn value<T: Element>(&mut self) -> Val<E, T> {
        let var = self.0.pop_front().expect("the program has the results of the linked function");
        Val::exact::<T::Compute>(traced(Value::<Tracer, T::Compute>(var)))
    }

    fn memory(&mut self, _: DType, _: usize, _: Access) -> MemoryOf<E> {
        unreachable!("a result has no memories")
    }
}

impl<T: Element, const R: usize, V: Data, O: Data, const AT: usize> KernelFunction for Linked<T, R, V, O, AT> {
    const KERNEL: Self = Self(PhantomData);
    const NAME: &'static str = "linked";
    const IS_SCALAR: bool = false;
    type Parameters = (ReadOnly<T, R>, ByValue<V>);
    type Arguments = Self::Parameters;
    type Output = O;

    fn apply<E: Executor>(
        (array, values): <Self::Parameters as Parameter>::Form<'_, E>,
        _: &mut Scope<E>,
    ) -> Form<E, O> {
        let mut arguments = Variables(Default::default());
        V::give(values, &mut arguments);
        O::take(&mut Variables(tracer::call_linked(AT, arguments.0.into(), traced(array.memory)).into()))
    }
}
