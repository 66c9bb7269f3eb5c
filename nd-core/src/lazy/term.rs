//! The graph behind lazy arrays, and the checks of each op that is added to it.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::eval::{Call, Form, Raw, Reduced, check_same_dtype, pair_shapes, spanned_axes};
use crate::kernel::{Kernel, MapKernel, ReduceKernel};
use crate::layout::{Shape, broadcast_with, checked_len, copied};
use crate::{Axes, DType, Device, Literal, Result};

/// A scalar, or an array that may not have been computed.
#[doc(hidden)]
#[derive(Clone)]
pub enum Term {
    Scalar(Literal),
    Array(Arc<Expression>),
}

pub(super) type Terms = SmallVec<[Term; 2]>;

pub(super) enum Operation {
    Leaf(Raw),
    /// A built-in kernel for operands as they are stored, and its op's name.
    Map(&'static MapKernel, &'static str),
    /// Its operand, in the shape and on the device of another that it does not read.
    Copy(Option<Device>),
    Cast,
    Select,
    /// A user's kernel with the size of its blocks. Only a `Result` has it as an operand.
    Call(Kernel, Option<usize>),
    Result(usize),
    Reduce(Box<Reduction>),
    /// A view that has axis `i` of the operand at the `i`th of these places, and else axes of length 1.
    Placed(Shape),
}

pub(super) struct Reduction {
    pub kernel: &'static ReduceKernel,
    pub name: &'static str,
    pub axes: Axes,
    pub parameter: f64,
    pub reduced: Reduced,
}

#[doc(hidden)]
pub struct Expression {
    pub(super) operation: Operation,
    pub(super) operands: Terms,
    pub(super) shape: Shape,
    pub(super) dtype: DType,
    /// The most steps from it down to a leaf.
    pub(super) depth: usize,
}

/// A long chain is taken apart without recursion.
impl Drop for Expression {
    #[inline]
    fn drop(&mut self) {
        if self.depth > 32 {
            self.take_apart();
        }
    }
}

impl Expression {
    fn take_apart(&mut self) {
        let mut orphans: SmallVec<[Term; 8]> = self.operands.drain(..).collect();
        while let Some(term) = orphans.pop() {
            if let Term::Array(shared) = term
                && let Some(mut expression) = Arc::into_inner(shared)
            {
                orphans.extend(expression.operands.drain(..));
            }
        }
    }
}

impl From<Literal> for Term {
    #[inline]
    fn from(value: Literal) -> Self {
        Self::Scalar(value)
    }
}

impl Term {
    #[inline]
    fn new(operation: Operation, operands: Terms, shape: Shape, dtype: DType) -> Self {
        let below = |term: &Term| if let Self::Array(expression) = term { expression.depth + 1 } else { 0 };
        let depth = operands.iter().map(below).max().unwrap_or(0);
        Self::Array(Arc::new(Expression { operation, operands, shape, dtype, depth }))
    }

    pub(crate) fn leaf(raw: Raw) -> Self {
        let (shape, dtype) = (copied(raw.shape()), raw.dtype);
        Self::new(Operation::Leaf(raw), Terms::new(), shape, dtype)
    }

    pub(crate) fn as_leaf(&self) -> Option<&Raw> {
        let Self::Array(expression) = self else { return None };
        if let Operation::Leaf(raw) = &expression.operation { Some(raw) } else { None }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        match self {
            Self::Scalar(_) => &[],
            Self::Array(expression) => &expression.shape,
        }
    }

    pub(crate) fn dtype(&self) -> DType {
        match self {
            Self::Scalar(value) => value.dtype(),
            Self::Array(expression) => expression.dtype,
        }
    }

    /// The device of its first array.
    fn device(&self) -> Option<&Device> {
        let mut term = self;
        loop {
            let Self::Array(expression) = term else { return None };
            match &expression.operation {
                Operation::Leaf(raw) => return Some(raw.device()),
                Operation::Copy(device @ Some(_)) => return device.as_ref(),
                _ => term = expression.operands.iter().find(|operand| matches!(operand, Self::Array(_)))?,
            }
        }
    }

    /// This term as an operand beside arrays of `dtype`.
    #[inline]
    pub(crate) fn fit(self, dtype: DType) -> Result<Self> {
        match self {
            Self::Scalar(value) => value.fit(dtype).map(Self::Scalar),
            array => check_same_dtype(dtype, array.dtype()).map(|()| array),
        }
    }

    /// Applies a built-in op.
    pub(super) fn apply(&self, call: Call<Term>) -> Result<Self> {
        let Call { row, parameters, second, form } = call;
        let (dtype, parameters) = (self.dtype(), row.fill_in(&parameters)?);
        let mut operands = Terms::new();
        operands.push(self.clone());
        if let Some(y) = second {
            operands.push(y.fit(dtype)?);
        }
        let axes = match form {
            Form::Map => None,
            Form::Spanning(axes) => {
                operands[1] =
                    operands[1].placed(spanned_axes(self.shape(), operands[1].shape(), &axes)?, self.shape().len());
                None
            }
            Form::Reduce(axes) => Some(axes),
            Form::AllPairs => {
                pair_shapes(self.shape(), operands[1].shape())?;
                operands[0] = self.placed(smallvec![0, 2], 3);
                Some(2.into())
            }
        };
        let shape = common_shape(&operands)?;
        if let Some(axes) = axes {
            let (kernel, needs_items) = row.reduce_kernel(dtype)?;
            let (reduced, parameter) =
                (Reduced::new(shape, &axes, needs_items)?, parameters[0].map_or(0.0, Literal::get));
            let shape = reduced.result.clone();
            let operation = Operation::Reduce(Box::new(Reduction { kernel, name: row.name, axes, parameter, reduced }));
            return Ok(Self::new(operation, operands, shape, row.result_dtype(dtype)));
        }
        let kernel = row.bind(dtype, &mut operands, &parameters, Self::Scalar)?;
        let operation =
            if kernel.copies() { Operation::Copy(self.device().cloned()) } else { Operation::Map(kernel, row.name) };
        Ok(Self::new(operation, operands, shape, row.result_dtype(dtype)))
    }

    pub(super) fn cast(&self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            return self.clone();
        }
        Self::new(Operation::Cast, smallvec![self.clone()], copied(self.shape()), dtype)
    }

    pub(super) fn select(&self, x: Self, y: Self) -> Result<Self> {
        let dtype = if let (Self::Scalar(_), Self::Array(_)) = (&x, &y) { y.dtype() } else { x.dtype() };
        let operands = smallvec![self.clone(), x.fit(dtype)?, y.fit(dtype)?];
        common_shape(&operands).map(|shape| Self::new(Operation::Select, operands, shape, dtype))
    }

    pub(super) fn placed(&self, places: Shape, rank: usize) -> Self {
        let mut shape: Shape = smallvec![1; rank];
        places.iter().zip(self.shape()).for_each(|(&place, &len)| shape[place] = len);
        Self::new(Operation::Placed(places), smallvec![self.clone()], shape, self.dtype())
    }

    /// The results of a kernel without memories, whose inputs have been checked.
    pub(crate) fn call(kernel: &Kernel, inputs: Vec<Term>, block_size: Option<usize>) -> Result<Vec<Self>> {
        let shape = common_shape(&inputs)?;
        let call = Self::new(Operation::Call(kernel.clone(), block_size), inputs.into(), shape.clone(), DType::Bool);
        let result = |(at, &dtype)| Self::new(Operation::Result(at), smallvec![call.clone()], shape.clone(), dtype);
        Ok(kernel.program().output_dtypes.iter().enumerate().map(result).collect())
    }
}

#[inline]
fn common_shape(terms: &[Term]) -> Result<Shape> {
    let mut shape = copied(terms.first().map_or(&[], Term::shape));
    for other in terms.iter().skip(1).map(Term::shape) {
        if !other.is_empty() && !other.iter().eq(&shape) {
            broadcast_with(&mut shape, other)?;
            checked_len(&shape)?;
        }
    }
    Ok(shape)
}
