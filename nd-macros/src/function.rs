//! The items that a kernel function becomes.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::visit::{self, Visit};
use syn::{
    Expr, FnArg, GenericParam, Generics, Ident, ItemFn, Pat, Path, PathArguments, Result, ReturnType, Type, TypeParam,
    TypeParamBound, WherePredicate, parse_quote,
};

use crate::body::{self, scope};
use crate::parameter::{Kind, Usage};
use crate::types::{Types, bare, word};
use crate::unsupported;

/// The most parameters, for which `nd-core` has tuples.
const MOST_PARAMETERS: usize = 16;

pub struct Parameter {
    pub pattern: Pat,
    pub ty: Type,
    pub kind: Kind,
    /// Its name in the generated functions.
    pub name: Ident,
}

/// A function's signature, in which each kernel function that it takes has a generic parameter.
pub struct Signature {
    pub name: Ident,
    pub types: Types,
    generics: Generics,
    pub parameters: Vec<Parameter>,
    /// Each generic parameter that is a kernel function, with that function's parameters.
    pub callbacks: Vec<(Ident, Vec<Kind>)>,
    output: Type,
}

pub fn generic_names(generics: &Generics) -> Result<Vec<&Ident>> {
    let name = |parameter| match parameter {
        &GenericParam::Type(TypeParam { ref ident, .. }) | &GenericParam::Const(syn::ConstParam { ref ident, .. }) => {
            Ok(ident)
        }
        GenericParam::Lifetime(lifetime) => unsupported(lifetime, "lifetime parameters"),
    };
    generics.params.iter().map(name).collect()
}

fn returned(output: &ReturnType) -> Type {
    if let ReturnType::Type(_, ty) = output { (**ty).clone() } else { parse_quote!(()) }
}

/// The arguments of an `Fn` bound.
fn call_bound(parameter: &TypeParam) -> Option<syn::ParenthesizedGenericArguments> {
    parameter.bounds.iter().find_map(|bound| {
        let TypeParamBound::Trait(bound) = bound else { return None };
        if let PathArguments::Parenthesized(call) = &bound.path.segments.last()?.arguments {
            Some(call.clone())
        } else {
            None
        }
    })
}

/// Whether it has the bound `Data`, and so need not be a scalar.
pub fn is_any_data(parameter: &TypeParam) -> bool {
    parameter.bounds.iter().any(|bound| {
        matches!(bound, TypeParamBound::Trait(bound) if bound.path.segments.last().is_some_and(|last| last.ident == "Data"))
    })
}

impl Signature {
    fn new(signature: &syn::Signature, root: &Path) -> Result<Self> {
        let syn::Signature { constness, asyncness, unsafety, abi, .. } = signature;
        let qualifiers = quote!(#constness #asyncness #unsafety #abi);
        if !qualifiers.is_empty() {
            return unsupported(qualifiers, "this qualifier");
        }
        if let Some(surplus) = signature.inputs.get(MOST_PARAMETERS) {
            return unsupported(surplus, "more than 16 parameters: put some in a #[kernel] struct");
        }
        let (mut generics, mut inputs) = (signature.generics.clone(), Vec::new());
        for predicate in generics.where_clause.take().into_iter().flat_map(|clause| clause.predicates) {
            let WherePredicate::Type(bounded) = &predicate else { return unsupported(predicate, "this bound") };
            match generics.type_params_mut().find(|parameter| Some(&parameter.ident) == word(&bounded.bounded_ty)) {
                Some(parameter) => parameter.bounds.extend(bounded.bounds.clone()),
                None => return unsupported(predicate, "a bound on anything but a generic parameter"),
            }
        }
        for (at, input) in signature.inputs.iter().enumerate() {
            let FnArg::Typed(input) = input else { return unsupported(input, "`self`") };
            let mut ty = (*input.ty).clone();
            if let Type::ImplTrait(syn::TypeImplTrait { bounds, .. }) = bare(&input.ty) {
                let name = format_ident!("__F{at}");
                generics.params.push(parse_quote!(#name: #bounds));
                ty = parse_quote!(#name);
            }
            inputs.push(((*input.pat).clone(), ty));
        }
        let (functions, scalars): (Vec<_>, Vec<_>) =
            generics.type_params().partition(|parameter| call_bound(parameter).is_some());
        let scalars = scalars.into_iter().filter(|parameter| !is_any_data(parameter)).collect();
        let [functions, scalars] =
            [functions, scalars].map(|list| list.iter().map(|parameter| parameter.ident.clone()).collect::<Vec<_>>());
        let (types, mut callbacks) = (Types::new(root, scalars), Vec::new());
        for parameter in generics.type_params_mut() {
            let Some(call) = call_bound(parameter) else { continue };
            let kinds = call.inputs.iter().map(|ty| Kind::of(ty, &functions)).collect::<Result<Vec<_>>>()?;
            let (markers, output) = (kinds.iter().map(|kind| kind.marker(&types)), returned(&call.output));
            parameter.bounds = parse_quote!(#root::KernelFunction<Parameters = (#(#markers,)*), Output = #output>);
            callbacks.push((parameter.ident.clone(), kinds));
        }
        let parameter = |(at, (pattern, ty)): (usize, (Pat, Type))| {
            let name = if let Pat::Ident(name) = &pattern { name.ident.clone() } else { format_ident!("argument{at}") };
            Ok(Parameter { kind: Kind::of(&ty, &functions)?, pattern, ty, name })
        };
        let parameters = inputs.into_iter().enumerate().map(parameter).collect::<Result<_>>()?;
        Ok(Self {
            name: signature.ident.clone(),
            types,
            generics,
            parameters,
            callbacks,
            output: returned(&signature.output),
        })
    }

    /// The arguments of a launch for these parameters: a tuple, or the only one.
    fn arguments(&self, parameters: &[Parameter]) -> TokenStream {
        let arguments = parameters.iter().map(|parameter| parameter.kind.argument(&self.types));
        if parameters.len() == 1 { quote!(#(#arguments)*) } else { quote!((#(#arguments,)*)) }
    }

    /// The traits for the further launches that the parameters allow.
    fn launches(&self, this: &TokenStream) -> TokenStream {
        let (subset, generics, mut items) =
            (self.types.subset(Span::call_site()), &self.generics.params, TokenStream::new());
        let is_index = |ty: &Type| word(ty).is_some_and(|name| name == "usize");
        if let [Parameter { ty, .. }, rest @ ..] = &self.parameters[..]
            && (is_index(ty)
                || matches!(bare(ty), Type::Tuple(tuple) if (1..=6).contains(&tuple.elems.len()) && tuple.elems.iter().all(is_index)))
        {
            let rest = self.arguments(rest);
            items.extend(quote!(impl<#generics> #subset::OnGrid for #this { type Position = #ty; type Rest = #rest; }));
        }
        let is_output = |parameter: &Parameter| {
            parameter.ty.to_token_stream().to_string() == self.output.to_token_stream().to_string()
        };
        if self.parameters.len() == 2 && self.parameters.iter().all(is_output) {
            let state = self.arguments(&self.parameters[..1]);
            items.extend(quote!(impl<#generics> #subset::Associative for #this { type State = #state; }));
        }
        items
    }

    /// The function on plain values, unless it takes arrays that only a launch has.
    fn plain(&self, function: &ItemFn) -> Result<TokenStream> {
        let Self { name, generics, parameters, output, .. } = self;
        let (subset, scope, names) = (self.types.subset(Span::call_site()), scope(), generic_names(generics)?);
        let (mut before, mut arguments, mut after) = (Vec::new(), Vec::new(), Vec::new());
        for (at, Parameter { name, kind, ty, .. }) in parameters.iter().enumerate() {
            let held = format_ident!("held{at}", span = Span::mixed_site());
            let is_slice =
                matches!(bare(ty), Type::Reference(reference) if matches!(bare(&reference.elem), Type::Slice(_)));
            arguments.push(match kind {
                Kind::Value(_) => quote!(#subset::Data::splat(#name)),
                Kind::Reference(_) => quote!(&#subset::Data::splat(*#name)),
                Kind::Mutable(_) => {
                    before.push(quote!(let mut #held = #subset::Data::splat(*#name);));
                    after.push(quote!(*#name = #subset::Data::get(#held);));
                    quote!(&mut #held)
                }
                Kind::Array { usage: Usage::Reads, .. } if is_slice => quote!(&#subset::Window::of(#name)),
                Kind::Array { usage: Usage::Writes, .. } if is_slice => quote!(&mut #subset::Window::of_mut(#name)),
                Kind::Array { .. } => return Ok(TokenStream::new()),
                Kind::Function(_) => quote!(#name),
            });
        }
        let takes_function = parameters.iter().any(|parameter| matches!(parameter.kind, Kind::Function(_)));
        let declared = parameters.iter().map(|Parameter { name, ty, .. }| quote!(#name: #ty));
        let (ItemFn { attrs, vis, .. }, result) = (function, Ident::new("result", Span::mixed_site()));
        Ok(quote! {
            #(#attrs)*
            #[allow(dead_code, clippy::let_unit_value, clippy::too_many_arguments, clippy::unused_unit)]
            #[track_caller]
            #vis fn #name #generics (#(#declared),*) -> #output {
                #subset::plain(::std::stringify!(#name), #takes_function, |#scope| {
                    #(#before)*
                    let #result = #name::<#(#names),*>::call(#(#arguments,)* #scope);
                    #(#after)*
                    <#output as #subset::Data>::get(#result)
                })
            }
        })
    }
}

/// Whether a function has neither arrays nor calls.
struct Scalar(bool);

impl Visit<'_> for Scalar {
    fn visit_expr(&mut self, expression: &Expr) {
        self.0 &=
            !matches!(expression, Expr::Array(_) | Expr::Repeat(_) | Expr::Index(_) | Expr::Call(_) | Expr::Struct(_));
        visit::visit_expr(self, expression);
    }

    fn visit_type(&mut self, ty: &Type) {
        self.0 &= !matches!(ty, Type::Array(_) | Type::Reference(_));
        visit::visit_type(self, ty);
    }
}

pub fn expand(function: ItemFn, root: &Path) -> Result<TokenStream> {
    let signature = Signature::new(&function.sig, root)?;
    let Signature { name, types, generics, parameters, output, .. } = &signature;
    let (subset, scope, vis) = (types.subset(Span::call_site()), scope(), &function.vis);
    let (names, bounded) = (generic_names(generics)?, &generics.params);
    let this = quote!(#name<#(#names),*>);
    let unbounded = bounded.iter().map(|parameter| match parameter {
        GenericParam::Type(parameter) => parameter.ident.to_token_stream(),
        other => other.to_token_stream(),
    });
    let type_names = generics.type_params().map(|parameter| &parameter.ident);

    let variables: Vec<Ident> =
        (0..parameters.len()).map(|at| format_ident!("argument{at}", span = Span::mixed_site())).collect();
    let forms = parameters.iter().map(|parameter| parameter.kind.form(types)).collect::<Result<Vec<_>>>()?;
    let markers = parameters.iter().map(|parameter| parameter.kind.marker(types));
    let unpacked = parameters.iter().zip(&variables).map(|(parameter, variable)| parameter.kind.unpacked(variable));
    let (result, body) = (types.form(output)?, body::rewrite(&signature, &variables, &function)?);
    let (arguments, launches, plain) =
        (signature.arguments(parameters), signature.launches(&this), signature.plain(&function)?);
    let (docs, lints): (Vec<_>, Vec<_>) = function.attrs.iter().partition(|attribute| attribute.path().is_ident("doc"));
    let lints = lints.into_iter().filter(|attribute| attribute.path().is_ident("allow"));
    let mut is_scalar = Scalar(true);
    is_scalar.visit_signature(&function.sig);
    is_scalar.visit_block(&function.block);
    let Scalar(is_scalar) = is_scalar;
    let is_rare = function.attrs.iter().any(|attribute| attribute.path().is_ident("cold"));
    let written = parameters.iter().map(|parameter| &parameter.ty);
    Ok(quote! {
        #plain

        #(#docs)*
        #[allow(non_camel_case_types, dead_code)]
        #[derive(Clone, Copy, Debug)]
        #vis struct #name<#(#unbounded),*> {
            generics: ::std::marker::PhantomData<fn() -> (#(#type_names,)*)>,
        }

        #(#lints)*
        #[allow(dead_code, non_shorthand_field_patterns, unused_braces, unused_imports, unused_mut, unused_parens)]
        #[allow(clippy::all, clippy::pedantic)]
        impl<#bounded> #this {
            #[doc(hidden)]
            #[inline(always)]
            pub fn call<__E: #subset::Executor>(#(#variables: #forms,)* #scope: &mut #subset::Scope<__E>) -> #result {
                use #subset::{Entry as _, Indexed as _, KernelFunction as _, Writable as _};
                #(let _ = ::std::marker::PhantomData::<#written>;)*
                #subset::invoke::<Self, __E, #result>(#scope, #root::inlined!(move |#scope| #body))
            }
        }

        #[allow(unused_braces, unused_mut, clippy::all, clippy::pedantic)]
        impl<#bounded> #subset::KernelFunction for #this {
            const KERNEL: Self = Self { generics: ::std::marker::PhantomData };
            const NAME: &'static str = ::std::stringify!(#name);
            const IS_SCALAR: bool = #is_scalar;
            const IS_RARE: bool = #is_rare;
            type Parameters = (#(#markers,)*);
            type Arguments = #arguments;
            type Output = #output;

            #[inline(always)]
            fn apply<__E: #subset::Executor>(
                (#(mut #variables,)*): <Self::Parameters as #subset::Parameter>::Form<'_, __E>,
                #scope: &mut #subset::Scope<__E>,
            ) -> #subset::Form<__E, #output> {
                Self::call(#(#unpacked,)* #scope)
            }
        }

        #launches
    })
}
