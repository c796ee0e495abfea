//! Runs a package manager in a room that reaches only its registry.

use std::path::Path;
use std::time::Duration;

use examroom_grader::{Fault, FaultKind, Layout, Log};
use examroom_policies::{Policy, RegistryKind};
use examroom_sandbox::{Command, Site};

use crate::Harness;
use crate::adapters::Errand;

/// What the room made lies a level down, so that it cannot stand in for the cache's own files.
pub(crate) const FILES: &str = "files";
const MAX_TIME: Duration = Duration::from_secs(30 * 60);
const MAX_BYTES: u64 = 8 << 30;
const SHOWN_LINES: usize = 12;

pub(crate) struct Installer<'a> {
    pub(crate) harness: &'a Harness,
    policy: Policy,
}

impl<'a> Installer<'a> {
    /// Of the operator's policy it takes only the way to the registry, and the denials.
    pub(crate) fn new(harness: &'a Harness, kind: RegistryKind, toolchain: &str) -> Result<Self, Fault> {
        let mut policy = Policy::default();
        policy.toolchains.push(toolchain.into());
        policy.network = harness.policy.registries_only().network;
        policy.network.registries.retain(|registry| registry.kind == kind);
        // The date hides a task's future, and what is installed here is no part of that.
        policy.network.registries.iter_mut().for_each(|registry| registry.as_of = None);
        if policy.network.registries.is_empty() {
            let text = format!("version = 1\n[[network.registry]]\nkind = \"{kind}\"\n");
            policy.merge(Policy::parse("the install", &text).map_err(Fault::input)?);
        }
        let ceiling = harness.ceiling.as_ref().and_then(|ceiling| ceiling.limits().disk);
        policy.limits.disk = Some(ceiling.unwrap_or(MAX_BYTES).min(MAX_BYTES));
        Ok(Self { harness, policy })
    }

    /// Names an install in the cache. What one policy's registry served is not reused under another's.
    pub(crate) fn identity(&self, words: impl IntoIterator<Item = String>) -> String {
        let places = self.policy.network.registries.iter().flat_map(|it| {
            [it.url.as_ref().map(ToString::to_string), it.upstream.as_ref().map(ToString::to_string)]
        });
        words.into_iter().chain(places.flatten()).collect::<Vec<_>>().join("\n")
    }

    /// Leaves its logs in `logs`. A failure names `what` was wanted, and gives the advice.
    pub(crate) fn run(
        &self,
        site: &Site,
        layout: Layout,
        command: &Command,
        logs: &Path,
        (what, advice): (&str, &str),
    ) -> Result<(), Fault> {
        let mut log = Log::create(&logs.join("install.log"))?;
        let (audit, layout) = (&logs.join("audit.jsonl"), Layout { time: Some(MAX_TIME), ..layout });
        let errand = Errand { harness: self.harness, policy: self.policy.clone(), site, layout, audit };
        let (ending, printed) = (errand.run(command, &mut log)?, log.finish()?);
        if ending.success() {
            return Ok(());
        }
        let lines = Vec::from_iter(printed.lines());
        let last = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
        let why = format_args!("cannot install {what}: the installer {ending}\n{last}\n{advice}");
        Err(Fault::new(FaultKind::Toolchain, why))
    }
}
