//! What holds for every format.

use std::io::Write;

use fastrand::Rng;
use nd4rs::io::{self, Format};
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, with_dtype};

use crate::scratch::{Scratch, names};
use crate::support::{Data, Layout, array, assert_fails, assert_same, counting, cpu, on_each_backend};

fn is_table(name: &str) -> bool {
    matches!(Format::of_path(name), Some(Format::Csv | Format::Tsv))
}

/// Each save waits for the disk, so one instruction set has to do.
fn is_repeat(device: &Device) -> bool {
    device.is_host() && device != &crate::support::cpus()[0]
}

fn every_dtype_and_layout_comes_back(device: &Device) {
    if is_repeat(device) {
        return;
    }
    let rng = &mut Rng::with_seed(12);
    for name in names() {
        let file = Scratch::new(name);
        let shapes: &[&[usize]] = match is_table(name) {
            true => &[&[1, 1], &[40, 1], &[1, 7], &[150, 3]],
            false => &[&[], &[701], &[3, 4, 5], &[2, 0], &[1, 2], &[4, 1, 3]],
        };
        for dtype in DType::ALL.into_iter().filter(|&dtype| dtype != DType::BF16 || !name.contains(".np")) {
            for shape in shapes {
                let x = Layout::any(rng).sample(rng, dtype, shape, Data::Wild).on(device);
                io::save(&file, &x).unwrap();
                let back = with_dtype!(dtype, T => io::load::<T>(&file, device).unwrap().erase());
                assert_same(&back, &x, 0.0, name);
                assert_eq!(back.device(), device);
            }
        }
    }
}

/// Larger than a piece of a save and than a thread's strip of a load, with rows that are too.
fn large_views_come_back(device: &Device) {
    if is_repeat(device) {
        return;
    }
    let base = counting(&[2, 1501, 1499], device);
    for (name, x) in
        names().into_iter().filter(|name| !is_table(name)).zip([base.t(), base.flip(1).unwrap()].iter().cycle())
    {
        let file = Scratch::new(name);
        io::save(&file, x).unwrap();
        assert!(io::load::<i32>(&file, device).unwrap() == *x, "{name}");
    }
}

on_each_backend!(every_dtype_and_layout_comes_back, large_views_come_back);

#[test]
fn the_content_and_not_the_name_tells_the_format() {
    let x = array([[1.5f64, 2.0]], &cpu());
    for name in names() {
        let file = Scratch::new("misnamed.csv");
        io::save_as(&file, &x, Format::of_path(name).unwrap()).unwrap();
        assert_eq!(io::load::<f64>(&file, &cpu()).unwrap(), x, "{name}");
    }
}

#[test]
fn other_formats_are_named() {
    let cases: [(&[u8], _); 5] = [
        (b"\x80\x04\x95\x02\0\0\0\0\0\0\0].", "a pickle"),
        (b"\x1f\x8b\x08\0", "gzip"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x7fELF\x02\x01\0\0", "NUL byte"),
    ];
    cases
        .into_iter()
        .for_each(|(bytes, words)| assert_fails(Scratch::with("x", bytes).load(), ErrorKind::Format, words));
}

#[test]
fn a_file_that_is_cut_off_anywhere_is_refused() {
    for name in names().into_iter().filter(|name| !is_table(name)) {
        let file = Scratch::new(name);
        io::save(&file, &counting(&[2, 3], &cpu())).unwrap();
        for len in (0..file.bytes().len()).rev() {
            file.open().set_len(len as u64).unwrap();
            assert_fails(file.load(), ErrorKind::Format, name);
        }
    }
}

#[test]
fn damage_gives_one_line_or_an_array_no_larger_than_the_file() {
    let rng = &mut Rng::with_seed(5);
    for name in names() {
        let file = Scratch::new(name);
        io::save(&file, &counting(&[4, 3], &cpu())).unwrap();
        let whole = file.bytes();
        for _ in 0..1500 {
            let mut bytes = whole.clone();
            for _ in 0..rng.usize(1..5) {
                let marks = b"\0\x01\xff\",;# \t\r\n9a";
                bytes[rng.usize(..whole.len())] = if rng.bool() { rng.u8(..) } else { marks[rng.usize(..marks.len())] };
            }
            file.open().write_all(&bytes).unwrap();
            match file.load() {
                Ok(array) => assert!(array.len() <= bytes.len(), "{bytes:?}"),
                Err(error) => assert!(error.to_string().contains(name) && !error.to_string().contains('\n'), "{error}"),
            }
        }
    }
}
