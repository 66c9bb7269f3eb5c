//! The tests of random numbers.

#![cfg(feature = "cpu")]

#[path = "../suite/evaluate.rs"]
#[allow(dead_code)]
mod evaluate;
#[path = "../suite/reference.rs"]
mod reference;
#[path = "../suite/support.rs"]
#[allow(dead_code)]
mod support;

mod bits;
mod choice;
mod continuous;
mod discrete;
mod fit;
mod kernels;
mod parameters;
