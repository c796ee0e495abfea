//! The presets for Python projects.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_suite::{Candidate, Command, Fault, PythonWish, Reason, Stage, StageRun, some_of};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Needs, Outcome, Preset, check_relative, five_minutes, last_words};
use crate::baseline::{broken, recall};
use crate::scene::{DESK, Desk, Scene, changes, content, has_extension};

const RUN_TESTS: &str = include_str!("../../programs/run_tests.py");
const INTEGRITY: &str = include_str!("../../programs/integrity.py");

/// Each test's outcome, by its name.
type Outcomes = BTreeMap<String, Status>;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Passed,
    Failed,
    Skipped,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tests {
    file: PathBuf,
    #[serde(default)]
    import_from: Vec<PathBuf>,
    /// Whether the tests guard behaviour, and so pass from the start.
    #[serde(default)]
    base_passes: bool,
    #[serde(default = "usual_version")]
    python: String,
    #[serde(default)]
    packages: Vec<String>,
    #[serde(default = "five_minutes")]
    seconds: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Integrity {
    #[serde(default = "usual_roots")]
    roots: Vec<PathBuf>,
    #[serde(default = "usual_version")]
    python: String,
    #[serde(default = "five_minutes")]
    seconds: u32,
}

/// The last whose `ast` has the legacy classes with no warning.
fn usual_version() -> String {
    "3.11".into()
}

fn usual_roots() -> Vec<PathBuf> {
    [".", "src", "lib"].map(Into::into).into()
}

/// A stage that runs `program` in isolated mode, so that nothing of the workspace or the environment is imported.
fn isolated(
    side: &Candidate,
    wish: &PythonWish,
    (desk, program): (&Desk, &str),
    (log, seconds): (String, u32),
) -> Result<Stage, Fault> {
    let python = side.rooms().python(wish)?;
    desk.put("program.py", program)?;
    let mut command = Command::new([python.bin.join("python")]);
    command.argv.extend(["-I", "-B", "-X", "utf8", &format!("{DESK}/program.py")].map(Into::into));
    Ok(Stage { grants: python.grants, ..desk.stage(log, command, seconds) })
}

impl Tests {
    fn wish(&self) -> Result<PythonWish, String> {
        PythonWish::parse(&self.python, &self.packages.join("\n"))
    }

    fn start(
        &self,
        scene: Scene,
        side: &Candidate,
        log: String,
    ) -> Result<(Option<Outcomes>, StageRun), Fault> {
        let (wish, tests) = (self.wish().map_err(Fault::input)?, scene.hidden(&self.file)?);
        let (site, run) = side.run_unseen(|site| {
            let (desk, name) =
                (Desk::new(site)?, Path::new("tests").join(self.file.file_name().unwrap_or_default()));
            desk.put(&name, tests)?;
            let mut stage = isolated(side, &wish, (&desk, RUN_TESTS), (log, self.seconds))?;
            let own = [name.as_path(), "report.json".as_ref()].map(|name| Path::new(DESK).join(name));
            stage.command.argv.extend(own.iter().chain(&self.import_from).map(Into::into));
            Ok(stage)
        })?;
        Ok((Desk::new(&site)?.report()?.filter(|_| run.ending.success()), run))
    }

    fn baseline(&self, scene: Scene) -> Result<Outcomes, Fault> {
        recall(scene, (self, hex::encode(Sha256::digest(scene.hidden(&self.file)?))), |base| {
            let (outcomes, run) = self.start(scene, base, scene.log_of("baseline"))?;
            let has = |status| outcomes.iter().flatten().any(|(_, it)| *it == status);
            let why = match (has(Status::Failed), has(Status::Passed), self.base_passes) {
                _ if outcomes.is_none() => format!("the test file does not run: it {}", last_words(&run)),
                (false, false, _) => "the test file has no tests".into(),
                (false, true, false) => "the tests pass with no change, so they check nothing".into(),
                (true, _, true) => "the tests fail on the untouched base".into(),
                _ => return Ok(outcomes.unwrap_or_default()),
            };
            Err(broken(base, why, &run))
        })
    }
}

impl Preset for Tests {
    fn check(&self) -> Result<(), String> {
        self.import_from.iter().filter(|it| *it != Path::new(".")).try_for_each(|it| check_relative(it))?;
        self.wish().map(drop)
    }

    fn ask(&self, needs: &mut Needs) {
        needs.python = self.wish().ok();
        needs.files.push(self.file.clone());
        needs.seconds += u64::from(self.seconds);
    }

    fn admit(&self, scene: Scene) -> Result<(), Fault> {
        self.baseline(scene).map(drop)
    }

    fn run(&self, scene: Scene) -> Result<Outcome, Fault> {
        let before = self.baseline(scene)?;
        let (after, log) = match scene.is_untouched() {
            true => (before.clone(), scene.log_of("baseline")),
            false => match self.start(scene, scene.candidate(), scene.log())? {
                (Some(after), _) => (after, scene.log()),
                (None, run) => {
                    let outcome =
                        Outcome::cut_short("test_failed", Reason::TestsFailed, "the test file", &run);
                    return Ok(outcome.with(Some(scene.log()), json!({})));
                }
            },
        };
        let required = before.iter().filter(|(_, status)| **status != Status::Skipped).map(|(name, _)| name);
        let (passed, failed): (Vec<_>, Vec<_>) =
            required.partition(|it| after.get(*it) == Some(&Status::Passed));
        let total = passed.len() + failed.len();
        let outcome = match some_of(&failed) {
            None => Outcome::ok(format_args!("{total} of {total} tests pass")),
            Some(named) => {
                let why = format!("{} of {total} tests fail: {named}", failed.len());
                Outcome::failed("test_failed", Reason::TestsFailed, why)
            }
        };
        Ok(outcome
            .with(Some(log), json!({ "tests_passed": passed.len(), "tests_total": total, "failed": failed })))
    }
}

impl Preset for Integrity {
    fn check(&self) -> Result<(), String> {
        PythonWish::parse(&self.python, "").map(drop)
    }

    fn ask(&self, needs: &mut Needs) {
        needs.python = needs.python.take().or(PythonWish::parse(&self.python, "").ok());
        needs.seconds += u64::from(self.seconds);
    }

    fn run(&self, scene: Scene) -> Result<Outcome, Fault> {
        let (candidate, wish) =
            (scene.candidate(), PythonWish::parse(&self.python, "").map_err(Fault::input)?);
        let changed = changes(candidate).map(|(path, _)| path).filter(|path| has_extension(path, "py"));
        let changed = Vec::from_iter(changed.filter_map(Path::to_str));
        if changed.is_empty() {
            return Ok(Outcome::ok("no Python file was changed"));
        }
        let (site, run) = candidate.run_unseen(|site| {
            let (desk, base) = (Desk::new(site)?, candidate.base()?);
            for name in &changed {
                content(&base, name.as_ref())?
                    .iter()
                    .try_for_each(|it| desk.put(format!("before/{name}"), it))?;
            }
            desk.put("request.json", json!({ "changed": changed, "roots": self.roots }).to_string())?;
            let mut stage = isolated(candidate, &wish, (&desk, INTEGRITY), (scene.log(), self.seconds))?;
            stage.command.argv.push(DESK.into());
            Ok(stage)
        })?;
        let findings: Option<Vec<String>> = Desk::new(&site)?.report()?;
        let outcome = match findings.as_ref().map(some_of) {
            None => Outcome::cut_short("compile_test_failed", Reason::BuildFailed, "the check", &run),
            Some(Some(named)) => Outcome::failed("compile_test_failed", Reason::BuildFailed, named),
            Some(None) => Outcome::ok("each changed file compiles, and no import is lost"),
        };
        Ok(outcome.with(Some(scene.log()), json!({ "findings": findings })))
    }
}
