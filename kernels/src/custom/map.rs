//! An expression as the functor of an elementwise template.

use nd_core::DType;
use nd_core::backend::{Node, Work};

use super::{INDEX_FAULT, MEMORY, reinterpreted, uses_memory};
use crate::emit::{Emitter, emit};
use crate::unit::{map_template, pack_width};

/// An expression of one level.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MapUnit {
    /// The expression.
    pub nodes: Vec<Node>,
    /// Those of its operands.
    pub dtypes: Vec<DType>,
    /// How many of those are outputs.
    pub outputs: usize,
    /// Whether it is in `map_dense.cuh`, and not in `map_strided.cuh`.
    pub is_dense: bool,
    /// The most threads in a block.
    pub block: usize,
}

impl MapUnit {
    /// The elements in a pack of the dense loop. A long kernel gains nothing from several, and is slower to compile.
    pub fn width(&self) -> usize {
        if self.is_heavy() { 1 } else { pack_width(&self.dtypes).min(8) }
    }

    fn is_heavy(&self) -> bool {
        self.nodes
            .iter()
            .map(|node| if let Work::Call(kernel) = &node.work { kernel.work() } else { 0 })
            .fold(0, usize::saturating_add)
            > 256
    }

    /// How many packs or elements a thread works on, which is enough to keep memory busy.
    pub fn unroll(&self) -> usize {
        let long_ops = self.nodes.iter().filter(|node| matches!(node.work, Work::Map(kernel) if !kernel.is_light()));
        match (self.is_dense, self.dtypes.len() - self.outputs) {
            _ if self.is_heavy() => 1,
            (true, ..=1) if self.width() <= 4 => 2,
            // Threads that spend long on arithmetic leave too few loads in flight.
            (true, ..=4) if self.width() <= 4 && (3..=12).contains(&long_ops.count()) => 2,
            (true, _) => 1,
            (false, ..=4) => 8,
            (false, ..=8) => 4,
            (false, _) => 2,
        }
    }

    pub(super) fn source(&self) -> String {
        let Self { nodes, dtypes, outputs, .. } = self;
        let mut code = Emitter::for_expression(nodes, self.unroll() * if self.is_dense { self.width() } else { 1 });
        code.structure("Out", dtypes[..*outputs].iter().map(|dtype| dtype.compute()));
        code.structure("In", dtypes[*outputs..].iter().map(|dtype| dtype.compute()));
        let mut body = String::new();
        for (at, node) in nodes.iter().enumerate() {
            match node.work {
                Work::Load(operand) => emit!(body, "const {} v{at} = in.v{};", node.dtype, operand - outputs),
                Work::Store(operand) => {
                    let from = node.arguments[0];
                    emit!(
                        body,
                        "out.v{operand} = {};",
                        reinterpreted(format!("v{from}"), nodes[from].dtype, node.dtype)
                    );
                }
                Work::Call(_) => body += &code.statement(nodes, at, |at| format!("v{at}")),
                _ => body += &format!("const {} {}", node.dtype, code.statement(nodes, at, |at| format!("v{at}"))),
            }
        }
        emit!(code, "INLINE Out formula(const In in, const Uniforms& uniforms) {{\nu32 faults = 0;\nOut out;\n{body}");
        emit!(code, "report(uniforms.flags, faults);\nreturn out;\n}}");
        code.operands(dtypes, *outputs);
        let constants = [
            ("BLOCK", self.block),
            ("OPERANDS", dtypes.len()),
            ("WIDTH", self.width()),
            ("UNROLL", self.unroll()),
            ("HAS_CONSTANTS", 0),
            INDEX_FAULT,
        ];
        code.assemble(&constants, if uses_memory(nodes) { &[MEMORY] } else { &[] }, map_template(self.is_dense))
    }
}
