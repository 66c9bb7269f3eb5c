//! Formulas with their types erased, as launches carry them.
//!
//! A trait object cannot instantiate a generic, so a kernel holds both forms of its formula: a way to trace it,
//! and its loop over contiguous host memory for each [`Isa`](crate::lanes::Isa).

mod element_access;
mod interpreter;
mod map;
mod memory;
mod pairs;
mod reduce;
mod tile;

pub(crate) use element_access::store_element;
pub use interpreter::Interpreter;
pub use map::MapKernel;
pub use memory::prefetch_ahead;
pub use pairs::{PairKernel, PairPrograms, PairTile};
pub use reduce::{FoldLoops, FoldPrograms, ReduceKernel, Stream, Sweep};
pub use tile::{Column, Region, Tile};
