//! `examroom report`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_runner::{Export, Rate, Standing, Summary};

use super::{DONE, FAILED};
use crate::terminal::{complain, count, grid, note, say};

/// A task's own script can name any number of rewards. JSON has them all.
const MAX_REWARD_COLUMNS: usize = 8;

#[derive(Args)]
pub(crate) struct ReportFlags {
    /// A folder with trials below it
    #[arg(value_name = "DIR", default_value = "bundles")]
    dir: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Write to this file, in place of standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show pass@K in the table. Repeat for more [default: 1, and the most trials that a task has]
    #[arg(short = 'k', value_name = "K", value_delimiter = ',')]
    draws: Vec<NonZeroUsize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
}

pub(super) fn report(flags: &ReportFlags) -> Result<u8, Fault> {
    let found = Export::find(&flags.dir)?;
    found.unreadable.iter().for_each(|fault| complain(&fault.message));
    if found.passed_over > 0 {
        note(&format!(
            "left out {}: unfinished, of no task, or a copy of another",
            count(found.passed_over, "run")
        ));
    }
    let summary = Summary::of(found.trials.iter().map(|trial| &trial.result));
    let text = match flags.format {
        Format::Table => table(&summary.agents, &flags.draws),
        Format::Json => serde_json::to_string_pretty(&summary).map_err(Fault::host)?,
    };
    match &flags.output {
        Some(path) => fs::write(path, text + "\n").map_err(Fault::file("write", path))?,
        None => say(text)?,
    }
    Ok(if found.unreadable.is_empty() { DONE } else { FAILED })
}

fn table(agents: &[Standing], chosen: &[NonZeroUsize]) -> String {
    let mut draws = BTreeSet::from_iter(chosen.iter().map(|k| k.get()));
    if draws.is_empty() {
        draws.extend(agents.iter().filter_map(|agent| agent.pass_at_k.keys().last()).chain(&[1]));
    }
    let names = BTreeSet::from_iter(agents.iter().flat_map(|agent| agent.means.keys()));
    let others = Vec::from_iter(names.into_iter().filter(|name| *name != "reward").take(MAX_REWARD_COLUMNS));
    let header = ["AGENT", "MODEL", "TASKS", "GRADED", "ERRORS", "MEAN REWARD"].map(String::from).into_iter();
    let header = header
        .chain(draws.iter().map(|k| format!("PASS@{k}")))
        .chain(others.iter().map(|name| format!("{name:.40}").to_uppercase()));

    let (labels, notes): (Vec<_>, Vec<_>) = (0..agents.len()).map(|at| label(agents, at)).unzip();
    let rows = agents.iter().zip(labels).map(|(agent, label)| {
        let shown = |rate: Option<&Rate>| match rate {
            Some(rate) if rate.tasks < agent.tasks => format!("{:.3} (of {})", rate.value, rate.tasks),
            Some(rate) => format!("{:.3}", rate.value),
            None => "-".into(),
        };
        let counts = [agent.tasks, agent.graded, agent.errors.values().sum()].map(|count| count.to_string());
        [label, agent.model.clone().unwrap_or("-".into())]
            .into_iter()
            .chain(counts)
            .chain([shown(agent.means.get("reward"))])
            .chain(draws.iter().map(|k| shown(agent.pass_at_k.get(k))))
            .chain(others.iter().map(|name| shown(agent.means.get(*name))))
            .collect()
    });
    [grid(header.collect(), rows)]
        .into_iter()
        .chain(notes.into_iter().flatten())
        .collect::<Vec<_>>()
        .join("\n")
}

/// An agent's name. If another has that name and model, it gets a number, and a note of what tells it apart.
fn label(agents: &[Standing], at: usize) -> (String, Option<String>) {
    let own = &agents[at];
    let twins = Vec::from_iter(agents.iter().filter(|it| (&it.agent, &it.model) == (&own.agent, &own.model)));
    if twins.len() == 1 {
        return (own.agent.clone(), None);
    }
    let differs =
        |(key, value): &(&String, &String)| twins.iter().any(|it| it.options.get(*key) != Some(value));
    let options = BTreeMap::from_iter(own.options.iter().filter(differs));
    let options = Vec::from_iter(options.iter().map(|(key, value)| format!("{key}={value:.80}"))).join(", ");
    let options = if options.is_empty() { "with no more options" } else { &options };
    (format!("{} [{}]", own.agent, at + 1), Some(format!("[{}] {}", at + 1, printable(options))))
}
