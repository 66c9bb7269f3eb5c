//! Kernel functions as types, and the ways to launch them.

use std::marker::PhantomData;

use super::arguments::{Lists, literals};
use super::data::{Computed, Deferred, each_tuple};
use super::entry::kernel_of;
use super::indexed::MemoryOf;
use super::{
    Argument, AtomicMax, AtomicMin, AtomicSum, ByValue, Callback, Data, Eagerly, Form, Lazily, ReadOnly, Tensor, Val,
    Window,
};
use crate::ir::Access;
use crate::lanes::{Executor, Scope};
use crate::launch::{Job, Options, Over};
use crate::{Axes, DType, Element, Given, Kernel, Launch, Result, bail};

/// Gives the arguments of an item, in order.
pub trait Feed<E: Executor> {
    fn value<T: Element>(&mut self) -> Val<E, T>;
    fn memory(&mut self, dtype: DType, rank: usize, access: Access) -> MemoryOf<E>;
}

/// A kind of parameter, or a tuple of those.
pub trait Parameter: 'static {
    /// Its argument in a call through [`apply`].
    type Form<'a, E: Executor>;
}

/// Parameters that a launch can feed.
#[diagnostic::on_unimplemented(
    message = "a kernel function that takes `&mut` a value can be called by another, but not launched"
)]
pub trait Launchable: Parameter {
    const IS_WIDE: bool;

    /// # Safety
    /// The feed's memories are what it is asked for, and stay so for `'a`.
    unsafe fn take<'a, E: Executor>(feed: &mut impl Feed<E>) -> Self::Form<'a, E>;
}

/// A parameter of the type `&mut V`.
pub struct Mutable<V>(PhantomData<V>);

impl<V: Data> Parameter for Mutable<V> {
    type Form<'a, E: Executor> = &'a mut Form<E, V>;
}

macro_rules! parameters {
    ($([$($generics:tt)*] $Kind:ty => $Form:ty, $is_wide:expr, |$feed:pat_param| $take:expr;)*) => {$(
        impl<$($generics)*> Parameter for $Kind {
            type Form<'a, E: Executor> = $Form;
        }

        #[allow(unused_unsafe, clippy::unused_unit)]
        impl<$($generics)*> Launchable for $Kind {
            const IS_WIDE: bool = $is_wide;

            #[inline(always)]
            unsafe fn take<'a, E: Executor>($feed: &mut impl Feed<E>) -> Self::Form<'a, E> {
                // SAFETY: as the caller promises.
                unsafe { $take }
            }
        }
    )*};
    (memories $($Usage:ident $access:ident,)*) => {
        parameters! {$(
            [T: Element, const R: usize] $Usage<T, R> => Window<'a, E, T, R, Self>, <T as Data>::IS_WIDE,
                |feed| Window::new(feed.memory(T::DTYPE, R, Access::$access));
        )*}
    };
}

parameters! {
    [V: Data] ByValue<V> => Form<E, V>, V::IS_WIDE, |feed| V::take(feed);
    [F: KernelFunction] Callback<F> => F, false, |_| F::KERNEL;
}
parameters!(memories ReadOnly Read, Tensor Write, AtomicSum Add, AtomicMin Min, AtomicMax Max,);

macro_rules! tuple {
    ($($T:ident $i:tt)*) => {
        impl<$($T: Parameter),*> Parameter for ($($T,)*) {
            type Form<'a, E: Executor> = ($($T::Form<'a, E>,)*);
        }

        #[allow(unused_unsafe, clippy::unused_unit)]
        impl<$($T: Launchable),*> Launchable for ($($T,)*) {
            const IS_WIDE: bool = false $(|| $T::IS_WIDE)*;

            #[inline(always)]
            unsafe fn take<'a, E: Executor>(_feed: &mut impl Feed<E>) -> Self::Form<'a, E> {
                // SAFETY: as the caller promises.
                unsafe { ($($T::take(_feed),)*) }
            }
        }
    };
}

each_tuple!(tuple);

/// The type of a position in a grid: `usize`, or a tuple of those.
pub trait Position: 'static {
    const RANK: usize;
}

macro_rules! positions {
    ($($rank:literal $Position:ty,)*) => {$(
        impl Position for $Position {
            const RANK: usize = $rank;
        }
    )*};
}

positions! {
    0 (), 1 usize, 1 (usize,), 2 (usize, usize), 3 (usize, usize, usize), 4 (usize, usize, usize, usize),
    5 (usize, usize, usize, usize, usize), 6 (usize, usize, usize, usize, usize, usize),
}

/// A kernel function whose first parameter can be a position.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot run on a grid: its first parameter is not `usize` or a tuple of those"
)]
pub trait OnGrid {
    type Position: Position;
    /// The arguments of the other parameters.
    type Rest;
}

/// A kernel function that takes two of what it returns.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot reduce: it does not take two of what it returns")]
pub trait Associative {
    /// The argument of one.
    type State;
}

/// Calls a kernel function that is a parameter.
#[inline(always)]
pub fn apply<F: KernelFunction, E: Executor>(
    _: F,
    arguments: <F::Parameters as Parameter>::Form<'_, E>,
    scope: &mut Scope<E>,
) -> Form<E, F::Output> {
    F::apply(arguments, scope)
}

/// What a launch of `F` gives: an array for a scalar or a fixed-size array, and a tuple for a tuple or a struct.
pub type Arrays<F> = <<F as KernelFunction>::Output as Data>::Arrays<Eagerly>;
/// The same as lazy arrays.
pub type Lazies<'a, F> = <<F as KernelFunction>::Output as Data>::Arrays<Lazily<'a>>;

/// A function that is marked `#[kernel]`, as the type of the same name.
///
/// A launch takes a tuple with an argument for each parameter, or the one argument alone:
///
/// | parameter | argument |
/// | --- | --- |
/// | a scalar | a value, or an array or lazy array, which is broadcast against the items |
/// | a tuple | a tuple of arguments |
/// | a struct | a value |
/// | `[T; N]` | a value, or an array whose last axis has the length `N` |
/// | `&[T]`, `&Tensor<T, R>` | an array |
/// | `&mut [T]`, `&mut Tensor<T, R>` | `&mut` an array with a part for each item, or [`scratch`](crate::scratch) |
/// | `&AtomicSum<T, R>` and its like | `&mut` an array |
/// | a kernel function `f` | `f::KERNEL` |
///
/// A launch fails if the arguments' shapes or devices do not fit, if an index is out of range, or if an integer is
/// divided by zero. On a GPU those two may come only when a result is read. A launch that fails leaves its arguments as
/// they were.
pub trait KernelFunction: Copy + Send + Sync + 'static {
    /// The function as a value, to pass to another.
    const KERNEL: Self;
    /// Its name in messages.
    const NAME: &'static str;
    /// Whether its text has neither arrays nor calls of other kernel functions.
    #[doc(hidden)]
    const IS_SCALAR: bool;
    /// Whether it is marked `#[cold]`.
    #[doc(hidden)]
    const IS_RARE: bool = false;
    #[doc(hidden)]
    type Parameters: Parameter;
    #[doc(hidden)]
    type Arguments;
    #[doc(hidden)]
    type Output: Data;

    #[doc(hidden)]
    fn apply<E: Executor>(
        arguments: <Self::Parameters as Parameter>::Form<'_, E>,
        scope: &mut Scope<E>,
    ) -> Form<E, Self::Output>;

    /// Its kernel, which has its IR.
    fn kernel() -> Result<Kernel>
    where
        Self::Parameters: Launchable,
    {
        kernel_of::<Self, ()>()
    }

    /// The start of a launch with options, as in `f::launch().block_size(128).map(&x)`.
    fn launch() -> Launch<Self> {
        Launch { kernel: Self::KERNEL, options: Options::default() }
    }

    /// Runs it for each element of its broadcast arguments. All items share the arrays that it indexes.
    #[track_caller]
    fn map<'a>(arguments: impl Argument<'a, Self::Arguments>) -> Result<Arrays<Self>>
    where
        Self::Parameters: Launchable,
    {
        Self::launch().map(arguments)
    }

    /// Runs it for each row. A slice is the last axis of its array, and the other axes are broadcast against the
    /// items, so that all share an array of one axis.
    #[track_caller]
    fn rows<'a>(arguments: impl Argument<'a, Self::Arguments>) -> Result<Arrays<Self>>
    where
        Self::Parameters: Launchable,
    {
        Self::launch().rows(arguments)
    }

    /// Runs it for each position in a grid, which is its first parameter. The others are as for [`rows`](Self::rows).
    #[track_caller]
    fn grid<'a>(shape: impl AsRef<[usize]>, arguments: impl Argument<'a, Self::Rest>) -> Result<Arrays<Self>>
    where
        Self: OnGrid,
        Self::Parameters: Launchable,
    {
        Self::launch().grid(shape, arguments)
    }

    /// Makes it part of an expression. It takes no slices, and returns no fixed-size arrays.
    fn lazy<'a>(arguments: impl Argument<'a, Self::Arguments>) -> Result<Lazies<'a, Self>>
    where
        Self::Parameters: Launchable,
    {
        Self::launch().lazy(arguments)
    }

    /// Reduces an array, or a tuple of those, over some axes. The reduction of nothing is `identity`.
    ///
    /// The function must be associative, and need not be commutative: neighbours in C order are combined pairwise, in
    /// the same way on every device.
    fn reduce<'a>(
        arrays: impl Argument<'a, Self::State>,
        identity: Self::Output,
        axes: impl Into<Axes>,
    ) -> Result<Arrays<Self>>
    where
        Self: Associative,
        Self::Parameters: Launchable,
    {
        Self::launch().reduce(arrays, identity, axes)
    }
}

/// See [`KernelFunction`] for each.
#[allow(missing_docs)]
impl<F: KernelFunction<Parameters: Launchable>> Launch<F> {
    #[track_caller]
    fn job<'k, 'a, P>(&self, kernel: &'k Kernel, arguments: impl Argument<'a, P>) -> Result<Job<'k, 'a>> {
        let mut lists = Lists::default();
        arguments.list(&mut lists).map_err(|error| error.during(F::NAME))?;
        let arguments: Vec<Given<'a>> = lists.inputs.into_iter().chain(lists.memories).collect();
        Ok(Job { kernel, options: self.options.clone(), arguments })
    }

    fn shapes() -> Vec<crate::layout::Shape> {
        let mut shapes = Vec::new();
        F::Output::shapes(&mut shapes);
        shapes
    }

    fn arrays(arrays: Vec<crate::eval::Raw>) -> Arrays<F> {
        let mut arrays = arrays.into_iter().map(Computed);
        F::Output::arrays::<Eagerly>(&mut || arrays.next().expect("there is one for each shape"))
    }

    fn check_scalar_results() -> Result<()> {
        if Self::shapes().iter().any(|shape| !shape.is_empty()) {
            bail!(
                Argument,
                "{}: it returns a fixed-size array, so use `map`, `rows` or `grid`, or return a tuple",
                F::NAME
            );
        }
        Ok(())
    }

    #[track_caller]
    pub fn map<'a>(&self, arguments: impl Argument<'a, F::Arguments>) -> Result<Arrays<F>> {
        self.job(&F::kernel()?, arguments)?.run(Over::Elements, &Self::shapes()).map(Self::arrays)
    }

    #[track_caller]
    pub fn rows<'a>(&self, arguments: impl Argument<'a, F::Arguments>) -> Result<Arrays<F>> {
        self.job(&F::kernel()?, arguments)?.run(Over::Rows, &Self::shapes()).map(Self::arrays)
    }

    #[track_caller]
    pub fn grid<'a>(&self, shape: impl AsRef<[usize]>, arguments: impl Argument<'a, F::Rest>) -> Result<Arrays<F>>
    where
        F: OnGrid,
    {
        let shape = shape.as_ref();
        if shape.len() != F::Position::RANK {
            bail!(
                Shape,
                "{}: its position has {} axes, but the grid has the shape {shape:?}",
                F::NAME,
                F::Position::RANK
            );
        }
        self.job(&kernel_of::<F, F::Position>()?, arguments)?.run(Over::Grid(shape), &Self::shapes()).map(Self::arrays)
    }

    pub fn lazy<'a>(&self, arguments: impl Argument<'a, F::Arguments>) -> Result<Lazies<'a, F>> {
        Self::check_scalar_results()?;
        let mut terms = self.job(&F::kernel()?, arguments)?.lazy()?.into_iter();
        Ok(F::Output::arrays::<Lazily<'a>>(&mut || {
            Deferred(terms.next().expect("there is one for each result"), PhantomData)
        }))
    }

    pub fn reduce<'a>(
        &self,
        arrays: impl Argument<'a, F::State>,
        identity: F::Output,
        axes: impl Into<Axes>,
    ) -> Result<Arrays<F>>
    where
        F: Associative,
    {
        Self::check_scalar_results()?;
        self.job(&F::kernel()?, arrays)?.reduce(&literals(identity), &axes.into()).map(Self::arrays)
    }
}
