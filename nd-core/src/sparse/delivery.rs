//! Weighted sums of the rows that have fired, with delays.

use super::{Csr, LONGEST, common_shape, within};
use crate::backend::{DeliverLaunch, ToolkitLaunch};
use crate::eval::check_same_device;
use crate::ops::{Pairwise, PairwiseOp, Reduce, ReduceOp, Transform, TransformOp};
use crate::plan::{Counter, Part, State, Visitor};
use crate::toolkit::{extremes, launch, named, room};
use crate::{DType, Integer, Lazy, NDArray, Order, Real, Result, View, bail};

/// The bits of a sum that the magnitudes of a target's weights fill at most. The rest leaves room for their rounding.
const SUM_BITS: f64 = 61.0;

/// Connections from sources to targets, and the events that are on their way along them.
///
/// The work of a step is that of the sources that fire. Sums are kept as integers, so they do not depend on the order of
/// the events. A weight is rounded by at most 2⁻⁶¹ of the sum of the magnitudes of all weights to its target.
#[derive(Clone, Debug)]
pub struct Delivery<T: Real> {
    /// It has a column for each delay and target, and its values are in the target's units.
    matrix: Csr<T>,
    /// For each target, a power of two.
    units: NDArray<T>,
    /// A row for each step to come, as a ring.
    sums: NDArray<i64>,
    /// Zeros for the sums of the next step.
    blank: NDArray<i64>,
    steps: Counter,
}

impl<T: Real> Delivery<T> {
    /// Connections with a row for each source and a column for each target, and a delay of one step.
    pub fn of(matrix: &Csr<T>) -> Result<Self> {
        let one = NDArray::<u8>::ones([], matrix.device())?;
        Self::new(matrix.shape(), &matrix.rows()?, matrix.columns(), matrix.values(), &one)
    }

    /// Connections between `shape[0]` sources and `shape[1]` targets, with delays of at least one step. The four arrays
    /// are broadcast, and may be in any order. It waits for a GPU.
    ///
    /// # Errors
    /// If a source, target or delay is out of range, or a weight is not finite. The targets times the longest delay are
    /// below 2³².
    pub fn new<I: Integer, J: Integer, D: Integer>(
        shape: [usize; 2],
        sources: &View<'_, I>,
        targets: &View<'_, J>,
        weights: &View<'_, T>,
        delays: &View<'_, D>,
    ) -> Result<Self> {
        named("delivery", || {
            let (all, device) =
                (common_shape(&[sources.raw(), targets.raw(), weights.raw(), delays.raw()])?, weights.device());
            let (len, count) = (shape[1], all.iter().product::<usize>());
            let delays = within(delays, (1, LONGEST / len.max(1) + 1), "delay")?;
            let longest = extremes(delays.raw())?.1.max(1) as usize;
            let targets = within(targets, (0, len), "target")?.broadcast_to(&all)?;
            let weights = weights.broadcast_to(&all)?.lazy().cast::<f64>();

            let sizes = weights.transform(TransformOp::Abs)?.eval()?.reshape(count)?;
            let totals = NDArray::<f64>::zeros([len], device)?.scatter_add(&targets.reshape(count)?, &sizes, 0)?;
            if !totals.reduce(ReduceOp::Sum, ..)?.item()?.is_finite() {
                bail!(Argument, "the weights, or their sum, are not finite");
            }
            let least = T::MIN_POSITIVE.cast::<f64>();
            let exponents = (totals.lazy() + least).log2().ceil() - SUM_BITS;
            let units = exponents.maximum(least.log2().round()).exp2().eval()?;

            let scaled = (weights / units.take(&targets, 0)?).rint().cast::<T>().eval()?;
            let columns = ((delays.lazy() - 1) * len as i64 + &targets).eval()?;
            Ok(Self {
                matrix: Csr::from_entries([shape[0], longest * len], sources, &columns, &scaled)?,
                units: units.cast_to(T::DTYPE)?.typed()?,
                sums: NDArray::zeros([longest, len], device)?,
                blank: NDArray::zeros([len], device)?,
                steps: Counter::default(),
            })
        })
    }

    /// Sends from the sources that have fired in the last step, and gives for each target the sum of what arrives in
    /// this one. That is lazy only in its conversion to floats, which the expression or kernel that takes it includes.
    ///
    /// # Errors
    /// Unless `fired` has an element for each source.
    pub fn deliver(&mut self, fired: &View<'_, bool>) -> Result<Lazy<'static, T>> {
        named("deliver", || {
            let (device, sources) = (self.units.device(), self.matrix.shape()[0]);
            check_same_device(device, fired.device())?;
            if fired.shape() != [sources] {
                bail!(Shape, "there are {sources} sources, but those that fire have the shape {:?}", fired.shape());
            }
            let (rows, targets) = (self.sums.shape()[0] as u64, self.units.len());
            if self.matrix.values.is_empty() {
                return Ok(NDArray::zeros([targets], device)?.lazy());
            }
            let due = self.steps.array(device, move |steps| Ok(steps % rows * targets as u64))?;
            let (fired, blank) = (fired.raw().contiguous(Order::C)?, room(device, &[targets], DType::I64)?);
            let (sums, arrived) = (self.sums.unshared()?, self.blank.unshared()?);
            let (sums, arrived, [starts, columns, values]) = (sums.raw(), arrived.raw(), self.matrix.parts());
            let deliver = DeliverLaunch {
                matrix: self.matrix.planned(),
                fired: fired.address(),
                sums: sums.address(),
                len: sums.layout.len(),
                due: due.raw().address(),
                targets,
                arrived: arrived.address(),
                blank: blank.address(),
            };
            let sources = [starts, columns, values, &fired, sums, due.raw(), arrived];
            // SAFETY: all are dense and have those shapes, and the matrix was checked when it was made.
            unsafe { launch("deliver", &[arrived, sums, &blank], &sources, ToolkitLaunch::Deliver(deliver))? };
            self.steps.advance();
            std::mem::replace(&mut self.blank, NDArray::wrap(blank))
                .lazy()
                .cast::<T>()
                .pairwise(PairwiseOp::Mul, &self.units)
        })
    }
}

// SAFETY: its parts are its own fields.
unsafe impl<T: Real> State for Delivery<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        self.sums.visit(visitor);
        self.blank.visit(visitor);
        visitor.0(Part::Counter(&mut self.steps));
        visitor.0(Part::Setting(self.matrix.values.raw().address()));
    }
}
