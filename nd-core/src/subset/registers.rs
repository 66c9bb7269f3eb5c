//! The [`Machine`] of the executors whose lanes are in the CPU's registers.

use std::mem::MaybeUninit;

use super::line::Line;
use super::machine::Mark;
use super::{KernelFunction, Lanes, Machine, Val};
use crate::ir::{Access, Memory};
use crate::kernel::{MapKernel, Region, store_element};
use crate::lanes::{Compute, Mask, Scope, Value, Vector};
use crate::{Element, Fault};

pub enum Registers {}

/// A region whose first item is in lane 0.
#[derive(Clone, Copy)]
pub struct Reach {
    pub(super) region: Region,
    /// Whether each lane has a memory, active or not.
    pub(super) is_whole: bool,
}

/// The elements of all lanes, in memory.
pub(super) type Spilled<T> = MaybeUninit<[T; MapKernel::MOST_LANES]>;

#[inline(always)]
pub(super) fn spill<E: Vector, T: Compute>(value: Value<E, T>) -> Spilled<T> {
    let mut lanes = Spilled::<T>::uninit();
    // SAFETY: there is room for all lanes.
    unsafe { E::store(lanes.as_mut_ptr().cast(), value) };
    lanes
}

/// # Safety
/// That lane has been written.
#[inline(always)]
unsafe fn lane<T: Copy>(lanes: &Spilled<T>, at: usize) -> T {
    // SAFETY: as the caller promises.
    unsafe { lanes.as_ptr().cast::<T>().add(at).read() }
}

#[inline(always)]
const fn is_half<T: Element>() -> bool {
    size_of::<T>() != size_of::<T::Compute>()
}

/// The bytes from one element of a local array to the next. A cell has at least 4 for each lane.
#[inline(always)]
const fn cell_bytes<E: Vector, T: Element>() -> usize {
    E::LANES * if size_of::<T>() == 8 { 8 } else { 4 }
}

/// Makes a function of its own, which the compiler inlines if that pays. Vectors get one from their instruction set.
#[inline(always)]
pub(crate) fn apart<R, C: FnOnce() -> R>(call: C) -> R {
    // Without the pointer, rustc would inline it before its size is known.
    let function: fn(C) -> R = |call| call();
    function(call)
}

#[cold]
#[inline(never)]
fn seldom<R>(call: impl FnOnce() -> R) -> R {
    call()
}

/// What is to be stored over `old`.
#[inline(always)]
fn blend<E: Vector, T: Compute>(active: Mask<E>, new: Value<E, T>, old: Value<E, T>) -> Value<E, T> {
    active.select(new, E::settled(old))
}

/// The cell of a local array at an index that all lanes share.
#[inline(always)]
fn cell_at<E: Vector, T: Element>(memory: Reach, at: Val<E, u64>) -> *mut u8 {
    memory.region.start.wrapping_add(at.uniform().unwrap_or(0) as usize * cell_bytes::<E, T>())
}

impl Reach {
    #[inline(always)]
    fn of_one_axis(start: *mut u8, item_stride: usize, len: usize, stride: usize) -> Self {
        let mut axes = [(0, 0); Memory::MAX_RANK];
        axes[0] = (len, stride as isize);
        Self { region: Region { start, item_stride: item_stride as isize, axes }, is_whole: true }
    }

    /// Where lane 0's element is and how far apart the lanes' are, if they are known to be in range and evenly spaced.
    #[inline(always)]
    fn evenly<E: Vector, const R: usize>(&self, index: &[Val<E, u64>; R]) -> Option<(*mut u8, isize)> {
        let (mut place, mut step, mut axis) = (self.region.start, self.region.item_stride, 0);
        while axis < R {
            let line = if const { E::LANES == 1 } {
                // SAFETY: the one lane has just been written.
                Line::flat(unsafe { lane(&spill(index[axis].lanes), 0) })
            } else {
                index[axis].line
            }?;
            let (len, stride) = self.region.axes[axis];
            if line.first as u64 >= len as u64 || line.last(E::LANES)? as u64 >= len as u64 {
                return None;
            }
            place = place.wrapping_offset(line.first as isize * stride);
            (step, axis) = (step + line.step as isize * stride, axis + 1);
        }
        self.is_whole.then_some((place, step))
    }
}

/// Calls `access` with each active lane and its element. Returns whether an index was out of range.
#[inline(always)]
fn each_element<E: Vector, const R: usize>(
    region: &Region,
    index: &[Value<E, u64>; R],
    active: Mask<E>,
    mut access: impl FnMut(usize, *mut u8),
) -> bool {
    let (mut spilled, active, mut is_outside) = ([Spilled::uninit(); R], spill(active), false);
    for axis in 0..R {
        spilled[axis] = spill(index[axis]);
    }
    // SAFETY: all lanes have been written.
    for at in (0..E::LANES).filter(|&at| unsafe { lane(&active, at) }) {
        // SAFETY: as above.
        match region.locate(at, spilled.iter().map(|lanes| unsafe { lane(lanes, at) })) {
            Some(place) => access(at, place),
            None => is_outside = true,
        }
    }
    is_outside
}

#[inline(never)]
unsafe fn gather<E: Vector, T: Element, const R: usize>(
    Reach { region, is_whole }: &Reach,
    index: &[Value<E, u64>; R],
    active: Mask<E>,
) -> (Value<E, T::Compute>, bool) {
    // SAFETY: the places are elements of the region, and there is room for all lanes.
    E::enter(inlined!(move || unsafe {
        let mut lanes = spill(Value::<E, T::Compute>::of(0));
        let first = lanes.as_mut_ptr().cast::<T::Compute>();
        let read = inlined!(|at: usize, place: *mut u8| first.add(at).write(place.cast::<T>().read().cast()));
        if !is_whole || region.axes[..R].iter().any(|&(len, _)| len == 0) {
            let is_outside = each_element(region, index, active, read);
            return (E::load(first), is_outside);
        }
        // Each lane has a first element to read in place of one that is out of range, which spares the branches.
        let (mut spilled, mut is_outside) = ([Spilled::uninit(); R], false);
        for axis in 0..R {
            let inside = index[axis].lt(Value::splat(region.axes[axis].0 as u64));
            is_outside |= E::any(active & !inside);
            spilled[axis] = spill(inside.select(index[axis], Value::of(0)));
        }
        for at in 0..E::LANES {
            let offset = (0..R).map(|axis| lane(&spilled[axis], at) as isize * region.axes[axis].1).sum::<isize>();
            read(at, region.start.offset(at as isize * region.item_stride + offset));
        }
        (E::load(first), is_outside)
    }))
}

#[inline(never)]
unsafe fn gather_evenly<E: Vector, T: Element>(place: *const u8, step: isize) -> Value<E, T::Compute> {
    // SAFETY: each lane's element is there, and there is room for all lanes.
    E::enter(inlined!(move || unsafe {
        let mut lanes = Spilled::<T::Compute>::uninit();
        let first = lanes.as_mut_ptr().cast::<T::Compute>();
        for at in 0..E::LANES {
            first.add(at).write(place.offset(at as isize * step).cast::<T>().read().cast());
        }
        E::load(first)
    }))
}

#[inline(never)]
unsafe fn scatter<E: Vector, T: Element, const R: usize>(
    region: &Region,
    access: Access,
    index: &[Value<E, u64>; R],
    value: Value<E, T::Compute>,
    active: Mask<E>,
) -> bool {
    // SAFETY: the places are elements of the region, which allows that access.
    E::enter(inlined!(move || unsafe {
        let values = spill(value);
        each_element(
            region,
            index,
            active,
            inlined!(|at, place| store_element::<T>(access, place.cast(), lane(&values, at).cast())),
        )
    }))
}

#[inline(always)]
fn lanes_of<E: Vector, const R: usize>(index: &[Val<E, u64>; R]) -> [Value<E, u64>; R] {
    let mut lanes = [index[0].lanes; R];
    for axis in 1..R {
        lanes[axis] = index[axis].lanes;
    }
    lanes
}

impl<E: Vector> Machine<E> for Registers {
    const LANES: usize = E::LANES;
    const TRACES: bool = false;
    type Memory = Reach;
    type Cell<T: Element> = <T::Compute as Compute>::Pick<Value<E, u32>, Value<E, u32>, Value<E, u64>>;
    type Primal = E;

    #[inline(always)]
    fn primal<T: Compute>(value: Value<E, T>) -> Value<E, T> {
        value
    }

    #[inline(always)]
    fn from_primal<T: Compute>(value: Value<E, T>) -> Value<E, T> {
        value
    }

    #[inline(always)]
    fn any(mask: Mask<E>) -> bool {
        E::any(mask)
    }

    #[inline(always)]
    fn copy<T: Compute>(value: Value<E, T>) -> Value<E, T> {
        value
    }

    #[inline(always)]
    fn assign<T: Compute, const MASKED: bool>(target: &mut Value<E, T>, value: Value<E, T>, active: Mask<E>) {
        *target = if MASKED { blend(active, value, *target) } else { value };
    }

    #[inline(always)]
    fn mark(_: Mark<E>) -> u32 {
        0
    }

    #[inline(always)]
    fn invoke<F: KernelFunction, V: Lanes<E>>(scope: &mut Scope<E>, body: impl FnOnce(&mut Scope<E>) -> V) -> V {
        // A call on plain values is not traced first, so functions that call each other must end as they do in Rust.
        if E::LANES == 1 && !E::any(scope.active) {
            return V::zero();
        }
        let call = inlined!(move || E::enter(inlined!(move || body(scope))));
        if const { F::IS_RARE } {
            seldom(call)
        } else if const { E::LANES == 1 } {
            apart(call)
        } else {
            call()
        }
    }

    #[inline(always)]
    unsafe fn declare<T: Element>(cells: *mut u8, len: usize, fill: Value<E, T::Compute>) -> u32 {
        for at in 0..len {
            // SAFETY: the cell is one of the array's, and has room for all lanes.
            unsafe {
                let cell = cells.add(at * cell_bytes::<E, T>());
                if const { is_half::<T>() } {
                    (0..E::LANES).for_each(|at| cell.cast::<T>().add(at).write(lane(&spill(fill), at).cast()));
                } else {
                    E::store(cell.cast(), fill);
                }
            }
        }
        0
    }

    #[inline(always)]
    fn local<T: Element>(cells: *mut u8, len: usize, _: u32) -> Reach {
        Reach::of_one_axis(cells, size_of::<T>(), len, cell_bytes::<E, T>())
    }

    #[inline(always)]
    fn table<T: Element>(entries: &'static [T]) -> Reach {
        Reach::of_one_axis(entries.as_ptr().cast_mut().cast(), 0, entries.len(), size_of::<T>())
    }

    #[inline(always)]
    fn len(memory: Reach, axis: usize) -> Val<E, u64> {
        Val::constant(memory.region.axes[axis].0 as u64)
    }

    #[inline(always)]
    unsafe fn load<T: Element, const R: usize>(
        memory: Reach,
        index: [Val<E, u64>; R],
        scope: &mut Scope<E>,
    ) -> Val<E, T> {
        // SAFETY: only elements that are in range are read.
        Val::exact::<T::Compute>(unsafe {
            match memory.evenly(&index) {
                Some((place, step)) if step == 0 || E::LANES == 1 => return Val::constant(place.cast::<T>().read()),
                Some((place, step)) if step == size_of::<T>() as isize && !is_half::<T>() => E::load(place.cast()),
                Some((place, step)) => gather_evenly::<E, T>(place, step),
                None => {
                    let (lanes, is_outside) = gather::<E, T, R>(&{ memory }, &lanes_of(&index), scope.active);
                    scope.note(is_outside, Fault::IndexOutOfRange);
                    lanes
                }
            }
        })
    }

    #[inline(always)]
    unsafe fn store<T: Element, const R: usize>(
        memory: Reach,
        access: Access,
        index: [Val<E, u64>; R],
        value: Val<E, T>,
        scope: &mut Scope<E>,
    ) {
        // SAFETY: only elements that are in range are written. Each lane owns its own, and so may write back what it read.
        unsafe {
            match memory.evenly(&index) {
                Some((place, step))
                    if access == Access::Write
                        && !is_half::<T>()
                        && (step == size_of::<T>() as isize || E::LANES == 1) =>
                {
                    E::store(place.cast(), blend(scope.active, value.lanes, E::load(place.cast())));
                }
                _ => {
                    let is_outside =
                        scatter::<E, T, R>(&{ memory.region }, access, &lanes_of(&index), value.lanes, scope.active);
                    scope.note(is_outside, Fault::IndexOutOfRange);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn cell<T: Element>(memory: Reach, at: Val<E, u64>) -> Val<E, T> {
        let cell = cell_at::<E, T>(memory, at);
        // SAFETY: the cell has an element for each lane.
        Val::exact::<T::Compute>(unsafe {
            if const { is_half::<T>() } {
                gather_evenly::<E, T>(cell, size_of::<T>() as isize)
            } else {
                E::load(cell.cast())
            }
        })
    }

    #[inline(always)]
    unsafe fn set_cell<T: Element>(memory: Reach, at: Val<E, u64>, value: Val<E, T>, lanes: Option<Mask<E>>) {
        // SAFETY: the cell is one of the array's.
        unsafe {
            let old = inlined!(|| Self::cell::<T>(memory, at).lanes);
            let value = if let Some(lanes) = lanes { blend(lanes, value.lanes, old()) } else { value.lanes };
            <Self as Machine<E>>::declare::<T>(cell_at::<E, T>(memory, at), 1, value);
        }
    }

    #[inline(always)]
    fn settled<T: Compute>(value: Value<E, T>) -> Value<E, T> {
        E::settled(value)
    }

    #[inline(always)]
    unsafe fn copy_cells<T: Element>(to: Reach, start: usize, from: Reach, len: usize, active: Option<Mask<E>>) {
        let cell = cell_bytes::<E, T>();
        let (to, from) = (to.region.start.wrapping_add(start * cell), from.region.start);
        // SAFETY: as the caller promises. The halves are moved as integers of their size.
        unsafe {
            let Some(active) = active else { return to.copy_from_nonoverlapping(from, len * cell) };
            for at in 0..len {
                let (to, from) = (to.add(at * cell), from.add(at * cell));
                if const { is_half::<T>() } {
                    E::store::<u16>(to.cast(), active.select(E::load(from.cast()), E::load(to.cast())));
                } else {
                    E::store::<T::Compute>(to.cast(), blend(active, E::load(from.cast()), E::load(to.cast())));
                }
            }
        }
    }
}
