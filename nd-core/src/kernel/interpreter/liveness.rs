//! For how long, and for which items, each variable of a function matters.

use crate::ir::{Function, Instr, Mention};

/// What is known of one variable. Time 0 is the function's start, and instruction `i` runs at time `i + 1`.
#[derive(Clone, Copy, Default)]
pub(super) struct Life {
    defined: usize,
    first_use: Option<usize>,
    /// The last time that it is needed, which is the end of any loop that uses it and does not define it.
    pub until: usize,
    /// The depth of a region that holds all its uses and is entered once for each definition. Items that are not
    /// in that region will never read it.
    pub home: usize,
    pub is_assigned: bool,
    /// The first of the function's results that it is.
    pub result: Option<usize>,
}

/// The life of each variable, in the order of definition.
pub(super) fn lives(function: &Function) -> Vec<Life> {
    let mut walk = Walk { newest: vec![0; function.variables as usize], ..Walk::default() };
    let ends = ends(&function.instrs);
    function.inputs.iter().for_each(|input| walk.define(input.id));
    for (at, instr) in function.instrs.iter().enumerate() {
        walk.now = at + 1;
        instr.clone().mentions(|mention| match mention {
            Mention::Defines(var) => walk.define(var.id),
            Mention::Reads(var) => _ = walk.mention(var.id),
            Mention::Assigns(var) => walk.mention(var.id).is_assigned = true,
            Mention::Creates(_) | Mention::Uses(_) => {}
        });
        if matches!(instr, Instr::Else | Instr::End) {
            walk.open.pop();
            walk.loops.pop_if(|innermost| innermost.end == walk.now);
        }
        if matches!(instr, Instr::If(_) | Instr::Else | Instr::Block | Instr::Loop) {
            walk.open.push(walk.now);
        }
        if *instr == Instr::Loop {
            walk.loops.push(OpenLoop { start: walk.now, end: ends[at] + 1, depth: walk.open.len() });
        }
    }
    walk.now += 1;
    for (at, result) in function.results.iter().enumerate() {
        walk.mention(result.id).result.get_or_insert(at);
    }
    walk.lives
}

/// For each `If`, `Block` and `Loop`, the position of its `End`.
fn ends(instrs: &[Instr]) -> Vec<usize> {
    let (mut ends, mut open) = (vec![0; instrs.len()], Vec::new());
    for (at, instr) in instrs.iter().enumerate() {
        match instr {
            Instr::If(_) | Instr::Block | Instr::Loop => open.push(at),
            Instr::End => ends[open.pop().expect("a region is open")] = at,
            _ => {}
        }
    }
    ends
}

struct OpenLoop {
    start: usize,
    end: usize,
    depth: usize,
}

#[derive(Default)]
struct Walk {
    now: usize,
    lives: Vec<Life>,
    /// The life that each variable's number now stands for.
    newest: Vec<usize>,
    /// When each open region began.
    open: Vec<usize>,
    loops: Vec<OpenLoop>,
}

impl Walk {
    fn define(&mut self, id: u32) {
        self.newest[id as usize] = self.lives.len();
        self.lives.push(Life { defined: self.now, until: self.now, ..Life::default() });
    }

    fn mention(&mut self, id: u32) -> &mut Life {
        let life = &mut self.lives[self.newest[id as usize]];
        let first_use = *life.first_use.get_or_insert(self.now);
        life.home = self.open.partition_point(|&start| start < first_use);
        life.until = life.until.max(self.now);
        if let Some(outermost) = self.loops.get(self.loops.partition_point(|open| open.start < life.defined)) {
            life.home = life.home.min(outermost.depth);
            life.until = life.until.max(outermost.end);
        }
        life
    }
}
