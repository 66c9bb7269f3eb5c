//! Each optimiser as a driver with its three kernel functions.

use nd_core::subset::Launchable;
use nd_core::{KernelFunction, Real};

use super::covariance::{self, Spread};
use super::driver::{drive, keep_best};
use super::marquardt::{self, Marquardt};
use super::search::{self, Search};
use super::terms::Functions;
use super::{powell, simplex, subplex};

/// An optimiser, or the covariance.
pub trait Method {
    const NAME: &'static str;
    const DIFFERENTIATES: bool;
    type Driver<T: Real, const P: usize, F: Functions<T, P>>: KernelFunction<Parameters: Launchable>;
}

pub enum LevenbergMarquardt {}

impl Method for LevenbergMarquardt {
    const NAME: &'static str = "levenberg_marquardt";
    const DIFFERENTIATES: bool = true;
    type Driver<T: Real, const P: usize, F: Functions<T, P>> = drive<
        T,
        P,
        Marquardt<T, P>,
        marquardt::start<T, P>,
        marquardt::step<T, P, F::Model, F::SlopedConstraint>,
        keep_best<T, P, Marquardt<T, P>>,
    >;
}

pub enum Covariance {}

impl Method for Covariance {
    const NAME: &'static str = "covariance";
    const DIFFERENTIATES: bool = true;
    type Driver<T: Real, const P: usize, F: Functions<T, P>> = drive<
        T,
        P,
        Spread<T, P>,
        covariance::start<T, P>,
        covariance::measure<T, P, F::Model>,
        covariance::invert<T, P>,
    >;
}

macro_rules! searches {
    ($($Method:ident $name:literal $module:ident::$State:ident,)*) => {$(
        pub enum $Method {}

        impl Method for $Method {
            const NAME: &'static str = $name;
            const DIFFERENTIATES: bool = false;
            type Driver<T: Real, const P: usize, F: Functions<T, P>> = drive<
                T,
                P,
                Search<T, P, $module::$State<T, P>>,
                search::start<T, P, $module::$State<T, P>>,
                search::step<T, P, $module::$State<T, P>, $module::begin<T, P>, $module::tell<T, P>, F::Cost, F::Constraint>,
                keep_best<T, P, Search<T, P, $module::$State<T, P>>>,
            >;
        }
    )*};
}

searches!(NelderMead "nelder_mead" simplex::Simplex, Powell "powell" powell::Powell, Subplex "subplex" subplex::Subplex,);
