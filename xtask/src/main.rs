//! `cargo xtask kernels` recompiles the stale units in `kernels/modules`.
//! `cargo xtask source UNIT` prints one's source.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use nd_kernels::Unit;
use nd_kernels::archive::{Archive, Entry, fingerprint};
use nd_kernels::nvrtc::{self, Target};
use rayon::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The oldest of its major version, so that the drivers of CUDA 12 and 13 all take its PTX.
const NVRTC_VERSION: (i32, i32) = (12, 0);
const DICTIONARY_BYTES: usize = 96 << 10;
const COMPRESSION_LEVEL: i32 = 19;

fn main() -> Result<()> {
    let units = Unit::all_builtin();
    match std::env::args().skip(1).collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["kernels"] => nd_kernels::MODULES.iter().try_for_each(|module| update(module, &units))?,
        ["source", name] => {
            print!("{}", units.get(name).ok_or("no such unit: an example is exp.dense.f32.f32")?.source())
        }
        _ => return Err("usage: cargo xtask kernels | cargo xtask source UNIT".into()),
    }
    Ok(())
}

/// PTX without comments, indentation and the unused variables of NVRTC's own header, which the driver has no use for.
fn compile(unit: &Unit) -> Result<Vec<u8>> {
    if nvrtc::version()? != NVRTC_VERSION {
        return Err("this needs NVRTC 12.0 first on the library path: see docs/architecture.md".into());
    }
    let ptx = String::from_utf8(nvrtc::compile(&unit.source(), Target::Ptx(unit.generation()))?)?;
    let lines = ptx
        .lines()
        .map(|line| line.split("//").next().unwrap_or(line).split_whitespace().collect::<Vec<_>>().join(" "));
    Ok(lines
        .filter(|line| !(line.is_empty() || line.starts_with(".global") && line.contains("nv6target")))
        .collect::<Vec<_>>()
        .join("\n")
        .into_bytes())
}

fn update(module: &str, units: &BTreeMap<String, Unit>) -> Result<()> {
    let own = units.iter().filter(|(_, unit)| unit.module() == Some(module));
    let sources: Vec<(&str, String)> = own.map(|(name, unit)| (name.as_str(), unit.source())).collect();
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../kernels/modules/{module}.bin"));
    let bytes = std::fs::read(&path).unwrap_or_default();
    let old = Archive::parse(&bytes).unwrap_or_default();
    let current =
        |(name, source): &(&str, String)| old.find(name).filter(|entry| entry.fingerprint == fingerprint(source));
    let stale = sources.iter().filter(|unit| current(unit).is_none()).count();
    if stale == 0 && old.entries.len() == sources.len() {
        return Ok(());
    }
    let ptx = |unit: &(&str, String)| -> Result<Vec<u8>> {
        let Some(entry) = current(unit) else {
            return compile(&units[unit.0]).map_err(|error| format!("{}: {error}", unit.0).into());
        };
        let mut ptx = Vec::new();
        zstd::Decoder::with_dictionary(entry.compressed, old.dictionary)?.read_to_end(&mut ptx)?;
        Ok(ptx)
    };
    let texts = sources.par_iter().map(ptx).collect::<Result<Vec<_>>>()?;
    let dictionary = zstd::dict::from_samples(&texts, DICTIONARY_BYTES)?;
    let prepared = zstd::dict::EncoderDictionary::copy(&dictionary, COMPRESSION_LEVEL);
    let compress = |text: &Vec<u8>| zstd::bulk::Compressor::with_prepared_dictionary(&prepared)?.compress(text);
    let frames = texts.par_iter().map(compress).collect::<std::io::Result<Vec<_>>>()?;
    let entries = sources.iter().zip(&frames).map(|((name, source), compressed)| Entry {
        name,
        fingerprint: fingerprint(source),
        compressed,
    });
    let bytes = Archive { dictionary: &dictionary, entries: entries.collect() }.to_bytes();
    std::fs::write(&path, &bytes)?;
    let (largest, name) = texts.iter().map(Vec::len).zip(sources.iter().map(|unit| unit.0)).max().unwrap_or_default();
    println!(
        "{module}: compiled {stale} of {} units, {} bytes in all; the largest is {name} with {largest} bytes of PTX",
        sources.len(),
        bytes.len()
    );
    Ok(())
}
