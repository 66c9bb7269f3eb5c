//! Fixed-size arrays and constant tables. Both are flat in memory, however deeply their type is nested.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::indexed::{Indexed, Lendable, MemoryOf, ReadOnly, Readable, Tensor, Window, Writable};
use super::{Data, Dual, Feed, Lanes, Machine, Primitive, Results, Sink, Val, operators};
use crate::ir::Access;
use crate::lanes::{Executor, OneLane, Scope};
use crate::layout::Shape;
use crate::{Element, Fault};

mod sealed {
    pub trait Sealed {}
}

/// The shape of a fixed-size array: `()`, or a [`Dim`].
pub trait Cells: sealed::Sealed + 'static {
    const LEN: usize;
    type Of<C: Copy>: Copy;

    /// The length of an axis, or 0 if it is not there.
    fn extent(axis: usize) -> usize;
}

/// `N` times the shape `S`.
pub struct Dim<const N: usize, S>(PhantomData<S>);

impl sealed::Sealed for () {}
impl<const N: usize, S> sealed::Sealed for Dim<N, S> {}

impl Cells for () {
    const LEN: usize = 1;
    type Of<C: Copy> = C;

    #[inline(always)]
    fn extent(_: usize) -> usize {
        0
    }
}

impl<const N: usize, S: Cells> Cells for Dim<N, S> {
    const LEN: usize = N * S::LEN;
    type Of<C: Copy> = [S::Of<C>; N];

    #[inline(always)]
    fn extent(axis: usize) -> usize {
        if axis == 0 { N } else { S::extent(axis - 1) }
    }
}

/// A shape with `R` axes.
#[diagnostic::on_unimplemented(
    message = "a kernel function gives an array an index for each of its axes, of which there are at most 3"
)]
pub trait Rank<const R: usize>: Cells {}

impl<const A: usize> Rank<1> for Dim<A, ()> {}
impl<const A: usize, const B: usize> Rank<2> for Dim<A, Dim<B, ()>> {}
impl<const A: usize, const B: usize, const C: usize> Rank<3> for Dim<A, Dim<B, Dim<C, ()>>> {}

/// The position of an element in C order. With one axis, the access itself checks it.
#[inline(always)]
fn flat<E: Executor, S: Cells, const R: usize>(index: [Val<E, u64>; R], scope: &mut Scope<E>) -> [Val<E, u64>; 1] {
    let mut flat = index[0];
    for (axis, &at) in index.iter().enumerate().filter(|_| R > 1) {
        let len = Val::constant(S::extent(axis) as u64);
        let is_outside = operators::ge(at, len, scope);
        if is_outside.uniform() != Some(false) {
            scope.raise(is_outside.lanes, Fault::IndexOutOfRange);
        }
        if axis > 0 {
            flat = operators::add(operators::mul(flat, len, scope), at, scope);
        }
    }
    [flat]
}

/// The same for an index that all lanes share, if it is in range.
#[inline(always)]
fn uniform_flat<E: Executor, S: Cells, const R: usize>(
    index: &[Val<E, u64>; R],
    scope: &mut Scope<E>,
) -> Option<Val<E, u64>> {
    let (mut flat, mut is_inside, mut axis) = (0u64, true, 0);
    while axis < R {
        let (at, len) = (index[axis].uniform().unwrap_or(u64::MAX), S::extent(axis) as u64);
        (flat, is_inside, axis) = (flat.wrapping_mul(len).wrapping_add(at), is_inside & (at < len), axis + 1);
    }
    if !is_inside {
        scope.note(E::Machine::any(scope.active), Fault::IndexOutOfRange);
    }
    is_inside.then_some(if R == 1 { index[0] } else { Val::constant(flat) })
}

pub type CellOf<E, T> = <<E as Executor>::Machine as Machine<E>>::Cell<T>;

/// A fixed-size array of `T` with the shape `S`.
pub struct Local<E: Executor, T: Element, S: Cells> {
    cells: MaybeUninit<S::Of<CellOf<E, T>>>,
    pub(crate) number: u32,
}

/// What a fixed-size array is made of: scalars, or smaller arrays.
#[diagnostic::on_unimplemented(message = "an array in a kernel function holds scalars, or arrays of those")]
pub trait Entry<E: Executor, T: Element, S: Cells>: Sized {
    /// `[self; N]`
    fn repeat<const N: usize>(self) -> Local<E, T, Dim<N, S>>;
    fn place<const N: usize>(&self, array: &mut Local<E, T, Dim<N, S>>, at: usize);
}

impl<E: Executor, T: Element> Entry<E, T, ()> for Val<E, T> {
    #[inline(always)]
    fn repeat<const N: usize>(self) -> Local<E, T, Dim<N, ()>> {
        Local::filled(self)
    }

    #[inline(always)]
    fn place<const N: usize>(&self, array: &mut Local<E, T, Dim<N, ()>>, at: usize) {
        array.set(at, *self);
    }
}

impl<E: Executor, T: Element, S: Cells> Entry<E, T, S> for Local<E, T, S> {
    #[inline(always)]
    fn repeat<const N: usize>(self) -> Local<E, T, Dim<N, S>> {
        let mut array = Local::zero();
        for at in 0..N {
            self.place(&mut array, at);
        }
        array
    }

    #[inline(always)]
    fn place<const N: usize>(&self, array: &mut Local<E, T, Dim<N, S>>, at: usize) {
        assert!(at < N);
        // SAFETY: the entry lies inside the array.
        unsafe { E::Machine::copy_cells::<T>(array.memory_mut(), at * S::LEN, self.memory(), S::LEN, None) }
    }
}

/// `[a, b, c]`
#[inline(always)]
pub fn list<E: Executor, T: Element, S: Cells, const N: usize>(
    entries: [impl Entry<E, T, S>; N],
) -> Local<E, T, Dim<N, S>> {
    let mut array = Local::zero();
    for (at, entry) in entries.iter().enumerate() {
        entry.place(&mut array, at);
    }
    array
}

impl<E: Executor, T: Element, S: Cells> Local<E, T, S> {
    #[inline(always)]
    fn filled(value: Val<E, T>) -> Self {
        const { assert!(S::LEN <= 8192, "an array in a kernel function has at most 8192 elements: use scratch") };
        let mut array = Self { cells: MaybeUninit::uninit(), number: 0 };
        // SAFETY: there is a cell for each element.
        array.number = unsafe { E::Machine::declare::<T>(array.cells.as_mut_ptr().cast(), S::LEN, value.lanes) };
        array
    }

    #[inline(always)]
    fn memory(&self) -> MemoryOf<E> {
        E::Machine::local::<T>(self.cells.as_ptr().cast_mut().cast(), S::LEN, self.number)
    }

    #[inline(always)]
    fn memory_mut(&mut self) -> MemoryOf<E> {
        E::Machine::local::<T>(self.cells.as_mut_ptr().cast(), S::LEN, self.number)
    }

    /// The element at a flat position, in all lanes.
    #[inline(always)]
    pub(crate) fn get(&self, at: usize) -> Val<E, T> {
        assert!(at < S::LEN);
        // SAFETY: it is one of this array's cells.
        unsafe { E::Machine::cell(self.memory(), Val::constant(at as u64)) }
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, at: usize, value: Val<E, T>) {
        assert!(at < S::LEN);
        // SAFETY: it is one of this array's cells.
        unsafe { E::Machine::set_cell(self.memory_mut(), Val::constant(at as u64), value, None) }
    }
}

impl<E: Executor, T: Element, S: Cells> Lanes<E> for Local<E, T, S> {
    #[inline(always)]
    fn zero() -> Self {
        Self::filled(Val::constant(T::default()))
    }

    #[inline(always)]
    fn read(&self) -> Self {
        let mut copy = Self::zero();
        // SAFETY: the two have the same shape.
        unsafe { E::Machine::copy_cells::<T>(copy.memory_mut(), 0, self.memory(), S::LEN, None) };
        copy
    }

    #[inline(always)]
    fn assign<const MASKED: bool>(&mut self, value: Self, scope: &Scope<E>) {
        // SAFETY: the two have the same shape.
        unsafe {
            E::Machine::copy_cells::<T>(self.memory_mut(), 0, value.memory(), S::LEN, MASKED.then_some(scope.active))
        }
    }
}

impl<E: Executor, T: Element, S: Rank<R>, const R: usize> Indexed<E, T, R> for Local<E, T, S> {
    #[inline(always)]
    fn load<const UNIFORM: bool>(&self, index: [Val<E, u64>; R], scope: &mut Scope<E>) -> Val<E, T> {
        // SAFETY: it is this array's memory, and a cell is in range.
        unsafe {
            if const { !UNIFORM || E::Machine::TRACES } {
                E::Machine::load(self.memory(), flat::<E, S, R>(index, scope), scope)
            } else if let Some(at) = uniform_flat::<E, S, R>(&index, scope) {
                E::Machine::cell(self.memory(), at)
            } else {
                Val::constant(T::default())
            }
        }
    }

    #[inline(always)]
    fn extent(&self, axis: usize) -> Val<E, u64> {
        Val::constant(S::extent(axis) as u64)
    }
}

impl<E: Executor, T: Element, S: Rank<R>, const R: usize> Writable<E, T, R> for Local<E, T, S> {
    #[inline(always)]
    fn store<const UNIFORM: bool, const MASKED: bool>(
        &mut self,
        index: [Val<E, u64>; R],
        value: Val<E, T>,
        scope: &mut Scope<E>,
    ) {
        // SAFETY: it is this array's memory, and a cell is in range.
        unsafe {
            if const { !UNIFORM || E::Machine::TRACES } {
                E::Machine::store(self.memory_mut(), Access::Write, flat::<E, S, R>(index, scope), value, scope);
            } else if let Some(at) = uniform_flat::<E, S, R>(&index, scope) {
                let value = value.with(E::Machine::settled(value.lanes));
                E::Machine::set_cell(self.memory_mut(), at, value, MASKED.then_some(scope.active));
            }
        }
    }
}

impl<E: Executor, T: Element, const N: usize> Readable<E, T, 1> for Local<E, T, Dim<N, ()>> {
    #[inline(always)]
    fn share(&self) -> Window<'_, E, T, 1, ReadOnly<T>> {
        // SAFETY: it is this array's memory.
        unsafe { Window::new(self.memory()) }
    }
}

impl<E: Executor, T: Element, const N: usize> Lendable<E, T, 1> for Local<E, T, Dim<N, ()>> {
    #[inline(always)]
    fn lend(&mut self) -> Window<'_, E, T, 1, Tensor<T>> {
        // SAFETY: it is this array's memory.
        unsafe { Window::new(self.memory_mut()) }
    }
}

/// A scalar, or fixed-size arrays of those nested to any depth.
#[diagnostic::on_unimplemented(message = "an array in a kernel function holds scalars, or arrays of those")]
pub trait Nested: sealed::Sealed + Copy + Send + Sync + 'static {
    type Element: Element;
    type Shape: Cells;

    /// The elements in C order.
    #[inline(always)]
    fn elements(&self) -> &[Self::Element] {
        const { assert!(size_of::<Self>() == Self::Shape::LEN * size_of::<Self::Element>()) };
        // SAFETY: arrays have no gaps, and a primitive is its element, or an integer of the same size.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), Self::Shape::LEN) }
    }

    fn from_fn(next: &mut impl FnMut() -> Self::Element) -> Self;
    fn shape() -> Shape;
}

impl<T: Primitive> sealed::Sealed for T {}
impl<T: Nested, const N: usize> sealed::Sealed for [T; N] {}

impl<T: Primitive> Nested for T {
    type Element = T::Element;
    type Shape = ();

    fn from_fn(next: &mut impl FnMut() -> T::Element) -> T {
        T::from_element(next())
    }

    fn shape() -> Shape {
        Shape::new()
    }
}

impl<T: Nested, const N: usize> Nested for [T; N] {
    type Element = T::Element;
    type Shape = Dim<N, T::Shape>;

    fn from_fn(next: &mut impl FnMut() -> T::Element) -> Self {
        std::array::from_fn(|_| T::from_fn(next))
    }

    fn shape() -> Shape {
        [N].into_iter().chain(T::shape()).collect()
    }
}

// SAFETY: it has the scalars of its elements, in order.
unsafe impl<T: Nested, const N: usize> Data for [T; N] {
    type Form<E: Executor> = Local<E, T::Element, Dim<N, T::Shape>>;
    type Borrowed<E: Executor> = Table<E, T::Element, Dim<N, T::Shape>>;
    type Arrays<R: Results> = R::Of<T::Element>;
    const IS_WIDE: bool = <T::Element as Data>::IS_WIDE;

    #[inline(always)]
    fn splat<E: Executor>(self) -> Self::Form<E> {
        let mut array = Local::zero();
        for (at, &element) in self.elements().iter().enumerate() {
            array.set(at, Val::constant(element));
        }
        array
    }

    #[inline(always)]
    fn borrowed<E: Executor>(&'static self, _: &Scope<E>) -> Self::Borrowed<E> {
        Table(E::Machine::table(self.elements()), PhantomData)
    }

    #[inline(always)]
    fn lift<E: Executor>(form: &Self::Form<E>) -> Self::Form<Dual<E>> {
        let mut array = Local::zero();
        for at in 0..N * T::Shape::LEN {
            array.set(at, form.get(at).lift());
        }
        array
    }

    fn get(form: Self::Form<OneLane>) -> Self {
        let mut positions = 0..;
        Nested::from_fn(&mut || form.get(positions.next().unwrap_or(0)).lanes.get().cast())
    }

    #[inline(always)]
    fn take<E: Executor>(feed: &mut impl Feed<E>) -> Self::Form<E> {
        let mut array = Local::zero();
        for at in 0..N * T::Shape::LEN {
            array.set(at, feed.value());
        }
        array
    }

    #[inline(always)]
    fn give<E: Executor>(form: Self::Form<E>, sink: &mut impl Sink<E>) {
        for at in 0..N * T::Shape::LEN {
            sink.put(form.get(at));
        }
    }

    fn shapes(shapes: &mut Vec<Shape>) {
        const { assert!(N * T::Shape::LEN > 0, "a kernel cannot return an empty array") };
        shapes.push(Self::shape());
    }

    fn arrays<R: Results>(next: &mut impl FnMut() -> R::Erased) -> Self::Arrays<R> {
        R::typed(next())
    }
}

/// A constant that is indexed, and so is not copied for each item.
pub struct Table<E: Executor, T, S>(MemoryOf<E>, PhantomData<(T, S)>);

impl<E: Executor, T: Element, S: Rank<R>, const R: usize> Indexed<E, T, R> for Table<E, T, S> {
    #[inline(always)]
    fn load<const UNIFORM: bool>(&self, index: [Val<E, u64>; R], scope: &mut Scope<E>) -> Val<E, T> {
        // SAFETY: it is the memory of a constant.
        unsafe { E::Machine::load(self.0, flat::<E, S, R>(index, scope), scope) }
    }

    #[inline(always)]
    fn extent(&self, axis: usize) -> Val<E, u64> {
        Val::constant(S::extent(axis) as u64)
    }
}

impl<E: Executor, T: Element, const N: usize> Readable<E, T, 1> for Table<E, T, Dim<N, ()>> {
    #[inline(always)]
    fn share(&self) -> Window<'_, E, T, 1, ReadOnly<T>> {
        // SAFETY: it is the memory of a constant.
        unsafe { Window::new(self.0) }
    }
}
