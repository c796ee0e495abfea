//! The operator's secrets: put on requests, kept out of replies and records.

mod frames;
mod mask;
pub(crate) mod redact;

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use examroom_policies::{AWS_VARIABLES, Inject, Network};
use hyper::header::{HeaderName, HeaderValue};

pub(crate) use frames::{GrpcFrames, WebSocketFrames};
pub(crate) use mask::{Mask, Masker};

use crate::Error;

/// Longer than any token in use. It bounds what a reply holds back.
const MAX_SECRET: usize = 16 * 1024;

/// Reads one of the operator's variables.
pub(crate) type Variables = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// The values of the variables that a policy names.
#[derive(Default)]
pub(crate) struct Secrets {
    values: HashMap<String, String>,
    /// Finds the credentials of `inject` rules.
    pub(crate) injected: Option<Arc<Mask>>,
    pub(crate) login: Option<Login>,
}

/// What the parent proxy is told, and what finds that in its error pages.
pub(crate) struct Login {
    pub(crate) header: HeaderValue,
    pub(crate) mask: Arc<Mask>,
}

impl Secrets {
    pub(crate) fn read(network: &Network, variables: &Variables) -> Result<Secrets, Error> {
        let mut secrets = Secrets::default();
        for name in network.secrets() {
            let problem = |problem| Error::Secret { variable: name.to_owned(), problem };
            let value = variables(name).unwrap_or_default().trim().to_owned();
            // Only temporary credentials have a session's token.
            if value.is_empty() && name == AWS_VARIABLES[2] && !network.injects(name) {
                continue;
            }
            if value.is_empty() {
                return Err(problem("it is not set, or is empty"));
            }
            if value.len() > MAX_SECRET || value.contains(char::is_control) {
                return Err(problem("it must be one line of at most 16 KiB"));
            }
            secrets.values.insert(name.to_owned(), value);
        }
        if let Some((user, name)) = network.proxy.as_ref().and_then(|proxy| proxy.login.as_ref()) {
            let password = secrets.values.get(name).map_or("", String::as_str);
            let pair = format!("{user}:{password}");
            let header = sensitive(format!("Basic {}", BASE64_STANDARD.encode(&pair)));
            let header =
                header.ok_or(Error::Secret { variable: name.clone(), problem: "no header can hold it" })?;
            secrets.login = Some(Login { header, mask: Mask::of([password, &pair])? });
            // The same variable may be injected too.
            if network.secrets().filter(|other| other == name).count() == 1 {
                secrets.values.remove(name);
            }
        }
        if !secrets.values.is_empty() {
            secrets.injected = Some(Mask::of(secrets.values.values().map(String::as_str))?);
        }
        Ok(secrets)
    }

    pub(crate) fn value(&self, variable: &str) -> Option<&str> {
        self.values.get(variable).map(String::as_str)
    }

    /// The header that carries a rule's credential.
    pub(crate) fn header(&self, inject: &Inject) -> Option<(HeaderName, HeaderValue)> {
        let value = inject.value.replacen("{}", self.values.get(&inject.from_env)?, 1);
        Some((HeaderName::try_from(&inject.header).ok()?, sensitive(value)?))
    }
}

/// HTTP/2 keeps such a value out of its compression table, where its size could be probed.
pub(crate) fn sensitive(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
