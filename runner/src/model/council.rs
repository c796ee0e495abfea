//! Models that give opinions to trusted code. They have a gateway of their own, which no room can reach.

use std::sync::Arc;
use std::time::{Duration, Instant};

use examroom_grader::{Answer, Council, Fault, NoAnswer, Obstacle, Question, Usage};
use examroom_models::{FailureKind, PriceSource, Reply, Stop, Totals};
use examroom_native::{Host, Settings};
use examroom_policies::{ModelRule, Policy, Protocol};
use examroom_proxy::{
    AuditLog, Authority, Call, CallError, Caller, Credential, GatewayConfig, Listeners, Presented, Proxy,
    ProxyConfig,
};
use examroom_sandbox::{Command, Ending, Output, interrupt};
use examroom_suite::{Key, ModelChoice, Workroom};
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
    /// If they are not the agent's.
    prices: Option<PriceSource>,
    key: Option<Key>,
}

#[derive(Debug)]
struct Bearer(Key);

pub(crate) struct SeatedCouncil {
    roster: Roster,
    proxy: Proxy,
}

struct Line<'a> {
    caller: Caller,
    rule: &'a ModelRule,
    member: &'a str,
    deadline: Instant,
    /// How the last request failed, if the provider was to blame.
    failure: Option<FailureKind>,
}

impl Harness {
    /// Has `members` give an opinion of each patch whose suite asks for one. With none, it is the model that the
    /// agent or the policy has. Call it after the agent's model is chosen.
    pub fn choose_council(&mut self, wish: &ModelWish, members: &[String]) -> Result<(), Fault> {
        self.council = Some(self.enlist(wish, members)?);
        Ok(())
    }

    /// The same for the suites' reviewers, which look at the work of every trial.
    pub fn choose_reviewers(&mut self, wish: &ModelWish, members: &[String]) -> Result<(), Fault> {
        self.reviewers = Some(self.enlist(wish, members)?);
        Ok(())
    }

    /// Also keeps their key out of rooms.
    fn enlist(&mut self, wish: &ModelWish, members: &[String]) -> Result<Roster, Fault> {
        let roster = self.roster(wish, members)?;
        self.policy.environment.pass.retain(|name| roster.policy.network.secrets().all(|key| key != name));
        Ok(roster)
    }

    pub(crate) fn roster_of(&self, choice: &ModelChoice) -> Result<Roster, Fault> {
        let wish = ModelWish {
            provider: choice.model_provider.clone(),
            base_url: choice.model_base_url.clone(),
            key_env: choice.model_key_env.clone(),
            ..ModelWish::default()
        };
        let members = Vec::from_iter(choice.model_id.iter().chain(&choice.more_models).cloned());
        let prices =
            choice.prices.as_deref().map(PriceSource::from_flag).transpose().map_err(Fault::input)?;
        Ok(Roster { prices, key: choice.key.clone(), ..self.roster(&wish, &members)? })
    }

    /// Refuses a missing key, and a model that the policy excludes.
    fn roster(&self, wish: &ModelWish, members: &[String]) -> Result<Roster, Fault> {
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
            self.check_other_gateway(&gateway, &policy)?;
        }
        Ok(Roster { rule, members, policy: Arc::new(policy), prices: None, key: None })
    }
}

impl Roster {
    /// Starts its gateway, whose calls go in `audit` under the name `judge`.
    pub(crate) fn seat(&self, harness: &Harness, audit: &AuditLog) -> Result<SeatedCouncil, Fault> {
        let config = ProxyConfig {
            gateway: GatewayConfig {
                prices: self.prices.as_ref().unwrap_or(&harness.gateway.prices).clone(),
                credential: self.key.clone().map(|key| Arc::new(Bearer(key)) as _),
                ..GatewayConfig::default()
            },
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

    /// Priced as in the gateway's account.
    fn usage(&self, member: &str, reply: &Reply) -> Usage {
        let prices = self.proxy.caller().prices().unwrap_or_default();
        let price = reply.model.as_deref().and_then(|served| prices.of(served)).or(prices.of(member));
        Usage {
            replies: 1,
            input_tokens: reply.usage.map(|usage| usage.input),
            output_tokens: reply.usage.map(|usage| usage.output),
            cost_usd: reply.usage.and_then(|usage| price.map(|price| price.cost(&usage)).or(usage.cost_usd)),
        }
    }
}

impl Council for SeatedCouncil {
    fn members(&self) -> &[String] {
        &self.roster.members
    }

    fn put(&self, member: &str, question: &Question) -> Result<Answer, NoAnswer> {
        let (rule, deadline) = (&self.roster.rule, Instant::now() + PATIENCE);
        let mut settings = Settings::new(rule.protocol, rule.url.clone(), member.into());
        settings.max_output_tokens = question.manner.max_output_tokens;
        settings.max_retries = question.manner.max_retries.unwrap_or(settings.max_retries);
        let mut line = Line { caller: self.proxy.caller(), rule, member, deadline, failure: None };
        let reply = examroom_native::consult(&settings, question, &mut line);
        let reply = reply.map_err(|fault| NoAnswer { obstacle: obstacle(line.failure), fault })?;
        Ok(Answer {
            usage: self.usage(member, &reply),
            is_cut_off: reply.stop == Stop::Length,
            text: reply.text,
        })
    }
}

fn obstacle(failure: Option<FailureKind>) -> Obstacle {
    use FailureKind::{Auth, BadRequest, Overflow, Quota, UnknownModel, Unreachable};
    match failure {
        Some(Overflow) => Obstacle::TooLong,
        Some(BadRequest) => Obstacle::Rejected,
        Some(Auth | Quota | UnknownModel | Unreachable) | None => Obstacle::Lasting,
        Some(_) => Obstacle::Failed,
    }
}

impl Credential for Bearer {
    fn read(&self) -> Result<Presented, String> {
        Ok(Presented { secret: self.0.0.clone(), headers: Vec::new() })
    }
}

impl Host for Line<'_> {
    fn ask(&mut self, body: Value) -> Result<Reply, CallError> {
        let (rule, model, deadline) = (self.rule, self.member, self.deadline());
        let answered =
            self.caller.call(Call { rule, model, body, deadline, interrupted: &interrupt::requested });
        self.failure = match &answered {
            Err(CallError::Failed(failure)) => Some(failure.kind),
            Err(CallError::Deadline) => Some(FailureKind::Server),
            _ => None,
        };
        answered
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
