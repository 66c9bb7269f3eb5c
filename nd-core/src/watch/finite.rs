//! The check that names the first op to make a NaN or an infinity.

use std::sync::atomic::Ordering::Relaxed;

use super::{Operation, current_tag, unwatched};
use crate::backend::Outcome;
use crate::eval::Raw;
use crate::ops::{Reduce, ReduceOp};
use crate::{DType, Device, DynView, Faults, Literal, NDArray, Result, bail};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Flaw {
    None,
    Infinity,
    Nan,
}

impl Flaw {
    fn of(value: f64) -> Self {
        match value {
            _ if value.is_nan() => Self::Nan,
            _ if value.is_infinite() => Self::Infinity,
            _ => Self::None,
        }
    }

    fn worst_in(arrays: &[&Raw]) -> Result<Self> {
        let mut floats = arrays.iter().filter(|raw| raw.dtype.is_float() && raw.layout.len() > 0);
        floats.try_fold(Self::None, |worst, &raw| {
            let largest = unwatched(|| {
                let largest = DynView::wrap(raw.clone()).reduce(ReduceOp::NormMax, ..)?;
                NDArray::<f64>::wrap(largest.raw().cast(DType::F64)?).item()
            })?;
            Ok(worst.max(Self::of(largest)))
        })
    }
}

impl Device {
    /// Makes it an error for an op to give a NaN when none went in, or an infinity when neither did.
    /// `ND_CHECK_FINITE=1` makes that the default.
    ///
    /// Each op then reads its operands again and waits for the device, and an expression runs op by op.
    pub fn set_finite_check(&self, checks: bool) {
        match (self.watch.checks_finite.swap(checks, Relaxed), checks) {
            (false, true) => _ = self.watch.watchers.fetch_add(1, Relaxed),
            (true, false) => _ = self.watch.watchers.fetch_sub(1, Relaxed),
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn checks_finite(&self) -> bool {
        self.watch.checks_finite.load(Relaxed)
    }

    pub(super) fn check_finite(
        &self,
        operation: Operation<'_>,
        scalars: impl FnOnce() -> Option<Vec<Literal>>,
        run: impl FnOnce() -> Result<Outcome>,
    ) -> Result<Outcome> {
        let Some(scalars) = self.checks_finite().then(scalars).flatten() else { return run() };
        let given =
            scalars.iter().map(|value| Flaw::of(value.get())).fold(Flaw::worst_in(operation.sources)?, Ord::max);
        let faults = match run()? {
            Outcome::Known(faults) => faults,
            Outcome::Pending(pending) => pending.wait()?,
        };
        let made = if faults == Faults::NONE { Flaw::worst_in(operation.outputs)? } else { given };
        if made > given {
            let shapes: Vec<_> = operation.sources.iter().map(|raw| raw.shape()).collect();
            let flaw = if made == Flaw::Nan { "a NaN" } else { "an infinity" };
            let place = current_tag().map(|tag| format!(" under the tag {tag:?}")).unwrap_or_default();
            bail!(NotFinite, "{} has made {flaw}{place}, from operands of the shapes {shapes:?}", operation.name);
        }
        Ok(Outcome::Known(faults))
    }
}
