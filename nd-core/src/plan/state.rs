//! What a plan carries from step to step.

use super::Counter;
use crate::eval::Raw;
use crate::subset::each_tuple;
use crate::{Kind, NDArray};

/// Arrays, generators, rings, probes and deliveries, alone or in tuples, `Vec`s, `Option`s and structs.
///
/// A struct gets this by `#[derive(State)]`.
///
/// # Safety
/// A plan writes its state's arrays in place. So the value owns them: nothing can reach one but through the value, and
/// `visit` clones none. Each call of `visit` passes on the same parts, unless the value has been changed in between.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a plan's state",
    note = "a step runs once on the host, so what changes from step to step must be an array: one without axes is a scalar"
)]
pub unsafe trait State {
    /// Passes the visitor to each of its parts, in the same order every time.
    fn visit(&mut self, visitor: &mut Visitor<'_>);
}

/// What a plan looks at a [`State`] with.
pub struct Visitor<'v>(pub(crate) &'v mut dyn FnMut(Part<'_>));

pub(crate) enum Part<'a> {
    Array(&'a mut Raw),
    Counter(&'a mut Counter),
    /// Something that the recording depends on.
    Setting(u64),
}

/// Calls `visit` with each array and its number.
pub(super) fn each_array(state: &mut dyn State, mut visit: impl FnMut(usize, &mut Raw)) {
    let mut numbers = 0..;
    state.visit(&mut Visitor(&mut |part| {
        if let Part::Array(raw) = part {
            visit(numbers.next().unwrap_or(0), raw)
        }
    }));
}

/// Calls `visit` with each counter and its number. The steps' own has the number 0.
pub(super) fn each_counter(state: &mut dyn State, mut visit: impl FnMut(usize, &mut Counter)) {
    let mut numbers = 1..;
    state.visit(&mut Visitor(&mut |part| {
        if let Part::Counter(counter) = part {
            visit(numbers.next().unwrap_or(0), counter)
        }
    }));
}

// SAFETY: it is its one part.
unsafe impl<T: Kind> State for NDArray<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.0(Part::Array(self.raw_mut()));
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $List:ty,)*) => {$(
        // SAFETY: it owns its parts, and visits them in order.
        unsafe impl<S: State, $($generics)*> State for $List {
            fn visit(&mut self, visitor: &mut Visitor<'_>) {
                visitor.0(Part::Setting(self.iter().len() as u64));
                self.iter_mut().for_each(|part| part.visit(visitor));
            }
        }
    )*};
}

lists!([] Vec<S>, [] Option<S>, [const N: usize] [S; N],);

macro_rules! tuple {
    ($($T:ident $i:tt)*) => {
        // SAFETY: it owns its parts, and visits them in order.
        unsafe impl<$($T: State),*> State for ($($T,)*) {
            fn visit(&mut self, _visitor: &mut Visitor<'_>) {
                $(self.$i.visit(_visitor);)*
            }
        }
    };
}

each_tuple!(tuple);
