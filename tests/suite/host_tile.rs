//! Data for some items of a program, which the interpreter and the evaluator can both be run on.

use fastrand::Rng;
use nd4rs::cpu::Isa;
use nd4rs::ir::{Access, Memory, Program};
use nd4rs::kernel::{Column, Interpreter, Region, Tile};
use nd4rs::{DType, Faults, Literal};

use crate::evaluate::{HostMemory, evaluate};
use crate::support::{Data, random_literal};

#[derive(Clone, Debug)]
pub enum Input {
    Each(Vec<Literal>),
    Same(Literal),
    Counting(u64),
}

/// How the items' elements lie in a memory's buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    Shared,
    ItemAfterItem,
    SideBySide,
}

#[derive(Clone, Debug)]
pub struct Array {
    pub shape: Vec<usize>,
    pub sharing: Sharing,
    pub elements: Vec<Literal>,
}

impl Array {
    /// In elements: from one item to the next, and from one of an item's elements to the next in C order.
    fn strides(&self, items: usize) -> (usize, usize) {
        match self.sharing {
            Sharing::Shared => (0, 1),
            Sharing::ItemAfterItem => (self.shape.iter().product(), 1),
            Sharing::SideBySide => (1, items),
        }
    }

    fn positions(&self, item: usize, items: usize) -> impl Iterator<Item = usize> + use<> {
        let (item_stride, stride) = self.strides(items);
        (0..self.shape.iter().product()).map(move |at: usize| item * item_stride + at * stride)
    }
}

#[derive(Clone, Debug)]
pub struct HostTile {
    pub len: usize,
    pub inputs: Vec<Input>,
    pub arrays: Vec<Array>,
}

/// What a run leaves behind.
#[derive(Debug)]
pub struct Outcome {
    pub outputs: Vec<Vec<Literal>>,
    pub arrays: Vec<Vec<Literal>>,
    pub faults: Faults,
}

impl HostTile {
    pub fn random(rng: &mut Rng, program: &Program, len: usize) -> Self {
        let literals = |rng: &mut Rng, dtype, count| -> Vec<Literal> {
            let data = if rng.u8(..4) == 0 { Data::Tied } else { Data::Wild };
            (0..count).map(|_| random_literal(rng, dtype, data)).collect()
        };
        let inputs = program.main.inputs.iter().map(|input| match rng.u8(..4) {
            0 => Input::Same(literals(rng, input.dtype, 1)[0]),
            1 if input.dtype == DType::U64 => Input::Counting(rng.u64(..100)),
            _ => Input::Each(literals(rng, input.dtype, len)),
        });
        let inputs = inputs.collect();
        let arrays = program.main.memories.iter().map(|memory| {
            let shape: Vec<usize> = (0..memory.rank).map(|_| rng.usize(1..5)).collect();
            let sharing = match rng.u8(..4) {
                0..=1 if memory.access != Access::Write => Sharing::Shared,
                0 | 2 => Sharing::ItemAfterItem,
                _ => Sharing::SideBySide,
            };
            let count = shape.iter().product::<usize>() * if sharing == Sharing::Shared { 1 } else { len };
            Array { elements: literals(rng, memory.dtype, count), shape, sharing }
        });
        Self { len, inputs, arrays: arrays.collect() }
    }

    pub fn evaluate(&self, program: &Program) -> Outcome {
        let mut outcome = Outcome {
            outputs: vec![Vec::new(); program.main.results.len()],
            arrays: self.arrays.iter().map(|array| array.elements.clone()).collect(),
            faults: Faults::NONE,
        };
        for item in 0..self.len {
            let inputs = self.inputs.iter().map(|input| match input {
                Input::Each(values) => values[item],
                Input::Same(value) => *value,
                Input::Counting(first) => (first + item as u64).into(),
            });
            let memories = self.arrays.iter().zip(&outcome.arrays).map(|(array, all)| HostMemory {
                shape: array.shape.clone(),
                elements: array.positions(item, self.len).map(|at| all[at]).collect(),
            });
            let mut memories: Vec<HostMemory> = memories.collect();
            let (results, faults) = evaluate(program, &Vec::from_iter(inputs), &mut memories);
            outcome.faults |= faults;
            outcome.outputs.iter_mut().zip(results).for_each(|(output, result)| output.push(result));
            for ((array, all), memory) in self.arrays.iter().zip(&mut outcome.arrays).zip(memories) {
                array.positions(item, self.len).zip(memory.elements).for_each(|(at, element)| all[at] = element);
            }
        }
        outcome
    }

    pub fn interpret(&self, program: &Program, interpreter: &Interpreter, isa: Isa) -> Outcome {
        assert!(isa.is_available());
        let main = &program.main;
        let mut outputs: Vec<Buffer> = main.results.iter().map(|result| Buffer::new(result.dtype, self.len)).collect();
        let arrays = main.memories.iter().zip(&self.arrays);
        let mut arrays: Vec<Buffer> = arrays.map(|(memory, array)| Buffer::of(memory.dtype, &array.elements)).collect();
        let mut columns = Vec::new();
        let inputs = self.inputs.iter().map(|input| match input {
            Input::Each(values) => {
                columns.push(Buffer::of(values[0].dtype(), values));
                Column::Each(columns.last_mut().unwrap().start())
            }
            Input::Same(value) => Column::Same(value.bits()),
            Input::Counting(first) => Column::Counting(*first),
        });
        let regions = self.arrays.iter().zip(&mut arrays).map(|(array, buffer)| {
            let ((item_stride, mut stride), size) = (array.strides(self.len), buffer.dtype.size());
            let mut axes = [(0, 0); Memory::MAX_RANK];
            for (axis, &len) in array.shape.iter().enumerate().rev() {
                axes[axis] = (len, (stride * size) as isize);
                stride *= len;
            }
            Region { start: buffer.start(), item_stride: (item_stride * size) as isize, axes }
        });
        let tile = Tile {
            len: self.len,
            outputs: &Vec::from_iter(outputs.iter_mut().map(Buffer::start)),
            inputs: &Vec::from_iter(inputs),
            regions: &Vec::from_iter(regions),
        };
        // SAFETY: the tests' programs are valid, and each buffer has the program's dtype and the elements named.
        let faults = unsafe { interpreter.run(isa, &tile) };
        let read = |buffers: Vec<Buffer>| buffers.iter().map(Buffer::literals).collect();
        Outcome { outputs: read(outputs), arrays: read(arrays), faults }
    }

    /// Asserts that the interpreter agrees with the evaluator on every instruction set, and gives what they agree on.
    #[track_caller]
    pub fn assert_agreement(&self, program: &Program, label: &str) -> Outcome {
        let (expected, interpreter) = (self.evaluate(program), Interpreter::new(program));
        for isa in Isa::available() {
            let got = self.interpret(program, &interpreter, isa);
            assert_eq!(got.faults, expected.faults, "{label} on {isa}");
            // After a fault, results mean nothing.
            if got.faults == Faults::NONE {
                assert_same_lists(&got.outputs, &expected.outputs, &format!("{label} on {isa}: output"));
                assert_same_lists(&got.arrays, &expected.arrays, &format!("{label} on {isa}: memory"));
            }
        }
        expected
    }
}

/// Equal bits, with any NaN counting as any other.
#[track_caller]
pub fn assert_same_lists(got: &[Vec<Literal>], expected: &[Vec<Literal>], label: &str) {
    assert!(got.iter().map(Vec::len).eq(expected.iter().map(Vec::len)), "{label}");
    for (list, (got, expected)) in got.iter().zip(expected).enumerate() {
        for (at, (a, b)) in got.iter().zip(expected).enumerate() {
            let is_same = a == b || (a.get::<f64>().is_nan() && b.get::<f64>().is_nan());
            assert!(is_same, "{label} {list} has {a:?} at {at}, not {b:?}");
        }
    }
}

/// Aligned elements between two margins that nothing may write to.
struct Buffer {
    dtype: DType,
    len: usize,
    words: Vec<u64>,
}

impl Buffer {
    const MARGIN: usize = 512;
    const UNTOUCHED: u8 = 0xa5;

    fn new(dtype: DType, len: usize) -> Self {
        let words = (2 * Self::MARGIN + len * dtype.size()).div_ceil(8);
        Self { dtype, len, words: vec![u64::from_ne_bytes([Self::UNTOUCHED; 8]); words] }
    }

    fn of(dtype: DType, elements: &[Literal]) -> Self {
        let mut buffer = Self::new(dtype, elements.len());
        assert!(elements.iter().all(|element| element.dtype() == dtype));
        let bytes = elements.iter().flat_map(|element| element.bits().to_le_bytes().into_iter().take(dtype.size()));
        let bytes: Vec<u8> = bytes.collect();
        // SAFETY: it has room for them.
        unsafe { buffer.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        buffer
    }

    fn start(&mut self) -> *mut u8 {
        self.words.as_mut_ptr().cast::<u8>().wrapping_add(Self::MARGIN)
    }

    fn literals(&self) -> Vec<Literal> {
        // SAFETY: words are plain bytes.
        let bytes = unsafe { self.words.align_to::<u8>().1 };
        let (elements, after) = bytes[Self::MARGIN..].split_at(self.len * self.dtype.size());
        let margin = [Self::UNTOUCHED; Self::MARGIN];
        assert!(bytes.starts_with(&margin) && after.starts_with(&margin), "a margin was written to");
        let literal = |bytes: &[u8]| {
            let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            assert!(self.dtype != DType::Bool || bits <= 1, "{bits} is not a bool");
            Literal::from_bits(self.dtype, bits)
        };
        elements.chunks(self.dtype.size()).map(literal).collect()
    }
}
