//! Statistics, distances and normalisations, each a lazy expression.

use super::{check_float, named};
use crate::ops::{Pairwise, PairwiseOp, Reduce, Reduce3, ReduceOp, Transform};
use crate::{Axes, DType, Float, Kind, Lazy, Literal, NDArray, Result, View, bail, keepdims, s};

/// Evaluates an expression of a float array in f32 or f64, and rounds it to the array's dtype once.
macro_rules! of_floats {
    ($array:expr, |$x:ident| $body:expr) => {{
        check_float($array.dtype())?;
        let expression = if $array.dtype() == DType::F64 {
            let $x = $array.lazy().cast::<f64>();
            $body.cast_to($array.dtype())
        } else {
            let $x = $array.lazy().cast::<f32>();
            $body.cast_to($array.dtype())
        };
        View::<T>::wrap(expression.eval()?.into_raw())
    }};
}

/// An array in the dtype of an expression.
fn like<'a, W: Float, T: Kind>(_: &Lazy<'_, W>, array: &View<'a, T>) -> Lazy<'a, W> {
    array.lazy().cast()
}

/// These take floats. They do not overflow unless their result does.
impl<T: Kind> View<'_, T> {
    /// The axes for a reduction whose result meets this array again, unless that is empty.
    fn kept(&self, axes: impl Into<Axes>) -> Result<Option<Axes>> {
        let axes = keepdims(axes);
        check_float(self.dtype())?;
        axes.resolve(self.shape()).map(|_| (!self.is_empty()).then_some(axes))
    }

    /// eˣ divided by its sum along these axes.
    pub fn softmax(&self, axes: impl Into<Axes>) -> Result<NDArray<T>> {
        named("softmax", || {
            let Some(axes) = self.kept(axes)? else { return self.to_array() };
            Ok(of_floats!(self, |x| {
                let weights = (&x - x.max(axes.clone())).exp();
                &weights * (1.0 / weights.sum(axes))
            }))
        })
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays finite where that underflows.
    pub fn log_softmax(&self, axes: impl Into<Axes>) -> Result<NDArray<T>> {
        named("log_softmax", || {
            let Some(axes) = self.kept(axes)? else { return self.to_array() };
            Ok(of_floats!(self, |x| {
                let shifted = &x - x.max(axes.clone());
                &shifted - shifted.exp().sum(axes).log()
            }))
        })
    }

    /// ln Σeˣ along these axes. That of nothing is −∞.
    pub fn logsumexp(&self, axes: impl Into<Axes>) -> Result<NDArray<T>> {
        named("logsumexp", || {
            let axes = axes.into();
            let Some(kept) = self.kept(axes.clone())? else { return Ok(of_floats!(self, |x| x.sum(axes).log())) };
            let sums = of_floats!(self, |x| {
                let largest = x.max(kept.clone());
                let shift = largest.is_finite().select(largest, 0.0)?;
                (&x - &shift).exp().sum(kept).log() + shift
            });
            sums.reshape(self.lazy().reduce(ReduceOp::Sum, axes)?.shape())
        })
    }

    /// −Σp ln p along these axes, in which a zero adds nothing. The probabilities are not normalised.
    pub fn entropy(&self, axes: impl Into<Axes>) -> Result<NDArray<T>> {
        named("entropy", || {
            Ok(of_floats!(self, |p| p.equal(0.0).select(0.0, -(&p * p.log()))?.reduce(ReduceOp::Sum, axes)?))
        })
    }

    /// The vectors along these axes, scaled to length 1. One of zeros stays.
    #[doc(alias = "normalize", alias = "unitVec")]
    pub fn unit_vectors(&self, axes: impl Into<Axes>) -> Result<NDArray<T>> {
        named("unit_vectors", || {
            let Some(axes) = self.kept(axes)? else { return self.to_array() };
            Ok(of_floats!(self, |x| {
                let largest = x.norm_max(axes.clone());
                let scaled = &x / largest.equal(0.0).select(1.0, largest)?;
                &scaled / scaled.norm2(axes).maximum(1.0)
            }))
        })
    }

    /// The covariance matrix of the columns of a matrix whose rows are observations. The sums are divided by their
    /// number less `ddof`, and are NaN unless that is positive.
    #[doc(alias = "cov")]
    pub fn covariance(&self, ddof: u32) -> Result<NDArray<T>> {
        named("covariance", || {
            self.check_observations()?;
            let freedom = self.shape()[0].checked_sub(ddof as usize).filter(|&freedom| freedom > 0);
            let root = Literal::from(freedom.map_or(1.0, |freedom| (freedom as f64).sqrt()));
            let factor = Literal::from(if freedom.is_some() { 1.0 } else { f64::NAN });
            Ok(of_floats!(self, |x| {
                // A mean of large numbers would be rounded, and might overflow.
                let shifted = &x - like(&x, &self.slice(s![..1]));
                let centred = (&shifted - shifted.mean(0)).erase().pairwise(PairwiseOp::Div, root)?;
                let columns = centred.eval()?.t();
                let products = columns.matmul(&columns.t())?.lazy();
                // The two halves may have been added up in different orders.
                products.pairwise(PairwiseOp::Max, products.t())?.pairwise(PairwiseOp::Mul, factor)?
            }))
        })
    }

    /// Pearson's correlation of each pair of columns of a matrix whose rows are observations. That of a constant column
    /// is NaN.
    #[doc(alias = "corrcoef")]
    pub fn correlation(&self) -> Result<NDArray<T>> {
        named("correlation", || {
            self.check_observations()?;
            Ok(of_floats!(self, |x| {
                let shifted = &x * 0.5 - like(&x, &self.slice(s![..1])) * 0.5;
                (&shifted / shifted.norm_max(0)).eval()?.covariance(0)?.covariance_to_correlation()?.lazy()
            }))
        })
    }

    /// The correlations that this covariance matrix implies.
    pub fn covariance_to_correlation(&self) -> Result<NDArray<T>> {
        named("covariance_to_correlation", || {
            if !matches!(self.shape(), [rows, columns] if rows == columns) {
                bail!(Shape, "the shape {:?} is not a square matrix's", self.shape());
            }
            check_float(self.dtype())?;
            let (wide, variances) = (self.lazy().cast::<f64>(), self.diagonal()?.lazy().cast::<f64>());
            let (across, down) = (variances.sqrt(), variances.sqrt().insert_axis(1)?);
            // Two square roots would leave the diagonal a little off 1.
            let scale = across.equal(&down).select(variances.maximum(variances.insert_axis(1)?), across * down)?;
            Ok(View::wrap((wide / scale).clamp(-1.0, 1.0).cast_to(self.dtype()).eval()?.into_raw()))
        })
    }

    fn check_observations(&self) -> Result<()> {
        if self.rank() != 2 {
            bail!(Shape, "the shape {:?} is not a matrix's: it needs a row for each observation", self.shape());
        }
        Ok(())
    }
}

/// These take any dtype. The two arrays are broadcast.
impl<T: Kind> View<'_, T> {
    /// The fraction of the elements along these axes that differ.
    pub fn hamming(&self, other: &View<'_, T>, axes: impl Into<Axes>) -> Result<NDArray<f64>> {
        named("hamming", || {
            self.lazy().pairwise(PairwiseOp::Neq, other)?.cast::<f64>().reduce(ReduceOp::Mean, axes)?.eval()
        })
    }

    /// 1 − Σmin(x, y) / Σmax(x, y) along these axes, for elements that are not negative. For bools that is the share of
    /// the union that is not common to both. It is 0 if all are zero.
    pub fn jaccard(&self, other: &View<'_, T>, axes: impl Into<Axes>) -> Result<NDArray<f64>> {
        named("jaccard", || {
            crate::eval::check_same_dtype(self.dtype(), other.dtype())?;
            let (x, y, axes) = (self.lazy().cast::<f64>(), other.lazy().cast::<f64>(), axes.into());
            let union = x.pairwise(PairwiseOp::Max, &y)?.reduce(ReduceOp::Sum, axes.clone())?;
            union.equal(0.0).select(0.0, x.manhattan(&y, axes) / union)?.eval()
        })
    }
}
