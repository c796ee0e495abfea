//! A task made ready for trials.

use std::env;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use examroom_grader::{Candidate, Fault, Judge, Rooms, ScriptJudge, Task};
use examroom_leaks::Scanner;
use examroom_policies::printable;
use examroom_proxy::AuditLog;
use examroom_sandbox::trees::Patch;
use examroom_store::Store;
use examroom_suite::{Base, Examiner, Tool};

use super::blame::Controls;
use crate::images::{Machine, Source};
use crate::rooms::{ProxiedRooms, Role, Setting, commit_base};
use crate::{Harness, Rootfs};

/// A task, its judge, and the policy of its rooms. Its trials share one committed base, and one image.
#[derive(Clone)]
pub struct Exam<'a> {
    pub(super) harness: &'a Harness,
    pub(super) task: Task,
    pub(super) setting: Arc<Setting>,
    /// The same, but for its user.
    pub(super) grading_setting: Arc<Setting>,
    pub(super) grading: Arc<Grading>,
    pub(super) controls: Arc<Controls>,
    /// The store of the rooms that hold a solution.
    pub(super) reference_store: Store,
    /// Whether the work is what the agent does to the task's image, with no workspace apart.
    pub(super) changes_image: bool,
    /// The image of its rooms, until it is [`Exam::ready`].
    pub(super) source: Option<Source>,
    made: Arc<Made>,
}

/// What is made when the first trial needs it.
#[derive(Default)]
struct Made {
    base: OnceLock<Result<Base, Fault>>,
    machine: OnceLock<Result<Arc<Machine>, Fault>>,
    scanner: OnceLock<Result<Option<Arc<Scanner>>, Fault>>,
}

pub(super) enum Grading {
    Suite(Box<dyn Examiner>),
    Script(ScriptJudge),
}

impl<'a> Exam<'a> {
    /// Reads the task in `dir`, installs its toolchains, and refuses whatever would spoil its trials.
    pub fn open(harness: &'a Harness, dir: &Path) -> Result<Self, Fault> {
        let task = Task::load(dir)?;
        let bad =
            |why: String| Fault::input(format_args!("task {}: {why}", printable(&dir.to_string_lossy())));
        let examiner = match &task.suite {
            Some(name) => {
                let suite = harness.suites.iter().find(|suite| suite.name() == name);
                suite
                    .ok_or_else(|| bad(format!("this examroom has no suite `{}`", printable(name))))?
                    .examiner(&task)?
            }
            None => None,
        };
        let (source, changes_image) = choose_root(&task, &harness.options.rootfs).map_err(bad)?;
        for grant in harness.policy.filesystem.read.iter().chain(&harness.policy.filesystem.write) {
            if grant
                .canonicalize()
                .is_ok_and(|real| task.dir.starts_with(&real) || real.starts_with(&task.dir))
            {
                let grant = grant.display();
                return Err(bad(format!(
                    "the policy's grant of {grant} would expose its tests and solution; grant less, or move the task"
                )));
            }
        }
        let setting =
            harness.setting_for(examiner.as_ref().map(|examiner| examiner.policy()), source.is_some())?;
        let setting = setting.for_project(task.workspace().as_deref())?;
        let verifier = task.verifier.fill(&setting.env).map_err(|fault| bad(fault.message))?;
        task.agent.fill(&setting.env).map_err(|fault| bad(fault.message))?;
        let grading =
            examiner.map_or_else(|| Grading::Script(ScriptJudge::new(&task, verifier)), Grading::Suite);
        Ok(Self {
            harness,
            task,
            grading_setting: Arc::clone(&setting),
            setting,
            grading: Arc::new(grading),
            reference_store: harness.reference_store.clone(),
            controls: Arc::default(),
            changes_image,
            source,
            made: Arc::default(),
        })
    }

    /// The same with its image pulled or built, which rooms need.
    pub(super) fn ready(&self) -> Result<Self, Fault> {
        let mut exam = self.clone();
        let Some(source) = exam.source.take() else { return Ok(exam) };
        let make = || Machine::open(self.harness, source.get(self.harness)?);
        let machine = self.made.machine.get_or_init(make).clone()?;
        let wish = self.task.image.as_ref().filter(|_| self.changes_image);
        let mut setting = Arc::clone(&self.setting);
        if let Some(wish) = wish {
            let own = machine.image.config.workdir.as_deref().unwrap_or_default();
            exam.task.workdir = wish.workdir.clone().unwrap_or_else(|| Path::new("/").join(own));
            setting = setting.for_project(machine.project(&exam.task.workdir).as_deref())?;
        }
        let on_image = |user: Option<&String>| -> Result<_, Fault> {
            let mut tenancy = machine.tenancy(user.map(String::as_str))?;
            tenancy.has_services = self.changes_image;
            Ok(Arc::new(setting.on(tenancy)))
        };
        exam.setting = on_image(wish.and_then(|wish| wish.agent_user.as_ref()))?;
        exam.grading_setting = on_image(wish.and_then(|wish| wish.verifier_user.as_ref()))?;
        Ok(exam)
    }

    /// The task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    pub(super) fn base(&self) -> Result<&Path, Fault> {
        let base = self.made.base.get_or_init(|| {
            commit_base(self.harness, self.task.workspace().as_deref(), &self.setting.policy.filesystem.hide)
        });
        base.as_ref().map(|base| base.path.as_path()).map_err(Fault::clone)
    }

    pub(super) fn rooms(&self, role: Role, audit: &AuditLog) -> ProxiedRooms<'a> {
        // Either may lie in a system folder, and the binary holds the demo's solution.
        let masks = env::current_exe().into_iter().chain([self.task.dir.clone()]).collect();
        let answers = ["/tests".into(), "/solution".into(), self.task.dir.clone()];
        ProxiedRooms {
            harness: self.harness,
            setting: Arc::clone(if role == Role::Agent { &self.setting } else { &self.grading_setting }),
            role,
            store: if role == Role::Agent { &self.harness.store } else { &self.reference_store }.clone(),
            audit: audit.clone(),
            masks,
            forbidden: answers.into_iter().filter(|_| role == Role::Agent).collect(),
            scanner: None,
        }
    }

    /// The agent's rooms, which the task's answer is kept out of.
    pub(super) fn guarded_rooms(&self, audit: &AuditLog) -> Result<ProxiedRooms<'a>, Fault> {
        let rooms = self.rooms(Role::Agent, audit);
        let derive = || {
            let image = self.setting.image.as_ref().filter(|_| self.changes_image);
            let Some(image) = image else {
                return rooms.derive_scanner(Some(&self.task), self.task.workspace().as_slice());
            };
            // The build may put the context's files anywhere.
            let context = Some(self.task.dir.join("environment")).filter(|context| context.is_dir());
            let bases = image.machine.project(&self.task.workdir).into_iter().chain(context);
            rooms.derive_scanner(Some(&self.task), &Vec::from_iter(bases))
        };
        Ok(ProxiedRooms { scanner: self.made.scanner.get_or_init(derive).clone()?, ..rooms })
    }

    /// The work to grade in `rooms`: the base with a patch, or whatever their image holds.
    pub(super) fn candidate<'c>(
        &'c self,
        patch: Option<&'c Patch>,
        rooms: &'c dyn Rooms,
        logs: &'c Path,
    ) -> Result<Candidate<'c>, Fault> {
        Ok(match self.changes_image {
            true => Candidate::in_image(&self.task.workdir, rooms, logs),
            false => Candidate::new(self.base()?, patch, &self.task.workdir, rooms, logs),
        })
    }

    pub(super) fn judge(&self) -> &dyn Judge {
        match &*self.grading {
            Grading::Suite(examiner) => examiner.as_ref(),
            Grading::Script(judge) => judge,
        }
    }

    /// The judge of the task's public checks, if it has any.
    pub(super) fn public_judge(&self) -> Result<Option<ScriptJudge>, Fault> {
        Ok(ScriptJudge::public(&self.task, self.task.verifier.fill(&self.setting.env)?))
    }

    pub(super) fn tools(&self) -> Vec<Box<dyn Tool + '_>> {
        match &*self.grading {
            Grading::Suite(examiner) => examiner.tools(),
            Grading::Script(_) => Vec::new(),
        }
    }

    pub(super) fn ignore(&self) -> Vec<String> {
        match &*self.grading {
            Grading::Suite(examiner) => examiner.ignore(),
            Grading::Script(_) => Vec::new(),
        }
    }
}

/// The image of a task's rooms, and whether the work is what the agent does to it.
fn choose_root(task: &Task, rootfs: &Rootfs) -> Result<(Option<Source>, bool), String> {
    match rootfs {
        Rootfs::Host => return Ok((None, false)),
        Rootfs::Usual if task.suite.is_some() => return Ok((None, false)),
        Rootfs::Image(name) => return Ok((Some(Source::Named(name.clone())), false)),
        Rootfs::Usual | Rootfs::Described => {}
    }
    let advice =
        "`--rootfs host` runs it on this machine's programs, with environment/workspace/ as its workspace";
    match Source::of(task).map_err(|why| format!("{why}\n{advice}"))? {
        None if *rootfs == Rootfs::Described => Err("it describes no image; name one with --image".into()),
        None => Ok((None, false)),
        source => Ok((source, task.suite.is_none())),
    }
}
