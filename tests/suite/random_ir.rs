//! Random programs that are valid, end, never fault, and give the same results on every device.

use fastrand::Rng;
use nd4rs::ir::{Access, Expr, Function, Instr, Memory, Opcode, Program, Var};
use nd4rs::lanes::{Binary, Compare, Unary};
use nd4rs::{DType, Fault, Literal};

use crate::support::{Data, random_literal};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// About how many instructions all functions have together.
    pub instrs: usize,
    /// The most memories that the entry point takes. Each of their axes must have an element.
    pub memories: usize,
    /// Whether f16 and bf16 arrays may stand behind inputs and results of f32.
    pub half_arrays: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { instrs: 100, memories: 4, half_arrays: false }
    }
}

const DEEPEST_REGION: usize = 5;
const WIDE_NUMBERS: [DType; 6] = [DType::I32, DType::U32, DType::I64, DType::U64, DType::F32, DType::F64];

/// A program with 1 to 4 inputs, of which the first is u64, and 3 to 8 results.
pub fn random_program(rng: &mut Rng, options: Options) -> Program {
    // With few types, most results find a use.
    let mut dtypes = vec![DType::U64, DType::Bool, pick(rng, [DType::F32, DType::F64])];
    dtypes.extend([(); 2].map(|()| pick(rng, DType::ALL).compute()));
    let memories: Vec<Memory> = (0..rng.usize(..=options.memories)).map(|_| random_memory(rng)).collect();
    let (mut subroutines, mut left) = (Vec::new(), options.instrs);
    for _ in 0..rng.usize(..3) {
        let mut taken: Vec<Memory> = memories.iter().copied().filter(|_| rng.u8(..3) == 0).collect();
        let (dtype, access) = (pick(rng, DType::ALL), pick(rng, [Access::Read, Access::Write]));
        taken.extend(rng.bool().then_some(Memory { id: 0, dtype, rank: 1, access }));
        let subroutine = Builder::new(rng, &dtypes, &subroutines).function(&taken, options.instrs / 8, 3);
        left = left.saturating_sub(subroutine.instrs.len());
        subroutines.push(Function { is_rare: rng.bool(), ..subroutine });
    }
    let main = Builder::new(rng, &dtypes, &subroutines).function(&memories, left * 3 / 4, 8);
    let mut program = Program::new(subroutines, main);
    for dtype in program.input_dtypes.iter_mut().chain(&mut program.output_dtypes) {
        if options.half_arrays && *dtype == DType::F32 {
            *dtype = pick(rng, [DType::F32, DType::F16, DType::BF16]);
        }
    }
    program
}

fn pick<T>(rng: &mut Rng, choices: impl IntoIterator<Item = T>) -> T {
    try_pick(rng, choices).expect("there is a choice")
}

fn try_pick<T>(rng: &mut Rng, choices: impl IntoIterator<Item = T>) -> Option<T> {
    rng.choice(Vec::from_iter(choices))
}

fn random_memory(rng: &mut Rng) -> Memory {
    let access =
        pick(rng, [Access::Read, Access::Read, Access::Write, Access::Write, Access::Add, Access::Min, Access::Max]);
    // A sum of floats depends on the order of the items.
    let atomic = WIDE_NUMBERS.into_iter().filter(|dtype| access != Access::Add || dtype.is_integer());
    let dtype = if access.is_atomic() { pick(rng, atomic) } else { pick(rng, DType::ALL) };
    Memory { id: 0, dtype, rank: rng.u8(1..=2), access }
}

#[derive(Clone, Copy)]
struct Visible {
    var: Var,
    /// A loop's counter is not.
    is_assignable: bool,
    /// Whether anything has read its latest value.
    is_read: bool,
}

struct Builder<'a> {
    rng: &'a mut Rng,
    dtypes: &'a [DType],
    subroutines: &'a [Function],
    function: Function,
    variables: Vec<Visible>,
    memories: Vec<Memory>,
    /// A result into which values are mixed that would else be lost at the end of their region.
    digest: Var,
    depth: usize,
    /// How many blocks and loops are open.
    exits: u32,
}

impl<'a> Builder<'a> {
    fn new(rng: &'a mut Rng, dtypes: &'a [DType], subroutines: &'a [Function]) -> Self {
        let (function, digest) = (Function::default(), Var { id: 0, dtype: DType::U64 });
        Self { rng, dtypes, subroutines, function, variables: vec![], memories: vec![], digest, depth: 0, exits: 0 }
    }

    fn function(mut self, memories: &[Memory], instrs: usize, most_results: usize) -> Function {
        for at in 0..self.rng.usize(1..=4) {
            let dtype = if at == 0 { DType::U64 } else { self.dtype(|_| true) };
            let input = self.declare(dtype);
            self.function.inputs.push(input);
        }
        self.function.memories = memories.iter().map(|&memory| self.declare_memory(memory)).collect();
        self.digest = self.hidden(DType::U64, Expr::Constant(0u64.into()));
        self.statements(instrs);
        self.variables.sort_by_key(|visible| visible.is_read);
        let unread = self.variables.iter().map(|visible| visible.var).take(most_results - 2);
        self.function.results = unread.chain([self.digest]).collect();
        // Perhaps an input, a constant, or a result once more.
        let any = pick(self.rng, &self.variables).var;
        self.function.results.push(any);
        self.function
    }

    fn statements(&mut self, instrs: usize) {
        let end = self.function.instrs.len() + instrs;
        while self.function.instrs.len() < end {
            let room = end - self.function.instrs.len();
            match self.rng.u8(..32) {
                0..=4 if self.depth < DEEPEST_REGION && room > 3 => self.control(room),
                5..=7 if self.exits > 0 => self.leave(),
                20..=22 if self.exits > 1 => self.leave(),
                8..=11 => self.assign(),
                12..=15 => self.access(),
                16 => {
                    let (dtype, access) = (pick(self.rng, DType::ALL), pick(self.rng, [Access::Read, Access::Write]));
                    self.create(dtype, access);
                }
                17..=18 => self.call(),
                19 if self.rng.bool() => self.raise(),
                _ => self.compute(),
            }
        }
    }

    fn control(&mut self, room: usize) {
        let instrs = self.rng.usize(room / 2..room).min(36);
        match self.rng.u8(..6) {
            kind @ 0..=1 => {
                let condition = self.condition();
                self.region(Instr::If(condition), |this| this.statements(instrs >> kind));
                if kind == 1 {
                    self.function.instrs.pop();
                    self.region(Instr::Else, |this| this.statements(instrs / 2));
                }
            }
            2..=3 => self.region(Instr::Block, |this| this.statements(instrs)),
            _ => self.counted_loop(instrs),
        }
    }

    fn region(&mut self, opener: Instr, body: impl FnOnce(&mut Self)) {
        let outside = (self.variables.len(), self.memories.len(), self.depth, self.exits);
        self.depth += 1;
        self.exits += u32::from(matches!(opener, Instr::Block | Instr::Loop));
        self.push(opener);
        body(self);
        if let Some(lost) = self.variables[outside.0..].iter().rfind(|visible| !visible.is_read) {
            let bits = self.bits(lost.var);
            let bits = self.convert(bits, DType::U64);
            let sum = self.hidden(DType::U64, Expr::Binary(Binary::Add, self.digest, bits));
            self.push(Instr::Assign(self.digest, sum));
        }
        self.push(Instr::End);
        self.variables.truncate(outside.0);
        self.memories.truncate(outside.1);
        (self.depth, self.exits) = (outside.2, outside.3);
    }

    /// At most three rounds, whose number may differ between items.
    fn counted_loop(&mut self, instrs: usize) {
        let [counter, one, mut limit] = [0u64, 1, 3].map(|n| self.hidden(DType::U64, Expr::Constant(n.into())));
        if self.rng.bool() {
            let any = self.value(DType::U64);
            limit = self.hidden(DType::U64, Expr::Binary(Binary::And, any, limit));
        }
        if self.rng.bool() {
            self.variables.push(Visible { var: counter, is_assignable: false, is_read: false });
        }
        self.region(Instr::Loop, |this| {
            let is_done = this.hidden(DType::Bool, Expr::Compare(Compare::Le, limit, counter));
            this.function.instrs.extend([Instr::If(is_done), Instr::Leave(0), Instr::End]);
            let next = this.define(DType::U64, Expr::Binary(Binary::Add, counter, one));
            this.push(Instr::Assign(counter, next));
            this.statements(instrs);
        });
    }

    fn leave(&mut self) {
        let (condition, leave) = (self.condition(), Instr::Leave(self.rng.u32(..self.exits)));
        if self.rng.u8(..8) == 0 {
            return self.push(leave);
        }
        self.push(Instr::If(condition));
        self.function.instrs.extend(self.rng.bool().then_some(Instr::Else));
        self.function.instrs.extend([leave, Instr::End]);
    }

    fn assign(&mut self) {
        let assignable = (0..self.variables.len()).filter(|&at| self.variables[at].is_assignable);
        let at = pick(self.rng, assignable);
        let target = self.variables[at].var;
        let value = self.value(target.dtype);
        self.push(Instr::Assign(target, value));
        self.variables[at].is_read = false;
    }

    /// It would fault only for the items that do not reach it.
    fn raise(&mut self) {
        let (condition, fault) = (self.condition(), pick(self.rng, Fault::ALL));
        let opposite = self.hidden(DType::Bool, Expr::Unary(Unary::Not, condition));
        self.function.instrs.extend([Instr::If(condition), Instr::Raise(opposite, fault), Instr::End]);
    }

    fn access(&mut self) {
        let Some(memory) = try_pick(self.rng, self.memories.clone()) else { return };
        let (mut index, mut guard) = (Vec::new(), None);
        for axis in 0..memory.rank {
            let (any, len) = (self.value(DType::U64), self.hidden(DType::U64, Expr::Len(memory, axis)));
            if axis == 0 && self.rng.u8(..4) == 0 {
                let seven = self.hidden(DType::U64, Expr::Constant(7u64.into()));
                index.push(self.hidden(DType::U64, Expr::Binary(Binary::And, any, seven)));
                guard = Some(self.hidden(DType::Bool, Expr::Compare(Compare::Lt, index[0], len)));
            } else {
                index.push(self.hidden(DType::U64, Expr::Binary(Binary::Rem, any, len)));
            }
        }
        let access = |this: &mut Self| {
            if memory.access == Access::Read || (memory.access == Access::Write && this.rng.bool()) {
                this.define(memory.dtype.compute(), Expr::Load(memory, index));
            } else {
                let value = this.value(memory.dtype.compute());
                this.push(Instr::Store(memory, index, value));
            }
        };
        match guard {
            Some(is_in_range) => self.region(Instr::If(is_in_range), access),
            None => access(self),
        }
    }

    /// A local, or a table if it is only read.
    fn create(&mut self, dtype: DType, access: Access) -> Memory {
        let memory = self.declare_memory(Memory { id: 0, dtype, rank: 1, access });
        let instr = match access {
            Access::Read => Instr::Table(memory, self.table(dtype)),
            _ => Instr::Local(memory, self.rng.u32(1..8), self.value(dtype.compute())),
        };
        self.push(instr);
        memory
    }

    fn call(&mut self) {
        let Some((subroutine, callee)) = self.rng.choice(self.subroutines.iter().enumerate()) else { return };
        let mut memories = Vec::new();
        for wanted in &callee.memories {
            let fits = |given: &Memory| {
                let allows =
                    given.access == wanted.access || (given.access, wanted.access) == (Access::Write, Access::Read);
                allows && (given.dtype, given.rank) == (wanted.dtype, wanted.rank) && !memories.contains(given)
            };
            memories.push(match try_pick(self.rng, self.memories.iter().copied().filter(fits)) {
                Some(given) => given,
                None if wanted.rank > 1 || wanted.access.is_atomic() => return,
                None => {
                    let access = pick(self.rng, [wanted.access, Access::Write]);
                    self.create(wanted.dtype, access)
                }
            });
        }
        let arguments = callee.inputs.iter().map(|input| self.value(input.dtype)).collect();
        let results = callee.results.iter().map(|result| self.declare(result.dtype)).collect();
        self.push(Instr::Call { results, subroutine, arguments, memories });
    }

    fn compute(&mut self) {
        let (any, number) = (self.dtype(|_| true), self.dtype(|dtype| dtype != DType::Bool));
        let (dtype, expr) = match self.rng.u8(..20) {
            0 => (any, Expr::Copy(self.value(any))),
            1..=4 => (any, Expr::Unary(pick(self.rng, unaries(any)), self.value(any))),
            5 => (DType::Bool, Expr::Copy(self.comparison())),
            6 => {
                let float = self.dtype(DType::is_float);
                (float, Expr::Fma(self.value(float), self.value(float), self.value(float)))
            }
            7..=8 => (number, Expr::Select(self.condition(), self.value(number), self.value(number))),
            9..=10 => (self.dtype(|dtype| dtype != DType::Bool), Expr::Cast(self.value(number))),
            11 => {
                let from = self.dtype(|dtype| dtype.size() >= 4);
                let (to, value) = (WIDE_NUMBERS.into_iter().filter(|to| to.size() == from.size()), self.value(from));
                (pick(self.rng, to), Expr::Bitcast(self.without_nan(value)))
            }
            12 => {
                let (any, seven) = (self.value(DType::U32), self.hidden(DType::U32, Expr::Constant(7u32.into())));
                let small = self.hidden(DType::U32, Expr::Binary(Binary::And, any, seven));
                (number, Expr::Lookup(self.table(number), pick(self.rng, [any, small, small])))
            }
            13 => {
                let kernels = Opcode::all().filter_map(|opcode| Some((opcode, opcode.kernel(number)?)));
                let (opcode, kernel) = pick(self.rng, kernels.filter(|(_, kernel)| !kernel.can_fault()));
                let operands = kernel.inputs().iter().map(|dtype| self.value(dtype)).collect();
                (kernel.outputs().iter().next().expect("it has an output"), Expr::Op(opcode, operands))
            }
            _ => (any, Expr::Binary(pick(self.rng, binaries(any)), self.value(any), self.value(any))),
        };
        self.define(dtype, expr);
    }

    fn condition(&mut self) -> Var {
        if self.rng.u8(..3) == 0 { self.value(DType::Bool) } else { self.comparison() }
    }

    fn comparison(&mut self) -> Var {
        let op = pick(self.rng, [Compare::Eq, Compare::Ne, Compare::Lt, Compare::Lt, Compare::Le, Compare::Le]);
        let dtype = self.dtype(|dtype| dtype != DType::Bool);
        let expr = Expr::Compare(op, self.value(dtype), self.value(dtype));
        self.define(DType::Bool, expr)
    }

    /// A variable of that type, by preference one that nothing has read.
    fn value(&mut self, dtype: DType) -> Var {
        if self.rng.u8(..8) == 0 {
            let constant = random_literal(self.rng, dtype, Data::Wild);
            return self.define(dtype, Expr::Constant(constant));
        }
        let (all, wants_unread) = (0..self.variables.len(), self.rng.bool());
        let typed = all.clone().filter(|&at| self.variables[at].var.dtype == dtype);
        let unread = typed.clone().filter(|&at| wants_unread && !self.variables[at].is_read);
        let at = try_pick(self.rng, unread).or(try_pick(self.rng, typed)).unwrap_or(self.rng.usize(all));
        self.variables[at].is_read = true;
        self.convert(self.variables[at].var, dtype)
    }

    fn convert(&mut self, var: Var, dtype: DType) -> Var {
        let mut constant = |n: u8, dtype| self.hidden(dtype, Expr::Constant(Literal::from(n).cast(dtype)));
        let expr = match (var.dtype, dtype) {
            (from, to) if from == to => return var,
            (DType::Bool, to) => Expr::Select(var, constant(1, to), constant(0, to)),
            (from, DType::Bool) => Expr::Compare(Compare::Lt, var, constant(9, from)),
            _ => Expr::Cast(var),
        };
        self.define(dtype, expr)
    }

    /// The sign and payload of a NaN differ between devices.
    fn without_nan(&mut self, var: Var) -> Var {
        if !var.dtype.is_float() {
            return var;
        }
        let one = self.hidden(var.dtype, Expr::Constant(Literal::from(1).cast(var.dtype)));
        let is_nan = self.hidden(DType::Bool, Expr::Compare(Compare::Ne, var, var));
        self.hidden(var.dtype, Expr::Select(is_nan, one, var))
    }

    /// A float's bits, or any other variable itself.
    fn bits(&mut self, var: Var) -> Var {
        let tame = self.without_nan(var);
        if var.dtype.is_float() { self.hidden(var.dtype.bits(), Expr::Bitcast(tame)) } else { var }
    }

    fn dtype(&mut self, is_wanted: impl Fn(DType) -> bool) -> DType {
        pick(self.rng, self.dtypes.iter().copied().filter(|&dtype| is_wanted(dtype)))
    }

    fn table(&mut self, dtype: DType) -> Vec<Literal> {
        (0..self.rng.usize(1..8)).map(|_| random_literal(self.rng, dtype, Data::Wild)).collect()
    }

    fn next_id(&mut self) -> u32 {
        self.function.variables += 1;
        self.function.variables - 1
    }

    fn declare(&mut self, dtype: DType) -> Var {
        let var = Var { id: self.next_id(), dtype };
        self.variables.push(Visible { var, is_assignable: true, is_read: false });
        var
    }

    fn declare_memory(&mut self, like: Memory) -> Memory {
        let memory = Memory { id: self.next_id(), ..like };
        self.memories.push(memory);
        memory
    }

    fn define(&mut self, dtype: DType, expr: Expr) -> Var {
        let var = self.declare(dtype);
        self.push(Instr::Let(var, expr));
        var
    }

    /// Defines a variable that no random statement will pick.
    fn hidden(&mut self, dtype: DType, expr: Expr) -> Var {
        let var = self.define(dtype, expr);
        self.variables.pop();
        var
    }

    fn push(&mut self, instr: Instr) {
        self.function.instrs.push(instr);
    }
}

/// The primitives of one operand that a type has.
pub fn unaries(dtype: DType) -> Vec<Unary> {
    use Unary::*;
    match dtype {
        DType::Bool => vec![Not],
        DType::F32 => vec![Neg, Abs, Sqrt, Floor, Ceil, Trunc, Rint, RoundF16, RoundBf16],
        DType::F64 => vec![Neg, Abs, Sqrt, Floor, Ceil, Trunc, Rint],
        _ => vec![Neg, Abs, Not],
    }
}

/// The primitives of two operands that a type has.
pub fn binaries(dtype: DType) -> Vec<Binary> {
    use Binary::*;
    match dtype {
        DType::Bool => vec![And, Or, Xor],
        DType::F32 | DType::F64 => vec![Add, Sub, Mul, Div, Rem],
        _ => vec![Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr],
    }
}
