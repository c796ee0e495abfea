//! An agent that is a program in the room, as a manifest describes it.

mod account;
mod billing;
mod errand;
mod installed;
mod logins;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use examroom_adapters::{Manifest, Situation};
use examroom_grader::{Fault, McpServer};
use examroom_models::Budget;
use examroom_policies::ModelRule;
use examroom_sandbox::{Command, Mount, Site};

pub(crate) use self::account::Seat;
pub use self::billing::Billing;
pub(crate) use self::errand::Errand;
use self::installed::{Installed, Runtime};
pub use self::logins::Logins;
use crate::record::AgentConfig;
use crate::rooms::Setting;
use crate::{Harness, ModelWish};

/// How long a subscription's token should last when the room has no time limit.
const USUAL_TIME: Duration = Duration::from_secs(4 * 3600);

/// What the operator's flags ask of an adapter, beside its model.
#[derive(Clone, Debug, Default)]
pub struct AdapterWish {
    /// Who pays.
    pub billing: Billing,
    /// How hard to reason, in the program's own words.
    pub effort: Option<String>,
    /// Its time, in place of a task's own limit.
    pub time: Option<Duration>,
    /// Whether the gateway refuses every model but the chosen one, so that a result is that model's.
    pub has_one_model: bool,
}

/// A manifest with its model.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub(crate) manifest: Manifest,
    pub(crate) wish: AdapterWish,
    pub(crate) model: String,
    setup: String,
    rule: ModelRule,
    budget: Budget,
    installed: OnceLock<Result<Option<Installed>, Fault>>,
    /// Why its account can serve no more trials.
    closed: OnceLock<String>,
}

impl Adapter {
    /// Gives the harness its gateway rule. Refuses a missing key or login, and a model that the policy excludes.
    pub fn choose(
        harness: &mut Harness,
        manifest: Manifest,
        model: &ModelWish,
        wish: AdapterWish,
    ) -> Result<Self, Fault> {
        if wish.effort.is_some() && !manifest.takes_effort() {
            return Err(Fault::input(format_args!(
                "{} takes no --reasoning-effort; leave it out",
                manifest.name
            )));
        }
        let budget = model.budget;
        let (rule, model) = wish.billing.choose_model(harness, &manifest, model)?;
        if wish.has_one_model {
            let rules = &mut harness.policy.network.models;
            rules.retain(|other| *other == rule);
            rules.iter_mut().for_each(|rule| rule.models = Some(vec![model.clone()]));
        }
        let (installed, closed) = (OnceLock::new(), OnceLock::new());
        Ok(Self { manifest, wish, model, setup: "s1".into(), rule, budget, installed, closed })
    }

    /// The same for trials of a setup, unless it does not support that.
    pub(crate) fn with_setup(self, setup: &str) -> Result<Self, Fault> {
        let Manifest { name, setups, .. } = &self.manifest;
        if !setups.iter().any(|declared| declared == setup) {
            let declared = setups.join(", ");
            return Err(Fault::input(format_args!(
                "{name} does not support the setup {setup}; it declares {declared}"
            )));
        }
        Ok(Self { setup: setup.into(), ..self })
    }

    /// Installs the manifest's package, unless the cache has it.
    pub fn install(harness: &Harness, manifest: &Manifest) -> Result<(), Fault> {
        Installed::of(harness, manifest).map(drop)
    }

    /// Downloads the manifest's package even if it is installed, so that the store has it.
    pub fn fetch(harness: &Harness, manifest: &Manifest) -> Result<(), Fault> {
        manifest.install.iter().try_for_each(|install| Installed::fetch(harness, install))
    }

    /// Why no more trials are started.
    pub fn closed(&self) -> Option<&str> {
        self.closed.get().map(String::as_str)
    }

    pub(crate) fn is_subscription(&self) -> bool {
        self.wish.billing == Billing::Subscription
    }

    pub(crate) fn close(&self, why: &str) {
        if self.is_subscription() {
            self.closed.get_or_init(|| why.into());
        }
    }

    /// Installs it on first use, and adds it to a room.
    pub(crate) fn add_to(
        &self,
        harness: &Harness,
        setting: &Setting,
        mounts: &mut Vec<Mount>,
        grants: &mut Vec<PathBuf>,
    ) -> Result<(), Fault> {
        self.installed(harness, setting)?.iter().for_each(|installed| installed.add_to(mounts, grants));
        Ok(())
    }

    /// Waits for its subscription, if it uses one. `limit` is the room's own time limit.
    pub(crate) fn take_seat(
        &self,
        harness: &Harness,
        limit: Option<Duration>,
    ) -> Result<Option<Seat>, Fault> {
        if !self.is_subscription() {
            return Ok(None);
        }
        let time = self.wish.time.or(limit).into_iter().chain(harness.policy.limits.time).min();
        let seat = Logins::of(harness, &self.manifest)?.take(time.unwrap_or(USUAL_TIME));
        seat.map(Some).inspect_err(|fault| self.close(&fault.message))
    }

    /// Writes its files in the site's home. Without a trial's instruction and MCP servers, it is started for a user.
    pub(crate) fn command(
        &self,
        harness: &Harness,
        setting: &Setting,
        site: &Site,
        workspace: &Path,
        trial: Option<(&str, &[McpServer])>,
    ) -> Result<Command, Fault> {
        let installed = self.installed(harness, setting)?;
        let situation = Situation {
            protocol: self.rule.protocol,
            url: &self.rule.room_url(),
            model: &self.model,
            effort: self.wish.effort.as_deref(),
            is_subscription: self.is_subscription(),
            trial: trial.map(|(instruction, _)| (self.setup.as_str(), instruction)),
            mcp_servers: trial.map_or(&[], |(_, servers)| servers),
            workspace,
            home: setting.home(),
            runtime: installed.as_ref().map(|installed| installed.runtime.program.as_path()),
        };
        errand::set_out(&self.manifest.launch(&situation).map_err(Fault::input)?, site)
    }

    pub(crate) fn config(&self) -> AgentConfig {
        let Self { manifest, wish, rule, budget, .. } = self;
        let all = [
            ("version", manifest.install.as_ref().map(|install| install.version.clone())),
            ("manifest_sha256", Some(manifest.sha256())),
            ("model", Some(self.model.clone())),
            ("protocol", Some(rule.protocol.to_string())),
            ("base_url", Some(rule.url.to_string())),
            ("billing_mode", Some(wish.billing.name().into())),
            ("reasoning_effort", wish.effort.clone()),
            ("max_turns", budget.requests.map(|most| most.to_string())),
            ("max_total_tokens", budget.tokens.map(|most| most.to_string())),
            ("max_cost_usd", budget.cost_usd.map(|most| most.to_string())),
            ("wall_clock_seconds", wish.time.map(|time| time.as_secs().to_string())),
        ];
        let kwargs =
            BTreeMap::from_iter(all.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        AgentConfig { name: manifest.name.clone(), kwargs }
    }

    fn installed(&self, harness: &Harness, setting: &Setting) -> Result<Option<Installed>, Fault> {
        let mut installed = self.installed.get_or_init(|| Installed::of(harness, &self.manifest)).clone()?;
        if let (Some(installed), Some(install), Some(_)) =
            (&mut installed, &self.manifest.install, &setting.image)
        {
            installed.runtime = Runtime::find(harness, install, true)?;
        }
        Ok(installed)
    }
}
