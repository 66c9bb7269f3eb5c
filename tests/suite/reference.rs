//! A backend as a third party would write it: the public trait, plain loops, and an evaluator of the IR.
//!
//! Its memory is not the host's, every access is checked, and it reports faults late, as a GPU does.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use nd4rs::backend::{
    Address, Backend, DrawLaunch, MapLaunch, Operand, Outcome, PendingFaults, ReduceLaunch, locate, steps,
};
use nd4rs::ir::Program;
use nd4rs::{DType, Device, Faults, Literal, Precision, Result};

use crate::evaluate::evaluate;

pub fn device() -> Device {
    Device::new(Reference::default())
}

#[derive(Default)]
struct Reference(Mutex<Memory>);

#[derive(Default)]
struct Memory {
    buffers: BTreeMap<Address, Vec<u8>>,
    allocations: u64,
}

impl Memory {
    fn bytes(&mut self, address: Address, len: usize) -> &mut [u8] {
        let (start, buffer) = self.buffers.range_mut(..=address).next_back().unwrap();
        &mut buffer[(address - start) as usize..][..len]
    }

    fn element(&mut self, operand: &Operand, offset: isize) -> &mut [u8] {
        let size = operand.dtype.size();
        self.bytes(operand.address.wrapping_add_signed(offset as i64 * size as i64), size)
    }

    fn read(&mut self, operands: &[Operand], offsets: &[isize]) -> Vec<Literal> {
        let read = |(operand, &offset): (&Operand, &isize)| {
            let stored =
                || self.element(operand, offset).iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            Literal::from_bits(operand.dtype, operand.constant.unwrap_or_else(stored)).cast(operand.dtype.compute())
        };
        operands.iter().zip(offsets).map(read).collect()
    }

    fn write(&mut self, operand: &Operand, offset: isize, value: Literal) {
        let bytes = value.cast(operand.dtype).bits().to_le_bytes();
        self.element(operand, offset).copy_from_slice(&bytes[..operand.dtype.size()]);
    }
}

struct Late(Faults);

impl PendingFaults for Late {
    fn poll(&self) -> Option<Faults> {
        None
    }

    fn wait(&self) -> Result<Faults> {
        Ok(self.0)
    }
}

// SAFETY: it writes every element of each output, and touches no memory but its own vectors and a download's target.
unsafe impl Backend for Reference {
    fn name(&self) -> String {
        "reference".into()
    }

    fn matmul_multiple(&self, _: DType, _: Precision, shortest_side: usize) -> usize {
        if shortest_side > 2 { 4 } else { 1 }
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        let mut memory = self.0.lock().unwrap();
        memory.allocations += 1;
        let address = memory.allocations << 32;
        memory.buffers.insert(address, vec![0xa5; bytes]);
        Ok(address)
    }

    unsafe fn release(&self, address: Address, bytes: usize) {
        assert_eq!(self.0.lock().unwrap().buffers.remove(&address).unwrap().len(), bytes);
    }

    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        self.0.lock().unwrap().bytes(to, from.len()).copy_from_slice(from);
        Ok(())
    }

    unsafe fn download(&self, to: *mut u8, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller provides the room.
        unsafe { to.copy_from_nonoverlapping(self.0.lock().unwrap().bytes(from, bytes).as_ptr(), bytes) };
        Ok(())
    }

    unsafe fn map(&self, launch: &MapLaunch) -> Result<Outcome> {
        let (mut memory, program, mut faults) = (self.0.lock().unwrap(), launch.kernel.trace(), Faults::NONE);
        let outputs = launch.kernel.outputs().count();
        for step in 0..steps(&launch.axes) {
            let mut offsets = vec![0; launch.operands.len()];
            locate(&launch.axes, step, &mut offsets);
            let inputs = memory.read(&launch.operands[outputs..], &offsets[outputs..]);
            let (results, raised) = evaluate(&program, &inputs, &mut []);
            faults |= raised;
            for (at, value) in results.into_iter().enumerate() {
                memory.write(&launch.operands[at], offsets[at], value);
            }
        }
        Ok(if launch.kernel.can_fault() {
            Outcome::Pending(Arc::new(Late(faults)))
        } else {
            Outcome::Known(Faults::NONE)
        })
    }

    unsafe fn draw(&self, launch: &DrawLaunch) -> Result<Outcome> {
        let (mut memory, programs, mut faults) = (self.0.lock().unwrap(), launch.kernel.trace(), Faults::NONE);
        let place = |index: usize| [launch.key.seed, launch.key.draw, index as u64].map(Literal::from);
        let share = launch.kernel.share();
        for index in 0..launch.len {
            let raw = evaluate(&programs.group, &place(index / share), &mut []).0[index % share];
            let parameters = memory.read(&launch.operands[1..], &[index as isize; 2]);
            let inputs = [&place(index)[..], &[raw], &parameters].concat();
            let (results, raised) = evaluate(&programs.element, &inputs, &mut []);
            faults |= raised;
            memory.write(&launch.operands[0], index as isize, results[0]);
        }
        Ok(Outcome::Pending(Arc::new(Late(faults))))
    }

    unsafe fn reduce(&self, launch: &ReduceLaunch) -> Result<()> {
        let (mut memory, fold, count) = (self.0.lock().unwrap(), launch.kernel.trace(), steps(&launch.reduced));
        let run = |program: &Program, inputs: &[&[Literal]]| evaluate(program, &inputs.concat(), &mut []).0;
        for result in 0..steps(&launch.kept) {
            let mut start = vec![0; launch.operands.len()];
            locate(&launch.kept, result, &mut start);
            let (place, mut state) = (std::mem::take(&mut start[0]), run(&fold.identity, &[]));
            for item in 0..count {
                let mut offsets = start.clone();
                locate(&launch.reduced, item, &mut offsets);
                let inputs = memory.read(&launch.operands[1..], &offsets[1..]);
                state = run(&fold.step, &[&state, &inputs, &[(offsets[0] as i64).into()]]);
            }
            let value = run(&fold.finish, &[&state, &[(count as f64).into(), launch.parameter.into()]])[0];
            memory.write(&launch.operands[0], place, value);
        }
        Ok(())
    }
}
