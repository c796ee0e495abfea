//! One coordinator's run: its lock, its agents, and what it does for each job.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use examroom_grader::Fault;
use examroom_runner::{Executor, Folders, Half, Local, Order, Recipe, RunFolder, SealKey, Trial};
use examroom_sandbox::interrupt;
use jiff::Timestamp;

use crate::coordinator::{Coordinator, Done, Job};
use crate::files::digest;
use crate::history::{History, REGRADE, RUN, Stage, State, Step, open_marker};
use crate::matrix::{Cell, Matrix, sample_name};
use crate::plan::INPUTS;
use crate::{Campaign, Casting, Selection, Tally, pins};

/// With less free, a paid attempt might not be saved.
const LEAST_FREE_BYTES: u64 = 64 << 20;

/// Where a campaign runs.
#[derive(Clone, Copy)]
pub struct Venue<'a> {
    /// Makes its agents.
    pub casting: Casting<'a>,
    /// Who performs its trials, if not this machine.
    pub executor: Option<&'a dyn Executor>,
    /// Tells the operator of each cell.
    pub note: fn(&str),
}

/// What to do for cells that need nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Again {
    /// Give those in error one more try.
    Errors,
    /// Grade their work again.
    Grade,
    /// Have the agent work again. The first verdict stays pass@1.
    Generate,
}

/// What the jobs of a run share.
struct Desk<'a> {
    matrix: &'a Matrix,
    records: &'a Path,
    executor: &'a dyn Executor,
    key: &'a SealKey,
    /// By arm.
    recipes: BTreeMap<usize, Recipe>,
    grader: Recipe,
    started: Timestamp,
}

impl Campaign {
    /// Does all that the chosen cells need, as far as the budget goes.
    pub fn run(&self, selection: &Selection, again: Option<Again>, venue: Venue) -> Result<Tally, Fault> {
        let cells = self.matrix.select(&self.manifest.stages, selection)?;
        self.check_qualified(&cells)?;
        let _lock = self.lock()?;
        self.coordinate(&self.matrix, cells, again, venue)
    }

    /// The kernel releases it when its holder dies.
    pub(crate) fn lock(&self) -> Result<File, Fault> {
        let path = self.out.join("coordinator.lock");
        let open = || {
            fs::create_dir_all(self.records())
                .and_then(|()| File::options().append(true).create(true).open(&path))
        };
        let file = open().map_err(Fault::file("create", &path))?;
        // A child that a killed coordinator was starting has it for a moment more.
        let is_taken = (0..20)
            .any(|_| file.try_lock().inspect_err(|_| thread::sleep(Duration::from_millis(50))).is_ok());
        if !is_taken {
            let (out, holder) = (self.out.display(), fs::read_to_string(&path).unwrap_or_default());
            let holder = holder.parse::<u32>().map(|id| format!(", process {id},")).unwrap_or_default();
            return Err(Fault::input(format_args!(
                "another coordinator{holder} is running {out}; wait for it, or stop it"
            )));
        }
        fs::write(&path, std::process::id().to_string()).map_err(Fault::file("write", &path)).map(|()| file)
    }

    /// The caller holds the lock.
    pub(crate) fn coordinate(
        &self,
        matrix: &Matrix,
        cells: Vec<Cell>,
        again: Option<Again>,
        Venue { casting, executor, note }: Venue,
    ) -> Result<Tally, Fault> {
        let (folders, records) = (Folders::find()?, self.records());
        let records = records.canonicalize().map_err(Fault::file("open", &records))?;
        if let Some(task) = matrix.tasks.iter().find(|task| records.starts_with(&task.dir)) {
            return Err(Fault::input(format_args!(
                "`out` lies in the task {}; choose another folder",
                task.name
            )));
        }
        folders.register(&records)?;
        let key = SealKey::open(&folders)?;
        let survey = self.survey(matrix, &|history| mend(history, &key, executor))?;

        let mut coordinator = Coordinator::new(&self.manifest, matrix, survey.charged, note);
        let mut wanted = BTreeSet::new();
        for cell in cells {
            let (state, mut step) = survey.of(cell);
            if again == Some(Again::Grade) && matches!(step, Some(Step::Generate | Step::Adopt(_))) {
                continue;
            }
            if let Some(again) = again.filter(|_| step.is_none()) {
                let folder = records.join(matrix.group(cell.task, cell.arm)).join(sample_name(cell.sample));
                step = again.step(state, &History::read(&folder)?);
            }
            wanted.extend(matches!(step, Some(Step::Generate | Step::Adopt(_))).then_some(cell.arm));
            coordinator.add(cell, state, step);
        }
        drop(survey);

        let mut crews = vec![casting(&self.manifest.grader_words(), false)?];
        let mut recipes = BTreeMap::new();
        for number in wanted {
            let arm = &matrix.arms[number];
            let plain = casting(&self.manifest.words(&arm.model), false)?;
            if self.pins.agents.get(&arm.model.name) != Some(&digest(&plain.identity())) {
                return Err(pins::stale(&self.manifest, &format!("the agent of {}", arm.model.name)));
            }
            let crew = casting(&arm.words, executor.is_none())?;
            recipes.insert(number, crew.recipe.clone());
            crews.push(crew);
        }
        let caps = &self.manifest.concurrency;
        let local = Local::new(&crews, crews.len() + caps.agents.get() + caps.grader.get());
        let (executor, grader) = (executor.unwrap_or(&local), crews[0].recipe.clone());
        let desk = Desk {
            matrix,
            records: &records,
            executor,
            key: &key,
            recipes,
            grader,
            started: Timestamp::now(),
        };
        let pressed = Arc::default();
        interrupt::watch_with(&pressed).map_err(Fault::host)?;
        Ok(coordinator.run(&pressed, &|job| desk.perform(job)))
    }
}

impl Again {
    fn step(self, state: State, history: &History) -> Option<Step> {
        match (self, state) {
            (Self::Errors | Self::Generate, State::Error) => Some(history.retry()),
            (Self::Grade, State::Passed | State::Failed) => history.scored().next()?.0.regrade(),
            (Self::Generate, State::Passed | State::Failed) => Some(Step::Generate),
            _ => None,
        }
    }
}

impl Desk<'_> {
    fn perform(&self, job: &Job) -> Result<Done, Fault> {
        let Cell { task, arm, sample } = job.cell;
        let group = self.records.join(self.matrix.group(task, arm));
        let cell = group.join(sample_name(sample));
        let charged = History::read(&cell)?.cost().charge(self.matrix.arms[arm].worst);
        let outcome = self.begin(job, &group, &cell).and_then(|(half, folder)| {
            let subject = &self.matrix.tasks[task];
            let recipe = self.recipes.get(&arm).filter(|_| half == Half::Generate).unwrap_or(&self.grader);
            let order = Order {
                half,
                recipe: recipe.clone(),
                task: subject.dir.clone(),
                task_sha256: subject.pin.sha256.clone(),
                toolchains: subject.pin.toolchains.clone(),
                queued: self.started,
            };
            let marker = open_marker(folder.path());
            File::create(&marker).map_err(Fault::file("create", &marker))?;
            let performed = self.executor.perform(&order, &folder);
            close(&folder, self.key)?;
            // It goes only if no agent started.
            let _ = folder.job_path().exists() || fs::remove_dir(folder.path()).is_ok();
            Ok((folder, performed?))
        });
        Ok(Done { charged, history: History::read(&cell)?, outcome })
    }

    fn begin(&self, job: &Job, group: &Path, cell: &Path) -> Result<(Half, RunFolder), Fault> {
        Ok(match &job.step {
            Step::Adopt(run) => (Half::Generate, RunFolder::at(run.clone())),
            Step::Grade(run) => (Half::Grade, RunFolder::at(run.clone())),
            Step::Generate => {
                check_space(self.records)?;
                if !group.join(INPUTS).exists() {
                    examroom_suite::given::replace_json(
                        &group.join(INPUTS),
                        &self.matrix.inputs(job.cell.task, job.cell.arm),
                    )?;
                }
                (Half::Generate, RunFolder::claim(cell, RUN)?)
            }
            Step::Regrade(run, attempt) => {
                let (folder, name) = (RunFolder::at(run.clone()), attempt.file_name().unwrap_or_default());
                let again = RunFolder::claim(cell, &format!("{}{REGRADE}", name.display()))?;
                Trial { result: folder.result()?, folder }.reopen(&again)?;
                (Half::Grade, again)
            }
        })
    }
}

/// Completes what a killed coordinator left.
fn mend(history: &History, key: &SealKey, executor: Option<&dyn Executor>) -> Result<(), Fault> {
    for run in history.runs().filter(|run| matches!(run.stage, Stage::Finished(_))) {
        if open_marker(run.folder.path()).exists() {
            close(&run.folder, key)?;
        }
        executor.iter().for_each(|executor| executor.tidy(&run.folder));
    }
    Ok(())
}

fn close(run: &RunFolder, key: &SealKey) -> Result<(), Fault> {
    if run.result_path().exists() {
        run.seal(key)?;
    }
    let marker = open_marker(run.path());
    fs::remove_file(&marker).map_err(Fault::file("remove", &marker))
}

fn check_space(folder: &Path) -> Result<(), Fault> {
    let disk = rustix::fs::statvfs(folder).map_err(|cause| Fault::file("measure", folder)(cause.into()))?;
    match disk.f_bavail.saturating_mul(disk.f_frsize) {
        LEAST_FREE_BYTES.. => Ok(()),
        free => Err(Fault::host(format_args!(
            "the disk of {} is full: it has {} MiB free, and a cell needs {}; free some space and run again",
            folder.display(),
            free >> 20,
            LEAST_FREE_BYTES >> 20
        ))),
    }
}
