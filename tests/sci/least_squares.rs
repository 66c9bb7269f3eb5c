//! Levenberg-Marquardt, the covariance, and what all fits have in common.

use nd4rs::prelude::*;
use nd4rs::sci::fit::{Fit, Fits, Status};
use nd4rs::{Batch, ErrorKind};

use crate::assert_near;
use crate::support::{array, assert_fails, assert_same, cpu, on_each_backend};

on_each_backend!(
    results_depend_on_nothing_but_the_problem,
    a_line_has_its_closed_form,
    bounds_fixed_parameters_and_constraints,
    only_a_minimum_is_called_converged,
    awkward_models_are_solved,
    many_parameters_and_observations,
);

#[kernel]
fn decay(t: f32, p: [f32; 3]) -> f32 {
    p[0] * (-p[1] * t).exp() + p[2]
}

/// The times, the observations and the true parameters of some problems.
pub fn decays(count: usize, device: &Device) -> [NDArray<f32>; 3] {
    let mut rng = fastrand::Rng::with_seed(5);
    let truth: Vec<[f32; 3]> = (0..count).map(|_| [1.0 + 4.0 * rng.f32(), 0.3 + rng.f32(), rng.f32()]).collect();
    let observed = |at: &[usize]| decay(at[1] as f32 * 0.5, truth[at[0]]) + 0.002 * (rng.f32() - 0.5);
    let y = NDArray::from_fn([count, 13], device, observed).unwrap();
    [NDArray::linspace(0.0, 6.0, 13, device).unwrap(), y, array(truth, device)]
}

#[track_caller]
pub fn assert_same_fits<T: Real>(got: &Fits<T>, expected: &Fits<T>, rows: nd4rs::Slice) {
    assert_same(&got.parameters, &expected.parameters.slice([rows]), 0.0, "parameters");
    assert_same(&got.cost, &expected.cost.slice([rows]), 0.0, "cost");
    assert_same(&got.iterations, &expected.iterations.slice([rows]), 0.0, "iterations");
    assert_same(&got.status, &expected.status.slice([rows]), 0.0, "status");
}

fn results_depend_on_nothing_but_the_problem(device: &Device) {
    // Enough for several problems in each lane, with some to spare.
    let count = if device.is_host() { 1571 } else { 300_007 };
    let fit = |t: &NDArray<f32>, y: &NDArray<f32>| {
        Fit::model(decay::KERNEL, t, y).levenberg_marquardt([1.0, 1.0, 0.0]).unwrap()
    };
    let [t, y, truth] = decays(count, &cpu());
    let clean = fit(&t, &y);
    assert!(clean.converged().all(..).item().unwrap());
    assert_same(&clean.parameters, &truth, 1e-2, "the truth");

    let [t, mut y] = [t, y].map(|array| array.to_device(device).unwrap());
    assert_same_fits(&fit(&t, &y), &clean, s![..][0]);
    for rows in [s![..;-1], s![3..4], s![5..900;7], s![..0]] {
        assert_same_fits(&fit(&t, &y.slice(rows)), &clean, rows[0]);
    }
    assert_same_fits(&fit(&t.broadcast_to([count, 13]).unwrap(), &y), &clean, s![..][0]);
    let fits = Fit::model(decay::KERNEL, &t, &y).batch(Batch::on([&cpu(), device, device]).chunk(count / 7));
    assert_same_fits(&fits.levenberg_marquardt([1.0, 1.0, 0.0]).unwrap(), &clean, s![..][0]);

    y.set([0, 4], f32::NAN).unwrap();
    let spoilt = fit(&t, &y);
    assert_eq!(spoilt.statuses().unwrap()[..2], [Status::Invalid, Status::Converged]);
    assert_same(&spoilt.parameters.slice(s![1..]), &clean.parameters.slice(s![1..]), 0.0, "beside a NaN");
}

fn a_line_has_its_closed_form(device: &Device) {
    let (x, y) = (array([0.0, 1.0, 2.0, 3.0, 4.0], device), array([1.0, 2.0, 2.0, f64::NAN, 5.0], device));
    let weights = array([[1.0, 2.0, 1.0, 0.0, 4.0], [1.0, 1.0, 0.0, 0.0, 0.0], [1.0, -1.0, 1.0, 0.0, 1.0]], device);
    let fit = Fit::model_text("a + b*x", ["a", "b"], ["x"], &x, &y).weights(&weights);
    let fits = fit.levenberg_marquardt([0.0, 0.0]).unwrap();
    assert_eq!(fits.statuses().unwrap(), [Status::Converged, Status::Converged, Status::Invalid]);
    // Σw = 8, Σwx = 20, Σwx² = 70, Σwy = 27, Σwxy = 88, Σwy² = 113
    assert_near(&fits.parameters.to_vec().unwrap()[..4], &[0.8125, 1.025, 1.0, 1.0], 1e-6, "parameters");
    assert_near(&fits.cost.to_vec().unwrap()[..2], &[0.8625, 0.0], 1e-12, "cost");
    let (inverse, unknown) = ([70.0, -20.0, -20.0, 8.0].map(|entry| entry / 160.0), [f64::NAN; 4]);
    let covariance = fit.covariance(&fits.parameters).unwrap();
    assert_eq!(covariance.shape(), [3, 2, 2]);
    assert_near(
        &covariance.to_vec().unwrap(),
        [inverse.map(|entry| entry * 0.8625 / 2.0), unknown, unknown].as_flattened(),
        1e-10,
        "scaled",
    );
    let fit = fit.absolute_weights();
    assert_near(&fit.covariance(&fits.parameters).unwrap().to_vec().unwrap()[..4], &inverse, 1e-14, "absolute");
    assert_near(
        &fit.fixed([0]).covariance([1.0, 1.0]).unwrap().to_vec().unwrap()[..4],
        &[0.0, 0.0, 0.0, 1.0 / 70.0],
        1e-14,
        "fixed",
    );

    let redundant = Fit::model_text("(a + b)*x", ["a", "b"], ["x"], &x, &x);
    let fits = redundant.levenberg_marquardt([3.0, 4.0]).unwrap();
    assert_near(&[fits.parameters.sum(..).item().unwrap()], &[1.0], 1e-8, "redundant");
    assert_near(&redundant.covariance(&fits.parameters).unwrap().to_vec().unwrap(), &unknown, 0.0, "singular");
}

#[kernel]
fn slow_or_small(p: [f32; 3]) -> [f32; 2] {
    [p[1] - 0.5, p[0] - 100.0]
}

fn bounds_fixed_parameters_and_constraints(device: &Device) {
    // The nearest point to (3, 2), as two observations.
    let (x, y) = (array([[1.0, 0.0], [0.0, 1.0]], device), array([3.0, 2.0], device));
    let fit = || Fit::model_text("a*u + b*v", ["a", "b"], ["u", "v"], &x, &y);
    let (low, high) = (
        array([[0.0, 0.0], [4.0, 0.0], [1.0, 1.0], [2.0, 0.0]], device),
        array([[1.0, 9.0], [9.0, 1.5], [1.0, 1.0], [1.0, 1.0]], device),
    );
    let fits = fit().bounds(&low, &high).levenberg_marquardt([0.5, -7.0]).unwrap();
    assert_eq!(fits.statuses().unwrap(), [Status::Converged, Status::Converged, Status::Converged, Status::Invalid]);
    assert_near(&fits.parameters.to_vec().unwrap()[..6], &[1.0, 2.0, 4.0, 1.5, 1.0, 1.0], 1e-5, "bounds");
    assert_eq!(fits.parameters.slice(s![..3, 0]).to_vec().unwrap(), [1.0, 4.0, 1.0]);
    let check = |fits: nd4rs::Result<Fits<f64>>, expected: [f64; 2]| {
        assert_eq!(fits.as_ref().unwrap().statuses().unwrap(), [Status::Converged], "{expected:?}");
        assert_near(&fits.unwrap().parameters.to_vec().unwrap(), &expected, 1e-5, "the nearest point");
    };
    check(fit().fixed([1]).levenberg_marquardt([0.0, 7.0]), [3.0, 7.0]);
    check(fit().constraints(["a^2 + b^2 - 13/4"], 1e6).levenberg_marquardt([0.0, 0.0]), [1.5, 1.0]);
    check(fit().constraints(["a + b - 3", "a - 100", "a - b"], 1e6).levenberg_marquardt([9.0, 0.0]), [1.5, 1.5]);
    check(fit().constraints(["a + b - 3"], 1e6).nelder_mead([1.0, 1.0]), [2.0, 1.0]);

    let [t, y, truth] = decays(40, device);
    let fits = Fit::model(decay::KERNEL, &t, &y)
        .constraints(slow_or_small::KERNEL, 1e5)
        .levenberg_marquardt([1.0, 1.0, 0.0])
        .unwrap();
    assert!(fits.converged().all(..).item().unwrap());
    assert_same(&fits.parameters.slice(s![.., 1]), &truth.slice(s![.., 1]).minimum(0.5), 2e-3, "constrained rates");
}

fn only_a_minimum_is_called_converged(device: &Device) {
    let (x, y) = (array([1.0, 2.0, 3.0], device), array([2.0, 1.0, 0.7], device));
    let status = |text: &str, start: [f64; 2], limit: u32| {
        let fit = Fit::model_text(text, ["a", "b"], ["x"], &x, &y).max_iterations(limit);
        let fits = fit.levenberg_marquardt(start).unwrap();
        assert!(fits.iterations.item().unwrap() <= limit);
        fits.statuses().unwrap()[0]
    };
    assert_eq!(status("a*exp(-b*x)", [1.0, 1.0], 100), Status::Converged);
    assert_eq!(status("a*exp(-b*x)", [1.0, 1.0], 3), Status::Exhausted);
    assert_eq!(status("a*exp(-b*x)", [1.0, 900.0], 500), Status::Stalled);
    assert_eq!(status("a*exp(-b*x)", [1.0, -900.0], 500), Status::Invalid);
    assert_eq!(status("a*exp(-b*x)", [f64::NAN, 1.0], 500), Status::Invalid);
    assert_eq!(status("a > 1 ? nan : a*exp(-b*x)", [0.5, 0.5], 500), Status::Stalled);
    assert_eq!(status("sqrt(a) + b*x", [0.0, 0.5], 500), Status::Stalled);
}

fn awkward_models_are_solved(device: &Device) {
    let times = [0.0, 0.5, 1.0, 2.0, 4.0, 8.0];
    let fit = |text: &str, x: [f64; 6], model: fn(f64) -> f64| {
        Fit::model_text(text, ["a", "b", "c"], ["x"], &array(x, device), &array(x.map(model), device))
    };
    let check = |fits: nd4rs::Result<Fits<f64>>, expected: [f64; 3]| {
        assert_eq!(fits.as_ref().unwrap().statuses().unwrap(), [Status::Converged], "{expected:?}");
        assert_near(&fits.unwrap().parameters.to_vec().unwrap(), &expected, 1e-6, "an awkward model");
    };
    // At x = 0 these pass through infinity.
    check(
        fit("a/(1 + (b/x)^c)", times, |x| 3.0 / (1.0 + (1.5 / x).powi(2))).levenberg_marquardt([2.0, 1.0, 1.0]),
        [3.0, 1.5, 2.0],
    );
    check(
        fit("a*exp(-b/x) + c", times, |x| 3.0 * (-2.0 / x).exp()).levenberg_marquardt([2.0, 1.0, 1.0]),
        [3.0, 2.0, 0.0],
    );
    // A start that is far above the answer, and a NaN without weight.
    let (line, padded) = ("a*x + b + c*x*x", [0.0, 0.5, 1.0, 2.0, 4.0, f64::NAN]);
    let weighted = fit(line, padded, |x| 2.0 * x + 1.0).weights(&array([1.0, 1.0, 1.0, 1.0, 1.0, 0.0], device));
    check(weighted.levenberg_marquardt([1e12; 3]), [2.0, 1.0, 0.0]);

    // The normal equations cannot tell a from b.
    let fits = fit(line, times.map(|x| x + 1e13), |x| 2.0 * (x - 1e13)).fixed([2]).levenberg_marquardt([1.0, 1.0, 0.0]);
    assert_ne!(fits.unwrap().statuses().unwrap(), [Status::Converged]);
    // A bound may take another parameter's effect, but excuses none that never had any.
    let peak = || fit("a*exp(-(x - b)^2) + c", times, |_| -0.5).bounds([0.0, -1e3, 0.0], [1e3; 3]);
    assert_eq!(peak().levenberg_marquardt([1.0, 2.0, 1.0]).unwrap().statuses().unwrap(), [Status::Converged]);
    assert_eq!(peak().levenberg_marquardt([1.0, 100.0, 1.0]).unwrap().statuses().unwrap(), [Status::Stalled]);
}

/// A cosine series.
#[kernel]
fn series(x: f64, p: &[f64; 32]) -> f64 {
    let mut sum = 0.0;
    for at in 0..32 {
        sum += p[at] * (x * at as f64).cos();
    }
    sum.exp()
}

fn many_parameters_and_observations(device: &Device) {
    let truth: [[f64; 32]; 2] = [1.0, -0.5].map(|sign| std::array::from_fn(|at| sign / (2 + at) as f64));
    let x = NDArray::linspace(0.0, std::f64::consts::PI, 10_000, device).unwrap();
    let y =
        NDArray::from_fn([2, 10_000], device, |at| series(at[1] as f64 * std::f64::consts::PI / 9999.0, &truth[at[0]]))
            .unwrap();
    // Without full optimisation it is slow to build and to run.
    #[cfg(not(debug_assertions))]
    {
        let fits = Fit::model(series::KERNEL, &x, &y).levenberg_marquardt([0.0; 32]).unwrap();
        assert_eq!(fits.statuses().unwrap(), [Status::Converged; 2]);
        assert_near(&fits.parameters.to_vec().unwrap(), truth.as_flattened(), 1e-8, "a kernel function");
    }
    let line = Fit::model_text("a + b*x", ["a", "b"], ["x"], &x, &(&x * 2.0 - 1.0)).levenberg_marquardt([1.0, 1.0]);
    assert_near(&line.unwrap().parameters.to_vec().unwrap(), &[-1.0, 2.0], 1e-7, "a long line");

    let names: Vec<String> = (0..32).map(|at| format!("p{at}")).collect();
    let text = format!("exp({})", (0..32).map(|at| format!("p{at}*cos(x*{at})")).collect::<Vec<_>>().join(" + "));
    let fit = Fit::model_text(text.as_str(), names, ["x"], &x.slice(s![..;100]), &y.slice(s![.., ..;100]));
    assert_near(
        &fit.levenberg_marquardt([0.0; 32]).unwrap().parameters.to_vec().unwrap(),
        truth.as_flattened(),
        1e-8,
        "a text",
    );
}

#[test]
fn mistakes_are_named() {
    let [x, y] = [array([1.0, 2.0, 3.0], &cpu()), array([[2.0, 1.0, 0.7]; 4], &cpu())];
    let (text, start) = (|text: &str| Fit::model_text(text, ["a", "b"], ["x"], &x, &y), [1.0, 1.0]);
    let fit = || text("a + b*x");
    assert_fails(fit().levenberg_marquardt([1.0]), ErrorKind::Shape, "the start is [1]: give [2]");
    assert_fails(
        fit().levenberg_marquardt(&array([start; 3], &cpu())),
        ErrorKind::Shape,
        "4 problems in y, but 3 in the start",
    );
    assert_fails(fit().weights(&x.slice(s![1..])).levenberg_marquardt(start), ErrorKind::Shape, "the weights is [2]");
    assert_fails(fit().bounds([0.0, 2.0], start).levenberg_marquardt(start), ErrorKind::Argument, "bounds 2 and 1");
    assert_fails(fit().fixed([2]).levenberg_marquardt(start), ErrorKind::Index, "there are 2");
    assert_fails(
        fit().cost_tolerance(f64::NAN).levenberg_marquardt(start),
        ErrorKind::Argument,
        "cost tolerance is NaN",
    );
    assert_fails(fit().max_iterations(0).levenberg_marquardt(start), ErrorKind::Argument, "at least one");
    assert_fails(
        fit().constraints(["x"], 1.0).levenberg_marquardt(start),
        ErrorKind::Argument,
        "a constraint: column 1",
    );
    assert_fails(text("a + c").levenberg_marquardt(start), ErrorKind::Argument, "column 5");
    let names = (0..33).map(|at| format!("p{at}"));
    assert_fails(Fit::model_text("x", names, ["x"], &x, &y).levenberg_marquardt(start), ErrorKind::Argument, "1 to 32");
    let none = x.slice(s![..0]);
    assert_fails(
        Fit::model_text("a", ["a"], ["x"], &none, &none).levenberg_marquardt([1.0]),
        ErrorKind::Shape,
        "no observations",
    );
}
