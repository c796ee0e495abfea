//! `examroom agents`, and the flags that go with an adapter.

use std::io::{self, Write};

use clap::{Args, Subcommand, ValueEnum};
use examroom_adapters::Manifest;
use examroom_grader::Fault;
use examroom_runner::{Adapter, AdapterWish, Billing, Harness};

use super::model::ModelFlags;
use super::{BAD_INPUT, DONE, harness};
use crate::adapters::catalog;
use crate::cli::RoomFlags;
use crate::terminal::{Echo, complain, note, say, table, written};

#[derive(Subcommand)]
pub(crate) enum AgentsAction {
    /// Check a manifest and print it, as a start for one of your own
    Show {
        /// An adapter's name, or a manifest's path
        name: String,
    },
    /// Install an adapter's program now, instead of on first use
    Install {
        /// An adapter's name, or a manifest's path
        name: String,
        #[command(flatten)]
        room: Box<RoomFlags>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum BillingMode {
    /// An API key
    #[default]
    Api,
    /// The plan that you logged in to with `examroom login` (experimental)
    Subscription,
}

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Options of adapters", about = None, long_about = None)]
pub(crate) struct AdapterFlags {
    /// What pays for the model
    #[arg(long, value_enum, value_name = "MODE", default_value_t)]
    billing_mode: BillingMode,
}

impl AdapterFlags {
    pub(crate) fn adapter(
        &self,
        name: &str,
        flags: &ModelFlags,
        has_one_model: bool,
        harness: &mut Harness,
    ) -> Result<Adapter, Fault> {
        let manifest = find(name)?;
        let billing = match self.billing_mode {
            BillingMode::Api => Billing::Api,
            BillingMode::Subscription => {
                note("subscriptions are experimental");
                Billing::Subscription
            }
        };
        let mut model = flags.wish();
        model.budget.requests =
            model.budget.requests.into_iter().chain(flags.max_turns.map(Into::into)).min();
        let effort = flags.reasoning_effort.as_ref().map(ToString::to_string);
        Adapter::choose(
            harness,
            manifest,
            &model,
            AdapterWish { billing, effort, time: flags.time(), has_one_model },
        )
    }
}

pub(super) fn agents(action: Option<AgentsAction>) -> Result<u8, Fault> {
    match action {
        None => list(),
        Some(AgentsAction::Show { name }) => {
            written(Echo::new(io::stdout()).write_all(find(&name)?.text.as_bytes())).map(|()| DONE)
        }
        Some(AgentsAction::Install { name, room }) => {
            Adapter::install(&harness(&room)?, &find(&name)?).map(|()| DONE)
        }
    }
}

pub(super) fn find(name: &str) -> Result<Manifest, Fault> {
    catalog().find(name).map_err(Fault::input)
}

/// A broken manifest does not hide the others.
fn list() -> Result<u8, Fault> {
    let found: Vec<_> = catalog().names().iter().map(|name| find(name)).collect();
    let header = ["AGENT", "PACKAGE", "VERSION", "PROTOCOLS", "SETUPS", "SUBSCRIPTION"];
    say(table(header, found.iter().flatten().map(row)))?;
    found.iter().filter_map(|manifest| manifest.as_ref().err()).for_each(|fault| complain(&fault.message));
    Ok(if found.iter().all(Result::is_ok) { DONE } else { BAD_INPUT })
}

fn row(manifest: &Manifest) -> [String; 6] {
    let or_dash = |text: Option<&String>| text.map_or("-".into(), String::clone);
    let install = manifest.install.as_ref();
    [
        manifest.name.clone(),
        or_dash(install.map(|install| &install.package)),
        or_dash(install.map(|install| &install.version)),
        Vec::from_iter(manifest.protocols.iter().map(ToString::to_string)).join(" "),
        manifest.setups.join(" "),
        or_dash(manifest.subscription.as_ref().map(|subscription| &subscription.name)),
    ]
}
