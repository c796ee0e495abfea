//! A Dockerfile's text as logical lines: directives, comments, continuations and here-documents.
//!
//! The parser crates do not find a here-document in the middle of a command (`RUN cat >file <<EOF`), which
//! is the form that tasks use.

use std::path::Path;

use crate::Error;
use crate::error::{Refusal, wrong};
use crate::words;

const MAX_INSTRUCTIONS: usize = 1000;

pub(crate) struct Lines {
    pub(crate) escape: char,
    pub(crate) lines: Vec<Line>,
}

pub(crate) struct Line {
    pub(crate) number: usize,
    /// In upper case.
    pub(crate) keyword: String,
    pub(crate) rest: String,
    pub(crate) documents: Vec<Document>,
}

/// A here-document.
#[derive(Clone, Debug)]
pub(crate) struct Document {
    /// The word that announced it, such as `<<-"EOF"`.
    pub(crate) word: String,
    pub(crate) name: String,
    pub(crate) quoted: bool,
    strips_tabs: bool,
    /// As it stands in the file.
    pub(crate) raw: String,
}

pub(crate) fn read(file: &Path, text: &str) -> Result<Lines, Error> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let escape = directives(file, text)?;
    let mut physical = (1..).zip(text.lines());
    let mut lines = Vec::new();
    while let Some((number, first)) = physical.find(|(_, line)| has_content(line)) {
        if lines.len() == MAX_INSTRUCTIONS {
            return Err(
                Refusal::Wrong(format!("over the limit of {MAX_INSTRUCTIONS} instructions")).at(file, number)
            );
        }
        let line = logical(number, first, escape, &mut physical.by_ref().map(|(_, line)| line));
        lines.push(line.map_err(|refusal| refusal.at(file, number))?);
    }
    Ok(Lines { escape, lines })
}

impl Document {
    pub(crate) fn text(&self) -> String {
        match self.strips_tabs {
            true => self.raw.split_inclusive('\n').map(|line| line.trim_start_matches('\t')).collect(),
            false => self.raw.clone(),
        }
    }

    fn announced_by(word: &str) -> Option<Document> {
        let after = word.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix("<<")?;
        let written = after.strip_prefix('-').unwrap_or(after).trim_start();
        let name = written.replace(['"', '\'', '\\'], "");
        (!name.is_empty() && !name.contains('<')).then(|| Document {
            word: word.into(),
            quoted: name != written,
            name,
            strips_tabs: after.starts_with('-'),
            raw: String::new(),
        })
    }

    fn fill(&mut self, following: &mut dyn Iterator<Item = &str>) -> Result<(), Refusal> {
        for line in following {
            if self.name == if self.strips_tabs { line.trim_start_matches('\t') } else { line } {
                return Ok(());
            }
            self.raw.extend([line, "\n"]);
        }
        wrong(format!("the here-document never ends: add a line `{}`, with no spaces around it", self.name))
    }
}

/// Reads the `# name=value` lines at the top, and returns the escape character.
fn directives(file: &Path, text: &str) -> Result<char, Error> {
    let mut escape = '\\';
    let mut seen = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let Some((name, value)) = line.trim_start().strip_prefix('#').and_then(|rest| rest.split_once('='))
        else {
            break;
        };
        let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
        let refuse = |refusal: Refusal| Err(refusal.at(file, number));
        match (name.as_str(), value) {
            _ if seen.contains(&name) => return refuse(Refusal::Wrong(format!("`{name}` is set twice"))),
            ("escape", "`") => escape = '`',
            ("escape", "\\") | ("check", _) => {}
            ("escape", _) => return refuse(Refusal::Wrong("`escape` must be \\ or `".into())),
            ("syntax", _) if is_dockers_syntax(value) => {}
            ("syntax", _) => return refuse(Refusal::Unsupported(format!("`# syntax={value}`"))),
            _ => break,
        }
        seen.push(name);
    }
    Ok(escape)
}

fn is_dockers_syntax(image: &str) -> bool {
    let mut names = image.split('@').next().unwrap_or_default().rsplit('/');
    let last = names.next().and_then(|last| last.split(':').next());
    matches!((names.next(), last), (Some("docker"), Some("dockerfile" | "dockerfile-upstream")))
}

fn has_content(line: &str) -> bool {
    line.trim_start().chars().next().is_some_and(|first| first != '#')
}

fn logical<'a>(
    number: usize,
    first: &'a str,
    escape: char,
    following: &mut impl Iterator<Item = &'a str>,
) -> Result<Line, Refusal> {
    let mut whole = String::new();
    let mut next = Some(first);
    while let Some(line) = next.take() {
        match line.trim_end_matches([' ', '\t', '\r']).strip_suffix(escape) {
            Some(start) if !start.ends_with(escape) => {
                whole.push_str(start);
                next = following.find(|line| has_content(line));
            }
            _ => whole.push_str(line),
        }
    }
    let (keyword, rest) = words::first(whole.trim());
    let keyword = keyword.to_ascii_uppercase();
    let mut documents = Vec::new();
    if matches!(keyword.as_str(), "RUN" | "COPY" | "ADD") {
        let mut in_arithmetic = false;
        for word in words::split(rest, '\\') {
            if let Some(mut document) = Document::announced_by(word).filter(|_| !in_arithmetic) {
                document.fill(following)?;
                documents.push(document);
            }
            in_arithmetic = (in_arithmetic || word.contains("$((")) && !word.contains("))");
        }
    }
    Ok(Line { number, keyword, rest: rest.into(), documents })
}
