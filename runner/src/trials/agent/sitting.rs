//! The agent's half of a trial, from its workspace to its frozen patch.

use examroom_grader::{Fault, collect};
use examroom_proxy::{Decision, Kind, Record};
use examroom_sandbox::trees::{Frozen, Patch, Tracked};
use examroom_sandbox::{Mount, Site, Workspace};
use jiff::Timestamp;

use super::{Agent, Brief};
use crate::leaks::Given;
use crate::record::{Recorder, Span, TRAJECTORY, trajectory};
use crate::rooms::{Role, Work};
use crate::{Exam, RunResult};

impl Agent {
    /// Leaves the frozen patch in the record. The inner error says why the work cannot be a patch.
    pub(crate) fn work(
        &self,
        exam: &Exam,
        recorder: &Recorder,
        result: &mut RunResult,
    ) -> Result<Result<(), String>, Fault> {
        if matches!(self, Self::Nop) {
            return record_nothing(exam, recorder, result).map(Ok);
        }
        let (conduct, mut rooms) = (self.conduct(), exam.guarded_rooms(&recorder.audit)?);
        result.answer_parts = rooms.answer_parts();
        if matches!(self, Self::Oracle) {
            rooms.store = exam.reference_store.clone();
        }
        let (base, site) = ((!exam.changes_image).then(|| exam.base()).transpose()?, exam.harness.scratch()?);
        let workspace = base.map(|base| Workspace::new(&site, base, &rooms.setup_for(base))).transpose()?;
        let logs = Logs::create(&site)?;

        let mut brief = Brief::new(exam)?;
        brief.mounts.extend([&logs.agent, &logs.artifacts, &logs.verifier].map(Mount::clone));
        conduct.furnish(exam, &site, &mut brief)?;

        rooms.screen(exam.task.workspace().iter().map(|tree| Given::Workspace { tree, with_git: false }))?;

        let instruction = brief.instruction.clone();
        let work = Work {
            site: &site,
            workspace: workspace.as_ref(),
            layout: brief.layout(exam),
            env: brief.variables(exam),
            input: brief.input(),
            instruction: &instruction,
            tracked: Tracked::All,
            ignore: exam.ignore(),
            is_graded: true,
        };
        let silence = &mut |_, _: &[u8]| Ok(());
        let worked =
            work.perform(&rooms, recorder, result, silence, |session| conduct.act(exam, session, brief));
        conduct.finish(result);
        let kept = logs.keep(recorder);
        let reviewed = self.adapter().map_or(Ok(()), |adapter| adapter.review(result));
        worked.and_then(|worked| kept.and(reviewed).map(|()| worked))
    }
}

/// Doing nothing needs no room.
fn record_nothing(exam: &Exam, recorder: &Recorder, result: &mut RunResult) -> Result<(), Fault> {
    let empty = Frozen { sha256: Patch::parse(Vec::new())?.sha256(), ..Frozen::default() };
    result.patch = Some(recorder.write_patch(|_| Ok(empty))?);
    recorder.write("agent/terminal.log", "")?;
    recorder.write("agent/exit-code.txt", "0\n")?;
    let steps = trajectory(result.agent(), &exam.task.instruction, None, Span::since(Timestamp::now()));
    recorder.write_json(TRAJECTORY, &steps)
}

/// The folders under `/logs` that Harbor's agents can write to.
struct Logs {
    agent: Mount,
    artifacts: Mount,
    /// Nothing in it counts. It is there so that a forgery is on record.
    verifier: Mount,
}

impl Logs {
    fn create(site: &Site) -> Result<Self, Fault> {
        let folder = |name: &str| -> Result<Mount, Fault> {
            Ok(Mount { source: site.folder(name)?, target: format!("/logs/{name}").into(), writable: true })
        };
        Ok(Self { agent: folder("agent")?, artifacts: folder("artifacts")?, verifier: folder("verifier")? })
    }

    fn keep(&self, recorder: &Recorder) -> Result<(), Fault> {
        collect(&self.agent.source, &recorder.path("agent/logs"))?;
        collect(&self.artifacts.source, &recorder.path("artifacts/logs/artifacts"))?;
        let exists = |name: &&str| self.verifier.source.join(name).symlink_metadata().is_ok();
        for name in ["reward.txt", "reward.json"].into_iter().filter(exists) {
            let mut record = Record::new(Role::Agent.name(), Kind::File, Decision::Deny, "forged_reward");
            record.path = Some(format!("/logs/verifier/{name}"));
            let record = record.with_detail("written by the agent, and discarded");
            recorder.audit.append(record).map_err(Fault::host)?;
        }
        Ok(())
    }
}
