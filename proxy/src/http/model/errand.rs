//! One request to a provider: filtered, held to the budget, given its key, sent, and listened to.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use examroom_models::{Failure, FailureKind, Head, Reader, Removed, Request};
use examroom_policies::{Grant, ModelRoute, ModelRule, Protocol, UrlPath};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::response::Parts;
use hyper::{Method, StatusCode};

use super::refusal;
use crate::entry::Entry;
use crate::failure::{Fault, Halt};
use crate::gateway::{Key, Purpose, Tap};
use crate::http::exchange::{Allowed, Fetched};
use crate::http::target::Target;
use crate::http::{Upload, forward, outgoing, screen};
use crate::quota::Account;
use crate::refusal::Refusal;
use crate::room::Destination;
use crate::secret::Mask;
use crate::upstream::{Route, Wish};
use crate::{Decision, Record, lock};

const SLOW_TO_FREE: usize = 256 << 10;

/// A request that the policy and the quotas allow.
pub(super) struct Errand<'a> {
    pub(super) rule: &'a ModelRule,
    pub(super) grant: &'a Grant<'a>,
    pub(super) account: &'a Arc<Account>,
    pub(super) purpose: Purpose,
    pub(super) headers: HeaderMap,
    pub(super) query: Option<String>,
}

/// A reply, and what its body is screened with.
type Received = (Parts, Fetched, Option<Arc<Mask>>);

impl<'a> Errand<'a> {
    pub(super) async fn list(self, entry: &mut Entry, route: &ModelRoute) -> Result<(Parts, Fetched), Halt> {
        self.send(entry, route, Bytes::new()).await.map(|(head, fetched, _)| (head, fetched))
    }

    pub(super) async fn ask(self, entry: &mut Entry, mut request: Request) -> Result<(Parts, Fetched), Halt> {
        let (room, rule) = (entry.room.clone(), self.rule);
        entry.record.model = Some(request.model().to_owned());
        let is_allowed = self.grant.allows_model(request.model());
        let removed = request.filter(is_allowed, lock(&room.gateway.ledger).own_ids());
        log_removed(entry, removed.map_err(|objection| refusal(rule, objection))?);

        let body = Bytes::from(request.to_bytes());
        if *request.route() == ModelRoute::Count {
            return self.send(entry, request.route(), body).await.map(|(head, fetched, _)| (head, fetched));
        }
        let ticket = match self.purpose {
            Purpose::Check => None,
            _ => Some(room.gateway.admit(rule, &request, body.len()).await?),
        };
        let tap = Tap::open(&room, self.purpose, (rule.clone(), request.model().to_owned()), ticket);
        entry.tap = Some(tap.clone());
        let (route, is_streamed, hides_usage) =
            (request.route().clone(), request.is_streamed(), request.hides_usage());
        // Freeing a long conversation's strings would delay it more than waking a thread does.
        if body.len() > SLOW_TO_FREE {
            tokio::task::spawn_blocking(|| drop(request));
        } else {
            drop(request);
        }

        let (mut head, mut fetched, mask) = self.send(entry, &route, body).await?;
        if let Fetched::Content(content) = &mut fetched {
            let reader = Reader::new(rule.protocol, describe(&head), is_streamed, hides_usage);
            let has_checksums = reader.has_checksums();
            let in_head = content.screen.take_if(|_| has_checksums).map_or(0, |screen| screen.found());
            tap.listen(reader, mask.filter(|_| has_checksums), in_head);
            content.tap = Some(tap);
            head.headers.remove(header::CONTENT_LENGTH);
        }
        Ok((head, fetched))
    }

    async fn send(mut self, entry: &mut Entry, route: &ModelRoute, body: Bytes) -> Result<Received, Halt> {
        let room = entry.room.clone();
        let key = Key::read(&room, self.rule).await.map_err(|why| self.unauthorised(entry, &why))?;
        entry.record.injected = self.rule.variables().first().map(|name| (*name).to_owned());
        let allowed = self.allowed(route)?;
        let mut request = self.build(&allowed.target, body.clone()).ok_or_else(|| self.unfit())?;
        key.present(&mut request, &body).ok_or_else(|| self.unauthorised(entry, "no header can hold it"))?;
        let mask = |is_error| {
            room.gateway
                .masks
                .of(&key, is_error)
                .map_err(|error| Halt::failed(Fault::Unscreenable, error.to_string()))
        };
        let sent = outgoing::send(&room, &allowed, request).await.map_err(|mut halt| {
            if let (Halt::Failed(failure), Ok(Some(mask))) = (&mut halt, mask(true)) {
                mask.cover_text(&mut failure.why);
            }
            halt
        })?;
        let mask = mask(!sent.0.status().is_success())?;
        let allowed = Allowed { mask: mask.as_ref(), ..allowed };
        let (head, fetched) = forward::receive(&room, &allowed, entry, sent, |_| None).await?;
        Ok((head, fetched, mask))
    }

    /// Whatever name the room used, the request goes to the rule's own URL.
    fn allowed(&mut self, route: &ModelRoute) -> Result<Allowed<'a>, Halt> {
        let ((method, path), url) = (self.rule.locate(route), &self.rule.url);
        let origin = Destination { host: url.host().clone(), port: url.port() };
        let (method, path) =
            method.parse::<Method>().ok().zip(UrlPath::parse(&path).ok()).ok_or_else(|| self.unfit())?;
        Ok(Allowed {
            route: Route::new(&origin, self.grant, url.tls()),
            target: Target { origin, tls: url.tls(), method, path, query: self.query.take() },
            grant: self.grant.clone(),
            wish: Wish::Http1,
            account: self.account.clone(),
            mask: None,
            immutable: false,
        })
    }

    fn build(&mut self, target: &Target, body: Bytes) -> Option<hyper::Request<Upload>> {
        let mut headers =
            HeaderMap::from_iter([(header::HOST, HeaderValue::try_from(target.authority()).ok()?)]);
        headers.extend(std::mem::take(&mut self.headers));
        screen::prepare(&mut headers);
        if !body.is_empty() {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        if self.rule.protocol == Protocol::AnthropicMessages {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        let query = target.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
        let request = hyper::Request::builder().method(&target.method).uri(format!("{}{query}", target.path));
        let mut request = request.body(Upload::whole(body)).ok()?;
        *request.headers_mut() = headers;
        Some(request)
    }

    fn unauthorised(&self, entry: &Entry, why: &str) -> Halt {
        entry.tap.iter().for_each(|tap| tap.fail(Failure::new(FailureKind::Auth, why)));
        let refusal = Refusal::of_model(
            self.rule,
            "no_credential",
            format_args!("the credential cannot be used: {why}"),
        );
        Refusal { status: StatusCode::UNAUTHORIZED, ..refusal }.into()
    }

    fn unfit(&self) -> Halt {
        Refusal::of_model(self.rule, "bad_request", "the model's id cannot be part of a path").into()
    }
}

pub(super) fn describe(head: &Parts) -> Head<'_> {
    let text = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
    let seconds = |name: &str| text(name)?.trim().parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text("retry-after")?).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
    };
    let wait =
        seconds("retry-after-ms").map(|wait| wait / 1e3).or(seconds("retry-after")).or_else(until_date);
    Head {
        status: head.status.as_u16(),
        content_type: text("content-type").unwrap_or_default(),
        retry_after: wait.and_then(|wait| Duration::try_from_secs_f64(wait).ok()),
    }
}

/// What was taken out of a request has a record of its own, whatever becomes of the rest.
fn log_removed(entry: &Entry, removed: Removed) {
    for (reason, names) in [("hosted_tool_removed", removed.tools), ("option_removed", removed.options)] {
        if !names.is_empty() {
            let record = Record { decision: Decision::Deny, reason: reason.into(), ..entry.record.clone() };
            entry.room.journal.write(record.with_detail(format!("sent without {}", names.join(", "))));
        }
    }
}
