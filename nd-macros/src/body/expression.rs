//! Rewriting expressions other than control flow.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    BinOp, Expr, ExprBinary, ExprCall, ExprCast, ExprLit, ExprMethodCall, ExprPath, ExprUnary, Ident, Lit, LitFloat,
    LitInt, Result, Type, UnOp, parse_quote,
};

use super::{Code, Rewriter, scope};
use crate::parameter::Kind;
use crate::types::word;
use crate::unsupported;

const SCALARS: [&str; 15] =
    ["bool", "f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize"];

/// An operator's function in `subset::operators`, and whether it assigns.
fn operator(op: &BinOp) -> Result<(Ident, bool)> {
    let (name, assigns) = match op {
        BinOp::Add(_) | BinOp::AddAssign(_) => ("add", matches!(op, BinOp::AddAssign(_))),
        BinOp::Sub(_) | BinOp::SubAssign(_) => ("sub", matches!(op, BinOp::SubAssign(_))),
        BinOp::Mul(_) | BinOp::MulAssign(_) => ("mul", matches!(op, BinOp::MulAssign(_))),
        BinOp::Div(_) | BinOp::DivAssign(_) => ("div", matches!(op, BinOp::DivAssign(_))),
        BinOp::Rem(_) | BinOp::RemAssign(_) => ("rem", matches!(op, BinOp::RemAssign(_))),
        BinOp::BitAnd(_) | BinOp::BitAndAssign(_) => ("bitand", matches!(op, BinOp::BitAndAssign(_))),
        BinOp::BitOr(_) | BinOp::BitOrAssign(_) => ("bitor", matches!(op, BinOp::BitOrAssign(_))),
        BinOp::BitXor(_) | BinOp::BitXorAssign(_) => ("bitxor", matches!(op, BinOp::BitXorAssign(_))),
        BinOp::Shl(_) | BinOp::ShlAssign(_) => ("shl", matches!(op, BinOp::ShlAssign(_))),
        BinOp::Shr(_) | BinOp::ShrAssign(_) => ("shr", matches!(op, BinOp::ShrAssign(_))),
        BinOp::Eq(_) => ("eq", false),
        BinOp::Ne(_) => ("ne", false),
        BinOp::Lt(_) => ("lt", false),
        BinOp::Le(_) => ("le", false),
        BinOp::Gt(_) => ("gt", false),
        BinOp::Ge(_) => ("ge", false),
        _ => return unsupported(op, "this operator"),
    };
    Ok((Ident::new(name, op.span()), assigns))
}

pub(super) fn is_assignment(expression: &Expr) -> bool {
    match expression {
        Expr::Binary(binary) => operator(&binary.op).is_ok_and(|(_, assigns)| assigns),
        other => matches!(other, Expr::Assign(_)),
    }
}

/// An expression without parentheses.
pub(super) fn bare(expression: &Expr) -> &Expr {
    match expression {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        other => other,
    }
}

/// Whether a name is written as a constant's is. Other names outside the function are kernel functions.
pub(super) fn is_constant(name: &Ident) -> bool {
    name.to_string().trim_start_matches('_').starts_with(char::is_uppercase)
}

impl Rewriter<'_> {
    /// An expression in a place that needs its value.
    pub(super) fn value(&mut self, expression: &Expr) -> Result<TokenStream> {
        if self.is_reference(expression) {
            return unsupported(expression, "a reference here: pass it straight to a function, or use `*`");
        }
        self.expression(expression).map(|code| quote_spanned!(expression.span()=> (#code)))
    }

    fn values<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<TokenStream>> {
        expressions.into_iter().map(|expression| self.value(expression)).collect()
    }

    fn is_reference(&self, expression: &Expr) -> bool {
        let kind = self.variable(bare(expression)).and_then(|variable| variable.kind.as_ref());
        matches!(bare(expression), Expr::Reference(_)) || kind.is_some_and(Kind::is_reference)
    }

    pub(super) fn expression(&mut self, expression: &Expr) -> Result<Code> {
        let (span, scope) = (expression.span(), scope());
        let subset = self.subset(span);
        Ok(Code::from(match bare(expression) {
            Expr::Block(block) => return self.labelled_block(block),
            Expr::If(branch) => return self.if_else(branch),
            Expr::Match(choice) => return self.match_arms(choice),
            Expr::ForLoop(head) if self.is_counted(head) => self.counted_loop(head)?,
            Expr::Loop(_) | Expr::While(_) | Expr::ForLoop(_) => return self.any_loop(bare(expression)),
            Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => return self.jump(bare(expression)),
            Expr::Lit(literal) => self.literal(&literal.lit, false)?,
            Expr::Path(path) if self.variable(bare(expression)).is_none() => self.outer_name(path),
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => self.read(bare(expression))?,
            Expr::Unary(unary) => match (&unary.op, bare(&unary.expr)) {
                (UnOp::Deref(_), _) => self.read(bare(expression))?,
                (UnOp::Neg(_), Expr::Lit(literal)) => self.literal(&literal.lit, true)?,
                (op, _) => {
                    let (name, operand) = (
                        Ident::new(if let UnOp::Neg(_) = op { "neg" } else { "not" }, op.span()),
                        self.value(&unary.expr)?,
                    );
                    quote_spanned!(span=> #subset::operators::#name(#operand, #scope))
                }
            },
            Expr::Binary(binary) => self.binary(binary)?,
            Expr::Assign(assignment) => self.assignment(&assignment.left, &assignment.right)?,
            Expr::Cast(cast) => self.cast(cast)?,
            Expr::Call(call) => self.call(call)?,
            Expr::MethodCall(call) => self.method_call(call)?,
            Expr::Tuple(tuple) => self.values(&tuple.elems).map(|parts| quote_spanned!(span=> (#(#parts,)*)))?,
            Expr::Array(array) => {
                self.values(&array.elems).map(|parts| quote_spanned!(span=> #subset::list([#(#parts),*])))?
            }
            Expr::Repeat(repeat) => {
                let (entry, len) = (self.value(&repeat.expr)?, &repeat.len);
                quote_spanned!(span=> #subset::Entry::repeat::<{ #len }>(#entry))
            }
            Expr::Struct(record) => {
                let (path, members) = (&record.path, record.fields.iter().map(|field| &field.member));
                let values = self.values(record.fields.iter().map(|field| &field.expr))?;
                let rest = self.values(record.rest.as_deref())?;
                quote_spanned!(span=> (#subset::Form::<__E, #path> { #(#members: #values,)* #(..#rest)* }))
            }
            Expr::Reference(_) => return unsupported(expression, "a reference here: pass it straight to a function"),
            Expr::Closure(_) => return unsupported(expression, "closures: write another #[kernel] function"),
            Expr::Macro(_) => return unsupported(expression, "macros"),
            Expr::Range(_) => return unsupported(expression, "a range outside the head of a `for`"),
            Expr::Let(_) => return unsupported(expression, "`if let` or `while let`: use `match`"),
            Expr::Unsafe(block) => return unsupported(block.unsafe_token, "`unsafe`"),
            _ => return unsupported(expression, "this kind of expression"),
        }))
    }

    pub(super) fn literal(&self, literal: &Lit, is_negative: bool) -> Result<TokenStream> {
        let (span, sign) = (literal.span(), is_negative.then(|| quote_spanned!(literal.span()=> -)));
        let subset = self.subset(span);
        let literal = match literal {
            Lit::Float(float) if self.has_other_floats && float.suffix().is_empty() => {
                let (single, double) = (float.base10_parse::<f32>()?.to_bits(), float.base10_parse::<f64>()?.to_bits());
                return Ok(
                    quote_spanned!(span=> #subset::Val::<__E, _>::float(#sign f32::from_bits(#single), #sign f64::from_bits(#double))),
                );
            }
            Lit::Int(integer) if integer.suffix().ends_with("size") => {
                LitInt::new(&format!("{}{}", integer.base10_digits(), integer.suffix().replace("size", "64")), span)
                    .into()
            }
            Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_) => literal.clone(),
            _ => return unsupported(literal, "literals other than numbers and bools"),
        };
        Ok(quote_spanned!(span=> #subset::Val::<__E, _>::constant(#sign #literal)))
    }

    /// A constant, or a kernel function as a value.
    pub(super) fn outer_name(&self, path: &ExprPath) -> TokenStream {
        let subset = self.subset(path.span());
        let is_function = self.signature.callbacks.iter().any(|(name, _)| path.path.is_ident(name));
        if !is_function && path.path.segments.last().is_some_and(|last| is_constant(&last.ident)) {
            quote_spanned!(path.span()=> #subset::Data::splat::<__E>(#path))
        } else {
            quote_spanned!(path.span()=> #path::KERNEL)
        }
    }

    fn binary(&mut self, binary: &ExprBinary) -> Result<TokenStream> {
        if let BinOp::And(_) | BinOp::Or(_) = binary.op {
            return self.short_circuit(binary);
        }
        let ((name, assigns), scope, subset) = (operator(&binary.op)?, scope(), self.subset(binary.op.span()));
        let apply = |left: TokenStream, right: TokenStream| quote_spanned!(binary.span()=> #subset::operators::#name(#left, #right, #scope));
        if assigns {
            self.update(&binary.left, &binary.right, apply)
        } else {
            Ok(apply(self.value(&binary.left)?, self.value(&binary.right)?))
        }
    }

    fn cast(&mut self, cast: &ExprCast) -> Result<TokenStream> {
        let (subset, ty, value) = (self.subset(cast.span()), &cast.ty, self.converted(&cast.expr, &cast.ty)?);
        Ok(quote_spanned!(cast.span()=> #subset::Val::convert::<#ty>(#value)))
    }

    /// A value that is converted to `ty`. Nothing else gives a literal there a type that holds it.
    fn converted(&mut self, expression: &Expr, ty: &Type) -> Result<TokenStream> {
        let (is_negative, magnitude) = match bare(expression) {
            Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => (true, bare(expr)),
            other => (false, other),
        };
        let typed = match magnitude {
            Expr::Lit(ExprLit { lit: Lit::Int(integer), .. }) if integer.suffix().is_empty() => {
                let suffix = if is_negative { "i64" } else { "u64" };
                LitInt::new(&format!("{}{suffix}", integer.base10_digits()), integer.span()).into()
            }
            Expr::Lit(ExprLit { lit: Lit::Float(float), .. }) if float.suffix().is_empty() => {
                // By way of f64, an f32 would be rounded twice.
                let suffix = if word(ty).is_some_and(|name| name == "f32") { "f32" } else { "f64" };
                LitFloat::new(&format!("{}{suffix}", float.base10_digits()), float.span()).into()
            }
            _ => return self.value(expression),
        };
        self.literal(&typed, is_negative)
    }

    /// A function of a scalar type, such as `f32::from` or `T::max`.
    fn scalar_call(&mut self, owner: &Type, function: &Ident, call: &ExprCall) -> Result<TokenStream> {
        let (span, scope, form) = (call.span(), scope(), self.signature.types.form(owner)?);
        let subset = self.subset(span);
        let source = match function.to_string().as_str() {
            "from" if call.args.len() == 1 => {
                let value = self.converted(&call.args[0], owner)?;
                return Ok(quote_spanned!(span=> #subset::Val::convert::<#owner>(#value)));
            }
            "from_f32" => quote!(f32),
            "from_f64" => quote!(f64),
            _ => {
                return self
                    .values(&call.args)
                    .map(|values| quote_spanned!(span=> <#form>::#function(#(#values,)* #scope)));
            }
        };
        self.values(&call.args)
            .map(|values| quote_spanned!(span=> #subset::Val::<__E, #source>::convert::<#owner>(#(#values),*)))
    }

    /// An argument of a kernel function, which may be a reference.
    fn argument(&mut self, expression: &Expr) -> Result<TokenStream> {
        match bare(expression) {
            Expr::Reference(reference) => {
                let (mutability, place) = (&reference.mutability, self.array(&reference.expr)?);
                Ok(quote_spanned!(reference.span()=> &#mutability #place))
            }
            name if self.variable(name).is_some_and(|variable| variable.kind.is_some()) => Ok(quote!(#name)),
            _ => self.value(expression),
        }
    }

    fn call(&mut self, call: &ExprCall) -> Result<TokenStream> {
        let (span, scope, types) = (call.span(), scope(), &self.signature.types);
        let subset = self.subset(span);
        let Expr::Path(ExprPath { path, qself: None, .. }) = bare(&call.func) else {
            return unsupported(&call.func, "a call of anything but a name");
        };
        if path.segments.len() == 1
            && path.segments[0].ident == self.signature.name
            && self.variable(bare(&call.func)).is_none()
        {
            return unsupported(path, "recursion: use a loop");
        }
        if let [owner, function] = &path.segments.iter().collect::<Vec<_>>()[..]
            && (SCALARS.iter().any(|name| owner.ident == name) || types.scalars.contains(&owner.ident))
        {
            return self.scalar_call(&parse_quote!(#owner), &function.ident, call);
        }
        let arguments = call.args.iter().map(|argument| self.argument(argument)).collect::<Result<Vec<_>>>()?;
        let variable = self.variable(bare(&call.func));
        // A parameter, or the generic parameter itself.
        let is_its_type = |(name, _): &&(Ident, _)| match variable {
            Some(variable) => matches!(&variable.kind, Some(Kind::Function(own)) if own == name),
            None => path.is_ident(name),
        };
        let callback = self.signature.callbacks.iter().find(is_its_type);
        if variable.is_some() && callback.is_none() {
            return unsupported(path, "a call of a variable that is not a parameter with an `Fn` bound");
        }
        if let Some((name, kinds)) = callback {
            let function = if variable.is_some() { quote!(#path) } else { quote!(#name::KERNEL) };
            if kinds.len() != arguments.len() {
                return Err(syn::Error::new_spanned(
                    call,
                    format!(
                        "the number of arguments is {} in its `Fn` bound, but {} here",
                        kinds.len(),
                        arguments.len()
                    ),
                ));
            }
            let packed = kinds.iter().zip(&arguments).map(|(kind, argument)| kind.packed(argument, types));
            return Ok(quote_spanned!(span=> #subset::apply(#function, (#(#packed,)*), #scope)));
        }
        let call = Ident::new("call", Span::call_site().located_at(path.span()));
        Ok(quote_spanned!(span=> #path::#call(#(#arguments,)* #scope)))
    }

    fn method_call(&mut self, call: &ExprMethodCall) -> Result<TokenStream> {
        let (ExprMethodCall { receiver, method, args, turbofish, .. }, scope) = (call, scope());
        let name = method.to_string();
        if let Some(turbofish) = turbofish {
            return unsupported(turbofish, "methods with generic arguments: convert with `as`");
        }
        if ["iter", "iter_mut", "into_iter"].contains(&name.as_str()) {
            return unsupported(method, "iterators: loop over a range of indices");
        }
        let is_atomic = name.starts_with("atomic_");
        if is_atomic {
            self.check_atomic(receiver, method)?;
        }
        let receiver = if is_atomic || ["len", "dim", "is_empty"].contains(&name.as_str()) {
            self.array(receiver)?
        } else {
            self.value(receiver)?
        };
        let mut arguments = Vec::new();
        for argument in args {
            arguments.push(if is_atomic && arguments.is_empty() {
                self.index_list(&[argument])?
            } else {
                self.value(argument)?
            });
        }
        Ok(quote_spanned!(call.span()=> #receiver.#method(#(#arguments,)* #scope)))
    }
}
