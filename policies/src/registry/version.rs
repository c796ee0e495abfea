//! The order of versions in each registry.

use std::cmp::Ordering;

use super::RegistryKind;

/// Words in a version, oldest first. The empty one is a plain release, and an unknown one comes last.
const WORDS: [&[&str]; 8] = [
    &["dev"],
    &["a", "alpha"],
    &["b", "beta"],
    &["m", "milestone"],
    &["c", "cr", "pre", "rc"],
    &["snapshot"],
    &["", "final", "ga", "release"],
    &["post", "sp"],
];
const RELEASE: Piece = Piece::Word(6, "");

/// A run of letters, with its rank, or of digits, with its length. A number comes after any word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece<'a> {
    Word(usize, &'a str),
    Number(usize, &'a str),
}

/// Whether `version` is `last` or comes before it. One that cannot be placed does not.
pub(super) fn is_within(kind: RegistryKind, version: &str, last: &str) -> bool {
    let (version, last) = (version.to_ascii_lowercase(), last.to_ascii_lowercase());
    if let Some(next) = last.strip_suffix("-snapshot").filter(|_| kind == RegistryKind::Maven) {
        // The candidates for the coming release are made after its snapshots, though they sort before them.
        let is_plain = next.chars().all(|c| c.is_ascii_digit() || c == '.');
        let numbers = version.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        return loose(if is_plain { numbers } else { &version }, next) == Some(Ordering::Less);
    }
    // Any commit can be given a pseudo-version below every release.
    if kind == RegistryKind::Go && is_pseudo(&version) {
        return version == last;
    }
    compare(kind, &version, &last).is_some_and(Ordering::is_le)
}

pub(super) fn is_version(kind: RegistryKind, text: &str) -> bool {
    compare(kind, text, text).is_some()
}

fn compare(kind: RegistryKind, a: &str, b: &str) -> Option<Ordering> {
    let semantic = |text: &str| semver::Version::parse(text).ok();
    match kind {
        RegistryKind::Pypi => Some(a.parse::<pep440_rs::Version>().ok()?.cmp(&b.parse().ok()?)),
        RegistryKind::Npm | RegistryKind::Cargo => Some(semantic(a)?.cmp_precedence(&semantic(b)?)),
        RegistryKind::Go => {
            Some(semantic(a.strip_prefix('v')?)?.cmp_precedence(&semantic(b.strip_prefix('v')?)?))
        }
        RegistryKind::Apt => loose(upstream_part(a), upstream_part(b)),
        RegistryKind::Conda => {
            let [a, b] = [a, b].map(|text| text.split_once('!').unwrap_or(("0", text)));
            Some(loose(a.0, b.0)?.then(loose(a.1, b.1)?))
        }
        RegistryKind::Maven => loose(a, b),
    }
}

/// It ends in a time of 14 digits and a commit, however much of that is given.
fn is_pseudo(version: &str) -> bool {
    let mut parts = version.split('+').next().unwrap_or_default().rsplit(['-', '.']);
    parts.nth(1).is_some_and(|time| time.len() == 14)
}

/// A Debian version without its revision, or the mark of a repacked source.
fn upstream_part(version: &str) -> &str {
    let version = version.rsplit_once('-').map_or(version, |(upstream, _)| upstream);
    let repacked = ["+dfsg", "~dfsg", ".dfsg", "+ds", "~ds", "+repack"];
    repacked.iter().find_map(|mark| version.split_once(mark)).map_or(version, |(upstream, _)| upstream)
}

/// For versions with no grammar. Both must begin alike, so that `LATEST` is not taken for an early one.
fn loose(a: &str, b: &str) -> Option<Ordering> {
    let start = |text: &str| text.find(|c: char| c.is_ascii_digit());
    if a.get(..start(a)?) != b.get(..start(b)?) {
        return None;
    }
    let (a, b) = (pieces(a), pieces(b));
    let at = |index| (a.get(index).unwrap_or(&RELEASE), b.get(index).unwrap_or(&RELEASE));
    let mut pairs = (0..a.len().max(b.len())).map(at);
    Some(pairs.find(|(a, b)| a != b).map_or(Ordering::Equal, |(a, b)| a.cmp(b)))
}

/// Zeros before a word or the end are left out, so `1.0-rc1` equals `1.0.0-rc1`.
fn pieces(version: &str) -> Vec<Piece<'_>> {
    let alike = |a: &u8, b: &u8| a.is_ascii_digit() == b.is_ascii_digit();
    let parts = version.split(|c: char| !c.is_ascii_alphanumeric());
    let runs =
        parts.flat_map(|part| part.as_bytes().chunk_by(alike)).filter_map(|run| str::from_utf8(run).ok());
    let mut pieces = Vec::new();
    for run in runs.chain([""]) {
        if run.starts_with(|c: char| c.is_ascii_digit()) {
            let digits = run.trim_start_matches('0');
            pieces.push(Piece::Number(digits.len(), digits));
            continue;
        }
        while pieces.pop_if(|last| *last == Piece::Number(0, "")).is_some() {}
        let rank = WORDS.iter().position(|words| words.contains(&run));
        pieces.push(rank.map_or(Piece::Word(WORDS.len(), run), |rank| Piece::Word(rank, "")));
    }
    pieces
}
