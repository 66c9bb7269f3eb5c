//! Turning a stretch of recorded code into a subroutine.

use std::collections::{HashMap, HashSet};

use super::{Access, Function, Instr, Memory, Mention, Var};

/// A function, and the variables and memories of the code around it that stand for its own.
pub(super) struct Outlined {
    pub function: Function,
    pub arguments: Vec<Var>,
    pub memories: Vec<Memory>,
    /// What each of its results is assigned to.
    pub targets: Vec<Var>,
}

/// What the code uses but does not define becomes a parameter, and what it assigns of that also a result.
///
/// Numbers follow the order of first use, so that two traces of one function come out equal.
pub(super) fn outline(mut instrs: Vec<Instr>, subroutines: &[Function]) -> Outlined {
    let written = written_memories(&instrs, subroutines);
    let (mut function, mut numbers) = (Function::default(), HashMap::new());
    let (mut arguments, mut memories, mut targets) = (Vec::new(), Vec::<Memory>::new(), Vec::new());
    let mut renumber = |id: &mut u32| {
        let next = numbers.len() as u32;
        *id = *numbers.entry(*id).or_insert(next);
        *id == next
    };
    for instr in &mut instrs {
        instr.mentions(|mention| {
            let assigns = matches!(mention, Mention::Assigns(_));
            match mention {
                Mention::Defines(Var { id, .. }) | Mention::Creates(Memory { id, .. }) => _ = renumber(id),
                Mention::Reads(var) | Mention::Assigns(var) => {
                    let outer = *var;
                    if renumber(&mut var.id) {
                        arguments.push(outer);
                        function.inputs.push(*var);
                    }
                    if assigns && arguments.contains(&outer) && !targets.contains(&outer) {
                        targets.push(outer);
                        function.results.push(*var);
                    }
                }
                Mention::Uses(memory) => {
                    let outer = *memory;
                    let is_new = renumber(&mut memory.id);
                    if (is_new || memories.contains(&outer))
                        && !written.contains(&outer.id)
                        && !outer.access.is_atomic()
                    {
                        memory.access = Access::Read;
                    }
                    if is_new {
                        memories.push(outer);
                        function.memories.push(*memory);
                    }
                }
            }
        });
    }
    Outlined {
        function: Function { instrs, variables: numbers.len() as u32, ..function },
        arguments,
        memories,
        targets,
    }
}

fn written_memories(instrs: &[Instr], subroutines: &[Function]) -> HashSet<u32> {
    let mut written = HashSet::new();
    for instr in instrs {
        match instr {
            Instr::Store(memory, ..) => _ = written.insert(memory.id),
            Instr::Call { subroutine, memories, .. } => {
                let pairs = memories.iter().zip(&subroutines[*subroutine].memories);
                written.extend(pairs.filter(|(_, taken)| taken.access != Access::Read).map(|(given, _)| given.id));
            }
            _ => {}
        }
    }
    written
}
