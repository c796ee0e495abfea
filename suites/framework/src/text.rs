//! Reading the files that people write, and printing.

use std::path::Path;

use examroom_suite::Fault;
pub(crate) use examroom_suite::given::{bad, json, read, read_json, read_toml, say, write_json};
use serde::de::DeserializeOwned;

pub(crate) fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T, Fault> {
    serde_yaml::from_str(&read(path)?).map_err(|error| bad(path, error))
}

/// Hostile text, cut to at most `most` characters.
pub(crate) fn cut(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.into(), |(end, _)| format!("{}[...]", &text[..end]))
}
