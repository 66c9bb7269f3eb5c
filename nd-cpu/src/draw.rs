//! Random numbers.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use nd_core::Faults;
use nd_core::backend::DrawLaunch;
use nd_core::kernel::{DrawKernel, DrawTile};
use nd_core::lanes::Isa;
use nd_core::random::Key;

use crate::Cpu;
use crate::loops::Each;
use crate::map::HEAVY_WORK;
use crate::stage::{Patch, Streaming, is_plain, pays_to_stream};

/// The elements in a tile.
const TILE: usize = 8 * DrawKernel::STEP;
/// The output and the most parameters.
const OPERANDS: usize = 3;

#[repr(align(64))]
struct Stage(#[expect(dead_code, reason = "it is used through pointers")] [u64; TILE]);

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &DrawLaunch) -> Faults {
    // A kernel that shares no block has a rejection loop.
    let cost = if launch.kernel.share() == 1 { 16 * HEAVY_WORK } else { 4 * HEAVY_WORK / launch.kernel.share() };
    let faults = AtomicU8::new(0);
    cpu.team.share(launch.len.div_ceil(TILE), launch.len.saturating_mul(cost), |tiles| {
        // SAFETY: the launch is valid, and each tile is given to one thread.
        faults.fetch_or(unsafe { run_tiles(cpu.isa, launch, tiles) }.0, Ordering::Relaxed);
    });
    Faults(faults.into_inner())
}

unsafe fn run_tiles(isa: Isa, launch: &DrawLaunch, tiles: Range<usize>) -> Faults {
    let DrawLaunch { kernel, key, stored_key, len, ref operands } = *launch;
    // SAFETY: a u64 is stored there.
    let read = |address| unsafe { crate::pointer(address).cast::<u64>().read() };
    let key = stored_key.map_or(key, |[seed, draw]| Key { seed: read(seed), draw: read(draw) });
    let mut stages = [const { MaybeUninit::<Stage>::uninit() }; OPERANDS];
    let stages = stages.each_mut().map(|stage| stage.as_mut_ptr().cast::<u8>());
    let (mut pointers, mut fixed): (Each<_>, _) = (stages[..operands.len()].into(), 0);
    for (at, operand) in operands.iter().enumerate() {
        if let Some(word) = operand.repeated_constant() {
            // SAFETY: a stage has more words than that.
            unsafe { stages[at].cast::<[u64; DrawKernel::STEP]>().write([word; DrawKernel::STEP]) };
            fixed |= 1 << at;
        }
    }
    let bytes = len * operands[0].dtype.size();
    let (streaming, mut faults) = (pays_to_stream(isa, bytes, bytes).then(Streaming::default), Faults::NONE);
    for first in tiles.map(|tile| tile * TILE) {
        let len = TILE.min(len - first);
        let patch =
            |at: usize, from: usize, len, stride| Patch::new(&operands[at], from as isize, (1, 0), (len, stride));
        let spare = len.next_multiple_of(DrawKernel::STEP) - len;
        let is_direct = spare == 0 && streaming.is_none() && is_plain(operands[0].dtype, 1);
        let output = patch(0, first, len, 1);
        pointers[0] = if is_direct { output.start } else { stages[0] };
        // SAFETY: the patches lie inside the operands, and a stage has room for a tile of any type.
        unsafe {
            for at in (1..operands.len()).filter(|at| fixed >> at & 1 == 0) {
                pointers[at] = if spare == 0 { patch(at, first, len, 1).start } else { stages[at] };
                if spare > 0 {
                    // The spare lanes repeat a parameter, so that they fault only as that does.
                    patch(at, first, len, 1).load(isa, stages[at], len);
                    patch(at, first, spare, 0).load(isa, stages[at].add(len * operands[at].dtype.size()), spare);
                }
            }
            faults |= kernel.run(isa, &DrawTile { key, first: first as u64, len, operands: &pointers, fixed });
            if !is_direct {
                output.store(isa, stages[0], len, streaming.as_ref());
            }
        }
    }
    faults
}
