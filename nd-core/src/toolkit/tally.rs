//! Distinct values, and how often values occur.

use super::index::{as_indices, extremes};
use super::order::{Wanted, sort};
use super::{Side, named};
use crate::array::reserve;
use crate::ops::{Pairwise, PairwiseOp, Reduce, ReduceOp};
use crate::{Kind, Literal, NDArray, Result, View, bail, concat, s};

/// What [`unique_all`](View::unique_all) finds. Positions are in C order.
#[derive(Clone)]
pub struct Unique<T: Kind> {
    /// The distinct values, sorted.
    pub values: NDArray<T>,
    /// Where each first occurs.
    pub first: NDArray<i64>,
    /// How often each occurs.
    pub counts: NDArray<i64>,
    /// For each element of the array, the position of its value. It has the array's shape.
    pub inverse: NDArray<i64>,
}

/// Where a sorted vector has a new value.
fn starts<T: Kind>(sorted: &View<'_, T>) -> Result<NDArray<bool>> {
    let (before, after) = (sorted.slice(s![..-1]).lazy(), sorted.slice(s![1..]));
    let is_new = before.pairwise(PairwiseOp::Neq, &after)? & before.pairwise(PairwiseOp::Eq, &before)?;
    let mut starts = NDArray::full(sorted.shape(), true, sorted.device())?;
    is_new.eval_into(starts.slice_mut(s![1..])).map(|()| starts)
}

/// These take all elements, whatever the shape. A result whose size depends on the data waits for a GPU.
impl<T: Kind> View<'_, T> {
    /// The distinct values, sorted. The zeros are one value, and so are all NaNs.
    pub fn unique(&self) -> Result<NDArray<T>> {
        named("unique", || {
            let sorted = self.reshape(self.len())?.sort(0)?;
            sorted.compress(&starts(&sorted)?)
        })
    }

    /// The [`unique`](Self::unique) values, with where and how often they occur.
    pub fn unique_all(&self) -> Result<Unique<T>> {
        named("unique_all", || {
            let (sorted, order) = sort(self.reshape(self.len())?.raw(), 0, self.len(), false, Wanted::Both)?;
            let (sorted, order) = (NDArray::<T>::wrap(sorted), NDArray::<i64>::wrap(order));
            let is_start = starts(&sorted)?;
            let (starts, end) = (is_start.flat_nonzero()?, NDArray::full([1], self.len() as i64, self.device())?);
            let numbers = is_start.cumsum(0)?.pairwise(PairwiseOp::Sub, 1)?;
            Ok(Unique {
                values: sorted.take(&starts, 0)?,
                first: order.take(&starts, 0)?,
                counts: concat([&starts, &end], 0)?.diff(0)?,
                inverse: numbers.scatter(&order, &numbers, 0)?.reshape(self.shape())?,
            })
        })
    }

    /// How often each of 0, 1, 2 and so on occurs among these integers, in at least `min_len` counts.
    /// [`scatter_add`](Self::scatter_add) adds up weights instead.
    pub fn bincount(&self, min_len: usize) -> Result<NDArray<i64>> {
        named("bincount", || {
            let numbers = View::<i64>::wrap(as_indices(self.raw())?);
            let (least, greatest) = extremes(numbers.raw())?;
            if least < 0 {
                bail!(Argument, "{least} is negative: subtract the least value first, or use `unique_all`");
            }
            let len = if self.is_empty() { 0 } else { greatest as usize + 1 };
            NDArray::zeros([len.max(min_len)], self.device())?.scatter_add(&numbers.reshape(self.len())?, 1, 0)
        })
    }

    /// How many elements lie in each of `bins` equal bins, and their `bins + 1` edges. Without a range they reach from
    /// the least element to the greatest, which must be finite. A range of one point is widened by 0.5 each way.
    pub fn histogram(&self, bins: usize, range: Option<(f64, f64)>) -> Result<(NDArray<i64>, Vec<f64>)> {
        named("histogram", || {
            let wide = self.lazy().cast::<f64>();
            let (low, high) = match range {
                Some(range) => range,
                None if self.is_empty() => (0.0, 1.0),
                None => {
                    (wide.reduce(ReduceOp::Min, ..)?.eval()?.item()?, wide.reduce(ReduceOp::Max, ..)?.eval()?.item()?)
                }
            };
            if bins == 0 || !(0.0..f64::INFINITY).contains(&(high - low)) {
                bail!(
                    Argument,
                    "there are no {bins} bins from {low} to {high}: give a finite range and at least one bin"
                );
            }
            let (low, high) = if low == high { (low - 0.5, high + 0.5) } else { (low, high) };
            let (mut edges, width) = (reserve(bins.saturating_add(1), self.device())?, (high - low) / bins as f64);
            edges.extend((0..bins).map(|bin| (low + bin as f64 * width).min(high)).chain([high]));
            // An element that is an edge but for rounding counts as that edge.
            if self.dtype().is_float() {
                let rounded = |edge: f64| {
                    Some(Literal::from(edge).cast(self.dtype()).get::<f64>()).filter(|edge| edge.is_finite())
                };
                edges.iter_mut().for_each(|edge| *edge = rounded(*edge).unwrap_or(*edge));
            }
            Ok((self.count_between(&edges)?, edges))
        })
    }

    /// How many elements lie from each edge up to the next. The last bin includes its end.
    pub fn histogram_by(&self, edges: impl AsRef<[f64]>) -> Result<NDArray<i64>> {
        named("histogram_by", || self.count_between(edges.as_ref()))
    }

    fn count_between(&self, edges: &[f64]) -> Result<NDArray<i64>> {
        let Some(&last) = edges.last().filter(|_| edges.len() > 1 && edges.is_sorted()) else {
            bail!(Argument, "the edges must be at least two numbers that do not descend");
        };
        // NaN is what sorts after ∞.
        let beyond = if last == f64::INFINITY { f64::NAN } else { last.next_up() };
        let edges = NDArray::from_fn([edges.len()], self.device(), |at| {
            if at[0] + 1 < edges.len() { edges[at[0]] } else { beyond }
        })?;
        let bins = edges.searchsorted(&self.cast_to(edges.dtype())?.typed()?, Side::Right)?.reshape(self.len())?;

        Ok(NDArray::zeros([edges.len() + 1], self.device())?.scatter_add(&bins, 1, 0)?.slice(s![1..-1]))
    }
}
