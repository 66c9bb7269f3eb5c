//! Errors that only the data can reveal.

use std::ops::BitOrAssign;

use crate::plan::fail_step;
use crate::{Result, bail};

/// Something that a formula found wrong with an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// An integer was divided by zero.
    DivisionByZero,
    /// An index was outside its array.
    IndexOutOfRange,
    /// A parameter of a distribution was outside its range.
    Parameter,
}

impl Fault {
    /// Every fault.
    pub const ALL: [Fault; 3] = [Self::DivisionByZero, Self::IndexOutOfRange, Self::Parameter];
}

/// The faults that a launch has raised. Fault `f` is bit `f as u8`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Faults(pub u8);

impl Faults {
    /// No fault.
    pub const NONE: Self = Self(0);

    #[inline]
    pub(crate) fn into_result(self) -> Result<()> {
        // What a step does after a fault depends on the data, so it cannot be recorded.
        if self == Self::NONE { Ok(()) } else { self.describe().inspect_err(|error| _ = fail_step(|| error.clone())) }
    }

    #[cold]
    fn describe(self) -> Result<()> {
        // What an index out of range loads is zero, so that comes first.
        if self.0 & Self::from(Fault::IndexOutOfRange).0 != 0 {
            bail!(Index, "an index is out of range: keep each below the length of its axis");
        }
        if self.0 & Self::from(Fault::DivisionByZero).0 != 0 {
            bail!(DivisionByZero, "integer division by zero: replace the zero divisors, or cast to a float first");
        }
        if self.0 & Self::from(Fault::Parameter).0 != 0 {
            bail!(
                Argument,
                "a parameter of a distribution is NaN or out of range: keep each within its documented range"
            );
        }
        Ok(())
    }
}

impl From<Fault> for Faults {
    #[inline(always)]
    fn from(fault: Fault) -> Self {
        Self(1 << fault as u8)
    }
}

impl BitOrAssign for Faults {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
