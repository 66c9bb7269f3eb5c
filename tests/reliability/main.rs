//! Large sizes, scarce memory, many threads and interrupted saves.
//!
//! The tests in `huge` need 64 GB, and run with `cargo test --release --test reliability -- --ignored`.

#![cfg(all(feature = "cpu", target_os = "linux"))]

#[path = "../suite/allocations.rs"]
mod allocations;
#[path = "../files/scratch.rs"]
#[allow(dead_code)]
mod scratch;
#[path = "../suite/support.rs"]
#[allow(dead_code)]
mod support;

mod child;
mod churn;
mod edges;
mod huge;
mod libraries;
mod memory;
mod parsers;
mod saves;
mod threads;
