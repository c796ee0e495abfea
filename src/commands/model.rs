//! The flags that choose a model and limit its use.

use std::num::NonZeroU64;
use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use examroom_grader::Fault;
use examroom_models::Budget;
use examroom_native::{Effort, FullContext, Settings};
use examroom_policies::Protocol;
use examroom_runner::{Agent, Harness, Model, ModelWish, Native};

/// The limit of a suite's own agents, under which their published results were had.
const PERSONA_TURNS: u64 = 80;

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Model options", about = None, long_about = None)]
pub(crate) struct ModelFlags {
    /// openai, anthropic, bedrock, fireworks, openrouter, vllm, ollama, llama.cpp, or a protocol: openai-chat,
    /// openai-responses, anthropic-messages, bedrock-converse [default: the policy's model rule]
    #[arg(long, value_name = "NAME")]
    model_provider: Option<String>,
    /// The model, as its provider names it
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    model_id: Option<String>,
    /// Where the provider is, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "URL")]
    model_base_url: Option<String>,
    /// The variable that holds the key [default: the provider's usual one]
    #[arg(long, value_name = "NAME")]
    model_key_env: Option<String>,
    /// none, minimal, low, medium, high, xhigh or max; for Anthropic's models also a number of tokens
    #[arg(long, value_name = "LEVEL")]
    pub(crate) reasoning_effort: Option<Effort>,
    /// The most replies of the model in one trial [default for the native agent: 200, and for a suite's: 80]
    #[arg(long, visible_alias = "max-messages", value_name = "N")]
    pub(crate) max_turns: Option<NonZeroU64>,
    /// The agent's time, in place of the task's own limit
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    wall_clock_seconds: Option<u32>,
    /// The most that one trial may cost, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost_usd: Option<f64>,
    /// The most input and output tokens that one trial may use
    #[arg(long, value_name = "N")]
    max_total_tokens: Option<NonZeroU64>,
    /// The most requests to the model in one trial, answered or not
    #[arg(long, value_name = "N")]
    max_requests: Option<NonZeroU64>,
    /// A file of prices, or `provider` for those in the provider's list of models
    #[arg(long, value_name = "FILE")]
    prices: Option<String>,
}

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Options of the native agent", about = None, long_about = None)]
pub(crate) struct NativeFlags {
    /// The most tokens in one reply [default: the provider's, or 32000 where that is missing or small]
    #[arg(long, value_name = "N")]
    max_output_tokens: Option<NonZeroU64>,
    /// The most tokens in one request [default: as many as the model takes]
    #[arg(long, value_name = "N")]
    max_context_tokens: Option<NonZeroU64>,
    /// `compact` goes on from the model's notes, and `stop` grades the work [default: compact]
    #[arg(long, value_name = "ACTION")]
    on_full_context: Option<FullContext>,
    /// The most of one tool's output that the model is shown [default: 16384]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(100..))]
    max_tool_output_bytes: Option<u32>,
    /// How often to send a request again after a failure that may pass [default: 6]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
}

impl ModelFlags {
    pub(crate) fn wish(&self) -> ModelWish {
        let [tokens, requests] =
            [self.max_total_tokens, self.max_requests].map(|most| most.map(NonZeroU64::get));
        ModelWish {
            provider: self.model_provider.clone(),
            id: self.model_id.clone(),
            base_url: self.model_base_url.clone(),
            key_env: self.model_key_env.clone(),
            budget: Budget { cost_usd: self.max_cost_usd, tokens, requests },
            prices: self.prices.clone(),
        }
    }

    /// Gives a command's room the model and its budgets.
    pub(crate) fn lend_to_command(&self, harness: &mut Harness) -> Result<(), Fault> {
        if self.reasoning_effort.is_some() || self.max_turns.is_some() || self.time().is_some() {
            return Err(Fault::input(
                "a command takes no --reasoning-effort, --max-turns or --wall-clock-seconds; use --max-requests, or \
                 the policy's `limits.time`",
            ));
        }
        harness.choose_model(&self.wish(), &Protocol::ALL, None).map(drop)
    }

    pub(crate) fn time(&self) -> Option<Duration> {
        self.wall_clock_seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }
}

impl NativeFlags {
    /// `persona` is the name of a suite's own agent.
    pub(crate) fn agent(
        &self,
        model: &ModelFlags,
        persona: Option<&str>,
        harness: &mut Harness,
    ) -> Result<Agent, Fault> {
        let Model { rule, id } = harness.choose_model(&model.wish(), &Protocol::ALL, None)?;
        let id = id.ok_or_else(|| Fault::input("the native agent needs a model; pass --model-id"))?;
        let usual = Settings::new(rule.protocol, rule.url.clone(), id);
        let settings = Settings {
            effort: model.reasoning_effort.clone(),
            max_turns: model
                .max_turns
                .map_or(persona.map_or(usual.max_turns, |_| PERSONA_TURNS), NonZeroU64::get),
            max_output_tokens: self.max_output_tokens.map(NonZeroU64::get),
            max_context_tokens: self.max_context_tokens.map(NonZeroU64::get),
            full_context: self.on_full_context.unwrap_or_default(),
            max_retries: self.max_retries.unwrap_or(usual.max_retries),
            max_tool_output: self.max_tool_output_bytes.map_or(usual.max_tool_output, |bytes| bytes as usize),
            ..usual
        };
        Ok(Agent::Native(Box::new(Native::new(harness, rule, settings, model.time())?.playing(persona))))
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|amount: &f64| amount.is_finite() && *amount > 0.0);
    amount.ok_or("expected an amount above zero, such as 2.50")
}
