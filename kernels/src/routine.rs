//! Templates that take no formula from the op tables, such as sorting and gathering.

use nd_core::DType;

/// A template, and the forms in which it is precompiled. A form is a list of dtypes and a variant, whose meaning is the
/// routine's own. Each routine is a `static`, and is told apart by its name.
#[derive(Debug)]
pub struct Routine {
    pub(crate) name: &'static str,
    /// One of [`MODULES`](crate::MODULES).
    pub(crate) module: &'static str,
    pub(crate) forms: fn() -> Vec<(Vec<DType>, usize)>,
    pub(crate) source: fn(&[DType], usize) -> String,
}

impl PartialEq for Routine {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Routine {}

impl std::hash::Hash for Routine {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

pub(crate) static ROUTINES: &[&Routine] = &[&crate::MATMUL_SMALL, &crate::MATMUL_TILED, &crate::SWAP_ROWS];
