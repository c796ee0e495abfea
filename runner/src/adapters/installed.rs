//! Installs an adapter's package on first use: in a room, through a registry rule, into a read-only cache.

use std::fs;
use std::path::{Path, PathBuf};

use examroom_adapters::{Install, Manifest, PREFIX};
use examroom_grader::{Fault, FaultKind, Layout};
use examroom_sandbox::trees::{CopyOptions, Tree};
use examroom_sandbox::{Command, Mount, SYSTEM_PATH, Site};

use crate::Harness;
use crate::installer::{FILES, Installer};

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
    installer: Installer<'a>,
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
    fn new(harness: &'a Harness, install: &'a Install) -> Result<Self, Fault> {
        let installer = Installer::new(harness, install.registry(), install.toolchain().0)?;
        Ok(Self { harness, install, runtime: Runtime::find(harness, install, false)?, installer })
    }

    fn identity(&self) -> String {
        self.installer.identity(self.install.command(&self.runtime.program))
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
            ..Layout::default()
        };
        let mut command = Command::new(self.install.command(&self.runtime.program));
        command.env.insert(
            "PATH".into(),
            format!("{}:{SYSTEM_PATH}", self.runtime.program.with_file_name("").display()),
        );
        let advice = match self.harness.options.offline {
            true => {
                "With --offline it must be in the store: run `examroom store prefetch --agent` for it first."
            }
            false => "Check the package and version in the manifest, and the registry.",
        };
        let what = format!("{} {}", self.install.package, self.install.version);
        self.installer.run(site, layout, &command, logs, (&what, advice)).map(|()| made)
    }
}

fn missing(why: impl std::fmt::Display) -> Fault {
    Fault::new(FaultKind::Toolchain, why)
}
