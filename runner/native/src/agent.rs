//! The loop.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use examroom_models::{Reply, Stop as ReplyStop, ToolCall};
use examroom_sandbox::Limit;
use examroom_suite::{
    Command, Ending, Fault, FaultKind, Output, Question, Tool, ToolError, ToolSpec, Workroom, interrupt,
    tool_arguments,
};
use serde::Deserialize;
use serde_json::Value;

use crate::copies::{Copies, ends};
use crate::prompt::{self, SUBAGENT};
use crate::report::Halt;
use crate::request::{Answer, Conversation, add_form};
use crate::{Assignment, Host, Report, Settings, Stop, tools};

const MAX_CUT_OFFS: usize = 3;
const MAX_CALLS_PER_REPLY: usize = 64;

pub(crate) struct Agent<'a, 't> {
    pub(crate) settings: &'a Settings,
    pub(crate) host: &'a mut dyn Host,
    pub(crate) report: Report,
    pub(crate) cache_key: String,
    system: String,
    tools: Vec<Box<dyn Tool + 't>>,
    copies: Copies,
}

/// Works until the model is done or a budget is spent. Returns the ending to record for the agent.
pub fn work(
    settings: &Settings,
    assignment: Assignment,
    host: &mut dyn Host,
) -> (Report, Result<Ending, Fault>) {
    let system = prompt::system(&assignment, settings, host.deadline());
    let Assignment { instruction, tools: more, subagents, copies, cache_key, .. } = assignment;
    let tools = Vec::from_iter(tools::built_in().into_iter().chain(more));
    let specs = tools.iter().map(|tool| tool.spec()).chain(subagents.then(prompt::subagent_spec));
    let specs = Vec::from_iter(specs);
    let copies = Copies::new(copies, settings.max_tool_output);
    let mut agent = Agent { settings, host, report: Report::default(), cache_key, system, tools, copies };

    let time_limit = Ending::Limit { limit: Limit::Time };
    let (stop, ending) = match check_names(&specs).and_then(|()| agent.converse(&instruction, &specs)) {
        Ok(_) => (Stop::Finished, Ok(Ending::Exited { code: 0 })),
        Err(Halt::Stop(Stop::Interrupted) | Halt::Room(Ending::Interrupted)) => {
            (Stop::Interrupted, Ok(Ending::Interrupted))
        }
        Err(Halt::Stop(Stop::WallClock) | Halt::Room(Ending::Limit { limit: Limit::Time })) => {
            (Stop::WallClock, Ok(time_limit))
        }
        Err(Halt::Stop(stop)) => (stop, Ok(Ending::Exited { code: 0 })),
        Err(Halt::Room(ending)) => (Stop::RoomLimit, Ok(ending)),
        Err(Halt::Fault(fault)) => (Stop::Error, Err(fault)),
    };
    (Report { stop, ..agent.report }, ending)
}

/// Asks one question, with no tools.
pub fn consult(settings: &Settings, question: &Question, host: &mut dyn Host) -> Result<Reply, Fault> {
    let mut body =
        Conversation::new(settings, question.system, &[], "consultation", question.prompt.into()).body();
    add_form(&mut body, settings.protocol, question);
    let (report, tools, copies) = (Report::default(), Vec::new(), Copies::new(PathBuf::new(), 0));
    let mut agent =
        Agent { settings, host, report, cache_key: String::new(), system: String::new(), tools, copies };
    match agent.ask(&|| body.clone()) {
        Ok(Some(reply)) => Ok(reply),
        Err(Halt::Fault(fault)) => Err(fault),
        Err(Halt::Stop(Stop::Interrupted)) => Err(Fault::new(FaultKind::Interrupted, "interrupted")),
        _ => Err(Fault::new(FaultKind::Provider, "the model gave no reply within its limits")),
    }
}

impl Agent<'_, '_> {
    /// Returns the model's last words. `specs` are those of `self.tools`, in order, and then perhaps the
    /// sub-agent's.
    fn converse(&mut self, task: &str, specs: &[ToolSpec]) -> Result<String, Halt> {
        let (settings, system, cache_key) = (self.settings, self.system.clone(), self.cache_key.clone());
        let begin = |first: String| Conversation::new(settings, &system, specs, &cache_key, first);
        let (mut conversation, mut cut_offs) = (begin(task.into()), Vec::new());
        loop {
            self.check_budget()?;
            let fits = settings.max_context_tokens.is_none_or(|most| conversation.tokens() <= most);
            let reply =
                if fits && !is_squeezed(&cut_offs) { self.ask(&|| conversation.body())? } else { None };
            let Some(reply) = reply else {
                (conversation, cut_offs) = (begin(self.compact(task, &conversation)?), Vec::new());
                continue;
            };
            self.report.turns += 1;
            if !reply.text.trim().is_empty() {
                self.host.print(&format!("{}\n", reply.text.trim_end()))?;
            }
            match reply.stop {
                ReplyStop::Length => cut_offs.push(reply.usage.map(|usage| usage.output)),
                _ => cut_offs.clear(),
            }
            match reply.stop {
                ReplyStop::Refusal => return Err(Stop::Refusal.into()),
                ReplyStop::Length if cut_offs.len() == MAX_CUT_OFFS => return Err(Stop::OutputCap.into()),
                // Half a call must not run, and providers take no half of a reasoning item back.
                ReplyStop::Length => conversation.add_words(prompt::CUT_OFF.into()),
                _ if reply.tool_calls.is_empty() => return Ok(reply.text),
                _ => {
                    let calls = reply.tool_calls.iter().enumerate();
                    let answers = calls.map(|(index, call)| self.answer(index, call, specs));
                    let answers = answers.collect::<Result<Vec<_>, _>>()?;
                    conversation.add_turn(reply, answers);
                }
            }
        }
    }

    fn check_budget(&self) -> Result<(), Stop> {
        self.check_time()?;
        if self.report.turns < self.settings.max_turns { Ok(()) } else { Err(Stop::MaxTurns) }
    }

    fn check_time(&self) -> Result<(), Stop> {
        match self.host.deadline() {
            _ if interrupt::requested() => Err(Stop::Interrupted),
            Some(deadline) if deadline <= Instant::now() => Err(Stop::WallClock),
            _ => Ok(()),
        }
    }

    fn answer(&mut self, index: usize, call: &ToolCall, specs: &[ToolSpec]) -> Result<Answer, Halt> {
        self.check_time()?;
        let shown = ends(&call.arguments, self.settings.max_tool_output, "");
        self.host.print(&format!("> {} {shown}\n", call.name))?;
        let mut ended = None;
        let called = match index < MAX_CALLS_PER_REPLY {
            true => self.call(call, specs, &mut ended),
            false => Err(ToolError::Failed(format!("not run: a reply may make {MAX_CALLS_PER_REPLY} calls"))),
        };
        let (text, is_error) = match called {
            // Some providers refuse an empty result.
            Ok(text) if text.trim().is_empty() => ("[no output]".into(), false),
            Ok(text) => (text, false),
            Err(ToolError::Failed(why)) => (format!("error: {why}"), true),
            Err(ToolError::Fault(fault)) => return Err(fault.into()),
        };
        self.report.tool_errors += u64::from(is_error);
        let text = self.copies.shorten(text)?;
        self.host.print(&format!("{}\n", text.trim_end()))?;
        ended.map_or(Ok(Answer { id: call.id.clone(), text, is_error }), Err)
    }

    /// `ended` is set if nothing can follow this call.
    fn call(
        &mut self,
        call: &ToolCall,
        specs: &[ToolSpec],
        ended: &mut Option<Halt>,
    ) -> Result<String, ToolError> {
        let Some(index) = specs.iter().position(|spec| spec.name == call.name) else {
            let names = Vec::from_iter(specs.iter().map(|spec| spec.name.as_str()));
            return Err(ToolError::Failed(format!("there is no such tool; there are {}", names.join(", "))));
        };
        *self.report.tool_calls.entry(call.name.clone()).or_default() += 1;
        let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let arguments = serde_json::from_str(text)
            .map(Value::Object)
            .map_err(|error| ToolError::Failed(format!("the arguments are not a JSON object: {error}")))?;
        match self.tools.get_mut(index) {
            Some(tool) => tool.call(&arguments, &mut Watched { room: self.host, ended }),
            None => self.delegate(&arguments, &specs[..index], ended),
        }
    }

    fn delegate(
        &mut self,
        arguments: &Value,
        specs: &[ToolSpec],
        ended: &mut Option<Halt>,
    ) -> Result<String, ToolError> {
        #[derive(Deserialize)]
        struct Arguments {
            prompt: String,
        }
        let Arguments { prompt } = tool_arguments(arguments)?;
        self.report.subagents += 1;
        self.converse(&prompt::delegated(&prompt), specs).map_err(|halt| {
            let why = match halt {
                Halt::Stop(Stop::ContextFull) => "filled its context",
                Halt::Stop(Stop::OutputCap) => "wrote replies that were too long",
                Halt::Stop(Stop::Refusal) => "declined",
                shared => {
                    *ended = Some(shared);
                    "was stopped"
                }
            };
            ToolError::Failed(format!("the {SUBAGENT} {why}"))
        })
    }
}

/// Notices the room's end, whatever the tool makes of it.
struct Watched<'a> {
    room: &'a mut dyn Host,
    ended: &'a mut Option<Halt>,
}

impl Workroom for Watched<'_> {
    fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Fault> {
        let ending = self.room.run(command, output)?;
        if matches!(ending, Ending::Limit { .. } | Ending::Interrupted) {
            *self.ended = Some(Halt::Room(ending.clone()));
        }
        Ok(ending)
    }
}

/// Whether replies of these lengths were cut off by the end of the context. A limit on output cuts all alike.
fn is_squeezed(cut_offs: &[Option<u64>]) -> bool {
    matches!(cut_offs, [Some(first), Some(second)] if second < first)
}

fn check_names(specs: &[ToolSpec]) -> Result<(), Halt> {
    let mut seen = BTreeSet::new();
    match specs.iter().find(|spec| !seen.insert(&spec.name)) {
        Some(twin) => Err(Fault::input(format_args!("two tools are named `{}`", twin.name)).into()),
        None => Ok(()),
    }
}
