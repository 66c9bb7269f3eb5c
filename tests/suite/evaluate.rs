//! The IR's meaning for one item, in the plainest code. Backends are compared with it.

use nd4rs::ir::{Access, Expr, Function, Instr, Memory, Program, Var};
use nd4rs::lanes::{Binary, Compute, Real};
use nd4rs::{DType, Element, Fault, Faults, Literal, with_dtype};

/// One item's view of a memory: its elements in C order, in the memory's dtype.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostMemory {
    pub shape: Vec<usize>,
    pub elements: Vec<Literal>,
}

/// Runs a valid program on one item. Inputs and results have their variables' types.
pub fn evaluate(program: &Program, inputs: &[Literal], memories: &mut [HostMemory]) -> (Vec<Literal>, Faults) {
    let heap = memories.iter_mut().map(std::mem::take).collect();
    let mut item = Item { program, heap, faults: Faults::NONE };
    let results = item.call(&program.main, inputs, &Vec::from_iter(0..memories.len()));
    memories.swap_with_slice(&mut item.heap);
    (results, item.faults)
}

struct Item<'a> {
    program: &'a Program,
    /// The entry point's memories, then those that the running functions have defined.
    heap: Vec<HostMemory>,
    faults: Faults,
}

struct Frame {
    values: Vec<Option<Literal>>,
    /// Where in the heap each memory is.
    places: Vec<usize>,
}

impl Frame {
    fn value(&self, var: &Var) -> Literal {
        self.values[var.id as usize].expect("a variable is defined before it is read")
    }

    fn get<T: Element>(&self, var: &Var) -> T {
        self.value(var).get()
    }

    fn all(&self, vars: &[Var]) -> Vec<Literal> {
        vars.iter().map(|var| self.value(var)).collect()
    }

    fn set(&mut self, vars: &[Var], values: &[Literal]) {
        assert_eq!(vars.len(), values.len());
        for (var, &value) in vars.iter().zip(values) {
            assert_eq!(var.dtype, value.dtype());
            self.values[var.id as usize] = Some(value);
        }
    }

    fn place(&self, memory: &Memory) -> usize {
        self.places[memory.id as usize]
    }
}

impl Item<'_> {
    fn call(&mut self, function: &Function, inputs: &[Literal], places: &[usize]) -> Vec<Literal> {
        let (count, instrs, callers_heap) = (function.variables as usize, &function.instrs, self.heap.len());
        let mut frame = Frame { values: vec![None; count], places: vec![usize::MAX; count] };
        frame.set(&function.inputs, inputs);
        assert_eq!(function.memories.len(), places.len());
        for (memory, &place) in function.memories.iter().zip(places) {
            frame.places[memory.id as usize] = place;
        }
        // Where the regions that the item is in were opened.
        let (mut open, mut at) = (Vec::new(), 0);
        while at < instrs.len() {
            match &instrs[at] {
                Instr::If(condition) if frame.get(condition) => open.push(at),
                Instr::If(_) => {
                    at = closing(instrs, at);
                    open.extend((instrs[at] == Instr::Else).then_some(at));
                }
                Instr::Else => {
                    open.pop();
                    at = closing(instrs, at);
                }
                Instr::Block | Instr::Loop => open.push(at),
                Instr::End => match *open.last().expect("a region is open") {
                    start if instrs[start] == Instr::Loop && self.faults == Faults::NONE => at = start,
                    _ => _ = open.pop(),
                },
                Instr::Leave(depth) => {
                    let mut exits = (0..open.len()).filter(|&n| matches!(instrs[open[n]], Instr::Block | Instr::Loop));
                    let left = exits.nth_back(*depth as usize).expect("there is such a region");
                    at = closing(instrs, open[left]);
                    open.truncate(left);
                }
                instr => self.step(&mut frame, instr),
            }
            at += 1;
        }
        self.heap.truncate(callers_heap);
        frame.all(&function.results)
    }

    /// Runs an instruction that does not jump.
    fn step(&mut self, frame: &mut Frame, instr: &Instr) {
        let mut create = |frame: &mut Frame, memory: &Memory, elements: Vec<Literal>| {
            frame.places[memory.id as usize] = self.heap.len();
            self.heap.push(HostMemory { shape: vec![elements.len()], elements });
        };
        match instr {
            Instr::Let(var, expr) => frame.set(&[*var], &[self.compute(frame, var.dtype, expr)]),
            Instr::Assign(target, value) => frame.set(&[*target], &[frame.value(value)]),
            Instr::Call { results, subroutine, arguments, memories } => {
                let places: Vec<usize> = memories.iter().map(|memory| frame.place(memory)).collect();
                let values = self.call(&self.program.subroutines[*subroutine], &frame.all(arguments), &places);
                frame.set(results, &values);
            }
            Instr::Raise(condition, fault) if frame.get(condition) => self.faults |= (*fault).into(),
            Instr::Raise(..) => {}
            Instr::Local(memory, len, fill) => {
                create(frame, memory, vec![frame.value(fill).cast(memory.dtype); *len as usize]);
            }
            Instr::Table(memory, elements) => create(frame, memory, elements.clone()),
            Instr::Store(memory, index, value) => {
                if let Some(element) = self.element(frame, memory, index) {
                    *element = stored(memory.access, *element, frame.value(value).cast(memory.dtype));
                }
            }
            _ => unreachable!("{instr:?} jumps"),
        }
    }

    fn compute(&mut self, frame: &Frame, dtype: DType, expr: &Expr) -> Literal {
        match expr {
            Expr::Constant(constant) => *constant,
            Expr::Copy(a) => frame.value(a),
            Expr::Unary(op, a) => with_dtype!(dtype, T => Computed::<T>::unary(*op, frame.get(a)).into()),
            Expr::Binary(op, a, b) => binary(*op, frame.value(a), frame.value(b)),
            Expr::Compare(op, a, b) => with_dtype!(a.dtype, T => op.holds::<T>(frame.get(a), frame.get(b)).into()),
            Expr::Fma(a, b, c) if dtype == DType::F32 => f32::fma(frame.get(a), frame.get(b), frame.get(c)).into(),
            Expr::Fma(a, b, c) => f64::fma(frame.get(a), frame.get(b), frame.get(c)).into(),
            Expr::Select(mask, a, b) => frame.value(if frame.get(mask) { a } else { b }),
            Expr::Cast(a) => frame.value(a).cast(dtype),
            Expr::Bitcast(a) => Literal::from_bits(dtype, frame.value(a).bits()),
            Expr::Lookup(table, index) => table[(frame.get::<u32>(index) as usize).min(table.len() - 1)],
            Expr::Op(opcode, operands) => {
                let program = opcode.kernel(operands[0].dtype).expect("the op takes the dtype").trace();
                evaluate(&program, &frame.all(operands), &mut []).0[0]
            }
            Expr::Load(memory, index) => {
                self.element(frame, memory, index).map_or(Literal::from(0), |element| *element).cast(dtype)
            }
            Expr::Len(memory, axis) => (self.heap[frame.place(memory)].shape[usize::from(*axis)] as u64).into(),
        }
    }

    /// The element at an index, or a fault.
    fn element(&mut self, frame: &Frame, memory: &Memory, index: &[Var]) -> Option<&mut Literal> {
        let HostMemory { shape, elements } = &mut self.heap[frame.place(memory)];
        assert_eq!(shape.len(), index.len());
        let mut position = 0;
        for (var, &len) in index.iter().zip(&*shape) {
            if frame.get::<u64>(var) >= len as u64 {
                self.faults |= Fault::IndexOutOfRange.into();
                return None;
            }
            position = position * len + frame.get::<u64>(var) as usize;
        }
        Some(&mut elements[position])
    }
}

type Computed<T> = <T as Element>::Compute;

fn binary(op: Binary, a: Literal, b: Literal) -> Literal {
    with_dtype!(a.dtype(), T => Computed::<T>::binary(op, a.get(), b.get()).into())
}

/// What an element becomes when `value` is stored in it.
fn stored(access: Access, old: Literal, value: Literal) -> Literal {
    let is_nan = |x: Literal| x.get::<f64>().is_nan();
    let is_lower = if old.dtype().is_float() {
        value.get::<f64>().total_cmp(&old.get()).is_lt()
    } else {
        with_dtype!(old.dtype(), T => value.get::<T>().lt(&old.get()))
    };
    match access {
        Access::Read => panic!("a store to a memory that is only read"),
        Access::Write => value,
        Access::Add => binary(Binary::Add, old, value),
        _ if is_nan(old) => old,
        _ if is_nan(value) || is_lower == (access == Access::Min) => value,
        _ => old,
    }
}

/// Where the `Else` or `End` is that closes the region opened at `start`.
fn closing(instrs: &[Instr], start: usize) -> usize {
    let mut depth = 0;
    for (at, instr) in instrs.iter().enumerate().skip(start + 1) {
        match instr {
            Instr::If(_) | Instr::Block | Instr::Loop => depth += 1,
            Instr::Else | Instr::End if depth == 0 => return at,
            Instr::End => depth -= 1,
            _ => {}
        }
    }
    panic!("a region is not closed")
}
