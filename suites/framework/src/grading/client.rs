//! Sends a request to a server in a room. The reply is hostile.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use examroom_suite::trees::Tree;
use examroom_suite::{Failure, Reason};
use rustix::fs::{FileType, Mode, OFlags, fstat, openat};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};

use super::routes::{self, Route};
use crate::scenario::Request;

const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_HEADERS: usize = 128;

/// A socket that a room made. It is held by a handle, so that no link can send a request to one of the host's.
pub(super) struct Door(OwnedFd);

#[derive(Clone, Debug)]
pub(super) struct Reply {
    pub(super) status: u16,
    /// Those that the request captures, in lower case. One that is missing is `None`.
    pub(super) headers: BTreeMap<String, Option<String>>,
    /// Its `Content-Type`, less any parameters.
    pub(super) media_type: Option<String>,
    pub(super) body: Vec<u8>,
    pub(super) route: Route,
}

impl Door {
    pub(super) fn find(folder: &Tree, name: &str) -> Option<Self> {
        let handle =
            openat(folder, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()?;
        (FileType::from_raw_mode(fstat(&handle).ok()?.st_mode) == FileType::Socket).then_some(Self(handle))
    }

    /// The time-out also holds for connecting, which a full queue would block.
    pub(super) fn connect(&self, time: Duration) -> io::Result<UnixStream> {
        let stream = UnixStream::from(socket_with(
            AddressFamily::UNIX,
            SocketType::STREAM,
            SocketFlags::CLOEXEC,
            None,
        )?);
        stream.set_write_timeout(Some(time))?;
        connect(&stream, &SocketAddrUnix::new(format!("/proc/self/fd/{}", self.0.as_raw_fd()))?)?;
        Ok(stream)
    }

    pub(super) fn send(&self, request: &Request, time: Duration) -> Result<Reply, Failure> {
        let failed = |reason, why: &str| Failure::new(reason, format_args!("{} {why}", request.shown()));
        let bytes = self.exchange(&request.bytes(), time).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                failed(Reason::Timeout, &format!("got no reply in {} s", time.as_secs()))
            }
            ErrorKind::FileTooLarge => {
                failed(Reason::LimitExceeded, &format!("got a reply of over {} MiB", MAX_REPLY_BYTES >> 20))
            }
            _ => failed(Reason::BuildFailed, "got no reply"),
        })?;
        let why = if bytes.is_empty() { "got no reply" } else { "got a reply that is not HTTP" };
        parse(request, &bytes).ok_or_else(|| failed(Reason::BuildFailed, why))
    }

    fn exchange(&self, request: &[u8], time: Duration) -> io::Result<Vec<u8>> {
        let (deadline, mut stream) = (Instant::now() + time, self.connect(time)?);
        // A server may answer, and close, before it has read all.
        let is_closed =
            |error: &io::Error| matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset);
        stream.write_all(request).or_else(|error| if is_closed(&error) { Ok(()) } else { Err(error) })?;
        let (mut reply, mut buffer) = (Vec::new(), [0; 16 << 10]);
        while reply.len() <= MAX_REPLY_BYTES {
            let left = deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
            stream.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
            match stream.read(&mut buffer) {
                Ok(0) => return Ok(reply),
                Ok(count) => reply.extend_from_slice(&buffer[..count]),
                Err(error) if is_closed(&error) => return Ok(reply),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Err(ErrorKind::FileTooLarge.into())
    }
}

impl Reply {
    pub(super) fn size(&self) -> usize {
        self.body.len() + self.headers.values().flatten().map(String::len).sum::<usize>()
    }
}

fn parse(request: &Request, bytes: &[u8]) -> Option<Reply> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(length) = head.parse(bytes).ok()? else { return None };
    let status = head.code?;
    let values = |name: &str| {
        let named = head.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
        // Latin-1 keeps any two values apart.
        Vec::from_iter(named.map(|header| String::from_iter(header.value.iter().copied().map(char::from))))
    };
    let captured =
        |name: &String| (name.to_ascii_lowercase(), Some(values(name)).filter(|all| !all.is_empty()));
    let has_body = request.method != "HEAD" && !matches!(status, 204 | 304);
    Some(Reply {
        status,
        headers: request
            .capture_headers
            .iter()
            .map(captured)
            .map(|(name, all)| (name, all.map(|it| it.join(", "))))
            .collect(),
        media_type: (values("content-type").first())
            .and_then(|value| Some(format!("{:.200}", value.split(';').next()?.trim().to_ascii_lowercase()))),
        body: if has_body { bytes[length..].into() } else { Vec::new() },
        route: Route::parse(values(routes::HEADER).last()),
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_link_to_another_socket_is_no_door() {
        let folder = tempfile::tempdir().unwrap();
        let _listener = UnixListener::bind(folder.path().join("real")).unwrap();
        symlink("real", folder.path().join("link")).unwrap();
        let tree = Tree::open(folder.path()).unwrap();
        assert!(UnixStream::connect(folder.path().join("link")).is_ok());
        assert!(Door::find(&tree, "link").is_none());
        assert!(Door::find(&tree, "real").unwrap().connect(Duration::from_secs(60)).is_ok());
    }
}
