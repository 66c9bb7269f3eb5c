//! Programs as text, which is both how they are shown and how they are saved.

mod parse;
mod print;

use std::fmt;

use super::Access;
use crate::Fault;
use crate::lanes::{Binary, Compare, Unary};

/// The first word of a listing.
const FORMAT: &str = "nd4rs-ir";
/// The version that is written. Every later release reads it too.
const VERSION: u32 = 1;
/// The last line, without which a listing that was cut off could pass for a whole one.
const LAST_LINE: &str = "finish";

/// An enum whose variants have words in a listing. The words are part of the format.
trait Spelled: Copy {
    fn word(self) -> &'static str;
    fn from_word(word: &str) -> Option<Self>;
}

macro_rules! spellings {
    ($($Enum:ident { $($Variant:ident $word:literal),* })*) => {$(
        impl Spelled for $Enum {
            fn word(self) -> &'static str {
                match self { $(Self::$Variant => $word,)* }
            }

            fn from_word(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$Variant),)*
                    _ => None,
                }
            }
        }
    )*};
}

spellings! {
    Unary {
        Neg "neg", Abs "abs", Not "not", Sqrt "sqrt", Floor "floor", Ceil "ceil", Trunc "trunc", Rint "rint",
        RoundF16 "round_f16", RoundBf16 "round_bf16"
    }
    Binary {
        Add "add", Sub "sub", Mul "mul", Div "div", Rem "rem", And "and", Or "or", Xor "xor", Shl "shl", Shr "shr"
    }
    Compare { Eq "eq", Ne "ne", Lt "lt", Le "le" }
    Access { Read "read", Write "write", Add "add", Min "min", Max "max" }
    Fault { DivisionByZero "division_by_zero", IndexOutOfRange "index_out_of_range", Parameter "parameter" }
}

/// A user's text as a message shows it: short, and on one line.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(40) {
            Some((cut, _)) => write!(f, "`{}…`", self.0[..cut].escape_debug()),
            None => write!(f, "`{}`", self.0.escape_debug()),
        }
    }
}
