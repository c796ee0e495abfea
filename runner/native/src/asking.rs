//! One request to the model, sent again while its failure may pass.

use std::hash::{BuildHasher, RandomState};
use std::thread;
use std::time::{Duration, Instant};

use examroom_models::{Failure, FailureKind, Reply};
use examroom_proxy::CallError;
use examroom_suite::{Fault, FaultKind, interrupt};
use serde_json::Value;

use crate::agent::Agent;
use crate::report::Halt;
use crate::request::Conversation;
use crate::{Stop, prompt};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// A provider that asks for a longer wait is out of service.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const TICK: Duration = Duration::from_millis(100);

impl Agent<'_, '_> {
    /// `None` if the request does not fit the model's context.
    pub(crate) fn ask(&mut self, body: &dyn Fn() -> Value) -> Result<Option<Reply>, Halt> {
        let (mut retries, mut earlier) = (0, None);
        loop {
            let has_replied = self.report.turns > 0;
            let failure = match self.host.ask(body()) {
                Ok(reply) => return Ok(Some(reply)),
                Err(CallError::Failed(failure)) => failure,
                Err(CallError::Budget(_)) => return Err(Stop::Budget.into()),
                Err(CallError::Interrupted) => return Err(Stop::Interrupted.into()),
                Err(CallError::Refused(why)) if has_replied => return Err(self.rejected(why)),
                Err(CallError::Refused(why)) => {
                    return Err(error(format!("the gateway refused the request: {why}")));
                }
                Err(CallError::Deadline) => return Err(out_of_time(earlier, has_replied)),
            };
            match failure.kind {
                FailureKind::Overflow if has_replied => return Ok(None),
                // As an error, this would be a way for a model to keep its zero out of the mean.
                FailureKind::BadRequest if has_replied => return Err(self.rejected(failure.to_string())),
                kind if kind.is_transient() && retries < self.settings.max_retries => {}
                _ if has_replied && may_be_provoked(&failure) && self.is_served() => {
                    return Err(self.rejected(failure.to_string()));
                }
                _ => return Err(given_up(&failure, retries)),
            }
            self.pause(&failure, retries)?;
            (retries, earlier) = (retries + 1, Some(failure));
            self.report.retries += 1;
        }
    }

    /// Whether the provider answers a request in which the agent has no say.
    fn is_served(&mut self) -> bool {
        let plain =
            Conversation::new(self.settings, prompt::PLAIN, &[], &self.cache_key, prompt::PLAIN.into());
        !matches!(self.host.ask(plain.body()), Err(CallError::Failed(_) | CallError::Deadline))
    }

    fn rejected(&mut self, why: String) -> Halt {
        self.report.detail = Some(why);
        Stop::Rejected.into()
    }

    fn pause(&mut self, failure: &Failure, retries: u32) -> Result<(), Halt> {
        let pause = failure.retry_after.unwrap_or_else(|| backoff(retries));
        let (until, seconds) = (Instant::now() + pause.min(LONGEST_PAUSE), pause.as_secs_f64());
        if pause > LONGEST_PAUSE || self.host.deadline().is_some_and(|deadline| deadline <= until) {
            return Err(error(format!("{failure}. There is no time to wait {seconds:.0} s and try again")));
        }
        self.host.print(&format!("[{failure}; trying again in {seconds:.1} s]\n"))?;
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            if interrupt::requested() {
                return Err(Stop::Interrupted.into());
            }
            thread::sleep(left.min(TICK));
        }
        Ok(())
    }
}

/// Whether the conversation, which the model writes, can bring this failure about.
fn may_be_provoked(failure: &Failure) -> bool {
    match failure.kind {
        // These are told by their words, and a complaint about a request may quote the agent's.
        FailureKind::Quota | FailureKind::UnknownModel => matches!(failure.status, None | Some(400 | 422)),
        // A firewall or a moderator answers so to what a request holds.
        FailureKind::Auth => failure.status == Some(403),
        // A server answers so when it cannot parse the model's call of a tool.
        FailureKind::Server => {
            matches!(failure.status, None | Some(424 | 500))
                && !failure.message.to_lowercase().contains("overloaded")
        }
        _ => false,
    }
}

/// Up to a quarter is taken off at random, so that trials that failed together do not retry together.
fn backoff(retries: u32) -> Duration {
    let share = 1.0 - f64::from(RandomState::new().hash_one(()) as u8) / 1024.0;
    FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(retries)).min(LONGEST_BACKOFF).mul_f64(share)
}

/// Time that ran out while the provider was failing, or before its first reply, is not the agent's to answer for.
fn out_of_time(earlier: Option<Failure>, has_replied: bool) -> Halt {
    match earlier {
        Some(failure) => error(format!("{failure}. The time ran out while trying again")),
        None if has_replied => Stop::WallClock.into(),
        None => {
            error("the time ran out before the model's first reply; check the provider, or allow more".into())
        }
    }
}

fn given_up(failure: &Failure, retries: u32) -> Halt {
    let advice = match failure.kind {
        FailureKind::Overflow => ". The task does not fit this model's context",
        FailureKind::Unreachable => ". Check that the server is up at that address",
        _ => "",
    };
    let tries = if retries > 0 { format!(" (tried {} times)", retries + 1) } else { String::new() };
    error(format!("{failure}{tries}{advice}"))
}

fn error(message: String) -> Halt {
    Fault::new(FaultKind::Provider, message).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_a_minute() {
        for (retries, most) in [(0, 1.0), (1, 2.0), (4, 16.0), (6, 60.0), (u32::MAX, 60.0)] {
            let pause = backoff(retries).as_secs_f64();
            assert!((most * 0.75..=most).contains(&pause), "{pause} after {retries}");
        }
    }
}
