//! Listing GPUs.

use cudarc::driver::result;
use cudarc::driver::sys::CUdevice_attribute as Attribute;
use nd_core::{Result, bail};
use nd_kernels::OLDEST_GENERATION;

use crate::driver::{self, While};

/// What a GPU is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its number, as [`device`](crate::device) takes it.
    pub ordinal: usize,
    /// Its product name.
    pub name: String,
    /// Its memory in bytes.
    pub memory: usize,
    /// Its major and minor compute capability.
    pub compute_capability: (u32, u32),
    /// How many streaming multiprocessors it has.
    pub multiprocessors: usize,
    /// How many times slower its f64 arithmetic is than f32: 2 in data centres, 32 or 64 elsewhere.
    pub f64_slowdown: u32,
}

/// Every GPU that the driver shows. It opens none of them.
///
/// # Errors
/// If there is no driver, or it finds no GPU.
pub fn devices() -> Result<Vec<DeviceInfo>> {
    driver::start()?;
    let query = |ordinal: i32| {
        let device = result::device::get(ordinal)?;
        // SAFETY: the device has just come from the driver.
        let (attribute, memory) =
            unsafe { (|which| result::device::get_attribute(device, which), result::device::total_mem(device)?) };
        Ok(DeviceInfo {
            ordinal: ordinal as usize,
            name: result::device::get_name(device)?,
            memory,
            compute_capability: (
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u32,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u32,
            ),
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            f64_slowdown: attribute(Attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)? as u32,
        })
    };
    result::device::get_count().and_then(|count| (0..count).map(query).collect()).while_("listing its GPUs")
}

impl DeviceInfo {
    pub(crate) fn usable(ordinal: usize) -> Result<Self> {
        let all = devices()?;
        let Some(info) = all.get(ordinal) else {
            bail!(Device, "there is no device cuda:{ordinal}: the driver shows {} GPUs, numbered from 0", all.len());
        };
        let (major, minor) = info.compute_capability;
        if major < OLDEST_GENERATION {
            bail!(
                Device,
                "the {} has compute capability {major}.{minor}, not {OLDEST_GENERATION}.0 or more",
                info.name
            );
        }
        Ok(info.clone())
    }

    /// The f32 cores in a multiprocessor, which the driver does not report. `None` for a generation not known here.
    pub fn cores_per_multiprocessor(&self) -> Option<u32> {
        match self.compute_capability {
            (3, _) => Some(192),
            (6, 0) | (7, _) | (8, 0) => Some(64),
            (5 | 6 | 8..=12, _) => Some(128),
            _ => None,
        }
    }

    /// Whether it computes in f64, as all have since compute capability 1.3. See [`f64_slowdown`](Self::f64_slowdown).
    pub fn supports_f64(&self) -> bool {
        self.compute_capability >= (1, 3)
    }
}
