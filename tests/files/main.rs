//! The tests of files and of interop with other crates.

#![cfg(feature = "cpu")]

#[path = "../suite/support.rs"]
#[allow(dead_code)]
mod support;

#[cfg(all(feature = "npz", feature = "safetensors"))]
#[path = "../suite/allocations.rs"]
mod allocations;
mod archives;
#[cfg(feature = "cudarc")]
mod cudarc;
mod formats;
mod memory;
mod nd4j;
#[cfg(feature = "ndarray")]
mod ndarray;
mod npy;
mod saving;
mod scratch;
#[cfg(feature = "serde")]
mod serde;
mod tables;
