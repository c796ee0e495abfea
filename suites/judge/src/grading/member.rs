//! One model of the council, and what has been learnt of its endpoint.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use examroom_suite::{Council, FaultKind, Hearing, Inquiry, NoAnswer, Obstacle, Question};

use super::prompt::Prompt;
use super::{Method, lenient};
use crate::card::{Cause, Mishap, Opinion};

const TRIES: usize = 3;
const MAX_KEPT_BYTES: usize = 64 << 10;

pub(super) struct Member<'a> {
    council: &'a dyn Council,
    pub(super) name: &'a str,
    method: &'a Method,
    takes_schemas: AtomicBool,
    /// A failure that any other request would meet too.
    outage: OnceLock<String>,
}

impl<'a> Member<'a> {
    pub(super) fn new(council: &'a dyn Council, name: &'a str, method: &'a Method) -> Self {
        Self { council, name, method, takes_schemas: method.is_structured.into(), outage: OnceLock::new() }
    }

    /// Fills in an opinion that has no card. What its earlier tries took stays in its account.
    pub(super) fn opine(&self, prompt: &Prompt, mut opinion: Opinion) -> Opinion {
        if let Some(why) = self.outage.get() {
            let mishap = Mishap::new(Cause::Provider, format!("not asked, after: {why}"));
            return Opinion { mishap: Some(mishap), ..opinion };
        }
        let [schema, later] = prompt.schemas(self.method.manner.max_output_tokens);
        opinion.replies.clear();
        for (text, diff_only) in [(&prompt.whole, false)].into_iter().chain(prompt.short.iter().zip([true])) {
            let schema = self.takes_schemas.load(Ordering::Relaxed).then_some(&schema);
            let question =
                Question { system: &prompt.system, prompt: text, schema, manner: self.method.manner };
            let inquiry = Inquiry {
                council: self.council,
                member: self.name,
                question,
                later_schema: Some(&later),
                tries: TRIES,
            };
            let Hearing { outcome, replies, refuses_schemas, usage } = inquiry.hear(|answer| {
                lenient::read(&prompt.without_echo(&answer.text), answer.is_cut_off, prompt.has_rationale)
            });
            self.takes_schemas.fetch_and(!refuses_schemas, Ordering::Relaxed);
            opinion
                .replies
                .extend(replies.iter().map(|it| it[..it.floor_char_boundary(MAX_KEPT_BYTES)].to_owned()));
            opinion.usage = opinion.usage.plus(usage);
            (opinion.structured, opinion.diff_only) = (schema.is_some() && !refuses_schemas, diff_only);
            let mishap = match outcome {
                Ok(Ok(card)) => return Opinion { card: Some(card), mishap: None, ..opinion },
                Ok(Err(why)) => Mishap::new(Cause::UnreadableCard, format!("{why}, after {TRIES} tries")),
                Err(failure) => self.blame(failure),
            };
            let is_too_large = mishap.error == Cause::TooLarge;
            opinion.mishap = Some(mishap);
            if !is_too_large {
                break;
            }
        }
        opinion
    }

    fn blame(&self, NoAnswer { obstacle, fault }: NoAnswer) -> Mishap {
        let cause = match obstacle {
            _ if fault.kind == FaultKind::Interrupted => Cause::Pending,
            Obstacle::TooLong => Cause::TooLarge,
            Obstacle::Rejected | Obstacle::Failed => Cause::Provider,
            Obstacle::Lasting => {
                self.outage.get_or_init(|| fault.message.clone());
                Cause::Provider
            }
        };
        Mishap::new(cause, fault.message)
    }
}
