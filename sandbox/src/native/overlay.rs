//! An overlay with no room around it, to learn whether the host can mount it and to work on its files.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::message::Fault;
use crate::identity::Identity;
use crate::image::Stack;
use crate::{Error, Layers, Site, sys};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Mountable {
    Workspace(Layers),
    Image(Stack),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) layers: Mountable,
    pub(super) identity: Identity,
    pub(super) staging: PathBuf,
}

/// Returns the overlay's root. It is mounted nowhere, and ends when the handle is closed.
pub(crate) fn mount_overlay(layers: Mountable, site: &Site) -> Result<OwnedFd, Error> {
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
    let request = Request { layers, identity: site.identity(), staging: site.path().to_owned() };
    let reply = channel.send(&request, &[]).and_then(|()| channel.receive::<Result<(), Fault>>());
    drop(channel);
    mounter.wait().map_err(Error::Lost)?;
    let lost = || Error::Lost(io::Error::other("the overlay's root did not arrive"));
    let (mounted, mut attached) = reply.map_err(Error::Lost)?.ok_or_else(lost)?;
    mounted?;
    attached.pop().ok_or_else(lost)
}
