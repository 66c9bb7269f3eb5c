//! Units that are compiled at run time: fused expressions and users' kernels.
//!
//! A unit depends on the kinds of strides, and on a coarse class of a row's length, but on no size or scalar.

mod items;
mod map;
mod rows;

pub use items::ItemUnit;
pub use map::MapUnit;
use nd_core::backend::{Node, Work};
use nd_core::ir::{Instr, Program};
use nd_core::{DType, Fault};
pub use rows::{LevelShape, RowUnit, Stride};

use crate::emit::{Emitter, emit};

/// Beyond this many instructions in all copies of an expression, its long formulas are called and not inlined.
const MOST_INLINED: usize = 6000;

/// A unit that is compiled at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Custom {
    /// An expression without reductions.
    Map(MapUnit),
    /// An expression with reductions.
    Rows(RowUnit),
    /// A kernel with memories or a position.
    Items(ItemUnit),
}

impl Custom {
    /// The CUDA C++ source.
    pub fn source(&self) -> String {
        match self {
            Self::Map(unit) => unit.source(),
            Self::Rows(unit) => unit.source(),
            Self::Items(unit) => unit.source(),
        }
    }

    /// The most threads in a block.
    pub fn block(&self) -> usize {
        match self {
            Self::Map(unit) => unit.block,
            Self::Rows(_) => crate::BLOCK,
            Self::Items(unit) => unit.block,
        }
    }
}

/// `memory.cuh`, and what it needs.
const MEMORY: &str = concat!(
    include_str!("../../templates/array.cuh"),
    include_str!("../../templates/shared_add.cuh"),
    include_str!("../../templates/atomics.cuh"),
    include_str!("../../templates/memory.cuh")
);
pub(crate) const INDEX_FAULT: (&str, usize) = ("INDEX_OUT_OF_RANGE", 1 << Fault::IndexOutOfRange as u8);

/// The bits of a value of `from` as one of `to`, which has their size or is what they round to.
fn reinterpreted(value: String, from: DType, to: DType) -> String {
    if from == to.compute() { value } else { format!("{to}_t::value({from}_t::bits({value}))") }
}

/// How many scalars an expression has.
fn scalars(nodes: &[Node]) -> usize {
    let end = |node: &Node| if let Work::Scalar(at) | Work::Reduce(_, at) = node.work { at + 1 } else { 0 };
    nodes.iter().map(end).max().unwrap_or(0)
}

fn uses_memory(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| matches!(node.work, Work::Call(_)))
}

/// A program's instructions with those of all its calls, except the rare ones.
fn inlined_size(program: &Program) -> usize {
    let mut sizes = Vec::new();
    for function in program.functions() {
        let size = |instr: &Instr| if let Instr::Call { subroutine, .. } = instr { sizes[*subroutine] } else { 1 };
        let size = function.instrs.iter().map(size).sum::<usize>().min(MOST_INLINED + 1);
        sizes.push(if function.is_rare { 1 } else { size });
    }
    sizes[program.subroutines.len()]
}

impl Emitter {
    /// One for an expression of which there will be that many copies. It declares `Uniforms`, with that many words
    /// after the scalars.
    fn for_expression(nodes: &[Node], copies: usize, words: usize) -> Self {
        let size = |node: &Node| match &node.work {
            Work::Map(kernel) if !kernel.is_light() => 64,
            Work::Call(kernel) => inlined_size(kernel.program()),
            _ => 1,
        };
        let mut code = Self::default();
        (code.raises, code.is_large) = (true, nodes.iter().map(size).sum::<usize>() * copies > MOST_INLINED);
        code.uniforms(scalars(nodes) + words);
        code
    }

    /// The address of the fault flags, and the bits of the scalars.
    fn uniforms(&mut self, scalars: usize) {
        emit!(
            self,
            "struct Uniforms {{ u64 flags{}; }};",
            if scalars > 0 { format!(", scalar[{scalars}]") } else { String::new() }
        );
    }

    /// The statement that computes an elementwise node. `uniforms` and `faults` are in scope.
    fn statement(&mut self, nodes: &[Node], at: usize, value: impl Fn(usize) -> String) -> String {
        let Node { work, arguments, dtype, .. } = &nodes[at];
        let mut call = |program: &Program, raises: bool| {
            self.raises = raises;
            let argument =
                |(&at, taken): (&usize, &nd_core::ir::Var)| reinterpreted(value(at), nodes[at].dtype, taken.dtype);
            self.define(program).call(arguments.iter().zip(&program.main.inputs).map(argument))
        };
        let result = match work {
            Work::Scalar(scalar) => format!("{dtype}_t::value(uniforms.scalar[{scalar}])"),
            Work::Map(kernel) => {
                let given = kernel.outputs().iter().next().expect("a formula has an output");
                reinterpreted(call(&kernel.trace(), kernel.can_fault()) + ".v0", given, *dtype)
            }
            Work::Call(kernel) => return format!("const auto call{at} = {};\n", call(kernel.program(), true)),
            Work::Result(result) => format!("call{}.v{result}", arguments[0]),
            Work::Load(_) | Work::Store(_) | Work::Reduce(..) => unreachable!("the loop does those"),
        };
        format!("{} = {result};\n", value(at))
    }
}
