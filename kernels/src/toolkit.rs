//! The routines that gather, scatter, scan and sort. Each template says what its variants and arguments are.

use nd_core::DType::{self, BF16, F16, F32, F64, U8, U16, U32, U64};
use nd_core::kernel::Scan;

use crate::custom::INDEX_FAULT;
use crate::emit::{Emitter, emit};
use crate::{BLOCK, Routine};

const WIDTHS: [DType; 4] = [U8, U16, U32, U64];

macro_rules! template {
    ($name:expr) => {
        include_str!(concat!("../templates/toolkit/", $name, ".cuh"))
    };
}

fn forms(dtypes: &[DType], variants: &[usize]) -> Vec<(Vec<DType>, usize)> {
    dtypes.iter().flat_map(|&dtype| variants.iter().map(move |&variant| (vec![dtype], variant))).collect()
}

/// The templates in turn, after what `code` has.
fn source(mut code: Emitter, dtype: DType, variant: usize, unroll: usize, templates: &[&str]) -> String {
    emit!(code, "typedef {dtype}_t Element;");
    let constants = [
        ("BLOCK", BLOCK),
        ("VARIANT", variant),
        ("UNROLL", unroll),
        ("IS_FLOAT", dtype.is_float().into()),
        INDEX_FAULT,
    ];
    code.assemble(
        &constants,
        &[],
        &[
            &[include_str!("../templates/array.cuh"), include_str!("../templates/words.cuh"), template!("common")],
            templates,
        ]
        .concat()
        .concat(),
    )
}

macro_rules! routines {
    ($variant:ident; $($(#[$doc:meta])* $NAME:ident $name:literal, $unroll:expr, [$($header:expr),*], $forms:expr;)*) => {$(
        $(#[$doc])*
        pub static $NAME: Routine = Routine {
            name: $name,
            module: "toolkit",
            forms: || $forms,
            source: |dtypes, $variant| source(Emitter::default(), dtypes[0], $variant, $unroll, &[$(&$header[..],)* template!($name)]),
        };
    )*};
}

/// The units that a thread gathers.
pub const GATHERED: usize = 4;
/// The elements of a tile of a compression or of a radix sort.
pub const TILE: usize = 16 * BLOCK;
/// The elements of a thread of a bitonic sort.
pub const SORTED: usize = 8;
/// The most indices in a chunk of a scatter that is not sorted, for each variant.
pub const FEW_INDICES: [usize; 3] = [12 * BLOCK, 12 * BLOCK, 8 * BLOCK];
/// The columns of a thread of such a scatter, likewise.
pub const FEW_COLUMNS: [usize; 3] = [1, 1, 4];
/// The bytes of one element from each row of a block that finds best matches.
pub const MATCHED_BYTES: usize = 512;

const COUNTING: &str =
    "typedef u64 State;\nINLINE State identity() { return 0; }\nINLINE void merge(State& a, State b) { a += b; }\n";

fn scatter_forms() -> Vec<(Vec<DType>, usize)> {
    [forms(&WIDTHS, &[0, 1]), forms(&[F16, BF16, F32, F64], &[1])].concat()
}

routines! { variant;
    /// Copies from computed positions.
    GATHER "gather", GATHERED, [], [forms(&WIDTHS, &[1]), forms(&[U64], &[2])].concat();
    /// Copies what a mask picks.
    COMPRESS "compress", TILE / BLOCK, [COUNTING, template!("lookback")], [forms(&WIDTHS, &[0]), forms(&[U64], &[1])].concat();
    /// Sorts rows that fit in a block.
    SORT_SHORT "sort_short", SORTED, [], forms(&WIDTHS, &[0]);
    /// Counts the digits of a radix sort.
    SORT_COUNT "sort_count", 8, [], forms(&WIDTHS, &[0]);
    /// A pass of a radix sort.
    SORT_PASS "sort_pass", TILE / BLOCK, [], forms(&WIDTHS, &[0, 1]);
    /// Finds the first few of a sort.
    SELECT "select", 8, [], forms(&WIDTHS, &[0]);
    /// Searches sorted rows.
    SEARCH "search", 1, [], forms(&WIDTHS, &[0]);
    /// Puts values at one index.
    SCATTER_ONE "scatter_one", 1, [template!("scatter")], forms(&WIDTHS, &[0]);
    /// Scatters into a small target.
    SCATTER_FEW "scatter_few", FEW_INDICES[variant] / BLOCK, [format!("enum {{ COLUMNS = {} }};\n", FEW_COLUMNS[variant]), template!("scatter")], [scatter_forms(), forms(&[F16, BF16, F32, F64], &[2])].concat();
    /// Adds integers at any indices.
    SCATTER_ATOMIC "scatter_atomic", 16, [include_str!("../templates/shared_add.cuh"), template!("scatter")], forms(&[U32, U64], &[1]);
    /// Puts the last value of each index.
    SCATTER_LAST "scatter_last", 1, [template!("scatter")], [forms(&[U64], &[0]), forms(&WIDTHS, &[1])].concat();
    /// Prepares indices for sorting.
    SCATTER_KEYS "scatter_keys", 1, [], forms(&WIDTHS, &[0]);
    /// Scatters by sorted indices.
    SCATTER_RUNS "scatter_runs", 8, [template!("scatter")], scatter_forms();
    /// Finds the best linear score of each row.
    BEST_MATCH "best_match", 4, [], forms(&[F32, F64], &[0]);
    /// Multiplies a sparse matrix by a dense one.
    SPARSE_PRODUCT "sparse_product", 4, [template!("sparse")], forms(&[F32, F64], &[0]);
    /// Sends events, and takes those that are due.
    DELIVER "deliver", 4, [template!("sparse")], forms(&[F32, F64], &[0]);
}

/// How threads share a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanShape {
    /// A warp has a line.
    Warps,
    /// A block has a tile of a line.
    Tiles,
    /// A thread has a part of a line.
    Columns,
}

impl ScanShape {
    const ALL: [Self; 3] = [Self::Warps, Self::Tiles, Self::Columns];

    /// The variant of [`SCAN`].
    pub fn variant(self, scan: Scan) -> usize {
        Self::ALL.len() * scan as usize + self as usize
    }

    /// The elements that a thread has at a time. The steps of a product are long.
    pub fn per_thread(self, scan: Scan, dtype: DType) -> usize {
        match (self, scan) {
            (_, Scan::Prod) => 4,
            (Self::Tiles, _) if dtype == F32 => 32,
            (Self::Tiles | Self::Columns, _) => 64 / dtype.size(),
            (Self::Warps, _) => 8,
        }
    }
}

/// A running reduction.
pub static SCAN: Routine = Routine {
    name: "scan",
    module: "toolkit",
    forms: || forms(&Scan::DTYPES, &Vec::from_iter(0..Scan::ALL.len() * ScanShape::ALL.len())),
    source: |dtypes, variant| {
        let (scan, shape) = (Scan::ALL[variant / ScanShape::ALL.len()], ScanShape::ALL[variant % ScanShape::ALL.len()]);
        let (mut code, per_thread) = (Emitter::default(), shape.per_thread(scan, dtypes[0]));
        code.fold(&scan.reduction(dtypes[0]).trace(), "");
        match shape {
            ScanShape::Columns => source(code, dtypes[0], 0, per_thread, &[template!("scan_columns")]),
            _ => source(
                code,
                dtypes[0],
                shape as usize,
                per_thread / 4,
                &[template!("lookback"), template!("scan_lines")],
            ),
        }
    },
};

pub(crate) static ROUTINES: [&Routine; 17] = [
    &GATHER,
    &COMPRESS,
    &SCAN,
    &SORT_SHORT,
    &SORT_COUNT,
    &SORT_PASS,
    &SELECT,
    &SEARCH,
    &SCATTER_FEW,
    &SCATTER_ATOMIC,
    &SCATTER_LAST,
    &SCATTER_KEYS,
    &SCATTER_RUNS,
    &SCATTER_ONE,
    &BEST_MATCH,
    &SPARSE_PRODUCT,
    &DELIVER,
];
