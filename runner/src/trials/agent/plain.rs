//! The agents that need no model.

use examroom_grader::{Fault, script_folder};
use examroom_policies::printable;
use examroom_sandbox::{Command, Ending, Site};

use super::{Brief, Conduct};
use crate::Exam;
use crate::record::AgentConfig;
use crate::rooms::Session;

pub(super) struct Oracle;

pub(super) struct Nop;

impl Conduct for Oracle {
    fn config(&self) -> AgentConfig {
        AgentConfig { name: "oracle".into(), kwargs: [].into() }
    }

    fn check(&self, exam: &Exam) -> Result<(), Fault> {
        let script = exam.task.solution_folder().join("solve.sh");
        let missing = || Fault::input(printable(&format!("the oracle needs {}", script.display())));
        exam.task.solution().map(drop).ok_or_else(missing)
    }

    fn furnish(&self, exam: &Exam, site: &Site, brief: &mut Brief) -> Result<(), Fault> {
        let (mount, command) = script_folder(site, &[exam.task.solution_folder()], "solution", "solve.sh")?;
        brief.mounts.push(mount);
        (brief.command, brief.env) = (command, exam.task.solution.env.clone());
        if exam.changes_image {
            brief.env.entry("DEBIAN_FRONTEND".into()).or_insert("noninteractive".into());
        }
        Ok(())
    }

    fn act(&self, _: &Exam, session: &mut Session, brief: Brief) -> Result<Ending, Fault> {
        session.run_agent(&brief.command)
    }
}

impl Conduct for Nop {
    fn config(&self) -> AgentConfig {
        AgentConfig { name: "nop".into(), kwargs: [].into() }
    }

    fn act(&self, _: &Exam, _: &mut Session, _: Brief) -> Result<Ending, Fault> {
        Ok(Ending::Exited { code: 0 })
    }
}

/// A shell script.
impl Conduct for String {
    fn config(&self) -> AgentConfig {
        AgentConfig { name: "command".into(), kwargs: [("command".into(), self.clone())].into() }
    }

    fn check(&self, exam: &Exam) -> Result<(), Fault> {
        exam.harness.check_gateway(&exam.setting.policy)
    }

    fn act(&self, _: &Exam, session: &mut Session, _: Brief) -> Result<Ending, Fault> {
        session.run_agent(&Command::shell(self))
    }
}
