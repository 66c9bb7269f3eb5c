//! What validation refuses.

use nd4rs::ir::{Access, Expr, Function, Instr, Memory, Opcode, Program, Var};
use nd4rs::{DType, ErrorKind};

const PARAMETERS: &str = "input r0: f32\ninput r1: f64\ninput r2: bool\ninput r3: u64\ninput r4: i8\ninput r5: u32
    memory m6: f32 rank 1 read\nmemory m7: f16 rank 2 write\nmemory m8: f32 rank 1 add";
const SUBROUTINE: &str = "subroutine s0 variables 2\ninput r0: f32\nmemory m1: f32 rank 1 read\nreturn r0";

/// A program whose entry point has `PARAMETERS` and that code, with `;` between its lines.
fn with_code(code: &str) -> nd4rs::Result<Program> {
    let (code, end) = (code.replace(';', "\n"), if code.contains("return") { "" } else { "return" });
    format!("nd4rs-ir 1\n{SUBROUTINE}\nmain variables 20\n{PARAMETERS}\n{code}\n{end}\nfinish").parse()
}

#[track_caller]
fn assert_refused(program: &Program, words: &str) {
    let error = program.validate().unwrap_err();
    assert!(error.kind() == ErrorKind::Argument && error.to_string().contains(words), "{error}");
}

fn function(instrs: Vec<Instr>, variables: u32) -> Function {
    Function { instrs, variables, ..Function::default() }
}

fn call(subroutine: usize) -> Instr {
    Instr::Call { results: Vec::new(), subroutine, arguments: Vec::new(), memories: Vec::new() }
}

#[test]
fn each_rule_refuses_its_listing() {
    let cases = [
        ("r20: f32 = copy r0", "past the function's 20 variables"),
        ("r0: f32 = const 1", "defined twice"),
        ("r6: f32 = const 1", "defined twice"),
        ("block; r9: f32 = copy r0; end; r9: f32 = copy r0", "defined twice"),
        ("if r2; r9: f32 = copy r0; else; assign r0 r9; end", "after the end of its region"),
        ("loop; r9: f32 = copy r0; end; return r9", "after the end of its region"),
        ("block; table m9: u8 = 1; end; r10: u64 = len m9 0", "after the end of its region"),
        ("r9: f16 = const 1", "no variable may be"),
        ("input r9: bf16", "found `input`"),
        ("r9: f64 = copy r0", "use f32"),
        ("r9: bool = neg r2", "use a number"),
        ("r9: f32 = not r0", "use an integer or a bool"),
        ("r9: i8 = sqrt r4", "use a float"),
        ("r9: f64 = round_f16 r1", "use f32"),
        ("r9: f64 = abs r0", "use f32"),
        ("r9: f32 = add r0 r1", "use f32"),
        ("r9: f64 = add r0 r0", "use f32"),
        ("r9: bool = add r2 r2", "use a number"),
        ("r9: f32 = xor r0 r0", "use an integer or a bool"),
        ("r9: bool = shl r2 r2", "use an integer"),
        ("r9: bool = eq r2 r2", "use a number"),
        ("r9: bool = lt r0 r1", "use f32"),
        ("r9: f32 = lt r0 r0", "use bool"),
        ("r9: i8 = fma r4 r4 r4", "use a float"),
        ("r9: f32 = fma r0 r0 r1", "use f32"),
        ("r9: f32 = select r0 r0 r0", "use bool"),
        ("r9: bool = select r2 r2 r2", "use a number"),
        ("r9: f32 = select r2 r0 r1", "use f32"),
        ("r9: f32 = cast r2", "use a number"),
        ("r9: bool = cast r0", "use a number"),
        ("r9: u64 = bitcast r0", "same size"),
        ("r9: u8 = bitcast r4", "32 or 64 bits"),
        ("r9: f32 = lookup r5 in", "no entries"),
        ("r9: f32 = lookup r3 in 1", "use u32"),
        ("r9: bool = lookup r5 in true", "use a number"),
        ("r9: f32 = op exp", "no operands"),
        ("r9: i8 = op exp r4", "does not take i8"),
        ("r9: i8 = op div r4 r4", "can fault"),
        ("r9: bool = op and r2 r2", "use a number"),
        ("r9: f32 = op pow r0", "give 2"),
        ("r9: f32 = op pow r0 r1", "use f32"),
        ("r9: f32 = op isnan r0", "use bool"),
        ("r9: f32 = load m8 r3", "takes only stores"),
        ("r9: f32 = load m7 r3", "give 2"),
        ("r9: f32 = load m6 r5", "use u64"),
        ("r9: f64 = load m6 r3", "use f32"),
        ("r9: u64 = len m7 2", "no axis 2"),
        ("r9: u32 = len m7 1", "use u64"),
        ("store m6 r3 = r0", "read-only"),
        ("store m8 r3 r3 = r0", "give 1"),
        ("store m7 r3 r3 = r1", "use f32"),
        ("assign r0 r1", "use f32"),
        ("if r0; end", "use bool"),
        ("raise division_by_zero if r4", "use bool"),
        ("else", "has no `if`"),
        ("block; else; end", "has no `if`"),
        ("if r2; else; else; end", "has no `if`"),
        ("end", "no open region"),
        ("loop", "still open"),
        ("if r2; leave 0; end", "inside 0 blocks"),
        ("block; end; loop; if r2; leave 1; end; end", "inside 1 blocks"),
        ("call s1", "does not come earlier"),
        ("call s0 m6 -> r9: f32", "number of arguments"),
        ("call s0 r0 m6", "number of results"),
        ("call s0 r0 -> r9: f32", "number of memories"),
        ("call s0 r1 m6 -> r9: f32", "use f32"),
        ("call s0 r0 m6 -> r9: f64", "use f32"),
        ("call s0 r0 m7 -> r9: f32", "does not fit"),
        ("call s0 r0 m8 -> r9: f32", "does not fit"),
        ("local m9: f32 = 0 of r0", "no elements"),
        ("local m9: f32 = 1 of r1", "use f32"),
        ("local m9: i8 = 8193 of r4", "bytes of local memory"),
        ("local m9: f64 = 4294967295 of r1", "bytes of local memory"),
        ("table m9: f32 =", "no elements"),
        ("memory m9: f32 rank 0 read", "use 1 to 4"),
        ("memory m9: f32 rank 5 read", "use 1 to 4"),
        ("memory m9: f16 rank 1 min", "32 or 64 bits"),
    ];
    for (code, words) in cases {
        let error = with_code(code).expect_err(code).to_string();
        assert!(error.contains(words), "{code}: {error}");
    }
    with_code("local m9: f32 = 8192 of r0; call s0 r0 m9 -> r10: f32; return r10").unwrap();
}

#[test]
fn what_no_listing_can_say_is_refused_too() {
    let valid = with_code("return r0").unwrap();
    let ([x, index], read) = ([0, 5].map(|at| valid.main.inputs[at]), valid.main.memories[0]);
    let (new, own) = (Var { id: 9, ..x }, Memory { id: 9, ..read });
    let cases = [
        (Instr::Let(new, Expr::Copy(new)), "instruction 0 of the entry point: r9 is not defined"),
        (Instr::Let(new, Expr::Copy(Var { id: u32::MAX, ..x })), "is not defined"),
        (Instr::Let(new, Expr::Op(Opcode::named("exp").unwrap(), vec![new])), "is not defined"),
        (Instr::Assign(x, Var { id: 1, ..x }), "differs from its definition"),
        (Instr::Assign(Var { id: read.id, ..x }, x), "differs from its definition"),
        (Instr::Store(Memory { access: Access::Write, ..read }, vec![], x), "differs from its definition"),
        (Instr::Let(new, Expr::Len(Memory { rank: 2, ..read }, 1)), "differs from its definition"),
        (Instr::Let(new, Expr::Constant(1f64.into())), "use f64"),
        (Instr::Let(new, Expr::Lookup(vec![1f32.into(), 1u8.into()], index)), "an entry of u8"),
        (Instr::Table(own, vec![1f64.into()]), "an entry of f64"),
        (Instr::Table(Memory { rank: 2, ..own }, vec![1f32.into()]), "has 2 axes"),
        (Instr::Table(Memory { access: Access::Write, ..own }, vec![1f32.into()]), "give it Read"),
        (Instr::Local(own, 1, x), "give it Write"),
    ];
    for (instr, words) in cases {
        assert_refused(
            &Program { main: Function { instrs: vec![instr], ..valid.main.clone() }, ..valid.clone() },
            words,
        );
    }
    assert_refused(&Program { input_dtypes: Vec::new(), ..valid.clone() }, "number of input dtypes");
    assert_refused(&Program { output_dtypes: vec![DType::F64], ..valid.clone() }, "use f64");
    assert_refused(&Program::new(vec![function(vec![call(0)], 0)], Function::default()), "does not come earlier");
}

#[test]
fn each_limit_is_reached_but_not_passed() {
    fn main(main: Function) -> Program {
        Program::new(Vec::new(), main)
    }
    fn byte(id: usize) -> Var {
        Var { id: id as u32, dtype: DType::U8 }
    }
    fn memory(id: usize, access: Access) -> Memory {
        Memory { id: id as u32, dtype: DType::U8, rank: 1, access }
    }
    fn local(len: usize) -> Vec<Instr> {
        let fill = Instr::Let(byte(0), Expr::Constant(0u8.into()));
        vec![fill, Instr::Local(memory(1, Access::Write), len as u32, byte(0))]
    }
    let check = |limit: usize, words: &str, program: fn(usize) -> Program| {
        program(limit).validate().unwrap();
        assert_refused(&program(limit + 1), words);
    };
    check(Program::MAX_INSTRUCTIONS / 2, "instructions are", |n| {
        main(function((0..n).flat_map(|_| [Instr::Block, Instr::End]).collect(), 0))
    });
    check(Program::MAX_SPARE_VARIABLES, "variables are", |n| main(function(Vec::new(), n as u32)));
    check(Program::MAX_NESTING, "nested regions", |n| {
        main(function([vec![Instr::Block; n], vec![Instr::End; n]].concat(), 0))
    });
    check(Program::MAX_CALL_DEPTH, "nested calls", |n| {
        let callers = (1..n).map(|at| function(vec![call(at - 1); 2], 0));
        Program::new([Function::default()].into_iter().chain(callers).collect(), function(vec![call(n - 1)], 0))
    });
    // Two calls in a row share their room, but a caller and its callee do not.
    check(Program::MAX_LOCAL_BYTES / 4 - 100, "local memory", |n| {
        Program::new(vec![function(local(100), 2)], function([vec![call(0); 2], local(n)].concat(), 2))
    });
    check(Program::MAX_TABLE_ENTRIES, "table entries", |n| {
        main(function(vec![Instr::Table(memory(0, Access::Read), vec![0u8.into(); n])], 1))
    });
    check(Program::MAX_INPUTS, "inputs", |n| {
        main(Function { inputs: (0..n).map(byte).collect(), ..function(Vec::new(), n as u32) })
    });
    check(Program::MAX_RESULTS, "results", |n| main(Function { results: vec![byte(0); n], ..function(local(1), 2) }));
    check(Program::MAX_MEMORIES, "memories", |n| {
        main(Function { memories: (0..n).map(|id| memory(id, Access::Read)).collect(), ..function(Vec::new(), 99) })
    });
}
