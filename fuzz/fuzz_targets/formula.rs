#![no_main]

use nd4rs::{DType, FormulaText};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(names) = FormulaText::new(text).free_names() else { return };
    let formula = FormulaText::new(text).inputs(&names);
    let programs = [formula.program(DType::F16), formula.gradient(DType::F64, names.iter().take(2))];
    programs.into_iter().flatten().for_each(nd_fuzz::check_program);
});
