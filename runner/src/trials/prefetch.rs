//! `examroom store prefetch`: runs the builds that tasks need, so that the store has what they download.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use examroom_grader::{Candidate, Check, Fault, FaultKind, Stage, Task};
use examroom_sandbox::{Command, interrupt};
use examroom_setups::Language;
use examroom_store::{Access, Store};
use examroom_suite::{check_all_done, in_parallel};

use super::blame::gave_no_answer;
use super::exam::Grading;
use super::{Agent, Exam, Extra, Finding};
use crate::record::Recorder;
use crate::rooms::{ProxiedRooms, Role, Setting, commit_base};
use crate::{Harness, Outcome};

/// What to gather.
#[derive(Clone, Debug)]
pub struct Prefetch {
    /// Tasks, and folders of tasks.
    pub tasks: Vec<PathBuf>,
    /// Packages for agents, with their dependencies.
    pub packages: Vec<Extra>,
    /// Shell commands that download more for agents, in each task's workspace.
    pub commands: Vec<String>,
    /// The languages whose servers `s1-lsp` will need.
    pub languages: Vec<Language>,
    /// Tasks at a time.
    pub concurrency: NonZeroUsize,
}

type Report<'a> = dyn Fn(Finding) -> Result<(), Fault> + Sync + 'a;

/// A tree, and the rooms in which to build it for agents.
struct Bench<'a> {
    harness: &'a Harness,
    setting: Arc<Setting>,
    exam: Option<&'a Exam<'a>>,
}

impl Harness {
    /// From here on, toolchains come from conda-forge by way of the store.
    pub fn gather_toolchains(&mut self) {
        self.gathers_toolchains = true;
    }

    /// From here on, the images that are pulled are put in the store.
    pub fn gather_images(&mut self) {
        self.gathers_images = true;
    }

    /// From here on, what a solution downloads is there for agents too.
    pub fn share_reference(&mut self) {
        self.reference_store = self.store.with_access(Access::Base);
    }

    /// The store, as an agent sees it.
    pub fn store(&self) -> &Store {
        &self.store
    }
}

impl Prefetch {
    /// Reports each build as it ends. One that does not hold may have left the store incomplete.
    pub fn run(&self, harness: &Harness, report: &Report) -> Result<(), Fault> {
        let mut exams = Vec::new();
        for path in &self.tasks {
            for dir in Task::find(path)? {
                exams.push(Exam::open(harness, &dir)?);
            }
        }
        interrupt::watch().map_err(Fault::host)?;
        let gathered = in_parallel(exams, self.concurrency, |_, exam| {
            self.gather_task(&exam, &|finding| {
                report(Finding { subject: format!("{}: {}", exam.task.name, finding.subject), ..finding })
            })
        });
        check_all_done()?;
        gathered.into_iter().collect::<Result<(), _>>()?;
        if self.tasks.is_empty() {
            self.run_commands(&Bench { harness, setting: harness.setting(None)?, exam: None }, report)?;
        }
        for language in &self.languages {
            let source = harness.toolchains()?.with_store(harness.store.clone(), true);
            let installed = source.install_package(language.package(), &harness.note);
            installed.map_err(|error| Fault::new(FaultKind::Toolchain, error))?;
        }
        for package in &self.packages {
            let setting = harness.setting(Some(package.policy(&harness.policy)))?;
            report(Bench { harness, setting, exam: None }.run(&package.to_string(), package.command())?)?;
        }
        Ok(())
    }

    fn gather_task(&self, exam: &Exam, report: &Report) -> Result<(), Fault> {
        let (harness, exam) = (exam.harness, &exam.ready()?);
        let own = Bench { harness, setting: Arc::clone(&exam.grading_setting), exam: Some(exam) };
        match &*exam.grading {
            Grading::Script(_) => report(own.build("base", |base| {
                let failure = base.grade(exam.judge())?.failure.filter(gave_no_answer);
                Ok(Check::new(
                    "base",
                    failure.is_none(),
                    failure.map_or("the tests ran".into(), |it| it.detail),
                ))
            })?)?,
            Grading::Suite(examiner) => {
                let setting = harness.setting(Some(examiner.base_policy()))?;
                report(Bench { setting, ..own }.build("base", |base| examiner.check_base(base))?)?;
                // An agent's first build. It may well fail, and may need other files on its way there.
                report(own.build("base with the agent's tools", |base| {
                    examiner.check_base(base).map(|_| Check::new("base", true, "the build ran"))
                })?)?;
            }
        }
        self.run_commands(&own, report)?;
        if exam.task.solution().is_some() {
            let trial = exam.attempt(&Agent::Oracle, &harness.folders.new_run())?;
            report(Finding::of("reference", trial, |outcome| *outcome == Outcome::Passed))?;
        }
        Ok(())
    }

    fn run_commands(&self, bench: &Bench, report: &Report) -> Result<(), Fault> {
        self.commands.iter().try_for_each(|script| report(bench.run(script, Command::shell(script))?))
    }
}

impl Bench<'_> {
    fn run(&self, subject: &str, command: Command) -> Result<Finding, Fault> {
        self.build(subject, |base| {
            let stage = Stage { log: "fetch.log".into(), command, ..Stage::default() };
            let (_, run) = base.run_unseen(|_| Ok(stage))?;
            Ok(Check::new("fetch", run.ending.success(), format_args!("it {}", run.ending)))
        })
    }

    fn build(
        &self,
        subject: &str,
        build: impl FnOnce(&Candidate) -> Result<Check, Fault>,
    ) -> Result<Finding, Fault> {
        let harness = self.harness;
        let recorder = Recorder::create(&harness.folders.new_run(), &harness.folders)?;
        harness.folders.set_latest(recorder.folder.path())?;
        let rooms = match self.exam {
            Some(exam) => exam.rooms(Role::Grading, &recorder.audit),
            None => ProxiedRooms::plain(harness, Arc::clone(&self.setting), &recorder.audit),
        };
        let (setting, store) = (Arc::clone(&self.setting), harness.store.with_access(Access::Base));
        let (rooms, logs) = (ProxiedRooms { setting, store, ..rooms }, recorder.path("verifier"));
        let empty;
        let candidate = match self.exam {
            Some(exam) => exam.candidate(None, &rooms, &logs)?,
            None => {
                empty = commit_base(harness, None, &[])?;
                Candidate::new(&empty.path, None, "/app".as_ref(), &rooms, &logs)
            }
        };
        let check = build(&candidate)?;
        let outage = candidate.outage();
        Ok(Finding {
            subject: subject.into(),
            holds: check.passed == Some(true) && outage.is_none(),
            detail: outage.unwrap_or(check.message),
            record: Some(recorder.folder.path().to_owned()),
            error: None,
        })
    }
}
