//! Random expressions, each built twice: lazily, and op by op for the values to expect.

use std::fmt;

use fastrand::Rng;
use nd4rs::ops::{Family, Op};
use nd4rs::prelude::*;
use nd4rs::{Axes, Erased, Literal};

use crate::support::{Data, Layout, random_literal};

/// An array of the graph.
pub struct Value {
    pub lazy: Lazy<'static, Erased>,
    pub eager: DynArray,
    /// Whether its bits are independent of the order in which reductions take their items.
    pub is_exact: bool,
    text: String,
}

/// What kind of graph to make.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// Its first array has one of these.
    pub shapes: &'static [&'static [usize]],
    /// How many steps in ten are reductions.
    pub reductions: u8,
    pub most_steps: usize,
    /// Whether floats are summed as they are. Else they become small whole numbers first, whose sums are exact.
    pub rounds_sums: bool,
}

impl Recipe {
    pub fn new(shapes: &'static [&'static [usize]], reductions: u8) -> Self {
        Self { shapes, reductions, most_steps: 10, rounds_sums: false }
    }
}

pub struct Graph {
    pub values: Vec<Value>,
    pub rng: Rng,
    seed: u64,
    device: Device,
    /// The most elements of a value.
    largest: usize,
    recipe: Recipe,
}

/// Adds the value that `$body` gives, with each name standing for that value in both of its forms.
macro_rules! both {
    ($graph:ident, $text:expr, |$($x:ident),*| $body:expr) => {{
        let text = $text;
        let lazy = { $(let $x = &$graph.values[$x].lazy;)* $body };
        let eager = { $(let $x = &$graph.values[$x].eager;)* $body };
        $graph.push(lazy, eager, text)
    }};
}

/// What an op gives: a value, or a `Result` of one.
trait Outcome<T> {
    fn value(self) -> T;
}

impl<T> Outcome<T> for T {
    fn value(self) -> T {
        self
    }
}

impl<T> Outcome<T> for nd4rs::Result<T> {
    #[track_caller]
    fn value(self) -> T {
        self.unwrap()
    }
}

fn broadcast_len(x: &[usize], y: &[usize]) -> Option<usize> {
    let len = |shape: &[usize], back: usize| shape.len().checked_sub(back + 1).map_or(1, |axis| shape[axis]);
    let common = |back| match (len(x, back), len(y, back)) {
        (1, len) | (len, 1) => Some(len),
        (a, b) => (a == b).then_some(a),
    };
    (0..x.len().max(y.len())).map(common).product()
}

impl Graph {
    pub fn new(seed: u64, recipe: Recipe, device: &Device) -> Self {
        let shape = recipe.shapes[seed as usize % recipe.shapes.len()];
        let (rng, largest) = (Rng::with_seed(seed), shape.iter().product::<usize>().max(4000));
        let mut graph = Self { values: Vec::new(), rng, seed, device: device.clone(), largest, recipe };
        let dtype = graph.dtype();
        graph.leaf(dtype, shape);
        let mut steps = graph.rng.usize(2..=recipe.most_steps);
        for _ in 0..10 * steps {
            let before = graph.values.len();
            graph.step();
            // What follows a value that is all NaN, or all alike, tests little.
            if graph.values[before..].last().is_none_or(|value| is_dull(&value.eager)) {
                graph.values.truncate(before);
            } else if steps == 1 {
                break;
            } else {
                steps -= 1;
            }
        }
        graph
    }

    fn push(
        &mut self,
        lazy: impl Outcome<Lazy<'static, Erased>>,
        eager: impl Outcome<DynArray>,
        text: String,
    ) -> usize {
        let (lazy, eager) = (lazy.value(), eager.value());
        assert_eq!((lazy.shape(), lazy.dtype()), (eager.shape(), eager.dtype()), "{text} after {self}");
        self.values.push(Value { lazy, eager, is_exact: true, text });
        self.values.len() - 1
    }

    fn shape(&self, x: usize) -> Vec<usize> {
        self.values[x].eager.shape().to_vec()
    }

    fn dtype(&mut self) -> DType {
        self.rng
            .choice(DType::ALL.into_iter().chain([DType::F32; 6]).chain([DType::F64; 2]).collect::<Vec<_>>())
            .unwrap()
    }

    fn leaf(&mut self, dtype: DType, shape: &[usize]) -> usize {
        let layout = if self.rng.bool() { Layout::Dense } else { Layout::any(&mut self.rng) };
        // A long row of wild floats always has a NaN, which hides the rest.
        let is_wild = self.rng.bool() && (!dtype.is_float() || shape.iter().all(|&len| len < 64));
        let array = layout.sample(&mut self.rng, dtype, shape, if is_wild { Data::Wild } else { Data::Tame });
        let array = array.on(&self.device);
        let text = format!("{layout:?} array with the strides {:?}", array.strides());
        self.push(array.lazy(), array, text)
    }

    /// Mostly the latest value, so that chains grow long.
    fn operand(&mut self) -> usize {
        let usable: Vec<usize> = (0..self.values.len()).filter(|&at| self.values[at].is_exact).collect();
        if self.rng.usize(..self.recipe.most_steps / 2) > 0 {
            usable[usable.len() - 1]
        } else {
            self.rng.choice(usable).unwrap()
        }
    }

    fn cast(&mut self, x: usize, dtype: DType) -> usize {
        if self.values[x].eager.dtype() == dtype {
            return x;
        }
        both!(self, format!("cast(v{x})"), |x| x.cast_to(dtype))
    }

    /// An earlier value or a new array that broadcasts with `x`.
    fn partner(&mut self, x: usize, dtype: DType) -> usize {
        let mut shape = self.shape(x);
        let fits =
            |other: &[usize], shape: &[usize]| broadcast_len(shape, other).is_some_and(|len| len <= self.largest);
        let earlier = (0..self.values.len()).filter(|&y| y != x && self.values[y].is_exact);
        let earlier: Vec<usize> = earlier.filter(|&y| fits(self.values[y].eager.shape(), &shape)).collect();
        if let Some(y) = self.rng.choice(earlier).filter(|_| self.rng.u8(..3) > 0) {
            return self.cast(y, dtype);
        }
        let grown: Vec<usize> = shape.iter().map(|&len| if len == 1 { self.rng.usize(1..12) } else { len }).collect();
        if fits(&grown, &shape) {
            shape = grown;
        }
        if self.rng.bool() {
            shape.iter_mut().filter(|_| self.rng.u8(..3) == 0).for_each(|len| *len = 1);
            shape.drain(..self.rng.usize(..=shape.len()));
        }
        self.leaf(dtype, &shape)
    }

    fn op<F: Family>(&mut self, dtype: DType) -> Option<Op<F>> {
        self.rng.choice(Op::<F>::all().filter(|op| op.result_dtype(dtype).is_some()).collect::<Vec<_>>())
    }

    fn scalar(&mut self, dtype: DType) -> Literal {
        random_literal(&mut self.rng, dtype, Data::Tame)
    }

    /// An integer with its lowest bit set, if the op would fault on a zero.
    fn divisor<F>(&mut self, op: Op<F>, x: usize) -> usize {
        let dtype = self.values[x].eager.dtype();
        if !dtype.is_integer() || !["div", "rem", "mod"].iter().any(|part| op.name().ends_with(part)) {
            return x;
        }
        both!(self, format!("or(v{x}, 1)"), |x| x.pairwise(PairwiseOp::Or, Literal::from(1)))
    }

    fn step(&mut self) -> Option<usize> {
        let x = self.operand();
        let (dtype, shape) = (self.values[x].eager.dtype(), self.shape(x));
        if self.rng.u8(..10) < self.recipe.reductions {
            return self.reduction(x, dtype);
        }
        Some(match self.rng.u8(..16) {
            0..=3 => {
                let op: TransformOp = self.op(dtype)?;
                let op = match op.parameter_names().count() {
                    0 => op,
                    1 => op.with([[2.0, 0.5, -1.75][self.rng.usize(..3)]]),
                    _ => op.with([1, 3]),
                };
                both!(self, format!("{op:?}(v{x})"), |x| x.transform(op))
            }
            4..=9 => {
                let (op, y): (PairwiseOp, _) = (self.op(dtype)?, self.partner(x, dtype));
                let (x, y) = (self.divisor(op, x), self.divisor(op, y));
                both!(self, format!("{op:?}(v{x}, v{y})"), |x, y| x.pairwise(op, y))
            }
            10 => {
                let (op, value): (ScalarOp, _) = (self.op(dtype)?, self.scalar(dtype));
                let (x, value) = (self.divisor(op, x), if value.get::<f64>() == 0.0 { 1.into() } else { value });
                both!(self, format!("{op:?}(v{x}, {value:?})"), |x| x.scalar(op, value.cast(dtype)))
            }
            11 => {
                let mut axes: Vec<usize> = (0..shape.len()).filter(|_| self.rng.bool()).collect();
                self.rng.shuffle(&mut axes);
                let op: BroadcastOp = self.op(dtype)?;
                let y = self.leaf(dtype, &Vec::from_iter(axes.iter().map(|&axis| shape[axis])));
                let (x, y) = (self.divisor(op, x), self.divisor(op, y));
                both!(self, format!("{op:?}(v{x}, v{y}, {axes:?})"), |x, y| x.broadcast(op, y, &axes))
            }
            12 => {
                let dtype = self.dtype();
                self.cast(x, dtype)
            }
            13 => {
                let (y, value) = (self.partner(x, dtype), self.scalar(dtype));
                let op = if dtype == DType::Bool { PairwiseOp::Eq } else { PairwiseOp::Gt };
                let mask = both!(self, format!("{op:?}(v{y}, {value:?})"), |y| y.pairwise(op.erase(), value));
                if self.rng.bool() {
                    both!(self, format!("select(v{mask}, v{x}, v{y})"), |mask, x, y| {
                        mask.clone().typed::<bool>().unwrap().select(x, y)
                    })
                } else {
                    both!(self, format!("select(v{mask}, {value:?}, v{x})"), |mask, x| {
                        mask.clone().typed::<bool>().unwrap().select(value, x)
                    })
                }
            }
            _ => self.view(x, shape.len()),
        })
    }

    fn view(&mut self, x: usize, rank: usize) -> usize {
        let (mut axes, new) = (Vec::from_iter(0..rank), self.rng.usize(..=rank));
        self.rng.shuffle(&mut axes);
        // A stepped array takes twice the memory for each axis.
        match self.rng.u8(..if rank < 8 { 3 } else { 2 }) {
            0 => both!(self, format!("t(v{x})"), |x| x.t()),
            1 => both!(self, format!("permute(v{x}, {axes:?})"), |x| x.permute(&axes)),
            _ => both!(self, format!("insert_axis(v{x}, {new})"), |x| x.insert_axis(new)),
        }
    }

    /// Mostly one axis, and often the last.
    fn axes(&mut self, rank: usize) -> (Axes, String) {
        let list: Vec<usize> = match self.rng.u8(..8) {
            0..=3 if rank > 0 => vec![rank - 1],
            4..=5 if rank > 0 => vec![self.rng.usize(..rank)],
            _ => (0..rank).filter(|_| self.rng.u8(..3) > 0).collect(),
        };
        if self.rng.bool() {
            (keepdims(&list), format!("keepdims({list:?})"))
        } else {
            ((&list).into(), format!("{list:?}"))
        }
    }

    /// Floats as whole numbers whose sums, or products, are the same in any order.
    fn whole(&mut self, x: usize, op: &str) -> usize {
        if self.recipe.rounds_sums
            || !self.values[x].eager.dtype().is_float()
            || op.contains("max")
            || op.contains("min")
        {
            return x;
        }
        if op == "prod" {
            return both!(self, format!("sign(v{x})"), |x| x.transform(TransformOp::Sign));
        }
        let x = both!(self, format!("clamp(v{x}, -3, 3)"), |x| x.transform(TransformOp::SetRange.with([-3, 3])));
        both!(self, format!("floor(v{x})"), |x| x.transform(TransformOp::Floor))
    }

    fn reduction(&mut self, x: usize, dtype: DType) -> Option<usize> {
        let shape = self.shape(x);
        let (axes, text) = self.axes(shape.len());
        let (name, result) = match self.rng.u8(..8) {
            0..=1 if dtype.is_float() => {
                let op: Reduce3Op = self.op(dtype)?;
                let is_all_pairs = shape.len() == 2 && self.rng.bool();
                let rows = self.rng.usize(1..6).min(self.largest / shape.first().map_or(1, |&len| len.max(1)));
                let y = if is_all_pairs { self.leaf(dtype, &[rows, shape[1]]) } else { self.partner(x, dtype) };
                let (x, y) = (self.whole(x, op.name()), self.whole(y, op.name()));
                let result = if is_all_pairs {
                    both!(self, format!("all_pairs({op:?}, v{x}, v{y})"), |x, y| x.all_pairs(op, y))
                } else {
                    both!(self, format!("{op:?}(v{x}, v{y}, {text})"), |x, y| x.reduce3(op, y, axes.clone()))
                };
                (op.name(), result)
            }
            2 if !shape.contains(&0) => {
                let op: IndexReduceOp = self.op(dtype)?;
                (op.name(), both!(self, format!("{op:?}(v{x}, {text})"), |x| x.index_reduce(op, axes.clone())))
            }
            _ => {
                let op: ReduceOp = self.op(dtype)?;
                // `bias` is all rounding error, which grows with the count.
                let is_unfit = match op.name() {
                    "max" | "min" => shape.contains(&0),
                    name => name == "bias" && shape.iter().product::<usize>() > 200,
                };
                let op = if is_unfit { ReduceOp::Sum.erase() } else { op };
                let x = self.whole(x, op.name());
                (op.name(), both!(self, format!("{op:?}(v{x}, {text})"), |x| x.reduce(op, axes.clone())))
            }
        };
        let is_rounded = ["bias", "std", "var", "norm2", "euclidean", "cosinesimilarity"].contains(&name);
        self.values[result].is_exact = !is_rounded || self.recipe.rounds_sums;
        // Either zero may win, and adding one makes both positive.
        let x = result;
        let zeros = || self.values[x].eager.pairwise(PairwiseOp::Eq, Literal::from(0)).unwrap();
        if !is_rounded && self.values[x].eager.dtype().is_float() && zeros().any(..).to_vec().unwrap()[0] {
            return Some(both!(self, format!("add(v{x}, 0)"), |x| x.pairwise(PairwiseOp::Add, Literal::from(0))));
        }
        Some(x)
    }
}

fn is_dull(array: &DynArray) -> bool {
    let values = array.cast::<f64>();
    let nans = values.is_nan().sum(..).to_vec().unwrap()[0] as usize;
    2 * nans > array.len() || (array.len() > 8 && values.max(..).to_vec().unwrap() == values.min(..).to_vec().unwrap())
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "the graph of seed {}:", self.seed)?;
        for (at, Value { eager, text, .. }) in self.values.iter().enumerate() {
            writeln!(f, "  v{at}: {}{:?} = {text}", eager.dtype(), eager.shape())?;
        }
        Ok(())
    }
}
