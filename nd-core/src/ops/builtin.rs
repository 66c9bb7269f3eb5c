//! The list of built-in kernels, for a backend that compiles them ahead of time.

use super::{AnyOp, Kernels, convert};
use crate::DType;
use crate::kernel::{DrawKernel, MapKernel, PairKernel, ReduceKernel};

/// A built-in kernel, with the dtypes of a launch's operands: the output, then the inputs.
#[derive(Clone, Debug)]
pub enum Builtin {
    /// An elementwise kernel.
    Map(&'static MapKernel, Vec<DType>),
    /// A reduction.
    Reduce(&'static ReduceKernel, Vec<DType>),
    /// A reduction of all pairs of rows, whose operands have one dtype.
    Pairs(&'static PairKernel, DType),
    /// A distribution.
    Draw(&'static DrawKernel, Vec<DType>),
}

/// Every kernel that a built-in op may launch, with every list of dtypes. Some appear more than once.
pub fn builtins() -> Vec<Builtin> {
    let map = |kernel: &'static MapKernel, output: DType, inputs: &[DType]| {
        let dtypes = std::iter::once(&output).chain(inputs.iter().cycle());
        let taken = kernel.outputs().iter().chain(kernel.inputs().iter());
        Builtin::Map(kernel, dtypes.zip(taken).map(|(dtype, taken)| dtype.seen_as(taken)).collect())
    };
    let mut all = Vec::new();
    for dtype in DType::ALL {
        for row in AnyOp::all().map(|op| op.row()) {
            let result = row.result_dtype(dtype);
            all.extend(row.pair_kernel(dtype).map(|kernel| Builtin::Pairs(kernel, dtype)));
            all.extend(match row.kernels {
                Kernels::Map(kernel, _) => kernel(dtype).map(|kernel| {
                    let operands = std::iter::repeat_n(dtype, kernel.inputs().count() - row.parameters.len());
                    map(kernel, result, &operands.chain(row.parameter_dtypes(dtype)).collect::<Vec<_>>())
                }),
                Kernels::Reduce { kernel, .. } => kernel(dtype).map(|kernel| {
                    Builtin::Reduce(
                        kernel,
                        std::iter::once(result).chain(kernel.inputs().iter().map(|_| dtype)).collect(),
                    )
                }),
            });
        }
        all.extend(DType::ALL.map(|to| map(convert::cast(dtype, to), to, &[dtype])));
        all.push(map(convert::select(dtype), dtype, &[DType::Bool, dtype, dtype]));
        all.push(map(convert::ramp(dtype), dtype, &[if dtype.is_float() { DType::F64 } else { DType::I64 }]));
    }
    all.extend(crate::random::builtin::all().map(|(kernel, dtype)| {
        Builtin::Draw(kernel, std::iter::once(dtype).chain(kernel.parameters().iter()).collect())
    }));
    all
}
