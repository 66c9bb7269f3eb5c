//! Loading each unit on its first use.

use std::sync::{PoisonError, RwLock};

use cudarc::driver::{result, sys};
use foldhash::HashMap;
use nd_core::{Error, ErrorKind, Result};
use nd_kernels::nvrtc::{self, Target};
use nd_kernels::{BLOCK, ENTRY_POINT, Unit};

use crate::Cuda;
use crate::driver::While;

/// A loaded unit.
#[derive(Clone, Copy)]
pub(crate) struct Function {
    pub handle: sys::CUfunction,
    /// How many full blocks of it the GPU runs at once.
    pub resident_blocks: usize,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

#[derive(Default)]
pub(crate) struct Modules(RwLock<HashMap<Unit, Function>>);

impl Cuda {
    pub(crate) fn function(&self, unit: &Unit) -> Result<Function> {
        if let Some(&function) = self.modules.0.read().unwrap_or_else(PoisonError::into_inner).get(unit) {
            return Ok(function);
        }
        // Without the lock, so that other threads' launches go on. Two that race load it twice, which is harmless.
        let function = self.load(unit)?;
        Ok(*self.modules.0.write().unwrap_or_else(PoisonError::into_inner).entry(unit.clone()).or_insert(function))
    }

    fn load(&self, unit: &Unit) -> Result<Function> {
        let (major, minor) = self.info.compute_capability;
        let missing = || Error::new(ErrorKind::Backend, format!("{} is not among the precompiled units", unit.name()));
        let image = match unit.module() {
            Some(_) => nd_kernels::precompiled(&unit.for_generation(major)).ok_or_else(missing)?,
            None => nvrtc::compile(&unit.source(), Target::Cubin(major, minor))?,
        };
        self.context.bind()?;
        // SAFETY: the image is a cubin or zero-terminated PTX, and its module is never unloaded.
        let load = || unsafe {
            let handle =
                result::module::get_function(result::module::load_data(image.as_ptr().cast())?, ENTRY_POINT.into())?;
            let blocks = result::occupancy::max_active_block_per_multiprocessor(handle, BLOCK as i32, 0)?;
            Ok(Function { handle, resident_blocks: blocks.max(1) as usize * self.info.multiprocessors })
        };
        load().while_(&format!("loading {}", unit.name()))
    }
}
