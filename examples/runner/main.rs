//! Runs array programs for an outside checker or benchmark: one JSON request a line in, one JSON answer a line out.
//!
//! A request has a `device`, `steps`, the path of the `output`, and `seconds` to spend on timing. Step i defines
//! value i from the values in its `in`. Files hold raw little-endian elements in C order. `steps.rs` has the ops.
//! With `fused` they go through lazy arrays.

mod science;
mod steps;

use std::io::BufRead;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use nd4rs::prelude::*;
use nd4rs::{Literal, with_dtype};
use serde_json::{Value, json};

use crate::steps::{Fields, LazyArray, Operation, Result};

enum Step {
    Input(DynArray),
    Eager(Operation<DynArray>, Vec<usize>),
    Lazy(Operation<LazyArray>, Vec<usize>),
}

/// What one evaluation has made of each step.
struct Values {
    arrays: Vec<Option<DynArray>>,
    lazy: Vec<Option<LazyArray>>,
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

impl Values {
    fn new(steps: &[Step]) -> Self {
        Self { arrays: vec![None; steps.len()], lazy: vec![None; steps.len()] }
    }

    fn array<'a>(&'a self, steps: &'a [Step], at: usize) -> &'a DynArray {
        if let Step::Input(array) = &steps[at] {
            array
        } else {
            self.arrays[at].as_ref().expect("a step uses only earlier ones")
        }
    }

    /// Computes a value if it is lazy.
    fn force(&mut self, steps: &[Step], at: usize) -> nd4rs::Result<()> {
        if let (Step::Lazy(..), None, Some(lazy)) = (&steps[at], &self.arrays[at], &self.lazy[at]) {
            self.arrays[at] = Some(lazy.eval()?);
        }
        Ok(())
    }

    /// Leaves the last value among the arrays.
    fn evaluate(&mut self, steps: &[Step]) -> nd4rs::Result<()> {
        for (at, step) in steps.iter().enumerate() {
            match step {
                Step::Input(_) => {}
                Step::Eager(operation, operands) => {
                    operands.iter().try_for_each(|&operand| self.force(steps, operand))?;
                    self.arrays[at] = Some(operation(&|operand| self.array(steps, operands[operand]))?);
                }
                Step::Lazy(operation, operands) => {
                    for &operand in operands {
                        if self.lazy[operand].is_none() {
                            self.lazy[operand] = Some(self.array(steps, operand).lazy());
                        }
                    }
                    self.lazy[at] = Some(operation(&|operand| {
                        self.lazy[operands[operand]].as_ref().expect("it has just been made")
                    })?);
                }
            }
        }
        self.force(steps, steps.len() - 1)
    }

    fn clear(&mut self) {
        self.arrays.fill(None);
        self.lazy.fill(None);
    }
}

/// The median time of an evaluation over five batches, which together take about `budget` seconds.
fn time(steps: &[Step], device: &Device, budget: f64) -> Result<f64> {
    let mut values = Values::new(steps);
    let mut batch = |evaluations: usize| -> Result<f64> {
        let start = Instant::now();
        for _ in 0..evaluations {
            values.evaluate(steps)?;
            values.clear();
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
    let device = nd4rs::device(request.text("device")?)?;
    let parse = |step: &Value| {
        let step = Fields(step);
        if step.text("op")? == "input" {
            return read_input(step, &device).map(Step::Input);
        }
        Ok(match if request.flag("fused") { steps::lazy(step)? } else { None } {
            Some(operation) => Step::Lazy(operation, step.lengths("in")?),
            None => Step::Eager(steps::eager(step, &device)?, step.lengths("in")?),
        })
    };
    let steps = request.list("steps")?.iter().map(parse).collect::<Result<Vec<Step>>>()?;
    let (last, mut values) = (steps.len().checked_sub(1).ok_or("there are no steps")?, Values::new(&steps));
    values.evaluate(&steps)?;
    let result = values.array(&steps, last).clone();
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
