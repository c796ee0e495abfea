//! examroom's own downloads, made through a proxy so that the policy, the store and the audit log hold for them.

use std::error::Error;
use std::net::{Ipv4Addr, TcpListener};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use examroom_grader::{Downloader, Fault, FaultKind};
use examroom_policies::{Policy, printable};
use examroom_proxy::{Listener, ProxyConfig, Standalone, Tenant};
use examroom_suite::check_all_done;
use examroom_toolchains::{Route, Search};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Client, Response, StatusCode, redirect};
use tokio::runtime::{Builder, Runtime};

const MAX_BYTES: usize = 64 << 20;
/// Just over the proxy's own patience, so that its words say what happened.
const POST_PATIENCE: Duration = Duration::from_secs(610);
const TICK: Duration = Duration::from_millis(50);
const REFUSED: &str = "x-examroom-refused";
const FAILED: &str = "x-examroom-failed";

pub(crate) struct ProxiedDownloader {
    client: Client,
    /// It waits longer, and follows no redirect.
    poster: Client,
    runtime: Runtime,
    policy: Arc<Policy>,
    _proxy: Standalone,
}

impl ProxiedDownloader {
    pub(crate) fn start(config: ProxyConfig) -> Result<Self, Fault> {
        Self::try_start(config).map_err(|cause| Fault::host(format_args!("cannot start a download: {cause}")))
    }

    fn try_start(config: ProxyConfig) -> Result<Self, Box<dyn Error>> {
        // Other users of this machine can reach the port.
        let (listener, token) =
            (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, uuid::Uuid::new_v4().to_string());
        let proxy = reqwest::Proxy::all(format!("http://{}", listener.local_addr()?))?;
        let builder = || -> Result<_, Box<dyn Error>> {
            Ok(Route::default()
                .builder(&Search::of_this_process())
                .map_err(|cause| cause.to_string())?
                .proxy(proxy.clone().basic_auth(&config.room, &token))
                .tls_certs_only([Certificate::from_pem(config.authority.certificate_pem().as_bytes())?])
                .user_agent(concat!("examroom/", env!("CARGO_PKG_VERSION")))
                .pool_max_idle_per_host(0))
        };
        let client = builder()?.build()?;
        let poster = builder()?.read_timeout(POST_PATIENCE).redirect(redirect::Policy::none()).build()?;
        let policy = Arc::clone(&config.policy);
        let tenant = Tenant { name: config.room.clone(), token: Some(token), policy: Arc::clone(&policy) };
        Ok(Self {
            client,
            poster,
            runtime: Builder::new_current_thread().enable_all().build()?,
            policy,
            _proxy: Standalone::start(config, &[tenant], vec![Listener::Tcp(listener)], None)?,
        })
    }

    async fn fetch(&self, url: &str) -> Result<Result<Vec<u8>, String>, String> {
        let reply = match self.client.get(url).send().await {
            Err(error) if error.is_builder() || error.is_redirect() => return Ok(Err(cause(error))),
            sent => sent.map_err(cause)?,
        };
        let status = reply.status();
        let why = proxys_words(&reply).unwrap_or_else(|| format!("the server answered {status}"));
        let may_pass = [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
        if may_pass || status.is_server_error() || why.starts_with("Refused by examroom (offline") {
            return Err(why);
        }
        if !status.is_success() {
            return Ok(Err(why));
        }
        body(reply).await
    }

    async fn send(&self, url: &str, json: Vec<u8>) -> Result<Vec<u8>, String> {
        let request = self.poster.post(url).header(CONTENT_TYPE, "application/json").body(json);
        let reply = request.send().await.map_err(cause)?;
        let (status, said) = (reply.status(), proxys_words(&reply));
        let body = body(reply).await??;
        match status.is_success() {
            true => Ok(body),
            false => Err(said.unwrap_or_else(|| {
                format!("the server answered {status}: {:.300}", String::from_utf8_lossy(&body).trim())
            })),
        }
    }
}

fn cause(error: reqwest::Error) -> String {
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.last().map_or_else(String::new, ToString::to_string)
}

fn proxys_words(reply: &Response) -> Option<String> {
    Some(reply.headers().get(REFUSED).or(reply.headers().get(FAILED))?.to_str().ok()?.into())
}

async fn body(mut reply: Response) -> Result<Result<Vec<u8>, String>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(cause)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            return Ok(Err("it is over the limit of 64 MiB".into()));
        }
    }
    Ok(Ok(body))
}

impl Downloader for ProxiedDownloader {
    fn registries(&self, kind: &str) -> Vec<String> {
        let mut rules =
            Vec::from_iter(self.policy.network.registries.iter().filter(|it| it.kind.to_string() == kind));
        // The operator's main registry has most, and a lesser one may be out of reach.
        rules.sort_by_key(|rule| !rule.is_preset);
        let mut urls = Vec::new();
        for url in rules.iter().filter_map(|rule| rule.url.as_ref()).map(ToString::to_string) {
            urls.extend((!urls.contains(&url)).then_some(url));
        }
        urls
    }

    fn get(&self, url: &str) -> Result<Result<Vec<u8>, String>, Fault> {
        self.runtime.block_on(self.fetch(url)).map_err(|why| {
            Fault::new(FaultKind::RegistryUnavailable, printable(&format!("cannot download {url}: {why}")))
        })
    }

    fn post(&self, url: &str, json: Vec<u8>) -> Result<Result<Vec<u8>, String>, Fault> {
        self.runtime.block_on(async {
            let mut sent = pin!(self.send(url, json));
            loop {
                check_all_done()?;
                if let Ok(reply) = tokio::time::timeout(TICK, &mut sent).await {
                    return Ok(reply);
                }
            }
        })
    }
}
