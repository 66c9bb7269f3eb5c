//! Launching users' kernels: the checks of their arguments, and the ways to run them.

mod given;
mod items;
mod reduce;

use given::Content;
pub use given::{Given, Scratch, scratch};
use items::{Input, Items, Place};

use crate::backend::Fusion;
use crate::eval::Raw;
use crate::ir::{Access, Memory};
use crate::layout::{Shape, checked_len};
use crate::lazy::{Term, evaluate};
use crate::{Axes, Device, DynArray, Erased, Kernel, Lazy, Literal, Result, View, bail};

/// How a kernel is launched. `K` is a `#[kernel]` function, or [`Kernel`].
#[derive(Clone, Debug)]
#[must_use = "nothing happens until it is launched"]
pub struct Launch<K> {
    pub(crate) kernel: K,
    pub(crate) options: Options,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    device: Option<Device>,
    block_size: Option<usize>,
    spoils: bool,
}

impl<K> Launch<K> {
    /// Names the device, which is needed only for a grid without an array among its arguments.
    pub fn on(mut self, device: &Device) -> Self {
        self.options.device = Some(device.clone());
        self
    }

    /// Sets the threads in a block of a GPU: a multiple of 32 up to 1024. No result depends on it.
    pub fn block_size(mut self, threads: usize) -> Self {
        self.options.block_size = Some(threads);
        self
    }

    /// Lets a fault leave anything in the arrays that the kernel writes.
    ///
    /// By default those are restored, which costs a copy of each, and on a GPU a wait for the launch.
    pub fn without_backup(mut self) -> Self {
        self.options.spoils = true;
        self
    }
}

/// What the items of a launch are.
#[derive(Clone, Copy)]
pub(crate) enum Over<'s> {
    /// The elements of the inputs. All items share each memory.
    Elements,
    /// Likewise, but the leading axes of a memory count as an input's do.
    Rows,
    /// As for rows, in this shape. The first inputs are the position in it.
    Grid(&'s [usize]),
}

/// A kernel whose arguments are being checked.
pub(crate) struct Job<'k, 'a> {
    pub kernel: &'k Kernel,
    pub options: Options,
    pub arguments: Vec<Given<'a>>,
}

impl Job<'_, '_> {
    /// The scalar inputs after the first `skipped`, each of the right dtype, and the arguments for the memories.
    fn split(&mut self, skipped: usize) -> Result<(Vec<Term>, Vec<Content>)> {
        let program = self.kernel.program();
        if self.options.block_size.is_some_and(|threads| !(32..=1024).contains(&threads) || threads % 32 != 0) {
            bail!(
                Argument,
                "a block cannot have {} threads: use a multiple of 32 up to 1024",
                self.options.block_size.unwrap_or(0)
            );
        }
        let (dtypes, given) = (&program.input_dtypes[skipped..], self.arguments.len());
        if given != dtypes.len() + program.main.memories.len() {
            bail!(
                Argument,
                "it takes {} inputs and then {} memories, but was given {given} arguments",
                dtypes.len(),
                program.main.memories.len()
            );
        }
        let mut arguments = self.arguments.drain(..).map(|given| given.0);
        let check = |(at, (&dtype, content))| match content {
            Content::Term(Term::Array(array)) if Term::Array(array.clone()).dtype() != dtype => {
                bail!(DType, "input {at} is {}, not {dtype}: convert it with `cast`", Term::Array(array).dtype())
            }
            Content::Term(term) => term.fit(dtype),
            _ => bail!(Argument, "input {at} is only read: give a scalar or an array"),
        };
        let inputs = dtypes.iter().zip(arguments.by_ref()).enumerate().map(check).collect::<Result<Vec<Term>>>()?;
        let scalars = inputs.iter().filter(|term| matches!(term, Term::Scalar(_))).count();
        let arrays = given + skipped - scalars + program.output_dtypes.len();
        if arrays > Fusion::MOST_OPERANDS || scalars > Fusion::MOST_SCALARS {
            bail!(
                Argument,
                "it has {arrays} arrays, vector elements and results, and {scalars} scalars, where {} and {} are the most: use slices",
                Fusion::MOST_OPERANDS,
                Fusion::MOST_SCALARS
            );
        }
        Ok((inputs, arguments.collect()))
    }

    /// The results as terms.
    pub fn lazy(mut self) -> Result<Vec<Term>> {
        let mut run = || {
            let (inputs, memories) = self.split(0)?;
            if !memories.is_empty() {
                bail!(
                    Argument,
                    "a kernel that takes arrays to index cannot be part of an expression: use `map` or `rows`"
                );
            }
            Term::call(self.kernel, inputs, self.options.block_size)
        };
        run().map_err(|error| error.during(self.kernel.name()))
    }

    /// Runs the kernel. Its results fill arrays with the items' shape followed by each of `vectors`.
    pub fn run(mut self, over: Over<'_>, vectors: &[Shape]) -> Result<Vec<Raw>> {
        let is_plain = self.kernel.program().main.memories.is_empty() && vectors.iter().all(|shape| shape.is_empty());
        let has_array = self.arguments.iter().any(|given| matches!(given.0, Content::Term(Term::Array(_))));
        if is_plain
            && has_array
            && !matches!(over, Over::Grid(_))
            && !vectors.is_empty()
            && self.options.device.is_none()
        {
            let results = self.lazy()?;
            return evaluate(&results.iter().map(|term| (term, None)).collect::<Vec<_>>())
                .map(|arrays| arrays.into_vec());
        }
        self.items(over, vectors).and_then(|items| items.run()).map_err(|error| error.during(self.kernel.name()))
    }

    fn items<'s>(&mut self, over: Over<'s>, vectors: &'s [Shape]) -> Result<Items<'s>> {
        let (program, grid) = (self.kernel.program(), if let Over::Grid(shape) = over { Some(shape) } else { None });
        let rank = grid.map_or(0, <[usize]>::len);
        if program.input_dtypes.get(..rank).is_none_or(|first| first.iter().any(|&dtype| dtype != crate::DType::U64)) {
            bail!(Argument, "its first {rank} inputs are not u64, so they cannot take the position in the grid");
        }
        let (terms, contents) = self.split(rank)?;
        let mut inputs: Vec<Input> = (0..rank).map(Input::Position).collect();
        for term in terms {
            inputs.push(if let Term::Scalar(value) = term {
                Input::Scalar(value)
            } else {
                Input::Array(computed(&term)?)
            });
        }
        let place = |(at, (memory, content))| {
            place(memory, content, over).map_err(|error| error.during(format!("memory {at}")))
        };
        let places = program.main.memories.iter().zip(contents).enumerate().map(place).collect::<Result<_>>()?;
        Ok(Items { kernel: self.kernel.clone(), options: self.options.clone(), grid, vectors, inputs, places })
    }
}

fn computed(term: &Term) -> Result<Raw> {
    term.as_leaf().map_or_else(|| Ok(evaluate(&[(term, None)])?.remove(0)), |raw| Ok(raw.clone()))
}

fn place(memory: &Memory, content: Content, over: Over<'_>) -> Result<Place> {
    let rank = usize::from(memory.rank);
    let array = match (content, memory.access) {
        (Content::Term(term @ Term::Array(_)), Access::Read) => computed(&term)?,
        (_, Access::Read) => bail!(Argument, "it is only read: give an array"),
        (Content::Mutable(raw), _) => raw,
        (Content::Scratch(shape), Access::Write) if shape.len() == rank => {
            if checked_len(&shape)? * memory.dtype.size() > Items::MOST_SCRATCH {
                bail!(Argument, "scratch of the shape {shape:?} has over {} bytes: give an array", Items::MOST_SCRATCH);
            }
            return Ok(Place::Scratch(shape));
        }
        (Content::Scratch(shape), Access::Write) => {
            bail!(Shape, "it has {rank} axes, but the scratch has the shape {shape:?}")
        }
        _ => bail!(Argument, "it is written: give `&mut` an array"),
    };
    if array.dtype != memory.dtype {
        bail!(DType, "the array holds {}, not {}: convert it with `cast`", array.dtype, memory.dtype);
    }
    if array.shape().len() < rank {
        bail!(Shape, "it has {rank} axes, but the array has the shape {:?}", array.shape());
    }
    if array.shape().len() > rank && matches!(over, Over::Elements) {
        bail!(
            Shape,
            "it has {rank} axes, but the array has the shape {:?}: for a part for each item, use `rows`",
            array.shape()
        );
    }
    Ok(Place::Array(array))
}

/// The arguments are the program's inputs and then its memories. A scalar takes the dtype of its input, and may round
/// only to a float. The results come in order.
///
/// Each fails if the number, dtypes, shapes or devices of the arguments do not fit, or if the kernel faults. The methods
/// of [`KernelFunction`](crate::KernelFunction) with the same names say more.
impl Launch<Kernel> {
    fn job<'a>(&self, arguments: impl IntoIterator<Item = Given<'a>>) -> Job<'_, 'a> {
        Job { kernel: &self.kernel, options: self.options.clone(), arguments: arguments.into_iter().collect() }
    }

    fn run<'a>(&self, over: Over<'_>, arguments: impl IntoIterator<Item = Given<'a>>) -> Result<Vec<DynArray>> {
        let vectors = vec![Shape::new(); self.kernel.program().output_dtypes.len()];
        Ok(self.job(arguments).run(over, &vectors)?.into_iter().map(View::wrap).collect())
    }

    /// Runs it for each element of its broadcast inputs.
    pub fn map<'a>(&self, arguments: impl IntoIterator<Item = Given<'a>>) -> Result<Vec<DynArray>> {
        self.run(Over::Elements, arguments)
    }

    /// Runs it for each row: a memory takes the last axes of its array, and the others are broadcast.
    pub fn rows<'a>(&self, arguments: impl IntoIterator<Item = Given<'a>>) -> Result<Vec<DynArray>> {
        self.run(Over::Rows, arguments)
    }

    /// Runs it for each position in a grid, which it gets as its first inputs.
    pub fn grid<'a>(
        &self,
        shape: impl AsRef<[usize]>,
        arguments: impl IntoIterator<Item = Given<'a>>,
    ) -> Result<Vec<DynArray>> {
        self.run(Over::Grid(shape.as_ref()), arguments)
    }

    /// Makes it part of an expression.
    pub fn lazy<'a>(&self, arguments: impl IntoIterator<Item = Given<'a>>) -> Result<Vec<Lazy<'a, Erased>>> {
        Ok(self.job(arguments).lazy()?.into_iter().map(Lazy::wrap).collect())
    }

    /// Reduces arrays with it. It takes the values of two states, and gives those of one.
    pub fn reduce<'a>(
        &self,
        arrays: impl IntoIterator<Item = Given<'a>>,
        identity: &[Literal],
        axes: impl Into<Axes>,
    ) -> Result<Vec<DynArray>> {
        Ok(self.job(arrays).reduce(identity, &axes.into())?.into_iter().map(View::wrap).collect())
    }
}

impl Kernel {
    /// The start of a launch, as in `kernel.launch().map(args![&x])`.
    pub fn launch(&self) -> Launch<Kernel> {
        Launch { kernel: self.clone(), options: Options::default() }
    }

    /// Runs a kernel without memories on checked inputs, and without fusion.
    pub(crate) fn map_items(
        &self,
        device: &Device,
        inputs: &[crate::eval::Input<'_>],
        block_size: Option<usize>,
    ) -> Result<Vec<Raw>> {
        let input = |input: &crate::eval::Input<'_>| match *input {
            crate::eval::Input::Array(raw) => Input::Array(raw.clone()),
            crate::eval::Input::Constant(value) => Input::Scalar(value),
        };
        let (options, vectors) = (
            Options { device: Some(device.clone()), block_size, spoils: false },
            vec![Shape::new(); self.program().output_dtypes.len()],
        );
        let inputs = inputs.iter().map(input).collect();
        let items = Items { kernel: self.clone(), options, grid: None, vectors: &vectors, inputs, places: Vec::new() };
        items.run().map_err(|error| error.during(self.name()))
    }
}
