//! Mounts that no monitor makes: an overlay with no room around it, to learn whether the host can mount it and to
//! work on its files, and root's grants in a container.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::message::Fault;
use super::plan::{Piece, Plan};
use crate::identity::Identity;
use crate::image::Stack;
use crate::{Error, Layers, Site, sys};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Mountable {
    Workspace(Layers),
    Image(Stack),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Errand {
    Mount(Mountable),
    /// Binds to put over an engine's, in the mount namespace that is attached.
    Graft(BTreeMap<PathBuf, Piece>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) errand: Errand,
    pub(super) identity: Identity,
    pub(super) staging: PathBuf,
}

/// Returns the overlay's root. It is mounted nowhere, and ends when the handle is closed.
pub(crate) fn mount_overlay(layers: Mountable, site: &Site) -> Result<OwnedFd, Error> {
    let request =
        Request { errand: Errand::Mount(layers), identity: site.identity(), staging: site.path().into() };
    ask(&request, &[])?.pop().ok_or_else(lost)
}

/// Mounts `binds` again in the container of `init`, as root does for a native room.
pub(super) fn graft(binds: BTreeMap<PathBuf, Piece>, plan: &Plan, init: Pid) -> Result<(), Error> {
    let path = PathBuf::from(format!("/proc/{}/ns/mnt", init.as_raw_pid()));
    let namespace = File::open(&path).map_err(Error::file("open", &path))?;
    let request =
        Request { errand: Errand::Graft(binds), identity: plan.identity, staging: plan.staging.clone() };
    ask(&request, &[namespace.into()]).map(drop)
}

fn ask(request: &Request, attached: &[OwnedFd]) -> Result<Vec<OwnedFd>, Error> {
    let (ours, theirs) = UnixStream::pair().map_err(Error::Lost)?;
    let mut mounter = Command::new("/proc/self/exe")
        .arg0(OsStr::from_bytes(sys::MOUNTER_ARGV0.to_bytes()))
        .env_clear()
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .map_err(Error::file("start", "/proc/self/exe".as_ref()))?;
    let channel = Channel::new(ours);
    let reply = channel.send(request, attached).and_then(|()| channel.receive::<Result<(), Fault>>());
    drop(channel);
    mounter.wait().map_err(Error::Lost)?;
    let (mounted, attached) = reply.map_err(Error::Lost)?.ok_or_else(lost)?;
    mounted?;
    Ok(attached)
}

fn lost() -> Error {
    Error::Lost(io::Error::other("its mounter did not answer"))
}
