//! Reading the files that people write, and printing.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use examroom_suite::{Fault, printable, toml_error};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_BYTES: u64 = 16 << 20;

pub(crate) fn read(path: &Path) -> Result<String, Fault> {
    let about = path.metadata().map_err(|cause| bad(path, cause))?;
    if !about.is_file() || about.len() > MAX_BYTES {
        return Err(bad(path, format_args!("it must be a file of at most {} MiB", MAX_BYTES >> 20)));
    }
    let bytes = fs::read(path).map_err(|cause| bad(path, cause))?;
    let text = String::from_utf8(bytes).map_err(|_| bad(path, "it is not UTF-8; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Fault> {
    serde_json::from_str(&read(path)?).map_err(|error| bad(path, error))
}

pub(crate) fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T, Fault> {
    serde_yaml::from_str(&read(path)?).map_err(|error| bad(path, error))
}

pub(crate) fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, Fault> {
    let text = read(path)?;
    toml::from_str(&text).map_err(|error| Fault::input(toml_error(&path.to_string_lossy(), &text, &error)))
}

pub(crate) fn json(value: &impl Serialize) -> Result<String, Fault> {
    Ok(serde_json::to_string_pretty(value).map_err(Fault::host)? + "\n")
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Fault> {
    let text = json(value)?;
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, text)).map_err(Fault::file("write", path))
}

/// What is wrong with a file that the operator gave.
pub(crate) fn bad(path: &Path, why: impl Display) -> Fault {
    Fault::input(printable(&format!("{}: {why}", path.display())))
}

/// Hostile text, cut to at most `most` characters.
pub(crate) fn cut(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.into(), |(end, _)| format!("{}[...]", &text[..end]))
}

/// Prints one line, which may be hostile.
pub(crate) fn say(line: impl Display) -> Result<(), Fault> {
    match writeln!(io::stdout(), "{}", printable(&line.to_string())) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Fault::host(format_args!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}
