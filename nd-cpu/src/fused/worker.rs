//! One thread's evaluation of tiles.

use std::ops::Range;

use nd_core::backend::{Axis, locate};
use nd_core::kernel::{Column, FoldLoops, MapKernel, Stream, Sweep, Tile};
use nd_core::{Faults, Kernel, Literal};
use smallvec::SmallVec;

use super::ops::{Fold, Op};
use super::{Level, Plan};
use crate::loops::{Each, SHORT_ROW, parts};
use crate::memory::Scratch;
use crate::stage::{Patch, Streaming};

/// Where a tile starts in each operand.
pub(super) type Offsets = SmallVec<[isize; 16]>;

/// What a task does of the one pass of level 0.
#[derive(Clone)]
pub(super) enum Share {
    Whole,
    /// Leaves the states of some items there, and stops.
    Part {
        items: Range<usize>,
        states: *mut u8,
    },
    /// Goes on from those of all parts, which lie `bytes` apart.
    Merge {
        states: *mut u8,
        parts: usize,
        bytes: usize,
    },
}

/// A tile of some level.
#[derive(Clone, Copy)]
struct Rectangle<'a> {
    level: usize,
    offsets: &'a [isize],
    rows: (usize, &'a Axis),
    columns: (usize, &'a Axis),
    /// The row and the column of its first result in the tile of the level before.
    origin: (usize, usize),
}

/// Where a value's elements are.
#[derive(Clone, Copy)]
struct Place {
    start: *mut u8,
    /// The bytes from one row to the next.
    pitch: isize,
    /// Whether each row is a few copies of its one value.
    is_fixed: bool,
    /// Whether the rows follow each other, or need not.
    is_flat: bool,
    buffer: *mut u8,
    /// The start, rows and columns of what a load has left in the buffer.
    held: (*mut u8, usize, usize),
}

impl Place {
    #[inline]
    fn row(&self, row: usize) -> *mut u8 {
        self.start.wrapping_offset(row as isize * self.pitch)
    }
}

pub(super) struct Worker<'p> {
    plan: &'p Plan<'p>,
    places: Vec<Place>,
    /// The states of the folds of each level.
    states: SmallVec<[*mut u8; 3]>,
    pub faults: Faults,
    streaming: Option<Streaming>,
    _scratch: Scratch,
}

impl Fold {
    /// The bytes of the states of that many results, whose lanes are apart or have been merged.
    fn state_bytes(&self, loops: &FoldLoops, results: usize, lanes_are_apart: bool) -> usize {
        let blocks = if lanes_are_apart { results } else { results.div_ceil(loops.lanes) };
        (blocks * loops.lanes * self.kernel.state().bytes()).next_multiple_of(64)
    }
}

/// The bytes that one part leaves of one tile.
pub(super) fn partial_bytes(plan: &Plan<'_>) -> usize {
    let folds = plan.ops.top_level().flat_map(Op::folds);
    folds.map(|fold| fold.state_bytes(fold.kernel.loops(plan.isa), plan.tile.1, false)).sum()
}

impl<'p> Worker<'p> {
    pub fn new(plan: &'p Plan<'p>) -> Self {
        let (values, buffer_bytes) = (&plan.ops.values, (plan.capacity + MapKernel::MOST_LANES) * plan.widest);
        let state_bytes = |level: &Level<'_>| {
            let bytes = |fold: &Fold| fold.state_bytes(fold.kernel.loops(plan.isa), level.results, level.along);
            plan.ops.ops.iter().map(|op| op.folds().iter().map(bytes).sum()).max().unwrap_or(0)
        };
        let copies = |may_be_fixed: bool| if may_be_fixed { MapKernel::MOST_LANES } else { plan.capacity };
        let scalars = values
            .iter()
            .filter(|value| value.scalar.is_some())
            .map(|value| copies(value.may_be_fixed) * value.dtype.size());
        let others = scalars.chain(plan.levels.iter().map(state_bytes));
        let (regions, bytes) =
            others.fold((plan.ops.buffers, plan.ops.buffers * buffer_bytes), |(n, sum), bytes| (n + 1, sum + bytes));
        let mut scratch = Scratch::new(regions, bytes);
        let buffers: SmallVec<[*mut u8; 32]> = (0..plan.ops.buffers).map(|_| scratch.take(buffer_bytes)).collect();
        let place = |value: &super::ops::Value| {
            let (len, size) = (copies(value.may_be_fixed), value.dtype.size());
            let buffer = if value.scalar.is_some() { scratch.take(len * size) } else { buffers[value.buffer] };
            if let Some(bits) = value.scalar {
                let word = nd_core::backend::repeated(value.dtype, bits);
                // SAFETY: the region starts on a cache line, and is rounded up to whole ones.
                unsafe { std::slice::from_raw_parts_mut(buffer.cast::<u64>(), (len * size).div_ceil(8)).fill(word) };
            }
            Place {
                start: buffer,
                pitch: 0,
                is_fixed: value.may_be_fixed,
                is_flat: true,
                buffer,
                held: (std::ptr::null_mut(), 0, 0),
            }
        };
        let places = values.iter().map(place).collect();
        let states = plan.levels.iter().map(|level| scratch.take(state_bytes(level))).collect();
        Self {
            plan,
            places,
            states,
            faults: Faults::NONE,
            streaming: plan.streams.then(Streaming::default),
            _scratch: scratch,
        }
    }

    /// Evaluates a tile of level 0.
    ///
    /// # Safety
    /// It lies inside the operands, and no other thread has that share of it.
    pub unsafe fn run_top(&mut self, offsets: &[isize], rows: (usize, &Axis), columns: (usize, &Axis), share: Share) {
        // SAFETY: as the caller promises.
        unsafe {
            self.run(
                0..self.plan.ops.ops.len(),
                &Rectangle { level: 0, offsets, rows, columns, origin: (0, 0) },
                &share,
            )
        }
    }

    unsafe fn run(&mut self, ops: Range<usize>, tile: &Rectangle<'_>, share: &Share) {
        let (plan, mut next) = (self.plan, ops.start);
        // SAFETY: the tile lies inside the operands, and each buffer has room for any tile.
        unsafe {
            while next < ops.end {
                next += 1;
                match plan.ops.ops[next - 1] {
                    Op::Load { operand, to } => self.bring(self.patch(operand, tile), to, tile, true),
                    Op::Inherit { from, to } => self.bring(self.inherited(from, tile), to, tile, false),
                    Op::Map { kernel, ref arguments, to } => self.map(kernel, arguments, to, tile, share),
                    Op::Call { kernel, ref arguments, to } => self.call(kernel, arguments, to, tile, share),
                    Op::Store { operand, from } => self.store(operand, from, tile),
                    Op::Pass { end, ref folds } => {
                        self.pass(next..end, folds, tile, share);
                        next = if let Share::Part { .. } = share { ops.end } else { end };
                    }
                }
            }
        }
    }

    #[inline]
    fn patch(&self, operand: usize, tile: &Rectangle<'_>) -> Patch {
        let [rows, columns] = [tile.rows, tile.columns].map(|(len, axis)| (len, axis.strides[operand]));
        Patch::new(&self.plan.launch.operands[operand], tile.offsets[operand], rows, columns)
    }

    /// A value of the level before, repeated for each item of its results.
    fn inherited(&self, value: usize, tile: &Rectangle<'_>) -> Patch {
        let (place, dtype) = (&self.places[value], self.plan.ops.values[value].dtype);
        let stride = usize::from(!place.is_fixed);
        let start = place.row(tile.origin.0).wrapping_add(tile.origin.1 * stride * dtype.size());
        let (row_stride, column_stride) =
            if self.plan.levels[tile.level - 1].along { (stride as isize, 0) } else { (0, stride as isize) };
        Patch { start, dtype, rows: tile.rows.0, columns: tile.columns.0, row_stride, column_stride }
    }

    /// Whether loops can work on a patch where it is.
    #[inline]
    fn is_usable(&self, patch: &Patch, value: usize, tile: &Rectangle<'_>) -> bool {
        let is_padded = || match self.plan.levels[tile.level - 1].along {
            true => patch.columns >= Fold::MOST_LANES,
            false => patch.columns.is_multiple_of(Fold::MOST_LANES),
        };
        patch.has_plain_rows()
            && (patch.rows == 1 || patch.columns >= SHORT_ROW || patch.row_stride == patch.columns as isize)
            && (!self.plan.ops.values[value].is_folded || is_padded())
    }

    /// Makes a patch a value. If it `is_steady`, its memory does not change, so that a copy stays good.
    #[inline]
    unsafe fn bring(&mut self, mut patch: Patch, to: usize, tile: &Rectangle<'_>, is_steady: bool) {
        let (value, is_usable) = (&self.plan.ops.values[to], self.is_usable(&patch, to, tile));
        let (place, size, rows) = (&mut self.places[to], value.dtype.size() as isize, patch.rows);
        if is_usable {
            (place.start, place.pitch, place.is_fixed) = (patch.start, patch.row_stride * size, false);
            place.is_flat = rows == 1 || patch.row_stride == patch.columns as isize;
            if is_steady && self.plan.is_large {
                patch.prefetch_next();
            }
            return;
        }
        let (is_wide, rows_repeat) = (rows == 1 || patch.columns >= SHORT_ROW, rows == 1 || patch.row_stride == 0);
        place.is_fixed = value.may_be_fixed && patch.column_stride == 0 && (is_wide || rows_repeat);
        if place.is_fixed {
            patch.columns = MapKernel::MOST_LANES;
        }
        if rows_repeat && (is_wide || place.is_fixed) {
            patch.rows = 1;
        }
        (place.start, place.pitch) = (place.buffer, if patch.rows == 1 { 0 } else { patch.columns as isize * size });
        place.is_flat = rows == 1 || if place.is_fixed { rows_repeat } else { patch.rows == rows };
        if !is_steady || place.held != (patch.start, patch.rows, patch.columns) {
            // SAFETY: the patch is readable, and no larger than its tile, or than one vector.
            unsafe { patch.load(self.plan.isa, place.buffer, patch.columns) };
            place.held = (patch.start, patch.rows, patch.columns);
        }
    }

    /// Chooses where a value is computed: in its output, or else in its buffer.
    #[inline]
    fn make_room(&mut self, to: usize, tile: &Rectangle<'_>, may_write: bool) {
        let value = &self.plan.ops.values[to];
        let output = value.output.filter(|_| self.streaming.is_none() && may_write);
        let patch = output.map(|operand| self.patch(operand, tile)).filter(|patch| self.is_usable(patch, to, tile));
        let (place, columns) = (&mut self.places[to], tile.columns.0 as isize);
        let (start, stride) = patch.map_or((place.buffer, columns), |patch| (patch.start, patch.row_stride));
        (place.start, place.pitch) = (start, stride * value.dtype.size() as isize);
        (place.is_fixed, place.is_flat) = (false, tile.rows.0 == 1 || stride == columns);
    }

    /// How many runs of a loop a tile takes for some values, and their length.
    #[inline]
    fn runs(&self, mut values: impl Iterator<Item = usize>, tile: &Rectangle<'_>) -> (usize, usize) {
        if values.all(|value| self.places[value].is_flat) {
            (1, tile.rows.0 * tile.columns.0)
        } else {
            (tile.rows.0, tile.columns.0)
        }
    }

    #[inline]
    unsafe fn map(&mut self, kernel: &MapKernel, arguments: &[usize], to: usize, tile: &Rectangle<'_>, share: &Share) {
        self.make_room(to, tile, matches!(share, Share::Whole));
        let (runs, len) = self.runs(arguments.iter().copied().chain([to]), tile);
        // No built-in formula has more operands.
        let (mut pointers, mut fixed) = ([std::ptr::null_mut(); 5], 0);
        for row in 0..runs {
            pointers[0] = self.places[to].row(row);
            for (at, &argument) in (1..).zip(arguments) {
                pointers[at] = self.places[argument].row(row);
                fixed |= u32::from(self.places[argument].is_fixed) << at;
            }
            // SAFETY: each value has the run's elements or is fixed, and the result's place is no other live value's.
            self.faults |= unsafe { kernel.run(self.plan.isa, len, &pointers[..=arguments.len()], fixed) };
        }
    }

    unsafe fn call(&mut self, kernel: &Kernel, arguments: &[usize], to: usize, tile: &Rectangle<'_>, share: &Share) {
        let results = to..to + kernel.program().output_dtypes.len();
        results.clone().for_each(|to| self.make_room(to, tile, matches!(share, Share::Whole)));
        let (runs, len) = self.runs(arguments.iter().copied().chain(results.clone()), tile);
        for row in 0..runs {
            let column = |&argument: &usize| match (&self.places[argument], self.plan.ops.values[argument].dtype) {
                // SAFETY: a fixed row is at least a word of copies.
                (place, dtype) if place.is_fixed => Column::Same(
                    Literal::from_bits(dtype.bits(), unsafe { place.row(row).cast::<u64>().read() }).bits(),
                ),
                (place, _) => Column::Each(place.row(row)),
            };
            let inputs: SmallVec<[Column; 16]> = arguments.iter().map(column).collect();
            let outputs: Each<*mut u8> = results.clone().map(|to| self.places[to].row(row)).collect();
            // SAFETY: as in `map`.
            self.faults |=
                unsafe { kernel.run(self.plan.isa, &Tile { len, outputs: &outputs, inputs: &inputs, regions: &[] }) };
        }
    }

    unsafe fn store(&self, operand: usize, from: usize, tile: &Rectangle<'_>) {
        let (patch, place, size) =
            (self.patch(operand, tile), &self.places[from], self.plan.ops.values[from].dtype.size());
        let streaming = self
            .streaming
            .as_ref()
            .filter(|_| patch.columns >= SHORT_ROW || patch.row_stride == patch.columns as isize);
        // SAFETY: the patch lies inside the output, and the value has its rows.
        unsafe {
            match usize::try_from(place.pitch) {
                _ if place.start == patch.start => {}
                Ok(pitch) => patch.store(self.plan.isa, place.start, pitch / size, streaming),
                Err(_) => (0..patch.rows).for_each(|row| {
                    Patch { start: patch.row(row), rows: 1, ..patch }.store(
                        self.plan.isa,
                        place.row(row),
                        0,
                        streaming,
                    );
                }),
            }
        }
    }

    /// Runs the next level for each element of a tile, and leaves the folds' results in their values.
    unsafe fn pass(&mut self, ops: Range<usize>, folds: &[Fold], tile: &Rectangle<'_>, share: &Share) {
        let (plan, level, columns) = (self.plan, &self.plan.levels[tile.level], tile.columns.0);
        for fold in folds {
            self.make_room(fold.to, tile, false);
        }
        for (row, results) in
            (0..tile.rows.0).flat_map(|row| parts(columns, level.results).map(move |results| (row, results)))
        {
            let items = match share {
                Share::Whole => 0..level.count(),
                Share::Part { items, .. } => items.clone(),
                Share::Merge { .. } => 0..0,
            };
            // SAFETY: the results lie inside the tile. Each fold has room for their states, and a vector to spare after
            // its value.
            unsafe {
                self.accumulate(ops.clone(), folds, tile, (row, results.start), results.len(), items);
                let (mut own, mut saved) = (self.states[tile.level], 0);
                for fold in folds {
                    let loops = fold.kernel.loops(plan.isa);
                    let (blocks, bytes) =
                        (results.len().div_ceil(loops.lanes), fold.state_bytes(loops, results.len(), false));
                    let mut states = own;
                    if let Share::Merge { states: first, parts, bytes } = *share {
                        states = first.add(saved);
                        (1..parts).for_each(|part| (loops.merge)(states, states.add(part * bytes), blocks));
                    } else if level.along {
                        (loops.collapse)(states, results.len());
                    }
                    if let Share::Part { states: first, .. } = *share {
                        first.add(saved).copy_from_nonoverlapping(states, bytes);
                    } else {
                        let to = self.places[fold.to].row(row).add(results.start * fold.kernel.output().size());
                        (loops.finish)(to, states, blocks, level.count() as f64, fold.parameter);
                    }
                    (own, saved) = (own.add(fold.state_bytes(loops, level.results, level.along)), saved + bytes);
                }
            }
        }
    }

    /// Folds some items of the results that start at `origin` in a tile.
    unsafe fn accumulate(
        &mut self,
        ops: Range<usize>,
        folds: &[Fold],
        outer: &Rectangle<'_>,
        origin: (usize, usize),
        results: usize,
        items: Range<usize>,
    ) {
        let (plan, level, position) = (self.plan, &self.plan.levels[outer.level], outer.offsets.len() - 1);
        let (mut item, mut offsets) = (items.start, Offsets::from_slice(outer.offsets));
        while item < items.end {
            let (run, first) =
                if item < level.run.len { (0, item) } else { (item / level.run.len, item % level.run.len) };
            let len = level.items.min(level.run.len - first).min(items.end - item);
            for (at, offset) in offsets.iter_mut().enumerate() {
                let base = outer.offsets[at]
                    + origin.0 as isize * outer.rows.1.strides[at]
                    + origin.1 as isize * outer.columns.1.strides[at];
                *offset = if at == position { 0 } else { base } + first as isize * level.run.strides[at];
            }
            locate(&level.runs, run, &mut offsets);
            let sides = ((results, outer.columns.1), (len, level.run));
            let (rows, columns) = if level.along { sides } else { (sides.1, sides.0) };
            // SAFETY: the tile lies inside the operands, and a vector that reaches past a value does so in a buffer.
            unsafe {
                self.run(
                    ops.clone(),
                    &Rectangle { level: outer.level + 1, offsets: &offsets, rows, columns, origin },
                    &Share::Whole,
                );
                let mut states = self.states[outer.level];
                for fold in folds {
                    let loops = fold.kernel.loops(plan.isa);
                    let stream = |&argument: &usize| {
                        let (place, size) = (&self.places[argument], plan.ops.values[argument].dtype.size());
                        Stream::new(place.start, place.pitch >> size.ilog2(), loops.lanes, level.along)
                    };
                    let inputs: Each<Stream> = fold.arguments.iter().map(stream).collect();
                    let positions = (offsets[position] as i64, level.run.strides[position] as i64);
                    (loops.sweep)(
                        states,
                        &Sweep::new(&inputs, loops.lanes, level.along, (results, len), positions, item == items.start),
                    );
                    states = states.add(fold.state_bytes(loops, level.results, level.along));
                }
            }
            item += len;
        }
    }
}
