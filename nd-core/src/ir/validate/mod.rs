//! The check that lets a backend trust a program, wherever it came from.

mod rules;

use super::{Access, Expr, Function, Instr, Memory, Program, Var};
use crate::{DType, Error, ErrorKind, Result};
use rules::{Check, at_most, check_element, check_expr, check_literals, check_own_memory, exactly, has_dtype, require};

impl Program {
    /// The most instructions in all functions. A subroutine counts as one too, and so does each parameter and
    /// result of a function or a call.
    pub const MAX_INSTRUCTIONS: usize = 1 << 20;
    /// How far [`Function::variables`], summed over all functions, may exceed the count of instructions.
    pub const MAX_SPARE_VARIABLES: usize = 1 << 16;
    /// The most regions that are open at once in a function.
    pub const MAX_NESTING: usize = 256;
    /// The most calls that are under way at once.
    pub const MAX_CALL_DEPTH: usize = 64;
    /// The most bytes of [`Instr::Local`] in the functions of a chain of calls. An element counts as at least 4.
    pub const MAX_LOCAL_BYTES: usize = 32 << 10;
    /// The most entries in all of its [`Instr::Table`]s and [`Expr::Lookup`]s.
    pub const MAX_TABLE_ENTRIES: usize = 1 << 20;
    /// The most inputs of the entry point.
    pub const MAX_INPUTS: usize = 256;
    /// The most results of the entry point.
    pub const MAX_RESULTS: usize = 256;
    /// The most memories of the entry point.
    pub const MAX_MEMORIES: usize = 16;

    /// Checks every rule of the [IR](super) and the limits above, in time proportional to the program's size.
    ///
    /// # Errors
    /// [`ErrorKind::Argument`] for the first broken rule, with the function and the instruction that break it.
    pub fn validate(&self) -> Result<()> {
        self.find_flaw().map_err(|Flaw { function, instr, message }| {
            let name = match function {
                Some(function) if function < self.subroutines.len() => format!("subroutine {function}"),
                Some(_) => "the entry point".into(),
                None => "the program".into(),
            };
            let code = function.and_then(|function| self.functions().nth(function)).map_or(&[][..], |it| &it.instrs);
            let place = match instr {
                Some(at) if at < code.len() => format!("instruction {at} of "),
                Some(_) => "the end of ".into(),
                None => String::new(),
            };
            Error::new(ErrorKind::Argument, format!("{place}{name}: {message}"))
        })
    }

    pub(super) fn find_flaw(&self) -> Result<(), Flaw> {
        self.check_size().map_err(|message| Flaw { function: None, instr: None, message })?;
        let mut needs = Vec::with_capacity(self.subroutines.len() + 1);
        for (position, function) in self.functions().enumerate() {
            let flaw = |instr, message| Flaw { function: Some(position), instr, message };
            let mut checker = Checker::new(function, &self.subroutines[..position], &needs);
            checker.enter(function).map_err(|message| flaw(None, message))?;
            for (at, instr) in function.instrs.iter().enumerate() {
                checker.step(instr).map_err(|message| flaw(Some(at), message))?;
            }
            needs.push(checker.exit(function).map_err(|message| flaw(Some(function.instrs.len()), message))?);
        }
        self.check_entry().map_err(|message| Flaw { function: Some(self.subroutines.len()), instr: None, message })
    }

    fn check_size(&self) -> Check {
        let (mut size, mut entries, mut variables) = (self.subroutines.len(), 0, 0u64);
        for function in self.functions() {
            size += function.inputs.len() + function.memories.len() + function.results.len();
            variables += u64::from(function.variables);
            for instr in &function.instrs {
                size += instr.size();
                entries += instr.table_entries();
            }
        }
        at_most(size, Self::MAX_INSTRUCTIONS, "instructions")?;
        at_most(entries, Self::MAX_TABLE_ENTRIES, "table entries")?;
        require!(
            variables <= (size + Self::MAX_SPARE_VARIABLES) as u64,
            "{variables} variables are too many for {size} instructions: number them without gaps"
        );
        Ok(())
    }

    fn check_entry(&self) -> Check {
        let Function { inputs, memories, results, .. } = &self.main;
        at_most(inputs.len(), Self::MAX_INPUTS, "inputs")?;
        at_most(results.len(), Self::MAX_RESULTS, "results")?;
        at_most(memories.len(), Self::MAX_MEMORIES, "memories")?;
        for (role, dtypes, vars) in [("input", &self.input_dtypes, inputs), ("output", &self.output_dtypes, results)] {
            exactly(dtypes.len(), vars.len(), format_args!("{role} dtypes"))?;
            dtypes.iter().zip(vars).try_for_each(|(dtype, var)| has_dtype(var, dtype.compute()))?;
        }
        Ok(())
    }
}

impl Instr {
    /// What it counts as towards [`Program::MAX_INSTRUCTIONS`].
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Call { results, arguments, memories, .. } => 1 + results.len() + arguments.len() + memories.len(),
            _ => 1,
        }
    }

    /// What it counts as towards [`Program::MAX_TABLE_ENTRIES`].
    pub(super) fn table_entries(&self) -> usize {
        match self {
            Self::Table(_, entries) | Self::Let(_, Expr::Lookup(entries, _)) => entries.len(),
            _ => 0,
        }
    }
}

/// A broken rule, and where: a position in [`Program::functions`], and one in that function's code or at its end.
pub(super) struct Flaw {
    pub function: Option<usize>,
    pub instr: Option<usize>,
    pub message: String,
}

/// What a call of a function takes, with all that it calls in turn.
#[derive(Clone, Copy, Default)]
struct Needs {
    calls: usize,
    local_bytes: u64,
}

/// What a number stands for at the present instruction.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Undefined,
    Var(DType),
    Memory(DType, u8, Access),
    Ended,
}

#[derive(Clone, Copy, PartialEq)]
enum Region {
    Then,
    Else,
    Leavable,
}

/// A walk through one function.
struct Checker<'a> {
    callees: &'a [Function],
    callee_needs: &'a [Needs],
    slots: Vec<Slot>,
    /// The numbers that are visible, oldest first.
    visible: Vec<u32>,
    /// The open regions, each with how many numbers were visible at its start.
    regions: Vec<(Region, usize)>,
    leavable: u32,
    own_local_bytes: u64,
    deepest: Needs,
}

impl<'a> Checker<'a> {
    fn new(function: &Function, callees: &'a [Function], callee_needs: &'a [Needs]) -> Self {
        Self {
            callees,
            callee_needs,
            slots: vec![Slot::Undefined; function.variables as usize],
            visible: Vec::new(),
            regions: Vec::new(),
            leavable: 0,
            own_local_bytes: 0,
            deepest: Needs::default(),
        }
    }

    fn enter(&mut self, function: &Function) -> Check {
        function.inputs.iter().try_for_each(|input| self.define(input))?;
        function.memories.iter().try_for_each(|memory| self.create(memory))
    }

    fn exit(self, function: &Function) -> Check<Needs> {
        require!(self.regions.is_empty(), "a region is still open at the end: close it with an `end`");
        self.read(&function.results)?;
        Ok(Needs { local_bytes: self.own_local_bytes + self.deepest.local_bytes, ..self.deepest })
    }

    fn step(&mut self, instr: &Instr) -> Check {
        match instr {
            Instr::Let(var, expr) => {
                self.read_operands(expr)?;
                check_expr(var, expr)?;
                self.define(var)
            }
            Instr::Assign(target, value) => self.read([target, value]).and_then(|()| has_dtype(value, target.dtype)),
            Instr::If(condition) => self.read_condition(condition).and_then(|()| self.open(Region::Then)),
            Instr::Else => {
                require!(self.close() == Some(Region::Then), "an `else` has no `if`: give each `if` at most one");
                self.open(Region::Else)
            }
            Instr::Block | Instr::Loop => self.open(Region::Leavable),
            Instr::End => {
                require!(self.close().is_some(), "an `end` has no open region: remove it");
                Ok(())
            }
            Instr::Leave(depth) => {
                let open = self.leavable;
                require!(*depth < open, "`leave {depth}` is inside {open} blocks and loops: count those from 0");
                Ok(())
            }
            Instr::Call { results, subroutine, arguments, memories } => {
                self.call(*subroutine, arguments, memories, results)
            }
            Instr::Raise(condition, _) => self.read_condition(condition),
            Instr::Local(memory, len, fill) => {
                self.read([fill])?;
                check_own_memory(memory, *len as usize, Access::Write)?;
                has_dtype(fill, memory.dtype.compute())?;
                self.own_local_bytes += u64::from(*len) * memory.dtype.size().max(4) as u64;
                self.check_needs()?;
                self.create(memory)
            }
            Instr::Table(memory, entries) => {
                check_own_memory(memory, entries.len(), Access::Read)?;
                check_literals(entries, memory.dtype)?;
                self.create(memory)
            }
            Instr::Store(memory, index, value) => {
                self.access(memory)?;
                self.read(index.iter().chain([value]))?;
                require!(memory.access != Access::Read, "m{} is read-only: give it an access that stores", memory.id);
                check_element(memory, index, value)
            }
        }
    }

    fn call(&mut self, subroutine: usize, arguments: &[Var], memories: &[Memory], results: &[Var]) -> Check {
        let Some(callee) = self.callees.get(subroutine) else {
            return Err(format!("subroutine {subroutine} does not come earlier: put it before its callers"));
        };
        self.read(arguments)?;
        for (role, given, taken) in [("arguments", arguments, &callee.inputs), ("results", results, &callee.results)] {
            exactly(given.len(), taken.len(), role)?;
            given.iter().zip(taken).try_for_each(|(given, taken)| has_dtype(given, taken.dtype))?;
        }
        exactly(memories.len(), callee.memories.len(), "memories")?;
        for (given, &Memory { dtype, rank, access, .. }) in memories.iter().zip(&callee.memories) {
            self.access(given)?;
            let allows = given.access == access || (given.access, access) == (Access::Write, Access::Read);
            require!(
                allows && (given.dtype, given.rank) == (dtype, rank),
                "m{} does not fit the subroutine: pass a memory of {dtype} with rank {rank} and {access:?} access",
                given.id
            );
        }
        let needs = self.callee_needs[subroutine];
        self.deepest.calls = self.deepest.calls.max(needs.calls + 1);
        self.deepest.local_bytes = self.deepest.local_bytes.max(needs.local_bytes);
        self.check_needs()?;
        results.iter().try_for_each(|result| self.define(result))
    }

    fn check_needs(&self) -> Check {
        let bytes = usize::try_from(self.own_local_bytes + self.deepest.local_bytes).unwrap_or(usize::MAX);
        at_most(bytes, Program::MAX_LOCAL_BYTES, "bytes of local memory")?;
        at_most(self.deepest.calls, Program::MAX_CALL_DEPTH, "nested calls")
    }

    fn open(&mut self, region: Region) -> Check {
        self.regions.push((region, self.visible.len()));
        self.leavable += u32::from(region == Region::Leavable);
        at_most(self.regions.len(), Program::MAX_NESTING, "nested regions")
    }

    fn close(&mut self) -> Option<Region> {
        let (region, start) = self.regions.pop()?;
        self.leavable -= u32::from(region == Region::Leavable);
        self.visible.drain(start..).for_each(|id| self.slots[id as usize] = Slot::Ended);
        Some(region)
    }

    fn define(&mut self, var: &Var) -> Check {
        require!(var.dtype == var.dtype.compute(), "r{} is {}, which no variable may be: use f32", var.id, var.dtype);
        self.introduce('r', var.id, Slot::Var(var.dtype))
    }

    fn create(&mut self, &Memory { id, dtype, rank, access }: &Memory) -> Check {
        let most = Memory::MAX_RANK;
        require!((1..=most).contains(&rank.into()), "m{id} has {rank} axes: use 1 to {most}");
        require!(!access.is_atomic() || dtype.size() >= 4, "m{id} is atomic but holds {dtype}: use 32 or 64 bits");
        self.introduce('m', id, Slot::Memory(dtype, rank, access))
    }

    fn introduce(&mut self, letter: char, id: u32, slot: Slot) -> Check {
        let count = self.slots.len();
        match self.slots.get_mut(id as usize) {
            None => return Err(format!("{letter}{id} is past the function's {count} variables: use a lower number")),
            Some(free @ Slot::Undefined) => *free = slot,
            Some(_) => return Err(format!("{letter}{id} is defined twice: give each definition its own number")),
        }
        self.visible.push(id);
        Ok(())
    }

    fn read_operands(&self, expr: &Expr) -> Check {
        match expr {
            Expr::Constant(_) => Ok(()),
            Expr::Copy(a) | Expr::Unary(_, a) | Expr::Cast(a) | Expr::Bitcast(a) | Expr::Lookup(_, a) => self.read([a]),
            Expr::Binary(_, a, b) | Expr::Compare(_, a, b) => self.read([a, b]),
            Expr::Fma(a, b, c) | Expr::Select(a, b, c) => self.read([a, b, c]),
            Expr::Op(_, operands) => self.read(operands),
            Expr::Load(memory, index) => self.access(memory).and_then(|()| self.read(index)),
            Expr::Len(memory, _) => self.access(memory),
        }
    }

    fn read_condition(&self, condition: &Var) -> Check {
        self.read([condition]).and_then(|()| has_dtype(condition, DType::Bool))
    }

    fn read<'v>(&self, vars: impl IntoIterator<Item = &'v Var>) -> Check {
        vars.into_iter().try_for_each(|var| self.mention('r', var.id, Slot::Var(var.dtype)))
    }

    fn access(&self, memory: &Memory) -> Check {
        self.mention('m', memory.id, Slot::Memory(memory.dtype, memory.rank, memory.access))
    }

    fn mention(&self, letter: char, id: u32, expected: Slot) -> Check {
        let problem = match self.slots.get(id as usize) {
            Some(slot) if *slot == expected => return Ok(()),
            None | Some(Slot::Undefined) => "is not defined: define it before its use",
            Some(Slot::Ended) => "is used after the end of its region: define it outside, and assign to it",
            Some(_) => "differs from its definition: use it with the type that it was given",
        };
        Err(format!("{letter}{id} {problem}"))
    }
}
