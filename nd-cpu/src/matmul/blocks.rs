//! Products in blocks that pass through stages where they must. Blocks depend on the shapes alone.

use nd_core::backend::{MatmulLaunch, locate, steps};
use nd_core::lanes::Isa;

use super::{Product, part, work};
use crate::Cpu;
use crate::loops::{even_part, parts, whole_parts, without};
use crate::memory::Scratch;
use crate::stage::{Patch, Streaming, pays_to_stream};

/// The most rows, columns and terms of a block.
const SIDE: usize = 256;
/// The bytes of small products that are taken at once, and stay in the first-level cache.
const RUN_BYTES: usize = 12 << 10;
/// A shorter run does not pay for finding it.
const SHORT_RUN: usize = 16;

/// Some products of one shape in the compute type. The rows of the output and of y are contiguous.
pub(super) struct Block {
    pub first: Product,
    pub count: usize,
    /// The elements from one product to the next, for each operand.
    pub steps: [isize; 3],
    /// Whether to add to what the output holds.
    pub adds: bool,
}

/// It needs that instruction set, and a block whose elements are live.
pub(super) type Kernel = unsafe fn(Isa, &Block);

/// Calls `copy` with patches that make up `count` matrices, `step` apart, and with each one's offset in bytes and pitch
/// in a stage that has the matrices in C order.
#[inline]
fn in_patches(matrix: Patch, count: usize, step: isize, mut copy: impl FnMut(Patch, usize, usize)) {
    let Patch { rows, columns, row_stride, .. } = matrix;
    if count == 1 || step == rows as isize * row_stride {
        return copy(Patch { rows: count * rows, ..matrix }, 0, columns);
    }
    for row in 0..rows {
        let patch = Patch { start: matrix.row(row), rows: count, row_stride: step, ..matrix };
        copy(patch, row * columns * matrix.dtype.compute().size(), rows * columns);
    }
}

/// # Safety
/// The launch is valid, and the kernel is for its dtype.
pub(super) unsafe fn run(cpu: &Cpu, launch: &MatmulLaunch, kernel: Kernel) {
    let (isa, dtype, batch) = (cpu.isa, launch.dtype, &launch.batch);
    let [height, width, depth] = [launch.rows, launch.columns, launch.depth].map(|len| even_part(len, SIDE));
    let bytes = [height * width, height * depth, depth * width].map(|len| len * dtype.compute().size());
    let along = match batch.len() - 1 {
        last if last == 0 || batch[last].len >= SHORT_RUN => last,
        last => (0..=last).max_by_key(|&at| batch[at].len).unwrap_or(last),
    };
    let (outer, along) = (without(batch, along), &batch[along]);
    let run = (RUN_BYTES / bytes.iter().sum::<usize>()).clamp(1, along.len);
    let (runs, bands) = (whole_parts(along.len, run), whole_parts(launch.rows, height));
    let slabs = whole_parts(launch.columns, width);

    let (is_half, work) = (dtype != dtype.compute(), work(launch));
    let streams = pays_to_stream(isa, launch.results() * dtype.size(), work);
    let is_staged = [is_half || streams, is_half, is_half || (launch.y.column_stride != 1 && launch.columns > 1)];
    cpu.team.share(steps(&outer) * runs * slabs * bands, work, |tasks| {
        let room: [usize; 3] = std::array::from_fn(|at| if is_staged[at] { run * bytes[at] } else { 0 });
        let mut scratch = Scratch::new(room.len(), room.iter().sum());
        let (stages, streaming) = (room.map(|bytes| scratch.take(bytes)), streams.then(Streaming::default));
        for mut task in tasks {
            let mut next = |parts: usize, part: usize, len: usize| {
                let at;
                (task, at) = if parts == 1 { (task, 0) } else { (task / parts, task % parts) };
                (at * part, part.min(len - at * part))
            };
            let (rows, columns) = (next(bands, height, launch.rows), next(slabs, width, launch.columns));
            let (first, count) = next(runs, run, along.len);
            let steps: [isize; 3] = std::array::from_fn(|at| along.strides[at]);
            let mut offsets = steps.map(|step| first as isize * step);
            locate(&outer, task, &mut offsets);
            for terms in parts(launch.depth, depth) {
                let product = part(launch, offsets, [rows, columns, (terms.start, terms.len())]);
                let mut block = Block { first: product, count, steps, adds: terms.start > 0 };
                for at in (0..3).filter(|&at| is_staged[at]) {
                    let (matrix, start, dtype) = (product[at], stages[at], dtype.compute());
                    if at > 0 {
                        // SAFETY: the patches lie inside the operand, and its stage has room for a run.
                        in_patches(matrix, count, steps[at], |patch, offset, pitch| unsafe {
                            patch.load(isa, start.add(offset), pitch);
                        });
                    }
                    block.first[at] =
                        Patch { start, dtype, row_stride: matrix.columns as isize, column_stride: 1, ..matrix };
                    block.steps[at] = (matrix.rows * matrix.columns) as isize;
                }
                // SAFETY: the block lies inside the operands and stages.
                unsafe { kernel(isa, &block) };
                if is_staged[0] && terms.end == launch.depth {
                    // SAFETY: the patches lie inside the output, and the stage holds their sums.
                    in_patches(product[0], count, steps[0], |patch, offset, pitch| unsafe {
                        patch.store(isa, stages[0].add(offset), pitch, streaming.as_ref());
                    });
                }
            }
        }
    });
}
