//! The `[leak]` table: what must not reach the agent.

use std::path::PathBuf;

use serde::Deserialize;

use crate::policy::add_new;

/// The `[leak]` table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Leak {
    /// Absolute paths of files and folders that hold the answer, beyond a task's own.
    pub answers: Vec<PathBuf>,
    /// Ends of paths in the answer that are no secret.
    pub ignore: Vec<PathBuf>,
    pub(crate) uninspectable: Option<Uninspectable>,
}

/// What becomes of traffic that cannot be scanned. The stricter is the greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Uninspectable {
    Mark,
    Refuse,
}

impl Leak {
    /// Whether traffic that cannot be scanned is passed on and marked, instead of refused.
    pub fn passes_unread(&self) -> bool {
        self.uninspectable == Some(Uninspectable::Mark)
    }

    /// Whether even that is refused which is otherwise marked: a rule's tunnel, a model under an allow rule,
    /// and a registry's package with a member that cannot be opened.
    pub fn refuses_all_unread(&self) -> bool {
        self.uninspectable == Some(Uninspectable::Refuse)
    }

    pub(crate) fn merge(&mut self, later: Self) {
        add_new(&mut self.answers, later.answers);
        add_new(&mut self.ignore, later.ignore);
        self.uninspectable = self.uninspectable.max(later.uninspectable);
    }

    /// Describes each way in which it would weaken the system policy's table.
    pub(crate) fn excess(&self, ceiling: &Self) -> Vec<String> {
        let ignored =
            self.ignore.iter().filter(|path| !ceiling.answers.is_empty() && !ceiling.ignore.contains(path));
        let marks = self.passes_unread() && ceiling.refuses_all_unread();
        let ignored = ignored.map(|path| format!("ignoring {} in the answer", path.display()));
        ignored.chain(marks.then(|| "passing on what cannot be scanned".into())).collect()
    }

    /// Takes on the system policy's answers and its `refuse`. Its `mark` and `ignore` only permit.
    pub(crate) fn bind(&mut self, ceiling: &Self) {
        add_new(&mut self.answers, ceiling.answers.iter().cloned());
        self.uninspectable =
            ceiling.uninspectable.filter(|it| *it == Uninspectable::Refuse).or(self.uninspectable);
    }
}
