//! Reading a listing.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::{FromStr, Lines, SplitAsciiWhitespace};

use super::{FORMAT, LAST_LINE, Quoted, Spelled, VERSION};
use crate::ir::validate::Flaw;
use crate::ir::{Access, Expr, Function, Instr, Memory, Opcode, Program, Var};
use crate::{DType, Error, ErrorKind, Literal, Result, bail};

/// Reads a listing, as [`Display`](std::fmt::Display) writes it, and [validates](Program::validate) the program.
///
/// Blank lines, the amount of space between words and the kind of line ending do not matter. Anything else that is
/// wrong is an [`ErrorKind::Format`] that names the line.
impl FromStr for Program {
    type Err = Error;

    fn from_str(listing: &str) -> Result<Self> {
        let mut reader = Reader::new(listing.strip_prefix('\u{feff}').unwrap_or(listing));
        let program = reader.program()?;
        if let Err(Flaw { function, instr, message }) = program.find_flaw() {
            let line = function.map_or(1, |function| {
                let (header, code) = &reader.places[function];
                instr.map_or(*header, |at| code[at])
            });
            bail!(Format, "line {line}: {message}");
        }
        Ok(program)
    }
}

struct Reader<'a> {
    lines: Lines<'a>,
    /// The number of the present line, and what is left of it.
    line: usize,
    words: Peekable<SplitAsciiWhitespace<'a>>,
    /// What the present function has defined. These are maps because a listing may claim any number.
    vars: HashMap<u32, Var>,
    memories: HashMap<u32, Memory>,
    /// For each function, the line of its header, and those of its instructions and its `return`.
    places: Vec<(usize, Vec<usize>)>,
    /// What has been read so far, so that a listing past the limits is not read to its end.
    size: usize,
    table_entries: usize,
}

impl<'a> Reader<'a> {
    fn new(listing: &'a str) -> Self {
        Self {
            lines: listing.lines(),
            line: 0,
            words: "".split_ascii_whitespace().peekable(),
            vars: HashMap::new(),
            memories: HashMap::new(),
            places: Vec::new(),
            size: 0,
            table_entries: 0,
        }
    }

    fn program(&mut self) -> Result<Program> {
        self.header()?;
        let mut subroutines = Vec::new();
        while self.eat("subroutine") {
            self.keyword(&format!("s{}", subroutines.len()))?;
            self.count(1, 0)?;
            subroutines.push(self.function(false)?.main);
        }
        self.word("`subroutine` or `main`", |word| (word == "main").then_some(()))?;
        let program = Program { subroutines, ..self.function(true)? };
        self.keyword(LAST_LINE)?;
        if self.advance()? {
            return self.word("the end of the listing", |_| None);
        }
        Ok(program)
    }

    fn header(&mut self) -> Result<()> {
        if !self.advance()? || !self.eat(FORMAT) {
            bail!(Format, "line {}: this is not a saved program: one starts with `{FORMAT}`", self.line.max(1));
        }
        let version: u64 = self.word("a version", |word| word.parse().ok().filter(|&version| version > 0))?;
        if version > VERSION.into() {
            let problem = format!("the program is in version {version} of the format, and this nd4rs reads {VERSION}");
            return Err(self.error(format!("{problem}: use a newer nd4rs")));
        }
        self.next_line()
    }

    /// Reads a function from after its name, and gives it as the entry point of a program.
    fn function(&mut self, is_main: bool) -> Result<Program> {
        (self.vars, self.memories) = Default::default();
        let (header, mut code) = (self.line, Vec::new());
        let (mut main, mut input_dtypes, mut output_dtypes) = (Function::default(), Vec::new(), Vec::new());
        self.keyword("variables")?;
        main.variables = self.number("the number of variables")?;
        main.is_rare = self.eat("rare");
        self.next_line()?;
        while self.eat("input") {
            let input = self.new_var()?;
            main.inputs.push(input);
            input_dtypes.push(self.array_dtype(input, is_main)?);
            self.count(1, 0)?;
            self.next_line()?;
        }
        while self.eat("memory") {
            let (id, dtype) = self.declaration('m')?;
            self.keyword("rank")?;
            let rank = self.number("a rank")?;
            let access = self.word("`read`, `write`, `add`, `min` or `max`", Access::from_word)?;
            main.memories.push(self.remember(Memory { id, dtype, rank, access }));
            self.count(1, 0)?;
            self.next_line()?;
        }
        while !self.eat("return") {
            let instr = self.instruction()?;
            self.count(instr.size(), instr.table_entries())?;
            main.instrs.push(instr);
            code.push(self.line);
            self.next_line()?;
        }
        while self.words.peek().is_some() {
            let result = self.var()?;
            main.results.push(result);
            output_dtypes.push(self.array_dtype(result, is_main)?);
            self.count(1, 0)?;
        }
        code.push(self.line);
        self.places.push((header, code));
        self.next_line()?;
        Ok(Program { subroutines: Vec::new(), main, input_dtypes, output_dtypes })
    }

    fn array_dtype(&mut self, var: Var, is_main: bool) -> Result<DType> {
        if !(is_main && self.eat("as")) {
            return Ok(var.dtype);
        }
        let fits = |dtype: &DType| dtype.compute() == var.dtype;
        self.word(&format!("a dtype that is computed as {}", var.dtype), |word| word.parse().ok().filter(fits))
    }

    fn instruction(&mut self) -> Result<Instr> {
        if self.words.peek().is_some_and(|word| word.starts_with('r') && word.ends_with(':')) {
            let (id, dtype) = self.declaration('r')?;
            self.keyword("=")?;
            let expr = self.expression(dtype)?;
            return Ok(Instr::Let(self.define(Var { id, dtype }), expr));
        }
        Ok(match self.word("an instruction", Some)? {
            "assign" => Instr::Assign(self.var()?, self.var()?),
            "if" => Instr::If(self.var()?),
            "else" => Instr::Else,
            "block" => Instr::Block,
            "loop" => Instr::Loop,
            "end" => Instr::End,
            "leave" => Instr::Leave(self.number("a depth")?),
            "call" => Instr::Call {
                subroutine: self.word("a subroutine such as `s0`", |word| numbered(word, 's'))?,
                arguments: self.list("r", Self::var)?,
                memories: self.list("m", Self::memory)?,
                results: if self.eat("->") { self.list("", Self::new_var)? } else { Vec::new() },
            },
            "raise" => {
                let fault = self.word("the name of a fault", Spelled::from_word)?;
                self.keyword("if")?;
                Instr::Raise(self.var()?, fault)
            }
            "local" => {
                let memory = self.own_memory(Access::Write)?;
                let len = self.number("a length")?;
                self.keyword("of")?;
                Instr::Local(memory, len, self.var()?)
            }
            "table" => {
                let memory = self.own_memory(Access::Read)?;
                Instr::Table(memory, self.list("", |reader| reader.literal(memory.dtype))?)
            }
            "store" => {
                let (memory, index) = (self.memory()?, self.list("r", Self::var)?);
                self.keyword("=")?;
                Instr::Store(memory, index, self.var()?)
            }
            other => return Err(self.unexpected(Some(other), "an instruction or `return`")),
        })
    }

    fn expression(&mut self, dtype: DType) -> Result<Expr> {
        Ok(match self.word("an operation", Some)? {
            "const" => Expr::Constant(self.literal(dtype)?),
            "copy" => Expr::Copy(self.var()?),
            "fma" => Expr::Fma(self.var()?, self.var()?, self.var()?),
            "select" => Expr::Select(self.var()?, self.var()?, self.var()?),
            "cast" => Expr::Cast(self.var()?),
            "bitcast" => Expr::Bitcast(self.var()?),
            "lookup" => {
                let index = self.var()?;
                self.keyword("in")?;
                Expr::Lookup(self.list("", |reader| reader.literal(dtype))?, index)
            }
            "op" => Expr::Op(self.word("the name of a built-in op", Opcode::named)?, self.list("", Self::var)?),
            "load" => Expr::Load(self.memory()?, self.list("", Self::var)?),
            "len" => Expr::Len(self.memory()?, self.number("an axis")?),
            word => match (Spelled::from_word(word), Spelled::from_word(word), Spelled::from_word(word)) {
                (Some(op), _, _) => Expr::Unary(op, self.var()?),
                (_, Some(op), _) => Expr::Binary(op, self.var()?, self.var()?),
                (_, _, Some(op)) => Expr::Compare(op, self.var()?, self.var()?),
                _ => return Err(self.unexpected(Some(word), "an operation")),
            },
        })
    }

    /// Reads items for as long as the next word starts with `prefix`.
    fn list<T>(&mut self, prefix: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let (mut items, most) = (Vec::new(), Program::MAX_INSTRUCTIONS.max(Program::MAX_TABLE_ENTRIES));
        while self.words.peek().is_some_and(|word| word.starts_with(prefix)) {
            if items.len() == most {
                return Err(self.error(format!("the list is too long: use at most {most} items")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn literal(&mut self, dtype: DType) -> Result<Literal> {
        let word = self.words.next();
        word.and_then(|word| literal(word, dtype)).ok_or_else(|| self.unexpected(word, &format!("a value of {dtype}")))
    }

    /// Reads the likes of `r3: f32`.
    fn declaration(&mut self, letter: char) -> Result<(u32, DType)> {
        let expected = if letter == 'r' { "a new variable such as `r0:`" } else { "a new memory such as `m0:`" };
        let id = self.word(expected, |word| numbered(word.strip_suffix(':')?, letter))?;
        Ok((id, self.word("a dtype", |word| word.parse().ok())?))
    }

    fn new_var(&mut self) -> Result<Var> {
        let (id, dtype) = self.declaration('r')?;
        Ok(self.define(Var { id, dtype }))
    }

    fn own_memory(&mut self, access: Access) -> Result<Memory> {
        let (id, dtype) = self.declaration('m')?;
        self.keyword("=")?;
        Ok(self.remember(Memory { id, dtype, rank: 1, access }))
    }

    fn define(&mut self, var: Var) -> Var {
        self.vars.insert(var.id, var);
        var
    }

    fn remember(&mut self, memory: Memory) -> Memory {
        self.memories.insert(memory.id, memory);
        memory
    }

    fn var(&mut self) -> Result<Var> {
        let id = self.word("a variable such as `r0`", |word| numbered(word, 'r'))?;
        self.vars.get(&id).copied().ok_or_else(|| self.error(format!("r{id} is not defined: define it before its use")))
    }

    fn memory(&mut self) -> Result<Memory> {
        let id = self.word("a memory such as `m0`", |word| numbered(word, 'm'))?;
        let memory = self.memories.get(&id).copied();
        memory.ok_or_else(|| self.error(format!("m{id} is not defined: define it before its use")))
    }

    fn count(&mut self, size: usize, table_entries: usize) -> Result<()> {
        self.size += size;
        self.table_entries += table_entries;
        let (limit, things) = match (Program::MAX_INSTRUCTIONS, Program::MAX_TABLE_ENTRIES) {
            (limit, _) if self.size > limit => (limit, "instructions"),
            (_, limit) if self.table_entries > limit => (limit, "table entries"),
            _ => return Ok(()),
        };
        Err(self.error(format!("the program has too many {things}: use at most {limit}")))
    }

    fn number<T: FromStr>(&mut self, expected: &str) -> Result<T> {
        self.word(expected, |word| word.parse().ok())
    }

    fn keyword(&mut self, keyword: &str) -> Result<()> {
        let word = self.words.next();
        if word == Some(keyword) { Ok(()) } else { Err(self.unexpected(word, &format!("`{keyword}`"))) }
    }

    fn eat(&mut self, keyword: &str) -> bool {
        self.words.next_if_eq(&keyword).is_some()
    }

    fn word<T>(&mut self, expected: &str, meaning: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        let word = self.words.next();
        word.and_then(meaning).ok_or_else(|| self.unexpected(word, expected))
    }

    fn next_line(&mut self) -> Result<()> {
        if self.advance()? {
            return Ok(());
        }
        Err(self.error(format!("the listing ends without `{LAST_LINE}`, so it was cut off: save it again")))
    }

    /// Goes from the end of a line to the next that is not blank, if there is one.
    fn advance(&mut self) -> Result<bool> {
        if let Some(surplus) = self.words.next() {
            return Err(self.unexpected(Some(surplus), "the end of the line"));
        }
        for line in &mut self.lines {
            self.line += 1;
            self.words = line.split_ascii_whitespace().peekable();
            if self.words.peek().is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn unexpected(&self, found: Option<&str>, expected: &str) -> Error {
        let found = found.map_or("the end of the line".into(), |word| Quoted(word).to_string());
        self.error(format!("found {found}, expected {expected}"))
    }

    fn error(&self, message: String) -> Error {
        Error::new(ErrorKind::Format, format!("line {}: {message}", self.line))
    }
}

fn numbered<T: FromStr>(word: &str, letter: char) -> Option<T> {
    word.strip_prefix(letter)?.parse().ok()
}

fn literal(word: &str, dtype: DType) -> Option<Literal> {
    if let Some(digits) = word.strip_prefix("nan:0x") {
        let bits = u64::from_str_radix(digits, 16).ok()?;
        return Some(Literal::from_bits(dtype, bits)).filter(|nan| nan.bits() == bits && nan.get::<f64>().is_nan());
    }
    let value: Literal = match dtype {
        DType::Bool => word.parse::<bool>().ok()?.into(),
        DType::F64 => word.parse::<f64>().ok()?.into(),
        _ if dtype.is_float() => word.parse::<f32>().ok()?.into(),
        _ if dtype.is_signed_integer() => word.parse::<i64>().ok()?.into(),
        _ => word.parse::<u64>().ok()?.into(),
    };
    // A NaN must say which one it is.
    value.fit(dtype).ok().filter(|value| !value.get::<f64>().is_nan())
}
