//! The folders under `/logs` that Harbor's agents can write to.

use examroom_grader::Fault;
use examroom_proxy::{Decision, Kind, Record};
use examroom_sandbox::trees::Tree;
use examroom_sandbox::{Mount, Site};

use crate::record::Recorder;
use crate::rooms::Role;

const REWARDS: [&str; 2] = ["reward.txt", "reward.json"];

pub(super) struct Logs {
    pub(super) agent: Mount,
    pub(super) artifacts: Mount,
    /// Nothing that the agent puts in it counts. It is there so that a forgery is on record.
    pub(super) verifier: Mount,
}

impl Logs {
    pub(super) fn create(site: &Site) -> Result<Self, Fault> {
        let folder = |name: &str| -> Result<Mount, Fault> {
            Ok(Mount { source: site.folder(name)?, target: format!("/logs/{name}").into(), writable: true })
        };
        Ok(Self { agent: folder("agent")?, artifacts: folder("artifacts")?, verifier: folder("verifier")? })
    }

    pub(super) fn mounts(&self) -> [Mount; 3] {
        [&self.agent, &self.artifacts, &self.verifier].map(Mount::clone)
    }

    pub(super) fn note_forgeries(&self, recorder: &Recorder) -> Result<(), Fault> {
        let exists = |name: &&str| self.verifier.source.join(name).symlink_metadata().is_ok();
        for name in REWARDS.into_iter().filter(exists) {
            let mut record = Record::new(Role::Agent.name(), Kind::File, Decision::Deny, "forged_reward");
            record.path = Some(format!("/logs/verifier/{name}"));
            let record = record.with_detail("written by the agent, and discarded");
            recorder.audit.append(record).map_err(Fault::host)?;
        }
        Ok(())
    }

    /// Notes and removes them while the room runs, which can make that fail.
    pub(super) fn discard_rewards(&self, recorder: &Recorder) -> Result<Result<(), String>, Fault> {
        self.note_forgeries(recorder)?;
        let remove = |tree: Tree| REWARDS.iter().try_for_each(|name| tree.remove(name.as_ref()));
        let removed = Tree::open(&self.verifier.source).and_then(remove);
        Ok(removed.map_err(|error| format!("the agent's own reward cannot be removed: {error}")))
    }
}
