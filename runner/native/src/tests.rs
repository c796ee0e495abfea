//! The loop with a caller's own tools and with sub-agents. The end-to-end tests give it a room.

use std::collections::VecDeque;

use examroom_models::{Stop as ReplyStop, ToolCall};
use examroom_policies::{Protocol, RegistryUrl};
use examroom_suite::{Command, Ending, FaultKind, Output, ToolError, ToolSpec};
use serde_json::json;

use super::*;

pub(crate) fn settings() -> Settings {
    Settings {
        protocol: Protocol::OpenaiChat,
        url: RegistryUrl::parse("https://llm.example.test").unwrap(),
        model: "model-x".into(),
        effort: None,
        max_turns: 5,
        max_output_tokens: None,
        max_context_tokens: None,
        full_context: FullContext::Compact,
        max_retries: 0,
        max_tool_output: 1000,
    }
}

struct Script {
    replies: VecDeque<Reply>,
    asked: Vec<String>,
}

impl Workroom for Script {
    fn run(&mut self, _: &Command, _: &mut dyn Output) -> Result<Ending, Fault> {
        Err(Fault::new(FaultKind::Sandbox, "there is no room"))
    }
}

impl Host for Script {
    fn ask(&mut self, body: Value) -> Result<Reply, CallError> {
        self.asked.push(body.to_string());
        Ok(self.replies.pop_front().unwrap())
    }

    fn print(&mut self, _: &str) -> Result<(), Fault> {
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        None
    }
}

struct Counter<'a>(&'static str, &'a mut u32);

impl Tool for Counter<'_> {
    fn spec(&self) -> ToolSpec {
        tools::spec(self.0, "Counts.", json!({}), &[])
    }

    fn call(&mut self, _: &Value, _: &mut dyn Workroom) -> Result<String, ToolError> {
        *self.1 += 1;
        Ok(format!("counted {}", self.1))
    }
}

fn reply(text: &str, calls: &[&str]) -> Reply {
    let call = |name: &&str| ToolCall {
        id: "id".into(),
        name: name.to_string(),
        arguments: json!({"prompt": "a part", "command": "true"}).to_string(),
    };
    Reply {
        text: text.into(),
        tool_calls: calls.iter().map(call).collect(),
        replay: vec![json!({"role": "assistant", "content": text})],
        ..Reply::default()
    }
}

/// Returns the requests too.
fn work_with(tool: Counter, replies: &[Reply]) -> (Report, Result<Ending, Fault>, Vec<String>) {
    let assignment = Assignment {
        instruction: "the whole task".into(),
        guidance: String::new(),
        workdir: "/app".into(),
        tools: vec![Box::new(tool)],
        subagents: true,
        copies: PathBuf::new(),
        cache_key: String::new(),
    };
    let mut script = Script { replies: replies.iter().cloned().collect(), asked: Vec::new() };
    let (report, ending) = work(&settings(), assignment, &mut script);
    (report, ending, script.asked)
}

#[test]
fn a_subagent_has_the_tools_but_not_the_conversation_and_starts_no_other() {
    let replies = [
        reply("", &["subagent"]),
        reply("", &["count", "subagent"]),
        reply("its report", &[]),
        reply("", &[]),
    ];
    let mut count = 0;
    let (report, _, asked) = work_with(Counter("count", &mut count), &replies);
    assert_eq!((report.stop, report.turns, report.subagents, count), (Stop::Finished, 4, 1, 1));
    let has =
        |request: usize, words: &[&str]| Vec::from_iter(words.iter().map(|it| asked[request].contains(it)));
    assert_eq!(
        has(1, &["a part", "software engineer", "the whole task", "\"subagent\""]),
        [true, true, false, false]
    );
    assert_eq!(has(2, &["counted 1", "there is no such tool"]), [true, true]);
    assert_eq!(has(3, &["its report", "the whole task", "counted 1"]), [true, true, false]);
}

#[test]
fn a_subagent_spends_the_same_turns() {
    let replies = [vec![reply("", &["subagent", "count"])], vec![reply("", &["count"]); 9]].concat();
    let mut count = 0;
    let (report, _, asked) = work_with(Counter("count", &mut count), &replies);
    assert_eq!((report.stop, asked.len(), count), (Stop::MaxTurns, 5, 4));
}

#[test]
fn one_reply_makes_a_bounded_number_of_calls() {
    let mut count = 0;
    let (report, ..) = work_with(Counter("count", &mut count), &[reply("", &["count"; 70]), reply("", &[])]);
    assert_eq!((count, report.tool_errors), (64, 6));
}

#[test]
fn a_refusal_ends_the_work_before_its_calls_run() {
    let (mut count, refusal) = (0, Reply { stop: ReplyStop::Refusal, ..reply("", &["count"]) });
    let (report, ending, _) = work_with(Counter("count", &mut count), &[refusal]);
    assert_eq!((report.stop, ending.is_ok(), count), (Stop::Refusal, true, 0));
}

#[test]
fn a_lost_room_and_a_taken_name_are_errors() {
    let (_, ending, _) =
        work_with(Counter("count", &mut 0), &[reply("", &["subagent"]), reply("", &["shell"])]);
    assert_eq!(ending.unwrap_err().kind, FaultKind::Sandbox);
    let (_, ending, asked) = work_with(Counter("shell", &mut 0), &[]);
    assert_eq!((ending.unwrap_err().message.as_str(), asked.len()), ("two tools are named `shell`", 0));
}
