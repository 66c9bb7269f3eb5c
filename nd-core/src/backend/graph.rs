//! Some steps of a plan as one launch, on a backend that has such a thing.

use super::{Address, Command, Outcome};
use crate::Result;

/// Launches of one kernel that do not depend on each other, or a single launch.
pub struct Stage {
    /// Each has a number, which is the same in every step. Launches with one number never overlap, and differ only in
    /// their addresses.
    pub commands: Vec<(usize, Box<dyn Command>)>,
    /// The earlier stages that it waits for. Any other may overlap it.
    pub after: Vec<usize>,
}

/// Makes the graphs of one plan, and keeps the working memory that they share.
pub trait Linker: Send {
    /// A graph, which is dropped before this is. Nothing runs yet.
    ///
    /// # Safety
    /// The launches are valid.
    unsafe fn link(&mut self, stages: &[Stage]) -> Result<Box<dyn Graph>>;

    /// The faults of the graphs that have run since the last call.
    fn take_faults(&mut self) -> Result<Outcome>;
}

/// Linked stages.
pub trait Graph: Send {
    /// How many launches the hardware gets from it.
    fn launches(&self) -> usize;

    /// Copies some words to `table`, and then runs the stages. It waits for neither.
    ///
    /// # Safety
    /// The launches are still valid, and there is room for the words.
    unsafe fn run(&self, table: Address, words: &[u64]) -> Result<()>;
}
