//! What is compiled at a time, and its source.

use std::collections::BTreeMap;

use nd_core::DType;
use nd_core::kernel::{DrawKernel, MapKernel, PairKernel, ReduceKernel};
use nd_core::ops::{Builtin, Module, builtins};

use crate::emit::{Emitter, FLAGS, emit};
use crate::routine::{ROUTINES, Routine};

/// The name of every unit's one kernel.
pub const ENTRY_POINT: &std::ffi::CStr = c"run";
/// The major compute capability of the oldest GPUs that the precompiled modules run on.
pub const OLDEST_GENERATION: u32 = 7;
/// The most threads in a block.
pub const BLOCK: usize = 256;
/// How many loops of a nest travel in a kernel's parameters.
pub const NEAR_DIGITS: usize = 5;

/// A kernel in one of the loop templates. Two are equal if they are the same kernel object in the same template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loop {
    /// `map_dense.cuh`
    Dense(&'static MapKernel),
    /// `map_strided.cuh`
    Strided(&'static MapKernel),
    /// `reduce.cuh`, for contiguous runs of items that are aligned alike.
    Packed(&'static ReduceKernel),
    /// `reduce.cuh`, for any strides.
    Spread(&'static ReduceKernel),
    /// `reduce_short.cuh`
    Short(&'static ReduceKernel),
    /// `pairs.cuh`, with 64 rows of x in a block.
    FewPairs(&'static PairKernel),
    /// `pairs.cuh`, with 128 rows of x in a block, unless they are f64.
    ManyPairs(&'static PairKernel),
    /// `draw.cuh`, for parameters that are constants.
    Draw(&'static DrawKernel),
    /// `draw.cuh`, for parameters that may be arrays.
    VariedDraw(&'static DrawKernel),
    /// A variant of a template of its own.
    Routine(&'static Routine, usize),
}

impl Loop {
    /// The shape's name, and the kernel's.
    fn names(&self) -> (&'static str, &'static str) {
        match *self {
            Self::Dense(kernel) => ("dense", kernel.name()),
            Self::Strided(kernel) => ("strided", kernel.name()),
            Self::Packed(kernel) => ("packed", kernel.name()),
            Self::Spread(kernel) => ("spread", kernel.name()),
            Self::Short(kernel) => ("short", kernel.name()),
            Self::FewPairs(kernel) => ("few_pairs", kernel.name()),
            Self::ManyPairs(kernel) => ("many_pairs", kernel.name()),
            Self::Draw(kernel) => ("draw", kernel.name()),
            Self::VariedDraw(kernel) => ("varied_draw", kernel.name()),
            Self::Routine(routine, _) => ("", routine.name),
        }
    }
}

/// A loop, and the dtypes of its operands in memory: the outputs, then the inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unit {
    shape: Loop,
    dtypes: smallvec::SmallVec<[DType; 8]>,
    /// The major compute capability that its PTX is for.
    generation: u32,
}

impl Unit {
    /// The unit for a launch with operands of these dtypes.
    #[inline]
    pub fn new(shape: Loop, dtypes: impl IntoIterator<Item = DType>) -> Self {
        Self { shape, dtypes: dtypes.into_iter().collect(), generation: OLDEST_GENERATION }
    }

    /// The best precompiled form of this unit for a GPU of that major compute capability.
    ///
    /// Rounding to bf16 is one instruction from 8 on and six before, which shows in a map, so those have two forms.
    #[must_use]
    pub fn for_generation(&self, major: u32) -> Self {
        let rounds =
            matches!(self.shape, Loop::Dense(_) | Loop::Strided(_) | Loop::Draw(_)) && self.dtypes[0] == DType::BF16;
        Self { generation: if rounds && major >= 8 { 8 } else { OLDEST_GENERATION }, ..self.clone() }
    }

    /// The major compute capability that its PTX is for.
    pub fn generation(&self) -> u32 {
        self.generation
    }

    /// Every unit that a built-in op may launch, by name.
    pub fn all_builtin() -> BTreeMap<String, Unit> {
        let units = builtins().into_iter().flat_map(|builtin| {
            let (shapes, dtypes) = match builtin {
                Builtin::Map(kernel, dtypes) => (vec![Loop::Dense(kernel), Loop::Strided(kernel)], dtypes),
                Builtin::Reduce(kernel, dtypes) => {
                    (vec![Loop::Packed(kernel), Loop::Spread(kernel), Loop::Short(kernel)], dtypes)
                }
                Builtin::Draw(kernel, dtypes) => (vec![Loop::Draw(kernel), Loop::VariedDraw(kernel)], dtypes),
                Builtin::Pairs(kernel, dtype) => {
                    (vec![Loop::FewPairs(kernel), Loop::ManyPairs(kernel)], vec![dtype; 3])
                }
            };
            shapes.into_iter().map(move |shape| Self::new(shape, dtypes.iter().copied()))
        });
        let routines = ROUTINES.iter().chain(&crate::toolkit::ROUTINES).flat_map(|routine| {
            (routine.forms)().into_iter().map(|(dtypes, variant)| Self::new(Loop::Routine(routine, variant), dtypes))
        });
        units
            .chain(routines)
            .flat_map(|unit| [unit.for_generation(u32::MAX), unit])
            .map(|unit| (unit.name(), unit))
            .collect()
    }

    /// A name such as `add.dense.f32.f32.f32`, which is unique among the built-in units.
    pub fn name(&self) -> String {
        let (shape, kernel) = self.shape.names();
        let shape = if let Loop::Routine(_, variant) = self.shape { &variant.to_string() } else { shape };
        let name = self.dtypes.iter().fold(format!("{kernel}.{shape}"), |name, dtype| format!("{name}.{dtype}"));
        if self.generation == OLDEST_GENERATION { name } else { format!("{name}.sm{}0", self.generation) }
    }

    /// Which of the [`MODULES`](crate::MODULES) has it precompiled, if it is built in.
    pub fn module(&self) -> Option<&'static str> {
        match self.shape {
            Loop::Dense(kernel) | Loop::Strided(kernel) => kernel.module().map(Module::name),
            Loop::Packed(kernel) | Loop::Spread(kernel) | Loop::Short(kernel) => Some(kernel.module().name()),
            Loop::FewPairs(_) | Loop::ManyPairs(_) => Some(Module::Reduce3.name()),
            Loop::Draw(_) | Loop::VariedDraw(_) => Some("random"),
            Loop::Routine(routine, _) => Some(routine.module),
        }
    }

    #[inline]
    fn widest(&self) -> usize {
        self.dtypes.iter().map(|dtype| dtype.size()).max().unwrap_or(1)
    }

    /// The elements in a pack of the dense loop: 16 bytes of the widest operand. Those of a draw share a block.
    #[inline]
    pub fn width(&self) -> usize {
        match self.shape {
            Loop::Draw(kernel) | Loop::VariedDraw(kernel) => kernel.share(),
            _ => pack_width(&self.dtypes),
        }
    }

    /// How many packs, elements, groups, results or rows a thread works on at once. It is enough to keep memory
    /// busy, and little enough to keep the unit small.
    #[inline]
    pub fn unroll(&self) -> usize {
        let item_bytes = || self.dtypes[1..].iter().map(|dtype| dtype.size()).sum::<usize>();
        match self.shape {
            Loop::Dense(kernel) => 1 + usize::from(kernel.is_light() || self.width() <= 4),
            Loop::Strided(kernel) => 4 << usize::from(kernel.is_light() || self.widest() < 8),
            Loop::Short(kernel) if kernel.state().count() > 2 => 2,
            Loop::Packed(kernel) if item_bytes() <= 2 && kernel.state().count() == 1 => 8,
            Loop::Packed(_) | Loop::Spread(_) | Loop::Short(_) => 16 >> item_bytes().max(4).ilog2().min(4),
            Loop::Draw(_) | Loop::VariedDraw(_) => 16,
            Loop::Routine(..) => 1,
            Loop::FewPairs(_) => 4,
            Loop::ManyPairs(_) => 4 << usize::from(self.widest() < 8),
        }
    }

    /// The CUDA C++ source. No text from the kernel, not even its name, is part of it.
    pub fn source(&self) -> String {
        let mut code = Emitter::default();
        let template = match self.shape {
            Loop::Dense(kernel) | Loop::Strided(kernel) => {
                code.raises = kernel.can_fault();
                code.structure("In", kernel.inputs().iter());
                code.structure("Out", kernel.outputs().iter());
                emit!(code, "typedef u64 Uniforms;");
                code.program("formula", &kernel.trace(), &["In", FLAGS], "Out");
                map_template(matches!(self.shape, Loop::Dense(_)))
            }
            Loop::Packed(kernel) | Loop::Spread(kernel) => {
                code.fold(&kernel.trace(), "");
                concat!(include_str!("../templates/words.cuh"), include_str!("../templates/reduce.cuh"))
            }
            Loop::Short(kernel) => {
                code.fold(&kernel.trace(), "");
                include_str!("../templates/reduce_short.cuh")
            }
            Loop::FewPairs(kernel) | Loop::ManyPairs(kernel) => {
                self.pairs(&mut code, kernel);
                include_str!("../templates/pairs.cuh")
            }
            Loop::Draw(kernel) | Loop::VariedDraw(kernel) => {
                self.draw(&mut code, kernel);
                include_str!("../templates/draw.cuh")
            }
            Loop::Routine(routine, variant) => return (routine.source)(&self.dtypes, variant),
        };
        code.operands(&self.dtypes, 1);
        let constants = [
            ("BLOCK", BLOCK),
            ("OPERANDS", self.dtypes.len()),
            ("WIDTH", self.width()),
            ("UNROLL", self.unroll()),
            ("PACKED", matches!(self.shape, Loop::Packed(_)).into()),
            ("HAS_CONSTANTS", 1),
        ];
        code.assemble(&constants, &[], template)
    }

    fn draw(&self, code: &mut Emitter, kernel: &DrawKernel) {
        let (programs, is_varied) = (kernel.trace(), matches!(self.shape, Loop::VariedDraw(_)));
        code.raises = is_varied;
        emit!(code, "#define VARIED {}\ntypedef {} Raw;", u8::from(is_varied), programs.group.output_dtypes[0]);
        code.structure("Raws", programs.group.output_dtypes.iter().copied());
        code.structure("In", kernel.parameters().iter());
        code.structure("Out", [kernel.output()].into_iter());
        code.program("group", &programs.group, &["u64"; 3], "Raws");
        code.program("element", &programs.element, &["u64", "u64", "u64", "Raw", "In", FLAGS], "Out");
    }

    fn pairs(&self, code: &mut Emitter, kernel: &PairKernel) {
        let (programs, item) = (kernel.trace(), self.dtypes[0].compute());
        code.fold(&programs.exact, "");
        code.structure("Checked", [item, DType::Bool].into_iter());
        code.program("add", &programs.add, &[item.name(); 3], "Out");
        emit!(code, "#define WEIGHTED {}", u8::from(programs.weight.is_some()));
        programs.weight.iter().for_each(|weight| code.program("weight", weight, &[item.name()], "Out"));
        code.program("conclude", &programs.finish, &[item.name()], "Checked");
    }
}

/// The elements in 16 bytes of the widest of these.
#[inline]
pub(crate) fn pack_width(dtypes: &[DType]) -> usize {
    16 >> dtypes.iter().map(|dtype| dtype.size()).max().unwrap_or(1).ilog2()
}

pub(crate) fn map_template(is_dense: bool) -> &'static str {
    if is_dense { include_str!("../templates/map_dense.cuh") } else { include_str!("../templates/map_strided.cuh") }
}
