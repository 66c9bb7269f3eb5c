//! Sorting rows: short ones in a block, long ones by radix, and only the first few of either by selection.

use nd_core::Result;
use nd_core::backend::{Address, Operand, SortLaunch};
use nd_kernels::BLOCK;
use nd_kernels::toolkit::{SELECT, SORT_COUNT, SORT_PASS, SORT_SHORT, SORTED, TILE};

use super::threads;
use crate::Cuda;
use crate::args::Args;

/// The fewest and the most elements that a warp selects from, if a row has several.
const SEGMENT: (usize, usize) = (2048, 1 << 30);

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cuda: &Cuda, launch: &SortLaunch) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe {
        if launch.keep <= 32 && launch.len > 4 * launch.keep.max(16) {
            select(cuda, launch, 0)
        } else if launch.len <= BLOCK * SORTED {
            short(cuda, launch)
        } else {
            radix(cuda, launch)
        }
    }
}

unsafe fn short(cuda: &Cuda, launch: &SortLaunch) -> Result<()> {
    let SortLaunch { input, rows, len, keep, key, values, positions } = *launch;
    let (mut args, members) = (Args::new(cuda), len.div_ceil(SORTED).next_power_of_two());
    args.addresses([input.address, values.unwrap_or(0), positions.unwrap_or(0)]).counts([rows]).pair(len, keep);
    // SAFETY: these are the arguments of `sort_short.cuh`.
    unsafe { args.counts([members]).order(key).run((&SORT_SHORT, input.dtype.bits(), 0), threads(rows * members)) }
}

/// Few rows are cut into segments, and the best of those are selected from again.
unsafe fn select(cuda: &Cuda, launch: &SortLaunch, origins: Address) -> Result<()> {
    let SortLaunch { input, rows, len, keep, key, mut values, mut positions } = *launch;
    let segments = (cuda.info.multiprocessors * 32 / rows).min(len / SEGMENT.0).max(len.div_ceil(SEGMENT.1));
    let mut args = Args::new(cuda);
    if segments > 1 {
        values = Some(args.temporary(rows * segments * keep * input.dtype.size())?);
        positions = Some(args.temporary(rows * segments * keep * size_of::<i64>())?);
    }
    let [values, positions] = [values, positions].map(|address| address.unwrap_or(0));
    args.addresses([input.address, values, positions, origins]).counts([rows, len, segments, keep]).order(key);
    // SAFETY: these are the arguments of `select.cuh`, and each segment has `keep` elements to give.
    unsafe {
        args.run((&SELECT, input.dtype.bits(), 0), threads(32 * rows * segments))?;
        let rest = SortLaunch { input: Operand { address: values, ..input }, len: segments * keep, ..*launch };
        if segments > 1 { select(cuda, &rest, positions) } else { Ok(()) }
    }
}

unsafe fn radix(cuda: &Cuda, launch: &SortLaunch) -> Result<()> {
    let SortLaunch { input, rows, len, keep, key, values, positions } = *launch;
    let (dtype, passes, tiles, mut owner) =
        (input.dtype.bits(), input.dtype.size(), len.div_ceil(TILE), Args::new(cuda));
    let [ticket_bytes, count_bytes] = [8 * passes, 8 * rows * passes * BLOCK];
    let tickets = owner.zeros(ticket_bytes + count_bytes + 8 * rows * tiles * BLOCK)?;
    let (counts, progress) = (tickets + ticket_bytes as u64, tickets + (ticket_bytes + count_bytes) as u64);

    // The passes write to two places in turn, of which the outputs are one if they are whole.
    let mut places = |output: Option<Address>, size: usize| -> Result<[Address; 2]> {
        let mut spare = |is_used: bool| if is_used { owner.temporary(rows * len * size) } else { Ok(0) };
        Ok([output.filter(|_| keep == len).map_or_else(|| spare(passes > 2), Ok)?, spare(passes > 1)?])
    };
    let value_places = places(values, passes)?;
    let position_places = if positions.is_some() { places(positions, size_of::<i64>())? } else { [0; 2] };

    let parts = (4 * cuda.info.multiprocessors).div_ceil(rows).min(tiles).max(len.div_ceil(1 << 31));
    let mut args = Args::new(cuda);
    args.addresses([input.address, counts]).counts([len, parts]).order(key);
    // SAFETY: these are the arguments of `sort_count.cuh`.
    unsafe { args.run((&SORT_COUNT, dtype, 0), (rows * parts, 1))? };
    let mut from = [input.address, 0];
    for pass in 0..passes {
        let (left, mut args) = (passes - 1 - pass, Args::new(cuda));
        let (to, width) = match left {
            0 => ([values.unwrap_or(0), positions.unwrap_or(0)], keep),
            _ => ([value_places[left % 2], position_places[left % 2]], len),
        };
        args.addresses(from).addresses(to).counts([len, width]).pair(tiles, pass);
        args.addresses([tickets + 8 * pass as u64, counts, progress]).order(key);
        // SAFETY: these are the arguments of `sort_pass.cuh`.
        unsafe { args.run((&SORT_PASS, dtype, positions.is_some().into()), (rows * tiles, 1))? };
        from = to;
    }
    Ok(())
}
