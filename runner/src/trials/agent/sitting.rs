//! The agent's half of a trial, from its workspace to its frozen patch.

use examroom_grader::{Failure, Fault, FaultKind, Reason, ScriptJudge, Verdict, collect};
use examroom_sandbox::trees::{Frozen, Patch, Tracked, Tree};
use examroom_sandbox::{Ending, Live, Site, Workspace};
use jiff::Timestamp;

use super::chores::Chores;
use super::logs::Logs;
use super::{Agent, Brief};
use crate::leaks::Given;
use crate::record::{Handin, Recorder, Span, TRAJECTORY, trajectory};
use crate::rooms::{ProxiedRooms, Session, Work};
use crate::trials::artifacts::Remains;
use crate::trials::steps::Carried;
use crate::{Exam, RunResult, Untrusted};

/// What became of a room, beside the agent's own ending.
#[derive(Default)]
struct Course {
    live: Option<Live>,
    /// Why the agent could not begin.
    unready: Option<String>,
    /// How tests in the room ended, or why they could not run.
    tested: Option<Result<Ending, String>>,
}

impl Agent {
    /// Leaves the frozen patch in the record. The inner error says why the work cannot be a patch.
    pub(crate) fn work(
        &self,
        exam: &Exam,
        recorder: &Recorder,
        result: &mut RunResult,
    ) -> Result<Result<(), String>, Fault> {
        // A step's own files and script are work too.
        if matches!(self, Self::Nop) && exam.task.step.is_none() {
            return record_nothing(exam, recorder, result).map(Ok);
        }
        let (conduct, mut rooms) = (self.conduct(), exam.guarded_rooms(&recorder.audit)?);
        result.answer_parts = rooms.answer_parts();
        if matches!(self, Self::Oracle) {
            rooms.store = exam.reference_store.clone();
        } else {
            exam.screen_bases(&rooms)?;
        }
        let site = exam.harness.scratch()?;
        let workspace = (!exam.changes_image).then(|| workspace(exam, &rooms, &site)).transpose()?;
        let logs = Logs::create(&site)?;

        let mut brief = Brief::new(exam);
        brief.mounts.extend(logs.mounts());
        if self.reads_the_task() {
            brief.offer(exam)?;
        }
        conduct.furnish(exam, &site, &mut brief)?;
        let chores = Chores::furnish(exam, &site, &mut brief)?;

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
        let (silence, mut course) = (&mut |_, _: &[u8]| Ok(()), Course::default());
        let worked = work.perform(&rooms, recorder, result, silence, |session| {
            course.follow(exam, &chores, &logs, session, |session| conduct.act(exam, session, brief))
        });
        conduct.finish(result);
        let kept = collect(&logs.agent.source, &recorder.path("agent/logs")).and_then(|()| {
            let remains =
                remains(exam, &logs, workspace.as_ref().zip(course.live.as_ref()), recorder, result)?;
            exam.keep_artifacts(&remains, &site, recorder, result)
        });
        let settled = course.settle(exam, &logs, recorder, result);
        let reviewed =
            self.adapter().filter(|_| course.unready.is_none()).map_or(Ok(()), |it| it.review(result));
        worked.and_then(|worked| kept.and(settled).and(reviewed).map(|()| worked))
    }
}

impl Course {
    /// Has the agent `act` between the task's own commands.
    fn follow(
        &mut self,
        exam: &Exam,
        chores: &Chores,
        logs: &Logs,
        session: &mut Session,
        act: impl FnOnce(&mut Session) -> Result<Ending, Fault>,
    ) -> Result<Ending, Fault> {
        self.live = Some(session.live());
        if let Err(why) = chores.prepare(session)? {
            self.unready = Some(why);
            return Ok(Ending::NotStarted { missing: false, cause: "the room was not ready".into() });
        }
        let ending = act(session)?;
        if ending != Ending::Interrupted {
            session.end_work();
            chores.collect(session)?;
            if exam.is_in_place {
                let started_at = Timestamp::now();
                self.tested = Some(chores.test(session, logs)?);
                session.result.verifier = Some(Span::since(started_at));
            }
        }
        Ok(ending)
    }

    /// Gives the result the verdict that the stopped room has decided, if it has.
    fn settle(
        &self,
        exam: &Exam,
        logs: &Logs,
        recorder: &Recorder,
        result: &mut RunResult,
    ) -> Result<(), Fault> {
        let refused = |reason, why| Verdict::refused(Failure::new(reason, why));
        result.settled = match (&self.unready, &self.tested) {
            // No agent has touched this room yet.
            (Some(why), _) if exam.previous.is_none() && exam.carried.is_none() => {
                return Err(Fault::new(FaultKind::BrokenTask, why));
            }
            (Some(why), _) => Some(refused(Reason::NotReady, why)),
            (_, Some(Err(why))) => Some(refused(Reason::Tampered, why)),
            (_, Some(Ok(ending))) => {
                Some(ScriptJudge::verdict(&logs.verifier.source, ending, &recorder.path("verifier"))?)
            }
            (None, None) => return logs.note_forgeries(recorder),
        };
        result.untrusted = self.tested.as_ref().map(|_| Untrusted::in_place());
        Ok(())
    }
}

fn workspace(exam: &Exam, rooms: &ProxiedRooms, site: &Site) -> Result<Workspace, Fault> {
    let base = exam.base()?;
    Ok(match &exam.carried {
        Some(Carried::Patch(patch)) if !patch.is_empty() => {
            Workspace::patched(site, base, &rooms.setup_for(base), patch)?
        }
        _ => Workspace::new(site, base, &rooms.setup_for(base))?,
    })
}

/// An image's files are read from the frozen work, and only if an artifact lies among them.
fn remains(
    exam: &Exam,
    logs: &Logs,
    workspace: Option<(&Workspace, &Live)>,
    recorder: &Recorder,
    result: &RunResult,
) -> Result<Remains, Fault> {
    let mut remains = Remains { folders: Vec::new(), root: None };
    for mount in [&logs.agent, &logs.artifacts] {
        remains.folders.push((mount.target.clone(), Tree::open(&mount.source)?));
    }
    if result.patch.is_none() || exam.task.artifacts.iter().all(|it| it.source.starts_with("/logs/")) {
        return Ok(remains);
    }
    if let Some((workspace, live)) = workspace {
        remains.folders.push((exam.task.workdir.clone(), workspace.files(live)?));
    } else if let Handin::Changes { changes, .. } = recorder.folder.handin(result)?
        && let Ok(laid) = exam.lay(&changes)?
    {
        remains.root = Some((laid.files(exam.harness)?, laid));
    }
    Ok(remains)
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
