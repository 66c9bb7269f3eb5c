//! Prints the IR as CUDA C++. All names are made of numbers, so no text of a user's is part of the source.

use std::collections::HashMap;

use nd_core::ir::{Expr, Function, Instr, Memory, Program, Var};
use nd_core::{DType, Literal};

use crate::primitives::{binary, cast, compare, constant, float_function, unary};

/// The parameter that holds the address of the launch's fault flags, one byte for each.
pub(crate) const FLAGS: &str = "flags";

/// Source text under construction.
#[derive(Default)]
pub(crate) struct Emitter {
    text: String,
    tables: Vec<(DType, Vec<Literal>)>,
    /// The number of fields of each struct.
    structs: HashMap<String, usize>,
    /// The number of each function, by its text.
    functions: HashMap<String, usize>,
    /// Whether faults are raised. Each is a bit of the variable `faults`.
    pub raises: bool,
    /// Whether long functions stay out of line, which keeps a large unit quick to compile.
    pub is_large: bool,
}

/// A function that has been defined. It returns a struct with the fields `v0`, `v1` and so on.
#[derive(Clone, Copy)]
pub(crate) struct Callee {
    number: usize,
    takes_faults: bool,
    /// Whether it may stay out of line.
    is_apart: bool,
}

impl Callee {
    /// A call, given its inputs and then its memories.
    pub fn call(self, arguments: impl IntoIterator<Item = String>) -> String {
        let arguments = list(arguments.into_iter().chain(self.takes_faults.then(|| "faults".into())));
        let call = format!("f_{}({arguments})", self.number);
        if self.is_apart { format!("opaque({call})") } else { call }
    }
}

macro_rules! emit {
    ($text:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $text.push_str(&line);
        $text.push('\n');
    }};
}
pub(crate) use emit;

pub(crate) fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

fn name(var: &Var) -> String {
    format!("r{}", var.id)
}

fn names(vars: &[Var]) -> String {
    list(vars.iter().map(name))
}

fn fields(dtypes: impl Iterator<Item = DType>) -> Vec<String> {
    dtypes.enumerate().map(|(at, dtype)| format!("{dtype} v{at};")).collect()
}

/// The type of `memory.cuh` that stands for a memory.
pub(crate) fn memory_type(memory: &Memory) -> String {
    format!("Memory<{}_t, {}>", memory.dtype, memory.rank)
}

/// Defines a function that hides where each field of some results came from, and costs no instruction.
///
/// NVRTC 12.0 and 13.0 can hang on a loop that carries the fields of a struct that a call has returned.
fn opaque(number: usize, results: &[Var]) -> String {
    let hide = |(at, var): (usize, &Var)| {
        let (word, register) = match var.dtype {
            DType::F32 => ("f32", 'f'),
            DType::F64 => ("f64", 'd'),
            DType::I64 | DType::U64 => ("u64", 'l'),
            _ => ("u32", 'r'),
        };
        format!("{word} w{at} = r.v{at};\nasm(\"\" : \"+{register}\"(w{at}));\nr.v{at} = w{at};\n")
    };
    let body: String = results.iter().enumerate().map(hide).collect();
    format!("INLINE Results{number} opaque(Results{number} r) {{\n{body}return r;\n}}\n")
}

/// A function of more instructions than this is worth a call in a large unit.
const LONG: usize = 16;
/// A local array of more elements than this stays in memory. NVRTC would spend minutes on unrolling the loops over it.
const LARGE_ARRAY: u32 = 128;

impl Emitter {
    pub fn push_str(&mut self, text: &str) {
        self.text += text;
    }

    pub fn push(&mut self, character: char) {
        self.text.push(character);
    }

    /// The tables that the functions use, and then all else.
    pub fn finish(self) -> String {
        let table = |(at, (dtype, entries)): (usize, &(DType, Vec<Literal>))| {
            let words = list(entries.iter().map(|entry| format!("{:#x}", entry.bits())));
            format!("static __device__ const {} table{at}[{}] = {{{words}}};\n", dtype.bits(), entries.len().max(1))
        };
        self.tables.iter().enumerate().map(table).collect::<String>() + &self.text
    }

    /// Declares a struct with the fields `v0`, `v1` and so on.
    pub fn structure(&mut self, name: &str, dtypes: impl Iterator<Item = DType>) {
        let fields = fields(dtypes);
        emit!(self, "struct {name} {{ {} }};", fields.join(" "));
        self.structs.insert(name.into(), fields.len());
    }

    /// Defines a program under a name that a template knows. A parameter of a struct's type stands for as many of its
    /// inputs as that has fields, and [`FLAGS`] for none. If the result's type is `void`, the results replace the first
    /// parameter: NVRTC 12.0 can hang on a loop that assigns a returned struct to its own argument.
    pub fn program(&mut self, name: &str, program: &Program, parameters: &[&str], result: &str) {
        let callee = self.define(program);
        let (mut declarations, mut inputs) = (Vec::new(), Vec::new());
        for (at, &parameter) in parameters.iter().enumerate() {
            declarations.push(match parameter {
                FLAGS => format!("u64 {FLAGS}"),
                _ if at == 0 && result == "void" => format!("{parameter}& p{at}"),
                _ => format!("{parameter} p{at}"),
            });
            match self.structs.get(parameter) {
                Some(&fields) => inputs.extend((0..fields).map(|field| format!("p{at}.v{field}"))),
                None if parameter == FLAGS => {}
                None => inputs.push(format!("p{at}")),
            }
        }
        assert_eq!(inputs.len(), program.main.inputs.len(), "the parameters of {name} are not its program's");
        emit!(self, "INLINE {result} {name}({}) {{\nu32 faults = 0;", list(declarations));
        emit!(self, "const auto results = {};", callee.call(inputs));
        if callee.takes_faults {
            emit!(self, "report({FLAGS}, faults);");
        }
        let results = 0..program.main.results.len();
        if result == "void" {
            results.for_each(|field| emit!(self, "p0.v{field} = results.v{field};"));
        } else {
            emit!(self, "return {{{}}};", list(results.map(|field| format!("results.v{field}"))));
        }
        emit!(self, "}}");
    }

    /// Defines a program's functions, callees first, except those that are there already.
    pub fn define(&mut self, program: &Program) -> Callee {
        let (program, mut callees) = (&program.promoted(), Vec::new());
        let instrs = program.functions().flat_map(|function| &function.instrs);
        let has_large_array = { instrs }.any(|instr| matches!(instr, Instr::Local(_, len, _) if *len > LARGE_ARRAY));
        for (function, can_fault) in program.functions().zip(program.faulting()) {
            let is_main = callees.len() == program.subroutines.len();
            let stays_apart = function.is_rare || (self.is_large && function.instrs.len() > LONG);
            let qualifier = match (stays_apart, is_main) {
                (true, _) => "static __device__ __noinline__",
                (false, true) => "INLINE",
                (false, false) => "static __device__ inline",
            };
            let takes_faults = can_fault && self.raises;
            let text = self.function(function, &callees, takes_faults, if has_large_array { "ROLLED " } else { "" });
            let results = fields(function.results.iter().map(|var| var.dtype)).join(" ");
            let next = self.functions.len();
            let is_apart = stays_apart || !is_main;
            let number = *self.functions.entry(format!("{qualifier}{text}")).or_insert(next);
            if number == next {
                emit!(self, "struct Results{number} {{ {results} }};\n{qualifier} Results{number} f_{number}{text}");
                self.text.extend(is_apart.then(|| opaque(number, &function.results)));
            }
            callees.push(Callee { number, takes_faults, is_apart });
        }
        callees[program.subroutines.len()]
    }

    /// A function's text from its parameters on. `pragma` stands before each loop.
    fn function(&mut self, function: &Function, callees: &[Callee], takes_faults: bool, pragma: &str) -> String {
        let inputs = function.inputs.iter().map(|var| format!("{} {}", var.dtype, name(var)));
        let memories = function.memories.iter().map(|memory| format!("const {} m{}", memory_type(memory), memory.id));
        let mut text =
            format!("({}) {{\n", list(inputs.chain(memories).chain(takes_faults.then(|| "u32& faults".into()))));
        // The open regions, with a label for those that can be left.
        let mut regions: Vec<Option<usize>> = Vec::new();
        for (at, instr) in function.instrs.iter().enumerate() {
            match instr {
                Instr::Let(var, expr) => emit!(text, "{} {} = {};", var.dtype, name(var), self.expr(var.dtype, expr)),
                Instr::Assign(target, value) => emit!(text, "{} = {};", name(target), name(value)),
                Instr::If(condition) => {
                    regions.push(None);
                    emit!(text, "if ({}) {{", name(condition));
                }
                Instr::Else => emit!(text, "}} else {{"),
                Instr::Block | Instr::Loop => {
                    regions.push(Some(at));
                    let head = if takes_faults { "while (faults == 0) " } else { "for (;;) " };
                    emit!(text, "{}{{", if *instr == Instr::Loop { pragma.to_owned() + head } else { String::new() });
                }
                Instr::End => match regions.pop().expect("the program is valid") {
                    Some(label) => emit!(text, "}}\nend{label}:;"),
                    None => emit!(text, "}}"),
                },
                Instr::Leave(depth) => {
                    let label = regions.iter().rev().flatten().nth(*depth as usize).expect("the program is valid");
                    emit!(text, "goto end{label};");
                }
                Instr::Call { results, subroutine, arguments, memories } => {
                    let given =
                        arguments.iter().map(name).chain(memories.iter().map(|memory| format!("m{}", memory.id)));
                    emit!(text, "const auto call{at} = {};", callees[*subroutine].call(given));
                    for (field, var) in results.iter().enumerate() {
                        emit!(text, "{} {} = call{at}.v{field};", var.dtype, name(var));
                    }
                }
                Instr::Raise(condition, fault) if takes_faults => {
                    emit!(text, "if ({}) faults |= {};", name(condition), 1 << *fault as u8);
                }
                Instr::Raise(..) => {}
                Instr::Local(memory @ Memory { id, dtype, .. }, len, fill) => {
                    emit!(text, "{} local{id}[{}];", dtype.bits(), len.max(&1));
                    emit!(text, "const {} m{id} = {{local{id}, {{{len}}}, {{1}}}};", memory_type(memory));
                    emit!(
                        text,
                        "{pragma}for (u32 at = 0; at < {len}; at++) local{id}[at] = {dtype}_t::bits({});",
                        name(fill)
                    );
                }
                Instr::Table(memory @ Memory { id, dtype, .. }, entries) => {
                    let start = format!("({}*)table{}", dtype.bits(), self.table(*dtype, entries));
                    emit!(text, "const {} m{id} = {{{start}, {{{}}}, {{1}}}};", memory_type(memory), entries.len());
                }
                Instr::Store(Memory { id, access, .. }, index, value) => {
                    emit!(text, "m{id}.put<{access:?}>({{{}}}, {}, faults);", names(index), name(value));
                }
            }
        }
        text + &format!("return {{{}}};\n}}", names(&function.results))
    }

    fn table(&mut self, dtype: DType, entries: &[Literal]) -> usize {
        self.tables.iter().position(|table| table.0 == dtype && table.1 == entries).unwrap_or_else(|| {
            self.tables.push((dtype, entries.to_vec()));
            self.tables.len() - 1
        })
    }

    fn expr(&mut self, dtype: DType, expr: &Expr) -> String {
        match expr {
            Expr::Constant(value) => constant(*value),
            Expr::Copy(a) => name(a),
            Expr::Unary(op, a) => unary(*op, dtype, &name(a)),
            Expr::Binary(op, a, b) => binary(*op, dtype, &name(a), &name(b)),
            Expr::Compare(op, a, b) => compare(*op, &name(a), &name(b)),
            Expr::Fma(a, b, c) => float_function("fma", dtype, &names(&[*a, *b, *c])),
            Expr::Select(mask, a, b) => format!("{} ? {} : {}", name(mask), name(a), name(b)),
            Expr::Cast(a) => cast(a.dtype, dtype, &name(a)),
            Expr::Bitcast(a) => format!("{dtype}_t::value({}_t::bits({}))", a.dtype, name(a)),
            Expr::Lookup(entries, index) => {
                let (table, last) = (self.table(dtype, entries), entries.len() - 1);
                format!("{dtype}_t::value(table{table}[min({}, {last}u)])", name(index))
            }
            Expr::Op(opcode, operands) => {
                let kernel = opcode.kernel(operands[0].dtype).expect("the program is valid");
                self.define(&kernel.trace()).call(operands.iter().map(name)) + ".v0"
            }
            Expr::Load(memory, index) => format!("m{}.get({{{}}}, faults)", memory.id, names(index)),
            Expr::Len(memory, axis) => format!("m{}.len[{axis}]", memory.id),
        }
    }
}
