//! The presets that know no language.

use std::path::PathBuf;

use examroom_suite::trees::{ChangeKind, CopyOptions};
use examroom_suite::{Candidate, Command, Fault, Mount, Reason, StageRun};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Needs, Outcome, Preset, check_relative, five_minutes, last_words};
use crate::baseline::{broken, recall};
use crate::plan::FILES;
use crate::scene::{Desk, Scene, changes, content};

const MAX_LISTED: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GitDiff {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WorkspaceChanged {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FileArtifact {
    file: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Script {
    command: String,
    /// What it must do on the untouched base.
    base: Expectation,
    #[serde(default)]
    toolchains: Vec<String>,
    #[serde(default = "five_minutes")]
    seconds: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Expectation {
    Passes,
    Fails,
}

impl Preset for GitDiff {
    fn run(&self, scene: Scene) -> Result<Outcome, Fault> {
        let all = || changes(scene.candidate());
        let count = |wanted| all().filter(|(_, kind)| *kind == wanted).count();
        let outputs = json!({
            "added": count(ChangeKind::Added),
            "modified": count(ChangeKind::Modified),
            "deleted": count(ChangeKind::Deleted),
            "files": Vec::from_iter(all().take(MAX_LISTED).map(|(path, _)| path.to_string_lossy())),
        });
        Ok(Outcome::ok(format_args!("files changed: {}", all().count())).with(None, outputs))
    }
}

impl Preset for WorkspaceChanged {
    fn run(&self, scene: Scene) -> Result<Outcome, Fault> {
        Ok(match scene.is_untouched() {
            true => Outcome::failed("apply_failed", Reason::EmptyPatch, "nothing was changed"),
            // A patch that does not apply is no change.
            false => scene.patched().map(|_| Outcome::ok("the patch applies"))?,
        })
    }
}

impl Preset for FileArtifact {
    fn check(&self) -> Result<(), String> {
        check_relative(&self.file)
    }

    fn run(&self, scene: Scene) -> Result<Outcome, Fault> {
        let file = self.file.display();
        Ok(match content(scene.patched()?, &self.file)?.filter(|bytes| !bytes.is_empty()) {
            Some(bytes) => Outcome::ok(format_args!("{file} has {} bytes", bytes.len())),
            None => {
                let why = format!("{file} is missing, empty, no regular file, or over 16 MiB");
                Outcome::failed("missing_agent_response", Reason::WrongChange, why)
            }
        })
    }
}

impl Script {
    fn start(&self, scene: Scene, side: &Candidate, log: String) -> Result<StageRun, Fault> {
        let hidden = scene.sitting.task.dir.join(FILES);
        let (_, run) = side.run_unseen(|site| {
            let mut stage = Desk::new(site)?.stage(log, Command::shell(&self.command), self.seconds);
            if hidden.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
                let source = site.copy(&hidden, "tests", CopyOptions::default())?.0;
                stage.mounts.push(Mount { source, target: "/tests".into(), writable: false });
            }
            Ok(stage)
        })?;
        Ok(run)
    }
}

impl Preset for Script {
    fn check(&self) -> Result<(), String> {
        let is_name = |name: &&String| name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        let odd = self.toolchains.iter().find(|name| !is_name(name));
        odd.map_or(Ok(()), |name| Err(format!("{name:?} is not the name of a toolchain")))
    }

    fn ask(&self, needs: &mut Needs) {
        needs.commit = true;
        needs.toolchains.extend(self.toolchains.iter().cloned());
        needs.seconds += u64::from(self.seconds);
    }

    fn admit(&self, scene: Scene) -> Result<(), Fault> {
        recall(scene, (self, &scene.sitting.task.digest), |base| {
            let run = self.start(scene, base, scene.log_of("baseline"))?;
            // The last three are the statuses of a time-out and of a command that cannot be run.
            let is_as_expected = match self.base {
                Expectation::Passes => run.ending.success(),
                Expectation::Fails => (1..124).contains(&run.ending.status()),
            };
            let why = format!("on the untouched base, the command {}", last_words(&run));
            is_as_expected.then_some(()).ok_or_else(|| broken(base, why, &run))
        })
    }

    fn run(&self, scene: Scene) -> Result<Outcome, Fault> {
        self.admit(scene)?;
        let run = self.start(scene, scene.candidate(), scene.log())?;
        let outcome = match run.ending.success() {
            true => Outcome::ok("the command succeeded"),
            false => Outcome::cut_short("test_failed", Reason::TestsFailed, "the command", &run),
        };
        Ok(outcome.with(Some(scene.log()), json!({})))
    }
}
