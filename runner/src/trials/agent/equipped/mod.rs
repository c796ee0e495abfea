//! Any agent, under a setup and a treatment.

mod helper;
mod live;
mod server;

use examroom_grader::Fault;
use examroom_sandbox::{Ending, Site};
use examroom_setups::{Aid, AidTool, Desk, Language, SelfCheck, Setup, SetupRecord, Treatment, Wiring};

use self::live::LiveWork;
use super::{Agent, Brief, Conduct};
use crate::record::AgentConfig;
use crate::rooms::Session;
use crate::{Exam, RunResult};

/// What an agent gets besides its model. Nothing of it reaches the room that grades.
#[derive(Clone, Debug)]
pub struct Equipment {
    /// The setup.
    pub setup: Setup,
    /// The language to serve under `s1-lsp`, if not that of most of the workspace.
    pub language: Option<Language>,
    /// The attempts allowed under `s1-eval`.
    pub self_checks: u32,
    /// The treatment.
    pub treatment: Treatment,
}

/// An agent and its equipment.
#[derive(Clone, Debug)]
pub struct Equipped {
    pub(super) agent: Agent,
    equipment: Equipment,
}

/// What is made before the room opens, for use in it.
#[derive(Default)]
pub(super) struct Fittings {
    desk: Option<Desk>,
    wiring: Option<Wiring>,
}

impl Agent {
    /// This agent with `equipment`, unless it cannot use that.
    pub fn equip(self, equipment: Equipment) -> Result<Self, Fault> {
        let (name, setup) = (self.name(), equipment.setup);
        match self {
            Self::Oracle | Self::Nop
                if setup == Setup::Single && equipment.treatment == Treatment::default() =>
            {
                Ok(self)
            }
            Self::Oracle | Self::Nop => {
                Err(Fault::input(format_args!("the agent `{name}` takes no setup and no treatment")))
            }
            Self::Command(_) if setup == Setup::Subagents => Err(Fault::input(
                "nothing tells whether a command starts sub-agents; for s3, use `--agent native` or an adapter",
            )),
            Self::Adapter(adapter) => {
                let agent = Self::Adapter(Box::new(adapter.with_setup(&setup.to_string())?));
                Ok(Self::Equipped(Box::new(Equipped { agent, equipment })))
            }
            agent => Ok(Self::Equipped(Box::new(Equipped { agent, equipment }))),
        }
    }
}

impl Equipped {
    /// Tells the agent how to call an aid: as a tool, or else as a command that is made here.
    fn offer(&self, site: &Site, brief: &mut Brief, tool: &str, command: &str) -> Result<String, Fault> {
        if matches!(self.agent, Agent::Native(_)) {
            return Ok(format!("the tool `{tool}`"));
        }
        let desk = brief.fittings.desk.insert(Desk::new(site, command)?);
        brief.mounts.extend(desk.mounts.clone());
        Ok(format!("the command `{}`", desk.command.display()))
    }

    fn furnish_setup(&self, exam: &Exam, site: &Site, brief: &mut Brief) -> Result<(), Fault> {
        let paragraph = match self.equipment.setup {
            Setup::Single => return Ok(()),
            Setup::Lsp => {
                server::furnish(exam, self.equipment.language, site, brief)?;
                let how = self.offer(site, brief, "lsp", "examroom-lsp")?;
                let usage = brief.fittings.desk.as_ref().map_or("", |_| {
                    " Its arguments are `definition|references|hover FILE LINE SYMBOL`, or `diagnostics FILE`."
                });
                format!("A language server is running. Ask it at least one question, with {how}.{usage}")
            }
            Setup::SelfCheck => format!(
                "Check your work with {}, and mend it until that passes. It can take minutes, and you have {} attempts.",
                self.offer(site, brief, "self_check", "examroom-check")?,
                self.equipment.self_checks
            ),
            Setup::Subagents => {
                brief.subagents = true;
                "Act as a supervisor: start at least one sub-agent, for example to find, edit or check code."
                    .into()
            }
        };
        brief.tell(&paragraph);
        Ok(())
    }

    fn act_with(
        &self,
        aid: &mut dyn Aid,
        desk: Option<Desk>,
        exam: &Exam,
        session: &mut Session,
        mut brief: Brief,
    ) -> Result<Ending, Fault> {
        let conduct = self.agent.conduct();
        let acted = match desk {
            Some(desk) => desk.serve_during(aid, || conduct.act(exam, session, brief)),
            None => {
                let mut tools = std::mem::take(&mut brief.tools);
                tools.push(Box::new(AidTool(aid)));
                conduct.act(exam, session, Brief { tools, ..brief })
            }
        };
        session.result.setup = Some(aid.record());
        acted
    }
}

impl Conduct for Equipped {
    fn config(&self) -> AgentConfig {
        let Equipment { setup, language, self_checks, treatment } = &self.equipment;
        let settings = [
            ("setup", (*setup != Setup::Single).then(|| setup.to_string())),
            ("language_server", language.map(|language| language.server().into())),
            ("self_checks", (*setup == Setup::SelfCheck).then(|| self_checks.to_string())),
            ("treatment", (*treatment != Treatment::default()).then(|| treatment.record().sha256)),
        ];
        let mut config = self.agent.config();
        config.kwargs.extend(settings.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        config
    }

    fn model(&self) -> Option<&str> {
        self.agent.conduct().model()
    }

    fn check(&self, exam: &Exam) -> Result<(), Fault> {
        helper::check(&self.equipment.treatment, exam)?;
        self.agent.check(exam)?;
        match self.equipment.setup {
            setup @ (Setup::Lsp | Setup::SelfCheck) if exam.changes_image => Err(Fault::input(format_args!(
                "the setup {setup} needs a workspace, and the task {} has only an image",
                exam.task.dir.display()
            ))),
            Setup::Lsp => server::install(exam, self.equipment.language).map(drop),
            Setup::SelfCheck | Setup::Single | Setup::Subagents => Ok(()),
        }
    }

    fn furnish(&self, exam: &Exam, site: &Site, brief: &mut Brief) -> Result<(), Fault> {
        helper::furnish(&self.equipment.treatment, site, brief)?;
        self.furnish_setup(exam, site, brief)?;
        self.agent.conduct().furnish(exam, site, brief)
    }

    fn act(&self, exam: &Exam, session: &mut Session, mut brief: Brief) -> Result<Ending, Fault> {
        let Equipment { setup, self_checks, treatment, .. } = &self.equipment;
        session.result.setup = Some(SetupRecord::new(*setup, 0));
        if let Some(ending) = helper::prepare(treatment, session)? {
            return Ok(ending);
        }
        let Fittings { desk, wiring } = std::mem::take(&mut brief.fittings);
        if let Some(wiring) = wiring {
            let mut server = server::start(wiring, exam, session)?;
            session.end_setup();
            self.act_with(&mut server, desk, exam, session, brief)
        } else if *setup == Setup::SelfCheck {
            let (work, public) = (LiveWork::of(exam, session)?, exam.public_judge());
            let checks = live::kind_of_checks(public.as_ref());
            let mut check =
                SelfCheck::new(checks, *self_checks, |number| work.check(public.as_ref(), number));
            self.act_with(&mut check, desk, exam, session, brief)
        } else {
            self.agent.conduct().act(exam, session, brief)
        }
    }

    fn finish(&self, result: &mut RunResult) {
        if self.equipment.setup == Setup::Subagents {
            result.setup = Some(SetupRecord::new(Setup::Subagents, self.agent.conduct().subagents(result)));
        }
    }
}
