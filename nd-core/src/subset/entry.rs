//! The three ways into a kernel function: its trace, its loops over a tile, and a call on plain values.

use std::any::TypeId;
use std::sync::{LazyLock, PoisonError, RwLock};

use foldhash::HashMap;

use super::function::Launchable;
use super::indexed::MemoryOf;
use super::line::Line;
use super::registers::Reach;
use super::{Data, Feed, KernelFunction, Position, Sink, Val, stack};
use crate::ir::tracer::{self, Tracer};
use crate::ir::{Access, Function, Memory, Program, Var};
use crate::kernel::{Column, NativeLoop, NativeLoops, Places, Region, Strip, Tile};
use crate::lanes::{OneLane, Scope, Target, Value, Vector, lane_numbers, per_isa};
use crate::{DType, Element, Faults, Kernel, Result, bail};

/// Runs a kernel function on plain values. A fault is a panic, as it is in plain Rust.
///
/// One that takes a function holds copies of it, with derivatives, which unoptimised can take megabytes of stack.
#[inline]
#[track_caller]
pub fn plain<R: Send>(name: &str, takes_function: bool, body: impl FnOnce(&mut Scope<OneLane>) -> R + Send) -> R {
    let mut scope = Scope::all();
    let result =
        if stack::IS_DEBUG && takes_function { stack::with_room(|| body(&mut scope)) } else { body(&mut scope) };
    crate::error::or_panic(scope.faults().into_result().map_err(|error| error.during(name)));
    result
}

/// The kernel of `F`, whose first parameter is a position in a grid unless `P` is `()`. It is traced once.
pub(super) fn kernel_of<F: KernelFunction<Parameters: Launchable>, P: Position>() -> Result<Kernel> {
    cached(
        TypeId::of::<(F, P)>(),
        F::NAME,
        trace::<F>,
        per_isa!(X => NativeLoop { run: entry::<F, P, X>, lanes: lanes::<F, X>(), positions: P::RANK }),
        per_isa!(X => roomy_entry::<F, P, X> as unsafe fn(&Strip<'_>) -> Faults),
    )
}

fn cached(
    id: TypeId,
    name: &'static str,
    trace: Trace,
    loops: NativeLoops,
    roomy: [unsafe fn(&Strip<'_>) -> Faults; 4],
) -> Result<Kernel> {
    static KERNELS: LazyLock<RwLock<HashMap<TypeId, Kernel>>> = LazyLock::new(RwLock::default);
    if let Some(kernel) = KERNELS.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
        return Ok(kernel.clone());
    }
    let program = program_of(name, trace, &[])?;
    let loops = if stack::needs_room(&program) {
        std::array::from_fn(|isa| NativeLoop { run: roomy[isa], ..loops[isa] })
    } else {
        loops
    };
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
    /// Those of the inputs and of the results.
    places: [Places<'t>; 2],
    first: usize,
    count: usize,
    /// How many inputs are a position in a grid.
    positions: usize,
    inputs: usize,
    memories: usize,
    outputs: usize,
}

impl<E: Vector> Feed<E> for Cursor<'_> {
    #[inline(always)]
    fn value<T: Element>(&mut self) -> Val<E, T> {
        let at = self.inputs;
        self.inputs += 1;
        // SAFETY: the strip has each of the function's inputs.
        let (column, place) = (unsafe { *self.tile.inputs.get_unchecked(at) }, self.places[0].get(at));
        let is_word = const { matches!(T::DTYPE, DType::U64) };
        let line = match column {
            Column::Counting(start) if is_word => Some(Line { first: (start + self.first as u64) as i64, step: 1 }),
            Column::Same(bits) => Line::flat(T::Compute::from_word(bits)),
            _ => None,
        };
        if is_word && at < self.positions {
            let line = line.expect("no position is in memory");
            let steps = lane_numbers::<E>() & Value::splat(-line.step);
            return Val { line: Some(line), ..Val::exact(steps + Value::splat(line.first)) };
        }
        // SAFETY: the place has a vector there.
        Val { line, ..Val::exact(unsafe { E::load::<T::Compute>(place.at(self.first)) }) }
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
        // SAFETY: the strip has each of the function's results, with room for a vector there.
        unsafe { E::store(self.places[1].get(self.outputs).at(self.first), value.lanes) };
        self.outputs += 1;
    }
}

/// Calls a function whose last generic argument is the lanes of the kernel function `$F` on the target `$X`.
///
/// Several registers of the widest float are worked on at once, which hides their latency. Arrays have a copy for each
/// lane, so a function that may have those gets fewer of the widest registers.
macro_rules! with_lanes {
    ($F:ident, $X:ident, $function:ident::<$($generic:ident,)* _>($($argument:expr)?)) => {
        if const { $F::Parameters::IS_WIDE || $F::Output::IS_WIDE } {
            if const { $F::IS_SCALAR || $X::Lanes::<f32, 1>::LANES < 16 } {
                $function::<$($generic,)* $X::Lanes<f64, 2>>($($argument)?)
            } else {
                $function::<$($generic,)* $X::Lanes<f64, 1>>($($argument)?)
            }
        } else if const { $F::IS_SCALAR || $X::Lanes::<f32, 1>::LANES < 16 } {
            $function::<$($generic,)* $X::Lanes<f32, 4>>($($argument)?)
        } else {
            $function::<$($generic,)* $X::Lanes<f32, 2>>($($argument)?)
        }
    };
}

fn lanes<F: KernelFunction<Parameters: Launchable>, X: Target>() -> usize {
    const fn of<E: Vector>() -> usize {
        E::LANES
    }
    with_lanes!(F, X, of::<_>())
}

unsafe fn entry<F: KernelFunction<Parameters: Launchable>, P: Position, X: Target>(strip: &Strip<'_>) -> Faults {
    // SAFETY: see `NativeLoop::run_on`.
    X::enter(inlined!(move || unsafe { with_lanes!(F, X, sweep::<F, P, _>(*strip)) }))
}

unsafe fn roomy_entry<F: KernelFunction<Parameters: Launchable>, P: Position, X: Target>(strip: &Strip<'_>) -> Faults {
    // SAFETY: see `NativeLoop::run_on`.
    unsafe { stack::run_with_room(entry::<F, P, X>, strip) }
}

#[inline(always)]
unsafe fn sweep<F: KernelFunction<Parameters: Launchable>, P: Position, E: Vector>(strip: Strip<'_>) -> Faults {
    let (mut scope, tile) = (Scope::<E>::all(), strip.tile);
    for row in 0..strip.rows {
        let places = [Places::new(strip.inputs, row), Places::new(strip.outputs, row)];
        let (mut first, mut next) = (strip.first, strip.second(&places[1], E::LANES));
        loop {
            let count = E::LANES.min(tile.len - first);
            scope.active = lane_numbers::<E>().cast::<i32>().lt(Value::splat(count as i32));
            let cursor =
                &mut Cursor { tile, places, first, count, positions: P::RANK, inputs: 0, memories: 0, outputs: 0 };
            // SAFETY: the tile has the memories of the function's program.
            let arguments = unsafe { F::Parameters::take(cursor) };
            F::Output::give(F::apply::<E>(arguments, &mut scope), cursor);
            if first + E::LANES >= tile.len {
                break;
            }
            (first, next) = (next.min(strip.last), next + E::LANES);
        }
    }
    scope.faults()
}
