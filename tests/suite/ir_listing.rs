//! Printing and parsing programs.

use nd4rs::ir::{Access, Expr, Function, Instr, Memory, Program, Var};
use nd4rs::kernel::FoldPrograms;
use nd4rs::lanes::Binary;
use nd4rs::ops::{Builtin, builtins};
use nd4rs::{DType, ErrorKind, Literal};

/// Every instruction of version 1. Saved programs depend on this file, so it is never edited.
const VERSION_1: &str = include_str!("ir_version1.txt");

#[track_caller]
fn assert_round_trip(program: &Program) {
    assert_eq!(program.validate(), Ok(()), "{program}");
    assert!(program.to_string().parse::<Program>().unwrap() == *program, "{program}");
}

#[track_caller]
fn refusal(listing: &str) -> String {
    let error = listing.parse::<Program>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Format);
    error.to_string()
}

#[test]
fn version_1_is_read_and_written() {
    let program: Program = VERSION_1.parse().unwrap();
    assert!(program.to_string().lines().eq(VERSION_1.lines()));
    assert_eq!(program.input_dtypes, [DType::F16, DType::I32, DType::U64]);
    assert_eq!(program.output_dtypes, [DType::BF16, DType::Bool]);
    let single = |id| Var { id, dtype: DType::F32 };
    assert_eq!(program.main.instrs[0], Instr::Let(single(7), Expr::Constant((-0f32).into())));
    assert_eq!(program.main.instrs[15], Instr::Let(single(22), Expr::Binary(Binary::Sub, single(0), single(7))));
}

#[test]
fn every_built_in_trace_is_valid_and_comes_back() {
    let fold = |fold: FoldPrograms| vec![fold.identity, fold.step, fold.step4, fold.merge, fold.finish];
    let mut seen = std::collections::HashSet::new();
    for builtin in builtins() {
        let programs = match builtin {
            Builtin::Map(kernel, _) => vec![kernel.trace()],
            Builtin::Draw(kernel, _) => vec![kernel.trace().group, kernel.trace().element],
            Builtin::Reduce(kernel, _) => fold(kernel.trace()),
            Builtin::Pairs(kernel, _) => {
                let pairs = kernel.trace();
                [pairs.add, pairs.finish].into_iter().chain(pairs.weight).chain(fold(pairs.exact)).collect()
            }
        };
        programs.iter().filter(|&program| seen.insert(program.clone())).for_each(assert_round_trip);
    }
    assert!(seen.len() > 500);
}

#[test]
fn literals_keep_their_bits() {
    for dtype in DType::ALL {
        let count = if dtype.is_float() && dtype.size() == 2 { 1 << 16 } else { 1 << 12 };
        // An odd factor goes through all 16-bit patterns.
        let scattered = (0..count).map(|n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let edges = (0..64).flat_map(|shift| [1 << shift, u64::MAX << shift, u64::MAX >> shift]);
        let entries = scattered.chain(edges).map(|bits| Literal::from_bits(dtype, bits)).collect();
        let instrs = vec![Instr::Table(Memory { id: 0, dtype, rank: 1, access: Access::Read }, entries)];
        assert_round_trip(&Program::new(Vec::new(), Function { instrs, variables: 1, ..Function::default() }));
    }
}

#[test]
fn spacing_and_line_endings_do_not_matter() {
    let untidy = format!("\u{feff}\r\n{}", VERSION_1.replace('\n', " \r\n\r\n").replace(' ', "\t "));
    assert_eq!(untidy.parse::<Program>(), VERSION_1.parse());
}

#[test]
fn a_listing_that_is_cut_off_anywhere_is_refused() {
    for len in 0..VERSION_1.trim_end().len() {
        assert!(refusal(&VERSION_1[..len]).starts_with("line "));
    }
    assert!(refusal(VERSION_1.trim_end().trim_end_matches("finish")).contains("cut off"));
}

#[test]
fn errors_name_the_line() {
    let cases = [
        ("nd4rs-ir 1", "nd4rs-ir 2", "line 1: the program is in version 2 of the format"),
        ("nd4rs-ir 1", "NUMPY", "line 1: this is not a saved program"),
        ("subroutine s1", "subroutine s0", "line 10: found `s0`, expected `s1`"),
        ("input r0: u64", "input r0: f32 as f16", "line 4: found `as`, expected the end of the line"),
        ("r1: i32\n", "r1: i32 as f16\n", "line 15: found `f16`, expected a dtype that is computed as i32"),
        ("variables 60", "variables 4000000000", "line 1: 4000000005 variables are too many"),
        ("const -0.0", "const nan", "line 21: found `nan`, expected a value of f32"),
        ("const -0.0", "const nan:0x1", "line 21: found `nan:0x1`"),
        ("f32 = const -0.0", "u8 = const 256", "line 21: found `256`, expected a value of u8"),
        ("neg r0", "neg r11", "line 25: r11 is not defined"),
        ("neg r0", "neg r1", "line 25: r11 is f32: use i32"),
        ("op atan2", "op system(\u{7}", "line 54: found `system(\\u{7}`, expected the name of a built-in op"),
        ("  end\n  raise", "  raise", "line 72: a region is still open"),
        ("finish", "finish\nfinish", "line 76: found `finish`, expected the end of the listing"),
    ];
    for (old, new, start) in cases {
        let message = refusal(&VERSION_1.replace("\r\n", "\n").replacen(old, new, 1));
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn a_listing_past_the_limits_is_not_read_to_its_end() {
    let listing = format!("nd4rs-ir 1\nmain variables 0\n{}", "end\n".repeat(Program::MAX_INSTRUCTIONS + 9));
    let line = Program::MAX_INSTRUCTIONS + 3;
    assert!(refusal(&listing).starts_with(&format!("line {line}: the program has too many instructions")));
}
