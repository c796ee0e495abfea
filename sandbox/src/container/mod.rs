//! The container back end: a room that Docker or Podman makes. See `docs/containers.md`.
//!
//! A room is two containers. The *gate* has no link, captures its network, and runs nothing else. The room's
//! own joins that network. examroom is PID 1 in both, and in the second it becomes the same init as in a
//! native room. Under a runtime with a kernel of its own, no descriptor can cross, and [`relayed`] takes over.

mod changes;
mod config;
mod engine;
mod entrance;
mod fleet;
mod images;
mod mounts;
mod relayed;
mod sidecar;
mod sockets;

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use self::changes::Scaffold;
pub use self::engine::{Engine, EngineKind};
use self::entrance::Entrance;
use self::fleet::Fleet;
pub use self::images::{LayerFault, LayerFormat};
use self::mounts::{Bind, Mounts};
use self::relayed::RelayedRoom;
pub use self::sidecar::{Harvest, Readiness, Sidecar};
use crate::native::channel::Channel;
use crate::native::message::{Fault, Made};
use crate::native::plan::Plan;
use crate::native::{Capture, Guest, NativeRoom, Network, check_range};
use crate::{Command, Ending, Error, Live, Observer, Output, Protection, Room, RoomSpec, Site, Stopped, sys};

/// A running room in a container. Dropping it removes its containers.
pub struct ContainerRoom {
    inside: Inside,
    fleet: Fleet,
    /// The gate ends when this is closed.
    gate: Channel,
    /// Its hosts file and its resolver's settings.
    names: Vec<Bind>,
    /// By the name of their sidecar.
    harvests: Vec<(String, Harvest)>,
    /// Present if the changes to its image are wanted.
    scaffold: Option<Scaffold>,
    entrance: PathBuf,
}

enum Inside {
    SameKernel(Box<NativeRoom>),
    OwnKernel(Box<RelayedRoom>),
}

impl ContainerRoom {
    /// Starts a room, and returns once every protection has been applied and read back.
    pub fn start(engine: &Engine, spec: &RoomSpec, site: &Site) -> Result<(Self, Capture), Error> {
        check_range(&spec.limits)?;
        let plan = Plan::in_container(spec, site, engine.is_rootless(), engine.has_own_kernel())?;
        let mut fleet = Fleet::new(engine, site)?;
        let mounts = Mounts::new(&plan, site)?;
        engine.check_support(spec, &mounts)?;
        let base = images::base(&fleet)?;
        let (gate_door, door) = (Entrance::new(site, sys::GATE_ARGV0)?, Entrance::for_room(site, engine)?);
        let gate = fleet.create(fleet::GATE, config::gate(engine, &base, &gate_door))?;
        let (opened, created) = thread::scope(|scope| {
            let opened = scope.spawn(|| open_gate(engine, &gate, &gate_door, &plan));
            let created = spec.image.as_ref().map_or(Ok(base), |image| {
                images::provide(&mut fleet, &image.layers, image.passing, plan.in_engine().owner())
            });
            let created = created.and_then(|image| {
                let config = config::room(engine, &image, &gate, &door, &plan, &mounts, &spec.limits);
                fleet.create(fleet::ROOM, config)
            });
            (opened.join().unwrap_or_else(|_| Err(lost("its gate did not start"))), created)
        });
        let ((gate, network, canary), name) = (opened?, created?);

        let names = mounts.network_files();
        let wanted = spec.image.as_ref().is_some_and(|image| image.keeps_changes);
        let mut scaffold = wanted.then(|| Scaffold::new(site, &plan, &mounts)).transpose()?;
        let (inside, capture, sown, root) = if engine.has_own_kernel() {
            scaffold.iter().for_each(Scaffold::await_next_second);
            let (room, capture, sown) = RelayedRoom::start(engine, &name, spec, &plan, network)?;
            (Inside::OwnKernel(Box::new(room)), capture, sown, None)
        } else {
            engine.start(&name)?;
            let (channel, pid) = door.accept(engine, &name)?;
            let guest = Guest { channel, pid, canary, grafts: mounts.grafts };
            let (room, capture, sown, root) = NativeRoom::adopt(spec, plan, guest, network)?;
            (Inside::SameKernel(Box::new(room)), capture, sown, root)
        };
        let entrance = door.close()?;
        if let Some(scaffold) = &mut scaffold {
            scaffold.complete(sown, root.map(Arc::new));
        }
        Ok((Self { inside, fleet, gate, names, harvests: Vec::new(), scaffold, entrance }, capture))
    }
}

impl Room for ContainerRoom {
    fn observe(&self, observer: Observer) {
        if let Inside::SameKernel(room) = &self.inside {
            room.observe(observer);
        }
    }

    fn add_sidecar(&mut self, sidecar: &Sidecar) -> Result<(), Error> {
        self.harvests.push((sidecar.name.clone(), sidecar.harvest.clone()));
        sidecar::start(&mut self.fleet, sidecar, &self.names)
    }

    fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Error> {
        match &mut self.inside {
            Inside::SameKernel(room) => room.run(command, output),
            Inside::OwnKernel(room) => room.run(command, output),
        }
    }

    fn live(&self) -> Live {
        Live(None)
    }

    fn stop(self: Box<Self>) -> Result<Stopped, Error> {
        let Self { inside, fleet, gate, harvests, scaffold, entrance, .. } = *self;
        let engine = fleet.engine();
        let mut stopped = match inside {
            Inside::SameKernel(room) => room.stop()?,
            Inside::OwnKernel(room) => room.stop()?,
        };
        // The room cannot reach its gate, so it was the engine that ended both.
        if gate.has_news() {
            return Err(engine.lost("it stopped the room's containers"));
        }
        harvests.iter().try_for_each(|(name, harvest)| sidecar::harvest(&fleet, name, harvest))?;
        stopped.changes = scaffold.map(|scaffold| scaffold.collect(&fleet)).transpose()?;
        examroom_trees::remove_tree(&entrance)?;
        stopped.backend = engine.kind().name().into();
        stopped
            .protections
            .insert("container".into(), Protection { enforced: true, detail: engine.describe() });
        drop(gate);
        fleet.disband().map(|()| stopped)
    }
}

/// Returns the channel that keeps the gate alive, the network, and a folder that lies outside the room's root.
fn open_gate(
    engine: &Engine,
    name: &str,
    door: &Entrance,
    plan: &Plan,
) -> Result<(Channel, Network, OwnedFd), Error> {
    engine.start(name)?;
    let (channel, _) = door.accept(engine, name)?;
    let reply = channel.send(plan, &[]).and_then(|()| channel.receive::<Made>()).map_err(Error::Lost)?;
    let (made, mut sockets) = reply.ok_or_else(|| lost("its gate ended before it was ready"))?;
    let (protections, handles) = made?;
    let canary = sockets.pop().filter(|_| sockets.len() == handles.len());
    let canary = canary
        .ok_or_else(|| Fault::new("capture the network", "too few descriptors").fix("Raise `ulimit -n`."))?;
    let dialler = channel.try_clone().map_err(Error::Lost)?;
    Ok((
        channel,
        Network { protections, sockets: handles.into_iter().zip(sockets).collect(), dialler },
        canary,
    ))
}

fn lost(why: &str) -> Error {
    Error::Lost(io::Error::other(why.to_owned()))
}
