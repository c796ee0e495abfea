//! A task made ready for trials.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use examroom_grader::{Candidate, Fault, Judge, Rooms, ScriptJudge, Task};
use examroom_leaks::Scanner;
use examroom_policies::printable;
use examroom_proxy::AuditLog;
use examroom_sandbox::trees::Patch;
use examroom_store::Store;
use examroom_suite::{Examiner, Persona, Tool};

use super::Granted;
use super::blame::Controls;
use super::project::Project;
use super::steps::Carried;
use crate::images::{Changes, Laid, Machine, Source, layers};
use crate::record::Recorder;
use crate::rooms::{ProxiedRooms, Role, Setting, Terms};
use crate::{Harness, Rootfs};

/// A task, its judge, and the policy of its rooms. Its trials share one committed base, and one image.
#[derive(Clone)]
pub struct Exam<'a> {
    pub(super) harness: &'a Harness,
    pub(super) task: Task,
    pub(super) setting: Arc<Setting>,
    /// The same, but for its user, its terms and perhaps its image.
    pub(super) grading_setting: Arc<Setting>,
    pub(super) grading: Arc<Grading>,
    pub(super) controls: Arc<Controls>,
    /// The store of the rooms that hold a solution.
    pub(super) reference_store: Store,
    /// Whether the work is what the agent does to the task's image, with no workspace apart.
    pub(super) changes_image: bool,
    /// The image of its rooms, until it is [`Exam::ready`].
    pub(super) source: Option<Source>,
    /// That of a verifier that has its own.
    verifier_source: Option<Source>,
    /// The working directory of its grading rooms.
    pub(super) grading_workdir: PathBuf,
    /// Whether the tests run in the agent's own room.
    pub(super) is_in_place: bool,
    pub(super) granted: Granted,
    /// Its steps, the first of which it is otherwise the same as.
    pub(super) steps: Vec<Arc<Self>>,
    /// The step before this one.
    pub(super) previous: Option<Arc<Self>>,
    /// In one trial, the work so far.
    pub(super) carried: Option<Carried>,
    project: Arc<Project>,
    shared: Arc<Shared>,
    made: Arc<Made>,
}

/// What is made for all steps, when the first trial needs it.
#[derive(Default)]
struct Shared {
    project: OnceLock<Result<Arc<Project>, Fault>>,
    machine: OnceLock<Result<Arc<Machine>, Fault>>,
}

/// The same for one step.
#[derive(Default)]
struct Made {
    verifier_machine: OnceLock<Result<Arc<Machine>, Fault>>,
    admitted: OnceLock<Result<(), Fault>>,
    scanner: OnceLock<Result<Option<Arc<Scanner>>, Fault>>,
    copied_solution: OnceLock<Result<Option<PathBuf>, Fault>>,
}

pub(super) enum Grading {
    Suite(Box<dyn Examiner>),
    Script(ScriptJudge),
}

impl<'a> Exam<'a> {
    /// Reads the task in `dir`, installs its toolchains, and refuses whatever would spoil its trials.
    pub fn open(harness: &'a Harness, dir: &Path) -> Result<Self, Fault> {
        let (mut task, shared) = (Task::load(dir)?, Arc::default());
        let mut steps: Vec<Arc<Self>> = Vec::new();
        for step in std::mem::take(&mut task.steps) {
            steps.push(Arc::new(Self {
                previous: steps.last().cloned(),
                ..Self::of(harness, dir, step, &shared)?
            }));
        }
        match steps.first().map(|first| Self::clone(first)) {
            Some(first) => Ok(Self { steps, ..first }),
            None => Self::of(harness, dir, task, &shared),
        }
    }

    fn of(harness: &'a Harness, dir: &Path, mut task: Task, shared: &Arc<Shared>) -> Result<Self, Fault> {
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
        let (mut source, changes_image) = choose_root(&task, harness).map_err(bad)?;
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
        let project = shared.project.get_or_init(|| harness.projects.of(&task)).clone()?;
        let mut setting = setting.withholding(&project.packages);
        if let Some(wish) = examiner.as_ref().and_then(|examiner| examiner.python()) {
            let python = harness.python(wish)?;
            if harness.gathers_toolchains && !wish.pins.is_empty() {
                harness.fetch_python(wish, &python)?;
            }
            // An image brings the agent its own.
            if source.is_none() {
                setting = setting.with_python(python);
            }
        }
        let is_in_place =
            super::verifier::arrange(&mut task, changes_image, &harness.options.consent).map_err(bad)?;
        super::verifier::check_services(&task, source.as_ref()).map_err(bad)?;
        let mut granted = Granted::default();
        let mut verifier_source = Source::of_verifier(&task, harness).map_err(bad)?;
        granted
            .fill(harness, &setting, &mut task, source.iter_mut().chain(&mut verifier_source))
            .map_err(bad)?;
        let terms = granted.terms(harness, &task, Role::Agent);
        let healthcheck = task.separate.as_ref().map_or(&task.healthcheck, |it| &it.healthcheck).clone();
        let grading_terms = Terms { healthcheck, ..granted.terms(harness, &task, Role::Grading) };
        let grading = examiner.map_or_else(|| Grading::Script(ScriptJudge::new(&task)), Grading::Suite);
        Ok(Self {
            harness,
            verifier_source,
            grading_workdir: task.workdir.clone(),
            task,
            grading_setting: setting.under(grading_terms),
            setting: setting.under(terms),
            grading: Arc::new(grading),
            reference_store: harness.reference_store.clone(),
            controls: Arc::default(),
            changes_image,
            source,
            is_in_place,
            granted,
            steps: Vec::new(),
            previous: None,
            carried: None,
            project,
            shared: Arc::clone(shared),
            made: Arc::default(),
        })
    }

    /// The same with its image pulled or built, which rooms need.
    pub(super) fn ready(&self) -> Result<Self, Fault> {
        let mut exam = self.clone();
        let Some(source) = exam.source.take() else { return Ok(exam) };
        let make = |source: &Source| source.open(self.harness);
        let machine = self.shared.machine.get_or_init(|| make(&source)).clone()?;
        let verifiers = match &self.verifier_source {
            Some(source) => self.made.verifier_machine.get_or_init(|| make(source)).clone()?,
            None => Arc::clone(&machine),
        };
        let wish = self.task.image.as_ref().filter(|_| self.changes_image);
        let mut setting = Arc::clone(&self.setting);
        if let Some(wish) = wish {
            exam.task.workdir = wish.workdir.clone().unwrap_or_else(|| machine.workdir());
            exam.grading_workdir = match &self.task.separate {
                Some(separate) => separate.workdir.clone().unwrap_or_else(|| verifiers.workdir()),
                None => exam.task.workdir.clone(),
            };
            setting = setting.for_project(machine.project(&exam.task.workdir).as_deref())?;
        }
        let on_image = |machine: &Arc<Machine>, user: Option<&String>, terms: &Terms| -> Result<_, Fault> {
            let mut tenancy = machine.tenancy(user.map(String::as_str))?;
            tenancy.has_services = self.changes_image;
            Ok(setting.on(tenancy).under(terms.clone()))
        };
        exam.setting =
            on_image(&machine, wish.and_then(|wish| wish.agent_user.as_ref()), &self.setting.terms)?;
        exam.grading_setting = on_image(
            &verifiers,
            wish.and_then(|wish| wish.verifier_user.as_ref()),
            &self.grading_setting.terms,
        )?;
        Ok(exam)
    }

    /// The same, with rooms that start from this earlier work.
    pub(super) fn carrying(&self, carried: Option<Carried>) -> Self {
        Self { carried, ..self.clone() }
    }

    /// The task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The versions of its rooms' toolchains, by name.
    pub fn toolchains(&self) -> BTreeMap<String, String> {
        self.setting.toolchains.iter().map(|it| (it.name.clone(), it.version.clone())).collect()
    }

    pub(super) fn base(&self) -> Result<&Path, Fault> {
        self.project.base(self.harness, &self.setting.policy.filesystem.hide)
    }

    /// Fails if its suite finds that no patch could be graded fairly. The logs of that go in `recorder`.
    pub(super) fn admit(&self, recorder: &Recorder) -> Result<(), Fault> {
        let Grading::Suite(examiner) = &*self.grading else { return Ok(()) };
        let Some(gate) = examiner.gate() else { return Ok(()) };
        let check = || {
            let (rooms, logs) = (self.grading_rooms(&recorder.audit)?, recorder.path("verifier"));
            gate.admit(&self.candidate(None, &rooms, &logs)?)
        };
        self.made.admitted.get_or_init(check).clone()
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
        let mut rooms = self.rooms(Role::Agent, audit);
        if let Some(laid) = self.carried_layers() {
            rooms.setting = rooms.setting.with_work(&laid);
        }
        let derive = || rooms.derive_scanner(Some(&self.task), &self.bases());
        Ok(ProxiedRooms { scanner: self.made.scanner.get_or_init(derive).clone()?, ..rooms })
    }

    /// Fails if the agent starts with all of the solution, which then adds nothing that a scan could know.
    pub(super) fn screen_bases(&self, rooms: &ProxiedRooms) -> Result<(), Fault> {
        let find = || match (rooms.find_solution(&self.task, &self.bases())?, self.own_machine()) {
            // A build need not take all of its context.
            (Some(_), Some(machine)) => rooms.find_solution(&self.task, &layers(&machine.image)),
            (copy, _) => Ok(copy),
        };
        self.made
            .copied_solution
            .get_or_init(find)
            .clone()?
            .map_or(Ok(()), |copy| rooms.stop_at_solution(&copy))
    }

    /// The trees that the solution adds to.
    fn bases(&self) -> Vec<PathBuf> {
        let steps = std::iter::successors(Some(self), |step| step.previous.as_deref());
        let given = steps.filter_map(|step| step.task.step_files());
        let Some(machine) = self.own_machine() else { return given.chain(self.task.workspace()).collect() };
        // The build may put the context's files anywhere.
        let context = Some(self.task.dir.join("environment")).filter(|context| context.is_dir());
        machine.project(&self.task.workdir).into_iter().chain(context).chain(given).collect()
    }

    fn own_machine(&self) -> Option<&Machine> {
        self.setting.image.as_ref().filter(|_| self.changes_image).map(|image| &*image.machine)
    }

    /// Grading rooms. Where they have more than the registries, the work must not fetch the answer there either.
    pub(super) fn grading_rooms(&self, audit: &AuditLog) -> Result<ProxiedRooms<'a>, Fault> {
        let guarded = self.grading_setting.terms.is_open.then(|| self.guarded_rooms(audit)).transpose()?;
        Ok(ProxiedRooms { scanner: guarded.and_then(|it| it.scanner), ..self.rooms(Role::Grading, audit) })
    }

    /// Unpacks the agent's changes, over those of the earlier steps. The inner error says why they are no layer.
    pub(super) fn lay(&self, changes: &Changes) -> Result<Result<Arc<Laid>, String>, Fault> {
        Ok(changes.lay(self.harness, self.setting.machine()?, self.carried_layers())?.map(Arc::new))
    }

    fn carried_layers(&self) -> Option<Arc<Laid>> {
        match self.carried.as_ref()? {
            Carried::Layers(laid) => Some(Arc::clone(laid)),
            Carried::Patch(_) => None,
        }
    }

    /// The work to grade in `rooms`: the base with a patch, or whatever their image holds.
    pub(super) fn candidate<'c>(
        &'c self,
        patch: Option<&'c Patch>,
        rooms: &'c dyn Rooms,
        logs: &'c Path,
    ) -> Result<Candidate<'c>, Fault> {
        Ok(match self.changes_image {
            true => Candidate::in_image(&self.grading_workdir, rooms, logs),
            false => Candidate::new(self.grading_base()?, patch, &self.task.workdir, rooms, logs),
        })
    }

    fn grading_base(&self) -> Result<&Path, Fault> {
        match (&*self.grading, &self.task.shared_workspace) {
            (Grading::Suite(examiner), Some(shared)) if !examiner.needs_commit() => Ok(&shared.path),
            _ => self.base(),
        }
    }

    pub(super) fn judge(&self) -> &dyn Judge {
        match &*self.grading {
            Grading::Suite(examiner) => examiner.as_ref(),
            Grading::Script(judge) => judge,
        }
    }

    /// The judge of the task's public checks, if it has any.
    pub(super) fn public_judge(&self) -> Option<ScriptJudge> {
        ScriptJudge::public(&self.task)
    }

    pub(super) fn tools(&self) -> Vec<Box<dyn Tool + '_>> {
        match &*self.grading {
            Grading::Suite(examiner) => examiner.tools(),
            Grading::Script(_) => Vec::new(),
        }
    }

    pub(super) fn persona(&self, agent: &str) -> Result<Persona<'_>, Fault> {
        let persona = match &*self.grading {
            Grading::Suite(examiner) => examiner.persona(agent),
            Grading::Script(_) => {
                Err(Fault::input(format_args!("it is not of the suite that has the agent `{agent}`")))
            }
        };
        persona.map_err(|fault| {
            Fault::new(fault.kind, format_args!("task {}: {fault}", self.task.dir.display()))
        })
    }

    pub(super) fn ignore(&self) -> Vec<String> {
        match &*self.grading {
            Grading::Suite(examiner) => examiner.ignore(),
            Grading::Script(_) => Vec::new(),
        }
    }
}

/// The image of a task's rooms, and whether the work is what the agent does to it.
fn choose_root(task: &Task, harness: &Harness) -> Result<(Option<Source>, bool), String> {
    let rootfs = &harness.options.rootfs;
    match rootfs {
        Rootfs::Host => return Ok((None, false)),
        Rootfs::Usual if task.suite.is_some() => return Ok((None, false)),
        Rootfs::Image(name) => return Ok((Some(Source::Named(name.clone())), false)),
        Rootfs::Usual | Rootfs::Described => {}
    }
    let advice =
        "`--rootfs host` runs it on this machine's programs, with environment/workspace/ as its workspace";
    match Source::of(task, harness).map_err(|why| format!("{why}\n{advice}"))? {
        None if *rootfs == Rootfs::Described => Err("it describes no image; name one with --image".into()),
        None => Ok((None, false)),
        source => Ok((source, task.suite.is_none())),
    }
}
