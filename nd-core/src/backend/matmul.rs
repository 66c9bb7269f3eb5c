//! Batches of matrix products.

use smallvec::smallvec;

use super::{Address, Axis, Backend, Nest, Operand, ReduceLaunch, steps};
use crate::eval::plan;
use crate::ops::{Kernels, Reduce3Op};
use crate::{DType, Result, bail};

/// How many digits of its operands a matrix product keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// All of them.
    #[default]
    Full,
    /// A GPU with tensor cores may round f32 operands to 11 significant bits. Nothing else changes.
    Tf32,
}

/// One factor of a [`MatmulLaunch`]. Strides are in elements.
#[derive(Clone, Copy, Debug)]
pub struct Factor {
    /// The first element of the first matrix.
    pub address: Address,
    /// From one row to the next.
    pub row_stride: isize,
    /// From one column to the next.
    pub column_stride: isize,
}

impl Factor {
    /// If BLAS can address a matrix of this size: whether its rows are contiguous, or else its columns, and how far
    /// apart those start.
    pub fn pitch(&self, rows: usize, columns: usize) -> Option<(bool, usize)> {
        let of_lines = |lines: usize, apart: isize, len: usize, step: isize| {
            let pitch = if lines == 1 { len } else { usize::try_from(apart).ok()? };
            ((step == 1 || len == 1) && pitch >= len).then_some(pitch)
        };
        let by_rows = of_lines(rows, self.row_stride, columns, self.column_stride).map(|pitch| (true, pitch));
        by_rows.or_else(|| Some((false, of_lines(columns, self.column_stride, rows, self.row_stride)?)))
    }
}

/// The products of `[rows, depth]` matrices of x with `[depth, columns]` matrices of y.
#[derive(Clone, Debug)]
pub struct MatmulLaunch {
    /// That of all three operands, which is not bool. Integers wrap, and 16-bit floats are added up in f32.
    pub dtype: DType,
    /// The results, in C order without gaps. They are disjoint from x and y.
    pub output: Address,
    /// The left factors.
    pub x: Factor,
    /// The right factors.
    pub y: Factor,
    /// The axes that lead from one product to the next, with strides for the output, x and y.
    pub batch: Nest,
    /// The rows of a result.
    pub rows: usize,
    /// The columns of a result.
    pub columns: usize,
    /// The terms of each element.
    pub depth: usize,
    /// What the caller allows.
    pub precision: Precision,
}

impl MatmulLaunch {
    /// The output, x and y.
    #[inline]
    pub fn operands(&self) -> [Operand; 3] {
        [self.output, self.x.address, self.y.address].map(|address| Operand {
            dtype: self.dtype,
            address,
            constant: None,
        })
    }

    /// How many elements the output has.
    #[inline]
    pub fn results(&self) -> usize {
        steps(&self.batch) * self.rows * self.columns
    }

    /// Runs this as a reduction of broadcast dot products.
    ///
    /// # Errors
    /// Of the kind [`Unsupported`](crate::ErrorKind::Unsupported) for integers, which have no such reduction.
    ///
    /// # Safety
    /// The launch is valid on that backend.
    pub unsafe fn reduce_on(&self, backend: &(impl Backend + ?Sized)) -> Result<()> {
        let Kernels::Reduce { kernel, .. } = Reduce3Op::Dot.row().kernels else { unreachable!("dot is a reduction") };
        let Some(kernel) = kernel(self.dtype) else { bail!(Unsupported, "no reduction multiplies {}", self.dtype) };
        let axis = |len, strides: [isize; 3]| Axis { len, strides: strides[..].into() };
        let mut kept = self.batch.clone();
        kept.push(axis(self.rows, [self.columns as isize, self.x.row_stride, 0]));
        kept.push(axis(self.columns, [1, 0, self.y.column_stride]));
        kept.retain(|axis| axis.len > 1);
        plan::sort_and_merge(&mut kept, 3, Axis::spacing);
        let mut reduced = smallvec![axis(self.depth, [0, self.x.column_stride, self.y.row_stride])];
        let mut operands = self.operands();
        plan::face_forwards(&mut reduced, &mut operands, 1, 1..);
        // SAFETY: it has the elements of this launch.
        unsafe {
            backend.reduce(&ReduceLaunch { kernel, operands: operands[..].into(), kept, reduced, parameter: 0.0 })
        }
    }
}
