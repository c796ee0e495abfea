//! What a task asks for one room.

use std::collections::BTreeMap;
use std::time::Duration;

use examroom_policies::{Limits, TaskHost};
use serde::{Deserialize, Serialize};

/// A task's settings for one room.
#[derive(Clone, Debug, Default)]
pub struct Phase {
    /// The time limit.
    pub time: Option<Duration>,
    /// Variables. Until [`Phase::fill`], a value may be `${NAME}` or `${NAME:-default}`.
    pub env: BTreeMap<String, String>,
    /// The network.
    pub reach: Reach,
    /// Processors, memory and disk.
    pub limits: Limits,
}

/// The network that a task asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "kebab-case")]
pub enum Reach {
    /// It does not say, which to Harbor is `public`.
    #[default]
    Unstated,
    /// Any host.
    Public,
    /// Some hosts.
    Allowlist {
        /// Which.
        hosts: Vec<TaskHost>,
    },
    /// None.
    NoNetwork,
}

/// Gives the value of a variable of the host's, or `None` to withhold it.
pub type Lookup<'a> = dyn FnMut(&str) -> Option<String> + 'a;

impl Phase {
    /// Fills in `${NAME}` values. A variable whose value is withheld, and has no default, is left out.
    pub fn fill(&mut self, lookup: &mut Lookup) {
        let fill = |(name, value): (String, String)| {
            let reference = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
            Some((name, reference.map_or(Some(value.clone()), |reference| resolve(reference, lookup))?))
        };
        self.env = std::mem::take(&mut self.env).into_iter().filter_map(fill).collect();
    }
}

impl Reach {
    /// The only hosts that it wants, if it names them.
    pub fn hosts(&self) -> Option<&[TaskHost]> {
        match self {
            Self::Unstated | Self::Public => None,
            Self::Allowlist { hosts } => Some(hosts),
            Self::NoNetwork => Some(&[]),
        }
    }
}

/// `reference` is `NAME` or `NAME:-default`.
pub(super) fn resolve(reference: &str, lookup: &mut Lookup) -> Option<String> {
    match reference.split_once(":-") {
        Some((name, default)) => lookup(name).or(Some(default.into())),
        None => lookup(reference),
    }
}
