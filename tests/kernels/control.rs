//! Branches, loops and jumps, against the same text as ordinary Rust.

use nd4rs::prelude::*;

use crate::compare::{also_in_rust, assert_equivalent, drawn, wild};
use crate::support::on_each_backend;

const SPECIAL: i32 = 7;
const PRIMES: [i32; 5] = [2, 3, 5, 7, 11];

also_in_rust! {
    #[allow(clippy::needless_late_init)]
    pub fn branches(a: i32, b: i32) -> (i32, i32, bool, bool, i32) {
        let deferred;
        if a < -3 {
            deferred = 1;
        } else if a < 4 {
            deferred = a * b;
        } else {
            deferred = if b > 0 { a / b } else { -a };
        }
        let mut counted = 0;
        let is_prime = (a >= 0) && (a as usize) < PRIMES.len() && PRIMES[a as usize] > b;
        let divides = b == 0 || {
            counted += 1;
            a % b == 0
        };
        if a == b {
            return (0, 0, true, false, -1);
        }
        let shadowed = a;
        let shadowed = { shadowed + if divides { 2 } else { counted } };
        (deferred, counted, is_prime, divides, shadowed)
    }

    pub fn ranges(low: u8, high: u8, step: u8) -> (u32, u32, u32, u32, i32, u32) {
        let (mut up, mut top, mut down, mut both, mut signed, mut far) = (0u32, 0, 0u32, 0u32, 0i32, 0);
        for at in low..high {
            up = up.wrapping_mul(3).wrapping_add(at as u32);
        }
        for at in high..=u8::MAX {
            top += u32::from(at);
        }
        for at in (0..=low).rev().step_by(step as usize) {
            down = down.wrapping_mul(3).wrapping_add(at as u32);
        }
        for at in (low..=high).step_by(step as usize).rev().step_by(2) {
            both = both.wrapping_mul(3).wrapping_add(at as u32);
        }
        for at in (i8::MIN..=low as i8).step_by(step as usize + 100) {
            signed = signed * 3 + at as i32;
        }
        for _ in u64::MAX - step as u64..=u64::MAX {
            far += 1;
        }
        (up, top, down, both, signed, far)
    }

    pub fn jumps(a: i32, b: i32) -> (i32, i32, i32) {
        let (mut total, mut n) = (0, a.abs() + 1);
        'rows: for row in 0..a.abs() {
            let mut column = 0;
            while column < 6 {
                column += 1;
                if (row + column) % 3 == 0 {
                    continue;
                }
                if column == b {
                    continue 'rows;
                }
                if row * column > 20 + b {
                    break 'rows;
                }
                if row == 5 && b == -2 {
                    return (total, row, column);
                }
                total += row * column;
            }
            total += 100;
        }
        let mut steps = 0;
        let collatz = loop {
            if n == 1 {
                break steps;
            }
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        };
        let class = 'class: {
            if a < 0 {
                break 'class -1;
            }
            total += 1;
            for divisor in 2..a {
                if a % divisor == 0 {
                    break 'class divisor;
                }
            }
            0
        };
        (total, collatz, class)
    }

    pub fn matches(a: i32, b: i32) -> (i32, u8, i32) {
        let first = match a {
            0 => 10,
            -1 | 1 => 20,
            SPECIAL => 30,
            n @ -5..=-3 => n * 2,
            n @ (2 | 4) if b != 0 && n / b > 0 => n + b,
            5..7 => return (0, 0, 0),
            8.. => 40,
            other => other - b,
        };
        let second = match b as u8 {
            0..=127 => 1,
            128..=254 => 2,
            u8::MAX => 3,
        };
        let mut third = 0;
        for round in 0..5 {
            match round + b {
                0 => continue,
                3 => break,
                _ if a > 0 => third += round,
                _ => {}
            }
            third += 10;
        }
        (first, second, third)
    }

    /// The loop would never end, and the rest would fault, for the items that skip it.
    pub fn guarded(a: i32, b: i32) -> i32 {
        let mut n = a;
        if a > 0 && b > 0 {
            while n != 0 {
                n -= 1;
            }
            return a / b + PRIMES[(b - 1) as usize % 5];
        }
        if a >= -4 && b < 0 && a < 1 { PRIMES[(a + 4) as usize] % b } else { n }
    }

    /// A loop whose length depends on the data, over four widths of lane.
    pub fn orbit(mut seed: u8, rate: f32, limit: i64) -> (u8, f64, i64) {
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
}

fn small(seed: u64) -> Vec<i32> {
    drawn(seed, |rng| rng.i32(-9..10))
}

fn branches_and_matches_are_rusts(device: &Device) {
    for seed in [0, 2, 4] {
        let (a, b) = (small(seed), small(seed + 1));
        assert_equivalent!(device, branches(a, b), rust::branches);
        assert_equivalent!(device, matches(a, b), rust::matches);
    }
}

fn loops_and_jumps_are_rusts(device: &Device) {
    let (low, high, step) = (wild::<u8>(1), wild::<u8>(2), drawn(3, |rng| rng.u8(1..9)));
    assert_equivalent!(device, ranges(low, high, step), rust::ranges);
    for seed in [0, 2, 4] {
        let (a, b) = (small(seed), small(seed + 1));
        assert_equivalent!(device, jumps(a, b), rust::jumps);
    }
}

fn inactive_lanes_neither_fault_nor_loop(device: &Device) {
    let (a, b) = (small(6), small(7));
    assert_equivalent!(device, guarded(a, b), rust::guarded);
}

fn a_masked_loop_mixes_four_types(device: &Device) {
    let (seed, rate, limit) = (wild::<u8>(1), drawn(2, |rng| 2.5 + 1.5 * rng.f32()), drawn(3, |rng| rng.i64(-1..60)));
    assert_equivalent!(device, orbit(seed, rate, limit), rust::orbit);
}

on_each_backend!(
    branches_and_matches_are_rusts,
    loops_and_jumps_are_rusts,
    inactive_lanes_neither_fault_nor_loop,
    a_masked_loop_mixes_four_types,
);
