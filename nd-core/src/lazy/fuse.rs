//! Turning the uncomputed part of a graph into one launch.
//!
//! Each axis of each expression is tied to a loop variable, and each variable belongs to a level. A reduction joins
//! the launch if it then runs once for each of its results. Else it has to be computed first.

use smallvec::{SmallVec, smallvec};

use super::evaluate::{Entry, Root, deepest_missing};
use super::term::{Expression, Operation, Term};
use crate::backend::{Axis, FusedLaunch, Nest, Node, NodeList, Work};
use crate::eval::{Raw, Reduced, plan, settle_faults};
use crate::kernel::MapKernel;
use crate::layout::{Layout, Shape};
use crate::ops::convert;
use crate::{DType, Device, Literal, Order, Result};

/// The most expressions in a launch, which also bounds the recursion here.
const MOST_EXPRESSIONS: usize = 384;
/// The most reductions in a launch of which each needs the one before. A pass may compute again all that precedes it,
/// so their code and time grow as the square.
const MOST_CHAINED: u8 = 8;
/// An operand that is deeper than this is visited before the others.
const DEEP: usize = 16;
/// Up to this many items are reduced by one thread or lane at no loss, whatever their layout.
const SHORT: usize = 64;
/// One thread or block can take a row of up to this many items, though the others idle.
const LONG: usize = 1 << 15;
/// This many rows keep any device busy.
const MANY_ROWS: usize = 256;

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
    pub name: &'static str,
    nodes: Vec<Node>,
    outputs: SmallVec<[Output; 1]>,
    inputs: Vec<(Raw, Tie)>,
    scalars: SmallVec<[Literal; 8]>,
    variables: SmallVec<[Variable; 4]>,
    levels: usize,
    block_size: Option<usize>,
}

pub(super) struct Fuser<'a, 'g> {
    entries: &'a mut [Entry<'g>],
    attempt: usize,
    fused: Fused,
    /// The entries that are being visited, a root first, each with the number of visits before its own.
    path: SmallVec<[(usize, usize); 16]>,
    visits: usize,
    visited: SmallVec<[usize; 32]>,
    /// For each node, the longest chain of reductions that leads to it.
    chained: SmallVec<[u8; 64]>,
    /// The node and the entry of each reduction of level 0.
    row_reductions: SmallVec<[(usize, usize); 2]>,
}

fn long_axes(shape: &[usize]) -> impl Iterator<Item = usize> {
    shape.iter().copied().filter(|&len| len > 1)
}

/// The tie of an operand that is broadcast against an expression with that tie.
fn broadcast(tie: &[Option<u8>], shape: &[usize]) -> Tie {
    tie[tie.len() - shape.len()..].iter().zip(shape).map(|(&variable, &len)| variable.filter(|_| len > 1)).collect()
}

/// Ties the long axes of a shape to these variables, in order.
fn tie_to(shape: &[usize], mut variables: impl Iterator<Item = u8>) -> Tie {
    shape.iter().map(|&len| if len > 1 { variables.next() } else { None }).collect()
}

impl<'a, 'g> Fuser<'a, 'g> {
    /// A launch for the largest root, and for those others that fit its loops.
    pub fn fuse(entries: &'a mut [Entry<'g>], attempt: usize, roots: &[Root<'_>]) -> Result<Fused, Needs> {
        let (outputs, scalars, variables, path, visited, chained, row_reductions) = Default::default();
        let (nodes, inputs) = (Vec::with_capacity(32), Vec::with_capacity(8));
        let fused = Fused { name: "eval", nodes, outputs, inputs, scalars, variables, levels: 1, block_size: None };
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

    /// Sets up the variables of the largest root, of which those that a reduction runs over make level 1.
    fn choose_outputs(&mut self, roots: &[Root<'_>]) {
        let shapes = roots.iter().rev().map(|root| self.shape_of(root));
        let space = shapes.max_by_key(|shape| shape.iter().product::<usize>()).unwrap_or_default();
        let rows = self.row_reduction(roots, &space).map(|reduced| reduced.axes);
        for (axis, &len) in space.iter().enumerate().filter(|(_, len)| **len > 1) {
            self.fused
                .variables
                .push(Variable { len, level: usize::from(rows.is_some_and(|rows| rows.contains(axis))) });
        }
        self.fused.levels += usize::from(rows.is_some());
        for root @ &(entry, target) in roots {
            let (shape, outputs) = (self.shape_of(root), &self.fused.outputs);
            let tie = if shape == space {
                tie_to(&shape, 0..)
            } else if long_axes(&shape).eq(self.lens_of(0)) {
                tie_to(&shape, self.variables_of(0))
            } else {
                continue;
            };
            if outputs.iter().any(|other| other.entry == entry) {
                continue;
            }
            let dtypes = match self.entries[entry].expression {
                Expression { operation: Operation::Call(kernel, _), .. } => &kernel.program().output_dtypes[..],
                Expression { dtype, .. } => std::slice::from_ref(dtype),
            };
            for &dtype in dtypes {
                self.fused.outputs.push(Output {
                    entry,
                    target: target.cloned(),
                    shape: shape.clone(),
                    dtype,
                    tie: tie.clone(),
                });
            }
        }
    }

    fn shape_of(&self, &(at, target): &Root<'_>) -> Shape {
        Shape::from_slice(target.map_or(&self.entries[at].expression.shape, Raw::shape))
    }

    /// A reduction near the roots that runs over some axes of their space, such as the mean in a layer norm.
    fn row_reduction(&mut self, roots: &[Root<'_>], space: &[usize]) -> Option<&'g Reduced> {
        let mut found: SmallVec<[usize; 32]> = roots.iter().map(|&(at, _)| at).collect();
        let mut next = 0;
        while let Some(&at) = found.get(next).filter(|_| next < MOST_EXPRESSIONS) {
            match &self.entries[at].expression.operation {
                Operation::Reduce { reduced, .. } if reduced.shape[..] == *space && reduced.count > 1 => {
                    return Some(reduced);
                }
                Operation::Reduce { .. } => {}
                _ => {
                    for place in 0..self.entries[at].arrays.len() {
                        let operand = self.entries[at].arrays[place];
                        let entry = &mut self.entries[operand];
                        if !entry.is_known() && entry.memo.found_in != self.attempt {
                            entry.memo.found_in = self.attempt;
                            found.push(operand);
                        }
                    }
                }
            }
            next += 1;
        }
        None
    }

    fn variables_of(&self, level: usize) -> impl Iterator<Item = u8> {
        (0..).zip(&self.fused.variables).filter(move |(_, variable)| variable.level == level).map(|(at, _)| at)
    }

    fn lens_of(&self, level: usize) -> impl Iterator<Item = usize> {
        self.variables_of(level).map(|at| self.fused.variables[usize::from(at)].len)
    }

    fn level_of(&self, tie: &[Option<u8>]) -> usize {
        tie.iter().flatten().map(|&at| self.fused.variables[usize::from(at)].level).max().unwrap_or(0)
    }

    /// What to compute first when the launch has grown too large: the deepest entry that has had half of the visits,
    /// or an operand of the root. Anything smaller would cost a launch and a temporary, and make little room.
    fn too_large(&self) -> Needs {
        let (root, _) = self.path[0];
        let large = self.path[1..].iter().rfind(|&&(_, before)| 2 * before <= self.visits).map(|&(at, _)| at);
        // With known operands it fits a launch of its own.
        Needs(large.or_else(|| deepest_missing(self.entries, root)).unwrap_or(root))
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
    fn scalar(&mut self, value: Literal) -> Result<usize, Needs> {
        self.fused.scalars.push(value.cast(value.dtype().compute()));
        if self.fused.scalars.len() > FusedLaunch::MOST_SCALARS {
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
        if operand >= FusedLaunch::MOST_OPERANDS {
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
        if self.entries[at].depth > DEEP
            && let Some(deepest) = deepest_missing(self.entries, at)
        {
            self.visit(deepest, &broadcast(tie, &self.entries[deepest].expression.shape))?;
        }
        let (mut nodes, mut arrays) = (NodeList::new(), 0..);
        for operand in &self.entries[at].expression.operands {
            nodes.push(match operand {
                Term::Scalar(value) => {
                    let scalar = self.scalar(*value)?;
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
            Operation::Reduce { kernel, axes, parameter, reduced, .. } => {
                let level = self.level_of(tie);
                let inner = self.enter(at, tie, reduced, axes.keep)?;
                let work = Work::Reduce(kernel, self.scalar((*parameter).into())?);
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

    /// The tie of a reduction's items, given that of its results.
    fn enter(&mut self, at: usize, tie: &Tie, reduced: &Reduced, keeps_axes: bool) -> Result<Tie, Needs> {
        let level = self.level_of(tie);
        let lens = || {
            (0..)
                .zip(&reduced.shape)
                .filter(|&(axis, &len)| len > 1 && reduced.axes.contains(axis))
                .map(|(_, &len)| len)
        };
        let runs_once = tie.iter().flatten().count()
            == self.fused.variables.iter().filter(|variable| variable.level <= level).count();
        if !runs_once || level + 1 == FusedLaunch::MOST_LEVELS || (level > 0 && self.is_better_alone(at, reduced)) {
            return Err(Needs(at));
        }
        if level + 1 == self.fused.levels {
            self.fused.levels += 1;
            self.fused.variables.extend(lens().map(|len| Variable { len, level: level + 1 }));
        } else if !self.lens_of(level + 1).eq(lens()) {
            return Err(Needs(at));
        }
        let (mut kept, mut inner) = (tie.iter().copied(), self.variables_of(level + 1));
        let variable = |(axis, &len): (usize, &usize)| {
            let own = if keeps_axes || !reduced.axes.contains(axis) { kept.next().flatten() } else { None };
            if reduced.axes.contains(axis) && len > 1 { inner.next() } else { own }
        };
        Ok(reduced.shape.iter().enumerate().map(variable).collect())
    }

    /// Whether an inner reduction has long rows and a result that is tiny, or tiny beside an array that it reads.
    /// A single thread would take each of those rows, where a launch of its own shares them.
    fn is_better_alone(&self, at: usize, reduced: &Reduced) -> bool {
        let results: usize = reduced.result.iter().product();
        let known = self.entries[at.saturating_sub(MOST_EXPRESSIONS)..at].iter().flat_map(Entry::values);
        let largest = known.map(|raw| raw.storage().bytes / raw.dtype.size()).max().unwrap_or(0);
        reduced.count > SHORT && (results <= 16 * MANY_ROWS || results * SHORT <= largest)
    }

    /// Lets a row's reduction feed that row only if rows are short, or lie close together and can be shared out.
    fn check_rows(&self) -> Result<(), Needs> {
        let Fused { nodes, inputs, .. } = &self.fused;
        let (rows, len): (usize, usize) = (self.lens_of(0).product(), self.lens_of(1).product());
        let spacing = |level| {
            let of = |variable| inputs.iter().map(|(raw, tie)| stride(raw, tie, variable).unsigned_abs()).max();
            self.variables_of(level).map(of).min().flatten().unwrap_or(usize::MAX)
        };
        if len <= SHORT || (spacing(1) <= spacing(0) && (len <= LONG || rows >= MANY_ROWS)) {
            return Ok(());
        }
        // For each node, a reduction of level 0 that it depends on.
        let mut sources: Vec<Option<usize>> = Vec::with_capacity(nodes.len());
        for (at, node) in nodes.iter().enumerate() {
            let inherited = node.arguments.iter().find_map(|&argument| sources[argument]);
            if let Some(entry) = inherited.filter(|_| node.level > 0 || matches!(node.work, Work::Reduce(..))) {
                return Err(Needs(entry));
            }
            sources
                .push(inherited.or(self.row_reductions.iter().find(|&&(node, _)| node == at).map(|&(_, entry)| entry)));
        }
        Ok(())
    }
}

fn stride(raw: &Raw, tie: &[Option<u8>], variable: u8) -> isize {
    tie.iter().position(|&own| own == Some(variable)).map_or(0, |axis| raw.layout.strides[axis])
}

impl Fused {
    /// Runs it, and gives the new arrays of each entry that it has computed.
    pub fn launch(&mut self, device: &Device) -> Result<SmallVec<[(usize, Vec<Raw>); 1]>> {
        let mut arrays = SmallVec::<[Raw; 2]>::new();
        for Output { target, shape, dtype, tie, .. } in &self.outputs {
            let model = self.inputs.iter().find(|(raw, other)| other == tie && raw.shape() == &shape[..]);
            let layout = || model.map_or_else(|| Layout::dense(shape, Order::C), |(raw, _)| raw.layout.dense_like());
            arrays.push(target.clone().map_or_else(|| Raw::uninit(device, layout()?, *dtype), Ok)?);
        }
        let written = arrays.iter().zip(self.outputs.iter().map(|output| &output.tie));
        let tied = written.chain(self.inputs.iter().map(|(raw, tie)| (raw, tie)));
        let mut launch = FusedLaunch {
            nodes: std::mem::take(&mut self.nodes),
            operands: tied.clone().map(|(raw, _)| raw.operand()).collect(),
            outputs: arrays.len(),
            scalars: std::mem::take(&mut self.scalars),
            levels: SmallVec::new(),
            block_size: self.block_size,
        };
        let (operands, reduces) = (launch.operands.len(), self.levels > 1);
        let is_positional = |node: &Node, level| matches!(node.work, Work::Reduce(kernel, _) if kernel.is_positional() && node.level + 1 == level);
        for level in 0..self.levels {
            let (mut axes, mut position) =
                (Nest::new(), isize::from(launch.nodes.iter().any(|node| is_positional(node, level))));
            for (at, Variable { len, .. }) in
                self.variables.iter().enumerate().rev().filter(|(_, variable)| variable.level == level)
            {
                let strides =
                    tied.clone().map(|(raw, tie)| stride(raw, tie, at as u8)).chain(reduces.then_some(position));
                axes.insert(0, Axis { len: *len, strides: strides.collect() });
                position *= *len as isize;
            }
            if reduces {
                plan::sort_and_merge(&mut axes, operands + 1, |axis| {
                    axis.strides[..operands].iter().map(|stride| stride.unsigned_abs()).sum()
                });
            } else {
                plan::face_forwards(&mut axes, &mut launch.operands, 0, 0..);
                plan::sort_and_merge(&mut axes, operands, |axis| axis.strides[0] as usize);
            }
            launch.levels.push(axes);
        }
        // SAFETY: the operands are live and checked. An output is new, or that of a `ViewMut`, which no leaf overlaps.
        let outcome = unsafe { device.backend.fused(&launch)? };
        let mut results = SmallVec::<[(usize, Vec<Raw>); 1]>::new();
        for (output, array) in self.outputs.iter().zip(arrays) {
            settle_faults(&array, self.inputs.iter().map(|(raw, _)| raw), self.name, &outcome)?;
            if results.last().is_none_or(|&(entry, _)| entry != output.entry) {
                results.push((output.entry, Vec::new()));
            }
            let last = results.len() - 1;
            results[last].1.extend(output.target.is_none().then_some(array));
        }
        Ok(results)
    }
}
