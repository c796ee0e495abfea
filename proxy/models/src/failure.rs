//! How a call that was sent can fail.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{quote, text};

/// How providers say that the context is full, in lower case.
const OVERFLOW: [&str; 9] = [
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "request_too_large",
    "too many input tokens",
];
const NO_CREDIT: [&str; 5] =
    ["insufficient_quota", "credit balance", "usage_limit_reached", "billing_error", "servicequotaexceeded"];
const NO_MODEL: [&str; 5] =
    ["model_not_found", "not a valid model", "model identifier is invalid", "invalid model", "unknown model"];

/// A call that brought no reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// What sort.
    pub kind: FailureKind,
    /// The HTTP status, if that was an error.
    pub status: Option<u16>,
    /// How long the provider asks to wait.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// The provider's words or the gateway's, safe to print.
    pub message: String,
}

/// The sorts of failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The request does not fit the model's context.
    Overflow,
    /// The provider refused the request for another reason.
    BadRequest,
    /// The provider has no such model.
    UnknownModel,
    /// The credential is not accepted.
    Auth,
    /// The account has nothing left to spend.
    Quota,
    /// The provider asks for a pause.
    RateLimit,
    /// The provider reports a fault of its own.
    Server,
    /// No answer came.
    Unreachable,
    /// The reply broke off, or is not of the protocol.
    BrokenStream,
    /// The reply, or one event of it, is over the limit.
    Oversized,
}

impl Failure {
    /// A failure with no status.
    pub fn new(kind: FailureKind, message: impl AsRef<str>) -> Self {
        Self { kind, status: None, retry_after: None, message: quote(message.as_ref()) }
    }

    /// What a reply with an error's status means.
    pub(crate) fn of_status(status: u16, retry_after: Option<Duration>, body: &[u8]) -> Self {
        let words = String::from_utf8_lossy(&body[..body.len().min(1 << 16)]);
        let error = serde_json::from_str(&words).unwrap_or(Value::Null);
        let message = message(&error).unwrap_or(words.trim());
        Self { status: Some(status), retry_after, ..Self::new(classify(status, &words), message) }
    }

    /// What an error inside a reply means. `name` is its event's, if that says more than the error.
    pub(crate) fn of_event(name: &str, error: &Value) -> Self {
        let words = format!("{name} {error}").to_lowercase();
        let has = |marks: &[&str]| marks.iter().any(|mark| words.contains(mark));
        let code = [&error["code"], &error["error"]["code"]].into_iter().find_map(Value::as_u64);
        let status = match code.and_then(|code| u16::try_from(code).ok()) {
            Some(status @ 400..600) => status,
            _ if has(&["rate_limit", "throttling"]) => 429,
            _ if has(&["invalid_", "validation"]) || has(&OVERFLOW) => 400,
            _ => 500,
        };
        Self::new(classify(status, &words), message(error).unwrap_or(&words))
    }
}

fn message(error: &Value) -> Option<&str> {
    let places =
        [&error["error"]["message"], &error["message"], &error["Message"], &error["error"], &error["detail"]];
    places.into_iter().map(text).find(|message| !message.is_empty())
}

fn classify(status: u16, words: &str) -> FailureKind {
    let words = words.to_lowercase();
    let has = |marks: &[&str]| marks.iter().any(|mark| words.contains(mark));
    match status {
        _ if status == 402 || has(&NO_CREDIT) => FailureKind::Quota,
        429 => FailureKind::RateLimit,
        _ if status == 413 || has(&OVERFLOW) => FailureKind::Overflow,
        _ if status == 404 || has(&NO_MODEL) => FailureKind::UnknownModel,
        401 | 403 => FailureKind::Auth,
        408 | 424 | 500.. => FailureKind::Server,
        _ => FailureKind::BadRequest,
    }
}

impl FailureKind {
    /// Whether the same request may well succeed later.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::RateLimit | Self::Server | Self::Unreachable | Self::BrokenStream)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            FailureKind::Overflow => "the model's context is full",
            FailureKind::BadRequest => "the provider refused the request",
            FailureKind::UnknownModel => {
                "the provider does not know the model; check its id and the base URL"
            }
            FailureKind::Auth => "the provider refused the credential; check the key",
            FailureKind::Quota => "the account's quota is spent",
            FailureKind::RateLimit => "the provider limits the rate",
            FailureKind::Server => "the provider failed",
            FailureKind::Unreachable => "the provider could not be reached",
            FailureKind::BrokenStream => "the provider's reply is broken",
            FailureKind::Oversized => "the provider's reply is too large",
        })?;
        self.status.map_or(Ok(()), |status| write!(f, " (HTTP {status})"))?;
        write!(f, ": {}", self.message)
    }
}
