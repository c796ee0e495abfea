//! The flags that choose the tasks of an evaluation.

use std::path::PathBuf;

use clap::Args;
use examroom_grader::{Fault, Task};
use examroom_policies::printable;

#[derive(Args, Debug)]
pub(crate) struct TaskFlags {
    /// Tasks in Harbor's layout, or folders of them
    #[arg(value_name = "TASK_OR_FOLDER", required_unless_present_any = ["tasks_dir", "repos", "limit"])]
    tasks: Vec<PathBuf>,
    /// One more such folder [default, if none is named: tasks]
    #[arg(long, value_name = "DIR")]
    tasks_dir: Option<PathBuf>,
    /// Only the tasks in folders of these names. OWNER/NAME means OWNER__NAME
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    repos: Vec<String>,
    /// Only the first N tasks, or all for 0
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl TaskFlags {
    pub(super) fn select(&self) -> Result<Vec<PathBuf>, Fault> {
        let mut places = Vec::from_iter(self.tasks.iter().chain(&self.tasks_dir).cloned());
        if places.is_empty() {
            places.push("tasks".into());
        }
        let mut tasks = Vec::new();
        for place in &places {
            tasks.extend(Task::find(place)?);
        }
        let is_named = |task: &PathBuf, repo: &String| {
            task.canonicalize().is_ok_and(|task| task.file_name() == Some(repo.replace('/', "__").as_ref()))
        };
        if let Some(repo) = self.repos.iter().find(|repo| !tasks.iter().any(|task| is_named(task, repo))) {
            let (repo, place) = (printable(repo), places[0].display());
            return Err(Fault::input(format_args!("--repos: there is no task for `{repo}` in {place}")));
        }
        tasks.retain(|task| self.repos.is_empty() || self.repos.iter().any(|repo| is_named(task, repo)));
        tasks.truncate(self.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX));
        Ok(tasks)
    }
}
