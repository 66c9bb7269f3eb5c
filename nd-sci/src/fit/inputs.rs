//! The arrays of a fit: their checks, and the launch of a driver on them.

use nd_core::subset::literals;
use nd_core::{Device, Ellipsis, Kernel, NDArray, Part, Real, Result, View, args, bail, s, scratch};

use super::driver::Settings;
use super::results::Fits;

/// How many lanes keep a thread or a GPU busy, and the most problems for each. Several even out their lengths.
const THREAD_LANES: (usize, usize) = (128, 32);
const GPU_LANES: (usize, usize) = (1 << 17, 16);

/// A value for each parameter: a list that all problems share, or an array of the shape `[p]` or `[problems, p]`.
#[derive(Clone)]
pub struct PerParameter<'a, T: Real>(Values<'a, T>);

#[derive(Clone)]
enum Values<'a, T: Real> {
    All(T),
    List(Vec<T>),
    Array(View<'a, T>),
}

impl<T: Real, const P: usize> From<[T; P]> for PerParameter<'_, T> {
    fn from(list: [T; P]) -> Self {
        Self(Values::List(list.into()))
    }
}

impl<T: Real> From<&[T]> for PerParameter<'_, T> {
    fn from(list: &[T]) -> Self {
        Self(Values::List(list.into()))
    }
}

impl<'a, 'b: 'a, T: Real> From<&View<'b, T>> for PerParameter<'a, T> {
    fn from(array: &View<'b, T>) -> Self {
        Self(Values::Array(array.clone()))
    }
}

impl<'a, T: Real> PerParameter<'a, T> {
    pub(super) fn all(value: T) -> Self {
        Self(Values::All(value))
    }

    fn list(&self) -> &[T] {
        if let Values::List(list) = &self.0 { list } else { &[] }
    }

    fn rows(&self, name: &str, parameters: usize, device: &Device) -> Result<View<'a, T>> {
        let array = match &self.0 {
            Values::All(value) => NDArray::full([parameters], *value, device)?,
            Values::List(list) => NDArray::from_vec(list.clone(), [list.len()], device)?,
            Values::Array(array) => array.clone(),
        };
        with_problems(name, &array, &[parameters])
    }
}

/// An array with an axis of problems before these, which has the length 1 if they share it.
fn with_problems<'a, T: Real>(name: &str, array: &View<'a, T>, each: &[usize]) -> Result<View<'a, T>> {
    match array.shape() {
        shape if shape == each => array.insert_axis(0),
        [_, rest @ ..] if rest == each => Ok(array.clone()),
        shape => bail!(Shape, "the shape of {name} is {shape:?}: give {each:?}, or that after an axis of problems"),
    }
}

fn last_axis<T: Real>(name: &str, array: &View<'_, T>) -> Result<usize> {
    match array.shape() {
        [len] | [_, len] => Ok(*len),
        shape => bail!(Shape, "the shape of {name} is {shape:?}: give [n] or [problems, n]"),
    }
}

/// What a fit's function is given, with an axis of problems in front.
#[derive(Clone)]
pub(super) struct Inputs<'a, T: Real> {
    /// `[problems, n, variables]`
    x: View<'a, T>,
    /// `[problems, n]`
    y: View<'a, T>,
}

impl<'a, T: Real> Inputs<'a, T> {
    pub fn observations(x: &View<'a, T>, variables: usize, y: &View<'a, T>) -> Result<Self> {
        let count = last_axis("y", y)?;
        if count == 0 {
            bail!(Shape, "y has the shape {:?}, so there are no observations", y.shape());
        }
        let x = match variables {
            1 => with_problems("x", x, &[count])?.insert_axis(2)?,
            _ => with_problems("x", x, &[count, variables])?,
        };
        Ok(Self { x, y: with_problems("y", y, &[count])? })
    }

    pub fn data(data: &View<'a, T>) -> Result<Self> {
        let y = with_problems("the data", data, &[last_axis("the data", data)?])?;
        Ok(Self { x: NDArray::zeros([1, 0, 0], data.device())?, y })
    }

    /// The data as the variables of a single observation.
    pub fn one_observation(data: &View<'a, T>, columns: usize) -> Result<Self> {
        let x = with_problems("the data", data, &[columns])?.insert_axis(1)?;
        Ok(Self { x, y: NDArray::zeros([1, 1], data.device())? })
    }
}

/// What the caller may set for each problem.
#[derive(Clone)]
pub(super) struct Limits<'a, T: Real> {
    pub weights: Option<View<'a, T>>,
    pub low: PerParameter<'a, T>,
    pub high: PerParameter<'a, T>,
    pub scale: PerParameter<'a, T>,
}

/// The arrays that a driver reads, in its order. The first axis of each has all problems, or one that they share.
pub(super) struct Arrays<'a, T: Real> {
    arrays: Vec<View<'a, T>>,
    pub problems: usize,
}

impl<'a, T: Real> Arrays<'a, T> {
    const NAMES: [&'static str; 7] =
        ["x", "y", "the weights", "the start", "the lower bounds", "the upper bounds", "the scales"];

    pub fn new(
        inputs: &Inputs<'a, T>,
        limits: &Limits<'a, T>,
        start: &PerParameter<'a, T>,
        parameters: usize,
    ) -> Result<Self> {
        let (Inputs { x, y }, Limits { weights, low, high, scale }) = (inputs.clone(), limits);
        if let Some((low, high)) = low.list().iter().zip(high.list()).find(|(low, high)| !low.le(high)) {
            bail!(Argument, "nothing lies between the bounds {low} and {high}");
        }
        let (device, count) = (y.device().clone(), y.shape()[1]);
        let weights = match weights {
            Some(weights) => with_problems(Self::NAMES[2], weights, &[count])?,
            None => NDArray::ones([1, count], &device)?,
        };
        let mut arrays = vec![x, y, weights];
        for (values, name) in [start, low, high, scale].into_iter().zip(&Self::NAMES[3..]) {
            arrays.push(values.rows(name, parameters, &device)?);
        }
        let mut own = arrays.iter().map(|array| array.shape()[0]).zip(Self::NAMES).filter(|&(rows, _)| rows != 1);
        let (problems, first) = own.next().unwrap_or((1, ""));
        if let Some((rows, name)) = own.find(|&(rows, _)| rows != problems) {
            bail!(Shape, "there are {problems} problems in {first}, but {rows} in {name}");
        }
        Ok(Self { arrays, problems })
    }

    pub fn device(&self) -> &Device {
        self.arrays[1].device()
    }

    /// Those of a chunk, on its device.
    pub fn part<'p>(&'p self, part: &Part<'_, 'p>) -> Result<Arrays<'p, T>> {
        let take = |array: &'p View<'a, T>| if array.shape()[0] == 1 { part.shared(array) } else { part.rows(array) };
        Ok(Arrays { arrays: self.arrays.iter().map(take).collect::<Result<_>>()?, problems: part.items.len() })
    }

    /// Runs a driver that gives `width` results for each problem.
    pub fn solve(&self, driver: &Kernel, settings: Settings<T>, width: usize) -> Result<Fits<T>> {
        let (problems, device) = (self.problems, self.device());
        let (busy, most) = if device.is_host() { THREAD_LANES } else { GPU_LANES };
        // An interpreter needs more lanes at a time.
        let busy = busy * device.threads() * if driver.is_compiled() || !device.is_host() { 1 } else { 16 };
        let each = (problems / busy).clamp(1, most);
        let lanes = problems.div_ceil(each);
        let mut fits = Fits {
            parameters: NDArray::zeros([lanes, each, width], device)?,
            cost: NDArray::zeros([lanes, each], device)?,
            iterations: NDArray::zeros([lanes, each], device)?,
            status: NDArray::zeros([lanes, each], device)?,
        };
        let Fits { parameters, cost, iterations, status } = &mut fits;
        let written = args![scratch(self.arrays[1].shape()[1]), parameters, cost, iterations, status];
        let settings = literals(Settings { problems, ..settings });
        let arguments = settings.into_iter().map(Into::into).chain(self.arrays.iter().map(Into::into)).chain(written);
        driver.launch().without_backup().grid([lanes], arguments)?;
        let (all, given) = (lanes * each, s![..problems, Ellipsis]);
        Ok(Fits {
            parameters: fits.parameters.reshape([all, width])?.slice(given),
            cost: fits.cost.reshape([all])?.slice(given),
            iterations: fits.iterations.reshape([all])?.slice(given),
            status: fits.status.reshape([all])?.slice(given),
        })
    }
}
