//! A stream of bytes, and what is known about its length.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use nd_core::{Error, ErrorKind, Result};

/// How many of a file's first bytes tell its format.
const START: u64 = 32;

/// What a header's promise can be checked against.
pub(crate) enum Extent {
    /// A file of this length, which can also be read at any position.
    File(Arc<File>, u64),
    /// This many bytes, which are known to be on disk.
    #[cfg_attr(not(feature = "npz"), expect(dead_code))]
    Stored(u64),
    /// At most this many, as in a pipe or in compressed data. Only reading shows how many there are.
    AtMost(u64),
}

pub(crate) struct Source<'a> {
    reader: Box<dyn Read + 'a>,
    pub extent: Extent,
    pub position: u64,
}

/// The error of a read, in which an early end or bad compressed data is the file's fault.
pub(crate) fn read_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            Error::new(ErrorKind::Format, "the file ends too early: it is empty or cut off")
        }
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
            Error::new(ErrorKind::Format, format!("the data is damaged: {error}"))
        }
        _ => error.into(),
    }
}

impl<'a> Source<'a> {
    pub fn new(reader: impl Read + 'a, extent: Extent) -> Self {
        Self { reader: Box::new(reader), extent, position: 0 }
    }

    /// A file or a pipe from its beginning, and a copy of its first bytes.
    pub fn open(path: &Path) -> Result<(Self, Vec<u8>)> {
        let file = Arc::new(File::open(path)?);
        let metadata = file.metadata()?;
        let (mut reader, mut start) = (BufReader::new(file.clone()), Vec::new());
        reader.by_ref().take(START).read_to_end(&mut start)?;
        let extent = if metadata.is_file() { Extent::File(file, metadata.len()) } else { Extent::AtMost(u64::MAX) };
        Ok((Self::new(Cursor::new(start.clone()).chain(reader), extent), start))
    }

    /// The most bytes that are left.
    pub fn left(&self) -> u64 {
        let (Extent::File(_, len) | Extent::Stored(len) | Extent::AtMost(len)) = self.extent;
        len.saturating_sub(self.position)
    }

    pub fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.read_exact(bytes).map_err(read_error)
    }

    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }
}

impl Read for Source<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.reader.read(bytes).inspect(|&len| self.position += len as u64)
    }
}
