//! The words that the loop says to the model.

use std::time::Instant;

use examroom_suite::ToolSpec;
use serde_json::json;

use crate::{Assignment, Settings, tools};

pub(crate) const SUBAGENT: &str = "subagent";
pub(crate) const PLAIN: &str = "Say OK.";
pub(crate) const CUT_OFF: &str =
    "Your reply reached the limit on its length and was dropped, so no tool ran. Go on in smaller steps.";
pub(crate) const SUM_UP: &str = "You are given the record of a coding agent's work so far, with long parts cut. \
    Write the notes that it needs to go on without that record: what it found, what it changed and where, \
    what failed, and what remains. Keep exact paths, names and commands. Reply with the notes alone.";

pub(crate) fn system(assignment: &Assignment, settings: &Settings, deadline: Option<Instant>) -> String {
    let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).as_secs_f64());
    let time = left.map(|seconds| format!(" and {:.0} s", seconds.ceil())).unwrap_or_default();
    let usual = format!(
        "You are a software engineer, working alone in a sandbox on the files in {}. Nobody will answer \
         questions. Use the tools to do the task and to check your work. Only your changes to those files are \
         kept. You have at most {} replies{time}. When you are done, reply without calling a tool.",
        assignment.workdir.display(),
        settings.max_turns,
    );
    format!("{usual}\n\n{}", assignment.guidance).trim_end().into()
}

pub(crate) fn delegated(prompt: &str) -> String {
    format!("{prompt}\n\nYou are a sub-agent. Your last reply is all that the agent who asked this will see.")
}

pub(crate) fn resumed(task: &str, notes: &str) -> String {
    format!("{task}\n\nYou have worked on this already. Go on from your notes:\n\n{notes}")
}

pub(crate) fn subagent_spec() -> ToolSpec {
    tools::spec(
        SUBAGENT,
        "Hands part of the task to a sub-agent, and returns its report. It has the same workspace and your \
         other tools, and sees nothing of this conversation. Its replies count toward your limit.",
        json!({ "prompt": { "type": "string", "description": "All that it needs to know." } }),
        &["prompt"],
    )
}
