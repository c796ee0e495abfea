//! The four setups, and what a result says of one.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{SelfCheckRecord, ServerRecord};

/// What an agent works with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Setup {
    /// One agent.
    #[default]
    #[serde(rename = "s1")]
    Single,
    /// One agent and a language server.
    #[serde(rename = "s1-lsp")]
    Lsp,
    /// One agent and a self-check.
    #[serde(rename = "s1-eval")]
    SelfCheck,
    /// An agent that starts sub-agents.
    #[serde(rename = "s3")]
    Subagents,
}

/// A trial's setup, and whether the agent took it up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetupRecord {
    /// Which one it was.
    pub name: Setup,
    /// Whether `uses` is above zero.
    pub used: bool,
    /// Questions that the language server answered, self-checks, or sub-agents.
    pub uses: u64,
    /// The server that answered the handshake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub language_server: Option<ServerRecord>,
    /// Each self-check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_check: Option<SelfCheckRecord>,
}

impl Setup {
    /// Every setup.
    pub const ALL: [Self; 4] = [Self::Single, Self::Lsp, Self::SelfCheck, Self::Subagents];

    /// Its name in flags, manifests and records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Single => "s1",
            Self::Lsp => "s1-lsp",
            Self::SelfCheck => "s1-eval",
            Self::Subagents => "s3",
        }
    }
}

impl FromStr for Setup {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|setup| setup.name() == text.replace('_', "-"));
        found.ok_or_else(|| format!("choose from {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl SetupRecord {
    /// A setup that was used this often.
    pub fn new(name: Setup, uses: u64) -> Self {
        Self { name, used: uses > 0, uses, language_server: None, self_check: None }
    }
}
