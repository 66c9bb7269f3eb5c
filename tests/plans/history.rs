//! Rings and probes.

use nd4rs::plan::{Plan, Probe, Ring, State};
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, Result};

use crate::support::{array, assert_fails, on_each_backend};

/// The state after that many steps in a plain loop, and in a plan.
fn both_ways<S: State + Clone>(start: S, steps: u64, step: impl Fn(&mut S) -> Result<()>) -> [S; 2] {
    let (mut plan, mut eager) = (Plan::record(&start, |state, _| step(state)).unwrap(), start);
    (0..steps).for_each(|_| step(&mut eager).unwrap());
    [steps / 3, steps - steps / 3].into_iter().for_each(|steps| plan.run(steps).unwrap());
    [eager, plan.into_state()]
}

fn a_ring_gives_the_past(device: &Device) {
    let ring = Ring::new(3, &array([1i64, 0], device)).unwrap();
    // Each value is the sum of those two and three steps before: Padovan's numbers.
    let padovan = |ring: &mut Ring<i64>| ring.push(ring.delayed(1)? + ring.delayed(2)? + array([0, 1], device));
    for ring in both_ways(ring.clone(), 20, padovan) {
        assert_eq!(ring.delayed(0).unwrap(), array([351i64, 350], device));
        assert_eq!(ring.delayed_each(&array([2u8, 1], device)).unwrap(), array([200i64, 264], device));
        assert_eq!(ring.rows().take(&ring.newest().unwrap(), 0).unwrap(), ring.delayed(0).unwrap());
        for delay in [-1, 3] {
            assert_fails(
                ring.delayed_each(&array([delay], device)).and_then(|past| past.to_vec()),
                ErrorKind::Index,
                "out of range",
            );
        }
    }
    assert_fails(ring.delayed(3), ErrorKind::Index, "3 values");
    assert_fails(ring.clone().push(array([1i64, 2, 3], device)), ErrorKind::Shape, "[3]");
    assert_fails(Ring::new(0, ring.rows()), ErrorKind::Argument, "at least one");
}

fn probes_keep_every_kth_value(device: &Device) {
    let periods = [1, 2, 7, 150];
    let probes = periods.map(|every| Probe::new([2], every, 400 / every as usize, device).unwrap());
    let step = |(x, probes): &mut (NDArray<i32>, [Probe<i32>; 4])| {
        *x += 1;
        let doubled = &*x * 2;
        probes.iter_mut().skip(2).try_for_each(|probe| probe.record(&doubled - &*x))?;
        probes.iter_mut().take(2).try_for_each(|probe| probe.record(&*x))
    };
    for (_, probes) in both_ways((array([0, 1000], device), probes), 400, step) {
        for (mut probe, every) in probes.into_iter().zip(periods) {
            let expected =
                Vec::from_iter((1..=400 / every).map(|at| [0, 1000].map(|first| first + (at * every) as i32)));
            assert_eq!(probe.samples(), array(expected, device));
            probe.clear();
            assert_eq!(probe.samples().shape(), [0, 2]);
            (400 % every..every).for_each(|_| probe.record(-1).unwrap());
            assert_eq!(probe.samples(), array([[-1, -1]], device));
        }
    }
    let mut probe = Probe::new([], 1, 1, device).unwrap();
    probe.record(4).unwrap();
    assert_fails(probe.record(5), ErrorKind::Index, "room for 1");
    assert_eq!(probe.samples(), array([4], device));
}

fn periods_that_seldom_meet_replay(device: &Device) {
    let probes = [100, 101].map(|every| Probe::new([], every, 200, device).unwrap());
    let [eager, replayed] = both_ways((array([0], device), probes), 20_000, |(x, probes)| {
        *x += 1;
        probes.iter_mut().try_for_each(|probe| probe.record(x.squeeze(0)?))
    });
    assert_eq!(replayed.1[1].samples().slice(s![-2..]), array([19_897, 19_998], device));
    assert_eq!(eager.1.map(|probe| probe.samples()), replayed.1.map(|probe| probe.samples()));
}

on_each_backend!(periods_that_seldom_meet_replay, a_ring_gives_the_past, probes_keep_every_kth_value);
