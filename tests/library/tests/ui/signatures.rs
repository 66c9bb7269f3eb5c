use nd4rs::kernel;

#[kernel]
const fn constant() {}

#[kernel]
fn lifetime<'a>(row: &'a [f32]) {}

#[kernel]
fn returns_a_reference(row: &[f32]) -> &f32 {
    &row[0]
}

#[kernel]
fn pointer(x: *const f32) {}

#[kernel]
fn bare_tensor(x: &Tensor) {}

#[kernel]
fn configured(#[cfg(false)] x: f32) {}

#[kernel]
fn surplus(objective: impl Fn(f32) -> f32) -> f32 {
    objective(1.0, 2.0)
}

#[kernel]
struct Unnamed(f32);

#[kernel]
enum Choice {}

fn main() {}
