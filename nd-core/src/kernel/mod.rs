//! Formulas with their types erased, as launches carry them.
//!
//! A trait object cannot instantiate a generic, so a kernel holds both forms of its formula: a way to trace it,
//! and its loop over contiguous host memory for each [`Isa`](crate::lanes::Isa).

mod best_match;
mod chain;
mod custom;
mod draw;
mod element_access;
mod interpreter;
mod map;
mod memory;
mod native;
mod pairs;
mod reduce;
mod scan;
mod stream;
mod tile;

pub use best_match::MatchTile;
pub use chain::{Action, Extent, Link};
pub use custom::Kernel;
pub(crate) use custom::{NativeLoops, work};
pub use draw::{DrawKernel, DrawPrograms, DrawTile};
pub(crate) use element_access::store_element;
pub use interpreter::Interpreter;
pub use map::MapKernel;
pub use memory::{prefetch, prefetch_ahead, prefetch_far};
pub(crate) use native::{NativeLoop, Places, Strip};
pub use pairs::{PairKernel, PairPrograms, PairTile};
pub use reduce::{FoldLoops, FoldPrograms, ReduceKernel, Stream, Sweep};
pub use scan::{Scan, ScanLoops, ScanState};
pub use stream::stream_bytes;
pub use tile::{Column, Region, Tile};

/// Makes two references equal if they are to the same kernel. Equal kernels may still differ in that way.
macro_rules! compared_by_address {
    ($($Kernel:ty),*) => {$(
        impl PartialEq for $Kernel {
            fn eq(&self, other: &Self) -> bool {
                std::ptr::eq(self, other)
            }
        }

        impl Eq for $Kernel {}

        impl std::hash::Hash for $Kernel {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                std::ptr::hash(self, state);
            }
        }
    )*};
}

compared_by_address!(MapKernel, ReduceKernel, PairKernel, DrawKernel);
