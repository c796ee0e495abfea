//! A room and its proxy, from their start to their stop.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use examroom_grader::{Fault, FaultKind, Isolation, Layout, NetworkTrouble, Visit};
use examroom_policies::Network;
use examroom_proxy::{AuditLog, Authority, Caller, Decision, Kind, Proxy, Record};
use examroom_sandbox::container::ContainerRoom;
use examroom_sandbox::native::NativeRoom;
use examroom_sandbox::pod::PodRoom;
use examroom_sandbox::trees::{self, Entry, Tree};
use examroom_sandbox::{
    Command, Ending, Event, FileAccess, Live, Observer, Output, Room, RoomSpec, Seed, Site,
};

use super::{ProxiedRooms, Role, events};
use crate::images::{Neighbour, Tenancy};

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
    pub(crate) fn open(&self, site: &Site, mut layout: Layout) -> Result<OpenRoom, Fault> {
        let home = Tree::open(&site.home()?)?;
        for (path, text) in self.setting.home_files.iter().filter(|_| self.setting.image.is_none()) {
            home.write(path, text.as_bytes(), text.starts_with("#!"))?;
        }
        let (mut policy, isolation) = (self.policy(), layout.isolation.take());
        if isolation.is_some() {
            policy.network = Network::default();
        }
        let authority = Authority::for_policy(&policy).map_err(Fault::host)?;
        let mut harvests = std::mem::take(&mut layout.harvests);
        let mut spec = self.spec(&policy, layout, &authority);
        let (logs_opens, observer) = (spec.watch_opens, isolate(&mut spec, isolation.unwrap_or_default())?);
        if let Some(image) = &mut spec.image {
            image.seeds.extend(seeds(&home, self.setting.home())?);
            image.keeps_changes &= self.role == Role::Agent;
        }
        let neighbours = self.neighbours().iter();
        spec.neighbours = neighbours.clone().flat_map(|it| it.names.clone()).collect();
        let sidecars = Vec::from_iter(neighbours.map(|it| {
            it.sidecar(&authority, &spec.limits, harvests.remove(&it.names[0]).unwrap_or_default())
        }));
        // An engine would need a copy of the image for each step of a build.
        let (mut room, capture): (Box<dyn Room>, _) = match (
            self.harness.engine.as_ref().filter(|_| self.role != Role::Build),
            &self.harness.options.wardens,
        ) {
            (_, Some(wardens)) => {
                PodRoom::start(wardens, &spec, site).map(|(room, capture)| (Box::new(room) as _, capture))
            }
            (Some(engine), _) => ContainerRoom::start(engine, &spec, site)
                .map(|(room, capture)| (Box::new(room) as _, capture)),
            _ => NativeRoom::start_while(&spec, site, Proxy::prepare)
                .map(|(room, capture)| (Box::new(room) as _, capture)),
        }?;
        let deadline = spec.limits.time.and_then(|time| Instant::now().checked_add(time));
        let proxy = self.start_proxy(policy, authority, capture)?;
        let (journal, name) = (proxy.journal(), self.role.name());
        let image = self.setting.image.as_ref();
        let laid = image.and_then(|image| image.laid.clone()).filter(|_| self.role == Role::Grading);
        room.observe(Arc::new(move |event| {
            if let (Event::Exec { path, .. }, Some(laid)) = (&event, &laid) {
                laid.note_start(path.as_ref());
            }
            observer.iter().for_each(|observer| observer(event.clone()));
            if logs_opens || !matches!(event, Event::File { access: FileAccess::Opened, .. }) {
                events::record(name, event).into_iter().for_each(&journal);
            }
        }));
        sidecars.iter().try_for_each(|sidecar| room.add_sidecar(sidecar))?;
        let mut room = OpenRoom { room, proxy, role: self.role, audit: self.audit.clone(), deadline };
        if let Some(services) = image.and_then(Tenancy::services) {
            let ending = room.run(&services, &mut |_, _: &[u8]| Ok(()))?;
            // Work that breaks it is left for the tests to notice.
            let is_untouched = image.is_some_and(|image| image.laid.is_none());
            if is_untouched && matches!(ending, Ending::Exited { .. }) && !ending.success() {
                let why = format_args!(
                    "the image's entry point {ending}, given `sh -c 'sleep infinity'`; to see what it prints, run \
                     it with `examroom run --image`"
                );
                return Err(Fault::new(FaultKind::BrokenTask, why));
            }
        }
        Ok(room)
    }

    pub(super) fn neighbours(&self) -> &[Neighbour] {
        self.setting.image.as_ref().map_or(&[], |image| &image.machine.neighbours)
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

fn isolate(spec: &mut RoomSpec, isolation: Isolation) -> Result<Option<Observer>, Fault> {
    let Isolation { observer, masks, limits } = isolation;
    if observer.is_some() && !spec.is_watched() {
        return Err(Fault::input(
            "this grading rests on what the watcher sees, so it cannot run `--without` the watcher or seccomp",
        ));
    }
    spec.watch_opens |= observer.is_some();
    spec.masks.extend(masks);
    spec.limits = limits.capped(&spec.limits);
    Ok(observer)
}

/// An image has a home of its own, so it gets copies of what was set out in the site's.
fn seeds(set_out: &Tree, home: &Path) -> Result<Vec<Seed>, Fault> {
    let files =
        set_out.list(&|_| true, usize::MAX)?.into_iter().filter(|entry| entry.kind == trees::Kind::File);
    let seed = |entry: Entry| {
        let bytes = set_out.read(&entry.path, entry.size)?.unwrap_or_default();
        Ok(Seed { path: home.join(entry.path), bytes, replaces: true })
    };
    files.map(seed).collect()
}
