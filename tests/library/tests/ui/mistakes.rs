use nd4rs::kernel;

fn ordinary(x: f32) -> f32 {
    x
}

#[kernel]
fn calls_plain_rust(x: f32) -> f32 {
    ordinary(x)
}

#[kernel]
fn mixes_types(x: f32, y: f64) -> f32 {
    x + y
}

#[kernel]
fn returns_another_type(x: f32) -> f64 {
    x
}

#[kernel]
fn unknown_method(x: f32) -> f32 {
    x.gamma()
}

#[kernel]
fn indexes_with_a_signed(row: &[f32], at: i32) -> f32 {
    row[at]
}

#[kernel]
fn misses_a_case(n: u8) -> u8 {
    match n {
        0 => 1,
        2.. => 0,
    }
}

#[kernel]
fn assigns_an_immutable(x: f32) -> f32 {
    let y = x;
    y = 1.0;
    y
}

#[kernel]
fn lends_a_shared_slice(shared: &[f32]) {
    clear(shared);
}

#[kernel]
fn clear(row: &mut [f32]) {
    row[0] = 0.0;
}

fn main() {}
