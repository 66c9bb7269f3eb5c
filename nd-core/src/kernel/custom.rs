//! Users' kernels.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::{Interpreter, NativeLoop, Tile};
use crate::ir::{Expr, Instr, Program};
use crate::lanes::Isa;
use crate::{Faults, Result};

/// A compiled loop over a tile for each of [`Isa::ALL`].
pub(crate) type NativeLoops = [NativeLoop; 4];

/// A valid [`Program`] that can be launched on any device. Clones are cheap, and equal programs are equal kernels.
///
/// The CPU runs one that was made at run time through an interpreter. One that comes from a `#[kernel]` function
/// brings compiled loops.
#[derive(Clone)]
pub struct Kernel(Arc<Parts>);

struct Parts {
    name: &'static str,
    program: Program,
    serial: u64,
    hash: u64,
    can_fault: bool,
    work: usize,
    native: Option<NativeLoops>,
    interpreter: OnceLock<Interpreter>,
    for_groups: OnceLock<Result<Kernel>>,
}

impl Kernel {
    /// The kernel of a program.
    ///
    /// # Errors
    /// If the program is [not valid](Program::validate).
    pub fn new(program: Program) -> Result<Self> {
        program.validate()?;
        Ok(Self::of("kernel", program.tidied(), None))
    }

    /// `program` is valid, and `native` does what it does.
    pub(crate) fn of(name: &'static str, program: Program, native: Option<NativeLoops>) -> Self {
        let (hash, can_fault) =
            (foldhash::fast::FixedState::default().hash_one(&program), program.faulting().pop() == Some(true));
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Parts {
            serial: MADE.fetch_add(1, Ordering::Relaxed),
            name,
            work: work(&program),
            program,
            hash,
            can_fault,
            native,
            interpreter: OnceLock::new(),
            for_groups: OnceLock::new(),
        }))
    }

    /// Its name in messages.
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    /// A number that only its clones share.
    pub(crate) fn serial(&self) -> u64 {
        self.0.serial
    }

    /// The kernel that a reduction by this one launches, which `make` makes once.
    pub(crate) fn for_groups(&self, make: fn(&Program) -> Result<Program>) -> Result<&Self> {
        let kernel = self.0.for_groups.get_or_init(|| Ok(Self::of(self.name(), make(self.program())?, None)));
        kernel.as_ref().map_err(|error| error.clone().during(self.name()))
    }

    /// What it computes.
    pub fn program(&self) -> &Program {
        &self.0.program
    }

    /// Whether it brings compiled loops for the CPU.
    pub fn is_compiled(&self) -> bool {
        self.0.native.is_some()
    }

    /// Whether a launch may raise a fault.
    pub fn can_fault(&self) -> bool {
        self.0.can_fault
    }

    /// A guess at what an item costs, in bytes moved.
    pub fn work(&self) -> usize {
        self.0.work
    }

    /// Runs it on some items in host memory.
    ///
    /// # Safety
    /// The machine has `isa`, and the tile has the program's inputs, results and memories.
    #[inline]
    pub unsafe fn run(&self, isa: Isa, tile: &Tile<'_>) -> Faults {
        // SAFETY: as the caller promises, and the program is valid.
        unsafe {
            match &self.0.native {
                Some(loops) => loops[isa as usize].run_on(self.program(), self.work(), tile, 1, &[]),
                None => self.0.interpreter.get_or_init(|| Interpreter::new(self.program())).run(isa, tile),
            }
        }
    }

    /// Runs a kernel without memories on several rows of items, if it has a way to do that at once.
    ///
    /// # Safety
    /// As [`run`](Self::run) for each row. `pitches` has the bytes from one row to the next for each result, and then
    /// for each input. No input counts, and one that is the same for all items is so in all rows.
    #[inline]
    pub unsafe fn run_rows(&self, isa: Isa, first: &Tile<'_>, rows: usize, pitches: &[isize]) -> Option<Faults> {
        let native = self.0.native.as_ref().map(|loops| &loops[isa as usize]).filter(|own| own.lanes <= first.len)?;
        // SAFETY: as the caller promises.
        Some(unsafe { native.run_on(self.program(), self.work(), first, rows, pitches) })
    }
}

/// One byte for two instructions, with loops of 16 rounds.
pub(crate) fn work(program: &Program) -> usize {
    let mut works: Vec<usize> = Vec::new();
    for function in program.functions() {
        let (mut work, mut rounds) = (0usize, vec![usize::from(!function.is_rare)]);
        for instr in &function.instrs {
            let now = rounds[rounds.len() - 1];
            match instr {
                Instr::Loop => rounds.push(now.saturating_mul(16)),
                Instr::If(_) | Instr::Block => rounds.push(now),
                Instr::End => _ = rounds.pop(),
                Instr::Call { subroutine, .. } => work = work.saturating_add(now.saturating_mul(works[*subroutine])),
                Instr::Let(_, Expr::Op(..)) => work = work.saturating_add(now.saturating_mul(16)),
                _ => work = work.saturating_add(now),
            }
        }
        works.push(work);
    }
    works[program.subroutines.len()] / 2 + 1
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.0.hash == other.0.hash && self.program() == other.program())
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash.hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.name())
    }
}
