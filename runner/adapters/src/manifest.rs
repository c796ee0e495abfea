//! The file format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use examroom_policies::{Protocol, printable, toml_error};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::mcp::Mcp;
use crate::{Error, Install, Subscription};

const VERSION: i64 = 1;

/// One agent's program: where it comes from, what it can do, and how it is started.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(rename = "version")]
    _version: i64,
    /// Its name for `--agent`, and in records.
    pub name: String,
    /// The model protocols that it speaks, best first.
    pub protocols: Vec<Protocol>,
    /// The provider when neither a flag nor the policy names one.
    pub provider: Option<String>,
    /// That provider's model, when neither names one.
    pub model: Option<String>,
    /// The setups that it supports.
    #[serde(default = "first_setup")]
    pub setups: Vec<String>,
    /// The tools with which it starts a sub-agent, as the model sees them.
    #[serde(default)]
    pub subagent_tools: Vec<String>,
    /// The folder in its home from which it reads skills.
    pub skills: Option<PathBuf>,
    #[serde(default)]
    pub(crate) mcp: Mcp,
    /// Without one, the program is already in the room.
    pub install: Option<Install>,
    /// The plan that it can be billed to, in place of a key.
    pub subscription: Option<Subscription>,
    pub(crate) start: Layer,
    #[serde(default)]
    pub(crate) when: BTreeMap<Condition, Layer>,
    /// Where it was read from.
    #[serde(skip)]
    pub source: String,
    /// What was read.
    #[serde(skip)]
    pub text: String,
}

/// A part of a launch. Its strings are templates.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Layer {
    /// Replaces the words so far.
    pub(crate) command: Vec<String>,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) files: BTreeMap<PathBuf, String>,
    pub(crate) stdin: Option<String>,
    /// More names for the templates of any layer.
    pub(crate) values: BTreeMap<String, String>,
}

/// When a layer applies. Layers are applied in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Condition {
    OpenaiChat,
    OpenaiResponses,
    AnthropicMessages,
    BedrockConverse,
    Api,
    Subscription,
    Effort,
    NoSubagents,
    S1,
    S1Lsp,
    S1Eval,
    S3,
    Interactive,
    Unattended,
}

impl Manifest {
    /// `source` names it in messages.
    pub fn parse(source: &str, text: &str) -> Result<Self, Error> {
        let invalid = |error| Error(toml_error(source, text, &error));
        let bad = |why: &str| Error(printable(&format!("{source}: {why}")).into_owned());
        // A later version may have keys that this one lacks, so its number is looked at first.
        let table: toml::Table = toml::from_str(text).map_err(invalid)?;
        match table.get("version").and_then(toml::Value::as_integer) {
            Some(VERSION) => {}
            Some(other) => return Err(bad(&format!("this examroom reads version {VERSION}, not {other}"))),
            None => return Err(bad(&format!("a manifest starts with `version = {VERSION}`"))),
        }
        let manifest =
            Self { source: source.into(), text: text.into(), ..toml::from_str(text).map_err(invalid)? };
        manifest.check().map_err(|why| bad(&why))?;
        Ok(manifest)
    }

    /// The digest of its text.
    pub fn sha256(&self) -> String {
        hex::encode(Sha256::digest(&self.text))
    }

    /// Whether it can be told how hard to reason.
    pub fn takes_effort(&self) -> bool {
        self.when.contains_key(&Condition::Effort)
    }
}

impl Condition {
    pub(crate) const SETUPS: [(&str, Self); 4] =
        [("s1", Self::S1), ("s1-lsp", Self::S1Lsp), ("s1-eval", Self::S1Eval), ("s3", Self::S3)];

    pub(crate) fn of_setup(name: &str) -> Option<Self> {
        Self::SETUPS.into_iter().find(|(known, _)| *known == name).map(|(_, condition)| condition)
    }

    pub(crate) fn of_protocol(protocol: Protocol) -> Self {
        match protocol {
            Protocol::OpenaiChat => Self::OpenaiChat,
            Protocol::OpenaiResponses => Self::OpenaiResponses,
            Protocol::AnthropicMessages => Self::AnthropicMessages,
            Protocol::BedrockConverse => Self::BedrockConverse,
        }
    }
}

fn first_setup() -> Vec<String> {
    vec!["s1".into()]
}
