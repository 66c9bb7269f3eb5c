//! Files that hold the listing of a kernel's program.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use nd_core::{Kernel, Result, bail};

use crate::about;
use crate::replace::replace;

/// The most bytes of a kernel's file, which is room for the longest valid program.
const LONGEST_LISTING: u64 = 256 << 20;

/// Writes the listing of a kernel's program, as [`save`](crate::save) writes an array.
///
/// # Errors
/// If the file cannot be written.
pub fn save_kernel(path: impl AsRef<Path>, kernel: &Kernel) -> Result<()> {
    let path = path.as_ref();
    about(path, || replace(path, |file| Ok(write!(file, "{}", kernel.program())?)))
}

/// Reads a kernel that [`save_kernel`] has written.
///
/// # Errors
/// If the file cannot be read, is damaged, is of a later version, or has a program that is not valid.
pub fn load_kernel(path: impl AsRef<Path>) -> Result<Kernel> {
    about(path.as_ref(), || {
        let mut bytes = Vec::new();
        if File::open(&path)?.take(LONGEST_LISTING + 1).read_to_end(&mut bytes)? as u64 > LONGEST_LISTING {
            bail!(Format, "it has over {LONGEST_LISTING} bytes, and so is not a kernel");
        }
        let Ok(listing) = str::from_utf8(&bytes) else { bail!(Format, "it is not text, and so is not a kernel") };
        Kernel::new(listing.parse()?)
    })
}
