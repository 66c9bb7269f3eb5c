//! Gathers, scatters, scans and sorts.

mod best_match;
mod compress;
mod gather;
mod scan;
mod scatter;
mod search;
mod sort;
mod sparse;

use nd_core::backend::{Address, Outcome, SortKey, ToolkitLaunch};
use nd_core::{DType, Result, bail};
use nd_kernels::{BLOCK, Loop, Routine, Unit};

use crate::Cuda;
use crate::args::{Args, MOST_POINTS};

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &ToolkitLaunch) -> Result<Outcome> {
    let has_indices = matches!(launch, ToolkitLaunch::Gather(_) | ToolkitLaunch::Scatter(_));
    // SAFETY: as the caller promises.
    cuda.watched(has_indices, |flags| unsafe {
        match launch {
            ToolkitLaunch::Gather(launch) => gather::run(cuda, launch, flags),
            ToolkitLaunch::Scatter(launch) => scatter::run(cuda, launch, flags),
            ToolkitLaunch::Compress(launch) => compress::run(cuda, launch),
            ToolkitLaunch::Scan(launch) => scan::run(cuda, launch),
            ToolkitLaunch::Sort(launch) => sort::run(cuda, launch),
            ToolkitLaunch::Search(launch) => search::run(cuda, launch),
            ToolkitLaunch::BestMatch(launch) => best_match::run(cuda, launch),
            ToolkitLaunch::SparseProduct(launch) => sparse::multiply(cuda, launch),
            ToolkitLaunch::Deliver(launch) => sparse::deliver(cuda, launch),
        }
    })
}

/// A routine, the dtype of its elements, and its variant.
type Form = (&'static Routine, DType, usize);

impl Args<'_> {
    fn addresses<const N: usize>(&mut self, addresses: [Address; N]) -> &mut Self {
        self.offsets(addresses.map(|address| address as i64))
    }

    fn counts<const N: usize>(&mut self, counts: [usize; N]) -> &mut Self {
        self.offsets(counts.map(|count| count as i64))
    }

    fn order(&mut self, key: SortKey) -> &mut Self {
        self.word(key.sign).word(key.infinity).word(key.flip)
    }

    /// The ticket counter and the entries of `lookback.cuh`, for lines of that many tiles.
    fn lookback(&mut self, lines: usize, tiles: usize, state_bytes: usize) -> Result<&mut Self> {
        let start = if tiles > 1 { self.zeros(8 + lines * 2 * tiles * 2 * state_bytes)? } else { 0 };
        Ok(self.addresses([start, start + 8]))
    }

    /// # Safety
    /// As [`launch`](Self::launch), with full blocks.
    unsafe fn run(&mut self, (routine, dtype, variant): Form, grid: (usize, usize)) -> Result<()> {
        if grid.0 > MOST_POINTS {
            bail!(Unsupported, "the array has too many elements for one launch: work on parts of it");
        }
        let function = self.cuda().function(&Unit::new(Loop::Routine(routine, variant), [dtype]))?;
        // SAFETY: as the caller promises.
        unsafe { self.launch(function, grid, (BLOCK, 1)) }
    }
}

/// The grid with a thread for each of that many.
fn threads(count: usize) -> (usize, usize) {
    (count.div_ceil(BLOCK), 1)
}

/// The unsigned integer of that many bytes.
fn unsigned(bytes: usize) -> DType {
    [DType::U8, DType::U16, DType::U32, DType::U64][bytes.ilog2() as usize]
}
