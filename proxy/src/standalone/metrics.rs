//! Counters in Prometheus's text format.
//!
//! A label is a client's name or one of the proxy's own words, never something that a client sent. So their
//! number is bounded.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use super::{Shared, UNKNOWN};
use crate::room::Room;
use crate::{Record, lock};

/// One client's counts. It outlives a change of that client's policy.
#[derive(Default)]
pub(super) struct Meter(Mutex<Counts>);

#[derive(Clone, Default)]
struct Counts {
    /// By kind, decision and reason.
    attempts: BTreeMap<(&'static str, &'static str, String), u64>,
    bytes_up: u64,
    bytes_down: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Reloads {
    succeeded: u64,
    failed: u64,
    is_stale: bool,
}

impl Meter {
    /// Counts each of the room's attempts from now on, before any is folded.
    pub(super) fn attach(self: Arc<Self>, room: &Room) {
        room.journal.observe(Box::new(move |record: &Record| {
            // It repeats a refusal that has a record of its own.
            if record.kind == crate::Kind::Limit {
                return;
            }
            let mut counts = lock(&self.0);
            let key = (record.kind.as_str(), record.decision.as_str(), record.reason.clone());
            *counts.attempts.entry(key).or_default() += record.count.unwrap_or(1);
            counts.bytes_up += record.bytes_up.unwrap_or(0);
            counts.bytes_down += record.bytes.unwrap_or(0);
        }));
    }
}

impl Reloads {
    pub(super) fn add(&mut self, succeeded: bool) {
        *(if succeeded { &mut self.succeeded } else { &mut self.failed }) += 1;
        self.is_stale = !succeeded;
    }
}

pub(super) fn render(shared: &Shared) -> String {
    let mut seats = Vec::from_iter(lock(&shared.seats).values().cloned());
    seats.sort_by(|a, b| a.name.cmp(&b.name));
    let meters =
        seats.iter().map(|seat| (seat.name.as_str(), &seat.meter)).chain([(UNKNOWN, &shared.strangers)]);
    let counts: Vec<_> = meters.map(|(name, meter)| (client(name), lock(&meter.0).clone())).collect();
    let Reloads { succeeded, failed, is_stale } = *lock(&shared.reloads);

    let attempts = counts.iter().flat_map(|(client, counts)| {
        counts.attempts.iter().map(move |((kind, decision, reason), count)| {
            (format!("{client},kind=\"{kind}\",decision=\"{decision}\",reason=\"{reason}\""), *count)
        })
    });
    let bytes = counts.iter().take(seats.len()).flat_map(|(client, counts)| {
        [("up", counts.bytes_up), ("down", counts.bytes_down)]
            .map(|(direction, bytes)| (format!("{client},direction=\"{direction}\""), bytes))
    });
    let open = seats.iter().map(|seat| {
        (client(&seat.name), (seat.room.max_connections - seat.slots.available_permits()) as u64)
    });
    let reloads =
        [("ok", succeeded), ("failed", failed)].map(|(word, count)| (format!("outcome=\"{word}\""), count));
    [
        family("attempts_total", "counter", "Requests and connections that have ended.", attempts),
        family("bytes_total", "counter", "Bytes of the bodies and tunnels that have ended.", bytes),
        family("connections", "gauge", "Connections that are open.", open),
        family("reloads_total", "counter", "Reloads of the configuration.", reloads),
        family("config_stale", "gauge", "1 if the last reload failed.", [(String::new(), is_stale.into())]),
    ]
    .concat()
}

fn client(name: &str) -> String {
    format!("client=\"{}\"", name.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

fn family(name: &str, kind: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) -> String {
    let mut text = format!("# HELP examroom_proxy_{name} {help}\n# TYPE examroom_proxy_{name} {kind}\n");
    for (labels, value) in samples {
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        let _ = writeln!(text, "examroom_proxy_{name}{labels} {value}");
    }
    text
}
