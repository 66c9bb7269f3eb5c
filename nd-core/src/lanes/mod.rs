//! The values that formulas are written over.
//!
//! A [`Formula`] is generic over an [`Executor`]. Run on SIMD vectors it is the CPU
//! code; run on the tracer it records the [IR](crate::ir) that other backends compile. Each primitive has one
//! exact IEEE or two's-complement result, so all executors give the same bits.

mod bundle;
mod convert;
mod isa;
mod primitive;
mod registers;
mod scope;
mod simd;
mod single;
mod value;

pub use bundle::{Bundle, Combine, DTypes, Sink, Source, Types, Values};
pub use isa::Isa;
pub(crate) use isa::{Target, Vector, lane_numbers, per_isa};
pub use primitive::{Binary, Compare, Compute, Numeric, Real, Unary};
pub use scope::Scope;
pub use single::OneLane;
pub use value::{Mask, Value};

use crate::Fault;
use crate::formula::Formula;

/// A way to run formulas. All dtypes share its lane count and its one mask type.
///
/// Formulas do not call these methods: they use [`Value`] and [`Scope`].
pub trait Executor: Copy + 'static {
    /// One `T` in each lane.
    type Repr<T: Compute>: Copy;
    #[doc(hidden)]
    type Machine: crate::subset::Machine<Self>;

    /// The same value in every lane.
    fn splat<T: Compute>(value: T) -> Value<Self, T>;
    /// Applies [`Compute::unary`] to each lane.
    fn unary<T: Compute>(op: Unary, a: Value<Self, T>) -> Value<Self, T>;
    /// Applies [`Compute::binary`] to each lane.
    fn binary<T: Compute>(op: Binary, a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T>;
    /// Compares two numbers in each lane.
    fn compare<T: Compute>(op: Compare, a: Value<Self, T>, b: Value<Self, T>) -> Mask<Self>;
    /// `a * b + c`, rounded once.
    fn fma<T: Real>(a: Value<Self, T>, b: Value<Self, T>, c: Value<Self, T>) -> Value<Self, T>;
    /// `a` where `mask` holds, else `b`. Both are numbers.
    fn select<T: Compute>(mask: Mask<Self>, a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T>;
    /// Converts one type of number to another, as `as` does.
    fn cast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U>;
    /// Reads the bits of a 32- or 64-bit number as another number of that size.
    fn bitcast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U>;
    /// `table[index]`, where an index past the end gives the last entry. The table is not empty.
    fn lookup<T: Numeric>(table: &'static [T], index: Value<Self, u32>) -> Value<Self, T>;
    /// `body()` where `condition` holds, else `skipped`. The body need not run if no lane wants it.
    /// `RARE` is a hint that it seldom does.
    fn when<B: Bundle<Self>, const RARE: bool>(condition: Mask<Self>, skipped: B, body: impl FnOnce() -> B) -> B;
    /// Replaces `state` by `body(lanes, state)` in the lanes where `running(state)`, until there are none.
    fn repeat<B: Bundle<Self>>(state: B, running: impl Fn(B) -> Mask<Self>, body: impl FnMut(Mask<Self>, B) -> B) -> B;
    /// Applies another formula, whose code exists once however often it is called.
    fn call<F: Formula>(scope: &mut Scope<Self>, inputs: Values<Self, F::Inputs>) -> Values<Self, F::Outputs>;
    /// Whether `fault` is now known to have happened, given the lanes that raise it.
    fn raise(lanes: Mask<Self>, fault: Fault) -> bool;
}

/// Keeps the registers for the usual path, and the rare one a branch.
#[cold]
fn cold_path() {}
