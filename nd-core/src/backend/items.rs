//! The launch of a user's kernel with memories or a position.

use smallvec::SmallVec;

use super::{Nest, Operand};
use crate::kernel::Kernel;
use crate::{DType, Literal};

/// Where a scalar input comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemInput {
    /// The item's element of that operand.
    Element(usize),
    /// One value for all items, in the kernel's type.
    Scalar(Literal),
    /// The offset of that operand, which has no memory, and a stride of 1 along one axis.
    Position(usize),
}

/// Where a memory is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ItemMemory {
    /// The operand that has its first element. Without one it is scratch: an item's own zeros, which are not kept.
    pub operand: Option<usize>,
    /// The type of its elements.
    pub dtype: DType,
    /// The length and the stride of each axis. A length may be zero. Scratch is in C order.
    pub axes: SmallVec<[(usize, isize); 2]>,
}

impl ItemMemory {
    /// How many elements it has.
    pub fn elements(&self) -> usize {
        self.axes.iter().map(|&(len, _)| len).product()
    }
}

/// A kernel that runs once for each item.
#[derive(Clone, Debug)]
pub struct ItemLaunch {
    /// What to compute.
    pub kernel: Kernel,
    /// The outputs, then all else that moves from item to item. None is constant, and none overlaps one that is written.
    pub operands: Vec<Operand>,
    /// Each of the kernel's inputs.
    pub inputs: Vec<ItemInput>,
    /// Each of its memories.
    pub memories: Vec<ItemMemory>,
    /// The loops over the items.
    pub axes: Nest,
    /// The threads in a block of a GPU, if the user has chosen that.
    pub block_size: Option<usize>,
}
