//! The first process of a container that holds rooms.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{DumpableBehavior, WaitId, WaitIdOptions, getpid, set_dumpable_behavior, waitid};

use super::wire::{FromWarden, ToWarden};
use super::{LIFELINE, SOCKET, TICK, own_pids};
use crate::native::channel::Channel;
use crate::native::message::{Fault, Handle};
use crate::native::{Capture, NativeRoom};
use crate::{Command, Error, Limit, Observer, Output, Protection, Room, Site, Stream, sys};

/// How long it waits for the other container, which may never start.
const PATIENCE: Duration = Duration::from_secs(120);

/// Keeps what the guard saw of one room from ending the next.
static REAPING: Mutex<()> = Mutex::new(());

/// Takes a command's output to the room's user.
struct Sender<'a> {
    user: &'a Channel,
    halt: Option<Limit>,
}

/// Makes rooms for whoever connects in `folder`, until the process that keeps the wardens has ended.
pub fn serve(folder: &Path, name: &str) -> Result<(), Error> {
    if !getpid().is_init() {
        return Err(shared_pids());
    }
    // Its files in /proc are then root's, and closed to a room.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(|cause| Error::Lost(cause.into()))?;
    let socket = folder.join(name).with_extension(SOCKET);
    let listener = fs::create_dir_all(folder).and_then(|()| UnixListener::bind(&socket));
    let listener = listener.map_err(Error::file("listen at", &socket))?;
    let lifeline = folder.join(LIFELINE);
    thread::Builder::new().spawn(move || guard(&lifeline)).map_err(Error::Lost)?;
    loop {
        let user = Channel::new(listener.accept().map_err(Error::Lost)?.0);
        if let Err(error) = attend(&user) {
            let _ = user.send(&FromWarden::Failed(error.into()), &[]);
        }
    }
}

/// Ends the container with its keeper, and a room that has stopped or killed its monitor, as it can before Landlock ABI 6.
fn guard(lifeline: &Path) -> ! {
    let started = Instant::now();
    loop {
        thread::sleep(2 * TICK);
        if File::open(lifeline).map_or(started.elapsed() > PATIENCE, |file| file.try_lock_shared().is_ok()) {
            sys::exit(0);
        }
        let _same_room = REAPING.lock().unwrap_or_else(PoisonError::into_inner);
        let is_out =
            WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if matches!(waitid(WaitId::All, is_out), Ok(Some(_))) {
            sys::signal_namespace(libc::SIGKILL);
        }
    }
}

/// Kills and reaps every other process of the container.
pub(crate) fn empty_namespace() {
    let _same_room = REAPING.lock().unwrap_or_else(PoisonError::into_inner);
    sys::signal_namespace(libc::SIGKILL);
    let any = rustix::process::WaitOptions::from_bits_retain(libc::__WALL as u32);
    while rustix::io::retry_on_intr(|| rustix::process::wait(any)).is_ok() {}
}

/// One room's whole life.
fn attend(user: &Channel) -> Result<(), Error> {
    let Some((ToWarden::Open { spec, site, pids }, mut attached)) = user.receive().map_err(Error::Lost)?
    else {
        return Ok(());
    };
    if pids == own_pids()? {
        return Err(shared_pids());
    }
    let (mut room, Capture { tcp, dns, udp_taps, connections }) =
        NativeRoom::start_as_warden(&spec, &Site::borrow(&site)?)?;
    if let Some(lookups) = attached.pop().map(channel) {
        thread::Builder::new().spawn(move || connections.answer(&lookups)).map_err(Error::Lost)?;
    }
    let (handles, sockets): (_, Vec<OwnedFd>) = (tcp.into_iter().map(|it| (Handle::Tcp, it.into())))
        .chain(dns.into_iter().map(|it| (Handle::Dns, it.into())))
        .chain(udp_taps.into_iter().map(|it| (Handle::UdpTap, it)))
        .unzip();
    user.send(&FromWarden::Opened(handles), &sockets).map_err(Error::Lost)?;
    drop(sockets);

    while let Some((message, mut attached)) = user.receive().map_err(Error::Lost)? {
        match (message, attached.pop()) {
            (ToWarden::Observe, Some(events)) => room.observe(observer(channel(events))),
            (ToWarden::Run(command, feed), input) => {
                let input = input.map_or_else(|| File::open("/dev/null").map(Into::into), Ok);
                input.and_then(|input| Ok(rustix::stdio::dup2_stdin(input)?)).map_err(Error::Lost)?;
                let ending = room.run(&Command { feed, ..command }, &mut Sender { user, halt: None })?;
                user.send(&FromWarden::Finished(ending), &[]).map_err(Error::Lost)?;
            }
            (ToWarden::Stop, _) => {
                let mut stopped = Box::new(room).stop()?;
                let detail = "its PID namespace holds only the room, its monitor and its warden".into();
                stopped.protections.insert("container".into(), Protection { enforced: true, detail });
                stopped.backend = "pod".into();
                let changes = stopped.changes.take();
                return user.send(&FromWarden::Stopped(Box::new(stopped), changes), &[]).map_err(Error::Lost);
            }
            // The command ended before it could be halted.
            _ => {}
        }
    }
    Ok(())
}

fn observer(events: Channel) -> Observer {
    let events = Mutex::new(events);
    Arc::new(move |event| {
        let events = events.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = events.send(&event, &[]).and_then(|()| events.receive::<()>());
    })
}

fn channel(socket: OwnedFd) -> Channel {
    Channel::new(socket.into())
}

fn shared_pids() -> Error {
    Fault::new("give the room a PID namespace", "its container shares one")
        .fix(
            "Leave shareProcessNamespace and hostPID off, and let examroom be the container's first process.",
        )
        .into()
}

impl Sender<'_> {
    /// Notes a halt, and returns the answer to output if that came.
    fn hear(&mut self) -> Option<bool> {
        match self.user.receive() {
            Ok(Some((ToWarden::Taken(is_read), _))) => return Some(is_read),
            Ok(Some((ToWarden::Halt(limit), _))) => self.halt = Some(limit),
            _ => {
                self.halt = Some(Limit::Time);
                return Some(false);
            }
        }
        None
    }
}

impl Output for Sender<'_> {
    fn receive(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.user.send(&FromWarden::Printed(stream, bytes.into()), &[])?;
        loop {
            match self.hear() {
                Some(true) => return Ok(()),
                Some(false) => return Err(io::ErrorKind::BrokenPipe.into()),
                None => {}
            }
        }
    }

    fn limit_reached(&mut self) -> Option<Limit> {
        if self.halt.is_none() && self.user.has_news() {
            self.hear();
        }
        self.halt
    }
}
