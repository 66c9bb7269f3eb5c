//! The rows of the opcode tables, and the macros that spell them out.

use super::Module;
use crate::kernel::{MapKernel, PairKernel, ReduceKernel};
use crate::{DType, Literal};

pub(crate) type Parameters = [Option<Literal>; 2];

/// How an elementwise op hands its operands to its kernel.
#[derive(Clone, Copy)]
pub(crate) enum Operands {
    InOrder,
    Swapped,
    SecondOnly,
}

/// An op's kernel for each dtype that it takes.
#[derive(Clone, Copy)]
pub(crate) enum Kernels {
    Map(fn(DType) -> Option<&'static MapKernel>, Operands),
    Reduce {
        kernel: fn(DType) -> Option<&'static ReduceKernel>,
        pairs: fn(DType) -> Option<&'static PairKernel>,
        /// Whether there is no result for no items.
        needs_items: bool,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub module: Module,
    pub code: u32,
    pub name: &'static str,
    /// ND4J's other spellings.
    pub aliases: &'static [&'static str],
    /// Names and defaults.
    pub parameters: &'static [(&'static str, Option<f64>)],
    pub yields: fn(DType) -> DType,
    pub kernels: Kernels,
}

impl Row {
    pub fn takes(&self, dtype: DType) -> bool {
        match self.kernels {
            Kernels::Map(kernel, _) => kernel(dtype).is_some(),
            Kernels::Reduce { kernel, .. } => kernel(dtype).is_some(),
        }
    }

    #[inline]
    pub fn result_dtype(&self, dtype: DType) -> DType {
        (self.yields)(dtype)
    }

    /// A parameter is an element, unless it has a default. It is then a setting, which keeps its precision.
    #[inline]
    pub fn parameter_dtypes(&self, dtype: DType) -> impl Iterator<Item = DType> {
        self.parameters.iter().map(move |(_, default)| if default.is_some() { dtype.compute() } else { dtype })
    }

    pub fn can_fault(&self, dtype: DType) -> bool {
        matches!(self.kernels, Kernels::Map(kernel, _) if kernel(dtype).is_some_and(MapKernel::can_fault))
    }

    pub fn pair_kernel(&self, dtype: DType) -> Option<&'static PairKernel> {
        if let Kernels::Reduce { pairs, .. } = self.kernels { pairs(dtype) } else { None }
    }
}

/// What a formula may do with the compute types of each class of elements.
pub(super) mod computable {
    pub use crate::lanes::{
        Compute as Element, Numeric as Integer, Numeric as Number, Numeric as Signed, Real as Float,
    };

    pub trait Bitwise: Element + crate::Bitwise {}

    impl<T: Element + crate::Bitwise> Bitwise for T {}
}

/// `Some($value)`, with `$T` the compute type of `$dtype`, if that is in the class.
macro_rules! in_class {
    (Float $($rest:tt)*) => { in_class!(@[F32 f32 F64 f64] $($rest)*) };
    (Signed $($rest:tt)*) => { in_class!(@[F32 f32 F64 f64 I8 i8 I16 i16 I32 i32 I64 i64] $($rest)*) };
    (Integer $($rest:tt)*) => { in_class!(@integers [] $($rest)*) };
    (Number $($rest:tt)*) => { in_class!(@integers [F32 f32 F64 f64] $($rest)*) };
    (Boolean $($rest:tt)*) => { in_class!(@[Bool bool] $($rest)*) };
    (Bitwise $($rest:tt)*) => { in_class!(@integers [Bool bool] $($rest)*) };
    (Element $($rest:tt)*) => { in_class!(@integers [Bool bool F32 f32 F64 f64] $($rest)*) };
    (Bits $($rest:tt)*) => { in_class!(@[U8 u8 U16 u16 U32 u32 U64 u64] $($rest)*) };
    (@integers [$($more:tt)*] $($rest:tt)*) => {
        in_class!(@[$($more)* I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64] $($rest)*)
    };
    (@[$($variant:ident $type:ident)*], $dtype:expr, $T:ident => $value:expr) => {
        match $crate::DType::compute($dtype) {
            $($crate::DType::$variant => {
                type $T = $type;
                Some($value)
            })*
            _ => None,
        }
    };
}

/// The kernels of an elementwise row.
///
/// `straight` and `vector` declare a formula without and with branches, and `checked` one whose first argument is
/// the scope in which integers may fault. `checked_vector` is that with branches for floats. `swapped(Op)` is another
/// row with its operands exchanged, `like(Op)` a pairwise row whose second operand is a parameter, and `second()` a
/// copy of the second operand.
macro_rules! map_kernels {
    ($module:ident $name:literal $Class:ident $Yields:ident [], swapped($Op:ident)) => {
        match $Op.kernels {
            Kernels::Map(kernel, _) => Kernels::Map(kernel, Operands::Swapped),
            Kernels::Reduce { .. } => panic!("not an elementwise op"),
        }
    };
    ($module:ident $name:literal $Class:ident $Yields:ident $parameters:tt, like($Op:ident)) => {
        $crate::ops::pairwise::rows::$Op.kernels
    };
    ($module:ident $name:literal $Class:ident $Yields:ident [], second()) => {
        Kernels::Map(|dtype| Some($crate::ops::convert::copy(dtype)), Operands::SecondOnly)
    };
    ($module:ident $name:literal $Class:ident $Yields:ident $parameters:tt, straight($($x:ident),+) $body:expr) => {
        map_kernels!(@$module $name $Class $Yields $parameters, true, false, _, ($($x)+) $body)
    };
    ($module:ident $name:literal $Class:ident $Yields:ident $parameters:tt, vector($($x:ident),+) $body:expr) => {
        map_kernels!(@$module $name $Class $Yields $parameters, false, false, _, ($($x)+) $body)
    };
    ($module:ident $name:literal $Class:ident $Yields:ident $parameters:tt,
     checked($scope:ident, $($x:ident),+) $body:expr) => {
        map_kernels!(@$module $name $Class $Yields $parameters, true, true, $scope, ($($x)+) $body)
    };
    ($module:ident $name:literal $Class:ident $Yields:ident $parameters:tt,
     checked_vector($scope:ident, $($x:ident),+) $body:expr) => {
        map_kernels!(@$module $name $Class $Yields $parameters, T::DTYPE.is_integer(), true, $scope, ($($x)+) $body)
    };
    (@$module:ident $name:literal $Class:ident $Yields:ident [$($parameter:ident)*], $straight:expr,
     $checked:literal, $scope:pat, ($($x:ident)+) $body:expr) => {{
        use $crate::kernel::MapKernel;
        use $crate::lanes::{Executor, Scope, Values};

        struct Row<T>(std::marker::PhantomData<T>);

        impl<T: $crate::ops::table::computable::$Class> $crate::formula::Formula for Row<T> {
            const NAME: &'static str = $name;
            const CAN_FAULT: bool = $checked && T::DTYPE.is_integer();
            const STRAIGHT: bool = $straight;
            type Inputs = ($(map_kernels!(@type $x T),)+ $(map_kernels!(@type $parameter T),)*);
            type Outputs = <$crate::ops::$Yields as $crate::ops::Yields>::Of<T>;

            #[inline(always)]
            fn apply<E: Executor>(
                $scope: &mut Scope<E>,
                ($($x,)+ $($parameter,)*): Values<E, Self::Inputs>,
            ) -> Values<E, Self::Outputs> {
                $body
            }
        }

        Kernels::Map(
            |dtype| in_class!($Class, dtype, T => const { &MapKernel::new::<Row<T>>(Some(Module::$module)) }),
            Operands::InOrder,
        )
    }};
    (@type $_:ident $T:ident) => { $T };
}

/// Gives the scalars of kernel functions a method for a row that has a formula of its own.
macro_rules! kernel_method {
    ($method:ident $Class:ident $Yields:ident $parameters:tt, checked($scope:ident, $($x:ident),+) $body:expr) => {
        kernel_method!(@$method $Class $Yields $parameters, $scope, ($($x)+) $body);
    };
    ($method:ident $Class:ident $Yields:ident $parameters:tt, checked_vector $($rest:tt)*) => {
        kernel_method!($method $Class $Yields $parameters, checked $($rest)*);
    };
    ($method:ident Float Same [$($parameter:ident)*], vector($x:ident $(, $y:ident)*) $body:expr) => {
        kernel_method!(@$method Float Same [$($parameter)*], _, ($x $($y)*) {
            use $crate::subset::Machine;

            // These formulas work on bits, through which no derivative goes.
            let operands = [$x, $($y,)* $($parameter,)*];
            let $x = E::Machine::primal($x);
            $(let $y = E::Machine::primal($y);)*
            $(let $parameter = E::Machine::primal($parameter);)*
            $crate::dual::slopes::$method(E::Machine::from_primal($body), &operands)
        });
    };
    ($method:ident $Class:ident $Yields:ident $parameters:tt, $style:ident($($x:ident),+) $body:expr) => {
        kernel_method!(@$method $Class $Yields $parameters, _, ($($x)+) $body);
    };
    ($method:ident $($other:tt)*) => {};
    (@$method:ident $Class:ident $Yields:ident [$($parameter:ident)*], $scope:pat, ($x:ident $($y:ident)*) $body:expr) => {
        #[allow(missing_docs)]
        impl<E: $crate::lanes::Executor, T: $crate::$Class> $crate::subset::Val<E, T> {
            #[inline(always)]
            pub fn $method(
                self, $($y: Self,)* $($parameter: Self,)* $scope: &mut $crate::lanes::Scope<E>,
            ) -> $crate::subset::Val<E, kernel_method!(@type $Yields T)> {
                let $x = self.lanes.cast::<kernel_method!(@type $Class T)>();
                $(let $y = $y.lanes.cast::<kernel_method!(@type $Class T)>();)*
                $(let $parameter = $parameter.lanes.cast::<kernel_method!(@type $Class T)>();)*
                $crate::subset::Val::rounded($body)
            }
        }
    };
    (@type Same $T:ident) => { $T };
    (@type Truth $T:ident) => { bool };
    (@type Element $T:ident) => { $T::Compute };
    (@type Float $T:ident) => { $T::Real };
    (@type Bitwise $T:ident) => { $T::Logical };
    (@type $Number:ident $T:ident) => { $T::Numeric };
}

/// The kernels of a reduction's row: a reduction for each class of dtypes, and perhaps a quick form for all pairs.
macro_rules! reduce_kernels {
    ($module:ident $name:literal $Class:ident $Yields:ident $parameters:tt,
     $style:ident($($Part:ident => $file:ident::$Reduction:ident),+ $(; $pairs_file:ident::$Pairs:ident)?)) => {
        Kernels::Reduce {
            kernel: |dtype| None$(.or_else(|| {
                in_class!($Part, dtype, T => const { &ReduceKernel::new::<$file::$Reduction<T>>(Module::$module) })
            }))+,
            pairs: |_dtype| None$(.or({
                in_class!(Float, _dtype, T => const { &PairKernel::new::<$pairs_file::$Pairs<T>>() })
            }))?,
            needs_items: reduce_kernels!(@$style),
        }
    };
    (@fold) => { false };
    (@choose) => { true };
}

/// Declares a family's op type, a constant for each op, and its `TABLE`.
macro_rules! constants {
    ($module:ident $Op:ident; $($(#[$doc:meta])* $Const:ident $Yields:ident $row:expr;)*) => {
        #[doc = concat!("An op of the [`", stringify!($module), "`] family.")]
        pub type $Op<R = $crate::Erased> = $crate::ops::Op<$crate::ops::family::$module, R>;

        #[allow(non_upper_case_globals)]
        impl $Op {
            $($(#[$doc])* pub const $Const: $Op<$crate::ops::$Yields> = $crate::ops::Op::new(&rows::$Const);)*
        }

        // A static for each row lets the linker drop the ops that a program does not use.
        #[allow(non_upper_case_globals, unused_imports)]
        pub(super) mod rows {
            use super::*;
            use $crate::kernel::{PairKernel, ReduceKernel};
            use $crate::ops::{Kernels, Module, Operands, Row};

            $(pub static $Const: Row = $row;)*
        }

        pub(super) static TABLE: &[&$crate::ops::Row] = &[$(&rows::$Const),*];
    };
}

/// Declares a family from its rows, each of the form
/// `code Constant "name" method(parameters): Class -> Yields, kernels;`.
///
/// The trait gets the given entry points, and a method for each row that takes the `shared` arguments.
macro_rules! family {
    ($(#[$trait_doc:meta])* $module:ident $Op:ident, $kernels:ident,
     $entry:ident $generics:tt $shared:tt { $($items:tt)* }
     $($(#[$doc:meta])* $code:literal $Const:ident $name:literal
       $method:ident($($parameter:ident: $Parameter:ty $(= $default:literal)?),*): $Class:ident -> $Yields:ident,
       $style:ident $arguments:tt $(=> $body:expr)?;)*) => {
        constants! { $module $Op; $($(#[$doc])* $Const $Yields Row {
            module: Module::$module,
            code: $code,
            name: $name,
            aliases: &[],
            parameters: &[$((stringify!($parameter), family!(@default $($default)?))),*],
            yields: $crate::ops::$Yields::dtype,
            kernels: $kernels!($module $name $Class $Yields [$($parameter)*], $style $arguments $($body)?),
        };)* }

        $(#[$trait_doc])*
        pub trait $module: $crate::ops::Subject {
            $($items)*

            $(family! {
                @method $(#[$doc])* $method $entry $generics $shared [$($parameter: $Parameter),*]
                $Class $Yields $Op::$Const
            })*
        }

        impl<S: $crate::ops::Subject> $module for S {}

        $(kernel_method!($method $Class $Yields [$($parameter)*], $style $arguments $($body)?);)*
    };
    (@method $(#[$doc:meta])* $method:ident $entry:ident [$($lifetime:lifetime)?] ($($shared:ident: $Shared:ty),*)
     [$($parameter:ident: $Parameter:ty),*] $Class:ident $Yields:ident $op:expr) => {
        $(#[$doc])*
        #[track_caller]
        fn $method$(<$lifetime>)?(
            &self $(, $shared: $Shared)* $(, $parameter: $Parameter)*
        ) -> $crate::ops::Outcome<Self, $crate::ops::$Yields>
        where
            Self::Elem: $crate::$Class,
        {
            let op = $op.with::<$crate::Literal, _>([$($parameter.into()),*]);
            $crate::error::or_panic(self.$entry(op $(, $shared)*))
        }
    };
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
}

/// Declares a family whose rows are other opcodes for pairwise ops, each of the form
/// `code Constant "name" [aliases] Pairwise -> Yields;`.
macro_rules! pairwise_again {
    ($module:ident $Op:ident;
     $($code:literal $Const:ident $name:literal $aliases:tt $Pairwise:ident -> $Yields:ident;)*) => {
        constants! { $module $Op; $(
            #[doc = concat!("As [`Pairwise`](super::Pairwise)'s `", stringify!($Pairwise), "`.")]
            $Const $Yields {
                const _: $crate::ops::PairwiseOp<$crate::ops::$Yields> = $crate::ops::PairwiseOp::$Pairwise;
                let pairwise = $crate::ops::pairwise::rows::$Pairwise;
                Row { module: Module::$module, code: $code, name: $name, aliases: &$aliases, ..pairwise }
            };
        )* }
    };
}
