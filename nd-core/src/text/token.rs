//! Splitting text into tokens, and saying where one is.

use std::fmt;

use crate::ir::Quoted;
use crate::{Error, ErrorKind};

/// A text that errors point into.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub text: &'a str,
    /// The name of the function whose body it is, if that was given beside the main text.
    pub function: Option<&'a str>,
}

impl Source<'_> {
    /// An error that points at the token.
    #[cold]
    pub fn error(&self, token: &Token<'_>, message: fmt::Arguments<'_>) -> Error {
        let before = &self.text[..token.at];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        let function = self.function.map_or(String::new(), |name| format!("the function {}, ", Quoted(name)));
        let line = before.matches('\n').count() + 1;
        let line = if self.text.contains('\n') { format!("line {line}, ") } else { String::new() };
        Error::new(ErrorKind::Argument, format!("{function}{line}column {column}: {message}"))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Number,
    Name,
    /// An operator, punctuation, or a character that means nothing.
    Symbol,
    LineBreak,
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// Its offset in bytes.
    pub at: usize,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::LineBreak => f.write_str("the end of the line"),
            Kind::End => f.write_str("the end of the text"),
            _ => Quoted(self.text).fmt(f),
        }
    }
}

/// A place in a text.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    text: &'a str,
    at: usize,
    /// Inside parentheses a line break is only space.
    open_parentheses: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, open_parentheses: 0 }
    }

    /// The next token, or for ever [`Kind::End`].
    pub fn take(&mut self) -> Token<'a> {
        self.skip_space();
        let (at, rest) = (self.at, &self.text[self.at..]);
        let starts_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        let (kind, len) = match rest.chars().next() {
            None => (Kind::End, 0),
            Some('\n') => (Kind::LineBreak, 1),
            _ if starts_number(rest.strip_prefix('.').unwrap_or(rest)) => (Kind::Number, number_len(rest)),
            Some(first) if first.is_alphabetic() || first == '_' => {
                let len = span(rest, |c| c.is_alphanumeric() || c == '_');
                (if matches!(&rest[..len], "and" | "or" | "not") { Kind::Symbol } else { Kind::Name }, len)
            }
            _ if matches!(rest.get(..2), Some("**" | "==" | "!=" | "<=" | ">=" | "&&" | "||")) => (Kind::Symbol, 2),
            Some(other) => (Kind::Symbol, other.len_utf8()),
        };
        let text = &rest[..len];
        self.at += len;
        self.open_parentheses = (self.open_parentheses + usize::from(text == "(")).saturating_sub((text == ")").into());
        Token { kind, text, at }
    }

    fn skip_space(&mut self) {
        loop {
            let is_space = |c: char| (c.is_whitespace() || c == '\u{feff}') && (c != '\n' || self.open_parentheses > 0);
            self.at += span(&self.text[self.at..], is_space);
            if !self.text[self.at..].starts_with('#') {
                return;
            }
            self.at += span(&self.text[self.at..], |c| c != '\n');
        }
    }
}

pub(super) fn is_name(text: &str) -> bool {
    let token = Tokens::new(text).take();
    token.kind == Kind::Name && token.text == text
}

/// The bytes at the start of the text whose characters pass the test.
fn span(text: &str, passes: impl Fn(char) -> bool) -> usize {
    text.find(|c| !passes(c)).unwrap_or(text.len())
}

fn number_len(text: &str) -> usize {
    let after_digits = |start: usize| start + span(&text[start..], |c| c.is_ascii_digit());
    let mut len = after_digits(0);
    if text[len..].starts_with('.') {
        len = after_digits(len + 1);
    }
    if text[len..].starts_with(['e', 'E']) {
        let exponent = len + 1 + usize::from(text[len + 1..].starts_with(['+', '-']));
        if after_digits(exponent) > exponent {
            len = after_digits(exponent);
        }
    }
    len
}
