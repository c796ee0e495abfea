//! The native agent, with a scripted model and with a real one.

mod budgets;
mod choosing;
mod context;
mod failures;
pub(crate) mod llama;
mod protocols;
mod tools;

use std::process::Command;

use serde_json::{Value, json};

use crate::kit::{Desk, Invoke, Model, Protocol, Record, Task, Turn};

/// A desk with the smallest task, and a model for it.
struct Trial {
    desk: Desk,
    task: Task,
    model: Model,
    protocol: Protocol,
}

impl Trial {
    fn new(protocol: Protocol, model: Model) -> Self {
        let desk = Desk::new();
        Self { task: desk.task("task"), desk, model, protocol }
    }

    fn scripted(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self::new(Protocol::Chat, Model::script(turns))
    }

    /// The model's id is `model-x` unless the flags give one.
    fn command(&self, flags: &[&str]) -> Command {
        let mut command = self.desk.command(&["eval", &self.task.dir, "--agent", "native"]);
        command.args([
            "--model-provider",
            self.protocol.name(),
            "--model-base-url",
            &self.model.url(self.protocol),
        ]);
        if !flags.contains(&"--model-id") {
            command.args(["--model-id", "model-x"]);
        }
        command.args(flags);
        command
    }

    /// Runs it, and asserts its status and why the loop stopped.
    #[track_caller]
    fn ends(&self, flags: &[&str], outcome: &str, stop: &str) -> Record {
        self.command(flags).run().exits(outcome.starts_with("error").into());
        let record = self.desk.latest();
        record.assert_outcome(outcome);
        assert_eq!(record.result()["native"]["stop"], stop, "{}", record.text("agent/terminal.log"));
        record
    }

    /// The tools' results, as the model last saw them.
    fn results(&self) -> Vec<String> {
        self.model.requests().last().unwrap().results()
    }
}

fn shell(command: &str) -> Turn {
    Turn::call("shell", json!({ "command": command }))
}

fn solve() -> Turn {
    shell(Task::SOLVE)
}

fn done() -> Turn {
    Turn::text("Done.")
}

fn counted(record: &Record, what: &str) -> Value {
    record.result()["native"][what].clone()
}
