//! `examroom eval`: many trials, several at a time.

use std::collections::HashMap;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use examroom_grader::{Fault, Task};
use examroom_sandbox::interrupt;
use examroom_suite::in_parallel;

use super::{Agent, Exam, Executor, Half, Order, Performed, Recipe, Trial};
use crate::record::Recorder;
use crate::{Adapter, Harness, Outcome, RunFolder, RunResult};

/// How often a trial's machine may be lost.
const MAX_LOSSES: usize = 3;

/// Where trials run if not here, and how to make their agent there.
type Elsewhere<'a> = (&'a dyn Executor, &'a Recipe);

/// What to run.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// Tasks, and folders of tasks.
    pub tasks: Vec<PathBuf>,
    /// The agent.
    pub agent: Agent,
    /// The folder for all records.
    pub out: PathBuf,
    /// Trials for each task.
    pub attempts: NonZeroUsize,
    /// Trials at a time.
    pub concurrency: NonZeroUsize,
    /// Whether earlier trials of the same task and agent count toward `attempts`.
    pub resume: bool,
}

/// News of an evaluation. A trial is named by its number among those that were planned.
#[derive(Debug)]
pub enum Progress<'a> {
    /// The plan is made.
    Planned {
        /// Trials to run now.
        to_run: usize,
        /// Earlier trials that count.
        kept: usize,
    },
    /// A trial of this task entered a phase, `working` or `grading`.
    Phase(usize, &'a str, &'static str),
    /// A trial ended.
    Finished(usize, &'a Result<Trial, Fault>),
}

struct Job<'a> {
    exam: Arc<Exam<'a>>,
    runs: PathBuf,
    queued: jiff::Timestamp,
    /// A trial that needs only its grade, or that a cluster has.
    begun: Option<RunFolder>,
}

impl Evaluation {
    /// Checks every task before it starts any. Returns the trials that count, in task order; an `Err`
    /// among them is one that could not even be recorded.
    pub fn run(
        &self,
        harness: &Harness,
        elsewhere: Option<Elsewhere>,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Vec<Result<Trial, Fault>>, Fault> {
        let (mut jobs, mut kept) = (Vec::new(), Vec::new());
        for exam in self.open_exams(harness)? {
            self.plan(Arc::new(exam), &mut jobs, &mut kept)?;
        }
        interrupt::watch().map_err(Fault::host)?;
        progress(Progress::Planned { to_run: jobs.len(), kept: kept.len() });

        elsewhere.iter().for_each(|(executor, _)| kept.iter().for_each(|trial| executor.tidy(&trial.folder)));
        let (adapter, refused) = (self.agent.adapter(), OnceLock::new());
        let workers =
            if adapter.is_some_and(Adapter::is_subscription) { NonZeroUsize::MIN } else { self.concurrency };
        let trials = in_parallel(jobs, workers, |number, job| {
            if adapter.and_then(Adapter::closed).is_some() || refused.get().is_some() {
                return None;
            }
            let phase = &|phase| progress(Progress::Phase(number, &job.exam.task.name, phase));
            let trial = match elsewhere {
                Some(elsewhere) => delegate(&job, elsewhere, phase).inspect_err(|_| _ = refused.set(())),
                None => self.perform(&job, phase),
            };
            progress(Progress::Finished(number, &trial));
            Some(trial)
        });
        let mut trials = Vec::from_iter(trials.into_iter().flatten().chain(kept.into_iter().map(Ok)));
        trials.sort_by_cached_key(|trial| trial.as_ref().ok().map(|trial| order(trial.folder.path())));
        Ok(trials)
    }

    fn open_exams<'a>(&self, harness: &'a Harness) -> Result<Vec<Exam<'a>>, Fault> {
        let (mut exams, mut seen) = (Vec::new(), HashMap::new());
        for path in &self.tasks {
            for dir in Task::find(path)? {
                let exam = Exam::open(harness, &dir)?;
                self.agent.check(&exam)?;
                match seen.insert(exam.task.dir.file_name().map(ToOwned::to_owned), exam.task.dir.clone()) {
                    None => exams.push(exam),
                    Some(other) if other == exam.task.dir => {}
                    Some(other) => {
                        let (one, other) = (dir.display(), other.display());
                        return Err(Fault::input(format_args!(
                            "the tasks {one} and {other} would share a folder in --out; rename one"
                        )));
                    }
                }
            }
        }
        Ok(exams)
    }

    fn plan<'a>(
        &self,
        exam: Arc<Exam<'a>>,
        jobs: &mut Vec<Job<'a>>,
        kept: &mut Vec<Trial>,
    ) -> Result<(), Fault> {
        let records = self.out.join(exam.task.dir.file_name().unwrap_or_default()).join("trajectories");
        fs::create_dir_all(&records).map_err(Fault::file("create", &records))?;
        let records = records.canonicalize().map_err(Fault::file("open", &records))?;
        if records.starts_with(exam.task.dir.join("environment")) {
            return Err(Fault::input(
                "--out lies in a task's environment, where agents would see it; choose another folder",
            ));
        }
        exam.harness.folders.register(&records)?;
        let runs = records.join(self.agent.model_folder()).join(self.agent.name());

        let counts = |result: &RunResult| {
            let same = result.task_checksum == exam.task.digest
                && result.config.agent.clone().redacted() == self.agent.config().redacted();
            same && !matches!(result.outcome, Outcome::Error { .. })
        };
        let mut missing = self.attempts.get();
        let mut begun = Vec::new();
        for folder in if self.resume { earlier_runs(&runs) } else { Vec::new() } {
            if folder.result_path().exists() {
                let result = folder.result()?;
                if counts(&result) {
                    missing = missing.saturating_sub(1);
                    kept.push(Trial { folder, result });
                }
            } else if folder.pending()?.map_or(folder.job_path().exists(), |result| counts(&result)) {
                begun.push(folder);
            }
        }
        let mut begun = begun.into_iter();
        jobs.extend((0..missing).map(|_| Job {
            exam: Arc::clone(&exam),
            runs: runs.clone(),
            queued: jiff::Timestamp::now(),
            begun: begun.next(),
        }));
        Ok(())
    }

    fn perform(&self, job: &Job, phase: &dyn Fn(&'static str)) -> Result<Trial, Fault> {
        if let Some(folder) = &job.begun {
            folder.check_is_here()?;
            phase("grading");
            if let Some(trial) = job.exam.grade_saved(folder)? {
                return Ok(trial);
            }
        }
        let _seat = self.agent.take_seat(&job.exam)?;
        phase("working");
        job.exam.run_trial(&self.agent, Recorder::claim(&job.runs)?, job.queued, &|| phase("grading"))
    }
}

fn delegate(job: &Job, (executor, recipe): Elsewhere, phase: &dyn Fn(&'static str)) -> Result<Trial, Fault> {
    let (task, claim) = (&job.exam.task, || RunFolder::claim(&job.runs, "run_"));
    let (mut folder, mut losses) = (job.begun.clone().map_or_else(claim, Ok)?, 0);
    while !folder.result_path().exists() {
        let (half, name) =
            if folder.is_saved() { (Half::Grade, "grading") } else { (Half::Generate, "working") };
        phase(name);
        let order = Order {
            half,
            recipe: recipe.clone(),
            task: task.dir.clone(),
            task_sha256: task.digest.clone(),
            toolchains: Default::default(),
            queued: job.queued,
        };
        match executor.perform(&order, &folder)? {
            Performed::Done => {}
            Performed::Lost(why) if losses == MAX_LOSSES => return Err(Fault::host(why)),
            Performed::Lost(_) if half == Half::Grade => losses += 1,
            Performed::Lost(_) => (folder, losses) = (claim()?, losses + 1),
        }
    }
    Ok(Trial { result: folder.result()?, folder })
}

fn earlier_runs(runs: &Path) -> Vec<RunFolder> {
    let mut paths: Vec<_> =
        fs::read_dir(runs).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| order(path).1.is_some() && path.is_dir());
    paths.sort_by_key(|path| order(path));
    paths.into_iter().map(RunFolder::at).collect()
}

/// Sorts `run_2` before `run_10`.
fn order(run: &Path) -> (Option<PathBuf>, Option<u64>) {
    let number = run.file_name().and_then(|name| name.to_str()?.strip_prefix("run_")?.parse().ok());
    (run.parent().map(Path::to_owned), number)
}
