//! The launch that fills an array with random numbers.

use smallvec::SmallVec;

use super::{Address, Operand};
use crate::kernel::DrawKernel;
use crate::random::Key;

/// Random numbers for the indices from 0 to `len`.
#[derive(Clone, Debug)]
pub struct DrawLaunch {
    /// The distribution.
    pub kernel: &'static DrawKernel,
    /// The seed and the draw's number.
    pub key: Key,
    /// Where those two are stored as u64, if they are to be read from there and `key` is to be ignored.
    pub stored_key: Option<[Address; 2]>,
    /// How many elements there are, which is not zero.
    pub len: usize,
    /// The output, then the parameters. Each is contiguous or a constant. The output starts an allocation of its own,
    /// and the parameters have the kernel's types for them.
    pub operands: SmallVec<[Operand; 4]>,
}

impl DrawLaunch {
    /// Whether a parameter is an array. If none is, they have been checked, and there can be no fault.
    pub fn has_arrays(&self) -> bool {
        self.operands[1..].iter().any(|parameter| parameter.constant.is_none())
    }
}
