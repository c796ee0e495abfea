//! What the operator chooses.

use std::fmt;
use std::str::FromStr;

use examroom_policies::{Protocol, RegistryUrl};
use examroom_suite::Fault;

use crate::request;

/// The least thinking that Anthropic's models take as a budget.
const LEAST_THINKING: u64 = 1024;

/// The model, and the limits on its use.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How to talk to it.
    pub protocol: Protocol,
    /// Where it is. Some providers spell a field in a way of their own.
    pub url: RegistryUrl,
    /// Its id.
    pub model: String,
    /// How hard it should think, if not as it does by default.
    pub effort: Option<Effort>,
    /// The most replies, those to sub-agents included.
    pub max_turns: u64,
    /// The most tokens in one reply.
    pub max_output_tokens: Option<u64>,
    /// The most tokens in one request.
    pub max_context_tokens: Option<u64>,
    /// What to do at that limit, or the model's own.
    pub full_context: FullContext,
    /// How often a request is sent again after a failure that may pass.
    pub max_retries: u32,
    /// The most bytes of one tool's output that the model is shown.
    pub max_tool_output: usize,
}

/// How hard a model should think.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effort {
    /// One of the providers' words.
    Level(&'static str),
    /// A budget of thinking tokens.
    Tokens(u64),
}

/// What happens when the context is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FullContext {
    /// The model sums up its work, and goes on from that.
    #[default]
    Compact,
    /// The work ends, and is graded.
    Stop,
}

impl Settings {
    /// This model, with the usual limits.
    pub fn new(protocol: Protocol, url: RegistryUrl, model: String) -> Self {
        Self {
            protocol,
            url,
            model,
            effort: None,
            max_turns: 200,
            max_output_tokens: None,
            max_context_tokens: None,
            full_context: FullContext::default(),
            max_retries: 6,
            max_tool_output: 16 << 10,
        }
    }

    /// Refuses what no request could carry.
    pub fn check(&self) -> Result<(), Fault> {
        let Some(Effort::Tokens(budget)) = self.effort else { return Ok(()) };
        if !request::takes_thinking_budget(self) {
            return Err(Fault::input(
                "this model takes no number as --reasoning-effort; give low, medium or high",
            ));
        }
        if budget < LEAST_THINKING || self.max_output_tokens.is_some_and(|most| budget >= most) {
            return Err(Fault::input(format_args!(
                "--reasoning-effort must be at least {LEAST_THINKING} tokens, and less than --max-output-tokens"
            )));
        }
        Ok(())
    }
}

impl FromStr for Effort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LEVELS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
        let level = LEVELS.into_iter().find(|level| *level == text).map(Self::Level);
        let tokens = || text.parse::<u32>().ok().map(|tokens| Self::Tokens(tokens.into()));
        level.or_else(tokens).ok_or_else(|| format!("expected {}, or a number of tokens", LEVELS.join(", ")))
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Level(level) => level.fmt(f),
            Self::Tokens(tokens) => tokens.fmt(f),
        }
    }
}

impl FromStr for FullContext {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Compact, Self::Stop]
            .into_iter()
            .find(|it| it.to_string() == text)
            .ok_or("expected compact or stop")
    }
}

impl fmt::Display for FullContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Compact => "compact",
            Self::Stop => "stop",
        })
    }
}
