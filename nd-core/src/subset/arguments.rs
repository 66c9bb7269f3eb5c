//! What a launch takes for each kind of parameter.

use std::marker::PhantomData;

use super::data::each_tuple;
use super::local::Nested;
use super::{AtomicMax, AtomicMin, AtomicSum, Data, KernelFunction, ReadOnly, Sink, Tensor, Val};
use crate::lanes::OneLane;
use crate::random::{DeviceKey, Key};
use crate::{Element, Ellipsis, Given, Lazy, Literal, Result, Scratch, Slice, View, ViewMut, bail, s};

/// A parameter of the type `V`.
pub struct ByValue<V>(PhantomData<V>);
/// A parameter whose type is a generic scalar. It takes fewer kinds of arguments, so that `T` can be inferred.
pub struct Generic<T>(PhantomData<T>);
/// A parameter that is a kernel function.
pub struct Callback<F>(PhantomData<F>);

/// The arguments of a launch, in the two lists that its program has.
#[derive(Default)]
pub struct Lists<'a> {
    pub(super) inputs: Vec<Given<'a>>,
    pub(super) memories: Vec<Given<'a>>,
}

/// An argument for the parameter `P`, or a tuple of those for several.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an argument for the kernel's parameter `{P}`",
    note = "a scalar takes a value, an array or a lazy array of its dtype; a slice takes an array, with `&mut` if it is written"
)]
pub trait Argument<'a, P> {
    #[doc(hidden)]
    fn list(self, lists: &mut Lists<'a>) -> Result<()>;
}

impl Sink<OneLane> for Vec<Literal> {
    fn put<T: Element>(&mut self, value: Val<OneLane, T>) {
        self.push(value.lanes.get().cast::<T>().into());
    }
}

/// The scalars of a value.
pub fn literals<V: Data>(value: V) -> Vec<Literal> {
    let mut literals = Vec::new();
    V::give(value.splat::<OneLane>(), &mut literals);
    literals
}

impl<'a, V: Data> Argument<'a, ByValue<V>> for V {
    fn list(self, lists: &mut Lists<'a>) -> Result<()> {
        lists.inputs.extend(literals(self).into_iter().map(Given::from));
        Ok(())
    }
}

impl<'a> Argument<'a, ByValue<Key>> for DeviceKey {
    fn list(self, lists: &mut Lists<'a>) -> Result<()> {
        lists.inputs.extend(self.0.map(Given::from));
        Ok(())
    }
}

impl<F: KernelFunction> Argument<'_, Callback<F>> for F {
    fn list(self, _: &mut Lists<'_>) -> Result<()> {
        Ok(())
    }
}

/// A fixed-size array takes the last axes of an array, as an input for each of its elements.
fn list_elements<'a, V: Nested>(array: &View<'a, V::Element>, lists: &mut Lists<'a>) -> Result<()> {
    let vector = V::shape();
    if !array.shape().ends_with(&vector) {
        bail!(Shape, "the shape {:?} does not end with {vector:?}, which is that of the parameter", array.shape());
    }
    let mut parts = vec![array.clone()];
    for (done, &len) in vector.iter().enumerate() {
        let rest = || std::iter::repeat_n(s![..][0], vector.len() - done - 1);
        let entries = |at: usize| s![Ellipsis, at].into_iter().chain(rest()).collect::<Vec<Slice>>();
        parts = parts.iter().flat_map(|part| (0..len).map(|at| part.slice(entries(at)))).collect();
    }
    lists.inputs.extend(parts.into_iter().map(Given::from));
    Ok(())
}

macro_rules! arguments {
    (@one [$($generics:tt)*] $Parameter:ty, $list:ident, $Type:ty) => {
        impl<'a, 'b: 'a, T: Element, $($generics)*> Argument<'a, $Parameter> for $Type {
            #[track_caller]
            fn list(self, lists: &mut Lists<'a>) -> Result<()> {
                arguments!(@$list self lists)
            }
        }
    };
    (@elements $this:ident $lists:ident) => { list_elements::<V>(&$this, $lists) };
    (@$list:ident $this:ident $lists:ident) => {{
        $lists.$list.push($this.into());
        Ok(())
    }};
    ($($generics:tt $Parameter:ty => $list:ident: $($Type:ty),+;)*) => {$($(
        arguments!(@one $generics $Parameter, $list, $Type);
    )+)*};
}

arguments! {
    [] Generic<T> => inputs: T, View<'b, T>, &View<'b, T>, Lazy<'b, T>, &Lazy<'b, T>;
    [V: Nested<Element = T>] ByValue<V> => elements: View<'b, T>, &View<'b, T>;
    [V: Nested<Element = T, Shape = ()>] ByValue<V> => inputs: Lazy<'b, T>, &Lazy<'b, T>;
    [const R: usize] ReadOnly<T, R> => memories: View<'b, T>, &View<'b, T>, Lazy<'b, T>, &Lazy<'b, T>;
    [const R: usize] Tensor<T, R> => memories: ViewMut<'b, T>, &'b mut View<'_, T>, &'b mut ViewMut<'_, T>, Scratch;
    [const R: usize] AtomicSum<T, R> => memories: ViewMut<'b, T>, &'b mut View<'_, T>, &'b mut ViewMut<'_, T>;
    [const R: usize] AtomicMin<T, R> => memories: ViewMut<'b, T>, &'b mut View<'_, T>, &'b mut ViewMut<'_, T>;
    [const R: usize] AtomicMax<T, R> => memories: ViewMut<'b, T>, &'b mut View<'_, T>, &'b mut ViewMut<'_, T>;
}

macro_rules! tuple {
    ($($T:ident $i:tt)*) => { tuple!(@pair [] [$($T $i)*] P0 P1 P2 P3 P4 P5 P6 P7 P8 P9 P10 P11 P12 P13 P14 P15); };
    (@pair [$($done:tt)*] [$T:ident $i:tt $($rest:tt)*] $P:ident $($spare:ident)*) => {
        tuple!(@pair [$($done)* $T $P $i] [$($rest)*] $($spare)*);
    };
    (@pair [$($T:ident $P:ident $i:tt)*] [] $($spare:ident)*) => {
        impl<'a, $($P, $T: Argument<'a, $P>),*> Argument<'a, ($($P,)*)> for ($($T,)*) {
            #[track_caller]
            fn list(self, _lists: &mut Lists<'a>) -> Result<()> {
                $(self.$i.list(_lists)?;)*
                Ok(())
            }
        }
    };
}

each_tuple!(tuple);
