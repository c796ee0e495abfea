//! The built-in agent, joined to a room and its gateway.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use examroom_grader::{Fault, FaultKind, collect};
use examroom_models::{Budget, Reply};
use examroom_native::{Assignment, COPIES, Host, Settings};
use examroom_policies::ModelRule;
use examroom_proxy::{Call, CallError, Caller};
use examroom_sandbox::{Command, Ending, Mount, Output, Site, interrupt};
use examroom_suite::{Persona, Workroom};
use serde_json::Value;

use super::{Brief, Conduct};
use crate::record::AgentConfig;
use crate::rooms::Session;
use crate::{Exam, Harness};

/// The built-in agent, with its model.
#[derive(Clone, Debug)]
pub struct Native {
    rule: ModelRule,
    settings: Settings,
    time: Option<Duration>,
    budget: Budget,
    /// The suite's agent that it is, if it is one.
    persona: Option<String>,
}

impl Native {
    /// `rule` is the harness's chosen one, and `time` replaces each task's own limit. The harness's rooms
    /// lose their way to the model, since the loop is outside them.
    pub fn new(
        harness: &mut Harness,
        rule: ModelRule,
        settings: Settings,
        time: Option<Duration>,
    ) -> Result<Self, Fault> {
        settings.check()?;
        harness.gateway.is_closed_to_room = true;
        Ok(Self { rule, settings, time, budget: harness.gateway.budget, persona: None })
    }

    /// The same as one of a suite's own agents.
    pub fn playing(self, persona: Option<&str>) -> Self {
        Self { persona: persona.map(Into::into), ..self }
    }

    fn persona<'e>(&self, exam: &'e Exam) -> Result<Persona<'e>, Fault> {
        self.persona.as_ref().map_or(Ok(Persona::default()), |name| exam.persona(name))
    }
}

impl Conduct for Native {
    fn config(&self) -> AgentConfig {
        let it = &self.settings;
        let text = |number: Option<u64>| number.map(|number| number.to_string());
        let kwargs = [
            ("model", Some(it.model.clone())),
            ("protocol", Some(it.protocol.to_string())),
            ("base_url", Some(it.url.to_string())),
            ("reasoning_effort", it.effort.as_ref().map(ToString::to_string)),
            ("max_turns", text(Some(it.max_turns))),
            ("wall_clock_seconds", text(self.time.map(|time| time.as_secs()))),
            ("max_output_tokens", text(it.max_output_tokens)),
            ("max_context_tokens", text(it.max_context_tokens)),
            ("max_cost_usd", self.budget.cost_usd.map(|dollars| dollars.to_string())),
            ("max_total_tokens", text(self.budget.tokens)),
            ("max_requests", text(self.budget.requests)),
            ("on_full_context", Some(it.full_context.to_string())),
            ("max_tool_output_bytes", Some(it.max_tool_output.to_string())),
        ];
        let kwargs = kwargs.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
        AgentConfig { name: self.persona.clone().unwrap_or("native".into()), kwargs }
    }

    fn model(&self) -> Option<&str> {
        Some(&self.settings.model)
    }

    /// The system's policy is applied only now.
    fn check(&self, exam: &Exam) -> Result<(), Fault> {
        if !exam.task.mcp_servers.is_empty() {
            return Err(Fault::input(format_args!(
                "task {}: it has MCP servers, and the native agent is no MCP client; use an adapter or `--agent command`",
                exam.task.dir.display()
            )));
        }
        self.persona(exam)?;
        exam.harness.check_gateway(&exam.setting.policy)
    }

    fn furnish(&self, exam: &Exam, site: &Site, brief: &mut Brief) -> Result<(), Fault> {
        brief.introduce(exam, None);
        brief.mounts.push(Mount { source: copies(site)?, target: COPIES.into(), writable: false });
        brief.time = self.time.or(brief.time);
        Ok(())
    }

    fn subagents(&self, result: &crate::RunResult) -> u64 {
        result.native.as_ref().map_or(0, |report| report.subagents)
    }

    fn act(&self, exam: &Exam, session: &mut Session, brief: Brief) -> Result<Ending, Fault> {
        let Brief { instruction, tools, subagents, .. } = brief;
        let Persona { guidance, tools: more, edits } = self.persona(exam)?;
        edits.into_iter().try_for_each(|(path, content)| write(session, &path, content))?;
        let tools = tools.into_iter().chain(more).collect();
        let (workdir, copies) = (exam.task.workdir.clone(), copies(session.work.site)?);
        let cache_key = session.result.id.to_string();
        let assignment = Assignment {
            instruction,
            guidance,
            workdir,
            tools,
            subagents,
            copies: copies.clone(),
            cache_key,
        };
        let mut host = Joint { native: self, caller: session.gateway(), session };
        let (report, ending) = examroom_native::work(&self.settings, assignment, &mut host);
        session.result.native = Some(report);
        // The room cannot write to this folder, so it need not be stopped first.
        collect(&copies, &session.recorder.path("agent/outputs")).and(ending)
    }
}

fn write(session: &mut Session, path: &Path, feed: Vec<u8>) -> Result<(), Fault> {
    let argv = ["/bin/sh", "-c", r#"cat > "$1""#, "write"].map(Path::new).into_iter().chain([path]);
    let ending =
        session.run_unrecorded(&Command { feed, ..Command::new(argv) }, &mut |_, _: &[u8]| Ok(()))?;
    match ending {
        Ending::Interrupted => Err(Fault::new(FaultKind::Interrupted, "interrupted")),
        _ if ending.success() => session.print(&format!("[edited {} beforehand]\n", path.display())),
        _ => Err(Fault::new(FaultKind::BrokenTask, format_args!("writing {path:?} for the agent {ending}"))),
    }
}

fn copies(site: &Site) -> Result<PathBuf, Fault> {
    Ok(site.folder("outputs")?)
}

struct Joint<'a, 's> {
    native: &'a Native,
    caller: Caller,
    session: &'a mut Session<'s>,
}

impl Workroom for Joint<'_, '_> {
    /// The loop writes its own transcript.
    fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Fault> {
        self.session.run_unrecorded(command, output)
    }
}

impl Host for Joint<'_, '_> {
    fn ask(&mut self, body: Value) -> Result<Reply, CallError> {
        let (rule, model, deadline) = (&self.native.rule, &self.native.settings.model, self.deadline());
        self.caller.call(Call { rule, model, body, deadline, interrupted: &interrupt::requested })
    }

    fn print(&mut self, text: &str) -> Result<(), Fault> {
        self.session.print(text)
    }

    fn deadline(&self) -> Option<Instant> {
        self.session.deadline()
    }
}
