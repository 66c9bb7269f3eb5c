//! The layout planner: it turns axes into as few loops as it can, in the order of memory.

use crate::backend::{Axis, Nest, Operand};

/// Makes each axis that `lead` walks backwards a forward one.
#[inline]
pub(crate) fn face_forwards(axes: &mut Nest, operands: &mut [Operand], lead: usize, moved: std::ops::RangeFrom<usize>) {
    for axis in axes.iter_mut().filter(|axis| axis.strides[lead] < 0) {
        for (operand, stride) in operands[moved.clone()].iter_mut().zip(&mut axis.strides[moved.clone()]) {
            let bytes = (axis.len - 1) as i64 * *stride as i64 * operand.dtype.size() as i64;
            operand.address = operand.address.wrapping_add_signed(bytes);
            *stride = -*stride;
        }
    }
}

/// Puts the axes with the largest `spacing` outermost, and merges neighbours that every operand walks evenly.
#[inline]
pub(crate) fn sort_and_merge(axes: &mut Nest, operands: usize, spacing: impl Fn(&Axis) -> usize) {
    if axes.is_empty() {
        axes.push(Axis::single(operands));
    }
    if axes.len() == 1 {
        return;
    }
    axes.sort_by_key(|axis| std::cmp::Reverse(spacing(axis)));
    axes.dedup_by(|inner, outer| {
        let even = outer.strides.iter().zip(&inner.strides).all(|(&outer, &step)| outer == step * inner.len as isize);
        if even {
            outer.len *= inner.len;
            outer.strides.copy_from_slice(&inner.strides);
        }
        even
    });
}
