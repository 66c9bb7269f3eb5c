//! Permutations, shuffles and choices.

use nd4rs::ErrorKind::{Argument, Axis, Shape};
use nd4rs::prelude::*;
use nd4rs::random::Generator;
use nd4rs::random::Replacement::{With, Without};

use crate::fit::{SAMPLES, assert_even, assert_frequencies, doubles, generator};
use crate::support::{array, assert_fails, assert_same, counting, cpu, on_each_backend};

fn sorted<T: Ord>(mut values: Vec<T>) -> Vec<T> {
    values.sort();
    values
}

fn entries_are_taken_whole(device: &Device) {
    let (mut rng, x) = (Generator::new(1, device), counting(&[5, 300], device));
    let order = rng.clone().permutation(300).unwrap().to_vec().unwrap();
    assert_eq!(sorted(order.clone()), (0..300).collect::<Vec<_>>());
    let expected = NDArray::from_fn([5, 300], device, |at| (300 * at[0]) as i32 + order[at[1]] as i32).unwrap();
    assert_same(&rng.clone().shuffle(&x, -1).unwrap(), &expected, 0.0, "columns");
    assert_same(&rng.clone().shuffle(&x.t(), 0).unwrap(), &expected.t(), 0.0, "rows");
    assert_same(&rng.choice(&x, 1, 7, Without).unwrap(), &expected.slice(s![.., ..7]), 0.0, "seven");
    assert_eq!(rng.choice(&x, 0, 9, With).unwrap().shape(), [9, 300]);
    assert_eq!(rng.choice(&x.slice(s![..0]), 0, 0, With).unwrap().shape(), [0, 300]);
    assert_eq!(rng.permutation(0).unwrap().shape(), [0]);
    assert_eq!(rng.state().draw, 4);
}

fn picks(device: &Device, len: usize, count: usize) -> Vec<Vec<i32>> {
    let (mut rng, x) = (Generator::new(42, device), counting(&[len], device));
    let weights = NDArray::from_fn([len], device, |at| (at[0] % 7) as f32 / 10.0).unwrap();
    let all = [
        rng.shuffle(&x, 0).map(|x| x.slice(s![..count])),
        rng.choice(&x, 0, count, With),
        rng.choice(&x, 0, count, Without),
        rng.weighted_choice(&x, 0, count, &weights, With),
        rng.weighted_choice(&x, 0, count, &weights, Without),
    ];
    all.into_iter().map(|picks| picks.unwrap().to_vec().unwrap()).collect()
}

fn picks_are_the_same_everywhere(device: &Device) {
    assert_eq!(picks(device, 50_000, 2000), picks(&cpu(), 50_000, 2000));
}

#[test]
fn all_orders_are_as_likely() {
    let mut rng = generator(2);
    let rank = |order: Vec<i64>| {
        (0..4).fold(0, |rank, at| rank * (4 - at) + order[at..].iter().filter(|&&x| x < order[at]).count()) as f64
    };
    let ranks: Vec<f64> = (0..6000).map(|_| rank(rng.permutation(4).unwrap().to_vec().unwrap())).collect();
    assert_even(&ranks, 24, "orders of four");
}

#[test]
fn picks_with_replacement_follow_the_weights() {
    let (mut rng, x) = (generator(3), counting(&[6], &cpu()));
    assert_even(&doubles(rng.choice(&x, 0, SAMPLES, With)), 6, "no weights");
    let chances = [0.0, 0.5, 0.001, 0.0, 0.499, 0.0];
    for scale in [1.0, 1e-310, f64::MAX] {
        let weights = array(chances, &cpu()) * scale;
        assert_frequencies(
            &doubles(rng.weighted_choice(&x, 0, SAMPLES, &weights, With)),
            chances.into_iter(),
            "weights",
        );
    }
}

#[test]
fn picks_without_replacement_follow_the_weights_that_are_left() {
    let (mut rng, x, chances) = (generator(4), counting(&[4], &cpu()), [0.1, 0.0, 0.6, 0.3]);
    let weights = array(chances, &cpu());
    let mut pair =
        || doubles(rng.weighted_choice(&x, 0, 2, &weights, Without)).iter().fold(0.0, |code, x| code * 4.0 + x);
    let chance = |(a, b): (usize, usize)| if a == b { 0.0 } else { chances[a] * chances[b] / (1.0 - chances[a]) };
    let pairs: Vec<f64> = (0..6000).map(|_| pair()).collect();
    assert_frequencies(&pairs, (0..16).map(|code| chance((code / 4, code % 4))), "pairs");
}

fn impossible_picks_are_refused(device: &Device) {
    let (mut rng, x) = (Generator::new(0, device), counting(&[3], device));
    assert_fails(rng.choice(&x, 0, 4, Without), Argument, "choice: there are 3 entries to pick 4 from");
    assert_fails(rng.choice(&x.slice(s![..0]), 0, 1, With), Argument, "no entries");
    assert_fails(rng.shuffle(&x, 1), Axis, "shuffle: ");
    assert_fails(rng.weighted_choice(&x, 0, 1, &array([1.0, 2.0], device), With), Shape, "each of 3 entries");
    for weights in [[1.0, -1.0, 1.0], [0.0; 3], [1.0, f32::NAN, 1.0], [1.0, f32::INFINITY, 1.0]] {
        assert_fails(rng.weighted_choice(&x, 0, 1, &array(weights, device), With), Argument, "the weights go from");
    }
    let weights = array([1.0, 0.0, 1.0], device);
    assert_fails(rng.weighted_choice(&x, 0, 3, &weights, Without), Argument, "2 weights above zero to pick 3");
    assert_eq!(rng.state().draw, 0);
}

on_each_backend!(entries_are_taken_whole, picks_are_the_same_everywhere, impossible_picks_are_refused);
