//! Putting a unit's source together.

use nd_core::DType;
use nd_core::kernel::FoldPrograms;

use crate::NEAR_DIGITS;
use crate::emit::{Emitter, emit};

const PRELUDE: &str = include_str!("../templates/prelude.cuh");

/// A unit's source in the form that runs several of its launches at once. See `group.cuh`.
pub fn grouped(source: &str) -> String {
    let as_member = format!("{PRELUDE}#undef KERNEL\n#define KERNEL INLINE void member(const Args& args)\n");
    source.replacen(PRELUDE, &as_member, 1) + include_str!("../templates/group.cuh")
}

impl Emitter {
    /// Names each operand's dtype, and lists the outputs and inputs as `X(field, operand number, dtype)`.
    pub fn operands(&mut self, dtypes: &[DType], outputs: usize) {
        for (at, dtype) in dtypes.iter().enumerate() {
            emit!(self, "typedef {dtype}_t Operand{at};");
        }
        for (list, operands) in [("OUTPUT", 0..outputs), ("INPUT", outputs..dtypes.len())] {
            let entry = |(field, at): (usize, usize)| format!(" X(v{field}, {at}, Operand{at})");
            emit!(self, "#define EACH_{list}(X){}", operands.enumerate().map(entry).collect::<String>());
        }
    }

    /// Defines `In`, `State`, `Out`, `identity`, `step`, `step4`, `merge` and `finish`, each followed by `suffix`.
    pub fn fold(&mut self, fold: &FoldPrograms, suffix: &str) {
        let [item, state, result] = ["In", "State", "Out"].map(|name| format!("{name}{suffix}"));
        let states = &fold.identity.output_dtypes;
        self.structure(&result, fold.finish.output_dtypes.iter().copied());
        self.structure(&item, fold.step.input_dtypes[states.len()..fold.step.input_dtypes.len() - 1].iter().copied());
        self.structure(&state, states.iter().copied());
        self.program(&format!("identity{suffix}"), &fold.identity, &[], &state);
        self.program(&format!("step{suffix}"), &fold.step, &[&state, &item, "i64"], "void");
        self.program(
            &format!("step4{suffix}"),
            &fold.step4,
            &[&state, &item, &item, &item, &item, "i64", "i64"],
            "void",
        );
        self.program(&format!("merge{suffix}"), &fold.merge, &[&state, &state], "void");
        self.program(&format!("finish{suffix}"), &fold.finish, &[&state, "f64", "f64"], &result);
    }

    /// The constants, the prelude, the headers that the emitted code uses, that code, and what uses it in turn.
    pub fn assemble(self, constants: &[(&str, usize)], headers: &[&str], template: &str) -> String {
        let define = |(name, value): &(&str, usize)| format!("#define {name} {value}\n");
        let constants: String = constants.iter().chain(&[("NEAR_DIGITS", NEAR_DIGITS)]).map(define).collect();
        [&constants, PRELUDE, &headers.concat(), &self.finish(), template].concat()
    }
}
