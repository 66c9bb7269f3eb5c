//! The CPU backend: SIMD loops chosen at run time, on rayon's threads.
//!
//! A kernel brings its own loop over contiguous elements. This crate cuts a launch into tiles, gets each tile
//! into that form, and shares the tiles among threads.

mod draw;
mod fused;
mod items;
#[cfg(feature = "linalg")]
mod linalg;
mod loops;
mod map;
mod matmul;
mod memory;
mod pairs;
mod reduce;
mod stage;
mod threads;
mod toolkit;

use std::sync::OnceLock;

use nd_core::backend::{
    Address, Backend, DrawLaunch, FusedLaunch, ItemLaunch, MapLaunch, MatmulLaunch, MemoryStats, Outcome, PairLaunch,
    ReduceLaunch, ToolkitLaunch,
};
pub use nd_core::lanes::Isa;
use nd_core::{Device, Result, bail};

use crate::memory::Pool;
use crate::threads::Team;

/// From this many bytes, a launch reads main memory, which is faster for several streams than for one.
const LARGE: usize = 8 << 20;
/// How many bytes ahead a loop asks for what is in main memory.
const AHEAD: usize = 8 << 10;

/// What starting a launch costs, in bytes moved.
const LAUNCH_WORK: usize = 2 << 10;

/// The settings of a CPU device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuOptions {
    /// The most threads that work on an op, the caller's included. Results do not depend on it.
    pub threads: usize,
    /// The instruction set. Elementwise results do not depend on it.
    pub isa: Isa,
    /// The most bytes of freed arrays that are kept for reuse.
    pub pool_bytes: usize,
}

impl Default for CpuOptions {
    /// Every core, the best instruction set, and a pool of 512 MiB.
    fn default() -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Self { threads, isa: Isa::best(), pool_bytes: 512 << 20 }
    }
}

impl CpuOptions {
    /// The defaults, with `ND_THREADS` and `ND_ISA` applied.
    pub fn from_env() -> Result<Self> {
        let mut options = Self::default();
        if let Ok(text) = std::env::var("ND_THREADS") {
            let Ok(threads) = text.parse() else { bail!(Device, "ND_THREADS is {text:?}: set it to a number") };
            options.threads = threads;
        }
        if let Ok(text) = std::env::var("ND_ISA") {
            let Some(isa) = Isa::ALL.into_iter().find(|isa| isa.name() == text) else {
                bail!(Device, "ND_ISA is {text:?}: set it to one of {}", Isa::ALL.map(Isa::name).join(", "));
            };
            options.isa = isa;
        }
        Ok(options)
    }

    /// A new device with threads and a pool of its own. Arrays move to it with `to_device`.
    pub fn open(self) -> Result<Device> {
        if !self.isa.is_available() {
            bail!(Device, "this processor lacks {}: its best instruction set is {}", self.isa, Isa::best());
        }
        if !(1..=Team::MOST_THREADS).contains(&self.threads) {
            bail!(Device, "{} threads cannot be used: ask for 1 to {}", self.threads, Team::MOST_THREADS);
        }
        Ok(Device::new(Cpu {
            isa: self.isa,
            team: Team::new(self.threads)?,
            pool: Pool::new(self.pool_bytes),
            #[cfg(feature = "linalg")]
            solvers: Default::default(),
        }))
    }
}

/// The process's CPU device, opened on first use with [`CpuOptions::from_env`].
pub fn device() -> Result<Device> {
    static DEVICE: OnceLock<Result<Device>> = OnceLock::new();
    DEVICE.get_or_init(|| CpuOptions::from_env()?.open()).clone()
}

/// The backend behind a CPU [`Device`].
pub struct Cpu {
    /// One that the machine has.
    isa: Isa,
    team: Team,
    pool: Pool,
    #[cfg(feature = "linalg")]
    solvers: linalg::Solvers,
}

fn pointer(address: Address) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

// SAFETY: addresses are pointers from the pool, and each loop writes exactly its outputs unless it faults.
unsafe impl Backend for Cpu {
    fn name(&self) -> String {
        "cpu".into()
    }

    fn description(&self) -> String {
        let threads = self.team.threads();
        format!("cpu ({}, {threads} thread{})", self.isa, if threads == 1 { "" } else { "s" })
    }

    fn is_host(&self) -> bool {
        true
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        Ok(self.pool.allocate(bytes)?.expose_provenance() as Address)
    }

    unsafe fn release(&self, address: Address, bytes: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.pool.release(pointer(address), bytes) }
    }

    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { pointer(to).copy_from_nonoverlapping(from.as_ptr(), from.len()) };
        Ok(())
    }

    unsafe fn download(&self, to: *mut u8, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { to.copy_from_nonoverlapping(pointer(from), bytes) };
        Ok(())
    }

    unsafe fn map(&self, launch: &MapLaunch) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        Ok(Outcome::Known(unsafe { map::run(self, launch) }))
    }

    unsafe fn reduce(&self, launch: &ReduceLaunch) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { reduce::run(self, launch) };
        Ok(())
    }

    unsafe fn all_pairs(&self, launch: &PairLaunch) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { pairs::run(self, launch) };
        Ok(())
    }

    #[cfg(feature = "linalg")]
    unsafe fn linalg(&self, launch: &nd_core::backend::LinalgLaunch) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { linalg::run(self, launch) }
    }

    unsafe fn matmul(&self, launch: &MatmulLaunch) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { matmul::run(self, launch) }
    }

    unsafe fn fused(&self, launch: &FusedLaunch<'_>) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { fused::run(self, launch) }.map(Outcome::Known)
    }

    unsafe fn items(&self, launch: &ItemLaunch) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        Ok(Outcome::Known(unsafe { items::run(self, launch) }))
    }

    unsafe fn toolkit(&self, launch: &ToolkitLaunch) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { toolkit::run(self, launch) }.map(Outcome::Known)
    }

    unsafe fn draw(&self, launch: &DrawLaunch) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        Ok(Outcome::Known(unsafe { draw::run(self, launch) }))
    }

    fn threads(&self) -> usize {
        self.team.threads()
    }

    fn each(&self, count: usize, bytes: usize, task: &(dyn Fn(usize) + Sync)) {
        self.team.share(count, count * LAUNCH_WORK + bytes, |numbers| numbers.for_each(task));
    }

    fn memory(&self) -> MemoryStats {
        self.pool.stats()
    }

    fn trim(&self) -> Result<()> {
        self.pool.trim();
        Ok(())
    }
}
