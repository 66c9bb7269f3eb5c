//! Joining, splitting and rearranging. The expected values are NumPy's.

use nd4rs::prelude::*;
use nd4rs::{ErrorKind, Pad, cartesian_product, concat, meshgrid, stack};

use crate::check;
use crate::support::{array, assert_fails, counting, on_each_backend};

fn arrays_are_joined_and_split(device: &Device) {
    let x = counting(&[2, 3], device);
    check!(concat([&x, &x.slice(s![.., ..0]), &x.slice(s![..;-1, ..1])], -1).unwrap(), [[0, 1, 2, 3], [3, 4, 5, 0]]);
    check!(stack([&x, &(&x * 2)], 1).unwrap(), [[[0, 1, 2], [0, 2, 4]], [[3, 4, 5], [6, 8, 10]]]);
    let parts = x.split(2, 1).unwrap();
    assert!(parts[0].shape() == [2, 2] && parts[1].shares_storage(&x) && concat(&parts, 1).unwrap() == x);
    assert_eq!(Vec::from_iter(x.split_at([0, 2, 3], 1).unwrap().iter().map(View::len)), [0, 4, 2, 0]);
    assert_fails(concat([&x, &x.t()], 0), ErrorKind::Shape, "[2, 3] and [3, 2] may differ only along axis 0");
    assert_fails(stack([&x, &x.t()], 0), ErrorKind::Shape, "[2, 3] and [3, 2] differ");
    assert_fails(concat(&parts[..0], 0), ErrorKind::Argument, "no arrays");
    assert_fails(concat([&x.clone().erase(), &x.cast::<u8>().erase()], 0), ErrorKind::DType, "i32 and u8");
    assert_fails(x.split_at([2, 1], 1), ErrorKind::Index, "must not descend");
    assert_fails(x.split(0, 1), ErrorKind::Argument, "0 parts");
}

fn arrays_are_repeated_and_rolled(device: &Device) {
    let x = counting(&[2, 2], device).t();
    check!(x.tile([2]).unwrap(), [[0, 2, 0, 2], [1, 3, 1, 3]]);
    check!(x.slice(s![0]).tile([2, 1, 2]).unwrap(), [[[0, 2, 0, 2]]; 2]);
    check!(x.repeat(2, 1).unwrap(), [[0, 0, 2, 2], [1, 1, 3, 3]]);
    check!(x.repeat_each(&array([0u8, 3], device), 0).unwrap(), [[1, 3]; 3]);
    assert_eq!((x.repeat(0, 0).unwrap().shape(), x.tile([1, 0]).unwrap().shape()), (&[0, 2][..], &[2, 0][..]));
    assert_fails(x.repeat_each(&array([1, -1], device), 0), ErrorKind::Argument, "-1 times");
    assert_fails(x.repeat(usize::MAX, 0), ErrorKind::Shape, "too many elements");
    let line = counting(&[5], device);
    check!(line.roll(7, 0).unwrap(), [3, 4, 0, 1, 2]);
    check!(line.roll(-1, 0).unwrap(), [1, 2, 3, 4, 0]);
    assert!(line.slice(s![..0]).roll(1, 0).unwrap().is_empty());
}

fn pads_may_be_wider_than_the_array(device: &Device) {
    let line = array([1, 2, 3], device);
    check!(line.pad([(4, 4)], Pad::Edge).unwrap(), [1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3]);
    check!(line.pad([(4, 4)], Pad::Reflect).unwrap(), [1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]);
    check!(line.pad([(4, 4)], Pad::Symmetric).unwrap(), [3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1]);
    check!(line.pad([(4, 4)], Pad::Wrap).unwrap(), [3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1]);
    let row = array([[1, 2]], device);
    check!(row.pad([(1, 0), (0, 2)], Pad::Constant(9)).unwrap(), [[9, 9, 9, 9], [1, 2, 9, 9]]);
    check!(row.pad([(1, 0), (1, 0)], Pad::Reflect).unwrap(), [[2, 1, 2]; 2]);
    assert_fails(row.pad([(1, 1)], Pad::Edge), ErrorKind::Shape, "a pair of widths for each axis");
    assert_fails(line.slice(s![..0]).pad([(1, 1)], Pad::Wrap), ErrorKind::Shape, "nothing to pad with");
}

fn matrices_have_bands_and_triangles(device: &Device) {
    let x = counting(&[2, 3], device) + 1;
    check!(x.diag(1).unwrap(), [2, 6]);
    check!(x.diag(-1).unwrap().diag(-1).unwrap(), [[0, 0], [4, 0]]);
    assert!(x.diag(isize::MIN).unwrap().is_empty());
    check!(x.triu(1).unwrap(), [[0, 2, 3], [0, 0, 6]]);
    check!(stack([&x.t(), &x.t()], 0).unwrap().tril(0).unwrap(), [[[1, 0], [2, 5], [3, 6]]; 2]);
    check!(array([[1.0, f64::NAN]], device).tril(0).unwrap(), [[1.0, 0.0]]);
    assert_fails(x.slice(s![0]).triu(0), ErrorKind::Shape, "not a matrix's");
}

fn grids_and_windows_are_views(device: &Device) {
    let (a, b) = (array([1, 2], device), array([5, 6, 7], device));
    let grids = meshgrid([&a, &b]).unwrap();
    assert!(grids[0] == array([[1; 3], [2; 3]], device) && grids[1].shares_storage(&b));
    check!(cartesian_product([&a, &b]).unwrap(), [[1, 5], [1, 6], [1, 7], [2, 5], [2, 6], [2, 7]]);
    check!(counting(&[2, 3], device).windows(2, 1).unwrap().sum(-1), [[1i64, 3], [7, 9]]);
    assert_fails(b.windows(4, 0), ErrorKind::Shape, "no windows of 4");
    // Windows overlap, so writing has to part them first, even if nothing else has their storage.
    let mut windows = (&b + 0).windows(2, 0).unwrap();
    windows.set([0, 1], 0).unwrap();
    check!(windows, [[5, 0], [6, 7]]);
    let only = (&b + 0).windows(2, 0).unwrap();
    check!(only + 1, [[6, 7], [7, 8]]);
}

on_each_backend!(
    arrays_are_joined_and_split,
    arrays_are_repeated_and_rolled,
    pads_may_be_wider_than_the_array,
    matrices_have_bands_and_triangles,
    grids_and_windows_are_views,
);
