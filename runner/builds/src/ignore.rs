//! `.dockerignore`. Unlike git's, a pattern starts at the root, and `!` can reach into an ignored folder.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::Error;
use crate::paths::{clean, literal_start, matches};

const MAX_RULES: usize = 2000;

#[derive(Default)]
pub(crate) struct Ignore(Vec<Rule>);

struct Rule {
    pattern: Vec<u8>,
    is_exception: bool,
}

impl Ignore {
    pub(crate) fn parse(text: &str) -> Result<Ignore, Error> {
        let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
        let rules = Vec::from_iter(lines.filter_map(Rule::parse));
        match rules.len() {
            ..=MAX_RULES => Ok(Ignore(rules)),
            _ => Err(Error::Content(format!(".dockerignore is over the limit of {MAX_RULES} patterns"))),
        }
    }

    /// The last rule that matches the path, or a folder above it, decides.
    pub(crate) fn ignores(&self, path: &Path) -> bool {
        let paths = || path.ancestors().filter(|path| !path.as_os_str().is_empty());
        let deciding = self.0.iter().rev().find(|rule| paths().any(|path| matches(&rule.pattern, path)));
        deciding.is_some_and(|rule| !rule.is_exception)
    }

    /// Whether an exception could match something in this folder.
    pub(crate) fn may_spare_inside(&self, folder: &Path) -> bool {
        let folder = folder.as_os_str().as_bytes();
        let reaches = |rule: &Rule| {
            let is_deep = rule.pattern.contains(&b'/') || rule.pattern == b"**";
            is_deep && literal_start(&rule.pattern).iter().zip(folder).all(|(a, b)| a == b)
        };
        self.0.iter().any(|rule| rule.is_exception && reaches(rule))
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Rule> {
        let line = line.trim();
        let cleaned = clean(Path::new(line.strip_prefix('!').unwrap_or(line).trim_start()));
        // To Docker, `**.log` crosses folders too.
        let widen = |name: &str| match name.strip_prefix("**") {
            Some(rest) if !rest.is_empty() => format!("**/*{rest}"),
            _ => name.into(),
        };
        let pattern = Vec::from_iter(cleaned.to_str()?.split('/').map(widen)).join("/").into_bytes();
        (!pattern.is_empty()).then(|| Rule { pattern, is_exception: line.starts_with('!') })
    }
}
