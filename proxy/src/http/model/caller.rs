//! Calling a model from outside the room, under the room's policy, budget and log.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use examroom_models::{Ending, Failure, FailureKind, Prices, Reader, Reply, Request, Spent, Totals};
use examroom_policies::{Decision, ModelRoute, ModelRule, UrlPath};
use hyper::body::Body;
use hyper::header::{HeaderMap, HeaderValue, USER_AGENT};
use hyper::http::response::Parts;
use serde_json::Value;
use tokio::runtime::Handle;

use super::errand::{Errand, describe};
use crate::entry::Entry;
use crate::failure::Halt;
use crate::gateway::Purpose;
use crate::http::body::{self, Recipient};
use crate::http::exchange::Fetched;
use crate::refusal::{Cause, Refusal};
use crate::room::{Destination, Room};
use crate::{Kind, Proxy, lock};

/// How often a waiting call looks whether it is still wanted.
const TICK: Duration = Duration::from_millis(50);
const MAX_LIST: usize = 16 << 20;

/// A handle on one room's gateway. Its methods block: do not call them from async code.
#[derive(Clone)]
pub struct Caller {
    pub(super) runtime: Handle,
    pub(super) room: Arc<Room>,
}

/// A request for a streamed reply.
pub struct Call<'a> {
    /// One of the policy's model rules.
    pub rule: &'a ModelRule,
    /// The model's id.
    pub model: &'a str,
    /// The body in the rule's protocol. The model, and the wish for a stream and its usage, are added.
    pub body: Value,
    /// When to give up.
    pub deadline: Option<Instant>,
    /// Whether to give up now.
    pub interrupted: &'a dyn Fn() -> bool,
}

/// Why a call has no reply.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum CallError {
    /// It was not sent, and no later one will be.
    #[error("{0}")]
    Budget(Spent),
    /// The policy or the filter does not allow it.
    #[error("{0}")]
    Refused(String),
    /// The provider did not answer it.
    #[error("{0}")]
    Failed(Failure),
    /// Its deadline passed.
    #[error("the time for the model's reply ran out")]
    Deadline,
    /// It was given up.
    #[error("interrupted")]
    Interrupted,
}

impl Proxy {
    /// A handle on its model gateway. The account can still be read when the proxy has stopped.
    pub fn caller(&self) -> Caller {
        Caller { runtime: self.runtime.clone(), room: self.room.clone() }
    }
}

impl Caller {
    /// Makes one call, with no retry.
    pub fn call(&self, call: Call) -> Result<Reply, CallError> {
        let request = Request::streamed(call.rule.protocol, call.model, call.body);
        let request = request.map_err(|objection| CallError::Refused(objection.detail))?;
        self.wait(call.deadline, call.interrupted, async {
            learn_prices(&self.room, call.rule).await;
            infer(&self.room, call.rule, Purpose::Caller, request).await
        })?
    }

    /// The calls so far, the room's too.
    pub fn totals(&self) -> Totals {
        lock(&self.room.gateway.ledger).totals()
    }

    /// Whether a budget has refused a call, and no call is open any more.
    pub fn is_spent(&self) -> bool {
        lock(&self.room.gateway.ledger).is_spent()
    }

    /// The prices that calls were charged by, if any were.
    pub fn prices(&self) -> Option<Prices> {
        lock(&self.room.gateway.ledger).prices()
    }

    /// The calls as the ATIF trajectory of an agent with this name and version, if any was answered.
    pub fn trajectory(&self, agent: &str, version: &str) -> Option<Value> {
        lock(&self.room.gateway.ledger).trajectory(agent, version)
    }

    pub(super) fn wait<T>(
        &self,
        deadline: Option<Instant>,
        interrupted: &dyn Fn() -> bool,
        work: impl Future<Output = T>,
    ) -> Result<T, CallError> {
        self.runtime.block_on(async {
            let mut work = pin!(work);
            loop {
                if interrupted() || self.room.stopping.is_cancelled() {
                    return Err(CallError::Interrupted);
                }
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    return Err(CallError::Deadline);
                }
                if let Ok(done) = tokio::time::timeout(TICK, &mut work).await {
                    return Ok(done);
                }
            }
        })
    }
}

impl std::fmt::Debug for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Caller").finish_non_exhaustive()
    }
}

pub(super) async fn infer(
    room: &Arc<Room>,
    rule: &ModelRule,
    purpose: Purpose,
    request: Request,
) -> Result<Reply, CallError> {
    let mut entry = open_entry(room, rule, purpose);
    let route = request.route().clone();
    let answered = send(room, rule, purpose, &mut entry, &route, Some(request)).await;
    let tap = entry.tap.clone();
    let halt = drain(entry, answered, 0).await.err();
    match (tap.and_then(|tap| tap.take_ending()), halt) {
        (Some(Ending::Answered(reply)), _) => Ok(reply),
        (Some(Ending::Failed(failure, _)), _) => Err(CallError::Failed(failure)),
        (_, Some(Halt::Refused(refusal))) => {
            let spent = lock(&room.gateway.ledger)
                .totals()
                .budget_spent
                .filter(|spent| spent.reason() == refusal.reason);
            Err(spent.map_or_else(|| CallError::Refused(refusal.line()), CallError::Budget))
        }
        _ => Err(CallError::Interrupted),
    }
}

/// The provider's list of models. `None` if the gateway itself does not let the request go.
pub(super) async fn list(room: &Arc<Room>, rule: &ModelRule) -> Option<Result<Value, Failure>> {
    let mut entry = open_entry(room, rule, Purpose::Check);
    let answered = send(room, rule, Purpose::Check, &mut entry, &ModelRoute::List(None), None).await;
    Some(match drain(entry, answered, MAX_LIST).await {
        Ok((head, body)) if head.status.is_success() => Ok(serde_json::from_slice(&body).unwrap_or_default()),
        Ok((head, body)) => {
            let mut reader = Reader::new(rule.protocol, describe(&head), false, false);
            reader.push(&body, &mut |_| ()).err().or(reader.failure()).map_or(Ok(Value::Null), Err)
        }
        Err(Halt::Failed(failure)) => Err(Failure::new(FailureKind::Unreachable, failure.why)),
        Err(Halt::Refused(_)) => return None,
    })
}

/// Asks a provider for its prices, until it has answered once.
pub(super) async fn learn_prices(room: &Arc<Room>, rule: &ModelRule) {
    if !room.gateway.config.asks_for_prices() {
        return;
    }
    let mut priced = room.gateway.priced.lock().await;
    if priced.contains(&rule.rule) {
        return;
    }
    match Box::pin(list(room, rule)).await {
        Some(Err(failure)) if failure.kind.is_transient() => return,
        Some(Ok(models)) => lock(&room.gateway.ledger).learn(Arc::new(Prices::of_list(&models))),
        Some(Err(_)) | None => {}
    }
    priced.push(rule.rule.clone());
}

fn open_entry(room: &Arc<Room>, rule: &ModelRule, purpose: Purpose) -> Entry {
    let to = Destination { host: rule.url.host().clone(), port: rule.url.port() };
    let mut record = room.record(Kind::Model, if rule.url.tls() { "https" } else { "http" }, Some(&to));
    record.detail = (purpose == Purpose::Check).then(|| "the gateway's own request".into());
    Entry::new(room.clone(), record)
}

/// Judges a request as if the room had made it, and sends it.
async fn send(
    room: &Room,
    rule: &ModelRule,
    purpose: Purpose,
    entry: &mut Entry,
    route: &ModelRoute,
    request: Option<Request>,
) -> Result<(Parts, Fetched, Recipient), Halt> {
    let ((method, path), url) = (rule.locate(route), &rule.url);
    (entry.record.method, entry.record.path) = (Some(method.into()), Some(path.clone()));
    let path = UrlPath::parse(&path).map_err(|error| Refusal::new(Cause::BadPath, error.to_string()))?;
    let asked = examroom_policies::Request {
        host: url.host(),
        port: url.port(),
        tls: url.tls(),
        method,
        path: &path,
    };
    let mut grant = match room.policy.decide(&asked) {
        Decision::Allow(grant) if room.journal.is_sound() => grant,
        Decision::Allow(_) => return Err(Halt::cut_off(room)),
        Decision::Deny(denial) => return Err(Refusal::from(denial).into()),
    };
    let rule = grant
        .model
        .ok_or_else(|| Refusal::of_model(rule, "no_rule", "the room's policy has no such model rule"))?;
    if purpose == Purpose::Check {
        grant.quotas.clear();
    }
    let account = entry.admit(&grant, 0, 0)?;
    let headers = HeaderMap::from_iter([(
        USER_AGENT,
        HeaderValue::from_static(concat!("examroom/", env!("CARGO_PKG_VERSION"))),
    )]);
    let errand = Errand { rule, grant: &grant, account: &account, purpose, headers, query: None };
    let (head, fetched) = match request {
        Some(request) => errand.ask(entry, request).await?,
        None => errand.list(entry, route).await?,
    };
    Ok((head, fetched, Recipient { account, gone: room.stopping.clone(), is_http2: false, is_grpc: false }))
}

/// Reads a reply to its end, keeps its first bytes, and closes its entry.
async fn drain(
    mut entry: Entry,
    answered: Result<(Parts, Fetched, Recipient), Halt>,
    most: usize,
) -> Result<(Parts, Vec<u8>), Halt> {
    let (head, fetched, to) = answered.inspect_err(|halt| entry.note(halt))?;
    let Fetched::Content(content) = fetched else { return Err(Halt::cut_off(&entry.room)) };
    entry.record.status = Some(head.status.as_u16());
    let (mut reply, mut kept) = (body::Reply::stream(content, entry, to), Vec::new());
    while let Some(frame) = poll_fn(|cx| Pin::new(&mut reply).poll_frame(cx)).await {
        let data = frame?.into_data().unwrap_or_default();
        kept.extend_from_slice(&data[..data.len().min(most - kept.len())]);
    }
    Ok((head, kept))
}
