//! The launches that indexing, sorting and scans are composed of.

use super::{Address, Axis, DeliverLaunch, MapLaunch, Nest, Operand, SparseProductLaunch, SparseRows};
use crate::DType;
use crate::kernel::Scan;

/// A launch of the toolkit. Arrays are in C order without gaps, unless it gives their strides.
///
/// An index is an i64. A negative one counts from the end, and one out of range is a fault.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum ToolkitLaunch {
    Gather(GatherLaunch),
    Scatter(ScatterLaunch),
    Compress(CompressLaunch),
    Scan(ScanLaunch),
    Sort(SortLaunch),
    Search(SearchLaunch),
    BestMatch(BestMatchLaunch),
    SparseProduct(SparseProductLaunch),
    Deliver(DeliverLaunch),
}

impl ToolkitLaunch {
    /// All that it has.
    pub(super) fn addresses(&mut self) -> Vec<&mut Address> {
        fn sparse<'a, const N: usize>(matrix: &'a mut SparseRows, rest: [&'a mut Address; N]) -> Vec<&'a mut Address> {
            [&mut matrix.starts, &mut matrix.columns, &mut matrix.values.address].into_iter().chain(rest).collect()
        }
        match self {
            Self::Gather(GatherLaunch { operands, .. }) => operands.iter_mut().map(|own| &mut own.address).collect(),
            Self::Scatter(ScatterLaunch { target, initial, indices, values, .. }) => {
                vec![&mut target.address, initial, indices, &mut values.address]
            }
            Self::Compress(CompressLaunch { output, source, mask, .. }) => {
                [&mut output.address, mask].into_iter().chain(source).collect()
            }
            Self::Scan(ScanLaunch { output, input, .. }) => vec![&mut output.address, input],
            Self::Sort(SortLaunch { input, values, positions, .. }) => {
                [&mut input.address].into_iter().chain(values).chain(positions).collect()
            }
            Self::Search(SearchLaunch { output, sorted, values, .. }) => vec![output, &mut sorted.address, values],
            Self::BestMatch(BestMatchLaunch { x, weights, offsets, positions, scores, .. }) => {
                vec![&mut x.address, weights, offsets, positions, scores]
            }
            Self::SparseProduct(SparseProductLaunch { matrix, dense, output, .. }) => sparse(matrix, [dense, output]),
            Self::Deliver(DeliverLaunch { matrix, fired, sums, due, arrived, blank, .. }) => {
                sparse(matrix, [fired, sums, due, arrived, blank])
            }
        }
    }
}

/// A shape as three axes, of which the middle one is worked along.
#[derive(Clone, Copy, Debug)]
pub struct Lines {
    /// The product of the lengths before that axis.
    pub outer: usize,
    /// Its length.
    pub len: usize,
    /// The product of the lengths after it.
    pub inner: usize,
}

/// Copies to each element of the output the source's element that is an index further along one axis.
#[derive(Clone, Debug)]
pub struct GatherLaunch {
    /// The output, the source and the indices.
    pub operands: [Operand; 3],
    /// Sorted by the output's strides.
    pub axes: Nest,
    /// The length of the source's indexed axis.
    pub len: usize,
    /// Its stride.
    pub stride: isize,
}

/// Puts or adds `values[o, j, i]` to `target[o, indices[j], i]`. Of several that are put in one place the last stays.
/// Floats are added up in f64, in an order that depends on the indices alone.
#[derive(Clone, Debug)]
pub struct ScatterLaunch {
    /// What is updated.
    pub target: Operand,
    /// Where the elements are that it starts with: at its own address, or apart from it.
    pub initial: Address,
    /// Its shape.
    pub lines: Lines,
    /// Where the indices are.
    pub indices: Address,
    /// How many there are.
    pub count: usize,
    /// An array or a constant.
    pub values: Operand,
    /// Whether they are added.
    pub adds: bool,
}

impl ScatterLaunch {
    /// The launch that gives the target its initial elements, unless it has them.
    pub fn initial_copy(&self) -> Option<MapLaunch> {
        let (Lines { outer, len, inner }, dtype) = (self.lines, self.target.dtype.bits());
        (self.initial != self.target.address).then(|| MapLaunch {
            kernel: crate::ops::convert::copy(dtype),
            operands: [self.target.address, self.initial].map(|address| Operand { dtype, address, constant: None })[..]
                .into(),
            axes: [Axis { len: outer * len * inner, strides: [1, 1][..].into() }].into_iter().collect(),
        })
    }
}

/// Copies the elements at which a mask is true.
#[derive(Clone, Debug)]
pub struct CompressLaunch {
    /// It has room for exactly those.
    pub output: Operand,
    /// Where the elements are. Without any, the output gets their positions.
    pub source: Option<Address>,
    /// Where the mask is.
    pub mask: Address,
    /// Its length.
    pub len: usize,
}

/// Gives each element the reduction of its line up to and with itself.
#[derive(Clone, Debug)]
pub struct ScanLaunch {
    /// The reduction.
    pub scan: Scan,
    /// It is of f32, f64 or i64.
    pub output: Operand,
    /// Where the elements are, which have that dtype. It may be the output.
    pub input: Address,
    /// The shape of both.
    pub lines: Lines,
}

/// Sorts each row of a matrix stably.
#[derive(Clone, Copy, Debug)]
pub struct SortLaunch {
    /// The matrix.
    pub input: Operand,
    /// How many rows it has.
    pub rows: usize,
    /// How long they are.
    pub len: usize,
    /// How many of each row's first elements are wanted, which is the width of the outputs.
    pub keep: usize,
    /// The order.
    pub key: SortKey,
    /// Where the elements go, bit for bit.
    pub values: Option<Address>,
    /// Where their positions in the row go.
    pub positions: Option<Address>,
}

/// Counts for each value the elements of a sorted row that are below it.
#[derive(Clone, Debug)]
pub struct SearchLaunch {
    /// Where the counts go.
    pub output: Address,
    /// The sorted rows.
    pub sorted: Operand,
    /// Their length, which is not zero.
    pub len: usize,
    /// Where the values are.
    pub values: Address,
    /// How many rows there are, and how many values each has.
    pub shape: (usize, usize),
    /// The order.
    pub key: SortKey,
    /// Whether equal elements count too.
    pub counts_equal: bool,
}

/// Finds the highest linear score of each row, as [`best_match`](crate::View::best_match) describes.
#[derive(Clone, Debug)]
pub struct BestMatchLaunch {
    /// The rows, of f32 or f64.
    pub x: Operand,
    /// A row for each class.
    pub weights: Address,
    /// An element for each class.
    pub offsets: Address,
    /// How many rows x has.
    pub rows: usize,
    /// Their length, which may be zero.
    pub depth: usize,
    /// How many classes there are.
    pub classes: usize,
    /// Where each row's best class goes.
    pub positions: Address,
    /// Where its score goes.
    pub scores: Address,
}

/// A map from an element's bits to an unsigned integer of that size, which sorts as the element does: the zeros are
/// equal, and every NaN is the largest.
#[derive(Clone, Copy, Debug)]
pub struct SortKey {
    /// The sign bit, if there is one.
    pub sign: u64,
    /// The bits of ∞, or zero for an integer.
    pub infinity: u64,
    /// All bits of the size if the order descends, and else none.
    pub flip: u64,
}

impl SortKey {
    /// The key of a dtype.
    pub fn new(dtype: DType, descending: bool) -> Self {
        let bits = 8 * dtype.size();
        Self {
            sign: u64::from(dtype.is_float() || dtype.is_signed_integer()) << (bits - 1),
            infinity: if dtype.is_float() { crate::Literal::from(f64::INFINITY).cast(dtype).bits() } else { 0 },
            flip: if descending { u64::MAX >> (64 - bits) } else { 0 },
        }
    }
}
