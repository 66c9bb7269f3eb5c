//! Several light float ops in one loop, with the running value in registers.
//!
//! A loop for each op would read one operand after another and then write, which leaves memory idle in between. A chain
//! is interpreted anew for every few vectors, so it reads all its operands at once, as a compiled expression would.

use std::ops::Range;

use super::{MapKernel, prefetch_ahead};
use crate::DType;
use crate::formula::arithmetic::{max, min};
use crate::lanes::{Isa, OneLane, Real, Target, Value, Vector, per_isa};

/// What a [`Link`] does, of the running value `x` and its operand `y`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// `x = y`
    Load,
    /// `y = x`
    Store,
    /// `y = x`, past the cache. A chain has at most one, and its thread has to fence before the data is read.
    Stream,
    /// Asks for a later part of `y`, which is in main memory.
    Prefetch,
    /// `x = x + y`
    Add,
    /// `x = x - y`
    Sub,
    /// `x = y - x`
    Rsub,
    /// `x = x * y`
    Mul,
    /// `x = x / y`
    Div,
    /// `x = y / x`
    Rdiv,
    /// `x = max(x, y)`
    Max,
    /// `x = max(y, x)`
    Rmax,
    /// `x = min(x, y)`
    Min,
    /// `x = min(y, x)`
    Rmin,
    /// `x = x * x`
    Square,
    /// `x = -x`
    Neg,
    /// `x = |x|`
    Abs,
    /// `x = √x`
    Sqrt,
}

impl Action {
    /// What a built-in kernel is with the running value as its first operand, and as its last.
    pub fn of(kernel: &MapKernel) -> Option<(Self, Self)> {
        let is_real = kernel.inputs().iter().all(|dtype| matches!(dtype, DType::F32 | DType::F64));
        Some(match kernel.name() {
            _ if !is_real => return None,
            "add" => (Self::Add, Self::Add),
            "sub" => (Self::Sub, Self::Rsub),
            "mul" => (Self::Mul, Self::Mul),
            "div" => (Self::Div, Self::Rdiv),
            "max" => (Self::Max, Self::Rmax),
            "min" => (Self::Min, Self::Rmin),
            "neg" => (Self::Neg, Self::Neg),
            "abs" => (Self::Abs, Self::Abs),
            "sqrt" => (Self::Sqrt, Self::Sqrt),
            _ => return None,
        })
    }
}

/// How an operand lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// An element for each of the run's.
    Run,
    /// One element for all.
    One,
    /// [`Link::SPILL_BYTES`] that keep a value for a later link.
    Spill,
}

/// One step of a chain.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The action, doubled, plus 1 for [`Extent::One`]: one jump then finds its code.
    code: u32,
    /// What of an element's position moves the operand.
    moves: usize,
    start: *mut u8,
    /// The bytes from one row to the next.
    pitch: isize,
}

impl Link {
    /// The room for a spill.
    pub const SPILL_BYTES: usize = 512;

    /// An action with its operand, whose rows are `pitch` bytes apart. An action of `x` alone ignores that.
    #[inline]
    pub fn new(action: Action, extent: Extent, start: *mut u8, pitch: isize) -> Self {
        let moves = if extent == Extent::Run { usize::MAX } else { 0 };
        Self { code: 2 * action as u32 + u32::from(extent == Extent::One), moves, start, pitch }
    }

    /// Runs a chain on `rows` rows of `len` elements of f32 or f64, and uses the links up.
    ///
    /// # Safety
    /// The machine has `isa`. Each operand is as its extent says, and a run that is stored overlaps no other.
    #[inline]
    pub unsafe fn run(isa: Isa, dtype: DType, (rows, len): (usize, usize), links: &mut [Link]) {
        type Entries = [unsafe fn(usize, usize, &mut [Link]); 4];
        const SINGLE: Entries = per_isa!(X => entry::<f32, X, <X as Target>::Lanes<f32, 8>>);
        const DOUBLE: Entries = per_isa!(X => entry::<f64, X, <X as Target>::Lanes<f64, 4>>);
        // SAFETY: as the caller promises.
        unsafe { (if dtype == DType::F32 { &SINGLE } else { &DOUBLE })[isa as usize](rows, len, links) }
    }
}

/// `Wide` has eight registers, which pay for the jump of a link.
unsafe fn entry<T: Real, X: Target, Wide: Vector>(rows: usize, len: usize, links: &mut [Link]) {
    // SAFETY: see `Link::run`. Each sweep gets at least one vector.
    X::enter(inlined!(move || unsafe {
        let streamed = links.iter().position(|link| link.code == 2 * Action::Stream as u32);
        for _ in 0..rows {
            if len >= Wide::LANES {
                // The second vector moves back to start on a cache line of what is streamed.
                let is_wide = Wide::LANES * size_of::<T>() >= 64;
                let overlap = streamed.filter(|_| is_wide).map_or(0, |at| links[at].start.addr() % 64 / size_of::<T>());
                sweep::<T, Wide>(len, overlap, links);
            } else if len >= X::Lanes::<T, 1>::LANES {
                sweep::<T, X::Lanes<T, 1>>(len, 0, links);
            } else {
                sweep::<T, OneLane>(len, 0, links);
            }
            links.iter_mut().for_each(|link| link.start = link.start.wrapping_offset(link.pitch));
        }
    }))
}

#[inline(always)]
unsafe fn sweep<T: Real, E: Vector>(len: usize, mut overlap: usize, links: &[Link]) {
    const { assert!(E::LANES * size_of::<T>() <= Link::SPILL_BYTES) };
    let mut next = 0;
    while next < len {
        // The last vector moves back to end with the data, and recomputes what it overlaps.
        let (at, mut x) = (next.min(len - E::LANES), Value::<E, T>::of(0));
        let new = next - at..E::LANES - overlap;
        for link in links {
            let place = link.start.cast::<T>().wrapping_add(at & link.moves);
            macro_rules! actions {
                ($($Action:ident |$y:pat_param| $new:expr,)*) => {{
                    #[allow(non_upper_case_globals, non_snake_case)]
                    mod codes {
                        $(pub mod $Action {
                            pub const Vector: u32 = 2 * super::super::Action::$Action as u32;
                            pub const One: u32 = Vector + 1;
                        })*
                    }
                    match link.code {
                        $(codes::$Action::Vector => {
                            let $y = inlined!(|| E::load(place));
                            $new
                        }
                        codes::$Action::One => {
                            let $y = inlined!(|| Value::<E, T>::splat(place.read()));
                            $new
                        })*
                        _ => std::hint::unreachable_unchecked(),
                    }
                }};
            }
            // SAFETY: the operand has these lanes, and `Link::new` makes only these codes.
            unsafe {
                actions! {
                    Load |y| x = y(),
                    Store |_| E::store(place, x),
                    Stream |_| stream(place, x, new.clone()),
                    Prefetch |_| (0..E::LANES).step_by(64 / size_of::<T>()).for_each(|at| prefetch_ahead(place.add(at))),
                    Add |y| x = x + y(),
                    Sub |y| x = x - y(),
                    Rsub |y| x = y() - x,
                    Mul |y| x = x * y(),
                    Div |y| x = x / y(),
                    Rdiv |y| x = y() / x,
                    Max |y| x = max(x, y()),
                    Rmax |y| x = max(y(), x),
                    Min |y| x = min(x, y()),
                    Rmin |y| x = min(y(), x),
                    Square |_| x = x * x,
                    Neg |_| x = -x,
                    Abs |_| x = x.abs(),
                    Sqrt |_| x = x.sqrt(),
                }
            }
        }
        next += E::LANES - std::mem::take(&mut overlap);
    }
}

/// Streams the `new` lanes. One ordinary store among streamed ones would hold them all up while it fetches its line.
#[inline(always)]
unsafe fn stream<T: Real, E: Vector>(to: *mut T, x: Value<E, T>, new: Range<usize>) {
    // SAFETY: the caller provides room for all lanes, which a spill also has.
    unsafe {
        if new.len() == E::LANES && to.addr().is_multiple_of(64) {
            return E::stream(to, x);
        }
        #[cfg(target_arch = "x86_64")]
        if E::LANES * size_of::<T>() >= 64 {
            let mut spill = std::mem::MaybeUninit::<[u64; Link::SPILL_BYTES / 8]>::uninit();
            E::store(spill.as_mut_ptr().cast(), x);
            for word in new.start * size_of::<T>() / 4..new.end * size_of::<T>() / 4 {
                std::arch::x86_64::_mm_stream_si32(
                    to.cast::<i32>().add(word),
                    spill.as_ptr().cast::<i32>().add(word).read(),
                );
            }
            return;
        }
        E::store(to, x)
    }
}
