//! The profiler, and the check for NaN.

use nd4rs::plan::{Plan, Probe};
use nd4rs::prelude::*;
use nd4rs::{Activity, ErrorKind, Total, tag};

use crate::private;
use crate::support::{array, assert_fails, on_each_backend};

fn launches(totals: Vec<Total>) -> Vec<(String, usize, usize)> {
    let own = totals.into_iter().filter(|total| total.activity == Activity::Launch);
    let mut rows = Vec::from_iter(own.map(|total| (total.name, total.calls, total.bytes)));
    rows.sort();
    rows
}

fn a_profile_has_calls_bytes_and_times(device: &Device) {
    let device = &private(device);
    let x = NDArray::<f32>::ones([1 << 18], device).unwrap();
    let profiler = device.profiler().unwrap();
    assert_fails(device.profiler(), ErrorKind::Argument, "already");
    let y = x.exp();
    {
        let (_outer, _inner) = (tag("a \"b\"\n"), tag("c\\"));
        let sum = (&x + &y + 1.0).sum(..);
        assert!(sum.to_vec().unwrap()[0] > 1e6);
    }
    let profile = profiler.finish().unwrap();
    _ = x.exp();

    const MB: usize = 1 << 20;
    assert_eq!(
        launches(profile.by_op()),
        [("add".into(), 2, 5 * MB), ("exp".into(), 1, 2 * MB), ("sum".into(), 1, MB + 4)]
    );
    assert_eq!(launches(profile.by_tag()), [(String::new(), 1, 2 * MB), ("a \"b\"\n/c\\".into(), 3, 6 * MB + 4)]);
    let of = |activity| Vec::from_iter(profile.events.iter().filter(move |event| event.activity == activity));
    assert_eq!(Vec::from_iter(of(Activity::Transfer).iter().map(|event| (event.name, event.bytes))), [("download", 4)]);
    assert_eq!(of(Activity::Compilation).is_empty(), device.is_host());
    let timed = of(Activity::Launch);
    assert!(timed.iter().all(|event| !event.time.is_zero()) && timed.is_sorted_by_key(|event| event.start));
    assert!((3 * MB..4 * MB).contains(&profile.peak_memory));
    assert!(profile.to_string().lines().any(|line| line.starts_with("download (transfer)")), "{profile}");

    let trace: serde_json::Value = serde_json::from_str(&profile.chrome_trace()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let sum = events.iter().find(|event| event["name"] == "sum" && event["cat"] == "launch").unwrap();
    assert_eq!((events.len(), &sum["args"]["tag"]), (1 + profile.events.len(), &"a \"b\"\n/c\\".into()));
    assert!(device.profiler().unwrap().finish().unwrap().events.is_empty());
}

fn a_plan_is_profiled_by_its_tags(device: &Device) {
    let device = &private(device);
    let start = (array([1f32, 2.0], device), Probe::new([], 100, 20, device).unwrap());
    let mut plan = Plan::record(&start, |(x, probe), _| {
        *x += 1.0;
        let _tag = tag("mean");
        probe.record(x.mean(..))
    })
    .unwrap();
    plan.run(50).unwrap();
    let profiler = device.profiler().unwrap();
    plan.run(1500).unwrap();
    let calls =
        Vec::from_iter(launches(profiler.finish().unwrap().by_tag()).into_iter().map(|(tag, calls, _)| (tag, calls)));
    assert_eq!(calls, [(String::new(), 1500), ("mean".into(), 30)]);
    plan.run(50).unwrap();
    assert_eq!(plan.state().1.samples().slice(s![-2..]), array([1501.5f32, 1601.5], device));
}

fn the_check_names_the_first_op_with_a_flaw(device: &Device) {
    let device = &private(device);
    let (x, flawed) = (array([1f32, -1.0], device), array([f32::NAN, f32::INFINITY], device));
    let expression = ((x.lazy() * 2.0).sqrt() + 1.0).sum(..);
    let mut plan = Plan::record(&x, |x, _| {
        let _tag = tag("growth");
        x.pairwise(PairwiseOp::Mul, 1e10).map(|next| *x = next)
    })
    .unwrap();
    assert!(expression.eval().unwrap().item().unwrap().is_nan());

    device.set_finite_check(true);
    assert_fails(expression.eval(), ErrorKind::NotFinite, "sqrt has made a NaN");
    assert_fails(x.pairwise(PairwiseOp::Div, 0.0), ErrorKind::NotFinite, "div has made an infinity");
    assert_fails((&x * 1e9).cast_to(DType::F16), ErrorKind::NotFinite, "cast has made an infinity");
    assert_fails(flawed.slice(s![1..]).transform(TransformOp::Sin), ErrorKind::NotFinite, "sin has made a NaN");
    assert_fails(plan.run(9), ErrorKind::NotFinite, r#"step 3: mul has made an infinity under the tag "growth""#);
    // What only passes one on is not to blame.
    assert!((&flawed + &x).take(&array([1, 0], device), 0).unwrap().sum(..).item().unwrap().is_nan());
    assert_eq!(x.greater(0.0).select(&x, f32::NEG_INFINITY).unwrap().max(..).item().unwrap(), 1.0);
    assert_eq!((&x + f32::INFINITY).get(0).unwrap(), f32::INFINITY);

    device.set_finite_check(false);
    assert!(x.sqrt().get(1).unwrap().is_nan());
}

on_each_backend!(
    a_profile_has_calls_bytes_and_times,
    a_plan_is_profiled_by_its_tags,
    the_check_names_the_first_op_with_a_flaw
);
