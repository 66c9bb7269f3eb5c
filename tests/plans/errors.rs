//! What cannot be recorded, and what fails in a run.

use nd4rs::ErrorKind::{self, Recording};
use nd4rs::Result;
use nd4rs::cpu::CpuOptions;
use nd4rs::plan::{Plan, Probe, State, Step, Visitor};
use nd4rs::prelude::*;
use nd4rs::random::Generator;

use crate::support::{array, assert_fails, on_each_backend};
use crate::{pick, private};

type Body<'a> = dyn FnMut(&mut NDArray<f32>, &mut Generator, &mut Step) -> Result<()> + 'a;

fn what_a_replay_cannot_repeat_is_refused(device: &Device) {
    let (start, other) =
        ((array([1f32, 2.0], device), Generator::new(0, device)), CpuOptions::default().open().unwrap());
    let refused = |words: &str, step: &mut Body| {
        assert_fails(Plan::record(&start, |(x, random), own| step(x, random, own)), Recording, words);
    };
    refused("read an array back", &mut |x, _, _| x.sum(..).item().map(drop));
    refused("read an array back", &mut |x, _, _| Ok(_ = x.to_vec()));
    refused("read an array back", &mut |x, _, _| x.compress(&x.greater(1.0)).map(drop));
    refused("read an array back", &mut |x, _, _| x.host_map(|value| value).map(drop));
    refused("read an array back", &mut |_, _, step| step.number()?.item().map(drop));
    refused("changed from f32 [2] to f32 []", &mut |x, _, _| x.reduce(ReduceOp::Sum, ..).map(|sum| *x = sum));
    refused("use `device_key`", &mut |_, random, _| Ok(_ = random.key()));
    refused("use `device_key`", &mut |_, _, _| Ok(_ = Generator::new(1, device).key()));
    refused("another thread or device", &mut |_, _, _| Generator::new(1, &other).uniform::<f32>([2]).map(drop));
    refused("replaces a generator", &mut |_, random, _| Ok(_ = std::mem::replace(random, Generator::new(1, device))));
    refused("not in its state", &mut |_, _, _| Generator::new(1, device).uniform::<f32>([2]).map(drop));
    refused("two values", &mut |_, _, step| step.constant("a", 1).and(step.constant("a", 2)).map(drop));
    refused("another plan", &mut |x, _, _| Plan::record(&*x, |_, _| Ok(())).map(drop));
    refused("another thread", &mut |x, _, _| {
        std::thread::scope(|scope| scope.spawn(|| Ok(_ = x.transform(TransformOp::Exp))).join().unwrap())
    });
    let mut inner = Plan::record(&start, |_, _| Ok(())).unwrap();
    refused("another plan", &mut |_, _, _| inner.run(1));
    #[cfg(feature = "linalg")]
    refused("a step cannot", &mut |x, _, _| nd4rs::linalg::lu(&x.diag(0)?).map(drop));

    let (mut outside, mut kept) = (array([5f32, 6.0], device), Vec::new());
    refused("not in its state", &mut |x, _, _| outside.assign(&*x));
    refused("only borrowed", &mut |x, _, _| x.assign(outside.view_mut().view()));
    refused("outside its state", &mut |x, _, _| x.pairwise(PairwiseOp::Mul, 2.0).map(|twice| kept.push(twice)));
    assert_eq!((outside, kept.remove(0)), (array([5f32, 6.0], device), array([2f32, 4.0], device)));
    assert_eq!(start.0, array([1f32, 2.0], device));
    assert_fails(Plan::record(&start.1, |_, _| Ok(())), Recording, "no array");
    let moved = Plan::record(&(Some(start.0.clone()), None), |(a, b), _| Ok(_ = a.take().map(|x| b.insert(x))));
    assert_fails(moved, Recording, "another length");
    assert_fails(Plan::record(&start.0, |x, _| Ok(_ = x.put(&array([2], device), 1.0, 0))), ErrorKind::Index, "range");
}

/// A state whose visits allocate.
#[derive(Clone)]
struct Restless(NDArray<i32>);

// SAFETY: it owns its one array.
unsafe impl State for Restless {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        _ = NDArray::<u8>::zeros([1], self.0.device());
        self.0.visit(visitor);
    }
}

fn a_failure_between_steps_loses_nothing(device: &Device) {
    let mut plan = Plan::record(&Restless(NDArray::zeros([5000], device).unwrap()), |x, step| {
        x.0 -= -array([1], device) * step.schedule(|number| if number == 200 { panic!("in a schedule") } else { 1 })?;
        Ok(())
    })
    .unwrap();
    plan.run(200).unwrap();
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| plan.run(5))).is_err());
    assert_eq!(plan.state().0.min(..).item().unwrap(), 200);
}

fn a_run_that_cannot_start_changes_nothing(device: &Device) {
    let start = (array([1], device), Probe::new([1], 2, 3, device).unwrap());
    let mut plan = Plan::record(&start, |(x, probe), step| {
        *x += step.constant("by", 1)?;
        probe.record(&*x)
    })
    .unwrap();
    assert_fails(plan.run(8), ErrorKind::Index, "room for 3 samples");
    assert_fails(plan.set("bye", 1), ErrorKind::Argument, r#"only ["by"]"#);
    assert_fails(plan.set("by", 0.5), ErrorKind::DType, "0.5");
    assert_fails(plan.run_until(0, 5, |_| Ok(true)), ErrorKind::Argument, "every 0");
    plan.run(7).unwrap();
    assert_eq!(plan.state().1.samples(), array([[3], [5], [7]], device));
    plan.restart((array([1, 2], device), start.1));
    assert_fails(plan.run(1), Recording, "from i32 [1] to i32 [2]");
    plan.restart((start.0, Probe::new([1], 1, 3, device).unwrap()));
    assert_fails(plan.run(1), Recording, "another probe");
}

fn a_fault_spoils_the_state_until_that_is_replaced(device: &Device) {
    let (table, start) =
        (array([1f32, 2.0, 4.0], device), (array([0], device), array([0f32], device), array([0u8; 0], device)));
    let mut plan = Plan::record(&start, |(at, sum, _), _| {
        *sum += pick::map((&*at, &table))?;
        *at += 1;
        Ok(())
    })
    .unwrap();
    for _ in 0..2 {
        plan.restart(start.clone());
        plan.run(3).unwrap();
        assert_eq!(plan.state().1.item().unwrap(), 7.0);
        assert_fails(plan.run(200).and_then(|()| plan.state().1.item()), ErrorKind::Index, "out of range");
        assert_fails(plan.run(1).and_then(|()| plan.state().0.item()), ErrorKind::Index, "out of range");
    }
    let divide = |x: &mut NDArray<i32>, _: &mut Step| x.pairwise(PairwiseOp::Div, 0).map(|next| *x = next);
    assert_fails(Plan::record(&start.0, divide), ErrorKind::DivisionByZero, "zero");
}

fn a_panic_in_a_step_leaves_the_device_usable(device: &Device) {
    let x = array([1], device);
    let record = std::panic::AssertUnwindSafe(|| Plan::record(&x, |_, _| panic!("in the step")).map(drop));
    assert!(std::panic::catch_unwind(record).is_err());
    let checked = |n: i32| if n < 3 { n + 1 } else { panic!("in a host function") };
    let mut plan = Plan::record(&x, |x, step| step.host_map(x, checked).map(|next| *x = next)).unwrap();
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| plan.run(5))).is_err());
    assert_fails(plan.state().item(), Recording, "panicked");
    plan.restart(x);
    plan.run(2).unwrap();
    assert_eq!(plan.state().item().unwrap(), 3);
}

fn strict_mode_forbids_host_functions_on_a_gpu(device: &Device) {
    let device = &private(device);
    let step = |x: &mut NDArray<i32>, step: &mut Step| step.host_map(x, |n| n + 1).map(|next| *x = next);
    let mut plan = Plan::record(&array([1], device), step).unwrap();
    device.set_strict(true);
    let outcomes = [plan.run(1), Plan::record(plan.state(), step).map(drop)];
    for outcome in outcomes {
        if device.is_host() { outcome.unwrap() } else { assert_fails(outcome, ErrorKind::Device, "strict mode") }
    }
    assert_eq!(plan.state().item().unwrap(), 1 + i32::from(device.is_host()));
}

on_each_backend!(
    what_a_replay_cannot_repeat_is_refused,
    a_run_that_cannot_start_changes_nothing,
    a_failure_between_steps_loses_nothing,
    a_fault_spoils_the_state_until_that_is_replaced,
    a_panic_in_a_step_leaves_the_device_usable,
    strict_mode_forbids_host_functions_on_a_gpu,
);
