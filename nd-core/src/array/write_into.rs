//! Ops whose results go into an existing array.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::eval::{Call, Raw};
use crate::ops::Subject;
use crate::{Argument, Erased, Kind, Result, View, ViewMut};

/// A first operand with a place for the result. Every op can be called on it, and then gives `()`.
///
/// The place must have the result's dtype and shape, though elementwise operands are broadcast to it. An op that
/// fails leaves it as it was.
#[must_use = "nothing happens until an op is called on it"]
pub struct WriteInto<'a, T: Kind> {
    /// `None` if it is the target.
    source: Option<&'a Raw>,
    target: Raw,
    /// Ops write through `&self`, so this is not `Sync`.
    borrows: PhantomData<Cell<&'a mut T>>,
}

impl<T: Kind> View<'_, T> {
    /// Makes the next op write into `target`, as in `x.write_into(&mut y).exp()`.
    #[track_caller]
    pub fn write_into<'b, U: Kind>(&'b self, target: impl Into<ViewMut<'b, U>>) -> WriteInto<'b, T> {
        WriteInto { source: Some(&self.raw), target: target.into().raw, borrows: PhantomData }
    }

    /// Makes the next op overwrite this array, as in `x.in_place().exp()`.
    #[track_caller]
    pub fn in_place(&mut self) -> WriteInto<'_, T> {
        WriteInto { source: None, target: self.view_mut().raw, borrows: PhantomData }
    }
}

impl<T: Kind> ViewMut<'_, T> {
    /// Makes the next op overwrite these elements, as in `x.slice_mut(s![1..]).in_place().exp()`.
    pub fn in_place(&mut self) -> WriteInto<'_, T> {
        WriteInto { source: None, target: self.raw.lend(), borrows: PhantomData }
    }
}

impl<T: Kind> Subject for WriteInto<'_, T> {
    type Elem = T;
    type Output<U: Kind> = ();
    type Second<'y> = Argument<'y, Erased>;

    fn call<U: Kind>(&self, call: Call<Argument<'_, Erased>>) -> Result<()> {
        call.run(self.source.unwrap_or(&self.target), Some(&self.target)).map(drop)
    }
}
