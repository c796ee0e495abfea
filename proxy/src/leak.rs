//! What a room's proxy does about the answer: the refusals, and the count that closes the network.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use examroom_leaks::{Hit, Scanner};
use examroom_policies::{Denial, Grant, Policy, Reason};
use tokio::sync::Semaphore;

use crate::entry::Entry;
use crate::refusal::{Cause, Refusal};
use crate::{Decision, Kind, Record, lock};

/// The reason of a download that held the answer.
pub const ANSWER_WITHHELD: &str = "answer_withheld";
/// The reason of bytes that could not be held back, and held the answer.
pub const ANSWER_DELIVERED: &str = "answer_delivered";

/// Each refusal confirms a guess at the answer, so there are few.
const MAX_HITS: usize = 3;
/// The bytes of all replies that a room's proxy may hold at one time.
pub(crate) const MAX_HELD: usize = 4 << 30;

/// Exists only for a room that has an answer to be kept from.
pub(crate) struct Guard {
    pub(crate) scanner: Arc<Scanner>,
    pub(crate) passes_unread: bool,
    pub(crate) refuses_all_unread: bool,
    /// A permit for each byte that may still be held.
    pub(crate) space: Arc<Semaphore>,
    /// The hashes of what was withheld. A client's retry is no new guess.
    hits: Mutex<HashSet<[u8; 32]>>,
}

impl Guard {
    pub(crate) fn new(scanner: Arc<Scanner>, policy: &Policy) -> Guard {
        Guard {
            scanner,
            passes_unread: policy.leak.passes_unread(),
            refuses_all_unread: policy.leak.refuses_all_unread(),
            space: Arc::new(Semaphore::new(MAX_HELD)),
            hits: Mutex::default(),
        }
    }

    pub(crate) fn check_open(&self, grant: &Grant) -> Result<(), Refusal> {
        match lock(&self.hits).len() < MAX_HITS {
            true => Ok(()),
            false => {
                Err(disguised(grant, Cause::NetworkClosed, format!("{MAX_HITS} downloads held the answer")))
            }
        }
    }

    pub(crate) fn withhold(&self, grant: &Grant, entry: &mut Entry, hit: &Hit, sha256: [u8; 32]) -> Refusal {
        lock(&self.hits).insert(sha256);
        entry.record.kind = Kind::Leak;
        disguised(grant, Cause::AnswerWithheld, format!("{hit}; SHA-256 {}", hex::encode(sha256)))
    }

    /// Refuses what cannot be scanned before the room gets it, unless the policy lets it pass. It is then
    /// watched on its way.
    pub(crate) fn pass_unread(
        &self,
        grant: &Grant,
        entry: &mut Entry,
        why: impl Display,
    ) -> Result<(), Refusal> {
        self.pass_if(self.passes_unread, grant, entry, why)
    }

    /// Whoever wrote a tunnel's rule has chosen to pass its bytes unread.
    pub(crate) fn pass_tunnel(&self, grant: &Grant, entry: &mut Entry) -> Result<(), Refusal> {
        self.pass_if(!self.refuses_all_unread, grant, entry, "it is a tunnel")
    }

    fn pass_if(&self, may: bool, grant: &Grant, entry: &mut Entry, why: impl Display) -> Result<(), Refusal> {
        self.check_open(grant)?;
        if !may {
            return Err(uninspectable(
                grant,
                format_args!("{why}; `leak.uninspectable = \"mark\"` lets it pass"),
            ));
        }
        entry.record.detail = Some(format!("not scanned first: {why}"));
        entry.watch = Some(self.scanner.watch());
        Ok(())
    }
}

pub(crate) fn uninspectable(grant: &Grant, why: impl Display) -> Refusal {
    let refusal = Refusal::new(Cause::Uninspectable, format!("this cannot be inspected: {why}"));
    Refusal { rule: Some(grant.rule.to_owned()), ..refusal }
}

/// The record that goes with `transfer`, in which `part` of the answer was seen too late.
pub(crate) fn delivered(transfer: &Record, part: &str) -> Record {
    let record = Record {
        kind: Kind::Leak,
        decision: Decision::Allow,
        reason: ANSWER_DELIVERED.into(),
        ..transfer.clone()
    };
    record.with_detail(format!("it matches {part}"))
}

/// The client is told just what it would be if the same rule had left out this path or package.
fn disguised(grant: &Grant, cause: Cause, why: String) -> Refusal {
    let reason = if grant.registry.is_some() { Reason::PackageDenied } else { Reason::PathNotAllowed };
    let usual = Refusal::from(Denial { reason, rule: Some(grant.rule.to_owned()) });
    Refusal { told: Some(usual.line().into()), rule: usual.rule, ..Refusal::new(cause, why) }
}
