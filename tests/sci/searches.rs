//! Nelder-Mead, Powell and Subplex.

use nd4rs::ErrorKind;
use nd4rs::prelude::*;
use nd4rs::sci::fit::{Definition, Fit, Fits, PerParameter, Status};

use crate::assert_near;
use crate::least_squares::{assert_same_fits, decays};
use crate::support::{array, assert_fails, assert_same, cpu, on_each_backend};

on_each_backend!(
    standard_functions,
    only_a_minimum_is_called_converged,
    kernel_functions_have_the_same_bits_everywhere
);

const INF: f64 = f64::INFINITY;

fn each_method<K, D: Definition<f64>>(
    fit: &Fit<'_, f64, K, D>,
    start: PerParameter<'_, f64>,
) -> [(&'static str, Fits<f64>); 3] {
    let all = [
        ("nelder_mead", fit.nelder_mead(start.clone())),
        ("powell", fit.powell(start.clone())),
        ("subplex", fit.subplex(start)),
    ];
    all.map(|(name, fits)| (name, fits.unwrap()))
}

/// A function, its usual start, its minimum, and upper bounds that cut that off with the minimum under them.
struct Standard<'a> {
    text: &'a str,
    start: &'a [f64],
    minimum: &'a [f64],
    high: &'a [f64],
    bounded: &'a [f64],
}

/// The bounded minima that have no closed form are from Newton's method on the free parameters.
const STANDARDS: [Standard<'static>; 4] = [
    Standard {
        text: "100*(b - a*a)^2 + (1 - a)^2",
        start: &[-1.2, 1.0],
        minimum: &[1.0, 1.0],
        high: &[0.5, 2.0],
        bounded: &[0.5, 0.25],
    },
    Standard {
        text: "(1.5 - a + a*b)^2 + (2.25 - a + a*b^2)^2 + (2.625 - a + a*b^3)^2",
        start: &[1.0, 1.0],
        minimum: &[3.0, 0.5],
        high: &[2.0, INF],
        bounded: &[2.0, 0.170088],
    },
    Standard {
        text: "(a + 10*b)^2 + 5*(c - d)^2 + (b - 2*c)^4 + 10*(a - d)^4",
        start: &[3.0, -1.0, 0.0, 1.0],
        minimum: &[0.0; 4],
        high: &[INF, -0.5, INF, INF],
        bounded: &[1.490435, -0.5, 0.228668, 0.930581],
    },
    Standard {
        text: "100*(b - a*a)^2 + (1 - a)^2 + 90*(d - c*c)^2 + (1 - c)^2 + 10*(b + d - 2)^2 + 0.1*(b - d)^2",
        start: &[-3.0, -1.0, -3.0, -1.0],
        minimum: &[1.0; 4],
        high: &[-1.2, INF, -1.2, INF],
        bounded: &[-1.2, 1.367331, -1.2, 1.359275],
    },
];

fn standard_functions(device: &Device) {
    let nothing = NDArray::zeros([0], device).unwrap();
    for Standard { text, start, minimum, high, bounded } in STANDARDS {
        let count = start.len();
        let highs = NDArray::from_vec([&vec![INF; count], high].concat(), [2, count], device).unwrap();
        let fit = Fit::objective_text(text, ["a", "b", "c", "d"][..count].to_vec(), [""; 0], &nothing);
        for (method, fits) in each_method(&fit.bounds(&vec![-INF; count][..], &highs), start.into()) {
            let (label, found) = (format!("{method} on {text}"), fits.parameters.to_vec().unwrap());
            assert_eq!(fits.statuses().unwrap(), [Status::Converged; 2], "{label}: {found:?}");
            assert!(fits.cost.get(0).unwrap() < 1e-10, "{label}: {found:?}");
            // The singular function is flat to the fourth order.
            assert_near(&found[..count], minimum, if minimum[0] == 0.0 { 2e-3 } else { 1e-5 }, &label);
            assert_near(&found[count..], bounded, 1e-4, &label);
            assert!(found[count..].iter().zip(high).all(|(value, high)| value <= high), "{label}");
        }
    }
}

fn only_a_minimum_is_called_converged(device: &Device) {
    let text = "bowl = (a - 2)^2 + (b - 3)^2
        k == 0 ? bowl : k == 1 ? nan : k == 2 ? (a > 1.5 ? nan : bowl) : k == 3 ? -a - b*b : k == 4 ? max(-7, -a - b) : abs(a - 2) + abs(b - 3)";
    let kinds = NDArray::arange(0.0, 6.0, 1.0, device).unwrap().insert_axis(1).unwrap();
    let fit = || Fit::objective_text(text, ["a", "b"], ["k"], &kinds);
    for (method, fits) in each_method(&fit(), [1.0, 1.0].into()) {
        let mut statuses = fits.statuses().unwrap();
        assert_ne!(statuses.remove(3), Status::Converged, "{method} on an endless slope");
        use Status::{Converged, Invalid, Stalled};
        assert_eq!(statuses, [Converged, Invalid, Stalled, Stalled, Converged], "{method}");
    }
    for (method, fits) in each_method(&fit().max_iterations(5), [1.0, 1.0].into()) {
        assert_eq!((fits.statuses().unwrap()[0], fits.iterations.get(0).unwrap()), (Status::Exhausted, 5), "{method}");
    }
    for (method, fits) in each_method(&fit().fixed([0]), [1.25, 0.0].into()) {
        assert_eq!(
            (fits.statuses().unwrap()[0], fits.parameters.get([0, 0]).unwrap()),
            (Status::Converged, 1.25),
            "{method}"
        );
        assert_near(&[fits.parameters.get([0, 1]).unwrap()], &[3.0], 1e-5, method);
    }
    for (method, fits) in each_method(&fit().bounds([0.0, 4.0], [1e-3, 4.0]), [0.0, 0.0].into()) {
        assert_near(&fits.parameters.to_vec().unwrap()[..2], &[1e-3, 4.0], 1e-9, method);
    }
}

#[test]
fn each_takes_32_parameters() {
    let names: Vec<String> = (0..32).map(|at| format!("p{at}")).collect();
    let text: String = (1..32).map(|at| format!(" + sq(p{at} - {at}/8) + sq(p{at} - p{} - 1/8)", at - 1)).collect();
    let nothing = NDArray::zeros([0], &cpu()).unwrap();
    let fit = Fit::objective_text(format!("sq(v) = v*v; 1 + sq(p0){text}").as_str(), names, [""; 0], &nothing);
    for (method, fits) in each_method(&fit.step_tolerance(1e-4).cost_tolerance(1e-6), [1.0; 32].into()) {
        assert_eq!(fits.statuses().unwrap(), [Status::Converged], "{method}");
        assert_near(
            &fits.parameters.to_vec().unwrap(),
            &(0..32).map(|at| f64::from(at) / 8.0).collect::<Vec<_>>(),
            2e-3,
            method,
        );
    }
}

#[kernel]
fn robust(t: f32, y: f32, p: [f32; 3]) -> f32 {
    (y - p[0] * (-p[1] * t).exp() - p[2]).hypot(0.01)
}

/// Least at the mean of the data, whose first element counts it.
#[kernel]
fn scatter(p: [f32; 1], data: &[f32]) -> f32 {
    let mut sum = 0.0;
    for at in 0..data[0] as usize {
        sum += (data[at + 1] - p[0]).powi(2);
    }
    sum
}

fn kernel_functions_have_the_same_bits_everywhere(device: &Device) {
    let fit = |device: &Device, rows| {
        let [t, y, truth] = decays(1100, device);
        let fit = Fit::loss(robust::KERNEL, &t, &y.slice([rows])).bounds([0.0, 0.0, -1.0], [9.0, 2.0, 2.0]);
        (fit.subplex([2.0, 1.0, 0.5]).unwrap(), truth)
    };
    let (expected, truth) = fit(&cpu(), s![..][0]);
    assert!(expected.converged().all(..).item().unwrap());
    assert_same(&expected.parameters, &truth, 5e-2, "the truth");
    assert_same_fits(&fit(device, s![..;-3][0]).0, &expected, s![..;-3][0]);

    let mean = |data| {
        Fit::objective(scatter::KERNEL, &array(data, device)).powell([0.0]).and_then(|fits| fits.parameters.to_vec())
    };
    let means = mean([[3.0, 1.0, 2.0, 6.0], [2.0, 5.0, 7.0, f32::NAN]]).unwrap();
    assert!((means[0] - 3.0).abs() < 1e-3 && (means[1] - 6.0).abs() < 1e-3, "{means:?}");
    assert_fails(mean([[4.0; 4]; 2]), ErrorKind::Index, "out of range");
}

#[test]
fn a_loss_can_be_a_text() {
    // The maximum likelihood of a Poisson rate is the counts over the exposures.
    let (exposures, counts) = (array([1.0, 2.0, 5.0], &cpu()), array([3.0, 4.0, 17.0], &cpu()));
    let fit = Fit::loss_text("rate*t - n*log(rate*t)", ["rate"], ["t"], "n", &exposures, &counts);
    for (method, fits) in each_method(&fit.bounds([0.0], [INF]), [1.0].into()) {
        assert_near(&fits.parameters.to_vec().unwrap(), &[3.0], 1e-6, method);
    }
}
