//! A request's record, which is written however the request ends, and the answers the proxy makes itself.

use std::sync::Arc;

use examroom_policies::printable;
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};

use super::body::Reply;
use super::headers::{FAILED, REFUSED};
use crate::Record;
use crate::audit::clip;
use crate::refusal::{ALLOWED, Refusal};
use crate::room::Room;

/// The most bytes of an explanation in a status line or a header.
const MAX_PHRASE: usize = 600;

/// How an allowed request can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Dns,
    Connect,
    Tls,
    Timeout,
    /// The origin's reply was malformed or broke off.
    Origin,
    /// The client left, or broke its own request.
    Aborted,
    Stopped,
    /// A stored file could not be read to its end.
    Store,
}

impl Fault {
    fn as_str(self) -> &'static str {
        match self {
            Fault::Dns => "upstream_dns",
            Fault::Connect => "upstream_connect",
            Fault::Tls => "upstream_tls",
            Fault::Timeout => "upstream_timeout",
            Fault::Origin => "upstream_error",
            Fault::Aborted => "aborted",
            Fault::Stopped => "stopped",
            Fault::Store => "store_error",
        }
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{why}")]
pub(crate) struct Failure {
    pub(crate) fault: Fault,
    pub(crate) why: String,
}

impl Failure {
    pub(crate) fn new(fault: Fault, why: impl AsRef<str>) -> Failure {
        Failure { fault, why: printable(why.as_ref()).into_owned() }
    }

    /// The room's side ended the request.
    pub(super) fn cut_off(room: &Room) -> Failure {
        if room.stopping.is_cancelled() {
            Failure::new(Fault::Stopped, "the room ended first")
        } else {
            Failure::new(Fault::Aborted, "the client left first")
        }
    }
}

/// Writes its record when dropped.
pub(super) struct Entry {
    pub(super) room: Arc<Room>,
    pub(super) record: Record,
    /// Whether the origin's faults count against a registry.
    pub(super) blames_registry: bool,
    complete: bool,
}

impl Entry {
    pub(super) fn new(room: Arc<Room>, record: Record) -> Entry {
        Entry { room, record, blames_registry: false, complete: false }
    }

    pub(super) fn complete(mut self) {
        self.complete = true;
    }

    /// Notes a failure. Once the status is sent, that is all that can be done.
    pub(super) fn note(&mut self, failure: &Failure) {
        if matches!(failure.fault, Fault::Origin | Fault::Timeout) {
            self.count_registry_error();
        }
        failure.fault.as_str().clone_into(&mut self.record.reason);
        self.record.detail = Some(failure.why.clone());
    }

    /// Counts a request once at most.
    pub(super) fn count_registry_error(&mut self) {
        if std::mem::take(&mut self.blames_registry) {
            self.room.journal.registry_failed();
        }
    }

    pub(super) fn refuse(mut self, refusal: &Refusal) -> Response<Reply> {
        refusal.mark(&mut self.record);
        self.answer(refusal.status, REFUSED, &refusal.line())
    }

    pub(super) fn fail(mut self, failure: &Failure) -> Response<Reply> {
        self.note(failure);
        let line = format!("Failed in examroom's proxy ({}): {failure}", failure.fault.as_str());
        let timed_out = failure.fault == Fault::Timeout;
        self.answer(
            if timed_out { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY },
            FAILED,
            &line,
        )
    }

    /// Says `line` in three places, since clients differ in what they show: Maven, only the phrase.
    fn answer(mut self, status: StatusCode, header: HeaderName, line: &str) -> Response<Reply> {
        let mut response = Response::new(Reply::text(format!("{line}\n")));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        let mut phrase: String = line.chars().map(|c| if matches!(c, ' '..='~') { c } else { '?' }).collect();
        clip(&mut phrase, MAX_PHRASE);
        if let (Ok(value), Ok(phrase)) = (HeaderValue::from_str(&phrase), ReasonPhrase::try_from(phrase)) {
            response.headers_mut().insert(header, value);
            response.extensions_mut().insert(phrase);
        }
        if !self.room.stopping.is_cancelled() {
            self.record.status = Some(status.as_u16());
        }
        self.complete();
        response
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if !self.complete && self.record.reason == ALLOWED {
            self.note(&Failure::cut_off(&self.room));
        }
        self.room.journal.write(self.record.clone());
    }
}
