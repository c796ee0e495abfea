//! What a task has done in the agent's room: its set-up before the agent, and its last commands after.

use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_grader::{Fault, FaultKind, Healthcheck, Log, ScriptJudge, task_command};
use examroom_policies::printable;
use examroom_sandbox::trees::{CopyOptions, Tree};
use examroom_sandbox::{Command, Ending, Mount, Output, Site, Stream};

use super::Brief;
use super::logs::Logs;
use crate::Exam;
use crate::rooms::{Session, await_health};

const STEP_FILES: &str = "/run/examroom/step";
const SETUP_TIME: Duration = Duration::from_secs(600);
const SETUP_LOG: &str = "agent/setup.log";

enum Chore<'a> {
    /// What it is for, and the command.
    Run(&'static str, Command),
    /// Empties a folder of the site.
    Withdraw(PathBuf),
    Await(&'a Healthcheck),
}

pub(super) struct Chores<'a> {
    exam: &'a Exam<'a>,
    before: Vec<Chore<'a>>,
}

impl<'a> Chores<'a> {
    /// Adds their folders and their time to the room.
    pub(super) fn furnish(exam: &'a Exam, site: &Site, brief: &mut Brief) -> Result<Self, Fault> {
        let task = &exam.task;
        let run = |what, script: &str| Chore::Run(what, task_command(script, SETUP_TIME));
        let mut before = Vec::from_iter(task.healthcheck.iter().map(Chore::Await));
        if let Some(files) = task.step_files() {
            let (source, _) = site.copy(&files, "step", CopyOptions::default())?;
            brief.mounts.push(Mount { source: source.clone(), target: STEP_FILES.into(), writable: false });
            before.push(run("copying the step's workdir/", &format!("cp -Rf {STEP_FILES}/. .")));
            // The script may delete files that the agent is not to see.
            before.push(Chore::Withdraw(source));
            if files.join("setup.sh").exists() {
                before.push(run("setup.sh", r#"exec "${BASH:-/bin/sh}" "$PWD/setup.sh""#));
            }
        }
        before.extend(task.step.iter().filter_map(|step| step.healthcheck.as_ref()).map(Chore::Await));
        let installing = brief.installing.take().map(|it| Command { time: Some(SETUP_TIME), ..it });
        before.extend(installing.map(|command| Chore::Run("copying the skills", command)));
        if exam.is_in_place {
            // Empty until the agent is done, and never the agent's to write.
            brief.mounts.push(Mount {
                source: site.folder("tests")?,
                target: "/tests".into(),
                writable: false,
            });
        }

        let first = before.iter().filter_map(|chore| match chore {
            Chore::Run(_, command) => command.time,
            Chore::Withdraw(_) => None,
            Chore::Await(check) => Some(check.longest()),
        });
        let last = task.collect.iter().filter_map(|collect| collect.command().time);
        let all = first.chain(last).chain(task.verifier.time.filter(|_| exam.is_in_place));
        brief.overtime = all.fold(Duration::ZERO, Duration::saturating_add);
        brief.harvests = exam.harvests(site)?;
        Ok(Self { exam, before })
    }

    /// Readies the room. The inner error says why the agent cannot begin.
    pub(super) fn prepare(&self, session: &mut Session) -> Result<Result<(), String>, Fault> {
        if self.before.is_empty() {
            return Ok(Ok(()));
        }
        let (mut log, mut failed) = (Log::create(&session.recorder.path(SETUP_LOG))?, None);
        for chore in &self.before {
            let (what, ending) = match chore {
                Chore::Run(what, command) => ((*what).to_owned(), run(session, command, &mut log)?),
                Chore::Await(check) => (
                    format!("the health check `{:.200}`", printable(check.script())),
                    await_health(check, |command| run(session, command, &mut log))?,
                ),
                Chore::Withdraw(folder) => {
                    empty(folder)?;
                    continue;
                }
            };
            if !ending.success() {
                failed = Some(format!("{what} {ending}; see {SETUP_LOG}"));
                break;
            }
        }
        log.finish()?;
        session.begin_work();
        Ok(failed.map_or(Ok(()), Err))
    }

    /// Runs `verifier.collect`. As under Harbor, a failure is left for the tests to notice.
    pub(super) fn collect(&self, session: &mut Session) -> Result<(), Fault> {
        if self.exam.task.collect.is_empty() {
            return Ok(());
        }
        let mut log = Log::create(&session.recorder.path("agent/collect.log"))?;
        for (number, collect) in (1..).zip(&self.exam.task.collect).filter(|(_, it)| it.sidecar().is_none()) {
            let ending = run(session, &collect.command(), &mut log)?;
            let line = format!("[examroom: collect command {number} {ending}]\n");
            log.receive(Stream::Err, line.as_bytes()).map_err(Fault::host)?;
        }
        log.finish().map(drop)
    }

    /// Puts the tests in the agent's own room, and runs them. The inner error says how the agent prevented it.
    pub(super) fn test(&self, session: &mut Session, logs: &Logs) -> Result<Result<Ending, String>, Fault> {
        if let Err(why) = logs.discard_rewards(session.recorder)? {
            return Ok(Err(why));
        }
        let (_, command) = ScriptJudge::new(&self.exam.task).set_out(session.work.site)?;
        let mut log = Log::create(&session.recorder.path("verifier/test-stdout.txt"))?;
        let ending = session.run_within(self.exam.task.verifier.time, &command, &mut log)?;
        log.finish()?;
        heed(ending).map(Ok)
    }
}

fn run(session: &mut Session, command: &Command, log: &mut Log) -> Result<Ending, Fault> {
    heed(session.run_within(command.time, command, log)?)
}

fn heed(ending: Ending) -> Result<Ending, Fault> {
    match ending {
        Ending::Interrupted => Err(Fault::new(FaultKind::Interrupted, "interrupted")),
        ending => Ok(ending),
    }
}

fn empty(folder: &Path) -> Result<(), Fault> {
    let tree = Tree::open(folder)?;
    Ok(tree.list(&|_| false, usize::MAX)?.iter().try_for_each(|entry| tree.remove(&entry.path))?)
}
