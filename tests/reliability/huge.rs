//! Arrays whose positions do not fit 31 or 32 bits.

use nd4rs::prelude::*;

use crate::support::{array, cpu, gpu};

fn check(device: &Device, len: usize) {
    let last = len as i64 - 1;
    let mut x = NDArray::<u8>::zeros([len], device).unwrap();
    x.fill(1);
    x.set(-2, 9).unwrap();
    assert_eq!(x.sum(..).item().unwrap(), len as u64 + 8);
    assert_eq!(x.imax(..).item().unwrap(), last - 1);
    assert_eq!(x.take(&array([0, last - 1, last, -2], device), 0).unwrap().to_vec().unwrap(), [1, 9, 1, 9]);

    let wide = x.cast::<f32>();
    assert_eq!((wide.sum(..).item().unwrap(), wide.imax(..).item().unwrap()), ((len + 8) as f32, last - 1));
    drop(wide);

    let table = x.insert_axis(0).unwrap() + array([[0], [2]], device);
    assert_eq!(table.sum(1).to_vec().unwrap(), [len as u64 + 8, 3 * len as u64 + 8]);
    assert_eq!(table.imax(..).item().unwrap(), len as i64 + last - 1);
    drop(table);

    // As many indices, all in range of a short table.
    let taken = NDArray::arange(10u8, 20, 1, device).unwrap().take(&x, 0).unwrap();
    assert_eq!((taken.sum(..).item().unwrap(), taken.get(-2).unwrap()), (11 * len as u64 + 8, 19));
    drop(taken);

    let sums = x.cumsum(0).unwrap();
    assert_eq!(sums.slice(s![-3..]).to_vec().unwrap(), [len as u64 - 2, len as u64 + 7, len as u64 + 8]);
    let steps = sums.slice(s![1..]).lazy() - sums.slice(s![..-1]);
    assert!(steps.equal(x.slice(s![1..]).lazy().cast::<u64>()).all(..).eval().unwrap().item().unwrap());
}

fn check_both_sizes(device: &Device) {
    [(1 << 31) + 5, (1 << 32) + 5].into_iter().for_each(|len| check(device, len));
}

#[test]
#[ignore = "it needs 64 GB"]
fn on_the_cpu() {
    check_both_sizes(&cpu());
}

#[test]
#[ignore = "it needs a GPU with 64 GB"]
fn on_cuda() {
    gpu().iter().for_each(check_both_sizes);
}

#[test]
fn the_check_itself_holds_at_a_small_size() {
    check(&cpu(), 100_005);
}
