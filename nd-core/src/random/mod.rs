//! Random numbers that have the same bits on every device.
//!
//! A [`Generator`] draws arrays. The functions here draw scalars from a [`Stream`], inside a `#[kernel]` function or
//! on plain values. They take the parameters that the generator's methods do. One that is outside its range is an error
//! of the launch, and a panic on plain values.
//!
//! A value depends only on the seed, the draw's number and the index in C order. `docs/random.md` has the details.

pub(crate) mod builtin;
mod choice;
mod continuous;
mod discrete;
mod generator;
mod philox;
pub(crate) mod sampler;
mod scalar;

pub use choice::Replacement;
pub use generator::{DeviceKey, Generator};
pub(crate) use philox::Cursor;
pub use philox::philox;
pub use scalar::{
    Key, Stream, bernoulli, binomial, exponential, gamma, integer, log_normal, normal, poisson, standard_normal,
    stream, uniform, uniform_in,
};
