//! The launch of a whole expression.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::{Axis, Nest, Operand};
use crate::kernel::{Kernel, MapKernel, ReduceKernel};
use crate::{DType, Literal, Result};

/// Positions in [`Fusion::nodes`].
pub type NodeList = SmallVec<[usize; 3]>;

/// What a node does. Its arguments are earlier nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// Reads that operand.
    Load(usize),
    /// Gives that scalar.
    Scalar(usize),
    /// Applies a built-in formula with one output. It may read an argument's bits as another type of their size.
    Map(&'static MapKernel),
    /// Applies a user's kernel without memories. It has no value itself, and a `Result` for each output follows it.
    Call(Kernel),
    /// That output of its argument, which is a `Call`.
    Result(usize),
    /// Reduces its arguments over the next level, with that scalar as the parameter.
    Reduce(&'static ReduceKernel, usize),
    /// Writes its argument's bits to that operand, or its rounded value if that holds f16 or bf16.
    Store(usize),
}

/// One value of an expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// What it does.
    pub work: Work,
    /// What it does that to.
    pub arguments: NodeList,
    /// The value's type, which is never f16 or bf16.
    pub dtype: DType,
    /// The innermost level that it changes with.
    pub level: usize,
}

/// An expression in nested levels of loops.
///
/// Level 0 runs over independent items. Each further level runs over what the one before it reduces. Stores are at
/// the first two levels. An expression without reductions has one level.
#[derive(Debug)]
pub struct Fusion {
    /// The expression. Nothing in it depends on a size, an address or a scalar's value.
    pub nodes: Vec<Node>,
    /// How many of the operands are outputs.
    pub outputs: usize,
    /// The loops of each level, in the order of memory. With several levels, the strides of the operands are
    /// followed by that of the position within the level.
    pub levels: Vec<Nest>,
    /// The threads in a block of a GPU, if the user has chosen that.
    pub block_size: Option<usize>,
    /// Whether it may raise a fault.
    pub can_fault: bool,
    pub(crate) prepared: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// A [`Fusion`] with its data.
#[derive(Debug)]
pub struct FusedLaunch<'a> {
    /// What to compute, which other launches on this device may share. Their operands have the same dtypes, and unless
    /// the device is the host, the same addresses modulo [`Fusion::ALIGNMENT`].
    pub fusion: &'a Arc<Fusion>,
    /// The outputs, then the inputs. They do not overlap, and none is constant.
    pub operands: &'a [Operand],
    /// The scalars, in the types of their nodes.
    pub scalars: &'a [Literal],
}

impl std::ops::Deref for FusedLaunch<'_> {
    type Target = Fusion;

    #[inline]
    fn deref(&self) -> &Fusion {
        self.fusion
    }
}

/// One step in the evaluation of a level.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Evaluates a node of this level, other than a reduction.
    Node(usize),
    /// Runs over the next level.
    Pass {
        /// What is done at each of its points.
        steps: Vec<Step>,
        /// The reductions of this level that then take in their arguments, and have their values after the pass.
        folds: NodeList,
    },
}

/// A flag for each node.
type Flags = SmallVec<[bool; 64]>;

impl Fusion {
    /// The alignment that a backend may look for.
    pub const ALIGNMENT: u64 = 32;
    /// The most operands.
    pub const MOST_OPERANDS: usize = 48;
    /// The most scalars.
    pub const MOST_SCALARS: usize = 96;
    /// The most levels.
    pub const MOST_LEVELS: usize = 4;

    /// How often it runs over level 1 for each item.
    pub fn passes(&self) -> usize {
        schedule(&self.nodes, false).iter().filter(|step| matches!(step, Step::Pass { .. })).count()
    }

    /// How far a step of a level moves in memory, if there are several levels.
    pub fn spacing(axis: &Axis) -> usize {
        axis.strides[..axis.strides.len() - 1].iter().map(|stride| stride.unsigned_abs()).sum()
    }

    /// What the backend has worked out for it, on its first launch by `prepare`. `P` is the same each time.
    #[inline]
    pub fn prepared<P: Any + Send + Sync>(&self, prepare: impl FnOnce() -> Result<P>) -> Result<&P> {
        let prepared = match self.prepared.get() {
            Some(prepared) => prepared,
            None => prepare().map(|new| self.prepared.get_or_init(|| Box::new(new)))?,
        };
        Ok(prepared.downcast_ref().expect("one backend prepares it"))
    }
}

impl Node {
    /// Whether it may raise a fault.
    pub fn can_fault(&self) -> bool {
        match &self.work {
            Work::Map(kernel) => kernel.can_fault(),
            Work::Call(kernel) => kernel.can_fault(),
            _ => false,
        }
    }
}

/// The steps of level 0, with as few passes as there can be.
///
/// If `keeps`, the values of level 1 stay from one pass to the next. Else each pass computes all that it needs.
pub fn schedule(nodes: &[Node], keeps: bool) -> Vec<Step> {
    let stores = nodes.iter().map(|node| matches!(node.work, Work::Store(_))).collect();
    Scheduler { nodes, keeps, done: Flags::from_elem(false, nodes.len()) }.level(0, stores)
}

struct Scheduler<'a> {
    nodes: &'a [Node],
    keeps: bool,
    done: Flags,
}

impl Scheduler<'_> {
    fn level(&mut self, level: usize, mut wanted: Flags) -> Vec<Step> {
        let nodes = self.nodes;
        for (at, node) in nodes.iter().enumerate().rev() {
            if wanted[at] && !self.done[at] {
                node.arguments.iter().for_each(|&argument| wanted[argument] = true);
            }
        }
        let mut steps = Vec::with_capacity(nodes.len());
        loop {
            // A node waits if it needs a reduction of this level that has not run.
            let (mut waits, mut inner) = (Flags::from_elem(false, nodes.len()), Flags::from_elem(false, nodes.len()));
            let mut folds = NodeList::new();
            for (at, node) in nodes.iter().enumerate() {
                let is_wanted = wanted[if let Work::Result(_) = node.work { node.arguments[0] } else { at }];
                if !is_wanted || self.done[at] {
                    continue;
                }
                waits[at] = node.arguments.iter().any(|&argument| waits[argument]);
                match node.work {
                    _ if waits[at] => {}
                    Work::Reduce(..) if node.level == level => {
                        waits[at] = true;
                        folds.push(at);
                        node.arguments.iter().for_each(|&argument| inner[argument] = true);
                    }
                    Work::Store(_) => inner[at] = node.level > level,
                    _ if node.level == level => {
                        self.done[at] = true;
                        steps.push(Step::Node(at));
                    }
                    _ => {}
                }
            }
            if !inner.contains(&true) {
                break;
            }
            steps.push(Step::Pass { steps: self.level(level + 1, inner), folds: folds.clone() });
            let kept = if self.keeps { level.max(1) } else { level };
            for (at, node) in nodes.iter().enumerate() {
                let stays = node.level <= kept || matches!(node.work, Work::Store(_));
                self.done[at] = (self.done[at] && stays) || folds.contains(&at);
            }
        }
        // Stores come last, so that what precedes a pass can be run more than once.
        for (at, node) in nodes.iter().enumerate() {
            if wanted[at] && node.level == level && matches!(node.work, Work::Store(_)) {
                self.done[at] = true;
                steps.push(Step::Node(at));
            }
        }
        steps
    }
}
