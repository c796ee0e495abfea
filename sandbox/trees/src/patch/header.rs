//! The lines that say which file a diff is for and what becomes of it.

use super::quote::unquote;
use super::reader::{Reader, number, split_once};
use super::{Action, BlobMode, Body, FileDiff, LIMITS};
use crate::Error;
use crate::names::{self, git_refuses, shown};

pub(super) const GIT_HEADER: &str = "diff --git ";
const NO_FILE: &[u8] = b"/dev/null";
const CONTRADICTION: &str = "the header contradicts its `---` and `+++` lines";
const BAD_NAME: &str = "a file's name is missing or badly quoted";

/// Reads `diff --git` and the header lines after it.
pub(super) fn read_git(reader: &mut Reader<'_>) -> Result<FileDiff, Error> {
    let start = *reader;
    let titled = reader.field(GIT_HEADER).and_then(split_title);
    let mut diff = blank_diff();
    let mut target = None;
    loop {
        let here = *reader;
        let name =
            |text| whole_name(text).ok_or_else(|| here.malformed(BAD_NAME)).and_then(|name| checked(&name));
        let mut action = None;
        if let Some(text) = reader.field("old mode ") {
            diff.old_mode = Some(mode(text, &here)?);
        } else if let Some(text) = reader.field("new mode ") {
            diff.new_mode = Some(mode(text, &here)?);
        } else if let Some(text) = reader.field("deleted file mode ") {
            (action, diff.old_mode) = (Some(Action::Delete), Some(mode(text, &here)?));
        } else if let Some(text) = reader.field("new file mode ") {
            (action, diff.new_mode) = (Some(Action::Create), Some(mode(text, &here)?));
        } else if let Some(text) = reader.field("rename from ") {
            action = Some(Action::Rename { from: name(text)? });
        } else if let Some(text) = reader.field("copy from ") {
            action = Some(Action::Copy { from: name(text)? });
        } else if let Some(text) = reader.field("rename to ").or_else(|| reader.field("copy to ")) {
            target = Some(name(text)?);
        } else if let Some(text) = reader.field("index ") {
            let (ids, mode_text) =
                split_once(text, b' ').map_or((text, None), |(ids, mode)| (ids, Some(mode)));
            diff.ids = object_ids(ids);
            if let Some(text) = mode_text {
                diff.old_mode = Some(mode(text, &here)?);
            }
        } else if reader.field("similarity index ").or_else(|| reader.field("dissimilarity index ")).is_none()
        {
            break;
        }
        if let Some(action) = action
            && std::mem::replace(&mut diff.action, action) != Action::Modify
        {
            return Err(
                here.malformed("the header creates, deletes, renames or copies its file more than once")
            );
        }
    }

    let labels = if is_at_labels(reader) { Some(read_labels(reader)?) } else { None };
    if matches!(diff.action, Action::Rename { .. } | Action::Copy { .. }) != target.is_some() {
        return Err(start.malformed("a rename or a copy needs both `from` and `to`"));
    }
    if let (Action::Rename { from } | Action::Copy { from }, Some(target)) = (&diff.action, target) {
        if labels.is_some_and(|(old, new)| !old.name.ends_with(from) || !new.name.ends_with(&target)) {
            return Err(start.malformed(CONTRADICTION));
        }
        return Ok(FileDiff { path: target, ..diff });
    }
    let mut spellings = Vec::new();
    if let Some((old, new)) = labels {
        match (old.name == NO_FILE, new.name == NO_FILE, &diff.action) {
            (true, false, Action::Create | Action::Modify) => diff.action = Action::Create,
            (false, true, Action::Delete | Action::Modify) => diff.action = Action::Delete,
            (false, false, _) => {}
            _ => return Err(start.malformed(CONTRADICTION)),
        }
        spellings.extend([old.name, new.name].into_iter().filter(|name| name != NO_FILE));
    }
    // `git diff --no-prefix` gives the same name twice.
    let prefixed = titled.as_ref().is_none_or(|(old, new)| old != new);
    spellings.extend(titled.into_iter().flat_map(|(old, new)| [old, new]));
    let mut paths = spellings.iter().map(|name| if prefixed { strip_prefix(name) } else { name });
    let path = paths.next().ok_or_else(|| start.malformed(BAD_NAME))?;
    if paths.any(|other| other != path) {
        return Err(start.malformed("the header names different files, but no rename or copy"));
    }
    Ok(FileDiff { path: checked(path)?, ..diff })
}

pub(super) fn is_at_labels(reader: &Reader<'_>) -> bool {
    let mut ahead = *reader;
    ahead.field("--- ").is_some() && ahead.is_at("+++ ")
}

/// Reads the `---` and `+++` of a diff that has no other header.
pub(super) fn read_plain(reader: &mut Reader<'_>) -> Result<FileDiff, Error> {
    let (old, new) = read_labels(reader)?;
    let first_hunk = { *reader }.line();
    let has_span = |span: &[u8]| memchr::memmem::find(first_hunk, span).is_some();
    let action = if old.name == NO_FILE || (old.is_at_epoch() && has_span(b"@@ -0,0 ")) {
        Action::Create
    } else if new.name == NO_FILE || (new.is_at_epoch() && has_span(b" +0,0 @@")) {
        Action::Delete
    } else {
        Action::Modify
    };
    let name = if new.name == NO_FILE { &old.name } else { &new.name };
    // Names under the same first folder, as in `diff -u src/a.orig src/a`, have no prefix.
    let first = |label: &Label| split_once(&label.name, b'/').map(|(first, _)| first.to_vec());
    let path = if first(&old) == first(&new) { name } else { strip_prefix(name) };
    Ok(FileDiff { path: checked(path)?, action, ..blank_diff() })
}

/// What follows `---` or `+++`.
struct Label {
    name: Vec<u8>,
    time: Vec<u8>,
}

impl Label {
    /// `diff -N` dates a missing file at the epoch, in local time.
    fn is_at_epoch(&self) -> bool {
        self.time.starts_with(b"1970-01-01 ") || self.time.starts_with(b"1969-12-31 ")
    }
}

fn read_labels(reader: &mut Reader<'_>) -> Result<(Label, Label), Error> {
    let start = *reader;
    let mut label = |prefix| {
        let text = reader.field(prefix)?;
        let (name, time) = if text.starts_with(b"\"") {
            unquote(text)?
        } else {
            let (name, time) =
                split_once(text, b'\t').unwrap_or((text.strip_suffix(b"\r").unwrap_or(text), b""));
            (name.to_vec(), time)
        };
        Some(Label { name, time: time.trim_ascii().to_vec() })
    };
    label("--- ").zip(label("+++ ")).ok_or_else(|| start.malformed(BAD_NAME))
}

fn blank_diff() -> FileDiff {
    let (action, body) = (Action::Modify, Body::Unchanged);
    FileDiff { path: Vec::new(), action, old_mode: None, new_mode: None, ids: None, body }
}

/// The two names after `diff --git`. Unquoted ones may hold spaces, so they can be told apart only if they
/// are equally long; where they are not, other lines name the files.
fn split_title(title: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let (old, rest) = match unquote(title) {
        Some(split) => split,
        None => title.split_at_checked(title.len() / 2).map(|(old, rest)| (old.to_vec(), rest))?,
    };
    Some((old, whole_name(rest.strip_prefix(b" ")?)?))
}

fn whole_name(text: &[u8]) -> Option<Vec<u8>> {
    if text.starts_with(b"\"") {
        unquote(text).filter(|(_, rest)| rest.is_empty()).map(|(name, _)| name)
    } else {
        Some(text.to_vec())
    }
}

/// Drops `a/` or the like. An absolute name, or one that starts with `..`, stays whole so as to be refused.
fn strip_prefix(name: &[u8]) -> &[u8] {
    match split_once(name, b'/') {
        Some((b"" | b"..", _)) | None => name,
        Some((_, rest)) => rest,
    }
}

fn checked(name: &[u8]) -> Result<Vec<u8>, Error> {
    LIMITS.check_path(name)?;
    let path = names::relative(names::as_path(name))?;
    if git_refuses(&path, false) {
        return Err(Error::BadPath { path: shown(&path), why: "it names .git" });
    }
    Ok(path)
}

fn mode(text: &[u8], line: &Reader<'_>) -> Result<BlobMode, Error> {
    match number(text, 8) {
        Some(mode @ 0o100000..=0o107777) if mode & 0o100 != 0 => Ok(BlobMode::Executable),
        Some(0o100000..=0o107777) => Ok(BlobMode::Plain),
        Some(0o120000) => Ok(BlobMode::Link),
        Some(0o160000) => Err(line.malformed("a submodule cannot be patched; use --ignore-submodules")),
        _ => Err(line.malformed("the mode is not that of a file or a link")),
    }
}

/// Text hunks need no object names, so made-up ones are dropped rather than refused.
fn object_ids(text: &[u8]) -> Option<(String, String)> {
    let (old, new) = str::from_utf8(text).ok()?.split_once("..")?;
    let valid = |id: &str| (4..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    (valid(old) && valid(new)).then(|| (old.to_ascii_lowercase(), new.to_ascii_lowercase()))
}
