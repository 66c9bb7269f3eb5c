//! Calls of other programs.

use std::mem::replace;

use super::Builder;
use crate::ir::{Function, Instr, Memory, Program, Var};
use crate::{DType, Result};

/// A program that a [`Builder`] has [imported](Builder::import), and can [call](Builder::call).
#[derive(Clone, Debug)]
pub struct Subroutine {
    position: usize,
    input_dtypes: Vec<DType>,
    output_dtypes: Vec<DType>,
}

/// Subroutines.
impl Builder {
    /// Takes in another program, to be called any number of times. A function that is already here is not repeated.
    pub fn import(&self, program: &Program) -> Subroutine {
        let position = match program.validate() {
            Ok(()) => program.import(|function| self.position_of(function)),
            Err(error) => {
                self.refuse(error.kind(), error.during("an imported program").to_string());
                0
            }
        };
        let (input_dtypes, output_dtypes) = (program.input_dtypes.clone(), program.output_dtypes.clone());
        Subroutine { position, input_dtypes, output_dtypes }
    }

    /// The results of a subroutine. Its inputs and results of f16 or bf16 are rounded, as they are in arrays.
    pub fn call(
        &self,
        subroutine: &Subroutine,
        arguments: impl IntoIterator<Item = Var>,
        memories: impl IntoIterator<Item = Memory>,
    ) -> Vec<Var> {
        let Subroutine { position, input_dtypes, output_dtypes } = subroutine;
        let mut arguments: Vec<Var> = arguments.into_iter().collect();
        let round = |vars: &mut [Var], dtypes: &[DType]| {
            vars.iter_mut().zip(dtypes).for_each(|(var, &dtype)| *var = self.rounded(*var, dtype));
        };
        round(&mut arguments, input_dtypes);
        let memories = memories.into_iter().collect();
        let mut results: Vec<Var> = output_dtypes.iter().map(|dtype| self.fresh(dtype.compute())).collect();
        self.push(Instr::Call { results: results.clone(), subroutine: *position, arguments, memories });
        round(&mut results, output_dtypes);
        results
    }

    /// Builds a subroutine of one result in place. `body` declares its inputs, and uses no variable from outside.
    pub(crate) fn subroutine(&self, body: impl FnOnce() -> Result<Var>) -> Result<Subroutine> {
        let swap = |(function, input_dtypes)| {
            let mut draft = self.0.borrow_mut();
            (replace(&mut draft.function, function), replace(&mut draft.input_dtypes, input_dtypes))
        };
        let outer = swap(Default::default());
        let result = body();
        let ((function, input_dtypes), result) = (swap(outer), result?);
        let position = self.position_of(Function { results: vec![result], ..function });
        Ok(Subroutine { position, input_dtypes, output_dtypes: vec![result.dtype] })
    }

    fn position_of(&self, function: Function) -> usize {
        let subroutines = &mut self.0.borrow_mut().subroutines;
        let next = subroutines.len();
        *subroutines.entry(function).or_insert(next)
    }
}
