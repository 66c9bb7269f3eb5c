//! Branches and loops.

use std::mem::replace;

use super::Builder;
use crate::ir::{Instr, Var};
use crate::lanes::{Compare, Unary};
use crate::{ErrorKind, Fault};

/// The ways in which a loop's body is left early.
#[derive(Debug, Default)]
pub(super) struct Exits {
    /// The positions of the inpub(super) structions that break.
    breaks: Vec<usize>,
    continues: bool,
}

/// Control flow. Each closure is called once, to build its code.
impl Builder {
    /// Runs `then` if the condition holds.
    pub fn if_then(&self, condition: Var, then: impl FnOnce()) {
        self.push(Instr::If(condition));
        then();
        self.push(Instr::End);
    }

    /// Runs `then` if the condition holds, else `otherwise`.
    pub fn if_else(&self, condition: Var, then: impl FnOnce(), otherwise: impl FnOnce()) {
        self.if_then(condition, || {
            then();
            self.push(Instr::Else);
            otherwise();
        });
    }

    /// Runs `body` for as long as `condition`, which is worked out before each round, holds.
    pub fn while_loop(&self, condition: impl FnOnce() -> Var, body: impl FnOnce()) {
        self.repeat(condition, body, || ());
    }

    /// Runs `body` for each integer from `start` up to but without `end`, as those are before the first round.
    pub fn for_range(&self, start: Var, end: Var, body: impl FnOnce(Var)) {
        if !start.dtype.is_integer() {
            self.refuse(ErrorKind::Argument, format!("`for_range` counts in {}: use an integer", start.dtype));
        }
        let (counter, end, one) = (self.variable(start), self.variable(end), self.constant_as(1, start.dtype));
        self.repeat(
            || self.compare(Compare::Lt, counter, end),
            || body(self.variable(counter)),
            || self.assign(counter, self.add(counter, one)),
        );
    }

    /// Leaves the innermost loop.
    pub fn break_loop(&self) {
        self.exit("break_loop", |exits, position| exits.breaks.push(position));
    }

    /// Goes on to the next round of the innermost loop.
    pub fn continue_loop(&self) {
        self.exit("continue_loop", |exits, _| exits.continues = true);
    }

    /// Makes the launch fail if the condition holds.
    pub fn raise(&self, condition: Var, fault: Fault) {
        self.push(Instr::Raise(condition, fault));
    }

    fn repeat(&self, condition: impl FnOnce() -> Var, body: impl FnOnce(), step: impl FnOnce()) {
        let outer = self.0.borrow_mut().exits.take();
        self.push(Instr::Loop);
        self.if_then(self.unary(Unary::Not, condition()), || self.push(Instr::Leave(0)));
        let start = self.0.borrow().function.instrs.len();
        self.0.borrow_mut().exits = Some(Exits::default());
        body();
        let exits = replace(&mut self.0.borrow_mut().exits, outer).unwrap_or_default();
        if exits.continues {
            // Only a body that continues pays for a block to leave, and its breaks then leave that too.
            let instrs = &mut self.0.borrow_mut().function.instrs;
            for position in exits.breaks {
                // The code is gone if `finish` was called inside the loop.
                if let Some(Instr::Leave(depth)) = instrs.get_mut(position) {
                    *depth = 1;
                }
            }
            instrs.insert(start.min(instrs.len()), Instr::Block);
            instrs.push(Instr::End);
        }
        step();
        self.push(Instr::End);
    }

    fn exit(&self, name: &str, note: impl FnOnce(&mut Exits, usize)) {
        let position = self.0.borrow().function.instrs.len();
        let noted = self.0.borrow_mut().exits.as_mut().map(|exits| note(exits, position));
        match noted {
            Some(()) => self.push(Instr::Leave(0)),
            None => self.refuse(ErrorKind::Argument, format!("`{name}` is outside the body of a loop: move it inside")),
        }
    }
}
