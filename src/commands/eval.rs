//! `examroom eval`.

use std::num::NonZeroUsize;
use std::thread;

use examroom_grader::{Fault, FaultKind};
use examroom_runner::{Adapter, Agent, Evaluation, Harness, Integrity, Outcome, RunResult, Trial};
use examroom_sandbox::interrupt;

use super::recipe::{self, is_among};
use super::{
    AdapterFlags, DONE, ExecutorFlags, FAILED, ModelFlags, NativeFlags, TaskFlags, harness_with, progress,
};
use crate::SUITES;
use crate::cli::EvalFlags;
use crate::terminal::{count, say, table};

const MAX_DEFAULT_CONCURRENCY: NonZeroUsize = NonZeroUsize::MIN.saturating_add(3);

/// The agent and its rooms.
pub(super) fn equip(flags: &EvalFlags, needs_keys: bool) -> Result<(Harness, Agent), Fault> {
    if let Some(host) = flags.allow_host.iter().find(|host| host.contains(['*', ':', '/', ' '])) {
        return Err(Fault::input(format_args!(
            "--allow-host takes a host's exact name; for {host:?}, use --allow"
        )));
    }
    let mut room = flags.room.clone();
    room.allow.extend(flags.allow_host.iter().map(|host| format!("{host}:443")));
    let mut harness = harness_with(&room, needs_keys)?;
    let agent = choose_agent(flags, &mut harness)?.equip(flags.equipment.read()?)?;
    flags.scoring.apply(&mut harness).map(|()| (harness, agent))
}

pub(super) fn eval(flags: EvalFlags) -> Result<u8, Fault> {
    let (harness, agent) = equip(&flags, flags.executor.is_local())?;
    let cluster = flags.executor.connect(&flags.room)?;
    let is_crews = |name: &str| {
        !(["out", "attempts", "concurrency", "resume"].contains(&name)
            || is_among::<TaskFlags>(name)
            || is_among::<ExecutorFlags>(name))
    };
    let recipe = cluster
        .as_ref()
        .map(|_| recipe::of(&recipe::typed(&is_crews), harness.policy_files()))
        .transpose()?;
    let concurrency = concurrency(flags.concurrency);
    let evaluation = Evaluation {
        tasks: flags.tasks.select()?,
        agent,
        out: flags.out,
        attempts: flags.attempts,
        concurrency,
        resume: flags.resume,
    };
    let display = progress::Display::new();
    let attempted =
        evaluation.run(&harness, cluster.as_ref().map(|it| it as _).zip(recipe.as_ref()), &|event| {
            display.show(event)
        })?;
    drop(display);

    let trials: Vec<_> = attempted.iter().flatten().collect();
    let unrecorded = attempted
        .iter()
        .filter(|trial| trial.as_ref().is_err_and(|fault| fault.kind != FaultKind::Interrupted));
    let errors = unrecorded.count()
        + trials.iter().filter(|trial| matches!(trial.result.outcome, Outcome::Error { .. })).count();
    if !trials.is_empty() {
        say(table(
            ["TASK", "AGENT", "RUN", "STATUS", "REWARD", "INTEGRITY", "REASON", "SECONDS"],
            trials.iter().map(|trial| row(trial)),
        ))?;
    }
    let rewards: Vec<_> = trials.iter().filter_map(|trial| trial.result.reward).collect();
    let passed = trials.iter().filter(|trial| trial.result.outcome == Outcome::Passed).count();
    let mean = match rewards.len() {
        0 => String::new(),
        graded => format!("; mean reward {:.3}", rewards.iter().sum::<f64>() / graded as f64),
    };
    let (failed, errored, out) =
        (rewards.len() - passed, count(errors as u64, "error"), evaluation.out.display());
    say(format_args!("\n{passed} passed, {failed} failed, {errored}{mean}. The records are in {out}."))?;
    if trials.iter().any(|trial| integrity(&trial.result).ends_with('*')) {
        say(
            "* Not all that the agent got could be scanned for the answer; see `integrity.unread` in its result.",
        )?;
    }
    if trials.iter().any(|trial| trial.result.untrusted.is_some() && trial.result.reward.is_some()) {
        say("? The work changed what the verifier runs, or shared its room; see `untrusted` in its result.")?;
    }
    if interrupt::requested() {
        return Err(Fault::new(FaultKind::Interrupted, "interrupted; run it again with --resume to go on"));
    }
    if let Some(why) = evaluation.agent.adapter().and_then(Adapter::closed) {
        let advice = "Once that is mended, run it again with --resume to go on.";
        return Err(Fault::new(
            FaultKind::Provider,
            format_args!("no more trials were started: {why}\n{advice}"),
        ));
    }
    Ok(if errors > 0 { FAILED } else { DONE })
}

fn choose_agent(flags: &EvalFlags, harness: &mut Harness) -> Result<Agent, Fault> {
    let persona = SUITES.iter().flat_map(|suite| suite.agents()).copied().find(|name| *name == flags.agent);
    let agent = persona.map_or(flags.agent.as_str(), |_| "native");
    if agent != "native" && flags.native != NativeFlags::default() {
        return Err(Fault::input("the options of the native agent go with `--agent native`"));
    }
    if !["oracle", "nop", "command", "native"].contains(&agent) && flags.agent_command.is_none() {
        return Ok(Agent::Adapter(flags.adapter.adapter(&flags.agent, &flags.model, true, harness)?.into()));
    }
    if flags.adapter != AdapterFlags::default() {
        return Err(Fault::input(
            "a subscription works only with its vendor's adapter; see `examroom agents`",
        ));
    }
    let names_model = flags.model != ModelFlags::default();
    match (agent, &flags.agent_command) {
        ("command", Some(script)) => {
            if names_model {
                flags.model.lend_to_command(harness)?;
            }
            Ok(Agent::Command(script.clone()))
        }
        ("native", None) => flags.native.agent(&flags.model, persona, harness),
        (_, None) if names_model => {
            Err(Fault::input("this agent uses no model; leave out the model options"))
        }
        ("oracle", None) => Ok(Agent::Oracle),
        ("nop", None) => Ok(Agent::Nop),
        _ => Err(Fault::input("--agent-command goes with `--agent command`")),
    }
}

pub(super) fn concurrency(chosen: Option<NonZeroUsize>) -> NonZeroUsize {
    chosen.unwrap_or_else(|| {
        thread::available_parallelism().unwrap_or(NonZeroUsize::MIN).min(MAX_DEFAULT_CONCURRENCY)
    })
}

/// A trial's reward, with a mark if it is untrusted, or a dash if it has none.
pub(super) fn reward(result: &RunResult) -> String {
    let mark = if result.untrusted.is_some() { "?" } else { "" };
    result.reward.map_or("-".into(), |reward| format!("{reward:?}{mark}"))
}

/// A trial's integrity finding, with a mark if the agent got something that was not scanned.
pub(super) fn integrity(result: &RunResult) -> String {
    let mark = |integrity: &Integrity| if integrity.unread.is_empty() { "" } else { "*" };
    result.integrity.as_ref().map_or("-".into(), |it| format!("{}{}", it.finding.as_str(), mark(it)))
}

fn row(Trial { folder, result }: &Trial) -> [String; 8] {
    let [status, reason, _] = result.outcome.words();
    let run = folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let seconds = result.seconds().map_or("-".into(), |seconds| format!("{seconds:.1}"));
    [
        result.task_name.clone(),
        result.agent().into(),
        run,
        status,
        reward(result),
        integrity(result),
        reason,
        seconds,
    ]
}
