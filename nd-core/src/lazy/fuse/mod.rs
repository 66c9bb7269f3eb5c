//! Turning the uncomputed part of a graph into one launch.
//!
//! Each axis of each expression is tied to a loop variable, and each variable belongs to a level. A reduction joins
//! the launch if it then runs once for each of its results. Else it has to be computed first.

mod launch;
mod levels;

pub(super) use launch::Recipe;
use smallvec::{SmallVec, smallvec};

use super::evaluate::{Entry, Root, deepest_missing};
use super::term::{Expression, Operation, Reduction, Term};
use crate::backend::{Fusion, Node, NodeList, Work};
use crate::eval::Raw;
use crate::kernel::MapKernel;
use crate::layout::Shape;
use crate::ops::convert;
use crate::{DType, Literal};

/// The most expressions in a launch, which also bounds the recursion here.
pub(super) const MOST_EXPRESSIONS: usize = 384;
/// The most reductions in a launch of which each needs the one before. A pass may compute again all that precedes it,
/// so their code and time grow as the square.
const MOST_CHAINED: u8 = 8;
/// An operand that is deeper than this is visited before the others.
const DEEP: usize = 16;
/// The variable of each axis. An axis of length 1 has none.
type Tie = SmallVec<[Option<u8>; 8]>;

/// What attempts at a launch have noted of an entry.
#[derive(Default)]
pub(super) struct Memo {
    /// The last attempt that has visited it, and the node that it then became under each tie.
    attempt: usize,
    nodes: SmallVec<[(Tie, usize); 1]>,
    /// The last attempt whose search for a row reduction has found it.
    found_in: usize,
}

/// An entry that has to be computed first.
pub(super) struct Needs(pub usize);

struct Variable {
    len: usize,
    level: usize,
}

/// An array to write.
struct Output {
    entry: usize,
    target: Option<Raw>,
    shape: Shape,
    dtype: DType,
    tie: Tie,
}

/// A launch but for its outputs.
pub(super) struct Fused {
    /// What to call it in an error.
    name: &'static str,
    nodes: Vec<Node>,
    outputs: SmallVec<[Output; 1]>,
    inputs: Vec<(Raw, Tie)>,
    pub scalars: Vec<Literal>,
    /// The address of each scalar in its term.
    pub origins: Vec<usize>,
    variables: SmallVec<[Variable; 4]>,
    levels: usize,
    block_size: Option<usize>,
}

impl Fused {
    /// The entry and the target of each output. A call has an output for each result.
    pub fn outputs(&self) -> impl Iterator<Item = (usize, Option<&Raw>)> {
        self.outputs.iter().map(|output| (output.entry, output.target.as_ref()))
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Raw> {
        self.inputs.iter().map(|(raw, _)| raw)
    }
}

pub(super) struct Fuser<'a, 'g> {
    entries: &'a mut [Entry<'g>],
    attempt: usize,
    fused: Fused,
    /// The entries that are being visited, a root first, each with the number of its visit.
    path: SmallVec<[(usize, usize); 16]>,
    visits: usize,
    visited: SmallVec<[usize; 32]>,
    /// For each node, the longest chain of reductions that leads to it.
    chained: SmallVec<[u8; 64]>,
    /// The node and the entry of each reduction of level 0.
    row_reductions: SmallVec<[(usize, usize); 2]>,
}

/// The tie of an operand that is broadcast against an expression with that tie.
fn broadcast(tie: &[Option<u8>], shape: &[usize]) -> Tie {
    tie[tie.len() - shape.len()..].iter().zip(shape).map(|(&variable, &len)| variable.filter(|_| len > 1)).collect()
}

impl<'a, 'g> Fuser<'a, 'g> {
    /// A launch for the largest root, and for those others that fit its loops.
    pub fn fuse(entries: &'a mut [Entry<'g>], attempt: usize, roots: &[Root<'_>]) -> Result<Fused, Needs> {
        let (outputs, scalars, variables, path, visited, chained, row_reductions) = Default::default();
        let (nodes, inputs) = (Vec::with_capacity(32), Vec::with_capacity(8));
        let fused = Fused {
            name: "eval",
            nodes,
            outputs,
            inputs,
            scalars,
            origins: Vec::new(),
            variables,
            levels: 1,
            block_size: None,
        };
        let mut fuser = Self { entries, attempt, fused, path, visits: 0, visited, chained, row_reductions };
        fuser.choose_outputs(roots);
        for output in 0..fuser.fused.outputs.len() {
            let (entry, tie) = (fuser.fused.outputs[output].entry, fuser.fused.outputs[output].tie.clone());
            let mut node = fuser.visit(entry, &broadcast(&tie, &fuser.entries[entry].expression.shape))?;
            let Fused { nodes, outputs, .. } = &fuser.fused;
            let dtype = outputs[output].dtype;
            if let Work::Call(_) = nodes[node].work {
                node += 1 + outputs[..output].iter().filter(|other| other.entry == entry).count();
            } else if convert::round(dtype).is_some_and(|round| nodes[node].work == Work::Map(round)) {
                node = nodes[node].arguments[0];
            }
            let level = fuser.level_of(&tie);
            fuser.add(Work::Store(output), smallvec![node], dtype, level);
        }
        fuser.check_rows()?;
        fuser.visited.iter().for_each(|&at| fuser.entries[at].passes = fuser.entries[at].passes.saturating_add(1));
        Ok(fuser.fused)
    }

    /// What to compute first when the launch has grown too large: the deepest entry that has had half of the visits,
    /// or an operand of the root. Anything smaller would cost a launch and a temporary, and make little room.
    fn too_large(&self) -> Needs {
        let (root, is_first) = (self.path[0].0, self.path[0].1 == 1);
        let large = self.path[1..].iter().rfind(|&&(_, visit)| 2 * visit <= self.visits).map(|&(at, _)| at);
        // A later root may fit a launch of its own, and one with known operands does.
        Needs(large.or_else(|| deepest_missing(self.entries, root).filter(|_| is_first)).unwrap_or(root))
    }

    /// Adds a node, unless an equal one is there.
    fn add(&mut self, work: Work, arguments: NodeList, dtype: DType, level: usize) -> usize {
        let (node, nodes) = (Node { work, arguments, dtype: dtype.compute(), level }, &mut self.fused.nodes);
        let first = node.arguments.iter().max().copied().unwrap_or(0);
        (first..nodes.len()).find(|&at| nodes[at] == node).unwrap_or_else(|| {
            let before = node.arguments.iter().map(|&argument| self.chained[argument]).max().unwrap_or(0);
            self.chained.push(before + u8::from(matches!(node.work, Work::Reduce(..))));
            nodes.push(node);
            nodes.len() - 1
        })
    }

    /// Equal scalars stay apart, or the code would depend on their values.
    fn scalar(&mut self, value: &Literal) -> Result<usize, Needs> {
        self.fused.origins.push(std::ptr::from_ref(value).addr());
        self.fused.scalars.push(value.cast(value.dtype().compute()));
        if self.fused.scalars.len() > Fusion::MOST_SCALARS {
            Err(self.too_large())
        } else {
            Ok(self.fused.scalars.len() - 1)
        }
    }

    fn load(&mut self, entry: usize, result: usize, tie: &[Option<u8>]) -> Result<usize, Needs> {
        let (raw, Fused { inputs, outputs, .. }) = (&self.entries[entry].values()[result], &mut self.fused);
        let tie: Tie =
            tie.iter().zip(&raw.layout.strides).map(|(variable, &stride)| variable.filter(|_| stride != 0)).collect();
        let is_same = |(other, other_tie): &(Raw, Tie)| {
            (other.address(), other.dtype, other_tie, &other.layout.strides)
                == (raw.address(), raw.dtype, &tie, &raw.layout.strides)
        };
        let input = inputs.iter().position(is_same).unwrap_or_else(|| {
            inputs.push((raw.clone(), tie.clone()));
            inputs.len() - 1
        });
        let operand = outputs.len() + input;
        if operand >= Fusion::MOST_OPERANDS {
            return Err(self.too_large());
        }
        Ok(self.add(Work::Load(operand), NodeList::new(), raw.dtype, self.level_of(&tie)))
    }

    fn visit(&mut self, at: usize, tie: &Tie) -> Result<usize, Needs> {
        self.visits += 1;
        let entry = &mut self.entries[at];
        if entry.is_known() {
            return self.load(at, 0, tie);
        }
        if entry.memo.attempt != self.attempt {
            entry.memo.attempt = self.attempt;
            entry.memo.nodes.clear();
            self.visited.push(at);
        }
        if let Some(&(_, node)) = entry.memo.nodes.iter().find(|(other, _)| other == tie) {
            return Ok(node);
        }
        // Launches that each started from the leaves again would take quadratic time.
        if entry.passes >= 2 && !self.path.is_empty() {
            return Err(Needs(at));
        }
        self.path.push((at, self.visits));
        if self.fused.nodes.len() + self.path.len() > MOST_EXPRESSIONS && self.path.len() > 1 {
            return Err(self.too_large());
        }
        let node = self.translate(at, tie)?;
        self.path.pop();
        self.entries[at].memo.nodes.push((tie.clone(), node));
        Ok(node)
    }

    /// The nodes of an entry's operands, which are broadcast against `tie`, and their innermost level.
    fn operands(&mut self, at: usize, tie: &Tie) -> Result<(NodeList, usize), Needs> {
        if self.entries[at].expression.depth > DEEP
            && let Some(deepest) = deepest_missing(self.entries, at)
        {
            self.visit(deepest, &broadcast(tie, &self.entries[deepest].expression.shape))?;
        }
        let (mut nodes, mut arrays) = (NodeList::new(), 0..);
        for operand in &self.entries[at].expression.operands {
            nodes.push(match operand {
                Term::Scalar(value) => {
                    let scalar = self.scalar(value)?;
                    self.add(Work::Scalar(scalar), NodeList::new(), value.dtype(), 0)
                }
                Term::Array(array) => {
                    self.visit(self.entries[at].arrays[arrays.next().unwrap_or(0)], &broadcast(tie, &array.shape))?
                }
            });
        }
        let level = nodes.iter().map(|&node| self.fused.nodes[node].level).max().unwrap_or(0);
        Ok((nodes, level))
    }

    fn map(&mut self, kernel: &'static MapKernel, at: usize, tie: &Tie) -> Result<usize, Needs> {
        let ((arguments, level), dtype) = (self.operands(at, tie)?, self.entries[at].expression.dtype);
        Ok(if kernel.copies() { arguments[0] } else { self.add(Work::Map(kernel), arguments, dtype, level) })
    }

    fn rounded(&mut self, node: usize, dtype: DType) -> usize {
        let level = self.fused.nodes[node].level;
        convert::round(dtype).map_or(node, |round| self.add(Work::Map(round), smallvec![node], dtype, level))
    }

    fn translate(&mut self, at: usize, tie: &Tie) -> Result<usize, Needs> {
        let Expression { operation, operands, dtype, .. } = self.entries[at].expression;
        let node = match operation {
            Operation::Leaf(_) => unreachable!("a leaf is known"),
            Operation::Map(kernel, name) => {
                self.fused.name = if kernel.can_fault() { name } else { self.fused.name };
                self.map(kernel, at, tie)?
            }
            Operation::Copy(_) => return self.map(convert::copy(*dtype), at, tie),
            Operation::Cast => self.map(convert::cast(operands[0].dtype(), *dtype), at, tie)?,
            Operation::Select => return self.map(convert::select(dtype.compute()), at, tie),
            Operation::Call(kernel, block_size) => {
                (self.fused.name, self.fused.block_size) = (kernel.name(), block_size.or(self.fused.block_size));
                let (arguments, level) = self.operands(at, tie)?;
                let call = self.add(Work::Call(kernel.clone()), arguments, *dtype, level);
                for (result, &dtype) in kernel.program().output_dtypes.iter().enumerate() {
                    self.add(Work::Result(result), smallvec![call], dtype, level);
                }
                return Ok(call);
            }
            Operation::Result(result) => match self.entries[at].arrays[0] {
                call if self.entries[call].is_known() => return self.load(call, *result, tie),
                call => self.visit(call, tie)? + 1 + result,
            },
            Operation::Reduce(reduction) => {
                let Reduction { kernel, axes, parameter, reduced, .. } = &**reduction;
                let level = self.level_of(tie);
                let inner = self.enter(at, tie, reduced, axes.keep)?;
                let work = Work::Reduce(kernel, self.scalar(&(*parameter).into())?);
                let arguments = self.operands(at, &inner)?.0;
                let node = self.add(work, arguments, *dtype, level);
                if self.chained[node] > MOST_CHAINED {
                    return Err(self.too_large());
                }
                self.row_reductions.extend((level == 0).then_some((node, at)));
                node
            }
            Operation::Placed(places) => {
                return self.visit(self.entries[at].arrays[0], &places.iter().map(|&place| tie[place]).collect());
            }
        };
        Ok(self.rounded(node, *dtype))
    }
}
