//! Trials, for a suite's subcommand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_setups::{Setup, Treatment};
use examroom_suite::{Attempt, Trials};

use crate::summary::latest_gradings;
use crate::{Agent, Equipment, Exam, Outcome, RunFolder, RunResult, SuiteHost};

impl Trials for SuiteHost<'_> {
    fn trials(&self, folders: &[PathBuf]) -> Result<Vec<Attempt>, Fault> {
        let mut found = BTreeMap::new();
        for folder in RunFolder::find_all(folders)?.into_iter().filter(|it| it.result_path().exists()) {
            let result = folder.result()?;
            found.insert(result.id, (result, folder));
        }
        let results = Vec::from_iter(found.values().map(|(result, _)| result));
        let mut work = Vec::from_iter(latest_gradings(&results));
        work.sort_by_key(|(first, _)| first.started_at);
        Ok(work.into_iter().filter_map(|(first, last)| attempt(&found[&last.id].1, first, last)).collect())
    }

    fn try_helper(&self, task: &Path, treatment: &Path) -> Result<Attempt, Fault> {
        let (path, treatment) = (treatment.display(), Treatment::load(treatment)?);
        if treatment.helper.is_none() {
            return Err(Fault::input(format_args!("the treatment {path} has no [helper] to run")));
        }
        let equipment = Equipment { setup: Setup::Single, language: None, self_checks: 0, treatment };
        let (agent, out) = (Agent::Command("true".into()).equip(equipment)?, self.harness.folders.new_run());
        let trial = Exam::open(self.harness, task)?.attempt(&agent, &out)?;
        attempt(&trial.folder, &trial.result, &trial.result)
            .ok_or_else(|| Fault::host("the trial was not graded"))
    }
}

fn attempt(folder: &RunFolder, result: &RunResult, graded: &RunResult) -> Option<Attempt> {
    let passed = match &graded.outcome {
        Outcome::Passed => Ok(true),
        Outcome::Failed { .. } => Ok(false),
        Outcome::Error { reason, detail } => Err(Fault::new(*reason, detail)),
        Outcome::Pending | Outcome::Completed => return None,
    };
    let steps = result.treatment.iter().flat_map(|treatment| &treatment.preparation);
    Some(Attempt {
        folder: folder.path().into(),
        task: result.task_name.clone(),
        task_folder: result.task_path().into(),
        agent: result.config.agent.name.clone(),
        options: result.config.agent.kwargs.clone(),
        treatment: result.treatment.as_ref().map(|treatment| treatment.name.clone()),
        helper_steps: steps.map(|step| (step.command.clone(), step.ending.success())).collect(),
        passed,
    })
}
