//! Structs of parameters.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Fields, ItemStruct, Path, Result};

use crate::function::{generic_names, is_any_data};
use crate::types::Types;

/// The struct, a twin whose fields are held as a kernel function holds them, and the traits that tie the two.
pub fn expand(record: &ItemStruct, root: &Path) -> Result<TokenStream> {
    let ItemStruct { vis, ident: name, generics, fields, .. } = record;
    if !matches!(fields, Fields::Named(_)) || fields.is_empty() || generics.where_clause.is_some() {
        return Err(syn::Error::new_spanned(name, "a #[kernel] struct has named fields, and no `where` clause"));
    }
    let scalars = generics.type_params().filter(|parameter| !is_any_data(parameter));
    let types = Types::new(root, scalars.map(|parameter| parameter.ident.clone()).collect());
    let (subset, form, parameters, names) =
        (types.subset(Span::call_site()), format_ident!("__{name}Form"), &generics.params, generic_names(generics)?);
    let forms = fields.iter().map(|field| types.form(&field.ty)).collect::<Result<Vec<_>>>()?;
    let (visibilities, plain) = (fields.iter().map(|field| &field.vis), fields.iter().map(|field| &field.ty));
    let fields: Vec<_> = fields.iter().map(|field| &field.ident).collect();
    Ok(quote! {
        #record

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #vis struct #form<__E: #subset::Executor, #parameters> { #(#visibilities #fields: #forms,)* }

        #root::__fieldwise!(data [#parameters] #name<#(#names),*>, #name, #form<__E, #(#names),*>, #form; #(#fields: #plain),*);
        #root::__fieldwise!(lanes [#parameters] #form<__E, #(#names),*>, #form; #(#fields),*);
    })
}
