//! Finding the diffs in a patch, among mail headers and other prose.

use super::header::{self, GIT_HEADER, is_at_labels};
use super::hunks::{self, HUNK_START};
use super::reader::Reader;
use super::{Action, Body, FileDiff, LIMITS, binary};
use crate::limits::Budget;
use crate::{Error, Limit};

/// How `diff -r` reports a difference that it leaves out. Passing over one would give the wrong tree.
const OMISSIONS: [(&str, &str, &str); 4] = [
    ("Only in ", ": ", "diff left out a file that only one tree has; make the patch with `diff -ruN`"),
    ("Binary files ", " differ", NO_BINARY_DATA),
    ("Symbolic links ", " differ", "diff left out a changed link; make the patch with `git diff`"),
    ("File ", " while file ", "diff left out a change of kind; make the patch with `git diff`"),
];
const NO_BINARY_DATA: &str = "a binary file's contents are left out; make the patch with `git diff --binary`";

pub(super) fn commits(text: &[u8]) -> Result<Vec<Vec<FileDiff>>, Error> {
    let mut reader = Reader::new(text, 0);
    let (mut commits, mut diffs) = (Vec::new(), Vec::new());
    let mut files = Budget::new(Limit::ChangedFiles, LIMITS.changed_files);
    let mut inflated = Budget::new(Limit::ContentBytes, LIMITS.content_bytes);
    let (mut from_git, mut omission) = (false, None);
    while !reader.rest().is_empty() {
        let start = reader;
        let mut diff = if reader.is_at(GIT_HEADER) {
            from_git = true;
            header::read_git(&mut reader)?
        } else if is_at_plain_diff(reader) {
            header::read_plain(&mut reader)?
        } else {
            let line = skip_prose(&mut reader)?;
            if starts_mail(line) && !diffs.is_empty() {
                commits.push(std::mem::take(&mut diffs));
            }
            omission = omission.or_else(|| omitted(line).map(|why| (start, why)));
            continue;
        };
        // A change of kind is a deletion and a creation, but one changed file.
        let previous = diffs.last().filter(|last: &&FileDiff| last.action == Action::Delete);
        if !(diff.action == Action::Create && previous.is_some_and(|last| last.path == diff.path)) {
            files.spend(1, &diff.path)?;
        }
        diff.body = read_body(&mut reader, &mut inflated, &diff.path)?;
        check(&diff).map_err(|why| start.malformed(why))?;
        diffs.push(diff);
    }
    commits.push(diffs);
    match omission {
        // In git's output such a line can only be part of a commit message.
        Some((line, why)) if !from_git => Err(line.malformed(why)),
        _ if files.spent() == 0 && !text.trim_ascii().is_empty() => Err(Reader::new(text, 0)
            .malformed("this is not a patch; expected the output of `git diff` or `diff -ru`")),
        _ => Ok(commits),
    }
}

fn is_at_plain_diff(mut reader: Reader<'_>) -> bool {
    is_at_labels(&reader) && {
        reader.line();
        reader.line();
        reader.is_at(HUNK_START)
    }
}

fn skip_prose<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Error> {
    if reader.is_at(HUNK_START) {
        return Err(reader.malformed("a hunk with no `---` and `+++` lines before it"));
    }
    if reader.is_at("diff --cc ") || reader.is_at("diff --combined ") {
        return Err(reader.malformed("a merge's combined diff cannot be applied; diff against one parent"));
    }
    Ok(reader.line())
}

/// `git format-patch` starts each commit with this fixed date.
fn starts_mail(line: &[u8]) -> bool {
    line.starts_with(b"From ") && line.ends_with(b" Mon Sep 17 00:00:00 2001\n")
}

fn omitted(line: &[u8]) -> Option<&'static str> {
    let has = |text: &str| memchr::memmem::find(line, text.as_bytes()).is_some();
    let found = OMISSIONS.iter().find(|(start, middle, _)| line.starts_with(start.as_bytes()) && has(middle));
    found.map(|(_, _, why)| *why)
}

fn read_body(reader: &mut Reader<'_>, inflated: &mut Budget, path: &[u8]) -> Result<Body, Error> {
    if reader.field("Binary files ").is_some() {
        return Ok(Body::BinaryOmitted);
    }
    if reader.field("GIT binary patch").is_some() {
        // The reverse hunk that may follow is passed over as prose: its lines hold no spaces.
        let start = reader.position();
        binary::read(reader, inflated, path)?;
        return Ok(Body::Binary(start));
    }
    let start = reader.position();
    while reader.is_at(HUNK_START) {
        hunks::read(reader)?;
    }
    Ok(if reader.position() == start { Body::Unchanged } else { Body::Text(start..reader.position()) })
}

fn check(diff: &FileDiff) -> Result<(), &'static str> {
    match (&diff.body, &diff.action) {
        (Body::BinaryOmitted, Action::Delete) if diff.ids.is_some() => Ok(()),
        (Body::BinaryOmitted, _) => Err(NO_BINARY_DATA),
        (Body::Binary(_), _) if diff.ids.is_none() => Err("a binary patch needs an `index` line"),
        (Body::Unchanged, Action::Modify) if diff.new_mode.is_none() => {
            Err("a header with no change after it")
        }
        // A patch that was cut short after a header must not pass for one that makes an empty file.
        (Body::Unchanged, Action::Create | Action::Modify | Action::Rename { .. } | Action::Copy { .. })
            if diff.ids.as_ref().is_some_and(|(old, new)| old != new && !binary::is_named(b"", new)) =>
        {
            Err("the header announces new contents, but no hunk follows")
        }
        _ => Ok(()),
    }
}
