//! The globs of a rule's `paths`.

use globset::{Candidate, GlobBuilder, GlobSet, GlobSetBuilder};
use percent_encoding::percent_decode_str;

use crate::UrlPath;

/// Whether a rule grants or denies. A grant is read narrowly, and a denial widely.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Allow,
    Deny,
}

/// `*` matches within a segment and `**` across segments. `/a/**` also matches `/a`.
#[derive(Debug, Clone)]
pub(crate) struct PathGlob {
    pattern: String,
    effect: Effect,
    spellings: GlobSet,
}

impl PathGlob {
    pub(crate) fn parse(text: &str, effect: Effect) -> Result<Self, String> {
        // Spelt as paths are, a pattern has no special character left but `*`.
        let pattern = UrlPath::parse(text).map_err(|error| error.to_string())?.as_str().to_owned();
        if pattern.split('/').any(|segment| segment.contains("**") && segment != "**") {
            return Err("`**` must be a whole segment, as in `/guide/**` or `/**/*.jar`".into());
        }
        let mut spellings = vec![pattern.clone()];
        spellings.extend(pattern.strip_suffix("/**").map(str::to_owned));
        if effect == Effect::Deny {
            spellings.extend(spellings.clone().iter().map(|spelling| decoded(spelling)));
            spellings.extend(spellings.clone().iter().map(|spelling| toggle_final_slash(spelling)));
            spellings.sort();
            spellings.dedup();
        }
        let mut set = GlobSetBuilder::new();
        for spelling in &spellings {
            let mut glob = GlobBuilder::new(spelling);
            glob.literal_separator(true).backslash_escape(false).case_insensitive(effect == Effect::Deny);
            set.add(glob.build().map_err(|error| error.kind().to_string())?);
        }
        let spellings = set.build().map_err(|error| error.kind().to_string())?;
        Ok(Self { pattern, effect, spellings })
    }

    pub(crate) fn matches(&self, path: &UrlPath) -> bool {
        let matches = |reading: &[u8]| self.spellings.is_match_candidate(&Candidate::from_bytes(reading));
        match self.effect {
            Effect::Allow => matches(path.as_str().as_bytes()),
            Effect::Deny => path.readings().any(matches),
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.pattern
    }

    pub(crate) fn matches_everything(&self) -> bool {
        self.pattern == "/**"
    }
}

impl PartialEq for PathGlob {
    fn eq(&self, other: &Self) -> bool {
        (&self.pattern, self.effect) == (&other.pattern, other.effect)
    }
}

fn decoded(pattern: &str) -> String {
    let literal = |part| globset::escape(&percent_decode_str(part).decode_utf8_lossy());
    pattern.split('*').map(literal).collect::<Vec<_>>().join("*")
}

fn toggle_final_slash(pattern: &str) -> String {
    pattern.strip_suffix('/').map_or_else(|| format!("{pattern}/"), str::to_owned)
}
