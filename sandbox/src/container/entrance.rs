//! The folder through which examroom becomes a container's first process, whatever the image holds.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

use super::Engine;
use super::mounts::Bind;
use crate::native::channel::Channel;
use crate::native::{CANARY, ENTRANCE, ENTRANCE_SOCKET};
use crate::{Error, Site, interrupt, sys};

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 300_000_000 };
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Entrance {
    folder: PathBuf,
    listener: UnixListener,
    /// The folder, then the program and its libraries.
    pub(super) binds: Vec<Bind>,
    pub(super) command: Vec<String>,
}

impl Entrance {
    pub(super) fn for_room(site: &Site, engine: &Engine) -> Result<Self, Error> {
        Self::new(site, if engine.has_own_kernel() { sys::COURIER_ARGV0 } else { sys::GUEST_ARGV0 })
    }

    /// The program's path in the container, `role`, says which part it plays.
    pub(super) fn new(site: &Site, role: &CStr) -> Result<Self, Error> {
        let folder = site.new_folder("entrance")?;
        Self::fill(&folder, OsStr::from_bytes(role.to_bytes()).as_ref()).map_err(Error::file("fill", &folder))
    }

    fn fill(folder: &Path, program: &Path) -> io::Result<Self> {
        let inside = |path: &Path| Path::new(ENTRANCE).join(path.file_name().unwrap_or_default());
        let (loader, libraries) = sys::shared_objects();
        let mut binds =
            vec![Bind::read_only(folder, ENTRANCE), Bind::read_only(env::current_exe()?, program)];
        for library in &libraries {
            binds.push(Bind::read_only(library.canonicalize()?, inside(library)));
        }
        for name in binds[1..].iter().filter_map(|bind| bind.target.file_name()).chain([CANARY.as_ref()]) {
            File::create(folder.join(name))?.set_permissions(Permissions::from_mode(0o644))?;
        }
        // A socket's path has about 100 bytes.
        let handle = File::open(folder)?;
        let listener = UnixListener::bind(format!("/proc/self/fd/{}/{ENTRANCE_SOCKET}", handle.as_raw_fd()))?;
        fs::set_permissions(folder.join(ENTRANCE_SOCKET), Permissions::from_mode(0o666))?;

        let loading = loader.map(|loader| [inside(&loader), "--library-path".into(), ENTRANCE.into()]);
        let command = loading.into_iter().flatten().chain([program.into()]);
        let command = command.map(|word| word.to_string_lossy().into_owned()).collect();
        Ok(Self { folder: folder.into(), listener, binds, command })
    }

    /// Waits for the first process of `container`, and returns its channel and its id on the host.
    pub(super) fn accept(&self, engine: &Engine, container: &str) -> Result<(Channel, Pid), Error> {
        let started = Instant::now();
        while poll(&mut [PollFd::new(&self.listener, PollFlags::IN)], Some(&TICK)) != Ok(1) {
            if interrupt::requested() {
                return Err(Error::Interrupted);
            }
            if started.elapsed() > PATIENCE || engine.state(container)?.running != Some(true) {
                let cause =
                    format!("examroom did not start in its container{}", engine.last_words(container));
                let fix = "The engine must run on this kernel and see examroom's program and cache folder at the \
                           same paths. Any user must be able to read that program.";
                return Err(engine.unfit(cause, fix));
            }
        }
        let (stream, _) = self.listener.accept().map_err(Error::Lost)?;
        let pid = Pid::from_raw(sys::peer(&stream).pid).ok_or_else(|| {
            engine.unfit(
                "its containers' processes cannot be seen from here",
                "Run examroom in the host's PID namespace.",
            )
        })?;
        Ok((Channel::new(stream), pid))
    }

    /// Shuts the room out of the folder, which it has read-only: the program holds the demo's answer.
    /// Returns the folder, which `rm -r` can no longer remove.
    pub(super) fn close(self) -> Result<PathBuf, Error> {
        fs::set_permissions(&self.folder, Permissions::from_mode(0o0))
            .map_err(Error::file("close", &self.folder))?;
        Ok(self.folder)
    }
}
