//! Putting and adding elements at computed positions.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use nd_core::backend::{Lines, ScatterLaunch};
use nd_core::kernel::prefetch_ahead;
use nd_core::{DType, Element, Fault, Faults, Literal, Result, bf16, f16, inlined};

use super::sort::{Run, Span};
use super::{Elements, Temporary, from_start, with_bits};
use crate::Cpu;
use crate::loops::keep_rolled;

/// The most columns of a task.
const COLUMNS: usize = 1024;
/// The most tables that the values of one line are spread over, and the fewest values for each of a table's entries.
const TABLES: (usize, usize) = (16, 32);

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cpu: &Cpu, launch: &ScatterLaunch) -> Result<Faults> {
    // SAFETY: the launch is valid.
    let (indices, is_outside) =
        (unsafe { Elements::<i64>::new(launch.indices).run(0, launch.count) }, AtomicBool::new(false));
    cpu.team.share(indices.len(), size_of_val(indices), |part| {
        let check = inlined!(|| indices[part]
            .iter()
            .fold(false, |any, &index| any | (from_start(index, launch.lines.len) >= launch.lines.len)));
        // SAFETY: the machine has that instruction set.
        is_outside.fetch_or(unsafe { cpu.isa.enter(check) }, Ordering::Relaxed);
    });
    if is_outside.into_inner() {
        return Ok(Fault::IndexOutOfRange.into());
    }
    // SAFETY: the launch is valid, and its indices are in range.
    unsafe {
        launch.initial_copy().inspect(|copy| _ = crate::map::run(cpu, copy));
        match launch.target.dtype {
            dtype if !launch.adds => {
                with_bits!(dtype.size(), B => Scatter::<B>::new(cpu, launch).directly(|_, new| new))
            }
            DType::F16 => Scatter::<f16>::new(cpu, launch).add_floats()?,
            DType::BF16 => Scatter::<bf16>::new(cpu, launch).add_floats()?,
            DType::F32 => Scatter::<f32>::new(cpu, launch).add_floats()?,
            DType::F64 => Scatter::<f64>::new(cpu, launch).add_floats()?,
            dtype => with_bits!(dtype.size(), B => match Scatter::<B>::new(cpu, launch) {
                scatter if scatter.tables() > 1 => scatter.by_tables(0, B::wrapping_add)?,
                scatter => scatter.directly(B::wrapping_add),
            }),
        }
    }
    Ok(Faults::NONE)
}

/// Its methods need a valid launch of `T`, whose indices are in range.
struct Scatter<'a, T> {
    cpu: &'a Cpu,
    lines: Lines,
    count: usize,
    target: Elements<T>,
    indices: Elements<i64>,
    values: Elements<T>,
    /// A task's columns of a scalar, which stand for each row of values.
    constant: Option<Vec<T>>,
}

impl<'a, T: Element> Scatter<'a, T> {
    fn new(cpu: &'a Cpu, launch: &ScatterLaunch) -> Self {
        let ScatterLaunch { lines, count, .. } = *launch;
        let constant =
            launch.values.constant.map(|bits| vec![Literal::from_bits(T::DTYPE, bits).get(); lines.inner.min(COLUMNS)]);
        let (target, values) = (Elements::new(launch.target.address), Elements::new(launch.values.address));
        Self { cpu, lines, count, target, indices: Elements::new(launch.indices), values, constant }
    }

    /// It depends on the shapes alone, and so does the order of the terms.
    fn tables(&self) -> usize {
        let Lines { outer, len, inner } = self.lines;
        (self.count / (TABLES.1 * len)).min(self.count * inner / 4096).min(TABLES.0 / outer).max(1)
    }

    /// Calls an [`inlined!`] closure with each of `parts` parts of each outer position and block of columns.
    #[inline(always)]
    unsafe fn share(&self, parts: usize, rows: usize, body: impl Fn(usize, usize, Range<usize>) + Sync) {
        let (Lines { outer, inner, .. }, blocks) = (self.lines, self.lines.inner.div_ceil(COLUMNS));
        self.cpu.team.share(outer * blocks * parts, (outer * rows).saturating_mul(8 * inner + 16), |tasks| {
            for task in tasks {
                let column = task / parts % blocks * COLUMNS;
                let (part, outer, columns) =
                    (task % parts, task / (parts * blocks), column..inner.min(column + COLUMNS));
                // SAFETY: the machine has that instruction set.
                unsafe { self.cpu.isa.enter(inlined!(|| body(part, outer, columns))) };
            }
        });
    }

    /// Where a task's columns start in the first row of values, and how far apart the rows are.
    #[inline(always)]
    fn values(&self, outer: usize, columns: &Range<usize>) -> (Elements<T>, usize) {
        match &self.constant {
            Some(row) => (Elements(row.as_ptr().cast_mut()), 0),
            None => (self.values.from(outer * self.count * self.lines.inner + columns.start), self.lines.inner),
        }
    }

    /// Combines some rows of values, in order, with the rows of a table that has the target's shape.
    #[inline(always)]
    unsafe fn combine<S: Copy>(
        &self,
        table: Elements<S>,
        rows: Range<usize>,
        outer: usize,
        columns: Range<usize>,
        with: impl Fn(S, T) -> S,
    ) {
        let (Lines { len, inner, .. }, (values, pitch)) = (self.lines, self.values(outer, &columns));
        let table = table.from(outer * len * inner + columns.start);
        // SAFETY: see the type. These columns of the table are this thread's.
        unsafe {
            let places = rows.clone().zip(self.indices.run(rows.start, rows.len()));
            let places =
                places.map(|(row, &index)| (table.from(from_start(index, len) * inner), values.from(row * pitch)));
            match columns.len() {
                1 => combine_short::<1, _, _>(places, with),
                2 => combine_short::<2, _, _>(places, with),
                3 => combine_short::<3, _, _>(places, with),
                4 => combine_short::<4, _, _>(places, with),
                8 => combine_short::<8, _, _>(places, with),
                16 => combine_short::<16, _, _>(places, with),
                width => {
                    for (entries, values) in places {
                        prefetch_ahead(values.0);
                        combine_rows(entries.run_mut(0, width), values.run(0, width), &with);
                    }
                }
            }
        }
    }

    unsafe fn directly(&self, with: impl Fn(T, T) -> T + Sync) {
        // SAFETY: see the type.
        unsafe {
            self.share(
                1,
                self.count,
                inlined!(|_, outer, columns| self.combine(self.target, 0..self.count, outer, columns, &with)),
            )
        }
    }

    unsafe fn add_floats(&self) -> Result<()> {
        // Sorting the indices costs little beside long rows.
        let Lines { len, inner, .. } = self.lines;
        let has_many = if inner >= 64 { 4 * len <= self.count } else { len <= 4 * self.count };
        // SAFETY: see the type.
        unsafe { if has_many { self.by_tables(-0.0, |a: f64, b| a + b) } else { self.by_sorting() } }
    }

    /// Adds up parts of the values in tables of `S`, and then those and the target.
    unsafe fn by_tables<S: Element>(&self, zero: S, add: impl Fn(S, S) -> S + Sync) -> Result<()> {
        let (Lines { outer, len, inner }, count) = (self.lines, self.tables());
        let room = Temporary::<S>::new(self.cpu, count * outer * len * inner)?;
        let (tables, rows) = (room.elements, self.count.div_ceil(count));
        let table = |part: usize| tables.from(part * outer * len * inner);
        // SAFETY: see the type. Each task has its own columns of one table, and then of all.
        unsafe {
            self.share(
                count,
                self.count,
                inlined!(|part, outer, columns: Range<usize>| {
                    // Whole rows are one run.
                    let (runs, width) = if columns.len() == inner { (1, len * inner) } else { (len, columns.len()) };
                    for row in 0..runs {
                        let (start, zero) = (table(part).from((outer * len + row) * inner + columns.start), zero);
                        (0..width).for_each(|at| start.at(at).write(zero));
                    }
                    let rows = self.count.min(part * rows)..self.count.min((part + 1) * rows);
                    self.combine(table(part), rows, outer, columns, inlined!(|sum, value: T| add(sum, value.cast())));
                }),
            );
            self.cpu.team.share(outer * len * inner, 16 * count * outer * len * inner, |entries| {
                let (start, len) = (entries.start, entries.len());
                let sums = tables.run_mut(start, len);
                self.cpu.isa.enter(inlined!(|| {
                    for part in 1..count {
                        combine_rows(sums, table(part).run(start, len), &add);
                    }
                    combine_rows(self.target.run_mut(start, len), sums, |old, sum| add(old.cast(), sum).cast());
                }));
            });
        }
        Ok(())
    }

    /// Adds up the values of one index after another, for a target that is too large to have a table.
    unsafe fn by_sorting(&self) -> Result<()> {
        let (Lines { len, inner, .. }, count) = (self.lines, self.count);
        let room = Temporary::<u128>::new(self.cpu, 2 * count)?;
        // SAFETY: see the type. Each task has its own columns of the target.
        unsafe {
            let words = room.elements;
            (0..count).for_each(|row| {
                words.at(row).write((from_start(*self.indices.at(row), len) as u128) << 64 | row as u128)
            });
            let run = Run { words, spare: words.from(count), len: count, low: 64, ends_in_spare: false };
            run.sort(Span::new((0, len as u64)), Some(&self.cpu.team));
            self.share(
                1,
                count,
                inlined!(|_, outer: usize, columns: Range<usize>| {
                    let ((values, pitch), mut sums) = (self.values(outer, &columns), vec![0.0; columns.len()]);
                    for same in words.run(0, count).chunk_by(|a, b| a >> 64 == b >> 64) {
                        let target = self
                            .target
                            .run_mut((outer * len + (same[0] >> 64) as usize) * inner + columns.start, sums.len());
                        combine_rows(&mut sums, target, |_, old| old.cast());
                        for &word in same {
                            combine_rows(
                                &mut sums,
                                values.run(word as u64 as usize * pitch, target.len()),
                                |sum: f64, value| sum + value.cast::<f64>(),
                            );
                        }
                        combine_rows(target, &sums, |_, sum| sum.cast());
                    }
                }),
            );
        }
        Ok(())
    }
}

/// Rows of the usual short widths, for which a loop along the row would take as long as the work.
///
/// # Safety
/// Each place has `N` elements.
#[inline(always)]
unsafe fn combine_short<const N: usize, S: Copy, T: Copy>(
    places: impl Iterator<Item = (Elements<S>, Elements<T>)>,
    with: impl Fn(S, T) -> S,
) {
    for (entries, values) in places {
        if N >= 8 {
            prefetch_ahead(values.0);
        }
        // SAFETY: as the caller promises.
        unsafe { combine_group::<N, S, T>(&mut *entries.0.cast(), *values.0.cast(), &with) };
    }
}

#[inline(always)]
fn combine_group<const N: usize, S: Copy, T: Copy>(group: &mut [S; N], values: [T; N], with: impl Fn(S, T) -> S) {
    let mut own = *group;
    (0..N).for_each(|at| own[at] = with(own[at], values[at]));
    *group = own;
}

/// Whole groups first, since the compiler's own vector loop would leave a short row to its scalar tail.
#[inline(always)]
fn combine_rows<S: Copy, T: Copy>(entries: &mut [S], values: &[T], with: impl Fn(S, T) -> S) {
    let ((groups, rest), (value_groups, other)) = (entries.as_chunks_mut::<8>(), values.as_chunks::<8>());
    for (group, &values) in groups.iter_mut().zip(value_groups) {
        combine_group(group, values, &with);
        keep_rolled();
    }
    rest.iter_mut().zip(other).for_each(|(entry, &value)| *entry = with(*entry, value));
}
