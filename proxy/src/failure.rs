//! How something that the policy allows can still come to nothing.

use examroom_policies::printable;

use crate::refusal::Refusal;
use crate::room::Room;

/// How an allowed request can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Dns,
    Connect,
    Tls,
    Timeout,
    /// The parent proxy could not be reached, or refused.
    Parent,
    /// The origin's reply was malformed or broke off.
    Origin,
    /// An HTTP/2 origin says that it did not process the request.
    Declined,
    /// The reply came in a form in which a secret could not be found.
    Unscreenable,
    /// The client left, or broke its own request.
    Aborted,
    Stopped,
    /// A stored file could not be read to its end.
    Store,
}

impl Fault {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Fault::Dns => "upstream_dns",
            Fault::Connect => "upstream_connect",
            Fault::Tls => "upstream_tls",
            Fault::Timeout => "upstream_timeout",
            Fault::Parent => "upstream_proxy",
            Fault::Origin => "upstream_error",
            Fault::Declined => "upstream_declined",
            Fault::Unscreenable => "unscreenable",
            Fault::Aborted => "aborted",
            Fault::Stopped => "stopped",
            Fault::Store => "store_error",
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Failure {
    pub(crate) fault: Fault,
    pub(crate) why: String,
}

/// What ended a request or a tunnel early: a guard or a quota, or a failure.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}", self.line())]
pub(crate) enum Halt {
    Refused(Refusal),
    Failed(Failure),
}

impl Halt {
    pub(crate) fn failed(fault: Fault, why: impl AsRef<str>) -> Halt {
        Halt::Failed(Failure { fault, why: printable(why.as_ref()).into_owned() })
    }

    /// The room's side ended it.
    pub(crate) fn cut_off(room: &Room) -> Halt {
        if room.stopping.is_cancelled() {
            Halt::failed(Fault::Stopped, "the room ended first")
        } else {
            Halt::failed(Fault::Aborted, "the client left first")
        }
    }

    pub(crate) fn is(&self, fault: Fault) -> bool {
        matches!(self, Halt::Failed(failure) if failure.fault == fault)
    }

    /// What the client is told.
    pub(crate) fn line(&self) -> String {
        match self {
            Halt::Refused(refusal) => refusal.line(),
            Halt::Failed(Failure { fault, why }) => {
                format!("Failed in examroom's proxy ({}): {why}", fault.as_str())
            }
        }
    }
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Halt {
        Halt::Refused(refusal)
    }
}
