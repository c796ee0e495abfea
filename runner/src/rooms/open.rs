//! A room and its proxy, from their start to their stop.

use std::sync::Arc;
use std::time::Instant;

use examroom_grader::{Fault, Layout, NetworkTrouble, Visit};
use examroom_proxy::{AuditLog, Authority, Caller, Decision, Kind, Proxy, Record};
use examroom_sandbox::native::NativeRoom;
use examroom_sandbox::trees::Tree;
use examroom_sandbox::{Command, Ending, Live, Output, Room, Site};

use super::{ProxiedRooms, Role, events};

/// A room that stays open for any number of commands. Dropping it kills everything inside.
pub(crate) struct OpenRoom {
    room: Box<dyn Room>,
    proxy: Proxy,
    role: Role,
    audit: AuditLog,
    /// When its time limit ends it.
    pub(crate) deadline: Option<Instant>,
}

impl ProxiedRooms<'_> {
    pub(crate) fn open(&self, site: &Site, layout: Layout) -> Result<OpenRoom, Fault> {
        let home = Tree::open(&site.home()?)?;
        for (path, text) in &self.setting.home_files {
            home.write(path, text.as_bytes(), text.starts_with("#!"))?;
        }
        let policy = self.policy();
        let authority = Authority::for_policy(&policy).map_err(Fault::host)?;
        let spec = self.spec(&policy, layout, &authority);
        let (room, capture) = NativeRoom::start_while(&spec, site, Proxy::prepare)?;
        let deadline = spec.limits.time.and_then(|time| Instant::now().checked_add(time));
        let proxy = self.start_proxy(policy, authority, capture)?;
        let (journal, name) = (proxy.journal(), self.role.name());
        room.observe(Arc::new(move |event| journal(events::record(name, event))));
        Ok(OpenRoom { room: Box::new(room), proxy, role: self.role, audit: self.audit.clone(), deadline })
    }
}

impl OpenRoom {
    pub(crate) fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Fault> {
        Ok(self.room.run(command, output)?)
    }

    pub(crate) fn live(&self) -> Live {
        self.room.live()
    }

    /// Stops it. `ending` is how the work in it ended.
    pub(crate) fn close(self, ending: Ending) -> Result<Visit, Fault> {
        self.close_and(ending, || ())
    }

    /// Its model gateway.
    pub(crate) fn gateway(&self) -> Caller {
        self.proxy.caller()
    }

    /// Stops it, and runs `meanwhile` when its processes are dead and its proxy still works.
    pub(crate) fn close_and(self, ending: Ending, meanwhile: impl FnOnce()) -> Result<Visit, Fault> {
        let room = self.room.stop()?;
        meanwhile();
        let traffic = self.proxy.stop();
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
