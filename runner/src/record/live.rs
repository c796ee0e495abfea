//! The folder in which an open room shows its work. It is gone before the record is sealed.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use examroom_grader::Fault;
use examroom_sandbox::trees::Tree;

use super::{RunFolder, RunResult, folder};

pub(crate) const FOLDER: &str = ".live";
pub(crate) const RESULT: &str = "result.json";
pub(crate) const PATCH: &str = "patch.diff";
pub(crate) const STEPS: &str = "trajectory.json";
/// Its time is that of a watcher's last look.
const WATCHED: &str = "watched";
const INTEREST: Duration = Duration::from_secs(5);

impl RunFolder {
    /// The patch so far, while the agent's room is open and someone watches.
    pub const LIVE_PATCH: &str = ".live/patch.diff";
    /// The trajectory so far.
    pub const LIVE_STEPS: &str = ".live/trajectory.json";

    /// Asks the run to show its work for the next few seconds. This makes no file, and so cannot spoil a seal.
    pub fn watch(&self) {
        let mark =
            Tree::open_as_is(self.path()).and_then(|it| it.open_file(&Path::new(FOLDER).join(WATCHED)));
        if let Ok(Some(mark)) = mark {
            let _ = mark.set_modified(SystemTime::now());
        }
    }

    /// The result of a run, as far as it has come.
    pub fn result_so_far(&self) -> Result<Option<RunResult>, Fault> {
        let names = [folder::RESULT, folder::PENDING, &format!("{FOLDER}/{RESULT}")];
        names.into_iter().find_map(|name| self.read_result(name).transpose()).transpose()
    }
}

pub(crate) fn mark_unwatched(folder: &Path) -> io::Result<()> {
    File::create(folder.join(WATCHED))?.set_modified(SystemTime::UNIX_EPOCH)
}

pub(crate) fn is_watched(folder: &Path) -> bool {
    let looked = folder.join(WATCHED).metadata().and_then(|meta| meta.modified());
    looked.is_ok_and(|time| time + INTEREST > SystemTime::now())
}
