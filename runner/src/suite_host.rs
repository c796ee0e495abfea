//! The runner's side of a suite's subcommand.

use std::path::{Path, PathBuf};

use examroom_grader::{Council, Downloader, Fault, FaultKind, Rooms};
use examroom_policies::printable;
use examroom_sandbox::Site;
use examroom_suite::{Base, Host, ModelChoice};

use crate::record::Recorder;
use crate::rooms::{ProxiedRooms, commit_base};
use crate::trials::validate_verdicts;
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

    fn insist(
        &self,
        Finding { subject, holds, detail, record, error }: Finding,
        out: &Path,
    ) -> Result<(), Fault> {
        let finding = printable(&format!("{subject}: {detail}")).into_owned();
        if holds {
            self.note(&finding);
            return Ok(());
        }
        let logs = record.as_deref().unwrap_or(out).display();
        Err(Fault::new(error.unwrap_or(FaultKind::BrokenTask), format_args!("{finding} (see {logs})")))
    }
}

impl Host for SuiteHost<'_> {
    fn rooms(&self, policy: &str) -> Result<Box<dyn Rooms + '_>, Fault> {
        let setting = self.harness.setting(Some(policy.into()))?;
        Ok(Box::new(ProxiedRooms::plain(self.harness, setting, &self.recorder.audit)))
    }

    fn downloader(&self, policy: &str) -> Result<Box<dyn Downloader + '_>, Fault> {
        let setting = self.harness.setting(Some(policy.into()))?;
        let mut policy = setting.policy.clone();
        policy.network.models.clear();
        ProxiedRooms::plain(self.harness, setting, &self.recorder.audit).downloader_under(policy)
    }

    fn council(&self, choice: &ModelChoice) -> Result<Box<dyn Council + '_>, Fault> {
        Ok(Box::new(self.harness.roster_of(choice)?.seat(self.harness, &self.recorder.audit)?))
    }

    fn base(&self, tree: &Path) -> Result<Base, Fault> {
        commit_base(self.harness, Some(tree), &[])
    }

    fn validate(&self, task: &Path) -> Result<(), Fault> {
        let (exam, out) = (Exam::open(self.harness, task)?, self.harness.folders.new_run());
        crate::validate(&exam, &out, &mut |finding| self.insist(finding, &out))
    }

    fn validate_verdicts(&self, task: &Path) -> Result<(), Fault> {
        let (exam, out) = (Exam::open(self.harness, task)?, self.harness.folders.new_run());
        validate_verdicts(&exam, &out, &mut |finding| self.insist(finding, &out))
    }

    fn scratch(&self) -> Result<Site, Fault> {
        self.harness.scratch()
    }

    fn logs(&self) -> &Path {
        &self.logs
    }

    fn sources(&self) -> PathBuf {
        self.harness.folders.sources()
    }

    fn is_offline(&self) -> bool {
        self.harness.options.offline
    }

    fn note(&self, message: &str) {
        (self.harness.note)(message);
    }
}
