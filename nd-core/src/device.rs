//! The handle to a backend.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::Result;
use crate::backend::{Backend, MemoryStats};

/// Where arrays live and ops run. Clones are the same device, and cheap.
#[derive(Clone)]
pub struct Device {
    pub(crate) backend: Arc<dyn Backend>,
}

impl Device {
    /// A new device on that backend.
    pub fn new(backend: impl Backend) -> Self {
        Self { backend: Arc::new(backend) }
    }

    /// The backend, if it is a `B`.
    pub fn backend<B: Backend>(&self) -> Option<&B> {
        (&*self.backend as &dyn Any).downcast_ref()
    }

    /// A short name such as `cpu` or `cuda:0`. `Display` says more.
    pub fn name(&self) -> String {
        self.backend.name()
    }

    /// Whether its arrays are in the process's own memory.
    pub fn is_host(&self) -> bool {
        self.backend.is_host()
    }

    /// Waits until all launched work is done. Reading an array waits by itself, so this is for timing.
    pub fn synchronize(&self) -> Result<()> {
        self.backend.synchronize()
    }

    /// What its allocator holds.
    pub fn memory(&self) -> MemoryStats {
        self.backend.memory()
    }

    /// Gives the memory that is kept for reuse back to the system or the driver.
    pub fn trim(&self) -> Result<()> {
        self.backend.trim()
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.backend, &other.backend)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.backend.description())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name())
    }
}
