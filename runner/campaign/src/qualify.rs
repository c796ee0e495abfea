//! One small real tool call by each route, before much is paid for.

use std::fs;
use std::path::{Path, PathBuf};

use examroom_grader::{Fault, Task};
use examroom_sandbox::trees::Tree;
use examroom_suite::given::bad;
use serde::{Deserialize, Serialize};

use crate::files::sha256;
use crate::history::History;
use crate::matrix::{Arm, Cell, Matrix, Subject, sample_name};
use crate::pins::TaskPin;
use crate::{Again, Campaign, Venue};

/// No task of a manifest has such a name.
pub(crate) const TASK: &str = ".qualification";
const LIMITS: [(&str, u32); 2] = [("--max-turns=", 6), ("--wall-clock-seconds=", 120)];

/// The evidence that a route works.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Qualified {
    /// The digest of the route.
    route: String,
    /// The trial, below the campaign's folder.
    pub run: PathBuf,
    seal_sha256: String,
    /// The models that answered.
    pub served_by: Vec<String>,
}

/// Or else why there is none.
type Evidence = Result<Qualified, String>;

impl Campaign {
    /// Tries each route that has no evidence yet, and pins it. Returns each model's evidence, or why it has none.
    /// `personas` are the agents that only their suite's tasks can have.
    pub fn qualify(&mut self, personas: &[&str], venue: Venue) -> Result<Vec<(String, Evidence)>, Fault> {
        let _lock = self.lock()?;
        let routes =
            self.matrix.arms.chunk_by(|one, other| one.model.name == other.model.name).map(|arms| &arms[0]);
        let routes = Vec::from_iter(routes.filter(|arm| arm.model.has_model()));
        let arms =
            routes.iter().filter(|arm| self.evidence(arm).is_none()).map(|arm| self.probe(arm, personas));
        let matrix = Matrix {
            arms: arms.collect(),
            tasks: vec![write_task(&self.out.join("qualification"))?],
            samples: 1,
        };
        let tally = self.coordinate(&matrix, matrix.cells().collect(), Some(Again::Generate), venue)?;

        let mut outcomes = Vec::new();
        for route in routes {
            let outcome = match matrix.arms.iter().position(|arm| arm.model.name == route.model.name) {
                Some(arm) => self.examine(&matrix.group(0, arm).join(sample_name(1)), &route.route)?,
                None => self.evidence(route).cloned().ok_or_else(String::new),
            };
            outcomes.push((route.model.name.clone(), outcome));
        }
        let qualified =
            outcomes.iter().filter_map(|(name, outcome)| Some((name.clone(), outcome.clone().ok()?)));
        self.pins.qualified.extend(qualified);
        self.pins.write(&self.manifest)?;
        tally.stops.into_iter().next().map_or(Ok(outcomes), Err)
    }

    pub(crate) fn check_qualified(&self, cells: &[Cell]) -> Result<(), Fault> {
        let arms = self.matrix.arms.iter().enumerate().filter(|_| self.manifest.needs_qualification);
        let mut lacking = arms.filter(|(_, arm)| arm.model.has_model() && self.evidence(arm).is_none());
        match lacking.find(|(number, _)| cells.iter().any(|cell| cell.arm == *number)) {
            None => Ok(()),
            Some((_, Arm { model, .. })) => Err(bad(
                &self.manifest.path,
                format_args!(
                    "nothing shows that {} works as it is now; run `examroom campaign qualify`",
                    model.name
                ),
            )),
        }
    }

    fn evidence(&self, arm: &Arm) -> Option<&Qualified> {
        let pin = self.pins.qualified.get(&arm.model.name).filter(|pin| pin.route == arm.route)?;
        (seal_of(&self.out.join(&pin.run))? == pin.seal_sha256).then_some(pin)
    }

    fn probe(&self, arm: &Arm, personas: &[&str]) -> Arm {
        let mut words = self.manifest.words(&arm.model);
        if arm.model.agent() != "command" {
            words.retain(|word| !LIMITS.iter().any(|(flag, _)| word.starts_with(flag)));
            words.extend(LIMITS.map(|(flag, most)| format!("{flag}{most}")));
        }
        let is_persona =
            |word: &&mut String| word.strip_prefix("--agent=").is_some_and(|it| personas.contains(&it));
        words.iter_mut().filter(is_persona).for_each(|word| *word = "--agent=native".into());
        Arm {
            words,
            setup: "s1".into(),
            treatment: "alone".into(),
            inputs: arm.route.clone().into(),
            ..arm.clone()
        }
    }

    fn examine(&self, cell: &Path, route: &str) -> Result<Evidence, Fault> {
        let history = History::read(&self.records().join(cell))?;
        let last = history.attempts.last().and_then(|attempt| Some((&attempt.0[0], attempt.verdict()?)));
        let Some((run, verdict)) = last else {
            return Ok(Err(history.trouble().unwrap_or("it did not run").into()));
        };
        let (path, usage) = (run.folder.path(), run.result().and_then(|result| result.usage.as_ref()));
        let why = match (usage.filter(|usage| usage.tool_calls > 0), seal_of(path)) {
            (None, _) => "the model called no tool",
            _ if !verdict.has_passed() => "the file was not written as asked",
            (Some(usage), _) if usage.output_tokens.is_none() => "the provider did not count its tokens",
            (_, None) => "its record has no seal",
            (Some(usage), Some(seal_sha256)) => {
                let (run, served_by) =
                    (path.strip_prefix(&self.out).unwrap_or(path).into(), usage.models.keys().cloned());
                return Ok(Ok(Qualified {
                    route: route.into(),
                    run,
                    seal_sha256,
                    served_by: served_by.collect(),
                }));
            }
        };
        Ok(Err(format!("{why}; see {}", path.display())))
    }
}

fn seal_of(run: &Path) -> Option<String> {
    fs::read(run.join("seal.json")).ok().map(sha256)
}

/// A task with a random value, which stays the same from then on.
fn write_task(dir: &Path) -> Result<Subject, Fault> {
    if !dir.join("task.toml").exists() {
        fs::create_dir_all(dir).map_err(Fault::file("create", dir))?;
        let (tree, value) = (Tree::open(dir)?, uuid::Uuid::new_v4().simple());
        let test =
            format!("#!/bin/sh\ngrep -qx {value} value.txt\necho $(($? == 0)) > /logs/verifier/reward.txt\n");
        for (name, text) in [
            (
                "instruction.md",
                &*format!("Use a tool to write the line {value} to value.txt, and then stop.\n"),
            ),
            ("environment/workspace/value.txt", ""),
            ("tests/test.sh", &test),
            ("task.toml", ""),
        ] {
            tree.write(name.as_ref(), text.as_bytes(), text.starts_with("#!"))?;
        }
    }
    let Task { dir, digest, .. } = Task::load(dir)?;
    Ok(Subject { name: TASK.into(), dir, pin: TaskPin { sha256: digest, ..TaskPin::default() } })
}
