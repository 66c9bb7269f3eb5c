use nd4rs::kernel;

#[kernel]
fn writes_a_shared_slice(at: usize, shared: &[f32]) {
    shared[at] = 1.0;
}

#[kernel]
fn updates_a_shared_tensor(at: usize, shared: &Tensor<f32, 2>) {
    shared[[at, 0]] += 1.0;
}

#[kernel]
fn reads_an_atomic(at: usize, counts: &AtomicSum<u32>) -> u32 {
    counts[at]
}

#[kernel]
fn assigns_an_atomic(at: usize, counts: &AtomicSum<u32>) {
    counts[at] += 1;
}

#[kernel]
fn owns_an_atomic(counts: &mut AtomicSum<u32>) {}

#[kernel]
fn atomic_on_a_slice(at: usize, counts: &[u32]) {
    counts.atomic_add(at, 1);
}

#[kernel]
fn hides_the_order(at: usize, sums: &AtomicSum<f32>) {
    sums.atomic_add(at, 1.0);
}

fn main() {}
