//! Runs array programs for an outside checker or benchmark: one JSON request a line in, one JSON answer a line out.
//!
//! A request has a `device`, `steps`, the path of the `output`, and `seconds` to spend on timing. Step i defines
//! value i from the values in its `in`. Files hold raw little-endian elements in C order. `steps.rs` has the ops.

mod steps;

use std::io::BufRead;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use nd4rs::prelude::*;
use nd4rs::{Literal, with_dtype};
use serde_json::{Value, json};

use crate::steps::{Fields, Operation, Result};

enum Step {
    Input(DynArray),
    Op(Operation, Vec<usize>),
}

fn read_input(step: Fields<'_>, device: &Device) -> Result<DynArray> {
    let (dtype, bytes): (DType, _) = (step.text("dtype")?.parse()?, std::fs::read(step.text("file")?)?);
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    with_dtype!(dtype, T => {
        let elements = bytes.chunks_exact(size_of::<T>()).map(|bytes| Literal::from_bits(dtype, word(bytes)).get::<T>());
        Ok(NDArray::from_vec(elements.collect(), step.lengths("shape")?, device)?.erase())
    })
}

fn write_output(path: &str, array: DynArray) -> Result<()> {
    let mut bytes = Vec::new();
    with_dtype!(array.dtype(), T => for element in array.typed::<T>()?.iter()? {
        bytes.extend_from_slice(&Literal::from(element).bits().to_le_bytes()[..size_of::<T>()]);
    });
    Ok(std::fs::write(path, bytes)?)
}

/// Leaves the result of each op in `values`.
fn evaluate(steps: &[Step], values: &mut [Option<DynArray>]) -> nd4rs::Result<()> {
    for (at, step) in steps.iter().enumerate() {
        if let Step::Op(operation, operands) = step {
            values[at] = Some(operation(&|operand| value(steps, values, operands[operand]))?);
        }
    }
    Ok(())
}

fn value<'a>(steps: &'a [Step], values: &'a [Option<DynArray>], at: usize) -> &'a DynArray {
    match &steps[at] {
        Step::Input(array) => array,
        Step::Op(..) => values[at].as_ref().expect("a step uses only earlier ones"),
    }
}

/// The median time of an evaluation over five batches, which together take about `budget` seconds.
fn time(steps: &[Step], device: &Device, budget: f64) -> Result<f64> {
    let mut values = vec![None; steps.len()];
    let mut batch = |evaluations: usize| -> Result<f64> {
        let start = Instant::now();
        for _ in 0..evaluations {
            evaluate(steps, &mut values)?;
            values.fill(None);
        }
        device.synchronize()?;
        Ok(start.elapsed().as_secs_f64() / evaluations as f64)
    };
    batch(1)?;
    let evaluations = ((budget / 5.0 / batch(2)?).ceil() as usize).clamp(1, 5000);
    let mut times = (0..5).map(|_| batch(evaluations)).collect::<Result<Vec<f64>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}

fn answer(line: &str) -> Result<Value> {
    let request: Value = serde_json::from_str(line)?;
    let request = Fields(&request);
    if request.flag("fused") {
        return Err("fused evaluation is not available".into());
    }
    let device = nd4rs::device(request.text("device")?)?;
    let parse = |step| match Fields(step).text("op")? {
        "input" => read_input(Fields(step), &device).map(Step::Input),
        _ => Ok(Step::Op(steps::parse(Fields(step), &device)?, Fields(step).lengths("in")?)),
    };
    let steps = request.list("steps")?.iter().map(parse).collect::<Result<Vec<Step>>>()?;
    let mut values = vec![None; steps.len()];
    evaluate(&steps, &mut values)?;
    let result = value(&steps, &values, steps.len().checked_sub(1).ok_or("there are no steps")?).clone();
    let mut answer = json!({"dtype": result.dtype().name(), "shape": result.shape()});
    drop(values);
    write_output(request.text("output")?, result)?;
    if let Some(budget) = request.0["seconds"].as_f64().filter(|&seconds| seconds > 0.0) {
        answer["seconds"] = time(&steps, &device, budget)?.into();
    }
    Ok(answer)
}

fn main() -> std::io::Result<()> {
    for line in std::io::stdin().lock().lines() {
        let line = line?;
        // Slicing reports bad arguments by a panic.
        let outcome = catch_unwind(AssertUnwindSafe(|| answer(&line)));
        let outcome =
            outcome.unwrap_or_else(|panic| Err(panic.downcast_ref::<String>().map_or("a panic", |text| text).into()));
        println!("{}", outcome.unwrap_or_else(|error| json!({"error": error.to_string()})));
    }
    Ok(())
}
