//! The tests of the public interface, in one binary.

#![cfg(feature = "cpu")]

mod accuracy;
mod arrays;
mod devices;
mod equivalence;
mod evaluate;
mod faults;
mod formula_text;
mod host_tile;
mod in_place;
mod interpreter;
mod ir_builder;
mod ir_listing;
mod ir_validation;
mod launches;
mod layouts;
mod lazy;
mod lazy_costs;
mod lazy_random;
mod opcodes;
mod random_graph;
mod random_ir;
mod random_programs;
mod recorder;
mod reference;
mod run_time;
mod semantics;
mod support;
mod views;

#[cfg(feature = "cuda")]
mod cuda;
