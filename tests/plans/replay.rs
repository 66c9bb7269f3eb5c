//! A plan gives the bits of its step in a loop.

use fastrand::Rng;
use nd4rs::Result;
use nd4rs::plan::{Plan, State};
use nd4rs::prelude::*;
use nd4rs::random::{Generator, Key, standard_normal, stream};

use crate::support::{array, assert_same, cpu, on_each_backend, repeats, seeds};
use crate::{pick, reference};

type Arrays = Vec<NDArray<f32>>;

fn noise(device: &Device, shapes: &[&[usize]]) -> (Arrays, Generator) {
    let mut random = Generator::new(5, device);
    (shapes.iter().map(|shape| random.standard_normal(shape).unwrap()).collect(), random)
}

/// Compares after runs of several lengths, which start in each phase.
#[track_caller]
fn assert_replays(start: (Arrays, Generator), step: impl Fn(&mut Arrays, &mut Generator) -> Result<()>) -> usize {
    let mut plan = Plan::record(&start, |(arrays, random), _| step(arrays, random)).unwrap();
    let (mut arrays, mut random) = start;
    for steps in [0, 1, 2, 1, 7, repeats(251, 9)] {
        plan.run(steps).unwrap();
        (0..steps).for_each(|_| step(&mut arrays, &mut random).unwrap());
        for (at, (got, expected)) in plan.state().0.iter().zip(&arrays).enumerate() {
            assert_same(got, expected, 0.0, &format!("array {at} after {} steps", plan.steps()));
            assert!(got.iter().unwrap().all(f32::is_finite), "array {at} has overflowed, and so proves nothing");
        }
        assert_eq!(plan.state().1.state(), random.state());
    }
    plan.launches()
}

#[kernel]
fn jitter(at: usize, x: f32, key: Key) -> f32 {
    let mut random = stream(key, at);
    0.5 * x + standard_normal::<f32>(&mut random)
}

#[kernel]
fn relax(x: f32, target: f32) -> f32 {
    x + 0.1 * (target - x)
}

#[kernel]
fn lower(x: f32, least: &AtomicMin<f32>) {
    least.atomic_min((x.abs() * 1000.0) as usize % least.len(), x - 10.0);
}

#[kernel]
fn accumulate(row: &mut [f32], room: &mut [f32]) {
    for at in 1..row.len() {
        room[at] = row[at - 1];
        row[at] = 0.5 * (row[at] + room[at]) + room[0];
    }
}

fn every_kind_of_launch_replays(device: &Device) {
    let (weights, order) = (noise(device, &[&[70, 70]]).0.remove(0) * 0.1, array([3, 69, 3, -1], device));
    assert_replays(noise(device, &[&[130, 70], &[70], &[5000], &[]]), |s, random| {
        s[0] = (s[0].matmul(&weights)? + &s[1]).sin();
        accumulate::rows((&mut s[0], scratch(70)))?;
        let spread = s[0].norm2(..) + s[0].norm1(..) * (s[0].max(..) - s[0].min(..)) * s[0].mean(..);
        s[3] = (s[3].lazy() * 0.5 + spread).eval()?;
        s[1] = s[0].softmax(1)?.sum(0) * 0.1 + random.normal([70], &s[1] * 0.5, 1.0)?;
        let (row, picked) = (s[0].slice(s![0, ..4]), pick::map((order.abs(), s[0].slice(s![1])))?);
        s[1].add_at(&order, row + picked, 0)?;
        let sorted = random.shuffle(&s[2], 0)?.cumsum(0)?.sort(0)?;
        s[2] = jitter::grid([5000], (sorted.sin(), random.device_key()?))?;
        let (nearest, _) = s[0].best_match(&weights, &s[1])?;
        s[0] += weights.take(&nearest, 0)?;
        s[0].slice_mut(s![.., 0]).assign(NDArray::linspace(0.0, 1.0, 130, device)? * 2.0)
    });
}

fn a_stencil_gives_each_point_its_neighbours(device: &Device) {
    for [rows, columns] in [[11, 67], [45, 300], [20, 1030]] {
        let value = |row: usize, column: usize| (row * row * 1000 + column * column) as i32;
        let u = NDArray::from_fn([rows, columns], device, |at| value(at[0], at[1])).unwrap();
        let is_inside = |at: &[usize]| (1..rows - 1).contains(&at[0]) && (3..columns - 1).contains(&at[1]);
        let expected =
            |at: &[usize]| if is_inside(at) { value(at[0] - 1, at[1] + 1) + 7 * value(at[0], at[1] + 1) } else { -1 };
        let (above, own, seven) = (u.slice(s![..-2, 4..]), u.slice(s![1..-1, 4..]), array([7], device));
        // A GPU goes down one time, and up the next.
        for way in 0..4 {
            let mut next = NDArray::full([rows, columns], -1, device).unwrap();
            let inside = next.slice_mut(s![1..-1, 3..-1]);
            let sum = if way < 2 {
                scaled_sum::lazy((&above, &own, &seven)).unwrap()
            } else {
                above.lazy() + own.lazy() * &seven
            };
            sum.eval_into(inside).unwrap();
            assert_same(&next, &NDArray::from_fn([rows, columns], device, expected).unwrap(), 0.0, "stencil");
        }
        assert_eq!(&own - &above, &own.contiguous(Order::C).unwrap() - &above.contiguous(Order::C).unwrap());
    }
}

#[kernel]
fn scaled_sum(a: i32, b: i32, factor: i32) -> i32 {
    a + factor * b
}

fn arrays_may_trade_places(device: &Device) {
    for count in [2, 3, 5, 7] {
        let launches = assert_replays(noise(device, &vec![&[3, 3][..]; count]), |s, _| {
            s[0] += 1.0;
            s.rotate_left(1);
            Ok(())
        });
        assert_eq!(launches == 1, count < 7, "only a long cycle is copied");
    }
    let fixed = array([[1f32, 2.0], [3.0, 4.0]], device);
    assert_replays(noise(device, &[&[2, 2][..]; 6]), |s, _| {
        let next = &s[0] * 0.5 + &s[1] + &s[3] - &s[4] * 0.25;
        (s[1], s[2], s[3], s[4]) = (s[0].t(), next.clone(), fixed.clone(), s[2].slice(s![0]).broadcast_to([2, 2])?);
        s[0] = next.sin();
        Ok(())
    });
}

/// Random steps, which overwrite, replace and exchange arrays, so that every kind of hazard occurs.
fn random_steps_replay(device: &Device) {
    for seed in seeds(device, 100, 12, 12) {
        let len = [1, 33, 3000, if device.is_host() { 9000 } else { 300_000 }][seed as usize % 4];
        assert_replays(noise(device, &[&[len][..]; 5]), |s, random| {
            let mut rng = Rng::with_seed(seed);
            for _ in 0..rng.usize(1..14) {
                let [to, a, b] = [(); 3].map(|()| rng.usize(..s.len()));
                match rng.u8(..9) {
                    7 => s[to] = random.uniform::<f32>([len])?.exp() * 0.5 + &s[a],
                    8 => s[to] = random.uniform([len])?,
                    0 => s[to] = (&s[a] + &s[b]).sin(),
                    1 => s[to].in_place().cos(),
                    2 => s.swap(a, b),
                    3 => s[to] = s[a].clone(),
                    4 => s[to] = &s[a] - s[b].mean(..),
                    5 => s[to] = random.uniform([len])? * &s[a],
                    _ => s[a].flip(0)?.slice(s![..len / 2]).write_into(s[to].slice_mut(s![..len / 2])).neg(),
                }
            }
            Ok(())
        });
    }
}

fn a_kernel_on_many_small_arrays_is_one_launch(device: &Device) {
    let relax_all =
        |s: &mut Arrays, _: &mut Generator| s.iter_mut().try_for_each(|x| relax::map((&*x, 2.0)).map(|next| *x = next));
    assert_eq!(assert_replays(noise(device, &vec![&[16][..]; repeats(1000, 100)]), relax_all), 1);

    let shapes: Vec<[usize; 1]> = (1..40).map(|len| [len * len + 1]).collect();
    let launches =
        assert_replays(noise(device, &Vec::from_iter(shapes.iter().map(|shape| &shape[..]))), |s, random| {
            for x in s {
                *x *= 0.75;
                *x = jitter::grid(x.shape(), (&*x, random.device_key()?))?;
            }
            Ok(())
        });
    assert_eq!(launches, 2);

    let launches = assert_replays(noise(device, &Vec::from_iter(shapes.iter().map(|shape| &shape[..]))), |s, _| {
        let (values, least) = s.split_at_mut(30);
        values.iter().step_by(4).zip(least).try_for_each(|(x, least)| lower::map((x, least)))
    });
    assert_eq!(launches, 1);
}

#[derive(Clone, State)]
struct Clocked<T: nd4rs::Element> {
    numbers: NDArray<u64>,
    sum: NDArray<T>,
}

fn a_step_knows_its_number_and_constants(device: &Device) {
    let start = Clocked { numbers: array([0u64], device), sum: array([0f64], device) };
    let mut plan = Plan::record(&start, |s, step| {
        let mut number = step.number()?;
        number += 1;
        s.numbers += number + step.schedule(|number| number % 2 * 1000)?;
        s.sum += step.time::<f64>(0.25)? * step.constant("gain", 2.0)? + step.constant("gain", 2.0)?;
        Ok(())
    })
    .unwrap();
    plan.run(300).unwrap();
    plan.set("gain", 4f32).unwrap();
    plan.run(2).unwrap();
    assert_eq!(plan.state().numbers.item().unwrap(), 302 * 303 / 2 + 151_000);
    assert_eq!(plan.state().sum.item().unwrap(), 0.5 * 299.0 * 150.0 + 600.0 + 601.0 + 8.0);

    plan.restart(start);
    assert!(plan.run_until(4, 100, |s| Ok(s.sum.item()? > 50.0)).unwrap());
    assert_eq!((plan.steps(), plan.state().sum.item().unwrap()), (8, 60.0));
    assert!(!plan.run_until(4, 6, |_| Ok(false)).unwrap());
    assert_eq!(plan.steps(), 14);
}

fn the_state_is_lent_between_runs(device: &Device) {
    let (start, mut gain) = ((array([1, 2], device), array([10, 20], device)), array([2], device));
    let mut plan = Plan::record(&start, |(a, b), _| {
        *a = &*a * &gain;
        *b += &*a;
        Ok(())
    })
    .unwrap();
    gain.fill(7);
    plan.run(1).unwrap();
    let snapshot = plan.state().clone();
    plan.run(2).unwrap();
    assert_eq!(*plan.state(), (array([8, 16], device), array([24, 48], device)));
    assert_eq!(snapshot, (array([2, 4], device), array([12, 24], device)));
    assert_eq!(start, (array([1, 2], device), array([10, 20], device)));

    let (a, b) = plan.state_mut();
    std::mem::swap(a, b);
    a.set(0, 1).unwrap();
    *b = b.flip(0).unwrap();
    plan.run(1).unwrap();
    assert_eq!(plan.into_state(), (array([2, 96], device), array([18, 104], device)));
}

fn another_generator_gives_its_own_numbers(device: &Device) {
    let start = (array([0f32; 9], device), Generator::new(1, device));
    let mut plan = Plan::record(&start, |(x, random), _| random.uniform([9]).map(|new| *x = new)).unwrap();
    let mut other = Generator::resume(Key { seed: 8, draw: u64::MAX }, device);
    plan.state_mut().1 = other.clone();
    plan.run(2).unwrap();
    other.key();
    assert_eq!(plan.state().0, other.uniform([9]).unwrap());
}

fn host_functions_are_parts(device: &Device) {
    let mut plan = Plan::record(&array([[3, 1], [2, 9]], device), |x, step| {
        let sorted = step.host_map_rows(&x.t(), 2, |row, sorted| {
            sorted.copy_from_slice(row);
            sorted.sort();
        })?;
        *x = step.host_map(&(sorted + 1), |n| 2 * n)? + step.number()?.cast::<i32>();
        Ok(())
    })
    .unwrap();
    plan.run(2).unwrap();
    assert_eq!(*plan.state(), array([[11, 15], [19, 43]], device));
}

on_each_backend!(
    every_kind_of_launch_replays,
    a_stencil_gives_each_point_its_neighbours,
    arrays_may_trade_places,
    random_steps_replay,
    a_kernel_on_many_small_arrays_is_one_launch,
    a_step_knows_its_number_and_constants,
    the_state_is_lent_between_runs,
    another_generator_gives_its_own_numbers,
    host_functions_are_parts,
);

#[test]
fn a_kernel_that_falls_back_on_the_host_replays() {
    let device = &reference::device();
    device.fall_back_on(&cpu());
    let start = (vec![array([[1f32, 2.0, 3.0]], device)], Generator::new(0, device));
    assert_replays(start, |s, _| {
        s[0] = relax::map((&s[0], 2.0))? * 1.01;
        accumulate::rows((&mut s[0], scratch(3)))
    });
}
