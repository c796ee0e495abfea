//! Answers one system call, and says what it was.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use libc::seccomp_notif;
use rustix::io::Errno;

use super::caller::{Caller, INIT};
use super::connections::destination;
use super::hidden::HiddenPaths;
use super::tripwires::Tripwires;
use super::{Connections, Events};
use crate::native::syscalls::{self, PathArguments, Watched};
use crate::paths::tidy;
use crate::sys::notify;
use crate::workspace::Renamer;
use crate::{Event, FileAccess, Process};

#[derive(Clone, Default)]
pub(super) struct Calls {
    pub(super) events: Events,
    pub(super) connections: Connections,
    pub(super) hidden: Arc<HiddenPaths>,
    pub(super) renamer: Arc<OnceLock<Renamer>>,
    pub(super) tripwires: Arc<Tripwires>,
    pub(super) launch: Arc<Mutex<Launch>>,
    pub(super) logs_opens: bool,
}

/// The command that init was told to start. Init's memory is closed, so its arguments come from here.
#[derive(Default)]
pub(super) struct Launch {
    pub(super) argv: Vec<String>,
    /// Init's child, once it is seen.
    pub(super) pid: Option<u32>,
}

impl Calls {
    pub(super) fn answer_next(&self, listener: BorrowedFd) {
        // It fails if a signal took the caller away in the meantime.
        let Ok(call) = notify::receive(listener) else { return };
        let caller = Caller::new(call.pid);
        let process =
            || self.events.are_wanted().then(|| caller.process()).flatten().map(|(process, _)| process);
        let (errno, events) = match syscalls::watched(&call.data) {
            None => {
                let name = syscalls::name(call.data.nr);
                (Some(syscalls::errno(call.data.nr)), vec![Event::Syscall { process: process(), name }])
            }
            Some(Watched::Exec(path, argv)) => (None, self.exec(&caller, path, argv)),
            Some(Watched::Open(path)) => (None, self.open(&caller, path)),
            Some(Watched::Connect) => {
                self.connections.note(&caller, &call.data.args);
                let seen = || Event::Connect { to: destination(&caller, &call.data.args) };
                (None, Vec::from_iter(self.logs_opens.then(seen)))
            }
            Some(Watched::Rename(paths)) => {
                self.prepare_rename(&caller, &paths, listener, &call);
                (None, Vec::new())
            }
        };
        if notify::answer(listener, call.id, errno).is_ok() {
            events.into_iter().for_each(|event| self.events.send(event));
        }
    }

    fn exec(&self, caller: &Caller, (folder, path): PathArguments, argv: u64) -> Vec<Event> {
        self.tripwires.check(&self.events);
        self.connections.doubt_programs();
        let process = caller.process().map(|(process, _)| process);
        if let Some(Process { pid, .. }) = process.as_ref().filter(|process| process.program == INIT) {
            let mut launch = self.launch.lock().unwrap_or_else(PoisonError::into_inner);
            if *launch.pid.get_or_insert(*pid) == *pid {
                // Only the first try along PATH is logged.
                let argv = std::mem::take(&mut launch.argv);
                return argv
                    .first()
                    .cloned()
                    .map(|path| self.started(process, path, argv))
                    .unwrap_or_default();
            }
        }
        let path = caller.path(folder, path);
        // A search of PATH tries many files that are not there. One in /proc or in memory cannot be looked up.
        let is_findable =
            !["/proc/", "/dev/fd/", "/memfd:"].iter().any(|start| shown(&path).starts_with(start))
                && !shown(&path).ends_with(" (deleted)");
        if is_findable && caller.find(&path).is_err_and(|error| error == Errno::NOENT) {
            let attempt = Event::File { process, path: shown(&path), access: FileAccess::NamedHidden };
            return Vec::from_iter(self.hidden.holds(&tidy(&path)).then_some(attempt));
        }
        self.started(process, shown(&path), caller.strings(argv))
    }

    fn started(&self, process: Option<Process>, path: String, argv: Vec<String>) -> Vec<Event> {
        let attempt = |path| Event::File { process: process.clone(), path, access: FileAccess::NamedHidden };
        let named: Vec<_> = self.hidden.named_in(argv.iter().skip(1)).into_iter().map(attempt).collect();
        [Event::Exec { process, path, argv }].into_iter().chain(named).collect()
    }

    fn open(&self, caller: &Caller, (folder, path): PathArguments) -> Vec<Event> {
        let path = tidy(&caller.path(folder, path));
        let access = if self.hidden.holds(&path) { FileAccess::OpenedHidden } else { FileAccess::Opened };
        let process = caller.process().map(|(process, _)| process);
        Vec::from_iter(self.logs_opens.then(|| Event::File { process, path: shown(&path), access }))
    }

    /// The call itself then goes on, under the caller's own rights.
    fn prepare_rename(
        &self,
        caller: &Caller,
        paths: &[PathArguments],
        listener: BorrowedFd,
        call: &seccomp_notif,
    ) {
        let Some(renamer) = self.renamer.get() else { return };
        for path in paths.iter().map(|(folder, path)| caller.path(*folder, *path)) {
            if let (Some(Ok(parent)), Some(name)) =
                (path.parent().map(|parent| caller.find(parent)), path.file_name())
                && notify::is_waiting(listener, call.id)
            {
                renamer.make_movable(&parent, name);
            }
        }
    }
}

fn shown(path: &Path) -> String {
    tidy(path).to_string_lossy().into_owned()
}
