use nd4rs::kernel;

#[kernel]
fn closure(x: f32) -> f32 {
    let double = |x| x + x;
    double(x)
}

#[kernel]
fn prints(x: f32) {
    println!("{x}");
}

#[kernel]
fn text() {
    let _ = "text";
}

#[kernel]
fn iterates(row: &[f32]) -> f32 {
    row.iter().sum()
}

#[kernel]
fn for_each(row: &[f32]) {
    for _ in row {}
}

#[kernel]
fn slices(row: &[f32]) -> usize {
    row[1..].len()
}

#[kernel]
fn borrows(x: f32) -> f32 {
    let y = &x;
    *y
}

#[kernel]
fn part(x: f32) -> usize {
    let matrix = [[x; 2]; 2];
    matrix[0].len()
}

#[kernel]
fn unchecked(row: &[f32]) -> f32 {
    unsafe { *row.get_unchecked(0) }
}

#[kernel]
fn tries(x: f32) -> f32 {
    x?
}

#[kernel]
fn recursive(n: u32) -> u32 {
    if n == 0 { 1 } else { n * recursive(n - 1) }
}

#[kernel]
fn nested() {
    fn inner() {}
}

#[kernel]
fn stray() {
    break;
}

#[kernel]
fn configured_element(x: f32) -> usize {
    [#[cfg(false)] x, x].len()
}

fn main() {}
