//! The way that downloads take: the policy's parent proxy and certificate authorities.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_policies::{Host, Network, ParentProxy};
use reqwest::{Certificate, Client, ClientBuilder, Proxy};

use crate::Search;
use crate::error::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// For silence on a connection, not for a whole download.
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// How examroom's own downloads leave this machine.
#[derive(Debug, Clone, Default)]
pub struct Route {
    parent: Option<ParentProxy>,
    ca_files: Vec<PathBuf>,
}

impl Route {
    /// Through the parent proxy of `network`, and trusting its `ca_files`.
    pub fn of(network: &Network) -> Self {
        Self { parent: network.proxy.clone(), ca_files: network.ca_files.clone() }
    }

    /// Whether the policy names a parent proxy.
    pub fn has_parent(&self) -> bool {
        self.parent.is_some()
    }

    pub(crate) fn client(&self, search: &Search) -> Result<Client, Failure> {
        Ok(self.builder(search)?.build()?)
    }

    /// With no parent proxy, its client heeds `HTTPS_PROXY` and the like.
    pub fn builder(&self, search: &Search) -> Result<ClientBuilder, Failure> {
        let mut builder = builder();
        for file in &self.ca_files {
            let roots = authorities(file);
            builder = builder.tls_certs_merge(
                roots.map_err(|why| format!("cannot trust the authorities in {}: {why}", file.display()))?,
            );
        }
        if let Some(parent) = &self.parent {
            builder = builder.proxy(proxy(parent, search)?);
        }
        Ok(builder)
    }
}

/// The installer wants one even for local files, and its own would need the system's certificates.
pub(crate) fn idle_client() -> Result<Client, Failure> {
    Ok(builder().tls_certs_only([]).build()?)
}

fn builder() -> ClientBuilder {
    // This fails only if the process already has a provider, which then serves as well.
    #[allow(deprecated, reason = "ring is the one provider in this workspace")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_gzip().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT)
}

fn authorities(file: &Path) -> Result<Vec<Certificate>, Failure> {
    // Opening a named pipe would wait for ever.
    if !file.metadata()?.is_file() {
        return Err("it is not a regular file".into());
    }
    let found = Certificate::from_pem_bundle(&fs::read(file)?).ok().filter(|found| !found.is_empty());
    Ok(found.ok_or("it must hold certificates in PEM form")?)
}

fn proxy(parent: &ParentProxy, search: &Search) -> Result<Proxy, Failure> {
    let (address, rule) =
        (format!("{}://{}", if parent.tls { "https" } else { "http" }, parent.address), parent.clone());
    let proxy = Proxy::custom(move |url| {
        let host = url.host_str().and_then(|host| Host::parse(host).ok());
        host.is_none_or(|host| rule.carries(&host)).then(|| address.clone())
    });
    let Some((user, variable)) = &parent.login else { return Ok(proxy) };
    let password = search.variable(variable);
    let password = password.ok_or_else(|| format!("{variable}, the proxy's password, is not set"))?;
    Ok(proxy.basic_auth(user, password.trim()))
}
