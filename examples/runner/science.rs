//! The steps that call special functions and fits.

use nd4rs::prelude::*;
use nd4rs::sci::fit::Fit;
use nd4rs::sci::{polynomial, special};

use crate::steps::{Fields, Operation, Result};

/// Launches a kernel function of one float type, which is that of the first operand.
macro_rules! launch {
    ($module:ident::$function:ident, |$operand:ident| $arguments:expr) => {
        Box::new(|operands| {
            if operands(0).dtype() == DType::F32 {
                let $operand = |at| operands(at).clone().typed::<f32>();
                Ok($module::$function::<f32>::map($arguments)?.erase())
            } else {
                let $operand = |at| operands(at).clone().typed::<f64>();
                Ok($module::$function::<f64>::map($arguments)?.erase())
            }
        })
    };
}

pub fn special(name: &str) -> Result<Operation<DynArray>> {
    macro_rules! by_name {
        ($($one:ident)*; $($two:ident)*; $($three:ident)*) => {
            match name {
                $(stringify!($one) => launch!(special::$one, |x| x(0)?),)*
                $(stringify!($two) => launch!(special::$two, |x| (x(0)?, x(1)?)),)*
                $(stringify!($three) => launch!(special::$three, |x| (x(0)?, x(1)?, x(2)?)),)*
                "legendre" => launch!(polynomial::legendre, |x| (x(0)?.cast::<u32>(), x(1)?)),
                _ => return Err(format!("the runner has no special function {name:?}").into()),
            }
        };
    }
    Ok(by_name!(
        gamma lgamma digamma lgam1p lanczos_sum_scaled erfinv erfcinv log1pmx log_cosh
        bessel_i0 bessel_i0e log_bessel_i0 log_bessel_i0e;
        igam igamc igami igamci;
        normal_pdf normal_log_pdf normal_cdf normal_quantile gamma_pdf gamma_log_pdf gamma_cdf
    ))
}

/// The operands are x in the shape `[variables, n]`, y and the start, all of f64.
pub fn least_squares(step: Fields<'_>) -> Result<Operation<DynArray>> {
    let (model, parameters, variables) =
        (step.text("model")?.to_owned(), step.names("parameters")?, step.names("variables")?);
    Ok(Box::new(move |operands| {
        let [x, y, start] = [0, 1, 2].map(|at| operands(at).clone().typed::<f64>());
        let x = if variables.len() == 1 { x?.squeeze(0)? } else { x?.t() };
        let fit = Fit::model_text(model.as_str(), &parameters, &variables, &x, &y?);
        Ok(fit.levenberg_marquardt(&start?)?.parameters.erase())
    }))
}
