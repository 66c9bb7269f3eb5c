//! Any launch, as something to run, keep and look at.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::{
    Address, Backend, DrawLaunch, FusedLaunch, Fusion, ItemInput, ItemLaunch, MapLaunch, MatmulLaunch, Operand,
    Outcome, PairLaunch, ReduceLaunch, ToolkitLaunch,
};
use crate::{Faults, Literal, Result};

/// Gives each address its new place, and leaves one alone that is in no array.
pub type Relocation<'a> = dyn Fn(Address) -> Address + 'a;

/// A launch of any kind.
pub trait Command: Send + Sync {
    /// Calls the backend's method for it.
    ///
    /// # Safety
    /// The launch is valid on that backend.
    unsafe fn run(&self, backend: &dyn Backend) -> Result<Outcome>;

    /// The same launch on other memory, which is aligned alike.
    fn moved(&self, to: &Relocation<'_>) -> Box<dyn Command>;

    /// A hash that the launches of one kernel share, if such launches can be grouped.
    fn family(&self) -> Option<u64> {
        None
    }

    /// The scalars that it computes with, or `None` if it only moves elements.
    fn scalars(&self) -> Option<Vec<Literal>> {
        Some(Vec::new())
    }
}

const CLEAN: Outcome = Outcome::Known(Faults::NONE);

fn family(kernel: impl Hash) -> Option<u64> {
    Some(foldhash::fast::FixedState::default().hash_one(kernel))
}

fn relocate(operands: &mut [Operand], to: &Relocation<'_>) {
    operands.iter_mut().for_each(|operand| operand.address = to(operand.address));
}

fn changed<C: Command + Clone + 'static>(launch: &C, change: impl FnOnce(&mut C)) -> Box<dyn Command> {
    let mut copy = Box::new(launch.clone());
    change(&mut copy);
    copy
}

fn constants(operands: &[Operand]) -> Option<Vec<Literal>> {
    Some(operands.iter().filter_map(|operand| Some(Literal::from_bits(operand.dtype, operand.constant?))).collect())
}

impl Command for MapLaunch {
    #[inline]
    unsafe fn run(&self, backend: &dyn Backend) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { backend.map(self) }
    }

    fn moved(&self, to: &Relocation<'_>) -> Box<dyn Command> {
        changed(self, |launch| relocate(&mut launch.operands, to))
    }

    fn family(&self) -> Option<u64> {
        family(self.kernel)
    }

    fn scalars(&self) -> Option<Vec<Literal>> {
        // A kernel that moves floats takes their bits.
        constants(&self.operands).filter(|_| self.operands[0].dtype.is_float())
    }
}

impl Command for ReduceLaunch {
    #[inline]
    unsafe fn run(&self, backend: &dyn Backend) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { backend.reduce(self) }.map(|()| CLEAN)
    }

    fn moved(&self, to: &Relocation<'_>) -> Box<dyn Command> {
        changed(self, |launch| relocate(&mut launch.operands, to))
    }

    fn family(&self) -> Option<u64> {
        family(self.kernel)
    }
}

impl Command for PairLaunch {
    unsafe fn run(&self, backend: &dyn Backend) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { backend.all_pairs(self) }.map(|()| CLEAN)
    }

    fn moved(&self, to: &Relocation<'_>) -> Box<dyn Command> {
        changed(self, |launch| relocate(&mut launch.reduction.operands, to))
    }
}

impl Command for MatmulLaunch {
    #[inline]
    unsafe fn run(&self, backend: &dyn Backend) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { backend.matmul(self) }.map(|()| CLEAN)
    }

    fn moved(&self, to: &Relocation<'_>) -> Box<dyn Command> {
        changed(self, |launch| {
            [launch.output, launch.x.address, launch.y.address] = [self.output, self.x.address, self.y.address].map(to)
        })
    }
}

impl Command for ItemLaunch {
    unsafe fn run(&self, backend: &dyn Backend) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { backend.items(self) }
    }

    fn moved(&self, to: &Relocation<'_>) -> Box<dyn Command> {
        changed(self, |launch| relocate(&mut launch.operands, to))
    }

    fn family(&self) -> Option<u64> {
        family(&self.kernel)
    }

    fn scalars(&self) -> Option<Vec<Literal>> {
        let scalar = |input: &ItemInput| if let ItemInput::Scalar(value) = *input { Some(value) } else { None };
        Some(self.inputs.iter().filter_map(scalar).collect())
    }
}

impl Command for DrawLaunch {
    #[inline]
    unsafe fn run(&self, backend: &dyn Backend) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { backend.draw(self) }
    }

    fn moved(&self, to: &Relocation<'_>) -> Box<dyn Command> {
        changed(self, |launch| {
            relocate(&mut launch.operands, to);
            launch.stored_key = self.stored_key.map(|words| words.map(to));
        })
    }

    fn family(&self) -> Option<u64> {
        family(self.kernel)
    }
}

impl Command for ToolkitLaunch {
    #[inline]
    unsafe fn run(&self, backend: &dyn Backend) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { backend.toolkit(self) }
    }

    fn moved(&self, to: &Relocation<'_>) -> Box<dyn Command> {
        changed(self, |launch| launch.addresses().into_iter().for_each(|address| *address = to(*address)))
    }

    fn scalars(&self) -> Option<Vec<Literal>> {
        match self {
            Self::Gather(_) => None,
            Self::Scatter(launch) => constants(&[launch.values]),
            _ => Some(Vec::new()),
        }
    }
}

/// A [`FusedLaunch`] that owns its parts.
struct KeptFusion {
    fusion: Arc<Fusion>,
    operands: Vec<Operand>,
    scalars: Vec<Literal>,
}

impl KeptFusion {
    fn launch(&self) -> FusedLaunch<'_> {
        FusedLaunch { fusion: &self.fusion, operands: &self.operands, scalars: &self.scalars }
    }
}

impl Command for FusedLaunch<'_> {
    #[inline]
    unsafe fn run(&self, backend: &dyn Backend) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { backend.fused(self) }
    }

    fn moved(&self, to: &Relocation<'_>) -> Box<dyn Command> {
        let mut operands = self.operands.to_vec();
        relocate(&mut operands, to);
        Box::new(KeptFusion { fusion: self.fusion.clone(), operands, scalars: self.scalars.into() })
    }

    fn family(&self) -> Option<u64> {
        family(&self.nodes)
    }

    fn scalars(&self) -> Option<Vec<Literal>> {
        Some(self.scalars.into())
    }
}

impl Command for KeptFusion {
    unsafe fn run(&self, backend: &dyn Backend) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { self.launch().run(backend) }
    }

    fn moved(&self, to: &Relocation<'_>) -> Box<dyn Command> {
        self.launch().moved(to)
    }

    fn family(&self) -> Option<u64> {
        self.launch().family()
    }

    fn scalars(&self) -> Option<Vec<Literal>> {
        self.launch().scalars()
    }
}
