//! A user's kernel with a thread for each item.

use nd_core::Kernel;
use nd_core::backend::{ItemInput, ItemLaunch};

use super::{INDEX_FAULT, MEMORY};
use crate::emit::{Emitter, emit, list, memory_type};

/// Where a kernel's scalar input comes from, with the number of its operand or scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Input {
    Element(usize),
    Scalar(usize),
    Position(usize),
}

/// Its arguments are `Uniforms`, each operand's start, the address of the scratch, the length and the stride of each
/// axis of each memory, and `Loops`. Strides of memories are in elements.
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
        let (mut fields, mut body) = (String::new(), String::new());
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
            arguments.push(format!(
                "{}{{{start}, {{{lens}}}, {{{}}}}}",
                memory_type(memory),
                list((0..rank).map(stride))
            ));
        }
        emit!(body, "const auto results = {};", callee.call(arguments));
        for (at, dtype) in program.output_dtypes.iter().enumerate() {
            emit!(body, "store<{dtype}_t>({}, results.v{at});", place(at));
        }
        emit!(
            code,
            "struct Args {{\nUniforms uniforms;\ni64 start[OFFSETS];\n{fields}Loops<{}> items;\n}};",
            self.rank
        );
        emit!(
            code,
            "KERNEL {{\nconst u32 thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;\nu32 faults = 0;"
        );
        if self.memories.iter().any(|(operand, _)| operand.is_none()) {
            emit!(code, "ROLLED for (u32 item = thread; item < args.items.len; item += threads) {{\n{body}}}");
        } else {
            emit!(code, "const u32 item = thread;\nif (item >= args.items.len) return;\n{body}");
        }
        emit!(code, "report(args.uniforms.flags, faults);\n}}");
        let constants = [("BLOCK", self.block), ("OFFSETS", self.operands.max(1)), INDEX_FAULT];
        code.assemble(&constants, &[MEMORY, include_str!("../../templates/loops.cuh")], "")
    }
}
