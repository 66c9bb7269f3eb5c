//! The CUDA backend. The driver is loaded at run time, so a program that has this backend starts without a GPU.
//!
//! Each device has one stream, and everything happens in that stream's order.

mod args;
mod draw;
mod driver;
mod faults;
mod fused;
mod graph;
mod info;
#[cfg(feature = "interop")]
pub mod interop;
mod items;
mod libraries;
#[cfg(feature = "linalg")]
mod linalg;
mod map;
mod matmul;
mod memory;
mod modules;
mod pairs;
mod reduce;
mod stamp;
mod toolkit;
mod transfer;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use nd_core::backend::{
    Address, Backend, DrawLaunch, FusedLaunch, ItemLaunch, Linker, MapLaunch, MatmulLaunch, MemoryStats, Outcome,
    PairLaunch, ReduceLaunch, Stamp, ToolkitLaunch,
};
use nd_core::{DType, Device, Error, ErrorKind, Kernel, Precision, Result};
use nd_kernels::{Custom, ItemUnit};

use crate::driver::{Context, lock};
pub use crate::info::{DeviceInfo, devices};
use crate::libraries::Library;

/// GPU number `ordinal`, opened on first use and kept for the life of the process.
///
/// # Errors
/// If there is no driver or no such GPU, or if either is too old.
pub fn device(ordinal: usize) -> Result<Device> {
    static OPEN: Mutex<BTreeMap<usize, Device>> = Mutex::new(BTreeMap::new());
    let mut open = lock(&OPEN);
    if let Some(device) = open.get(&ordinal) {
        return Ok(device.clone());
    }
    let device = Device::new(Cuda::open(ordinal)?);
    open.insert(ordinal, device.clone());
    Ok(device)
}

/// The CUDA C++ of a kernel, in a loop with a thread for each item. It needs neither a GPU nor NVRTC.
pub fn source(kernel: &Kernel) -> String {
    Custom::Items(ItemUnit::typical(kernel)).source()
}

/// The backend behind a CUDA [`Device`].
pub struct Cuda {
    info: DeviceInfo,
    context: Context,
    allocator: memory::Allocator,
    modules: Arc<modules::Modules>,
    /// The same GPU with a stream of its own.
    twin: Mutex<Option<Device>>,
    staging: transfer::Staging,
    flags: faults::Flags,
    /// Counters for reductions, which are zero between launches.
    tickets: Address,
    /// The direction of the next stencil.
    sweeps_up: AtomicBool,
    blas: Library<cudarc::cublas::sys::cublasHandle_t>,
    #[cfg(feature = "linalg")]
    solver: Library<cudarc::cusolver::sys::cusolverDnHandle_t>,
}

impl Cuda {
    fn open(ordinal: usize) -> Result<Self> {
        let info = DeviceInfo::usable(ordinal)?;
        let context = Context::open(ordinal)?;
        let allocator = memory::Allocator::new(info.memory);
        let tickets = allocator.allocate(context, reduce::TICKET_BYTES)?;
        let (modules, twin, staging, flags, blas) = Default::default();
        let cuda = Self {
            info,
            context,
            allocator,
            modules,
            twin,
            staging,
            flags,
            tickets,
            sweeps_up: false.into(),
            blas,
            #[cfg(feature = "linalg")]
            solver: Library::default(),
        };
        // SAFETY: the allocation is new and has that size.
        unsafe { cuda.upload(tickets, &vec![0; reduce::TICKET_BYTES])? };
        Ok(cuda)
    }

    /// Another device on GPU number `ordinal`, which never loads cuBLAS and so multiplies matrices with our own loops.
    /// Each call makes a new one, whose stream and cached memory last as long as the process.
    ///
    /// # Errors
    /// If there is no driver or no such GPU, or if either is too old.
    pub fn without_cublas(ordinal: usize) -> Result<Device> {
        let reason = Error::new(ErrorKind::Unsupported, "this device was opened without cuBLAS: use the device cuda");
        Ok(Device::new(Self { blas: Library::turned_off(reason), ..Self::open(ordinal)? }))
    }

    /// Small blocks spread a small launch over more multiprocessors.
    fn block_size(&self, threads: usize) -> usize {
        if threads < self.info.multiprocessors * nd_kernels::BLOCK { 64 } else { nd_kernels::BLOCK }
    }

    /// What the GPU is.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }
}

// SAFETY: the templates write exactly their outputs, and the one stream keeps all calls in order.
unsafe impl Backend for Cuda {
    fn name(&self) -> String {
        format!("cuda:{}", self.info.ordinal)
    }

    fn description(&self) -> String {
        format!("{} ({})", self.name(), self.info.name)
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        self.allocator.allocate(self.context, bytes)
    }

    unsafe fn release(&self, address: Address, bytes: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.allocator.release(self.context, address, bytes) }
    }

    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.staging.upload(self.context, to, from) }
    }

    unsafe fn download(&self, to: *mut u8, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.staging.download(self.context, std::slice::from_raw_parts_mut(to.cast(), bytes), from) }
    }

    unsafe fn map(&self, launch: &MapLaunch) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        self.watched(launch.kernel.can_fault(), |flags| unsafe { map::run(self, launch, flags) })
    }

    unsafe fn fused(&self, launch: &FusedLaunch<'_>) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        self.watched(launch.can_fault, |flags| unsafe { fused::run(self, launch, flags) })
    }

    unsafe fn items(&self, launch: &ItemLaunch) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        self.watched(launch.kernel.can_fault(), |flags| unsafe { items::run(self, launch, flags) })
    }

    unsafe fn draw(&self, launch: &DrawLaunch) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        self.watched(launch.has_arrays(), |flags| unsafe { draw::run(self, launch, flags) })
    }

    unsafe fn reduce(&self, launch: &ReduceLaunch) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { reduce::run(self, launch) }
    }

    unsafe fn all_pairs(&self, launch: &PairLaunch) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { pairs::run(self, launch) }
    }

    unsafe fn toolkit(&self, launch: &ToolkitLaunch) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { toolkit::run(self, launch) }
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

    fn matmul_multiple(&self, dtype: DType, precision: Precision, shortest_side: usize) -> usize {
        matmul::multiple(dtype, precision, shortest_side)
    }

    fn linker(&self, device: &Device) -> Result<Option<Box<dyn Linker>>> {
        Ok(Some(Box::new(graph::Graphs::new(device)?)))
    }

    fn stamp(&self) -> Result<Box<dyn Stamp>> {
        Ok(Box::new(stamp::TimedEvent::now(self.context)?))
    }

    fn twin(&self) -> Result<Option<Device>> {
        let mut twin = lock(&self.twin);
        if twin.is_none() {
            *twin = Some(Device::new(Self { modules: self.modules.clone(), ..Self::open(self.info.ordinal)? }));
        }
        Ok(twin.clone())
    }

    fn synchronize(&self) -> Result<()> {
        self.context.synchronize()
    }

    fn memory(&self) -> MemoryStats {
        self.allocator.stats()
    }

    fn trim(&self) -> Result<()> {
        self.allocator.trim(self.context)
    }
}
