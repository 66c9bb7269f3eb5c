//! The handle to a backend.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::Result;
use crate::backend::{Backend, MemoryStats};
use crate::host::RoundTrips;
use crate::lazy::Recipes;
use crate::watch::Watch;

/// Whether a variable of the environment turns its option on.
pub(crate) fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0")
}

/// Where arrays live and ops run. Clones are the same device, and cheap.
#[derive(Clone)]
pub struct Device(Arc<Shared<dyn Backend>>);

/// What the clones of a device have in common.
#[doc(hidden)]
pub struct Shared<B: ?Sized> {
    pub(crate) round_trips: RoundTrips,
    pub(crate) recipes: Recipes,
    pub(crate) watch: Watch,
    pub(crate) is_host: bool,
    pub(crate) backend: B,
}

#[doc(hidden)]
impl std::ops::Deref for Device {
    type Target = Shared<dyn Backend>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Device {
    /// A new device on that backend.
    pub fn new(backend: impl Backend) -> Self {
        Self(Arc::new(Shared {
            round_trips: RoundTrips::new(),
            recipes: Recipes::default(),
            watch: Watch::new(),
            is_host: backend.is_host(),
            backend,
        }))
    }

    /// The backend, if it is a `B`.
    pub fn backend<B: Backend>(&self) -> Option<&B> {
        (&self.backend as &dyn Any).downcast_ref()
    }

    /// A short name such as `cpu` or `cuda:0`. `Display` says more.
    pub fn name(&self) -> String {
        self.backend.name()
    }

    /// Whether its arrays are in the process's own memory.
    #[inline]
    pub fn is_host(&self) -> bool {
        self.0.is_host
    }

    /// How many of the host's threads work on an op. That is 1 for a GPU.
    pub fn threads(&self) -> usize {
        self.backend.threads()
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
        Arc::ptr_eq(&self.0, &other.0)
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
