//! Random orders and selections.

use super::{Generator, builtin};
use crate::eval::{Input, check_same_device};
use crate::layout::resolve_axis;
use crate::ops::{Pairwise, PairwiseOp, Reduce, ReduceOp, Transform, TransformOp};
use crate::{DType, Element, Float, Index, NDArray, Result, Side, View, bail, s};

/// Whether a choice may take the same entry again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// Each pick is from all entries.
    With,
    /// Each pick is from the entries that are left.
    Without,
}

/// Each of these is one draw, and takes an array on the generator's device.
impl Generator {
    /// The numbers below `len` in a random order: the one that sorts as many random 64-bit words.
    pub fn permutation(&mut self, len: usize) -> Result<NDArray<i64>> {
        self.as_one("permutation", |rng| rng.order(len))
    }

    /// A copy with the entries along an axis in a random order, which is the same for the whole array.
    pub fn shuffle<T: Element>(&mut self, x: &View<'_, T>, axis: impl Index) -> Result<NDArray<T>> {
        self.pick("shuffle", x, axis.to_isize(), |rng, len| rng.order(len))
    }

    /// `count` entries along an axis, each as likely as the others, in the order in which they are picked.
    ///
    /// # Errors
    /// If the axis has too few entries.
    pub fn choice<T: Element>(
        &mut self,
        x: &View<'_, T>,
        axis: impl Index,
        count: usize,
        replacement: Replacement,
    ) -> Result<NDArray<T>> {
        self.pick("choice", x, axis.to_isize(), |rng, len| rng.even_positions(len, count, replacement))
    }

    /// As [`choice`](Self::choice), with chances in proportion to a weight for each entry.
    ///
    /// It reads the range of the weights back to check them, and so waits for a GPU.
    ///
    /// # Errors
    /// If a weight is negative or not finite, or if too few are above zero.
    pub fn weighted_choice<T: Element, W: Float>(
        &mut self,
        x: &View<'_, T>,
        axis: impl Index,
        count: usize,
        weights: &View<'_, W>,
        replacement: Replacement,
    ) -> Result<NDArray<T>> {
        self.pick("weighted_choice", x, axis.to_isize(), |rng, len| {
            rng.weighted_positions(len, count, &weights.cast_to(DType::F64)?.typed()?, replacement)
        })
    }

    /// Runs an op of several steps, which counts as a draw only if all succeed.
    fn as_one<R>(&mut self, op: &str, steps: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let result = steps(&mut self.clone()).map_err(|error| error.during(op))?;
        self.skip();
        Ok(result)
    }

    fn pick<T: Element>(
        &mut self,
        op: &str,
        x: &View<'_, T>,
        axis: isize,
        positions: impl FnOnce(&mut Self, usize) -> Result<NDArray<i64>>,
    ) -> Result<NDArray<T>> {
        self.as_one(op, |rng| {
            check_same_device(rng.device(), x.device())?;
            x.take(&positions(rng, x.shape()[resolve_axis(axis, x.shape())?])?, axis)
        })
    }

    fn order(&mut self, len: usize) -> Result<NDArray<i64>> {
        self.integers::<u64>([len], ..)?.argsort(0)
    }

    fn even_positions(&mut self, len: usize, count: usize, replacement: Replacement) -> Result<NDArray<i64>> {
        check_supply(len, "entries", count, replacement)?;
        match replacement {
            Replacement::With => self.integers([count], 0..len.max(1) as i64),
            Replacement::Without => Ok(self.order(len)?.slice(s![..count])),
        }
    }

    fn weighted_positions(
        &mut self,
        len: usize,
        count: usize,
        weights: &NDArray<f64>,
        replacement: Replacement,
    ) -> Result<NDArray<i64>> {
        check_same_device(self.device(), weights.device())?;
        if weights.shape() != [len] {
            bail!(Shape, "the weights have the shape {:?}: give one for each of {len} entries", weights.shape());
        }
        if len == 0 {
            return self.even_positions(len, count, replacement);
        }
        let (least, most) = (weights.reduce(ReduceOp::Min, ..)?.item()?, weights.reduce(ReduceOp::Max, ..)?.item()?);
        if !(least >= 0.0 && most > 0.0 && most.is_finite()) {
            bail!(Argument, "the weights go from {least} to {most}: use finite ones that are not negative or all zero");
        }
        if replacement == Replacement::Without {
            if least == 0.0 {
                let supply = weights.pairwise(PairwiseOp::Gt, 0.0)?.reduce(ReduceOp::Sum, ..)?.item()?;
                check_supply(supply as usize, "weights above zero", count, replacement)?;
            }
            // A race in which each entry arrives after an exponential time, with its weight as the rate.
            let times = self.exponential([len], 1.0)?.transform(TransformOp::Log)?;
            let times = times.pairwise(PairwiseOp::Sub, weights.transform(TransformOp::Log)?)?;
            return Ok(times.argsort(0)?.slice(s![..count]));
        }
        // Running sums of integers are exact, so they are the same on every device, and level across a zero.
        let tickets =
            weights.pairwise(PairwiseOp::Div, most)?.pairwise(PairwiseOp::Mul, ((1u64 << 62) / len as u64) as f64)?;
        let ends = tickets.cast_to(DType::I64)?.typed::<i64>()?.cumsum(0)?;
        let last = ends.slice(s![-1]).pairwise(PairwiseOp::Sub, 1)?;
        let range = [Input::constant(0u64), Input::Array(last.raw())];
        ends.searchsorted(
            &NDArray::<i64>::wrap(self.draw(builtin::INTEGERS, DType::I64, &[count], &range)?),
            Side::Right,
        )
    }
}

fn check_supply(supply: usize, what: &str, count: usize, replacement: Replacement) -> Result<()> {
    if count > 0 && supply == 0 {
        bail!(Argument, "there are no {what} to pick {count} from: use an axis that is not empty");
    }
    if count > supply && replacement == Replacement::Without {
        bail!(Argument, "there are {supply} {what} to pick {count} from: ask for fewer, or use `Replacement::With`");
    }
    Ok(())
}
