#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| text.parse().into_iter().for_each(nd_fuzz::check_program));
