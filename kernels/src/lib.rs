//! CUDA code for nd4rs: loop templates, the emitter that puts formulas into them, and the precompiled modules.
//!
//! A [`Unit`] is one kernel, list of dtypes and loop shape. Its source is header-free CUDA C++ with one entry point.

pub mod archive;
pub mod cache;
mod custom;
mod emit;
mod matmul;
pub mod nvrtc;
#[cfg(feature = "precompiled")]
mod precompiled;
mod primitives;
mod routine;
mod source;
pub mod toolkit;
mod unit;

pub use custom::{Custom, ItemUnit, LevelShape, MapUnit, RowUnit, Stride};
pub use matmul::{MATMUL_SMALL, MATMUL_TILED, SWAP_ROWS};
#[cfg(feature = "precompiled")]
pub use precompiled::precompiled;
pub use routine::Routine;
pub use source::grouped;
pub use unit::{BLOCK, ENTRY_POINT, Loop, NEAR_DIGITS, OLDEST_GENERATION, Unit};

/// Hands the names of the archives to a macro. ND4J's scalar and broadcast modules are opcodes for the pairwise
/// formulas, and have none of their own.
macro_rules! with_modules {
    ($then:ident) => {
        $then!("reduce" "reduce3" "transform" "pairWiseTransform" "indexReduce" "toolkit" "matmul" "random")
    };
}
#[cfg(feature = "precompiled")]
use with_modules;

/// The names of the archives.
pub const MODULES: &[&str] = {
    macro_rules! list {
        ($($name:literal)*) => { &[$($name),*] };
    }
    with_modules!(list)
};
