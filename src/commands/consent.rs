//! The flags by which the operator answers what tasks ask for.

use clap::Args;
use examroom_runner::Consent;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "What tasks ask for", about = None, long_about = None)]
pub(crate) struct ConsentFlags {
    /// Give tasks the public network or the hosts that they ask for, and builds the public network, by the proxy
    #[arg(long, global = true)]
    allow_task_network: bool,
    /// Give tasks this variable of yours where they write ${NAME}. Repeat for more
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = variable, global = true)]
    allow_task_env: Vec<String>,
    /// Run a task's tests in the agent's own room, beside its processes. The verdict is then untrusted
    #[arg(long, global = true)]
    grade_in_place: bool,
    /// Let no task take away from the policy's network, processors, memory or disk
    #[arg(long, global = true)]
    ignore_task_limits: bool,
}

impl ConsentFlags {
    pub(super) fn read(&self) -> Consent {
        Consent {
            network: self.allow_task_network,
            variables: self.allow_task_env.clone(),
            grades_in_place: self.grade_in_place,
            ignores_limits: self.ignore_task_limits,
        }
    }
}

fn variable(name: &str) -> Result<String, &'static str> {
    match !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        true => Ok(name.into()),
        false => Err("give the variable's name alone, and set it in your environment"),
    }
}
