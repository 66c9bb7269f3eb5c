//! The `#[kernel]` attribute and `#[derive(State)]`. Use them through `nd4rs` or `nd-core`.
//!
//! `#[kernel]` only rewrites plain Rust into calls of `nd_core::subset`, which are generic over the executor. It sees no types,
//! so rustc checks the result, and each rewritten construct keeps its place in the source.

mod body;
mod function;
mod parameter;
mod record;
mod state;
mod types;

use proc_macro::TokenStream;
use syn::{Item, Path, parse_quote};

/// Makes a function, or a struct of parameters, usable on every device.
///
/// The function stays callable on plain values, and gets a type of the same name that implements `KernelFunction`.
/// `docs/kernels.md` describes the subset of Rust that it may use. Under another name for the crate, write
/// `#[kernel(crate = name)]`.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(options, item, parse_quote!(::nd_core))
}

/// Makes a function, or a struct of parameters, usable on every device.
///
/// The function stays callable on plain values, and gets a type of the same name that implements `KernelFunction`.
/// `docs/kernels.md` describes the subset of Rust that it may use. Under another name for the crate, write
/// `#[kernel(crate = name)]`.
#[proc_macro_attribute]
pub fn facade_kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(options, item, parse_quote!(::nd4rs))
}

/// Makes a struct of arrays and their like the state of a plan.
#[proc_macro_derive(State)]
pub fn state(item: TokenStream) -> TokenStream {
    state::expand(syn::parse_macro_input!(item), &parse_quote!(::nd_core)).into()
}

/// Makes a struct of arrays and their like the state of a plan.
#[proc_macro_derive(FacadeState)]
pub fn facade_state(item: TokenStream) -> TokenStream {
    state::expand(syn::parse_macro_input!(item), &parse_quote!(::nd4rs)).into()
}

fn expand(options: TokenStream, item: TokenStream, mut root: Path) -> TokenStream {
    let parser = syn::meta::parser(|option| match option.path.is_ident("crate") {
        true => option.value()?.parse().map(|path| root = path),
        false => Err(option.error("the only option is `crate = path`")),
    });
    syn::parse_macro_input!(options with parser);
    let expanded = match syn::parse_macro_input!(item) {
        Item::Fn(function) => function::expand(function, &root),
        Item::Struct(record) => record::expand(&record, &root),
        other => Err(syn::Error::new_spanned(other, "#[kernel] goes on a function or a struct")),
    };
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The error for a construct outside the subset.
fn unsupported<T>(construct: impl quote::ToTokens, what: &str) -> syn::Result<T> {
    Err(syn::Error::new_spanned(construct, format!("a kernel function cannot have {what}")))
}
