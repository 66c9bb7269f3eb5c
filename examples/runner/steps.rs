//! Translates each step of a request into the public call that a user would make.

use nd4rs::ops::{Family, Op};
use nd4rs::prelude::*;
use nd4rs::{Axes, Literal, Slice};
use serde_json::Value;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub type LazyArray = Lazy<'static, nd4rs::Erased>;

/// Computes a value, given a way to get operand number i.
pub type Operation<A> = Box<dyn for<'a> Fn(&dyn Fn(usize) -> &'a A) -> nd4rs::Result<A>>;

/// A JSON object.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a Value);

impl<'a> Fields<'a> {
    fn field<T>(self, key: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<T> {
        Ok(read(&self.0[key]).ok_or_else(|| format!("the field {key:?} is missing or of the wrong type"))?)
    }

    pub fn text(self, key: &str) -> Result<&'a str> {
        self.field(key, Value::as_str)
    }

    /// A step's family and its op in that.
    fn name(self) -> Result<(&'a str, &'a str)> {
        self.text("op").map(|name| name.split_once('.').unwrap_or((name, "")))
    }

    pub fn flag(self, key: &str) -> bool {
        self.0[key] == true
    }

    pub fn list(self, key: &str) -> Result<&'a Vec<Value>> {
        self.field(key, Value::as_array)
    }

    pub fn names(self, key: &str) -> Result<Vec<String>> {
        self.field(key, |list| list.as_array()?.iter().map(|name| name.as_str().map(str::to_owned)).collect())
    }

    fn integer(self, key: &str) -> Result<i64> {
        self.field(key, Value::as_i64)
    }

    fn integers(self, key: &str) -> Result<Vec<i64>> {
        self.field(key, |list| list.as_array()?.iter().map(Value::as_i64).collect())
    }

    pub fn lengths(self, key: &str) -> Result<Vec<usize>> {
        self.integers(key)?.into_iter().map(|len| Ok(len.try_into()?)).collect()
    }

    fn literal(self, key: &str) -> Result<Literal> {
        self.field(key, |value| {
            let whole = value.as_bool().map(Literal::from).or(value.as_i64().map(Literal::from));
            whole.or(value.as_u64().map(Literal::from)).or(value.as_f64().map(Literal::from))
        })
    }

    fn axes(self) -> Result<Axes> {
        let axes = if self.0["axes"].is_null() { Axes::from(..) } else { self.integers("axes")?.into() };
        Ok(if self.flag("keepdims") { keepdims(axes) } else { axes })
    }

    fn slices(self) -> Result<Vec<Slice>> {
        let bound = |value: &Value| value.as_i64().map(|bound| bound as isize);
        let range = |parts: &Value| Slice::Range {
            start: bound(&parts[0]),
            stop: bound(&parts[1]),
            step: bound(&parts[2]).unwrap_or(1),
        };
        Ok(self.list("slices")?.iter().map(range).collect())
    }

    /// The op of that name, with the parameters that the step has for it.
    fn op<F: Family>(self, name: &str) -> Result<Op<F>> {
        let op = Op::from_name(name)?;
        let given = op.parameter_names().filter(|&name| !self.0[name].is_null());
        Ok(match given.map(|name| self.literal(name)).collect::<Result<Vec<_>>>()?[..] {
            [only] => op.with([only]),
            [first, second] => op.with([first, second]),
            _ => op,
        })
    }
}

/// Binds a step's arguments now, and makes the call on each evaluation.
macro_rules! operation {
    ($($name:ident = $argument:expr),* => |$operand:pat_param| $call:expr) => {{
        $(let $name = $argument;)*
        Box::new(move |$operand| $call)
    }};
}

/// The operation of a step that arrays and lazy arrays both have, or else the result of `$other`.
macro_rules! common {
    ($step:ident, $other:expr) => {
        match $step.name()? {
            ("where", "") => operation!(=> |v| v(0).clone().typed::<bool>()?.select(v(1), v(2))),
            ("transform", name) => operation!(op = $step.op(name)? => |v| v(0).transform(op)),
            ("pairwise", name) => operation!(op = $step.op(name)? => |v| v(0).pairwise(op, v(1))),
            ("scalar", name) => operation!(op = $step.op(name)?, value = $step.literal("value")? => |v| v(0).scalar(op, value)),
            ("broadcast", name) => operation!(op = $step.op(name)?, axes = $step.axes()? => |v| v(0).broadcast(op, v(1), axes.clone())),
            ("reduce", name) => operation!(op = $step.op(name)?, axes = $step.axes()? => |v| v(0).reduce(op, axes.clone())),
            ("reduce3", name) => operation!(op = $step.op(name)?, axes = $step.axes()? => |v| v(0).reduce3(op, v(1), axes.clone())),
            ("index_reduce", name) => operation!(op = $step.op(name)?, axes = $step.axes()? => |v| v(0).index_reduce(op, axes.clone())),
            ("all_pairs", name) => operation!(op = $step.op(name)? => |v| v(0).all_pairs(op, v(1))),
            _ => $other,
        }
    };
}

pub fn eager(step: Fields<'_>, device: &Device) -> Result<Operation<DynArray>> {
    Ok(common!(
        step,
        match step.name()? {
            ("cast", "") => operation!(dtype = step.text("dtype")?.parse()? => |v| v(0).cast_to(dtype)),
            ("view", "permute") => operation!(axes = step.integers("axes")? => |v| v(0).permute(&axes)),
            ("view", "reshape") => operation!(shape = step.integers("shape")? => |v| v(0).reshape(&shape)),
            ("view", "broadcast") => operation!(shape = step.lengths("shape")? => |v| v(0).broadcast_to(&shape)),
            ("view", "slice") => operation!(slices = step.slices()? => |v| Ok(v(0).slice(&slices))),
            ("contiguous", "") => operation!(=> |v| v(0).contiguous(Order::C)),
            ("matmul", "") => operation!(=> |v| v(0).matmul(v(1))),
            ("update", "") =>
                operation!(op = PairwiseOp::from_name(step.text("with")?)?, slices = step.slices()? => |v| {
                    let mut updated = v(0).clone();
                    updated.slice_mut(&slices).in_place().pairwise(op, v(1))?;
                    Ok(updated)
                }),
            ("concat", "") => operation!(axis = step.integer("axis")? => |v| nd4rs::concat([v(0), v(1)], axis)),
            ("take", "") => operation!(axis = step.integer("axis")? => |v| v(0).take(v(1), axis)),
            ("compress", "") => operation!(=> |v| v(0).compress(&v(1).clone().typed()?)),
            ("scatter_add", "") => operation!(=> |v| v(0).scatter_add(v(1), v(2), 0)),
            ("sort", "") => operation!(axis = step.integer("axis")? => |v| v(0).sort(axis)),
            ("argsort", "") => operation!(axis = step.integer("axis")? => |v| Ok(v(0).argsort(axis)?.erase())),
            ("topk", "") => operation!(k = step.integer("k")?.try_into()? => |v| Ok(v(0).top_k(k, -1)?.0)),
            ("cumsum", "") => operation!(axis = step.integer("axis")? => |v| v(0).cumsum(axis)),
            ("softmax", "") => operation!(axis = step.integer("axis")? => |v| v(0).softmax(axis)),
            ("special", name) => crate::science::special(name)?,
            ("least_squares", "") => crate::science::least_squares(step)?,
            ("load", "") => {
                let (device, name) = (device.clone(), step.text("name").ok().map(str::to_owned));
                operation!(path = step.text("path")?.to_owned() => |_| match &name {
                    Some(name) => nd4rs::io::Archive::open(&path)?.load_dyn(name, &device),
                    None => nd4rs::io::load_dyn(&path, &device),
                })
            }
            _ => return Err(format!("the runner has no op {:?}", step.text("op")?).into()),
        }
    ))
}

/// `None` for a step that lazy arrays do not have, such as a slice.
pub fn lazy(step: Fields<'_>) -> Result<Option<Operation<LazyArray>>> {
    Ok(Some(common!(
        step,
        match step.name()? {
            ("cast", "") => operation!(dtype = step.text("dtype")?.parse()? => |v| Ok(v(0).cast_to(dtype))),
            _ => return Ok(None),
        }
    )))
}
