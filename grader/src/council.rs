//! Models that give opinions to trusted code.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Fault;

/// The models that the operator has chosen to give opinions.
pub trait Council: Sync {
    /// Their ids.
    fn members(&self) -> &[String];

    /// One member's answer. A request is sent again while its failure may pass.
    fn put(&self, member: &str, question: &Question) -> Result<Answer, NoAnswer>;

    /// The text of the answer to a plain question, which is hostile.
    fn ask(&self, member: &str, system: &str, prompt: &str) -> Result<String, Fault> {
        let answer = self.put(member, &Question { system, prompt, ..Question::default() });
        answer.map(|answer| answer.text).map_err(|failure| failure.fault)
    }
}

/// One request to a member.
#[derive(Clone, Copy, Debug, Default)]
pub struct Question<'a> {
    /// Its instructions.
    pub system: &'a str,
    /// What it is asked.
    pub prompt: &'a str,
    /// A JSON Schema for the provider to hold the answer to. Some ignore it, and some reject it.
    pub schema: Option<&'a Value>,
    /// How to ask.
    pub manner: Manner,
}

/// What is unset is as the provider, or the native agent, has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Manner {
    /// The most tokens in the answer.
    pub max_output_tokens: Option<u64>,
    /// How much it may vary.
    pub temperature: Option<f64>,
    /// How often to send the request again.
    pub max_retries: Option<u32>,
}

/// What a member said.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// Its words, which are hostile.
    pub text: String,
    /// Whether it reached the limit on output.
    pub is_cut_off: bool,
    /// What it took.
    pub usage: Usage,
}

/// A question that got no answer.
#[derive(Clone, Debug)]
pub struct NoAnswer {
    /// What stood in the way.
    pub obstacle: Obstacle,
    /// The particulars.
    pub fault: Fault,
}

/// Why a question got no answer, as far as that decides what to try next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// It does not fit the model's context.
    TooLong,
    /// The provider refused it as it was put.
    Rejected,
    /// The provider failed on it.
    Failed,
    /// No other question would fare better, as with a wrong key.
    Lasting,
}

/// What answers took. A sum is `None` unless each of them reported its part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// How many there were.
    pub replies: u64,
    /// The tokens read.
    pub input_tokens: Option<u64>,
    /// The tokens written.
    pub output_tokens: Option<u64>,
    /// The price, in US dollars.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// The sum of both.
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        if self.replies == 0 || more.replies == 0 {
            return if self.replies == 0 { more } else { self };
        }
        let sum = |one: Option<u64>, other: Option<u64>| Some(one?.saturating_add(other?));
        Self {
            replies: self.replies.saturating_add(more.replies),
            input_tokens: sum(self.input_tokens, more.input_tokens),
            output_tokens: sum(self.output_tokens, more.output_tokens),
            cost_usd: self
                .cost_usd
                .zip(more.cost_usd)
                .map(|(one, other)| ((one + other) * 1e12).round() / 1e12),
        }
    }
}
