//! `task.toml`, as Harbor 0.26 defines it. Unlike Harbor, a misspelt key is an error.

use std::collections::BTreeMap;

use examroom_policies::{Limits, TaskHost};
use serde::Deserialize;

use super::values::{
    Count, Cpus, Linux, Megabytes, OrText, Size, Switch, Thresholds, Timeout, User, Version,
};
use super::{Artifact, Collect, Healthcheck, McpServer, Reach, Strategy};

/// The least that a room can be held to.
const MIN_MEMORY: u64 = 8 << 20;
const MIN_CPUS: f64 = 0.01;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    schema_version: Option<Version>,
    version: Option<Version>,
    source: Option<String>,
    pub(super) artifacts: Vec<OrText<Artifact>>,
    pub(super) multi_step_reward_strategy: Strategy,
    pub(super) steps: Vec<Step>,
    pub(super) task: Package,
    pub(super) metadata: toml::Table,
    pub(super) agent: Agent,
    pub(super) verifier: Verifier,
    pub(super) environment: Environment,
    pub(super) solution: Solution,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Package {
    pub(super) name: Option<String>,
    version: Option<Version>,
    description: String,
    keywords: Vec<String>,
    authors: Vec<OrText<Author>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Author {
    name: String,
    email: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Agent {
    pub(super) timeout_sec: Option<Timeout>,
    pub(super) user: Option<User>,
    network_mode: Option<NetworkMode>,
    allowed_hosts: Option<Vec<TaskHost>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Verifier {
    pub(super) timeout_sec: Option<Timeout>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) user: Option<User>,
    network_mode: Option<NetworkMode>,
    allowed_hosts: Option<Vec<TaskHost>>,
    environment_mode: Option<EnvironmentMode>,
    pub(super) environment: Option<Environment>,
    pub(super) collect: Vec<Collect>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Environment {
    pub(super) workdir: Option<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) docker_image: Option<String>,
    os: Option<Linux>,
    gpus: Option<Count>,
    gpu_types: Vec<String>,
    tpu: Option<Tpu>,
    pub(super) mcp_servers: Vec<McpServer>,
    pub(super) healthcheck: Option<Healthcheck>,
    pub(super) build_timeout_sec: Option<Timeout>,
    cpus: Option<Cpus>,
    memory: Option<Size>,
    memory_mb: Option<Megabytes>,
    storage: Option<Size>,
    storage_mb: Option<Megabytes>,
    pub(super) skills_dir: Option<String>,
    network_mode: Option<NetworkMode>,
    allowed_hosts: Option<Vec<TaskHost>>,
    allow_internet: Option<Switch>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tpu {
    r#type: String,
    topology: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Solution {
    pub(super) env: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Step {
    pub(super) name: String,
    pub(super) agent: Agent,
    pub(super) verifier: Verifier,
    pub(super) min_reward: Option<Thresholds>,
    pub(super) healthcheck: Option<Healthcheck>,
    pub(super) artifacts: Vec<OrText<Artifact>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum NetworkMode {
    Public,
    NoNetwork,
    Allowlist,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum EnvironmentMode {
    Shared,
    Separate,
}

impl From<String> for Author {
    fn from(name: String) -> Self {
        Self { name, ..Self::default() }
    }
}

impl Agent {
    pub(super) fn reach(&self) -> Result<Option<Reach>, String> {
        reach("agent", self.network_mode, self.allowed_hosts.as_ref())
    }
}

impl Verifier {
    pub(super) fn reach(&self) -> Result<Option<Reach>, String> {
        reach("verifier", self.network_mode, self.allowed_hosts.as_ref())
    }

    /// `None` if this table does not say.
    pub(super) fn is_separate(&self) -> Result<Option<bool>, String> {
        match (self.environment_mode, &self.environment) {
            (Some(EnvironmentMode::Shared), Some(_)) => {
                Err("[verifier.environment] does not go with environment_mode = \"shared\"; remove one"
                    .into())
            }
            (None, None) => Ok(None),
            (mode, _) => Ok(Some(mode != Some(EnvironmentMode::Shared))),
        }
    }
}

impl Environment {
    pub(super) fn reach(&self) -> Result<Reach, String> {
        let old = self.allow_internet.as_ref().map(|it| if it.0 { Reach::Public } else { Reach::NoNetwork });
        Ok(reach("environment", self.network_mode, self.allowed_hosts.as_ref())?.or(old).unwrap_or_default())
    }

    /// As for Docker, 0 is no limit.
    pub(super) fn limits(&self) -> Result<Limits, String> {
        let bytes = |key: &str, old: &Option<Size>, new: &Option<Megabytes>| match (old, new) {
            (Some(old), Some(new)) if old.0 != new.0 => {
                Err(format!("`{key}` and `{key}_mb` differ; keep one"))
            }
            _ => Ok(old.as_ref().map(|it| it.0).or(new.as_ref().map(|it| it.0)).filter(|bytes| *bytes > 0)),
        };
        Ok(Limits {
            memory: bytes("memory", &self.memory, &self.memory_mb)?.map(|bytes| bytes.max(MIN_MEMORY)),
            disk: bytes("storage", &self.storage, &self.storage_mb)?,
            cpus: self.cpus.as_ref().filter(|cpus| cpus.0 > 0.0).map(|cpus| cpus.0.max(MIN_CPUS)),
            ..Limits::default()
        })
    }

    /// Refuses what no room can give, and without which the verdict would be wrong.
    pub(super) fn check_supported(&self) -> Result<(), String> {
        let settings = [
            ("os", self.os.as_ref().is_some_and(|is_linux| !is_linux.0)),
            ("gpus", self.gpus.as_ref().is_some_and(|count| count.0 > 0)),
            ("tpu", self.tpu.is_some()),
        ];
        match settings.into_iter().find(|(_, is_set)| *is_set) {
            Some((key, _)) => Err(format!("this version cannot run a task that sets `environment.{key}`")),
            None => Ok(()),
        }
    }
}

fn reach(
    table: &str,
    mode: Option<NetworkMode>,
    hosts: Option<&Vec<TaskHost>>,
) -> Result<Option<Reach>, String> {
    match (mode, hosts.cloned().unwrap_or_default()) {
        (Some(NetworkMode::Allowlist), hosts) => Ok(Some(Reach::Allowlist { hosts })),
        (_, hosts) if !hosts.is_empty() => Err(needs_mode(table)),
        (Some(NetworkMode::Public), _) => Ok(Some(Reach::Public)),
        (Some(NetworkMode::NoNetwork), _) => Ok(Some(Reach::NoNetwork)),
        // An empty list with no mode may be meant as no network.
        (None, _) => hosts.map_or(Ok(None), |_| Err(needs_mode(table))),
    }
}

fn needs_mode(table: &str) -> String {
    format!("[{table}] allowed_hosts needs network_mode = \"allowlist\" beside it")
}
