//! Flags through which a launch reports faults, without anyone waiting for it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use nd_core::backend::{Address, Outcome, PendingFaults};
use nd_core::{Faults, Result};

use crate::Cuda;
use crate::driver::{Context, Event, Pinned, lock};
use crate::graph::with_capture;

/// A byte for each kind of fault.
type Bytes = [u8; FLAG_BYTES];
pub(crate) const FLAG_BYTES: usize = 8;
const FLAGS_AT_ONCE: usize = 64;

/// Bytes in host memory that a launch sets, and the event after which they are final.
type Slot = (Pinned, Event);

/// The slots that no one asks about any more, oldest first. Their launches may still be running.
#[derive(Clone, Default)]
pub(crate) struct Flags(Arc<Mutex<VecDeque<Slot>>>);

pub(crate) struct Flag {
    slot: Slot,
    known: OnceLock<Faults>,
    home: Flags,
}

impl Cuda {
    /// Gives `launch` the address of a flag that outlives it, if it can fault.
    #[inline]
    pub(crate) fn watched(&self, can_fault: bool, launch: impl FnOnce(Address) -> Result<()>) -> Result<Outcome> {
        let of_graph = || with_capture(|capture| capture.flags());
        if let Some(flags) = if can_fault { of_graph() } else { Some(0) } {
            return launch(flags).map(|()| Outcome::Known(Faults::NONE));
        }
        let flag = self.flags.take(self.context)?;
        launch(flag.address()).and(flag.seal())?;
        Ok(Outcome::Pending(Arc::new(flag)))
    }
}

impl Flags {
    /// A cleared flag for one launch.
    pub fn take(&self, context: Context) -> Result<Flag> {
        let mut spare = lock(&self.0);
        if !spare.front().is_some_and(|(_, event)| event.has_passed()) {
            let page = context.allocate_pinned(FLAGS_AT_ONCE * size_of::<Bytes>())?;
            for at in 0..FLAGS_AT_ONCE {
                spare.push_front((Pinned(page.0.wrapping_add(at * size_of::<Bytes>())), Event::new(context)?));
            }
        }
        let slot = spare.pop_front().expect("there is a free slot");
        // SAFETY: the last launch that could write these bytes is over.
        unsafe { slot.0.0.cast::<Bytes>().write_volatile(Bytes::default()) };
        Ok(Flag { slot, known: OnceLock::new(), home: self.clone() })
    }
}

impl Flag {
    pub fn address(&self) -> Address {
        self.slot.0.0.addr() as Address
    }

    /// Notes that every launch with this flag is in the stream.
    pub fn seal(&self) -> Result<()> {
        self.slot.1.record()
    }

    /// The faults, once the event has passed.
    fn read(&self) -> Faults {
        // SAFETY: the bytes are this flag's, and no longer written.
        let bytes = || unsafe { self.slot.0.0.cast::<Bytes>().read_volatile() };
        *self.known.get_or_init(|| Faults(bytes().iter().rev().fold(0, |bits, &byte| bits << 1 | byte)))
    }
}

impl PendingFaults for Flag {
    fn poll(&self) -> Option<Faults> {
        self.known.get().copied().or_else(|| self.slot.1.has_passed().then(|| self.read()))
    }

    fn wait(&self) -> Result<Faults> {
        self.slot.1.wait().map(|()| self.read())
    }
}

impl Drop for Flag {
    fn drop(&mut self) {
        lock(&self.home.0).push_back(self.slot);
    }
}
