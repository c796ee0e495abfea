//! How allowed traffic leaves: with a credential, through a tunnel, or by way of another proxy.

use crate::host::HostPattern;
use crate::{Host, Upstream};

/// A credential that the proxy adds to a rule's requests.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inject {
    /// The header's name, in lower case.
    pub header: String,
    /// The header's value, with one `{}` where the secret goes.
    pub value: String,
    /// The operator's variable that holds the secret.
    pub from_env: String,
}

/// What a rule passes on unread. `Tcp` includes `Tls`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tunnel {
    /// TLS whose hello names the host.
    Tls,
    /// Any bytes.
    Tcp,
}

/// The `[network.proxy]` table: a proxy that connections must go through.
#[derive(Debug, Clone, PartialEq)]
pub struct ParentProxy {
    /// Where it listens.
    pub address: Upstream,
    /// Whether it is spoken to over TLS.
    pub tls: bool,
    /// A user name, and the operator's variable that holds the password.
    pub login: Option<(String, String)>,
    pub(crate) bypass: Vec<HostPattern>,
}

impl ParentProxy {
    /// Whether connections to `host` go through it. Its loopback is not this machine's.
    pub fn carries(&self, host: &Host) -> bool {
        !host.is_loopback() && !self.bypass.iter().any(|pattern| pattern.matches(host))
    }

    pub(crate) fn is_at(&self, other: &Self) -> bool {
        (&self.address, self.tls) == (&other.address, other.tls)
    }
}
