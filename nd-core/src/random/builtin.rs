//! The kernels that fill arrays. They are statics, so that their loops are compiled here and not in users' crates.

use super::continuous::{Exponential, Gamma, Normal, Uniform};
use super::discrete::{Bernoulli, Binomial, Integers, Poisson};
use crate::kernel::DrawKernel;
use crate::{DType, bf16, f16};

/// The kernels of a distribution, each with the dtypes that it can write.
pub(super) type Kernels = &'static [(&'static [DType], DrawKernel)];

macro_rules! kernels {
    ($($NAME:ident: $($($dtype:ident)|+ $Sampler:ty),+;)*) => {
        $(pub(super) static $NAME: Kernels = &[$((&[$(DType::$dtype),+], DrawKernel::new::<$Sampler>())),+];)*

        /// Every kernel, with each dtype that it can write.
        pub(crate) fn all() -> impl Iterator<Item = (&'static DrawKernel, DType)> {
            let kernels = [$($NAME),*].into_iter().flatten();
            kernels.flat_map(|(dtypes, kernel)| dtypes.iter().map(move |&dtype| (kernel, dtype)))
        }
    };
}

kernels! {
    UNIFORM: F16 Uniform<f16>, BF16 Uniform<bf16>, F32 Uniform<f32>, F64 Uniform<f64>;
    NORMAL: F16 | BF16 | F32 Normal<f32, false>, F64 Normal<f64, false>;
    LOG_NORMAL: F16 | BF16 | F32 Normal<f32, true>, F64 Normal<f64, true>;
    EXPONENTIAL: F16 | BF16 | F32 Exponential<f32>, F64 Exponential<f64>;
    GAMMA: F16 | BF16 | F32 Gamma<f32>, F64 Gamma<f64>;
    INTEGERS: U8 Integers<u32, u8>, U16 Integers<u32, u16>, U32 Integers<u32, u32>, U64 Integers<u64, u64>;
    BERNOULLI_SINGLE: Bool Bernoulli<f32>;
    BERNOULLI_DOUBLE: Bool Bernoulli<f64>;
    BINOMIAL: I64 Binomial;
    POISSON: I64 Poisson;
}

/// The kernel that writes `dtype`, or its bits.
pub(super) fn kernel_for(kernels: Kernels, dtype: DType) -> &'static DrawKernel {
    let writes = |dtypes: &[DType]| dtypes.contains(&dtype) || dtypes.contains(&dtype.bits());
    &kernels.iter().find(|(dtypes, _)| writes(dtypes)).expect("the bounds of `Generator` admit no other dtype").1
}
