//! The flags that choose the judges, and how they are asked.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use examroom_suite::clap::builder::NonEmptyStringValueParser;
use examroom_suite::clap::{self, Args};
use examroom_suite::{Council, Fault, Host, Manner, ModelChoice};

use super::Method;
use crate::kai::config::{Canned, Config};

const MAX_SAMPLES: i64 = 25;

/// Who judges, and how.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "The judge", about = None, long_about = None)]
pub struct JudgeFlags {
    /// Kai's config.toml, whose [models] section names the judge
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["model_provider", "model_base_url"])]
    pub config: Option<PathBuf>,
    /// Several models of one provider, of whose marks the card has the median
    #[arg(long, value_name = "ID,ID", value_delimiter = ',', conflicts_with = "model_id")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    judge_council: Vec<String>,
    /// How often each model grades each fix [default: 1]
    #[arg(short = 'k', long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=MAX_SAMPLES))]
    pub samples: Option<u8>,
    /// Requests at a time [default: 4]
    #[arg(short = 'n', long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// From 0 to 2 [default: the config's, or the provider's]
    #[arg(long, value_name = "T", value_parser = temperature)]
    temperature: Option<f64>,
    /// The most tokens in one reply [default: the config's, or the provider's]
    #[arg(long, value_name = "N")]
    max_output_tokens: Option<NonZeroU64>,
    /// How often to send a request again after a failure that may pass [default: by the config, or 6]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
    /// Send no schema for the reply
    #[arg(long)]
    no_structured_output: bool,
    /// The model flags.
    #[command(flatten)]
    pub model: ModelChoice,
}

impl JudgeFlags {
    /// Refuses a missing key or an excluded model, with no call. A flag wins over the config.
    pub(crate) fn convene<'a>(&self, host: &'a dyn Host) -> Result<(Box<dyn Council + 'a>, Method), Fault> {
        let Config { choice, manner, responses } =
            self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let usual = Method::default();
        let method = Method {
            samples: self.samples.map_or(usual.samples, |samples| samples.max(1).into()),
            concurrency: self.concurrency.unwrap_or(usual.concurrency),
            is_structured: !self.no_structured_output,
            manner: Manner {
                max_output_tokens: self.max_output_tokens.map(NonZeroU64::get).or(manner.max_output_tokens),
                temperature: self.temperature.or(manner.temperature),
                max_retries: self.max_retries.or(manner.max_retries),
            },
        };
        if !responses.is_empty() {
            host.note("the config names no model but canned responses, so these cards are no one's opinion");
            let method = Method { concurrency: NonZeroUsize::MIN, is_structured: false, ..method };
            return Ok((Box::new(Canned::new(responses)), method));
        }
        let (own, council) = (self.model.clone(), &self.judge_council);
        if let Some((_, id)) = council.iter().enumerate().find(|(at, id)| council[..*at].contains(id)) {
            return Err(Fault::input(format_args!(
                "--judge-council names `{id}` twice; for that, pass --samples"
            )));
        }
        let choice = ModelChoice {
            model_provider: own.model_provider.or(choice.model_provider),
            model_base_url: own.model_base_url.or(choice.model_base_url),
            model_id: own.model_id.or(choice.model_id.filter(|_| council.is_empty())),
            key: choice.key.filter(|_| own.model_key_env.is_none()),
            model_key_env: own.model_key_env.or(choice.model_key_env),
            prices: own.prices,
            more_models: council.clone(),
        };
        let council = host.council(&choice).map_err(|fault| match &self.config {
            Some(config) => Fault::new(fault.kind, format_args!("{}: {fault}", config.display())),
            None => Fault::new(
                fault.kind,
                fault.message.replace("pass --model-provider", "pass --config, --model-provider"),
            ),
        });
        Ok((council?, method))
    }
}

fn temperature(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=2.0).contains(value)).ok_or("expected a number from 0 to 2")
}
