//! Reading and assigning variables, fields and elements.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprUnary, Ident, Result, UnOp};

use super::expression::bare;
use super::{Rewriter, Variable, scope, temporary};
use crate::parameter::{Kind, Usage};
use crate::types::word;
use crate::unsupported;

/// What is indexed, and the indices of `a[i][j]` in order. There are none if it is no element.
fn split_indices(expression: &Expr) -> (&Expr, Vec<&Expr>) {
    let Expr::Index(element) = bare(expression) else { return (bare(expression), Vec::new()) };
    let (array, mut indices) = split_indices(&element.expr);
    indices.push(&element.index);
    (array, indices)
}

impl Rewriter<'_> {
    /// The variable that an expression is, or is a field of. Such a place is written as it stands.
    fn owner(&self, expression: &Expr) -> Option<&Variable> {
        match bare(expression) {
            Expr::Field(field) => self.owner(&field.base),
            Expr::Unary(ExprUnary { op: UnOp::Deref(_), expr, .. }) => self.owner(expr),
            other => self.variable(other),
        }
    }

    fn kind_of(&self, expression: &Expr) -> Option<&Kind> {
        self.owner(expression)?.kind.as_ref()
    }

    /// The types refuse the same calls, but in their own terms.
    pub(super) fn check_atomic(&self, array: &Expr, method: &Ident) -> Result<()> {
        let Some(Kind::Array { usage: Usage::Atomic(name), element, .. }) = self.kind_of(array) else {
            return unsupported(method, "atomics on anything but an `AtomicSum`, `AtomicMin` or `AtomicMax` parameter");
        };
        if name == "AtomicSum"
            && method == "atomic_add"
            && word(element).is_some_and(|name| name == "f32" || name == "f64")
        {
            return unsupported(
                method,
                "`atomic_add` on floats, whose sum depends on the order: use `atomic_add_unordered`",
            );
        }
        Ok(())
    }

    /// Something that is indexed or borrowed, and so is not copied.
    pub(super) fn array(&mut self, expression: &Expr) -> Result<TokenStream> {
        let (subset, scope) = (self.subset(expression.span()), scope());
        match bare(expression) {
            _ if self.owner(expression).is_some() => Ok(quote_spanned!(expression.span()=> (#expression))),
            Expr::Path(constant) => Ok(quote_spanned!(constant.span()=> #subset::Data::borrowed(&#constant, #scope))),
            Expr::Index(_) => {
                unsupported(expression, "a part of an array here: copy it into a variable, element by element")
            }
            _ => self.value(expression),
        }
    }

    /// An array of the indices, each of which may be a list itself, as in `a[[i, j]]`.
    pub(super) fn index_list(&mut self, indices: &[&Expr]) -> Result<TokenStream> {
        let flat = indices.iter().flat_map(|index| {
            if let Expr::Array(list) = bare(index) { list.elems.iter().collect() } else { vec![*index] }
        });
        let indices = flat.map(|index| self.value(index)).collect::<Result<Vec<_>>>()?;
        Ok(quote!([#(#indices),*]))
    }

    pub(super) fn read(&mut self, expression: &Expr) -> Result<TokenStream> {
        let (span, scope) = (expression.span(), scope());
        let subset = self.subset(span);
        match (expression, split_indices(expression)) {
            // The tracer then still knows its value.
            _ if self.variable(expression).is_some_and(|variable| variable.is_counter) => Ok(quote!(#expression)),
            _ if self.owner(expression).is_some() => {
                Ok(quote_spanned!(span=> #subset::Lanes::<__E>::read(&#expression)))
            }
            (Expr::Field(field), _) => {
                let (base, member) = (self.value(&field.base)?, &field.member);
                Ok(quote_spanned!(span=> #base.#member))
            }
            (Expr::Index(_), (array, indices)) => {
                if let Some(Kind::Array { usage: Usage::Atomic(_), .. }) = self.kind_of(array) {
                    return unsupported(expression, "a read of an atomic array: other items are changing it");
                }
                let is_uniform = indices.iter().all(|index| self.is_uniform(index));
                let (array, indices) = (self.array(array)?, self.index_list(&indices)?);
                Ok(quote_spanned!(span=> #array.load::<#is_uniform>(#indices, #scope)))
            }
            _ => unsupported(expression, "`*` on anything but a parameter"),
        }
    }

    /// Gives a place the value that `new` makes of its old one.
    fn write(&mut self, place: &Expr, new: impl FnOnce(TokenStream) -> TokenStream) -> Result<TokenStream> {
        let (span, scope, (base, indices)) = (place.span(), scope(), split_indices(place));
        let (subset, index, value) = (self.subset(span), temporary("index"), temporary("new"));
        let Some(owner) = self.owner(base) else {
            return unsupported(place, "an assignment to this: assign to a variable, a field or an element");
        };
        match &owner.kind {
            Some(Kind::Array { usage: Usage::Atomic(_), .. }) => {
                return unsupported(place, "an assignment to an atomic array: use its `atomic_` method");
            }
            Some(Kind::Array { usage: Usage::Reads, .. } | Kind::Reference(_)) => {
                return unsupported(
                    place,
                    "an assignment through `&`, which items may share: take `&mut`, or use atomics",
                );
            }
            _ => {}
        }
        // In the region of its declaration, a variable is of no use to the lanes that are not active.
        let is_masked = owner.depth < self.depth || owner.kind.is_some();
        if indices.is_empty() {
            let new = new(quote_spanned!(span=> #subset::Lanes::<__E>::read(&#place)));
            return Ok(
                quote_spanned!(span=> let #value = #new; #subset::Lanes::<__E>::assign::<#is_masked>(&mut #place, #value, #scope);),
            );
        }
        let is_uniform = indices.iter().all(|index| self.is_uniform(index));
        let (indices, new) =
            (self.index_list(&indices)?, new(quote_spanned!(span=> (#base).load::<#is_uniform>(#index, #scope))));
        Ok(
            quote_spanned!(span=> let #index = #indices; let #value = #new; (#base).store::<#is_uniform, #is_masked>(#index, #value, #scope);),
        )
    }

    /// `place op= right`
    pub(super) fn update(
        &mut self,
        place: &Expr,
        right: &Expr,
        apply: impl FnOnce(TokenStream, TokenStream) -> TokenStream,
    ) -> Result<TokenStream> {
        let (right, value) = (self.value(right)?, temporary("right"));
        let write = self.write(place, |old| apply(old, quote!(#value)))?;
        Ok(quote!({ let #value = #right; #write }))
    }

    pub(super) fn assignment(&mut self, place: &Expr, right: &Expr) -> Result<TokenStream> {
        let right = self.value(right)?;
        self.destructure(place, &right)
    }

    fn destructure(&mut self, place: &Expr, right: &TokenStream) -> Result<TokenStream> {
        let value = temporary("right");
        match bare(place) {
            Expr::Infer(_) => Ok(quote!({ let _ = #right; })),
            Expr::Tuple(tuple) => {
                let parts: Vec<_> = (0..tuple.elems.len()).map(|at| temporary(&format!("part{at}"))).collect();
                let writes =
                    tuple.elems.iter().zip(&parts).map(|(place, part)| self.destructure(place, &quote!(#part)));
                let writes = writes.collect::<Result<Vec<_>>>()?;
                Ok(quote_spanned!(place.span()=> { let (#(#parts,)*) = #right; #(#writes)* }))
            }
            _ => self.write(place, |_| quote!(#value)).map(|write| quote!({ let #value = #right; #write })),
        }
    }
}
