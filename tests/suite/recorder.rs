//! A CPU device that notes what is launched on it.

use std::sync::Mutex;

use nd4rs::backend::{Address, Backend, FusedLaunch, ItemLaunch, MapLaunch, Node, Outcome, ReduceLaunch};
use nd4rs::cpu::{Cpu, CpuOptions};
use nd4rs::{Device, Result, bail};

/// What has happened on the device during a call.
#[derive(Debug, Default)]
pub struct Record {
    /// The nodes of each fused launch.
    pub fused: Vec<Vec<Node>>,
    pub other_launches: usize,
    pub allocations: usize,
    /// The most allocations of the call that were live at once.
    pub most_live: isize,
    live: isize,
}

struct Recorder {
    cpu: Device,
    fuses: bool,
    record: Mutex<Record>,
}

pub fn device(fuses: bool) -> Device {
    let cpu = CpuOptions { threads: 1, ..Default::default() }.open().unwrap();
    Device::new(Recorder { cpu, fuses, record: Mutex::default() })
}

pub fn record<R>(device: &Device, call: impl FnOnce() -> R) -> (R, Record) {
    let take = || std::mem::take(&mut *device.backend::<Recorder>().unwrap().record.lock().unwrap());
    take();
    (call(), take())
}

impl Recorder {
    fn noting(&self, note: impl FnOnce(&mut Record)) -> &Cpu {
        note(&mut self.record.lock().unwrap());
        self.cpu.backend().unwrap()
    }
}

// SAFETY: the CPU backend does all the work.
unsafe impl Backend for Recorder {
    fn name(&self) -> String {
        "recorder".into()
    }

    fn is_host(&self) -> bool {
        true
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        let cpu = self.noting(|record| {
            (record.allocations, record.live) = (record.allocations + 1, record.live + 1);
            record.most_live = record.most_live.max(record.live);
        });
        cpu.allocate(bytes)
    }

    unsafe fn release(&self, address: Address, bytes: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.noting(|record| record.live -= 1).release(address, bytes) }
    }

    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.noting(|_| ()).upload(to, from) }
    }

    unsafe fn download(&self, to: *mut u8, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.noting(|_| ()).download(to, from, bytes) }
    }

    unsafe fn map(&self, launch: &MapLaunch) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { self.noting(|record| record.other_launches += 1).map(launch) }
    }

    unsafe fn reduce(&self, launch: &ReduceLaunch) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.noting(|record| record.other_launches += 1).reduce(launch) }
    }

    unsafe fn items(&self, launch: &ItemLaunch) -> Result<Outcome> {
        // SAFETY: as the caller promises.
        unsafe { self.noting(|record| record.other_launches += 1).items(launch) }
    }

    unsafe fn fused(&self, launch: &FusedLaunch) -> Result<Outcome> {
        if !self.fuses {
            bail!(Unsupported, "it is set not to fuse");
        }
        // SAFETY: as the caller promises.
        unsafe { self.noting(|record| record.fused.push(launch.nodes.clone())).fused(launch) }
    }
}
