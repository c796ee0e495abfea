//! The agent's work while it goes on: read for the language server, and frozen for a self-check.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use examroom_grader::{Candidate, Fault, Judge, Reason, ScriptJudge};
use examroom_sandbox::trees::{ChangeKind, Patch, Tracked};
use examroom_sandbox::{Live, Workspace};
use examroom_setups::{CheckAttempt, CheckKind, Files};

use crate::Exam;
use crate::record::Recorder;
use crate::rooms::{Role, Session};

const MAX_SOURCE_BYTES: u64 = 4 << 20;

pub(super) struct LiveWork<'a> {
    exam: &'a Exam<'a>,
    recorder: &'a Recorder,
    workspace: &'a Workspace,
    room: Live,
}

impl<'a> LiveWork<'a> {
    pub(super) fn of<'s: 'a>(exam: &'a Exam, session: &Session<'s>) -> Result<Self, Fault> {
        let workspace = session.work.workspace.ok_or_else(|| Fault::host("a setup needs a workspace"))?;
        Ok(Self { exam, recorder: session.recorder, workspace, room: session.live() })
    }

    /// Freezes the work and grades it, with the `public` judge if there is one.
    pub(super) fn check(&self, public: Option<&ScriptJudge>, number: usize) -> CheckAttempt {
        let Some(patch) = self.freeze() else {
            return CheckAttempt { patch_sha256: None, reason: Some(Reason::BadPatch), error: None };
        };
        let graded = self.grade(&patch, public.map_or(self.exam.judge(), |public| public), number);
        let (reason, error) =
            graded.map_or_else(|fault| (None, Some(fault.message)), |reason| (reason, None));
        CheckAttempt { patch_sha256: Some(patch.sha256()), reason, error }
    }

    fn grade(&self, patch: &Patch, judge: &dyn Judge, number: usize) -> Result<Option<Reason>, Fault> {
        let logs = self.recorder.path(&format!("verifier/self-check-{number}"));
        let kept = fs::create_dir(&logs).and_then(|()| fs::write(logs.join("patch.diff"), patch.as_bytes()));
        kept.map_err(Fault::file("write", &logs))?;
        let mut rooms = self.exam.grading_rooms(&self.recorder.audit)?;
        // Or else a patch could ask which versions the reference fetched.
        rooms.store = self.exam.rooms(Role::Agent, &self.recorder.audit).store;
        let candidate =
            Candidate::new(self.exam.base()?, Some(patch), &self.exam.task.workdir, &rooms, &logs);
        Ok(candidate.grade(judge)?.failure.map(|failure| failure.reason))
    }

    /// The agent can make this fail in any way, by writing meanwhile.
    fn freeze(&self) -> Option<Patch> {
        let mut bytes = Vec::new();
        self.workspace
            .freeze_live(
                &self.workspace.files(&self.room).ok()?,
                Tracked::All,
                &self.exam.ignore(),
                &mut bytes,
            )
            .ok()?;
        Patch::parse(bytes).ok()
    }
}

impl Files for LiveWork<'_> {
    fn text(&self, path: &Path) -> Option<String> {
        let bytes = self.workspace.files(&self.room).ok()?.read(path, MAX_SOURCE_BYTES).ok()??;
        Some(String::from_utf8_lossy(&bytes).into())
    }

    fn changed(&self) -> BTreeMap<PathBuf, bool> {
        let patch = self.freeze();
        let changes = patch.iter().flat_map(Patch::changes);
        changes.map(|(path, change)| (path.to_owned(), change != ChangeKind::Deleted)).collect()
    }
}

pub(super) fn kind_of_checks(public: Option<&ScriptJudge>) -> CheckKind {
    public.map_or(CheckKind::Real, |_| CheckKind::Public)
}
