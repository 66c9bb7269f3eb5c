//! Indexing, joining, sorting, scans and statistics, against plain Rust.

#![cfg(feature = "cpu")]

#[path = "../suite/support.rs"]
#[allow(dead_code)]
mod support;

mod best_match;
mod indexing;
mod order;
mod scans;
mod shaping;
mod statistics;

use nd4rs::prelude::*;
use nd4rs::{Literal, with_dtype};

/// Checks a result against nested lists.
macro_rules! check {
    ($got:expr, $expected:expr) => {
        check!($got, $expected, 0.0)
    };
    ($got:expr, $expected:expr, $tolerance:expr) => {{
        let got = $got;
        $crate::support::assert_same(
            &got,
            &$crate::support::array($expected, got.device()),
            $tolerance,
            stringify!($got),
        );
    }};
}
use check;

fn from_literals(dtype: DType, elements: &[Literal], shape: &[usize]) -> DynArray {
    with_dtype!(dtype, T => {
        let elements = elements.iter().map(|element| element.get::<T>()).collect();
        NDArray::<T>::from_vec(elements, shape, &support::cpu()).unwrap().erase()
    })
}

/// The positions in C order of the elements of each line along axis 1 of three.
fn lines([outer, len, inner]: [usize; 3]) -> impl Iterator<Item = Vec<usize>> {
    (0..outer * inner).map(move |line| (0..len).map(|at| (line / inner * len + at) * inner + line % inner).collect())
}
