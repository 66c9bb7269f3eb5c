//! Formulas of a user's own, on lanes and through the tracer.

use fastrand::Rng;
use nd4rs::formula::Formula;
use nd4rs::kernel::MapKernel;
use nd4rs::lanes::{Binary, Compare, Compute, Executor, Numeric, Scope, Unary, Value, Values};
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, Fault, Literal, inlined};

use crate::reference;
use crate::support::{Data, array, assert_fails, assert_same, on_each_backend, random};

/// A loop whose length depends on the data, with a branch inside, over u8, f32, f64 and i64.
struct Orbit;

fn orbit(mut seed: u8, rate: f32, limit: i64) -> (u8, f64, i64) {
    let (mut x, mut total, mut steps) = (0.25f32, 0.0f64, 0i64);
    while steps < limit && total < 9.0 {
        x = rate * x * (1.0 - x);
        seed = seed.wrapping_mul(5).wrapping_add((x * 255.0) as u8);
        if seed > 100 {
            total += f64::from(x) / (steps + 1) as f64 + f64::from(seed >> 7);
        }
        steps += 1;
    }
    (seed, total, steps)
}

impl Formula for Orbit {
    const NAME: &'static str = "orbit";
    type Inputs = (u8, f32, i64);
    type Outputs = (u8, f64, i64);

    #[inline(always)]
    fn apply<E: Executor>(
        scope: &mut Scope<E>,
        (seed, rate, limit): Values<E, Self::Inputs>,
    ) -> Values<E, Self::Outputs> {
        let start = (seed, Value::splat(0.25f32), Value::splat(0.0f64), Value::splat(0i64));
        let (seed, _, total, steps) = scope.repeat(
            start,
            inlined!(|(_, _, total, steps)| steps.lt(limit) & total.lt(9.0)),
            inlined!(|scope, (seed, x, total, steps)| {
                let x = rate * x * (-x + 1.0);
                let seed = seed * Value::splat(5) + (x * 255.0).cast::<u8>();
                let steps = steps + Value::splat(1);
                let add = inlined!(
                    |_: &mut Scope<E>| total + (x.cast::<f64>() / steps.cast::<f64>() + (seed >> 7).cast::<f64>())
                );
                (seed, x, scope.when(seed.gt(Value::splat(100)), total, add), steps)
            }),
        );
        (seed, total, steps)
    }
}

fn check_orbit(device: &Device) {
    let mut rng = Rng::with_seed(9);
    for len in [1, 5, 64, 1003] {
        let (seeds, rates): (Vec<u8>, Vec<f32>) = (0..len).map(|_| (rng.u8(..), 2.5 + 1.5 * rng.f32())).unzip();
        let limits: Vec<i64> = (0..len).map(|_| rng.i64(-1..60)).collect();
        let inputs = [
            array(seeds.clone(), device).erase(),
            array(rates.clone(), device).erase(),
            array(limits.clone(), device).erase(),
        ];
        let [seed, total, steps] =
            nd4rs::map(MapKernel::of::<Orbit>(), &inputs.map(Into::into)).unwrap().try_into().unwrap();
        let expected: (Vec<u8>, Vec<f64>, Vec<i64>) =
            (0..len).map(|at| orbit(seeds[at], rates[at], limits[at])).collect();
        assert_eq!(seed.typed::<u8>().unwrap().to_vec().unwrap(), expected.0);
        assert_eq!(total.typed::<f64>().unwrap().to_vec().unwrap(), expected.1);
        assert_eq!(steps.typed::<i64>().unwrap().to_vec().unwrap(), expected.2);
    }
}

/// Counts down from x where x is positive, and faults at 7. The loop would never end for the others.
struct Guarded;

impl Formula for Guarded {
    const NAME: &'static str = "guarded";
    type Inputs = (f64, bool);
    type Outputs = f64;

    #[inline(always)]
    fn apply<E: Executor>(scope: &mut Scope<E>, (x, wanted): Values<E, Self::Inputs>) -> Value<E, f64> {
        scope.when(
            wanted & x.gt(0.0),
            x,
            inlined!(|scope| {
                scope.raise(x.eq(7.0), Fault::DivisionByZero);
                scope.repeat(x, inlined!(|x| x.ne(0.0)), inlined!(|_, x| x - 1.0))
            }),
        )
    }
}

/// Every primitive of the integer `T`, and its casts, folded into a few outputs.
struct Primitives<T>(std::marker::PhantomData<T>);

impl<T: Numeric> Formula for Primitives<T> {
    const NAME: &'static str = "primitives";
    type Inputs = (T, T, f32);
    type Outputs = (T, bool, i64, f32, f64, u16);

    #[inline(always)]
    fn apply<E: Executor>(_: &mut Scope<E>, (a, b, float): Values<E, Self::Inputs>) -> Values<E, Self::Outputs> {
        use Binary::*;
        let (mut hash, mut parity) = (float.cast::<T>().cast::<i64>(), a.cast::<bool>());
        for op in [Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr] {
            hash = hash * Value::splat(31) + E::binary(op, a, b).cast();
        }
        for op in [Unary::Neg, Unary::Abs, Unary::Not] {
            hash = hash * Value::splat(31) + E::unary(op, a).cast();
        }
        for op in [Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le] {
            hash = hash + hash + E::compare(op, a, b).cast();
            parity = parity.select(E::compare(op, b, a), !parity ^ float.gt(0.0));
        }
        (
            hash.cast::<T>() + Value::<E, i8>::lookup(&[3, -1, 4], b.cast()).cast(),
            parity,
            hash,
            a.cast(),
            b.cast(),
            a.cast(),
        )
    }
}

fn check_primitives<T: Numeric + Compute>(device: &Device) {
    let rng = &mut Rng::with_seed(10);
    let inputs = [T::DTYPE, T::DTYPE, DType::F32].map(|dtype| random(rng, dtype, &[777], Data::Wild));
    let run = |device: &Device| {
        nd4rs::map(MapKernel::of::<Primitives<T>>(), &inputs.each_ref().map(|x| x.to_device(device).unwrap().into()))
            .unwrap()
    };
    for (got, expected) in run(device).iter().zip(run(&reference::device())) {
        assert_same(got, &expected, 0.0, T::DTYPE.name());
    }
}

fn a_masked_loop_mixes_four_types(device: &Device) {
    check_orbit(device);
}

fn inactive_lanes_neither_fault_nor_loop(device: &Device) {
    let run = |wanted: [bool; 4]| {
        let inputs = [array([3.0, -0.5, 7.0, 0.5], device).erase().into(), array(wanted, device).erase().into()];
        nd4rs::map(MapKernel::of::<Guarded>(), &inputs)?.remove(0).typed::<f64>()?.to_vec()
    };
    assert_eq!(run([true, true, false, false]).unwrap(), [0.0, -0.5, 7.0, 0.5]);
    assert_fails(run([true, true, true, false]), ErrorKind::DivisionByZero, "guarded");
}

fn integer_primitives_agree_with_the_ir(device: &Device) {
    for check in [
        check_primitives::<i8>,
        check_primitives::<u16>,
        check_primitives::<i32>,
        check_primitives::<u32>,
        check_primitives::<i64>,
        check_primitives::<u64>,
    ] {
        check(device);
    }
}

on_each_backend!(
    a_masked_loop_mixes_four_types,
    inactive_lanes_neither_fault_nor_loop,
    integer_primitives_agree_with_the_ir
);

#[test]
fn a_third_party_backend_runs_the_masked_loop() {
    check_orbit(&reference::device());
}

#[test]
fn inputs_are_checked_before_the_launch() {
    let (kernel, x) = (MapKernel::of::<Guarded>(), array([1.0], &crate::support::cpu()).erase());
    assert_fails(nd4rs::map(kernel, &[(&x).into()]), ErrorKind::Argument, "takes 2 inputs, not 1");
    assert_fails(nd4rs::map(kernel, &[(&x).into(), (&x).into()]), ErrorKind::DType, "input 1 is f64, not bool");
    let skipped = nd4rs::map(kernel, &[(&x).into(), Literal::from(false).into()]).unwrap();
    assert_eq!(skipped[0], x);
}
