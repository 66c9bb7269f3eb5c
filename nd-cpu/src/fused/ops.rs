//! An expression as a list of operations on tiles, and the buffers of its values.

use nd_core::backend::{Fusion, Node, NodeList, Step, Work, schedule};
use nd_core::kernel::{Action, MapKernel, ReduceKernel};
use nd_core::{DType, Kernel};

use super::chain::{self, Source};

/// Numbers are those of operands and of [`Value`]s.
pub(super) enum Op {
    Load {
        operand: usize,
        to: usize,
    },
    /// Repeats a value of the level before.
    Inherit {
        from: usize,
        to: usize,
    },
    Map {
        kernel: &'static MapKernel,
        arguments: NodeList,
        to: usize,
    },
    Chain {
        dtype: DType,
        links: Vec<(Action, Source)>,
    },
    /// Its results are `to` and the values after that.
    Call {
        kernel: Kernel,
        arguments: NodeList,
        to: usize,
    },
    Store {
        operand: usize,
        from: usize,
    },
    /// Runs the ops up to `end` on the next level.
    Pass {
        end: usize,
        folds: Vec<Fold>,
    },
}

impl Op {
    pub fn folds(&self) -> &[Fold] {
        if let Self::Pass { folds, .. } = self { folds } else { &[] }
    }
}

pub(super) struct Fold {
    pub kernel: &'static ReduceKernel,
    pub arguments: NodeList,
    /// The number of its scalar.
    pub parameter: usize,
    /// The bytes of one state.
    pub state_size: usize,
    pub to: usize,
}

impl Fold {
    /// The most lanes that its loops have.
    pub const MOST_LANES: usize = 16;
}

/// A node's elements in a tile.
pub(super) struct Value {
    pub dtype: DType,
    /// The number of the scalar that it is.
    pub scalar: Option<usize>,
    /// How many copies its users need of a row whose elements are the same, if they can do without the whole row.
    pub copies: Option<usize>,
    /// How many ops and folds use it.
    pub users: usize,
    /// Whether a reduction takes it, which reads whole vectors.
    pub is_folded: bool,
    /// An output that it may be computed straight into.
    pub output: Option<usize>,
    /// Which buffer it has. A scalar has none of those.
    pub buffer: usize,
    level: usize,
    /// The ops between which it needs its buffer. A load keeps it, since the next tile may be the same.
    life: (usize, usize),
}

pub(super) struct Ops {
    pub ops: Vec<Op>,
    pub values: Vec<Value>,
    pub buffers: usize,
}

impl Ops {
    /// See [`schedule`] for `keeps`. Chains prefetch the operands that are `far`, and may [`apply`](chain::actions).
    pub fn new(fusion: &Fusion, keeps: bool, far: Vec<bool>, apply: bool) -> Self {
        let mut list =
            List { fusion, far, apply, ops: Vec::new(), values: Vec::new(), latest: vec![0; fusion.nodes.len()] };
        list.add_level(&schedule(&fusion.nodes, keeps), 0, &[]);
        Self { buffers: list.share_buffers(), ops: list.ops, values: list.values }
    }

    /// The ops of level 0.
    pub fn top_level(&self) -> impl Iterator<Item = &Op> {
        let after = |&at: &usize| Some(if let Op::Pass { end, .. } = self.ops.get(at)? { *end } else { at + 1 });
        std::iter::successors(Some(0), after).filter_map(|at| self.ops.get(at))
    }
}

/// Ops under construction.
struct List<'a> {
    fusion: &'a Fusion,
    /// Whether each operand has yet to be prefetched.
    far: Vec<bool>,
    apply: bool,
    ops: Vec<Op>,
    values: Vec<Value>,
    /// The value of each node, or of its first result.
    latest: Vec<usize>,
}

impl List<'_> {
    fn define(&mut self, dtype: DType, level: usize, last_use: usize) -> usize {
        let life = (self.ops.len(), last_use.max(self.ops.len()));
        self.values.push(Value {
            dtype,
            scalar: None,
            copies: Some(1),
            users: 0,
            is_folded: false,
            output: None,
            buffer: 0,
            level,
            life,
        });
        self.values.len() - 1
    }

    /// Adds the ops of a level, and gives the values of `results`, which are nodes.
    fn add_level(&mut self, steps: &[Step], level: usize, results: &[usize]) -> NodeList {
        let Self { fusion, apply, .. } = *self;
        let mut chain = Vec::<usize>::new();
        for step in steps {
            // What has no arguments may go before the chain.
            let node = if let Step::Node(at) = *step { Some(&fusion.nodes[at]) } else { None };
            let fits = |node: &Node| {
                chain::actions(node, apply).is_some()
                    && chain.len() < chain::LONGEST
                    && chain.iter().all(|&at| fusion.nodes[at].dtype == node.dtype)
            };
            if !node.is_some_and(|node| node.arguments.is_empty() || fits(node)) {
                self.add_chain(&std::mem::take(&mut chain), level);
            }
            match step {
                Step::Node(at) if node.is_some_and(|node| chain::actions(node, apply).is_some()) => chain.push(*at),
                Step::Node(at) => self.add_node(*at, level),
                Step::Pass { steps, folds } => {
                    let results: NodeList =
                        folds.iter().flat_map(|&fold| fusion.nodes[fold].arguments.iter().copied()).collect();
                    self.bring_for(steps, &results, level);
                    let targets: NodeList =
                        folds.iter().map(|&fold| self.define(fusion.nodes[fold].dtype, level, 0)).collect();
                    let start = self.ops.len();
                    self.ops.push(Op::Pass { end: start, folds: Vec::new() });
                    let outer = self.latest.clone();
                    let mut arguments = self.add_level(steps, level + 1, &results).into_iter();
                    let end = self.ops.len();
                    self.leave(&outer, level, start, end);
                    let fold = |(&at, &to): (&usize, &usize)| {
                        let Work::Reduce(kernel, parameter) = fusion.nodes[at].work else {
                            unreachable!("a fold is a reduction")
                        };
                        let arguments: NodeList = arguments.by_ref().take(fusion.nodes[at].arguments.len()).collect();
                        self.values[to].life.1 = end;
                        for &argument in &arguments {
                            self.note_use(argument, end, None);
                            self.values[argument].is_folded = true;
                        }
                        self.latest[at] = to;
                        Fold { kernel, arguments, parameter, state_size: kernel.state().bytes(), to }
                    };
                    let folds = folds.iter().zip(&targets).map(fold).collect();
                    self.ops[start] = Op::Pass { end, folds };
                }
            }
        }
        self.add_chain(&chain, level);
        results.iter().map(|&node| self.value_at(node, level)).collect()
    }

    /// Makes what a pass uses of the levels before `level` a value of that level, from which the pass inherits it.
    fn bring_for(&mut self, steps: &[Step], results: &[usize], level: usize) {
        let nodes = &self.fusion.nodes;
        let bring = |this: &mut Self, used: &[usize]| {
            used.iter().filter(|&&node| nodes[node].level < level).for_each(|&node| _ = this.value_at(node, level));
        };
        bring(self, results);
        for step in steps.iter().filter(|_| level > 0) {
            match step {
                Step::Node(at) => bring(self, &nodes[*at].arguments),
                Step::Pass { steps, folds } => {
                    folds.iter().for_each(|&fold| bring(self, &nodes[fold].arguments));
                    self.bring_for(steps, &[], level);
                }
            }
        }
    }

    /// Ends a pass: what it has inherited has to last through it, and is again a value of its own level.
    fn leave(&mut self, outer: &[usize], level: usize, start: usize, end: usize) {
        for at in start..end {
            if let Op::Inherit { from, .. } = self.ops[at] {
                self.note_use(from, end, Some(1));
            }
        }
        for (at, node) in self.fusion.nodes.iter().enumerate().filter(|(_, node)| node.level <= level) {
            if !matches!(node.work, Work::Scalar(_)) {
                self.latest[at] = outer[at];
            }
        }
    }

    /// The value of a node for the next op, which is at that level.
    fn value_at(&mut self, node: usize, level: usize) -> usize {
        let from = self.latest[node];
        if self.values[from].level < level && self.values[from].scalar.is_none() {
            let to = self.define(self.values[from].dtype, level, 0);
            self.ops.push(Op::Inherit { from, to });
            self.latest[node] = to;
        }
        self.latest[node]
    }

    fn note_use(&mut self, value: usize, until: usize, copies: Option<usize>) {
        let value = &mut self.values[value];
        (value.life.1, value.users) = (value.life.1.max(until), value.users + 1);
        value.copies = value.copies.zip(copies).map(|(own, wanted)| own.max(wanted));
    }

    fn add_chain(&mut self, nodes: &[usize], level: usize) {
        let Some(dtype) = nodes.first().map(|&first| self.fusion.nodes[first].dtype) else { return };
        let mut links = chain::links(&self.fusion.nodes, nodes);
        for (_, source) in links.clone() {
            if let Source::Input(node) = source
                && let Work::Load(operand) = self.fusion.nodes[node].work
                && std::mem::take(&mut self.far[operand])
            {
                links.insert(0, (Action::Prefetch, source));
            }
        }
        // All that it inherits comes first.
        for (_, source) in &mut links {
            if let Source::Input(node) = source {
                *node = self.value_at(*node, level);
            }
        }
        for (_, source) in &mut links {
            match source {
                Source::Input(value) => self.note_use(*value, self.ops.len(), Some(1)),
                Source::Output(node) => {
                    self.latest[*node] = self.define(dtype, level, 0);
                    *node = self.latest[*node];
                }
                Source::None | Source::Spill(_) | Source::Kernel(_) => {}
            }
        }
        self.ops.push(Op::Chain { dtype, links });
    }

    fn add_node(&mut self, at: usize, level: usize) {
        let node = &self.fusion.nodes[at];
        if let Work::Result(result) = node.work {
            return self.latest[at] = self.latest[node.arguments[0]] + result;
        }
        let arguments: NodeList = node.arguments.iter().map(|&argument| self.value_at(argument, level)).collect();
        let copies = match node.work {
            Work::Call(_) => Some(1),
            Work::Map(kernel) if kernel.takes_fixed_inputs() => Some(MapKernel::MOST_LANES),
            _ => None,
        };
        arguments.iter().for_each(|&argument| self.note_use(argument, self.ops.len(), copies));
        self.latest[at] = self.values.len();
        let op = match node.work {
            Work::Scalar(scalar) => {
                let to = self.define(node.dtype, 0, 0);
                return self.values[to].scalar = Some(scalar);
            }
            Work::Load(operand) => Op::Load { operand, to: self.define(node.dtype, level, usize::MAX) },
            Work::Map(kernel) => Op::Map { kernel, arguments, to: self.define(node.dtype, level, 0) },
            Work::Call(ref kernel) => {
                kernel.program().main.results.iter().for_each(|result| _ = self.define(result.dtype, level, 0));
                Op::Call { kernel: kernel.clone(), arguments, to: self.latest[at] }
            }
            Work::Store(operand) => {
                self.values[arguments[0]].output.get_or_insert(operand);
                Op::Store { operand, from: arguments[0] }
            }
            Work::Result(_) | Work::Reduce(..) => unreachable!("neither is an op of its own"),
        };
        self.ops.push(op);
    }

    /// Gives each value the buffer that has been free for the shortest time, and so is still in the cache.
    fn share_buffers(&mut self) -> usize {
        let mut busy_until = Vec::new();
        for value in self.values.iter_mut().filter(|value| value.scalar.is_none()) {
            let is_free = |&buffer: &usize| busy_until[buffer] < value.life.0 && value.life.1 != usize::MAX;
            value.buffer =
                (0..busy_until.len()).filter(is_free).max_by_key(|&buffer| busy_until[buffer]).unwrap_or_else(|| {
                    busy_until.push(0);
                    busy_until.len() - 1
                });
            busy_until[value.buffer] = value.life.1;
        }
        busy_until.len()
    }
}
