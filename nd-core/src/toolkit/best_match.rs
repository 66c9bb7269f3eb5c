//! The best of some linear scores for each row.

use super::{launch, named, room};
use crate::backend::{BestMatchLaunch, ToolkitLaunch};
use crate::eval::check_same_device;
use crate::{DType, NDArray, Order, Real, Result, View, bail};

impl<T: Real> View<'_, T> {
    /// For each row x, the j with the highest score `offsets[j] + x · weights[j]`, and that score.
    ///
    /// That is the class that a linear model gives. With `offsets[j] = −|weights[j]|² / 2` it is the nearest row of
    /// `weights`. No other score is stored, so this is far quicker than a product and an `imax`.
    ///
    /// A score is one chain of fused multiply-adds, with the same bits on every device. Of equal ones the first wins.
    /// NaN and −∞ never win, and a row that has nothing else gets 0 and NaN.
    ///
    /// # Errors
    /// Unless the shapes are `[n, d]`, `[k, d]` and `[k]`, with k from 1 to 2³¹.
    pub fn best_match(&self, weights: &View<'_, T>, offsets: &View<'_, T>) -> Result<(NDArray<i64>, NDArray<T>)> {
        named("best_match", || {
            let device = self.device();
            [weights, offsets].iter().try_for_each(|other| check_same_device(device, other.device()))?;
            let (rows, depth, classes) = match (self.shape(), weights.shape(), offsets.shape()) {
                (&[rows, depth], &[classes @ 1..=0x8000_0000, width], &[len]) if (width, len) == (depth, classes) => {
                    (rows, depth, classes)
                }
                (x, weights, offsets) => {
                    bail!(
                        Shape,
                        "the shapes {x:?}, {weights:?} and {offsets:?} are not [n, d], [k, d] and [k], with k above 0"
                    )
                }
            };
            let dense = |array: &View<'_, T>| array.raw().contiguous(Order::C);
            let (x, weights, offsets) = (dense(self)?, dense(weights)?, dense(offsets)?);
            let (positions, scores) = (room(device, &[rows], DType::I64)?, room(device, &[rows], T::DTYPE)?);
            let best = BestMatchLaunch {
                x: x.operand(),
                weights: weights.address(),
                offsets: offsets.address(),
                rows,
                depth,
                classes,
                positions: positions.address(),
                scores: scores.address(),
            };
            // SAFETY: all are dense and have those shapes.
            unsafe {
                launch("best_match", &[&positions, &scores], &[&x, &weights, &offsets], ToolkitLaunch::BestMatch(best))?
            };
            Ok((View::wrap(positions), View::wrap(scores)))
        })
    }
}
