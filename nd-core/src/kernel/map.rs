//! Elementwise kernels.

use std::fmt;
use std::mem::MaybeUninit;

use super::memory::{Columns, in_bf16, load, local, prefetch_ahead, store};
use crate::formula::Formula;
use crate::ir::{Program, trace};
use crate::lanes::{DTypes, Isa, OneLane, Scope, Target, Types, Values, Vector, per_isa};
use crate::ops::Module;
use crate::{DType, Faults};

#[derive(Clone, Copy)]
struct Loop {
    /// The least length that `run` takes.
    lanes: usize,
    run: unsafe fn(usize, &[*mut u8], u32) -> Faults,
}

/// A built-in [`Formula`], which can be launched.
#[derive(Clone, Copy)]
pub struct MapKernel {
    name: &'static str,
    module: Option<Module>,
    can_fault: bool,
    light: bool,
    on_vectors: bool,
    copies: bool,
    converts: bool,
    inputs: DTypes,
    outputs: DTypes,
    trace: fn() -> Program,
    loops: [Loop; 4],
    on_bf16: Option<&'static MapKernel>,
}

impl MapKernel {
    /// The most elements that a loop takes at once.
    pub const MOST_LANES: usize = 64;

    /// The kernel of a formula.
    pub const fn of<F: Formula>() -> &'static Self {
        const { &Self::new::<F>(None) }
    }

    pub(crate) const fn new<F: Formula>(module: Option<Module>) -> Self {
        let plain = Self::plain::<F>(module);
        let is_suited = plain.light && plain.inputs.all_are(DType::F32) && plain.outputs.all_are(DType::F32);
        Self { on_bf16: if is_suited { Some(const { &Self::for_bf16::<F>() }) } else { None }, ..plain }
    }

    const fn for_bf16<F: Formula>() -> Self {
        let plain = Self::plain::<F>(None);
        Self {
            on_vectors: false,
            converts: true,
            inputs: plain.inputs.all_as(DType::U16),
            outputs: plain.outputs.all_as(DType::U16),
            loops: per_isa!(X => Loop { lanes: 1, run: bf16_entry::<F, X> }),
            ..plain
        }
    }

    const fn plain<F: Formula>(module: Option<Module>) -> Self {
        assert!(F::Outputs::DTYPES.then(F::Inputs::DTYPES).count() > F::Inputs::DTYPES.count(), "no outputs");
        Self {
            name: F::NAME,
            module,
            can_fault: F::CAN_FAULT,
            light: F::STRAIGHT && !F::CAN_FAULT,
            on_vectors: runs_on_vectors::<F>(),
            copies: false,
            converts: false,
            inputs: F::Inputs::DTYPES,
            outputs: F::Outputs::DTYPES,
            trace: || trace(|inputs| F::apply(&mut Scope::all(), inputs)),
            loops: per_isa!(X => Loop::new::<F, X>()),
            on_bf16: None,
        }
    }

    pub(crate) const fn copying(self, copies: bool) -> Self {
        Self { copies, ..self }
    }

    /// The formula's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The module of a built-in kernel. Such a kernel is identified by its name and its operands' dtypes.
    pub fn module(&self) -> Option<Module> {
        self.module
    }

    /// Whether a launch may raise a fault. If not, a backend ignores any `Raise` in the program.
    pub fn can_fault(&self) -> bool {
        self.can_fault
    }

    /// Whether it is a few instructions without a branch, so that memory is its limit.
    pub fn is_light(&self) -> bool {
        self.light
    }

    /// Whether the output is just the input.
    pub fn copies(&self) -> bool {
        self.copies
    }

    /// The types in which it takes its inputs.
    pub fn inputs(&self) -> DTypes {
        self.inputs
    }

    /// The types in which it gives its outputs.
    pub fn outputs(&self) -> DTypes {
        self.outputs
    }

    /// The formula as IR.
    pub fn trace(&self) -> Program {
        (self.trace)()
    }

    /// For a light kernel of f32, a twin to [`run`](Self::run) on the bits of bf16 as u16. It converts them in
    /// registers, which takes half as long as through memory.
    pub fn on_bf16(&self) -> Option<&'static Self> {
        self.on_bf16
    }

    /// Whether it is such a twin, whose rounding takes as long as its stores.
    pub fn converts(&self) -> bool {
        self.converts
    }

    /// Whether [`run`](Self::run) takes inputs that do not advance.
    pub fn takes_fixed_inputs(&self) -> bool {
        self.on_vectors
    }

    /// Runs the formula on `len` elements of host memory.
    ///
    /// # Safety
    /// The machine has `isa`. `operands` are the outputs and then the inputs, each `len` contiguous elements of
    /// the kernel's type for it. `len` is not zero, and no output overlaps another operand. If the kernel
    /// [takes such](Self::takes_fixed_inputs), an input whose bit is set in `fixed` may instead be
    /// [`MOST_LANES`](Self::MOST_LANES) copies of one value.
    #[inline]
    pub unsafe fn run(&self, isa: Isa, len: usize, operands: &[*mut u8], fixed: u32) -> Faults {
        let chosen = self.loops[isa as usize];
        // SAFETY: as the caller promises.
        unsafe {
            if len >= chosen.lanes {
                (chosen.run)(len, operands, fixed)
            } else {
                self.run_padded(chosen, len, operands)
            }
        }
    }

    /// Fills the spare lanes with copies of the elements, so that they fault or loop only as those do.
    unsafe fn run_padded(&self, chosen: Loop, len: usize, operands: &[*mut u8]) -> Faults {
        let mut buffers = MaybeUninit::<[[u64; Self::MOST_LANES]; DTypes::CAPACITY]>::uninit();
        let first = buffers.as_mut_ptr().cast::<[u64; Self::MOST_LANES]>();
        let padded = local(operands.len(), |at| first.wrapping_add(at).cast::<u8>());
        // SAFETY: each buffer has room for all lanes of any type, and the caller provides `len` elements.
        unsafe {
            for (at, dtype) in (self.outputs.count()..).zip(self.inputs.iter()) {
                let (mut filled, bytes) = (len * dtype.size(), chosen.lanes * dtype.size());
                padded[at].copy_from_nonoverlapping(operands[at], filled);
                while filled < bytes {
                    padded[at].add(filled).copy_from_nonoverlapping(padded[at], filled.min(bytes - filled));
                    filled *= 2;
                }
            }
            let faults = (chosen.run)(chosen.lanes, &padded, 0);
            for (at, dtype) in self.outputs.iter().enumerate() {
                operands[at].copy_from_nonoverlapping(padded[at], len * dtype.size());
            }
            faults
        }
    }
}

impl fmt::Debug for MapKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MapKernel({})", self.name)
    }
}

/// Whether a formula gets explicit vectors. A straight one gains from them only if an input may stay fixed, and
/// loses if its types are narrow or mixed, or if it divides integers.
const fn runs_on_vectors<F: Formula>() -> bool {
    let size = F::Inputs::DTYPES.get(0).size();
    let is_uniform = size >= 4 && F::Inputs::DTYPES.then(F::Outputs::DTYPES).all_have_size(size);
    !F::STRAIGHT || (!F::CAN_FAULT && F::Inputs::DTYPES.count() > 1 && is_uniform)
}

impl Loop {
    /// Four registers of the leading type are worked on at once, which hides their latency.
    const fn new<F: Formula, X: Target>() -> Self {
        let lanes = if !runs_on_vectors::<F>() {
            1
        } else if F::Inputs::DTYPES.leads_wide() {
            X::Lanes::<f64, 2>::LANES
        } else {
            X::Lanes::<f32, 4>::LANES
        };
        assert!(lanes <= MapKernel::MOST_LANES);
        Self { lanes, run: entry::<F, X> }
    }
}

unsafe fn entry<F: Formula, X: Target>(len: usize, operands: &[*mut u8], fixed: u32) -> Faults {
    // SAFETY: see `MapKernel::run`, which also sees to the least length.
    X::enter(inlined!(move || unsafe {
        if const { !runs_on_vectors::<F>() } {
            sweep::<F, OneLane, OneLane>(len, operands, 0)
        } else if const { F::Inputs::DTYPES.leads_wide() } {
            sweep::<F, X::Lanes<f64, 2>, X::Lanes<f64, 1>>(len, operands, fixed)
        } else {
            sweep::<F, X::Lanes<f32, 4>, X::Lanes<f32, 1>>(len, operands, fixed)
        }
    }))
}

unsafe fn bf16_entry<F: Formula, X: Target>(len: usize, operands: &[*mut u8], _: u32) -> Faults {
    X::enter(inlined!(move || {
        let outputs = const { F::Outputs::DTYPES.count() };
        let starts = local(outputs + const { F::Inputs::DTYPES.count() }, inlined!(|at| operands[at]));
        for at in 0..len as isize {
            let columns = inlined!(|first| Columns::new(&starts, first, inlined!(move |_| at)));
            // SAFETY: see `MapKernel::run`.
            unsafe {
                in_bf16(columns(outputs), columns(0), inlined!(|inputs| F::apply::<OneLane>(&mut Scope::all(), inputs)))
            };
        }
    }));
    Faults::NONE
}

/// The operands of a loop. An input moves if all bits of its entry in `moves` are set.
struct Run {
    starts: [*mut u8; DTypes::CAPACITY],
    moves: [isize; DTypes::CAPACITY],
}

impl Run {
    /// # Safety
    /// All lanes from `at` lie within the operands.
    #[inline(always)]
    unsafe fn apply<F: Formula, E: Vector>(&self, scope: &mut Scope<E>, at: usize) {
        let (Self { starts, moves }, outputs, at) = (self, const { F::Outputs::DTYPES.count() }, at as isize);
        if const { !F::STRAIGHT && E::LANES > 1 } {
            // Arithmetic this long leaves the processor no room to run ahead to the next loads by itself.
            for input in outputs..outputs + const { F::Inputs::DTYPES.count() } {
                let size = const { F::Outputs::DTYPES.then(F::Inputs::DTYPES) }.get(input).size();
                let next = starts[input].wrapping_offset((at & moves[input]) * size as isize);
                prefetch_lines(next, E::LANES * size);
            }
        }
        // SAFETY: as the caller promises.
        unsafe {
            let inputs: Values<E, F::Inputs> = load(Columns::new(starts, outputs, inlined!(|input| at & moves[input])));
            store(Columns::new(starts, 0, inlined!(|_| at)), F::apply(scope, inputs));
        }
    }
}

#[inline(always)]
fn prefetch_lines(start: *const u8, bytes: usize) {
    for line in 0..bytes.div_ceil(64) {
        prefetch_ahead(start.wrapping_add(64 * line));
    }
}

#[inline(always)]
unsafe fn sweep<F: Formula, E: Vector, Narrow: Vector>(len: usize, operands: &[*mut u8], fixed: u32) -> Faults {
    let count = const { F::Outputs::DTYPES.count() + F::Inputs::DTYPES.count() };
    let run = Run {
        starts: local(count, inlined!(|at| operands[at])),
        moves: local(count, inlined!(|at| (fixed >> at & 1) as isize - 1)),
    };
    let (mut scope, mut next) = (Scope::<E>::all(), 0);
    // SAFETY: `len` is at least one vector. The last moves back to end with the data, and recomputes what it overlaps.
    unsafe {
        if const { F::STRAIGHT && E::LANES > 1 } {
            // Stores are the limit, so the wide ones are aligned and narrow ones take the edges. None can fault.
            let (size, mut edges) = (const { F::Outputs::DTYPES.get(0).size() }, Scope::<Narrow>::all());
            next = run.starts[0].addr().wrapping_neg() % (Narrow::LANES * size).min(64) / size;
            if next > 0 {
                run.apply::<F, Narrow>(&mut edges, 0);
            }
            while next + E::LANES <= len {
                run.apply::<F, E>(&mut scope, next);
                next += E::LANES;
            }
            while next < len {
                run.apply::<F, Narrow>(&mut edges, next.min(len - Narrow::LANES));
                next += Narrow::LANES;
            }
        } else {
            while next < len {
                run.apply::<F, E>(&mut scope, if const { E::LANES == 1 } { next } else { next.min(len - E::LANES) });
                next += E::LANES;
            }
        }
    }
    if F::CAN_FAULT { scope.faults() } else { Faults::NONE }
}
