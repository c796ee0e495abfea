//! A room's only exit: names, TLS, HTTP rules, the package store and the audit log.
//!
//! A connection passes through these modules in order: `proxy` accepts it, `connection` learns what it
//! speaks and opens its TLS, `http` judges and answers each request, and `upstream` dials the origin.
//! Where a rule says so, `tunnel` takes the place of `http`. What is allowed counts against `quota`, and
//! `secret` holds the operator's credentials. Each reports to `journal`, which writes the [`AuditLog`].

#![forbid(unsafe_code)]

mod audit;
mod authority;
mod client;
mod connection;
mod descriptors;
mod dns;
mod entry;
mod error;
mod failure;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod gateway;
mod http;
mod journal;
mod leak;
mod proxy;
mod quota;
mod refusal;
mod relay;
mod room;
mod secret;
mod sniff;
mod standalone;
#[cfg(test)]
mod tests;
mod tunnel;
mod udp;
mod upstream;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use audit::{
    AuditLog, AuditReader, ChainHead, Decision, Kind, Process, Record, audit_marks, compare_audit,
    read_audit, verify_audit,
};
pub use authority::Authority;
pub use error::{Damage, Error};
use examroom_store as store;
pub use examroom_store::Store;
pub use gateway::{Credential, GatewayConfig, Presented};
pub use http::{Call, CallError, Caller};
pub use journal::Traffic;
pub use leak::{ANSWER_DELIVERED, ANSWER_WITHHELD};
pub use proxy::{Listeners, Processes, Proxy, ProxyConfig};
pub use secret::redact::argument as redact_argument;
pub use standalone::{Listener, Standalone, Tenant};

/// A panic in one connection must not stop the others from being logged.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it builds in a fraction of the time"
)]
fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
