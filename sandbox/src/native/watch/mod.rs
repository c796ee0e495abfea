//! Watches what a room does, for the audit log.
//!
//! No protection depends on it. A refused call waits in the kernel, which fails it if the watcher is gone,
//! and the watcher has no way to let one through. What it reads from a process can be changed by another
//! thread of that process, so its records are evidence and not proof.

mod caller;
mod calls;
mod connections;
mod hidden;
mod tripwires;

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use self::calls::{Calls, Launch};
pub use self::connections::Connections;
use self::hidden::HiddenPaths;
use super::plan::Plan;
use crate::sys::notify;
use crate::workspace::Renamer;
use crate::{Command, Event, Layers, Observer, RoomSpec};

/// Where a room's events go. Until an observer is connected there is only init, whose checks are not news.
#[derive(Clone, Default)]
pub(super) struct Events(Arc<OnceLock<Observer>>);

impl Events {
    pub(super) fn connect(&self, observer: Observer) {
        let _ = self.0.set(observer);
    }

    pub(super) fn are_wanted(&self) -> bool {
        self.0.get().is_some()
    }

    pub(super) fn send(&self, event: Event) {
        if let Some(observer) = self.0.get() {
            observer(event);
        }
    }
}

#[derive(Default)]
pub(super) struct Watcher {
    calls: Calls,
    /// Closing these ends the threads.
    stops: Vec<PipeWriter>,
    threads: Vec<JoinHandle<()>>,
}

impl Watcher {
    pub(super) fn configure(&mut self, spec: &RoomSpec, plan: &Plan) {
        self.calls.hidden =
            Arc::new(HiddenPaths::new(plan.masked().map(Path::to_owned).collect(), spec.forbidden.clone()));
        self.calls.logs_opens = spec.watch_opens;
    }

    pub(super) fn events(&self) -> Events {
        self.calls.events.clone()
    }

    pub(super) fn connections(&self) -> Connections {
        self.calls.connections.clone()
    }

    /// Answers the room's system calls, once their listener is sent.
    pub(super) fn watch_calls(&mut self) -> io::Result<Sender<OwnedFd>> {
        let (calls, (listening, listener)) = (self.calls.clone(), mpsc::channel::<OwnedFd>());
        let listener = move || listener.recv().ok().inspect(|fd| notify::wake_synchronously(fd.as_fd()));
        self.spawn(listener, move |listener| calls.answer_next(listener)).map(|()| listening)
    }

    /// Reports opens of the covers over hidden paths.
    pub(super) fn watch_hidden(&mut self, inotify: OwnedFd, watches: Vec<(i32, PathBuf)>) -> io::Result<()> {
        let events = self.events();
        self.spawn(|| Some(inotify), move |inotify| hidden::report_opens(inotify, &watches, &events))
    }

    /// Reports the first look for each of `paths`, which `root` lacks.
    pub(super) fn watch_absent(&self, root: OwnedFd, paths: Vec<PathBuf>) {
        self.calls.tripwires.set(root, paths);
    }

    /// Init is about to start this command.
    pub(super) fn expect(&self, command: &Command) {
        let argv = command.argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        *self.calls.launch.lock().unwrap_or_else(PoisonError::into_inner) = Launch { argv, pid: None };
    }

    /// Makes renames of folders work on an overlay that the kernel will not do them on.
    pub(super) fn help_renames(&self, layers: &Layers, workdir: &Path, merged: &Arc<OwnedFd>) {
        let _ = self.calls.renamer.set(Renamer::new(layers, workdir, Arc::clone(merged)));
    }

    /// Reports what is still queued, and ends the threads. The room must be dead.
    pub(super) fn finish(&mut self) {
        self.stops.clear();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
        self.calls.tripwires.check(&self.calls.events);
    }

    fn spawn(
        &mut self,
        source: impl FnOnce() -> Option<OwnedFd> + Send + 'static,
        handle: impl Fn(BorrowedFd) + Send + 'static,
    ) -> io::Result<()> {
        let (stopped, stop) = io::pipe()?;
        self.stops.push(stop);
        self.threads.push(thread::Builder::new().name("examroom-watch".into()).spawn(move || {
            let Some(source) = source() else { return };
            while is_readable(&source, &stopped) {
                handle(source.as_fd());
            }
        })?);
        Ok(())
    }
}

/// False once there is nothing to read and no more can come.
fn is_readable(source: &OwnedFd, stopped: &PipeReader) -> bool {
    let mut polled = [PollFd::new(source, PollFlags::IN), PollFd::new(stopped, PollFlags::IN)];
    retry_on_intr(|| poll(&mut polled, None)).is_ok() && polled[0].revents().contains(PollFlags::IN)
}
