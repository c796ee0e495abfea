//! One room's way into the audit log: it folds floods into counts, and sums up the traffic.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use examroom_policies::Reason;
use tokio_util::sync::CancellationToken;

use crate::audit::clip;
use crate::refusal::{ALLOWED, Cause, Refusal};
use crate::secret::{Secrets, redact};
use crate::{AuditLog, Decision, Kind, Record, lock};

/// Identical attempts that are written one by one.
const REPEATS_IN_FULL: u64 = 16;
/// Different attempts whose repeats are followed at one time.
const MAX_REPEATED: usize = 1024;
/// Hosts, paths or calls that keep a count of their own, in each class, once its budget is spent.
const MAX_FOLDED: usize = 1024;
/// Bytes a second that return to a budget, so that a flood hides nothing that comes after it.
const REFILL: f64 = 1024.0;
const MIB: f64 = 1024.0 * 1024.0;
const MAX_REFUSED_PACKAGES: usize = 32;

/// What a room's traffic came to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Requests and connections that were allowed. Look-ups are not counted.
    pub allowed: u64,
    /// Requests, connections and datagrams that were refused.
    pub refused: u64,
    /// The first 32 packages that were denied, or missing from the store when offline.
    pub refused_packages: Vec<String>,
    /// The first failure to resolve a registry, connect to it or verify it.
    pub registry_unreachable: Option<String>,
    /// Replies of registries that were 5xx or 429, broke off, or never came.
    pub registry_server_errors: u64,
}

type Observer = Box<dyn Fn(&Record) + Send + Sync>;

pub(crate) struct Journal {
    audit: AuditLog,
    room: String,
    /// Cancelled when a record is lost, which ends all traffic.
    ended: CancellationToken,
    secrets: Arc<Secrets>,
    hasher: RandomState,
    state: Mutex<State>,
    observer: OnceLock<Observer>,
}

impl Journal {
    pub(crate) fn new(
        audit: AuditLog,
        room: String,
        ended: CancellationToken,
        secrets: Arc<Secrets>,
    ) -> Journal {
        let state = State {
            traffic: Traffic::default(),
            repeats: HashMap::new(),
            classes: [
                Class::new("allowed requests", 128.0 * MIB),
                Class::new("refused requests", 16.0 * MIB),
                Class::new("connections", 4.0 * MIB),
                Class::new("look-ups", 4.0 * MIB),
                Class::new("programs", 64.0 * MIB),
                Class::new("opens", 128.0 * MIB),
                Class::new("attempts on hidden paths", 4.0 * MIB),
                Class::new("refused system calls", 4.0 * MIB),
            ],
        };
        Journal {
            audit,
            room,
            ended,
            secrets,
            hasher: RandomState::new(),
            state: Mutex::new(state),
            observer: OnceLock::new(),
        }
    }

    /// Shows each later attempt to `observer`, whether or not it is folded. Only the first observer counts.
    pub(crate) fn observe(&self, observer: Observer) {
        let _ = self.observer.set(observer);
    }

    pub(crate) fn record(&self, kind: Kind) -> Record {
        Record::new(&self.room, kind, Decision::Allow, ALLOWED)
    }

    pub(crate) fn refuse(&self, mut record: Record, refusal: &Refusal) {
        refusal.mark(&mut record);
        self.write(record);
    }

    /// Logs or counts one attempt.
    pub(crate) fn write(&self, mut record: Record) {
        // First, since a secret that is cut short would not be found.
        redact::record(&mut record, &self.secrets);
        record.clip_fields();
        self.observer.get().inspect(|observer| observer(&record));
        let state = &mut *lock(&self.state);
        state.count(&record);
        // A record with a size is evidence of what the room received, and no two are the same.
        if record.bytes.is_some() {
            return self.spend(&mut state.classes, record);
        }
        let key = self.identity(&record);
        if state.repeats.len() >= MAX_REPEATED && !state.repeats.contains_key(&key) {
            self.flush_repeats(state);
        }
        if let Some(due) = state.repeats.entry(key).or_default().add(record, REPEATS_IN_FULL) {
            self.spend(&mut state.classes, due);
        }
    }

    /// Whether the log can take records. If it cannot, whoever lost one, the traffic ends.
    pub(crate) fn is_sound(&self) -> bool {
        if self.audit.is_broken() {
            self.ended.cancel();
        }
        !self.ended.is_cancelled()
    }

    pub(crate) fn registry_unreachable(&self, why: &str) {
        lock(&self.state).traffic.registry_unreachable.get_or_insert_with(|| why.to_owned());
    }

    pub(crate) fn registry_failed(&self) {
        lock(&self.state).traffic.registry_server_errors += 1;
    }

    /// Writes the counts that are still open.
    pub(crate) fn close(&self) -> Traffic {
        let state = &mut *lock(&self.state);
        self.flush_repeats(state);
        for class in &mut state.classes {
            for record in pending(&mut class.folded) {
                self.append(record);
            }
        }
        std::mem::take(&mut state.traffic)
    }

    fn flush_repeats(&self, state: &mut State) {
        for record in pending(&mut state.repeats) {
            self.spend(&mut state.classes, record);
        }
    }

    /// Writes the record if its class can afford it, and otherwise counts it under its host, path or call.
    fn spend(&self, classes: &mut Classes, record: Record) {
        let [allowed, refused, connections, lookups, programs, opens, hidden, calls] = classes;
        let class = match (record.kind, record.decision) {
            (Kind::Dns, _) => lookups,
            (Kind::Connect, _) if record.bytes.is_none() => connections,
            (Kind::Exec, _) => programs,
            (Kind::File, Decision::Allow) => opens,
            (Kind::File, Decision::Deny) => hidden,
            (Kind::Syscall, _) => calls,
            (_, Decision::Allow) => allowed,
            (_, Decision::Deny) => refused,
        };
        if class.has_budget() {
            class.left -= self.append(record) as f64;
            return;
        }
        if class.folded.is_empty() {
            let detail = format!("too many {} to log one by one; the excess is counted", class.name);
            self.append(
                Record::new(&self.room, Kind::Limit, Decision::Deny, "log_budget").with_detail(detail),
            );
        }
        let mut summary = Record {
            time: record.time,
            rule: record.rule,
            scheme: record.scheme,
            host: record.host,
            port: record.port,
            path: record.path.filter(|_| matches!(record.kind, Kind::Exec | Kind::File)),
            syscall: record.syscall,
            unseen: record.unseen,
            count: record.count.or(Some(1)),
            ..Record::new(&self.room, record.kind, record.decision, &record.reason)
        };
        if class.folded.len() >= MAX_FOLDED && !class.folded.contains_key(&self.identity(&summary)) {
            (summary.host, summary.port, summary.path, summary.syscall) = (None, None, None, None);
        }
        if let Some(due) = class.folded.entry(self.identity(&summary)).or_default().add(summary, 1) {
            self.append(due);
        }
    }

    /// A keyed hash: a room cannot make two different attempts look like one.
    fn identity(&self, r: &Record) -> u64 {
        let verdict = (r.kind, r.decision, &r.reason, &r.rule, r.status, &r.detail);
        let program = (r.process.as_ref().map(|process| &process.program), &r.argv, &r.syscall);
        self.hasher.hash_one((verdict, program, &r.scheme, &r.host, r.port, &r.method, &r.path, &r.query))
    }

    fn append(&self, record: Record) -> usize {
        // The log remembers the failure, and reports it from `finish`.
        self.audit.append_measured(record).unwrap_or_else(|_| {
            self.ended.cancel();
            0
        })
    }
}

struct State {
    traffic: Traffic,
    repeats: HashMap<u64, Fold>,
    classes: Classes,
}

type Classes = [Class; 8];

impl State {
    fn count(&mut self, record: &Record) {
        let traffic = &mut self.traffic;
        match (record.kind, record.decision) {
            (Kind::Dns | Kind::Exec | Kind::File | Kind::Syscall | Kind::Limit, _) => {}
            (_, Decision::Allow) => traffic.allowed += record.count.unwrap_or(1),
            (_, Decision::Deny) => traffic.refused += record.count.unwrap_or(1),
        }
        let withheld = [Reason::PackageDenied, Reason::OwnPackage, Reason::AfterAsOf, Reason::DateUnknown];
        if (withheld.iter().any(|it| it.as_str() == record.reason)
            || record.reason == Cause::OfflineMiss.as_str())
            && traffic.refused_packages.len() < MAX_REFUSED_PACKAGES
            && let Some(package) = package_label(record)
            && !traffic.refused_packages.contains(&package)
        {
            traffic.refused_packages.push(package);
        }
    }
}

/// `name:version`, or the name alone.
pub(crate) fn package_label(record: &Record) -> Option<String> {
    let mut label = record.package.clone()?;
    if let Some(version) = &record.package_version {
        label = format!("{label}:{version}");
    }
    clip(&mut label, 300);
    Some(label)
}

/// Records that share a budget. A flood in one class takes nothing from the others.
struct Class {
    name: &'static str,
    budget: f64,
    left: f64,
    refilled: Instant,
    folded: HashMap<u64, Fold>,
}

impl Class {
    fn new(name: &'static str, budget: f64) -> Class {
        Class { name, budget, left: budget, refilled: Instant::now(), folded: HashMap::new() }
    }

    fn has_budget(&mut self) -> bool {
        let waited = std::mem::replace(&mut self.refilled, Instant::now()).elapsed();
        self.left = self.budget.min(self.left + waited.as_secs_f64() * REFILL);
        self.left > 0.0
    }
}

/// Like attempts. Their count is written each time it doubles, so a kill loses half at most.
#[derive(Default)]
struct Fold {
    seen: u64,
    /// The first attempt not yet written, with the count of all such.
    pending: Option<Box<Record>>,
}

impl Fold {
    /// Takes a record, and gives one back when it is time to write.
    fn add(&mut self, record: Record, in_full: u64) -> Option<Record> {
        self.seen += 1;
        if self.seen <= in_full {
            return Some(record);
        }
        let count = record.count.unwrap_or(1) + self.pending.as_ref().and_then(|r| r.count).unwrap_or(0);
        self.pending.get_or_insert_with(|| Box::new(record)).count = Some(count);
        self.pending.take_if(|_| self.seen.is_power_of_two()).map(|record| *record)
    }
}

fn pending(folds: &mut HashMap<u64, Fold>) -> Vec<Record> {
    let mut records: Vec<Record> = folds.drain().filter_map(|(_, fold)| fold.pending.map(|r| *r)).collect();
    records.sort_by_key(|record| record.time);
    records
}
