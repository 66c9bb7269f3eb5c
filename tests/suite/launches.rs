//! Kernels made at run time, through the launch interface: random programs, formula text and files.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use nd4rs::ir::{Access, Program};
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, FormulaText, Given, Kernel, Literal, args, io, with_dtype};

use crate::host_tile::{Array, HostTile, Input, Sharing, assert_same_lists};
use crate::random_ir::{Options, random_program};
use crate::support::{Data, Layout, assert_fails, assert_same, cpu, literals, on_each_backend, seeds};
use crate::{recorder, reference};

fn upload(elements: &[Literal], dtype: DType, shape: &[usize], device: &Device) -> DynArray {
    with_dtype!(dtype, T => {
        let elements = elements.iter().map(|element| element.cast(dtype).get::<T>()).collect();
        NDArray::from_vec(elements, shape, device).unwrap().erase()
    })
}

/// The shape in which a memory's elements are in C order, and the order of those axes that puts the items first.
fn memory_axes(array: &Array, items: usize) -> (Vec<usize>, Vec<usize>) {
    let (shape, rank) = (&array.shape[..], array.shape.len());
    match array.sharing {
        Sharing::Shared => (shape.to_vec(), (0..rank).collect()),
        Sharing::ItemAfterItem => ([&[items], shape].concat(), (0..=rank).collect()),
        Sharing::SideBySide => ([shape, &[items]].concat(), [rank].into_iter().chain(0..rank).collect()),
    }
}

/// Data whose first input is an array, which gives the launch its shape, and whose inputs their arrays can hold.
fn random_tile(rng: &mut Rng, program: &Program) -> HostTile {
    let len = [rng.usize(1..4), rng.usize(4..65), rng.usize(65..300), rng.usize(1025..1200)][rng.usize(..10) / 3];
    let mut tile = HostTile::random(rng, program, len);
    for (at, (input, &dtype)) in tile.inputs.iter_mut().zip(&program.input_dtypes).enumerate() {
        let stored = |value: Literal| value.cast(dtype).cast(dtype.compute());
        *input = match &*input {
            Input::Same(value) if at == 0 => Input::Each(vec![*value; len]),
            Input::Same(value) => Input::Same(stored(*value)),
            Input::Each(values) => Input::Each(values.iter().copied().map(stored).collect()),
            Input::Counting(first) => Input::Each((*first..).take(len).map(Literal::from).collect()),
        };
    }
    tile
}

fn check_launch(program: &Program, tile: &HostTile, device: &Device) {
    let inputs = tile.inputs.iter().zip(&program.input_dtypes).map(|(input, &dtype)| match input {
        Input::Each(values) => Given::from(upload(values, dtype, &[tile.len], device)),
        Input::Same(value) => value.cast(dtype).into(),
        Input::Counting(_) => unreachable!("`random_tile` has none"),
    });
    let described = || tile.arrays.iter().zip(&program.main.memories);
    let stored = described()
        .map(|(array, memory)| upload(&array.elements, memory.dtype, &memory_axes(array, tile.len).0, device));
    let mut arrays: Vec<DynArray> = stored.collect();
    let memories = arrays.iter_mut().zip(described()).map(|(stored, (array, memory))| {
        let axes = memory_axes(array, tile.len).1;
        match memory.access {
            Access::Read => Given::from(stored.permute(&axes).unwrap()),
            _ => stored.view_mut().permute(&axes).unwrap().into(),
        }
    });
    let mut arguments: Vec<Given<'_>> = inputs.collect();
    arguments.extend(memories);
    let outputs = Kernel::new(program.clone()).unwrap().launch().rows(arguments).unwrap();

    let mut expected = tile.evaluate(program);
    for (values, &dtype) in expected.outputs.iter_mut().zip(&program.output_dtypes) {
        values.iter_mut().for_each(|value| *value = value.cast(dtype));
    }
    assert_same_lists(&Vec::from_iter(outputs.iter().map(literals)), &expected.outputs, "output");
    assert_same_lists(&Vec::from_iter(arrays.iter().map(literals)), &expected.arrays, "memory");
}

fn check_programs(device: &Device, first_seed: u64, options: Options) {
    let mut failures = Vec::new();
    for seed in seeds(device, first_seed, 40, 10) {
        let rng = &mut Rng::with_seed(seed);
        let program = random_program(rng, options);
        let tile = random_tile(rng, &program);
        if catch_unwind(AssertUnwindSafe(|| check_launch(&program, &tile, device))).is_err() {
            let memories = Vec::from_iter(tile.arrays.iter().map(|array| (array.sharing, &array.shape)));
            let scalars = Vec::from_iter(tile.inputs.iter().map(|input| matches!(input, Input::Same(_))));
            eprintln!(
                "that was seed {seed}: {} items, scalars {scalars:?}, memories {memories:?}\n{program}",
                tile.len
            );
            failures.push(seed);
        }
    }
    assert!(failures.is_empty(), "the seeds {failures:?} fail on {device}");
}

fn programs_with_memories(device: &Device) {
    check_programs(device, 8_000_000, Options::default());
}

fn programs_on_half_arrays(device: &Device) {
    check_programs(device, 9_000_000, Options { half_arrays: true, ..Options::default() });
}

/// These go through fusion.
fn programs_without_memories(device: &Device) {
    check_programs(device, 10_000_000, Options { memories: 0, half_arrays: true, ..Options::default() });
}

fn saturation(dtype: DType) -> Kernel {
    let text = FormulaText::new("level = ceiling_b1*(1-exp(-rate_b2*dose_x)); level, level > dose_x");
    Kernel::new(text.inputs(["ceiling_b1", "rate_b2", "dose_x"]).program(dtype).unwrap()).unwrap()
}

fn check_formula<T: Float>(device: &Device) {
    let rng = &mut Rng::with_seed(3);
    let mut sample = |layout: Layout, shape| layout.sample(rng, T::DTYPE, shape, Data::Wild).on(device).typed::<T>();
    let (b1, x) = (sample(Layout::Stepped, &[37]).unwrap(), sample(Layout::Transposed, &[5, 37]).unwrap());
    let (kernel, [b2, one]) = (saturation(T::DTYPE).launch(), [0.75, 1.0].map(|value| Literal::from(value).get::<T>()));
    let eager = |x: &NDArray<T>| &b1 * (-x * b2).exp().rsub(one);
    let launched = kernel.map(args![&b1, b2, &x]).unwrap();
    assert_same(&launched[0], &eager(&x).erase(), 0.0, "the level");
    assert_same(&launched[1], &eager(&x).greater(&x).erase(), 0.0, "the comparison");

    let results = kernel.lazy(args![&b1, b2, x.lazy().abs()]).unwrap();
    let (level, is_above) = (results[0].clone().typed::<T>().unwrap(), results[1].clone().typed::<bool>().unwrap());
    let (sum, count) = (level + &x, is_above.sum(1)).eval().unwrap();
    assert_same(&sum, &(eager(&x.abs()) + &x), 0.0, "the level in an expression");
    assert_same(&count, &eager(&x.abs()).greater(x.abs()).sum(1), 0.0, "the count");
}

fn formulas_have_the_bits_of_the_ops(device: &Device) {
    check_formula::<f16>(device);
    check_formula::<bf16>(device);
    check_formula::<f32>(device);
    check_formula::<f64>(device);
}

/// It takes the device of the expression around it.
fn a_formula_of_scalars_joins_an_expression(device: &Device) {
    let level = saturation(DType::F32).launch().lazy(args![3.0, f32::INFINITY, 1.0]).unwrap().remove(0);
    assert_fails(level.eval(), ErrorKind::Argument, "scalars");
    let sum = level.typed::<f32>().unwrap() + NDArray::ones([2], device).unwrap();
    assert_eq!(sum.eval().unwrap().to_vec().unwrap(), [4.0; 2]);
}

/// It fills a launch by itself, so that the expression is cut on both sides of it.
fn a_wide_formula_joins_an_expression(device: &Device) {
    let names = Vec::from_iter((0..18).map(|at| format!("x{at}")));
    let results = Vec::from_iter((0..30).map(|at| format!("{} + {at}", names[at % 18])));
    let kernel = Kernel::new(FormulaText::new(results.join(", ")).inputs(&names).program(DType::F32).unwrap()).unwrap();
    let full = |value: usize| NDArray::full([3], value as f32, device).unwrap();
    let inputs = (0..18).map(|at| Given::from(full(at).lazy() * full(2) + full(1)));
    let results = kernel.launch().lazy(inputs).unwrap();
    let expected = |at: usize| (2 * (at % 18) + 1 + at) as f32;
    for (at, got) in results.eval().unwrap().into_iter().enumerate() {
        assert_eq!(got.typed::<f32>().unwrap().to_vec().unwrap(), [expected(at); 3]);
    }
    let total = results.into_iter().fold(full(0).lazy(), |sum, result| sum + result.typed::<f32>().unwrap());
    assert_eq!(total.eval().unwrap().to_vec().unwrap(), [(0..30).map(expected).sum::<f32>(); 3]);
}

on_each_backend!(
    a_wide_formula_joins_an_expression,
    programs_with_memories,
    programs_on_half_arrays,
    programs_without_memories,
    formulas_have_the_bits_of_the_ops,
    a_formula_of_scalars_joins_an_expression,
);

#[test]
fn formulas_run_without_fusion() {
    let foreign = reference::device();
    foreign.fall_back_on(&cpu());
    for device in [recorder::device(false), foreign] {
        formulas_have_the_bits_of_the_ops(&device);
        a_formula_of_scalars_joins_an_expression(&device);
    }
}

#[test]
fn kernels_are_saved_and_loaded() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved.kernel");
    assert_fails(io::load_kernel(&path), ErrorKind::Io, "saved.kernel");
    let random = |seed| random_program(&mut Rng::with_seed(seed), Options { half_arrays: true, ..Options::default() });
    for kernel in (0..20).map(|seed| Kernel::new(random(seed)).unwrap()).chain([saturation(DType::F16)]) {
        io::save_kernel(&path, &kernel).unwrap();
        assert_eq!(io::load_kernel(&path).unwrap().program(), kernel.program());
    }
    let whole = std::fs::read(&path).unwrap();
    for len in 0..whole.trim_ascii_end().len() {
        std::fs::write(&path, &whole[..len]).unwrap();
        assert_fails(io::load_kernel(&path), ErrorKind::Format, "saved.kernel");
    }
    std::fs::write(&path, [&whole[..20], &[0xff], &whole[21..]].concat()).unwrap();
    assert_fails(io::load_kernel(&path), ErrorKind::Format, "saved.kernel");
}

#[cfg(feature = "cuda")]
#[test]
fn no_name_reaches_the_cuda_source() {
    let text =
        FormulaText::new("user_value = user_given(user_input); user_own(user_v) = -user_v; user_own(user_value)");
    let text = text.inputs(["user_input"]).constant("user_k", 2.5).function("user_given", ["user_p"], "user_p*user_k");
    let source = nd4rs::cuda::source(&Kernel::new(text.program(DType::F32).unwrap()).unwrap());
    assert!(source.contains("__global__") && !source.contains("user_"), "{source}");
}
