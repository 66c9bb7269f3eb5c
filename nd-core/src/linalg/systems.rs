//! The right-hand sides of linear systems.

use super::matrices::{is_finite, require, sizes};
use crate::eval::{check_same_device, check_same_dtype};
use crate::layout::{Shape, broadcast_with};
use crate::{DynArray, DynView, Kind, Result, View, bail};

/// The b of a·x = b, checked against a.
pub(super) struct Sides<'b> {
    /// A vector is one column.
    pub columns: DynView<'b>,
    /// What the batches of a and b broadcast to.
    pub batch: Shape,
    is_vector: bool,
}

impl<'b> Sides<'b> {
    pub fn new<T: Kind>(a: &DynView<'_>, b: &View<'b, T>) -> Result<Self> {
        check_same_dtype(a.dtype(), b.dtype())?;
        check_same_device(a.device(), b.device())?;
        let (shapes, is_vector, (batch, rows, _)) = ([a.shape(), b.shape()], b.rank() == 1, sizes(a));
        let columns = if is_vector { b.insert_axis(1)? } else { b.clone() }.erase();
        if columns.rank() < 2 || sizes(&columns).1 != rows {
            let [a, b] = shapes;
            bail!(Shape, "the shapes {a:?} and {b:?} do not fit: give a vector of {rows} or a matrix of {rows} rows");
        }
        let mut batch = Shape::from_slice(batch);
        broadcast_with(&mut batch, sizes(&columns).0)
            .map_err(|error| error.during(format_args!("the batches of {:?} and {:?}", shapes[0], shapes[1])))?;
        require(&is_finite(&columns)?, &columns, "on the right has an infinity or a NaN: replace those first")?;
        Ok(Self { columns, batch, is_vector })
    }

    /// The solutions, as vectors if b is one.
    pub fn shaped(&self, solutions: DynArray) -> Result<DynArray> {
        if self.is_vector { solutions.squeeze(-1) } else { Ok(solutions) }
    }
}
