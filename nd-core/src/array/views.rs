//! Views, which share their array's storage.

use crate::error::or_panic;
use crate::layout::{AxisSet, Layout};
use crate::{Axes, Index, Indices, Kind, Order, Result, Slice, View};

/// Defines the views that arrays and mutable views have in common, on `$this.with_layout`.
macro_rules! shared_views {
    ($this:ident: $Receiver:ty) => {
        /// The part that an [`s!`](crate::s) list picks, by NumPy's rules.
        ///
        /// # Panics
        /// If there are more entries than axes, a single index is out of range, or a step is zero.
        #[track_caller]
        pub fn slice($this: $Receiver, entries: impl AsRef<[Slice]>) -> Self {
            or_panic($this.with_layout("slice", |layout| layout.slice(entries.as_ref())))
        }

        /// The axes in reverse order.
        #[doc(alias = "transpose")]
        pub fn t($this: $Receiver) -> Self {
            or_panic($this.with_layout("transpose", |layout| Ok(layout.transpose())))
        }

        /// The axes in another order: axis `i` of the result is `axes[i]`.
        pub fn permute($this: $Receiver, axes: impl Indices) -> Result<Self> {
            $this.with_layout("permute", |layout| layout.permute(&axes.to_list()))
        }

        /// The elements in reverse along these axes.
        pub fn flip($this: $Receiver, axes: impl Into<Axes>) -> Result<Self> {
            $this.with_layout("flip", |layout| layout.flip(&axes.into()))
        }

        /// Without these axes, which have length 1. With `..`, without all that do.
        pub fn squeeze($this: $Receiver, axes: impl Into<Axes>) -> Result<Self> {
            $this.with_layout("squeeze", |layout| layout.squeeze(&axes.into()))
        }

        /// With an axis of length 1, which is `axis` of the result.
        #[doc(alias = "unsqueeze", alias = "expand_dims")]
        pub fn insert_axis($this: $Receiver, axis: impl Index) -> Result<Self> {
            $this.with_layout("insert_axis", |layout| layout.insert_axis(axis.to_isize()))
        }

        /// The main diagonal of a matrix, or of each matrix in the last two axes.
        pub fn diagonal($this: $Receiver) -> Result<Self> {
            $this.with_layout("diagonal", Layout::diagonal)
        }

        /// ND4J's tensor along dimension: the sub-array that spans `axes`, in their order in the array, at the
        /// C-order position `index` among the other axes. Along axis 1 of a matrix it is row `index`.
        pub fn tensor_along_dimension($this: $Receiver, index: usize, axes: impl Into<Axes>) -> Result<Self> {
            $this.with_layout("tensor_along_dimension", |layout| {
                layout.tensor(index, axes.into().resolve(&layout.shape)?)
            })
        }
    };
}
pub(super) use shared_views;

/// Those that return a `Result` fail if an axis, index or shape does not fit the array.
impl<'a, T: Kind> View<'a, T> {
    fn with_layout(&self, name: &str, change: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Self> {
        Ok(Self::wrap(self.raw.with(change(&self.raw.layout).map_err(|error| error.during(name))?)))
    }

    shared_views!(self: &Self);

    /// The elements repeated to fill `shape`, by NumPy's rules.
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.with_layout("broadcast_to", |layout| layout.broadcast(shape.as_ref()))
    }

    /// The same elements in C order under another shape, in which one length may be −1 for whatever is left.
    /// It copies only if strides cannot express that.
    pub fn reshape(&self, shape: impl Indices) -> Result<Self> {
        let run = || {
            let shape = self.raw.layout.infer_shape(&shape.to_list())?;
            Ok(match self.raw.layout.reshape(&shape)? {
                Some(layout) => self.raw.with(layout),
                None => self.raw.contiguous(Order::C)?.with(Layout::dense(&shape, Order::C)?),
            })
        };
        run().map(Self::wrap).map_err(|error: crate::Error| error.during("reshape"))
    }

    /// Every [tensor along](Self::tensor_along_dimension) these axes, in order.
    pub fn tensors_along_dimension(&self, axes: impl Into<Axes>) -> Result<impl ExactSizeIterator<Item = Self>> {
        Ok(self.tensors(axes.into().resolve(self.shape())?))
    }

    /// The sub-array at each position along `axis`. Along axis 0 of a matrix those are its rows.
    pub fn axis_iter(&self, axis: impl Index) -> Result<impl ExactSizeIterator<Item = Self>> {
        Ok(self.tensors(AxisSet::resolve(&[axis.to_isize()], self.shape())?.complement()))
    }

    fn tensors(&self, axes: AxisSet) -> impl ExactSizeIterator<Item = Self> + use<'a, T> {
        let whole = self.clone();
        let tensor = move |index| or_panic(whole.with_layout("tensor", |layout| layout.tensor(index, axes)));
        (0..self.raw.layout.tensor_count(axes)).map(tensor)
    }
}
