//! Conversions to and from the `ndarray` crate.

use fastrand::Rng;
use nd4rs::ErrorKind;
use nd4rs::prelude::*;
use ndarray::{Array, Array2, ShapeBuilder};

use crate::support::{Data, Layout, array, assert_fails, counting, cpu, gpu, on_each_backend};

fn theirs() -> Array2<i32> {
    Array::from_iter(0..12).into_shape_with_order((3, 4)).unwrap()
}

fn every_layout_goes_there_and_back(device: &Device) {
    let rng = &mut Rng::with_seed(2);
    for layout in Layout::ALL {
        for shape in [&[][..], &[5], &[3, 0], &[2, 1, 4], &[3, 2, 4]] {
            let sample = layout.sample(rng, DType::I32, shape, Data::Wild);
            let [host, x] = [&cpu(), device].map(|device| sample.on(device).typed::<i32>().unwrap());
            let view = host.as_ndarray().unwrap();
            assert!(view.shape() == shape && view.iter().copied().eq(x.iter().unwrap()), "{layout:?}");
            assert_eq!(x.to_ndarray().unwrap(), view);
            assert_eq!(NDArray::from_ndarray(view.to_owned(), device).unwrap(), x);
            assert_eq!(View::from_ndarray_view(view, device).unwrap(), x);
        }
    }
}

on_each_backend!(every_layout_goes_there_and_back);

#[test]
fn the_cpu_shares_memory_both_ways() {
    let stepped = theirs().slice_move(ndarray::s![1..;-1, ..;2]);
    let first = stepped.as_ptr();
    assert_eq!(View::from_ndarray_view(stepped.view(), &cpu()).unwrap().as_ndarray().unwrap().as_ptr(), first);
    let mut ours = NDArray::from_ndarray(stepped, &cpu()).unwrap();
    ours += 1;
    assert!(ours == array([[9, 11], [5, 7]], &cpu()) && ours.as_ndarray().unwrap().as_ptr() == first);

    for is_fortran in [false, true] {
        let original = Array::from_shape_vec((2, 3).set_f(is_fortran), (0..6).collect()).unwrap();
        let (first, copy) = (original.as_ptr(), original.clone().into_dyn());
        let back = NDArray::<i32>::from_ndarray(original, &cpu()).unwrap().into_ndarray().unwrap();
        assert!(back.as_ptr() == first && back == copy);
    }
}

#[test]
fn writes_reach_exactly_the_viewed_elements() {
    let mut matrix = theirs();
    let mut view = ViewMut::from_ndarray_view(matrix.slice_mut(ndarray::s![..;-2, 1]), &cpu()).unwrap();
    view.assign(array([-1, -2], &cpu())).unwrap();
    assert_eq!(matrix, ndarray::array![[0, -2, 2, 3], [4, 5, 6, 7], [8, -1, 10, 11]]);

    let mut borrowed = View::from_ndarray_view(matrix.view(), &cpu()).unwrap();
    borrowed += 1;
    assert_eq!((borrowed.get([0, 0]).unwrap(), matrix[[0, 0]]), (1, 0));

    let mut ours = counting(&[2, 2], &cpu());
    let before = ours.clone();
    ours.slice_mut(s![..;-1, 1]).into_ndarray().unwrap()[[0]] = 9;
    assert_eq!((ours.to_vec().unwrap(), before.to_vec().unwrap()), (vec![0, 1, 2, 9], vec![0, 1, 2, 3]));
}

#[test]
fn too_many_axes_are_refused() {
    assert_fails(NDArray::from_ndarray(Array::<u8, _>::zeros(vec![1; 33]), &cpu()), ErrorKind::Shape, "at most 32");
}

#[test]
fn a_gpu_shares_no_memory() {
    let Some(device) = gpu() else { return };
    assert_fails(counting(&[2], &device).as_ndarray(), ErrorKind::Device, "to_ndarray");
    assert_fails(ViewMut::from_ndarray_view(theirs().view_mut(), &device), ErrorKind::Device, "cannot write");
}
