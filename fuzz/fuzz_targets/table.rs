#![no_main]

use nd_fuzz::{cpu, file};
use nd4rs::io::TableReader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = file(bytes, ".csv");
    drop(TableReader::new().load::<f32>(&file, &cpu()));
    drop(TableReader::new().columns([1, 0]).load::<i16>(&file, &cpu()));
    drop(TableReader::new().columns(["b"]).delimiter(b';').skip_lines(1).load::<u64>(&file, &cpu()));
});
