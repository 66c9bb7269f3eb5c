//! The memory behind arrays, and the faults that its content may depend on.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::backend::{Address, PendingFaults};
use crate::lock::lock;
use crate::plan::Mark;
use crate::{Device, Element, Faults, Result};

/// Beyond this many launches of unknown outcome, a storage waits for the oldest.
const MOST_PENDING: usize = 16;

const READ_BACK: &str = "a step cannot read an array back, or use an op whose result's shape depends on the elements: \
    keep the value on the device, or use a `Probe` or `Step::host_map`";

enum Owner {
    /// The device's allocator, unless there are no bytes.
    Device,
    /// A `Vec`, or another owner of memory, that was taken over.
    Adopted(Box<dyn Any + Send + Sync>),
    /// A user's slice, which the lifetime of a view keeps alive.
    User,
}

/// A launch whose faults would spoil a storage, and the name of its op.
type Pending = (&'static str, Arc<dyn PendingFaults>);

pub(crate) struct Storage {
    pub device: Device,
    pub address: Address,
    pub bytes: usize,
    /// Its slot, if a step that was being recorded has made it.
    pub mark: Option<Mark>,
    owner: Owner,
    /// Whether `pending` has entries, which spares clean arrays the lock.
    doubtful: AtomicBool,
    pending: Mutex<Vec<Pending>>,
}

impl Storage {
    #[inline]
    fn new(device: &Device, address: Address, bytes: usize, owner: Owner) -> Self {
        Self {
            device: device.clone(),
            address,
            bytes,
            mark: None,
            owner,
            doubtful: false.into(),
            pending: Mutex::default(),
        }
    }

    #[inline]
    pub fn allocate(device: &Device, bytes: usize) -> Result<Self> {
        let address = if bytes == 0 { 0 } else { device.backend.allocate(bytes)? };
        Ok(Self::new(device, address, bytes, Owner::Device))
    }

    pub fn upload<T: Element>(device: &Device, elements: &[T]) -> Result<Self> {
        let storage = Self::allocate(device, size_of_val(elements))?;
        if !elements.is_empty() {
            // SAFETY: the allocation is new and has that size.
            unsafe { device.upload(storage.address, bytemuck::cast_slice(elements))? };
        }
        Ok(storage)
    }

    /// Takes over the `Vec` on a host device, and uploads it to any other.
    pub fn from_vec<T: Element>(device: &Device, mut elements: Vec<T>) -> Result<Self> {
        if !device.is_host() {
            return Self::upload(device, &elements);
        }
        let (address, bytes) = (elements.as_mut_ptr().expose_provenance(), size_of_val(&elements[..]));
        Ok(Self::new(device, address as Address, bytes, Owner::Adopted(Box::new(elements))))
    }

    /// A user's slice on a host device.
    pub fn of_user<T>(device: &Device, slice: *const [T]) -> Self {
        Self::new(device, slice.expose_provenance() as Address, slice.len() * size_of::<T>(), Owner::User)
    }

    /// Memory that `owner` keeps alive, or else the lifetime of a view.
    pub fn foreign(device: &Device, address: Address, bytes: usize, owner: Option<Box<dyn Any + Send + Sync>>) -> Self {
        Self::new(device, address, bytes, owner.map_or(Owner::User, Owner::Adopted))
    }

    /// The `Vec` that was taken over, if this is all of one. The storage must not be used afterwards.
    pub fn take_vec<T: Element>(&mut self) -> Option<Vec<T>> {
        self.verify().ok()?;
        let Owner::Adopted(owner) = &mut self.owner else { return None };
        let elements = owner.downcast_mut::<Vec<T>>().filter(|_| self.device.is_host())?;
        let is_all =
            elements.as_ptr().addr() as Address == self.address && elements.len() * size_of::<T>() == self.bytes;
        is_all.then(|| std::mem::take(elements))
    }

    #[inline]
    pub fn is_users(&self) -> bool {
        matches!(self.owner, Owner::User)
    }

    fn pending(&self) -> MutexGuard<'_, Vec<Pending>> {
        lock(&self.pending)
    }

    /// Notes that the content is worthless if this launch faults.
    pub fn depend_on(&self, op: &'static str, launch: Arc<dyn PendingFaults>) -> Result<()> {
        let mut pending = self.pending();
        if pending.iter().any(|(_, known)| Arc::ptr_eq(known, &launch)) {
            return Ok(());
        }
        if pending.len() == MOST_PENDING {
            // One launch that has faulted says all that there is to say.
            if pending[0].1.wait()? != Faults::NONE {
                return Ok(());
            }
            pending.remove(0);
        }
        pending.push((op, launch));
        self.doubtful.store(true, Ordering::Release);
        Ok(())
    }

    /// Notes that the content is computed from that of `source`.
    #[inline]
    pub fn inherit(&self, source: &Storage) -> Result<()> {
        if !source.is_doubtful() || std::ptr::eq(self, source) {
            return Ok(());
        }
        source.unresolved().into_iter().try_for_each(|(op, launch)| self.depend_on(op, launch))
    }

    /// The launches that are not known to be clean.
    fn unresolved(&self) -> Vec<Pending> {
        let mut pending = self.pending();
        pending.retain(|(_, launch)| launch.poll() != Some(Faults::NONE));
        self.doubtful.store(!pending.is_empty(), Ordering::Release);
        pending.clone()
    }

    #[inline]
    pub fn is_doubtful(&self) -> bool {
        self.doubtful.load(Ordering::Acquire)
    }

    /// Notes that all of the content has been replaced.
    pub fn forget_faults(&self) {
        self.pending().clear();
    }

    /// Waits until the content is known to be sound. Every read goes through here.
    #[inline]
    pub fn verify(&self) -> Result<()> {
        if let Some(mark) = &self.mark {
            mark.refuse(READ_BACK)?;
        }
        self.check_faults()
    }

    /// Waits likewise, for an op that must not write after a fault. In a step that is being recorded it is no read.
    #[inline]
    pub fn check_faults(&self) -> Result<()> {
        if !self.is_doubtful() {
            return Ok(());
        }
        self.unresolved()
            .into_iter()
            .try_for_each(|(op, launch)| launch.wait()?.into_result().map_err(|e| e.during(op)))
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        if matches!(self.owner, Owner::Device) && self.bytes > 0 {
            // SAFETY: this is the allocation of `allocate`, and nothing refers to it any more.
            unsafe { self.device.backend.release(self.address, self.bytes) }
        }
    }
}
