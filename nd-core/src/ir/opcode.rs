//! Built-in ops as steps of a program.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::DType;
use crate::kernel::MapKernel;
use crate::ops::{AnyOp, Kernels, Module, Operands, Row};

/// A transform or pairwise op with a formula of its own, such as `exp` or `atan2`.
///
/// An interpreter runs its compiled loop, and a compiler its [trace](MapKernel::trace).
#[derive(Clone, Copy)]
pub struct Opcode(&'static Row);

impl Opcode {
    /// All of them. Their names differ.
    pub fn all() -> impl Iterator<Item = Self> {
        let is_own = |row: &&Row| match (row.module, row.kernels) {
            (Module::Transform | Module::Pairwise, Kernels::Map(_, Operands::InOrder)) => row.parameters.is_empty(),
            _ => false,
        };
        AnyOp::all().map(|op| op.row()).filter(is_own).map(Self)
    }

    /// The one with that name in its module.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|opcode| opcode.name() == name)
    }

    /// Its name in its module.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Its kernel for operands of that dtype. A program may use the op only if there is one, and that cannot fault.
    pub fn kernel(self, dtype: DType) -> Option<&'static MapKernel> {
        if let Kernels::Map(kernel, _) = self.0.kernels { kernel(dtype) } else { None }
    }
}

impl PartialEq for Opcode {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Opcode {}

impl Hash for Opcode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Debug for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
