//! Saves that do not get to their end.

use std::path::Path;
use std::process::Stdio;

use nd4rs::prelude::*;
use nd4rs::{ErrorKind, io};

use crate::child;
use crate::support::{counting, cpu};

fn names() -> impl Iterator<Item = &'static str> {
    let archives = [cfg!(feature = "npz").then_some("x.npz"), cfg!(feature = "safetensors").then_some("x.safetensors")];
    ["x.npy", "x.csv", "x.nd4j"].into_iter().chain(archives.into_iter().flatten())
}

fn old() -> NDArray<i32> {
    counting(&[3, 4], &cpu())
}

/// Has a child save 4 MB over each kind of file, with a limit on the size of files that it passes on the way.
fn save_past_a_limit(setup: &str, check: impl Fn(std::process::Command, &Path)) {
    if let Some(path) = child::task() {
        return assert_eq!(io::save(path, &counting(&[1000, 1000], &cpu())).unwrap_err().kind(), ErrorKind::Io);
    }
    for name in names() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        io::save(&path, &old()).unwrap();
        check(
            child::command(&format!("ulimit -c 0 && ulimit -f 1000 && {setup}"), path.to_str().unwrap()),
            folder.path(),
        );
        assert_eq!(io::load::<i32>(&path, &cpu()).unwrap(), old(), "{name}");
    }
}

#[test]
fn a_save_that_runs_out_of_room_leaves_the_old_file_alone() {
    save_past_a_limit("trap '' XFSZ", |command, folder| {
        child::assert_passes(command);
        assert_eq!(folder.read_dir().unwrap().count(), 1);
    });
}

/// The limit's signal ends the process in the middle of a write, without any clean-up.
#[test]
fn a_save_that_is_killed_leaves_the_old_file_whole() {
    save_past_a_limit("true", |mut command, _| {
        assert_eq!(command.stdout(Stdio::null()).status().unwrap().code(), None);
    });
}
