//! One thread's evaluation of tiles.

use std::mem::MaybeUninit;
use std::ops::Range;

use nd_core::backend::{Axis, FusedLaunch, locate, repeated};
use nd_core::kernel::{Action, Column, Extent, Link, MapKernel, Stream, Sweep, Tile};
use nd_core::{DType, Faults, Kernel};
use smallvec::SmallVec;

use super::chain::{self, Source};
use super::ops::{Fold, Op, Value};
use super::plan::{Level, Plan, Top};
use crate::AHEAD;
use crate::loops::{Each, SHORT_ROW, parts};
use crate::memory::Scratch;
use crate::stage::{Patch, Streaming, read_bits};

const SPILL_BYTES: usize = chain::LONGEST * Link::SPILL_BYTES;
/// An input that follows another this closely, as in a stencil, finds its elements in the cache.
const TRAIL_BYTES: usize = 128 << 10;

/// Where a tile starts in each operand.
type Offsets = SmallVec<[isize; 16]>;

/// What a task does of the one pass of level 0.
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
    /// Padding would leave bytes of the scratch uninitialised.
    _filler: [u8; size_of::<usize>() - 2],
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
    plan: &'p Plan,
    launch: &'p FusedLaunch<'p>,
    spills: *mut u8,
    /// It is in the scratch.
    places: &'p mut [Place],
    /// The states of the folds of each level.
    states: SmallVec<[*mut u8; 3]>,
    pub faults: Faults,
    streaming: Option<Streaming>,
    _scratch: Scratch,
}

impl<'p> Worker<'p> {
    pub fn new(plan: &'p Plan, launch: &'p FusedLaunch<'p>) -> Self {
        let (values, buffer_bytes) = (&plan.ops.values, (plan.capacity + MapKernel::MOST_LANES) * plan.widest);
        let state_bytes = |level: &Level| {
            let bytes = |fold: &Fold| plan.state_bytes(fold, level.results, level.along);
            plan.ops.ops.iter().map(|op| op.folds().iter().map(bytes).sum()).max().unwrap_or(0)
        };
        let copies = |value: &Value| value.dtype.size() * value.copies.unwrap_or(plan.capacity);
        let others =
            values.iter().filter(|value| value.scalar.is_some()).map(copies).chain(plan.levels.iter().map(state_bytes));
        let (regions, bytes) = others
            .fold((3, SPILL_BYTES + values.len() * size_of::<Place>()), |(regions, sum), bytes| {
                (regions + 1, sum + bytes)
            });
        // An odd number of cache lines spreads the buffers over the cache.
        let pitch = buffer_bytes.next_multiple_of(128) + 192;
        let mut scratch = Scratch::new(regions, bytes + plan.ops.buffers * pitch);
        let buffers = scratch.take(plan.ops.buffers * pitch);
        let places = scratch.take(values.len() * size_of::<Place>()).cast::<Place>();
        let place = |value: &Value| {
            let buffer = value.scalar.map_or(buffers.wrapping_add(value.buffer * pitch), |scalar| {
                let (buffer, word) =
                    (scratch.take(copies(value)), repeated(value.dtype, launch.scalars[scalar].bits()));
                // SAFETY: the region starts on a cache line, and is rounded up to whole ones.
                unsafe { std::slice::from_raw_parts_mut(buffer.cast::<u64>(), copies(value).div_ceil(8)).fill(word) };
                buffer
            });
            Place {
                start: buffer,
                pitch: 0,
                is_fixed: value.copies.is_some(),
                is_flat: true,
                _filler: [0; _],
                buffer,
                held: (std::ptr::null_mut(), 0, 0),
            }
        };
        // SAFETY: the region is aligned, has room for them, and is the worker's as long as the scratch is.
        let places = unsafe {
            values.iter().map(place).enumerate().for_each(|(at, place)| places.add(at).write(place));
            std::slice::from_raw_parts_mut(places, values.len())
        };
        let states = plan.levels.iter().map(|level| scratch.take(state_bytes(level))).collect();
        let (spills, streaming) = (scratch.take(SPILL_BYTES), plan.streams.then(Streaming::default));
        Self { plan, launch, spills, places, states, faults: Faults::NONE, streaming, _scratch: scratch }
    }

    /// Evaluates a tile of level 0.
    ///
    /// # Safety
    /// The launch is valid, and no other thread has that share of that tile.
    pub unsafe fn run_tile(&mut self, index: usize, share: &Share) {
        let Top { rows, columns, outer, tile, grid } = &self.plan.top;
        let (line, across) = if index < grid.1 { (0, index) } else { (index / grid.1, index % grid.1) };
        let (plane, down) = if line < grid.0 { (0, line) } else { (line / grid.0, line % grid.0) };
        let (row, column) = (down * tile.0, across * tile.1);
        let mut offsets = Offsets::from_slice(&columns.strides);
        for (offset, stride) in offsets.iter_mut().zip(&rows.strides) {
            *offset = *offset * column as isize + stride * row as isize;
        }
        locate(outer, plane, &mut offsets);
        let (rows, columns) = ((tile.0.min(rows.len - row), rows), (tile.1.min(columns.len - column), columns));
        // SAFETY: the tile lies inside the operands.
        unsafe {
            self.run(
                0..self.plan.ops.ops.len(),
                &Rectangle { level: 0, offsets: &offsets, rows, columns, origin: (0, 0) },
                share,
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
                    Op::Chain { dtype, ref links } => self.chain(dtype, links, tile, share),
                    Op::Inherit { from, to } => self.bring(self.inherited(from, tile), to, tile, false),
                    Op::Map { kernel, ref arguments, to } => self.map(kernel, arguments, to, tile, share),
                    Op::Call { ref kernel, ref arguments, to } => self.call(kernel, arguments, to, tile, share),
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
        Patch::new(&self.launch.operands[operand], tile.offsets[operand], rows, columns)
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
            return;
        }
        let (is_wide, rows_repeat) = (rows == 1 || patch.columns >= SHORT_ROW, rows == 1 || patch.row_stride == 0);
        place.is_fixed = value.copies.is_some() && patch.column_stride == 0 && (is_wide || rows_repeat);
        if let Some(copies) = value.copies.filter(|_| place.is_fixed) {
            if copies == 1 && patch.dtype == value.dtype {
                return (place.start, place.pitch, place.is_flat) = (patch.start, patch.row_stride * size, rows_repeat);
            }
            patch.columns = copies;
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

    /// Chooses where a value is computed: in its output if it `may_write` there, or else in its buffer.
    #[inline]
    fn make_room(&mut self, to: usize, tile: &Rectangle<'_>, may_write: bool) {
        let value = &self.plan.ops.values[to];
        let output = value.output.filter(|_| may_write);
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
        self.make_room(to, tile, self.streaming.is_none() && matches!(share, Share::Whole));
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

    unsafe fn chain(&mut self, dtype: DType, links: &[(Action, Source)], tile: &Rectangle<'_>, share: &Share) {
        let (mut streamed, mut is_flat) = (None, true);
        for &(_, source) in links {
            if let Source::Output(to) = source {
                let streams = self.streaming.is_some() && streamed.is_none() && self.plan.ops.values[to].users == 1;
                self.make_room(to, tile, (streams || self.streaming.is_none()) && matches!(share, Share::Whole));
                streamed = streamed.or((streams && self.places[to].start != self.places[to].buffer).then_some(to));
            }
            if let Source::Input(value) | Source::Output(value) = source {
                is_flat &= self.places[value].is_flat;
            }
        }
        let shape = if is_flat { (1, tile.rows.0 * tile.columns.0) } else { (tile.rows.0, tile.columns.0) };
        let of_value = |action: Action, value: usize| {
            let place = &self.places[value];
            Link::new(action, if place.is_fixed { Extent::One } else { Extent::Run }, place.start, place.pitch)
        };
        let (mut bound, mut count) = ([const { MaybeUninit::<Link>::uninit() }; 6 * chain::LONGEST], 0);
        let spill = |spill: usize| self.spills.wrapping_add(spill * Link::SPILL_BYTES);
        for &(action, source) in links {
            let link = match source {
                Source::Input(value) if action == Action::Prefetch => {
                    let Place { start, pitch, is_fixed, buffer, .. } = self.places[value];
                    let leads = |link: &(Action, Source)| match *link {
                        (Action::Prefetch, Source::Input(other)) => {
                            (1..TRAIL_BYTES).contains(&self.places[other].start.addr().wrapping_sub(start.addr()))
                        }
                        _ => false,
                    };
                    if is_fixed || start == buffer || links.iter().any(leads) {
                        continue;
                    }
                    // Rows that are kept have arrived in an earlier pass, and those of the next tile are due.
                    let ahead = if self.plan.keeps { tile.rows.0 as isize * pitch } else { AHEAD as isize };
                    Link::new(action, Extent::Run, start.wrapping_offset(ahead), pitch)
                }
                Source::Output(value) if streamed == Some(value) => of_value(Action::Stream, value),
                Source::Input(value) | Source::Output(value) => of_value(action, value),
                Source::Spill(at) => Link::new(action, Extent::Spill, spill(at), 0),
                Source::Kernel(kernel) => Link::applying(kernel),
                Source::None => Link::new(action, Extent::Spill, self.spills, 0),
            };
            bound[count].write(link);
            count += 1;
        }
        // SAFETY: the links have just been written. The rest is as in `map`, and `streaming` fences.
        unsafe { Link::run(self.plan.isa, dtype, shape, bound[..count].assume_init_mut()) };
    }

    unsafe fn call(&mut self, kernel: &Kernel, arguments: &[usize], to: usize, tile: &Rectangle<'_>, share: &Share) {
        let results = to..to + kernel.program().output_dtypes.len();
        results
            .clone()
            .for_each(|to| self.make_room(to, tile, self.streaming.is_none() && matches!(share, Share::Whole)));
        let (runs, len) = self.runs(arguments.iter().copied().chain(results.clone()), tile);
        for row in 0..runs {
            let column = |&argument: &usize| match (&self.places[argument], self.plan.ops.values[argument].dtype) {
                // SAFETY: a fixed row has its element.
                (place, dtype) if place.is_fixed => Column::Same(unsafe { read_bits(place.row(row), dtype) }),
                (place, _) => Column::Each(place.row(row)),
            };
            let inputs: SmallVec<[Column; 16]> = arguments.iter().map(column).collect();
            let outputs: Each<*mut u8> = results.clone().map(|to| self.places[to].row(row)).collect();
            let tile = Tile { len, outputs: &outputs, inputs: &inputs, regions: &[] };
            let places = || results.clone().chain(arguments.iter().copied()).map(|value| &self.places[value]);
            if row == 0 && runs > 1 && places().all(|place| !place.is_fixed || place.pitch == 0) {
                let pitches: Offsets = places().map(|place| place.pitch).collect();
                // SAFETY: as in `map`, and those are the rows.
                if let Some(faults) = unsafe { kernel.run_rows(self.plan.isa, &tile, runs, &pitches) } {
                    return self.faults |= faults;
                }
            }
            // SAFETY: as in `map`.
            self.faults |= unsafe { kernel.run(self.plan.isa, &tile) };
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
                        (results.len().div_ceil(loops.lanes), plan.state_bytes(fold, results.len(), false));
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
                        (loops.finish)(
                            to,
                            states,
                            blocks,
                            level.count() as f64,
                            self.launch.scalars[fold.parameter].get(),
                        );
                    }
                    (own, saved) = (own.add(plan.state_bytes(fold, level.results, level.along)), saved + bytes);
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
            let sides = ((results, outer.columns.1), (len, &level.run));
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
                    states = states.add(plan.state_bytes(fold, level.results, level.along));
                }
            }
            item += len;
        }
    }
}
