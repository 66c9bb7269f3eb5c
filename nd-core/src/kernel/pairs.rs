//! Kernels for all pairs of rows.

use std::fmt;

use super::FoldPrograms;
use crate::formula::{Fold, PairSum, Reduction};
use crate::ir::{Program, Tracer, trace};
use crate::lanes::{Isa, OneLane, Target, Value, Vector, per_isa};

/// The functions of a [`PairKernel`] as IR.
#[derive(Clone, Debug)]
pub struct PairPrograms {
    /// `(sum, x, y) → sum`
    pub add: Program,
    /// `sum of a row with itself → weight`, if the sum is weighted.
    pub weight: Option<Program>,
    /// `sum → (result, unreliable: bool)`
    pub finish: Program,
    /// The reduction that redoes an unreliable pair.
    pub exact: FoldPrograms,
}

/// [`PairKernel::ROWS`] rows of x against some panels of y, in host memory and in the kernel's type.
#[derive(Clone, Copy, Debug)]
pub struct PairTile {
    /// Contiguous rows of `depth` elements.
    pub rows: [*const u8; PairKernel::ROWS],
    /// Panels one after another. A panel is [`PairKernel::panel_width`] rows of y, transposed.
    pub panels: *const u8,
    /// How many panels there are.
    pub panel_count: usize,
    /// The length of a row.
    pub depth: usize,
    /// Room for the results as a dense matrix, with a row for each of `rows`.
    pub results: *mut u8,
}

struct Loop {
    panel_width: usize,
    run: unsafe fn(&PairTile),
}

/// The quick form of a reduction over all pairs of rows, which can be launched.
pub struct PairKernel {
    name: &'static str,
    trace: fn() -> PairPrograms,
    loops: [Loop; 4],
}

impl PairKernel {
    /// The rows of x in a tile. With two registers a row, the sums leave four of AVX2's registers free.
    pub const ROWS: usize = 6;

    pub(crate) const fn new<P: PairSum>() -> Self {
        Self {
            name: P::Exact::NAME,
            trace: || PairPrograms {
                add: trace(|(sum, x, y)| P::add::<Tracer>(sum, x, y)),
                weight: P::WEIGHTED.then(|| trace(P::weight::<Tracer>)),
                finish: trace(P::finish::<Tracer>),
                exact: super::reduce::programs::<P::Exact, _>(),
            },
            loops: per_isa!(X => Loop { panel_width: width::<P, X>(), run: entry::<P, X> }),
        }
    }

    /// The reduction's name. With the operands' dtype it identifies the kernel.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The sum as IR.
    pub fn trace(&self) -> PairPrograms {
        (self.trace)()
    }

    /// The rows of y in a panel.
    pub fn panel_width(&self, isa: Isa) -> usize {
        self.loops[isa as usize].panel_width
    }

    /// Computes a tile.
    ///
    /// # Safety
    /// The machine has `isa`, and the tile's pointers are as it describes them.
    pub unsafe fn run(&self, isa: Isa, tile: &PairTile) {
        // SAFETY: as the caller promises.
        unsafe { (self.loops[isa as usize].run)(tile) }
    }
}

impl fmt::Debug for PairKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PairKernel({})", self.name)
    }
}

const fn width<P: PairSum, X: Target>() -> usize {
    if size_of::<P::Item>() == 8 { X::Lanes::<f64, 1>::LANES } else { X::Lanes::<f32, 2>::LANES }
}

unsafe fn entry<P: PairSum, X: Target>(tile: &PairTile) {
    // SAFETY: see `PairKernel::run`.
    X::enter(inlined!(move || unsafe {
        if const { size_of::<P::Item>() == 8 } {
            sweep::<P, X, X::Lanes<f64, 1>>(*tile)
        } else {
            sweep::<P, X, X::Lanes<f32, 2>>(*tile)
        }
    }))
}

#[inline(always)]
unsafe fn sweep<P: PairSum, X: Target, E: Vector>(tile: PairTile) {
    let PairTile { rows, panels, panel_count, depth, results } = tile;
    let (rows, zero) = (rows.map(<*const u8>::cast::<P::Item>), Value::<E, P::Item>::of(0.0));
    // SAFETY: every access stays inside what the tile describes.
    unsafe {
        let mut own_sums = [Value::<OneLane, P::Item>::of(0.0); PairKernel::ROWS];
        for at in 0..if P::WEIGHTED { depth } else { 0 } {
            for (sum, row) in own_sums.iter_mut().zip(rows) {
                *sum = P::add(*sum, Value::splat(*row.add(at)), Value::splat(*row.add(at)));
            }
        }
        let weights = own_sums.map(|sum| P::weight(sum).get());
        for index in 0..panel_count {
            let panel = panels.cast::<P::Item>().add(index * depth * E::LANES);
            let (mut sums, mut own_sum) = ([zero; PairKernel::ROWS], zero);
            for at in 0..depth {
                let y = E::load(panel.add(at * E::LANES));
                own_sum = P::add(own_sum, y, y);
                for row in 0..PairKernel::ROWS {
                    sums[row] = P::add(sums[row], Value::splat(*rows[row].add(at)), y);
                }
            }
            let panel_weights = P::weight(own_sum);
            for row in 0..PairKernel::ROWS {
                let sum = if P::WEIGHTED { sums[row] * Value::splat(weights[row]) * panel_weights } else { sums[row] };
                let (result, unreliable) = P::finish(sum);
                let result = unreliable.patch(result, inlined!(|| redo::<P, X, E>(rows[row], panel, depth)));
                E::store(results.cast::<P::Item>().add((row * panel_count + index) * E::LANES), result);
            }
        }
    }
}

/// The exact results of one row and one panel.
#[inline(never)]
unsafe fn redo<P: PairSum, X: Target, E: Vector>(
    row: *const P::Item,
    panel: *const P::Item,
    depth: usize,
) -> Value<E, P::Item> {
    type Exact<P> = <<P as PairSum>::Exact as Reduction>::Fold;
    // SAFETY: the pointers are those of `sweep`.
    X::enter(inlined!(move || unsafe {
        let (mut state, zero) = (Exact::<P>::identity::<E>(), Value::splat(0));
        for at in 0..depth {
            let item = (Value::splat(*row.add(at)), E::load(panel.add(at * E::LANES)));
            state = Exact::<P>::step::<E, 1>(state, [item], zero, zero);
        }
        P::Exact::finish::<E>(state, Value::splat(depth as f64), Value::splat(0.0))
    }))
}
