//! Putting and adding elements at computed positions, without the races of float atomics.

use nd_core::backend::{Address, Lines, Operand, ScatterLaunch, SortKey, SortLaunch};
use nd_core::{DType, Result};
use nd_kernels::BLOCK;
use nd_kernels::toolkit::{
    FEW_COLUMNS, FEW_INDICES, SCATTER_ATOMIC, SCATTER_FEW, SCATTER_KEYS, SCATTER_LAST, SCATTER_ONE, SCATTER_RUNS,
};

use super::{sort, threads, unsigned};
use crate::Cuda;
use crate::args::Args;
use crate::reduce::TICKETS;

/// The most spans of indices for each variant of [`SCATTER_FEW`], and the most sums of all spans.
const MOST_SPANS: [usize; 3] = [1, 256, 128];
const MOST_SUMS: usize = 2 * TICKETS * BLOCK;
/// From this many values, throughput counts for more than latency.
const MANY: usize = 1 << 22;
/// A word for each of this many rows stays in the cache. With many more, sorting beats [`SCATTER_LAST`].
const MOST_CACHED_ROWS: usize = 1 << 20;

/// The shape of a launch of `scatter_few.cuh`.
struct Marking {
    variant: usize,
    /// The threads for the target.
    owners: usize,
    span: usize,
    chunk: usize,
}

impl Marking {
    /// `None` if sorting the indices is quicker.
    fn new(launch: &ScatterLaunch) -> Option<Self> {
        let ScatterLaunch { target, lines: Lines { outer, len, inner }, count, adds, .. } = *launch;
        let is_wide = adds && target.dtype.is_float() && inner >= FEW_COLUMNS[2] && outer * count * inner >= MANY;
        let variant = if is_wide { 2 } else { adds.into() };
        let lanes = inner.div_ceil(FEW_COLUMNS[variant]);
        let (size, rows) = (outer * len * inner, ((BLOCK - 1).div_ceil(lanes) + 1).min(len));
        let chunk = (BLOCK / rows * 1024).min(FEW_INDICES[variant]);
        let (chunks, most) = (count.div_ceil(chunk), (MOST_SUMS / size).min(MOST_SPANS[variant]));
        // Each block reads all indices of its span, which costs little beside the values if there are few rows.
        // They must be short enough for the block's other threads to help with a crowded one.
        let has_few_rows = adds && outer == 1 && len <= 2 * BLOCK && size >= BLOCK && lanes <= BLOCK / 16;
        (chunks <= most || has_few_rows).then(|| Self {
            variant,
            owners: outer * len * lanes,
            span: chunks.div_ceil(most) * chunk,
            chunk,
        })
    }
}

/// # Safety
/// The launch is valid, and `flags` outlives it.
pub(super) unsafe fn run(cuda: &Cuda, launch: &ScatterLaunch, flags: Address) -> Result<()> {
    let ScatterLaunch { target, initial, lines: Lines { outer, len, inner }, indices, count, values, adds } = *launch;
    let dtype = if adds && target.dtype.is_float() { target.dtype } else { target.dtype.bits() };
    let start = |indices: Address, source: Address, count: usize| {
        let mut args = Args::new(cuda);
        args.addresses([target.address, indices, source, values.constant.unwrap_or(0)])
            .counts([outer, len, inner, count])
            .word(flags);
        args
    };
    let (is_single, is_atomic) = (!adds && count == 1, adds && dtype.is_integer() && dtype.size() >= 4);
    // SAFETY: these are the arguments of the scatters' templates.
    unsafe {
        if let Some(Marking { variant, owners, span, chunk }) =
            Marking::new(launch).filter(|_| !is_single && !is_atomic)
        {
            let (spans, mut args) = (count.div_ceil(span), start(indices, values.address, count));
            let sums = if spans > 1 { args.temporary(8 * outer * len * inner * spans)? } else { 0 };
            args.word(initial).counts([span, chunk]).word(sums).tickets(spans)?;
            return args.run((&SCATTER_FEW, dtype, variant), (threads(owners).0, spans));
        }
        launch.initial_copy().map_or(Ok(()), |copy| crate::map::run(cuda, &copy, 0))?;
        if is_single {
            return start(indices, values.address, count).run((&SCATTER_ONE, dtype, 0), threads(outer * inner));
        }
        if is_atomic {
            let blocks = threads((outer * count * inner).div_ceil(8)).0.min(6 * cuda.info.multiprocessors);
            return start(indices, values.address, count).run((&SCATTER_ATOMIC, dtype, 1), (blocks, 1));
        }
        // This clears a word for each row of the target, which must not cost more than the values do.
        if !adds && len <= MOST_CACHED_ROWS.min(outer * count * inner) {
            let mut finding = start(indices, 0, count);
            let ends = finding.zeros(len * size_of::<u64>())?;
            finding.word(ends).run((&SCATTER_LAST, DType::U64, 0), threads(count))?;
            let mut putting = start(indices, values.address, count);
            return putting.word(ends).run((&SCATTER_LAST, dtype, 1), threads(outer * count * inner));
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
