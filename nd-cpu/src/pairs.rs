//! All pairs of rows, blocked like a matrix product.

use nd_core::backend::PairLaunch;
use nd_core::kernel::{PairKernel, PairTile};

use crate::loops::parts;
use crate::memory::Scratch;
use crate::stage::{Patch, Streaming, pays_to_stream};
use crate::{Cpu, reduce};

/// The bytes of y that are transposed at once, and stay in the second-level cache.
const SLAB_BYTES: usize = 192 << 10;
const WIDEST_SLAB: usize = 512;
/// The rows of x in a task.
const BAND: usize = 8 * PairKernel::ROWS;
/// With longer rows, one panel would take too much memory.
const DEEPEST: usize = 1 << 19;

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &PairLaunch) {
    let (isa, reduction) = (cpu.isa, &launch.reduction);
    let ([output, x, y], [x_rows, y_rows, terms]) = launch.parts();
    let (depth, size, width) = (terms.len, x.dtype.compute().size(), launch.kernel.panel_width(isa));
    if x_rows.len < 3 || depth > DEEPEST {
        // SAFETY: the launch is valid.
        return unsafe { reduce::run(cpu, reduction) };
    }
    let slab = (SLAB_BYTES / (depth * size)).clamp(1, WIDEST_SLAB).min(y_rows.len).next_multiple_of(width);
    let (bands, results) = (x_rows.len.div_ceil(BAND), x_rows.len * y_rows.len);
    let streams = pays_to_stream(isa, results * output.dtype.size(), results * output.dtype.size());
    cpu.team.share(y_rows.len.div_ceil(slab) * bands, results.saturating_mul(depth + 8), |tasks| {
        let bytes = [slab * depth, PairKernel::ROWS * depth, PairKernel::ROWS * slab].map(|len| len * size);
        let mut scratch = Scratch::new(bytes.len(), bytes.iter().sum());
        let [panels, staged_rows, results] = bytes.map(|bytes| scratch.take(bytes));
        let streaming = streams.then(Streaming::default);
        for task in tasks.clone() {
            let (first_column, first_row) = (task / bands * slab, task % bands * BAND);
            let columns = slab.min(y_rows.len - first_column);
            let panel_count = columns.div_ceil(width);
            // SAFETY: the patches lie inside the operands, and the three regions have room for what they are given.
            unsafe {
                if task == tasks.start || first_row == 0 {
                    for part in parts(columns, width) {
                        let offset = (first_column + part.start) as isize * y_rows.strides[2];
                        let patch = Patch::new(y, offset, (depth, terms.strides[2]), (part.len(), y_rows.strides[2]));
                        let panel = panels.add(part.start * depth * size);
                        if part.len() < width {
                            // Spare columns repeat one, so that they need redoing only if it does.
                            Patch { columns: width, column_stride: 0, ..patch }.load(isa, panel, width);
                        }
                        patch.load(isa, panel, width);
                    }
                }
                for part in parts(BAND.min(x_rows.len - first_row), PairKernel::ROWS) {
                    let (row, count) = ((first_row + part.start) as isize, part.len());
                    let mut rows =
                        Patch::new(x, row * x_rows.strides[1], (count, x_rows.strides[1]), (depth, terms.strides[1]));
                    if !rows.has_plain_rows() {
                        rows.load(isa, staged_rows, depth);
                        rows =
                            Patch { start: staged_rows, dtype: x.dtype.compute(), row_stride: depth as isize, ..rows };
                    }
                    let rows = std::array::from_fn(|at| rows.row(at.min(count - 1)).cast_const());
                    launch.kernel.run(isa, &PairTile { rows, panels, panel_count, depth, results });
                    let offset = row * x_rows.strides[0] + first_column as isize * y_rows.strides[0];
                    let patch = Patch::new(output, offset, (count, x_rows.strides[0]), (columns, y_rows.strides[0]));
                    patch.store(isa, results, panel_count * width, streaming.as_ref());
                }
            }
        }
    });
}
