use std::fmt;

use examroom_grader::Fault;

/// Why examroom refused or failed. Its text names the cause and the fix. A command that fails is no error.
#[derive(Debug)]
pub struct Error(pub(crate) Fault);

impl Error {
    pub(crate) fn input(cause: impl fmt::Display) -> Self {
        Self(Fault::input(cause))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}
