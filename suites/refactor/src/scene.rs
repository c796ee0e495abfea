//! What one stage has to work with.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_suite::trees::{ChangeKind, Patch, Tree};
use examroom_suite::{Bench, Candidate, Command, Fault, Mount, Site, Stage, Task, given};
use serde::de::DeserializeOwned;

use crate::plan::FILES;
use crate::stages::Target;

/// Where a stage's own files are in its room.
pub(crate) const DESK: &str = "/run/examroom/stage";
const REPORT: &str = "report.json";
pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

/// One grading, or one check of the base.
pub(crate) struct Sitting<'a> {
    pub(crate) task: &'a Task,
    pub(crate) candidate: &'a Candidate<'a>,
    /// Whether baselines are measured even if they are known.
    pub(crate) is_fresh: bool,
    /// What an earlier stage has learnt of the refactoring.
    pub(crate) target: RefCell<Option<Target>>,
    patched: OnceCell<Bench<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Scene<'s, 'a> {
    pub(crate) sitting: &'s Sitting<'a>,
    pub(crate) stage: &'s str,
}

/// A folder of a site, which a stage's room has at [`DESK`].
pub(crate) struct Desk(Tree);

impl<'a> Sitting<'a> {
    pub(crate) fn new(task: &'a Task, candidate: &'a Candidate<'a>, is_fresh: bool) -> Self {
        Self { task, candidate, is_fresh, target: RefCell::default(), patched: OnceCell::new() }
    }
}

impl<'s, 'a> Scene<'s, 'a> {
    pub(crate) fn candidate(self) -> &'a Candidate<'a> {
        self.sitting.candidate
    }

    pub(crate) fn is_untouched(self) -> bool {
        self.candidate().patch().is_none_or(Patch::is_empty)
    }

    /// The patched tree, in which nothing has run.
    pub(crate) fn patched(self) -> Result<&'s Tree, Fault> {
        let known = &self.sitting.patched;
        let bench = match known.get() {
            Some(bench) => bench,
            None => self.candidate().bench().map(|bench| known.get_or_init(|| bench))?,
        };
        Ok(bench.tree())
    }

    /// The task's own solution, if it has one.
    pub(crate) fn reference(self) -> Result<Option<Patch>, Fault> {
        let bytes = Tree::open_as_is(&self.sitting.task.dir)?.read("solution/fix.patch".as_ref(), 1 << 30)?;
        Ok(bytes.map(Patch::parse).transpose()?)
    }

    /// One of the task's hidden files.
    pub(crate) fn hidden(self, name: &Path) -> Result<Vec<u8>, Fault> {
        let (task, path) = (&self.sitting.task.dir, hidden_path(name));
        Tree::open_as_is(task)?
            .read(&path, MAX_FILE_BYTES)?
            .ok_or_else(|| given::bad(&task.join(path), "it is missing; import the task again"))
    }

    pub(crate) fn log(self) -> String {
        format!("{}.log", self.stage)
    }

    /// The log of one side of its baseline: `baseline` or `reference`.
    pub(crate) fn log_of(self, side: &str) -> String {
        format!("{side}_{}.log", self.stage)
    }
}

impl Desk {
    pub(crate) fn new(site: &Site) -> Result<Self, Fault> {
        Ok(Self(Tree::open(&site.folder("desk")?)?))
    }

    pub(crate) fn put(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<(), Fault> {
        Ok(self.0.write(name.as_ref(), bytes.as_ref(), false)?)
    }

    pub(crate) fn stage(&self, log: String, command: Command, seconds: u32) -> Stage {
        let mounts = vec![Mount { source: self.0.path().into(), target: DESK.into(), writable: true }];
        Stage { log, command, mounts, time: Some(Duration::from_secs(seconds.into())), grants: Vec::new() }
    }

    /// What the stage wrote, unless that is not what it should be.
    pub(crate) fn report<T: DeserializeOwned>(&self) -> Result<Option<T>, Fault> {
        Ok(content(&self.0, REPORT.as_ref())?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }
}

/// Hidden files are known by their last name.
pub(crate) fn hidden_path(name: &Path) -> PathBuf {
    Path::new(FILES).join(name.file_name().unwrap_or_default())
}

/// A hostile file. A link, a folder or one that is too large is as good as none.
pub(crate) fn content(tree: &Tree, path: &Path) -> Result<Option<Vec<u8>>, Fault> {
    match tree.read(path, MAX_FILE_BYTES) {
        Err(error) if error.blames_content() => Ok(None),
        other => Ok(other?),
    }
}

pub(crate) fn changes<'a>(
    candidate: &Candidate<'a>,
) -> impl Iterator<Item = (&'a Path, ChangeKind)> + use<'a> {
    candidate.patch().into_iter().flat_map(Patch::changes)
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it == extension)
}
