//! An expression as the functor of an elementwise template.

use nd_core::DType;
use nd_core::backend::{Node, Work};

use super::{INDEX_FAULT, MEMORY, reinterpreted, scalars, uses_memory};
use crate::emit::{Emitter, emit};
use crate::unit::{map_template, pack_width};

/// An expression of one level.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MapUnit {
    /// The expression.
    pub nodes: Vec<Node>,
    /// Those of its operands, without the shared ones.
    pub dtypes: Vec<DType>,
    /// Those of the shared ones.
    pub shared_dtypes: Vec<DType>,
    /// How many of those are outputs.
    pub outputs: usize,
    /// Whether it is in `map_dense.cuh`, and not in `map_strided.cuh`.
    pub is_dense: bool,
    /// A bit for each operand that is one element for all. The loop does not have those: their addresses follow the
    /// scalars.
    pub shared: u64,
    /// Whether its inputs are neighbouring rows of an array.
    pub is_stencil: bool,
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
            (false, ..=8) if self.is_stencil => 8,
            (false, ..=8) => 4,
            (false, _) => 2,
        }
    }

    pub(super) fn source(&self) -> String {
        let Self { nodes, dtypes, outputs, .. } = self;
        let mut code = Emitter::for_expression(
            nodes,
            self.unroll() * if self.is_dense { self.width() } else { 1 },
            self.shared_dtypes.len(),
        );
        let shared_before = |operand: usize| (self.shared & ((1 << operand) - 1)).count_ones() as usize;
        code.structure("Out", dtypes[..*outputs].iter().map(|dtype| dtype.compute()));
        code.structure("In", dtypes[*outputs..].iter().map(|dtype| dtype.compute()));
        let mut body = String::new();
        for (at, node) in nodes.iter().enumerate() {
            match node.work {
                Work::Load(operand) if self.shared >> operand & 1 == 1 => {
                    let (dtype, word) =
                        (self.shared_dtypes[shared_before(operand)], scalars(nodes) + shared_before(operand));
                    emit!(body, "const {} v{at} = load<{dtype}_t>(uniforms.scalar[{word}]);", node.dtype);
                }
                Work::Load(operand) => {
                    emit!(body, "const {} v{at} = in.v{};", node.dtype, operand - outputs - shared_before(operand))
                }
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
