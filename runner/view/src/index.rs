//! A line for each run in the folder. It is kept in memory alone, and a finished run is read once.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use examroom_report::attempt::cut;
use examroom_runner::{RunFolder, RunResult};
use examroom_setups::{Setup, Treatment};
use examroom_suite::in_parallel;
use jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::lock;

const LEAST_REST: Duration = Duration::from_millis(300);
/// The folder is searched again only after this many times as long as a search takes.
const REST: u32 = 5;
const MAX_NAME: usize = 200;

/// A file's size and time.
pub(crate) type Stamp = Option<(u64, SystemTime)>;

pub(crate) struct Index {
    dir: PathBuf,
    latest: Mutex<(Arc<Snapshot>, Option<Instant>)>,
}

#[derive(Default)]
pub(crate) struct Snapshot {
    /// The latest comes first.
    pub(crate) entries: Vec<Arc<Entry>>,
    /// The folders that could not be searched.
    pub(crate) faults: Vec<String>,
    /// It grows with every change.
    pub(crate) revision: u64,
}

pub(crate) struct Entry {
    pub(crate) row: Row,
    pub(crate) folder: RunFolder,
    /// When it last changed.
    pub(crate) revision: u64,
    result: Stamp,
}

#[derive(Clone, Default, PartialEq, Serialize)]
pub(crate) struct Row {
    pub(crate) id: String,
    pub(crate) path: String,
    pub(crate) task: String,
    pub(crate) agent: String,
    pub(crate) model: Option<String>,
    pub(crate) setup: Option<String>,
    /// The agent, with its model and any setup or treatment but the usual.
    pub(crate) arm: String,
    pub(crate) status: String,
    pub(crate) reason: Option<String>,
    pub(crate) reward: Option<f64>,
    pub(crate) integrity: Option<&'static str>,
    started_at: Option<Timestamp>,
    seconds: Option<f64>,
    cost_usd: Option<f64>,
    /// Its result's id, and that of the trial that it grades again.
    #[serde(skip)]
    pub(crate) lineage: Option<(u128, Option<u128>)>,
}

impl Index {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { dir, latest: Mutex::default() }
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        let mut latest = lock(&self.latest);
        if latest.1.is_none_or(|fresh_until| fresh_until < Instant::now()) {
            let began = Instant::now();
            let (runs, faults) = RunFolder::find_readable(&self.dir);
            let rest = LEAST_REST.max(began.elapsed() * REST);
            let faults = faults.into_iter().map(|fault| fault.message).take(20).collect();
            *latest =
                (Arc::new(Snapshot { faults, ..self.update(&latest.0, runs) }), Some(Instant::now() + rest));
        }
        Arc::clone(&latest.0)
    }

    /// One that is known is found with no search.
    pub(crate) fn find(&self, id: &str) -> Option<RunFolder> {
        let look = |all: &Snapshot| all.entries.iter().find(|it| it.row.id == id).map(|it| it.folder.clone());
        let known = Arc::clone(&lock(&self.latest).0);
        look(&known).or_else(|| look(&self.snapshot()))
    }

    fn update(&self, earlier: &Snapshot, runs: Vec<RunFolder>) -> Snapshot {
        let known =
            HashMap::<_, _>::from_iter(earlier.entries.iter().map(|it| (it.folder.path().as_os_str(), it)));
        let (workers, revision) = (
            std::thread::available_parallelism().unwrap_or(std::num::NonZero::<usize>::MIN),
            earlier.revision + 1,
        );
        let mut entries = in_parallel(runs, workers, |_, folder| {
            let (result, known) = (stamp(&folder.result_path()), known.get(folder.path().as_os_str()));
            if let Some(known) = known.filter(|known| result.is_some() && known.result == result) {
                return Arc::clone(known);
            }
            let row = self.read(&folder).0;
            let revision = known.filter(|known| known.row == row).map_or(revision, |known| known.revision);
            Arc::new(Entry { row, folder, revision, result })
        });
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.row.started_at));
        let is_same = entries.len() == known.len() && entries.iter().all(|entry| entry.revision < revision);
        Snapshot { entries, faults: Vec::new(), revision: if is_same { earlier.revision } else { revision } }
    }

    /// A run's line as it is now, and its result so far or what is wrong with that.
    pub(crate) fn read(&self, folder: &RunFolder) -> (Row, Result<Option<RunResult>, String>) {
        let path = folder.path().strip_prefix(&self.dir).unwrap_or(folder.path());
        let mut row = Row::of_folder(folder.path(), path);
        // Asked before the reading, so that a run that ends meanwhile is not taken for one that was killed.
        let is_live =
            stamp(&folder.result_path()).is_none() && (folder.is_live() || folder.job_path().exists());
        let result = folder.result_so_far().map_err(|fault| fault.message);
        result.iter().flatten().for_each(|result| row.fill(result));
        if row.status.is_empty() || row.status == "pending" {
            row.status = match (is_live, &result) {
                (true, _) if folder.is_saved() => "grading",
                (true, _) => "running",
                (false, Ok(_)) => "unfinished",
                (false, Err(_)) => "damaged",
            }
            .into();
        }
        let setup = row.setup.clone().filter(|setup| setup != Setup::default().name());
        let treatment =
            result.iter().flatten().find_map(|it| Some(cut(&it.treatment.as_ref()?.name, MAX_NAME)));
        let words = [
            Some(row.agent.clone()),
            row.model.clone(),
            setup,
            treatment.filter(|it| it != Treatment::ALONE),
        ];
        row.arm = Vec::from_iter(words.into_iter().flatten()).join(" · ");
        if row.started_at.is_none() {
            let made = folder.path().metadata().and_then(|meta| meta.created().or(meta.modified()));
            row.started_at = made.ok().and_then(|time| time.try_into().ok());
        }
        (row, result)
    }
}

impl Row {
    /// Before it has a result, only the layout of `eval` says what a run is.
    fn of_folder(whole: &Path, path: &Path) -> Self {
        let name = |up: usize| whole.iter().rev().nth(up).unwrap_or_default().to_string_lossy().into_owned();
        let (task, agent, model) = match name(3) == "trajectories" {
            true => (name(4), name(1), Some(name(2)).filter(|model| model != "none")),
            false => (name(0), String::new(), None),
        };
        let id = hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..10]);
        Self { id, path: path.to_string_lossy().into(), task, agent, model, ..Self::default() }
    }

    fn fill(&mut self, result: &RunResult) {
        let ([status, reason, _], short) = (result.outcome.words(), |name: &str| cut(name, MAX_NAME));
        self.task = short(&result.task_name);
        self.agent = if result.regrades.is_some() { "regrade".into() } else { short(result.agent()) };
        self.model = result.options().get("model").map(|model| short(model));
        self.setup = result.setup.as_ref().map(|setup| setup.name.to_string());
        self.lineage =
            Some((result.id.as_u128(), result.regrades.as_ref().map(|earlier| earlier.id.as_u128())));
        (self.status, self.reason) = (status, Some(reason).filter(|reason| !reason.is_empty()));
        (self.reward, self.seconds, self.started_at) =
            (result.reward, result.seconds(), Some(result.started_at));
        self.integrity = result.integrity.as_ref().map(|it| it.finding.as_str());
        self.cost_usd = result.usage.as_ref().and_then(|usage| usage.sums.cost_usd);
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(&*self.status, "running" | "grading")
    }
}

pub(crate) fn stamp(path: &Path) -> Stamp {
    path.symlink_metadata().ok().and_then(|meta| Some((meta.len(), meta.modified().ok()?)))
}
