//! Reductions by a user's associative kernel.
//!
//! Neighbours are combined in a tree of fused launches. That keeps their order, so the kernel need not be commutative,
//! and gives the same bits on every device.

use super::{Content, Given, Job, computed};
use crate::eval::{Raw, Reduced};
use crate::layout::{Shape, broadcast_with};
use crate::lazy::{Term, evaluate};
use crate::{Axes, DynArray, DynView, Ellipsis, Literal, Result, Slice, bail, s};

/// How many neighbours a launch combines.
const FAN_IN: usize = 8;

/// `len` positions of the last axis from `start`, `step` apart.
fn every(array: &DynArray, start: usize, step: usize, len: usize) -> DynArray {
    let stop = Some((start + (len - 1) * step + 1) as isize);
    array.slice([s![Ellipsis][0], Slice::Range { start: Some(start as isize), stop, step: step as isize }])
}

impl Job<'_, '_> {
    /// The arguments are an array for each value of a state.
    pub fn reduce(self, identity: &[Literal], axes: &Axes) -> Result<Vec<Raw>> {
        let (mut states, reduced) = self.states(identity, axes).map_err(|error| error.during(self.kernel.name()))?;
        if reduced.count == 0 || reduced.result.contains(&0) {
            let fill = |(state, value): (&DynArray, &Literal)| {
                DynArray::filled(&reduced.result, value.fit(state.dtype())?, state.device())
            };
            return states.iter().zip(identity).map(|pair| fill(pair).map(DynView::into_raw)).collect();
        }
        let mut count = reduced.count;
        while count > 1 {
            let (whole, next) = (count / FAN_IN, count.div_ceil(FAN_IN));
            let room = |state: &DynArray| {
                Raw::uninit(state.device(), every(state, 0, 1, next).raw().layout.dense_like()?, state.dtype())
            };
            let results =
                states.iter().map(|state| room(state).map(DynView::wrap)).collect::<Result<Vec<DynArray>>>()?;
            for (first, groups, size) in [(0, whole, FAN_IN), (whole, next - whole, count % FAN_IN)] {
                if groups > 0 {
                    let member = |at| {
                        states
                            .iter()
                            .map(move |state| every(state, first * FAN_IN + at, FAN_IN, groups).lazy().into_term())
                    };
                    let combined = self.combine((0..size).map(|at| member(at).collect()).collect())?;
                    let targets: Vec<DynArray> = results.iter().map(|result| every(result, first, 1, groups)).collect();
                    evaluate(
                        &combined
                            .iter()
                            .zip(&targets)
                            .map(|(term, target)| (term, Some(target.raw())))
                            .collect::<Vec<_>>(),
                    )?;
                }
            }
            (states, count) = (results, next);
        }
        states.iter().map(|state| Ok(state.reshape(&reduced.result[..])?.to_array()?.into_raw())).collect()
    }

    /// The arrays, broadcast, and with the reduced axes as the last one.
    fn states(&self, identity: &[Literal], axes: &Axes) -> Result<(Vec<DynArray>, Reduced)> {
        let (dtypes, taken) = (&self.kernel.program().output_dtypes, &self.kernel.program().input_dtypes);
        if dtypes.is_empty() || *taken != dtypes.repeat(2) {
            bail!(Argument, "it takes {taken:?} and gives {dtypes:?}, but a reduction takes twice what it gives");
        }
        if self.arguments.len() != dtypes.len() || identity.len() != dtypes.len() {
            bail!(
                Argument,
                "its state has {} values, but there are {} arrays and {} of the identity",
                dtypes.len(),
                self.arguments.len(),
                identity.len()
            );
        }
        let (mut arrays, mut shape) = (Vec::new(), Shape::new());
        for (given, &dtype) in self.arguments.iter().zip(dtypes) {
            let Content::Term(term @ Term::Array(_)) = &given.0 else { bail!(Argument, "only arrays can be reduced") };
            broadcast_with(&mut shape, term.shape())?;
            arrays.push(DynView::wrap(computed(&term.clone().fit(dtype)?)?));
        }
        let reduced = Reduced::new(shape, axes, false)?;
        let (last, kept): (Vec<usize>, Vec<usize>) =
            (0..reduced.shape.len()).partition(|&axis| reduced.axes.contains(axis));
        let flat: Vec<usize> = kept.iter().map(|&axis| reduced.shape[axis]).chain([reduced.count]).collect();
        let arrange =
            |array: &DynArray| array.broadcast_to(&reduced.shape)?.permute([&kept[..], &last].concat())?.reshape(&flat);
        Ok((arrays.iter().map(arrange).collect::<Result<_>>()?, reduced))
    }

    /// Combines neighbouring states pairwise, until one is left.
    fn combine(&self, mut states: Vec<Vec<Term>>) -> Result<Vec<Term>> {
        while states.len() > 1 {
            let merge = |pair: &[Vec<Term>]| match pair {
                [last] => Ok(last.clone()),
                _ => Job {
                    arguments: pair.concat().into_iter().map(Given::from_term).collect(),
                    options: self.options.clone(),
                    ..*self
                }
                .lazy(),
            };
            states = states.chunks(2).map(merge).collect::<Result<_>>()?;
        }
        Ok(states.remove(0))
    }
}
