//! What the scripted model says to one request, in no protocol yet.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::Value;

use super::Asked;

#[derive(Clone, Default)]
pub(crate) struct Turn {
    pub(super) reasoning: Option<String>,
    pub(super) text: Option<String>,
    /// Names and arguments.
    pub(super) calls: Vec<(String, String)>,
    pub(super) is_custom: bool,
    usage: Option<Usage>,
    no_usage: bool,
    pub(super) out_of_tokens: bool,
    pub(super) model: Option<String>,
    pub(super) headers: String,
    pub(super) delay: Duration,
    pub(super) fault: Option<Fault>,
    pub(super) refusal: Option<Refusal>,
}

/// `input` includes `cached` and `cache_write`, and `output` includes `reasoning`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Usage {
    pub(crate) input: u64,
    pub(crate) cached: u64,
    pub(crate) cache_write: u64,
    pub(crate) output: u64,
    pub(crate) reasoning: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Broken,
    Unfinished,
    ErrorEvent,
}

#[derive(Clone)]
pub(super) enum Refusal {
    Error { status: u16, code: String, message: String },
    Raw(u16, String),
}

impl Usage {
    pub(crate) const DEFAULT: Self = Self { input: 100, cached: 0, cache_write: 0, output: 20, reasoning: 0 };

    pub(super) fn uncached(self) -> u64 {
        self.input - self.cached - self.cache_write
    }
}

impl Turn {
    /// The signature or encrypted form of all reasoning, which a client has to send back.
    pub(crate) const SIGNATURE: &str = "c2NyaXB0ZWQgcmVhc29uaW5n";

    /// Answers inference requests with these turns, and then with errors.
    pub(crate) fn in_order(
        turns: impl IntoIterator<Item = Self>,
    ) -> impl Fn(&Asked) -> Self + Send + Sync + 'static {
        let turns = Mutex::new(VecDeque::from_iter(turns));
        move |asked| {
            if asked.protocol.is_none() {
                return Self::default();
            }
            let next = turns.lock().unwrap().pop_front();
            next.unwrap_or_else(|| Self::error(400, "invalid_request_error", "the script has ended"))
        }
    }

    pub(crate) fn text(text: &str) -> Self {
        Self::default().and_text(text)
    }

    pub(crate) fn call(name: &str, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// A call to one of Responses' custom tools, which take plain text.
    pub(crate) fn custom_call(name: &str, input: &str) -> Self {
        Self { is_custom: true, ..Self::default().and_raw_call(name, input) }
    }

    /// An error with the usual code for its status.
    pub(crate) fn status(status: u16) -> Self {
        let code = match status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        Self::error(status, code, "a scripted failure")
    }

    /// An error in the shape that the request's protocol gives them.
    pub(crate) fn error(status: u16, code: &str, message: &str) -> Self {
        let refusal = Refusal::Error { status, code: code.into(), message: message.into() };
        Self { refusal: Some(refusal), ..Self::default() }
    }

    /// Exactly this body, on any route.
    pub(crate) fn raw(status: u16, body: &str) -> Self {
        Self { refusal: Some(Refusal::Raw(status, body.into())), ..Self::default() }
    }

    pub(crate) fn and_text(self, text: &str) -> Self {
        Self { text: Some(text.into()), ..self }
    }

    pub(crate) fn and_call(self, name: &str, arguments: Value) -> Self {
        self.and_raw_call(name, &arguments.to_string())
    }

    /// A call whose arguments need not be JSON.
    pub(crate) fn and_raw_call(mut self, name: &str, arguments: &str) -> Self {
        self.calls.push((name.into(), arguments.into()));
        self
    }

    pub(crate) fn reasoning(self, text: &str) -> Self {
        Self { reasoning: Some(text.into()), ..self }
    }

    pub(crate) fn usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    pub(crate) fn no_usage(self) -> Self {
        Self { no_usage: true, ..self }
    }

    /// Ends because the cap on output was reached.
    pub(crate) fn out_of_tokens(self) -> Self {
        Self { out_of_tokens: true, ..self }
    }

    /// Names this model in the reply, whichever was asked for.
    pub(crate) fn served_by(self, model: &str) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub(crate) fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// The connection is cut in the middle of the reply.
    pub(crate) fn broken(self) -> Self {
        Self { fault: Some(Fault::Broken), ..self }
    }

    /// The HTTP body ends properly, but in the middle of the reply.
    pub(crate) fn unfinished(self) -> Self {
        Self { fault: Some(Fault::Unfinished), ..self }
    }

    /// A stream ends in the protocol's error event.
    pub(crate) fn error_event(self) -> Self {
        Self { fault: Some(Fault::ErrorEvent), ..self }
    }

    /// Its text makes an event of more than `bytes`.
    pub(crate) fn oversized(self, bytes: usize) -> Self {
        self.and_text(&"x".repeat(2 * bytes))
    }

    pub(super) fn reported_usage(&self) -> Option<Usage> {
        (!self.no_usage).then(|| self.usage.unwrap_or(Usage::DEFAULT))
    }
}
