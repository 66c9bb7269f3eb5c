//! ND4J's binary format.

use nd4rs::prelude::*;
use nd4rs::{ErrorKind, io};

use crate::scratch::Scratch;
use crate::support::{array, assert_fails, counting, cpu, on_each_backend};

const MIXED: &str = "MIXED_DATA_TYPES";

fn buffer(mode: &str, count: i64, name: &str, values: &[u8]) -> Vec<u8> {
    let text = |text: &str| [&[0, text.len() as u8], text.as_bytes()].concat();
    let count_bytes = if matches!(mode, MIXED | "LONG_SHAPE") { 8 } else { 4 };
    [&text(mode), &count.to_be_bytes()[8 - count_bytes..], &text(name), values].concat()
}

fn shape_buffer(numbers: &[i64]) -> Vec<u8> {
    buffer(MIXED, numbers.len() as i64, "LONG", &numbers.iter().flat_map(|x| x.to_be_bytes()).collect::<Vec<_>>())
}

/// A file with the bytes 0 to 11 as its elements.
fn of_bytes(numbers: &[i64]) -> Scratch {
    Scratch::with("x.bin", [shape_buffer(numbers), buffer(MIXED, 12, "BYTE", &Vec::from_iter(0..12))].concat())
}

#[test]
fn the_bytes_are_those_of_the_format() {
    let file = Scratch::new("x.bin");
    io::save(&file, &array([1.0f32, -2.0], &cpu())).unwrap();
    let floats = buffer(MIXED, 2, "FLOAT", &[0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0]);
    assert_eq!(file.bytes(), [shape_buffer(&[1, 2, 1, 8192, 1, 99]), floats].concat());
    assert_eq!(file.bytes().len(), 121);

    io::save(&file, &array([[1u16, 258]], &cpu())).unwrap();
    let shorts = buffer(MIXED, 2, "UINT16", &[0, 1, 1, 2]);
    assert_eq!(file.bytes(), [shape_buffer(&[2, 1, 2, 1, 1, 65536 + 8388608, 1, 99]), shorts].concat());

    io::save(&file, &counting(&[2, 3], &cpu()).cast::<i8>().t()).unwrap();
    let bytes = buffer(MIXED, 6, "BYTE", &[0, 3, 1, 4, 2, 5]);
    assert_eq!(file.bytes(), [shape_buffer(&[2, 3, 2, 2, 1, 32768, 1, 99]), bytes].concat());
}

#[test]
fn older_modes_are_read() {
    let numbers: Vec<u8> = [1i32, 2, 1, 6, 1, 99].iter().flat_map(|x| x.to_be_bytes()).collect();
    for mode in ["DIRECT", "HEAP", "JAVACPP", "LONG_SHAPE"] {
        let bytes = [buffer(mode, 6, "INT", &numbers), buffer(mode, 2, "HALF", &[0x3c, 0, 0xc0, 0])].concat();
        assert_eq!(Scratch::with("x", bytes).load().unwrap(), array([1, -2], &cpu()).cast::<f16>().erase());
    }
}

fn elements_are_placed_by_the_strides(device: &Device) {
    let load = |numbers: &[i64]| io::load::<i8>(of_bytes(numbers), device).unwrap();
    let permuted = array([[[0i8, 2], [4, 6], [8, 10]], [[1, 3], [5, 7], [9, 11]]], device);
    assert_eq!(load(&[3, 2, 3, 2, 1, 4, 2, 0, 0, 99]), permuted);
    assert_eq!(load(&[2, 2, 2, 1, 2, 0, 1, 102]), array([[0i8, 2], [1, 3]], device));
    assert_eq!(load(&[2, 2, 2, 7, 2, 0, 0, 99]), array([[0i8, 2], [7, 9]], device));
    assert_eq!(load(&[2, 1, 3, -77, 1, 0, 1, 99]), array([[0i8, 1, 2]], device));
    assert_eq!(load(&[0, 8, 1, 99]).shape(), [0]);
}

on_each_backend!(elements_are_placed_by_the_strides);

#[test]
fn bad_files_are_one_line_errors() {
    let vector = |data: Vec<u8>| Scratch::with("x.bin", [shape_buffer(&[1, 2, 1, 0, 1, 99]), data].concat());
    for (file, words) in [
        (of_bytes(&[1, 13, 1, 0, 1, 99]), "needs 13 bytes, but 12 are there"),
        (of_bytes(&[1, 1 << 40, 0, 0, 1, 99]), "cut off"),
        (of_bytes(&[1, 3, 6, 0, 1, 99]), "leaves its 12 elements"),
        (of_bytes(&[1, 3, -1, 0, 1, 99]), "leaves its 12 elements"),
        (of_bytes(&[1, -3, 1, 0, 1, 99]), "negative length"),
        (of_bytes(&[2, 3, 1, 0, 1, 99]), "does not fit its rank"),
        (of_bytes(&[1, 3, 1, 2, 1, 99]), "sparse"),
        (of_bytes(&[1; 70]), "33 axes"),
        (vector(buffer(MIXED, 1 << 40, "FLOAT", &[0; 8])), "cut off"),
        (vector(buffer(MIXED, 2, "UTF8", &[0; 8])), "\"UTF8\" is not supported"),
        (Scratch::with("x.bin", [7; 99]), "not a file of ND4J"),
    ] {
        assert_fails(file.load(), ErrorKind::Format, words);
    }
}
