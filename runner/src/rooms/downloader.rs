//! examroom's own downloads, made through a proxy so that the policy, the store and the audit log hold for them.

use std::error::Error;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use examroom_grader::{Downloader, Fault, FaultKind};
use examroom_policies::{Policy, printable};
use examroom_proxy::{Listener, ProxyConfig, Standalone, Tenant};
use examroom_toolchains::{Route, Search};
use reqwest::{Certificate, Client, StatusCode};
use tokio::runtime::{Builder, Runtime};

const MAX_BYTES: usize = 64 << 20;
const REFUSED: &str = "x-examroom-refused";
const FAILED: &str = "x-examroom-failed";

pub(crate) struct ProxiedDownloader {
    client: Client,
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
        let client = Route::default()
            .builder(&Search::of_this_process())?
            .proxy(proxy.basic_auth(&config.room, &token))
            .tls_certs_only([Certificate::from_pem(config.authority.certificate_pem().as_bytes())?])
            .user_agent(concat!("examroom/", env!("CARGO_PKG_VERSION")))
            .pool_max_idle_per_host(0)
            .build()?;
        let policy = Arc::clone(&config.policy);
        let tenant = Tenant { name: config.room.clone(), token: Some(token), policy: Arc::clone(&policy) };
        Ok(Self {
            client,
            runtime: Builder::new_current_thread().enable_all().build()?,
            policy,
            _proxy: Standalone::start(config, &[tenant], vec![Listener::Tcp(listener)], None)?,
        })
    }

    async fn fetch(&self, url: &str) -> Result<Result<Vec<u8>, String>, String> {
        let cause = |error: reqwest::Error| {
            std::iter::successors(Some(&error as &dyn Error), |error| (*error).source())
                .last()
                .map_or_else(String::new, ToString::to_string)
        };
        let mut reply = match self.client.get(url).send().await {
            Err(error) if error.is_builder() || error.is_redirect() => return Ok(Err(cause(error))),
            sent => sent.map_err(cause)?,
        };
        let (status, headers) = (reply.status(), reply.headers());
        let said = headers.get(REFUSED).or(headers.get(FAILED)).and_then(|value| value.to_str().ok());
        let why = said.map_or_else(|| format!("the server answered {status}"), Into::into);
        let may_pass = [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
        if may_pass || status.is_server_error() || why.starts_with("Refused by examroom (offline") {
            return Err(why);
        }
        if !status.is_success() {
            return Ok(Err(why));
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(cause)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BYTES {
                return Ok(Err("it is over the limit of 64 MiB".into()));
            }
        }
        Ok(Ok(body))
    }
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
}
