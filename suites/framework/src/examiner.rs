//! A task's part in a trial.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use examroom_suite::{
    Candidate, Check, Command, Examiner, Fault, FaultKind, Judge, PythonWish, Tool, ToolError, ToolSpec,
    Verdict, Workroom, printable,
};
use serde_json::{Value, json};

use crate::contract::Contract;
use crate::files::{self, LITTER};
use crate::grading::{self, Oracle};
use crate::overlay::{Overlay, PUBLIC_TESTS};

const VERIFY_TIME: Duration = Duration::from_secs(300);
const MAX_VERIFY_BYTES: usize = 64 << 10;

pub(crate) struct PortJudge {
    contract: Contract,
    /// One seed, and one set of answers, serve all of a command's trials.
    oracle: Mutex<Option<Arc<Oracle>>>,
}

/// Plays the public scenarios in the agent's own room.
struct Verify;

impl PortJudge {
    pub(crate) fn new(contract: Contract) -> Self {
        Self { contract, oracle: Mutex::default() }
    }

    fn oracle(&self, candidate: &Candidate) -> Result<Arc<Oracle>, Fault> {
        let mut kept = self.oracle.lock().unwrap_or_else(PoisonError::into_inner);
        match &*kept {
            Some(oracle) if oracle.flaw.is_none() => Ok(Arc::clone(oracle)),
            _ => Ok(Arc::clone(kept.insert(Arc::new(Oracle::consult(&self.contract, None, candidate)?)))),
        }
    }
}

impl Judge for PortJudge {
    fn judge(&self, candidate: &Candidate) -> Result<Verdict, Fault> {
        let base = files::list(&candidate.base()?, &files::is_work)?.files;
        let (overlay, oracle) =
            (Overlay::between(&base, candidate.bench()?.tree())?, self.oracle(candidate)?);
        if let Some(flaw) = &oracle.flaw {
            return Err(Fault::new(FaultKind::BrokenTask, printable(&invalid(flaw))));
        }
        let report = grading::grade(&self.contract, &oracle, &overlay, candidate)?;
        report.save(candidate.logs()).map(|()| report.verdict())
    }
}

impl Examiner for PortJudge {
    fn policy(&self) -> String {
        crate::POLICY.into()
    }

    fn python(&self) -> Option<&PythonWish> {
        Some(&self.contract.python)
    }

    fn ignore(&self) -> Vec<String> {
        LITTER
            .iter()
            .chain(&["*.sqlite3", "*.sqlite3-*", "*.log", "node_modules", "/media"])
            .map(ToString::to_string)
            .collect()
    }

    fn tools(&self) -> Vec<Box<dyn Tool + '_>> {
        vec![Box::new(Verify)]
    }

    fn base_policy(&self) -> String {
        self.policy()
    }

    fn check_base(&self, base: &Candidate) -> Result<Check, Fault> {
        let oracle = self.oracle(base)?;
        let (fixed, all) = (self.contract.scenarios.len(), oracle.scenarios.len());
        let qualifies = format!("the source qualifies on {fixed} scenarios and {} variations", all - fixed);
        Ok(Check::new("base", oracle.flaw.is_none(), oracle.flaw.as_deref().map_or(qualifies, invalid)))
    }
}

impl Tool for Verify {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "verify".into(),
            description: "Play the public scenarios against the source and your port, and show where they differ. The graded \
                          scenarios are more."
                .into(),
            parameters: json!({"type": "object", "properties": {}, "additionalProperties": false}),
        }
    }

    fn call(&mut self, _: &Value, room: &mut dyn Workroom) -> Result<String, ToolError> {
        let command = Command {
            time: Some(VERIFY_TIME),
            ..Command::new(["python".into(), format!("{PUBLIC_TESTS}/verify.py")])
        };
        let mut printed = Vec::new();
        let ending = room.run(&command, &mut |_, bytes: &[u8]| {
            printed.extend_from_slice(bytes);
            printed.drain(..printed.len().saturating_sub(MAX_VERIFY_BYTES));
            Ok(())
        })?;
        Ok(format!("{}It {ending}.", String::from_utf8_lossy(&printed)))
    }
}

pub(crate) fn invalid(flaw: &str) -> String {
    format!("the task is invalid, since its source does not qualify: {flaw}")
}
