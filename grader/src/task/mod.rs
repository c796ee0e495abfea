//! A task folder in Harbor's layout. A task may come from anyone, so no link in it is followed.

mod artifact;
mod chores;
mod config;
mod digest;
mod image;
mod mcp;
mod phase;
mod read;
mod shared;
mod steps;
mod values;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use examroom_policies::{printable, toml_error};
use examroom_sandbox::trees::Tree;

pub use self::artifact::Artifact;
pub use self::chores::{Collect, Healthcheck, task_command};
use self::config::Config;
pub use self::digest::folder_digest;
pub use self::image::{ImageWish, Separate};
pub use self::mcp::{McpServer, Transport};
pub use self::phase::{Lookup, Phase, Reach};
use self::read::Reader;
pub use self::shared::SharedWorkspace;
pub use self::steps::{Step, Strategy};
use crate::Fault;

const MAX_HISTORY_BYTES: u64 = 16 << 20;

/// A task that has been read and checked. One with steps has the settings of its first.
#[derive(Clone, Debug)]
pub struct Task {
    /// Its folder, with links resolved.
    pub dir: PathBuf,
    /// `[task].name`, or else the folder's name.
    pub name: String,
    /// What the agent is told.
    pub instruction: String,
    /// Where the workspace appears in a room.
    pub workdir: PathBuf,
    /// `[metadata].examroom_suite`: the suite that grades it, if not its own `test.sh`.
    pub suite: Option<String>,
    /// The container image that it describes.
    pub image: Option<ImageWish>,
    /// The hash of its files.
    pub digest: String,
    /// Its workspace, if that lies beside it.
    pub shared_workspace: Option<SharedWorkspace>,
    /// Settings for any agent.
    pub agent: Phase,
    /// Settings for the oracle.
    pub solution: Phase,
    /// Settings for grading.
    pub verifier: Phase,
    /// The verifier's own environment, which only artifacts reach.
    pub separate: Option<Separate>,
    /// `[metadata].examroom_grade_in_place`: its tests need the agent's processes.
    pub needs_live_room: bool,
    /// What must succeed before anyone works in a room.
    pub healthcheck: Option<Healthcheck>,
    /// The folder in the room that has skills for the agent.
    pub skills: Option<String>,
    /// The agent's MCP servers.
    pub mcp_servers: Vec<McpServer>,
    /// What to keep from the agent's room.
    pub artifacts: Vec<Artifact>,
    /// What to run there first.
    pub collect: Vec<Collect>,
    /// The step that these settings are for.
    pub step: Option<Step>,
    /// Its steps, each as a task of its own.
    pub steps: Vec<Task>,
    /// How their rewards become one.
    pub strategy: Strategy,
}

impl Task {
    /// A file that keeps a task out of its folder's tasks, while it is being made.
    pub const NOT_READY: &str = "NOT-READY";

    /// Reads the task in `dir`.
    pub fn load(dir: &Path) -> Result<Self, Fault> {
        let bad = |why: &dyn Display| Fault::input(printable(&format!("task {}: {why}", dir.display())));
        let canonical = dir.canonicalize().map_err(|cause| bad(&cause))?;
        let tree = Tree::open_as_is(&canonical).map_err(|cause| bad(&cause))?;
        let toml = read::text(&tree, "task.toml".as_ref()).map_err(|why| bad(&why))?;
        let config: Config = toml::from_str(&toml).map_err(|error| {
            Fault::input(toml_error(&dir.join("task.toml").to_string_lossy(), &toml, &error))
        })?;
        steps::check_names(&config.steps).map_err(|why| bad(&why))?;
        let shared = SharedWorkspace::of(&canonical).map_err(|why| bad(&why))?;
        let reader =
            Reader { tree: &tree, config: &config, digest: digest::digest(&tree, shared.as_ref())?, shared };
        let step = |step: &config::Step| {
            reader.task(step).map_err(|why| bad(&format_args!("step {}: {why}", step.name)))
        };
        let steps: Vec<_> = config.steps.iter().map(step).collect::<Result<_, _>>()?;
        match steps.first().cloned() {
            Some(first) if first.suite.is_some() => Err(bad(&"a suite's task cannot have steps")),
            Some(first) => Ok(Self { steps, ..first }),
            None => reader.task(&config::Step::default()).map_err(|why| bad(&why)),
        }
    }

    /// The tasks that `path` names: itself, or else those directly in it that are ready, by name.
    pub fn find(path: &Path) -> Result<Vec<PathBuf>, Fault> {
        let is_task = |dir: &Path| dir.join("task.toml").symlink_metadata().is_ok();
        if is_task(path) {
            return Ok(vec![path.to_owned()]);
        }
        let is_draft = |dir: &Path| dir.join(Self::NOT_READY).exists();
        let entries = fs::read_dir(path)
            .map_err(|cause| Fault::input(format_args!("task {}: {cause}", path.display())))?;
        let mut tasks: Vec<_> = entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|dir| is_task(dir) && !is_draft(dir))
            .collect();
        tasks.sort();
        if tasks.is_empty() {
            return Err(Fault::input(format_args!(
                "{} has no task.toml, and neither has any folder in it that is ready",
                path.display()
            )));
        }
        Ok(tasks)
    }

    /// The files that the agent starts from, if it starts from any.
    pub fn workspace(&self) -> Option<PathBuf> {
        let shared = self.shared_workspace.as_ref().map(|shared| shared.path.clone());
        shared.or_else(|| Some(self.dir.join("environment/workspace")).filter(|path| path.is_dir()))
    }

    /// The folder that no agent sees.
    pub fn tests(&self) -> PathBuf {
        self.dir.join("tests")
    }

    /// The folders that make up `/tests`, each laid over the one before.
    pub fn test_folders(&self) -> Vec<PathBuf> {
        [self.tests()].into_iter().chain(self.of_step("tests")).filter(|path| path.is_dir()).collect()
    }

    /// The folder that only the oracle sees, if it has a `solve.sh`.
    pub fn solution(&self) -> Option<PathBuf> {
        Some(self.solution_folder()).filter(|path| path.join("solve.sh").is_file())
    }

    /// That folder, whatever is in it.
    pub fn solution_folder(&self) -> PathBuf {
        self.of_step("solution").unwrap_or_else(|| self.dir.join("solution"))
    }

    /// The files that a step puts in the working directory before it begins.
    pub fn step_files(&self) -> Option<PathBuf> {
        self.of_step("workdir")
    }

    /// `trajectory.json`: what the agent is to take as its own past.
    pub fn history(&self) -> Result<Option<Vec<u8>>, Fault> {
        let name = self.step.iter().flat_map(|step| ["steps", &step.name]).chain(["trajectory.json"]);
        let name = PathBuf::from_iter(name);
        let Some(bytes) = Tree::open_as_is(&self.dir)?.read(&name, MAX_HISTORY_BYTES)? else {
            return Ok(None);
        };
        match serde_json::from_slice::<serde_json::Value>(&bytes) {
            Ok(history) if history["steps"].is_array() => Ok(Some(bytes)),
            _ => Err(Fault::input(printable(&format!(
                "{} is no ATIF trajectory with `steps`; mend or remove it",
                self.dir.join(name).display()
            )))),
        }
    }

    /// Fails unless its folders have a `test.sh`.
    pub fn check_test_script(&self) -> Result<(), String> {
        match self.test_folders().iter().rev().find_map(|it| it.join("test.sh").symlink_metadata().ok()) {
            Some(meta) if meta.is_file() => Ok(()),
            Some(_) => Err("tests/test.sh must be a regular file".into()),
            None => Err("tests/test.sh is missing; see docs/tasks.md for the layout".into()),
        }
    }

    fn of_step(&self, folder: &str) -> Option<PathBuf> {
        Some(self.dir.join("steps").join(&self.step.as_ref()?.name).join(folder)).filter(|path| path.is_dir())
    }
}

#[cfg(test)]
mod tests;
