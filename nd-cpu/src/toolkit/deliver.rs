//! Sending events along the rows that have fired.

use std::ops::Range;

use nd_core::backend::DeliverLaunch;
use nd_core::kernel::prefetch;
use nd_core::{DType, Element, inlined};

use super::Elements;
use crate::Cpu;

/// What an entry costs, in bytes moved: its sum is anywhere.
const ENTRY_WORK: usize = 32;
/// The rows that are found, and asked for from memory, before the first of them is sent.
const AHEAD: usize = 4;
/// From this many sums, a ring is beyond the second-level cache.
const FAR_SUMS: usize = 1 << 17;
/// The entries of a row that are asked for.
const MOST_PREFETCHED: usize = 256;

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cpu: &Cpu, launch: &DeliverLaunch) {
    // SAFETY: as the caller promises.
    unsafe { if launch.matrix.values.dtype == DType::F32 { of::<f32>(cpu, launch) } else { of::<f64>(cpu, launch) } }
}

/// The positions of the bools that are true, of which there are few.
#[inline(always)]
fn each_true(bools: &[u8], mut visit: impl FnMut(usize)) {
    let (words, rest) = bools.as_chunks::<8>();
    for (at, &word) in words.iter().enumerate() {
        let mut word = u64::from_le_bytes(word);
        while word != 0 {
            visit(8 * at + word.trailing_zeros() as usize / 8);
            word &= word - 1;
        }
    }
    for (at, &is_true) in rest.iter().enumerate() {
        if is_true != 0 {
            visit(8 * words.len() + at)
        }
    }
}

/// The entries and the ring. Its methods take a copy, which stays in registers across the stores.
#[derive(Clone, Copy)]
struct Wiring<T> {
    columns: Elements<u32>,
    values: Elements<T>,
    sums: Elements<i64>,
    due: usize,
    len: usize,
}

impl<T: Element> Wiring<T> {
    #[inline(always)]
    fn sum_of(self, column: u32) -> *mut i64 {
        let place = self.due + column as usize;
        self.sums.at(if place < self.len { place } else { place - self.len })
    }

    /// Those of a row's entries that are in some columns. Their sums are asked for from memory.
    #[inline(always)]
    unsafe fn narrow(self, entries: Range<usize>, own: &Range<usize>) -> Range<usize> {
        // SAFETY: they are entries of the matrix.
        let all = unsafe { self.columns.run(entries.start, entries.len()) };
        let before = inlined!(|end: usize| all.partition_point(|&column| (column as usize) < end));
        let first = if own.start == 0 { 0 } else { before(own.start) };
        let end = if own.end == self.len { all.len() } else { before(own.end) };
        if self.len >= FAR_SUMS {
            for &column in all[first..end].iter().take(MOST_PREFETCHED) {
                prefetch(self.sum_of(column));
            }
        }
        entries.start + first..entries.start + end
    }

    #[inline(always)]
    unsafe fn send(self, entries: Range<usize>) {
        for entry in entries {
            // SAFETY: the entry is in range, its value is an integer that fits, and its sum is this thread's.
            unsafe {
                *self.sum_of(*self.columns.at(entry)) +=
                    (*self.values.at(entry)).cast::<f64>().to_int_unchecked::<i64>()
            };
        }
    }

    /// Sends the entries in some columns. A row waits for its entries, and then for their sums, while those before it
    /// are worked on.
    #[inline(always)]
    unsafe fn send_all(self, starts: Elements<i64>, fired: &[u8], own: Range<usize>) {
        let (mut found, mut narrowed, mut turn) = ([const { 0..0 }; AHEAD], 0..0, 0);
        let mut push = inlined!(move |entries: Range<usize>| {
            for at in entries.clone().take(MOST_PREFETCHED).step_by(64 / size_of::<T>()) {
                prefetch(self.columns.at(at));
                prefetch(self.values.at(at));
            }
            // SAFETY: as the caller promises.
            unsafe {
                let next = self.narrow(std::mem::replace(&mut found[turn % AHEAD], entries), &own);
                self.send(std::mem::replace(&mut narrowed, next));
            }
            turn += 1;
        });
        // SAFETY: each row has a start and an end.
        each_true(fired, inlined!(|row| push(unsafe { *starts.at(row) as usize..*starts.at(row + 1) as usize })));
        for _ in 0..=AHEAD {
            push(0..0);
        }
    }
}

unsafe fn of<T: Element>(cpu: &Cpu, launch: &DeliverLaunch) {
    let DeliverLaunch { matrix, len, targets, .. } = *launch;
    let [starts, sums, arrived, blank] =
        [matrix.starts, launch.sums, launch.arrived, launch.blank].map(Elements::<i64>::new);
    // SAFETY: the launch is valid. A thread has the sums of its own columns, and then those of its own targets.
    unsafe {
        let (fired, due) =
            (Elements::<u8>::new(launch.fired).run(0, matrix.rows), *Elements::<u64>::new(launch.due).at(0) as usize);
        let wiring = Wiring::<T> {
            columns: Elements::new(matrix.columns),
            values: Elements::new(matrix.values.address),
            sums,
            due,
            len,
        };
        let (mut count, parts) = (0, cpu.team.threads());
        each_true(fired, |_| count += 1);
        cpu.team.share(parts, count * matrix.entries.div_ceil(matrix.rows) * ENTRY_WORK, |own| {
            cpu.isa.enter(inlined!(|| wiring.send_all(starts, fired, own.start * len / parts..own.end * len / parts)))
        });
        cpu.team.share(targets, targets * 16, |own| {
            arrived.at(own.start).copy_from_nonoverlapping(sums.at(due + own.start), own.len());
            [sums.from(due), blank].into_iter().for_each(|zeros| zeros.at(own.start).write_bytes(0, own.len()));
        });
    }
}
