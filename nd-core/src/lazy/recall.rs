//! Remembering the launch that a graph has become.
//!
//! Planning takes longer than a small expression does, and programs evaluate the same one again and again. So a device
//! keeps each graph that was one launch, by a sketch of all that planning looks at.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::fuse::{Fused, MOST_EXPRESSIONS, Recipe};
use super::term::{Expression, Operation, Term};
use crate::backend::Fusion;
use crate::eval::Raw;
use crate::{Device, Literal, Result};

/// When a device has this many, it forgets them all.
const MOST_RECALLED: usize = 512;

/// A recipe, with the place in the sketch of each input and scalar. A scalar without one is part of the sketch.
struct Recalled {
    recipe: Recipe,
    leaves: Vec<usize>,
    scalars: Vec<(Option<usize>, Literal)>,
}

/// What a device remembers.
#[derive(Default)]
pub(crate) struct Recipes(RwLock<HashMap<Box<[u64]>, Arc<Recalled>>>);

/// A graph without its data, and that data.
#[derive(Default)]
pub(super) struct Sketch<'g> {
    words: SmallVec<[u64; 96]>,
    leaves: SmallVec<[&'g Raw; 16]>,
    scalars: SmallVec<[&'g Literal; 16]>,
    /// The ops that may be met again, each with where it starts among the words.
    shared: SmallVec<[(&'g Expression, usize); 32]>,
    ops: usize,
}

impl<'g> Sketch<'g> {
    /// Draws some roots with their targets. It fails for a graph that is too large, or is on several devices.
    #[inline]
    pub fn draw(&mut self, roots: &[(&'g Term, Option<&'g Raw>)]) -> Option<&'g Device> {
        for &(term, target) in roots {
            self.words.push(target.is_some().into());
            target.map_or(Some(()), |target| self.leaf(target))?;
            self.term(term)?;
        }
        self.leaves.first().map(|leaf| leaf.device())
    }

    #[inline]
    fn list(&mut self, words: impl Iterator<Item = u64>) {
        words.for_each(|word| self.words.push(word));
    }

    #[inline]
    fn leaf(&mut self, raw: &'g Raw) -> Option<()> {
        let (address, device) = (raw.address(), raw.device());
        if self.leaves.first().is_some_and(|first| first.device() != device) {
            return None;
        }
        let twin = self.leaves.iter().position(|other| other.address() == address).unwrap_or(self.leaves.len());
        let alignment = if device.is_host() { 0 } else { address % Fusion::ALIGNMENT };
        self.words.push(raw.dtype as u64 | alignment << 8 | (raw.shape().len() as u64) << 16 | (twin as u64) << 32);
        self.words.push(raw.storage().bytes as u64);
        raw.layout.axes().for_each(|(len, stride)| self.list([len as u64, stride as u64].into_iter()));
        self.leaves.push(raw);
        Some(())
    }

    /// Each starts with a word whose low byte says what follows.
    fn term(&mut self, term: &'g Term) -> Option<()> {
        let expression = match term {
            Term::Array(expression) => expression,
            Term::Scalar(value) => {
                self.words.push((value.dtype() as u64) << 8);
                self.scalars.push(value);
                return Some(());
            }
        };
        if Arc::strong_count(expression) > 1 && !expression.operands.is_empty() {
            if let Some(&(_, start)) = self.shared.iter().find(|&&(other, _)| std::ptr::eq(other, &**expression)) {
                self.words.push(1 | (start as u64) << 8);
                return Some(());
            }
            self.shared.push((expression, self.words.len()));
        }
        let head = |kind: u64| kind | (expression.dtype as u64) << 8 | (expression.operands.len() as u64) << 16;
        match &expression.operation {
            Operation::Leaf(raw) => {
                self.words.push(2);
                return self.leaf(raw);
            }
            Operation::Copy(_) => return None,
            Operation::Map(kernel, name) => self.list([head(3), address(*kernel), address(*name)].into_iter()),
            Operation::Cast => self.words.push(head(4)),
            Operation::Select => self.words.push(head(5)),
            Operation::Call(kernel, block_size) => {
                self.list([head(6), kernel.serial(), block_size.unwrap_or(0) as u64].into_iter())
            }
            Operation::Result(result) => self.list([head(7), *result as u64].into_iter()),
            Operation::Reduce(reduce) => {
                self.list(
                    [
                        head(8),
                        address(reduce.kernel),
                        reduce.parameter.to_bits(),
                        reduce.reduced.axes.0,
                        reduce.axes.keep.into(),
                    ]
                    .into_iter(),
                );
            }
            Operation::Placed(places) => {
                self.list([head(9), expression.shape.len() as u64, places.len() as u64].into_iter());
                self.list(places.iter().map(|&place| place as u64));
            }
        }
        self.ops += 1;
        if self.ops > MOST_EXPRESSIONS {
            return None;
        }
        expression.operands.iter().try_for_each(|operand| self.term(operand))
    }

    /// Runs the launch that the device remembers, if it does.
    #[inline]
    pub fn replay(&self, device: &Device, roots: &[(&Term, Option<&Raw>)]) -> Option<Result<SmallVec<[Raw; 2]>>> {
        let recalled = device.recipes.0.read().unwrap_or_else(PoisonError::into_inner).get(&self.words[..])?.clone();
        let (mut inputs, mut scalars) = (SmallVec::<[&Raw; 16]>::new(), SmallVec::<[Literal; 16]>::new());
        recalled.leaves.iter().for_each(|&leaf| inputs.push(self.leaves[leaf]));
        for &(place, value) in &recalled.scalars {
            scalars.push(place.map_or(value, |place| self.scalars[place].cast(value.dtype())));
        }
        // SAFETY: the sketch has all that the recipe depends on.
        Some(unsafe { recalled.recipe.run(device, roots.iter().map(|&(_, target)| target), &inputs, &scalars) })
    }

    /// Keeps the launch that has computed the whole graph, with an output for each root in order.
    pub fn remember(&self, device: &Device, fused: &Fused, recipe: Recipe) {
        let leaf = |input: &Raw| {
            self.leaves.iter().position(|leaf| leaf.address() == input.address() && leaf.dtype == input.dtype)
        };
        let Some(leaves) = fused.inputs().map(leaf).collect() else { return };
        let place = |origin: &usize| self.scalars.iter().position(|&scalar| address(scalar) == *origin as u64);
        let scalars = fused.origins.iter().map(place).zip(fused.scalars.iter().copied()).collect();
        let mut recipes = device.recipes.0.write().unwrap_or_else(PoisonError::into_inner);
        if recipes.len() >= MOST_RECALLED {
            recipes.clear();
        }
        recipes.insert(self.words[..].into(), Arc::new(Recalled { recipe, leaves, scalars }));
    }
}

#[inline]
fn address<T: ?Sized>(reference: &T) -> u64 {
    std::ptr::from_ref(reference).addr() as u64
}
