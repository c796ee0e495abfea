//! The gateway's own request, which shows whether a provider really fails.

use std::time::{Duration, Instant};

use examroom_models::{Failure, FailureKind, Request};
use examroom_policies::{ModelRule, Protocol};

use super::caller::{CallError, Caller, infer, list};
use crate::gateway::{Check, Purpose};
use crate::lock;

/// How long the provider has for one answer.
const PATIENCE: Duration = Duration::from_secs(120);
/// An agent can run into a rate limit on purpose, so one is waited out, up to a point.
const RATE_TRIES: u32 = 3;
/// Two of these outlast a limit for each minute, where the provider names no pause.
const USUAL_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

impl Caller {
    /// The provider's failure, if the room's last call to a model failed and one of the gateway's own does too.
    /// Call it when the room has stopped, and before the proxy does.
    pub fn check_provider(&self, interrupted: &dyn Fn() -> bool) -> Option<Failure> {
        let gateway = &self.room.gateway;
        let check = lock(&gateway.blame).check(gateway.config.model.as_deref());
        let mut tries = 0;
        loop {
            let failure = self.try_once(&check, interrupted)?;
            if failure.kind != FailureKind::RateLimit {
                return Some(failure);
            }
            if lock(&gateway.blame).was_flooded() {
                return None;
            }
            tries += 1;
            let pause = failure.retry_after.unwrap_or(USUAL_PAUSE);
            if tries == RATE_TRIES || pause > LONGEST_PAUSE {
                return Some(failure);
            }
            self.wait(None, interrupted, async { tokio::time::sleep(pause).await }).ok()?;
        }
    }

    async fn probe(&self, rule: &ModelRule, model: &str) -> Option<Failure> {
        match infer(&self.room, rule, Purpose::Check, Request::probe(rule.protocol, model).ok()?).await {
            Err(CallError::Failed(failure)) => Some(failure),
            _ => None,
        }
    }

    fn try_once(&self, check: &Check, interrupted: &dyn Fn() -> bool) -> Option<Failure> {
        use FailureKind::{Auth, BadRequest, Quota, RateLimit, Server, Unreachable};
        let work = async {
            match check {
                Check::Known(failure) => failure.clone(),
                // With no list to ask for, the answer for an id that no model has shows whether the server works.
                Check::Server(rule) if rule.protocol == Protocol::BedrockConverse => self
                    .probe(rule, "none")
                    .await
                    .filter(|failure| matches!(failure.kind, Unreachable | Server)),
                // A server need not list its models, and a key may be for inference alone.
                Check::Server(rule) => list(&self.room, rule).await?.err().filter(|failure| {
                    matches!(failure.kind, Unreachable | Server | RateLimit | Quota)
                        && failure.status != Some(501)
                        || (failure.kind, failure.status) == (Auth, Some(401))
                }),
                // Some models take no request for plain, streamed text.
                Check::AgentsModel(rule, model) => {
                    self.probe(rule, model).await.filter(|failure| failure.kind != BadRequest)
                }
                // A subscription may take only the requests of its vendor's own client.
                Check::Model(rule, model) => {
                    let is_picky = self.room.gateway.config.is_subscription;
                    self.probe(rule, model).await.filter(|failure| failure.kind != BadRequest || !is_picky)
                }
            }
        };
        match self.wait(Some(Instant::now() + PATIENCE), interrupted, work) {
            Err(CallError::Deadline) => Some(Failure::new(Unreachable, "it did not answer in time")),
            ended => ended.ok()?,
        }
    }
}
