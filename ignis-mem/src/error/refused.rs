use std::fmt;

use super::Error;

/// An error that hands back the value which the failed call would have consumed.
///
/// `?` turns it into a plain [`Error`] and drops the value.
pub struct Refused<T>(Box<(Error, T)>);

impl<T> Refused<T> {
    /// Pairs an error with the value to hand back.
    pub fn new(error: Error, value: T) -> Self {
        Self(Box::new((error, value)))
    }

    /// Why the call failed.
    pub fn error(&self) -> &Error {
        &self.0.0
    }

    /// The value: unchanged, unless the call's docs say otherwise.
    pub fn into_inner(self) -> T {
        self.0.1
    }

    /// Keeps the error and converts the value, for types that wrap a buffer.
    pub fn map<U>(self, wrap: impl FnOnce(T) -> U) -> Refused<U> {
        let (error, value) = *self.0;
        Refused::new(error, wrap(value))
    }
}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Self {
        refused.0.0
    }
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Refused").field(self.error()).finish_non_exhaustive()
    }
}

impl<T> fmt::Display for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error().fmt(f)
    }
}

impl<T> std::error::Error for Refused<T> {}
