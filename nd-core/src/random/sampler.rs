//! What a distribution is to the loops that fill arrays, and to kernel functions.

use super::philox::{Cursor, Word};
use crate::Fault;
use crate::lanes::{Compute, Executor, Mask, Numeric, Scope, Types, Value, Values};

/// A distribution, in two steps: a block becomes a raw value for each of several neighbouring items, and each item
/// applies its parameters to its own.
pub(crate) trait Sampler: 'static {
    /// Its name in messages.
    const NAME: &'static str;
    /// The name of each parameter.
    const PARAMETERS: &'static [&'static str];
    /// What [`accepts`](Self::accepts) asks for, as a remedy.
    const RULE: &'static str;
    /// How many items share a block: a word each. If it is 1, there is no first step.
    const SHARE: usize = 16 / size_of::<Self::Word>();
    type Word: Word;
    type Raw: Numeric;
    type Parameters: Types;
    type Output: Compute;

    /// The raw values of two neighbours.
    #[inline(always)]
    fn pair<E: Executor>(a: Value<E, Self::Word>, b: Value<E, Self::Word>) -> Pair<E, Self::Raw> {
        (a.cast(), b.cast())
    }

    fn accepts<E: Executor>(parameters: Values<E, Self::Parameters>) -> Mask<E>;

    /// An item's value. It may take further blocks from the cursor.
    fn finish<E: Executor>(
        scope: &mut Scope<E>,
        cursor: &mut Cursor<E>,
        raw: Value<E, Self::Raw>,
        parameters: Values<E, Self::Parameters>,
    ) -> Value<E, Self::Output>;
}

pub(crate) type Pair<E, T> = (Value<E, T>, Value<E, T>);

/// The raw values of the group that the cursor numbers. Only the first `SHARE` count.
#[inline(always)]
pub(crate) fn group<S: Sampler, E: Executor>(cursor: &mut Cursor<E>) -> [Value<E, S::Raw>; 4] {
    if const { S::SHARE == 1 } {
        return [Value::of(0); 4];
    }
    let words = cursor.group_block(S::SHARE);
    let (a, b) = S::pair(words[0], words[1]);
    let (c, d) = if const { S::SHARE == 4 } { S::pair(words[2], words[3]) } else { (a, b) };
    [a, b, c, d]
}

/// What [`group`] has for the one item that the cursor numbers.
#[inline(always)]
pub(super) fn raw_of_item<S: Sampler, E: Executor>(cursor: &mut Cursor<E>) -> Value<E, S::Raw> {
    if const { S::SHARE == 1 } {
        return Value::of(0);
    }
    let mut shared = Cursor { index: cursor.index >> S::SHARE.ilog2(), ..*cursor };
    let (mut block, place) = (shared.group_block::<S::Word>(S::SHARE), cursor.index.cast::<u32>());
    cursor.position = shared.position;
    let has_bit = inlined!(|bit: u32| (place & Value::splat(bit)).ne(Value::splat(0)));
    if const { S::SHARE == 4 } {
        (block[0], block[1]) = (has_bit(2).select(block[2], block[0]), has_bit(2).select(block[3], block[1]));
    }
    let (even, odd) = S::pair(block[0], block[1]);
    has_bit(1).select(odd, even)
}

/// [`Sampler::finish`], with a fault for parameters that are out of range if it `checks`.
#[inline(always)]
pub(crate) fn finish_checked<S: Sampler, E: Executor>(
    scope: &mut Scope<E>,
    cursor: &mut Cursor<E>,
    raw: Value<E, S::Raw>,
    parameters: Values<E, S::Parameters>,
    checks: bool,
) -> Value<E, S::Output> {
    if checks {
        scope.raise(!S::accepts::<E>(parameters), Fault::Parameter);
    }
    if const { S::SHARE > 1 } {
        return S::finish(scope, cursor, raw, parameters);
    }
    // With such parameters a rejection loop might never end.
    let value;
    (value, cursor.position) = scope.when(
        S::accepts::<E>(parameters),
        (Value::of(0), cursor.position),
        inlined!(|scope| {
            let mut own = *cursor;
            (S::finish(scope, &mut own, raw, parameters), own.position)
        }),
    );
    value
}

/// Makes attempts until one is accepted, and gives its value. Each goes on where the last left the cursor.
#[inline(always)]
pub(super) fn until_accepted<E: Executor, T: Numeric>(
    scope: &mut Scope<E>,
    cursor: &mut Cursor<E>,
    (is_accepted, value): (Mask<E>, Value<E, T>),
    attempt: impl Fn(&mut Scope<E>, &mut Cursor<E>) -> (Mask<E>, Value<E, T>),
) -> Value<E, T> {
    let start = *cursor;
    let (_, value, position) = scope.repeat(
        (is_accepted, value, start.position),
        inlined!(|(is_accepted, ..): (Mask<E>, Value<E, T>, Value<E, u32>)| !is_accepted),
        inlined!(|scope, (.., position)| {
            let mut own = Cursor { position, ..start };
            let (is_accepted, value) = attempt(scope, &mut own);
            (is_accepted, value, own.position)
        }),
    );
    cursor.position = position;
    value
}
