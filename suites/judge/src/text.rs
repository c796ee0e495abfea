//! Reading and writing the pipeline's files.

use std::fmt::Display;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use examroom_suite::given::{bad, read_up_to};
use examroom_suite::{Fault, FaultKind, printable};
use regex::Regex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Of each entry of a log, each card and each report.
pub(crate) const FORMAT_VERSION: u64 = 1;
const MAX_BYTES: u64 = 256 << 20;

/// `what` is what the file should be.
pub(crate) fn read_yaml<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T, Fault> {
    let wrong =
        |error: serde_yaml::Error| bad(path, format_args!("it is not {what}: {:.300}", error.to_string()));
    let text = read_up_to(path, MAX_BYTES)?;
    check_nesting(&text).and_then(|()| serde_yaml::from_str(&text)).map_err(wrong)
}

/// The parser sees that brackets nest too deep only after a scan that takes quadratic time. They may as well be in
/// a string, so it is shown the text up to the first place that has many open.
fn check_nesting(text: &str) -> Result<(), serde_yaml::Error> {
    let mut depth = 0_usize;
    let deep = text.bytes().position(|byte| {
        depth = (depth + usize::from(b"[{".contains(&byte))).saturating_sub(b"]}".contains(&byte).into());
        depth > 2000
    });
    let error = deep.and_then(|end| serde_yaml::from_str::<Value>(&text[..end]).err());
    error.filter(|error| error.to_string().starts_with("recursion limit")).map_or(Ok(()), Err)
}

/// Refuses an entry that a later examroom wrote.
pub(crate) fn check_version(path: &Path, entry: &Value) -> Result<(), Fault> {
    match entry.get("format_version").is_none_or(|version| *version == FORMAT_VERSION) {
        true => Ok(()),
        false => Err(bad(
            path,
            format_args!("this examroom reads only `format_version: {FORMAT_VERSION}`; upgrade it"),
        )),
    }
}

/// Writes a list with sorted keys, as Kai's tools do.
pub(crate) fn write_yaml(path: &Path, list: &[impl Serialize]) -> Result<(), Fault> {
    let mut list = serde_json::to_value(list).map_err(Fault::host)?;
    list.sort_all_objects();
    write(path, serde_yaml::to_string(&list).map_err(Fault::host)?.as_bytes())
}

/// Replaces a file whole or not at all. `-` is standard output.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<(), Fault> {
    let written = match path.metadata() {
        _ if path == "-" => io::stdout().write_all(bytes),
        Ok(about) if !about.is_file() => fs::write(path, bytes),
        about => replace(&path.canonicalize().unwrap_or(path.into()), bytes, about.ok().map(|it| it.mode())),
    };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Fault::file("write", path)(error)),
        _ => Ok(()),
    }
}

fn replace(path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
    fs::create_dir_all(folder)?;
    let permissions = Permissions::from_mode(mode.unwrap_or(0o666));
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Refuses to write over an input.
pub(crate) fn check_apart(input: &Path, output: &Path) -> Result<(), Fault> {
    let identity =
        |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    match identity(input).is_some_and(|input| Some(input) == identity(output)) {
        true => Err(bad(output, "it is also an input; name another file to write")),
        false => Ok(()),
    }
}

/// A job that was done but for some rows, which makes the status 1.
pub(crate) fn shortfall(message: impl Display) -> Fault {
    Fault::new(FaultKind::Provider, printable(&message.to_string()))
}

/// The text of a value, if it has any.
pub(crate) fn words(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[expect(clippy::expect_used, reason = "each pattern is a constant that the tests use")]
pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn deep_nesting_is_refused_early_unless_it_is_text() {
        let deep = "[a, ".repeat(3000);
        assert!(
            check_nesting(&format!("- {deep}")).is_err() && check_nesting(&format!("- '{deep}'")).is_ok()
        );
    }

    proptest! {
        #[test]
        fn any_text_comes_back_from_yaml(text in r"([ \t\r\n#:'\x22|>a1-]|\x00|\x1b|\x{85}|\x{2028}|\x{feff}|---|\.\.\.){0,12}") {
            let folder = tempfile::tempdir().unwrap();
            let (path, entries) = (folder.path().join("a.yaml"), [serde_json::json!({ "a": { "b": text } })]);
            write_yaml(&path, &entries).unwrap();
            prop_assert_eq!(read_yaml::<Vec<Value>>(&path, "").unwrap(), entries);
        }
    }
}
