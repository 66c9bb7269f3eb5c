//! The embedded modules.

use std::io::Read;

use ruzstd::decoding::{Dictionary, FrameDecoder, StreamingDecoder};

use crate::Unit;
use crate::archive::Archive;

fn archive(module: &str) -> Option<Archive<'static>> {
    macro_rules! find {
        ($($name:literal)*) => {
            match module {
                $($name => Archive::parse(include_bytes!(concat!("../modules/", $name, ".bin"))),)*
                _ => None,
            }
        };
    }
    crate::with_modules!(find)
}

/// The PTX of a built-in unit, as text that ends in a zero byte.
pub fn precompiled(unit: &Unit) -> Option<Vec<u8>> {
    let archive = archive(unit.module()?)?;
    let (mut decoder, mut ptx) = (FrameDecoder::new(), Vec::new());
    decoder.add_dict(Dictionary::decode_dict(archive.dictionary).ok()?).ok()?;
    let mut reader = StreamingDecoder::new_with_decoder(archive.find(&unit.name())?.compressed, decoder).ok()?;
    reader.read_to_end(&mut ptx).ok()?;
    Some(ptx)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::fingerprint;

    #[test]
    fn archives_are_those_of_the_current_sources() {
        let units = Unit::all_builtin();
        for (name, unit) in &units {
            let stored = archive(unit.module().unwrap()).unwrap().find(name).map(|entry| entry.fingerprint);
            assert_eq!(stored, Some(fingerprint(&unit.source())), "{name} is stale: run `cargo xtask kernels`");
        }
        for entry in crate::MODULES.iter().flat_map(|module| archive(module).unwrap().entries) {
            assert!(units.contains_key(entry.name), "{} is left over: run `cargo xtask kernels`", entry.name);
        }
    }

    #[test]
    fn units_are_small_and_cannot_be_contracted() {
        for (name, unit) in Unit::all_builtin() {
            let ptx = String::from_utf8(precompiled(&unit).unwrap()).unwrap();
            assert!(
                ptx.contains(&format!(".target sm_{}0", unit.generation()))
                    && ptx.contains(".entry run(")
                    && ptx.ends_with('\0'),
                "{name}"
            );
            assert!(ptx.len() < 64 << 10, "{name} has {} bytes", ptx.len());
            // The driver may contract a multiplication that names no rounding mode.
            assert!(!ptx.contains("mul.f32") && !ptx.contains("mul.f64"), "{name}");
        }
    }
}
