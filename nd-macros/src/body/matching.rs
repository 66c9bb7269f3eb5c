//! Rewriting `match` into a chain of branches.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Arm, Expr, ExprMatch, Ident, Pat, RangeLimits, Result, parse_quote};

use super::control::is_short;
use super::expression::is_constant;
use super::{Code, Rewriter, scope, temporary};
use crate::unsupported;

fn matches_all(pattern: &Pat) -> bool {
    matches!(pattern, Pat::Wild(_))
        || matches!(pattern, Pat::Ident(name) if !is_constant(&name.ident) && name.subpat.is_none())
}

/// Whether a pattern starts with a new name for the subject.
fn binds(pattern: &Pat) -> bool {
    matches!(pattern, Pat::Ident(name) if !is_constant(&name.ident) || name.subpat.is_some())
}

impl Rewriter<'_> {
    pub(super) fn match_arms(&mut self, choice: &ExprMatch) -> Result<Code> {
        if choice.arms.is_empty() {
            return unsupported(choice, "a `match` without arms");
        }
        let (value, subject, subset) =
            (self.value(&choice.expr)?, temporary("subject"), self.subset(choice.expr.span()));
        let patterns: Vec<&Pat> = choice.arms.iter().filter(|arm| arm.guard.is_none()).map(|arm| &arm.pat).collect();
        // The last arm takes whatever is left, so rustc is asked whether that is right.
        let check = (!patterns.iter().any(|pattern| matches_all(pattern))).then(|| {
            quote_spanned!(choice.expr.span()=> #[allow(unused_variables)] match #subset::Val::example(#subject) { #(#patterns => {})* })
        });
        let Code { tokens, diverges } = self.arms(&choice.arms)?;
        Ok(Code { tokens: quote!({ let #subject = #value; #check #tokens }), diverges })
    }

    fn arms(&mut self, arms: &[Arm]) -> Result<Code> {
        let (arm, span) = (&arms[0], arms[0].pat.span());
        let (test, body) = (self.test(&arm.pat)?, |this: &mut Self| this.bound(&arm.pat, &arm.body));
        if arms.len() == 1 || (matches_all(&arm.pat) && arm.guard.is_none()) {
            return body(self);
        }
        let test = match &arm.guard {
            Some((_, guard)) => {
                self.logical(&test, true, false, span, |this| this.bound(&arm.pat, guard).map(|code| code.tokens))?
            }
            None => test,
        };
        self.branch(&test, span, |this| Ok([(body(this)?, is_short(&arm.body)), (this.arms(&arms[1..])?, false)]))
    }

    /// An expression that sees the name that a pattern gives the subject.
    fn bound(&mut self, pattern: &Pat, expression: &Expr) -> Result<Code> {
        self.scoped(|this| {
            let (subset, subject) = (this.subset(pattern.span()), temporary("subject"));
            let binding = match pattern {
                Pat::Ident(name) if binds(pattern) => {
                    let name = this.pattern(&syn::PatIdent { subpat: None, ..name.clone() }.into())?;
                    quote!(#[allow(unused_variables)] let #name = #subset::Lanes::<__E>::read(&#subject);)
                }
                _ => TokenStream::new(),
            };
            let Code { tokens, diverges } = this.expression(expression)?;
            Ok(Code { tokens: quote_spanned!(expression.span()=> { #binding #tokens }), diverges })
        })
    }

    fn inner_test(&mut self, pattern: &Pat) -> Result<TokenStream> {
        if binds(pattern) {
            return unsupported(pattern, "a name inside a pattern: put it in front, as in `n @ (1 | 2)`");
        }
        self.test(pattern)
    }

    /// Whether the subject matches.
    fn test(&mut self, pattern: &Pat) -> Result<TokenStream> {
        let (span, scope, subject) = (pattern.span(), scope(), temporary("subject"));
        let subset = self.subset(span);
        let always = quote!(#subset::Val::<__E, bool>::constant(true));
        let apply = |name: &str, left: &TokenStream, right: &TokenStream| {
            let name = Ident::new(name, span);
            quote_spanned!(span=> #subset::operators::#name(#left, #right, #scope))
        };
        let compare = |this: &mut Self, name: &str, bound: &Expr| {
            this.value(bound).map(|bound| apply(name, &quote!(#subject), &bound))
        };
        match pattern {
            _ if matches_all(pattern) => Ok(always),
            Pat::Ident(syn::PatIdent { subpat: Some((_, inner)), .. })
            | Pat::Paren(syn::PatParen { pat: inner, .. }) => self.inner_test(inner),
            // Rust would bind it anew.
            Pat::Ident(name) if self.variables.iter().any(|variable| variable.name == name.ident) => {
                unsupported(pattern, "a variable as a pattern: compare with it in a guard")
            }
            Pat::Lit(_) | Pat::Path(_) | Pat::Ident(_) => compare(self, "eq", &parse_quote!(#pattern)),
            Pat::Range(range) => {
                let upper = if let RangeLimits::Closed(_) = range.limits { "le" } else { "lt" };
                let mut end = |name, end: &Option<Box<Expr>>| {
                    end.as_ref().map_or(Ok(always.clone()), |end| compare(self, name, end))
                };
                Ok(apply("bitand", &end("ge", &range.start)?, &end(upper, &range.end)?))
            }
            Pat::Or(any) => {
                let tests = any.cases.iter().map(|case| self.inner_test(case)).collect::<Result<Vec<_>>>()?;
                Ok(tests.into_iter().reduce(|left, right| apply("bitor", &left, &right)).unwrap_or(always))
            }
            _ => unsupported(pattern, "this pattern: match an integer or a bool with literals, constants and ranges"),
        }
    }
}
