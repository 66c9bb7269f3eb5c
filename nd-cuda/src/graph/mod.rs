//! A plan's steps as CUDA graphs. The driver runs the branches of one on streams of its own.

mod capture;
mod group;

use std::ptr::null_mut;

use capture::Buffer;
pub(crate) use capture::{Capture, KernelNode, Node, call_blas, with_capture};
use cudarc::driver::sys;
use foldhash::HashMap;
use nd_core::backend::{Address, Backend, Graph, Linker, Outcome, Stage};
use nd_core::{Device, Result};

use crate::Cuda;
use crate::driver::While;
use crate::faults::FLAG_BYTES;

/// A graph that is being built.
pub(crate) struct Handle(sys::CUgraph);

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: it is live, and what has been made of it has a copy.
        unsafe { sys::cuGraphDestroy(self.0) };
    }
}

/// Memory that graphs use. The stream has their launches before any other use of it.
struct Owned {
    device: Device,
    buffers: Vec<Buffer>,
}

impl Owned {
    fn new(device: &Device) -> Self {
        Self { device: device.clone(), buffers: Vec::new() }
    }

    fn cuda(&self) -> &Cuda {
        self.device.backend().expect("it is a CUDA device")
    }

    fn upload(&mut self, words: &[u64]) -> Result<Address> {
        let (address, bytes) = (self.cuda().allocate(size_of_val(words))?, size_of_val(words));
        self.buffers.push((address, bytes));
        let content: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        // SAFETY: the buffer is new and has that size.
        unsafe { self.cuda().upload(address, &content) }.map(|()| address)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: these came from the allocator, and no graph that has them is launched again.
        self.buffers.iter().for_each(|&(address, bytes)| unsafe { self.cuda().release(address, bytes) });
    }
}

/// The graphs of one plan.
pub(crate) struct Graphs {
    owned: Owned,
    /// Where all its launches report faults, on the device.
    flags: Address,
    can_fault: bool,
    /// Those of each launch, by its number.
    temporaries: HashMap<usize, Vec<Buffer>>,
    workspace: Option<Buffer>,
}

impl Drop for Graphs {
    fn drop(&mut self) {
        self.owned.buffers.extend(self.temporaries.values().flatten().chain(&self.workspace));
    }
}

impl Graphs {
    pub fn new(device: &Device) -> Result<Self> {
        let mut owned = Owned::new(device);
        let flags = owned.upload(&[0; FLAG_BYTES / 8])?;
        Ok(Self { owned, flags, can_fault: false, temporaries: HashMap::default(), workspace: None })
    }

    /// The nodes of each launch in order, and whether that has temporaries.
    unsafe fn capture(&mut self, stage: &Stage) -> Result<Vec<(Vec<Node>, bool)>> {
        let mut chains = Vec::new();
        for (number, command) in &stage.commands {
            let temporaries = self.temporaries.remove(number).unwrap_or_default();
            let capture = Capture { flags: self.flags, temporaries, workspace: self.workspace, ..Capture::default() };
            // SAFETY: the launch is valid.
            let (capture, outcome) = capture.around(|| unsafe { command.run(self.owned.cuda()) });
            (self.workspace, self.can_fault) = (capture.workspace, self.can_fault || capture.can_fault);
            self.temporaries.insert(*number, capture.temporaries);
            chains.push(outcome.map(|_| (capture.nodes, capture.taken > 0))?);
        }
        Ok(chains)
    }
}

impl Handle {
    fn new() -> Result<Self> {
        let mut graph = null_mut();
        // SAFETY: it writes one handle.
        unsafe { sys::cuGraphCreate(&mut graph, 0) }.result().while_("creating a graph").map(|()| Self(graph))
    }

    /// # Safety
    /// The node is valid, and those that it follows are of this graph.
    unsafe fn add(&self, cuda: &Cuda, node: Node, after: &[sys::CUgraphNode]) -> Result<sys::CUgraphNode> {
        let (mut added, after, count) = (null_mut(), after.as_ptr(), after.len());
        // SAFETY: as the caller promises. The driver copies all that it is given, and takes zero for what is not.
        let status = unsafe {
            match node {
                Node::Kernel(KernelNode { function, grid, block, mut words }) => {
                    let mut arguments = [words.as_mut_ptr().cast()];
                    let mut kernel: sys::CUDA_KERNEL_NODE_PARAMS = std::mem::zeroed();
                    (kernel.func, kernel.kernelParams) = (function.handle, arguments.as_mut_ptr());
                    [kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ] =
                        [grid.0, grid.1, grid.2].map(|len| len as u32);
                    [kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ] =
                        [block.0, block.1, 1].map(|len| len as u32);
                    sys::cuGraphAddKernelNode_v2(&mut added, self.0, after, count, &kernel)
                }
                Node::Clear(dst, width) => {
                    let clear =
                        sys::CUDA_MEMSET_NODE_PARAMS { dst, pitch: width, value: 0, elementSize: 1, width, height: 1 };
                    sys::cuGraphAddMemsetNode(&mut added, self.0, after, count, &clear, cuda.context.handle())
                }
                Node::Library(child) => sys::cuGraphAddChildGraphNode(&mut added, self.0, after, count, child.0),
            }
        };
        status.result().while_("building a graph").map(|()| added)
    }
}

impl Linker for Graphs {
    unsafe fn link(&mut self, stages: &[Stage]) -> Result<Box<dyn Graph>> {
        self.owned.cuda().context.bind()?;
        let (graph, mut owned, mut launches) = (Handle::new()?, Owned::new(&self.owned.device), 0);
        // The last nodes of each stage, and the last that has used the workspace of cuBLAS.
        let (mut ends, mut last_library) = (Vec::<Vec<sys::CUgraphNode>>::new(), None);
        for stage in stages {
            // SAFETY: as the caller promises.
            let chains = group::merge(unsafe { self.capture(stage)? }, &mut owned)?;
            let before: Vec<_> = stage.after.iter().flat_map(|&earlier| &ends[earlier]).copied().collect();
            // Many launches that cannot be merged go in a few chains, or two such stages would have an edge for each pair.
            let mut lanes = vec![before; chains.len().clamp(1, MOST_BRANCHES)];
            for (at, chain) in chains.into_iter().enumerate() {
                let after = &mut lanes[at % MOST_BRANCHES];
                for node in chain {
                    let is_library = matches!(node, Node::Library(_));
                    after.extend(last_library.filter(|last| is_library && !after.contains(last)));
                    // SAFETY: the node is of a valid launch.
                    *after = vec![unsafe { graph.add(owned.cuda(), node, after)? }];
                    (last_library, launches) = (if is_library { Some(after[0]) } else { last_library }, launches + 1);
                }
            }
            ends.push(lanes.concat());
        }
        let mut executable = null_mut();
        // SAFETY: the graph is complete.
        unsafe { sys::cuGraphInstantiateWithFlags(&mut executable, graph.0, 0) }.result().while_("linking a graph")?;
        Ok(Box::new(Linked { executable, launches, owned }))
    }

    fn take_faults(&mut self) -> Result<Outcome> {
        let cuda = self.owned.cuda();
        cuda.watched(self.can_fault, |flag| {
            if self.can_fault {
                // SAFETY: both have the bytes of a flag, and the GPU reaches the host's at its own address.
                unsafe {
                    sys::cuMemcpyDtoHAsync_v2(flag as *mut _, self.flags, FLAG_BYTES, cuda.context.stream())
                        .result()
                        .while_("reading faults")?;
                    cuda.context.clear(self.flags, FLAG_BYTES)?;
                }
            }
            Ok(())
        })
    }
}

/// The most branches that the launches of one stage are spread over.
const MOST_BRANCHES: usize = 8;

struct Linked {
    executable: sys::CUgraphExec,
    launches: usize,
    /// The arguments of its groups.
    owned: Owned,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Linked {}

impl Graph for Linked {
    fn launches(&self) -> usize {
        self.launches
    }

    unsafe fn run(&self, table: Address, words: &[u64]) -> Result<()> {
        let context = self.owned.cuda().context;
        context.bind()?;
        // SAFETY: as the caller promises. The driver has taken a copy of pageable memory when it returns.
        unsafe {
            if !words.is_empty() {
                sys::cuMemcpyHtoDAsync_v2(table, words.as_ptr().cast(), size_of_val(words), context.stream())
                    .result()
                    .while_("uploading")?;
            }
            sys::cuGraphLaunch(self.executable, context.stream()).result().while_("launching a graph")
        }
    }
}

impl Drop for Linked {
    fn drop(&mut self) {
        if self.owned.cuda().context.bind().is_ok() {
            // SAFETY: it is live, and the driver keeps one that is running until it is done.
            unsafe { sys::cuGraphExecDestroy(self.executable) };
        }
    }
}
