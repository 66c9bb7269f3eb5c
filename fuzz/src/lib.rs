//! What the fuzz targets share.

use std::io::Write;

use nd4rs::ir::Program;
use nd4rs::{Device, Kernel};
use tempfile::NamedTempFile;

/// The CPU device.
pub fn cpu() -> Device {
    nd4rs::device("cpu").expect("it is built in")
}

/// A temporary file with that content and extension.
pub fn file(bytes: &[u8], extension: &str) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(extension).expect("no file can be made");
    file.write_all(bytes).expect("the disk is full");
    file
}

/// Loads a file. Whatever that accepts must be readable, and survive a save in its own format.
pub fn check_array(bytes: &[u8], extension: &str) {
    let file = file(bytes, extension);
    let Ok(array) = nd4rs::io::load_dyn(&file, &cpu()) else { return };
    let printed = array.to_string();
    if nd4rs::io::save(&file, &array).is_ok() {
        let again = nd4rs::io::load_dyn(&file, &cpu()).expect("what is saved must load");
        assert_eq!((again.shape(), again.dtype(), again.to_string()), (array.shape(), array.dtype(), printed));
    }
}

/// A program that has been accepted must print as a listing that reads back the same, and be a kernel or an error.
pub fn check_program(program: Program) {
    let listing = program.to_string();
    assert_eq!(listing.parse::<Program>().expect("a listing must parse").to_string(), listing);
    drop(Kernel::new(program));
}
