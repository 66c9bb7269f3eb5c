//! Devices, data and comparisons that the tests share.

use std::io::Write;
use std::sync::LazyLock;

use fastrand::Rng;
use nd4rs::cpu::{CpuOptions, Isa};
use nd4rs::prelude::*;
use nd4rs::{Element, Error, ErrorKind, Kind, Literal, Nested, Slice, with_dtype};

pub fn cpu() -> Device {
    nd4rs::device("cpu").unwrap()
}

/// A device with three threads for each instruction set that the machine has.
pub fn cpus() -> &'static [Device] {
    static CPUS: LazyLock<Vec<Device>> = LazyLock::new(|| {
        Isa::available().map(|isa| CpuOptions { isa, threads: 3, ..Default::default() }.open().unwrap()).collect()
    });
    &CPUS
}

/// The GPU. Without one the test is skipped aloud, or fails if `ND_REQUIRE_CUDA=1`.
pub fn gpu() -> Option<Device> {
    let error = match nd4rs::device("cuda") {
        Ok(device) => return Some(device),
        Err(error) => error,
    };
    assert!(std::env::var("ND_REQUIRE_CUDA").as_deref() != Ok("1"), "ND_REQUIRE_CUDA is set, but {error}");
    // Straight to the stream, since the harness hides what a passing test prints.
    let notice = format!("SKIPPED {}: {error}\n", std::thread::current().name().unwrap_or("a GPU test"));
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
    None
}

/// Makes the tests `name::cpu`, over every instruction set, and `name::cuda` of each function of a device.
macro_rules! on_each_backend {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn cpu() {
                crate::support::cpus().iter().for_each(super::$name);
            }

            #[test]
            fn cuda() {
                crate::support::gpu().iter().for_each(super::$name);
            }
        }
    )*};
}
pub(crate) use on_each_backend;

/// `usual`, or `few` under `scripts/sanitize.sh`, where a launch takes milliseconds and a repeat shows nothing new.
pub fn repeats<T>(usual: T, few: T) -> T {
    if std::env::var_os("ND_SANITIZER").is_some() { few } else { usual }
}

/// Tells for each of a test's cases in turn whether to run it: always, but under racecheck only for one in five.
pub fn sampler() -> impl FnMut() -> bool {
    let every = if std::env::var("ND_SANITIZER").is_ok_and(|tool| tool == "racecheck") { 5 } else { 1 };
    let mut turns = (0..every).cycle();
    move || turns.next() == Some(0)
}

/// The seeds of a random test, of which a GPU gets fewer since it compiles each case.
///
/// `ND_RANDOM_SCALE` multiplies their number, and `ND_RANDOM_SEED` runs that one alone.
pub fn seeds(device: &Device, first: u64, on_cpu: u64, on_gpu: u64) -> std::ops::Range<u64> {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let count = if device.name().starts_with("cuda") { on_gpu } else { on_cpu };
    setting("ND_RANDOM_SEED")
        .map_or(first..first + count * setting("ND_RANDOM_SCALE").unwrap_or(1), |seed| seed..seed + 1)
}

pub fn array<T: Element>(lists: impl Nested<Elem = T>, device: &Device) -> NDArray<T> {
    NDArray::from_nested(&lists, device).unwrap()
}

/// 0, 1, 2 and so on in C order.
pub fn counting(shape: &[usize], device: &Device) -> NDArray<i32> {
    NDArray::from_vec((0..shape.iter().product::<usize>() as i32).collect(), shape, device).unwrap()
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let Err(error) = result else { panic!("there is no error about {words:?}") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
    assert!(!error.to_string().contains('\n'), "{error}");
}

pub fn literals<T: Kind>(array: &View<'_, T>) -> Vec<Literal> {
    with_dtype!(array.dtype(), U => array.clone().typed::<U>().unwrap().iter().unwrap().map(Literal::from).collect())
}

/// Equal shapes and bits, with any NaN counting as any other. A `tolerance` above zero is relative to 1 + |x|.
#[track_caller]
pub fn assert_same<T: Kind>(got: &View<'_, T>, expected: &View<'_, T>, tolerance: f64, label: &str) {
    assert_eq!((got.shape(), got.dtype()), (expected.shape(), expected.dtype()), "{label} on {}", got.device());
    for (at, (a, b)) in literals(got).into_iter().zip(literals(expected)).enumerate() {
        let (x, y) = (a.get::<f64>(), b.get::<f64>());
        let is_near =
            tolerance > 0.0 && a.dtype().is_float() && y.is_finite() && (x - y).abs() <= tolerance * (1.0 + y.abs());
        assert!(
            a == b || (x.is_nan() && y.is_nan()) || is_near,
            "{label} on {}: {a:?} at {at}, not {b:?}",
            got.device()
        );
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Data {
    /// Any bits, and the values where ops change their ways.
    Wild,
    /// The same without zeros.
    Nonzero,
    /// Near 1.
    Tame,
    /// A few values, some not finite.
    Tied,
}

pub fn random_literal(rng: &mut Rng, dtype: DType, data: Data) -> Literal {
    let edges = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let value = match (data, rng.u8(..4)) {
        (Data::Tame, _) => Literal::from(0.5 + rng.f64() * if dtype.is_float() { 1.0 } else { 4.0 }),
        (Data::Tied, 0) if rng.u8(..20) == 0 => edges[rng.usize(..edges.len())].into(),
        (Data::Tied, _) => rng.i32(-2..3).into(),
        (_, 0) => edges[rng.usize(..edges.len())].into(),
        (_, 1) => Literal::from_bits(dtype, rng.u64(..)),
        (_, 2) => (rng.f64() * 2.0 - 1.0).into(),
        _ => (rng.f64() * 240.0 - 120.0).into(),
    };
    value.cast(dtype)
}

pub fn random(rng: &mut Rng, dtype: DType, shape: &[usize], data: Data) -> DynArray {
    with_dtype!(dtype, T => {
        let mut element = || Some(random_literal(rng, dtype, data).get::<T>()).filter(|&x| data != Data::Nonzero || x != T::default());
        NDArray::<T>::from_fn(shape, &cpu(), |_| element().unwrap_or(1.cast())).unwrap().erase()
    })
}

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Dense,
    Offset,
    Transposed,
    Stepped,
    Reversed,
    Broadcast,
}

/// Random data, and how to view it as an array of some shape and layout on any device.
pub struct Sample {
    base: DynArray,
    layout: Layout,
    shape: Vec<usize>,
}

impl Layout {
    pub const ALL: [Layout; 6] =
        [Self::Dense, Self::Offset, Self::Transposed, Self::Stepped, Self::Reversed, Self::Broadcast];

    pub fn any(rng: &mut Rng) -> Self {
        Self::ALL[rng.usize(..Self::ALL.len())]
    }

    pub fn sample(self, rng: &mut Rng, dtype: DType, shape: &[usize], data: Data) -> Sample {
        let base: Vec<usize> = match self {
            Self::Dense | Self::Reversed => shape.to_vec(),
            Self::Offset => shape.iter().map(|len| len + 1).collect(),
            Self::Transposed => shape.iter().rev().copied().collect(),
            Self::Stepped => shape.iter().map(|len| len * 2).collect(),
            Self::Broadcast => shape.iter().map(|&len| if rng.bool() { len } else { 1 }).collect(),
        };
        Sample { base: random(rng, dtype, &base, data), layout: self, shape: shape.to_vec() }
    }
}

impl Sample {
    #[allow(dead_code, reason = "not every test binary uses it")]
    pub fn map(self, change: impl FnOnce(&DynArray) -> DynArray) -> Self {
        Self { base: change(&self.base), ..self }
    }

    pub fn on(&self, device: &Device) -> DynArray {
        let base = self.base.to_device(device).unwrap();
        let each_axis = |entry: Slice| base.slice(vec![entry; base.rank()]);
        match self.layout {
            Layout::Dense => base,
            Layout::Offset => each_axis(s![1..][0]),
            Layout::Transposed => base.t(),
            Layout::Stepped => each_axis(s![..;2][0]),
            Layout::Reversed => each_axis(s![..;-1][0]),
            Layout::Broadcast => base.broadcast_to(&self.shape).unwrap(),
        }
    }
}
