//! The Markdown in which a model gives Kai its fix.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

pub(super) const REASONING: &str = "reasoning";
pub(super) const FILE: &str = "updated_file";
pub(super) const MORE: &str = "additional_information";

static KNOWN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)^[ *]*(?:(reasoning)|(updated[ _](?:[!-~]+[ _])?file)|(additional[ _]information))(?:[ _]\([ -~]*\))?[ *:]*$",
    )
});

/// The section that Kai asked for under this heading, which may also name a language or be optional.
pub(super) fn known(heading: &str) -> Option<&'static str> {
    let found = KNOWN.captures(heading.trim())?;
    [REASONING, FILE, MORE]
        .into_iter()
        .zip(1..)
        .find(|(_, group)| found.get(*group).is_some())
        .map(|(key, _)| key)
}

/// The text under each heading. [`FILE`] is the file alone, and is there only if the reply has one.
pub(super) fn sections(reply: &str, filename: &str) -> BTreeMap<String, String> {
    let reply = &with_closing_fence(reply);
    // A block that is never closed would hide the headings after it.
    let mut sections =
        Some(split(reply, true)).filter(|it| it.contains_key(FILE)).unwrap_or_else(|| split(reply, false));
    let file = sections.remove(FILE).and_then(|section| file(&section, filename));
    sections.values_mut().for_each(|text| *text = text.trim().into());
    sections.extend(file.map(|file| (FILE.into(), file)));
    sections
}

/// Gives a fence that ends a line of code a line of its own, if a block would otherwise stay open.
fn with_closing_fence(reply: &str) -> String {
    let (mut blocks, mut lines) =
        (Blocks::default(), Vec::from_iter(reply.split_inclusive('\n').map(String::from)));
    lines.iter().for_each(|line| _ = blocks.take(line));
    let last = lines.iter_mut().rfind(|line| line.contains("```")).filter(|_| !blocks.open.is_empty());
    if let Some(line) = last
        && let Some(code) =
            line.trim_end().strip_suffix("```").filter(|code| !code.contains("``") && !code.trim().is_empty())
    {
        *line = format!("{code}\n```\n");
    }
    lines.concat()
}

fn split(reply: &str, heeds_blocks: bool) -> BTreeMap<String, String> {
    let (mut sections, mut key, mut blocks) = (BTreeMap::<String, String>::new(), None, Blocks::default());
    for line in reply.split_inclusive('\n') {
        let is_code = heeds_blocks && blocks.take(line) != Line::Prose;
        let title = line.trim_start().trim_start_matches('#');
        let is_marked = line.trim_start().starts_with(['#', '*']);
        let other = line.strip_prefix("## ").map(|title| title.trim().to_lowercase().replace(' ', "_"));
        match known(title).filter(|_| is_marked).map(String::from).or(other).filter(|_| !is_code) {
            Some(heading) => key = Some(heading),
            None => key.iter().for_each(|key| sections.entry(key.clone()).or_default().push_str(line)),
        }
    }
    sections
}

/// The first block in the file's language, or else the first. With no block, a section of several lines is the file.
fn file(section: &str, filename: &str) -> Option<String> {
    let (mut found, mut blocks) = (Vec::<(String, String)>::new(), Blocks::default());
    for line in section.split_inclusive('\n') {
        match (blocks.take(line), found.last_mut()) {
            (Line::Opening(language), _) => found.push((language.to_lowercase(), String::new())),
            (Line::Code(code), Some((_, text))) => text.push_str(code),
            _ => {}
        }
    }
    let extension = filename.rsplit('.').next().unwrap_or_default().to_lowercase();
    let fitting = found
        .iter()
        .find(|(language, _)| *language == extension || (language, &*extension) == (&"python".into(), "py"));
    let text = match fitting.or(found.first()) {
        Some((_, text)) => text,
        None => Some(section).filter(|text| text.trim().contains('\n'))?,
    };
    let text = text.trim_start_matches(['\r', '\n']).trim_end();
    (!text.is_empty()).then(|| format!("{text}\n"))
}

/// Follows fenced blocks, line by line.
#[derive(Default)]
struct Blocks {
    /// The length of each open fence. A file may hold blocks of its own.
    open: Vec<usize>,
}

#[derive(PartialEq)]
enum Line<'a> {
    Prose,
    Opening(&'a str),
    Code(&'a str),
}

impl Blocks {
    fn take<'a>(&mut self, line: &'a str) -> Line<'a> {
        let rest = line.trim().trim_start_matches('`');
        let ticks = line.trim().len() - rest.len();
        let opens = ticks >= 3 && !rest.contains('`');
        match self.open.last().copied() {
            None if opens => {
                self.open.push(ticks);
                return Line::Opening(rest.trim());
            }
            None => return Line::Prose,
            Some(length) if ticks >= length && rest.is_empty() => _ = self.open.pop(),
            Some(length) if opens && ticks == length => self.open.push(ticks),
            Some(_) => {}
        }
        Line::Code(if self.open.is_empty() { "" } else { line })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_found_whole_or_not_at_all() {
        let text = "# Title\n## Reasoning\n```sh\nls\n```\n";
        for (section, expected) in [
            (
                format!("## Updated File\n```md\n{text}```\n## Additional Information (optional)\nNone."),
                Some(text),
            ),
            (format!("### Updated Markdown File:\nSee:\n```xml\n<a/>\n```\n````md\n{text}````"), Some(text)),
            ("```\n**Updated File**\n```\ncut\noff".into(), Some("cut\noff\n")),
            (
                "## Updated File\n```md\none\ntwo```\n## Additional Information\nNone.".into(),
                Some("one\ntwo\n"),
            ),
            ("## Updated File\none\ntwo\n".into(), Some("one\ntwo\n")),
            ("## Updated File\nNo change is needed.\n".into(), None),
            ("## Updated File\n```md\n\n```\n".into(), None),
            ("```md\na snippet\n```".into(), None),
        ] {
            let read = sections(&format!("=== Ai Message ===\n\n## Reasoning\nBecause.\n{section}"), "a.md");
            assert_eq!(read.get(FILE).map(String::as_str), expected, "{section}");
            assert!(read[REASONING].starts_with("Because.") && read.len() <= 3, "{read:?}");
        }
    }
}
