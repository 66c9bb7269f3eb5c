//! Binary search.

use std::hint::select_unpredictable;

use nd_core::backend::SearchLaunch;

use super::key::{Key, Word};
use super::{Elements, with_bits};
use crate::Cpu;

/// The searches that take their steps together, so that their waits overlap.
const TOGETHER: usize = 8;

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cpu: &Cpu, launch: &SearchLaunch) {
    // SAFETY: as the caller promises.
    unsafe { with_bits!(launch.sorted.dtype.size(), B => search::<B>(cpu, launch)) }
}

unsafe fn search<B: Word>(cpu: &Cpu, launch: &SearchLaunch) {
    let SearchLaunch { len, shape: (rows, per_row), counts_equal, .. } = *launch;
    let (values, output) = (Elements::<B>::new(launch.values), Elements::<i64>::new(launch.output));
    let work = (rows * per_row).saturating_mul(16 * (1 + len.ilog2() as usize));
    cpu.team.share(rows * per_row, work, |mut part| {
        let key = Key::<B>::new(launch.key);
        while !part.is_empty() {
            let row = part.start / per_row;
            let (sorted, end) =
                (Elements::<B>::new(launch.sorted.address).from(row * len), part.end.min((row + 1) * per_row));
            for first in (part.start..end).step_by(TOGETHER) {
                // SAFETY: these values exist, and each search stays below `len`, whether the row is sorted or not.
                unsafe {
                    let keys: [B; TOGETHER] =
                        std::array::from_fn(|at| key.of(values.at((first + at).min(end - 1)).read()));
                    let is_below = |at: usize, own: B| {
                        let other = key.of(sorted.at(at).read());
                        (other < own) | (counts_equal & (other == own))
                    };
                    let (mut starts, mut left) = ([0; TOGETHER], len);
                    while left > 1 {
                        for (start, &own) in starts.iter_mut().zip(&keys) {
                            *start += select_unpredictable(is_below(*start + left / 2, own), left / 2, 0);
                        }
                        left -= left / 2;
                    }
                    for (at, (start, own)) in (first..end).zip(starts.into_iter().zip(keys)) {
                        output.at(at).write(start as i64 + i64::from(is_below(start, own)));
                    }
                }
            }
            part.start = end;
        }
    });
}
