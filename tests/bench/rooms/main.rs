//! Measures rooms beside their peers: `tests/run bench_rooms`. See docs/performance.md.
//!
//! Arguments choose among `start`, `builds`, `store`, `calls`, `tree`, `crowd` and `gateway`; with none, all run.

// A benchmark that cannot be set up should stop with the cause.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod builds;
mod calls;
mod crowd;
mod desk;
mod gateway;
mod start;
mod tree;

use desk::Desk;

type Part = (&'static str, fn(&Desk));

const PARTS: [Part; 7] = [
    ("start", start::measure),
    ("builds", builds::measure),
    ("store", builds::measure_store),
    ("calls", calls::measure),
    ("tree", tree::measure),
    ("crowd", crowd::measure),
    ("gateway", gateway::measure),
];

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let [first, kilobytes] = &chosen[..]
        && first == gateway::CLIENT
    {
        return gateway::ask(kilobytes.parse().unwrap());
    }
    if let Some(unknown) = chosen.iter().find(|word| PARTS.iter().all(|(name, _)| name != word)) {
        panic!("there is no part `{unknown}`; choose from {:?}", PARTS.map(|(name, _)| name));
    }
    for (name, measure) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            measure(&Desk::new());
        }
    }
}
