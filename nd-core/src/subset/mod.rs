//! What `#[kernel]` rewrites plain Rust into. Only the macro names these items.
//!
//! The rewritten function is generic over an [`Executor`], as a formula is. A scalar becomes a [`Val`], an array a
//! [`Local`], a slice a [`Window`], and control flow calls of [`Branch`] and [`Exit`]. What differs between vector
//! registers and the tracer is in [`Machine`].

#![allow(missing_docs)]

mod arguments;
mod data;
mod entry;
mod flow;
mod function;
mod indexed;
mod line;
mod linked;
mod local;
mod machine;
mod methods;
pub mod operators;
mod registers;
mod stack;
mod value;

pub use arguments::{Argument, ByValue, Callback, Generic, literals};
pub(crate) use data::each_tuple;
pub use data::{Data, Eagerly, Form, Lanes, Lazily, Primitive, Results, Sink};
pub use entry::plain;
pub use flow::{Branch, Count, Exit, Steps, invoke};
pub use function::{Associative, Feed, KernelFunction, Launchable, Mutable, OnGrid, Parameter, Position, apply};
pub use indexed::{
    AtomicMax, AtomicMin, AtomicSum, Indexed, Lendable, MemoryOf, ReadOnly, Readable, Tensor, Window, Writable,
};
pub use linked::{Linked, link};
pub use local::{CellOf, Dim, Entry, Local, list};
pub use machine::{Machine, Mark};
pub use registers::Registers;
pub(crate) use registers::apart;
pub use value::Val;

pub use crate::dual::Dual;
pub use crate::formula::math::Terms;
pub use crate::lanes::{Executor, OneLane, Scope};

pub type Shape = crate::layout::Shape;
