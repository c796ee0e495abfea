//! What is special about a request under a registry rule: little goes up, and what comes down is kept.

mod origin;
mod supply;

use examroom_policies::{Decision, Policy, Registry};
use hyper::Request;
use hyper::body::Incoming;
use hyper::http::response::Parts;

use self::origin::Ask;
use super::exchange::{Allowed, Fetched};
use crate::entry::Entry;
use crate::failure::Halt;
use crate::room::Room;

/// The registry whose rule made the decision, for or against.
pub(super) fn deciding<'a>(policy: &'a Policy, decision: &Decision<'a>) -> Option<&'a Registry> {
    match decision {
        Decision::Allow(grant) => grant.registry,
        Decision::Deny(denial) => {
            policy.network.registries.iter().find(|registry| denial.rule.as_ref() == Some(&registry.rule))
        }
    }
}

/// Serves a request under a registry rule.
pub(super) async fn fetch(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    request: Request<Incoming>,
) -> Result<(Parts, Fetched), Halt> {
    let (head, content) = supply::obtain(room, allowed, entry, &Ask::for_room(request.headers())).await?;
    Ok((head, Fetched::Content(content)))
}
