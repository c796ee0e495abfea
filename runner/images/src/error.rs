//! The crate's error, and who is to blame for it.

use std::fmt::Display;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use examroom_trees::shown;

/// Why an image could not be had. What a stranger wrote is escaped, so it is safe to print.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// The host refused or failed.
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: String, cause: io::Error },
    /// A file that the caller named cannot be used.
    #[error("cannot use {path}: {why}")]
    BadFile { path: String, why: String },
    /// The text names no image.
    #[error("cannot use `{}` for an image: {why}", shown(name.as_bytes()))]
    BadName { name: String, why: String },
    /// No image of this machine has the name.
    #[error("there is no image {} here; `examroom image list` shows those that are", shown(name.as_bytes()))]
    NotHere { name: String },
    /// Offline, the store lacks the image or a part of it.
    #[error(
        "it is not in the package store, and no registry is asked offline: prefetch it on a connected machine, \
         or bring it with `examroom image save` and `examroom image load`"
    )]
    NotStored,
    /// The registry was not reached, or failed.
    #[error("{why}")]
    Unavailable { why: String },
    /// The registry does not have the image, or does not give it to this user.
    #[error("{why}")]
    Refused { why: String },
    /// The operator's credentials, proxy or authorities cannot be used.
    #[error("{why}")]
    Settings { why: String },
    /// Content does not have the hash that names it.
    #[error("wrong digest: {what} should be {expected}, but is {found}")]
    WrongDigest { what: &'static str, expected: String, found: String },
    /// The image's programs do not run here.
    #[error("it is for {found}, and this machine is {wanted}")]
    WrongPlatform { found: String, wanted: String },
    /// An archive, a manifest or a configuration is damaged or not understood.
    #[error("{why}")]
    Malformed { why: String },
    /// A layer holds something that may not be unpacked.
    #[error("the entry {path} is refused: {why}")]
    BadEntry { path: String, why: &'static str },
    /// Something is too big.
    #[error("over the limit on {what} ({max})")]
    OverLimit { what: &'static str, max: u64 },
    /// A tree could not be read or removed.
    #[error(transparent)]
    Tree(#[from] examroom_trees::Error),
    /// A room, a build or a pull is using the images.
    #[error("another examroom is using the images; try again when it has ended")]
    InUse,
    /// The caller's flag was set.
    #[error("interrupted")]
    Interrupted,
    /// Says what was being done.
    #[error("{what}: {cause}")]
    While { what: String, cause: Box<Error> },
}

impl Error {
    /// Whether the tar, the tree or the image is at fault, rather than the host or the caller.
    pub fn blames_content(&self) -> bool {
        match self.root() {
            Error::Tree(cause) => cause.blames_content(),
            Error::WrongDigest { .. }
            | Error::WrongPlatform { .. }
            | Error::Malformed { .. }
            | Error::BadEntry { .. }
            | Error::OverLimit { .. } => true,
            _ => false,
        }
    }

    /// Whether the content, or what the caller named, is at fault, so that trying again will not help.
    pub fn blames_input(&self) -> bool {
        self.blames_content()
            || matches!(
                self.root(),
                Error::BadFile { .. }
                    | Error::BadName { .. }
                    | Error::NotHere { .. }
                    | Error::Refused { .. }
                    | Error::Settings { .. }
            )
    }

    /// The error without any [`Error::While`] around it.
    pub fn root(&self) -> &Error {
        match self {
            Error::While { cause, .. } => cause.root(),
            other => other,
        }
    }

    pub(crate) fn io<C: Into<io::Error>>(action: &'static str, path: &Path) -> impl FnOnce(C) -> Error {
        move |cause| Error::Io { action, path: shown(path.as_os_str().as_bytes()), cause: cause.into() }
    }

    pub(crate) fn bad_file(path: &Path, why: impl Display) -> Error {
        Error::BadFile { path: shown(path.as_os_str().as_bytes()), why: why.to_string() }
    }

    pub(crate) fn malformed(why: impl Display) -> Error {
        Error::Malformed { why: plain(why) }
    }

    pub(crate) fn bad_entry(path: &[u8], why: &'static str) -> Error {
        Error::BadEntry { path: shown(path), why }
    }

    pub(crate) fn truncated() -> Error {
        Error::malformed("the archive is truncated; copy or make it again")
    }

    /// Sorts out the failure of a chain of readers: the host's has a number, and a decoder's has none.
    pub(crate) fn reading(cause: io::Error) -> Error {
        match cause.downcast::<Error>() {
            Ok(own) => own,
            Err(cause) if cause.raw_os_error().is_some() => {
                Error::Io { action: "read", path: "the archive".into(), cause }
            }
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Error::truncated(),
            Err(cause) => {
                Error::malformed(format_args!("it is not a tar, or is truncated or damaged: {cause}"))
            }
        }
    }

    pub(crate) fn within(self, what: impl Display) -> Error {
        Error::While { what: plain(what), cause: Box::new(self) }
    }
}

/// Text that may quote a stranger, escaped and cut short.
pub(crate) fn plain(text: impl Display) -> String {
    shown(text.to_string().as_bytes())
}
