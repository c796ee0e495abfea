//! Rooms in a pod, where no new `/proc` can be mounted. See `docs/kubernetes.md`.
//!
//! Some of the pod's containers have a *warden* as their first process, and nothing else. A warden makes one native
//! room at a time, which shares its PID namespace and so has a true `/proc`. The proxy and the keys are in another
//! container, which uses that room through a [`PodRoom`].

mod warden;
mod wire;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(crate) use self::warden::empty_namespace;
pub use self::warden::serve;
use self::wire::{FromWarden, ToWarden, pair};
use crate::container::Sidecar;
use crate::native::channel::Channel;
use crate::native::message::Fault;
use crate::native::{Capture, Connections};
use crate::{
    Command, Ending, Error, Event, Input, Limit, Live, Observer, Output, Room, RoomSpec, Site, Stopped,
    interrupt,
};

/// The file whose lock keeps the wardens alive.
const LIFELINE: &str = "lifeline";
const SOCKET: &str = "socket";
const TICK: Duration = Duration::from_millis(50);
/// How long a room waits for a free warden.
const PATIENCE: Duration = Duration::from_secs(3600);

/// A room in another container. Dropping it kills everything inside.
pub struct PodRoom {
    warden: Channel,
    _claim: File,
}

/// Keeps the wardens in `folder` alive until it is dropped.
pub fn keep_wardens(folder: &Path) -> Result<File, Error> {
    let (draft, path) = (folder.join(".draft"), folder.join(LIFELINE));
    let file = fs::create_dir_all(folder).and_then(|()| File::create(&draft));
    file.and_then(|file| file.lock().and_then(|()| fs::rename(&draft, &path)).map(|()| file))
        .map_err(Error::file("create", &path))
}

impl PodRoom {
    /// Has a free one of the wardens in `folder` start the room. It must see `site` at the same path.
    pub fn start(folder: &Path, spec: &RoomSpec, site: &Site) -> Result<(Self, Capture), Error> {
        let room = Self::claim(folder)?;
        let (lookups, theirs) = pair()?;
        let open =
            ToWarden::Open { spec: Box::new(spec.clone()), site: site.path().into(), pids: own_pids()? };
        room.warden.send(&open, &[theirs]).map_err(Error::Lost)?;
        match room.warden.receive().map_err(Error::Lost)? {
            Some((FromWarden::Opened(handles), sockets)) if handles.len() == sockets.len() => {
                let mut capture =
                    Capture { connections: Connections::elsewhere(lookups), ..Capture::default() };
                handles
                    .into_iter()
                    .zip(sockets)
                    .for_each(|(handle, socket)| drop(capture.take(handle, socket)));
                Ok((room, capture))
            }
            other => Err(unexpected(other.map(|(message, _)| message))),
        }
    }

    fn claim(folder: &Path) -> Result<Self, Error> {
        let take = |socket: &Path| {
            let claim =
                File::create(socket.with_extension("lock")).ok().filter(|file| file.try_lock().is_ok())?;
            Some(Self { warden: Channel::new(UnixStream::connect(socket).ok()?), _claim: claim })
        };
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            if interrupt::requested() {
                return Err(Error::Interrupted);
            }
            let paths =
                fs::read_dir(folder).map_err(Error::file("read", folder))?.flatten().map(|it| it.path());
            let sockets =
                BTreeSet::from_iter(paths.filter(|path| path.extension().is_some_and(|it| it == SOCKET)));
            match sockets.iter().find_map(|socket| take(socket)) {
                Some(room) => return Ok(room),
                None => thread::sleep(TICK),
            }
        }
        Err(Fault::new("find a free container", "none came free in an hour").fix("Raise --pod-rooms.").into())
    }

    fn tell(&self, message: &ToWarden) -> Result<(), Error> {
        self.warden.send(message, &[]).map_err(Error::Lost)
    }

    fn hear(&self) -> Result<Option<FromWarden>, Error> {
        Ok(self.warden.receive().map_err(Error::Lost)?.map(|(message, _)| message))
    }
}

impl Room for PodRoom {
    fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Error> {
        if command.input == Input::Terminal {
            return Err(Fault::new("open a terminal", "a room in a pod has none")
                .fix("Pass --no-tty.")
                .into());
        }
        let stdin = (command.input == Input::Relayed).then(|| rustix::io::dup(io::stdin()).ok()).flatten();
        let run = ToWarden::Run(command.clone(), command.feed.clone());
        self.warden.send(&run, &Vec::from_iter(stdin)).map_err(Error::Lost)?;
        let (tick, mut is_halted) = (Timespec::try_from(TICK).ok(), false);
        loop {
            let limit = interrupt::requested().then_some(Limit::Time).or_else(|| output.limit_reached());
            if let Some(limit) = limit.filter(|_| !is_halted) {
                is_halted = true;
                self.tell(&ToWarden::Halt(limit))?;
            }
            if poll(&mut [PollFd::new(&self.warden, PollFlags::IN)], tick.as_ref()) != Ok(1) {
                continue;
            }
            match self.hear()? {
                Some(FromWarden::Printed(stream, bytes)) => match output.receive(stream, &bytes) {
                    Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                        return Err(Error::Output(error));
                    }
                    taken => self.tell(&ToWarden::Taken(taken.is_ok()))?,
                },
                Some(FromWarden::Finished(_)) if interrupt::requested() => return Ok(Ending::Interrupted),
                Some(FromWarden::Finished(ending)) => return Ok(ending),
                other => return Err(unexpected(other)),
            }
        }
    }

    /// The room waits for each event to be taken, as a native one does.
    fn observe(&self, observer: Observer) {
        let watch = || {
            let (events, theirs) = pair()?;
            let pass_on = move || {
                while let Ok(Some((event, _))) = events.receive::<Event>() {
                    observer(event);
                    let _ = events.send(&(), &[]);
                }
            };
            thread::Builder::new().spawn(pass_on).map_err(Error::Lost)?;
            self.warden.send(&ToWarden::Observe, &[theirs]).map_err(Error::Lost)
        };
        // A room must not run unobserved.
        if watch().is_err() {
            self.warden.hang_up();
        }
    }

    fn add_sidecar(&mut self, _: &Sidecar) -> Result<(), Error> {
        Err(Fault::new("start a sidecar", "a room in a pod has none").into())
    }

    fn live(&self) -> Live {
        Live(None)
    }

    fn stop(self: Box<Self>) -> Result<Stopped, Error> {
        self.tell(&ToWarden::Stop)?;
        match self.hear()? {
            Some(FromWarden::Stopped(stopped, changes)) => Ok(Stopped { changes, ..*stopped }),
            other => Err(unexpected(other)),
        }
    }
}

impl Drop for PodRoom {
    /// The warden closes its end once the room is empty.
    fn drop(&mut self) {
        self.warden.hang_up();
        while matches!(self.hear(), Ok(Some(_))) {}
    }
}

fn own_pids() -> Result<u64, Error> {
    let path = Path::new("/proc/self/ns/pid");
    Ok(path.metadata().map_err(Error::file("read", path))?.ino())
}

fn unexpected(message: Option<FromWarden>) -> Error {
    match message {
        Some(FromWarden::Failed(failure)) => failure.into(),
        _ => Error::Lost(io::Error::other("its container ended")),
    }
}
