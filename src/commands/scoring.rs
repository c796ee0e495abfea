//! The flags that say what grading measures beside the reward.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use examroom_grader::Fault;
use examroom_runner::{Harness, ModelWish};

#[derive(Args, Debug)]
#[command(next_help_heading = "Scores beside the reward", about = None, long_about = None)]
#[command(group = clap::ArgGroup::new("judged").multiple(true).conflicts_with("reward_only"))]
pub(crate) struct ScoringFlags {
    /// Measure only what decides the reward, which saves a suite's further builds
    #[arg(long)]
    reward_only: bool,
    /// Have the agent's model, or else the policy's, mark the task's rubric
    #[arg(long, group = "judged")]
    judge: bool,
    /// Have that model, or the council, give each changed file a card of marks
    #[arg(long, group = "judged")]
    judge_fixes: bool,
    /// Have these models mark the rubric, and go by their majority
    #[arg(long, value_name = "ID", num_args = 1.., value_delimiter = ',', group = "judged")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    judge_council: Vec<String>,
    /// The judges' provider or protocol, as for --model-provider
    #[arg(long, value_name = "NAME", requires = "judged")]
    judge_provider: Option<String>,
    /// Where that provider is
    #[arg(long, value_name = "URL", requires = "judged")]
    judge_base_url: Option<String>,
    /// The variable that holds its key
    #[arg(long, value_name = "NAME", requires = "judged")]
    judge_key_env: Option<String>,
}

impl ScoringFlags {
    pub(super) fn apply(&self, harness: &mut Harness) -> Result<(), Fault> {
        if self.reward_only {
            harness.measure_reward_only();
        }
        let wish = ModelWish {
            provider: self.judge_provider.clone(),
            base_url: self.judge_base_url.clone(),
            key_env: self.judge_key_env.clone(),
            ..ModelWish::default()
        };
        let mut choose = || {
            if self.judge || !self.judge_council.is_empty() {
                harness.choose_council(&wish, &self.judge_council)?;
            }
            if self.judge_fixes { harness.choose_reviewers(&wish, &self.judge_council) } else { Ok(()) }
        };
        choose().map_err(|fault| {
            let message =
                fault.message.replace("--model-id", "--judge-council").replace("--model-", "--judge-");
            Fault::new(fault.kind, format_args!("the judge: {message}"))
        })
    }
}
