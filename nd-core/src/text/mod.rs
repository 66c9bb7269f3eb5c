//! Formulas as text: split into tokens, parsed to postfix steps, and lowered to a program.

mod lower;
mod number;
mod parse;
mod token;

use std::collections::HashSet;

use crate::dual::differentiate;
use crate::ir::{Program, Quoted};
use crate::{DType, Result, bail};
use parse::{Action, Script};

/// That of a million ops, which short functions that call each other twice soon pass.
const MOST_WORK: usize = 8 << 20;

/// A formula as text, such as `b1*(1-exp(-b2*x))`, with the names that it may use.
///
/// ```
/// use nd_core::{DType, FormulaText};
///
/// let fall = FormulaText::new("h = h0 - g*sq(t)/2; max(h, 0), h <= 0")
///     .inputs(["h0", "t"])
///     .constant("g", 9.81)
///     .function("sq", ["v"], "v*v");
/// assert_eq!(fall.program(DType::F32)?.output_dtypes, [DType::F32, DType::Bool]);
/// # Ok::<(), nd_core::Error>(())
/// ```
///
/// A text is any number of definitions, `name = value` or `name(parameters) = value`, and then its results with commas
/// between. A semicolon ends a definition, and so does a line break that is outside parentheses and does not follow an
/// operator. `#` starts a comment. A value is defined before its use, and a function anywhere. A function sees all
/// other names, and may not call itself, even by way of others.
///
/// | operators, loosest first | notes |
/// | --- | --- |
/// | `c ? a : b` | Also `if(c, a, b)` and `where(c, a, b)`. Both sides are computed. |
/// | `\|\|`, `or` | |
/// | `&&`, `and` | |
/// | `not` | |
/// | `==`, `!=`, `<`, `<=`, `>`, `>=` | They do not chain. |
/// | `+`, `-` | |
/// | `*`, `/`, `%` | The remainder has the sign of the dividend. |
/// | `-x`, `+x`, `!x` | |
/// | `**`, `^` | The op `pow`. It groups from the right, and `-x^2` is `-(x^2)`. |
///
/// A comparison gives a bool, which counts as 0 or 1 where a number is needed, as in the arguments of a function. A
/// number counts as true unless it is 0. The built-in constants are `pi`, `e`, `inf` and `nan`. The built-in functions
/// are the float ops of [`Opcode::all`](crate::ir::Opcode::all), some also as `ln`, `arcsin`, `arccos`, `arctan`,
/// `arctan2`, `arcsinh`, `arccosh`, `arctanh`, `fabs`, `fmod`, `power`, `maximum` and `minimum`. Your own names hide
/// the built-in ones. No name is kept in the program.
#[derive(Clone, Debug)]
pub struct FormulaText {
    text: String,
    inputs: Vec<String>,
    constants: Vec<(String, f64)>,
    functions: Vec<GivenFunction>,
}

/// A function that is given beside the text.
#[derive(Clone, Debug)]
struct GivenFunction {
    name: String,
    parameters: Vec<String>,
    body: String,
}

impl FormulaText {
    /// The most bytes in the text and the bodies of its functions. The limits of a [`Program`] apply too.
    pub const MAX_BYTES: usize = 2 << 20;
    /// The most parentheses, calls, signs, exponents and middles of `? :` that lie inside each other.
    pub const MAX_NESTING: usize = 256;

    /// A formula without inputs so far. Mistakes are reported by [`program`](Self::program).
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), inputs: Vec::new(), constants: Vec::new(), functions: Vec::new() }
    }

    /// Adds inputs, in the order in which the program takes them.
    #[must_use]
    pub fn inputs(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.inputs.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds a named constant, which is rounded once to the program's dtype.
    #[must_use]
    pub fn constant(mut self, name: impl Into<String>, value: f64) -> Self {
        self.constants.push((name.into(), value));
        self
    }

    /// Adds a function, as `name(parameters) = body` in the text would.
    #[must_use]
    pub fn function(
        mut self,
        name: impl Into<String>,
        parameters: impl IntoIterator<Item: Into<String>>,
        body: impl Into<String>,
    ) -> Self {
        let parameters = parameters.into_iter().map(Into::into).collect();
        self.functions.push(GivenFunction { name: name.into(), parameters, body: body.into() });
        self
    }

    /// The names that are or must be inputs, in order of first use: in the text, then in the added functions.
    ///
    /// # Errors
    /// [`ErrorKind::Argument`](crate::ErrorKind::Argument) if the text does not parse.
    pub fn free_names(&self) -> Result<Vec<String>> {
        let script = self.parse()?;
        let inputs: HashSet<&str> = self.inputs.iter().map(String::as_str).collect();
        let mut known: HashSet<&str> = lower::CONSTANTS.iter().map(|&(name, _)| name).collect();
        known.retain(|name| !inputs.contains(name));
        known.extend(self.constants.iter().map(|(name, _)| name.as_str()));
        known.extend(script.values.iter().map(|value| value.name.text));
        let definitions = script.values.iter().chain(&script.functions).map(|it| (&it.body, Some(&it.parameters)));
        let mut bodies: Vec<_> = definitions.chain(script.results.iter().map(|body| (body, None))).collect();
        // The sort is stable, so the added functions keep their order.
        bodies
            .sort_by_key(|(body, _)| if body.source.function.is_some() { usize::MAX } else { body.steps[0].token.at });
        let mut free = Vec::new();
        for (body, parameters) in bodies {
            for name in body.steps.iter().filter(|step| step.action == Action::Name).map(|step| step.token.text) {
                if !parameters.is_some_and(|own| own.contains_key(name)) && known.insert(name) {
                    free.push(name.to_owned());
                }
            }
        }
        Ok(free)
    }

    /// The program for inputs of a float dtype. Each step has the bits of the array op, so f16 and bf16 round each.
    ///
    /// # Errors
    /// [`ErrorKind::Argument`](crate::ErrorKind::Argument), with the column of the mistake, if the text does not parse,
    /// misuses a name or passes a limit. [`ErrorKind::DType`](crate::ErrorKind::DType) if `dtype` is not a float.
    pub fn program(&self, dtype: DType) -> Result<Program> {
        if !dtype.is_float() {
            bail!(DType, "formula text does not compute in {dtype}: use f16, bf16, f32 or f64");
        }
        let program = lower::lower(self, &self.parse()?, dtype)?;
        if crate::kernel::work(&program) > MOST_WORK {
            bail!(Argument, "the formula takes millions of steps for each element: let its functions make fewer calls");
        }
        Ok(program)
    }

    /// The program of the one result, and then of its derivative by each of these inputs.
    ///
    /// # Errors
    /// As for [`program`](Self::program), and if the dtype is neither f32 nor f64, if a name is not an input, if the
    /// result is not one number, or if its ops times the derivatives are over about 60,000.
    pub fn gradient(&self, dtype: DType, by: impl IntoIterator<Item: AsRef<str>>) -> Result<Program> {
        let program = self.program(dtype)?;
        let position = |name: &str| match self.inputs.iter().position(|input| input == name) {
            Some(position) => Ok(position),
            None => bail!(Argument, "there is no derivative by {}, which is not an input", Quoted(name)),
        };
        let by = by.into_iter().map(|name| position(name.as_ref())).collect::<Result<Vec<_>>>()?;
        if program.output_dtypes != [dtype] {
            bail!(Argument, "the formula's results are {:?}: give it one, which is a number", program.output_dtypes);
        }
        if by.is_empty() {
            return Ok(program);
        }
        if crate::kernel::work(&program).saturating_mul(by.len()) > MOST_WORK / 16 {
            bail!(Argument, "the formula is too long for {} derivatives: write it as a kernel function", by.len());
        }
        let differentiated = match dtype {
            DType::F32 => differentiate::<f32>(&program, &by),
            DType::F64 => differentiate::<f64>(&program, &by),
            _ => bail!(DType, "derivatives are not taken in {dtype}: use f32 or f64"),
        };
        differentiated.validate().map(|()| differentiated)
    }

    fn parse(&self) -> Result<Script<'_>> {
        let bytes = self.text.len() + self.functions.iter().map(|function| function.body.len()).sum::<usize>();
        if bytes > Self::MAX_BYTES {
            bail!(Argument, "the formula has {bytes} bytes of text: use at most {}", Self::MAX_BYTES);
        }
        check_names(self.inputs.iter().chain(self.constants.iter().map(|(name, _)| name)))?;
        check_names(self.functions.iter().map(|function| &function.name))?;
        let mut script = parse::script(&self.text)?;
        for function in &self.functions {
            let subject = format_args!("the function {}", Quoted(&function.name));
            check_names(&function.parameters).map_err(|error| error.during(subject))?;
            script.functions.push(parse::given_function(function)?);
        }
        Ok(script)
    }
}

impl From<&str> for FormulaText {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        if !token::is_name(name) {
            let rule = "use letters, digits and `_`, with no digit first, and none of `and`, `or` and `not`";
            bail!(Argument, "{} is not a name: {rule}", Quoted(name));
        }
        if !seen.insert(name) {
            bail!(Argument, "the name {} is given twice: rename one", Quoted(name));
        }
    }
    Ok(())
}
