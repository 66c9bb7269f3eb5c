//! Running a program that was made at run time on the CPU.
//!
//! Items are taken a strip at a time, and each instruction is one vector loop over the strip. A value that is the
//! same for the whole strip, such as a loop's counter, is computed once, and a branch on it needs no mask.
//!
//! [`lower`] turns a program into [`step`]s, with the help of [`liveness`], [`slots`] and [`primitives`]. The
//! [`machine`] runs those on [`register`]s, with the help of [`masks`] and [`access`].

mod access;
mod liveness;
mod lower;
mod machine;
mod masks;
mod primitives;
mod register;
mod slots;
mod step;

use std::fmt;

use super::Tile;
use crate::Faults;
use crate::ir::Program;
use crate::lanes::Isa;

/// A [`Program`], prepared to run on host memory.
pub struct Interpreter(step::Code);

impl Interpreter {
    /// Prepares a program. It may panic if that is not valid.
    pub fn new(program: &Program) -> Self {
        Self(lower::lower(&program.promoted()))
    }

    /// Runs the program on some items, and writes every element of each output even if they fault.
    ///
    /// Each thread keeps its working memory for its next call. That is at most 512 KiB, or else what one item needs.
    ///
    /// # Safety
    /// The program is valid, and the machine has `isa`. The tile has an entry for each of the entry point's results,
    /// inputs and memories, each as [`Tile`] describes. A memory that the program loads from is initialised.
    pub unsafe fn run(&self, isa: Isa, tile: &Tile<'_>) -> Faults {
        // SAFETY: as the caller promises.
        unsafe { machine::run(&self.0, isa, tile) }
    }
}

impl fmt::Debug for Interpreter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Interpreter({} steps on strips of {})", self.0.steps.len(), self.0.strip)
    }
}
