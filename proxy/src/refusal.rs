//! Why an attempt was not served, in the words that the client and the log both get.

use std::time::Duration;

use examroom_policies::{Denial, ModelRule, Reason, printable};
use hyper::StatusCode;

use crate::{Decision, Record};

/// The proxy's own reasons. The policy has further ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    BadHost,
    BadPath,
    BadRequest,
    BadQuery,
    BadIndex,
    HostMismatch,
    NotHttp,
    TlsHandshake,
    Udp,
    Offline,
    OfflineMiss,
    TooManyConnections,
    TooManyNames,
    NoToken,
    BadToken,
    QuotaRequests,
    QuotaRate,
    QuotaBytesUp,
    QuotaBytesDown,
    QuotaConnections,
    AnswerWithheld,
    NetworkClosed,
    Uninspectable,
}

impl Cause {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Cause::BadHost => "bad_host",
            Cause::BadPath => "bad_path",
            Cause::BadRequest => "bad_request",
            Cause::BadQuery => "bad_query",
            Cause::BadIndex => "bad_index",
            Cause::HostMismatch => "host_mismatch",
            Cause::NotHttp => "not_http",
            Cause::TlsHandshake => "tls_handshake",
            Cause::Udp => "udp",
            Cause::Offline => "offline",
            Cause::OfflineMiss => "offline_miss",
            Cause::TooManyConnections => "too_many_connections",
            Cause::TooManyNames => "too_many_names",
            Cause::NoToken => "no_token",
            Cause::BadToken => "bad_token",
            Cause::QuotaRequests => "quota_requests",
            Cause::QuotaRate => "quota_rate",
            Cause::QuotaBytesUp => "quota_bytes_up",
            Cause::QuotaBytesDown => "quota_bytes_down",
            Cause::QuotaConnections => "quota_connections",
            Cause::AnswerWithheld => crate::ANSWER_WITHHELD,
            Cause::NetworkClosed => "network_closed",
            Cause::Uninspectable => "uninspectable",
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) reason: &'static str,
    pub(crate) rule: Option<String>,
    /// One printable line.
    pub(crate) why: String,
    /// The seconds after which it may be worth another try.
    pub(crate) retry_after: Option<u64>,
    /// What the client is told in place of the truth, which only the log gets.
    pub(crate) told: Option<Box<str>>,
}

impl Refusal {
    pub(crate) fn new(cause: Cause, why: impl AsRef<str>) -> Refusal {
        Refusal {
            status: match cause {
                Cause::BadHost | Cause::BadPath | Cause::BadRequest => StatusCode::BAD_REQUEST,
                Cause::NoToken | Cause::BadToken => StatusCode::PROXY_AUTHENTICATION_REQUIRED,
                _ => StatusCode::FORBIDDEN,
            },
            reason: cause.as_str(),
            rule: None,
            why: printable(why.as_ref()).into_owned(),
            retry_after: None,
            told: None,
        }
    }

    pub(crate) fn offline(rule: &str) -> Refusal {
        let refusal = Refusal::new(Cause::Offline, "an offline run reaches only the package store");
        Refusal { rule: Some(rule.to_owned()), ..refusal }
    }

    /// One of the model gateway's.
    pub(crate) fn of_model(rule: &ModelRule, reason: &'static str, why: impl ToString) -> Refusal {
        let refusal = Refusal::new(Cause::BadRequest, why.to_string());
        Refusal { status: StatusCode::FORBIDDEN, reason, rule: Some(rule.rule.clone()), ..refusal }
    }

    /// Makes it a refusal that will pass.
    pub(crate) fn for_now(self, wait: Duration) -> Refusal {
        let seconds = wait.as_secs_f64().ceil() as u64;
        Refusal { status: StatusCode::TOO_MANY_REQUESTS, retry_after: Some(seconds.max(1)), ..self }
    }

    /// Adds what else is known of the attempt.
    pub(crate) fn noting(self, more: &str) -> Refusal {
        Refusal { why: format!("{}; {}", self.why, printable(more)), ..self }
    }

    /// What the client is told.
    pub(crate) fn line(&self) -> String {
        if let Some(told) = &self.told {
            return told.to_string();
        }
        let rule = self.rule.as_deref().map(|rule| format!(", rule {}", printable(rule))).unwrap_or_default();
        format!("Refused by examroom ({}{rule}): {}", self.reason, self.why)
    }

    /// Puts this verdict in `record`.
    pub(crate) fn mark(&self, record: &mut Record) {
        record.decision = Decision::Deny;
        self.reason.clone_into(&mut record.reason);
        record.rule.clone_from(&self.rule);
        record.detail = Some(self.why.clone());
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Refusal {
        let why = match denial.reason {
            Reason::NoRule => "no rule of the policy allows this host",
            Reason::DenyRule => "the policy denies this",
            Reason::PortNotAllowed => "this host is not allowed on this port or over this scheme",
            Reason::MethodNotAllowed => "this method is not allowed here",
            Reason::PathNotAllowed => "this path is not allowed on this host",
            Reason::RegistryReadOnly => "a registry takes only GET and HEAD",
            Reason::PackageDenied => "the policy denies this package",
            Reason::OwnPackage => "this is a later release of the task's own package",
            Reason::AfterAsOf => "this was published after the registry's `as_of`",
            Reason::DateUnknown => "the registry gives no date for this, so it cannot be held to `as_of`",
            Reason::Unlisted => "the registry has no such file for this room",
            Reason::PrivateAddress => {
                "the host's address is not public, and no rule names the host or its range"
            }
            Reason::MetadataAddress => "the host's address is link-local or a metadata service",
            Reason::SystemPolicy => "the administrator's system policy does not allow this",
            Reason::NeedsInspection => "another rule must see this host's requests, so there is no tunnel",
            Reason::TaskNetwork => "the task asks for no network, or for other hosts",
            Reason::ModelRoute => "only the inference routes of a model's host are allowed",
        };
        Refusal {
            status: if denial.reason == Reason::Unlisted {
                StatusCode::NOT_FOUND
            } else {
                StatusCode::FORBIDDEN
            },
            reason: denial.reason.as_str(),
            why: why.to_owned(),
            rule: denial.rule,
            retry_after: None,
            told: None,
        }
    }
}

/// The reason of whatever was allowed and went as it should.
pub(crate) const ALLOWED: &str = "allowed";
