//! Files that last for one test.

use std::path::{Path, PathBuf};

use nd4rs::prelude::*;
use tempfile::TempDir;

use crate::support::cpu;

/// A file name for each format that is built in.
pub fn names() -> Vec<&'static str> {
    let optional = [("x.npz", cfg!(feature = "npz")), ("x.safetensors", cfg!(feature = "safetensors"))];
    let archives = optional.into_iter().filter(|&(_, is_built)| is_built).map(|(name, _)| name);
    ["x.npy", "x.bin", "x.CSV", "x.tsv"].into_iter().chain(archives).collect()
}

/// A path in a temporary folder of its own.
pub struct Scratch(PathBuf, TempDir);

impl Scratch {
    pub fn new(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self(folder.path().join(name), folder)
    }

    pub fn with(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let file = Self::new(name);
        std::fs::write(&file, bytes).unwrap();
        file
    }

    /// For writing over the old bytes.
    pub fn open(&self) -> std::fs::File {
        std::fs::File::options().write(true).open(self).unwrap()
    }

    pub fn bytes(&self) -> Vec<u8> {
        std::fs::read(self).unwrap()
    }

    pub fn load(&self) -> nd4rs::Result<DynArray> {
        nd4rs::io::load_dyn(self, &cpu())
    }

    pub fn is_alone(&self) -> bool {
        self.1.path().read_dir().unwrap().count() == 1
    }
}

impl AsRef<Path> for Scratch {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

pub fn npy(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..if version == 1 { 2 } else { 4 }], header.as_bytes(), data].concat()
}

/// A `.npy` file in C order.
pub fn npy_of(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy(1, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), data)
}
