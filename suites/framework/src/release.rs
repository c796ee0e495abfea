//! `framework release-check`: whether a converter still gets the verdicts that it did.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use examroom_suite::clap::{self, Args};
use examroom_suite::{Attempt, Fault, FaultKind, Host};
use serde::{Deserialize, Serialize};

use crate::author;
use crate::grading::Report;
use crate::text::{self, bad, say};

const VERSION: u32 = 1;

#[derive(Args)]
pub(crate) struct Flags {
    /// A treatment whose pinned helper is the converter
    #[arg(long, value_name = "FILE")]
    treatment: PathBuf,
    /// The saved verdicts
    #[arg(long, value_name = "FILE")]
    verdicts: PathBuf,
    /// Save this run's verdicts in that file, instead of comparing
    #[arg(long)]
    save: bool,
    /// Only these tasks, such as drf-flask-004
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    only: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Verdicts {
    version: u32,
    tasks: BTreeMap<String, Saved>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    passed: bool,
    /// Empty if there was nothing to grade.
    failed_gates: BTreeSet<String>,
    /// The converter's command that failed. Without it, one that cannot start would look like one that gives up.
    failed_step: Option<String>,
}

#[derive(Deserialize)]
struct Gates {
    gates: BTreeMap<String, bool>,
}

pub(crate) fn check(flags: &Flags, host: &dyn Host) -> Result<(), Fault> {
    let mut saved = match flags.verdicts.exists() {
        true => text::read_json(&flags.verdicts)?,
        false if flags.save => Verdicts { version: VERSION, ..Verdicts::default() },
        false => return Err(bad(&flags.verdicts, "there is no such file; make it with --save")),
    };
    if saved.version != VERSION {
        return Err(bad(
            &flags.verdicts,
            format_args!("it has version {}, and this examroom reads {VERSION}", saved.version),
        ));
    }
    let (site, mut changed) = (host.scratch()?, 0);
    let ids = author::write_catalog(site.path(), &flags.only, host)?;
    for id in &ids {
        let attempt = host.try_helper(&site.path().join(id), &flags.treatment)?;
        let now = Saved::of(&attempt)?;
        match saved.tasks.get(id) {
            before if flags.save || before == Some(&now) => say(format_args!("ok       {id}: {now}"))?,
            before => {
                changed += 1;
                let before = before.map_or("nothing".into(), ToString::to_string);
                say(format_args!(
                    "CHANGED  {id}: {now}; saved: {before} (see {})",
                    attempt.folder.display()
                ))?;
            }
        }
        saved.tasks.insert(id.clone(), now);
    }
    let passed = ids.iter().filter(|id| saved.tasks.get(*id).is_some_and(|it| it.passed)).count();
    say(format_args!("{passed} of {} tasks pass", ids.len()))?;
    match changed {
        _ if flags.save => text::write_json(&flags.verdicts, &saved),
        0 => Ok(()),
        _ => Err(Fault::new(
            FaultKind::BrokenTask,
            format_args!("{changed} of the verdicts changed; --save accepts them"),
        )),
    }
}

impl Saved {
    fn of(attempt: &Attempt) -> Result<Self, Fault> {
        let report = attempt.folder.join("verifier").join(Report::FILE);
        let gates = if report.exists() { text::read_json::<Gates>(&report)?.gates } else { BTreeMap::new() };
        Ok(Self {
            passed: attempt.passed.clone()?,
            failed_gates: gates.into_iter().filter(|(_, holds)| !holds).map(|(gate, _)| gate).collect(),
            failed_step: attempt
                .helper_steps
                .iter()
                .find(|(_, succeeded)| !succeeded)
                .map(|(step, _)| step.clone()),
        })
    }
}

impl fmt::Display for Saved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Vec::from_iter(self.failed_gates.iter().map(String::as_str)).join(", ") {
            _ if self.passed => f.write_str("passed"),
            gates if gates.is_empty() => f.write_str("failed, with nothing to grade"),
            gates => write!(f, "failed {gates}"),
        }?;
        self.failed_step.iter().try_for_each(|step| write!(f, " (`{step}` failed)"))
    }
}
