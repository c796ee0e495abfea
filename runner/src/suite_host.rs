//! The runner's side of a suite's subcommand.

use std::path::{Path, PathBuf};

use examroom_grader::{Fault, FaultKind, Rooms};
use examroom_policies::printable;
use examroom_sandbox::Site;
use examroom_suite::{Base, Host};

use crate::record::Recorder;
use crate::rooms::{ProxiedRooms, commit_base};
use crate::{Exam, Finding, Harness};

/// Lends rooms to a suite, and keeps their logs and audit in a run folder.
pub struct SuiteHost<'a> {
    pub(crate) harness: &'a Harness,
    recorder: Recorder,
    logs: PathBuf,
}

impl<'a> SuiteHost<'a> {
    /// Makes the run folder.
    pub fn new(harness: &'a Harness) -> Result<Self, Fault> {
        Self::at(harness, &harness.folders.new_run())
    }

    /// The same, as `out`.
    pub fn at(harness: &'a Harness, out: &Path) -> Result<Self, Fault> {
        let recorder = Recorder::create(out, &harness.folders)?;
        harness.folders.set_latest(recorder.folder.path())?;
        Ok(Self { harness, logs: recorder.path("verifier"), recorder })
    }
}

impl Host for SuiteHost<'_> {
    fn rooms(&self, policy: &str) -> Result<Box<dyn Rooms + '_>, Fault> {
        let setting = self.harness.setting(Some(policy.into()))?;
        Ok(Box::new(ProxiedRooms::plain(self.harness, setting, &self.recorder.audit)))
    }

    fn base(&self, tree: &Path) -> Result<Base, Fault> {
        commit_base(self.harness, Some(tree), &[])
    }

    fn validate(&self, task: &Path) -> Result<(), Fault> {
        let (exam, out) = (Exam::open(self.harness, task)?, self.harness.folders.new_run());
        crate::validate(&exam, &out, &mut |Finding { subject, holds, detail, record }| {
            let finding = printable(&format!("{subject}: {detail}")).into_owned();
            if holds {
                self.note(&finding);
                return Ok(());
            }
            let logs = record.as_deref().unwrap_or(&out).display();
            Err(Fault::new(FaultKind::BrokenTask, format_args!("{finding} (see {logs})")))
        })
    }

    fn scratch(&self) -> Result<Site, Fault> {
        self.harness.scratch()
    }

    fn logs(&self) -> &Path {
        &self.logs
    }

    fn is_offline(&self) -> bool {
        self.harness.options.offline
    }

    fn note(&self, message: &str) {
        (self.harness.note)(message);
    }
}
