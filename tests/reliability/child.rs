//! Running a test in a process of its own, which can have limits and be killed.

use std::process::{Command, Stdio};

const ROLE: &str = "ND_TEST_CHILD";

/// What the parent has told this process, if it is a child.
pub fn task() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// The command that runs the calling test again, after some shell commands such as `ulimit`.
pub fn command(setup: &str, task: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{setup} && exec \"$0\" --exact \"$1\" --nocapture --test-threads 2")]);
    shell.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    // Each thread's stack and arena count against a limit of address space.
    shell.env(ROLE, task).env("ND_THREADS", "2").env("MALLOC_ARENA_MAX", "1").stdin(Stdio::null());
    // Printing a backtrace without memory deadlocks.
    shell.env("RUST_BACKTRACE", "0");
    shell
}

#[track_caller]
pub fn assert_passes(mut command: Command) {
    let output = command.output().unwrap();
    let (printed, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && printed.contains("1 passed"), "{}\n{printed}{errors}", output.status);
}

/// Runs the body of the calling test in a child.
#[track_caller]
pub fn alone(setup: &str, body: impl FnOnce()) {
    match task() {
        Some(_) => body(),
        None => assert_passes(command(setup, "")),
    }
}
