//! `.npy` files.

use nd4rs::prelude::*;
use nd4rs::{ErrorKind, io};

use crate::scratch::{Scratch, npy, npy_of};
use crate::support::{array, assert_fails, cpu};

fn load(bytes: &[u8]) -> nd4rs::Result<DynArray> {
    Scratch::with("x.npy", bytes).load()
}

#[test]
fn the_bytes_are_those_of_the_format() {
    let file = tempfile::NamedTempFile::new().unwrap();
    io::save(&file, &array([1i16, -2], &cpu())).unwrap();
    let header = format!("{:117}\n", "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }");
    assert_eq!(std::fs::read(&file).unwrap(), npy(1, &header, &[1, 0, 254, 255]));
    assert_fails(io::load::<f32>(&file, &cpu()), ErrorKind::DType, "holds i16, not f32");
}

#[test]
fn other_writers_files_are_read() {
    let big_fortran =
        npy(3, "{\"shape\":(2L, 2L),\"fortran_order\":True,\"descr\":\">u2\"}", &[0, 1, 0, 2, 0, 3, 1, 0]);
    assert_eq!(load(&big_fortran).unwrap(), array([[1u16, 3], [2, 256]], &cpu()).erase());
    let loose_bools = npy(2, "{'descr': '|b1', 'fortran_order': False, 'shape': (3, )} \n", &[0, 1, 255]);
    assert_eq!(load(&loose_bools).unwrap(), array([false, true, true], &cpu()).erase());
}

#[test]
fn bad_files_are_one_line_errors() {
    let with = |descr, shape| npy_of(descr, shape, &[0; 8]);
    let deep = format!("({})", "1,".repeat(33));
    let cases = [
        (vec![], "ends too early"),
        (b"x,y\n1,2\n3,4\n".to_vec(), "not a .npy file"),
        (npy(9, "", &[]), "version 9.0"),
        (npy(2, &" ".repeat(20_000), &[]), "at most 10000"),
        (npy(1, "{'descr':\n'<f4'}", &[]), "damaged"),
        (with("'<f4'", "(-1,)"), "damaged"),
        (with("'<f4'", "(3,)"), "needs 12 bytes, but 8 are there"),
        (with("'<f8'", "(1000000000000,)"), "cut off"),
        (with("'<f8'", "(9999999999, 9999999999)"), "too many elements"),
        (with("'|O'", "(1,)"), "pickled objects"),
        (with("'|u1'", &deep), "33 axes, and an array has at most 32"),
        (with("'<c8'", "(1,)"), "not supported"),
        (with("[('a', '<i4')]", "(1,)"), "records"),
    ];
    cases.into_iter().for_each(|(bytes, words)| assert_fails(load(&bytes), ErrorKind::Format, words));
    assert_fails(io::load_dyn("no/such.npy", &cpu()), ErrorKind::Io, "no/such.npy: ");
}
