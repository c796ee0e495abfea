//! Requests to a registry, and to the hosts that it names for tokens and files.

use std::error::Error as _;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use examroom_policies::Host;
use examroom_toolchains::{Route, Search};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, RequestBuilder, Response};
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
        let follow = move |attempt: Attempt<'_>| match check(attempt.url(), is_local) {
            Err(refusal) => attempt.error(refusal),
            Ok(()) if attempt.previous().len() > MAX_REDIRECTS => attempt.error("it redirects too often"),
            Ok(()) => attempt.follow(),
        };
        let mut builder = route.builder(search).map_err(|why| unusable(&why))?;
        if is_local && !route.has_parent() {
            // `HTTP_PROXY` would carry the password off this machine.
            builder = builder.no_proxy();
        }
        let builder =
            builder.no_deflate().referer(false).user_agent("examroom").redirect(Policy::custom(follow));
        let client = builder.build().map_err(|cause| unusable(&explain(cause)))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|cause| Error::Io { action: "start", path: "a download".into(), cause })?;
        Ok(Self { client, is_local, runtime, interrupt })
    }

    pub(super) fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        self.wait(async { request.send().await })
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
                    return outcome.map_err(|cause| Error::Unavailable { why: explain(cause) });
                }
            }
        })
    }
}

/// Whether a registry may send the client to `url`.
pub(super) fn check(url: &Url, registry_is_local: bool) -> Result<(), String> {
    let place = plain(url.origin().ascii_serialization());
    match (url.scheme(), is_loopback(url)) {
        (_, true) if !registry_is_local => {
            Err(format!("the registry points to {place}, which is this machine"))
        }
        ("https", _) | ("http", true) => Ok(()),
        _ => Err(format!("the registry points to {place}, and plain HTTP is only for loopback")),
    }
}

fn is_loopback(url: &Url) -> bool {
    url.host_str().and_then(|host| Host::parse(host).ok()).is_some_and(|host| host.is_loopback())
}

/// The host and the deepest cause. The whole URL may be a signed one, which is a secret.
fn explain(error: reqwest::Error) -> String {
    let place = error.url().map_or("the download".into(), |url| url.origin().ascii_serialization());
    let deepest =
        std::iter::successors(error.source(), |cause| (*cause).source()).last().map(ToString::to_string);
    plain(format_args!("{place} failed: {}", deepest.unwrap_or_else(|| error.without_url().to_string())))
}
