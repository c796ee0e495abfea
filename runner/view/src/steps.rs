//! The agent's steps, from its trajectory.

use std::io::{BufReader, Read};
use std::path::PathBuf;

use examroom_proxy::{Kind, Record};
use examroom_report::attempt::cut;
use examroom_runner::RunFolder;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::index::{Stamp, stamp};
use crate::routes::{Answer, Nothing, Refusal};
use crate::run::Run;

pub(crate) const FILES: [&str; 2] = ["agent/trajectory.json", RunFolder::LIVE_STEPS];
const MAX_FILE_BYTES: u64 = 96 << 20;
const MAX_STEP_BYTES: usize = 4 << 20;
const MAX_PAGE: usize = 100;
/// Characters of one message or result, and of the prompt.
const MAX_TEXT: usize = 20_000;
const MAX_PROMPT: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Parsed {
    source: (PathBuf, Stamp),
    steps: Vec<Step>,
}

/// It is kept as text, which a tree of values would outgrow many times.
struct Step {
    is_agents: bool,
    time: Option<Timestamp>,
    text: Box<RawValue>,
}

/// When the agent took each of its steps, by their numbers from 1.
#[derive(Default)]
pub(crate) struct Clock(Vec<(Timestamp, usize)>);

#[derive(Deserialize)]
pub(crate) struct Page {
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

pub(crate) fn page(run: &Run, page: Page) -> Answer {
    with_steps(run, |steps| {
        let shown = steps.iter().zip(1..).skip(page.offset).take(page.limit.unwrap_or(25).min(MAX_PAGE));
        let shown = shown.map(|(step, number)| describe(&step.whole(), number));
        json!({ "total": steps.len(), "steps": Vec::from_iter(shown) })
    })
}

/// All that the agent was told before its first step.
pub(crate) fn prompt(run: &Run, _: Nothing) -> Answer {
    with_steps(run, |steps| {
        let told = steps.iter().take_while(|step| !step.is_agents).take(MAX_PAGE).map(Step::whole);
        let messages = told.map(
            |step| json!({ "source": text(&step["source"], 20), "text": text(&step["message"], MAX_PROMPT) }),
        );
        json!({ "messages": Vec::from_iter(messages) })
    })
}

pub(crate) fn clock(run: &Run) -> Clock {
    let timed = |(step, number): (&Step, usize)| Some((step.time.filter(|_| step.is_agents)?, number));
    with_steps(run, |steps| Clock(steps.iter().zip(1..).filter_map(timed).collect())).unwrap_or_default()
}

impl Step {
    fn whole(&self) -> Value {
        let parsed =
            (self.text.get().len() <= MAX_STEP_BYTES).then(|| serde_json::from_str(self.text.get()).ok());
        parsed
            .flatten()
            .unwrap_or_else(|| json!({ "message": "[This step is too large to show. See the file.]" }))
    }
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            source: String,
            timestamp: Option<String>,
        }
        let text = Box::<RawValue>::deserialize(from)?;
        let Head { source, timestamp } = serde_json::from_str(text.get()).map_err(de::Error::custom)?;
        Ok(Self { is_agents: source == "agent", time: timestamp.and_then(|it| it.parse().ok()), text })
    }
}

impl Clock {
    /// A call to a model leads to the next step, and all else follows from the last.
    pub(crate) fn step_of(&self, record: &Record) -> Option<usize> {
        let before = self.0.partition_point(|(time, _)| *time < record.time);
        let at = if record.kind == Kind::Model { before } else { before.saturating_sub(1) };
        self.0.get(at).filter(|_| record.room == "agent").map(|(_, number)| *number)
    }
}

fn with_steps<T>(run: &Run, act: impl FnOnce(&[Step]) -> T) -> Answer<T> {
    let Some((path, file)) = run.first(&FILES)? else { return Ok(act(&[])) };
    let path = run.folder.path().join(path);
    run.app.steps.with(&run.folder.path().join(&run.part), |parsed| {
        let source = (
            path.clone(),
            stamp(&path).filter(|(bytes, _)| file.metadata().is_ok_and(|it| it.len() == *bytes)),
        );
        if parsed.source != source || source.1.is_none() {
            #[derive(Deserialize)]
            struct Trajectory {
                steps: Vec<Step>,
            }
            let read = serde_json::from_reader(BufReader::new(file.take(MAX_FILE_BYTES)));
            let Trajectory { steps } =
                read.map_err(|error| Refusal::bad(format_args!("the trajectory is damaged: {error}")))?;
            *parsed = Parsed { source, steps };
        }
        Ok(act(&parsed.steps))
    })
}

fn describe(step: &Value, number: usize) -> Value {
    let list = |value: &'_ Value| value.as_array().map_or(0, Vec::len).min(MAX_PAGE);
    let (calls, results) = (&step["tool_calls"], &step["observation"]["results"]);
    let call = |at: usize| {
        let answer = (0..list(results))
            .map(|at| &results[at])
            .find(|it| it["source_call_id"] == calls[at]["tool_call_id"]);
        let arguments = calls[at]["arguments"].as_object().into_iter().flatten().take(MAX_PAGE);
        json!({
            "name": text(&calls[at]["function_name"], 100),
            "arguments": Value::from_iter(arguments.map(|(name, value)| (cut(name, 100), text(value, MAX_TEXT)))),
            "result": answer.map(|answer| text(&answer["content"], MAX_TEXT)),
        })
    };
    let metrics = &step["metrics"];
    json!({
        "number": number,
        "source": text(&step["source"], 20),
        "time": text(&step["timestamp"], 40),
        "message": text(&step["message"], MAX_TEXT),
        "reasoning": text(&step["reasoning_content"], MAX_TEXT),
        "calls": Vec::from_iter((0..list(calls)).map(call)),
        "input_tokens": metrics["prompt_tokens"].as_u64(),
        "output_tokens": metrics["completion_tokens"].as_u64(),
        "cost_usd": metrics["cost_usd"].as_f64(),
    })
}

fn text(value: &Value, most: usize) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => cut(text, most),
        other => cut(&other.to_string(), most),
    }
}
