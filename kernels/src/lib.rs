//! CUDA code for nd4rs: loop templates, the emitter that puts formulas into them, and the precompiled modules.
//!
//! A [`Unit`] is one kernel, list of dtypes and loop shape. Its source is header-free CUDA C++ with one entry point.

pub mod archive;
pub mod cache;
mod custom;
mod emit;
pub mod nvrtc;
#[cfg(feature = "precompiled")]
mod precompiled;
mod primitives;
mod source;
mod unit;

pub use custom::{Custom, ItemUnit, LevelShape, MapUnit, RowUnit, Stride};
#[cfg(feature = "precompiled")]
pub use precompiled::precompiled;
pub use unit::{BLOCK, ENTRY_POINT, Loop, NEAR_DIGITS, OLDEST_GENERATION, Unit};
