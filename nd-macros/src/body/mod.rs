//! Rewriting a function's body: blocks, statements and variables.

mod control;
mod counting;
mod expression;
mod matching;
mod place;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Attribute, Block, Expr, Ident, Item, ItemFn, Local, Pat, Result, Stmt};

use self::control::Target;
use crate::function::Signature;
use crate::parameter::Kind;
use crate::unsupported;

/// The variable that holds the active lanes.
pub fn scope() -> Ident {
    temporary("scope")
}

/// A variable that the user's code cannot see.
fn temporary(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

struct Variable {
    name: Ident,
    /// How many branches and loops are around its declaration.
    depth: usize,
    /// That of a parameter that is not a value.
    kind: Option<Kind>,
    /// Whether it counts the rounds of a loop that is the same in all lanes.
    is_counter: bool,
}

/// Rewritten code.
struct Code {
    tokens: TokenStream,
    /// Whether it always jumps away. Its type is then `()`.
    diverges: bool,
}

impl From<TokenStream> for Code {
    fn from(tokens: TokenStream) -> Self {
        Self { tokens, diverges: false }
    }
}

impl ToTokens for Code {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.tokens.to_tokens(tokens);
    }
}

struct Rewriter<'s> {
    signature: &'s Signature,
    /// Whether a float literal may be of a type that Rust has no literals for.
    has_other_floats: bool,
    /// Those in scope, the latest last.
    variables: Vec<Variable>,
    depth: usize,
    /// What can be left from here, the function first.
    targets: Vec<Target>,
    /// The first of the targets that a jump in the present region goes to.
    outermost_jump: usize,
}

fn mentions_half(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => name == "f16" || name == "bf16",
        TokenTree::Group(group) => mentions_half(group.stream()),
        _ => false,
    })
}

fn has_mut(pattern: &Pat) -> bool {
    struct Finder(bool);

    impl Visit<'_> for Finder {
        fn visit_pat_ident(&mut self, name: &syn::PatIdent) {
            self.0 |= name.mutability.is_some();
        }
    }
    let mut finder = Finder(false);
    finder.visit_pat(pattern);
    finder.0
}

/// Finds an attribute that rewriting would drop. Without its `cfg`, code would have another meaning.
#[derive(Default)]
struct FirstAttribute<'f>(Option<&'f Attribute>);

impl<'f> Visit<'f> for FirstAttribute<'f> {
    fn visit_attribute(&mut self, attribute: &'f Attribute) {
        self.0.get_or_insert(attribute);
    }

    fn visit_item(&mut self, _: &Item) {}
}

/// The body of the generic function, whose parameters have these names.
pub fn rewrite(signature: &Signature, names: &[Ident], function: &ItemFn) -> Result<TokenStream> {
    let mut attribute = FirstAttribute::default();
    attribute.visit_signature(&function.sig);
    attribute.visit_block(&function.block);
    if let Some(attribute) = attribute.0 {
        return unsupported(attribute, "attributes inside it: put `allow` or `cfg` on the function");
    }
    let has_other_floats = !signature.types.scalars.is_empty() || mentions_half(function.to_token_stream());
    let mut rewriter = Rewriter {
        signature,
        has_other_floats,
        variables: Vec::new(),
        depth: 0,
        targets: Vec::new(),
        outermost_jump: usize::MAX,
    };
    let mut bindings = Vec::new();
    for (parameter, name) in signature.parameters.iter().zip(names) {
        let (first, subset) = (rewriter.variables.len(), rewriter.subset(parameter.pattern.span()));
        let pattern = rewriter.pattern(&parameter.pattern)?;
        if let Kind::Value(_) = parameter.kind {
            // A copy, so that an assignment stays inside the function.
            let value = if has_mut(&parameter.pattern) {
                quote!(#subset::Lanes::<__E>::variable(#subset::Lanes::<__E>::read(&#name)))
            } else {
                quote!(#name)
            };
            bindings.push(quote!(let #pattern = #value;));
        } else if matches!(parameter.pattern, Pat::Ident(_) | Pat::Wild(_)) {
            rewriter.variables[first..].iter_mut().for_each(|variable| variable.kind = Some(parameter.kind.clone()));
            bindings.push(quote!(let #pattern = #name;));
        } else {
            return unsupported(&parameter.pattern, "a pattern for a reference: give it a name");
        }
    }
    let body = rewriter.function_body(&function.block)?;
    Ok(quote!({ #(#bindings)* #body }))
}

impl Rewriter<'_> {
    fn subset(&self, span: Span) -> TokenStream {
        self.signature.types.subset(span)
    }

    fn variable(&self, expression: &Expr) -> Option<&Variable> {
        let Expr::Path(path) = expression else { return None };
        self.variables.iter().rev().find(|variable| path.path.is_ident(&variable.name))
    }

    /// Rewrites something whose variables end with it.
    fn scoped<R>(&mut self, rewrite: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let known = self.variables.len();
        let result = rewrite(self);
        self.variables.truncate(known);
        result
    }

    fn block(&mut self, block: &Block) -> Result<Code> {
        self.scoped(|this| {
            let (mut statements, mut diverges) = (Vec::new(), false);
            for statement in &block.stmts {
                let code = this.statement(statement)?;
                diverges |= code.diverges;
                statements.push(code.tokens);
            }
            // What follows a jump counts for no lane.
            let end = diverges.then(|| quote!(;));
            Ok(Code { tokens: quote_spanned!(block.span()=> { #(#statements)* #end }), diverges })
        })
    }

    fn statement(&mut self, statement: &Stmt) -> Result<Code> {
        match statement {
            Stmt::Item(item @ (Item::Const(_) | Item::Use(_))) => Ok(item.to_token_stream().into()),
            Stmt::Item(item) => unsupported(item, "items other than `const` and `use`"),
            Stmt::Macro(call) => unsupported(call, "macros"),
            Stmt::Local(local) => self.declaration(local).map(Code::from),
            Stmt::Expr(expression, semicolon) => {
                let Code { tokens, diverges } = self.expression(expression)?;
                Ok(Code { tokens: if diverges { quote!(#tokens;) } else { quote!(#tokens #semicolon) }, diverges })
            }
        }
    }

    fn declaration(&mut self, local: &Local) -> Result<TokenStream> {
        let (pattern, ty) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, self.signature.types.form(&typed.ty)?),
            untyped => (untyped, quote!(_)),
        };
        let Some(init) = &local.init else {
            let Pat::Ident(name) = pattern else { return unsupported(pattern, "a pattern without a value") };
            let (subset, name) = (self.subset(local.span()), &name.ident);
            self.pattern(pattern)?;
            return Ok(quote!(let mut #name: #ty = #subset::Lanes::<__E>::zero();));
        };
        if let Some((keyword, _)) = &init.diverge {
            return unsupported(keyword, "`let else`");
        }
        let (mut value, subset) = (self.value(&init.expr)?, self.subset(local.span()));
        if has_mut(pattern) {
            value = quote_spanned!(init.expr.span()=> #subset::Lanes::<__E>::variable(#value));
        }
        let pattern = self.pattern(pattern)?;
        Ok(quote!(let #pattern: #ty = #value;))
    }

    /// Rewrites a pattern that always matches, and declares its variables.
    fn pattern(&mut self, pattern: &Pat) -> Result<TokenStream> {
        Ok(match pattern {
            Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => {
                self.variables.push(Variable {
                    name: name.ident.clone(),
                    depth: self.depth,
                    kind: None,
                    is_counter: false,
                });
                quote!(#name)
            }
            Pat::Wild(_) | Pat::Rest(_) => quote!(#pattern),
            Pat::Paren(inner) => self.pattern(&inner.pat)?,
            Pat::Tuple(tuple) => {
                let parts = tuple.elems.iter().map(|part| self.pattern(part)).collect::<Result<Vec<_>>>()?;
                quote_spanned!(tuple.span()=> (#(#parts,)*))
            }
            Pat::Struct(record) => {
                let (subset, path, rest) = (self.subset(record.span()), &record.path, &record.rest);
                let parts = record.fields.iter().map(|field| self.pattern(&field.pat)).collect::<Result<Vec<_>>>()?;
                let members = record.fields.iter().map(|field| &field.member);
                quote!(#subset::Form::<__E, #path> { #(#members: #parts,)* #rest })
            }
            _ => return unsupported(pattern, "this pattern: use names, tuples and structs"),
        })
    }
}
