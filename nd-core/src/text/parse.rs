//! The grammar. An expression becomes a list of steps in postfix order, so that nothing later recurses over it.

use std::collections::HashMap;
use std::mem::take;

use super::token::{Kind, Source, Token, Tokens};
use super::{FormulaText, GivenFunction};
use crate::ir::Program;
use crate::lanes::{Binary, Compare};
use crate::{Error, Result};

/// What a step does to a stack of values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Number,
    Name,
    /// Calls the function that the token names with that many arguments.
    Call(usize),
    Plus,
    Minus,
    Not,
    Arithmetic(Binary),
    Logic(Binary),
    Compare(Compare),
    /// A comparison with its operands exchanged.
    Reversed(Compare),
    Power,
    Conditional,
}

pub(super) struct Step<'a> {
    pub action: Action,
    pub token: Token<'a>,
}

/// An expression, whose steps leave one value.
pub(super) struct Body<'a> {
    pub source: Source<'a>,
    pub steps: Vec<Step<'a>>,
}

/// A named value or function.
pub(super) struct Definition<'a> {
    pub name: Token<'a>,
    /// Each with its position.
    pub parameters: HashMap<&'a str, usize>,
    pub body: Body<'a>,
}

#[derive(Default)]
pub(super) struct Script<'a> {
    pub values: Vec<Definition<'a>>,
    pub functions: Vec<Definition<'a>>,
    pub results: Vec<Body<'a>>,
}

pub(super) fn script(text: &str) -> Result<Script<'_>> {
    let (mut parser, mut script) = (Parser::new(Source { text, function: None }), Script::default());
    parser.skip_separators();
    while parser.is_at_definition() {
        let name = parser.advance();
        let is_function = parser.eat("(");
        let parameters = if is_function { parser.parameters()? } else { HashMap::new() };
        parser.expect("=", "`=`")?;
        let definition = Definition { name, parameters, body: parser.body()? };
        if is_function { &mut script.functions } else { &mut script.values }.push(definition);
        if !parser.skip_separators() {
            return Err(parser.unexpected("an operator, or `;` and then the result"));
        }
    }
    loop {
        if script.results.len() == Program::MAX_RESULTS {
            return Err(parser.unexpected(&format!("at most {} results", Program::MAX_RESULTS)));
        }
        script.results.push(parser.body()?);
        if !parser.eat(",") {
            parser.end("an operator, `,` or the end of the text")?;
            return Ok(script);
        }
    }
}

pub(super) fn given_function(GivenFunction { name, parameters, body }: &GivenFunction) -> Result<Definition<'_>> {
    let mut parser = Parser::new(Source { text: body, function: Some(name) });
    let body = parser.body()?;
    parser.end("an operator or the end of the text")?;
    let parameters = parameters.iter().map(String::as_str).zip(0..).collect();
    Ok(Definition { name: Token { kind: Kind::Name, text: name, at: 0 }, parameters, body })
}

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Sign,
    Power,
}

/// An operator between operands: what it does, its level, and the loosest level within its right operand.
fn infix(symbol: &str) -> Option<(Action, Level, Level)> {
    let comparison = |action| (action, Level::Comparison, Level::Sum);
    let sum = |op| (Action::Arithmetic(op), Level::Sum, Level::Product);
    let product = |op| (Action::Arithmetic(op), Level::Product, Level::Sign);
    Some(match symbol {
        "||" | "or" => (Action::Logic(Binary::Or), Level::Or, Level::And),
        "&&" | "and" => (Action::Logic(Binary::And), Level::And, Level::Not),
        "==" => comparison(Action::Compare(Compare::Eq)),
        "!=" => comparison(Action::Compare(Compare::Ne)),
        "<" => comparison(Action::Compare(Compare::Lt)),
        "<=" => comparison(Action::Compare(Compare::Le)),
        ">" => comparison(Action::Reversed(Compare::Lt)),
        ">=" => comparison(Action::Reversed(Compare::Le)),
        "+" => sum(Binary::Add),
        "-" => sum(Binary::Sub),
        "*" => product(Binary::Mul),
        "/" => product(Binary::Div),
        "%" => product(Binary::Rem),
        "**" | "^" => (Action::Power, Level::Power, Level::Sign),
        _ => return None,
    })
}

struct Parser<'a> {
    source: Source<'a>,
    next: Token<'a>,
    rest: Tokens<'a>,
    steps: Vec<Step<'a>>,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn new(source: Source<'a>) -> Self {
        let mut rest = Tokens::new(source.text);
        Self { source, next: rest.take(), rest, steps: Vec::new(), nesting: 0 }
    }

    /// Whether `name =` or `name(…) =` comes next.
    fn is_at_definition(&self) -> bool {
        let mut ahead = self.rest;
        let mut token = ahead.take();
        if token.text == "(" {
            while token.kind != Kind::End && token.text != ")" {
                token = ahead.take();
            }
            token = ahead.take();
        }
        self.next.kind == Kind::Name && token.text == "="
    }

    fn parameters(&mut self) -> Result<HashMap<&'a str, usize>> {
        let mut parameters = HashMap::new();
        while !self.eat(")") {
            if !parameters.is_empty() {
                self.expect(",", "`,` or `)`")?;
            }
            if self.next.kind != Kind::Name || parameters.insert(self.next.text, parameters.len()).is_some() {
                return Err(self.unexpected("a new name for a parameter"));
            }
            self.advance();
        }
        Ok(parameters)
    }

    fn body(&mut self) -> Result<Body<'a>> {
        self.expression()?;
        self.steps.shrink_to_fit();
        Ok(Body { source: self.source, steps: take(&mut self.steps) })
    }

    /// A chain `a ? b : c ? d : e` is read in a loop, so that a piecewise function does not count as nested.
    fn expression(&mut self) -> Result<()> {
        let mut conditionals = Vec::new();
        self.operation(Level::Or)?;
        while self.next.text == "?" {
            let token = self.advance();
            self.nested(&token, Self::expression)?;
            self.expect(":", "an operator or `:`")?;
            self.operation(Level::Or)?;
            conditionals.push(Step { action: Action::Conditional, token });
        }
        self.steps.append(&mut conditionals);
        Ok(())
    }

    /// Reads operands, and the operators between them that bind at least as tightly as `loosest`.
    fn operation(&mut self, loosest: Level) -> Result<()> {
        self.operand(loosest)?;
        let mut has_compared = false;
        while let Some((action, level, right)) = infix(self.next.text).filter(|&(_, level, _)| level >= loosest) {
            if level == Level::Comparison && has_compared {
                return Err(self.unexpected("`&&` between comparisons, which do not chain"));
            }
            has_compared = level == Level::Comparison;
            let token = self.advance();
            match level {
                Level::Power => self.nested(&token, |parser| parser.operation(right))?,
                _ => self.operation(right)?,
            }
            self.steps.push(Step { action, token });
        }
        Ok(())
    }

    fn operand(&mut self, loosest: Level) -> Result<()> {
        while self.next.kind == Kind::LineBreak {
            self.advance();
        }
        let token = self.advance();
        let action = match (token.kind, token.text) {
            (Kind::Number, _) => Action::Number,
            (Kind::Name, _) if self.eat("(") => Action::Call(self.nested(&token, Self::arguments)?),
            (Kind::Name, _) => Action::Name,
            (_, "(") => {
                return self.nested(&token, Self::expression).and_then(|()| self.expect(")", "an operator or `)`"));
            }
            (_, "+") => self.prefix(&token, Action::Plus, Level::Sign)?,
            (_, "-") => self.prefix(&token, Action::Minus, Level::Sign)?,
            (_, "!") => self.prefix(&token, Action::Not, Level::Sign)?,
            (_, "not") if loosest <= Level::Not => self.prefix(&token, Action::Not, Level::Not)?,
            _ => return Err(self.mismatch(&token, "a number, a name or `(`")),
        };
        self.steps.push(Step { action, token });
        Ok(())
    }

    fn prefix(&mut self, token: &Token<'a>, action: Action, level: Level) -> Result<Action> {
        self.nested(token, |parser| parser.operation(level)).map(|()| action)
    }

    /// Reads from after `(` to after `)`, and counts the arguments.
    fn arguments(&mut self) -> Result<usize> {
        let mut count = 0;
        while !self.eat(")") {
            if count > 0 {
                self.expect(",", "an operator, `,` or `)`")?;
            }
            self.expression()?;
            count += 1;
        }
        Ok(count)
    }

    /// Every cycle of calls in the parser passes through here, or else rises a level. That bounds the stack.
    fn nested<T>(&mut self, opener: &Token<'a>, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == FormulaText::MAX_NESTING {
            return Err(self.too_deep(opener));
        }
        self.nesting += 1;
        let outcome = read(self);
        self.nesting -= 1;
        outcome
    }

    fn end(&mut self, expected: &str) -> Result<()> {
        let expected = if self.skip_separators() { "the end of the text after the result" } else { expected };
        if self.next.kind == Kind::End { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    /// Skips semicolons and line breaks, and tells whether there were any.
    fn skip_separators(&mut self) -> bool {
        let start = self.next.at;
        while self.eat(";") || self.eat("\n") {}
        self.next.at > start
    }

    fn expect(&mut self, symbol: &str, expected: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let is_next = self.next.text == symbol;
        if is_next {
            self.advance();
        }
        is_next
    }

    fn advance(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.next, self.rest.take())
    }

    fn unexpected(&self, expected: &str) -> Error {
        self.mismatch(&self.next, expected)
    }

    fn mismatch(&self, found: &Token<'_>, expected: &str) -> Error {
        self.source.error(found, format_args!("found {found}, expected {expected}"))
    }

    fn too_deep(&self, opener: &Token<'_>) -> Error {
        let most = FormulaText::MAX_NESTING;
        self.source.error(opener, format_args!("{opener} is nested over {most} deep: name a part, as in `k = …;`"))
    }
}
