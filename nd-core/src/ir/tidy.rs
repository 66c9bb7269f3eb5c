//! Removing the copies and unused values that recording leaves behind.

use super::{Expr, Function, Instr, Memory, Mention, Program, Var};

impl Program {
    /// The same computation without needless copies and unused values. The program is valid.
    pub(crate) fn tidied(mut self) -> Self {
        for function in self.subroutines.iter_mut().chain([&mut self.main]) {
            function.forward_copies();
            function.drop_unused();
            function.renumber();
        }
        self
    }
}

impl Function {
    /// Reads the original for a copy that is never assigned, as long as the original is sure to be unchanged.
    fn forward_copies(&mut self) {
        let count = self.variables as usize;
        let mut is_assigned = vec![false; count];
        for instr in &self.instrs {
            if let Instr::Assign(target, _) = instr {
                is_assigned[target.id as usize] = true;
            }
        }
        // A copy's original, and when it was taken.
        let mut originals: Vec<Option<(Var, usize)>> = vec![None; count];
        let (mut last_assigned, mut last_loop) = (vec![0; count], 0);
        for (time, instr) in (1..).zip(&mut self.instrs) {
            instr.mentions(|mention| match mention {
                Mention::Reads(var) => {
                    if let Some((original, taken)) = originals[var.id as usize]
                        && (!is_assigned[original.id as usize]
                            || taken > last_loop.max(last_assigned[original.id as usize]))
                    {
                        *var = original;
                    }
                }
                Mention::Assigns(var) => last_assigned[var.id as usize] = time,
                _ => {}
            });
            match *instr {
                Instr::Let(copy, Expr::Copy(original)) if !is_assigned[copy.id as usize] => {
                    originals[copy.id as usize] = Some((original, time));
                }
                Instr::Loop => last_loop = time,
                _ => {}
            }
        }
    }

    fn drop_unused(&mut self) {
        let mut is_used = vec![false; self.variables as usize];
        self.results.iter().for_each(|var| is_used[var.id as usize] = true);
        self.instrs.reverse();
        self.instrs.retain_mut(|instr| {
            if matches!(instr, Instr::Let(var, expr) if !is_used[var.id as usize] && !matches!(expr, Expr::Load(..))) {
                return false;
            }
            instr.mentions(|mention| {
                if let Mention::Reads(var) | Mention::Assigns(var) = mention {
                    is_used[var.id as usize] = true;
                }
            });
            true
        });
        self.instrs.reverse();
    }

    fn renumber(&mut self) {
        let (mut numbers, mut count) = (vec![None; self.variables as usize], 0);
        let mut renumber = |id: &mut u32| {
            *id = *numbers[*id as usize].get_or_insert_with(|| {
                count += 1;
                count - 1
            });
        };
        self.inputs.iter_mut().for_each(|var| renumber(&mut var.id));
        self.memories.iter_mut().for_each(|memory| renumber(&mut memory.id));
        for instr in &mut self.instrs {
            instr.mentions(|mention| match mention {
                Mention::Defines(Var { id, .. })
                | Mention::Reads(Var { id, .. })
                | Mention::Assigns(Var { id, .. }) => renumber(id),
                Mention::Creates(Memory { id, .. }) | Mention::Uses(Memory { id, .. }) => renumber(id),
            });
        }
        self.results.iter_mut().for_each(|var| renumber(&mut var.id));
        self.variables = count;
    }
}
