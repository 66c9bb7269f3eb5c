//! The tests of `#[kernel]` functions and their launches. They have a binary of their own, which is slow to build.

#![cfg(feature = "cpu")]

#[path = "../suite/evaluate.rs"]
#[allow(dead_code)]
mod evaluate;
#[path = "../suite/reference.rs"]
mod reference;
#[path = "../suite/support.rs"]
#[allow(dead_code)]
mod support;

mod calls;
mod compare;
mod control;
mod data;
mod errors;
mod host;
mod launches;
mod numbers;
mod reductions;
