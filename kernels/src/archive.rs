//! The file that holds a module's precompiled units.
//!
//! It is a list of fields, each a little-endian u32 length and that many bytes. The first is a zstd dictionary.
//! Each unit then has three: its name, the fingerprint of its source, and its PTX compressed with that dictionary.

use crate::nvrtc;

/// One unit of an [`Archive`].
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// See [`Unit::name`](crate::Unit::name).
    pub name: &'a str,
    /// See [`fingerprint`].
    pub fingerprint: u64,
    /// A zstd frame.
    pub compressed: &'a [u8],
}

/// A module's units.
#[derive(Clone, Debug, Default)]
pub struct Archive<'a> {
    /// What the units have in common.
    pub dictionary: &'a [u8],
    /// The units.
    pub entries: Vec<Entry<'a>>,
}

/// The FNV-1a hash of a unit's source and the compiler's options, whatever the checkout's line endings.
pub fn fingerprint(source: &str) -> u64 {
    let bytes = nvrtc::OPTIONS.into_iter().chain([source]).flat_map(str::bytes).filter(|&byte| byte != b'\r');
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
    bytes.split_off(..len as usize)
}

impl<'a> Archive<'a> {
    /// `None` if the bytes are not an archive.
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let mut archive = Self { dictionary: take_field(&mut bytes)?, entries: Vec::new() };
        while !bytes.is_empty() {
            archive.entries.push(Entry {
                name: str::from_utf8(take_field(&mut bytes)?).ok()?,
                fingerprint: u64::from_le_bytes(take_field(&mut bytes)?.try_into().ok()?),
                compressed: take_field(&mut bytes)?,
            });
        }
        Some(archive)
    }

    /// The file's content.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut put = |field: &[u8]| {
            bytes.extend((field.len() as u32).to_le_bytes());
            bytes.extend(field);
        };
        put(self.dictionary);
        for entry in &self.entries {
            [entry.name.as_bytes(), &entry.fingerprint.to_le_bytes(), entry.compressed].into_iter().for_each(&mut put);
        }
        bytes
    }

    /// The unit of that name.
    pub fn find(&self, name: &str) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.name == name)
    }
}
