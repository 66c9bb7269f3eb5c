#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| nd_fuzz::check_array(bytes, ".npy"));
