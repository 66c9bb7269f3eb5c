//! An expression as a list of operations on tiles, and the buffers of its values.

use nd_core::backend::{FusedLaunch, NodeList, Step, Work, schedule};
use nd_core::kernel::{MapKernel, ReduceKernel};
use nd_core::{DType, Kernel};
use smallvec::SmallVec;

/// Numbers are those of operands and of [`Value`]s.
pub(super) enum Op<'a> {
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
    /// Its results are `to` and the values after that.
    Call {
        kernel: &'a Kernel,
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
        folds: SmallVec<[Fold; 1]>,
    },
}

impl Op<'_> {
    pub fn folds(&self) -> &[Fold] {
        if let Self::Pass { folds, .. } = self { folds } else { &[] }
    }
}

pub(super) struct Fold {
    pub kernel: &'static ReduceKernel,
    pub arguments: NodeList,
    pub parameter: f64,
    pub to: usize,
}

impl Fold {
    /// The most lanes that its loops have.
    pub const MOST_LANES: usize = 16;
}

/// A node's elements in a tile.
pub(super) struct Value {
    pub dtype: DType,
    pub scalar: Option<u64>,
    /// Whether all its users can take one vector for a row whose elements are the same.
    pub may_be_fixed: bool,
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

pub(super) struct Ops<'a> {
    launch: &'a FusedLaunch,
    pub ops: Vec<Op<'a>>,
    pub values: Vec<Value>,
    pub buffers: usize,
    /// The value of each node, or of its first result.
    latest: SmallVec<[usize; 64]>,
}

impl<'a> Ops<'a> {
    /// See [`schedule`] for `keeps`.
    pub fn new(launch: &'a FusedLaunch, keeps: bool) -> Self {
        let count = launch.nodes.len();
        let (ops, values) = (Vec::with_capacity(count + 4), Vec::with_capacity(count + 4));
        let mut this = Self { launch, ops, values, buffers: 0, latest: SmallVec::from_elem(0, count) };
        this.add_level(&schedule(&launch.nodes, keeps), 0, &[]);
        this.share_buffers();
        this
    }

    /// The ops of level 0.
    pub fn top_level(&self) -> impl Iterator<Item = &Op<'a>> {
        let after = |&at: &usize| Some(if let Op::Pass { end, .. } = self.ops.get(at)? { *end } else { at + 1 });
        std::iter::successors(Some(0), after).filter_map(|at| self.ops.get(at))
    }

    fn define(&mut self, dtype: DType, level: usize, last_use: usize) -> usize {
        let life = (self.ops.len(), last_use.max(self.ops.len()));
        self.values.push(Value {
            dtype,
            scalar: None,
            may_be_fixed: true,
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
        let launch = self.launch;
        for step in steps {
            match step {
                Step::Node(at) => self.add_node(*at, level),
                Step::Pass { steps, folds } => {
                    let results: NodeList =
                        folds.iter().flat_map(|&fold| launch.nodes[fold].arguments.iter().copied()).collect();
                    self.bring_for(steps, &results, level);
                    let targets: NodeList =
                        folds.iter().map(|&fold| self.define(launch.nodes[fold].dtype, level, 0)).collect();
                    let start = self.ops.len();
                    self.ops.push(Op::Pass { end: start, folds: SmallVec::new() });
                    let outer = self.latest.clone();
                    let mut arguments = self.add_level(steps, level + 1, &results).into_iter();
                    let end = self.ops.len();
                    self.leave(&outer, level, start, end);
                    let fold = |(&at, &to): (&usize, &usize)| {
                        let Work::Reduce(kernel, parameter) = launch.nodes[at].work else {
                            unreachable!("a fold is a reduction")
                        };
                        let arguments: NodeList = arguments.by_ref().take(launch.nodes[at].arguments.len()).collect();
                        for &value in arguments.iter().chain([&to]) {
                            let value = &mut self.values[value];
                            value.life.1 = value.life.1.max(end);
                        }
                        arguments.iter().for_each(|&value| {
                            (self.values[value].is_folded, self.values[value].may_be_fixed) = (true, false)
                        });
                        self.latest[at] = to;
                        Fold { kernel, arguments, parameter: launch.scalars[parameter].get(), to }
                    };
                    let folds = folds.iter().zip(&targets).map(fold).collect();
                    self.ops[start] = Op::Pass { end, folds };
                }
            }
        }
        results.iter().map(|&node| self.value_at(node, level)).collect()
    }

    /// Makes what a pass uses of the levels before `level` a value of that level, from which the pass inherits it.
    fn bring_for(&mut self, steps: &[Step], results: &[usize], level: usize) {
        let nodes = &self.launch.nodes;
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
        for op in &self.ops[start..end] {
            if let Op::Inherit { from, .. } = *op {
                self.values[from].life.1 = self.values[from].life.1.max(end);
            }
        }
        for (at, node) in self.launch.nodes.iter().enumerate().filter(|(_, node)| node.level <= level) {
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

    fn add_node(&mut self, at: usize, level: usize) {
        let node = &self.launch.nodes[at];
        if let Work::Result(result) = node.work {
            return self.latest[at] = self.latest[node.arguments[0]] + result;
        }
        let arguments: NodeList = node.arguments.iter().map(|&argument| self.value_at(argument, level)).collect();
        let takes_fixed =
            matches!(node.work, Work::Call(_)) || matches!(node.work, Work::Map(kernel) if kernel.takes_fixed_inputs());
        for &argument in &arguments {
            let value = &mut self.values[argument];
            (value.life.1, value.may_be_fixed) = (value.life.1.max(self.ops.len()), value.may_be_fixed && takes_fixed);
        }
        self.latest[at] = self.values.len();
        let op = match node.work {
            Work::Scalar(scalar) => {
                let to = self.define(node.dtype, 0, 0);
                return self.values[to].scalar = Some(self.launch.scalars[scalar].bits());
            }
            Work::Load(operand) => Op::Load { operand, to: self.define(node.dtype, level, usize::MAX) },
            Work::Map(kernel) => Op::Map { kernel, arguments, to: self.define(node.dtype, level, 0) },
            Work::Call(ref kernel) => {
                kernel.program().main.results.iter().for_each(|result| _ = self.define(result.dtype, level, 0));
                Op::Call { kernel, arguments, to: self.latest[at] }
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
    fn share_buffers(&mut self) {
        let mut busy_until = SmallVec::<[usize; 32]>::new();
        for value in self.values.iter_mut().filter(|value| value.scalar.is_none()) {
            let is_free = |&buffer: &usize| busy_until[buffer] < value.life.0 && value.life.1 != usize::MAX;
            value.buffer =
                (0..busy_until.len()).filter(is_free).max_by_key(|&buffer| busy_until[buffer]).unwrap_or_else(|| {
                    busy_until.push(0);
                    busy_until.len() - 1
                });
            busy_until[value.buffer] = value.life.1;
        }
        self.buffers = busy_until.len();
    }
}
