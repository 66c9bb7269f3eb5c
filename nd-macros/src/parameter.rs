//! The kinds of parameters, and what each becomes.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{GenericArgument, Ident, PathArguments, Result, Type};

use crate::types::{Types, bare, word};
use crate::unsupported;

#[derive(Clone)]
pub enum Kind {
    Value(Type),
    Reference(Type),
    Mutable(Type),
    /// A slice, a `Tensor` or an atomic array.
    Array {
        usage: Usage,
        element: Type,
        rank: TokenStream,
    },
    /// A kernel function, by the name of its type.
    Function(Ident),
}

#[derive(Clone)]
pub enum Usage {
    Reads,
    Writes,
    /// By the name of its type.
    Atomic(Ident),
}

impl Kind {
    /// `functions` are the generic parameters that are kernel functions.
    pub fn of(ty: &Type, functions: &[Ident]) -> Result<Self> {
        let Type::Reference(reference) = bare(ty) else {
            return Ok(word(ty)
                .filter(|name| functions.contains(name))
                .map_or_else(|| Self::Value(ty.clone()), |name| Self::Function(name.clone())));
        };
        let (target, is_mutable) = (bare(&reference.elem), reference.mutability.is_some());
        let usage = if is_mutable { Usage::Writes } else { Usage::Reads };
        let last = if let Type::Path(path) = target { path.path.segments.last() } else { None };
        let usage = match (target, last.map(|last| last.ident.to_string()).as_deref()) {
            (Type::Slice(slice), _) => {
                return Ok(Self::Array { usage, element: (*slice.elem).clone(), rank: quote!(1) });
            }
            (_, Some("Tensor")) => usage,
            (_, Some("AtomicSum" | "AtomicMin" | "AtomicMax")) if is_mutable => {
                return unsupported(reference.mutability, "`mut` on an atomic array: all items share it");
            }
            (_, Some(name @ ("AtomicSum" | "AtomicMin" | "AtomicMax"))) => {
                Usage::Atomic(Ident::new(name, Span::call_site()))
            }
            _ if is_mutable => return Ok(Self::Mutable(target.clone())),
            _ => return Ok(Self::Reference(target.clone())),
        };
        let arguments = match last.map(|last| &last.arguments) {
            Some(PathArguments::AngleBracketed(list)) => list.args.iter().collect(),
            _ => Vec::new(),
        };
        match arguments[..] {
            [GenericArgument::Type(element)] => Ok(Self::Array { usage, element: element.clone(), rank: quote!(1) }),
            [GenericArgument::Type(element), rank] => {
                Ok(Self::Array { usage, element: element.clone(), rank: quote!(#rank) })
            }
            _ => unsupported(target, "this without its element type and number of axes, such as `<f32, 2>`"),
        }
    }

    pub fn is_reference(&self) -> bool {
        matches!(self, Self::Reference(_) | Self::Mutable(_) | Self::Array { .. })
    }

    /// Its type in the rewritten function.
    pub fn form(&self, types: &Types) -> Result<TokenStream> {
        let subset = types.subset(Span::call_site());
        Ok(match self {
            Self::Value(ty) => types.form(ty)?,
            Self::Reference(ty) => types.form(ty).map(|form| quote!(&#form))?,
            Self::Mutable(ty) => types.form(ty).map(|form| quote!(&mut #form))?,
            Self::Array { usage, element, rank } => match (usage, types.element(element), self.marker(types)) {
                (Usage::Reads, element, _) => quote!(&impl #subset::Readable<__E, #element, #rank>),
                (Usage::Writes, element, _) => quote!(&mut impl #subset::Lendable<__E, #element, #rank>),
                (Usage::Atomic(_), element, marker) => quote!(&#subset::Window<'_, __E, #element, #rank, #marker>),
            },
            Self::Function(name) => quote!(#name),
        })
    }

    /// Its entry in `KernelFunction::Parameters`.
    pub fn marker(&self, types: &Types) -> TokenStream {
        let subset = types.subset(Span::call_site());
        match self {
            Self::Value(ty) | Self::Reference(ty) => quote!(#subset::ByValue<#ty>),
            Self::Mutable(ty) => quote!(#subset::Mutable<#ty>),
            Self::Array { usage, element, rank } => match (usage, types.element(element)) {
                (Usage::Reads, element) => quote!(#subset::ReadOnly<#element, #rank>),
                (Usage::Writes, element) => quote!(#subset::Tensor<#element, #rank>),
                (Usage::Atomic(name), element) => quote!(#subset::#name<#element, #rank>),
            },
            Self::Function(name) => quote!(#subset::Callback<#name>),
        }
    }

    /// Its entry in `KernelFunction::Arguments`.
    pub fn argument(&self, types: &Types) -> TokenStream {
        let (Self::Value(ty) | Self::Reference(ty)) = self else { return self.marker(types) };
        let subset = types.subset(Span::call_site());
        match bare(ty) {
            Type::Tuple(tuple) => {
                let arguments = tuple.elems.iter().map(|ty| Self::Value(ty.clone()).argument(types));
                quote!((#(#arguments,)*))
            }
            _ if types.is_generic(ty) => quote!(#subset::Generic<#ty>),
            _ => self.marker(types),
        }
    }

    /// Turns an argument of the rewritten function into one of `KernelFunction::apply`.
    pub fn packed(&self, argument: &TokenStream, types: &Types) -> TokenStream {
        let subset = types.subset(Span::call_site());
        match self {
            Self::Value(_) | Self::Function(_) => quote!(#argument),
            Self::Reference(_) => quote!(#subset::Lanes::<__E>::read(#argument)),
            Self::Mutable(_) => quote!(&mut *#argument),
            Self::Array { usage: Usage::Reads, .. } => quote!(#subset::Readable::share(&*#argument)),
            Self::Array { usage: Usage::Writes, .. } => quote!(#subset::Lendable::lend(#argument)),
            Self::Array { usage: Usage::Atomic(_), .. } => quote!((#argument).reborrow()),
        }
    }

    /// The reverse of [`packed`](Self::packed), for a variable.
    pub fn unpacked(&self, variable: &Ident) -> TokenStream {
        match self {
            Self::Value(_) | Self::Function(_) | Self::Mutable(_) => quote!(#variable),
            Self::Array { usage: Usage::Writes, .. } => quote!(&mut #variable),
            Self::Reference(_) | Self::Array { .. } => quote!(&#variable),
        }
    }
}
