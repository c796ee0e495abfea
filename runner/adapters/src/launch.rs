//! From a manifest's layers to one command.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_grader::McpServer;
use examroom_policies::Protocol;
use examroom_sandbox::HOME;

use crate::manifest::{Condition, Layer};
use crate::template::{Values, fill};
use crate::{Error, Manifest};

/// Programs refuse to start with no key. The gateway takes any.
const PLACEHOLDER_KEY: &str = "examroom-placeholder";

/// What a launch depends on.
#[derive(Clone, Debug)]
pub struct Situation<'a> {
    /// The protocol of the gateway's rule.
    pub protocol: Protocol,
    /// The rule's URL, as the room reaches it.
    pub url: &'a str,
    /// The model's id.
    pub model: &'a str,
    /// How hard to reason.
    pub effort: Option<&'a str>,
    /// Whether it is billed to a subscription.
    pub is_subscription: bool,
    /// The setup and the instruction of a trial. Without them, a user is at the terminal.
    pub trial: Option<(&'a str, &'a str)>,
    /// The task's MCP servers.
    pub mcp_servers: &'a [McpServer],
    /// The workspace, in the room.
    pub workspace: &'a Path,
    /// The home folder, in the room.
    pub home: &'a Path,
    /// The interpreter that it runs on.
    pub runtime: Option<&'a Path>,
}

/// A command, and what it needs in its room.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The program and its arguments.
    pub argv: Vec<String>,
    /// Its variables.
    pub env: BTreeMap<String, String>,
    /// Files, by their path in the room's home.
    pub files: BTreeMap<PathBuf, String>,
    /// Its standard input, when no user is there.
    pub stdin: String,
}

impl Manifest {
    /// How to start it.
    pub fn launch(&self, situation: &Situation) -> Result<Launch, Error> {
        self.try_launch(situation).map_err(|why| Error(format!("{}: {why}", self.source)))
    }

    pub(crate) fn try_launch(&self, situation: &Situation) -> Result<Launch, String> {
        let conditions = situation.conditions();
        let chosen = self.when.iter().filter(|(condition, _)| conditions.contains(condition));
        let layers: Vec<_> = [&self.start].into_iter().chain(chosen.map(|(_, layer)| layer)).collect();
        let mut values = self.program_values(situation.runtime);
        values.extend(situation.values());
        values.insert("mcp_servers".into(), self.mcp_servers(situation.mcp_servers)?);
        Launch::new(&layers, values, &|_| None)
    }

    pub(crate) fn program_values(&self, runtime: Option<&Path>) -> Values {
        let installed = self.install.iter().flat_map(|install| install.values());
        let runtime = runtime.map(|path| ("runtime".into(), path.display().to_string()));
        installed.chain(runtime).chain([("home".into(), HOME.into())]).collect()
    }
}

impl Situation<'_> {
    fn conditions(&self) -> Vec<Condition> {
        let billing = if self.is_subscription { Condition::Subscription } else { Condition::Api };
        let mut all = vec![Condition::of_protocol(self.protocol), billing];
        all.extend(self.effort.map(|_| Condition::Effort));
        match self.trial.map(|(setup, _)| Condition::of_setup(setup)) {
            None => all.push(Condition::Interactive),
            Some(Some(Condition::S3)) => all.extend([Condition::S3, Condition::Unattended]),
            Some(setup) => {
                all.extend(setup.into_iter().chain([Condition::NoSubagents, Condition::Unattended]))
            }
        }
        all
    }

    fn values(&self) -> Values {
        let url = self.url.trim_end_matches('/');
        let (workspace, home) = (self.workspace.to_string_lossy(), self.home.to_string_lossy());
        let always = [
            ("url", url),
            ("url_without_v1", url.strip_suffix("/v1").unwrap_or(url)),
            ("key", PLACEHOLDER_KEY),
            ("model", self.model),
            ("workspace", &workspace),
            ("home", &home),
        ];
        let effort = self.effort.map(|effort| ("effort", effort));
        let instruction = self.trial.map(|(_, instruction)| ("instruction", instruction));
        let all = always.into_iter().chain(effort).chain(instruction);
        all.map(|(name, value)| (name.into(), value.into())).collect()
    }
}

impl Launch {
    /// `more` gives the names that are not among the values.
    pub(crate) fn new(
        layers: &[&Layer],
        mut values: Values,
        more: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        for (name, template) in layers.iter().flat_map(|layer| &layer.values) {
            let value = fill(template, &|name| values.get(name).cloned())?;
            values.insert(name.clone(), value);
        }
        let fill =
            |template: &String| fill(template, &|name| values.get(name).cloned().or_else(|| more(name)));
        let mut launch = Self::default();
        for layer in layers {
            if !layer.command.is_empty() {
                launch.argv.clear();
            }
            for word in layer.command.iter().chain(&layer.args) {
                launch.argv.push(fill(word)?);
            }
            for (name, value) in &layer.env {
                launch.env.insert(name.clone(), fill(value)?);
            }
            for (path, text) in &layer.files {
                launch.files.insert(path.clone(), fill(text)?);
            }
            if let Some(stdin) = &layer.stdin {
                launch.stdin = fill(stdin)?;
            }
        }
        Ok(launch)
    }
}
