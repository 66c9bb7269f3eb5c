//! The tests of matrix products and factorisations.

#![cfg(feature = "cpu")]

#[path = "../suite/evaluate.rs"]
#[allow(dead_code)]
mod evaluate;
#[path = "../suite/reference.rs"]
mod reference;
#[path = "../suite/support.rs"]
#[allow(dead_code)]
mod support;

#[cfg(feature = "linalg")]
mod checks;
#[cfg(feature = "linalg")]
mod factors;
mod products;
#[cfg(feature = "linalg")]
mod systems;
