//! Joining and splitting arrays.

use super::{check_vector, named, resized, room};
use crate::eval::{Input, Raw, check_same_device, check_same_dtype};
use crate::layout::resolve_axis;
use crate::{Index, Kind, NDArray, Result, View, bail};

pub(super) fn join(parts: &[Raw], axis: isize) -> Result<Raw> {
    let Some(first) = parts.first() else { bail!(Argument, "there are no arrays: give at least one") };
    let (axis, mut len) = (resolve_axis(axis, first.shape())?, 0usize);
    for part in parts {
        check_same_device(first.device(), part.device())?;
        check_same_dtype(first.dtype, part.dtype)?;
        let (own, other) = (first.shape(), part.shape());
        if own.len() != other.len() || own[..axis] != other[..axis] || own[axis + 1..] != other[axis + 1..] {
            bail!(Shape, "the shapes {own:?} and {other:?} may differ only along axis {axis}");
        }
        len = len.saturating_add(other[axis]);
    }
    let (joined, mut start) = (room(first.device(), &resized(first.shape(), axis, len), first.dtype)?, 0);
    for part in parts {
        joined.part(axis, start, part.shape()[axis]).assign(Input::Array(part))?;
        start += part.shape()[axis];
    }
    Ok(joined)
}

/// Joins arrays along an axis that they have: `concat([&a, &b], 0)`.
///
/// # Errors
/// If there are none, or they differ in dtype, in device or along another axis.
#[doc(alias = "concatenate", alias = "hstack", alias = "vstack")]
pub fn concat<'a, 'b: 'a, T: Kind>(
    arrays: impl IntoIterator<Item = &'a View<'b, T>>,
    axis: impl Index,
) -> Result<NDArray<T>> {
    let parts: smallvec::SmallVec<[Raw; 4]> = arrays.into_iter().map(|array| array.raw().lend()).collect();
    named("concat", || join(&parts, axis.to_isize()).map(View::wrap))
}

/// Joins arrays of one shape along a new axis, which is `axis` of the result.
///
/// # Errors
/// If there are none, or they differ in dtype, device or shape.
pub fn stack<'a, 'b: 'a, T: Kind>(
    arrays: impl IntoIterator<Item = &'a View<'b, T>>,
    axis: impl Index,
) -> Result<NDArray<T>> {
    named("stack", || {
        let arrays: Vec<_> = arrays.into_iter().collect();
        if let Some(other) = arrays.iter().find(|array| array.shape() != arrays[0].shape()) {
            bail!(Shape, "the shapes {:?} and {:?} differ: use `concat` or `pad`", arrays[0].shape(), other.shape());
        }
        let parts = arrays.iter().map(|array| array.insert_axis(axis).map(View::into_raw));
        join(&parts.collect::<Result<Vec<_>>>()?, axis.to_isize()).map(View::wrap)
    })
}

/// Each vector along an axis of its own, broadcast along those of the others. It copies nothing. The first vector goes
/// down the first axis, as with NumPy's `indexing="ij"`.
///
/// # Errors
/// If one is not a vector.
pub fn meshgrid<'a, 'b: 'a, T: Kind>(vectors: impl IntoIterator<Item = &'a View<'b, T>>) -> Result<Vec<View<'b, T>>> {
    named("meshgrid", || {
        let vectors: Vec<_> = vectors.into_iter().map(View::raw).collect();
        let shape =
            vectors.iter().map(|vector| check_vector(vector.shape(), "each array")).collect::<Result<Vec<_>>>()?;
        let spread = |(axis, vector): (usize, &&Raw)| {
            Ok(View::wrap(vector.with(vector.layout.placed(&[axis], shape.len()).broadcast(&shape)?)))
        };
        vectors.iter().enumerate().map(spread).collect()
    })
}

/// A row for each way to take one element of each vector. The last varies fastest.
///
/// # Errors
/// If there are none, if one is not a vector, or if they differ in dtype or device.
pub fn cartesian_product<'a, 'b: 'a, T: Kind>(
    vectors: impl IntoIterator<Item = &'a View<'b, T>>,
) -> Result<NDArray<T>> {
    named("cartesian_product", || {
        let grids = meshgrid(vectors)?;
        stack(&grids, -1)?.reshape([grids[0].len(), grids.len()])
    })
}

/// The parts are views.
impl<T: Kind> View<'_, T> {
    /// That many parts along an axis. If its length does not divide evenly, the first parts are longer by one.
    #[doc(alias = "array_split", alias = "chunk")]
    pub fn split(&self, parts: usize, axis: impl Index) -> Result<Vec<Self>> {
        named("split", || {
            let axis = self.axis(axis)?;
            let len = self.shape()[axis];
            if parts == 0 {
                bail!(Argument, "an array cannot be split into 0 parts");
            }
            let (mut views, start) = (crate::array::reserve(parts, self.device())?, |part: usize| {
                part * (len / parts) + part.min(len % parts)
            });
            views.extend(
                (0..parts).map(|part| Self::wrap(self.raw().part(axis, start(part), start(part + 1) - start(part)))),
            );
            Ok(views)
        })
    }

    /// The parts before, between and after these positions along an axis, which must not descend.
    pub fn split_at(&self, positions: impl AsRef<[usize]>, axis: impl Index) -> Result<Vec<Self>> {
        named("split_at", || {
            let (axis, positions) = (self.axis(axis)?, positions.as_ref());
            let bounds = [&[0], positions, &[self.shape()[axis]]].concat();
            if !bounds.is_sorted() {
                bail!(
                    Index,
                    "the positions {positions:?} must not descend, nor pass the length {}",
                    self.shape()[axis]
                );
            }
            Ok(bounds.windows(2).map(|ends| Self::wrap(self.raw().part(axis, ends[0], ends[1] - ends[0]))).collect())
        })
    }
}
