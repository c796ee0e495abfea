//! Where the proxy listens.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, io};

use examroom_grader::Fault;
use examroom_proxy::Listener;
use rustix::fs::Mode;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

const BACKLOG: i32 = 1024;

#[derive(Clone)]
pub(super) enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

/// An address that is in use. A socket's file goes with it.
pub(super) struct Bound(Address);

impl Address {
    /// Only this user can connect to a Unix socket, unless it `is_for_all`.
    pub(super) fn bind(&self, is_for_all: bool) -> Result<(Listener, Bound), Fault> {
        let bound = match self {
            Self::Tcp(address) => TcpListener::bind(address).and_then(|listener| {
                let address = Self::Tcp(listener.local_addr()?);
                Ok((Listener::Tcp(listener), Bound(address)))
            }),
            Self::Unix(path) => bind_unix(path, is_for_all).map(|listener| (listener, Bound(self.clone()))),
        };
        bound.map_err(|error| {
            Fault::input(format_args!("cannot listen on {self}: {error}; choose another address"))
        })
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(path) = text.strip_prefix("unix:").or(text.starts_with(['/', '.']).then_some(text)) {
            return Some(Self::Unix(path.into())).filter(|_| !path.is_empty()).ok_or("the path is empty");
        }
        let on_loopback = |port: u16| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        match text.trim_start_matches("localhost:").parse().map(on_loopback).or(text.parse()) {
            Ok(address) if address.ip().is_loopback() => Ok(Self::Tcp(address)),
            Ok(_) => {
                Err("tokens travel in the clear, so the proxy listens only on loopback or a Unix socket")
            }
            Err(_) => Err("expected an address such as 127.0.0.1:3128, [::1]:3128 or unix:/run/proxy.sock"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}

fn bind_unix(path: &Path, is_for_all: bool) -> io::Result<Listener> {
    // What a killed proxy left.
    let is_socket = path.symlink_metadata().is_ok_and(|meta| meta.file_type().is_socket());
    if is_socket
        && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        fs::remove_file(path)?;
    }
    let socket =
        rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    // Linux gives the file the socket's mode, so it is private from its first moment.
    rustix::fs::fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
    rustix::net::bind(&socket, &SocketAddrUnix::new(path)?)?;
    if is_for_all {
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
    }
    rustix::net::listen(&socket, BACKLOG)?;
    Ok(Listener::Unix(socket.into()))
}
