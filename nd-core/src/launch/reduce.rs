//! Reductions by a user's associative kernel.
//!
//! Neighbours are combined pairwise, three levels of that tree in a launch. That keeps their order, so the kernel need not
//! be commutative, and gives the same bits on every device.

use super::{Content, Given, Job, Over, computed};
use crate::eval::{Input, Raw, Reduced, check_same_device};
use crate::ir::{Access, Builder, Memory, Program, Var};
use crate::lanes::Compare;
use crate::layout::{Shape, broadcast_with};
use crate::lazy::{Term, evaluate};
use crate::{Axes, DType, DynArray, DynView, Kernel, Literal, Result, Slice, bail, s};

/// How many neighbours a launch combines.
const FAN_IN: usize = 8;
/// The fewest elements for which the host gains from a kernel's compiled loops, which take whole groups only.
const MANY: usize = 1 << 12;

/// `len` positions of the middle axis from `start`, `step` apart.
fn every(array: &DynArray, start: usize, step: usize, len: usize) -> DynArray {
    let stop = Some((start + (len - 1) * step + 1) as isize);
    array.slice([s![..][0], Slice::Range { start: Some(start as isize), stop, step: step as isize }])
}

/// Combines [`FAN_IN`] members pairwise. `merge` also gets the position of the first member of its second operand.
fn pairwise<S>(member: impl Fn(usize) -> S, merge: impl Fn(&S, &S, usize) -> Result<S>) -> Result<S> {
    let mut states: Vec<S> = (0..FAN_IN).map(member).collect();
    while states.len() > 1 {
        let size = FAN_IN / states.len();
        let pairs = states.chunks(2).enumerate();
        states = pairs.map(|(at, pair)| merge(&pair[0], &pair[1], (2 * at + 1) * size)).collect::<Result<_>>()?;
    }
    Ok(states.remove(0))
}

/// The kernel for a grid that combines each group along the middle axis of its arrays. It takes any length, so that a
/// GPU compiles it once.
fn for_groups(program: &Program) -> Result<Program> {
    let (b, dtypes) = (Builder::new(), &program.output_dtypes);
    let ([outer, group, inner], combine) = ([(); 3].map(|()| b.input(DType::U64)), b.import(program));
    let arrays: Vec<Memory> = dtypes.iter().map(|&dtype| b.memory(dtype, 3, Access::Read)).collect();
    let first = b.mul(group, b.constant(FAN_IN as u64));
    let position = |at: usize| b.add(first, b.constant(at as u64));
    let exists = |at: usize| b.compare(Compare::Lt, position(at), b.len(arrays[0], 1));
    let member = |at: usize| -> Vec<Var> {
        let position = b.select(exists(at), position(at), first);
        arrays.iter().map(|&array| b.variable(b.load(array, [outer, position, inner]))).collect()
    };
    let state = pairwise(member, |earlier, later, at| {
        b.if_then(exists(at), || {
            let merged = b.call(&combine, earlier.iter().chain(later).copied(), []);
            earlier.iter().zip(merged).for_each(|(&variable, value)| b.assign(variable, value));
        });
        Ok(earlier.clone())
    })?;
    b.finish_as(state.into_iter().zip(dtypes.iter().copied()))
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
        while let Some(first) = states.first().filter(|first| first.shape()[1] > 1) {
            let is_many = first.device().is_host() && first.len() >= MANY && first.shape()[1] >= FAN_IN;
            states = if is_many { self.by_fusion(&states)? } else { self.by_grid(&states)? };
        }
        states.iter().map(|state| Ok(state.reshape(&reduced.result[..])?.to_array()?.into_raw())).collect()
    }

    fn with<'k, 'a>(&self, kernel: &'k Kernel, arguments: impl Iterator<Item = Given<'a>>) -> Job<'k, 'a> {
        Job { kernel, options: self.options.clone(), arguments: arguments.collect() }
    }

    /// The state of each group of [`FAN_IN`] states.
    fn by_grid(&self, states: &[DynArray]) -> Result<Vec<DynArray>> {
        let (shape, vectors) = (states[0].shape(), vec![Shape::new(); states.len()]);
        let job = self.with(self.kernel.for_groups(for_groups)?, states.iter().map(Given::from));
        let results = job.run(Over::Grid(&[shape[0], shape[1].div_ceil(FAN_IN), shape[2]]), &vectors)?;
        Ok(results.into_iter().map(DynView::wrap).collect())
    }

    /// The same, with the whole groups as one expression.
    fn by_fusion(&self, states: &[DynArray]) -> Result<Vec<DynArray>> {
        let count = states[0].shape()[1];
        let (whole, rest) = (count / FAN_IN, count % FAN_IN);
        let room = |state: &DynArray| {
            let layout = every(state, 0, 1, count.div_ceil(FAN_IN)).raw().layout.dense_like()?;
            Raw::uninit(state.device(), layout, state.dtype()).map(DynView::wrap)
        };
        let part = |arrays: &[DynArray], start: usize, step: usize, len: usize| -> Vec<DynArray> {
            arrays.iter().map(|array| every(array, start, step, len)).collect()
        };
        let results = states.iter().map(room).collect::<Result<Vec<DynArray>>>()?;
        let combined = pairwise::<Vec<Term>>(
            |at| part(states, at, FAN_IN, whole).into_iter().map(|member| Term::leaf(member.into_raw())).collect(),
            |earlier, later, _| {
                self.with(self.kernel, earlier.iter().chain(later).cloned().map(Given::from_term)).lazy()
            },
        )?;
        let targets = part(&results, 0, 1, whole);
        evaluate(&combined.iter().zip(&targets).map(|(term, target)| (term, Some(target.raw()))).collect::<Vec<_>>())?;
        if rest > 0 {
            let last = self.by_grid(&part(states, count - rest, 1, rest))?;
            let mut pairs = part(&results, whole, 1, 1).into_iter().zip(&last);
            pairs.try_for_each(|(target, last)| target.raw().assign(Input::Array(last.raw())))?;
        }
        Ok(results)
    }

    /// The arrays, broadcast, and with the reduced axes as the middle one of three.
    fn states(&self, identity: &[Literal], axes: &Axes) -> Result<(Vec<DynArray>, Reduced)> {
        let (dtypes, taken) = (&self.kernel.program().output_dtypes, &self.kernel.program().input_dtypes);
        if dtypes.is_empty() || *taken != dtypes.repeat(2) {
            bail!(Argument, "it takes {taken:?} and gives {dtypes:?}, but a reduction takes twice what it gives");
        }
        if !self.kernel.program().main.memories.is_empty() {
            bail!(Argument, "a kernel that takes arrays to index cannot reduce: make them constant tables");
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
            let array = computed(&term.clone().fit(dtype)?)?;
            self.options.device.iter().try_for_each(|device| check_same_device(array.device(), device))?;
            arrays.push(DynView::wrap(array));
        }
        let reduced = Reduced::new(shape, axes, false)?;
        let (middle, kept): (Vec<usize>, Vec<usize>) =
            (0..reduced.shape.len()).partition(|&axis| reduced.axes.contains(axis));
        let (outer, inner) = kept.split_at(middle.first().copied().unwrap_or(0));
        let groups = [outer, &middle, inner];
        let flat = groups.map(|axes| axes.iter().map(|&axis| reduced.shape[axis]).product::<usize>());
        let arrange = |array: &DynArray| array.broadcast_to(&reduced.shape)?.permute(groups.concat())?.reshape(flat);
        Ok((arrays.iter().map(arrange).collect::<Result<_>>()?, reduced))
    }
}
