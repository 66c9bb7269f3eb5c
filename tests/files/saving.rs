//! What a save does to the file that was there.

use nd4rs::prelude::*;
use nd4rs::{ErrorKind, io};

use crate::scratch::Scratch;
use crate::support::{array, assert_fails, counting, cpu};

#[test]
fn a_failed_save_leaves_the_old_file() {
    let cube = counting(&[2, 2, 2], &cpu()).cast::<bf16>();
    for (name, kind, words) in [
        ("x.npy", ErrorKind::DType, "has no bf16"),
        ("x.csv", ErrorKind::Shape, "at most two axes"),
        ("x.json", ErrorKind::Argument, "no format has that extension"),
    ] {
        let file = Scratch::with(name, "old");
        assert_fails(io::save(&file, &cube), kind, words);
        assert!(file.bytes() == b"old" && file.is_alone());
    }
    assert_fails(io::save("no/such/x.bin", &cube), ErrorKind::Io, "in the folder no/such");
}

#[cfg(unix)]
#[test]
fn a_save_keeps_permissions_and_never_touches_the_old_bytes() {
    use std::os::unix::fs::PermissionsExt;
    for name in crate::scratch::names() {
        let file = Scratch::with(name, "old");
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
        let reader = std::fs::File::open(&file).unwrap();
        io::save(&file, &array([[1.0f64]], &cpu())).unwrap();
        assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
        assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
        assert!(file.load().unwrap() == array([[1.0f64]], &cpu()).erase() && file.is_alone());
    }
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
