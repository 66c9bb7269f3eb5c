//! The three ways into a kernel function: its trace, its loops over a tile, and a call on plain values.

use std::any::TypeId;
use std::sync::{LazyLock, PoisonError, RwLock};

use foldhash::HashMap;

use super::function::Launchable;
use super::indexed::MemoryOf;
use super::line::Line;
use super::registers::{Reach, Spilled, spill};
use super::{Data, Feed, KernelFunction, Position, Sink, Val, stack};
use crate::ir::tracer::{self, Tracer};
use crate::ir::{Access, Function, Memory, Program, Var};
use crate::kernel::{Column, NativeLoops, Region, Tile};
use crate::lanes::{Compute, OneLane, Scope, Target, Value, Vector, lane_numbers, per_isa};
use crate::{DType, Element, Faults, Kernel, Result, bail};

/// Runs a kernel function on plain values. A fault is a panic, as it is in plain Rust.
#[inline]
#[track_caller]
pub fn plain<R>(name: &str, body: impl FnOnce(&mut Scope<OneLane>) -> R) -> R {
    let mut scope = Scope::all();
    let result = body(&mut scope);
    crate::error::or_panic(scope.faults().into_result().map_err(|error| error.during(name)));
    result
}

/// The kernel of `F`, whose first parameter is a position in a grid unless `P` is `()`. It is traced once.
pub(super) fn kernel_of<F: KernelFunction<Parameters: Launchable>, P: Position>() -> Result<Kernel> {
    cached(
        TypeId::of::<(F, P)>(),
        F::NAME,
        trace::<F>,
        per_isa!(X => entry::<F, P, X> as unsafe fn(&Tile<'_>) -> Faults),
        per_isa!(X => roomy_entry::<F, P, X> as unsafe fn(&Tile<'_>) -> Faults),
    )
}

fn cached(
    id: TypeId,
    name: &'static str,
    trace: Trace,
    loops: NativeLoops,
    roomy_loops: NativeLoops,
) -> Result<Kernel> {
    static KERNELS: LazyLock<RwLock<HashMap<TypeId, Kernel>>> = LazyLock::new(RwLock::default);
    if let Some(kernel) = KERNELS.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
        return Ok(kernel.clone());
    }
    let program = program_of(name, trace, &[])?;
    let loops = if stack::needs_room(&program) { roomy_loops } else { loops };
    let kernel = Kernel::of(name, program, Some(loops));
    Ok(KERNELS.write().unwrap_or_else(PoisonError::into_inner).entry(id).or_insert(kernel).clone())
}

/// Records a kernel function, given the programs that it is linked with.
type Trace = fn(&[Program]) -> Result<Program>;

pub(super) fn program_of(name: &str, trace: Trace, linked: &[Program]) -> Result<Program> {
    // Only the trace can tell how large the function's arrays are, and it holds them too.
    let traced = stack::with_room(|| trace(linked)).map(Program::tidied);
    traced.and_then(|program| program.validate().map(|()| program)).map_err(|error| error.during(name))
}

/// Declares the parameters and results of the entry point.
struct Signature<'f> {
    main: &'f mut Function,
    dtypes: &'f mut [Vec<DType>; 2],
}

impl Feed<Tracer> for Signature<'_> {
    fn value<T: Element>(&mut self) -> Val<Tracer, T> {
        let var = Var { id: tracer::next_id(), dtype: T::DTYPE.compute() };
        self.main.inputs.push(var);
        self.dtypes[0].push(T::DTYPE);
        Val::exact(Value::<Tracer, T::Compute>(var))
    }

    fn memory(&mut self, dtype: DType, rank: usize, access: Access) -> Memory {
        let memory = Memory { id: tracer::next_id(), dtype, rank: rank as u8, access };
        self.main.memories.push(memory);
        memory
    }
}

impl Sink<Tracer> for Signature<'_> {
    fn put<T: Element>(&mut self, value: Val<Tracer, T>) {
        self.main.results.push(value.lanes.0);
        self.dtypes[1].push(T::DTYPE);
    }
}

pub(super) fn trace<F: KernelFunction<Parameters: Launchable>>(linked: &[Program]) -> Result<Program> {
    let (mut dtypes, mut recursive) = (Default::default(), None);
    let program = tracer::record(|main| {
        tracer::link(linked);
        let signature = &mut Signature { main, dtypes: &mut dtypes };
        // SAFETY: the tracer's memories are only names.
        let arguments = unsafe { F::Parameters::take(signature) };
        F::Output::give(F::apply(arguments, &mut Scope::all()), signature);
        recursive = tracer::recursive_function();
    });
    if let Some(name) = recursive {
        bail!(Argument, "the kernel function {name} calls itself by way of another: use a loop");
    }
    let [input_dtypes, output_dtypes] = dtypes;
    Ok(Program { input_dtypes, output_dtypes, ..program })
}

/// One vector of a tile's items. The counters are constants once everything is inlined.
struct Cursor<'t> {
    tile: Tile<'t>,
    first: usize,
    count: usize,
    /// How many inputs are a position in a grid.
    positions: usize,
    inputs: usize,
    memories: usize,
    outputs: usize,
}

#[inline(never)]
unsafe fn load_some<E: Vector, T: Compute>(from: *const T, count: usize) -> Value<E, T> {
    let mut lanes = Spilled::<T>::zeroed();
    // SAFETY: the caller provides `count` elements, and zero is a value of every type.
    unsafe {
        lanes.as_mut_ptr().cast::<T>().copy_from_nonoverlapping(from, count);
        E::load(lanes.as_ptr().cast())
    }
}

#[inline(never)]
unsafe fn store_some<E: Vector, T: Compute>(to: *mut T, value: Value<E, T>, count: usize) {
    // SAFETY: the caller provides room for `count` elements.
    unsafe { to.copy_from_nonoverlapping(spill(value).as_ptr().cast(), count) }
}

impl<E: Vector> Feed<E> for Cursor<'_> {
    #[inline(always)]
    fn value<T: Element>(&mut self) -> Val<E, T> {
        let (column, is_position) = (self.tile.inputs[self.inputs], self.inputs < self.positions);
        self.inputs += 1;
        let line = match column {
            Column::Counting(start) if const { matches!(T::DTYPE, DType::U64) } => {
                Line { first: (start + self.first as u64) as i64, step: 1 }
            }
            Column::Same(bits) if is_position => Line { first: bits as i64, step: 0 },
            Column::Same(bits) => {
                let value = T::Compute::from_word(bits);
                return Val { lanes: Value::splat(value), line: Line::flat(value) };
            }
            Column::Each(start) if !is_position => {
                let from = start.cast::<T::Compute>().wrapping_add(self.first);
                // SAFETY: the column has these items.
                return Val::exact(unsafe {
                    if self.count == E::LANES { E::load(from) } else { load_some::<E, _>(from, self.count) }
                });
            }
            _ => unreachable!("only a position counts, and none is in memory"),
        };
        let steps = lane_numbers::<E>() & Value::splat(-line.step);
        Val { line: Some(line), ..Val::exact(steps + Value::splat(line.first)) }
    }

    #[inline(always)]
    fn memory(&mut self, _: DType, _: usize, _: Access) -> MemoryOf<E> {
        let region = self.tile.regions[self.memories];
        self.memories += 1;
        let start = region.start.wrapping_offset(self.first as isize * region.item_stride);
        Reach { region: Region { start, ..region }, is_whole: self.count == E::LANES || region.item_stride == 0 }
    }
}

impl<E: Vector> Sink<E> for Cursor<'_> {
    #[inline(always)]
    fn put<T: Element>(&mut self, value: Val<E, T>) {
        let to = self.tile.outputs[self.outputs].cast::<T::Compute>().wrapping_add(self.first);
        self.outputs += 1;
        // SAFETY: the output has room for these items.
        unsafe {
            if self.count == E::LANES { E::store(to, value.lanes) } else { store_some(to, value.lanes, self.count) }
        }
    }
}

/// Several registers of the widest float are worked on at once, which hides their latency. Arrays have a copy for each
/// lane, so a function that may have those gets fewer of the widest registers.
unsafe fn entry<F: KernelFunction<Parameters: Launchable>, P: Position, X: Target>(tile: &Tile<'_>) -> Faults {
    // SAFETY: see `Kernel::run`.
    X::enter(inlined!(move || unsafe {
        if const { F::Parameters::IS_WIDE || F::Output::IS_WIDE } {
            if const { F::IS_SCALAR || X::Lanes::<f32, 1>::LANES < 16 } {
                sweep::<F, P, X::Lanes<f64, 2>>(*tile)
            } else {
                sweep::<F, P, X::Lanes<f64, 1>>(*tile)
            }
        } else if const { F::IS_SCALAR || X::Lanes::<f32, 1>::LANES < 16 } {
            sweep::<F, P, X::Lanes<f32, 4>>(*tile)
        } else {
            sweep::<F, P, X::Lanes<f32, 2>>(*tile)
        }
    }))
}

unsafe fn roomy_entry<F: KernelFunction<Parameters: Launchable>, P: Position, X: Target>(tile: &Tile<'_>) -> Faults {
    // SAFETY: see `Kernel::run`.
    unsafe { stack::run_with_room(entry::<F, P, X>, tile) }
}

#[inline(always)]
unsafe fn sweep<F: KernelFunction<Parameters: Launchable>, P: Position, E: Vector>(tile: Tile<'_>) -> Faults {
    let (mut scope, mut first) = (Scope::<E>::all(), 0);
    while first < tile.len {
        let count = E::LANES.min(tile.len - first);
        scope.active = lane_numbers::<E>().cast::<i32>().lt(Value::splat(count as i32));
        let cursor = &mut Cursor { tile, first, count, positions: P::RANK, inputs: 0, memories: 0, outputs: 0 };
        // SAFETY: the tile has the memories of the function's program.
        let arguments = unsafe { F::Parameters::take(cursor) };
        F::Output::give(F::apply::<E>(arguments, &mut scope), cursor);
        first += E::LANES;
    }
    scope.faults()
}
