//! The CPU's loop of a [`BestMatchLaunch`](crate::backend::BestMatchLaunch), with a row in each lane.

use crate::DType;
use crate::lanes::{Isa, Real, Target, Value, Vector, per_isa};

/// Some rows, and all classes.
#[derive(Clone, Copy, Debug)]
pub struct MatchTile {
    /// The rows, transposed: [`ROWS`](Self::ROWS) elements for each step of the depth.
    pub x: *const u8,
    /// For each block of [`CLASSES`](Self::CLASSES), their offsets and then their weights, transposed likewise.
    pub blocks: *const u8,
    /// How many blocks there are.
    pub block_count: usize,
    /// The length of a row.
    pub depth: usize,
    /// Room for the best class of each row.
    pub positions: *mut i64,
    /// Room for its score.
    pub scores: *mut u8,
}

impl MatchTile {
    /// The rows of a tile, which fill the widest lanes.
    pub const ROWS: usize = 32;
    /// The classes of a block. With two registers each, the scores leave four of AVX2's registers free.
    pub const CLASSES: usize = 6;

    /// Computes it.
    ///
    /// # Safety
    /// The machine has `isa`, and the pointers are as described, to f32 or f64.
    pub unsafe fn run(&self, isa: Isa, dtype: DType) {
        const LOOPS: [[unsafe fn(&MatchTile); 2]; 4] = per_isa!(X => [entry::<f32, X, 2>, entry::<f64, X, 1>]);
        // SAFETY: as the caller promises.
        unsafe { LOOPS[isa as usize][usize::from(dtype == DType::F64)](self) }
    }
}

unsafe fn entry<T: Real, X: Target, const K: usize>(tile: &MatchTile) {
    // SAFETY: see `MatchTile::run`.
    X::enter(inlined!(move || unsafe { sweep::<T, X::Lanes<T, K>>(*tile) }))
}

#[inline(always)]
unsafe fn sweep<T: Real, E: Vector>(tile: MatchTile) {
    const CLASSES: usize = MatchTile::CLASSES;
    let (x, blocks) = (tile.x.cast::<T>(), tile.blocks.cast::<[T; CLASSES]>());
    for first in (0..MatchTile::ROWS).step_by(E::LANES) {
        let (mut best, mut position) = (Value::<E, T>::splat(T::NEG_INFINITY), Value::<E, T::Bits>::of(0));
        // SAFETY: every access stays inside what the tile describes.
        unsafe {
            for number in 0..tile.block_count {
                let (block, mut scores) = (blocks.add(number * (1 + tile.depth)), [best; CLASSES]);
                for (score, offset) in scores.iter_mut().zip(*block) {
                    *score = Value::splat(offset);
                }
                for at in 0..tile.depth {
                    let own = E::load(x.add(at * MatchTile::ROWS + first));
                    for (score, weight) in scores.iter_mut().zip(&*block.add(1 + at)) {
                        *score = own.mul_add(Value::splat(*weight), *score);
                    }
                }
                for (class, score) in scores.into_iter().enumerate() {
                    let wins = score.gt(best);
                    position = wins.select(Value::of((number * CLASSES + class) as u64), position);
                    best = wins.select(score, best);
                }
            }
            E::store(tile.positions.add(first), position.cast());
            let has_won = best.gt(Value::splat(T::NEG_INFINITY));
            E::store(tile.scores.cast::<T>().add(first), has_won.select(best, Value::splat(T::NAN)));
        }
    }
}
