//! A full context, replaced by the model's own notes on it.
//!
//! The notes are asked for in a new, shorter request, since the conversation itself may no longer fit.

use examroom_suite::Fault;

use crate::agent::Agent;
use crate::copies::ends;
use crate::report::Halt;
use crate::request::Conversation;
use crate::{FullContext, Stop, prompt};

/// At about four bytes a token, the record then takes half of the context.
const BYTES_PER_TOKEN: u64 = 2;
const TRIES: u32 = 3;
/// Below this, it is better to lose old entries than to cut every one.
const LEAST_ENTRY_BYTES: usize = 400;

impl Agent<'_, '_> {
    /// Returns the first message of the conversation that goes on from `full`.
    pub(crate) fn compact(&mut self, task: &str, full: &Conversation) -> Result<String, Halt> {
        if self.report.turns == 0 {
            let size = full.tokens();
            return Err(Fault::input(format_args!(
                "the task alone is about {size} tokens; raise --max-context-tokens"
            ))
            .into());
        }
        // With no work in it, nothing would be gained.
        if self.settings.full_context == FullContext::Stop || full.record().len() < 2 {
            return Err(Stop::ContextFull.into());
        }
        let fitted = full.known_tokens().min(self.settings.max_context_tokens.unwrap_or(u64::MAX));
        for attempt in 0..TRIES {
            let bytes =
                usize::try_from(fitted.saturating_mul(BYTES_PER_TOKEN) >> attempt).unwrap_or(usize::MAX);
            let record = abridge(full.record(), bytes);
            let request = Conversation::new(self.settings, prompt::SUM_UP, &[], &self.cache_key, record);
            let Some(reply) = self.ask(&|| request.body())? else { continue };
            if !reply.text.trim().is_empty() {
                self.report.compactions += 1;
                self.host
                    .print(&format!("[the context was full, and is now these notes]\n{}\n", reply.text))?;
                return Ok(prompt::resumed(task, &reply.text));
            }
        }
        Err(Stop::ContextFull.into())
    }
}

/// Cuts the longest entries until all fit in about `bytes`. The first, with the task, and the latest are kept.
fn abridge(entries: &[String], bytes: usize) -> String {
    let Some((first, rest)) = entries.split_first() else { return String::new() };
    let first = ends(first, bytes / 2, "");
    let space = bytes.saturating_sub(first.len());
    let kept = &rest[rest.len().saturating_sub((space / LEAST_ENTRY_BYTES).max(2))..];
    let mut limit = space;
    while kept.iter().map(|entry| entry.len().min(limit)).sum::<usize>() > space {
        limit = limit * 7 / 8;
    }
    let lost = rest.len() - kept.len();
    let gap = (lost > 0).then(|| format!("[{lost} steps are left out]"));
    let kept = kept.iter().map(|entry| ends(entry, limit, ""));
    Vec::from_iter([first].into_iter().chain(gap).chain(kept)).join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_entries_are_cut_before_short_ones() {
        let entries = ["task".into(), "é".repeat(50_000), "short".into(), "z".repeat(9000)];
        let record = abridge(&entries, 4000);
        assert!(record.starts_with("task\n\né") && record.contains("\n\nshort\n\nz"), "{record}");
        assert!((3000..4100).contains(&record.len()), "{}", record.len());
    }

    #[test]
    fn of_too_many_entries_the_latest_are_kept() {
        let entries = Vec::from_iter((0..1000).map(|step| format!("step {step}")));
        assert_eq!(abridge(&entries, 900), "step 0\n\n[997 steps are left out]\n\nstep 998\n\nstep 999");
        assert!(abridge(&entries, 0).len() < 200);
    }
}
