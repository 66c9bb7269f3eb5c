//! Arrays in `serde`, with one text format and one binary one.

use fastrand::Rng;
use nd4rs::prelude::*;

use crate::support::{Data, Layout, array, assert_same, cpu, on_each_backend};

fn every_dtype_and_layout_comes_back(device: &Device) {
    let rng = &mut Rng::with_seed(4);
    for dtype in DType::ALL {
        for shape in [&[][..], &[0, 3], &[20, 7]] {
            let x = Layout::any(rng).sample(rng, dtype, shape, Data::Wild).on(device);
            let copies: [DynArray; 3] = device.deserializing(|| {
                [
                    serde_json::from_str(&serde_json::to_string(&x).unwrap()).unwrap(),
                    serde_json::from_value(serde_json::to_value(&x).unwrap()).unwrap(),
                    postcard::from_bytes(&postcard::to_allocvec(&x).unwrap()).unwrap(),
                ]
            });
            for copy in copies {
                assert_same(&copy, &x, 0.0, "serde");
                assert_eq!(copy.device(), device);
            }
        }
    }
}

on_each_backend!(every_dtype_and_layout_comes_back);

#[test]
fn the_forms_are_stable() {
    let x = array([[0.5f32, f32::NAN, f32::NEG_INFINITY]], &cpu());
    assert_eq!(serde_json::to_string(&x).unwrap(), r#"{"dtype":"f32","shape":[1,3],"data":[0.5,"NaN","-inf"]}"#);
    assert_eq!(postcard::to_allocvec(&array([258u16], &cpu())).unwrap(), b"\x03u16\x01\x01\x02\x02\x01");
}

#[test]
fn bad_input_names_its_cause() {
    let parse = |dtype: &str, shape: &str, data: &str| {
        serde_json::from_str::<NDArray<u8>>(&format!(r#"{{"dtype":"{dtype}","shape":{shape},"data":{data}}}"#))
    };
    for (dtype, shape, data, words) in [
        ("i8", "[1]", "[1]", "holds i8, not u8"),
        ("c64", "[1]", "[1]", "no dtype is named"),
        ("u8", "[1000000000000]", "[1]", "needs 1000000000000 elements, not 1"),
        ("u8", &*format!("{:?}", [1; 33]), "[1]", "at most 32"),
        ("u8", "[1]", "[256]", "256 is not a value of u8"),
        ("u8", "[1]", "[0.5]", "0.5 is not a value of u8"),
        ("u8", "[1]", "[[1]]", "expected a number"),
    ] {
        let error = cpu().deserializing(|| parse(dtype, shape, data)).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert!(parse("u8", "[1]", "[1]").unwrap_err().to_string().contains("device.deserializing"));
    assert!(cpu().deserializing(|| postcard::from_bytes::<DynArray>(b"\x03u16\x01\x09\x02\x02\x01")).is_err());
}
