//! Reads what a file of an answer writes: as a patch, as a script with here-documents, or as it is.

use std::path::{Path, PathBuf};

/// No more is read of one file or hunk. Test data can be large, and its start is enough to know it by.
const MAX_BYTES: usize = 1 << 20;

/// Text that an answer puts in one file.
#[derive(Default)]
pub(super) struct Change {
    /// The file's path, or the end of it. Empty if it is not known.
    pub(super) target: PathBuf,
    /// The file that the text replaces or changes, if there may be one.
    pub(super) source: Option<PathBuf>,
    /// The text, or each hunk of it with its context.
    pub(super) after: Vec<String>,
    /// What each hunk replaces.
    pub(super) before: Vec<String>,
}

impl Change {
    fn whole(target: &Path, text: &str) -> Self {
        Self {
            target: target.into(),
            source: Some(target.into()),
            after: vec![start(text).into()],
            before: Vec::new(),
        }
    }
}

pub(super) fn start(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_BYTES)]
}

pub(super) fn read(name: &Path, text: &str) -> Vec<Change> {
    if name.extension().is_some_and(|extension| extension == "sh" || extension == "bash") {
        return script(name, text);
    }
    patch(name, text).unwrap_or_else(|| vec![Change::whole(name, text)])
}

/// None unless it is named like a patch, or is mostly hunks.
fn patch(name: &Path, text: &str) -> Option<Vec<Change>> {
    let (mut changes, mut lines, mut bytes) = (Vec::<Change>::new(), text.split_inclusive('\n'), 0);
    let mut source = None;
    while let Some(line) = lines.next() {
        if let Some(path) = line.strip_prefix("--- ") {
            source = patched_path(path);
        } else if let Some(path) = line.strip_prefix("+++ ") {
            let target = patched_path(path).unwrap_or_default();
            changes.push(Change { target, source: source.take(), ..Change::default() });
        } else if let (Some(lengths), Some(change)) = (hunk_lengths(line), changes.last_mut()) {
            let (before, after) = hunk(&mut lines, lengths);
            bytes += before.len() + after.len();
            change.before.push(start(&before).into());
            change.after.push(start(&after).into());
        }
    }
    let is_named = name.extension().is_some_and(|extension| extension == "patch" || extension == "diff");
    (bytes > 0 && (is_named || 3 * bytes >= text.len())).then_some(changes)
}

fn patched_path(text: &str) -> Option<PathBuf> {
    let path = text.split('\t').next()?.trim().trim_matches('"');
    let inside = path.strip_prefix("a/").or_else(|| path.strip_prefix("b/"));
    (path != "/dev/null").then(|| inside.unwrap_or(path).into())
}

fn hunk_lengths(line: &str) -> Option<(usize, usize)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let length = |range: &str| range.split_once(',').map_or(Some(1), |(_, length)| length.parse().ok());
    Some((length(old)?, length(new)?))
}

fn hunk<'a>(
    lines: &mut impl Iterator<Item = &'a str>,
    (mut old, mut new): (usize, usize),
) -> (String, String) {
    let (mut before, mut after) = (String::new(), String::new());
    while (old > 0 || new > 0)
        && let Some(line) = lines.next()
    {
        let text = line.strip_prefix(['+', '-', ' ']).unwrap_or(line);
        for (side, left, other) in [(&mut before, &mut old, '+'), (&mut after, &mut new, '-')] {
            if !line.starts_with([other, '\\']) {
                side.push_str(text);
                *left = left.saturating_sub(1);
            }
        }
    }
    (before, after)
}

/// Each here-document, and then the script's own lines.
fn script(name: &Path, text: &str) -> Vec<Change> {
    let (mut changes, mut own, mut lines) = (Vec::new(), String::new(), text.split_inclusive('\n'));
    while let Some(line) = lines.next() {
        own.push_str(line);
        let Some(end) = delimiter(line) else { continue };
        let body: String = lines.by_ref().take_while(|line| line.trim() != end).collect();
        let target = redirected(line);
        match patch(target.unwrap_or(Path::new("")), &body) {
            Some(patched) => changes.extend(patched),
            None => changes.extend(document(target, &body)),
        }
    }
    changes.push(Change::whole(name, &own));
    changes
}

/// A document that goes to no file is a program, which often holds the new code in long strings.
fn document(target: Option<&Path>, body: &str) -> Vec<Change> {
    let strings = ["\"\"\"", "'''"].into_iter().flat_map(|quotes| body.split(quotes).skip(1).step_by(2));
    let strings = strings.filter(|_| target.is_none());
    strings.chain([body]).map(|text| Change::whole(target.unwrap_or(Path::new("")), text)).collect()
}

fn delimiter(line: &str) -> Option<&str> {
    let word = line.split_once("<<")?.1.trim_start_matches(['-', ' ', '\\', '\'', '"']);
    let word = word.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next()?;
    Some(word).filter(|word| word.starts_with(|c: char| c.is_alphabetic() || c == '_'))
}

fn redirected(line: &str) -> Option<&Path> {
    let rest = line.split_once("tee ").or_else(|| line.split_once('>'))?.1.trim_start_matches('>');
    let word = rest.split(|c: char| c.is_whitespace() || "<;|&".contains(c));
    word.map(|word| word.trim_matches(['"', '\'']))
        .find(|word| !word.is_empty() && *word != "-a")
        .map(Path::new)
}
