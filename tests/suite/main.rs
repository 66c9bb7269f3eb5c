//! The tests of the public interface, in one binary.

#![cfg(feature = "cpu")]

mod accuracy;
mod arrays;
mod devices;
mod equivalence;
mod evaluate;
mod faults;
mod files;
mod formulas;
mod in_place;
mod layouts;
mod opcodes;
mod reference;
mod run_time;
mod semantics;
mod support;
mod views;

#[cfg(feature = "cuda")]
mod cuda;
