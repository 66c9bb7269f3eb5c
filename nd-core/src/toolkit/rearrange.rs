//! Repeating, padding and shifting an array, and the parts of a matrix.

use super::index::{as_indices, extremes, take};
use super::join::join;
use super::{Side, check_vector, named, resized, room};
use crate::eval::{Input, Raw};
use crate::layout::{Layout, Shape};
use crate::ops::Pairwise;
use crate::{DynArray, DynView, Index, Kind, Literal, NDArray, Order, Result, View, bail};

/// What [`pad`](View::pad) puts around `a b c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pad<S> {
    /// That value.
    Constant(S),
    /// `a a | a b c | c c`
    Edge,
    /// `c b | a b c | b a`
    Reflect,
    /// `b a | a b c | c b`
    Symmetric,
    /// `b c | a b c | a b`
    Wrap,
}

impl<S> Pad<S> {
    /// The position whose element stands at `at`, which may lie outside an axis of that length.
    fn source(&self, at: i64, len: i64) -> i64 {
        let folded = |period: i64, turn: i64| at.rem_euclid(period).min(turn - at.rem_euclid(period));
        match self {
            Self::Reflect if len > 1 => folded(2 * len - 2, 2 * len - 2),
            Self::Symmetric => folded(2 * len, 2 * len - 1),
            Self::Wrap => at.rem_euclid(len),
            _ => at.clamp(0, len - 1),
        }
    }
}

/// An axis repeated `times`: as a whole, or element by element.
fn repeated(source: &Raw, axis: usize, times: usize, as_whole: bool) -> Result<Raw> {
    let result = room(
        source.device(),
        &resized(source.shape(), axis, source.shape()[axis].saturating_mul(times)),
        source.dtype,
    )?;
    let mut spread = source.layout.clone();
    let place = axis + usize::from(!as_whole);
    spread.shape.insert(place, times);
    spread.strides.insert(place, 0);
    // Axes of length 1 make room for the new one.
    let spread = Layout::from_axes(spread.axes().filter(|&(len, _)| len != 1), spread.offset);
    result.with(Layout::dense(&spread.shape, Order::C)?).assign(Input::Array(&source.with(spread)))?;
    Ok(result)
}

fn pad_with(source: &Raw, widths: &[(usize, usize)], shape: &[usize], value: Literal) -> Result<Raw> {
    let (padded, value) = (room(source.device(), shape, source.dtype)?, Input::constant(value.fit(source.dtype)?));
    let mut inside = padded.clone();
    for (axis, (&(before, after), &len)) in widths.iter().zip(source.shape()).enumerate() {
        inside.part(axis, 0, before).assign(value)?;
        inside.part(axis, before + len, after).assign(value)?;
        inside = inside.part(axis, before, len);
    }
    inside.assign(Input::Array(source)).map(|()| padded)
}

impl<T: Kind> View<'_, T> {
    /// The whole array repeated that often along each of its last axes. More counts than axes add axes in front.
    #[doc(alias = "repmat")]
    pub fn tile(&self, times: impl AsRef<[usize]>) -> Result<NDArray<T>> {
        named("tile", || {
            let (times, own) = (times.as_ref(), self.raw());
            let new = std::iter::repeat_n(&1, times.len().saturating_sub(self.rank()));
            let shape: Shape = new.chain(self.shape()).copied().collect();
            let mut tiled = own.with(own.layout.broadcast(&shape)?);
            for (axis, &times) in (0..shape.len()).rev().zip(times.iter().rev()).filter(|(_, times)| **times != 1) {
                tiled = repeated(&tiled, axis, times, true)?;
            }
            View::wrap(tiled).to_array()
        })
    }

    /// Each slice along an axis, that many times in a row.
    pub fn repeat(&self, times: usize, axis: impl Index) -> Result<NDArray<T>> {
        named("repeat", || repeated(self.raw(), self.axis(axis)?, times, false).map(View::wrap))
    }

    /// Each slice along an axis, as many times as its element of a vector of integers says. It waits for a GPU.
    #[doc(alias = "repeat_interleave")]
    pub fn repeat_each<I: Kind>(&self, times: &View<'_, I>, axis: impl Index) -> Result<NDArray<T>> {
        named("repeat_each", || {
            let (axis, times) = (self.axis(axis)?, View::<i64>::wrap(as_indices(times.raw())?));
            let (len, (least, most)) = (self.shape()[axis], extremes(times.raw())?);
            if check_vector(times.shape(), "the counts")? != len {
                bail!(Shape, "there are {} counts for an axis of length {len}", times.len());
            } else if least < 0 || most.checked_mul(len as i64).is_none() {
                bail!(Argument, "a slice cannot be repeated {} times", if least < 0 { least } else { most });
            }
            let ends = times.cumsum(0)?;
            let places = NDArray::arange(0, if len == 0 { 0 } else { ends.get(-1)? }, 1, times.device())?;
            take(self.raw(), ends.searchsorted(&places, Side::Right)?.raw(), axis).map(View::wrap)
        })
    }

    /// The array with that many positions added before and after each axis.
    pub fn pad(&self, widths: impl AsRef<[(usize, usize)]>, with: Pad<T::Scalar>) -> Result<NDArray<T>> {
        named("pad", || {
            let widths = widths.as_ref();
            if widths.len() != self.rank() {
                bail!(Shape, "the shape {:?} needs a pair of widths for each axis, not {widths:?}", self.shape());
            }
            let padded =
                |(&len, &(before, after)): (&usize, &(usize, usize))| len.saturating_add(before).saturating_add(after);
            let shape = Layout::dense(&self.shape().iter().zip(widths).map(padded).collect::<Shape>(), Order::C)?.shape;
            if let Pad::Constant(value) = with {
                return pad_with(self.raw(), widths, &shape, value.into()).map(View::wrap);
            }
            let mut result = self.raw().clone();
            for (axis, &(before, after)) in widths.iter().enumerate().filter(|(_, widths)| **widths != (0, 0)) {
                let len = self.shape()[axis];
                if len == 0 {
                    bail!(Shape, "axis {axis} of the shape {:?} has nothing to pad with: use a constant", self.shape());
                }
                let border = |start: i64, width: usize| {
                    let sources =
                        NDArray::from_fn([width], self.device(), |at| with.source(start + at[0] as i64, len as i64))?;
                    take(&result, sources.raw(), axis)
                };
                result = join(
                    &[border(-(before as i64), before)?, result.clone(), border(len as i64, after)?],
                    axis as isize,
                )?;
            }
            View::wrap(result).to_array()
        })
    }

    /// The slices along an axis moved on by `shift`. Those that pass the end come back at the start.
    pub fn roll(&self, shift: impl Index, axis: impl Index) -> Result<NDArray<T>> {
        named("roll", || {
            let (axis, own) = (self.axis(axis)?, self.raw());
            let len = self.shape()[axis];
            let back = shift.to_isize().rem_euclid(len.max(1) as isize) as usize;
            join(&[own.part(axis, len - back, back), own.part(axis, 0, len - back)], axis as isize).map(View::wrap)
        })
    }

    /// A view of every run of `size` neighbours along an axis. That axis counts the runs, and a new last one is a run.
    #[doc(alias = "sliding_window_view", alias = "unfold")]
    pub fn windows(&self, size: usize, axis: impl Index) -> Result<Self> {
        named("windows", || {
            let (axis, mut layout) = (self.axis(axis)?, self.raw().layout.clone());
            if !(1..=layout.shape[axis]).contains(&size) {
                bail!(Shape, "axis {axis} of the shape {:?} has no windows of {size} elements", self.shape());
            }
            layout.shape[axis] -= size - 1;
            layout.shape.push(size);
            layout.strides.push(layout.strides[axis]);
            crate::layout::checked_len(&layout.shape)?;
            Ok(Self::wrap(self.raw().with(layout)))
        })
    }

    /// Of a vector, the square matrix that has it `offset` places above the diagonal. Of a matrix, that vector.
    pub fn diag(&self, offset: isize) -> Result<NDArray<T>> {
        let band = |matrix: &Raw| {
            let axis = usize::from(offset >= 0);
            let start = offset.unsigned_abs().min(matrix.shape()[axis]);
            let corner = matrix.part(axis, start, matrix.shape()[axis] - start);
            corner.layout.diagonal().map(|layout| corner.with(layout))
        };
        named("diag", || match *self.shape() {
            [len] => {
                let zero = Literal::from_bits(self.dtype(), 0);
                let matrix =
                    DynArray::filled([len.saturating_add(offset.unsigned_abs()); 2], zero, self.device())?.into_raw();
                band(&matrix)?.assign(Input::Array(self.raw())).map(|()| View::wrap(matrix))
            }
            [_, _] => View::wrap(band(self.raw())?).to_array(),
            _ => bail!(Shape, "the shape {:?} is neither a vector's nor a matrix's", self.shape()),
        })
    }

    /// The matrices in the last two axes, with zeros below the diagonal that is `offset` places above the main one.
    pub fn triu(&self, offset: isize) -> Result<NDArray<T>> {
        named("triu", || self.triangle(offset, true))
    }

    /// The matrices in the last two axes, with zeros above the diagonal that is `offset` places above the main one.
    pub fn tril(&self, offset: isize) -> Result<NDArray<T>> {
        named("tril", || self.triangle(offset, false))
    }

    fn triangle(&self, offset: isize, is_upper: bool) -> Result<NDArray<T>> {
        let &[.., rows, columns] = self.shape() else { bail!(Shape, "the shape {:?} is not a matrix's", self.shape()) };
        if self.is_empty() {
            return self.to_array();
        }
        // A mask that depends on column − row alone is a vector, seen with the strides −1 and 1.
        let gaps = NDArray::arange(1 - rows as i64, columns as i64, 1, self.device())?;
        let kept = if is_upper { gaps.greater_equal(offset as i64) } else { gaps.less_equal(offset as i64) }.into_raw();
        let mask =
            View::<bool>::wrap(kept.with(Layout::from_axes([(rows, -1), (columns, 1)].into_iter(), rows as isize - 1)));
        let triangle = mask.select(DynView::wrap(self.raw().lend()), Literal::from_bits(self.dtype(), 0))?;
        Ok(View::wrap(triangle.into_raw()))
    }
}
