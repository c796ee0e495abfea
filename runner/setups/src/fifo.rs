//! Named pipes in a folder that a room shares. Nothing here blocks on what the room does.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use examroom_grader::Fault;
use rustix::fs::{CWD, FileType, Mode, OFlags};

const FLAGS: OFlags = OFlags::NONBLOCK.union(OFlags::NOFOLLOW).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// Makes one before the room starts. Holding both ends means that neither side ever waits to open it.
pub(crate) fn make(path: &Path) -> Result<File, Fault> {
    let make = || {
        rustix::fs::mknodat(CWD, path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
        let pipe = rustix::fs::open(path, OFlags::RDWR | FLAGS, Mode::empty())?;
        // The room may run as another user. The site is closed to everyone else.
        rustix::fs::fchmod(&pipe, Mode::from_raw_mode(0o666))?;
        Ok(File::from(pipe))
    };
    make().map_err(Fault::file("create", path))
}

/// Opens for writing one that the room made, unless it made something else.
pub(crate) fn open_theirs(path: &Path) -> Option<File> {
    let pipe = rustix::fs::open(path, OFlags::WRONLY | FLAGS, Mode::empty()).ok()?;
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&pipe).ok()?.st_mode);
    (kind == FileType::Fifo).then(|| pipe.into())
}

/// Appends what is waiting, up to one pipeful.
pub(crate) fn take(mut pipe: &File, into: &mut Vec<u8>) -> io::Result<()> {
    let mut chunk = [0; 64 << 10];
    let length = unless_waiting(pipe.read(&mut chunk))?;
    into.extend_from_slice(&chunk[..length]);
    Ok(())
}

/// Counts a transfer that would have had to wait as one of no bytes.
pub(crate) fn unless_waiting(moved: io::Result<usize>) -> io::Result<usize> {
    match moved {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
        moved => moved,
    }
}
