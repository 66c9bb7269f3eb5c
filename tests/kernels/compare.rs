//! Comparing the forms of a kernel function with each other, and with expected values.

use fastrand::Rng;
use nd4rs::prelude::*;
use nd4rs::{Element, Kernel, Literal};

use crate::support::{Data, literals, random_literal};

/// Several vectors on every instruction set, and a tail.
pub const LEN: usize = 77;

/// Defines kernel functions, and the same text as ordinary Rust in the module `rust`.
macro_rules! also_in_rust {
    ($($function:item)*) => {
        $(#[kernel] $function)*

        mod rust {
            #[allow(unused_imports)]
            use super::*;

            $($function)*
        }
    };
}
pub(crate) use also_in_rust;

pub fn drawn<T>(seed: u64, mut draw: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    let mut rng = Rng::with_seed(seed);
    (0..LEN).map(|_| draw(&mut rng)).collect()
}

pub fn wild<T: Element>(seed: u64) -> Vec<T> {
    drawn(seed, |rng| random_literal(rng, T::DTYPE, Data::Wild).get())
}

/// The kernel, the same without its compiled loops, and that after a round trip through its listing.
pub fn forms<F: KernelFunction>(kernel: nd4rs::Result<Kernel>) -> [Kernel; 3] {
    let kernel = kernel.unwrap();
    let (program, listing) = (kernel.program().clone(), kernel.program().to_string());
    assert_eq!(kernel.name(), F::NAME);
    [kernel, Kernel::new(program).unwrap(), Kernel::new(listing.parse().unwrap()).unwrap()]
}

/// A result of a function, or of a launch over one axis.
pub trait Columns {
    /// The values of all items for each scalar in it.
    fn columns(&self) -> Vec<Vec<Literal>>;
}

macro_rules! scalars {
    ($($T:ty)*) => {$(
        impl Columns for $T {
            fn columns(&self) -> Vec<Vec<Literal>> {
                vec![vec![(*self).into()]]
            }
        }
    )*};
}

scalars!(bool f16 bf16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64);

impl Columns for usize {
    fn columns(&self) -> Vec<Vec<Literal>> {
        (*self as u64).columns()
    }
}

impl<T: Columns, const N: usize> Columns for [T; N] {
    fn columns(&self) -> Vec<Vec<Literal>> {
        self.iter().flat_map(T::columns).collect()
    }
}

impl<T: Element> Columns for NDArray<T> {
    fn columns(&self) -> Vec<Vec<Literal>> {
        let (elements, width) = (literals(self), self.shape()[1..].iter().product());
        (0..width).map(|first| elements[first..].iter().step_by(width).copied().collect()).collect()
    }
}

/// The results of one item after another.
impl<T: Columns> Columns for Vec<T> {
    fn columns(&self) -> Vec<Vec<Literal>> {
        let items: Vec<Vec<Literal>> = self.iter().map(|item| item.columns().concat()).collect();
        (0..items[0].len()).map(|at| items.iter().map(|item| item[at]).collect()).collect()
    }
}

macro_rules! tuples {
    () => {};
    ($First:ident $($T:ident)*) => {
        impl<$First: Columns, $($T: Columns),*> Columns for ($First, $($T,)*) {
            #[allow(non_snake_case)]
            fn columns(&self) -> Vec<Vec<Literal>> {
                let ($First, $($T,)*) = self;
                [$First.columns(), $($T.columns()),*].concat()
            }
        }

        tuples!($($T)*);
    };
}

tuples!(A B C D E F G H I J K L M N);

/// Equal bits, with any NaN counting as any other. A `tolerance` above zero is relative to 1 + |x|.
#[track_caller]
pub fn assert_columns(got: &[Vec<Literal>], expected: &[Vec<Literal>], tolerance: f64, label: &str) {
    assert_eq!(got.len(), expected.len(), "{label}");
    for (result, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert_eq!(got.len(), expected.len(), "{label}");
        for (item, (a, b)) in got.iter().zip(expected).enumerate() {
            let (x, y) = (a.get::<f64>(), b.get::<f64>());
            let is_near =
                tolerance > 0.0 && (x == y || (y.is_finite() && (x - y).abs() <= tolerance * (1.0 + y.abs())));
            assert!(
                a == b || (x.is_nan() && y.is_nan()) || is_near,
                "{label}: result {result} of item {item} is {a:?}, not {b:?}"
            );
        }
    }
}

/// Maps a kernel function over vectors in each of its forms. All have the bits of the call on plain values, which is
/// compared with `expected`.
macro_rules! assert_equivalent {
    ($device:expr, $f:ident$(::<$($generic:tt),*>)?($($x:ident),*), $expected:expr) => {
        assert_equivalent!($device, $f$(::<$($generic),*>)?($($x),*), $expected, 0.0)
    };
    ($device:expr, $f:ident$(::<$($generic:tt),*>)?($($x:ident),*), $expected:expr, $tolerance:expr) => {{
        use $crate::compare::{Columns, LEN, assert_columns, forms};
        let label = |form: &str| format!("{} {form} on {}", std::any::type_name::<$f$(<$($generic),*>)?>(), $device);
        let plain = Vec::from_iter((0..LEN).map(|at| $f$(::<$($generic),*>)?($($x[at]),*))).columns();
        let expected = Vec::from_iter((0..LEN).map(|at| $expected($($x[at]),*))).columns();
        assert_columns(&plain, &expected, $tolerance, &label("called plainly"));
        $(let $x = NDArray::from_vec($x.clone(), [LEN], $device).unwrap();)*
        #[allow(unused_parens)]
        let native = $f$(::<$($generic),*>)?::map(($(&$x),*)).unwrap();
        assert_columns(&native.columns(), &plain, 0.0, &label("launched"));
        for kernel in &forms::<$f$(<$($generic),*>)?>($f$(::<$($generic),*>)?::kernel())[1..] {
            let results = kernel.launch().map(nd4rs::args![$(&$x),*]).unwrap();
            let columns = Vec::from_iter(results.iter().map($crate::support::literals));
            assert_columns(&columns, &plain, 0.0, &label("interpreted"));
        }
    }};
}
pub(crate) use assert_equivalent;
