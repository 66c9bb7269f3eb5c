//! Functions of two elements, along chosen axes.

use super::{ArrayOperand, Outcome, Subject, Yields};
use crate::eval::{Form, Seal};
use crate::{Axes, Result};

/// Functions of two elements, where the second operand spans chosen axes of the first.
pub trait Broadcast: Subject {
    /// Applies the op with axis `i` of `y` along `axes[i]`, and `y` repeated along the other axes.
    ///
    /// # Errors
    /// If the shape of `y` is not that of those axes, and as [`pairwise`](super::Pairwise::pairwise).
    fn broadcast<'y, R: Yields>(
        &self,
        op: BroadcastOp<R>,
        y: impl ArrayOperand<'y, Self>,
        axes: impl Into<Axes>,
    ) -> Result<Outcome<Self, R>> {
        self.call(op.call(Some(y.into_second(Seal)), Form::Spanning(axes.into())))
    }
}

impl<S: Subject> Broadcast for S {}

pairwise_again! {
    Broadcast BroadcastOp;
    0 Add "add" ["broadcastadd"] Add -> Same;
    1 Sub "sub" ["broadcastsub"] Sub -> Same;
    2 Mul "mul" ["broadcastmul"] Mul -> Same;
    3 Div "div" ["broadcastdiv"] Div -> Same;
    4 Rdiv "rdiv" ["broadcastrdiv"] Rdiv -> Same;
    5 Rsub "rsub" ["broadcastrsub"] Rsub -> Same;
    6 Copy "copy" ["broadcastcopy"] Copy -> Same;
}
