//! `.npy` files.

use fastrand::Rng;
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, io};

use crate::support::{Data, Layout, array, assert_fails, assert_same, cpu, on_each_backend};

fn npy(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..if version == 1 { 2 } else { 4 }], header.as_bytes(), data].concat()
}

fn load(bytes: &[u8]) -> nd4rs::Result<DynArray> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    io::load_dyn(&file, &cpu())
}

fn every_dtype_and_layout_comes_back(device: &Device) {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(12));
    for dtype in DType::ALL.into_iter().filter(|&dtype| dtype != DType::BF16) {
        for (layout, shape) in Layout::ALL.into_iter().zip([&[][..], &[70_001], &[3, 4, 5], &[2, 0], &[5, 2], &[4, 3]])
        {
            let (x, path) = (layout.sample(rng, dtype, shape, Data::Wild).on(device), folder.path().join("x.npy"));
            io::save(&path, &x).unwrap();
            assert_same(&io::load_dyn(&path, device).unwrap(), &x, 0.0, "npy");
        }
    }
}

on_each_backend!(every_dtype_and_layout_comes_back);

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
    let with = |descr: &str, shape: &str| {
        npy(1, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), &[0; 8])
    };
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
        (with("'|O'", "(1,)"), "\"|O\" is not supported"),
        (with("'<c8'", "(1,)"), "not supported"),
        (with("[('a', '<i4')]", "(1,)"), "records"),
    ];
    cases.into_iter().for_each(|(bytes, words)| assert_fails(load(&bytes), ErrorKind::Format, words));
    assert_fails(io::load_dyn("no/such.npy", &cpu()), ErrorKind::Io, "no/such.npy: ");
}

#[test]
fn a_failed_save_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let (path, old) = (folder.path().join("x.npy"), array([1.0f32], &cpu()));
    io::save(&path, &old).unwrap();
    assert_fails(io::save(&path, &old.cast::<bf16>()), ErrorKind::DType, "has no bf16");
    assert_eq!(io::load::<f32>(&path, &cpu()).unwrap(), old);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_save_goes_through_links_and_into_pipes() {
    let (folder, x) = (tempfile::tempdir().unwrap(), array([1.0f32], &cpu()));
    let [link, target, pipe] = ["link", "target", "pipe"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink("target", &link).unwrap();
    io::save(&link, &x).unwrap();
    assert!(link.is_symlink() && io::load::<f32>(&target, &cpu()).unwrap() == x);

    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let path = pipe.clone();
    let reader = std::thread::spawn(move || io::load::<f32>(path, &cpu()).unwrap());
    io::save(&pipe, &x).unwrap();
    assert!(!pipe.is_file() && reader.join().unwrap() == x);
}
