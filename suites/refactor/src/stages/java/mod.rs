//! The two checks of a Java refactoring: that it happened, and that behaviour was kept.

mod build;
mod command;
mod detector;
mod paths;
mod precedent;
mod reports;
mod tampering;
mod trust;

use std::path::PathBuf;

pub(super) use self::build::Build;
pub(crate) use self::command::is_parsable;
pub(super) use self::detector::Detector;
pub(crate) use self::detector::REFACTORINGS;

/// The method that is to be refactored. The tests that have to do with it may change.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    file: PathBuf,
    method: String,
    /// Whether its callers have to change.
    vanishes: bool,
    /// The file and the name of each method that got its code.
    heirs: Vec<(PathBuf, String)>,
}
