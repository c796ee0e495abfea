//! Holds a run's folder against its seal.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_proxy::compare_audit;
use examroom_sandbox::trees::{Kind, Tree};
use serde_json::Value;

use super::envelope::{Envelope, Rejection};
use super::files::{Listing, Shape, Subject};
use super::prune::PRUNED;
use super::{AUDIT, PREDICATE_TYPE, PublicKey, SEAL, STATEMENT_TYPE, SealedLog, Statement};
use crate::RunFolder;

pub(super) const MAX_SEAL_BYTES: u64 = 128 << 20;

/// What a trusted seal says, and how its folder differs.
#[derive(Debug)]
#[non_exhaustive]
pub struct Verification {
    /// The id of the key that signed it.
    pub signer: String,
    /// The files that it covers.
    pub files: u64,
    /// Those of them that a trusted key has since removed.
    pub pruned: u64,
    /// The audit records that it covers.
    pub records: u64,
    /// The folders whose contents it does not cover.
    pub uncovered: Vec<String>,
    /// The statement's predicate, without `audit` and `uncovered`.
    pub claims: Value,
    /// One sentence for each change. With none, the run is intact.
    pub changes: Vec<String>,
}

impl RunFolder {
    /// Compares the folder with its seal. It is an error if one of `trusted` did not sign that.
    pub fn verify(&self, trusted: &[PublicKey]) -> Result<Verification, Fault> {
        let (Statement { subject, predicate, .. }, signer) = self.statement(trusted)?;
        let mut listing = Listing::of(self.path(), &predicate.uncovered)?;
        let mut changes = Vec::new();
        if predicate.audit.is_none() {
            changes.push(format!("{AUDIT} is incomplete: the run could not write every record"));
        }
        let removed =
            self.pruned(trusted).inspect(|_| drop(listing.entries.remove(PRUNED))).unwrap_or_default();
        let mut pruned = 0;
        for sealed in &subject {
            if removed.contains(&sealed.name) && !listing.entries.contains_key(&sealed.name) {
                pruned += 1;
                continue;
            }
            let is_log =
                sealed.name == AUDIT && listing.entries.get(AUDIT).is_some_and(|it| it.kind == Kind::File);
            let change = compare(sealed, &mut listing)?;
            let lines = match &predicate.audit {
                Some(log) if is_log => self.compare_log(log)?,
                _ => Vec::new(),
            };
            changes.extend(if lines.is_empty() { Vec::from_iter(change) } else { lines });
        }
        changes.extend(listing.entries.keys().map(|name| format!("{name} was added")));
        Ok(Verification {
            signer: signer.id(),
            files: subject.len() as u64,
            pruned,
            records: predicate.audit.map_or(0, |log| log.head.records),
            uncovered: predicate.uncovered,
            claims: predicate.claims,
            changes,
        })
    }

    fn statement<'k>(&self, trusted: &'k [PublicKey]) -> Result<(Statement, &'k PublicKey), Fault> {
        let bad = |why: &str| Fault::input(format_args!("{SEAL} {}", printable(why)));
        let damaged = |error: serde_json::Error| bad(&format!("is damaged: {:.200}", error.to_string()));
        let Some(bytes) = Tree::open_as_is(self.path())?.read(SEAL.as_ref(), MAX_SEAL_BYTES)? else {
            return Err(bad(match self.is_live() {
                true => "is missing: the run is still going on",
                false => "is missing: it was removed, or the run was killed before it was sealed",
            }));
        };
        let envelope: Envelope = serde_json::from_slice(&bytes).map_err(damaged)?;
        let (payload, signer) = envelope.open(trusted).map_err(|rejection| match rejection {
            Rejection::Edited => bad("was edited: its signature does not match"),
            Rejection::Malformed(why) => bad(&format!("is damaged: {why}")),
            Rejection::Stranger(id) => bad(&format!(
                "is not signed by a trusted key. It claims the key `{id}`; to trust its owner, get the output \
                 of their `examroom audit key` and pass it with --key"
            )),
        })?;
        let statement: Value = serde_json::from_slice(&payload).map_err(damaged)?;
        if statement["_type"] != STATEMENT_TYPE || statement["predicateType"] != PREDICATE_TYPE {
            return Err(bad("is not about a run, or was written by a later examroom; upgrade to read it"));
        }
        Ok((serde_json::from_value(statement).map_err(damaged)?, signer))
    }

    fn compare_log(&self, log: &SealedLog) -> Result<Vec<String>, Fault> {
        let marks = STANDARD.decode(&log.marks).map_err(Fault::input)?;
        let damages = compare_audit(&self.audit(), &marks, &log.head).map_err(Fault::host)?;
        Ok(damages.iter().map(|damage| format!("{AUDIT}: {damage}")).collect())
    }
}

/// Takes the file out of the listing. One of another size is not read, however large it is.
fn compare(sealed: &Subject, listing: &mut Listing) -> Result<Option<String>, Fault> {
    let Subject { name, digest, annotations: was } = sealed;
    let Some(entry) = listing.entries.remove(name) else { return Ok(Some(format!("{name} was removed"))) };
    let is = Shape::of(&entry);
    Ok(if is.kind != was.kind {
        Some(format!("{name} was replaced: its kind is `{}`, and was `{}`", is.kind, was.kind))
    } else if is.bytes < was.bytes {
        Some(format!("{name} was truncated or edited: it has {} of {} bytes", is.bytes, was.bytes))
    } else if is.bytes > was.bytes || listing.sha256(&entry)? != digest.sha256 {
        Some(format!("{name} was edited"))
    } else {
        None
    })
}
