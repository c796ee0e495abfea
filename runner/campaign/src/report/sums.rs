//! What cells took.

use serde::Serialize;

use crate::history::{Glance, Span, Usage};

/// A total, with its denominator.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sum {
    /// The total.
    pub total: f64,
    /// The cells in which it was measured.
    pub cells: usize,
}

pub(super) struct Figures {
    pub(super) values: [(&'static str, Option<f64>); 11],
    pub(super) integrity: Option<&'static str>,
    /// When it was at work, and when it was being graded.
    pub(super) spans: [Option<Span>; 2],
}

impl Sum {
    pub(super) fn add(&mut self, value: f64) {
        (self.total, self.cells) = (self.total + value, self.cells + 1);
    }
}

impl Figures {
    pub(super) fn of(work: &Glance, graded: &Glance) -> Self {
        let count =
            |of: fn(&Usage) -> Option<u64>| work.usage.as_ref().and_then(of).map(|count| count as f64);
        let values = [
            ("input_tokens", count(|usage| usage.input_tokens)),
            ("cached_tokens", count(|usage| usage.cached_tokens)),
            ("output_tokens", count(|usage| usage.output_tokens)),
            ("requests", count(|usage| Some(usage.requests))),
            ("tool_calls", count(|usage| Some(usage.tool_calls))),
            ("cost_usd", work.usage.as_ref().and_then(Usage::cost)),
            ("least_cost_usd", work.usage.as_ref().and_then(Usage::least_cost)),
            ("queue_seconds", work.times.queue),
            ("setup_seconds", work.times.setup),
            ("generation_seconds", work.times.generation),
            ("grading_seconds", graded.times.grading),
        ];
        let working = work.agent_execution.map(|span| Span { started_at: work.started_at, ..span });
        let integrity = work.integrity.as_ref().map(|integrity| integrity.finding.as_str());
        Self { values, integrity, spans: [working, graded.verifier] }
    }
}

/// The time that at least one of them covers.
pub(super) fn busy_hours(mut spans: Vec<Span>) -> f64 {
    spans.sort_by_key(|span| span.started_at);
    let (mut seconds, mut until) = (0.0, jiff::Timestamp::MIN);
    for Span { started_at, finished_at } in spans {
        seconds += finished_at.duration_since(started_at.max(until)).as_secs_f64().max(0.0);
        until = until.max(finished_at);
    }
    seconds / 3600.0
}
