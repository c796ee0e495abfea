//! Sums records up into groups, in bounded memory.

use std::collections::{BTreeMap, HashMap, HashSet};

use clap::ValueEnum;
use examroom_proxy::{Decision, Kind, Record};
use examroom_report::attempt;

/// Each of the six [`Shelf`]s has these limits, so a flood of one sort crowds out no other.
const MAX_GROUPS: usize = 2_000;
const MAX_ROWS: usize = 10_000;
/// Rows that a group may have even on a full shelf, so that a flood of one host hides no later host's URL.
const RESERVED_ROWS: usize = 3;
const MAX_NAME: usize = 300;
const OVERFLOW: &str = "(all others)";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum By {
    Host,
    Package,
    Process,
    Run,
}

/// The attempts with one decision on one host, say.
pub(super) struct Group {
    pub(super) name: String,
    pub(super) decision: Decision,
    pub(super) attempts: u64,
    pub(super) bytes: u64,
    pub(super) bytes_up: u64,
    pub(super) runs: u64,
    /// In order of first appearance. Their counts may fall short of `attempts`.
    pub(super) rows: Vec<(Row, u64)>,
    last_run: Option<usize>,
    places: HashMap<Row, usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Row {
    pub(super) outcome: String,
    pub(super) who: String,
    pub(super) what: String,
}

pub(super) struct Tally {
    by: By,
    lists_routine: bool,
    /// By sort, and refused before allowed.
    shelves: BTreeMap<(Sort, bool), Shelf>,
    /// Look-ups of hosts that no attempt has followed so far.
    lookups: HashMap<String, Lookup>,
    contacted: HashSet<String>,
    unlisted: BTreeMap<&'static str, u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    Network,
    Lookup,
    Local,
}

#[derive(Default)]
struct Shelf {
    groups: Vec<Group>,
    places: HashMap<String, usize>,
    rows: usize,
}

/// A record, reduced to what is shown.
struct Attempt {
    group: String,
    row: Row,
    decision: Decision,
    count: u64,
    bytes: u64,
    bytes_up: u64,
    run: usize,
}

struct Lookup {
    order: usize,
    attempt: Attempt,
}

/// Whether it is what every build does thousands of times.
pub(super) fn is_routine(record: &Record) -> bool {
    record.decision == Decision::Allow && matches!(record.kind, Kind::Dns | Kind::Exec | Kind::File)
}

impl Tally {
    pub(super) fn new(by: By, lists_routine: bool) -> Self {
        let (shelves, lookups, contacted, unlisted) = Default::default();
        Self { by, lists_routine, shelves, lookups, contacted, unlisted }
    }

    /// Runs must come one after the other.
    pub(super) fn add(&mut self, record: &Record, run: usize, run_name: &str) {
        let count = record.count.unwrap_or(1);
        if is_routine(record) && !self.lists_routine {
            let total = self.unlisted.entry(record.kind.as_str()).or_default();
            *total = total.saturating_add(count);
            return;
        }
        let attempt = Attempt {
            group: attempt::cut(self.group_of(record, run_name), MAX_NAME),
            row: Row {
                outcome: attempt::outcome(record),
                who: attempt::who(record),
                what: attempt::what(record),
            },
            decision: record.decision,
            count,
            bytes: record.bytes.unwrap_or(0),
            bytes_up: record.bytes_up.unwrap_or(0),
            run,
        };
        let host = record.host.as_deref().map(|host| attempt::cut(host, MAX_NAME));
        match (record.kind, host) {
            (Kind::Dns, Some(host)) if !self.lists_routine => self.look_up(host, attempt),
            (Kind::Dns, _) => self.shelve(Sort::Lookup, attempt),
            (Kind::Connect | Kind::Http | Kind::Model | Kind::Leak, host) => {
                if let Some(host) = host.filter(|_| self.contacted.len() < MAX_ROWS) {
                    self.lookups.remove(&host);
                    self.contacted.insert(host);
                }
                self.shelve(Sort::Network, attempt);
            }
            _ => self.shelve(Sort::Local, attempt),
        }
    }

    /// The groups, with the network's first, and how many routine records of each kind are in none.
    pub(super) fn finish(mut self) -> (Vec<Group>, BTreeMap<&'static str, u64>) {
        let mut lookups = Vec::from_iter(std::mem::take(&mut self.lookups).into_values());
        lookups.sort_by_key(|lookup| (lookup.attempt.run, lookup.order));
        lookups.into_iter().for_each(|lookup| self.shelve(Sort::Lookup, lookup.attempt));

        let (mut groups, mut places) = (Vec::<Group>::new(), HashMap::new());
        for group in self.shelves.into_values().flat_map(|shelf| shelf.groups) {
            let place = *places.entry((group.name.clone(), group.decision)).or_insert(groups.len());
            match groups.get_mut(place) {
                Some(first) => first.absorb(group),
                None => groups.push(group),
            }
        }
        groups.sort_by_key(|group| group.decision == Decision::Allow);
        (groups, self.unlisted)
    }

    fn group_of<'a>(&self, record: &'a Record, run_name: &'a str) -> &'a str {
        let place = record.host.as_deref().unwrap_or(match record.kind {
            Kind::Exec => "(programs)",
            Kind::File => "(files)",
            Kind::Syscall => "(system calls)",
            Kind::Limit => "(limits)",
            _ => "(no host)",
        });
        match self.by {
            By::Host => place,
            By::Package => record.package.as_deref().unwrap_or("(no package)"),
            By::Process => record.process.as_ref().map_or("(process not seen)", |it| &it.program),
            By::Run => run_name,
        }
    }

    /// A look-up is news only if no connection to its host tells more.
    fn look_up(&mut self, host: String, attempt: Attempt) {
        let (order, has_space) = (self.lookups.len() + self.contacted.len(), self.lookups.len() < MAX_GROUPS);
        match self.lookups.get_mut(&host) {
            Some(earlier) => earlier.attempt.count = earlier.attempt.count.saturating_add(attempt.count),
            None if self.contacted.contains(&host) => {}
            None if has_space => drop(self.lookups.insert(host, Lookup { order, attempt })),
            None => self.shelve(Sort::Lookup, attempt),
        }
    }

    fn shelve(&mut self, sort: Sort, mut attempt: Attempt) {
        let shelf = self.shelves.entry((sort, attempt.decision == Decision::Allow)).or_default();
        if shelf.groups.len() >= MAX_GROUPS && !shelf.places.contains_key(&attempt.group) {
            attempt.group = OVERFLOW.into();
        }
        let place = *shelf.places.entry(attempt.group.clone()).or_insert(shelf.groups.len());
        if place == shelf.groups.len() {
            shelf.groups.push(Group::new(attempt.group, attempt.decision));
        }
        let group = &mut shelf.groups[place];
        group.attempts = group.attempts.saturating_add(attempt.count);
        group.bytes = group.bytes.saturating_add(attempt.bytes);
        group.bytes_up = group.bytes_up.saturating_add(attempt.bytes_up);
        group.runs += u64::from(group.last_run.replace(attempt.run) != Some(attempt.run));
        if let Some(&known) = group.places.get(&attempt.row) {
            group.rows[known].1 = group.rows[known].1.saturating_add(attempt.count);
        } else if shelf.rows < MAX_ROWS || group.rows.len() < RESERVED_ROWS {
            shelf.rows += 1;
            group.places.insert(attempt.row.clone(), group.rows.len());
            group.rows.push((attempt.row, attempt.count));
        }
    }
}

impl Group {
    fn new(name: String, decision: Decision) -> Self {
        let (rows, places) = Default::default();
        Self { name, decision, attempts: 0, bytes: 0, bytes_up: 0, runs: 0, rows, last_run: None, places }
    }

    fn absorb(&mut self, other: Self) {
        self.attempts = self.attempts.saturating_add(other.attempts);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.bytes_up = self.bytes_up.saturating_add(other.bytes_up);
        self.runs = self.runs.max(other.runs);
        self.rows.extend(other.rows);
    }
}
