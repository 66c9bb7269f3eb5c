//! The one error type.

use std::fmt;

/// The result of a fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes do not fit together, or a shape is too large.
    Shape,
    /// An axis is missing or repeated.
    Axis,
    /// An index is out of range.
    Index,
    /// Dtypes differ, or the op does not take this one.
    DType,
    /// Devices differ, or a device is not available.
    Device,
    /// No op has this name or code.
    UnknownOp,
    /// An argument is missing, surplus or meaningless.
    Argument,
    /// An integer was divided by zero.
    DivisionByZero,
    /// A matrix is singular, not positive definite or not finite, or its factorisation does not converge.
    Matrix,
    /// The host or the device has too little memory.
    OutOfMemory,
    /// A file could not be read or written.
    Io,
    /// A file's content is damaged or unsupported.
    Format,
    /// A driver or compiler failed.
    Backend,
    /// The device cannot compile or run a kernel.
    Unsupported,
    /// A progress callback has ended the job.
    Cancelled,
    /// A step does something that a plan cannot repeat, or a plan's state no longer fits it.
    Recording,
    /// The [check](crate::Device::set_finite_check) has found a new NaN or infinity.
    NotFinite,
}

/// An error whose message names the op, the actual shapes, dtypes or devices, and the remedy.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// An error of that kind with a one-line message.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Puts the op or file that was being worked on in front of the message.
    #[cold]
    #[must_use]
    pub fn during(self, subject: impl fmt::Display) -> Self {
        Self::new(self.kind(), format!("{subject}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

/// The message alone, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }
}

/// Returns an [`Error`] of the named [`ErrorKind`] with a formatted message.
#[macro_export]
#[doc(hidden)]
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)))
    };
}

/// How operators and named methods report an error: a panic at the caller's line.
#[inline]
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
