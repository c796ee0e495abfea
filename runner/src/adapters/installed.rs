//! Installs an adapter's package on first use: in a room, through a registry rule, into a read-only cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_adapters::{Install, Manifest, PREFIX};
use examroom_grader::{Fault, FaultKind, Layout, Log};
use examroom_policies::Policy;
use examroom_sandbox::trees::{CopyOptions, Tree};
use examroom_sandbox::{Command, Mount, SYSTEM_PATH, Site};

use super::errand::Errand;
use crate::Harness;

const MAX_TIME: Duration = Duration::from_secs(30 * 60);
const MAX_BYTES: u64 = 8 << 30;
/// What the room made lies a level down, so that it cannot stand in for the cache's own files.
const FILES: &str = "files";
const SHOWN_LINES: usize = 12;

/// A package in the cache.
#[derive(Clone, Debug)]
pub(super) struct Installed {
    pub(super) mount: Mount,
    pub(super) runtime: Runtime,
}

/// The Node or Python that installs and runs it. It is not on the agent's `PATH`, which is the task's.
#[derive(Clone, Debug)]
pub(super) struct Runtime {
    pub(super) program: PathBuf,
    pub(super) grants: Vec<PathBuf>,
}

struct Order<'a> {
    harness: &'a Harness,
    install: &'a Install,
    runtime: Runtime,
    policy: Policy,
}

impl Installed {
    /// `None` for a manifest that installs nothing.
    pub(super) fn of(harness: &Harness, manifest: &Manifest) -> Result<Option<Self>, Fault> {
        let Some(install) = &manifest.install else { return Ok(None) };
        let order = Order::new(harness, install)?;
        let slot = format!("{}-{}", manifest.name, install.version);
        let fill = |prefix: &Path| {
            (harness.note)(&format!(
                "Installing {} {} into {}",
                install.package,
                install.version,
                prefix.display()
            ));
            order.fill(prefix).map_err(|fault| fault.message)
        };
        let prefix =
            harness.toolchains()?.keep(&slot, &order.identity(), &harness.note, &fill).map_err(missing)?;
        let mount = Mount { source: prefix.join(FILES), target: PREFIX.into(), writable: false };
        Ok(Some(Self { mount, runtime: order.runtime }))
    }

    /// Downloads the package even if it is installed, so that the store has it.
    pub(super) fn fetch(harness: &Harness, install: &Install) -> Result<(), Fault> {
        let site = harness.scratch()?;
        Order::new(harness, install)?.run(&site, site.path()).map(drop)
    }

    pub(super) fn add_to(&self, mounts: &mut Vec<Mount>, grants: &mut Vec<PathBuf>) {
        mounts.push(self.mount.clone());
        grants.extend(self.runtime.grants.clone());
    }
}

impl Runtime {
    /// One that `is_portable` needs nothing of the host's but its own folder.
    pub(super) fn find(harness: &Harness, install: &Install, is_portable: bool) -> Result<Self, Fault> {
        let (toolchains, (name, program)) = (harness.toolchains()?, install.toolchain());
        let (bin, grants) = match install.runtime.is_some() || is_portable {
            true => toolchains
                .install_package(install.runtime_package(), &harness.note)
                .map(|it| (it.join("bin"), vec![it])),
            false => toolchains.find_or_install(name, &harness.note).map(|it| (it.bin, it.grants)),
        }
        .map_err(missing)?;
        Ok(Self { program: bin.join(program), grants })
    }
}

impl<'a> Order<'a> {
    /// Of the operator's policy it takes only the way to the registry, and the denials.
    fn new(harness: &'a Harness, install: &'a Install) -> Result<Self, Fault> {
        let mut policy = Policy::default();
        policy.toolchains.push(install.toolchain().0.into());
        policy.network = harness.policy.registries_only().network;
        policy.network.registries.retain(|registry| registry.kind == install.registry());
        // The date hides a task's future, and the agent is no part of that.
        policy.network.registries.iter_mut().for_each(|registry| registry.as_of = None);
        if policy.network.registries.is_empty() {
            let text = format!("version = 1\n[[network.registry]]\nkind = \"{}\"\n", install.registry());
            policy.merge(Policy::parse("the agent's install", &text).map_err(Fault::input)?);
        }
        let ceiling = harness.ceiling.as_ref().and_then(|ceiling| ceiling.limits().disk);
        policy.limits.disk = Some(ceiling.unwrap_or(MAX_BYTES).min(MAX_BYTES));
        Ok(Self { harness, install, runtime: Runtime::find(harness, install, false)?, policy })
    }

    /// What one policy's registry served is not reused under another's.
    fn identity(&self) -> String {
        let named =
            self.policy.network.registries.iter().filter(|it| it.url.is_some() || it.upstream.is_some());
        let places = named.flat_map(|it| {
            [it.url.as_ref().map(ToString::to_string), it.upstream.as_ref().map(ToString::to_string)]
        });
        let words = self.install.command(&self.runtime.program).into_iter().chain(places.flatten());
        words.collect::<Vec<_>>().join("\n")
    }

    fn fill(&self, prefix: &Path) -> Result<(), Fault> {
        fs::create_dir_all(prefix).map_err(Fault::file("create", prefix))?;
        let site = self.harness.scratch()?;
        let made = self.run(&site, prefix)?;
        Tree::open(&made)?.copy_to(&prefix.join(FILES), &CopyOptions::default())?;
        Ok(())
    }

    /// Leaves its logs in `logs`, and returns the site's folder that has the package.
    fn run(&self, site: &Site, logs: &Path) -> Result<PathBuf, Fault> {
        let made = site.folder(FILES)?;
        let layout = Layout {
            mounts: vec![Mount { source: made.clone(), target: PREFIX.into(), writable: true }],
            grants: self.runtime.grants.clone(),
            time: Some(MAX_TIME),
            ..Layout::default()
        };
        let mut command = Command::new(self.install.command(&self.runtime.program));
        command.env.insert(
            "PATH".into(),
            format!("{}:{SYSTEM_PATH}", self.runtime.program.with_file_name("").display()),
        );
        let mut log = Log::create(&logs.join("install.log"))?;
        let audit = &logs.join("audit.jsonl");
        let errand = Errand { harness: self.harness, policy: self.policy.clone(), site, layout, audit };
        let (ending, printed) = (errand.run(&command, &mut log)?, log.finish()?);
        if ending.success() {
            return Ok(made);
        }
        let lines = Vec::from_iter(printed.lines());
        let advice = match self.harness.options.offline {
            true => {
                "With --offline it must be in the store: run `examroom store prefetch --agent` for it first."
            }
            false => "Check the package and version in the manifest, and the registry.",
        };
        Err(missing(format_args!(
            "cannot install {} {}: the installer {ending}\n{}\n{advice}",
            self.install.package,
            self.install.version,
            lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
        )))
    }
}

fn missing(why: impl std::fmt::Display) -> Fault {
    Fault::new(FaultKind::Toolchain, why)
}
