//! The miner's state: one JSON object a line, for each repository.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use examroom_suite::{Fault, printable};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::parts::{Kept, Split};
use crate::author::Tally;
use crate::author::bundle::Facts;
use crate::text::decode;

const FORMAT_VERSION: u64 = 1;
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    #[default]
    Candidate,
    Filtered,
    Located,
    Isolated,
    Generated,
    Emitted,
    Validated,
    /// Measured on its base alone.
    Unproven,
    Rejected,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) repo: String,
    pub(super) base: String,
    pub(super) stage: Stage,
    #[serde(flatten)]
    pub(super) facts: Facts,
    pub(super) tip_java: Option<Vec<String>>,
    /// The further Maven repositories that its base declares.
    pub(super) repositories: Option<Vec<String>>,
    pub(super) golden: Option<String>,
    pub(super) java_before: Option<Vec<String>>,
    pub(super) java_after: Option<Vec<String>>,
    pub(super) commits_in_range: Option<u64>,
    pub(super) files: Option<usize>,
    pub(super) split: Option<Split>,
    pub(super) other_share: Option<f64>,
    /// The part of the range that is the reference. Without it, that is the whole range.
    pub(super) kept: Option<Vec<Kept>>,
    pub(super) kept_split: Option<Split>,
    pub(super) dropped: Option<Vec<String>>,
    /// How the search for that part went.
    pub(super) isolation: Option<String>,
    pub(super) patch_lines: Option<usize>,
    pub(super) test_patch_lines: Option<usize>,
    /// Always empty.
    pub(super) binaries_dropped: Option<Vec<String>>,
    pub(super) patch_sha256: Option<String>,
    pub(super) validate_base: Option<Tally>,
    pub(super) validate_golden: Option<Tally>,
    /// That the task lets the whole range pass beside its part, or why it cannot.
    pub(super) whole_range: Option<String>,
    pub(super) flaky: Option<Vec<String>>,
    pub(super) tier: Option<String>,
    pub(super) reject: Option<String>,
    /// Why an unproven task has no reference.
    pub(super) no_reference: Option<String>,
    /// The fault that kept it from its next stage, and that may pass.
    pub(super) error: Option<String>,
    #[serde(flatten)]
    pub(super) others: Map<String, Value>,
}

/// A ledger that this process alone writes.
pub(super) struct Ledger {
    path: PathBuf,
    /// Each row with its line.
    rows: Mutex<BTreeMap<String, (Row, String)>>,
    _lock: File,
}

/// A ledger's rows, and the lines that are none, with their numbers and faults.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) rows: Vec<Row>,
    pub(super) damaged: Vec<(String, String)>,
}

impl Row {
    /// Its task's folder.
    pub(super) fn slug(&self) -> String {
        self.repo.replace('/', "__")
    }

    /// Only what its dataset gave.
    pub(super) fn anew(&self) -> Self {
        let Self { repo, base, facts, others, .. } = self.clone();
        Self { repo, base, facts, others, ..Self::default() }
    }

    /// Its names become paths and git's arguments.
    pub(super) fn check(&self) -> Result<(), String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        let is_name = |name: &str| {
            (1..=100).contains(&name.len()) && name.chars().all(is_plain) && name.contains(|c| c != '.')
        };
        let is_repo = self.repo.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name));
        if !is_repo || !self.repo.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Err("bad row: `repo` is not OWNER/NAME".into());
        }
        let is_hash =
            |id: &&String| (7..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_hexdigit());
        match [&self.base].into_iter().chain(&self.golden).find(|id| !is_hash(id)) {
            Some(id) => Err(format!(
                "bad row: `{id:.80}` is no commit's hash; a spreadsheet may have made a number of it"
            )),
            None => Ok(()),
        }
    }

    fn line(&self) -> Result<String, Fault> {
        let Value::Object(mut fields) = serde_json::to_value(self).map_err(Fault::host)? else {
            return Ok(String::new());
        };
        fields.retain(|name, value| !value.is_null() || self.others.contains_key(name));
        fields.insert("format_version".into(), FORMAT_VERSION.into());
        Ok(Value::Object(fields).to_string() + "\n")
    }
}

impl Stage {
    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Contents {
    /// Of two rows for one repository, the later counts.
    pub(super) fn read(path: &Path) -> Result<Self, Fault> {
        let bad = |why: String| Fault::input(printable(&format!("the ledger {}: {why}", path.display())));
        let (text, mut contents) =
            (decode(&crate::read_given(path, MAX_BYTES).map_err(bad)?), Self::default());
        let (text, mut rows) = (text.replace("\r\n", "\n"), BTreeMap::new());
        for (number, line) in
            (1..).zip(text.split(['\n', '\r', '\0'])).filter(|(_, line)| !line.trim().is_empty())
        {
            let value = serde_json::from_str::<Value>(line);
            let version = value.as_ref().ok().and_then(|value| value["format_version"].as_u64());
            if version > Some(FORMAT_VERSION) {
                return Err(bad(format!("line {number} was written by a later examroom; use that one")));
            }
            match value.and_then(serde_json::from_value::<Row>) {
                Ok(row) => _ = rows.insert(row.repo.clone(), row),
                Err(error) => {
                    contents.damaged.push((format!("line {number} is damaged ({error:.100})"), line.into()))
                }
            }
        }
        if rows.is_empty() && contents.damaged.iter().any(|(_, line)| !line.starts_with('{')) {
            return Err(bad("it is no ledger; name another --ledger".into()));
        }
        Ok(Self { rows: rows.into_values().collect(), ..contents })
    }
}

impl Ledger {
    /// Damaged lines are moved to a file beside it.
    pub(super) fn open(path: &Path, note: &dyn Fn(&str)) -> Result<Self, Fault> {
        let folder = path.parent().unwrap_or(path);
        let lock = fs::create_dir_all(folder).and_then(|()| File::create(path.with_added_extension("lock")));
        let lock = lock.map_err(Fault::file("lock", path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Fault::input(format_args!("another miner has {}; wait for it to end", path.display()))
            }
            TryLockError::Error(error) => Fault::file("lock", path)(error),
        })?;
        let Contents { rows, damaged } =
            if path.exists() { Contents::read(path)? } else { Contents::default() };
        let ledger = Self { path: path.into(), rows: Mutex::default(), _lock: lock };
        let aside = path.with_added_extension("damaged");
        for (why, line) in &damaged {
            let file = OpenOptions::new().create(true).append(true).open(&aside);
            file.and_then(|mut file| writeln!(file, "{line}")).map_err(Fault::file("write", &aside))?;
            note(&format!(
                "{}: {why}. It is now in {}, and `candidate` adds its row again",
                path.display(),
                aside.display()
            ));
        }
        ledger.change(rows, !damaged.is_empty()).map(|()| ledger)
    }

    pub(super) fn rows(&self) -> Vec<Row> {
        self.locked().values().map(|(row, _)| row.clone()).collect()
    }

    /// Whenever this is killed, the file is the old one or the new one.
    pub(super) fn save(&self, rows: Vec<Row>) -> Result<(), Fault> {
        self.change(rows, true)
    }

    fn change(&self, changed: Vec<Row>, writes: bool) -> Result<(), Fault> {
        let (mut rows, draft) = (self.locked(), self.path.with_added_extension("new"));
        for row in changed {
            let line = row.line()?;
            rows.insert(row.repo.clone(), (row, line));
        }
        let write = || -> io::Result<()> {
            let mut file = File::create(&draft)?;
            file.write_all(String::from_iter(rows.values().map(|(_, line)| &**line)).as_bytes())?;
            file.sync_data().and_then(|()| fs::rename(&draft, &self.path))
        };
        if writes { write().map_err(Fault::file("write", &self.path)) } else { Ok(()) }
    }

    fn locked(&self) -> MutexGuard<'_, BTreeMap<String, (Row, String)>> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
