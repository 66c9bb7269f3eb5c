use fastrand::Rng;
use nd4rs::ErrorKind;
use nd4rs::prelude::*;

use crate::check;
use crate::support::{Data, array, assert_fails, assert_same, on_each_backend, random};

macro_rules! against_plain_rust {
    ($T:ty, $device:expr) => {
        let rng = &mut Rng::with_seed(9);
        for [rows, depth, classes] in
            [[0, 3, 2], [5, 0, 3], [1, 1, 1], [300, 32, 256], [131, 5, 7], [70, 68, 130], [33, 37, 13]]
        {
            for data in [Data::Tame, Data::Tied] {
                let mut make =
                    |shape: &[usize]| random(rng, <$T as nd4rs::Element>::DTYPE, shape, data).typed::<$T>().unwrap();
                let arrays = [make(&[depth, rows]).t(), make(&[classes, depth]), make(&[classes])];
                let [x, weights, offsets] = arrays.each_ref().map(|array| array.to_vec().unwrap());
                let score = |row: usize, class: usize| {
                    (0..depth)
                        .fold(offsets[class], |sum, at| x[row * depth + at].mul_add(weights[class * depth + at], sum))
                };
                let best = |row| {
                    let scores = (0..classes)
                        .map(|class| (class as i64, score(row, class)))
                        .filter(|own| own.1 > <$T>::NEG_INFINITY);
                    scores.reduce(|best, own| if own.1 > best.1 { own } else { best }).unwrap_or((0, <$T>::NAN))
                };
                let (positions, scores): (Vec<i64>, Vec<$T>) = (0..rows).map(best).unzip();
                let [x, weights, offsets] = arrays.map(|array| array.to_device($device).unwrap());
                let got = x.best_match(&weights, &offsets).unwrap();
                assert_same(&got.0, &array(positions, $device), 0.0, "positions");
                assert_same(&got.1, &array(scores, $device), 0.0, "scores");
            }
        }
    };
}

fn the_highest_score_wins(device: &Device) {
    against_plain_rust!(f32, device);
    against_plain_rust!(f64, device);

    let (x, centres) = (array([[0f32, 0.0], [4.0, 1.0]], device), array([[5f32, 0.0], [1.0, 0.0]], device));
    check!(x.best_match(&centres, &array([-12.5f32, -0.5], device)).unwrap().0, [1i64, 0]);
    assert_fails(x.best_match(&centres, &array([0f32], device)), ErrorKind::Shape, "[n, d], [k, d] and [k]");
    assert_fails(x.best_match(&centres.slice(s![..0]), &array([0f32; 0], device)), ErrorKind::Shape, "k above 0");
}

on_each_backend!(the_highest_score_wins);
