//! The types that stand for a kernel function's own.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, Path, Result, Type};

use crate::unsupported;

/// What rewriting needs to know of the surroundings.
pub struct Types {
    root: Path,
    /// The generic parameters that are scalars.
    pub scalars: Vec<Ident>,
}

/// The name of a type that is one word.
pub fn word(ty: &Type) -> Option<&Ident> {
    if let Type::Path(path) = bare(ty) { path.path.get_ident() } else { None }
}

/// A type without parentheses.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Paren(inner) => bare(&inner.elem),
        Type::Group(inner) => bare(&inner.elem),
        other => other,
    }
}

impl Types {
    pub fn new(root: &Path, scalars: Vec<Ident>) -> Self {
        Self { root: root.clone(), scalars }
    }

    /// The path of `subset`, placed at `span` so that rustc's errors point at the user's code.
    pub fn subset(&self, span: Span) -> TokenStream {
        let root = self.root.to_token_stream().into_iter().map(|mut token| {
            token.set_span(token.span().located_at(span));
            token
        });
        quote_spanned!(span=> #(#root)*::subset)
    }

    pub fn is_generic(&self, ty: &Type) -> bool {
        word(ty).is_some_and(|name| self.scalars.contains(name))
    }

    /// The element type of a scalar type.
    pub fn element(&self, ty: &Type) -> TokenStream {
        let subset = self.subset(ty.span());
        if self.is_generic(ty) { quote!(#ty) } else { quote!(<#ty as #subset::Primitive>::Element) }
    }

    /// How a value of that type is held. Generic scalars are spelt out, since rustc infers nothing from a projection.
    pub fn form(&self, ty: &Type) -> Result<TokenStream> {
        let subset = self.subset(ty.span());
        Ok(match bare(ty) {
            Type::Infer(infer) => quote!(#infer),
            Type::Tuple(tuple) => {
                let forms = tuple.elems.iter().map(|ty| self.form(ty)).collect::<Result<Vec<_>>>()?;
                quote!((#(#forms,)*))
            }
            Type::Array(_) => match self.cells(ty) {
                (element, shape) if self.is_generic(element) => quote!(#subset::Local<__E, #element, #shape>),
                _ => quote_spanned!(ty.span()=> #subset::Form<__E, #ty>),
            },
            Type::Path(_) if self.is_generic(ty) => quote!(#subset::Val<__E, #ty>),
            Type::Path(_) => quote_spanned!(ty.span()=> #subset::Form<__E, #ty>),
            Type::Reference(_) => return unsupported(ty, "a reference here: only a parameter can be one"),
            _ => return unsupported(ty, "this type: use scalars, tuples, arrays and #[kernel] structs"),
        })
    }

    /// The innermost type of nested arrays, and their shape.
    fn cells<'t>(&self, ty: &'t Type) -> (&'t Type, TokenStream) {
        let Type::Array(array) = bare(ty) else { return (ty, quote!(())) };
        let (subset, len, (element, inner)) = (self.subset(ty.span()), &array.len, self.cells(&array.elem));
        (element, quote!(#subset::Dim<{ #len }, #inner>))
    }
}
