//! The commands that a task has run in a room, before the agent and after it.

use std::time::Duration;

use examroom_sandbox::Command;
use serde::Deserialize;

use super::values::{Count, Pause, Timeout, User};

/// The compose service in which the agent works.
pub(super) const MAIN: &str = "main";

/// A command that succeeds once the room's services are up.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Healthcheck {
    command: String,
    interval_sec: Option<Pause>,
    timeout_sec: Option<Timeout>,
    start_period_sec: Option<Pause>,
    start_interval_sec: Option<Pause>,
    retries: Option<Count>,
}

/// A command that saves live state to a file, once the agent is done.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Collect {
    command: String,
    service: Option<String>,
    timeout_sec: Option<Timeout>,
    /// A room has one user, who owns every file.
    #[serde(rename = "user")]
    _user: Option<User>,
}

impl Healthcheck {
    /// Its script, which is hostile text.
    pub fn script(&self) -> &str {
        &self.command
    }

    /// One attempt.
    pub fn command(&self) -> Command {
        task_command(&self.command, self.timeout())
    }

    /// How long to wait after an attempt that began `since` the first has failed, or `None` to give up.
    /// `failures` counts those after the start period.
    pub fn pause(&self, since: Duration, failures: &mut u32) -> Option<Duration> {
        if since < seconds(&self.start_period_sec, 0) {
            return Some(seconds(&self.start_interval_sec, 5));
        }
        *failures += 1;
        (*failures < self.retries()).then(|| seconds(&self.interval_sec, 5))
    }

    /// The longest that all attempts can take.
    pub fn longest(&self) -> Duration {
        let attempts = self.timeout().saturating_add(seconds(&self.interval_sec, 5));
        let start = seconds(&self.start_period_sec, 0).saturating_add(seconds(&self.start_interval_sec, 5));
        attempts.saturating_mul(self.retries().saturating_add(1)).saturating_add(start)
    }

    fn timeout(&self) -> Duration {
        self.timeout_sec.as_ref().map_or(Duration::from_secs(30), |time| time.0)
    }

    fn retries(&self) -> u32 {
        self.retries.as_ref().map_or(3, |count| count.0.max(1))
    }
}

impl Collect {
    /// The command, with its time limit.
    pub fn command(&self) -> Command {
        task_command(&self.command, self.timeout_sec.as_ref().map_or(Duration::from_secs(60), |time| time.0))
    }

    /// The compose service that it runs in, if not the agent's.
    pub fn sidecar(&self) -> Option<&str> {
        self.service.as_deref().filter(|name| *name != MAIN)
    }
}

/// A task's script, for bash as under Harbor, or for `sh` where there is none.
pub fn task_command(script: &str, time: Duration) -> Command {
    let shell = r#"command -v bash > /dev/null && exec bash -c "$1"; exec /bin/sh -c "$1""#;
    Command { time: Some(time), ..Command::new(["/bin/sh", "-c", shell, "sh", script]) }
}

fn seconds(setting: &Option<Pause>, default: u64) -> Duration {
    setting.as_ref().map_or(Duration::from_secs(default), |pause| pause.0)
}
