//! Rooms joined to their proxies.

mod base;
mod budget;
mod clients;
mod clock;
mod discovery;
mod downloader;
mod events;
mod open;
mod registries;
mod setting;
mod terms;
mod trust;
mod window;
mod work;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use base::commit_base;
pub(crate) use clock::await_health;
use examroom_grader::{
    Downloader, Fault, FaultKind, Healthcheck, Layout, Program, Python, PythonWish, Rooms, Visit,
};
use examroom_leaks::Scanner;
use examroom_policies::Policy;
use examroom_proxy::{AuditLog, Authority, Listeners, Proxy, ProxyConfig};
use examroom_sandbox::native::Capture;
use examroom_sandbox::workspace::Setup;
use examroom_sandbox::{Command, Output, RoomSpec, Site};
use examroom_store::Store;
pub(crate) use registries::own_packages;
pub(crate) use setting::Setting;
pub use setting::complete_policy;
pub(crate) use terms::Terms;
pub(crate) use trust::{BUNDLE, Trust};
pub(crate) use work::{Session, Work};

use self::downloader::ProxiedDownloader;
use self::events::Senders;
use crate::Harness;

/// What a room is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Agent,
    Grading,
    /// A step of an image's build.
    Build,
}

impl Role {
    /// Its name in records.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Grading => "grading",
            Self::Build => "build",
        }
    }
}

/// Rooms of one role that write to one audit log.
pub(crate) struct ProxiedRooms<'a> {
    pub(crate) harness: &'a Harness,
    pub(crate) setting: Arc<Setting>,
    pub(crate) role: Role,
    pub(crate) audit: AuditLog,
    /// The package store, as these rooms may use it.
    pub(crate) store: Store,
    /// Host paths to hide, beyond examroom's own and the policy's.
    pub(crate) masks: Vec<PathBuf>,
    /// Paths that the room lacks and has no business with. An interest in them is logged.
    pub(crate) forbidden: Vec<PathBuf>,
    /// Knows the answer, which must reach these rooms neither at the start nor through the proxy.
    pub(crate) scanner: Option<Arc<Scanner>>,
}

impl<'a> ProxiedRooms<'a> {
    /// Grading rooms that belong to no task.
    pub(crate) fn plain(harness: &'a Harness, setting: Arc<Setting>, audit: &AuditLog) -> Self {
        let (audit, store) = (audit.clone(), harness.reference_store.clone());
        Self {
            harness,
            setting,
            role: Role::Grading,
            audit,
            store,
            // It holds the answers of the tasks that are built in.
            masks: std::env::current_exe().into_iter().collect(),
            forbidden: Vec::new(),
            scanner: None,
        }
    }

    /// How to make a workspace of `tree`, with all that is secret in it hidden.
    pub(crate) fn setup_for(&self, tree: &Path) -> Setup {
        let absolute = self.setting.policy.filesystem.hide.iter().filter(|path| path.is_absolute());
        let masks = self.harness.secret().into_iter().chain(absolute.cloned()).collect();
        Setup { hidden: self.hidden_in(tree), masks, ..self.setup() }
    }

    /// A room with the same programs and limits, and none of the other grants.
    pub(crate) fn tools(&self) -> RoomSpec {
        let path = self.setting.env.get_key_value("PATH").filter(|_| self.setting.image.is_none());
        let path = path.map(|(name, value)| (name.clone(), value.clone()));
        RoomSpec {
            grants: self.setting.grants.clone(),
            masks: self.harness.secret(),
            env: path.into_iter().collect(),
            limits: self.setting.policy.limits.clone(),
            waived: self.harness.options.without.clone(),
            ..RoomSpec::default()
        }
    }

    /// The paths in `tree` that its copy must not show, relative to it.
    pub(crate) fn hidden_in(&self, tree: &Path) -> Vec<PathBuf> {
        let named = self.setting.policy.filesystem.hide.iter().map(|path| tree.join(path));
        let mut paths: Vec<_> = self.harness.secret().into_iter().chain(named).collect();
        paths.push(self.harness.folders.toolchains());
        within(tree, &paths)
    }

    fn policy(&self) -> Policy {
        let Setting { policy: operators, terms, .. } = &*self.setting;
        let policy = match self.role {
            Role::Agent | Role::Build => operators.clone(),
            Role::Grading => operators.registries_only(),
        };
        terms.bind(policy, operators)
    }

    fn spec(&self, policy: &Policy, layout: Layout, authority: &Authority) -> RoomSpec {
        let mut limits = self.setting.terms.limits_under(&policy.limits);
        if self.role != Role::Agent {
            // The operator's output limit is the agent's budget, not the tests'.
            let ceiling = self.harness.ceiling.as_ref().map(|ceiling| ceiling.limits());
            limits.output = ceiling.and_then(|limits| limits.output);
        }
        limits.time = self.room_time(&layout);
        let hidden =
            policy.filesystem.hide.iter().filter(|path| path.is_absolute()).chain(&policy.leak.answers);
        let (image, mut files) = match &self.setting.image {
            Some(image) => {
                let (root, files) = image.root(authority, self.setting.home(), &self.setting.home_files);
                (Some(root), files)
            }
            None => (None, self.setting.trust.files(authority)),
        };
        if !layout.grants.is_empty() && image.is_none() {
            files.extend(Trust::find(layout.grants.iter(), &layout.grants).files(authority));
        }
        files.extend(layout.files);
        let is_absent = |path: &&PathBuf| {
            let shown = layout.mounts.iter().map(|mount| &mount.target).chain([&layout.workdir]);
            !shown.into_iter().any(|shown| shown.starts_with(path))
        };
        let forbidden = self.forbidden.iter().chain(hidden.clone()).filter(is_absent).cloned().collect();
        let mut spec = RoomSpec {
            image,
            workdir: layout.workdir,
            grants: [self.setting.grants.clone(), layout.grants].concat(),
            writes: policy.filesystem.write.clone(),
            sockets: policy.filesystem.sockets.clone(),
            devices: policy.filesystem.devices.clone(),
            ports: policy.ports.clone(),
            mounts: layout.mounts,
            masks: self.harness.secret().iter().chain(&self.masks).chain(hidden).cloned().collect(),
            caches: self.harness.folders.caches(),
            forbidden,
            files,
            env: self.variables(),
            limits,
            watch_opens: policy.audit.opens,
            waived: self.harness.options.without.clone(),
            ..RoomSpec::default()
        };
        layout.view.add_to(&mut spec);
        spec
    }

    /// Downloads what `policy` allows, with these rooms' store and log.
    pub(crate) fn downloader_under(&self, policy: Policy) -> Result<Box<dyn Downloader>, Fault> {
        let authority = Authority::for_policy(&policy).map_err(Fault::host)?;
        Ok(Box::new(ProxiedDownloader::start(self.proxy_config(policy, authority))?))
    }

    fn proxy_config(&self, policy: Policy, authority: Authority) -> ProxyConfig {
        let mut gateway = self.harness.gateway.clone();
        gateway.budget = self.setting.terms.budget.unwrap_or(gateway.budget);
        ProxyConfig {
            gateway,
            policy: Arc::new(policy),
            authority: Arc::new(authority),
            audit: self.audit.clone(),
            room: self.role.name().into(),
            store: Some(self.store.clone()),
            offline: self.harness.options.offline,
            scanner: self.scanner.clone(),
        }
    }

    fn start_proxy(&self, policy: Policy, authority: Authority, capture: Capture) -> Result<Proxy, Fault> {
        let Capture { tcp, dns, udp_taps, connections } = capture;
        let listeners = Listeners { tcp, dns, udp_taps, processes: Some(Box::new(Senders(connections))) };
        Proxy::start(self.proxy_config(policy, authority), listeners).map_err(Fault::host)
    }
}

impl Rooms for ProxiedRooms<'_> {
    fn python(&self, wish: &PythonWish) -> Result<Python, Fault> {
        self.harness.python(wish)
    }

    fn program(&self, toolchain: &str) -> Result<Program, Fault> {
        let found = self.harness.toolchains()?.find_or_install(toolchain, &self.harness.note);
        let found = found.map_err(|error| Fault::new(FaultKind::Toolchain, error))?;
        Ok(Program { bin: found.bin, grants: found.grants })
    }

    fn memory(&self) -> PathBuf {
        self.harness.folders.measurements().join(self.setting.identity(self.harness))
    }

    fn site(&self) -> Result<Site, Fault> {
        self.harness.scratch()
    }

    fn setup(&self) -> Setup {
        let is_watched =
            RoomSpec { waived: self.harness.options.without.clone(), ..RoomSpec::default() }.is_watched();
        Setup { choice: self.harness.options.workspace_mode, is_watched, ..Setup::default() }
    }

    fn downloader(&self) -> Result<Box<dyn Downloader + '_>, Fault> {
        self.downloader_under(self.policy())
    }

    fn visit(
        &self,
        site: &Site,
        mut layout: Layout,
        command: &Command,
        output: &mut dyn Output,
    ) -> Result<Visit, Fault> {
        let (image, check) = (self.setting.image.as_ref(), self.setting.terms.healthcheck.as_ref());
        if let Some(laid) = image.and_then(|image| image.laid.as_ref()) {
            layout.mounts.extend(laid.logs(site)?);
        }
        layout.overtime = check.map(Healthcheck::longest).unwrap_or_default();
        let (mut clock, mut room) = (self.clock(&layout), self.open(site, layout)?);
        // The work may have broken what is checked, and that is for the tests to judge.
        if let Some(check) = check {
            let mut run = |attempt: &Command| {
                room.run(&Command { env: command.env.clone(), ..attempt.clone() }, &mut |_, _: &[u8]| Ok(()))
            };
            await_health(check, &mut run)?;
        }
        clock.restart();
        let ending = clock.run(&mut room, command, output)?;
        room.close(ending)
    }
}

/// Those of the hidden `paths` that lie in `tree`, relative to it. Hiding a link hides what it leads to as well.
fn within(tree: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let resolved: Vec<_> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let inside = paths.iter().chain(&resolved).filter_map(|path| path.strip_prefix(tree).ok());
    let mut hidden: Vec<_> = inside.filter(|path| path.file_name().is_some()).map(Path::to_owned).collect();
    hidden.sort();
    hidden.dedup();
    hidden
}
