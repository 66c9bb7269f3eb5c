//! Turning small local arrays into variables.
//!
//! A compiler would do that too, but only after working through the checks of each access, which takes it several times
//! as long as all the rest.

use std::collections::{HashMap, HashSet};

use super::{Expr, Function, Instr, Memory, Mention, Program, Var};
use crate::lanes::{Binary, Compute};
use crate::{DType, Literal};

/// The most elements of an array that becomes variables.
const MOST_ELEMENTS: u32 = 64;
/// Beyond this many instructions in a function, no more calls are written out.
const MOST_INLINED: usize = 1 << 16;

impl Program {
    /// The same computation, in which a small local array whose indices are all constants is variables. Calls that take
    /// such arrays are written out. The program is valid, and the result may be past the limits of one.
    pub fn promoted(&self) -> Self {
        if !self.functions().flat_map(|function| &function.instrs).any(|instr| matches!(instr, Instr::Local(..))) {
            return self.clone();
        }
        let mut promotion = Promotion { source: &self.subroutines, positions: HashMap::new(), subroutines: Vec::new() };
        let main = promotion.function(&self.main);
        let (input_dtypes, output_dtypes) = (self.input_dtypes.clone(), self.output_dtypes.clone());
        Self { subroutines: promotion.subroutines, main, input_dtypes, output_dtypes }.tidied()
    }
}

struct Promotion<'p> {
    source: &'p [Function],
    /// Where each subroutine that is still called has gone.
    positions: HashMap<usize, usize>,
    subroutines: Vec<Function>,
}

impl Promotion<'_> {
    fn function(&mut self, function: &Function) -> Function {
        let mut whole = Function { instrs: Vec::new(), ..function.clone() };
        self.append(&mut whole, function.instrs.clone(), &mut HashSet::new());
        whole.promote();
        whole
    }

    /// Adds instructions to a function. `small` has its small local arrays so far, by their numbers.
    fn append(&mut self, whole: &mut Function, instrs: Vec<Instr>, small: &mut HashSet<u32>) {
        for mut instr in instrs {
            match &mut instr {
                Instr::Local(memory, len, _) if *len <= MOST_ELEMENTS => _ = small.insert(memory.id),
                Instr::Call { results, subroutine, arguments, memories } => {
                    let callee = &self.source[*subroutine];
                    let takes_small = memories.iter().any(|memory| small.contains(&memory.id));
                    if takes_small && !callee.is_rare && whole.instrs.len() < MOST_INLINED {
                        let body = written_out(callee, whole.variables, arguments, memories, results);
                        whole.variables += callee.variables;
                        self.append(whole, body, small);
                        continue;
                    }
                    if !self.positions.contains_key(subroutine) {
                        let promoted = self.function(callee);
                        self.positions.insert(*subroutine, self.subroutines.len());
                        self.subroutines.push(promoted);
                    }
                    *subroutine = self.positions[subroutine];
                }
                _ => {}
            }
            whole.instrs.push(instr);
        }
    }
}

/// The code of a call, whose own variables have numbers from `first` on.
fn written_out(callee: &Function, first: u32, arguments: &[Var], memories: &[Memory], results: &[Var]) -> Vec<Instr> {
    let moved = |var: &Var| Var { id: first + var.id, ..*var };
    let mut body = callee.instrs.clone();
    for instr in &mut body {
        instr.mentions(|mention| match mention {
            Mention::Defines(var) | Mention::Reads(var) | Mention::Assigns(var) => *var = moved(var),
            Mention::Creates(memory) | Mention::Uses(memory) => {
                let given = callee.memories.iter().position(|taken| taken.id == memory.id);
                *memory = given.map_or(Memory { id: first + memory.id, ..*memory }, |at| memories[at]);
            }
        });
    }
    let inputs = callee.inputs.iter().zip(arguments).map(|(input, &given)| Instr::Let(moved(input), Expr::Copy(given)));
    let results = results.iter().zip(&callee.results).map(|(&result, own)| Instr::Let(result, Expr::Copy(moved(own))));
    inputs.chain(body).chain(results).collect()
}

impl Function {
    /// The value of each integer that is sure to be a constant.
    fn constants(&self) -> Vec<Option<Literal>> {
        let (mut is_assigned, mut known) = (vec![false; self.variables as usize], vec![None; self.variables as usize]);
        for instr in &self.instrs {
            if let Instr::Assign(target, _) = instr {
                is_assigned[target.id as usize] = true;
            }
        }
        for instr in &self.instrs {
            let Instr::Let(var, expr) = instr else { continue };
            let value = |var: &Var| -> Option<Literal> { known[var.id as usize] };
            known[var.id as usize] = match expr {
                _ if is_assigned[var.id as usize] || !var.dtype.is_integer() => None,
                Expr::Constant(constant) => Some(*constant),
                Expr::Copy(a) | Expr::Cast(a) => value(a).map(|a| a.cast(var.dtype)),
                Expr::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul), a, b) if var.dtype == DType::U64 => {
                    value(a).zip(value(b)).map(|(a, b)| u64::binary(*op, a.get(), b.get()).into())
                }
                _ => None,
            };
        }
        known
    }

    fn promote(&mut self) {
        let known = self.constants();
        let position = |index: &[Var]| known[index[0].id as usize].map_or(u64::MAX, Literal::get);
        // The length of each array that qualifies. A store to one of 16-bit floats would have to round.
        let mut lens = HashMap::new();
        for instr in &self.instrs {
            match instr {
                Instr::Local(memory, len, _) if *len <= MOST_ELEMENTS && memory.dtype == memory.dtype.compute() => {
                    lens.insert(memory.id, *len);
                }
                Instr::Let(_, Expr::Load(memory, index)) | Instr::Store(memory, index, _)
                    if lens.get(&memory.id).is_some_and(|&len| position(index) >= u64::from(len)) =>
                {
                    lens.remove(&memory.id);
                }
                Instr::Call { memories, .. } => memories.iter().for_each(|memory| _ = lens.remove(&memory.id)),
                _ => {}
            }
        }
        let mut firsts = HashMap::<u32, u32>::new();
        for instr in std::mem::take(&mut self.instrs) {
            let element = |memory: &Memory, index: &[Var]| Var {
                id: firsts[&memory.id] + position(index) as u32,
                dtype: memory.dtype,
            };
            let promoted = match instr {
                Instr::Local(memory, len, fill) if lens.contains_key(&memory.id) => {
                    let ids = self.variables..self.variables + len;
                    firsts.insert(memory.id, ids.start);
                    self.variables = ids.end;
                    self.instrs.extend(ids.map(|id| Instr::Let(Var { id, ..fill }, Expr::Copy(fill))));
                    continue;
                }
                Instr::Let(var, Expr::Load(memory, index)) if lens.contains_key(&memory.id) => {
                    Instr::Let(var, Expr::Copy(element(&memory, &index)))
                }
                Instr::Let(var, Expr::Len(memory, _)) if lens.contains_key(&memory.id) => {
                    Instr::Let(var, Expr::Constant(u64::from(lens[&memory.id]).into()))
                }
                Instr::Store(memory, index, value) if lens.contains_key(&memory.id) => {
                    Instr::Assign(element(&memory, &index), value)
                }
                Instr::Let(var, expr) => Instr::Let(var, known[var.id as usize].map_or(expr, Expr::Constant)),
                other => other,
            };
            self.instrs.push(promoted);
        }
    }
}
