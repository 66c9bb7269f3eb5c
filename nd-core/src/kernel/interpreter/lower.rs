//! Turning a program into steps.
//!
//! No function is recursive, so each has one frame at a fixed place: after the frames of all that it calls.

use super::liveness::{Life, lives};
use super::masks::BUFFERS_PER_LEVEL;
use super::slots::Slots;
use super::step::{Code, Slot, SlotList, Step, View, strip_len};
use super::{access, primitives};
use crate::Literal;
use crate::ir::{Expr, Function, Instr, Memory, Program, Var};

pub(super) fn lower(program: &Program) -> Code {
    let mut shared = Shared::default();
    for subroutine in &program.subroutines {
        let lowered = Lowering::new(&mut shared, subroutine).subroutine(subroutine);
        shared.subroutines.push(lowered);
    }
    let Lowered { start, inputs, results: outputs, memories, needs } =
        Lowering::new(&mut shared, &program.main).entry_point(&program.main);
    let constants = std::mem::take(&mut shared.slots.constants);
    let (rooms, rooms_end) = shared.slots.finish();
    let locals_offset = rooms_end.next_multiple_of(size_of::<u64>());
    let masks_offset = locals_offset + needs.locals;
    // `Raise` borrows the buffers of one more level.
    let item_bytes = masks_offset + (needs.depth + 1) * BUFFERS_PER_LEVEL;
    Code {
        steps: shared.steps,
        start,
        rooms,
        constants,
        inputs,
        outputs,
        memories,
        view_count: shared.view_count as usize,
        locals_offset,
        masks_offset,
        item_bytes,
        strip: strip_len(item_bytes),
    }
}

/// What all functions add to.
#[derive(Default)]
struct Shared {
    steps: Vec<Step>,
    slots: Slots,
    view_count: View,
    subroutines: Vec<Lowered>,
}

/// What a function needs together with all that it calls.
#[derive(Clone, Copy, Default)]
struct Needs {
    frames: usize,
    locals: usize,
    /// The most regions that are open at once.
    depth: usize,
}

/// How to call a function.
#[derive(Clone)]
struct Lowered {
    start: usize,
    inputs: Vec<Slot>,
    results: Vec<Slot>,
    memories: Vec<View>,
    needs: Needs,
}

struct OpenRegion {
    /// The step that opened it.
    opener: usize,
    is_loop: bool,
    /// Where the locals ended when it was opened.
    locals_top: usize,
}

/// The lowering of one function.
struct Lowering<'a> {
    shared: &'a mut Shared,
    start: usize,
    needs: Needs,
    /// As [`Life`] counts it.
    now: usize,
    /// Those of the variables that are yet to be defined.
    lives: std::vec::IntoIter<Life>,
    /// The slot and life of each variable, and the view of each memory, by their numbers.
    variables: Vec<(Slot, Life)>,
    views: Vec<View>,
    /// The slots to release at each time.
    expiring: Vec<SlotList>,
    /// The entry point's outputs.
    outputs: Vec<Slot>,
    open: Vec<OpenRegion>,
    /// The depths of the open blocks and loops.
    exits: Vec<usize>,
    locals_top: usize,
}

impl<'a> Lowering<'a> {
    fn new(shared: &'a mut Shared, function: &Function) -> Self {
        let mut needs = Needs::default();
        for instr in &function.instrs {
            if let Instr::Call { subroutine, .. } = instr {
                let callee = shared.subroutines[*subroutine].needs;
                (needs.frames, needs.locals) = (needs.frames.max(callee.frames), needs.locals.max(callee.locals));
            }
        }
        shared.slots.start_frame(needs.frames);
        Self {
            start: shared.steps.len(),
            shared,
            needs,
            now: 0,
            lives: lives(function).into_iter(),
            variables: vec![Default::default(); function.variables as usize],
            views: vec![0; function.variables as usize],
            expiring: vec![SlotList::new(); function.instrs.len() + 2],
            outputs: Vec::new(),
            open: Vec::new(),
            exits: Vec::new(),
            locals_top: needs.locals,
        }
    }

    fn subroutine(mut self, function: &Function) -> Lowered {
        let inputs = function.inputs.iter().map(|input| self.define(input)).collect();
        let memories = self.body(function);
        let results = self.slots(&function.results).into_vec();
        self.finish(inputs, results, memories)
    }

    fn entry_point(mut self, function: &Function) -> Lowered {
        let inputs: Vec<Slot> = function.inputs.iter().map(|input| self.shared.slots.input(input.dtype)).collect();
        self.outputs = function.results.iter().map(|result| self.shared.slots.output(result.dtype)).collect();
        for (input, &slot) in function.inputs.iter().zip(&inputs) {
            self.define_as_copy(input, slot, false);
        }
        let memories = self.body(function);
        let outputs = std::mem::take(&mut self.outputs);
        for (result, &output) in function.results.iter().zip(&outputs) {
            self.copy(output, self.slot(result));
        }
        self.finish(inputs, outputs, memories)
    }

    /// Gives the views of the function's memories.
    fn body(&mut self, function: &Function) -> Vec<View> {
        let memories = function.memories.iter().map(|memory| self.create(memory)).collect();
        for instr in &function.instrs {
            for slot in std::mem::take(&mut self.expiring[self.now]) {
                self.shared.slots.release(slot);
            }
            self.now += 1;
            self.instr(instr);
        }
        memories
    }

    fn finish(mut self, inputs: Vec<Slot>, results: Vec<Slot>, memories: Vec<View>) -> Lowered {
        self.push(Step::Return);
        let needs = Needs { frames: self.shared.slots.top, ..self.needs };
        Lowered { start: self.start, inputs, results, memories, needs }
    }

    fn instr(&mut self, instr: &Instr) {
        match instr {
            Instr::Let(var, expr) => self.expr(var, expr),
            Instr::Assign(target, value) if target == value => {}
            Instr::Assign(target, value) => {
                let (to, life) = self.variables[target.id as usize];
                let up = (self.open.len() - life.home) as u32;
                self.push(Step::Move { to, from: self.slot(value), up, takes: self.is_spent(value) });
            }
            Instr::If(condition) => {
                self.open(Step::If { condition: self.slot(condition), closer: 0, has_else: false }, false);
            }
            Instr::Else => {
                self.close(true);
                self.open(Step::Else { closer: 0 }, false);
            }
            Instr::Block | Instr::Loop => {
                self.open(Step::Enter { closer: 0 }, *instr == Instr::Loop);
                self.exits.push(self.open.len());
            }
            Instr::End => {
                self.exits.pop_if(|depth| *depth == self.open.len());
                let region = self.close(false);
                self.push(if region.is_loop { Step::Repeat { start: region.opener + 1 } } else { Step::End });
            }
            Instr::Leave(outwards) => {
                let depth = self.exits[self.exits.len() - 1 - *outwards as usize];
                self.push(Step::Leave { up: (self.open.len() - depth) as u32 });
            }
            Instr::Call { results, subroutine, arguments, memories } => {
                self.call(&self.shared.subroutines[*subroutine].clone(), arguments, memories, results);
            }
            Instr::Raise(condition, fault) => self.push(Step::Raise { condition: self.slot(condition), fault: *fault }),
            Instr::Local(memory, len, fill) => {
                let (view, size, offset) = (self.create(memory), memory.dtype.size(), self.locals_top);
                self.locals_top += (*len as usize * size).next_multiple_of(size_of::<u64>());
                self.needs.locals = self.needs.locals.max(self.locals_top);
                let (store, fill) = (access::storer(memory), self.slot(fill));
                self.push(Step::Local { store, fill, view, offset, len: *len, size: size as u8 });
            }
            Instr::Table(memory, elements) => {
                let (view, words) = (self.create(memory), access::pack(memory.dtype, elements));
                self.push(Step::Table { view, words, len: elements.len(), size: memory.dtype.size() as u8 });
            }
            Instr::Store(memory, index, value) => {
                let (from, view, index) = (self.slot(value), self.view(memory), self.slots(index));
                self.push(Step::Store { store: access::storer(memory), access: memory.access, from, view, index });
            }
        }
    }

    fn expr(&mut self, var: &Var, expr: &Expr) {
        let step = match expr {
            Expr::Constant(constant) => match self.shared.slots.constant(*constant) {
                Some(slot) => return self.define_as_copy(var, slot, false),
                None => Step::Set { to: self.define(var), bits: constant.bits() },
            },
            Expr::Lookup(table, index) => {
                let table = table.iter().copied().map(Literal::bits).collect();
                Step::Lookup { index: self.slot(index), table, to: self.define(var) }
            }
            Expr::Load(memory, index) => {
                let (view, index) = (self.view(memory), self.slots(index));
                Step::Load { load: access::loader(memory), view, index, to: self.define(var) }
            }
            Expr::Len(memory, axis) => Step::Len { view: self.view(memory), axis: *axis, to: self.define(var) },
            _ => {
                let (kernel, inputs) = primitives::kernel(var.dtype, expr);
                let mut operands = self.slots(&inputs);
                if kernel.copies() {
                    let may_change = self.variables[inputs[0].id as usize].1.is_assigned;
                    return self.define_as_copy(var, operands[0], may_change);
                }
                operands.insert(0, self.define(var));
                Step::Apply { kernel, operands }
            }
        };
        self.push(step);
    }

    fn call(&mut self, callee: &Lowered, arguments: &[Var], memories: &[Memory], results: &[Var]) {
        self.needs.depth = self.needs.depth.max(self.open.len() + callee.needs.depth);
        for (argument, &to) in arguments.iter().zip(&callee.inputs) {
            self.copy(to, self.slot(argument));
        }
        for (memory, &to) in memories.iter().zip(&callee.memories) {
            self.push(Step::Bind { to, from: self.view(memory) });
        }
        self.push(Step::Call { start: callee.start });
        for (result, &from) in results.iter().zip(&callee.results) {
            let to = self.define(result);
            self.copy(to, from);
        }
    }

    fn open(&mut self, step: Step, is_loop: bool) {
        self.open.push(OpenRegion { opener: self.shared.steps.len(), is_loop, locals_top: self.locals_top });
        self.needs.depth = self.needs.depth.max(self.open.len());
        self.push(step);
    }

    /// Makes the next step the closer of the innermost region.
    fn close(&mut self, is_else: bool) -> OpenRegion {
        let (region, next) = (self.open.pop().expect("a region is open"), self.shared.steps.len());
        match &mut self.shared.steps[region.opener] {
            Step::If { closer, has_else, .. } => (*closer, *has_else) = (next, is_else),
            Step::Else { closer } | Step::Enter { closer } => *closer = next,
            _ => unreachable!("no other step opens a region"),
        }
        self.locals_top = region.locals_top;
        region
    }

    /// Gives the next variable a slot to be written to. The operands still have theirs, so it is none of those.
    fn define(&mut self, var: &Var) -> Slot {
        let life = self.lives.next().expect("each definition has a life");
        // An assignment may trade its target's room away, which an output cannot.
        let output = life.result.filter(|_| !life.is_assigned).and_then(|at| self.outputs.get(at).copied());
        let slot = output.unwrap_or_else(|| self.shared.slots.take(var.dtype));
        self.bind(var, slot, life);
        slot
    }

    /// Gives the next variable the value in a slot: that very slot, if neither will change.
    fn define_as_copy(&mut self, var: &Var, from: Slot, may_change: bool) {
        if let Some(life) = self.lives.as_slice().first().copied().filter(|life| !life.is_assigned && !may_change) {
            self.lives.next();
            self.shared.slots.share(from);
            self.bind(var, from, life);
        } else {
            let to = self.define(var);
            self.copy(to, from);
        }
    }

    fn bind(&mut self, var: &Var, slot: Slot, life: Life) {
        self.variables[var.id as usize] = (slot, life);
        self.expiring[life.until].push(slot);
    }

    /// Whether nothing needs the variable's slot after this instruction.
    fn is_spent(&self, var: &Var) -> bool {
        let (slot, life) = self.variables[var.id as usize];
        life.until == self.now && self.shared.slots.is_unshared(slot)
    }

    fn create(&mut self, memory: &Memory) -> View {
        self.views[memory.id as usize] = self.shared.view_count;
        self.shared.view_count += 1;
        self.view(memory)
    }

    fn copy(&mut self, to: Slot, from: Slot) {
        if to != from {
            self.push(Step::Move { to, from, up: 0, takes: false });
        }
    }

    fn push(&mut self, step: Step) {
        self.shared.steps.push(step);
    }

    fn slot(&self, var: &Var) -> Slot {
        self.variables[var.id as usize].0
    }

    fn slots(&self, vars: &[Var]) -> SlotList {
        vars.iter().map(|var| self.slot(var)).collect()
    }

    fn view(&self, memory: &Memory) -> View {
        self.views[memory.id as usize]
    }
}
