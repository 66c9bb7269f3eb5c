//! Running reductions, made of the folds of the plain ones.

use super::ReduceKernel;
use super::memory::{Packed, load, store};
use crate::DType;
use crate::formula::fold::{product, sum};
use crate::formula::{Fold, Reduction};
use crate::lanes::{Compute, Isa, OneLane, Target, Types, Value, Values, Vector, per_isa};
use crate::ops::{Kernels, ReduceOp};

/// A reduction that can run along a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scan {
    /// The sum.
    Sum,
    /// The product.
    Prod,
}

/// Room for the state of a scan.
pub type ScanState = [u64; 2];

/// The loops of a scan over host memory. Each needs its instruction set, and pointers to the elements that it is told of.
#[derive(Clone, Copy, Debug)]
pub struct ScanLoops {
    /// The state of nothing.
    pub identity: fn() -> ScanState,
    /// The state of two runs, one after the other.
    pub merge: fn(ScanState, ScanState) -> ScanState,
    /// The state of that many elements.
    pub total: unsafe fn(*const u8, usize) -> ScanState,
    /// Scans from the second pointer to the first: that many lines of that length, each from the given state.
    pub along: unsafe fn(*mut u8, *const u8, (usize, usize), ScanState),
    /// Scans down that many rows, a pitch apart, with room for a state for each column.
    pub across: unsafe fn(*mut u8, *const u8, (usize, usize), &mut [ScanState]),
}

impl Scan {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Sum, Self::Prod];
    /// The dtypes that they are compiled for.
    pub const DTYPES: [DType; 3] = [DType::F32, DType::F64, DType::I64];

    /// The reduction for one of those dtypes.
    pub fn reduction(self, dtype: DType) -> &'static ReduceKernel {
        let Kernels::Reduce { kernel, .. } = [ReduceOp::Sum, ReduceOp::Prod][self as usize].row().kernels else {
            unreachable!("both are reductions")
        };
        kernel(dtype).expect("it takes numbers")
    }

    /// The loops for one of those dtypes.
    pub fn loops(self, dtype: DType, isa: Isa) -> &'static ScanLoops {
        const fn of<T: Compute, R: Reduction<Output = T, Fold: Fold<Inputs = T>>>() -> [ScanLoops; 4] {
            per_isa!(X => ScanLoops {
                identity: || packed::<R::Fold>(R::Fold::identity::<OneLane>()),
                merge: |a, b| packed::<R::Fold>(R::Fold::merge::<OneLane>(unpacked::<R::Fold>(a), unpacked::<R::Fold>(b))),
                total: total::<T, R::Fold, X>,
                along: along::<T, R>,
                across: across::<T, R, X>,
            })
        }
        static LOOPS: [[[ScanLoops; 4]; 3]; 2] = [
            [of::<_, sum::Sum<f32>>(), of::<_, sum::Sum<f64>>(), of::<_, sum::IntegerSum<i64>>()],
            [of::<_, product::Prod<f32>>(), of::<_, product::Prod<f64>>(), of::<_, product::IntegerProd<i64>>()],
        ];
        let place = Self::DTYPES.iter().position(|&own| own == dtype).expect("it is compiled for this dtype");
        &LOOPS[self as usize][place][isa as usize]
    }
}

#[inline(always)]
fn packed<F: Fold>(state: Values<OneLane, F::State>) -> ScanState {
    const { assert!(F::State::DTYPES.count() <= 2) };
    let mut words = ScanState::default();
    // SAFETY: the state has at most two fields.
    unsafe { store::<OneLane, _>(Packed(words.as_mut_ptr().cast()), state) };
    words
}

#[inline(always)]
fn unpacked<F: Fold>(mut words: ScanState) -> Values<OneLane, F::State> {
    // SAFETY: as in `packed`, and the fields are numbers.
    unsafe { load::<OneLane, _>(Packed(words.as_mut_ptr().cast())) }
}

#[inline(always)]
unsafe fn step<E: Vector, T: Compute, F: Fold<Inputs = T>>(
    state: Values<E, F::State>,
    from: *const T,
) -> Values<E, F::State> {
    // SAFETY: the caller provides the lanes.
    let item = unsafe { load::<E, _>(Packed(from.cast_mut().cast())) };
    F::step::<E, 1>(state, [item], Value::splat(0), Value::splat(0))
}

/// Takes in the lanes at `from`, and writes their results.
#[inline(always)]
unsafe fn advance<E: Vector, T: Compute, R: Reduction<Output = T, Fold: Fold<Inputs = T>>>(
    state: Values<E, <R::Fold as Fold>::State>,
    to: *mut T,
    from: *const T,
) -> Values<E, <R::Fold as Fold>::State> {
    // SAFETY: the caller provides the lanes, and room for as many.
    unsafe {
        let state = step::<E, T, R::Fold>(state, from);
        E::store(to, R::finish::<E>(state, Value::splat(0.0), Value::splat(0.0)));
        state
    }
}

unsafe fn total<T: Compute, F: Fold<Inputs = T>, X: Target>(from: *const u8, len: usize) -> ScanState {
    #[inline(always)]
    unsafe fn on<E: Vector, T: Compute, F: Fold<Inputs = T>>(from: *const T, len: usize) -> ScanState {
        let (whole, mut wide, mut total) = (len - len % E::LANES, F::identity::<E>(), F::identity::<OneLane>());
        let mut fields = [[0u64; 16]; 2];
        // SAFETY: the caller provides the elements. Each field of the state has 8 bytes, and at most 16 lanes.
        unsafe {
            for at in (0..whole).step_by(E::LANES) {
                wide = step::<E, T, F>(wide, from.add(at));
            }
            store::<E, _>(Packed(fields.as_mut_ptr().cast()), wide);
            for lane in 0..E::LANES {
                let fields = fields.as_flattened();
                total = F::merge::<OneLane>(total, unpacked::<F>([fields[lane], fields[E::LANES + lane]]));
            }
            for at in whole..len {
                total = step::<OneLane, T, F>(total, from.add(at));
            }
        }
        packed::<F>(total)
    }
    // SAFETY: see `ScanLoops`.
    X::enter(inlined!(move || unsafe { on::<X::Lanes<f64, 1>, T, F>(from.cast(), len) }))
}

unsafe fn along<T: Compute, R: Reduction<Output = T, Fold: Fold<Inputs = T>>>(
    to: *mut u8,
    from: *const u8,
    (lines, len): (usize, usize),
    start: ScanState,
) {
    for line in 0..lines {
        let mut state = unpacked::<R::Fold>(start);
        for at in line * len..(line + 1) * len {
            // SAFETY: see `ScanLoops`.
            state = unsafe { advance::<OneLane, T, R>(state, to.cast::<T>().add(at), from.cast::<T>().add(at)) };
        }
    }
}

unsafe fn across<T: Compute, R: Reduction<Output = T, Fold: Fold<Inputs = T>>, X: Target>(
    to: *mut u8,
    from: *const u8,
    (rows, pitch): (usize, usize),
    states: &mut [ScanState],
) {
    /// Goes as far along a row as whole vectors do, and returns where that is.
    #[inline(always)]
    unsafe fn on<E: Vector, T: Compute, R: Reduction<Output = T, Fold: Fold<Inputs = T>>>(
        (to, from): (*mut T, *const T),
        mut at: usize,
        states: &mut [ScanState],
        is_first: bool,
    ) -> usize {
        while at + E::LANES <= states.len() {
            // SAFETY: the row has these columns, whose states fit where theirs are.
            unsafe {
                let place = states.as_mut_ptr().add(at).cast();
                let state = if is_first { R::Fold::identity::<E>() } else { load::<E, _>(Packed(place)) };
                store::<E, _>(Packed(place), advance::<E, T, R>(state, to.add(at), from.add(at)));
            }
            at += E::LANES;
        }
        at
    }
    // SAFETY: see `ScanLoops`.
    X::enter(inlined!(move || unsafe {
        for row in 0..rows {
            let places = (to.cast::<T>().add(row * pitch), from.cast::<T>().add(row * pitch));
            let rest = on::<X::Lanes<f64, 1>, T, R>(places, 0, states, row == 0);
            on::<OneLane, T, R>(places, rest, states, row == 0);
        }
    }))
}
