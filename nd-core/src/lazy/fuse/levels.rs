//! The levels of a launch: which outputs share its loops, and which reductions may run inside them.

use smallvec::SmallVec;

use super::launch::stride;
use super::{Fused, Fuser, MOST_EXPRESSIONS, Needs, Output, Tie, Variable};
use crate::backend::{Fusion, Work};
use crate::eval::{Raw, Reduced};
use crate::layout::Shape;
use crate::lazy::evaluate::{Entry, Root};
use crate::lazy::term::{Expression, Operation};

/// Up to this many items are reduced by one thread or lane at no loss, whatever their layout.
const SHORT: usize = 64;
/// One thread or block can take a row of up to this many items, though the others idle.
const LONG: usize = 1 << 15;
/// This many rows keep any device busy.
const MANY_ROWS: usize = 256;

fn long_axes(shape: &[usize]) -> impl Iterator<Item = usize> {
    shape.iter().copied().filter(|&len| len > 1)
}

/// Ties the long axes of a shape to these variables, in order.
fn tie_to(shape: &[usize], mut variables: impl Iterator<Item = u8>) -> Tie {
    shape.iter().map(|&len| if len > 1 { variables.next() } else { None }).collect()
}

impl<'g> Fuser<'_, 'g> {
    /// Sets up the variables of the largest root, of which those that a reduction runs over make level 1.
    pub(super) fn choose_outputs(&mut self, roots: &[Root<'_>]) {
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
                Operation::Reduce(reduction)
                    if reduction.reduced.shape[..] == *space && reduction.reduced.count > 1 =>
                {
                    return Some(&reduction.reduced);
                }
                Operation::Reduce(_) => {}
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

    pub(super) fn level_of(&self, tie: &[Option<u8>]) -> usize {
        tie.iter().flatten().map(|&at| self.fused.variables[usize::from(at)].level).max().unwrap_or(0)
    }

    /// The tie of a reduction's items, given that of its results.
    pub(super) fn enter(&mut self, at: usize, tie: &Tie, reduced: &Reduced, keeps_axes: bool) -> Result<Tie, Needs> {
        let level = self.level_of(tie);
        let lens = || {
            (0..)
                .zip(&reduced.shape)
                .filter(|&(axis, &len)| len > 1 && reduced.axes.contains(axis))
                .map(|(_, &len)| len)
        };
        let runs_once = tie.iter().flatten().count()
            == self.fused.variables.iter().filter(|variable| variable.level <= level).count();
        if !runs_once || level + 1 == Fusion::MOST_LEVELS || (level > 0 && self.is_better_alone(at, reduced)) {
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
    pub(super) fn check_rows(&self) -> Result<(), Needs> {
        let Fused { nodes, inputs, .. } = &self.fused;
        let (rows, len): (usize, usize) = (self.lens_of(0).product(), self.lens_of(1).product());
        let spacing = |level| {
            let of = |variable| inputs.iter().map(|(raw, tie)| stride(&raw.layout, tie, variable).unsigned_abs()).max();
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
