//! Models that give opinions to trusted code. They have a gateway of their own, which no room can reach.

use std::sync::Arc;
use std::time::{Duration, Instant};

use examroom_grader::{Council, Fault};
use examroom_models::{Reply, Totals};
use examroom_native::{Host, Settings};
use examroom_policies::{ModelRule, Policy, Protocol};
use examroom_proxy::{
    AuditLog, Authority, Call, CallError, Caller, GatewayConfig, Listeners, Proxy, ProxyConfig,
};
use examroom_sandbox::{Command, Ending, Output, interrupt};
use examroom_suite::Workroom;
use serde_json::Value;

use super::{ModelWish, variable};
use crate::Harness;

const PATIENCE: Duration = Duration::from_secs(900);

/// The members, and the policy that reaches them.
#[derive(Clone, Debug)]
pub(crate) struct Roster {
    rule: ModelRule,
    members: Vec<String>,
    policy: Arc<Policy>,
}

pub(crate) struct SeatedCouncil {
    roster: Roster,
    proxy: Proxy,
}

struct Line<'a> {
    caller: Caller,
    rule: &'a ModelRule,
    member: &'a str,
    deadline: Instant,
}

impl Harness {
    /// Has `members` give an opinion of each patch whose suite asks for one. With none, it is the model that the
    /// agent or the policy has. Call it after the agent's model is chosen.
    pub fn choose_council(&mut self, wish: &ModelWish, members: &[String]) -> Result<(), Fault> {
        let roster = self.roster(wish, members)?;
        self.policy.environment.pass.retain(|name| roster.policy.network.secrets().all(|key| key != name));
        self.council = Some(roster);
        Ok(())
    }

    /// Refuses a missing key, and a model that the policy excludes.
    pub(crate) fn roster(&self, wish: &ModelWish, members: &[String]) -> Result<Roster, Fault> {
        let choose = |id: Option<&String>| {
            let wish = ModelWish { id: id.cloned(), ..wish.clone() };
            wish.rule(&self.policy.network.models, &Protocol::ALL, None, &variable)
        };
        let rule = choose(members.first())?;
        let only = rule.models.as_deref().filter(|models| models.len() == 1).and_then(<[_]>::first);
        let members = match (members, self.gateway.model.as_ref().or(only)) {
            ([], Some(usual)) => vec![usual.clone()],
            ([], None) => {
                return Err(Fault::input("no model is named, and the policy has not just one; name it"));
            }
            (named, _) => named.to_vec(),
        };
        let mut policy = self.policy.registries_only();
        policy.network.registries.clear();
        policy.network.models.push(rule.clone());
        self.ceiling.iter().try_for_each(|ceiling| ceiling.apply(&mut policy)).map_err(Fault::input)?;
        for member in &members {
            let gateway = GatewayConfig { model: Some(member.clone()), ..GatewayConfig::default() };
            gateway.check(&policy).map_err(Fault::input)?;
        }
        Ok(Roster { rule, members, policy: Arc::new(policy) })
    }
}

impl Roster {
    /// Starts its gateway, whose calls go in `audit` under the name `judge`.
    pub(crate) fn seat(&self, harness: &Harness, audit: &AuditLog) -> Result<SeatedCouncil, Fault> {
        let config = ProxyConfig {
            gateway: GatewayConfig { prices: harness.gateway.prices.clone(), ..GatewayConfig::default() },
            policy: Arc::clone(&self.policy),
            authority: Arc::new(Authority::for_policy(&self.policy).map_err(Fault::host)?),
            audit: audit.clone(),
            room: "judge".into(),
            store: None,
            offline: harness.options.offline,
            scanner: None,
        };
        let proxy = Proxy::start(config, Listeners::default()).map_err(Fault::host)?;
        Ok(SeatedCouncil { roster: self.clone(), proxy })
    }
}

impl SeatedCouncil {
    pub(crate) fn totals(&self) -> Totals {
        self.proxy.caller().totals()
    }
}

impl Council for SeatedCouncil {
    fn members(&self) -> &[String] {
        &self.roster.members
    }

    fn ask(&self, member: &str, system: &str, prompt: &str) -> Result<String, Fault> {
        let (rule, deadline) = (&self.roster.rule, Instant::now() + PATIENCE);
        let settings = Settings::new(rule.protocol, rule.url.clone(), member.into());
        let mut line = Line { caller: self.proxy.caller(), rule, member, deadline };
        examroom_native::consult(&settings, system, prompt, &mut line)
    }
}

impl Host for Line<'_> {
    fn ask(&mut self, body: Value) -> Result<Reply, CallError> {
        let (rule, model, deadline) = (self.rule, self.member, self.deadline());
        self.caller.call(Call { rule, model, body, deadline, interrupted: &interrupt::requested })
    }

    fn print(&mut self, _: &str) -> Result<(), Fault> {
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        Some(self.deadline)
    }
}

impl Workroom for Line<'_> {
    fn run(&mut self, _: &Command, _: &mut dyn Output) -> Result<Ending, Fault> {
        Err(Fault::host("a judge has no room"))
    }
}
