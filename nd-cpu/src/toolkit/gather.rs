//! Copying elements from computed positions.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use nd_core::backend::{Axis, GatherLaunch, locate, steps};
use nd_core::kernel::prefetch;
use nd_core::{Fault, Faults, inlined};

use super::{Elements, from_start, with_bits};
use crate::Cpu;
use crate::loops::whole_parts;
use crate::stage::{Streaming, pays_to_stream};

/// The elements of a task.
const TILE: usize = 4096;
/// How many rows before its turn a row is asked for, and how many bytes of it.
const AHEAD: (usize, usize) = (8, 512);

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cpu: &Cpu, launch: &GatherLaunch) -> Faults {
    let (single, size) = (Axis::single(3), launch.operands[0].dtype.size());
    let (columns, others) = launch.axes.split_last().expect("a nest has an axis");
    let (rows, outer) = others.split_last().unwrap_or((&single, &[]));
    let (height, width) = ((TILE / columns.len).max(1), columns.len.min(TILE));
    let (down, across) = (whole_parts(rows.len, height), whole_parts(columns.len, width));
    let (count, is_outside) = (steps(&launch.axes), AtomicBool::new(false));
    let streams = pays_to_stream(cpu.isa, count * size, 2 * count * size) && columns.len * size >= 128;
    let work = count * if columns.strides[2] == 0 { 2 * size } else { 32 };
    cpu.team.share(steps(outer) * down * across, work, |tasks| {
        let streaming = streams.then(Streaming::default);
        for task in tasks {
            let (mut offsets, row, column) = ([0; 3], task / across % down * height, task % across * width);
            locate(outer, task / (across * down), &mut offsets);
            let tile = Tile { cpu, launch, offsets, rows, columns, streaming: streaming.as_ref() };
            let (rows, columns) = (row..rows.len.min(row + height), column..columns.len.min(column + width));
            // SAFETY: the tile lies inside the operands, and is this thread's.
            if !unsafe { with_bits!(size, B => tile.copy::<B>(rows, columns)) } {
                is_outside.store(true, Ordering::Relaxed);
            }
        }
    });
    if is_outside.into_inner() { Fault::IndexOutOfRange.into() } else { Faults::NONE }
}

struct Tile<'a> {
    cpu: &'a Cpu,
    launch: &'a GatherLaunch,
    offsets: [isize; 3],
    rows: &'a Axis,
    columns: &'a Axis,
    streaming: Option<&'a Streaming>,
}

impl Tile<'_> {
    /// Where an operand's rows start in that column, and the stride along them.
    #[inline(always)]
    fn operand<T>(&self, at: usize, column: usize) -> (impl Fn(usize) -> *mut T + use<T>, isize) {
        let (down, across) = (self.rows.strides[at], self.columns.strides[at]);
        let first = Elements::<T>::new(self.launch.operands[at].address)
            .0
            .wrapping_offset(self.offsets[at] + column as isize * across);
        (move |row| first.wrapping_offset(row as isize * down), across)
    }

    /// Returns whether every index was in range. Else the output is given up.
    unsafe fn copy<B: Copy>(&self, rows: Range<usize>, columns: Range<usize>) -> bool {
        let GatherLaunch { len, stride, .. } = *self.launch;
        let ((output, _), (source, step)) = (self.operand::<B>(0, columns.start), self.operand::<B>(1, columns.start));
        let ((indices, index_step), bytes) = (self.operand::<i64>(2, columns.start), columns.len() * size_of::<B>());
        // SAFETY: the tile lies inside the operands, and only an index in range is followed.
        unsafe {
            if index_step == 0 && step == 1 && bytes >= 32 {
                let slice = |row: usize| from_start(indices(row).read(), len);
                for row in rows {
                    if row + AHEAD.0 < self.rows.len {
                        let later =
                            source(row + AHEAD.0).wrapping_offset((slice(row + AHEAD.0) as isize).wrapping_mul(stride));
                        (0..bytes.min(AHEAD.1) + 63)
                            .step_by(64)
                            .for_each(|at| prefetch(later.wrapping_byte_add(at.min(bytes - 1))));
                    }
                    if slice(row) >= len {
                        return false;
                    }
                    let (from, to) = (source(row).offset(slice(row) as isize * stride).cast(), output(row).cast());
                    match self.streaming {
                        Some(streaming) => streaming.copy(self.cpu.isa, from, to, bytes),
                        None => to.copy_from_nonoverlapping(from, bytes),
                    }
                }
                return true;
            }
            let by_elements = inlined!(|index_step: isize, step: isize, stride: isize| rows.clone().all(|row| {
                let (output, source, indices) = (output(row), source(row), indices(row));
                (0..columns.len() as isize).all(|column| {
                    let at = from_start(indices.offset(column * index_step).read(), len);
                    if at < len {
                        output.offset(column).write(source.offset(column * step + at as isize * stride).read());
                    }
                    at < len
                })
            }));
            // Along a contiguous axis the loop needs no products.
            if (index_step, step, stride) == (1, 0, 1) {
                by_elements(1, 0, 1)
            } else {
                by_elements(index_step, step, stride)
            }
        }
    }
}
