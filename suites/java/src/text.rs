//! Text, and patterns to find in it.

use examroom_suite::Fault;
pub(crate) use examroom_suite::jvm::text::same_offsets;
pub(crate) use examroom_suite::{decode, some_of};
use regex::Regex;

/// One of this crate's own patterns.
pub(crate) fn pattern(text: &str) -> Result<Regex, Fault> {
    Regex::new(text).map_err(Fault::host)
}
