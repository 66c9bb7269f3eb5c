//! Users' kernels, one item in each lane.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use nd_core::backend::{Axis, ItemInput, ItemLaunch, ItemMemory, Nest, locate, steps};
use nd_core::ir::{Access, Memory};
use nd_core::kernel::{Column, Region, Tile};
use nd_core::{Faults, lanes::Isa};

use crate::Cpu;
use crate::loops::{whole_parts, without};
use crate::memory::Scratch;
use crate::stage::Patch;

/// The most and the fewest items in a tile. The fewest fill the widest vectors of a kernel.
const TILE: (usize, usize) = (1024, 32);
/// The items that pay for an interpreter's step.
const INTERPRETED_TILE: usize = 256;
/// The bytes of staged memories that a tile aims at, and those beyond which an item's memory is not staged.
const STAGED_BYTES: usize = 24 << 10;
const LARGEST_STAGED: usize = 8 << 10;
/// The most bytes of scratch in a tile of several items.
const SCRATCH_BYTES: usize = 32 << 20;

/// Something for each argument of a kernel.
type Few<T> = smallvec::SmallVec<[T; 24]>;

struct Plan<'a> {
    launch: &'a ItemLaunch,
    isa: Isa,
    /// The axis that the lanes go along, and the others.
    line: &'a Axis,
    lines: Nest,
    tile: usize,
    /// For each memory whose elements are laid out item by item for a tile, how far apart they were. Lanes that
    /// have the same index then load one vector.
    stages: Few<Option<isize>>,
}

/// The stride of a memory's elements in C order, if they are evenly spaced.
fn spacing(memory: &ItemMemory) -> Option<isize> {
    let is_even = memory.axes.windows(2).all(|pair| pair[0].1 == pair[1].0 as isize * pair[1].1);
    memory.axes.last().map(|&(_, stride)| stride).filter(|_| is_even)
}

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &ItemLaunch) -> Faults {
    let (plan, faults) = (Plan::new(cpu, launch), AtomicU8::new(0));
    let own_elements =
        launch.memories.iter().filter(|memory| !plan.is_shared(memory)).map(ItemMemory::elements).sum::<usize>();
    let work = steps(&launch.axes).saturating_mul(launch.kernel.work().saturating_mul(1 + own_elements / 16));
    cpu.team.share(steps(&plan.lines) * whole_parts(plan.line.len, plan.tile), work, |tiles| {
        // SAFETY: the launch is valid, and each tile is given to one thread.
        faults.fetch_or(unsafe { plan.run(tiles) }.0, Ordering::Relaxed);
    });
    Faults(faults.into_inner())
}

impl<'a> Plan<'a> {
    fn new(cpu: &Cpu, launch: &'a ItemLaunch) -> Self {
        let axes = &launch.axes;
        let chosen = (0..axes.len()).max_by_key(|&at| axes[at].len.min(TILE.1 / 2)).expect("a nest has an axis");
        let (line, declared) = (&axes[chosen], &launch.kernel.program().main.memories);
        let bytes = |memory: &ItemMemory| memory.elements() * memory.dtype.size();
        let stage = |(memory, declared): (&ItemMemory, &Memory)| match memory.operand {
            None => Some(0),
            Some(at) if line.strides[at].unsigned_abs() <= 1 || line.len < 8 || declared.access.is_atomic() => None,
            Some(_) => spacing(memory).filter(|_| (1..=LARGEST_STAGED).contains(&bytes(memory))),
        };
        let stages: Few<_> = launch.memories.iter().zip(declared).map(stage).collect();
        let staged = launch
            .memories
            .iter()
            .zip(&stages)
            .filter_map(|(memory, stage)| stage.map(|_| bytes(memory)))
            .sum::<usize>()
            .max(1);
        // An item may take any time, so there are enough tiles to share out.
        let fair = steps(axes) / (8 * cpu.team.threads());
        let fewest = if launch.kernel.is_compiled() { TILE.1 } else { (4 * fair).clamp(TILE.1, INTERPRETED_TILE) };
        let tile = ((STAGED_BYTES / staged).min(fair).clamp(fewest, TILE.0) / TILE.1 * TILE.1)
            .min((SCRATCH_BYTES / staged).max(1));
        Self { launch, isa: cpu.isa, line, lines: without(axes, chosen), tile: tile.min(line.len), stages }
    }

    fn is_shared(&self, memory: &ItemMemory) -> bool {
        memory.operand.is_some_and(|at| self.launch.axes.iter().all(|axis| axis.strides[at] == 0))
    }

    unsafe fn run(&self, tiles: Range<usize>) -> Faults {
        let Self { launch, isa, line, tile, .. } = *self;
        let (program, count) = (launch.kernel.program(), launch.operands.len());
        let staged_bytes = |(memory, stage): (&ItemMemory, &Option<isize>)| {
            stage.map_or(0, |_| memory.elements() * tile * memory.dtype.size())
        };
        // Threads would fight over a few shared sums, so each adds up its own first.
        let own_sums = |at: usize| {
            let (memory, is_sum) = (&launch.memories[at], program.main.memories[at].access == Access::Add);
            let pays = || self.is_shared(memory) && memory.elements() <= tiles.len() * tile / 4;
            spacing(memory).filter(|_| is_sum && pays()).map(|stride| stride * memory.dtype.size() as isize)
        };
        let own_sums: Few<Option<isize>> = (0..launch.memories.len()).map(own_sums).collect();
        let sizes = launch.memories.iter().zip(&self.stages).zip(&own_sums).map(|(staged, sums)| match sums {
            Some(_) => staged.0.elements() * staged.0.dtype.size(),
            None => staged_bytes(staged),
        });
        let mut scratch = Scratch::new(count + launch.memories.len(), count * tile * 8 + sizes.clone().sum::<usize>());
        let buffers: Few<*mut u8> = (0..count).map(|_| scratch.take(tile * 8)).collect();
        let stages: Few<*mut u8> = sizes.map(|bytes| scratch.take(bytes)).collect();
        let sums = || (0..stages.len()).filter_map(|at| Some((&launch.memories[at], stages[at], own_sums[at]?)));
        // SAFETY: the stage has that size.
        sums().for_each(|(memory, own, _)| unsafe { own.write_bytes(0, memory.elements() * memory.dtype.size()) });
        let (mut inputs, mut outputs, mut regions, mut faults) = (Few::new(), Few::new(), Few::new(), Faults::NONE);
        let (per_line, mut offsets) = (whole_parts(line.len, tile), Few::from_elem(0, count));
        for task in tiles {
            let first = task % per_line * tile;
            let len = tile.min(line.len - first);
            offsets.fill(0);
            locate(&self.lines, task / per_line, &mut offsets);
            locate(std::slice::from_ref(line), first, &mut offsets);
            let column = |at: usize| Patch::new(&launch.operands[at], offsets[at], (1, 0), (len, line.strides[at]));
            // A staged memory has a row for each of its elements. It is moved as bits.
            let elements = |at: usize, memory: &ItemMemory, spacing: isize| Patch {
                dtype: memory.dtype.bits(),
                rows: memory.elements(),
                row_stride: spacing,
                ..column(at)
            };
            // SAFETY: the patches lie inside the operands, and the buffers and stages have room for a tile.
            unsafe {
                outputs.clear();
                outputs.extend(
                    (0..program.output_dtypes.len())
                        .map(|at| if column(at).has_plain_rows() { column(at).start } else { buffers[at] }),
                );
                inputs.clear();
                inputs.extend(launch.inputs.iter().map(|&input| match input {
                    ItemInput::Scalar(value) => Column::Same(value.bits()),
                    ItemInput::Position(at) if line.strides[at] == 0 => Column::Same(offsets[at] as u64),
                    ItemInput::Position(at) => Column::Counting(offsets[at] as u64),
                    ItemInput::Element(at) if column(at).has_plain_rows() => Column::Each(column(at).start),
                    ItemInput::Element(at) if line.strides[at] == 0 => {
                        let mut word = 0u64;
                        Patch { columns: 1, ..column(at) }.load(isa, (&raw mut word).cast(), 1);
                        Column::Same(word)
                    }
                    ItemInput::Element(at) => {
                        column(at).load(isa, buffers[at], len);
                        Column::Each(buffers[at])
                    }
                }));
                regions.clear();
                for (((memory, stage), &start), sums) in
                    launch.memories.iter().zip(&self.stages).zip(&stages).zip(&own_sums)
                {
                    regions.push(match (memory.operand, *stage) {
                        _ if sums.is_some() => region(memory, start, 0, Some(1)),
                        (Some(at), None) => region(memory, column(at).start, line.strides[at], None),
                        (Some(at), Some(spacing)) => {
                            elements(at, memory, spacing).load(isa, start, tile);
                            region(memory, start, 1, Some(tile))
                        }
                        (None, _) => {
                            start.write_bytes(0, memory.elements() * tile * memory.dtype.size());
                            region(memory, start, 1, Some(tile))
                        }
                    });
                }
                faults |= launch.kernel.run(isa, &Tile { len, outputs: &outputs, inputs: &inputs, regions: &regions });
                for (at, &results) in outputs.iter().enumerate().filter(|&(at, &results)| results == buffers[at]) {
                    column(at).store(isa, results, len, None);
                }
                for (at, memory) in launch
                    .memories
                    .iter()
                    .enumerate()
                    .filter(|&(at, _)| program.main.memories[at].access == Access::Write)
                {
                    if let (Some(operand), Some(spacing)) = (memory.operand, self.stages[at]) {
                        elements(operand, memory, spacing).store_transposed(isa, stages[at], tile);
                    }
                }
            }
        }
        for (memory, own, stride) in sums() {
            let shared = launch.operands[memory.operand.expect("it is shared")].address;
            let shared = std::ptr::with_exposed_provenance_mut(shared as usize);
            // SAFETY: the memory is evenly spaced and atomic, and the stage has its elements.
            unsafe { Region::add_sums(memory.dtype, (shared, stride), own, memory.elements()) };
        }
        faults
    }
}

/// A memory of some items that are `item_stride` elements apart. With a `pitch`, its elements are that far apart.
fn region(memory: &ItemMemory, start: *mut u8, item_stride: isize, mut pitch: Option<usize>) -> Region {
    let (size, mut axes) = (memory.dtype.size() as isize, [(0, 0); Memory::MAX_RANK]);
    for (axis, &(len, stride)) in axes.iter_mut().zip(&memory.axes).rev() {
        *axis = (len, pitch.map_or(stride, |pitch| pitch as isize) * size);
        pitch = pitch.map(|pitch| pitch * len);
    }
    Region { start, item_stride: item_stride * size, axes }
}
