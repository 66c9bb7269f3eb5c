#!/usr/bin/env bash
# Uses the committed library as an outside project would: from its packages and from git, and with each feature alone.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
export CARGO_TARGET_DIR=$checkout/target/outside

for feature in '' cpu cuda cudarc linalg ndarray npz safetensors serde; do
  cargo clippy --quiet --no-default-features --features "$feature" -- -D warnings
done

# In a folder that it has used before, cargo verifies each crate against the others as they were then.
cargo package --quiet --workspace --exclude xtask --exclude nd-test-library --target-dir "$outside/target"
mkdir "$outside/packages"
for package in "$outside"/target/package/*.crate; do
  tar --extract --touch --file "$package" --directory "$outside/packages"
done

cargo new --quiet --vcs none "$outside/first"
cd "$outside/first"
awk '/^```rust/ { inside = 1; next } inside && /^```/ { exit } inside' "$checkout/README.md" >src/main.rs
manifest=$(cat Cargo.toml)

# Runs the README's first example with those lines after `[dependencies]`.
run_with() {
  printf '%s\n%s\n' "$manifest" "$1" >Cargo.toml
  rm -f Cargo.lock
  cargo run --quiet
  cargo run --quiet --features nd4rs/cuda
}

patches=$(for folder in "$outside"/packages/*; do echo "$(basename "${folder%-*}") = { path = \"$folder\" }"; done)
run_with "nd4rs = \"*\"
[patch.crates-io]
$patches"
run_with "nd4rs = { git = \"file://$checkout\" }"

cargo build --quiet
sed -i 's/fill(0.0)/fill(-0.0)/' src/main.rs
TIMEFORMAT='a debug build after a one-line edit takes %R s'
time cargo build --quiet

# The workspace's own tests are optimised. A user's are not, and run on threads with 2 MB of stack.
cat >src/main.rs <<'RUST'
use nd4rs::prelude::*;

#[kernel]
fn waves(x: f64, p: [f64; 10]) -> f64 {
    let mut parts = [0.0; 3];
    for at in 0..10 {
        if x > p[at] {
            parts[at % 3] += p[at] * (x * p[9 - at]).sin();
        } else {
            parts[at % 2] -= p[at].max(p[at / 2]) * x;
        }
    }
    parts[0] * parts[1] + parts[2]
}

#[kernel]
fn layers(x: f64, p: [f64; 10]) -> f64 {
    waves(waves(waves(waves(x, p), p), p), p)
}

fn main() {
    let on_a_thread = std::thread::spawn(|| nd4rs::gradient(layers::KERNEL, 1.5, [0.5; 10]));
    assert_eq!(on_a_thread.join().unwrap().0, layers(1.5, [0.5; 10]));
}
RUST
cargo run --quiet
