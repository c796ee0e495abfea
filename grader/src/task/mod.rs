//! A task folder in Harbor's layout. A task may come from anyone, so no link in it is followed.

mod config;
mod digest;
mod image;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use examroom_policies::{printable, toml_error};
use examroom_sandbox::trees::Tree;

use self::config::Config;
pub use self::digest::folder_digest;
pub use self::image::ImageWish;
use crate::Fault;

const MAX_TEXT_BYTES: u64 = 4 << 20;
const DEFAULT_VERIFIER_SECONDS: f64 = 600.0;
/// Paths in a room that belong to the harness.
const RESERVED: [&str; 4] = ["/tests", "/solution", "/logs", "/run/examroom"];

/// A task that has been read and checked.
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
    /// Settings for any agent.
    pub agent: Phase,
    /// Settings for the oracle.
    pub solution: Phase,
    /// Settings for grading.
    pub verifier: Phase,
}

/// A task's settings for one room.
#[derive(Clone, Debug, Default)]
pub struct Phase {
    /// The time limit.
    pub time: Option<Duration>,
    /// Variables. Until [`Phase::fill`], a value may be `${NAME}` or `${NAME:-default}`.
    pub env: BTreeMap<String, String>,
}

impl Task {
    /// Reads the task in `dir`.
    pub fn load(dir: &Path) -> Result<Self, Fault> {
        let bad = |why: &dyn Display| {
            Fault::input(format_args!("task {}: {why}", printable(&dir.to_string_lossy())))
        };
        let canonical = dir.canonicalize().map_err(|cause| bad(&cause))?;
        let tree = Tree::open_as_is(&canonical).map_err(|cause| bad(&cause))?;
        let text = |name: &str| -> Result<String, Fault> {
            let bytes = tree.read(name.as_ref(), MAX_TEXT_BYTES).map_err(|cause| bad(&cause))?;
            let bytes = bytes
                .ok_or_else(|| bad(&format_args!("{name} is missing; see docs/tasks.md for the layout")))?;
            let text = String::from_utf8(bytes)
                .map_err(|_| bad(&format_args!("{name} is not UTF-8; save it as UTF-8")))?;
            Ok(text.trim_start_matches('\u{feff}').to_owned())
        };
        let toml = text("task.toml")?;
        let config: Config = toml::from_str(&toml).map_err(|error| {
            Fault::input(toml_error(&dir.join("task.toml").to_string_lossy(), &toml, &error))
        })?;
        if let Some(key) = config.unsupported() {
            return Err(bad(&format_args!("this version cannot run a task that sets `{key}`")));
        }
        let instruction = without_canary(&text("instruction.md")?);
        check_folders(&canonical).map_err(|why| bad(&why))?;

        let phase = |key: &str,
                     seconds: Option<f64>,
                     env: &BTreeMap<String, String>|
         -> Result<Phase, Fault> {
            let valid = |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
            let invalid = || bad(&format_args!("[{key}] timeout_sec must be a positive number of seconds"));
            let time = seconds.map(|seconds| valid(seconds).ok_or_else(invalid)).transpose()?;
            Ok(Phase { time, env: config.environment.env.clone().into_iter().chain(env.clone()).collect() })
        };
        let suite = config.metadata.get("examroom_suite").map(|suite| suite.as_str().map(str::to_owned));
        let folder_name = canonical.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let workdir = workdir(config.environment.workdir.as_deref()).map_err(|why| bad(&why))?;
        Ok(Self {
            name: config.task.as_ref().and_then(|task| task.name.clone()).unwrap_or(folder_name),
            instruction,
            suite: suite
                .map(|name| name.ok_or_else(|| bad(&"[metadata] examroom_suite must be a string")))
                .transpose()?,
            image: ImageWish::of(&config, &canonical, &workdir),
            workdir,
            digest: digest::digest(&tree)?,
            agent: phase("agent", config.agent.timeout_sec, &BTreeMap::new())?,
            solution: phase("agent", config.agent.timeout_sec, &config.solution.env)?,
            verifier: phase(
                "verifier",
                config.verifier.timeout_sec.or(Some(DEFAULT_VERIFIER_SECONDS)),
                &config.verifier.env,
            )?,
            dir: canonical,
        })
    }

    /// The tasks that `path` names: itself, or else those directly in it, by name.
    pub fn find(path: &Path) -> Result<Vec<PathBuf>, Fault> {
        let is_task = |dir: &Path| dir.join("task.toml").symlink_metadata().is_ok();
        if is_task(path) {
            return Ok(vec![path.to_owned()]);
        }
        let entries = fs::read_dir(path)
            .map_err(|cause| Fault::input(format_args!("task {}: {cause}", path.display())))?;
        let mut tasks: Vec<_> =
            entries.flatten().map(|entry| entry.path()).filter(|dir| is_task(dir)).collect();
        tasks.sort();
        if tasks.is_empty() {
            return Err(Fault::input(format_args!(
                "{} has no task.toml, and neither has any folder in it",
                path.display()
            )));
        }
        Ok(tasks)
    }

    /// The files that the agent starts from, if it starts from any.
    pub fn workspace(&self) -> Option<PathBuf> {
        Some(self.dir.join("environment/workspace")).filter(|path| path.is_dir())
    }

    /// The folder that no agent sees.
    pub fn tests(&self) -> PathBuf {
        self.dir.join("tests")
    }

    /// The folder that only the oracle sees, if it has a `solve.sh`.
    pub fn solution(&self) -> Option<PathBuf> {
        Some(self.dir.join("solution")).filter(|path| path.join("solve.sh").is_file())
    }
}

impl Phase {
    /// Fills in `${NAME}` values from `granted`, the variables that the operator's policy gives the room.
    pub fn fill(&self, granted: &BTreeMap<String, String>) -> Result<Self, Fault> {
        let fill = |value: &String| {
            let Some(reference) = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else {
                return Ok(value.clone());
            };
            let (name, default) =
                reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
            granted.get(name).map(String::as_str).or(default).map(str::to_owned).ok_or_else(|| {
                let name = printable(name);
                Fault::input(format_args!(
                    "the task asks for the host's variable {name}; to allow that, set it and add `pass = [\"{name}\"]` \
                     under [environment] in a policy"
                ))
            })
        };
        let env = self
            .env
            .iter()
            .map(|(name, value)| Ok((name.clone(), fill(value)?)))
            .collect::<Result<_, Fault>>()?;
        Ok(Self { time: self.time, env })
    }
}

fn check_folders(dir: &Path) -> Result<(), String> {
    for name in ["environment", "environment/workspace", "tests", "solution", "controls"] {
        if dir.join(name).symlink_metadata().is_ok_and(|meta| !meta.is_dir()) {
            return Err(format!("{name} must be a real folder, not a link or a file"));
        }
    }
    match dir.join("tests/test.sh").symlink_metadata() {
        Ok(meta) if meta.is_file() => Ok(()),
        Ok(_) => Err("tests/test.sh must be a regular file".into()),
        Err(_) => Err("tests/test.sh is missing; see docs/tasks.md for the layout".into()),
    }
}

fn workdir(setting: Option<&str>) -> Result<PathBuf, String> {
    let path = Path::new(setting.unwrap_or("/app"));
    let plain = path.is_absolute() && path.components().all(|part| part != Component::ParentDir);
    if !plain
        || RESERVED.iter().any(|reserved| path.starts_with(reserved) || Path::new(reserved).starts_with(path))
    {
        return Err(format!(
            "[environment] workdir must be an absolute path apart from {}",
            RESERVED.join(", ")
        ));
    }
    Ok(path.components().collect())
}

/// Benchmarks open their instructions with a comment that marks them for removal from training data.
fn without_canary(text: &str) -> String {
    let is_canary = |line: &&str| {
        let line = line.trim();
        (line.starts_with('#') || line.starts_with("<!--")) && line.to_lowercase().contains("canary")
    };
    text.split_inclusive('\n').skip_while(is_canary).skip_while(|line| line.trim().is_empty()).collect()
}

#[cfg(test)]
mod tests;
