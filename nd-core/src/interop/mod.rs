//! Arrays to and from the memory and the types of other code.

mod bytes;
mod memory;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "serde")]
mod serde;
