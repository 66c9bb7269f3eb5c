//! Giving the same elements another shape.

use super::{Layout, Order, Shape, checked_len};
use crate::{Result, bail};

impl Layout {
    /// The shape that `lengths` asks for, where one −1 stands for whatever is left.
    pub fn infer_shape(&self, lengths: &[isize]) -> Result<Shape> {
        let mut shape: Shape = lengths.iter().map(|len| len.unsigned_abs()).collect();
        let known = checked_len(&shape)?;
        let mut open = lengths.iter().enumerate().filter(|(_, len)| **len < 0);
        match (open.next(), open.next()) {
            (None, _) => {}
            (Some((axis, -1)), None) if known > 0 => shape[axis] = self.len() / known,
            _ => bail!(Shape, "{lengths:?} is not a shape: only one length may be -1, and not beside a 0"),
        }
        if shape.iter().product::<usize>() != self.len() {
            bail!(Shape, "the {} elements of the shape {:?} do not fill {lengths:?}", self.len(), self.shape);
        }
        Ok(shape)
    }

    /// The same elements in C order under a shape of the same size, if strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Result<Option<Self>> {
        let mut reshaped = Self { offset: self.offset, ..Self::dense(shape, Order::C)? };
        if self.len() == 0 {
            return Ok(Some(reshaped));
        }
        let mut old = self.axes().rev().filter(|&(len, _)| len != 1);
        // What is left of a run of evenly spaced elements, and their spacing.
        let (mut left, mut stride) = (1, 1);
        for (axis, &len) in shape.iter().enumerate().rev() {
            while left % len != 0 {
                match old.next() {
                    Some(next) if left == 1 => (left, stride) = next,
                    Some((more, outer)) if outer == stride * left as isize => left *= more,
                    _ => return Ok(None),
                }
            }
            reshaped.strides[axis] = stride;
            (left, stride) = (left / len, stride * len as isize);
        }
        Ok(Some(reshaped))
    }
}
