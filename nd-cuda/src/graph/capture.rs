//! Collecting what a launch would put in the stream.
//!
//! While a thread captures, the code of each launch runs as usual, and the few places that reach the driver add a
//! [`Node`] instead.

use std::cell::RefCell;

use cudarc::cublas::sys as blas;
use cudarc::driver::{result, sys};
use nd_core::Result;
use nd_core::backend::{Address, Backend};

use super::Handle;
use crate::Cuda;
use crate::driver::While;
use crate::modules::Function;

/// A launch of one of our kernels.
pub(crate) struct KernelNode {
    pub function: Function,
    pub grid: (usize, usize, usize),
    pub block: (usize, usize),
    /// Its `Args`.
    pub words: Vec<u64>,
}

pub(crate) enum Node {
    Kernel(KernelNode),
    /// Zeroes that many bytes.
    Clear(Address, usize),
    /// What cuBLAS has launched.
    Library(Handle),
}

/// An allocation, with its size.
pub(super) type Buffer = (Address, usize);

/// What has been captured of one launch.
#[derive(Default)]
pub(crate) struct Capture {
    pub nodes: Vec<Node>,
    /// Where it reports its faults, and whether it can have any.
    pub(super) flags: Address,
    pub(super) can_fault: bool,
    /// The temporaries that the same launch has had in other steps, and how many of those it has taken again.
    pub(super) temporaries: Vec<Buffer>,
    pub(super) taken: usize,
    /// That of cuBLAS, which all of a plan's products share.
    pub(super) workspace: Option<Buffer>,
}

thread_local! {
    static CAPTURE: RefCell<Option<Capture>> = const { RefCell::new(None) };
}

/// Calls `body` if this thread is capturing.
#[inline]
pub(crate) fn with_capture<R>(body: impl FnOnce(&mut Capture) -> R) -> Option<R> {
    CAPTURE.try_with(|capture| capture.borrow_mut().as_mut().map(body)).ok().flatten()
}

impl Capture {
    /// Captures what `launch` does.
    pub(super) fn around<R>(self, launch: impl FnOnce() -> R) -> (Self, R) {
        struct End;

        impl Drop for End {
            fn drop(&mut self) {
                CAPTURE.take();
            }
        }

        CAPTURE.set(Some(self));
        let (_end, result) = (End, launch());
        (CAPTURE.take().expect("it has just been set"), result)
    }

    /// The flags for a launch that can fault.
    pub fn flags(&mut self) -> Address {
        self.can_fault = true;
        self.flags
    }

    /// Memory that lasts as long as the plan.
    pub fn temporary(&mut self, cuda: &Cuda, bytes: usize) -> Result<Address> {
        if self.temporaries.get(self.taken).is_none_or(|&(_, size)| size != bytes) {
            self.temporaries.insert(self.taken, (cuda.allocate(bytes)?, bytes));
        }
        self.taken += 1;
        Ok(self.temporaries[self.taken - 1].0)
    }
}

/// Makes calls of cuBLAS with that handle, which become a node if this thread is capturing.
///
/// # Safety
/// The handle is the device's and locked, and its context is bound.
pub(crate) unsafe fn call_blas<R>(
    cuda: &Cuda,
    handle: blas::cublasHandle_t,
    calls: impl FnOnce() -> Result<R>,
) -> Result<R> {
    // In a graph it would allocate by itself. With the size that it has by default, it picks the same algorithms.
    let bytes = if cuda.info.compute_capability.0 >= 9 { 32 << 20 } else { 4 << 20 };
    let workspace = |capture: &mut Capture| match capture.workspace {
        Some((address, _)) => Ok(address),
        None => cuda.allocate(bytes).inspect(|&address| capture.workspace = Some((address, bytes))),
    };
    let Some(workspace) = with_capture(workspace).transpose()? else { return calls() };
    // Other threads go on using the device's own stream.
    let stream = result::stream::create(result::stream::StreamKind::NonBlocking).while_("creating a stream")?;
    // SAFETY: as the caller promises. The handle gets its stream back, which resets its workspace.
    unsafe {
        let capture = || {
            blas::cublasSetStream_v2(handle, stream.cast()).while_("capturing")?;
            blas::cublasSetWorkspace_v2(handle, workspace as *mut _, bytes).while_("capturing")?;
            let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
            sys::cuStreamBeginCapture_v2(stream, mode).result().while_("capturing")?;
            let (result, mut graph) = (calls(), std::ptr::null_mut());
            sys::cuStreamEndCapture(stream, &mut graph).result().while_("capturing")?;
            with_capture(|capture| capture.nodes.push(Node::Library(Handle(graph))));
            result
        };
        let result = capture();
        blas::cublasSetStream_v2(handle, cuda.context.stream().cast()).while_("capturing")?;
        result::stream::destroy(stream).while_("capturing").and(result)
    }
}
