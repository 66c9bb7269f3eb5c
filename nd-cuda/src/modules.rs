//! Loading each unit on its first use.

use std::hash::Hash;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock};

use cudarc::driver::{result, sys};
use foldhash::HashMap;
use nd_core::backend::compiling;
use nd_core::{Error, ErrorKind, Result};
use nd_kernels::cache::DiskCache;
use nd_kernels::nvrtc::{self, Target};
use nd_kernels::{BLOCK, Custom, ENTRY_POINT, Unit};

use crate::Cuda;
use crate::driver::{While, lock};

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

struct Loaded<U> {
    functions: RwLock<HashMap<U, Result<Function>>>,
    /// A lock for each unit that is being loaded, so that threads which need it at once compile it once.
    pending: Mutex<HashMap<U, Arc<Mutex<()>>>>,
}

#[derive(Default)]
pub(crate) struct Modules {
    builtin: Loaded<Unit>,
    custom: Loaded<Custom>,
    /// By the handle of the function for one launch.
    grouped: Loaded<usize>,
}

impl<U> Default for Loaded<U> {
    fn default() -> Self {
        Self { functions: RwLock::default(), pending: Mutex::default() }
    }
}

impl<U: Clone + Eq + Hash> Loaded<U> {
    #[inline]
    fn find(&self, unit: &U) -> Option<Result<Function>> {
        self.functions.read().unwrap_or_else(PoisonError::into_inner).get(unit).cloned()
    }

    /// Other units' launches and loads go on meanwhile.
    #[inline]
    fn find_or_load(&self, unit: &U, load: impl FnOnce() -> Result<Function>) -> Result<Function> {
        self.find(unit).unwrap_or_else(|| {
            let gate = lock(&self.pending).entry(unit.clone()).or_default().clone();
            let _turn = lock(&gate);
            let outcome = self.find(unit).unwrap_or_else(|| compiling(load));
            let is_lasting = outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Unsupported);
            if is_lasting {
                self.functions.write().unwrap_or_else(PoisonError::into_inner).insert(unit.clone(), outcome.clone());
                lock(&self.pending).remove(unit);
            }
            outcome
        })
    }

    fn unit_of(&self, function: Function) -> Option<U> {
        let functions = self.functions.read().unwrap_or_else(PoisonError::into_inner);
        functions
            .iter()
            .find(|(_, own)| own.as_ref().is_ok_and(|own| own.handle == function.handle))
            .map(|(unit, _)| unit.clone())
    }
}

impl Cuda {
    pub(crate) fn function(&self, unit: &Unit) -> Result<Function> {
        self.modules.builtin.find_or_load(unit, || {
            let missing =
                || Error::new(ErrorKind::Backend, format!("{} is not among the precompiled units", unit.name()));
            let image =
                nd_kernels::precompiled(&unit.for_generation(self.info.compute_capability.0)).ok_or_else(missing)?;
            self.load(&image, BLOCK).map_err(|error| error.during(unit.name()))
        })
    }

    pub(crate) fn custom_function(&self, unit: Custom) -> Result<Function> {
        self.modules.custom.find_or_load(&unit, || self.compile(&unit.source(), unit.block()))
    }

    /// The form of a function that runs several of its launches at once.
    pub(crate) fn grouped_function(&self, single: Function) -> Result<Function> {
        self.modules.grouped.find_or_load(&single.handle.addr(), || {
            let builtin = self.modules.builtin.unit_of(single).map(|unit| (unit.source(), BLOCK));
            let custom = || self.modules.custom.unit_of(single).map(|unit| (unit.source(), unit.block()));
            let (source, block) = builtin.or_else(custom).expect("each function is that of a unit");
            self.compile(&nd_kernels::grouped(&source), block)
        })
    }

    /// Takes the machine code from the disk cache, or else from NVRTC.
    fn compile(&self, source: &str, block: usize) -> Result<Function> {
        static CACHE: LazyLock<Option<DiskCache>> = LazyLock::new(DiskCache::from_env);
        let (major, minor) = self.info.compute_capability;
        let target = Target::Cubin(major, minor);
        // Another version of NVRTC may have made an image that this driver refuses.
        if let Some(Ok(function)) =
            CACHE.as_ref().and_then(|cache| cache.get(source, target)).map(|image| self.load(&image, block))
        {
            return Ok(function);
        }
        let image = nvrtc::compile(source, target)?;
        CACHE.iter().for_each(|cache| cache.put(source, target, &image));
        self.load(&image, block)
    }

    fn load(&self, image: &[u8], block: usize) -> Result<Function> {
        self.context.bind()?;
        // SAFETY: the image is a cubin or zero-terminated PTX, and its module is never unloaded.
        let load = || unsafe {
            let handle =
                result::module::get_function(result::module::load_data(image.as_ptr().cast())?, ENTRY_POINT.into())?;
            let blocks = result::occupancy::max_active_block_per_multiprocessor(handle, block as i32, 0)?;
            Ok(Function { handle, resident_blocks: blocks.max(1) as usize * self.info.multiprocessors })
        };
        load().while_("loading a kernel")
    }
}
