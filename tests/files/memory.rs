//! What is copied and what is not.

use nd4rs::cpu::CpuOptions;
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, io};

use crate::allocations::usage_of;
use crate::scratch::{Scratch, npy_of};
use crate::support::{assert_fails, counting, cpu, gpu};

/// What `work` gives, and the most bytes that it held on this thread at once.
pub fn peak_of<R>(work: impl FnOnce() -> R) -> (R, usize) {
    let (result, usage) = usage_of(work);
    (result, usage.peak)
}

#[test]
fn taking_over_a_vec_and_borrowing_a_slice_copy_nothing() {
    let (mut elements, device) = (vec![1.0f32; 1 << 20], cpu());
    let start = elements.as_ptr();
    let ((), peak) = peak_of(|| {
        let borrowed = View::from_slice(&elements, [1024, 1024], &device).unwrap();
        assert_eq!(borrowed.as_slice().unwrap().as_ptr(), start);
        ViewMut::from_slice(&mut elements, [1024, 1024], &device).unwrap().set([0, 1], 2.0).unwrap();
        let mut owned = NDArray::from_vec(elements, [1024, 1024], &device).unwrap();
        owned.set([0, 2], 3.0).unwrap();
        let back = owned.into_vec().unwrap();
        assert_eq!((back.as_ptr(), &back[..4]), (start, &[1.0, 2.0, 3.0, 1.0][..]));
    });
    assert!(peak < 1 << 18, "{peak}");
}

#[test]
fn a_vec_that_is_shared_or_viewed_otherwise_is_copied_out() {
    let whole = counting(&[2, 2], &cpu());
    assert_eq!(whole.clone().into_vec().unwrap(), [0, 1, 2, 3]);
    assert_eq!(whole.to_vec().unwrap(), [0, 1, 2, 3]);
    let alone = |view: fn(NDArray<i32>) -> NDArray<i32>| view(counting(&[2, 2], &cpu())).into_vec().unwrap();
    assert_eq!(alone(|x| x.t()), [0, 2, 1, 3]);
    assert_eq!(alone(|x| x.slice(s![1])), [2, 3]);
}

#[test]
fn raw_parts_are_checked_and_an_owner_lives_as_long_as_its_views() {
    let (elements, device) = (std::sync::Arc::new([0i32, 1, 2, 3]), cpu());
    let address = elements.as_ptr().expose_provenance() as u64;
    // SAFETY: the one call that succeeds stays within the elements, which outlive its view.
    let view = |address, strides: &[isize]| unsafe { View::<i32>::from_raw_parts(address, &[2], strides, &device) };
    assert_eq!(view(address + 12, &[-2]).unwrap().to_vec().unwrap(), [3, 1]);
    assert_fails(view(address + 1, &[1]), ErrorKind::Argument, "a multiple of 4");
    assert_fails(view(address, &[1, 1]), ErrorKind::Shape, "one for each axis");
    assert_fails(view(address, &[isize::MIN]), ErrorKind::Shape, "too many elements");

    let watcher = std::sync::Arc::downgrade(&elements);
    // SAFETY: the owner holds the elements, and the watcher never reaches them.
    let row = unsafe { NDArray::<i32>::from_owner(elements, address, &[2, 2], &device) }.unwrap().slice(s![1]);
    assert_eq!((watcher.strong_count(), row.address().unwrap()), (1, address + 8));
    drop(row);
    assert_eq!(watcher.strong_count(), 0);
}

const BYTES: usize = 32 << 20;

/// The most that saving a strided view and loading it again hold on the host.
fn peaks(device: &Device) -> Vec<(usize, usize)> {
    let x = counting(&[BYTES / 4 / 1024, 1024], device).flip(0).unwrap();
    // A GPU loads its kernel on first use.
    assert_eq!(x.slice(s![..2]).to_vec().unwrap().len(), 2048);
    let binary = crate::scratch::names().into_iter().filter(|name| !name.to_lowercase().ends_with("sv"));
    let measure = |name| {
        let file = Scratch::new(name);
        let saving = peak_of(|| io::save(&file, &x).unwrap()).1;
        let (back, loading) = peak_of(|| io::load::<i32>(&file, device).unwrap());
        assert!(back == x);
        (saving, loading)
    };
    binary.map(measure).collect()
}

#[test]
fn the_cpu_holds_no_second_copy() {
    for (saving, loading) in peaks(&CpuOptions { pool_bytes: 0, ..Default::default() }.open().unwrap()) {
        assert!(saving < BYTES / 3 && (BYTES..BYTES + (1 << 20)).contains(&loading), "{saving} {loading}");
    }
}

#[test]
fn a_gpu_streams_in_pieces() {
    let Some(device) = gpu() else { return };
    for (saving, loading) in peaks(&device) {
        assert!(saving < BYTES / 3 && loading < BYTES / 8, "{saving} {loading}");
    }
}

#[test]
fn a_false_promise_allocates_nothing() {
    let (file, device) = (Scratch::with("x.npy", npy_of("'<f4'", "(500000000,)", &[0; 8])), cpu());
    let (outcome, peak) = peak_of(|| io::load_dyn(&file, &device));
    assert_fails(outcome, ErrorKind::Format, "cut off");
    assert!(peak < 1 << 16, "{peak}");
}

#[test]
fn a_piece_that_is_not_given_back_whole_is_an_error() {
    let half =
        DynArray::from_bytes_at(DType::U8, &[2], Order::C, &cpu(), &|_, room| Ok(room[..1].write_copy_of_slice(&[1])));
    assert_fails(half, ErrorKind::Argument, "the whole piece");
}
