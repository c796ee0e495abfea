//! From `task.toml` and the folders beside it to a [`Task`], or to one of its steps.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use examroom_sandbox::trees::Tree;

use super::config::{self, Config, Environment};
use super::{Artifact, ImageWish, McpServer, Phase, Separate, SharedWorkspace, Step, Task};

const MAX_TEXT_BYTES: u64 = 4 << 20;
const DEFAULT_VERIFIER_TIME: Duration = Duration::from_secs(600);
const OWN_KEYS: [&str; 2] = ["examroom_suite", "examroom_grade_in_place"];
/// Paths in a room that belong to the harness.
const RESERVED: [&str; 4] = ["/tests", "/solution", "/logs", "/run/examroom"];

pub(super) struct Reader<'a> {
    pub(super) tree: &'a Tree,
    pub(super) config: &'a Config,
    pub(super) digest: String,
    pub(super) shared: Option<SharedWorkspace>,
}

impl Reader<'_> {
    /// The task as `step` has it. A step with no name is the whole of a task that has none.
    pub(super) fn task(&self, step: &config::Step) -> Result<Task, String> {
        let (dir, config) = (self.tree.path(), self.config);
        let Config { environment, agent, verifier, metadata, .. } = config;
        let own = if step.name.is_empty() { PathBuf::new() } else { Path::new("steps").join(&step.name) };
        check_folders(dir, &own, self.shared.is_some())?;
        environment.check_supported()?;
        check_own_keys(metadata)?;

        let agent_phase = Phase {
            time: step.agent.timeout_sec.as_ref().or(agent.timeout_sec.as_ref()).map(|time| time.0),
            env: environment.env.clone(),
            reach: step.agent.reach()?.or(agent.reach()?).unwrap_or(environment.reach()?),
            limits: environment.limits()?,
        };
        let workdir = workdir(environment.workdir.as_deref())?;
        let user = step.verifier.user.as_ref().or(verifier.user.as_ref()).map(|user| user.0.clone());
        let image = ImageWish::of(environment, &dir.join("environment"), &workdir).map(|wish| ImageWish {
            agent_user: step.agent.user.as_ref().or(agent.user.as_ref()).map(|user| user.0.clone()),
            verifier_user: user,
            ..wish
        });
        let separate = self.separate(step, &own)?;
        let mut grading = self.verifier_phase(step, environment)?;
        separate.iter().for_each(|separate| grading.reach = separate.phase.reach.clone());
        let artifacts = config.artifacts.iter().chain(&step.artifacts).map(|it| it.0.clone());
        let task = Task {
            dir: dir.into(),
            name: config
                .task
                .name
                .clone()
                .unwrap_or(dir.file_name().unwrap_or_default().to_string_lossy().into()),
            instruction: without_canary(&text(self.tree, &own.join("instruction.md"))?),
            workdir,
            suite: setting(metadata, "examroom_suite", "a string", |it| it.as_str().map(str::to_owned))?,
            needs_live_room: setting(
                metadata,
                "examroom_grade_in_place",
                "true or false",
                toml::Value::as_bool,
            )?
            .unwrap_or(false),
            image,
            digest: self.digest.clone(),
            shared_workspace: self.shared.clone(),
            solution: Phase { env: merged(&[&environment.env, &config.solution.env]), ..agent_phase.clone() },
            agent: agent_phase,
            verifier: grading,
            separate,
            healthcheck: environment.healthcheck.clone(),
            skills: environment.skills_dir.clone().filter(|path| !path.is_empty()),
            mcp_servers: McpServer::complete(&environment.mcp_servers)?,
            artifacts: Artifact::complete(artifacts.collect())?,
            collect: verifier.collect.iter().chain(&step.verifier.collect).cloned().collect(),
            step: (!step.name.is_empty()).then(|| Step {
                name: step.name.clone(),
                healthcheck: step.healthcheck.clone(),
                min_reward: step.min_reward.clone().map(|least| least.0).unwrap_or_default(),
            }),
            steps: Vec::new(),
            strategy: config.multi_step_reward_strategy,
        };
        if task.separate.as_ref().is_none_or(|separate| separate.image.is_none()) {
            task.check_test_script()?;
        }
        Ok(task)
    }

    fn verifier_phase(&self, step: &config::Step, environment: &Environment) -> Result<Phase, String> {
        let (own, shared) = (&step.verifier, &self.config.verifier);
        let time = own.timeout_sec.as_ref().or(shared.timeout_sec.as_ref());
        Ok(Phase {
            time: Some(time.map_or(DEFAULT_VERIFIER_TIME, |time| time.0)),
            env: merged(&[&environment.env, &shared.env, &own.env]),
            reach: own.reach()?.or(shared.reach()?).unwrap_or(environment.reach()?),
            limits: environment.limits()?,
        })
    }

    fn separate(&self, step: &config::Step, own: &Path) -> Result<Option<Separate>, String> {
        let (dir, shared) = (self.tree.path(), &self.config.verifier);
        if step.verifier.is_separate()?.or(shared.is_separate()?) != Some(true) {
            return Ok(None);
        }
        let given = step.verifier.environment.as_ref().or(shared.environment.as_ref());
        let environment = given.unwrap_or(&self.config.environment);
        environment.check_supported()?;
        // No workspace is mounted there, so it may be `/` or `/tests`.
        let chosen = environment.workdir.as_ref().map(PathBuf::from);
        if chosen.as_ref().is_some_and(|path| !is_plain(path)) {
            return Err("[verifier.environment] workdir must be an absolute path".into());
        }
        let places = [(&step.verifier, dir.join(own)), (shared, dir.into())];
        let image = places.iter().skip(usize::from(step.name.is_empty())).find_map(|(verifier, folder)| {
            let name = verifier.environment.as_ref().and_then(|it| it.docker_image.clone());
            ImageWish::of_verifier(name, environment, &folder.join("tests"))
        });
        Ok(Some(Separate {
            image,
            workdir: chosen,
            healthcheck: environment.healthcheck.clone(),
            phase: self.verifier_phase(step, environment)?,
        }))
    }
}

/// A file of the task's, which must be there.
pub(super) fn text(tree: &Tree, name: &Path) -> Result<String, String> {
    let (bytes, name) = (tree.read(name, MAX_TEXT_BYTES).map_err(|cause| cause.to_string())?, name.display());
    let bytes = bytes.ok_or_else(|| format!("{name} is missing; see docs/tasks.md for the layout"))?;
    let text = String::from_utf8(bytes).map_err(|_| format!("{name} is not UTF-8; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// `[metadata]` is the author's, so only a slip for one of our keys is refused.
fn check_own_keys(metadata: &toml::Table) -> Result<(), String> {
    let mut pairs = metadata.keys().flat_map(|key| OWN_KEYS.map(|own| (key, own)));
    let is_slip = |(key, own): &(&String, &str)| {
        key != own
            && key.len() < 2 * own.len()
            && strsim::damerau_levenshtein(&key.to_lowercase().replace('-', "_"), own) <= 2
    };
    pairs
        .find(is_slip)
        .map_or(Ok(()), |(key, own)| Err(format!("[metadata] has {key:?}; did you mean `{own}`?")))
}

fn setting<T>(
    metadata: &toml::Table,
    key: &str,
    expected: &str,
    read: impl Fn(&toml::Value) -> Option<T>,
) -> Result<Option<T>, String> {
    let read = |value| read(value).ok_or_else(|| format!("[metadata] {key} must be {expected}"));
    metadata.get(key).map(read).transpose()
}

fn merged(tables: &[&BTreeMap<String, String>]) -> BTreeMap<String, String> {
    tables.iter().flat_map(|table| (*table).clone()).collect()
}

fn check_folders(dir: &Path, own: &Path, shares_workspace: bool) -> Result<(), String> {
    let shared = ["environment", "environment/workspace", "tests", "solution", "controls"].map(PathBuf::from);
    let of_step = ["steps".into(), own.into(), own.join("tests"), own.join("solution"), own.join("workdir")];
    let shared = shared.into_iter().filter(|name| !(shares_workspace && name.ends_with("workspace")));
    let mut all = shared.chain(of_step.into_iter().filter(|_| own != Path::new("")));
    match all.find(|name| dir.join(name).symlink_metadata().is_ok_and(|meta| !meta.is_dir())) {
        Some(name) => Err(format!("{} must be a real folder, not a link or a file", name.display())),
        None => Ok(()),
    }
}

fn workdir(setting: Option<&str>) -> Result<PathBuf, String> {
    let path = Path::new(setting.unwrap_or("/app"));
    if !is_plain(path)
        || RESERVED.iter().any(|reserved| path.starts_with(reserved) || Path::new(reserved).starts_with(path))
    {
        return Err(format!(
            "[environment] workdir must be an absolute path apart from {}",
            RESERVED.join(", ")
        ));
    }
    Ok(path.components().collect())
}

fn is_plain(path: &Path) -> bool {
    path.is_absolute() && path.components().all(|part| part != Component::ParentDir)
}

/// Benchmarks open their instructions with a comment that marks them for removal from training data.
fn without_canary(text: &str) -> String {
    let is_canary = |line: &&str| {
        let line = line.trim();
        (line.starts_with('#') || line.starts_with("<!--")) && line.to_lowercase().contains("canary")
    };
    text.split_inclusive('\n').skip_while(is_canary).skip_while(|line| line.trim().is_empty()).collect()
}
