//! Shows a room's work while it goes on. No verdict rests on any of it.

use std::fs;
use std::io::Cursor;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use examroom_proxy::Caller;
use examroom_sandbox::Live;
use examroom_sandbox::trees::Tree;
use jiff::Timestamp;
use serde::Serialize;

use super::Work;
use crate::record::{Span, live, trajectory};
use crate::{RunFolder, RunResult};

/// A room that closes sooner writes nothing.
const TICK: Duration = Duration::from_millis(300);
const MAX_PATCH_BYTES: usize = 8 << 20;
/// After a look, it rests for this many times as long as that took.
const REST: u32 = 4;

pub(super) struct Window<'a> {
    pub(super) work: &'a Work<'a>,
    pub(super) run: &'a RunFolder,
    /// The result as it was when the room opened.
    pub(super) result: RunResult,
    pub(super) room: Live,
    pub(super) gateway: Caller,
}

impl Window<'_> {
    /// Keeps the run's live folder up to date while someone watches, and removes it once `closed` has no sender.
    pub(super) fn keep(mut self, closed: &Receiver<()>) {
        let is_open = |pause| closed.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
        if !is_open(TICK) {
            return;
        }
        let (folder, mut pause) = (self.run.path().join(live::FOLDER), TICK);
        let _ = fs::create_dir(&folder).and_then(|()| live::mark_unwatched(&folder));
        let prompt =
            trajectory(self.result.agent(), self.work.instruction, None, Span::since(Timestamp::now()));
        show_json(folder.join(live::STEPS), &prompt);
        show_json(folder.join(live::RESULT), &self.result);
        let mut patch = None;
        while is_open(pause) {
            let began = Instant::now();
            if live::is_watched(&folder) {
                let _ = panic::catch_unwind(AssertUnwindSafe(|| {
                    self.show_calls(&folder);
                    self.show_patch(&folder, &mut patch);
                }));
            }
            pause = TICK.max(began.elapsed() * REST);
        }
        let _ = fs::remove_dir_all(folder);
    }

    fn show_calls(&mut self, folder: &Path) {
        let totals = self.gateway.totals();
        if totals.requests == 0 || self.result.usage.as_ref() == Some(&totals) {
            return;
        }
        self.result.usage = Some(totals);
        if let Some(steps) = self.gateway.trajectory(self.result.agent(), "") {
            show_json(folder.join(live::STEPS), &steps);
        }
        show_json(folder.join(live::RESULT), &self.result);
    }

    /// The agent may be writing, so a failure only leaves the last patch in view.
    fn show_patch(&self, folder: &Path, shown: &mut Option<String>) {
        let Work { workspace: Some(workspace), tracked, ignore, .. } = self.work else { return };
        let mut buffer = Cursor::new(vec![0; MAX_PATCH_BYTES].into_boxed_slice());
        // A mode that is widened for a moment could change what the agent does.
        let files = workspace.files(&self.room).map(Tree::untouched);
        let Ok(frozen) = files.and_then(|files| workspace.freeze_live(&files, *tracked, ignore, &mut buffer))
        else {
            if buffer.position() as usize == MAX_PATCH_BYTES && shown.take().is_some() {
                let _ = fs::remove_file(folder.join(live::PATCH));
            }
            return;
        };
        if shown.as_ref() != Some(&frozen.sha256) {
            show(folder.join(live::PATCH), &buffer.get_ref()[..buffer.position() as usize]);
            *shown = Some(frozen.sha256);
        }
    }
}

fn show_json(path: PathBuf, value: &impl Serialize) {
    if let Ok(bytes) = serde_json::to_vec(value) {
        show(path, &bytes);
    }
}

fn show(path: PathBuf, bytes: &[u8]) {
    let draft = path.with_file_name("draft");
    let _ = fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, path));
}
