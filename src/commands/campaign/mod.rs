//! `examroom campaign`.

mod init;
mod tables;

use std::fs;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use examroom_campaign::{Again, Campaign, Selection, State, Venue};
use examroom_grader::Fault;
use examroom_runner::{Crew, PublicKey};

use self::init::InitFlags;
use super::{BackendFlags, DONE, ExecutorFlags, FAILED, audit, recipe};
use crate::SUITES;
use crate::cli::RoomFlags;
use crate::terminal::{complain, note, say, table};

#[derive(Subcommand)]
pub(crate) enum CampaignAction {
    /// Draft a manifest, or import another tool's, and freeze it
    Init(InitFlags),
    /// Pin all that a manifest names, as it is now. Each input that has changed makes new cells
    Freeze {
        #[command(flatten)]
        manifest: ManifestFlag,
        #[command(flatten)]
        room: RoomFlags,
    },
    /// Make one small real tool call by each route, and pin the evidence
    Qualify {
        #[command(flatten)]
        manifest: ManifestFlag,
        #[command(flatten)]
        place: PlaceFlags,
    },
    /// Show the cells' states and the worst-case cost, with no call to a model
    Plan {
        #[command(flatten)]
        cells: CellFlags,
        /// List every cell
        #[arg(long = "cells")]
        lists_cells: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Do what the cells need, within the caps and the budget. Ctrl-C finishes those that have begun
    Run(RunFlags),
    /// Give pass rates with intervals, paired differences, cost and time
    Report(ReportFlags),
}

#[derive(Args)]
pub(crate) struct ManifestFlag {
    /// The manifest
    #[arg(long, value_name = "FILE", default_value = "campaign.toml")]
    manifest: PathBuf,
}

#[derive(Args)]
pub(crate) struct CellFlags {
    #[command(flatten)]
    manifest: ManifestFlag,
    /// Only the cells of this stage [default: all]
    #[arg(long, value_name = "ID")]
    stage_id: Option<String>,
    /// Only this cell, as TASK:MODEL:SETUP:TREATMENT:SAMPLE or its first parts. Repeat for more
    #[arg(long, value_name = "ID")]
    cell: Vec<String>,
}

#[derive(Args)]
pub(crate) struct PlaceFlags {
    #[command(flatten)]
    executor: ExecutorFlags,
    #[command(flatten)]
    room: RoomFlags,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("again"))]
pub(crate) struct RunFlags {
    #[command(flatten)]
    cells: CellFlags,
    /// Give each cell that is in error one more try
    #[arg(long, group = "again")]
    retry_errors: bool,
    /// Grade the saved work again, and keep the earlier verdicts
    #[arg(long, group = "again")]
    regrade: bool,
    /// Have the agent work again on these cells. Only `report --latest` counts that
    #[arg(long, group = "again", requires = "cell")]
    rerun: bool,
    #[command(flatten)]
    place: PlaceFlags,
}

#[derive(Args)]
pub(crate) struct ReportFlags {
    #[command(flatten)]
    cells: CellFlags,
    /// Count each cell's latest attempt. With reruns, that is no pass@1
    #[arg(long)]
    latest: bool,
    /// What to write
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// The same as `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file, in place of standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Trust the seals of the public keys in this PEM file, and not your own. Repeat for more
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Json,
}

pub(super) fn campaign(action: CampaignAction) -> Result<u8, Fault> {
    match action {
        CampaignAction::Init(flags) => init::init(&flags),
        CampaignAction::Freeze { manifest, .. } => freeze(&manifest),
        CampaignAction::Qualify { manifest, place } => qualify(&manifest, &place),
        CampaignAction::Plan { cells, lists_cells, json } => {
            let plan = cells.open()?.plan(&cells.selection(), lists_cells)?;
            say(if json { serde_json::to_string(&plan).map_err(Fault::host)? } else { tables::plan(&plan) })
                .map(|()| DONE)
        }
        CampaignAction::Run(flags) => run(&flags),
        CampaignAction::Report(flags) => report(&flags),
    }
}

impl CellFlags {
    fn open(&self) -> Result<Campaign, Fault> {
        Campaign::open(&self.manifest.manifest)
    }

    fn selection(&self) -> Selection {
        Selection { stage: self.stage_id.clone(), cells: self.cell.clone() }
    }
}

/// Whether a room flag says only how this machine does the work, and so is no input of a cell.
fn is_local(name: &str) -> bool {
    ["store", "offline", "watch-opens", "workspace-mode"].contains(&name)
        || recipe::is_among::<BackendFlags>(name)
}

fn cast(words: &[String], needs_keys: bool) -> Result<Crew, Fault> {
    static LOCAL: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(|| recipe::typed(&is_local));
    recipe::crew(&[words, &LOCAL].concat(), needs_keys)
}

/// The other room flags are frozen, so they may only repeat the manifest.
fn check_frozen(campaign: &Campaign) -> Result<(), Fault> {
    let whole = |words: Vec<String>| -> Result<_, Fault> {
        let policies =
            words.iter().filter_map(|word| std::fs::canonicalize(word.strip_prefix("--policy=")?).ok());
        Ok(recipe::of(&words, policies.collect())?.words)
    };
    let typed = whole(recipe::typed(&|name| recipe::is_among::<RoomFlags>(name) && !is_local(name)))?;
    let frozen = whole(campaign.manifest().room_words().collect())?;
    match typed.iter().find(|word| !frozen.contains(word)) {
        Some(word) => Err(Fault::input(format_args!(
            "{word} would change what is frozen; put it in the manifest's `policy` or `options`, and freeze that"
        ))),
        None => Ok(()),
    }
}

fn freeze(flag: &ManifestFlag) -> Result<u8, Fault> {
    let campaign = Campaign::freeze(&flag.manifest, &SUITES, &cast)?;
    check_frozen(&campaign)?;
    say(tables::plan(&campaign.plan(&Selection::default(), false)?)).map(|()| DONE)
}

impl PlaceFlags {
    fn with<T>(&self, act: impl FnOnce(Venue) -> Result<T, Fault>) -> Result<T, Fault> {
        let cluster = self.executor.connect(&self.room)?;
        act(Venue { casting: &cast, executor: cluster.as_ref().map(|cluster| cluster as _), note })
    }
}

fn qualify(flag: &ManifestFlag, place: &PlaceFlags) -> Result<u8, Fault> {
    let mut campaign = Campaign::open(&flag.manifest)?;
    check_frozen(&campaign)?;
    let personas = Vec::from_iter(SUITES.iter().flat_map(|suite| suite.agents()).copied());
    let outcomes = place.with(|venue| campaign.qualify(&personas, venue))?;
    let rows = outcomes.iter().map(|(name, outcome)| match outcome {
        Ok(it) => [
            name.clone(),
            "yes".into(),
            it.served_by.join(" "),
            campaign.out().join(&it.run).display().to_string(),
        ],
        Err(why) => [name.clone(), "no".into(), "-".into(), why.clone()],
    });
    say(table(["MODEL", "QUALIFIED", "SERVED BY", "EVIDENCE"], rows))?;
    Ok(if outcomes.iter().all(|(_, outcome)| outcome.is_ok()) { DONE } else { FAILED })
}

fn run(flags: &RunFlags) -> Result<u8, Fault> {
    let campaign = flags.cells.open()?;
    check_frozen(&campaign)?;
    let choices =
        [(flags.retry_errors, Again::Errors), (flags.regrade, Again::Grade), (flags.rerun, Again::Generate)];
    let again = choices.into_iter().find_map(|(is_chosen, again)| is_chosen.then_some(again));
    let tally = flags.place.with(|venue| campaign.run(&flags.cells.selection(), again, venue))?;
    let (states, out) = (tables::states(&tally.states), campaign.out().display());
    say(format_args!("{states}. ${:.2} is charged. The records are in {out}.", tally.charged_usd))?;
    let mut stops = tally.stops.into_iter();
    let first = stops.next();
    stops.for_each(|fault| complain(&fault.message));
    let is_done = tally.states.keys().all(|state| [State::Passed, State::Failed].contains(state));
    first.map_or(Ok(if is_done { DONE } else { FAILED }), Err)
}

fn report(flags: &ReportFlags) -> Result<u8, Fault> {
    let trusted: Vec<PublicKey> = audit::trusted_keys(&flags.key)?;
    let report = flags.cells.open()?.report(&flags.cells.selection(), flags.latest, &trusted)?;
    report.rejected.iter().for_each(|(cell, why)| complain(&format!("{cell} is not counted: {why}")));
    let text = match flags.json || flags.format == Format::Json {
        true => serde_json::to_string_pretty(&report).map_err(Fault::host)?,
        false => tables::report(&report),
    };
    match &flags.output {
        Some(path) => fs::write(path, text + "\n").map_err(Fault::file("write", path))?,
        None => say(text)?,
    }
    Ok(if report.rejected.is_empty() { DONE } else { FAILED })
}
