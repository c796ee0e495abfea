//! `shell`: one command.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use examroom_suite::{Command, Ending, Tool, ToolError, ToolSpec, Workroom, tool_arguments};
use serde::Deserialize;
use serde_json::{Value, json};

use super::capture::Capture;

const USUAL_SECONDS: u32 = 600;
/// The kernel's limit on one argument.
const MAX_COMMAND_BYTES: usize = (128 << 10) - 1;

#[derive(Default)]
pub(super) struct Shell {
    lacks_bash: bool,
}

#[derive(Deserialize)]
struct Arguments {
    command: String,
    timeout_seconds: Option<NonZeroU32>,
}

impl Tool for Shell {
    fn spec(&self) -> ToolSpec {
        let timeout = format!("When to kill it. The default is {USUAL_SECONDS}.");
        super::spec(
            "shell",
            "Runs a command in a new shell in the workspace, with no input, and returns its output and exit \
             status. A background process lives on if its output is redirected.",
            json!({
                "command": { "type": "string" },
                "timeout_seconds": { "type": "integer", "description": timeout },
            }),
            &["command"],
        )
    }

    fn call(&mut self, arguments: &Value, room: &mut dyn Workroom) -> Result<String, ToolError> {
        let Arguments { command, timeout_seconds } = tool_arguments(arguments)?;
        if command.len() > MAX_COMMAND_BYTES {
            return Err(ToolError::Failed("the command is over 128 KiB; write long text with `edit`".into()));
        }
        let seconds = timeout_seconds.map_or(USUAL_SECONDS, NonZeroU32::get);
        let (time, started) = (Duration::from_secs(seconds.into()), Instant::now());
        let mut output = Capture::default();
        let ending = loop {
            let program = if self.lacks_bash { "/bin/sh" } else { "/bin/bash" };
            let command = Command { time: Some(time), ..Command::new([program, "-c", &command]) };
            match room.run(&command, &mut output)? {
                Ending::NotStarted { missing: true, .. } if !self.lacks_bash => self.lacks_bash = true,
                ending => break ending,
            }
        };
        let text = output.into_text();
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        Ok(match ending {
            Ending::Signalled { .. } if started.elapsed() >= time => {
                format!("{text}{gap}[the command was killed after {seconds} s]")
            }
            ending => format!("{text}{gap}[the command {ending}]"),
        })
    }
}
