//! Several float ops in one loop, with the running value in registers.
//!
//! A loop for each op would read one operand after another and then write, which leaves memory idle in between. A chain
//! is interpreted anew for every few vectors, so it reads all its operands at once, as a compiled expression would.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::memory::prefetch_far;
use super::{MapKernel, stream_bytes};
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
    /// Brings `y`, at any address, into the second-level cache.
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
    /// `x = f(x)`, by the loop of the kernel that [`Link::applying`] names.
    Apply,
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
            _ if kernel.inputs().count() == 1 && kernel.outputs() == kernel.inputs() && !kernel.can_fault() => {
                (Self::Apply, Self::Apply)
            }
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

    /// [`Action::Apply`] of a kernel for which [`Action::of`] gives that. It is slow on rows of under
    /// [`SPILL_BYTES`](Self::SPILL_BYTES).
    #[inline]
    pub fn applying(kernel: &'static MapKernel) -> Self {
        Self::new(Action::Apply, Extent::Spill, std::ptr::from_ref(kernel).cast_mut().cast(), 0)
    }

    /// Runs a chain on `rows` rows of `len` elements of f32 or f64, and uses the links up.
    ///
    /// # Safety
    /// The machine has `isa`. Each operand is as its extent says, each kernel is of that dtype, and a run
    /// that is stored overlaps no other.
    #[inline]
    pub unsafe fn run(isa: Isa, dtype: DType, (rows, len): (usize, usize), links: &mut [Link]) {
        type Entries = [unsafe fn(Isa, usize, usize, &mut [Link]); 4];
        const SINGLE: Entries = per_isa!(X => entry::<f32, X, <X as Target>::Lanes<f32, 8>>);
        const DOUBLE: Entries = per_isa!(X => entry::<f64, X, <X as Target>::Lanes<f64, 4>>);
        // SAFETY: as the caller promises.
        unsafe { (if dtype == DType::F32 { &SINGLE } else { &DOUBLE })[isa as usize](isa, rows, len, links) }
    }
}

#[repr(align(64))]
struct Spill(MaybeUninit<[u8; Link::SPILL_BYTES]>);

impl Spill {
    const EMPTY: Self = Self(MaybeUninit::uninit());

    #[inline(always)]
    fn start<T>(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}

/// `Wide` has eight registers, which pay for the jump of a link.
unsafe fn entry<T: Real, X: Target, Wide: Vector>(isa: Isa, rows: usize, len: usize, links: &mut [Link]) {
    // SAFETY: see `Link::run`. Each sweep is empty, or ends at least one vector into the row.
    X::enter(inlined!(move || unsafe {
        let find = |action: Action| links.iter().position(|link| link.code == 2 * action as u32);
        let (streamed, narrow) = (find(Action::Stream), X::Lanes::<T, 1>::LANES);
        // A short rest takes less time in narrow vectors than in one more that is wide.
        let has_short_rest = len % Wide::LANES <= Wide::LANES / 3 && streamed.or(find(Action::Apply)).is_none();
        let wide = if len < Wide::LANES || has_short_rest { len - len % Wide::LANES } else { len };
        for _ in 0..rows {
            // The second vector moves back to start on a cache line of what is streamed.
            let streamed = streamed.filter(|_| Wide::LANES * size_of::<T>() >= 64);
            sweep::<T, Wide>(
                isa,
                0..wide,
                streamed.map_or(0, |at| links[at].start.addr() % 64 / size_of::<T>()),
                links,
            );
            if len >= narrow {
                sweep::<T, X::Lanes<T, 1>>(isa, wide..len, 0, links);
            } else {
                sweep::<T, OneLane>(isa, wide..len, 0, links);
            }
            links.iter_mut().for_each(|link| link.start = link.start.wrapping_offset(link.pitch));
        }
    }))
}

#[inline(always)]
unsafe fn sweep<T: Real, E: Vector>(isa: Isa, part: Range<usize>, mut overlap: usize, links: &[Link]) {
    const { assert!(E::LANES * size_of::<T>() <= Link::SPILL_BYTES) };
    let (mut next, len) = (part.start, part.end);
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
                    Stream |_| stream(isa, place, x, new.clone()),
                    Prefetch |_| (0..E::LANES).step_by(64 / size_of::<T>()).for_each(|at| prefetch_far(place.wrapping_add(at))),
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
                    Apply |_| x = apply(isa, &*place.cast(), x),
                }
            }
        }
        next += E::LANES - std::mem::take(&mut overlap);
    }
}

#[inline(always)]
unsafe fn apply<T: Real, E: Vector>(isa: Isa, kernel: &MapKernel, x: Value<E, T>) -> Value<E, T> {
    let [mut input, mut output] = [Spill::EMPTY; 2];
    // SAFETY: a spill has room for all lanes, and the caller sees to the kernel's types.
    unsafe {
        E::store(input.start(), x);
        kernel.run(isa, E::LANES, &[output.start(), input.start()], 0);
        E::load(output.start())
    }
}

/// Streams the `new` lanes.
#[inline(always)]
unsafe fn stream<T: Real, E: Vector>(isa: Isa, to: *mut T, x: Value<E, T>, new: Range<usize>) {
    // SAFETY: the caller provides room for all lanes, which a spill also has.
    unsafe {
        if new.len() == E::LANES && to.addr().is_multiple_of(64) {
            return E::stream(to, x);
        }
        let mut spill = Spill::EMPTY;
        E::store(spill.start(), x);
        stream_bytes(
            isa,
            spill.start::<T>().add(new.start).cast(),
            to.add(new.start).cast(),
            new.len() * size_of::<T>(),
        );
    }
}
