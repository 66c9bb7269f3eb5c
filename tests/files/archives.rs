//! `.npz` and safetensors files.

use std::io::Write;

use nd4rs::ErrorKind;
use nd4rs::io::{Archive, ArchiveWriter, Description};
use nd4rs::prelude::*;
use zip::write::SimpleFileOptions;

use crate::memory::peak_of;
use crate::scratch::{Scratch, npy_of};
use crate::support::{array, assert_fails, counting, cpu, on_each_backend};

fn deflated(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated))
            .unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn safetensors(header: &str, data: &[u8]) -> Scratch {
    Scratch::with("x.safetensors", [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat())
}

fn arrays_come_back_by_name(device: &Device) {
    let (mask, weights) = (array([true, false, true], device), counting(&[300, 401], device).cast::<f64>().t());
    let writer = ArchiveWriter::new().array("größe \"1\"", &mask).array("layer/0.npy", &weights);
    let mut sizes = Vec::new();
    for (name, writer) in
        [("x.npz", writer.clone()), ("x.npz", writer.clone().deflate(true)), ("x.safetensors", writer)]
    {
        let file = Scratch::new(name);
        writer.save(&file).unwrap();
        let mut archive = Archive::open(&file).unwrap();
        assert_eq!(archive.describe("layer/0.npy").unwrap(), Description { dtype: DType::F64, shape: vec![401, 300] });
        assert_eq!(archive.load::<f64>("layer/0.npy", device).unwrap(), weights);
        let all = Vec::from_iter(archive.load_all(device).unwrap());
        assert_eq!(
            all,
            [("größe \"1\"".into(), mask.clone().erase()), ("layer/0.npy".into(), weights.clone().erase())]
        );
        assert_fails(archive.load::<f32>("layer/0.npy", device), ErrorKind::DType, "holds f64, not f32");
        assert_fails(archive.load_dyn("bias", device), ErrorKind::Argument, "\"layer/0.npy\"");
        assert_fails(file.load(), ErrorKind::Argument, "pick one with `Archive::load`");
        sizes.push(file.bytes().len());
    }
    assert!(sizes[1] < sizes[0] / 2);
}

on_each_backend!(arrays_come_back_by_name);

#[test]
fn safetensors_are_aligned_and_keep_their_metadata() {
    let file = Scratch::new("x.safetensors");
    let writer = ArchiveWriter::new().array("a", &array([7u8], &cpu())).array("b", &array([258i16], &cpu()));
    writer.metadata("format", "pt").save(&file).unwrap();
    let bytes = file.bytes();
    let header: serde_json::Value = serde_json::from_slice(&bytes[8..bytes.len() - 3]).unwrap();
    let expected = serde_json::json!({
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "U8", "shape": [1], "data_offsets": [2, 3]},
        "b": {"dtype": "I16", "shape": [1], "data_offsets": [0, 2]},
    });
    assert!(header == expected && bytes.len() % 8 == 3 && bytes.ends_with(&[2, 1, 7]));
    let archive = Archive::open(&file).unwrap();
    assert!(archive.names() == ["b", "a"] && archive.metadata()["format"] == "pt");
}

#[test]
fn what_a_format_cannot_hold_is_refused_and_the_old_file_stays() {
    let x = array([1.0f32], &cpu());
    let with = |name: &str| ArchiveWriter::new().array(name, &x);
    for (name, writer, kind, words) in [
        ("x.npz", with("a").array("a", &x), ErrorKind::Argument, "two arrays are named \"a\""),
        ("x.npz", with("a").array("b", &x.cast::<bf16>()), ErrorKind::DType, "\"b\": the .npy format has no bf16"),
        ("x.npz", with("../a"), ErrorKind::Argument, "cannot name a member"),
        ("x.npz", with("a").metadata("k", "v"), ErrorKind::Argument, "has no metadata"),
        ("x.safetensors", with("a").deflate(true), ErrorKind::Argument, "cannot be compressed"),
        ("x.safetensors", with("__metadata__"), ErrorKind::Argument, "keeps the name"),
        ("x.npy", with("a"), ErrorKind::Format, "only .npz and safetensors"),
    ] {
        let file = Scratch::with(name, "old");
        assert_fails(writer.save(&file), kind, words);
        assert!(file.bytes() == b"old" && file.is_alone());
    }
}

#[test]
fn a_member_of_another_type_spoils_only_itself() {
    let members =
        [("objects.npy", &npy_of("'|O'", "(1,)", b"\x80\x02].")[..]), ("a.npy", &npy_of("'>i2'", "()", &[1, 2]))];
    let mut archive = Archive::open(Scratch::with("x.npz", deflated(&members))).unwrap();
    assert_fails(archive.load_dyn("objects", &cpu()), ErrorKind::Format, "\"objects\": the array holds pickled");
    assert_eq!(archive.load::<i16>("a", &cpu()).unwrap().item().unwrap(), 258);

    let header = r#"{"q":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]},"a":{"dtype":"BOOL","shape":[],"data_offsets":[1,2]}}"#;
    let mut archive = Archive::open(safetensors(header, &[0, 9])).unwrap();
    assert_fails(archive.load_dyn("q", &cpu()), ErrorKind::Format, "F8_E4M3 is not supported");
    assert_eq!(archive.load::<bool>("a", &cpu()).unwrap().cast::<u8>().item().unwrap(), 1);

    assert_fails(Scratch::with("x.pt", deflated(&[("x/data.pkl", b"\x80\x02].")])).load(), ErrorKind::Format, "pickle");
}

#[test]
fn a_changed_element_fails_the_checksum() {
    let file = Scratch::new("x.npz");
    ArchiveWriter::new().array("a", &array(*b"element", &cpu())).save(&file).unwrap();
    let mut bytes = file.bytes();
    let at = bytes.windows(7).position(|window| window == b"element").unwrap();
    bytes[at] ^= 1;
    assert_fails(Scratch::with("x.npz", bytes).load(), ErrorKind::Format, "damaged");
}

#[test]
fn memory_grows_only_with_what_is_inflated() {
    let mut noise = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let mut bytes = deflated(&[("a.npy", &npy_of("'|u1'", "(900000000,)", &noise))]);
    assert_fails(
        Scratch::with("x.npz", &bytes).load(),
        ErrorKind::Format,
        "needs 900000000 bytes, but 1048576 are there",
    );

    // The zip's own sizes now agree with the header, and are within what deflate could reach.
    let directory = bytes.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    [22, directory + 24].into_iter().for_each(|at| bytes[at..at + 4].copy_from_slice(&1_000_000_000u32.to_le_bytes()));
    let file = Scratch::with("x.npz", bytes);
    let (outcome, peak) = peak_of(|| file.load());
    assert_fails(outcome, ErrorKind::Format, "x.npz");
    assert!((1 << 20..4 << 20).contains(&peak), "{peak}");
}

#[test]
fn bad_safetensors_are_refused_before_any_allocation() {
    let one =
        |shape: &str, offsets: &str| format!(r#"{{"a":{{"dtype":"U8","shape":{shape},"data_offsets":{offsets}}}}}"#);
    let with_length = |length: u64| Scratch::with("x.safetensors", [&length.to_le_bytes()[..], b"{}"].concat());
    for (file, words) in [
        (safetensors(&one("[4000000000]", "[0,4000000000]"), &[0; 4]), "need 4000000000 bytes, but 4 are there"),
        (safetensors(&one("[4000000000]", "[0,4]"), &[0; 4]), "damaged"),
        (safetensors(&one("[2]", "[2,4]"), &[0; 4]), "damaged"),
        (safetensors(&one("[2]", "[0,2]"), &[0; 4]), "need 2 bytes, but 4 are there"),
        (safetensors(&format!("{{\"a\":{}", "[".repeat(50_000)), &[]), "damaged"),
        (with_length(90_000_000), "cut off"),
        (with_length(1 << 60), "the most is 100000000"),
    ] {
        let (outcome, peak) = peak_of(|| Archive::open(&file));
        assert_fails(outcome, ErrorKind::Format, words);
        assert!(peak < 1 << 20);
    }
}
