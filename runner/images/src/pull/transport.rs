//! Requests to a registry, and to the hosts that it names for tokens and files.

use std::error::Error as _;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use examroom_policies::Host;
use examroom_toolchains::{Route, Search};
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Response};
use tokio::runtime::Runtime;
use url::Url;

use super::Sink;
use crate::Error;
use crate::error::plain;
use crate::layer::{heed, within};

const MAX_REDIRECTS: usize = 5;
const MAX_REPLY: u64 = 1 << 20;
const POLL: Duration = Duration::from_millis(100);

pub(super) struct Transport {
    pub(super) client: Client,
    /// Whether the registry is on this machine.
    pub(super) is_local: bool,
    runtime: Runtime,
    interrupt: &'static AtomicBool,
}

impl Transport {
    pub(super) fn new(
        registry: &Url,
        route: &Route,
        search: &Search,
        interrupt: &'static AtomicBool,
    ) -> Result<Self, Error> {
        let unusable = |why: &dyn std::fmt::Display| Error::Settings { why: why.to_string() };
        let is_local = is_loopback(registry);
        let mut builder = route.builder(search).map_err(|why| unusable(&why))?;
        if is_local && !route.has_parent() {
            // `HTTP_PROXY` would carry the password off this machine.
            builder = builder.no_proxy();
        }
        let builder = builder.no_deflate().referer(false).user_agent("examroom").redirect(Policy::none());
        let client = builder.build().map_err(|cause| unusable(&unavailable(cause)))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|cause| Error::Io { action: "start", path: "a download".into(), cause })?;
        Ok(Self { client, is_local, runtime, interrupt })
    }

    /// Follows a GET's redirects. The client's own way puts a credential back when a second host redirects to
    /// itself.
    pub(super) fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let mut request = request.build().map_err(unavailable)?;
        for _ in 0..=MAX_REDIRECTS {
            let copy = request.try_clone().filter(|copy| copy.method() == Method::GET);
            let reply = self.wait(async { self.client.execute(request).await })?;
            let location = reply.headers().get(LOCATION).filter(|_| reply.status().is_redirection());
            let next = location.and_then(|location| reply.url().join(location.to_str().ok()?).ok());
            let (Some(next), Some(copy)) = (next, copy) else { return Ok(reply) };
            self.check(&next)?;
            request = copy;
            if next.origin() != request.url().origin() {
                request.headers_mut().remove(AUTHORIZATION);
            }
            *request.url_mut() = next;
        }
        Err(Error::Unavailable { why: "the registry redirects too often".into() })
    }

    /// Whether the registry may send the client to `url`.
    pub(super) fn check(&self, url: &Url) -> Result<(), Error> {
        let objection = match (url.scheme(), is_loopback(url)) {
            (_, true) if !self.is_local => "which is this machine",
            ("https", _) | ("http", true) => return Ok(()),
            _ => "and plain HTTP is only for loopback",
        };
        let place = plain(url.origin().ascii_serialization());
        Err(Error::Unavailable { why: format!("the registry points to {place}, {objection}") })
    }

    pub(super) fn receive(&self, mut reply: Response, sink: &mut Sink<'_>) -> Result<(), Error> {
        while let Some(chunk) = self.wait(reply.chunk())? {
            sink(&chunk)?;
        }
        Ok(())
    }

    /// A token's or an error's JSON, or null.
    pub(super) fn json(&self, reply: Response) -> Result<serde_json::Value, Error> {
        let mut body = Vec::new();
        self.receive(reply, &mut |chunk| {
            body.extend_from_slice(chunk);
            within("bytes in a registry's reply", body.len() as u64, MAX_REPLY)
        })?;
        Ok(serde_json::from_slice(&body).unwrap_or_default())
    }

    fn wait<T>(&self, work: impl Future<Output = reqwest::Result<T>>) -> Result<T, Error> {
        self.runtime.block_on(async {
            let mut work = pin!(work);
            loop {
                heed(self.interrupt)?;
                if let Ok(outcome) = tokio::time::timeout(POLL, &mut work).await {
                    return outcome.map_err(unavailable);
                }
            }
        })
    }
}

fn is_loopback(url: &Url) -> bool {
    url.host_str().and_then(|host| Host::parse(host).ok()).is_some_and(|host| host.is_loopback())
}

/// The host and the deepest cause. The whole URL may be a signed one, which is a secret.
fn unavailable(error: reqwest::Error) -> Error {
    let place = error.url().map_or("the download".into(), |url| url.origin().ascii_serialization());
    let deepest =
        std::iter::successors(error.source(), |cause| (*cause).source()).last().map(ToString::to_string);
    let cause = deepest.unwrap_or_else(|| error.without_url().to_string());
    Error::Unavailable { why: plain(format_args!("{place} failed: {cause}")) }
}
