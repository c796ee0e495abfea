//! `examroom report`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use examroom_grader::Fault;
use examroom_report::Board;
use examroom_report::attempt::ascii_json;
use examroom_runner::{Export, Rate, Summary};

use super::{DONE, FAILED};
use crate::terminal::{complain, count, grid, note, written};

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
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file, in place of standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show pass@K in the table. Repeat for more [default: 1, and the most trials that a task has]
    #[arg(short = 'k', value_name = "K", value_delimiter = ',')]
    draws: Vec<NonZeroUsize>,
    /// In the CSV, put runId, benchmark, setup and agentTool before the 31 columns
    #[arg(long)]
    with_run: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    Html,
    Svg,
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
    let board = Board::of(&found);
    let bytes = match if flags.json { Format::Json } else { flags.format } {
        Format::Table => (table(board.summary(), &flags.draws) + "\n").into(),
        Format::Json => {
            String::from_iter(format!("{:#}", board.json()).split('\n').map(|line| ascii_json(line) + "\n"))
                .into()
        }
        Format::Csv => board.csv(flags.with_run)?,
        Format::Html => board.html().into(),
        Format::Svg => board.svg().into(),
    };
    match &flags.output {
        Some(path) => fs::write(path, bytes).map_err(Fault::file("write", path))?,
        None => written(io::stdout().write_all(&bytes))?,
    }
    Ok(if found.unreadable.is_empty() { DONE } else { FAILED })
}

fn table(summary: &Summary, chosen: &[NonZeroUsize]) -> String {
    let agents = &summary.agents;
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

    let (labels, notes): (Vec<_>, Vec<_>) = summary.labels().into_iter().unzip();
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
