//! Reduction kernels.

use std::fmt;

use super::memory::{Columns, Packed, load, local, prefetch_far, store};
use crate::formula::{Fold, Reduction};
use crate::ir::{Program, Tracer, trace};
use crate::lanes::{
    Bundle, Combine, Compute, DTypes, Isa, OneLane, Target, Types, Value, Values, Vector, lane_numbers, per_isa,
};
use crate::ops::Module;
use crate::{DType, Element, Literal};

/// The functions of a reduction as IR. A state and an item are each several values.
#[derive(Clone, Debug)]
pub struct FoldPrograms {
    /// `() → state`
    pub identity: Program,
    /// `(state, item, position: i64) → state`
    pub step: Program,
    /// `(state, four items, first position: i64, stride: i64) → state`
    pub step4: Program,
    /// `(state, state) → state`
    pub merge: Program,
    /// `(state, count: f64, parameter: f64) → result`
    pub finish: Program,
}

/// One input of a [`Sweep`]. Steps are in elements.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    /// The first vector.
    pub start: *const u8,
    /// From one block's first vector to the next block's.
    pub block_step: isize,
    /// From one of a block's vectors to the next.
    pub row_step: isize,
}

/// A pass that folds `rows` contiguous vectors into each of `blocks` blocks of states, lane by lane.
#[derive(Clone, Copy, Debug)]
pub struct Sweep<'a> {
    /// The fold's inputs.
    pub inputs: &'a [Stream],
    /// How many blocks of states there are.
    pub blocks: usize,
    /// How many whole vectors each takes.
    pub rows: usize,
    /// How many more elements follow those. They are read as the end of a vector that starts earlier.
    pub tail: usize,
    /// Whether to start from the identity, ignoring the stored states.
    pub fresh: bool,
    /// Unless it is 0, a block starts with eight parts of that many vectors. They are read at once, which main memory
    /// serves faster than one.
    pub spread: usize,
    /// Whether to take the blocks from four distant parts in turn, for the same reason.
    pub interleave: bool,
    /// How many bytes ahead of its vectors it prefetches, unless that is 0.
    pub ahead: usize,
    /// The position of each block's first element.
    pub position: i64,
    /// What the position gains from one vector to the next.
    pub row_stride: i64,
    /// What it gains from one lane to the next.
    pub lane_stride: i64,
}

impl Stream {
    /// A rectangle whose rows are `pitch` elements apart. They are results if lanes go `along` those, and else items.
    #[inline]
    pub fn new(start: *const u8, pitch: isize, lanes: usize, along: bool) -> Self {
        let (block_step, row_step) = if along { (pitch, lanes as isize) } else { (lanes as isize, pitch) };
        Self { start, block_step, row_step }
    }
}

impl<'a> Sweep<'a> {
    /// The sweep over rectangles of some results and their items, given the first item's position and the step to the
    /// next. Lanes go `along` a result's items, or else across the results.
    #[inline]
    pub fn new(
        inputs: &'a [Stream],
        lanes: usize,
        along: bool,
        (results, items): (usize, usize),
        (position, stride): (i64, i64),
        fresh: bool,
    ) -> Self {
        let (blocks, rows, tail, row_stride, lane_stride) = match along {
            true => (results, items >> lanes.ilog2(), items & (lanes - 1), stride * lanes as i64, stride),
            false => ((results + lanes - 1) >> lanes.ilog2(), items, 0, stride, 0),
        };
        Self {
            inputs,
            blocks,
            rows,
            tail,
            fresh,
            spread: 0,
            interleave: false,
            ahead: 0,
            position,
            row_stride,
            lane_stride,
        }
    }
}

/// A reduction's loops for one instruction set. They work on blocks that hold a state for each lane.
///
/// Each function needs that instruction set, and pointers to as many blocks and elements as it is told of.
#[derive(Clone, Copy, Debug)]
pub struct FoldLoops {
    /// The states in a block.
    pub lanes: usize,
    /// Runs a sweep on the blocks at the pointer.
    pub sweep: unsafe fn(*mut u8, &Sweep<'_>),
    /// Merges that many blocks at the second pointer into those at the first.
    pub merge: unsafe fn(*mut u8, *const u8, usize),
    /// Merges the lanes within each of that many blocks. Block `i` becomes state `i`, packed from the start.
    pub collapse: unsafe fn(*mut u8, usize),
    /// Writes the results of that many blocks at the second pointer to the first, given the count and parameter.
    pub finish: unsafe fn(*mut u8, *const u8, usize, f64, f64),
}

/// A reduction that can be launched.
pub struct ReduceKernel {
    name: &'static str,
    module: Module,
    positional: bool,
    inputs: DTypes,
    state: DTypes,
    output: DType,
    of_nothing: fn(f64) -> Literal,
    trace: fn() -> FoldPrograms,
    loops: [FoldLoops; 4],
}

impl ReduceKernel {
    pub(crate) const fn new<R: Reduction>(module: Module) -> Self {
        Self {
            name: R::NAME,
            module,
            positional: R::Fold::POSITIONAL,
            inputs: <R::Fold as Fold>::Inputs::DTYPES,
            state: <R::Fold as Fold>::State::DTYPES,
            output: R::Output::DTYPE,
            of_nothing: |parameter| {
                R::finish::<OneLane>(R::Fold::identity::<OneLane>(), Value::splat(0.0), Value::splat(parameter))
                    .get()
                    .into()
            },
            trace: programs::<R, R::Fold>,
            loops: per_isa!(X => FoldLoops {
                lanes: <X as Target>::Lanes::<f32, 1>::LANES,
                sweep: sweep::<R::Fold, X>,
                merge: merge::<R::Fold, X>,
                collapse: collapse::<R::Fold, X>,
                finish: finish::<R, X>,
            }),
        }
    }

    /// The reduction's name. With the operands' dtypes it identifies the kernel.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The module that it belongs to.
    pub fn module(&self) -> Module {
        self.module
    }

    /// Whether it uses the items' positions.
    pub fn is_positional(&self) -> bool {
        self.positional
    }

    /// The types in which it takes an item.
    pub fn inputs(&self) -> DTypes {
        self.inputs
    }

    /// The types of its state.
    pub fn state(&self) -> DTypes {
        self.state
    }

    /// The type in which it gives its result.
    pub fn output(&self) -> DType {
        self.output
    }

    /// The result for no items.
    pub(crate) fn of_nothing(&self, parameter: f64) -> Literal {
        (self.of_nothing)(parameter)
    }

    /// The reduction as IR.
    pub fn trace(&self) -> FoldPrograms {
        (self.trace)()
    }

    /// The loops over host memory.
    pub fn loops(&self, isa: Isa) -> &FoldLoops {
        &self.loops[isa as usize]
    }
}

impl fmt::Debug for ReduceKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ReduceKernel({})", self.name)
    }
}

pub(super) fn programs<R: Reduction<Fold = F>, F: Fold>() -> FoldPrograms {
    FoldPrograms {
        identity: trace(|()| F::identity::<Tracer>()),
        step: trace(|(state, item, position)| F::step::<Tracer, 1>(state, [item], position, Value::splat(0))),
        step4: trace(|(state, (a, b, c, d), first, stride)| F::step::<Tracer, 4>(state, [a, b, c, d], first, stride)),
        merge: trace(|(a, b)| F::merge::<Tracer>(a, b)),
        finish: trace(|(state, count, parameter)| R::finish::<Tracer>(state, count, parameter)),
    }
}

/// Defines the entry point `$name::<_, X>`, which runs `$body` with `E` as the executor that suits the fold `$Fold`.
macro_rules! fold_loop {
    ($name:ident<$G:ident: $Bound:ident>($($argument:ident: $Type:ty),*) for $Fold:ty, $body:block) => {
        unsafe fn $name<$G: $Bound, X: Target>($($argument: $Type),*) {
            #[inline(always)]
            unsafe fn on<$G: $Bound, E: Vector>($($argument: $Type),*) {
                // SAFETY: see `FoldLoops`.
                unsafe { $body }
            }
            // SAFETY: see `FoldLoops`.
            X::enter(inlined!(move || unsafe {
                if const { <$Fold as Fold>::Inputs::DTYPES.leads_wide() } {
                    on::<$G, X::Lanes<f64, 1>>($($argument),*)
                } else {
                    on::<$G, X::Lanes<f32, 1>>($($argument),*)
                }
            }))
        }
    };
}

/// Block `index` of the states at `states`.
#[inline(always)]
fn block<F: Fold, E: Vector>(states: *const u8, index: usize) -> Packed {
    Packed(states.cast_mut().wrapping_add(index * E::LANES * const { F::State::DTYPES.bytes() }))
}

#[inline(always)]
fn prefetch_group(first: *const u8, gap: isize) {
    for nth in 0..8 {
        prefetch_far(first.wrapping_offset(nth * gap));
    }
}

fold_loop!(sweep<F: Fold>(states: *mut u8, sweep: &Sweep<'_>) for F, {
    let Sweep { inputs, blocks, rows, tail, fresh, spread, interleave, ahead, position, row_stride, lane_stride } = *sweep;
    let count = const { F::Inputs::DTYPES.count() };
    let starts = local(count, inlined!(|at| inputs[at].start.cast_mut()));
    let steps = local(count, inlined!(|at| (inputs[at].block_step, inputs[at].row_step)));
    let lane = lane_numbers::<E>();
    // A group's first vectors are `advance` apart, and its eight vectors `apart`.
    let (groups, advance, apart) = if spread > 0 { (spread, 1, spread) } else { (rows / 8, 8, 1) };
    // Opaque, or the compiler multiplies anew for each vector.
    let gaps = local(count, inlined!(|at| std::hint::black_box(apart as isize * steps[at].1)));
    let first = Value::splat(position) + lane * Value::splat(lane_stride);
    let stride = Value::splat(apart as i64 * row_stride);
    let back = tail as isize - E::LANES as isize;
    let in_tail = lane.cast::<i32>().ge(Value::<E, i32>::splat(-back as i32));
    for turn in 0..blocks {
        let index = if interleave && turn < blocks & !3 { turn % 4 * (blocks / 4) + turn / 4 } else { turn };
        let item = inlined!(|row: usize, shift: isize| {
            let offset = inlined!(|at: usize| index as isize * steps[at].0 + row as isize * steps[at].1 + shift);
            load::<E, Values<E, F::Inputs>>(Columns::new(&starts, 0, offset))
        });
        let position = inlined!(|row: usize, shift: isize| {
            first + Value::splat(row as i64 * row_stride + shift as i64 * lane_stride)
        });
        let mut state = if fresh { F::identity::<E>() } else { load(block::<F, E>(states, index)) };
        let mut firsts = local(count, inlined!(|at| index as isize * steps[at].0));
        for row in (0..groups).map(|group| group * advance) {
            let nth = inlined!(|nth: isize| load(Columns::new(&starts, 0, inlined!(|at| firsts[at] + nth * gaps[at]))));
            if ahead != 0 {
                for at in 0..count {
                    let size = const { F::Inputs::DTYPES }.get(at).size() as isize;
                    let first = starts[at].wrapping_add(ahead).wrapping_offset(firsts[at] * size);
                    prefetch_group(first, gaps[at] * size);
                }
            }
            let items = [nth(0), nth(1), nth(2), nth(3), nth(4), nth(5), nth(6), nth(7)];
            state = F::step::<E, 8>(state, items, position(row, 0), stride);
            firsts = local(count, inlined!(|at| firsts[at] + advance as isize * steps[at].1));
        }
        let mut row = 8 * groups;
        while row < rows + usize::from(tail > 0) {
            let shift = if row < rows { 0 } else { back };
            let next = F::step::<E, 1>(state, [item(row, shift)], position(row, shift), stride);
            state = if row < rows { next } else { next.zip(state, &in_tail) };
            row += 1;
        }
        store(block::<F, E>(states, index), state);
    }
});

fold_loop!(merge<F: Fold>(states: *mut u8, others: *const u8, blocks: usize) for F, {
    for index in 0..blocks {
        let merged = F::merge::<E>(load(block::<F, E>(states, index)), load(block::<F, E>(others, index)));
        store(block::<F, E>(states, index), merged);
    }
});

struct Unzip<const ODD: bool>;

impl<E: Vector, const ODD: bool> Combine<E> for Unzip<ODD> {
    #[inline(always)]
    fn combine<T: Compute>(&self, a: Value<E, T>, b: Value<E, T>) -> Value<E, T> {
        E::unzip::<T, ODD>(a, b)
    }
}

// Each round merges neighbouring lanes and packs two blocks into one, so a block costs about one merge in all.
fold_loop!(collapse<F: Fold>(states: *mut u8, blocks: usize) for F, {
    let (mut blocks, mut spread) = (blocks, E::LANES);
    while std::hint::black_box(spread) > 1 {
        for index in 0..blocks.div_ceil(2) {
            let a: Values<E, F::State> = load(block::<F, E>(states, 2 * index));
            let b = load(block::<F, E>(states, (2 * index + 1).min(blocks - 1)));
            store(block::<F, E>(states, index), F::merge::<E>(a.zip(b, &Unzip::<false>), a.zip(b, &Unzip::<true>)));
        }
        (blocks, spread) = (blocks.div_ceil(2), spread / 2);
    }
});

fold_loop!(finish<R: Reduction>(
    results: *mut u8, states: *const u8, blocks: usize, count: f64, parameter: f64
) for R::Fold, {
    for index in 0..blocks {
        let state = load(block::<R::Fold, E>(states, index));
        let result = R::finish::<E>(state, Value::splat(count), Value::splat(parameter));
        E::store(results.cast::<R::Output>().add(index * E::LANES), result);
    }
});
