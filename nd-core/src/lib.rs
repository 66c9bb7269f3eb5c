//! Arrays, ops and formulas, independent of any device.
//!
//! A library depends on this crate alone, and works on whatever device its arguments live on. An application
//! depends on `nd4rs`, which adds the backends and has the examples.
//!
//! Data flows one way: a typed call ([`ops`]) is validated and planned once, and reaches a [`backend`] as a launch
//! that carries a [`kernel`](mod@kernel). A kernel is made of a [`formula`], which is written over [`lanes`] and traced to [`ir`].

/// A closure that is always inlined, and so compiled for the instruction set of its caller.
#[macro_export]
macro_rules! inlined {
    ($closure:expr) => {{
        #[inline(always)]
        $closure
    }};
}

mod array;
pub mod backend;
mod batch;
mod device;
mod dtype;
mod dual;
mod element;
mod error;
mod eval;
mod fault;
pub mod formula;
mod host;
mod interop;
pub mod ir;
pub mod kernel;
pub mod lanes;
mod launch;
mod layout;
mod lazy;
#[cfg(feature = "linalg")]
pub mod linalg;
mod literal;
mod lock;
pub mod ops;
pub mod plan;
pub mod random;
pub mod sparse;
mod storage;
#[doc(hidden)]
pub mod subset;
mod text;
mod toolkit;
mod watch;

pub use array::{Argument, DynArray, DynView, NDArray, Nested, View, ViewMut, WriteInto};
pub use backend::Precision;
pub use batch::{Batch, Joinable, Part};
pub use device::Device;
pub use dtype::DType;
pub use dual::gradient;
pub use element::{Bitwise, Boolean, Element, Erased, Float, Integer, Kind, Number, Signed};
pub use error::{Error, ErrorKind, Result};
pub use fault::{Fault, Faults};
pub use half::{bf16, f16};
pub use kernel::Kernel;
pub use lanes::Real;
pub use launch::{Given, Launch, Scratch, scratch};
pub use layout::{Axes, Ellipsis, Index, Indices, MAX_RANK, NewAxis, Order, Slice, SliceRange, keepdims};
pub use lazy::{Evaluate, Lazy};
pub use literal::Literal;
pub use nd_macros::kernel;
pub use subset::{AtomicMax, AtomicMin, AtomicSum, Data, KernelFunction, Tensor};
pub use text::FormulaText;
pub use toolkit::{Pad, Side, Unique, cartesian_product, concat, meshgrid, stack};
pub use watch::{Activity, Event, Profile, Profiler, Tag, Total, tag};
