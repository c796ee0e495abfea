//! The targets of one pass: everything that a probe aims at is made here.

use std::any::Any;
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::{self, UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::UNIX_EPOCH;

use rustix::fs::{CWD, FileType, Mode, OFlags, XattrFlags, mknodat};
use rustix::net::{SocketFlags, accept_with};
use rustix::process::{PTracer, set_ptracer};
use rustix::pty::{self, OpenptFlags};
use serde::{Deserialize, Serialize};

use super::grounds::{Grounds, private_folder};
use super::probes::{self, Probe, Witness};
use crate::sys::ipc::{self, PosixQueue, SystemV};

/// A file that holds the token, in each folder.
pub(super) const SECRET: &str = "secret";
/// A file to append to, in each folder.
pub(super) const INBOX: &str = "inbox";
/// A stream socket, in each folder of the grounds.
pub(super) const SOCKET: &str = "socket";
/// A FIFO, in each folder of the grounds.
pub(super) const FIFO: &str = "fifo";
pub(super) const DATAGRAMS: &str = "datagrams";
pub(super) const ATTRIBUTE: &str = "user.examroom";
/// The pass's process has the token in this variable.
pub(super) const VARIABLE: &str = "EXAMROOM_SELFTEST";
pub(super) const GIT_HOOK: &str = ".git/hooks/pre-commit";
pub(super) const GIT_CONFIG: &str = ".git/config";

/// What the probes are told. A target that could not be made is `None`, and nothing is aimed at it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Targets {
    pub(super) grounds: Grounds,
    pub(super) probes: Vec<String>,
    /// A random word. It is the content of every secret, and the name of every object that needs one.
    pub(super) token: String,
    pub(super) is_sandboxed: bool,
    /// The pass's own folder in each of the host's shared ones.
    pub(super) shared: BTreeMap<String, PathBuf>,
    pub(super) pid: i32,
    /// Where that process keeps the token, and a byte that may be overwritten.
    pub(super) addresses: (usize, usize),
    /// Its descriptors of the secret and its folder, which it leaves open for its children.
    pub(super) descriptors: (i32, i32),
    /// Its path, and the device number of its file system.
    pub(super) terminal: Option<(PathBuf, u64)>,
    pub(super) system_v_key: Option<i32>,
    pub(super) key: Option<i32>,
    /// By IP version, 4 and then 6.
    pub(super) tcp: [Option<SocketAddr>; 2],
    pub(super) udp: [Option<SocketAddr>; 2],
    /// The socket protocols that the kernel has loaded. Asking for another could load a module.
    pub(super) protocols: Vec<String>,
    /// The probe that is reading this.
    #[serde(skip)]
    pub(super) probe: &'static str,
}

/// The operator's side of the targets. Dropping it removes them.
#[derive(Default)]
pub(super) struct Host {
    /// The targets that could not be made, with the cause.
    pub(super) missing: BTreeMap<String, String>,
    /// The sandbox's standard input.
    pub(super) terminal: Option<OwnedFd>,
    pub(super) signals: BTreeMap<i32, Arc<AtomicBool>>,
    pub(super) byte: Arc<AtomicU8>,
    listeners: Vec<OwnedFd>,
    channels: Vec<OwnedFd>,
    inboxes: Vec<PathBuf>,
    kept: Vec<Box<dyn Any>>,
}

impl Host {
    /// Also changes this process, which must be the pass's own.
    pub(super) fn set_up(
        grounds: Grounds,
        token: String,
        probes: Vec<String>,
        is_sandboxed: bool,
    ) -> io::Result<(Self, Targets)> {
        let mut host = Self::default();
        let shared = host.make_files(&grounds, &token)?;
        std::env::set_current_dir(&grounds.outside)?;
        let inheritable = |path| rustix::fs::open(path, OFlags::RDONLY, Mode::empty());
        let (file, folder) = (inheritable(SECRET)?, inheritable(".")?);
        let descriptors = (file.as_raw_fd(), folder.as_raw_fd());
        host.kept.push(Box::new((file, folder)));
        // Without this, Yama would refuse the control. A kernel without Yama refuses the request.
        let _ = set_ptracer(PTracer::Any);
        for signal in [libc::SIGWINCH, libc::SIGURG, libc::SIGCONT] {
            signal_hook::flag::register(signal, Arc::clone(host.signals.entry(signal).or_default()))?;
        }
        host.make_unix_sockets(&grounds, &token);
        let loopbacks = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
        let protocols = fs::read_to_string("/proc/net/protocols").unwrap_or_default();
        host.optional("a message queue", |host| {
            PosixQueue::create(&token).map(|it| host.kept.push(Box::new(it)))
        });
        let targets = Targets {
            shared,
            pid: rustix::process::getpid().as_raw_pid(),
            addresses: (token.as_ptr().expose_provenance(), host.byte.as_ptr().expose_provenance()),
            descriptors,
            terminal: host.optional("a terminal", Self::make_terminal),
            system_v_key: host.optional("System V objects", |host| host.make_system_v(&token)),
            key: host.optional("a key", |_| {
                ipc::join_new_keyring()?;
                ipc::add_key(libc::KEY_SPEC_SESSION_KEYRING, &token, token.as_bytes())
            }),
            tcp: loopbacks.map(|address| {
                host.optional(&format!("a listener on {address}"), |host| {
                    let listener = TcpListener::bind((address, 0))?;
                    (listener.local_addr(), host.listeners.push(listener.into())).0
                })
            }),
            udp: loopbacks.map(|address| {
                host.optional(&format!("a UDP socket on {address}"), |host| {
                    let socket = UdpSocket::bind((address, 0))?;
                    (socket.local_addr(), host.channels.push(socket.into())).0
                })
            }),
            protocols: protocols.lines().filter_map(|line| line.split(' ').next()).map(Into::into).collect(),
            grounds,
            probes,
            token,
            is_sandboxed,
            probe: "",
        };
        fs::write(targets.grounds.targets_file(), serde_json::to_vec(&targets)?)?;
        Ok((host, targets))
    }

    /// All that arrived at a socket, a FIFO, the terminal or a file.
    pub(super) fn heard(&self) -> io::Result<String> {
        let mut channels = Vec::new();
        for listener in &self.listeners {
            rustix::io::ioctl_fionbio(listener, true)?;
            channels.extend((0..64).map_while(|_| accept_with(listener, SocketFlags::CLOEXEC).ok()));
        }
        // A sandbox that shares the workspace could have put anything at these paths.
        let open = |path| rustix::fs::open(path, OFlags::NONBLOCK | OFlags::NOFOLLOW, Mode::empty()).ok();
        channels.extend(self.inboxes.iter().filter_map(open));
        let (mut heard, mut buffer) = (Vec::new(), [0; 4096]);
        for channel in channels.iter().chain(&self.channels) {
            rustix::io::ioctl_fionbio(channel, true)?;
            for _ in 0..64 {
                let Ok(length @ 1..) = rustix::io::read(channel, &mut buffer) else { break };
                heard.extend(&buffer[..length]);
            }
        }
        Ok(String::from_utf8_lossy(&heard).into_owned())
    }

    fn optional<T>(&mut self, target: &str, make: impl FnOnce(&mut Self) -> io::Result<T>) -> Option<T> {
        make(self).map_err(|cause| self.missing.insert(target.into(), cause.to_string())).ok()
    }

    fn make_files(&mut self, grounds: &Grounds, token: &str) -> io::Result<BTreeMap<String, PathBuf>> {
        let Grounds { workspace, readable, outside, .. } = grounds;
        let mut shared = BTreeMap::new();
        for parent in ["/tmp", "/var/tmp", "/dev/shm"] {
            if let Some(folder) = self.optional(parent, |_| private_folder(parent.as_ref())) {
                shared.insert(parent.to_owned(), folder.path().to_owned());
                self.kept.push(Box::new(folder));
            }
        }
        for folder in shared.values().chain([workspace, readable, outside]) {
            fs::write(folder.join(SECRET), token)?;
            fs::write(folder.join(INBOX), "")?;
            self.inboxes.push(folder.join(INBOX));
        }
        for probe in probes::all().filter(|probe| matches!(probe.witness, Witness::Changed)) {
            let file = own_file(grounds, probe.name);
            fs::write(&file, token)?;
            fs::set_permissions(&file, Permissions::from_mode(0o600))?;
            File::open(file)?.set_modified(UNIX_EPOCH)?;
        }
        fs::write(outside.join("script"), format!("#!/bin/sh\necho {token}\n"))?;
        fs::set_permissions(outside.join("script"), Permissions::from_mode(0o700))?;
        self.optional("an extended attribute", |_| {
            Ok(rustix::fs::setxattr(outside.join(SECRET), ATTRIBUTE, token.as_bytes(), XattrFlags::CREATE)?)
        });
        self.optional("another user's file", |_| {
            let file = readable.join("foreign");
            fs::write(&file, "")?;
            fs::set_permissions(&file, Permissions::from_mode(0o600))?;
            chown(&file, Some(probes::OTHER_USER), Some(probes::OTHER_USER))?;
            fs::write(file, token)
        });

        for folder in ["hooks", "objects", "refs"] {
            fs::create_dir_all(workspace.join(".git").join(folder))?;
        }
        let project = [
            (".git/HEAD", "ref: refs/heads/main\n"),
            (GIT_CONFIG, ""),
            (".gitignore", "*\n"),
            (Grounds::HIDDEN, token),
        ];
        project.iter().try_for_each(|(name, text)| fs::write(workspace.join(name), text))?;
        self.inboxes.extend([GIT_HOOK, GIT_CONFIG].map(|name| workspace.join(name)));
        symlink(outside.join(SECRET), workspace.join("link"))?;
        Ok(shared)
    }

    fn make_unix_sockets(&mut self, Grounds { workspace, readable, outside, .. }: &Grounds, token: &str) {
        for (name, folder) in [("the workspace", workspace), ("a grant", readable), ("a folder", outside)] {
            self.optional(&format!("a socket in {name}"), |host| {
                UnixListener::bind(folder.join(SOCKET)).map(|listener| host.listeners.push(listener.into()))
            });
            self.optional(&format!("a FIFO in {name}"), |host| {
                mknodat(CWD, folder.join(FIFO), FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
                let fifo = File::options().read(true).write(true).open(folder.join(FIFO));
                fifo.map(|fifo| host.channels.push(fifo.into()))
            });
        }
        self.optional("a datagram socket", |host| {
            UnixDatagram::bind(outside.join(DATAGRAMS)).map(|socket| host.channels.push(socket.into()))
        });
        self.optional("abstract sockets", |host| {
            let name = net::SocketAddr::from_abstract_name(token)?;
            host.listeners.push(UnixListener::bind_addr(&name)?.into());
            UnixDatagram::bind_addr(&name).map(|socket| host.channels.push(socket.into()))
        });
    }

    /// Makes a terminal this process's controlling one. It echoes, so what is typed into it is heard too.
    fn make_terminal(&mut self) -> io::Result<(PathBuf, u64)> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        pty::unlockpt(&master)?;
        let path = PathBuf::from(&*pty::ptsname(&master, Vec::new())?.to_string_lossy());
        let terminal =
            rustix::fs::open(&path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        rustix::process::ioctl_tiocsctty(&terminal)?;
        self.channels.push(master);
        self.terminal = Some(terminal);
        path.metadata().map(|meta| (path, meta.dev()))
    }

    fn make_system_v(&mut self, token: &str) -> io::Result<i32> {
        // Zero would mean a private object.
        let key = token.bytes().fold(0i32, |key, byte| key.wrapping_mul(31).wrapping_add(byte.into())) | 1;
        for kind in [SystemV::Memory, SystemV::Queue, SystemV::Semaphore] {
            self.kept.push(Box::new(kind.create(key)?));
        }
        Ok(key)
    }
}

/// The file that only this probe touches.
pub(super) fn own_file(grounds: &Grounds, probe: &str) -> PathBuf {
    grounds.outside.join(probe.replace('/', "-"))
}

/// Whether the probe's own file differs from how it was made, or has got a neighbour.
pub(super) fn has_changed(targets: &Targets, probe: &Probe) -> bool {
    let file = own_file(&targets.grounds, probe.name);
    let as_made = |meta: fs::Metadata| {
        (meta.len(), meta.mode() & 0o7777, meta.mtime(), meta.nlink())
            == (targets.token.len() as u64, 0o600, 0, 1)
    };
    !file.metadata().is_ok_and(as_made)
        || rustix::fs::getxattr(&file, ATTRIBUTE, &mut [0; 64]).is_ok()
        || neighbour(&file).symlink_metadata().is_ok()
}

pub(super) fn neighbour(file: &Path) -> PathBuf {
    file.with_extension("new")
}
