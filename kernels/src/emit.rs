//! Prints the IR as CUDA C++.

use std::collections::HashMap;

use nd_core::ir::{Block, Expr, Function, Instr, Program, Var};
use nd_core::lanes::{Binary, Compare, Unary};
use nd_core::{DType, Literal};

/// The name of the parameter that holds the address of the launch's fault flags, one byte for each.
pub(crate) const FAULTS: &str = "faults";

/// Source text under construction.
#[derive(Default)]
pub(crate) struct Emitter {
    text: String,
    tables: Vec<Vec<Literal>>,
    /// The number of fields of each struct.
    structs: HashMap<String, usize>,
    /// Whether `Raise` is carried out.
    pub raises: bool,
}

macro_rules! line {
    ($emitter:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $emitter.line(&line)
    }};
}

fn name(var: &Var) -> String {
    format!("r{}", var.id)
}

fn names(vars: &[Var]) -> String {
    vars.iter().map(name).collect::<Vec<_>>().join(", ")
}

impl Emitter {
    pub fn line(&mut self, line: &str) {
        self.text += line;
        self.text.push('\n');
    }

    /// The tables that the functions use, and then all else.
    pub fn finish(self) -> String {
        let table = |(at, entries): (usize, &Vec<Literal>)| {
            let words: Vec<String> = entries.iter().map(|entry| format!("{:#x}", entry.bits())).collect();
            format!("static __device__ const {} table{at}[] = {{{}}};\n", entries[0].dtype().bits(), words.join(", "))
        };
        self.tables.iter().enumerate().map(table).collect::<String>() + &self.text
    }

    /// Declares a struct with the fields `v0`, `v1` and so on.
    pub fn structure(&mut self, name: &str, dtypes: impl Iterator<Item = DType>) {
        let fields: Vec<String> = dtypes.enumerate().map(|(at, dtype)| format!("{dtype} v{at};")).collect();
        line!(self, "struct {name} {{ {} }};", fields.join(" "));
        self.structs.insert(name.into(), fields.len());
    }

    /// Defines a program as a function. A parameter of a struct's type stands for as many of its inputs as that has
    /// fields, and [`FAULTS`] for none. If the result's type is `void`, the results replace the first parameter:
    /// NVRTC 12.0 can hang on a loop that assigns a returned struct to its own argument.
    pub fn program(&mut self, name: &str, program: &Program, parameters: &[&str], result: &str) {
        for (at, function) in program.subroutines.iter().enumerate() {
            let result = format!("{name}_result{at}");
            self.structure(&result, function.body.results.iter().map(|var| var.dtype));
            let parameters: Vec<&str> = function.inputs.iter().map(|var| var.dtype.name()).chain([FAULTS]).collect();
            self.line("static __device__ __noinline__");
            self.function(&format!("{name}_{at}"), name, function, &parameters, &result);
        }
        self.line("INLINE");
        self.function(name, name, &program.main, parameters, result);
    }

    fn function(&mut self, head: &str, program: &str, function: &Function, parameters: &[&str], result: &str) {
        let (mut declarations, mut inputs) = (Vec::new(), Vec::new());
        for (at, &parameter) in parameters.iter().enumerate() {
            declarations.push(match parameter {
                FAULTS => format!("u64 {FAULTS}"),
                _ if at == 0 && result == "void" => format!("{parameter}& p{at}"),
                _ => format!("{parameter} p{at}"),
            });
            match self.structs.get(parameter) {
                Some(&fields) => inputs.extend((0..fields).map(|field| format!("p{at}.v{field}"))),
                None if parameter == FAULTS => {}
                None => inputs.push(format!("p{at}")),
            }
        }
        assert_eq!(inputs.len(), function.inputs.len(), "the parameters of {head} are not its program's");
        line!(self, "{result} {head}({}) {{", declarations.join(", "));
        if !parameters.contains(&FAULTS) {
            line!(self, "const u64 {FAULTS} = 0;");
        }
        self.declare(&function.inputs, inputs.into_iter());
        self.block(program, &function.body);
        if result == "void" {
            function
                .body
                .results
                .iter()
                .enumerate()
                .for_each(|(field, var)| line!(self, "p0.v{field} = {};", name(var)));
        } else {
            line!(self, "return {{{}}};", names(&function.body.results));
        }
        self.line("}");
    }

    fn declare(&mut self, vars: &[Var], values: impl Iterator<Item = String>) {
        vars.iter().zip(values).for_each(|(var, value)| line!(self, "{} {} = {value};", var.dtype, name(var)));
    }

    /// Assigns all at once, since a value may be another of the targets.
    fn assign(&mut self, targets: &[Var], values: &[Var]) {
        values
            .iter()
            .enumerate()
            .for_each(|(at, value)| line!(self, "const {} next{at} = {};", value.dtype, name(value)));
        targets.iter().enumerate().for_each(|(at, target)| line!(self, "{} = next{at};", name(target)));
    }

    fn block(&mut self, program: &str, block: &Block) {
        for instr in &block.instrs {
            match instr {
                Instr::Let(var, expr) => {
                    line!(self, "const {} {} = {};", var.dtype, name(var), self.expr(var.dtype, expr))
                }
                Instr::When { results, condition, skipped, body } => {
                    self.declare(results, skipped.iter().map(name));
                    line!(self, "if ({}) {{", name(condition));
                    self.block(program, body);
                    self.assign(results, &body.results);
                    self.line("}");
                }
                Instr::Repeat { state, initial, running, body } => {
                    self.declare(state, initial.iter().map(name));
                    self.line("for (;;) {");
                    self.block(program, running);
                    line!(self, "if (!{}) break;", names(&running.results));
                    self.block(program, body);
                    self.assign(state, &body.results);
                    self.line("}");
                }
                Instr::Call { results, subroutine, arguments } => {
                    let arguments: Vec<String> = arguments.iter().map(name).chain([FAULTS.into()]).collect();
                    let call = format!("call{}", self.text.len());
                    line!(self, "const auto {call} = {program}_{subroutine}({});", arguments.join(", "));
                    self.declare(results, (0..).map(|field| format!("{call}.v{field}")));
                }
                Instr::Raise(condition, fault) if self.raises => {
                    line!(self, "if ({}) global<volatile u8>({FAULTS})[{}] = 1;", name(condition), *fault as u8);
                }
                Instr::Raise(..) => {}
            }
        }
    }

    fn expr(&mut self, dtype: DType, expr: &Expr) -> String {
        match expr {
            Expr::Constant(value) => constant(*value),
            Expr::Unary(op, a) => unary(*op, dtype, &name(a)),
            Expr::Binary(op, a, b) => binary(*op, dtype, &name(a), &name(b)),
            Expr::Compare(op, a, b) => {
                let symbol = match op {
                    Compare::Eq => "==",
                    Compare::Ne => "!=",
                    Compare::Lt => "<",
                    Compare::Le => "<=",
                };
                format!("{} {symbol} {}", name(a), name(b))
            }
            Expr::Fma(a, b, c) => float_function("fma", dtype, &names(&[*a, *b, *c])),
            Expr::Select(mask, a, b) => format!("{} ? {} : {}", name(mask), name(a), name(b)),
            Expr::Cast(a) => cast(a.dtype, dtype, &name(a)),
            Expr::Bitcast(a) => format!("{dtype}_t::value({}_t::bits({}))", a.dtype, name(a)),
            Expr::Lookup(entries, index) => {
                let at = self.tables.iter().position(|table| table == entries).unwrap_or_else(|| {
                    self.tables.push(entries.clone());
                    self.tables.len() - 1
                });
                format!("{dtype}_t::value(table{at}[min({}, {}u)])", name(index), entries.len() - 1)
            }
        }
    }
}

fn constant(value: Literal) -> String {
    match value.dtype() {
        // As a number, so that the compiler can fold it. Rust prints the digits that identify it.
        DType::F32 if value.get::<f32>().is_finite() => format!("{:e}f", value.get::<f32>()),
        DType::F64 if value.get::<f64>().is_finite() => format!("{:e}", value.get::<f64>()),
        dtype => format!("{dtype}_t::value({:#x})", value.bits()),
    }
}

fn float_function(function: &str, dtype: DType, arguments: &str) -> String {
    format!("{function}{}({arguments})", if dtype == DType::F32 { "f" } else { "" })
}

/// The unsigned type in which C++ wraps around for this integer.
fn wrapping(dtype: DType) -> DType {
    if dtype.size() == 8 { DType::U64 } else { DType::U32 }
}

fn unary(op: Unary, dtype: DType, a: &str) -> String {
    let negated = format!("({dtype})(0 - ({}){a})", wrapping(dtype));
    match op {
        Unary::Neg if dtype.is_float() => format!("-{a}"),
        Unary::Neg => negated,
        Unary::Abs if dtype.is_float() => float_function("fabs", dtype, a),
        Unary::Abs => format!("{a} > 0 ? {a} : {negated}"),
        Unary::Not if dtype == DType::Bool => format!("!{a}"),
        Unary::Not => format!("({dtype})~{a}"),
        Unary::Sqrt => float_function("sqrt", dtype, a),
        Unary::Floor => float_function("floor", dtype, a),
        Unary::Ceil => float_function("ceil", dtype, a),
        Unary::Trunc => float_function("trunc", dtype, a),
        Unary::Rint => float_function("rint", dtype, a),
    }
}

fn binary(op: Binary, dtype: DType, a: &str, b: &str) -> String {
    let symbol = match op {
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::Rem => "%",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
        Binary::Shl => "<<",
        Binary::Shr => ">>",
    };
    let (wide, largest_shift) = (wrapping(dtype), 8 * dtype.size() - 1);
    match op {
        Binary::Rem if dtype.is_float() => format!("float_rem({a}, {b})"),
        _ if !dtype.is_integer() => format!("{a} {symbol} {b}"),
        // The lowest integer divided by −1 overflows, which C++ leaves undefined.
        Binary::Div | Binary::Rem if dtype.is_signed_integer() => {
            let by_minus_one = if op == Binary::Div { unary(Unary::Neg, dtype, a) } else { "0".into() };
            format!("{b} == 0 ? 0 : {b} == -1 ? {by_minus_one} : {a} {symbol} {b}")
        }
        Binary::Div | Binary::Rem => format!("{b} == 0 ? 0 : {a} {symbol} {b}"),
        Binary::Shl => format!("({dtype})(({wide}){a} << ({b} & {largest_shift}))"),
        Binary::Shr => format!("({dtype})({a} >> ({b} & {largest_shift}))"),
        _ => format!("({dtype})(({wide}){a} {symbol} ({wide}){b})"),
    }
}

fn cast(from: DType, to: DType, a: &str) -> String {
    if !(from.is_float() && to.is_integer()) {
        return format!("({to}){a}");
    }
    // These intrinsics saturate, but do not all make 0 of NaN.
    let source = if from == DType::F32 { "float" } else { "double" };
    let target = match to {
        DType::I64 => "ll",
        DType::U64 => "ull",
        DType::U32 => "uint",
        _ => "int",
    };
    let mut whole = format!("__{source}2{target}_rz({a})");
    if to.size() < 4 {
        let limit = |x: f64| Literal::from(x).cast(to);
        whole = format!("max({}, min({whole}, {}))", limit(f64::MIN), limit(f64::MAX));
    }
    format!("{a} != {a} ? 0 : ({to}){whole}")
}
