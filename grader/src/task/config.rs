//! `task.toml`, as Harbor 0.25 defines it. Unlike Harbor, a misspelt key is an error.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

/// A key whose value has no bearing on a run.
type Unused = Option<IgnoredAny>;
/// A name or a number. Only a run on an image looks at it.
type User = toml::Value;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    schema_version: Unused,
    version: Unused,
    source: Unused,
    artifacts: Unused,
    multi_step_reward_strategy: Unused,
    steps: Vec<IgnoredAny>,
    pub(super) task: Option<Package>,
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
    version: Unused,
    description: Unused,
    keywords: Unused,
    authors: Unused,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Agent {
    pub(super) timeout_sec: Option<f64>,
    pub(super) user: Option<User>,
    network_mode: Unused,
    allowed_hosts: Unused,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Verifier {
    pub(super) timeout_sec: Option<f64>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) user: Option<User>,
    network_mode: Unused,
    allowed_hosts: Unused,
    environment_mode: Unused,
    pub(super) environment: Unused,
    collect: Vec<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Environment {
    pub(super) workdir: Option<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) docker_image: Option<String>,
    os: Option<String>,
    gpus: u32,
    mcp_servers: Vec<IgnoredAny>,
    healthcheck: Unused,
    tpu: Unused,
    pub(super) build_timeout_sec: Option<toml::Value>,
    cpus: Unused,
    memory: Unused,
    memory_mb: Unused,
    storage: Unused,
    storage_mb: Unused,
    gpu_types: Unused,
    skills_dir: Unused,
    network_mode: Unused,
    allowed_hosts: Unused,
    allow_internet: Unused,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Solution {
    pub(super) env: BTreeMap<String, String>,
}

impl Config {
    /// The first setting that this version cannot honour, and without which the verdict would be wrong.
    pub(super) fn unsupported(&self) -> Option<&'static str> {
        let environment = &self.environment;
        let settings = [
            ("steps", !self.steps.is_empty()),
            ("verifier.collect", !self.verifier.collect.is_empty()),
            ("environment.os", environment.os.as_ref().is_some_and(|os| os != "linux")),
            ("environment.gpus", environment.gpus > 0),
            ("environment.tpu", environment.tpu.is_some()),
            ("environment.mcp_servers", !environment.mcp_servers.is_empty()),
            ("environment.healthcheck", environment.healthcheck.is_some()),
        ];
        settings.into_iter().find_map(|(key, set)| set.then_some(key))
    }
}
