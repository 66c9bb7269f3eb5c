//! Copying the elements that a mask picks.

use std::mem::MaybeUninit;

use nd_core::backend::CompressLaunch;
use smallvec::SmallVec;

use super::{Elements, with_bits};
use crate::Cpu;
use crate::loops::parts;

/// The elements of a task, and of the pieces that it copies.
const CHUNK: usize = 16 << 10;
const PIECE: usize = 256;

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cpu: &Cpu, launch: &CompressLaunch) {
    // SAFETY: as the caller promises.
    unsafe {
        match launch.source {
            Some(source) => with_bits!(launch.output.dtype.size(), B => {
                let source = Elements::<B>::new(source);
                compress(cpu, launch, move |at| source.at(at).read())
            }),
            None => compress(cpu, launch, |at| at as i64),
        }
    }
}

/// Of at most a piece.
#[inline]
fn count(mask: &[u8]) -> usize {
    let (words, rest) = mask.as_chunks::<8>();
    let bytes = words.iter().map(|word| u64::from_ne_bytes(*word)).sum::<u64>().to_ne_bytes();
    bytes.iter().chain(rest).map(|&byte| usize::from(byte)).sum()
}

unsafe fn compress<B: Copy>(cpu: &Cpu, launch: &CompressLaunch, element: impl Fn(usize) -> B + Sync) {
    // SAFETY: the launch is valid.
    let (mask, output) =
        (unsafe { Elements::<u8>::new(launch.mask).run(0, launch.len) }, Elements::<B>::new(launch.output.address));
    let chunk = |task: usize| &mask[task * CHUNK..mask.len().min((task + 1) * CHUNK)];
    let mut starts: SmallVec<[usize; 32]> = smallvec::smallvec![0; mask.len().div_ceil(CHUNK)];
    let counts = Elements(starts.as_mut_ptr()).from(1);
    cpu.team.share(starts.len() - 1, mask.len(), |tasks| {
        // SAFETY: each task has an entry of its own.
        tasks.for_each(|task| unsafe { counts.at(task).write(chunk(task).chunks(PIECE).map(count).sum()) });
    });
    (1..starts.len()).for_each(|task| starts[task] += starts[task - 1]);
    cpu.team.share(starts.len(), mask.len() * 16, |tasks| {
        let (mut next, first) = (starts[tasks.start], tasks.start * CHUNK);
        for piece in parts(mask.len().min(tasks.end * CHUNK) - first, PIECE) {
            let (first, picks) = (first + piece.start, &mask[first..][piece]);
            // Writing each element and keeping only some needs no branch.
            let (mut kept, mut len) = ([const { MaybeUninit::<B>::uninit() }; PIECE], 0);
            if count(picks) > 0 {
                for (at, &pick) in picks.iter().enumerate() {
                    // SAFETY: a bool is 0 or 1, so no more are kept than have been seen.
                    unsafe { kept.get_unchecked_mut(len).write(element(first + at)) };
                    len += usize::from(pick);
                }
            }
            // SAFETY: the output has room for all picks, and these places are this task's.
            unsafe { output.at(next).copy_from_nonoverlapping(kept.as_ptr().cast(), len) };
            next += len;
        }
    });
}
