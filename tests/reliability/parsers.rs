//! The parsers past their limits, and at ten times their usual size.

use nd4rs::ir::Program;
use nd4rs::prelude::*;
use nd4rs::{FormulaText, io};

use crate::allocations::usage_of;
use crate::child::alone;
use crate::scratch::Scratch;
use crate::support::{counting, cpu};

fn formula(text: &str) -> nd4rs::Result<Program> {
    FormulaText::new(text).inputs(["x"]).program(DType::F32)
}

/// A listing whose input is `r0` and whose result is `r0`, with `variables` and those lines.
fn listing(variables: usize, lines: &str) -> String {
    format!("nd4rs-ir 1\n\nmain variables {variables}\n  input r0: bool\n{lines}  return r0\n\nfinish\n")
}

fn load(name: &str, bytes: &[u8]) -> nd4rs::Result<DynArray> {
    Scratch::with(name, bytes).load()
}

fn nd4j_file(len: usize) -> Vec<u8> {
    let file = Scratch::new("x.nd4j");
    io::save(&file, &counting(&[len], &cpu())).unwrap();
    file.bytes()
}

#[track_caller]
fn assert_refused<T>(result: nd4rs::Result<T>, words: &str) {
    let error = result.err().expect(words).to_string();
    assert!(error.contains(words) && error.len() < 500, "{error:.600}");
}

#[test]
fn input_past_a_limit_is_refused_in_little_memory() {
    alone("ulimit -v 500000", || {
        assert_refused(formula(&"x+".repeat(FormulaText::MAX_BYTES)), "bytes");
        for opening in ["(", "-", "exp(", "x^", "x?"] {
            assert_refused(formula(&(opening.repeat(100_000) + "x")), "256");
        }
        let doubling: String = (1..60).map(|at| format!("f{at}(v) = f{0}(v) + f{0}(v+{at});", at - 1)).collect();
        assert_refused(formula(&format!("f0(v) = v; {doubling} f59(x)")), "millions of steps");

        assert_refused(listing(4_000_000_000, "").parse::<Program>(), "variables");
        let nested = "  if r0\n".repeat(100_000) + &"  end\n".repeat(100_000);
        assert_refused(listing(1, &nested).parse::<Program>(), "256");

        assert_refused(load("x.csv", &b"1,".repeat(35 << 20)), "line 1 has over");
        let unclosed = [b"1,2\n\"", &[&[b'3'; 999][..], b"\n"].concat().repeat(70_000)[..]].concat();
        assert_refused(load("x.csv", &unclosed), "line 2 opens a quote");

        // Wherever the length stands in the header, it now promises 2⁴⁰ elements.
        let mut promise = nd4j_file(77);
        let places: Vec<usize> = (0..150).filter(|&at| promise[at..at + 8] == 77u64.to_be_bytes()).collect();
        places.iter().for_each(|&at| promise[at..at + 8].copy_from_slice(&(1u64 << 40).to_be_bytes()));
        assert_refused(load("x.nd4j", &promise), "cut off");
    });
}

#[test]
fn ten_times_the_input_takes_about_ten_times_the_memory() {
    let definitions = |len: usize| (1..len).map(|at| format!("v{at} = v{} * {at};", at - 1)).collect::<String>();
    let negations = |len: usize| (1..len).map(|at| format!("  r{at}: bool = not r{}\n", at - 1)).collect::<String>();
    let jobs: [(&str, &dyn Fn(usize)); 6] = [
        ("a long sum", &|len| drop(formula(&("x*1.5+".repeat(len) + "x")).unwrap())),
        ("definitions", &|len| drop(formula(&format!("v0 = x; {} v{}", definitions(len), len - 1)).unwrap())),
        ("a listing", &|len| drop(listing(len, &negations(len)).parse::<Program>().unwrap())),
        ("a tall table", &|len| drop(load("x.csv", &b"1.5,2,3\n".repeat(10 * len)).unwrap())),
        ("a wide table", &|len| drop(load("x.csv", ("1.5,".repeat(len) + "2\n").repeat(10).as_bytes()).unwrap())),
        ("an ND4J file", &|len| drop(load("x.nd4j", &nd4j_file(100 * len)).unwrap())),
    ];
    for (name, job) in jobs {
        let [usual, tenfold] = [3000, 30_000].map(|len| usage_of(|| job(len)).1.asked);
        // Growing by doubling may take up to twice as much at one size as at another.
        assert!(tenfold < 21 * usual, "{name}: {usual} bytes, then {tenfold}");
    }
}
