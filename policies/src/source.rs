//! What a policy was made from, so that a record can name it.

use std::sync::Arc;

use crate::Policy;
use crate::policy::add_new;

/// A file, a preset or an `--allow` value that went into a policy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    /// The file's path, `preset NAME` or `--allow RULE`.
    pub name: String,
    /// The very text that was parsed.
    pub text: Arc<str>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Sources(Vec<Source>);

impl Policy {
    /// All that was merged into it, in order, and then the system policy if one was applied.
    pub fn sources(&self) -> &[Source] {
        &self.sources.0
    }
}

impl Sources {
    pub(crate) fn add(&mut self, name: &str, text: &str) {
        add_new(&mut self.0, [Source { name: name.into(), text: text.into() }]);
    }

    pub(crate) fn extend(&mut self, later: Self) {
        add_new(&mut self.0, later.0);
    }
}

/// Two spellings of one policy are equal.
impl PartialEq for Sources {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
