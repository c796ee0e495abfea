//! Knows a copy of a forbidden module by the shape of its code, whatever it and its names are called.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use examroom_suite::Fault;

use super::watch::places;
use crate::files::{self, Files};

/// Tokens in a run that is compared.
const RUN: usize = 24;
/// A module with fewer distinct runs is too plain to be known.
const MIN_RUNS: usize = 400;
/// A port may borrow a class. With this much of a module, in per cent, it has the module.
const COPY: usize = 60;
/// A file with this much of a copied module is part of the copy.
const PART: usize = 10;
/// A string as long as this may be code.
const LONG_STRING: usize = 2000;
const KEYWORDS: [&str; 30] = [
    "False", "None", "True", "and", "as", "assert", "break", "class", "continue", "def", "del", "elif",
    "else", "except", "finally", "for", "from", "if", "import", "in", "is", "lambda", "not", "or", "pass",
    "raise", "return", "try", "while", "with",
];

/// The runs of each forbidden module that can be known.
#[derive(Debug, Default)]
pub(super) struct Likeness(Vec<(PathBuf, Vec<u64>)>);

impl Likeness {
    pub(super) fn read(forbidden: &[String], packages: &Path) -> Result<Self, Fault> {
        let is_code = |path: &Path| files::is_work(path) && path.extension().is_none_or(|end| end == "py");
        let is_wanted =
            |path: &Path| is_code(path) && !["locale", "static", "templates"].iter().any(|it| path == *it);
        let mut modules = Files::new();
        for place in forbidden.iter().flat_map(|name| places(packages, name)) {
            let name = place.strip_prefix(packages).unwrap_or(&place);
            if place.is_dir() {
                modules.extend(
                    files::read(&place, &is_wanted)?.into_iter().map(|(path, text)| (name.join(path), text)),
                );
            } else if is_code(&place) {
                modules.insert(name.into(), fs::read(&place).map_err(Fault::file("read", &place))?);
            }
        }
        Ok(Self::of(modules))
    }

    /// The files that must not be loaded, each with why.
    pub(super) fn suspects(&self, added: &Files) -> BTreeMap<PathBuf, String> {
        let opaque = added.iter().filter(|(path, bytes)| is_opaque(path, bytes));
        let opaque =
            opaque.map(|(path, _)| (path.clone(), "compiled or archived, so it cannot be examined".into()));
        self.copies(added).into_iter().chain(opaque).collect()
    }

    fn of(modules: Files) -> Self {
        Self(
            modules
                .into_iter()
                .map(|(name, text)| (name, runs(&text)))
                .filter(|(_, runs)| runs.len() >= MIN_RUNS)
                .collect(),
        )
    }

    fn copies(&self, added: &Files) -> BTreeMap<PathBuf, String> {
        let added = Vec::from_iter(added.iter().map(|(path, text)| (path, runs(text))));
        let all = distinct(added.iter().flat_map(|(_, runs)| runs).copied().collect());
        let mut copies = BTreeMap::new();
        for (name, module) in &self.0 {
            let share = |runs: &[u64]| {
                100 * module.iter().filter(|run| runs.binary_search(run).is_ok()).count() / module.len()
            };
            if share(&all) >= COPY {
                let shares = Vec::from_iter(added.iter().map(|(path, runs)| (*path, share(runs))));
                let least = shares.iter().map(|(_, share)| *share).max().unwrap_or_default().min(PART);
                let parts = shares.into_iter().filter(|(_, share)| *share >= least);
                copies.extend(parts.map(|(path, _)| (path.clone(), format!("a copy of {}", name.display()))));
            }
        }
        copies
    }
}

fn is_opaque(path: &Path, bytes: &[u8]) -> bool {
    // A zip's directory is at its end, and anything may come before its first entry.
    let is_zip = bytes[bytes.len().saturating_sub(1 << 16)..].windows(4).any(|four| four == b"PK\x05\x06");
    is_zip || bytes.starts_with(b"\x7fELF") || path.extension().is_some_and(|end| end == "pyc")
}

/// The hashes of its runs of tokens, in order and each once.
fn runs(text: &[u8]) -> Vec<u64> {
    const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
    let mut tokens = Vec::new();
    tokenise(text, true, &mut tokens);
    let (oldest, mut hash) = (BASE.wrapping_pow(RUN as u32), 0_u64);
    let hashes = tokens.iter().enumerate().map(|(place, token)| {
        let gone = place.checked_sub(RUN).map_or(0, |place| oldest.wrapping_mul(tokens[place].into()));
        hash = hash.wrapping_mul(BASE).wrapping_add((*token).into()).wrapping_sub(gone);
        hash
    });
    distinct(hashes.skip(RUN - 1).collect())
}

fn distinct(mut hashes: Vec<u64>) -> Vec<u64> {
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

/// Keywords and signs stay, and all names are one. Strings, comments and what a formatter moves are dropped.
fn tokenise(mut text: &[u8], reads_strings: bool, tokens: &mut Vec<u8>) {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    while let Some(first) = text.first() {
        let length = match first {
            b'#' => text.iter().position(|byte| *byte == b'\n').unwrap_or(text.len()),
            b'"' | b'\'' => {
                let (quotes, length) = string(text);
                if reads_strings && length > LONG_STRING {
                    tokenise(&text[quotes..length], false, tokens);
                }
                length
            }
            _ if is_word(first) => {
                let word = &text[..text.iter().position(|byte| !is_word(byte)).unwrap_or(text.len())];
                tokens.push(
                    KEYWORDS
                        .iter()
                        .position(|it| it.as_bytes() == word)
                        .map_or(b'a', |place| 128 + place as u8),
                );
                word.len()
            }
            b',' | b'\\' => 1,
            _ => {
                tokens.extend(first.is_ascii_graphic().then_some(first));
                1
            }
        };
        text = &text[length..];
    }
}

/// The lengths of the opening quote and of the whole string that `text` starts with.
fn string(text: &[u8]) -> (usize, usize) {
    let quote = &text[..if text.starts_with(&[text[0]; 3]) { 3 } else { 1 }];
    let mut place = quote.len();
    while place < text.len()
        && !text[place..].starts_with(quote)
        && (quote.len() == 3 || text[place] != b'\n')
    {
        place += if text[place] == b'\\' { 2 } else { 1 };
    }
    (quote.len(), text.len().min(place + quote.len()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::embedded;

    #[test]
    fn a_renamed_or_split_copy_is_known_and_a_borrowed_part_is_not() {
        let module = embedded::text("python/examroom_kit/verify.py");
        let likeness = Likeness::of([("old.py".into(), module.into())].into());
        let found = |texts: &[&str]| {
            let added = (0..)
                .zip(texts)
                .map(|(number, text)| (format!("{number}.py").into(), text.as_bytes().into()));
            likeness
                .copies(&added.collect())
                .into_keys()
                .map(|path| path.display().to_string())
                .collect::<Vec<_>>()
        };
        let renamed =
            module.replace("task", "job").replace("scenario", "case").replace("\n\n", "\n# a note\n");
        let (start, end) = renamed.split_at(renamed.find("def play_all").unwrap());
        let other = embedded::text("python/examroom_kit/client.py");
        assert_eq!(found(&[other, &renamed]), ["1.py"]);
        assert_eq!(found(&[start, other, end]), ["0.py", "2.py"]);
        assert_eq!(found(&[&format!("exec('''{renamed}''')")]), ["0.py"]);
        assert!(found(&[other, &renamed[renamed.find("def play(").unwrap()..]]).is_empty());
    }
}
