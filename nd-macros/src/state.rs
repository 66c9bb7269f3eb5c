//! `#[derive(State)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Path};

/// Visits each field in order.
pub fn expand(input: DeriveInput, root: &Path) -> TokenStream {
    let Data::Struct(record) = &input.data else {
        return syn::Error::new_spanned(&input.ident, "the state of a plan is a struct").into_compile_error();
    };
    let (name, (parameters, arguments, conditions)) = (&input.ident, input.generics.split_for_impl());
    let visit = |(field, member): (&syn::Field, syn::Member)| {
        let place = quote_spanned!(field.ty.span()=> &mut self.#member);
        quote!(#root::plan::State::visit(#place, visitor);)
    };
    let visits = record.fields.iter().zip(record.fields.members()).map(visit);
    quote! {
        // SAFETY: a struct owns its fields, each of which is a state.
        unsafe impl #parameters #root::plan::State for #name #arguments #conditions {
            fn visit(&mut self, visitor: &mut #root::plan::Visitor<'_>) {
                #(#visits)*
            }
        }
    }
}
