//! The stream of values, which is the same everywhere and does not change between versions.

use std::collections::HashSet;

use nd4rs::cpu::CpuOptions;
use nd4rs::lanes::{OneLane, Value};
use nd4rs::prelude::*;
use nd4rs::random::{self, Generator, Key};
use nd4rs::{Literal, Result};

use crate::reference;
use crate::support::{assert_same, cpu, literals, on_each_backend};

fn philox(counter: [u32; 4], key: [u32; 2]) -> [u32; 4] {
    random::philox::<OneLane>(counter.map(Value::splat), key.map(Value::splat)).map(Value::get)
}

/// From `kat_vectors` of the authors' library, Random123.
#[test]
fn philox_gives_its_published_vectors() {
    assert_eq!(philox([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
    assert_eq!(philox([u32::MAX; 4], [u32::MAX; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
    assert_eq!(
        philox([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
    );
}

fn words_are_those_of_the_documented_counters(device: &Device) {
    let key = Key { seed: 0x1111_2222_3333_4444, draw: 2 << 32 | 7 };
    let halves = [(0x3333_4444, 0xd251_1f53u32), (0x1111_2222, 0xcd9e_8d57)]
        .map(|(half, factor)| factor.wrapping_mul(2).wrapping_add(half));
    let blocks = |count, tag| (0..count).flat_map(|group| philox([group, tag, 0, 7], halves)).collect::<Vec<_>>();
    let narrow = Generator::resume(key, device).integers::<u32>([400], ..).unwrap();
    assert_eq!(narrow.to_vec().unwrap(), blocks(100, 3 << 30));
    let wide = Generator::resume(key, device).integers::<u64>([200], ..).unwrap().to_vec().unwrap();
    assert_eq!(wide.iter().flat_map(|&x| [x as u32, (x >> 32) as u32]).collect::<Vec<_>>(), blocks(100, 2 << 30));
}

type Draw = fn(&mut Generator, &[usize]) -> Result<DynArray>;

macro_rules! cases {
    ($($method:ident $(<$T:ty>)? ($($argument:expr),*) => $first:expr;)*) => {
        /// Each draw, and its first values for the seed 42.
        const CASES: &[(&str, Draw, [&str; 3])] = &[$((
            stringify!($method $($T)? ($($argument),*)),
            |rng, shape| rng.$method$(::<$T>)?(shape, $($argument),*).map(NDArray::erase),
            $first,
        )),*];
    };
}

cases! {
    uniform<f16>() => ["0.9316406", "0.6689453", "0.15026855"];
    uniform<bf16>() => ["0.9296875", "0.66796875", "0.14941406"];
    uniform<f32>() => ["0.9320864", "0.669025", "0.15035069"];
    uniform<f64>() => ["0.2556344107999513", "0.6774910986590954", "0.767567349994513"];
    uniform_in<f32>(-2.0, 7.0) => ["6.3887777", "4.021225", "-0.6468438"];
    standard_normal<f16>() => ["0.13598633", "-0.5229492", "1.1982422"];
    standard_normal<bf16>() => ["0.13574219", "-0.5234375", "1.1953125"];
    standard_normal<f32>() => ["0.13597889", "-0.52294785", "1.198209"];
    standard_normal<f64>() => ["-1.1284032131575614", "0.26158307172019457", "0.43864162137282714"];
    log_normal<f32>(1.0, 2.0) => ["3.5678306", "0.9551416", "29.856964"];
    log_normal<f64>(1.0, 2.0) => ["0.28456134455680687", "4.58672445721121", "6.535724743384689"];
    exponential<f32>(3.0) => ["0.4379471", "3.253684", "3.6049125"];
    exponential<f64>(3.0) => ["2.0125792723123226", "3.1070629174909694", "1.8757103642876563"];
    gamma<f32>(0.3, 2.0) => ["1.3884873", "1.4825361", "0.33465973"];
    gamma<f32>(500.0, 2.0) => ["1049.0239", "1001.7256", "1011.13086"];
    gamma<f64>(0.3, 2.0) => ["0.15343660315403734", "0.2665094849397928", "0.47359577534899655"];
    gamma<f64>(1.5, 2.0) => ["3.1625445959591905", "4.318214234284613", "2.0991156300627276"];
    gamma<bf16>(bf16::ONE, bf16::ONE) => ["2.015625", "0.7109375", "0.90625"];
    integers<i8>(-100..100) => ["86", "33", "-70"];
    integers<u16>(..) => ["61085", "43845", "9853"];
    integers<u32>(..3 << 30) => ["3002460661", "2155080421", "484313537"];
    integers<i64>(-5..=5) => ["-3", "2", "3"];
    integers<u64>(..3 << 62) => ["3536716914345176085", "13717285169063242986", "1699123995025797210"];
    bernoulli<f32>(0.4) => ["false", "false", "true"];
    bernoulli<f64>(0.4) => ["true", "false", "false"];
    binomial<f64>(20, 0.3) => ["6", "5", "7"];
    binomial<f64>(1000, 0.8) => ["801", "807", "794"];
    binomial<f64>(i64::MAX, 0.5) => ["4611686018293928930", "4611686017662242752", "4611686019123896164"];
    poisson<f64>(4.0) => ["4", "3", "5"];
    poisson<f64>(12.5) => ["12", "11", "14"];
    poisson<f64>(1e18) => ["999999999912101149", "999999999496037597", "1000000000458752024"];
}

fn drawn(draw: Draw, shape: &[usize], device: &Device) -> DynArray {
    draw(&mut Generator::new(42, device), shape).unwrap()
}

fn first_values_are_pinned(device: &Device) {
    for &(label, draw, expected) in CASES {
        let first: Vec<String> = literals(&drawn(draw, &[3], device)).iter().map(Literal::to_string).collect();
        assert_eq!(first, expected, "{label}");
    }
}

fn values_depend_on_the_index_alone(device: &Device) {
    let alone = CpuOptions { threads: 1, ..Default::default() }.open().unwrap();
    for &(label, draw, _) in CASES {
        let expected = drawn(draw, &[40_000], &alone);
        for shape in [&[40_000][..], &[], &[0, 3], &[2], &[5, 7], &[128], &[3, 171], &[2, 2, 1025]] {
            let part = expected.slice(s![..shape.iter().product::<usize>()]).reshape(shape).unwrap();
            assert_same(&drawn(draw, shape, device), &part, 0.0, label);
        }
    }
}

/// These are streamed past a CPU's cache, and give a GPU's threads several rounds.
fn large_arrays_are_the_same(device: &Device) {
    let (len, key) = ((1 << 24) + 3, Key { seed: 9, draw: 0 });
    let values = Generator::resume(key, device).uniform::<f32>([len]).unwrap().to_vec().unwrap();
    for at in (0..len).step_by(997).chain(len - 600..len) {
        assert_eq!(values[at], random::uniform::<f32>(&mut random::stream(key, at)), "at {at}");
    }
}

#[test]
fn the_ir_gives_the_same_values() {
    for &(label, draw, _) in CASES {
        assert_same(&drawn(draw, &[150], &reference::device()), &drawn(draw, &[150], &cpu()), 0.0, label);
    }
}

#[test]
fn successive_draws_share_no_word() {
    let mut seen = HashSet::new();
    for draw in [0, u64::from(u32::MAX) - 1, u64::MAX - 4] {
        let mut rng = Generator::resume(Key { seed: 0, draw }, &cpu());
        for _ in 0..4 {
            assert!(rng.integers::<u64>([5000], ..).unwrap().iter().unwrap().all(|word| seen.insert(word)));
        }
        assert_eq!(rng.state(), Key { seed: 0, draw: draw + 4 });
    }
}

#[test]
#[ignore = "it takes 4 GiB"]
fn arrays_go_on_past_four_billion_elements() {
    let (len, mut rng) = ((1 << 32) + 1001, Generator::new(1, &nd4rs::default_device().unwrap()));
    let (key, bytes) = (rng.state(), rng.integers([len], 0..200u8).unwrap());
    let expected: Vec<u8> = (len - 2000..len).map(|at| random::integer(&mut random::stream(key, at), 0, 200)).collect();
    assert_eq!(bytes.slice(s![-2000..]).to_vec().unwrap(), expected);
    assert_ne!(bytes.slice(s![..1001]).to_vec().unwrap(), expected[999..]);
}

on_each_backend!(
    words_are_those_of_the_documented_counters,
    first_values_are_pinned,
    values_depend_on_the_index_alone,
    large_arrays_are_the_same,
);
