//! Device memory that is shared with users of `cudarc`.

use std::sync::Arc;

use nd4rs::ErrorKind;
use nd4rs::cuda::interop::cudarc::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut, result};
use nd4rs::cuda::interop::{adopt, borrow, borrow_mut, lend, lend_mut, stream};
use nd4rs::prelude::*;

use crate::support::{array, assert_fails, counting, cpu, gpu};

/// Enough that a launch is still running when the next call is made.
const LEN: usize = 20_000_000;

fn on_their_streams(test: impl Fn(&Device, &Arc<CudaStream>)) {
    let Some(device) = gpu() else { return };
    let context = CudaContext::new(0).unwrap();
    [context.default_stream(), context.new_stream().unwrap()].iter().for_each(|stream| test(&device, stream));
}

/// An array of `value`, behind a queue of launches.
fn late(value: i32, device: &Device) -> NDArray<i32> {
    (0..value).fold(NDArray::zeros([LEN], device).unwrap(), |x, _| x + 1)
}

#[test]
fn lent_memory_is_read_and_written_in_order() {
    on_their_streams(|device, theirs| {
        let mut slice = theirs.alloc_zeros::<i32>(LEN).unwrap();
        let mut x = late(50, device);
        // SAFETY: both sides have that many bytes.
        let copy = |to, from| unsafe { result::memcpy_dtod_async(to, from, 4 * LEN, theirs.cu_stream()) }.unwrap();
        lend(&x, theirs, |address| copy(slice.device_ptr_mut(theirs).0, address)).unwrap();
        x.fill(7);
        assert!(theirs.clone_dtoh(&slice).unwrap().iter().all(|&value| value == 50));

        let shared = x.clone();
        lend_mut(&mut x, theirs, |address| copy(address, slice.device_ptr(theirs).0)).unwrap();
        assert_eq!((x.min(..).item().unwrap(), shared.max(..).item().unwrap()), (50, 7));
    });
}

#[test]
fn their_slices_are_borrowed_and_taken_over_without_a_copy() {
    on_their_streams(|device, theirs| {
        let mut slice = theirs.clone_htod(&vec![2i32; LEN]).unwrap();
        let address = slice.device_ptr(theirs).0;
        let total = borrow(&slice, [2, LEN / 2], device, |x| (x.address().unwrap(), x.sum(..))).unwrap();
        assert_eq!((total.0, total.1.item().unwrap()), (address, 2 * LEN as i64));
        let part = borrow(&slice.slice(1..4), [3], device, |x| &x + 1).unwrap();
        assert_eq!(part, array([3, 3, 3], device));

        borrow_mut(&mut slice, [LEN], device, |mut x| x.assign(late(50, device))).unwrap().unwrap();
        assert!(theirs.clone_dtoh(&slice).unwrap().iter().all(|&value| value == 50));

        let mut x = adopt(slice, [LEN], device).unwrap();
        x += &late(30, device);
        assert_eq!(x.address().unwrap(), address);
        let lowest = x.min(..);
        drop(x);
        drop(theirs.alloc_zeros::<i32>(LEN).unwrap());
        assert_eq!(lowest.item().unwrap(), 80);
    });
}

#[test]
fn our_stream_needs_no_events() {
    let Some(device) = gpu() else { return };
    let mut x = late(20, &device);
    let address = x.slice_mut(s![1..]).address().unwrap();
    // SAFETY: these are the elements after the first, and the op above has bound the context.
    unsafe { result::memset_d8_async(address, 0, 4 * (LEN - 1), stream(&device).unwrap()) }.unwrap();
    assert_eq!(x.sum(..).item().unwrap(), 20);
}

#[test]
fn mismatches_and_faults_are_errors() {
    assert_fails(stream(&cpu()), ErrorKind::Device, "no CUDA memory");
    on_their_streams(|device, theirs| {
        let slice = theirs.alloc_zeros::<i32>(6).unwrap();
        assert_fails(borrow(&slice, [7], device, |_| ()), ErrorKind::Shape, "a slice of 6 elements");
        assert_fails(adopt(slice, [6], &cpu()), ErrorKind::Device, "no CUDA memory");
        let x = counting(&[4], device);
        let lent =
            x.pairwise(PairwiseOp::from_name("div").unwrap(), &x).and_then(|spoilt| lend(&spoilt, theirs, |_| ()));
        assert_fails(lent, ErrorKind::DivisionByZero, "division by zero");
    });
}
