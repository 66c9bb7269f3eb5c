//! Variables and arrays with derivatives.

use std::any::TypeId;

use super::{DIRECTIONS, Dual, Jet, Slope, each_direction};
use crate::Element;
use crate::ir::Access;
use crate::lanes::{Compute, Executor, Mask, Real, Scope, Value};
use crate::subset::{CellOf, KernelFunction, Lanes, Machine, Mark, MemoryOf, Val, apart};

/// A local array of floats is several of the executor `E`, with consecutive numbers: its values, and then its derivatives
/// in each direction. Any other array has no derivatives.
#[derive(Clone, Copy)]
pub enum Planes<M> {
    Given(M),
    Local { cells: *mut u8, len: usize, number: u32 },
}

/// Where the number of an array of parameters says in which pass it is, counting from 1.
const PASS_SHIFT: u32 = 24;

/// The number of an array whose elements in this pass each have the derivative 1 in a direction of their own.
pub(super) const fn of_parameters(number: u32, pass: usize) -> u32 {
    number | (pass as u32 + 1) << PASS_SHIFT
}

#[inline(always)]
fn plane<E: Executor, T: Element>(memory: Planes<MemoryOf<E>>, at: usize) -> MemoryOf<E> {
    match memory {
        Planes::Given(memory) => memory,
        Planes::Local { cells, len, number } => {
            let cells = cells.wrapping_add(at * len * size_of::<CellOf<E, T>>());
            E::Machine::local::<T>(cells, len, number % (1 << PASS_SHIFT) + at as u32)
        }
    }
}

#[inline(always)]
fn has_tangents<T: Element, M>(memory: Planes<M>) -> bool {
    T::DTYPE.is_float() && matches!(memory, Planes::Local { .. })
}

#[inline(always)]
fn indices<E: Executor, const R: usize>(index: [Val<Dual<E>, u64>; R]) -> [Val<E, u64>; R] {
    let mut plain = [index[0].with(index[0].lanes.0.value); R];
    for axis in 1..R {
        plain[axis] = index[axis].with(index[axis].lanes.0.value);
    }
    plain
}

/// An element, given a way to load from each plane.
#[inline(always)]
fn element<E: Executor, T: Element>(
    memory: Planes<MemoryOf<E>>,
    index: Val<Dual<E>, u64>,
    mut load: impl FnMut(usize) -> Val<E, T>,
) -> Val<Dual<E>, T> {
    let mut element = load(0).lift();
    match (memory, index.lanes.0.literal) {
        _ if !has_tangents::<T, _>(memory) => {}
        (Planes::Local { number, .. }, Some(literal)) if number >> PASS_SHIFT != 0 => each_direction!(at => {
            if usize::from(literal) + DIRECTIONS == (number >> PASS_SHIFT) as usize * DIRECTIONS + at {
                element.lanes.0.set_tangent(at, Value::of(1));
            }
        }),
        _ => each_direction!(at => { element.lanes.0.set_tangent(at, load(at + 1).lanes) }),
    }
    element
}

/// Gives `store` the part of a value for each plane.
#[inline(always)]
fn each_part<E: Executor, T: Element>(
    memory: Planes<MemoryOf<E>>,
    value: Val<Dual<E>, T>,
    mut store: impl FnMut(usize, Val<E, T>),
) {
    store(0, Val::exact(value.lanes.0.value));
    if has_tangents::<T, _>(memory) {
        each_direction!(at => { store(at + 1, Val::exact(value.lanes.0.tangent_or_zero(at))) });
    }
}

/// Runs `body` in the same lanes of `E`.
#[inline(always)]
fn without_tangents<E: Executor, R>(scope: &mut Scope<Dual<E>>, body: impl FnOnce(&mut Scope<E>) -> R) -> R {
    let mut inner = scope.with(scope.active.0.value);
    let result = body(&mut inner);
    *scope = inner.with(scope.active);
    result
}

impl<E: Executor> Machine<Self> for Dual<E> {
    const LANES: usize = E::Machine::LANES;
    const TRACES: bool = E::Machine::TRACES;
    type Memory = Planes<MemoryOf<E>>;
    type Cell<T: Element> = (CellOf<E, T>, <T::Compute as Compute>::IfFloat<[CellOf<E, T>; DIRECTIONS]>);
    type Primal = E;

    #[inline(always)]
    fn primal<T: Compute>(value: Value<Self, T>) -> Value<E, T> {
        value.0.value
    }

    #[inline(always)]
    fn from_primal<T: Compute>(value: Value<E, T>) -> Value<Self, T> {
        value.lift()
    }

    #[inline(always)]
    fn chain<T: Real>(
        result: Value<Self, T>,
        operand: Value<Self, T>,
        slope: impl FnOnce() -> Slope<E, T>,
    ) -> Value<Self, T> {
        Value(result.0.depending_on(&operand.0, slope))
    }

    #[inline(always)]
    fn any(mask: Mask<Self>) -> bool {
        E::Machine::any(mask.0.value)
    }

    #[inline(always)]
    fn copy<T: Compute>(value: Value<Self, T>) -> Value<Self, T> {
        Value(value.0.map(E::Machine::copy::<T>))
    }

    #[inline(always)]
    fn variable<T: Compute>(Value(value): Value<Self, T>) -> Value<Self, T> {
        let mut variable = Jet::constant(value.value);
        if Jet::<E, T>::IS_FLOAT {
            each_direction!(at => { variable.set_tangent(at, E::Machine::copy(value.tangent_or_zero(at))) });
        }
        Value(variable)
    }

    #[inline(always)]
    fn assign<T: Compute, const MASKED: bool>(target: &mut Value<Self, T>, value: Value<Self, T>, active: Mask<Self>) {
        let (target, value, active) = (&mut target.0, value.0, active.0.value);
        target.literal = None;
        E::Machine::assign::<T, MASKED>(&mut target.value, value.value, active);
        if Jet::<E, T>::IS_FLOAT {
            each_direction!(at => {
                let mut tangent = target.tangent(at).expect("a variable has every direction");
                E::Machine::assign::<T, MASKED>(&mut tangent, value.tangent_or_zero(at), active);
                target.set_tangent(at, tangent);
            });
        }
    }

    #[inline(always)]
    fn mark(mark: Mark<Self>) -> u32 {
        E::Machine::mark(match mark {
            Mark::If(condition) => Mark::If(condition.0.value),
            Mark::Else => Mark::Else,
            Mark::EndIf => Mark::EndIf,
            Mark::Block => Mark::Block,
            Mark::Loop => Mark::Loop,
            Mark::Leave(region) => Mark::Leave(region),
            Mark::EndBlock => Mark::EndBlock,
        })
    }

    /// After a call, which derivatives are there is known only at run time. One lane accepts that, since a special
    /// function with all its calls inlined takes minutes to compile.
    #[inline(always)]
    fn invoke<F: KernelFunction, V: Lanes<Self>>(
        scope: &mut Scope<Self>,
        body: impl FnOnce(&mut Scope<Self>) -> V,
    ) -> V {
        if const { Self::TRACES } {
            crate::ir::tracer::unless_recursive(TypeId::of::<F>(), F::NAME, || body(scope)).unwrap_or_else(V::zero)
        } else if const { Self::LANES == 1 } {
            apart(inlined!(move || body(scope)))
        } else {
            body(scope)
        }
    }

    #[inline(always)]
    unsafe fn declare<T: Element>(cells: *mut u8, len: usize, Value(fill): Value<Self, T::Compute>) -> u32 {
        let (zero, bytes) = (Value::of(0), len * size_of::<CellOf<E, T>>());
        // SAFETY: a float has a cell of `E` in each plane.
        unsafe {
            let number = E::Machine::declare::<T>(cells, len, fill.value);
            if const { T::DTYPE.is_float() } {
                each_direction!(at => {
                    E::Machine::declare::<T>(cells.add((at + 1) * bytes), len, fill.tangent(at).unwrap_or(zero));
                });
            }
            number
        }
    }

    #[inline(always)]
    fn local<T: Element>(cells: *mut u8, len: usize, number: u32) -> Self::Memory {
        Planes::Local { cells, len, number }
    }

    #[inline(always)]
    fn table<T: Element>(entries: &'static [T]) -> Self::Memory {
        Planes::Given(E::Machine::table(entries))
    }

    #[inline(always)]
    fn len(memory: Self::Memory, axis: usize) -> Val<Self, u64> {
        match memory {
            Planes::Given(memory) => E::Machine::len(memory, axis).lift(),
            Planes::Local { len, .. } => Val::<E, u64>::constant(len as u64).lift(),
        }
    }

    #[inline(always)]
    unsafe fn load<T: Element, const R: usize>(
        memory: Self::Memory,
        index: [Val<Self, u64>; R],
        scope: &mut Scope<Self>,
    ) -> Val<Self, T> {
        // SAFETY: as the caller promises, and the memory has that plane.
        let load = inlined!(|at: usize| unsafe {
            let (memory, index) = (plane::<E, T>(memory, at), indices(index));
            without_tangents(scope, inlined!(|scope| E::Machine::load::<T, R>(memory, index, scope)))
        });
        element(memory, index[0], load)
    }

    #[inline(always)]
    unsafe fn cell<T: Element>(memory: Self::Memory, at: Val<Self, u64>) -> Val<Self, T> {
        // SAFETY: as the caller promises, and the memory has that plane.
        element(memory, at, inlined!(|part| unsafe { E::Machine::cell(plane::<E, T>(memory, part), indices([at])[0]) }))
    }

    #[inline(always)]
    unsafe fn set_cell<T: Element>(
        memory: Self::Memory,
        at: Val<Self, u64>,
        value: Val<Self, T>,
        lanes: Option<Mask<Self>>,
    ) {
        let (at, lanes) = (indices([at])[0], lanes.map(inlined!(|lanes| lanes.0.value)));
        // SAFETY: as the caller promises, and the memory has that plane.
        let store = inlined!(|number: usize, part: Val<E, T>| unsafe {
            let memory = plane::<E, T>(memory, number);
            E::Machine::set_cell(memory, at, part, lanes);
        });
        each_part(memory, value, store);
    }

    #[inline(always)]
    unsafe fn store<T: Element, const R: usize>(
        memory: Self::Memory,
        access: Access,
        index: [Val<Self, u64>; R],
        value: Val<Self, T>,
        scope: &mut Scope<Self>,
    ) {
        let store = inlined!(|at: usize, part: Val<E, T>| {
            let (memory, index) = (plane::<E, T>(memory, at), indices(index));
            // SAFETY: as the caller promises, and the memory has that plane.
            without_tangents(scope, inlined!(|scope| unsafe { E::Machine::store(memory, access, index, part, scope) }));
        });
        each_part(memory, value, store);
    }

    #[inline(always)]
    unsafe fn copy_cells<T: Element>(
        to: Self::Memory,
        start: usize,
        from: Self::Memory,
        len: usize,
        active: Option<Mask<Self>>,
    ) {
        let active = active.map(inlined!(|active| active.0.value));
        // SAFETY: as the caller promises, and both are local arrays with that plane.
        let copy = inlined!(|at: usize| unsafe {
            E::Machine::copy_cells::<T>(plane::<E, T>(to, at), start, plane::<E, T>(from, at), len, active);
        });
        copy(0);
        if const { T::DTYPE.is_float() } {
            each_direction!(at => { copy(at + 1) });
        }
    }
}
