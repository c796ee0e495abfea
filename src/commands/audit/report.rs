//! Groups and runs, laid out for a person.

use std::collections::BTreeMap;
use std::path::Path;

use examroom_policies::printable;
use examroom_proxy::{Decision, Kind, Record};
use examroom_report::attempt;
use examroom_runner::RunFolder;
use indicatif::HumanBytes;
use serde_json::json;

use super::tally::Group;
use crate::terminal::{count, table};

/// Groups in a section, and rows in a refused and in an allowed group, unless `--all` is given.
const GROUPS: usize = 100;
const REFUSED_ROWS: usize = 20;
const ALLOWED_ROWS: usize = 5;
/// A longer cell pushes only its own row out of line.
const MAX_PADDING: usize = 36;
const HOSTS_IN_BRIEF: usize = 3;

/// One run's line in the overview of many.
pub(super) struct Brief<'a> {
    name: &'a str,
    refused: u64,
    allowed: u64,
    /// The first that were refused, and one more to show that there are others.
    hosts: Vec<String>,
}

/// The groups with this decision: a heading for each, and its rows under it.
pub(super) fn section(groups: &[Group], decision: Decision, all: bool) -> String {
    let (max_groups, max_rows) = match (all, decision) {
        (true, _) => (usize::MAX, usize::MAX),
        (false, Decision::Deny) => (GROUPS, REFUSED_ROWS),
        (false, Decision::Allow) => (GROUPS, ALLOWED_ROWS),
    };
    let groups: Vec<_> = groups.iter().filter(|group| group.decision == decision).collect();
    let (shown, rest) = groups.split_at(groups.len().min(max_groups));
    let rows = || shown.iter().flat_map(|group| group.rows.iter().take(max_rows));
    let width = |cells: &mut dyn Iterator<Item = usize>| cells.max().unwrap_or(0).min(MAX_PADDING);
    let times = width(&mut rows().map(|(_, times)| times.to_string().len()));
    let outcome = width(&mut rows().map(|(row, _)| row.outcome.chars().count()));
    let who = width(&mut rows().map(|(row, _)| row.who.chars().count()));

    let mut lines = Vec::new();
    for group in shown {
        let heading = [
            Some(count(group.attempts, "attempt")),
            (group.bytes > 0).then(|| HumanBytes(group.bytes).to_string()),
            (group.bytes_up > 0).then(|| format!("{} sent", HumanBytes(group.bytes_up))),
            (group.runs > 1).then(|| format!("in {} runs", group.runs)),
        ];
        lines.push(format!("  {}: {}", group.name, Vec::from_iter(heading.into_iter().flatten()).join(", ")));
        let mut left = group.attempts;
        for (row, number) in group.rows.iter().take(max_rows) {
            let who = if who > 0 { format!("{:who$}  ", row.who) } else { String::new() };
            lines.push(format!("    {number:>times$}x  {:outcome$}  {who}{}", row.outcome, row.what));
            left = left.saturating_sub(*number);
        }
        lines.extend((left > 0).then(|| format!("    and {left} more; {}", advice(all))));
    }
    if !rest.is_empty() {
        let attempts = rest.iter().fold(0u64, |sum, group| sum.saturating_add(group.attempts));
        lines.push(format!("  and {} in other groups; {}", count(attempts, "attempt"), advice(all)));
    }
    lines.iter().map(|line| printable(line.trim_end())).collect::<Vec<_>>().join("\n")
}

pub(super) fn unlisted(kinds: &BTreeMap<&str, u64>) -> Option<String> {
    let nouns = [("exec", "started program"), ("file", "opened file"), ("dns", "allowed look-up")];
    let parts = nouns
        .iter()
        .filter_map(|(kind, noun)| Some(format!("{} (--kind {kind})", count(*kinds.get(kind)?, noun))));
    let parts: Vec<_> = parts.collect();
    (!parts.is_empty()).then(|| format!("Not listed: {}.", parts.join(", ")))
}

pub(super) fn json(group: &Group) -> String {
    let Group { name, decision, attempts, bytes, bytes_up, runs, rows, .. } = group;
    let rows = rows.iter().map(
        |(row, count)| json!({ "count": count, "outcome": row.outcome, "who": row.who, "what": row.what }),
    );
    json!({
        "version": 1, "group": name, "decision": decision, "attempts": attempts, "bytes": bytes,
        "bytes_up": bytes_up, "runs": runs, "rows": Vec::from_iter(rows),
    })
    .to_string()
}

/// Each run's path from the deepest folder that holds them all.
pub(super) fn names(runs: &[RunFolder]) -> Vec<String> {
    let holds_all = |folder: &&Path| runs.iter().all(|run| run.path().starts_with(folder));
    let common = runs.first().and_then(|run| run.path().ancestors().skip(1).find(holds_all));
    let name = |run: &RunFolder| {
        let below = common.and_then(|common| run.path().strip_prefix(common).ok());
        below.unwrap_or(run.path()).to_string_lossy().into_owned()
    };
    runs.iter().map(name).collect()
}

/// A line for each run, those with refusals first.
pub(super) fn overview(runs: &[RunFolder], briefs: Vec<Brief>) -> String {
    let mut lines: Vec<_> = runs.iter().zip(briefs).collect();
    lines.sort_by_key(|(_, brief)| !brief.has_refusals());
    let troubled = lines.iter().filter(|(_, brief)| brief.has_refusals()).count();
    let rows = lines.into_iter().map(|(run, Brief { name, refused, allowed, mut hosts })| {
        let [status, ..] = run.result().map(|result| result.outcome.words()).unwrap_or_default();
        let status = if status.is_empty() { "no result".into() } else { status };
        hosts.iter_mut().skip(HOSTS_IN_BRIEF).for_each(|host| *host = "...".into());
        [name.into(), status, refused.to_string(), allowed.to_string(), hosts.join(", ")]
    });
    let table = table(["RUN", "STATUS", "REFUSED", "ALLOWED", "REFUSED HOSTS"], rows);
    format!("{} runs, {troubled} with refusals:\n{table}", runs.len())
}

impl<'a> Brief<'a> {
    pub(super) fn new(name: &'a str) -> Self {
        Self { name, refused: 0, allowed: 0, hosts: Vec::new() }
    }

    fn has_refusals(&self) -> bool {
        self.refused > 0 || !self.hosts.is_empty()
    }

    /// Look-ups and system calls are not counted.
    pub(super) fn add(&mut self, record: &Record) {
        let is_refused = record.decision == Decision::Deny;
        if !matches!(record.kind, Kind::Dns | Kind::Syscall) && !super::tally::is_routine(record) {
            let total = if is_refused { &mut self.refused } else { &mut self.allowed };
            *total = total.saturating_add(record.count.unwrap_or(1));
        }
        if let Some(host) =
            record.host.as_deref().filter(|_| is_refused && self.hosts.len() <= HOSTS_IN_BRIEF)
        {
            let host = attempt::cut(host, 60);
            self.hosts.extend(Some(host).filter(|host| !self.hosts.contains(host)));
        }
    }
}

fn advice(all: bool) -> &'static str {
    if all { "narrow it with a filter, or see --json" } else { "see --all" }
}
