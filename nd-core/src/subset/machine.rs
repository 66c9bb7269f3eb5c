//! What a kernel function needs of an executor beyond what a formula does, and the tracer's side of that.

use std::any::TypeId;

use super::{KernelFunction, Lanes, Val};
use crate::dual::Slope;
use crate::ir::tracer::{self, Tracer};
use crate::ir::{Access, Expr, Instr, Memory};
use crate::lanes::{Compare, Compute, Executor, Mask, Real, Scope, Value};
use crate::{Element, Literal};

/// The most rounds that the tracer writes out. A GPU keeps an array in registers only if all its indices are constants.
pub(super) const MOST_UNROLLED: usize = 8;

/// A step of control flow. Registers follow it with masks, which the callers keep, so only the tracer takes note.
pub enum Mark<E: Executor> {
    If(Mask<E>),
    Else,
    EndIf,
    Block,
    Loop,
    /// Leaves the block or loop with that number.
    Leave(u32),
    EndBlock,
}

/// Assignment, control flow and memory.
pub trait Machine<E: Executor> {
    /// How many items a value stands for.
    const LANES: usize;
    /// Whether each region of code is to be run exactly once, to record it.
    const TRACES: bool;
    /// An array that can be indexed.
    type Memory: Copy + 'static;
    /// Room for an element of a local array in each lane.
    type Cell<T: Element>: Copy;
    /// The executor of the values without their derivatives.
    type Primal: Executor;

    fn primal<T: Compute>(value: Value<E, T>) -> Value<Self::Primal, T>;
    fn from_primal<T: Compute>(value: Value<Self::Primal, T>) -> Value<E, T>;

    /// Adds to a result the derivatives that it has from one operand.
    #[inline(always)]
    fn chain<T: Real>(result: Value<E, T>, _: Value<E, T>, _: impl FnOnce() -> Slope<Self::Primal, T>) -> Value<E, T> {
        result
    }

    /// The first value of something that is assigned.
    #[inline(always)]
    fn variable<T: Compute>(value: Value<E, T>) -> Value<E, T> {
        value
    }

    /// Whether a condition may hold in some lane.
    fn any(mask: Mask<E>) -> bool;
    fn copy<T: Compute>(value: Value<E, T>) -> Value<E, T>;
    fn assign<T: Compute, const MASKED: bool>(target: &mut Value<E, T>, value: Value<E, T>, active: Mask<E>);
    /// Gives the number of a block or loop that it opens.
    fn mark(mark: Mark<E>) -> u32;
    /// Runs the body of the kernel function `F`.
    fn invoke<F: KernelFunction, V: Lanes<E>>(scope: &mut Scope<E>, body: impl FnOnce(&mut Scope<E>) -> V) -> V;

    /// Fills a local array of `len` cells, and gives its number.
    ///
    /// # Safety
    /// `cells` has room for that many.
    unsafe fn declare<T: Element>(cells: *mut u8, len: usize, fill: Value<E, T::Compute>) -> u32;
    /// The local array with those cells and that number.
    fn local<T: Element>(cells: *mut u8, len: usize, number: u32) -> Self::Memory;
    fn table<T: Element>(entries: &'static [T]) -> Self::Memory;
    fn len(memory: Self::Memory, axis: usize) -> Val<E, u64>;

    /// # Safety
    /// The memory is alive, holds `T` and has `R` axes.
    unsafe fn load<T: Element, const R: usize>(
        memory: Self::Memory,
        index: [Val<E, u64>; R],
        scope: &mut Scope<E>,
    ) -> Val<E, T>;
    /// # Safety
    /// As for a load, and the memory allows that access.
    unsafe fn store<T: Element, const R: usize>(
        memory: Self::Memory,
        access: Access,
        index: [Val<E, u64>; R],
        value: Val<E, T>,
        scope: &mut Scope<E>,
    );

    /// A quicker load.
    ///
    /// # Safety
    /// The memory is a live local array of `T`, and the index is in range and known to be the same in all lanes.
    #[inline(always)]
    unsafe fn cell<T: Element>(memory: Self::Memory, at: Val<E, u64>) -> Val<E, T> {
        // SAFETY: as the caller promises.
        unsafe { Self::load(memory, [at], &mut Scope::all()) }
    }

    /// A quicker store, in these lanes or in all.
    ///
    /// # Safety
    /// As for a [`cell`](Self::cell).
    unsafe fn set_cell<T: Element>(memory: Self::Memory, at: Val<E, u64>, value: Val<E, T>, lanes: Option<Mask<E>>);

    /// The same value, for a store. See `Vector::settled`.
    #[inline(always)]
    fn settled<T: Compute>(value: Value<E, T>) -> Value<E, T> {
        value
    }

    /// Overwrites `len` elements of a local array from `start` with the first ones of another.
    ///
    /// # Safety
    /// Both are alive, hold `T`, have that many elements and do not overlap.
    unsafe fn copy_cells<T: Element>(
        to: Self::Memory,
        start: usize,
        from: Self::Memory,
        len: usize,
        active: Option<Mask<E>>,
    );
}

impl Machine<Tracer> for Tracer {
    const LANES: usize = 1;
    const TRACES: bool = true;
    type Memory = Memory;
    type Cell<T: Element> = ();
    type Primal = Self;

    fn primal<T: Compute>(value: Value<Self, T>) -> Value<Self, T> {
        value
    }

    fn from_primal<T: Compute>(value: Value<Self, T>) -> Value<Self, T> {
        value
    }

    fn any(_: Mask<Self>) -> bool {
        true
    }

    #[inline(never)]
    fn copy<T: Compute>(value: Value<Self, T>) -> Value<Self, T> {
        tracer::define(Expr::Copy(value.0))
    }

    #[inline(never)]
    fn assign<T: Compute, const MASKED: bool>(target: &mut Value<Self, T>, value: Value<Self, T>, _: Mask<Self>) {
        tracer::push(Instr::Assign(target.0, value.0));
    }

    #[inline(never)]
    fn mark(mark: Mark<Self>) -> u32 {
        match mark {
            Mark::Block => return tracer::open(Instr::Block),
            Mark::Loop => return tracer::open(Instr::Loop),
            Mark::If(condition) => tracer::push(Instr::If(condition.0)),
            Mark::Else => tracer::push(Instr::Else),
            Mark::EndIf => tracer::push(Instr::End),
            Mark::Leave(region) => tracer::leave(region),
            Mark::EndBlock => tracer::close(),
        }
        0
    }

    fn invoke<F: KernelFunction, V: Lanes<Self>>(_: &mut Scope<Self>, body: impl FnOnce(&mut Scope<Self>) -> V) -> V {
        let (mut result, mut body) = (V::zero(), Some(body));
        tracer::subroutine(TypeId::of::<F>(), F::NAME, F::IS_RARE, &mut || {
            let scope = &mut Scope::all();
            result.assign::<false>(body.take().expect("it runs once")(scope), scope);
        });
        result
    }

    #[inline(never)]
    unsafe fn declare<T: Element>(_: *mut u8, len: usize, fill: Value<Self, T::Compute>) -> u32 {
        let id = tracer::next_id();
        tracer::push(Instr::Local(Self::local::<T>(std::ptr::null_mut(), len, id), len as u32, fill.0));
        id
    }

    fn local<T: Element>(_: *mut u8, _: usize, id: u32) -> Memory {
        Memory { id, dtype: T::DTYPE, rank: 1, access: Access::Write }
    }

    #[inline(never)]
    fn table<T: Element>(entries: &'static [T]) -> Memory {
        let memory = Memory { id: tracer::next_id(), dtype: T::DTYPE, rank: 1, access: Access::Read };
        tracer::push(Instr::Table(memory, entries.iter().map(|&entry| Literal::from(entry)).collect()));
        memory
    }

    #[inline(never)]
    fn len(memory: Memory, axis: usize) -> Val<Self, u64> {
        Val::exact(tracer::define::<u64>(Expr::Len(memory, axis as u8)))
    }

    #[inline(never)]
    unsafe fn load<T: Element, const R: usize>(
        memory: Memory,
        index: [Val<Self, u64>; R],
        _: &mut Scope<Self>,
    ) -> Val<Self, T> {
        Val::exact(tracer::define::<T::Compute>(Expr::Load(memory, index.map(|at| at.lanes.0).into())))
    }

    #[inline(never)]
    unsafe fn store<T: Element, const R: usize>(
        memory: Memory,
        _: Access,
        index: [Val<Self, u64>; R],
        value: Val<Self, T>,
        _: &mut Scope<Self>,
    ) {
        tracer::push(Instr::Store(memory, index.map(|at| at.lanes.0).into(), value.lanes.0));
    }

    #[inline(never)]
    unsafe fn set_cell<T: Element>(memory: Memory, at: Val<Self, u64>, value: Val<Self, T>, _: Option<Mask<Self>>) {
        tracer::push(Instr::Store(memory, vec![at.lanes.0], value.lanes.0));
    }

    #[inline(never)]
    unsafe fn copy_cells<T: Element>(to: Memory, start: usize, from: Memory, len: usize, _: Option<Mask<Self>>) {
        let copy = |at: Value<Self, u64>| {
            let value = tracer::define::<T::Compute>(Expr::Load(from, vec![at.0]));
            tracer::push(Instr::Store(to, vec![(at + Value::of(start as u64)).0], value.0));
            at + Value::splat(1)
        };
        if len <= MOST_UNROLLED {
            return (0..len as u64).for_each(|at| _ = copy(Value::splat(at)));
        }
        Self::repeat(Value::splat(0u64), |at| Self::compare(Compare::Lt, at, Value::of(len as u64)), |_, at| copy(at));
    }
}
