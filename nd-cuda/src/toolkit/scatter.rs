//! Putting and adding elements at computed positions, without the races of float atomics.

use nd_core::Result;
use nd_core::backend::{Address, Lines, Operand, ScatterLaunch, SortKey, SortLaunch};
use nd_kernels::BLOCK;
use nd_kernels::toolkit::{FEW_INDICES, SCATTER_ATOMIC, SCATTER_FEW, SCATTER_KEYS, SCATTER_ONE, SCATTER_RUNS};

use super::{sort, threads, unsigned};
use crate::Cuda;
use crate::args::Args;
use crate::reduce::TICKETS;

/// The most chunks of indices, and threads for those and the target's elements, that are quicker than sorting.
const MOST_CHUNKS: usize = 256;
const MOST_THREADS: usize = 2 * TICKETS * BLOCK;

/// # Safety
/// The launch is valid, and `flags` outlives it.
pub(super) unsafe fn run(cuda: &Cuda, launch: &ScatterLaunch, flags: Address) -> Result<()> {
    let ScatterLaunch { target, lines: Lines { outer, len, inner }, indices, count, values, adds } = *launch;
    let dtype = if adds && target.dtype.is_float() { target.dtype } else { target.dtype.bits() };
    let start = |indices: Address, source: Address, count: usize| {
        let mut args = Args::new(cuda);
        args.addresses([target.address, indices, source, values.constant.unwrap_or(0)])
            .counts([outer, len, inner, count])
            .word(flags);
        args
    };
    // SAFETY: these are the arguments of the scatters' templates.
    unsafe {
        if !adds && count == 1 {
            return start(indices, values.address, count).run((&SCATTER_ONE, dtype, 0), threads(outer * inner));
        }
        if adds && dtype.is_integer() && dtype.size() >= 4 {
            let blocks = threads((outer * count * inner).div_ceil(8)).0.min(6 * cuda.info.multiprocessors);
            return start(indices, values.address, count).run((&SCATTER_ATOMIC, dtype, 1), (blocks, 1));
        }
        let (size, chunks) = (outer * len * inner, count.div_ceil(FEW_INDICES));
        if chunks <= if adds { MOST_CHUNKS } else { 1 } && size.saturating_mul(chunks) <= MOST_THREADS {
            let mut args = start(indices, values.address, count);
            let sums = if chunks > 1 { args.temporary(8 * size * chunks)? } else { 0 };
            return args.word(sums).tickets(chunks)?.run((&SCATTER_FEW, dtype, adds.into()), (threads(size).0, chunks));
        }

        let mut key_bytes = ((len - 1).max(1).ilog2() as usize / 8 + 1).next_power_of_two();
        let (key, mut owner) = (unsigned(key_bytes), Args::new(cuda));
        let (keys, mut sorted) = (owner.temporary(count * key_bytes)?, owner.temporary(count * key_bytes)?);
        let (mut order, mut source, mut count) = (owner.temporary(count * size_of::<i64>())?, values.address, count);
        owner
            .addresses([keys, indices])
            .counts([count, len])
            .word(flags)
            .run((&SCATTER_KEYS, key, 0), threads(count))?;
        let (input, key) = (Operand { dtype: key, address: keys, constant: None }, SortKey::new(key, false));
        sort::run(
            cuda,
            &SortLaunch { input, rows: 1, len: count, keep: count, key, values: Some(sorted), positions: Some(order) },
        )?;
        loop {
            let chunk_len = if outer * count * inner >= 1 << 24 { 128 } else { 32 };
            let chunks = count.div_ceil(chunk_len);
            let mut next = |words: usize| if chunks > 1 { owner.temporary(2 * chunks * words * 8) } else { Ok(0) };
            let (next, mut args) = ([next(1)?, next(outer * inner)?], start(sorted, source, count));
            args.counts([key_bytes]).word(order).counts([chunk_len, chunks]).addresses(next);
            args.run((&SCATTER_RUNS, dtype, adds.into()), threads(outer * chunks * inner))?;
            if chunks == 1 {
                return Ok(());
            }
            ([sorted, source], order, key_bytes, count) = (next, 0, 8, 2 * chunks);
        }
    }
}
