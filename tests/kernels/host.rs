//! Closures on the host, and kernels that fall back on it.

use nd4rs::ErrorKind;
use nd4rs::prelude::*;

use crate::reference;
use crate::support::{array, assert_fails, counting, cpu, on_each_backend};

#[kernel]
fn rotate(row: &[i32], by: usize, rotated: &mut [i32]) -> i32 {
    for at in 0..row.len() {
        rotated[(at + by) % row.len()] = row[at];
    }
    row[by]
}

#[kernel]
fn larger(a: i32, b: i32) -> i32 {
    a.max(b)
}

fn closures_map_elements_and_rows(device: &Device) {
    let (x, mut seen) = (counting(&[2, 3], device).t(), Vec::new());
    let digits = x.host_map(|value| {
        seen.push(value);
        (value * 30).to_string().len() as u8
    });
    assert_eq!((digits.unwrap(), seen), (array([[1u8, 2], [2, 3], [2, 3]], device), vec![0, 3, 1, 4, 2, 5]));
    let sum = |row: &[i32], result: &mut [i64]| result[1] = row.iter().sum::<i32>().into();
    assert_eq!(x.host_map_rows(2, sum).unwrap(), array([[0i64, 3], [0, 5], [0, 7]], device));
    assert_eq!(counting(&[1, 0], device).host_map_rows(2, sum).unwrap(), array([[0i64, 0]], device));
    assert_fails(counting(&[], device).host_map_rows(2, sum), ErrorKind::Shape, "no rows");
}

on_each_backend!(closures_map_elements_and_rows);

#[test]
fn a_device_without_kernels_falls_back_on_the_host() {
    let device = &reference::device();
    let (x, mut rotated) = (counting(&[2, 3], device), counting(&[3, 2], device));
    assert_fails(larger::map((&x, 2)), ErrorKind::Unsupported, "no CPU device");
    device.fall_back_on(&cpu());
    assert_fails(rotate::rows((&x, 3, rotated.view_mut().t())), ErrorKind::Index, "rotate");
    assert_eq!(rotated, counting(&[3, 2], device));
    assert_eq!(rotate::rows((&x, 1, rotated.view_mut().t())).unwrap(), array([1, 4], device));
    assert_eq!(rotated, array([[2, 5], [0, 3], [1, 4]], device));
    assert_eq!((larger::lazy((x.lazy() - 1, 2)).unwrap() * 2).eval().unwrap(), array([[4, 4, 4], [4, 6, 8]], device));
    assert_eq!(larger::reduce(&x, i32::MIN, 1).unwrap(), array([2, 5], device));
    closures_map_elements_and_rows(device);
}

#[test]
fn strict_mode_forbids_round_trips() {
    let device = &reference::device();
    device.fall_back_on(&cpu());
    device.set_strict(true);
    let x = counting(&[3], device);
    assert_fails(x.host_map(|value| value), ErrorKind::Device, "strict mode");
    assert_fails(larger::map((&x, 1)), ErrorKind::Device, "strict mode");
    device.set_strict(false);
    assert_eq!(larger::map((&x, 1)).unwrap(), array([1, 1, 2], device));
}
