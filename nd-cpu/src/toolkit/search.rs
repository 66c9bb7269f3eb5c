//! Binary search.

use std::hint::select_unpredictable;

use nd_core::backend::SearchLaunch;

use super::key::{Key, Word};
use super::{Elements, with_bits};
use crate::Cpu;

/// The searches that take their steps together, so that their waits overlap.
const TOGETHER: usize = 8;
/// The longest row whose keys are worked out once for many searches.
const SHORT: usize = 1 << 16;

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
        let (key, mut keys) = (Key::<B>::new(launch.key), Vec::new());
        while !part.is_empty() {
            let row = part.start / per_row;
            let (sorted, end) =
                (Elements::<B>::new(launch.sorted.address).from(row * len), part.end.min((row + 1) * per_row));
            keys.clear();
            if len <= SHORT.min(end - part.start) {
                // SAFETY: the row exists.
                keys.extend(unsafe { sorted.run(0, len) }.iter().map(|&bits| key.of(bits)));
            }
            for first in (part.start..end).step_by(TOGETHER) {
                // SAFETY: these values exist, and each search stays below `len`, whether the row is sorted or not.
                unsafe {
                    let wanted = std::array::from_fn(|at| key.of(values.at((first + at).min(end - 1)).read()));
                    let counts = match counts_equal {
                        _ if keys.is_empty() => count(wanted, len, |at, own| {
                            let other = key.of(sorted.at(at).read());
                            (other < own) | (counts_equal & (other == own))
                        }),
                        true => count(wanted, len, |at, own| *keys.get_unchecked(at) <= own),
                        false => count(wanted, len, |at, own| *keys.get_unchecked(at) < own),
                    };
                    (first..end).zip(counts).for_each(|(at, count)| output.at(at).write(count as i64));
                }
            }
            part.start = end;
        }
    });
}

/// For each key, how many of the positions `0..len` are below it. Those come first.
#[inline(always)]
fn count<B: Word>(wanted: [B; TOGETHER], len: usize, is_below: impl Fn(usize, B) -> bool) -> [usize; TOGETHER] {
    let (mut starts, mut left) = ([0; TOGETHER], len);
    while left > 1 {
        for (start, own) in starts.iter_mut().zip(wanted) {
            *start = select_unpredictable(is_below(*start + left / 2, own), *start + left / 2, *start);
        }
        left -= left / 2;
    }
    std::array::from_fn(|at| starts[at] + usize::from(is_below(starts[at], wanted[at])))
}
