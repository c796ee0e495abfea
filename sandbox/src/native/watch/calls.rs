//! Answers one system call, and says what it was.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use libc::seccomp_notif;
use rustix::io::Errno;

use super::caller::{Caller, tidy};
use super::hidden::HiddenPaths;
use super::{Connections, Events};
use crate::native::syscalls::{self, PathArguments, Watched};
use crate::sys::notify;
use crate::workspace::Renamer;
use crate::{Event, FileAccess};

#[derive(Clone, Default)]
pub(super) struct Calls {
    pub(super) events: Events,
    pub(super) connections: Connections,
    pub(super) hidden: Arc<HiddenPaths>,
    pub(super) renamer: Arc<OnceLock<Renamer>>,
    pub(super) logs_opens: bool,
}

impl Calls {
    pub(super) fn answer_next(&self, listener: BorrowedFd) {
        // It fails if a signal took the caller away in the meantime.
        let Ok(call) = notify::receive(listener) else { return };
        let caller = Caller::new(call.pid);
        let process = || caller.process().map(|(process, _)| process);
        let (errno, events) = match syscalls::watched(&call.data) {
            None => {
                let name = syscalls::name(call.data.nr);
                (Some(syscalls::errno(call.data.nr)), vec![Event::Syscall { process: process(), name }])
            }
            Some(Watched::Exec(path, argv)) => (None, self.exec(&caller, path, argv)),
            Some(Watched::Open(path)) => (None, self.open(&caller, path)),
            Some(Watched::Connect) => {
                self.connections.note(&caller, &call.data.args);
                (None, Vec::new())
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
        let path = caller.path(folder, path);
        let process = || caller.process().map(|(process, _)| process);
        let attempt =
            |path: String| Event::File { process: process(), path, access: FileAccess::NamedHidden };
        // A search of PATH tries many files that are not there. One in /proc or in memory cannot be looked up.
        let is_findable = !path.starts_with("/proc") && !path.to_string_lossy().starts_with("/memfd:");
        if is_findable && caller.find(&path).is_err_and(|error| error == Errno::NOENT) {
            return Vec::from_iter(self.hidden.holds(&tidy(&path)).then(|| attempt(shown(&path))));
        }
        let argv = caller.strings(argv);
        let named = self.hidden.named_in(argv.iter().skip(1)).into_iter().map(attempt);
        [Event::Exec { process: process(), path: shown(&path), argv: argv.clone() }]
            .into_iter()
            .chain(named)
            .collect()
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
