//! Reading the files that people write, and printing.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Fault, printable, toml_error};

const MAX_BYTES: u64 = 16 << 20;

/// A text of at most 16 MiB.
pub fn read(path: &Path) -> Result<String, Fault> {
    read_up_to(path, MAX_BYTES)
}

/// A text in UTF-8, less its byte order mark.
pub fn read_up_to(path: &Path, max_bytes: u64) -> Result<String, Fault> {
    let about = path.metadata().map_err(|cause| bad(path, cause))?;
    if !about.is_file() || about.len() > max_bytes {
        return Err(bad(path, format_args!("it must be a file of at most {} MiB", max_bytes >> 20)));
    }
    let bytes = fs::read(path).map_err(|cause| bad(path, cause))?;
    let text = String::from_utf8(bytes).map_err(|_| bad(path, "it is not UTF-8; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// A file of JSON.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Fault> {
    serde_json::from_str(&read(path)?).map_err(|error| bad(path, error))
}

/// A file of TOML.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, Fault> {
    let text = read(path)?;
    toml::from_str(&text).map_err(|error| Fault::input(toml_error(&path.to_string_lossy(), &text, &error)))
}

/// A value as the text of a file.
pub fn json(value: &impl Serialize) -> Result<String, Fault> {
    Ok(serde_json::to_string_pretty(value).map_err(Fault::host)? + "\n")
}

/// Writes that file, and its folders.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Fault> {
    let text = json(value)?;
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, text)).map_err(Fault::file("write", path))
}

/// Replaces that file durably, and whole or not at all.
pub fn replace_json(path: &Path, value: &impl Serialize) -> Result<(), Fault> {
    let (text, folder) = (json(value)?, path.parent().unwrap_or(path));
    let write = || {
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        std::io::Write::write_all(&mut draft, text.as_bytes()).and_then(|()| draft.as_file().sync_data())?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(Fault::file("write", path))
}

/// What is wrong with a file that the operator gave.
pub fn bad(path: &Path, why: impl Display) -> Fault {
    Fault::input(printable(&format!("{}: {why}", path.display())))
}

/// Prints one line, which may be hostile.
pub fn say(line: impl Display) -> Result<(), Fault> {
    match writeln!(io::stdout(), "{}", printable(&line.to_string())) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Fault::host(format_args!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}
