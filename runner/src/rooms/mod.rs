//! Rooms joined to their proxies.

mod base;
mod events;
mod maven;
mod setting;
mod trust;
mod work;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use base::commit_base;
use examroom_grader::{Fault, Layout, NetworkTrouble, Rooms, Visit};
use examroom_policies::Policy;
use examroom_proxy::{AuditLog, Authority, Decision, Kind, Listeners, Proxy, ProxyConfig, Record};
use examroom_sandbox::native::{Capture, NativeRoom};
use examroom_sandbox::trees::Tree;
use examroom_sandbox::workspace::Setup;
use examroom_sandbox::{Command, Output, Room, RoomSpec, Site};
pub(crate) use setting::Setting;
pub use setting::complete_policy;
pub(crate) use work::Work;

use self::events::Senders;
use crate::Harness;

/// What a room is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Agent,
    Grading,
}

impl Role {
    /// Its name in records.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Grading => "grading",
        }
    }
}

/// Rooms of one role that write to one audit log.
pub(crate) struct ProxiedRooms<'a> {
    pub(crate) harness: &'a Harness,
    pub(crate) setting: Arc<Setting>,
    pub(crate) role: Role,
    pub(crate) audit: AuditLog,
    /// Host paths to hide, beyond examroom's own and the policy's.
    pub(crate) masks: Vec<PathBuf>,
    /// Paths that the room lacks and has no business with. An interest in them is logged.
    pub(crate) forbidden: Vec<PathBuf>,
}

impl ProxiedRooms<'_> {
    /// How to make a workspace of `tree`, with all that is secret in it hidden.
    pub(crate) fn setup_for(&self, tree: &Path) -> Setup {
        let absolute = self.setting.policy.filesystem.hide.iter().filter(|path| path.is_absolute());
        let masks = self.harness.secret().into_iter().chain(absolute.cloned()).collect();
        Setup { hidden: self.hidden_in(tree), masks, ..self.setup() }
    }

    /// A room with the same programs and limits, and none of the other grants.
    pub(crate) fn tools(&self) -> RoomSpec {
        let path = self.setting.env.get_key_value("PATH").map(|(name, value)| (name.clone(), value.clone()));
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
    fn hidden_in(&self, tree: &Path) -> Vec<PathBuf> {
        let named = self.setting.policy.filesystem.hide.iter().map(|path| tree.join(path));
        let mut paths: Vec<_> = self.harness.secret().into_iter().chain(named).collect();
        paths.push(self.harness.folders.toolchains());
        within(tree, &paths)
    }

    fn policy(&self) -> Policy {
        match self.role {
            Role::Agent => self.setting.policy.clone(),
            Role::Grading => self.setting.policy.registries_only(),
        }
    }

    fn spec(&self, policy: &Policy, layout: Layout, authority: &Authority) -> RoomSpec {
        let mut limits = policy.limits.clone();
        if self.role == Role::Grading {
            // The operator's time and output limits are the agent's budget, not the tests'.
            let ceiling = self.harness.ceiling.as_ref().map(|ceiling| ceiling.limits());
            limits.time = ceiling.and_then(|limits| limits.time);
            limits.output = ceiling.and_then(|limits| limits.output);
        }
        limits.time = [limits.time, layout.time].into_iter().flatten().min();
        let hidden = policy.filesystem.hide.iter().filter(|path| path.is_absolute());
        let mut files = self.setting.trust.files(authority);
        files.extend(layout.files);
        let is_absent = |path: &&PathBuf| {
            let shown = layout.mounts.iter().map(|mount| &mount.target).chain([&layout.workdir]);
            !shown.into_iter().any(|shown| shown.starts_with(path))
        };
        let forbidden = self.forbidden.iter().chain(hidden.clone()).filter(is_absent).cloned().collect();
        let mut spec = RoomSpec {
            workdir: layout.workdir,
            grants: self.setting.grants.clone(),
            writes: policy.filesystem.write.clone(),
            sockets: policy.filesystem.sockets.clone(),
            devices: policy.filesystem.devices.clone(),
            ports: policy.ports.clone(),
            mounts: layout.mounts,
            masks: self.harness.secret().iter().chain(&self.masks).chain(hidden).cloned().collect(),
            caches: self.harness.folders.caches(),
            forbidden,
            files,
            env: self.setting.env.clone(),
            limits,
            watch_opens: policy.audit.opens,
            waived: self.harness.options.without.clone(),
            ..RoomSpec::default()
        };
        layout.view.add_to(&mut spec);
        spec
    }

    fn start_proxy(&self, policy: Policy, authority: Authority, capture: Capture) -> Result<Proxy, Fault> {
        let config = ProxyConfig {
            policy: Arc::new(policy),
            authority: Arc::new(authority),
            audit: self.audit.clone(),
            room: self.role.name().into(),
            store: Some(self.harness.store.clone()),
            offline: self.harness.options.offline,
        };
        let Capture { tcp, dns, udp_taps, connections } = capture;
        let listeners = Listeners { tcp, dns, udp_taps, processes: Some(Box::new(Senders(connections))) };
        Proxy::start(config, listeners).map_err(Fault::host)
    }
}

impl Rooms for ProxiedRooms<'_> {
    fn site(&self) -> Result<Site, Fault> {
        self.harness.scratch()
    }

    fn setup(&self) -> Setup {
        let is_watched =
            RoomSpec { waived: self.harness.options.without.clone(), ..RoomSpec::default() }.is_watched();
        Setup { choice: self.harness.options.workspace_mode, is_watched, ..Setup::default() }
    }

    fn visit(
        &self,
        site: &Site,
        layout: Layout,
        command: &Command,
        output: &mut dyn Output,
    ) -> Result<Visit, Fault> {
        let home = Tree::open(&site.home()?)?;
        for (path, text) in &self.setting.home_files {
            home.write(path, text.as_bytes(), false)?;
        }
        let policy = self.policy();
        let authority = Authority::for_policy(&policy).map_err(Fault::host)?;
        let (room, capture) =
            NativeRoom::start_while(&self.spec(&policy, layout, &authority), site, Proxy::prepare)?;
        let proxy = self.start_proxy(policy, authority, capture)?;
        let (journal, name) = (proxy.journal(), self.role.name());
        room.observe(Arc::new(move |event| journal(events::record(name, event))));
        let mut room: Box<dyn Room> = Box::new(room);
        let ending = room.run(command, output)?;
        let room = room.stop()?;
        let traffic = proxy.stop();
        if let Some(limit) = room.limit_reached {
            let record = Record::new(self.role.name(), Kind::Limit, Decision::Deny, limit.name());
            self.audit.append(record).map_err(Fault::host)?;
        }
        if self.role == Role::Grading {
            self.audit.sync_soon();
        }
        let trouble = NetworkTrouble {
            refused: traffic.refused.max(traffic.refused_packages.len() as u64),
            registry_unreachable: traffic.registry_unreachable,
            registry_errors: traffic.registry_server_errors,
        };
        Ok(Visit { ending, room, trouble })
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
