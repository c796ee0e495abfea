//! What may be started. An order chooses among what the operator offered, and names no path, policy or address.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use examroom_grader::Task;
use examroom_runner::{RunResult, providers};
use examroom_setups::Setup;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::App;
use crate::routes::{Answer, Refusal};
use crate::run::Run;

/// The agents that need no model.
pub(crate) const PLAIN_AGENTS: [&str; 3] = ["oracle", "nop", "command"];
const MAX_JOBS: usize = 10_000;
const MAX_CONCURRENCY: usize = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Order {
    tasks: Vec<String>,
    agent: String,
    command: Option<String>,
    provider: Option<String>,
    model: Option<String>,
    setup: Option<Setup>,
    max_cost_usd: Option<f64>,
    attempts: Option<NonZeroUsize>,
    concurrency: Option<NonZeroUsize>,
}

pub(crate) fn start(app: &App, order: Order) -> Answer {
    let (flags, offered) = (order.flags(app)?, tasks(app));
    let (attempts, concurrency) =
        (order.attempts.map_or(1, NonZeroUsize::get), order.concurrency.map_or(1, NonZeroUsize::get));
    if !(1..=MAX_JOBS).contains(&order.tasks.len().saturating_mul(attempts)) || concurrency > MAX_CONCURRENCY
    {
        return Err(Refusal::bad(format_args!(
            "choose from 1 to {MAX_JOBS} trials, and at most {MAX_CONCURRENCY} at a time"
        )));
    }
    let mut jobs = Vec::new();
    for name in &order.tasks {
        let task = offered.iter().find(|task| task.to_string_lossy() == *name);
        let task = task.ok_or_else(|| {
            Refusal::bad(format_args!("{name:?} is not among the tasks of `examroom view --tasks`"))
        })?;
        let words =
            ["eval".into()]
                .into_iter()
                .chain(flags.iter().map(OsString::from))
                .chain([Path::new(".").join(task).into()]);
        jobs.extend(std::iter::repeat_n((short(task), Vec::from_iter(words)), attempts));
    }
    let title = [Some(&order.agent), order.model.as_ref()]
        .into_iter()
        .flatten()
        .cloned()
        .collect::<Vec<_>>()
        .join(" · ");
    Ok(json!({ "id": app.launches.add(&app.setup, title, Some(order), concurrency, jobs)? }))
}

pub(crate) fn restart(app: &App, id: &str) -> Answer {
    start(app, app.launches.order(id).ok_or_else(|| Refusal::missing("such launch of an agent"))?)
}

pub(crate) fn regrade(app: &App, id: &str) -> Answer {
    let run = Run::open(app, id, None)?;
    let result = run.folder.result()?;
    let mut words = vec!["regrade".into(), run.folder.path().into()];
    words.extend(
        namesake(app, &result)
            .into_iter()
            .flat_map(|task| ["--task".into(), Path::new(".").join(task).into()]),
    );
    Ok(json!({ "id": app.launches.add(&app.setup, "regrade".into(), None, 1, vec![(run.row.task, words)])? }))
}

/// The order for another attempt like this one, as far as its result tells. A person has to review it.
pub(crate) fn like(app: &App, result: &RunResult) -> Order {
    let option = |name: &str| result.options().get(name).cloned();
    Order {
        tasks: Vec::from_iter(namesake(app, result).map(|task| task.to_string_lossy().into())),
        agent: result.agent().into(),
        command: option("command"),
        model: option("model"),
        setup: result.setup.as_ref().map(|setup| setup.name),
        max_cost_usd: option("max_cost_usd").and_then(|dollars| dollars.parse().ok()),
        ..Order::default()
    }
}

/// The offered task that is a run's own, or else the only one in a folder of that name.
pub(crate) fn namesake(app: &App, result: &RunResult) -> Option<PathBuf> {
    let mut alike = tasks(app);
    alike.retain(|task| short(task) == short(result.task_path()));
    let own = alike.iter().position(|task| task.canonicalize().is_ok_and(|real| real == result.task_path()));
    own.or((alike.len() == 1).then_some(0)).map(|at| alike.swap_remove(at))
}

fn tasks(app: &App) -> Vec<PathBuf> {
    app.setup.tasks.iter().flat_map(|folder| Task::find(folder).unwrap_or_default()).collect()
}

pub(crate) fn short(task: &Path) -> String {
    task.file_name().unwrap_or(task.as_os_str()).to_string_lossy().into()
}

impl Order {
    /// Each value is joined to its flag, and so cannot be read as another.
    fn flags(&self, app: &App) -> Answer<Vec<String>> {
        let is_plain = PLAIN_AGENTS.contains(&&*self.agent);
        if !is_plain && !app.setup.agents.contains(&self.agent) {
            return Err(Refusal::bad(format_args!("there is no agent {:?}; see /api/settings", self.agent)));
        }
        if self.provider.as_ref().is_some_and(|name| providers().all(|(known, _)| known != name)) {
            return Err(Refusal::bad("there is no such provider; see /api/settings"));
        }
        if (self.agent == "command") != self.command.is_some() {
            return Err(Refusal::bad("the agent `command` needs a `command`, and no other takes one"));
        }
        let prices = app.setup.prices.as_ref().filter(|_| !is_plain || self.model.is_some());
        let values = [
            ("agent", Some(self.agent.clone())),
            ("agent-command", self.command.clone()),
            ("model-provider", self.provider.clone()),
            ("model-id", self.model.clone()),
            ("setup", self.setup.map(|setup| setup.to_string())),
            ("max-cost-usd", self.max_cost_usd.map(|dollars| dollars.to_string())),
            ("prices", prices.map(|(file, _)| file.clone())),
        ];
        Ok(values.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?))).collect())
    }
}
