//! Ops as values, and their lookup by name and code.

use std::fmt;
use std::marker::PhantomData;

use super::{Parameters, Row, Subject};
use crate::eval::{Call, Form};
use crate::{Argument, Axes, DType, DynArray, Erased, Literal, Result, View, bail};

macro_rules! modules {
    ($($Name:ident $name:literal $table:ident,)*) => {
        /// One of ND4J's seven kernel modules, each of which is an op family.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Module {
            $(#[doc = concat!("`", $name, "`")] $Name,)*
        }

        impl Module {
            /// Every module, in the order in which a bare name is looked up.
            pub const ALL: [Module; 7] = [$(Self::$Name),*];

            /// ND4J's name for it.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$Name => $name,)* }
            }

            fn rows(self) -> &'static [&'static Row] {
                match self { $(Self::$Name => super::$table::TABLE,)* }
            }
        }

        /// The families as types, which keep an op from the entry point of another.
        pub mod family {
            $(
                #[doc = concat!("The ops of the module `", $name, "`.")]
                #[derive(Clone, Copy, Debug)]
                pub enum $Name {}

                impl super::sealed::Sealed for $Name {}

                impl super::Family for $Name {
                    const MODULES: &'static [super::Module] = &[super::Module::$Name];
                }
            )*
        }
    };
}

modules! {
    Reduce "reduce" reduce, Reduce3 "reduce3" reduce3, Transform "transform" transform,
    Pairwise "pairWiseTransform" pairwise, Scalar "scalar" scalar, Broadcast "broadcast" broadcast,
    IndexReduce "indexReduce" index_reduce,
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

mod sealed {
    pub trait Sealed {}
}

/// One of the types in [`family`], or [`Erased`] for all of them.
pub trait Family: sealed::Sealed + 'static {
    /// The modules that its ops come from.
    const MODULES: &'static [Module];
}

impl sealed::Sealed for Erased {}

impl Family for Erased {
    const MODULES: &'static [Module] = &Module::ALL;
}

/// An op of the family `F` with its parameters. `R` is what it [yields](super::Yields).
pub struct Op<F, R = Erased> {
    row: &'static Row,
    parameters: Parameters,
    types: PhantomData<fn() -> (F, R)>,
}

/// An op of any family.
pub type AnyOp = Op<Erased>;

impl<F, R> Op<F, R> {
    pub(super) const fn new(row: &'static Row) -> Self {
        Self { row, parameters: [None; 2], types: PhantomData }
    }

    pub(crate) fn row(&self) -> &'static Row {
        self.row
    }

    #[inline]
    pub(crate) fn call<Y>(self, second: Option<Y>, form: Form) -> Call<Y> {
        Call { row: self.row, parameters: self.parameters, second, form }
    }

    /// Its name within its module.
    pub fn name(&self) -> &'static str {
        self.row.name
    }

    /// Its module.
    pub fn module(&self) -> Module {
        self.row.module
    }

    /// Its opcode within its module.
    pub fn code(&self) -> u32 {
        self.row.code
    }

    /// The names of its parameters, such as `exponent`.
    pub fn parameter_names(&self) -> impl Iterator<Item = &'static str> + use<F, R> {
        self.row.parameters.iter().map(|&(name, _)| name)
    }

    /// The dtype of its result for operands of `dtype`, or `None` if it does not take those.
    pub fn result_dtype(&self, dtype: DType) -> Option<DType> {
        self.row.takes(dtype).then(|| self.row.result_dtype(dtype))
    }

    /// The op with these values for its parameters, such as `TransformOp::SetRange.with([0.0, 1.0])`.
    #[inline]
    #[must_use]
    pub fn with<P: Into<Literal>, const N: usize>(mut self, values: [P; N]) -> Self {
        const { assert!(N <= 2, "no op has more than two parameters") };
        let mut values = values.into_iter().map(P::into);
        self.parameters = [values.next(), values.next()];
        self
    }

    /// The same op as a lookup gives it, so that it can stand in a list with others.
    pub fn erase(self) -> Op<F> {
        Op { row: self.row, parameters: self.parameters, types: PhantomData }
    }

    /// The same op without its family.
    pub fn any(self) -> AnyOp {
        Op { row: self.row, parameters: self.parameters, types: PhantomData }
    }
}

impl<F: Family> Op<F> {
    /// Every op of the family, by module and code.
    pub fn all() -> impl Iterator<Item = Self> {
        F::MODULES.iter().flat_map(|module| module.rows()).map(|row| Self::new(row))
    }

    /// The op of exactly that name, which may be ND4J's (`add_scalar`, `broadcastadd`) or have its module in front
    /// (`scalar.add`). A bare name that several modules have means the first of [`Module::ALL`].
    pub fn from_name(name: &str) -> Result<Self> {
        let is_named = |op: &Self| {
            let bare = name.strip_prefix(op.module().name()).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name);
            bare == op.name() || op.row.aliases.contains(&bare)
        };
        match (Self::all().find(is_named), F::MODULES) {
            (Some(op), _) => Ok(op),
            (None, [module]) => {
                let names: Vec<&str> = Self::all().map(|op| op.name()).collect();
                bail!(UnknownOp, "the module {module} has no op named {name:?}: use one of {}", names.join(", "))
            }
            (None, _) => bail!(UnknownOp, "no op is named {name:?}: `AnyOp::all` lists them"),
        }
    }

    /// The op with that code in that module.
    pub fn from_code(module: Module, code: u32) -> Result<Self> {
        if !F::MODULES.contains(&module) {
            bail!(UnknownOp, "the ops of the module {module} are not those of {}", F::MODULES[0]);
        }
        match module.rows().get(code as usize) {
            Some(row) => Ok(Self::new(row)),
            None => bail!(UnknownOp, "the module {module} has no code {code}: use 0 to {}", module.rows().len() - 1),
        }
    }
}

impl AnyOp {
    /// Runs the op on `x`, and on `y` if its family has a second operand.
    ///
    /// `axes` are those to reduce, or for a broadcast op those that `y` spans. Other families take `..`.
    pub fn execute<T: crate::Kind>(
        self,
        x: &View<'_, T>,
        y: Option<Argument<'_, T>>,
        axes: impl Into<Axes>,
    ) -> Result<DynArray> {
        let (axes, y) = (axes.into(), y.map(Argument::erase));
        let form = match (self.module(), y.as_ref().map(Argument::array), axes.is_all()) {
            (Module::Transform, None, true)
            | (Module::Pairwise, Some(_), true)
            | (Module::Scalar, Some(None), true) => Form::Map,
            (Module::Broadcast, Some(Some(_)), _) => Form::Spanning(axes),
            (Module::Reduce | Module::IndexReduce, None, _) | (Module::Reduce3, Some(Some(_)), _) => Form::Reduce(axes),
            (module, ..) => {
                let wanted = match module {
                    Module::Transform => "one array and no axes",
                    Module::Pairwise => "two arrays and no axes",
                    Module::Scalar => "an array, a scalar and no axes",
                    Module::Broadcast | Module::Reduce3 => "two arrays and axes",
                    Module::Reduce | Module::IndexReduce => "one array and axes",
                };
                bail!(Argument, "{}: an op of the module {module} takes {wanted}", self.name())
            }
        };
        x.call(self.call(y, form))
    }
}

impl<F, R> Copy for Op<F, R> {}

impl<F, R> Clone for Op<F, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<F, R, G, S> PartialEq<Op<G, S>> for Op<F, R> {
    fn eq(&self, other: &Op<G, S>) -> bool {
        std::ptr::eq(self.row, other.row) && self.parameters == other.parameters
    }
}

impl<F, R> fmt::Debug for Op<F, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.module(), self.name())
    }
}
