//! What ops mean, in values worked out by hand.

use nd4rs::ErrorKind;
use nd4rs::prelude::*;

use crate::support::{array, assert_fails, assert_same, counting, on_each_backend};

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

/// Checks an array against nested lists, bit for bit.
macro_rules! check {
    ($got:expr, $expected:expr) => {{
        let got = $got;
        assert_same(&got, &array($expected, got.device()), 0.0, stringify!($got));
    }};
}

#[track_caller]
fn assert_near(got: NDArray<impl nd4rs::Float>, expected: f64, relative: f64) {
    for got in got.cast::<f64>().iter().unwrap() {
        assert!((got / expected - 1.0).abs() <= relative, "{got:e} is not {expected:e}");
    }
}

fn exact_functions(device: &Device) {
    let x = array([-2.5, -0.0, 0.49999997, 0.5, 1.5, NAN], device);
    check!(x.round(), [-3.0, -0.0, 0.0, 1.0, 2.0, NAN]);
    check!(x.rint(), [-2.0, -0.0, 0.0, 0.0, 2.0, NAN]);
    check!(x.floor(), [-3.0, -0.0, 0.0, 0.0, 1.0, NAN]);
    check!(x.ceil(), [-2.0, -0.0, 1.0, 1.0, 2.0, NAN]);
    check!(x.trunc(), [-2.0, -0.0, 0.0, 0.0, 1.0, NAN]);
    check!(x.sign(), [-1.0, -0.0, 1.0, 1.0, 1.0, NAN]);
    check!(x.clamp(0.5, 1.0), [0.5, 0.5, 0.5, 0.5, 1.0, NAN]);
    check!(x.maximum(1.0), [1.0, 1.0, 1.0, 1.0, 1.5, NAN]);
    check!(x.minimum(NAN), [NAN; 6]);
    check!(&x % 2.0, [-0.5, -0.0, 0.49999997, 0.5, 1.5, NAN]);
    check!(x.within(0.0, 0.5), [false, true, true, true, false, false]);
    check!(x.greater(0.5), [false, false, false, false, true, false]);
    check!(x.greater_equal(0.5), [false, false, false, true, true, false]);
    check!(x.not_equal(&x), [false, false, false, false, false, true]);
    check!(
        array([INF, 1.0, 1.0], device).pairwise(PairwiseOp::Eps, array([INF, 1.000005, 1.0001], device)).unwrap(),
        [true, true, false]
    );
}

fn parameters_of_16_bit_floats(device: &Device) {
    let x = array([f16::from_f32(600.0)], device);
    assert_same(&x.transform(TransformOp::Pow.with([1.7])).unwrap(), &x.pow(f16::from_f32(1.7)), 0.0, "pow");
    // The first gap is under 1e-5. The second is 1e-5 rounded to f16, which is over.
    let gaps = array([167, 168].map(f16::from_bits), device);
    check!(gaps.pairwise(PairwiseOp::Eps, f16::ZERO).unwrap(), [true, false]);
}

fn integers_wrap_and_divide_as_in_rust(device: &Device) {
    let (x, y) = (array([i8::MIN, -7, 7, 127], device), array([-1i8, 2, -2, 1], device));
    check!(&x / &y, [i8::MIN, -3, -3, 127]);
    check!(&x % &y, [0, -1, 1, 0]);
    check!(x.floor_div(&y), [i8::MIN, -4, -4, 127]);
    check!(x.modulo(&y), [0, 1, -1, 0]);
    check!(&x + &y, [127, -5, 5, i8::MIN]);
    check!(x.abs(), [i8::MIN, 7, 7, 127]);
    check!(!&x & 15, [15, 6, 8, 0]);
    check!(array([i64::MIN, (1 << 60) + 1], device) / -1, [i64::MIN, -(1 << 60) - 1]);
    // Narrow integers divide by way of f32.
    let all = NDArray::<i32>::arange(0, 65_536, 1, device).unwrap().cast::<u16>();
    for divisor in [1, 3, 255, 4099, 65_535] {
        assert!((&all / divisor).iter().unwrap().eq((0..=u16::MAX).map(|x| x / divisor)));
    }
}

/// Multiples of the divisor and their neighbours, where a quotient rounds, with quotients of every size.
fn quotients_and_remainders_are_exact(device: &Device) {
    let rng = &mut fastrand::Rng::with_seed(3);
    macro_rules! check_against {
        ($pairs:expr, $op:ident, $exact:expr) => {{
            let (x, y): (Vec<_>, Vec<_>) = $pairs.iter().copied().unzip();
            let expected = $pairs.iter().map(|&(x, y)| $exact(x, y)).collect();
            let [x, y, expected] =
                [x, y, expected].map(|list| NDArray::from_vec(list, [$pairs.len()], device).unwrap());
            assert_same(&Pairwise::$op(&x, &y), &expected, 0.0, stringify!($op));
        }};
    }
    macro_rules! floats {
        ($($T:ident)*) => {$(
            let mut pairs = vec![(-0.0, 1.0), (-6.0, 3.0), (1.0, $T::INFINITY), ($T::MAX, 0.3), (1.0, 0.0), ($T::NAN, 1.0)];
            for (bits, scale) in (0..60).flat_map(|bits| [1.0, $T::MIN_POSITIVE / 8.0].map(|scale| (bits, scale))) {
                for _ in 0..40 {
                    let y = (rng.f64() * 4.0 - 2.0) as $T * scale;
                    let x = y * rng.i64(-1 << bits..=1 << bits) as $T;
                    pairs.extend([x.next_down(), x, x.next_up()].map(|x| (x, y)));
                }
            }
            check_against!(pairs, rem, |x: $T, y: $T| x % y);
        )*};
    }
    macro_rules! integers {
        ($($T:ident)*) => {$(
            let mut pairs = vec![($T::MIN, !0), ($T::MAX, 1), ($T::MAX, $T::MAX), ($T::MAX - 1, $T::MAX)];
            for shift in (0..32).cycle().take(2000) {
                let y = Some(rng.$T(..) >> shift).filter(|&y| y != 0).unwrap_or(1);
                let x = rng.$T(..).wrapping_div(y).wrapping_mul(y);
                pairs.extend([x.wrapping_sub(1), x, x.wrapping_add(1)].map(|x| (x, y)));
            }
            check_against!(pairs, div, $T::wrapping_div);
            check_against!(pairs, rem, $T::wrapping_rem);
        )*};
    }
    floats!(f32 f64);
    integers!(i32 u32);
}

fn casts_are_rusts(device: &Device) {
    let x = array([-1.9, 300.0, NAN, -INF, 3e9, 1e19], device);
    check!(x.cast::<u8>(), [0, 255, 0, 0, 255, 255]);
    check!(x.cast::<i32>(), [-1, 300, 0, i32::MIN, i32::MAX, i32::MAX]);
    check!(x.cast::<i64>(), [-1, 300, 0, i64::MIN, 3_000_000_000, i64::MAX]);
    check!(x.cast::<bool>(), [true; 6]);
    check!(array([-1i16, 256], device).cast::<u8>(), [255, 0]);
    check!(array([-1i8], device).cast::<u64>(), [u64::MAX]);
    check!(array([(1i64 << 60) + (1 << 36) + 1], device).cast::<f32>(), [((1i64 << 60) + (1 << 37)) as f32]);
    check!(
        array([2049.0f32, 2051.0, 1e-7, 1e5], device).cast::<f16>().cast::<f32>(),
        [2048.0, 2052.0, 2f32.powi(-23), INF]
    );
}

fn a_nan_with_a_low_payload_stays_nan_in_bf16(device: &Device) {
    let x = NDArray::full([100], f32::from_bits(0x7f80_0001), device).unwrap();
    assert!(x.cast::<bf16>().is_nan().all(..).item().unwrap());
    assert!(x.lazy().cast::<bf16>().eval().unwrap().is_nan().all(..).item().unwrap());
}

fn operators_take_scalars_on_either_side(device: &Device) {
    let x = array([1.0f32, 2.0, 4.0], device);
    check!(8.0 / &x - 1.0, [7.0, 3.0, 1.0]);
    check!(1.0 - -(&x * &x), [2.0, 5.0, 17.0]);
    check!(x.scalar(ScalarOp::Rsub, 1.0).unwrap(), [0.0, -1.0, -3.0]);
    check!(x.scalar(ScalarOp::Set, 9.0).unwrap(), [9.0; 3]);
    check!(true ^ x.less(2.0), [false, true, true]);
    check!(x.less(2.0).select(&x, -1.0).unwrap(), [1.0, -1.0, -1.0]);
}

fn broadcast_ops_span_the_given_axes(device: &Device) {
    let x = counting(&[2, 3], device);
    check!(x.broadcast(BroadcastOp::Add, array([10, 20], device), 0).unwrap(), [[10, 11, 12], [23, 24, 25]]);
    check!(x.broadcast(BroadcastOp::Copy, array([7, 8, 9], device), -1).unwrap(), [[7, 8, 9]; 2]);
    check!(x.broadcast(BroadcastOp::Sub, x.t(), [1, 0]).unwrap(), [[0; 3]; 2]);
    assert_fails(
        x.broadcast(BroadcastOp::Add, array([1], device), 0),
        ErrorKind::Shape,
        "[1] does not span the axes [0] of the shape [2, 3]",
    );
}

fn reductions(device: &Device) {
    let x = array([[1.0f32, -2.0, 4.0], [3.0, 6.0, -6.0]], device);
    check!(x.sum(0), [4.0, 4.0, -2.0]);
    check!(x.mean(keepdims(-1)), [[1.0], [1.0]]);
    check!(x.prod(..), 864.0);
    check!(x.var(1, 1), [9.0, 39.0]);
    check!(x.reduce(ReduceOp::Var, 1).unwrap(), [9.0, 39.0]);
    check!(x.std(0, 0), [1.0, 4.0, 5.0]);
    check!(x.bias(1), [0.0, 0.0]);
    check!(x.norm1(1), [7.0, 15.0]);
    check!(x.slice(s![1]).norm2(0), 9.0);
    check!(x.norm_max(0), [3.0, 6.0, 6.0]);
    check!(x.min([1, 0]), -6.0);
    check!(x.t().imax([1, 0]), 3);
    check!(x.dot(&array([1.0, 0.0, 2.0], device), 1), [9.0, -9.0]);
    check!(x.slice(s![0]).manhattan(&x.slice(s![1]), ..), 20.0);
    check!(array([0.0f32, 3.0], device).euclidean(&array([4.0, 0.0], device), ..), 5.0);
    check!(x.cosine_similarity(&(&x * -2.0), 1), [-1.0, -1.0]);
    check!(x.greater(3.5).sum(..), 2);
    check!(x.greater(0.0).all(0), [true, false, false]);
    check!(x.greater(3.5).any(0), [false, true, true]);
    check!(array([200u8; 3], device).sum(..), 600u64);
    check!(array([-100i8; 3], device).prod(..), -1_000_000i64);
}

fn nan_and_nothing(device: &Device) {
    let x = array([4.0, NAN, 9.0, NAN], device);
    check!(x.max(..), NAN);
    check!(x.imin(..), 1);
    check!(array([-INF; 99], device).imax(..), 0);
    check!(array([1.0, INF, 2.0], device).cast::<f64>().sum(..), f64::INFINITY);
    check!(array([1e200, -1e200, 3.0], device).var(.., 0), f64::INFINITY);
    let empty = NDArray::<f32>::zeros([0, 2], device).unwrap();
    check!(empty.sum(0), [0.0; 2]);
    check!(empty.prod(0), [1.0; 2]);
    check!(empty.mean(0), [NAN; 2]);
    check!(empty.norm_max(..), 0.0);
    check!(empty.var(.., 0), NAN);
    assert_eq!(empty.max(1).shape(), [0]);
    assert_fails(empty.reduce(ReduceOp::Max, 0), ErrorKind::Shape, "max: there is nothing to choose from");
    assert_fails(empty.index_reduce(IndexReduceOp::Imin, ..), ErrorKind::Shape, "[0, 2]");
}

fn sums_do_not_drift_or_overflow(device: &Device) {
    let tenths = NDArray::full([1 << 19, 2], 0.1f32, device).unwrap();
    assert_near(tenths.mean(0), f64::from(0.1f32), 2e-7);
    assert_near(NDArray::full([1 << 19, 2], 0.1f64, device).unwrap().mean(..), 0.1, 5e-16);
    assert_near(NDArray::full([6000], f16::ONE, device).unwrap().sum(..), 6000.0, 0.0);
    assert_near(NDArray::full([1000], 3e38f32, device).unwrap().mean(..), 3e38, 1e-7);
}

fn the_mean_of_equal_numbers_is_that_number(device: &Device) {
    for len in [3, 50, 1001] {
        check!(NDArray::full([len], 1700000000000000512.0f64, device).unwrap().mean(..), 1700000000000000512.0);
    }
}

fn products_do_not_depend_on_their_grouping(device: &Device) {
    let mut thousands = NDArray::full([4000], 1000.0f32, device).unwrap();
    check!(thousands.prod(..), INF);
    thousands.set(0, -0.0).unwrap();
    check!(thousands.prod(..), -0.0);
    let seesaw = NDArray::from_fn([3000, 2], device, |at| 2f64.powi(if at[1] == 0 { 1000 } else { -1000 })).unwrap();
    check!(seesaw.prod(..), 1.0);
    check!(seesaw.prod(0), [f64::INFINITY, 0.0]);
    check!(array([2f64.powi(-1000), 2f64.powi(-1000), 2f64.powi(930), 3.0], device).prod(..), 3.0 * f64::from_bits(16));
    check!(array([0.0, INF], device).prod(..), NAN);
}

fn variance_survives_offsets_outliers_and_scale(device: &Device) {
    let wobble = NDArray::from_fn([7000, 2], device, |at| (at[0] % 7) as f64).unwrap();
    assert_near((&wobble + 1e12).var(0, 0), 4.0, 1e-14);
    assert_near((&wobble + 1e6).cast::<f32>().var(.., 0), 4.0, 1e-6);
    for scale in [1e30, 1e-30] {
        assert_near((&wobble * scale).cast::<f32>().std(.., 0), 2.0 * scale, 1e-6);
    }
    for scale in [1e300, 1e160, 1e-160, 1e-300] {
        assert_near((&wobble * scale).std(.., 0), 2.0 * scale, 1e-14);
    }
    check!(array([1e308, -1e308], device).std(.., 0), 1e308);
    check!(array([1e308, -1e308, 1e308], device).var(.., 0), f64::INFINITY);
    let n = 500_000.0;
    let mut outlier = NDArray::<f64>::zeros([n as usize], device).unwrap();
    outlier.set(0, 1e6 / 3.0).unwrap();
    assert_near(outlier.var(.., 1), 1e12 / 9.0 / n, 1e-14);
}

fn lengths_neither_overflow_nor_underflow(device: &Device) {
    fn check<T: nd4rs::Float>(device: &Device, scale: f64, relative: f64) {
        // Long enough for vectors and splits, with zeros between.
        let sparse = |first: f64, last: f64| {
            let element = |at: &[usize]| {
                scale
                    * if at[1] == 0 {
                        first
                    } else if at[1] == 69_999 {
                        last
                    } else {
                        0.0
                    }
            };
            NDArray::from_fn([3, 70_000], device, element).unwrap().cast::<T>()
        };
        let (x, y) = (sparse(3.0, 4.0), sparse(0.0, 8.0));
        assert_near(x.norm2(1), 5.0 * scale, relative);
        assert_near(x.euclidean(&y, 1), 5.0 * scale, relative);
        assert_near(x.cosine_similarity(&y, 1), 0.8, relative);
        assert_near(x.all_pairs(Reduce3Op::CosineSimilarity, &y).unwrap(), 0.8, relative);
        let [x, y] = [x, y].map(|rows| rows.slice(s![.., ..;69_999]));
        assert_near(x.all_pairs(Reduce3Op::Euclidean, &y).unwrap(), 5.0 * scale, relative);
    }
    [1e-30, 1.0, 1e30].into_iter().for_each(|scale| check::<f32>(device, scale, 3e-7));
    [1e-300, 1e-136, 1.0, 5e134, 1e300].into_iter().for_each(|scale| check::<f64>(device, scale, 1e-15));
    let far = NDArray::from_fn([5, 1], device, |at| 1e6 + at[0] as f32).unwrap();
    check!(far.all_pairs(Reduce3Op::Euclidean, &far).unwrap().slice(s![1]), [1.0, 0.0, 1.0, 2.0, 3.0]);
}

on_each_backend!(
    exact_functions,
    parameters_of_16_bit_floats,
    integers_wrap_and_divide_as_in_rust,
    quotients_and_remainders_are_exact,
    casts_are_rusts,
    a_nan_with_a_low_payload_stays_nan_in_bf16,
    operators_take_scalars_on_either_side,
    broadcast_ops_span_the_given_axes,
    reductions,
    nan_and_nothing,
    sums_do_not_drift_or_overflow,
    the_mean_of_equal_numbers_is_that_number,
    products_do_not_depend_on_their_grouping,
    variance_survives_offsets_outliers_and_scale,
    lengths_neither_overflow_nor_underflow
);
