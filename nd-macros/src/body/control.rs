//! Rewriting branches, loops and jumps.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Block, Expr, ExprBinary, ExprBlock, ExprIf, Ident, Label, Lifetime, RangeLimits, Result};

use super::expression::{bare, is_assignment};
use super::{Code, Rewriter, scope, temporary};
use crate::unsupported;

#[derive(Clone, Copy, PartialEq)]
enum Region {
    Function,
    Block,
    Loop,
    /// One round of a loop, which `continue` leaves.
    Round,
}

/// A region that a jump can leave.
pub(super) struct Target {
    region: Region,
    label: Option<Lifetime>,
    is_left: bool,
}

/// The variable that holds the `Exit` of a target.
fn exit(target: usize) -> Ident {
    temporary(&format!("exit{target}"))
}

/// What running some code for no lane would cost, and whether that could show.
#[derive(Default)]
struct Cost {
    steps: usize,
    has_effects: bool,
}

impl Cost {
    const SHORT: usize = 24;

    fn of(visit: impl FnOnce(&mut Self)) -> Self {
        let mut cost = Self::default();
        visit(&mut cost);
        cost
    }
}

impl Visit<'_> for Cost {
    fn visit_expr(&mut self, expression: &Expr) {
        self.steps += match expression {
            Expr::Binary(ExprBinary {
                op: BinOp::Div(_) | BinOp::DivAssign(_) | BinOp::Rem(_) | BinOp::RemAssign(_),
                ..
            }) => Self::SHORT,
            Expr::MethodCall(call)
                if !["abs", "min", "max", "is_nan", "len"].iter().any(|name| call.method == name) =>
            {
                Self::SHORT
            }
            Expr::Call(_) | Expr::Index(_) | Expr::Loop(_) | Expr::While(_) | Expr::ForLoop(_) => Self::SHORT,
            _ => 1,
        };
        self.has_effects |= matches!(
            expression,
            Expr::Block(_) | Expr::If(_) | Expr::Match(_) | Expr::Return(_) | Expr::Break(_) | Expr::Continue(_)
        ) || is_assignment(expression);
        visit::visit_expr(self, expression);
    }
}

/// Whether code costs less than the test of whether any lane needs it.
pub(super) fn is_short(expression: &Expr) -> bool {
    Cost::of(|cost| cost.visit_expr(expression)).steps < Cost::SHORT
}

/// An arm of a branch, and whether it [is short](is_short).
pub(super) type Arm = (Code, bool);

impl Rewriter<'_> {
    /// Rewrites code that not all lanes may run, and says whether it has a jump to one of the present targets.
    pub(super) fn masked<R>(&mut self, rewrite: impl FnOnce(&mut Self) -> Result<R>) -> Result<(R, bool)> {
        let outer = std::mem::replace(&mut self.outermost_jump, usize::MAX);
        self.depth += 1;
        let result = self.scoped(rewrite)?;
        self.depth -= 1;
        let escapes = self.outermost_jump < self.targets.len();
        self.outermost_jump = self.outermost_jump.min(outer);
        Ok((result, escapes))
    }

    pub(super) fn branch(
        &mut self,
        condition: &TokenStream,
        span: Span,
        arms: impl FnOnce(&mut Self) -> Result<[Arm; 2]>,
    ) -> Result<Code> {
        let ([(first, first_is_short), (second, second_is_short)], escapes) = self.masked(arms)?;
        let (subset, scope, branch, value) = (self.subset(span), scope(), temporary("branch"), temporary("value"));
        let arm = |code: &Code, is_masked: bool| match code.diverges {
            true => quote!(#code;),
            false => quote_spanned!(code.span()=> let #value = #code; #branch.give::<#is_masked>(#value, #scope);),
        };
        let diverges = first.diverges && second.diverges;
        let (ty, second, first) =
            (if diverges { quote!(()) } else { quote!(_) }, arm(&second, !first.diverges), arm(&first, false));
        let tokens = quote_spanned!(span=> {
            let mut #branch = #subset::Branch::<__E, #ty>::new(#condition, #scope);
            if #branch.then::<#first_is_short>(#scope) { #first }
            if #branch.otherwise::<#second_is_short>(#scope) { #second }
            #branch.end::<#escapes>(#scope)
        });
        Ok(Code { tokens, diverges })
    }

    pub(super) fn if_else(&mut self, branch: &ExprIf) -> Result<Code> {
        let condition = self.value(&branch.cond)?;
        self.branch(&condition, branch.span(), |this| {
            let first = (
                this.block(&branch.then_branch)?,
                Cost::of(|cost| cost.visit_block(&branch.then_branch)).steps < Cost::SHORT,
            );
            Ok(match &branch.else_branch {
                Some((_, second)) => [first, (this.expression(second)?, is_short(second))],
                None => [first, (quote_spanned!(branch.if_token.span=> ()).into(), true)],
            })
        })
    }

    pub(super) fn short_circuit(&mut self, binary: &ExprBinary) -> Result<TokenStream> {
        let (left, is_and) = (self.value(&binary.left)?, matches!(binary.op, BinOp::And(_)));
        let cost = Cost::of(|cost| cost.visit_expr(&binary.right));
        self.logical(&left, is_and, cost.steps < Cost::SHORT && !cost.has_effects, binary.span(), |this| {
            this.value(&binary.right)
        })
    }

    /// `&&` or `||`. A right side that `is_harmless` runs for all lanes.
    pub(super) fn logical(
        &mut self,
        left: &TokenStream,
        is_and: bool,
        is_harmless: bool,
        span: Span,
        right: impl FnOnce(&mut Self) -> Result<TokenStream>,
    ) -> Result<TokenStream> {
        let (subset, scope) = (self.subset(span), scope());
        if is_harmless {
            let (name, right) = (Ident::new(if is_and { "bitand" } else { "bitor" }, span), right(self)?);
            return Ok(quote_spanned!(span=> #subset::operators::#name::<__E, bool>(#left, #right, #scope)));
        }
        let decided = (quote!(#subset::Val::<__E, bool>::constant(!#is_and)).into(), true);
        let arms = |this: &mut Self| {
            right(this)
                .map(|right| if is_and { [(right.into(), false), decided] } else { [decided, (right.into(), false)] })
        };
        self.branch(left, span, arms).map(|code| quote!((#code)))
    }

    /// Rewrites code that a jump can leave. Gives whether one does, and whether one goes further.
    fn target(
        &mut self,
        region: Region,
        label: Option<&Label>,
        rewrite: impl FnOnce(&mut Self) -> Result<Code>,
    ) -> Result<(Code, bool, bool)> {
        let leavable = |this: &mut Self| {
            this.targets.push(Target { region, label: label.map(|label| label.name.clone()), is_left: false });
            // Lanes that leave a function or a round have no use for the variables of the region around it.
            let is_transparent = usize::from(matches!(region, Region::Function | Region::Round));
            this.depth -= is_transparent;
            let code = rewrite(this)?;
            this.depth += is_transparent;
            Ok((code, this.targets.pop().is_some_and(|target| target.is_left)))
        };
        self.masked(leavable).map(|((code, is_left), escapes)| (code, is_left, escapes))
    }

    fn leavable_block(&mut self, region: Region, label: Option<&Label>, block: &Block) -> Result<Code> {
        let (body, is_left, escapes) = self.target(region, label, |this| this.block(block))?;
        if !is_left {
            return Ok(body);
        }
        let (subset, scope, exit, value) =
            (self.subset(block.span()), scope(), exit(self.targets.len()), temporary("value"));
        let body = if body.diverges { quote!(#body;) } else { quote!(let #value = #body; #exit.give(#value, #scope);) };
        Ok(quote!({ let mut #exit = #subset::Exit::<__E, _>::new::<false>(#scope); #body #exit.end::<#escapes>(#scope) }).into())
    }

    pub(super) fn function_body(&mut self, block: &Block) -> Result<TokenStream> {
        let (body, subset) = (self.leavable_block(Region::Function, None, block)?, self.subset(block.span()));
        Ok(if body.diverges { quote!(#body; #subset::Lanes::<__E>::zero()) } else { body.tokens })
    }

    pub(super) fn labelled_block(&mut self, block: &ExprBlock) -> Result<Code> {
        match &block.label {
            Some(label) => self.leavable_block(Region::Block, Some(label), &block.block),
            None => self.block(&block.block),
        }
    }

    /// The `Steps` of the head of a `for`.
    fn steps(&mut self, expression: &Expr) -> Result<TokenStream> {
        let (span, scope) = (expression.span(), scope());
        match bare(expression) {
            Expr::Range(syn::ExprRange { start: Some(start), end: Some(end), limits, .. }) => {
                let (subset, start, end) = (self.subset(span), self.value(start)?, self.value(end)?);
                let is_inclusive = matches!(limits, RangeLimits::Closed(_));
                Ok(quote_spanned!(span=> #subset::Steps::range::<#is_inclusive>(#start, #end, #scope)))
            }
            Expr::MethodCall(call) if call.method == "rev" || call.method == "step_by" => {
                let (steps, method) = (self.steps(&call.receiver)?, &call.method);
                let arguments = call.args.iter().map(|argument| self.value(argument)).collect::<Result<Vec<_>>>()?;
                Ok(quote_spanned!(span=> #steps.#method(#(#arguments,)* #scope)))
            }
            _ => unsupported(expression, "a `for` over anything but a range with two ends, `rev` and `step_by`"),
        }
    }

    pub(super) fn any_loop(&mut self, expression: &Expr) -> Result<Code> {
        let (span, scope, exit, steps) = (expression.span(), scope(), exit(self.targets.len()), temporary("steps"));
        let (subset, condition) = (self.subset(span), temporary("condition"));
        let (label, block, start) = match expression {
            Expr::ForLoop(head) => {
                (&head.label, &head.body, self.steps(&head.expr).map(|range| quote!(let mut #steps = #range;))?)
            }
            Expr::While(head) => (&head.label, &head.body, TokenStream::new()),
            Expr::Loop(head) => (&head.label, &head.body, TokenStream::new()),
            _ => unreachable!("it is a loop"),
        };
        let (round, is_left, escapes) = self.target(Region::Loop, label.as_ref(), |this| {
            let (test, binding) = match expression {
                Expr::ForLoop(head) => (
                    quote!(#steps.has_more()),
                    this.pattern(&head.pat).map(|pattern| quote!(let #pattern = #steps.advance(#scope);))?,
                ),
                Expr::While(head) => (this.value(&head.cond)?, TokenStream::new()),
                _ => (quote!(#subset::Val::<__E, bool>::constant(true)), TokenStream::new()),
            };
            // A lane that skips the rest of a round comes back, so only the round's own variables are of no use to it.
            let (body, _) = this.masked(|this| this.leavable_block(Region::Round, label.as_ref(), block))?;
            Ok(quote!(let #condition = #test; if !#exit.stay(#condition, #scope) { break; } #binding let () = #body;)
                .into())
        })?;
        let is_endless = matches!(expression, Expr::Loop(_));
        let ty = if is_endless && is_left { quote!(_) } else { quote!(()) };
        let tokens = quote_spanned!(span=> {
            #start
            let mut #exit = #subset::Exit::<__E, #ty>::new::<true>(#scope);
            while #exit.again(#scope) { #round }
            #exit.end::<#escapes>(#scope)
        });
        Ok(Code { tokens, diverges: is_endless && !is_left })
    }

    pub(super) fn jump(&mut self, expression: &Expr) -> Result<Code> {
        let (regions, label, value): (&[Region], _, _) = match expression {
            Expr::Break(jump) if jump.label.is_some() => (&[Region::Loop, Region::Block], &jump.label, &jump.expr),
            Expr::Break(jump) => (&[Region::Loop], &None, &jump.expr),
            Expr::Continue(jump) => (&[Region::Round], &jump.label, &None),
            Expr::Return(jump) => (&[Region::Function], &None, &jump.expr),
            _ => unreachable!("it is a jump"),
        };
        let fits = |target: &Target| regions.contains(&target.region) && (label.is_none() || target.label == *label);
        let Some(target) = self.targets.iter().rposition(fits) else {
            return Err(syn::Error::new_spanned(expression, "there is no such loop around it"));
        };
        (self.targets[target].is_left, self.outermost_jump) = (true, self.outermost_jump.min(target));
        let (exit, scope, held) = (exit(target), scope(), temporary("value"));
        let value = value.as_ref().map_or(Ok(quote!(())), |value| self.value(value))?;
        Ok(Code {
            tokens: quote_spanned!(expression.span()=> { let #held = #value; #exit.leave(#held, #scope); }),
            diverges: true,
        })
    }
}
