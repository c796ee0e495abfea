//! What a run was given, as `result.json` and the seal name it.

use std::collections::BTreeSet;

use examroom_policies::Policy;
use examroom_proxy::redact_argument;
use examroom_sandbox::Command;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::rooms::Setting;

/// The policy in force. Its text is only hashed, since it may set a variable to a secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PolicyRecord {
    sources: Vec<PolicySource>,
    /// The registries' URLs, which may have come from a package manager's settings.
    registries: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct PolicySource {
    name: String,
    sha256: String,
}

/// What the agent was started with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Inputs {
    argv: Vec<String>,
    instruction_sha256: Option<String>,
    /// Names alone: even the hash of a secret lets it be guessed at.
    environment: BTreeSet<String>,
}

impl PolicyRecord {
    /// A trial that is resumed under another policy names both.
    pub(crate) fn add(&mut self, policy: &Policy) {
        for source in policy.sources() {
            let source = PolicySource { name: source.name.clone(), sha256: sha256(&source.text) };
            if !self.sources.contains(&source) {
                self.sources.push(source);
            }
        }
        let urls = policy.network.registries.iter().filter_map(|registry| registry.url.as_ref());
        self.registries.extend(urls.map(ToString::to_string));
    }
}

impl Inputs {
    pub(crate) fn new(setting: &Setting, command: &Command, instruction: &str) -> Self {
        Self {
            argv: command.argv.iter().map(|word| redact_argument(&word.to_string_lossy())).collect(),
            instruction_sha256: (!instruction.is_empty()).then(|| sha256(instruction)),
            environment: setting.env.keys().chain(command.env.keys()).cloned().collect(),
        }
    }
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
