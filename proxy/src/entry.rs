//! The record of a request or a tunnel, which is written however that ends.

use std::sync::Arc;

use examroom_leaks::Watch;
use examroom_policies::Grant;

use crate::failure::{Fault, Halt};
use crate::gateway::Tap;
use crate::quota::Account;
use crate::refusal::{ALLOWED, Refusal};
use crate::room::Room;
use crate::{Kind, Record, leak};

/// Writes its record when dropped.
pub(crate) struct Entry {
    pub(crate) room: Arc<Room>,
    pub(crate) record: Record,
    /// Whether the origin's faults count against a registry.
    pub(crate) blames_registry: bool,
    /// Its call to a model, which is settled when the record is written.
    pub(crate) tap: Option<Arc<Tap>>,
    /// Reads what is passed on without a scan.
    pub(crate) watch: Option<Box<Watch>>,
    account: Option<Arc<Account>>,
    complete: bool,
    is_logged: bool,
}

impl Entry {
    pub(crate) fn new(room: Arc<Room>, record: Record) -> Entry {
        Entry {
            room,
            record,
            blames_registry: false,
            tap: None,
            watch: None,
            account: None,
            complete: false,
            is_logged: true,
        }
    }

    /// For what the proxy looks up on behalf of a request, which has the record.
    pub(crate) fn unlogged(room: Arc<Room>) -> Entry {
        let mut entry = Entry::new(room, Record::blank(Kind::Http));
        entry.is_logged = false;
        entry
    }

    /// Counts it against the grant's quotas, for as long as this entry lives.
    pub(crate) fn admit(&mut self, grant: &Grant, head: u64, body: u64) -> Result<Arc<Account>, Refusal> {
        self.record.rule = Some(grant.rule.to_owned());
        Ok(self.account.insert(Account::open(&self.room, &grant.quotas, head, body)?).clone())
    }

    pub(crate) fn complete(mut self) {
        self.complete = true;
    }

    /// Notes why it ended early. Once the status is sent, that is all that can be done.
    pub(crate) fn note(&mut self, halt: &Halt) {
        self.tap.iter().for_each(|tap| tap.note(halt));
        match halt {
            Halt::Refused(refusal) => refusal.mark(&mut self.record),
            Halt::Failed(failure) => {
                if matches!(failure.fault, Fault::Origin | Fault::Declined | Fault::Timeout) {
                    self.count_registry_error();
                }
                failure.fault.as_str().clone_into(&mut self.record.reason);
                self.record.detail = Some(failure.why.clone());
            }
        }
    }

    /// Notes something that the proxy could not see.
    pub(crate) fn unseen(&mut self, what: &str) {
        self.record.unseen.push(what.to_owned());
    }

    /// Counts a request once at most.
    pub(crate) fn count_registry_error(&mut self) {
        if std::mem::take(&mut self.blames_registry) {
            self.room.journal.registry_failed();
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if !self.is_logged {
            return;
        }
        if let Some(account) = self.account.take() {
            account.close();
            self.record.bytes_up = Some(account.sent()).filter(|bytes| *bytes > 0);
            // To the rest of the proxy, an upload that was cut looks like the origin's failure.
            if let Some(halt) = account.halt() {
                self.note(halt);
            }
        }
        if let Some(part) = self.watch.as_ref().and_then(|watch| watch.found()) {
            self.room.journal.write(leak::delivered(&self.record, part));
        }
        if !self.complete && self.record.reason == ALLOWED {
            self.note(&Halt::cut_off(&self.room));
        }
        if let Some(tap) = self.tap.take() {
            tap.close(&mut self.record);
        }
        self.room.journal.write(std::mem::replace(&mut self.record, Record::blank(Kind::Unknown)));
    }
}
