//! Evaluating a graph: as one launch where that can be, and else in parts.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::fuse::{Fused, Fuser, Memo, Needs, Recipe};
use super::recall::Sketch;
use super::term::{Expression, Operation, Reduction, Term};
use crate::backend::Fusion;
use crate::eval::{Input, Map, Raw, Reduce, check_same_device, result_layout};
use crate::layout::Layout;
use crate::ops::convert;
use crate::{Device, ErrorKind, Order, Result, bail};

/// A device that compiles would spend too long on a graph of more ops than this, and runs them one by one.
const MOST_COMPILED: usize = 2048;

/// The most roots that are tried in one launch.
const MOST_ROOTS: usize = Fusion::MOST_OPERANDS / 2;

/// An expression of the graph. Its operands come before it.
pub(super) struct Entry<'g> {
    pub expression: &'g Expression,
    /// The entries of those operands that are arrays.
    pub arrays: SmallVec<[usize; 2]>,
    /// Its elements once they are computed, for as long as they are needed. A call has an array for each result.
    computed: Vec<Raw>,
    /// How many roots and uncomputed entries have it as an operand.
    users: usize,
    /// How many launches have computed it on their way.
    pub passes: u8,
    pub memo: Memo,
}

impl Entry<'_> {
    pub fn values(&self) -> &[Raw] {
        match &self.expression.operation {
            Operation::Leaf(raw) => std::slice::from_ref(raw),
            _ => &self.computed,
        }
    }

    pub fn is_known(&self) -> bool {
        !self.values().is_empty()
    }
}

/// The first of an entry's deepest operands that are not known. If that is computed first, no other has to be kept
/// meanwhile, and a chain holds few temporaries on whichever side it grows.
pub(super) fn deepest_missing(entries: &[Entry<'_>], at: usize) -> Option<usize> {
    let missing = entries[at].arrays.iter().copied().filter(|&operand| !entries[operand].is_known());
    missing.rev().max_by_key(|&operand| entries[operand].expression.depth)
}

/// An entry to compute, and the array to write it into if there is one.
pub(super) type Root<'t> = (usize, Option<&'t Raw>);

type Remember<'a> = dyn Fn(&Device, &Fused, Recipe) + 'a;

struct Graph<'g> {
    entries: Vec<Entry<'g>>,
    device: Device,
    fuses: bool,
    attempts: usize,
    /// What keeps a launch of the whole graph, and each root's entry and whether that has a target. Both are dropped
    /// once anything has been computed.
    whole: Option<(&'g Remember<'g>, Vec<(usize, bool)>)>,
}

/// Computes terms, each into its target or into a new array. A target has the dtype and a shape that fits, may be written,
/// and overlaps no leaf or other target.
pub(crate) fn evaluate(roots: &[(&Term, Option<&Raw>)]) -> Result<SmallVec<[Raw; 2]>> {
    let mut sketch = Sketch::default();
    let device = sketch.draw(roots).filter(|device| !device.checks_finite());
    if let Some(arrays) = device.and_then(|device| sketch.replay(device, roots)) {
        return arrays;
    }
    let remember = |device: &Device, fused: &Fused, recipe| sketch.remember(device, fused, recipe);
    plan_and_run(roots, device.and(Some(&remember)))
}

#[inline(never)]
fn plan_and_run(roots: &[(&Term, Option<&Raw>)], remember: Option<&Remember<'_>>) -> Result<SmallVec<[Raw; 2]>> {
    if roots.is_empty() {
        return Ok(SmallVec::new());
    }
    let (mut graph, mut places) = Graph::list(roots).map_err(|error| error.during("eval"))?;
    graph.whole = remember.map(|remember| {
        (remember as &Remember<'_>, places.iter().map(|&(at, target)| (at, target.is_some())).collect())
    });
    if roots.iter().any(|(_, target)| target.is_some()) && graph.entries.iter().any(|entry| can_fault(entry.expression))
    {
        // A fault must leave the targets as they were.
        places.iter_mut().for_each(|place| place.1 = None);
        graph.compute(&places)?;
        places.iter().try_for_each(|&(at, _)| graph.entries[at].values()[0].storage().check_faults())?;
    } else {
        graph.compute(&places)?;
    }
    let finish = |(&(at, _), &(_, target)): (&Root<'_>, &(&Term, Option<&Raw>))| match (
        graph.entries[at].values().first(),
        target,
    ) {
        (Some(value), Some(target)) => target.assign(Input::Array(value)).map(|()| target.clone()),
        (Some(value), None) => value.cast(value.dtype),
        (None, _) => Ok(target.expect("a root without a value has been written").clone()),
    };
    places.iter().zip(roots).map(finish).collect()
}

fn can_fault(expression: &Expression) -> bool {
    match &expression.operation {
        Operation::Map(kernel, _) => kernel.can_fault(),
        Operation::Call(kernel, _) => kernel.can_fault(),
        _ => false,
    }
}

impl<'g> Graph<'g> {
    /// Lists each expression once, without recursion.
    fn list<'t>(roots: &[(&'g Term, Option<&'t Raw>)]) -> Result<(Self, SmallVec<[Root<'t>; 2]>)> {
        let (mut entries, mut shared) = (Vec::<Entry<'g>>::with_capacity(32), HashMap::default());
        let mut device = roots.iter().find_map(|(_, target)| target.map(Raw::device));
        // Each term is met on the way down, and again when the entries of its operands are on the other stack.
        let mut terms: SmallVec<[(&Term, bool); 32]> = roots.iter().rev().map(|&(term, _)| (term, false)).collect();
        let (mut listed, mut has_empty) = (SmallVec::<[usize; 32]>::new(), false);
        while let Some((term, is_ready)) = terms.pop() {
            let Term::Array(expression) = term else { continue };
            let key = (Arc::strong_count(expression) > 1 && !expression.operands.is_empty())
                .then_some(Arc::as_ptr(expression));
            if let Some(&at) = key.filter(|_| !is_ready).and_then(|key| shared.get(&key)) {
                listed.push(at);
                continue;
            }
            if !is_ready && !expression.operands.is_empty() {
                terms.push((term, true));
                terms.extend(expression.operands.iter().rev().map(|operand| (operand, false)));
                continue;
            }
            let own_device = match &expression.operation {
                Operation::Leaf(raw) => Some(raw.device()),
                Operation::Copy(device) => device.as_ref(),
                _ => None,
            };
            if let Some(own) = own_device {
                check_same_device(device.get_or_insert(own), own)?;
                has_empty |= expression.shape.contains(&0);
            }
            let count = expression.operands.iter().filter(|operand| matches!(operand, Term::Array(_))).count();
            let arrays: SmallVec<_> = listed.drain(listed.len() - count..).collect();
            arrays.iter().for_each(|&at: &usize| entries[at].users += 1);
            shared.extend(key.map(|key| (key, entries.len())));
            listed.push(entries.len());
            entries.push(Entry {
                expression,
                arrays,
                computed: Vec::new(),
                users: 0,
                passes: 0,
                memo: Memo::default(),
            });
        }
        let Some(device) = device.cloned() else { bail!(Argument, "all operands are scalars: one must be an array") };
        listed.iter().for_each(|&at| entries[at].users += 1);
        has_empty |= roots.iter().any(|(_, target)| target.is_some_and(|target| target.layout.len() == 0));
        let ops = || entries.iter().filter(|entry| !entry.is_known()).count();
        let fuses = !has_empty && !device.checks_finite() && (device.is_host() || ops() <= MOST_COMPILED);
        let places = listed.iter().zip(roots).map(|(&at, &(_, target))| (at, target)).collect();
        Ok((Self { entries, device, fuses, attempts: 0, whole: None }, places))
    }

    /// Gives each root a value, or writes it into its target.
    fn compute(&mut self, roots: &[Root<'_>]) -> Result<()> {
        // The last job is worked on. If it needs an entry that it cannot include, that becomes the next job.
        let mut jobs: SmallVec<[SmallVec<[Root<'_>; 2]>; 2]> = roots.chunks(MOST_ROOTS).rev().map(Into::into).collect();
        while let Some(mut job) = jobs.pop() {
            job.retain(|&mut (at, _)| !self.entries[at].is_known());
            let Some(&(first, target)) = job.first() else { continue };
            let (entry, missing) = (&self.entries[first], deepest_missing(&self.entries, first));
            let is_call = matches!(entry.expression.operation, Operation::Call(..));
            let is_one_op = job.len() == 1 && missing.is_none() && !is_call;
            let needs = match missing {
                Some(at) if !self.fuses => Some(at),
                _ if is_one_op || !self.fuses => {
                    self.run_alone(first, target)?;
                    job.remove(0);
                    None
                }
                _ => self.run_fused(&mut job)?,
            };
            jobs.push(job);
            jobs.extend(needs.map(|at| smallvec![(at, None)]));
        }
        Ok(())
    }

    /// Computes some of the roots and takes them off the list, or gives an entry to compute first.
    fn run_fused(&mut self, roots: &mut SmallVec<[Root<'_>; 2]>) -> Result<Option<usize>> {
        self.attempts += 1;
        let mut fused = match Fuser::fuse(&mut self.entries, self.attempts, roots) {
            Ok(fused) => fused,
            Err(Needs(at)) => return Ok(Some(at)),
        };
        let (recipe, inputs): (_, Vec<&Raw>) = (fused.recipe()?, fused.inputs().collect());
        // SAFETY: it has just been made for these arrays.
        let arrays = match unsafe {
            recipe.run(&self.device, fused.outputs().map(|(_, target)| target), &inputs, &fused.scalars)
        } {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.fuses = false;
                return Ok(None);
            }
            arrays => arrays?,
        };
        if let Some((remember, all)) = self.whole.take()
            && fused.outputs().map(|(at, target)| (at, target.is_some())).eq(all)
        {
            remember(&self.device, &fused, recipe);
        }
        let outputs: Vec<_> = fused.outputs().zip(arrays).collect();
        for own in outputs.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let ((at, target), _) = own[0];
            roots.retain(|root| root.0 != at);
            self.settle(at, own.iter().filter(|_| target.is_none()).map(|(_, array)| array.clone()).collect());
        }
        Ok(None)
    }

    /// Runs one op, whose operands are known, as an array would.
    fn run_alone(&mut self, at: usize, target: Option<&Raw>) -> Result<()> {
        let Entry { expression, arrays, .. } = &self.entries[at];
        let (dtype, mut known) = (expression.dtype, arrays.iter().map(|&at| &self.entries[at].values()[0]));
        let input = |term: &Term| match term {
            Term::Scalar(value) => Input::Constant(*value),
            Term::Array(_) => Input::Array(known.next().expect("each array has an entry")),
        };
        let inputs: SmallVec<[Input<'_>; 4]> = expression.operands.iter().map(input).collect();
        let map = |kernel, name| -> Result<Vec<Raw>> {
            let map = Map { name, kernel, inputs: &inputs };
            if let Some(target) = target {
                return map.write(target).map(|()| Vec::new());
            }
            let natural = result_layout(&inputs).ok().filter(|(_, layout)| layout.shape == expression.shape);
            let layout =
                natural.map_or_else(|| Layout::dense(&expression.shape, Order::C), |(_, layout)| Ok(layout))?;
            let output = Raw::uninit(&self.device, layout, dtype)?;
            map.launch(&[&output]).map_err(|error| error.during(name))?;
            Ok(vec![output])
        };
        let values = match &expression.operation {
            Operation::Leaf(_) => unreachable!("a leaf is known"),
            Operation::Map(kernel, name) => map(kernel, name)?,
            Operation::Copy(_) => map(convert::copy(dtype), "copy")?,
            Operation::Cast => map(convert::cast(inputs[0].dtype(), dtype), "cast")?,
            Operation::Select => map(convert::select(dtype), "select")?,
            Operation::Call(kernel, block_size) => kernel.map_items(&self.device, &inputs, *block_size)?,
            Operation::Result(result) => vec![self.entries[arrays[0]].values()[*result].clone()],
            Operation::Reduce(reduction) => {
                let Reduction { kernel, name, axes, parameter, .. } = &**reduction;
                let inputs: SmallVec<[&Raw; 2]> = inputs.iter().filter_map(Input::array).collect();
                let reduce = Reduce { name, kernel, inputs: &inputs, dtype, parameter: *parameter, needs_items: false };
                reduce.run(axes, None).map_err(|error| error.during(name))?.into_iter().collect()
            }
            Operation::Placed(places) => {
                let source = &self.entries[arrays[0]].values()[0];
                vec![source.with(source.layout.placed(places, expression.shape.len()))]
            }
        };
        drop(inputs);
        self.settle(at, values);
        Ok(())
    }

    /// Keeps an entry's values, and frees those that only it has needed.
    fn settle(&mut self, at: usize, values: Vec<Raw>) {
        (self.entries[at].computed, self.whole) = (values, None);
        let mut released = SmallVec::<[usize; 32]>::from_slice(&std::mem::take(&mut self.entries[at].arrays));
        while let Some(operand) = released.pop() {
            let entry = &mut self.entries[operand];
            entry.users -= 1;
            if entry.users == 0 {
                entry.computed.clear();
                released.extend(entry.arrays.drain(..));
            }
        }
    }
}
