//! Loops that take the same rounds in all lanes, and so need no masks.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr, ExprForLoop, ExprRange, Pat, RangeLimits, Result};

use super::expression::{bare, is_constant};
use super::{Rewriter, scope, temporary};

/// The most loops inside each other whose rounds the tracer writes out.
const MOST_UNROLLED_DEPTH: usize = 3;

/// What the body of a loop has.
#[derive(Default)]
struct Contents {
    /// The loops around the place that is being visited, and the most that there have been.
    depth: usize,
    deepest: usize,
    may_leave: bool,
    is_long: bool,
}

impl Contents {
    fn of(head: &ExprForLoop) -> Self {
        let mut contents = Self::default();
        contents.visit_block(&head.body);
        contents
    }
}

impl Visit<'_> for Contents {
    fn visit_expr(&mut self, expression: &Expr) {
        self.may_leave |= match expression {
            Expr::Break(jump) => self.depth == 0 || jump.label.is_some(),
            Expr::Continue(jump) => self.depth == 0 || jump.label.is_some(),
            other => matches!(other, Expr::Return(_)),
        };
        self.is_long |= matches!(expression, Expr::Call(_) | Expr::Loop(_) | Expr::While(_));
        let (head, body) = match expression {
            Expr::ForLoop(inner) => (Some(&inner.expr), &inner.body),
            Expr::While(inner) => (Some(&inner.cond), &inner.body),
            Expr::Loop(inner) => (None, &inner.body),
            _ => return visit::visit_expr(self, expression),
        };
        head.into_iter().for_each(|head| self.visit_expr(head));
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        self.visit_block(body);
        self.depth -= 1;
    }
}

/// The two ends of `start..end`.
fn ends(head: &ExprForLoop) -> Option<[&Expr; 2]> {
    match bare(&head.expr) {
        Expr::Range(ExprRange { start: Some(start), end: Some(end), limits: RangeLimits::HalfOpen(_), .. }) => {
            Some([start, end])
        }
        _ => None,
    }
}

impl Rewriter<'_> {
    /// Whether an integer is sure to be the same in all lanes.
    pub(super) fn is_uniform(&self, expression: &Expr) -> bool {
        match bare(expression) {
            Expr::Lit(_) => true,
            name @ Expr::Path(path) => match self.variable(name) {
                Some(variable) => variable.is_counter,
                None => path.path.segments.last().is_some_and(|last| is_constant(&last.ident)),
            },
            Expr::Binary(binary) => {
                matches!(binary.op, BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_))
                    && self.is_uniform(&binary.left)
                    && self.is_uniform(&binary.right)
            }
            Expr::MethodCall(call) => call.method == "len",
            Expr::Array(list) => list.elems.iter().all(|index| self.is_uniform(index)),
            _ => false,
        }
    }

    pub(super) fn is_counted(&self, head: &ExprForLoop) -> bool {
        let is_plain = match &*head.pat {
            Pat::Ident(name) => name.mutability.is_none(),
            other => matches!(other, Pat::Wild(_)),
        };
        is_plain
            && head.label.is_none()
            && ends(head).is_some_and(|ends| ends.iter().all(|end| self.is_uniform(end)))
            && !Contents::of(head).may_leave
    }

    pub(super) fn counted_loop(&mut self, head: &ExprForLoop) -> Result<TokenStream> {
        let [start, end] = ends(head).expect("it is counted").map(|end| self.value(end));
        let (start, end, contents) = (start?, end?, Contents::of(head));
        let unrolls = !contents.is_long && contents.deepest < MOST_UNROLLED_DEPTH;
        let (subset, scope, count) = (self.subset(head.span()), scope(), temporary("count"));
        self.scoped(|this| {
            let known = this.variables.len();
            let pattern = this.pattern(&head.pat)?;
            this.variables[known..].iter_mut().for_each(|variable| variable.is_counter = true);
            let body = this.block(&head.body)?;
            Ok(quote_spanned!(head.span()=> {
                let mut #count = #subset::Count::new::<#unrolls>(#start, #end, #scope);
                while let ::std::option::Option::Some(#pattern) = #count.advance(#scope) { let () = #body; }
            }))
        })
    }
}
