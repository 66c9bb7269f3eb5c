use nd4rs::kernel;

#[kernel]
fn if_let(n: i32) -> i32 {
    if let 1 = n { 2 } else { 3 }
}

#[kernel]
fn let_else(n: i32) {
    let 1 = n else { return };
}

#[kernel]
fn array(pair: [f32; 2]) -> f32 {
    let [a, b] = pair;
    a + b
}

#[kernel]
fn tuple(a: i32, b: i32) -> i32 {
    match (a, b) {
        (0, 0) => 1,
        _ => 2,
    }
}

#[kernel]
fn inner_name(a: i32, n: i32) -> i32 {
    match a {
        n @ 1 | n @ 2 => n,
        _ => 0,
    }
}

#[kernel]
fn variable(a: i32, N: i32) -> i32 {
    match a {
        N => 1,
        _ => 0,
    }
}

#[kernel]
fn configured_arm(a: i32) -> i32 {
    match a {
        #[cfg(false)]
        1 => 1,
        _ => 0,
    }
}

fn main() {}
