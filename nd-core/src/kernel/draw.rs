//! Kernels that fill arrays with random numbers.

use std::fmt;

use super::memory::{Columns, load, local};
use crate::ir::tracer::Tracer;
use crate::ir::{Program, trace};
use crate::lanes::{
    Bundle, Compute, DTypes, Executor, Isa, OneLane, Scope, Source, Target, Types, Value, Values, Vector, lane_numbers,
    per_isa,
};
use crate::random::sampler::{Sampler, finish_checked, group};
use crate::random::{Cursor, Key};
use crate::{DType, Element, Faults, Literal, Result, bail};

/// A distribution, which can be launched.
pub struct DrawKernel {
    name: &'static str,
    names: &'static [&'static str],
    rule: &'static str,
    share: usize,
    parameters: DTypes,
    output: DType,
    accepts: fn(&[Literal]) -> bool,
    trace: fn() -> DrawPrograms,
    loops: [unsafe fn(&DrawTile<'_>) -> Faults; 4],
}

/// A [`DrawKernel`] as IR. The element `index` takes the raw value `index % share` of the group `index / share`.
pub struct DrawPrograms {
    /// From the seed, the draw's number and a group's number to four raw values.
    pub group: Program,
    /// From the seed, the draw's number, an element's index, its raw value and its parameters to the element.
    pub element: Program,
}

/// Some neighbouring elements of a draw, in host memory.
#[derive(Clone, Copy, Debug)]
pub struct DrawTile<'a> {
    /// The draw.
    pub key: Key,
    /// The index of the first, which is a multiple of [`DrawKernel::STEP`].
    pub first: u64,
    /// How many there are.
    pub len: usize,
    /// The output and then the parameters, in the kernel's types. Each has `len` elements, rounded up to a multiple
    /// of [`DrawKernel::STEP`], and any of those may be read or written.
    pub operands: &'a [*mut u8],
    /// A bit for each operand that is instead [`DrawKernel::STEP`] copies of one parameter. If all are, none is checked.
    pub fixed: u32,
}

impl DrawKernel {
    /// The most elements that a loop makes at once.
    pub const STEP: usize = 64;

    pub(crate) const fn new<S: Sampler>() -> Self {
        Self {
            name: S::NAME,
            names: S::PARAMETERS,
            rule: S::RULE,
            share: S::SHARE,
            parameters: S::Parameters::DTYPES,
            output: S::Output::DTYPE,
            accepts: |values| S::accepts::<OneLane>(Bundle::gather(&mut values.iter())).get(),
            trace: programs::<S>,
            loops: per_isa!(X => entry::<S, X>),
        }
    }

    /// The distribution's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How many neighbouring elements make a group, which shares a block of Philox: 1, 2 or 4.
    pub fn share(&self) -> usize {
        self.share
    }

    /// The types in which it takes its parameters.
    pub fn parameters(&self) -> DTypes {
        self.parameters
    }

    /// The type in which it gives its output.
    pub fn output(&self) -> DType {
        self.output
    }

    /// The distribution as IR.
    pub fn trace(&self) -> DrawPrograms {
        (self.trace)()
    }

    pub(crate) fn check(&self, values: &[Literal]) -> Result<()> {
        if !(self.accepts)(values) {
            let named: Vec<_> =
                self.names.iter().zip(values).map(|(name, value)| format!("{name} is {value}")).collect();
            bail!(Argument, "{}: {}", named.join(" and "), self.rule);
        }
        Ok(())
    }

    /// Makes a tile's elements.
    ///
    /// # Safety
    /// The machine has `isa`, the tile is as its fields describe, and its output overlaps no parameter.
    #[inline]
    pub unsafe fn run(&self, isa: Isa, tile: &DrawTile<'_>) -> Faults {
        // SAFETY: as the caller promises.
        unsafe { self.loops[isa as usize](tile) }
    }
}

impl fmt::Debug for DrawKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DrawKernel({})", self.name)
    }
}

impl Source<OneLane> for std::slice::Iter<'_, Literal> {
    fn next<T: Compute>(&mut self) -> Value<OneLane, T> {
        Value::splat(Iterator::next(self).expect("there is a value for each parameter").get())
    }
}

/// An element of an array, whose group has taken the first block if it shares one.
#[inline(always)]
fn element<S: Sampler, E: Executor>(
    scope: &mut Scope<E>,
    start: Cursor<E>,
    raw: Value<E, S::Raw>,
    parameters: Values<E, S::Parameters>,
    checks: bool,
) -> Value<E, S::Output> {
    finish_checked::<S, E>(scope, &mut Cursor { position: Value::of(S::SHARE > 1), ..start }, raw, parameters, checks)
}

fn programs<S: Sampler>() -> DrawPrograms {
    DrawPrograms {
        group: trace(|(seed, draw, number)| {
            let [a, b, c, d] = group::<S, Tracer>(&mut Cursor::new(seed, draw, number));
            (a, b, c, d)
        }),
        element: trace(|(seed, draw, index, raw, parameters)| {
            element::<S, Tracer>(&mut Scope::all(), Cursor::new(seed, draw, index), raw, parameters, true)
        }),
    }
}

/// Philox holds its words in 64-bit lanes, so one register's worth of items already fills half of AVX2's registers.
unsafe fn entry<S: Sampler, X: Target>(tile: &DrawTile<'_>) -> Faults {
    // SAFETY: see `DrawKernel::run`.
    X::enter(inlined!(move || unsafe {
        if const { size_of::<S::Word>() == 8 } {
            sweep::<S, X::Lanes<f64, 1>>(*tile)
        } else {
            sweep::<S, X::Lanes<f32, 1>>(*tile)
        }
    }))
}

/// Each lane is a group. Their raw values are then put in the order of the elements.
#[inline(always)]
unsafe fn sweep<S: Sampler, E: Vector>(tile: DrawTile<'_>) -> Faults {
    const { assert!(DrawKernel::STEP.is_multiple_of(S::SHARE * E::LANES)) };
    let count = 1 + const { S::Parameters::DTYPES.count() };
    let starts = local(count, inlined!(|at| tile.operands[at]));
    let moves = local(count, inlined!(|at| (tile.fixed >> at & 1) as isize - 1));
    let checks = tile.fixed.count_ones() as usize != count - 1;
    let (seed, draw) = (Value::splat(tile.key.seed), Value::splat(tile.key.draw));
    let from = inlined!(|first: u64| Cursor::new(seed, draw, lane_numbers::<E>().cast() + Value::splat(first)));
    let (mut scope, mut at) = (Scope::<E>::all(), 0);
    while at < tile.len {
        let mut raws = group::<S, E>(&mut from((tile.first + at as u64) / S::SHARE as u64));
        if const { S::SHARE == 4 } {
            let (even, odd) = (E::zip(raws[0], raws[2]), E::zip(raws[1], raws[3]));
            ((raws[0], raws[1]), (raws[2], raws[3])) = (E::zip(even.0, odd.0), E::zip(even.1, odd.1));
        } else if const { S::SHARE == 2 } {
            (raws[0], raws[1]) = E::zip(raws[0], raws[1]);
        }
        for &raw in &raws[..S::SHARE] {
            // SAFETY: the operands reach to the next multiple of the step.
            unsafe {
                let parameters = load(Columns::new(&starts, 1, inlined!(|input| at as isize & moves[input])));
                let value = element::<S, E>(&mut scope, from(tile.first + at as u64), raw, parameters, checks);
                E::store(starts[0].cast::<S::Output>().add(at), value);
            }
            at += E::LANES;
        }
    }
    scope.faults()
}
