//! Running sums and products, and differences.

use super::{launch, lines, named, room};
use crate::backend::{Operand, ScanLaunch, ToolkitLaunch};
use crate::eval::{Input, Raw};
use crate::kernel::Scan;
use crate::ops::{Pairwise, PairwiseOp, ReduceOp};
use crate::{DType, Index, Kind, NDArray, Order, Result, View};

fn scan(name: &'static str, scan: Scan, source: &Raw, axis: usize) -> Result<Raw> {
    let result = ReduceOp::Sum.row().result_dtype(source.dtype);
    let output = room(source.device(), source.shape(), result.compute())?;
    let input = if source.dtype == output.dtype && source.layout.is_dense(Order::C) {
        source
    } else {
        output.assign_cast(source)?;
        &output
    };
    // Sums and products that wrap have the same bits with either sign.
    let dtype = if result == DType::U64 { DType::I64 } else { output.dtype };
    let (operand, lines) = (Operand { dtype, ..output.operand() }, lines(source.shape(), axis));
    let scan = ScanLaunch { scan, output: operand, input: input.address(), lines };
    // SAFETY: both are dense, and have that shape and dtype.
    unsafe { launch(name, &[&output], &[input], ToolkitLaunch::Scan(scan))? };
    output.cast(result)
}

impl Raw {
    fn assign_cast(&self, source: &Raw) -> Result<()> {
        let kernel = crate::ops::convert::cast(source.dtype, self.dtype);
        crate::eval::Map { name: "cast", kernel, inputs: &[Input::Array(source)] }.write(self)
    }
}

impl<T: Kind> View<'_, T> {
    /// The running sum along an axis. Each element is as accurate as a [`sum`](crate::ops::Reduce::sum), and has its dtype.
    pub fn cumsum(&self, axis: impl Index) -> Result<NDArray<T::Sum>> {
        named("cumsum", || scan("cumsum", Scan::Sum, self.raw(), self.axis(axis)?).map(View::wrap))
    }

    /// The running product along an axis. An element that overflows or underflows does not spoil the later ones.
    pub fn cumprod(&self, axis: impl Index) -> Result<NDArray<T::Sum>> {
        named("cumprod", || scan("cumprod", Scan::Prod, self.raw(), self.axis(axis)?).map(View::wrap))
    }

    /// Each element but the first along an axis, minus the one before.
    pub fn diff(&self, axis: impl Index) -> Result<NDArray<T>> {
        named("diff", || {
            let axis = self.axis(axis)?;
            let len = self.shape()[axis].saturating_sub(1);
            let [before, after] = [0, 1].map(|start| Self::wrap(self.raw().part(axis, start, len)));
            after.pairwise(PairwiseOp::Sub, &before)
        })
    }
}
