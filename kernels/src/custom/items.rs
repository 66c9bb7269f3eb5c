//! A user's kernel with a thread for each item.

use nd_core::backend::{ItemInput, ItemLaunch};
use nd_core::ir::{Access, Memory};
use nd_core::{Kernel, Literal};

use super::{INDEX_FAULT, MEMORY};
use crate::emit::{Emitter, emit, list, memory_type};

/// Where a kernel's scalar input comes from, with the number of its operand or scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Input {
    Element(usize),
    Scalar(usize),
    Position(usize),
}

/// The atomic update that changes nothing.
fn neutral(memory: &Memory) -> Option<Literal> {
    let value = match memory.access {
        Access::Add => -0.0,
        Access::Min => f64::INFINITY,
        Access::Max => f64::NEG_INFINITY,
        Access::Read | Access::Write => return None,
    };
    Some(Literal::from(value).cast(memory.dtype))
}

/// Its arguments are `Uniforms`, each operand's start, the threads of the grid, the memories, and `Loops`.
///
/// A memory has the length and the stride of each axis, in elements. Then scratch has its address and its elements, and
/// any other that is atomic has a `Tally`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ItemUnit {
    kernel: Kernel,
    inputs: Vec<Input>,
    /// Each memory's operand unless it is scratch, and whether its last axis has a stride of 1.
    memories: Vec<(Option<usize>, bool)>,
    operands: usize,
    rank: usize,
    pub(super) block: usize,
}

impl ItemUnit {
    /// The 64-bit words of shared memory for all tallies of a block.
    pub const TALLY_WORDS: usize = 2048;

    /// The unit of a launch, in blocks of at most that many threads.
    pub fn new(launch: &ItemLaunch, block: usize) -> Self {
        let mut scalars = 0..;
        let input = |input: &ItemInput| match *input {
            ItemInput::Element(operand) => Input::Element(operand),
            ItemInput::Scalar(_) => Input::Scalar(scalars.next().unwrap_or(0)),
            ItemInput::Position(operand) => Input::Position(operand),
        };
        let memories = launch.memories.iter().map(|memory| {
            (memory.operand, memory.operand.is_some() && memory.axes.last().is_some_and(|axis| axis.1 == 1))
        });
        let (inputs, operands, rank) =
            (launch.inputs.iter().map(input).collect(), launch.operands.len(), launch.axes.len());
        Self { kernel: launch.kernel.clone(), inputs, memories: memories.collect(), operands, rank, block }
    }

    /// The unit for arrays of one axis as all inputs, and contiguous memories.
    pub fn typical(kernel: &Kernel) -> Self {
        let (program, mut operands) = (kernel.program(), kernel.program().output_dtypes.len()..);
        let inputs = operands.by_ref().take(program.input_dtypes.len()).map(Input::Element).collect();
        let memories =
            operands.by_ref().take(program.main.memories.len()).map(|operand| (Some(operand), true)).collect();
        Self { kernel: kernel.clone(), inputs, memories, operands: operands.start, rank: 1, block: crate::BLOCK }
    }

    pub(super) fn source(&self) -> String {
        let (program, mut code) = (self.kernel.program(), Emitter::default());
        code.raises = true;
        code.uniforms(self.inputs.iter().filter(|input| matches!(input, Input::Scalar(_))).count());
        let callee = code.define(program);
        let place = |operand: usize| format!("args.start[{operand}] + args.items.offset({operand}, item, 0)");
        let mut arguments: Vec<String> = (self.inputs.iter().zip(&program.input_dtypes))
            .map(|(input, dtype)| match *input {
                Input::Element(operand) => format!("load<{dtype}_t>({})", place(operand)),
                Input::Scalar(scalar) => format!("{}_t::value(args.uniforms.scalar[{scalar}])", dtype.compute()),
                Input::Position(operand) => place(operand),
            })
            .collect();
        let [mut fields, mut before, mut body, mut after] = [const { String::new() }; 4];
        for (at, (memory, &(operand, is_contiguous))) in program.main.memories.iter().zip(&self.memories).enumerate() {
            let (rank, bits) = (usize::from(memory.rank), memory.dtype.bits());
            emit!(fields, "struct {{ u64 len; i64 stride; }} axes{at}[{rank}];");
            let start = match operand {
                Some(operand) => format!("array<{bits}>({})", place(operand)),
                // The threads' elements lie side by side.
                None => {
                    emit!(fields, "u64 scratch{at}, elements{at};");
                    emit!(
                        body,
                        "for (u64 at = 0; at < args.elements{at}; at++) array<{bits}>(args.scratch{at})[at * threads + thread] = 0;"
                    );
                    format!("array<{bits}>(args.scratch{at}) + thread")
                }
            };
            let stride = |axis: usize| {
                if is_contiguous && axis + 1 == rank { "1".into() } else { format!("args.axes{at}[{axis}].stride") }
            };
            let lens = list((0..rank).map(|axis| format!("args.axes{at}[{axis}].len")));
            let mut parts = vec![start, format!("{{{lens}}}"), format!("{{{}}}", list((0..rank).map(stride)))];
            if let (Some(operand), Some(neutral)) = (operand, neutral(memory)) {
                let (Memory { dtype, access, .. }, neutral) = (memory, format!("({bits}){:#x}", neutral.bits()));
                let array = format!("array<{bits}>(args.start[{operand}])");
                emit!(fields, "Tally tally{at};");
                emit!(before, "{bits}* const tally{at} = args.tally{at}.begin(tallies, {neutral});");
                emit!(after, "args.tally{at}.end<{dtype}_t, {access:?}>(tally{at}, {neutral}, {array});");
                parts.push(format!("tally{at}"));
            }
            arguments.push(format!("{}{{{}}}", memory_type(memory), list(parts)));
        }
        emit!(body, "const auto results = {};", callee.call(arguments));
        for (at, dtype) in program.output_dtypes.iter().enumerate() {
            emit!(body, "store<{dtype}_t>({}, results.v{at});", place(at));
        }
        emit!(code, "struct Args {{\nUniforms uniforms;\ni64 start[OFFSETS];\nu64 threads;");
        emit!(code, "{fields}Loops<{}> items;\n}};", self.rank);
        // A member of a group has fewer threads than the grid.
        emit!(code, "KERNEL {{\nconst u32 thread = blockIdx.x * blockDim.x + threadIdx.x, threads = args.threads;");
        emit!(code, "u32 faults = 0;");
        let each_item = format!("ROLLED for (u32 item = thread; item < args.items.len; item += threads) {{\n{body}}}");
        if !before.is_empty() {
            emit!(code, "__shared__ u64 tallies[{}];", Self::TALLY_WORDS);
            emit!(code, "{before}__syncthreads();\n{each_item}\n__syncthreads();\n{after}");
        } else if self.memories.iter().any(|(operand, _)| operand.is_none()) {
            emit!(code, "{each_item}");
        } else {
            emit!(code, "const u32 item = thread;\nif (item >= args.items.len) return;\n{body}");
        }
        emit!(code, "report(args.uniforms.flags, faults);\n}}");
        let constants = [("BLOCK", self.block), ("OFFSETS", self.operands.max(1)), INDEX_FAULT];
        code.assemble(&constants, &[MEMORY, include_str!("../../templates/loops.cuh")], "")
    }
}
