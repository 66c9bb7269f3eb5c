//! Saves that do not get to their end.

use std::process::Stdio;

use nd4rs::prelude::*;
use nd4rs::{ErrorKind, io};

use crate::child;
use crate::scratch::{Scratch, names};
use crate::support::{counting, cpu};

fn old() -> NDArray<i32> {
    counting(&[3, 4], &cpu())
}

/// Has a child save 4 MB over each kind of file, with a limit on the size of files that it passes on the way.
fn save_past_a_limit(setup: &str, check: impl Fn(std::process::Command, &Scratch)) {
    if let Some(path) = child::task() {
        return assert_eq!(io::save(path, &counting(&[1000, 1000], &cpu())).unwrap_err().kind(), ErrorKind::Io);
    }
    for name in names() {
        let file = Scratch::new(name);
        io::save(&file, &old()).unwrap();
        let setup = format!("ulimit -c 0 && ulimit -f 1000 && {setup}");
        check(child::command(&setup, file.as_ref().to_str().unwrap()), &file);
        assert_eq!(io::load::<i32>(&file, &cpu()).unwrap(), old(), "{name}");
    }
}

#[test]
fn a_save_that_runs_out_of_room_leaves_the_old_file_alone() {
    save_past_a_limit("trap '' XFSZ", |command, file| {
        child::assert_passes(command);
        assert!(file.is_alone());
    });
}

/// The limit's signal ends the process in the middle of a write, without any clean-up.
#[test]
fn a_save_that_is_killed_leaves_the_old_file_whole() {
    save_past_a_limit("true", |mut command, _| {
        assert_eq!(command.stdout(Stdio::null()).status().unwrap().code(), None);
    });
}
