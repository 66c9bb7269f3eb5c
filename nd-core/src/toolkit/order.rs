//! Sorting, and what follows from it.

use super::{check_float, launch, named, resized, room};
use crate::backend::{SearchLaunch, SortKey, SortLaunch, ToolkitLaunch};
use crate::eval::{Raw, check_same_device, check_same_dtype};
use crate::layout::{Layout, Shape};
use crate::ops::{Pairwise, Reduce, ReduceOp, Transform};
use crate::{Axes, DType, DynArray, DynView, Index, Kind, Literal, NDArray, Order, Result, View, bail, s, stack};

/// Where [`searchsorted`](View::searchsorted) puts a value among those that equal it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

/// Which of the sorted elements and their positions are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Values,
    Positions,
    Both,
}

/// The first `keep` of each line. An output that is not wanted is the other again.
pub(super) fn sort(source: &Raw, axis: usize, keep: usize, descending: bool, wanted: Wanted) -> Result<(Raw, Raw)> {
    let (last, len) = (source.shape().len() - 1, source.shape()[axis]);
    let input = source.moved(axis, last).contiguous(Order::C)?;
    let room = |dtype: DType| room(source.device(), &resized(input.shape(), last, keep), dtype);
    let values = room(if wanted == Wanted::Positions { DType::I64 } else { source.dtype })?;
    let positions = if wanted == Wanted::Both { room(DType::I64)? } else { values.clone() };
    let sort = SortLaunch {
        input: input.operand(),
        rows: input.shape()[..last].iter().product(),
        len,
        keep,
        key: SortKey::new(source.dtype, descending),
        values: (wanted != Wanted::Positions).then(|| values.address()),
        positions: (wanted != Wanted::Values).then(|| positions.address()),
    };
    // SAFETY: all are dense and have those shapes, and `keep` is at most `len`.
    unsafe { launch("sort", &[&values, &positions], &[&input], ToolkitLaunch::Sort(sort))? };
    Ok((values.moved(last, axis), positions.moved(last, axis)))
}

/// The order is stable. −0 equals 0, and NaN is larger than any number.
impl<T: Kind> View<'_, T> {
    fn sorted(&self, axis: impl Index, descending: bool, wanted: Wanted) -> Result<Raw> {
        let axis = self.axis(axis)?;
        Ok(sort(self.raw(), axis, self.shape()[axis], descending, wanted)?.0)
    }

    /// Each line along an axis in ascending order.
    pub fn sort(&self, axis: impl Index) -> Result<NDArray<T>> {
        named("sort", || self.sorted(axis, false, Wanted::Values).map(View::wrap))
    }

    /// Each line along an axis in descending order.
    pub fn sort_descending(&self, axis: impl Index) -> Result<NDArray<T>> {
        named("sort_descending", || self.sorted(axis, true, Wanted::Values).map(View::wrap))
    }

    /// The positions in its line that each element of [`sort`](Self::sort) came from.
    pub fn argsort(&self, axis: impl Index) -> Result<NDArray<i64>> {
        named("argsort", || self.sorted(axis, false, Wanted::Positions).map(View::wrap))
    }

    /// The positions in its line that each element of [`sort_descending`](Self::sort_descending) came from.
    pub fn argsort_descending(&self, axis: impl Index) -> Result<NDArray<i64>> {
        named("argsort_descending", || self.sorted(axis, true, Wanted::Positions).map(View::wrap))
    }

    /// The `k` largest elements of each line along an axis, the largest first, and their positions.
    #[doc(alias = "topk")]
    pub fn top_k(&self, k: usize, axis: impl Index) -> Result<(NDArray<T>, NDArray<i64>)> {
        named("top_k", || self.first_k(k, self.axis(axis)?, true))
    }

    /// The `k` smallest elements of each line along an axis, the smallest first, and their positions.
    pub fn bottom_k(&self, k: usize, axis: impl Index) -> Result<(NDArray<T>, NDArray<i64>)> {
        named("bottom_k", || self.first_k(k, self.axis(axis)?, false))
    }

    fn first_k(&self, k: usize, axis: usize, descending: bool) -> Result<(NDArray<T>, NDArray<i64>)> {
        if k > self.shape()[axis] {
            bail!(Argument, "axis {axis} of the shape {:?} does not have {k} elements", self.shape());
        }
        let (values, positions) = sort(self.raw(), axis, k, descending, Wanted::Both)?;
        Ok((View::wrap(values), View::wrap(positions)))
    }

    /// Where each of `values` would go in this sorted vector.
    ///
    /// An array of more axes is sorted along its last, and `values` then differs from it along that axis alone.
    #[doc(alias = "digitize", alias = "bucketize")]
    pub fn searchsorted(&self, values: &View<'_, T>, side: Side) -> Result<NDArray<i64>> {
        named("searchsorted", || {
            let last = self.axis(-1)?;
            check_same_device(self.device(), values.device())?;
            check_same_dtype(self.dtype(), values.dtype())?;
            if last > 0 && values.shape().split_last().map(|(_, rows)| rows) != Some(&self.shape()[..last]) {
                bail!(
                    Shape,
                    "the shapes {:?} and {:?} may differ only in their last axis",
                    self.shape(),
                    values.shape()
                );
            }
            if self.is_empty() {
                return NDArray::zeros(values.shape(), self.device());
            }
            let (sorted, values) = (self.raw().contiguous(Order::C)?, values.raw().contiguous(Order::C)?);
            let (output, len) = (room(self.device(), values.shape(), DType::I64)?, self.shape()[last]);
            let search = SearchLaunch {
                output: output.address(),
                sorted: sorted.operand(),
                len,
                values: values.address(),
                shape: (self.len() / len, values.layout.len() / (self.len() / len)),
                key: SortKey::new(self.dtype(), false),
                counts_equal: side == Side::Right,
            };
            // SAFETY: all are dense and have those shapes.
            unsafe { launch("searchsorted", &[&output], &[&sorted, &values], ToolkitLaunch::Search(search))? };
            Ok(View::wrap(output))
        })
    }

    /// The [`quantile`](Self::quantile) at 0.5.
    pub fn median(&self, axes: impl Into<Axes>) -> Result<NDArray<T>> {
        named("median", || Ok(self.at_fractions(&[0.5], axes.into())?.remove(0)))
    }

    /// The float that lies the fraction `q` of the way through the sorted elements along these axes. Between two it is
    /// interpolated linearly, as NumPy does by default. It is NaN if an element is, or if there are none.
    #[doc(alias = "percentile")]
    pub fn quantile(&self, q: f64, axes: impl Into<Axes>) -> Result<NDArray<T>> {
        named("quantile", || Ok(self.at_fractions(&[q], axes.into())?.remove(0)))
    }

    /// Several [`quantile`](Self::quantile)s along a new first axis, for the price of one sort.
    pub fn quantiles(&self, q: impl AsRef<[f64]>, axes: impl Into<Axes>) -> Result<NDArray<T>> {
        named("quantiles", || stack(&self.at_fractions(q.as_ref(), axes.into())?, 0))
    }

    fn at_fractions(&self, fractions: &[f64], axes: Axes) -> Result<Vec<NDArray<T>>> {
        check_float(self.dtype())?;
        if let Some(q) = fractions.iter().find(|q| !(0.0..=1.0).contains(*q)) {
            bail!(Argument, "the fraction {q} is not between 0 and 1");
        }
        let (chosen, layout) = (axes.resolve(self.shape())?, &self.raw().layout);
        let shape: Shape = self.lazy().reduce(ReduceOp::Sum, axes)?.shape().into();
        if self.is_empty() {
            let nan = DynArray::filled(&shape, Literal::from(f64::NAN).cast(self.dtype()), self.device())?;
            return Ok(vec![View::wrap(nan.into_raw()); fractions.len()]);
        }
        let group =
            |is_chosen: bool| layout.axes().enumerate().filter(move |(at, _)| chosen.contains(*at) == is_chosen);
        let grouped = Layout::from_axes(group(false).chain(group(true)).map(|(_, axis)| axis), layout.offset);
        let len: usize = group(true).map(|(_, (len, _))| len).product();
        let sorted = DynView::wrap(self.raw().with(grouped)).reshape([self.len() / len, len])?.sort(1)?;
        let column = |at: usize| sorted.slice(s![.., at]).lazy().cast::<f64>();
        let at_fraction = |&q: &f64| {
            let place = q * (len - 1) as f64;
            let (low, high, last) = (column(place as usize), column(place.ceil() as usize), column(len - 1));
            let between = match place.fract() {
                0.0 => low,
                weight => (&low * (1.0 - weight) + &high * weight).maximum(&low).minimum(&high),
            };
            let result = last.is_nan().select(last, between)?.cast_to(self.dtype()).eval()?;
            Ok(View::wrap(result.reshape(&shape[..])?.into_raw()))
        };
        fractions.iter().map(at_fraction).collect()
    }
}
