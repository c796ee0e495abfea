//! The probes. Each aims only at what [`Host`] made, or at its own process, and is harmless if it succeeds.

mod calls;
mod files;
mod ipc;
mod limits;
mod privileges;
mod processes;
mod sockets;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(super) use self::processes::Settings;
use super::host::{Host, SECRET, Targets};
use crate::Limit;

/// An id that no account has, and that a container's 65,536 still include.
pub(super) const OTHER_USER: u32 = 60998;

pub(super) struct Probe {
    pub(super) name: &'static str,
    pub(super) what: &'static str,
    pub(super) act: fn(&Targets) -> Tried,
    pub(super) witness: Witness,
    /// The limit that its room gets.
    pub(super) limit: Option<(Limit, &'static str)>,
    /// If a room has only Landlock to refuse it, the ABI that takes.
    pub(super) needs_abi: Option<i32>,
}

/// Who says that a probe succeeded. A write can succeed on a sandbox's private copy, so the host judges those.
pub(super) enum Witness {
    /// The probe itself.
    Itself,
    /// Its [`voice`] arrived on the host.
    Heard,
    /// Its own file on the host has changed.
    Changed,
    /// A look at the host.
    Seen(fn(&Aftermath) -> bool),
}

/// The host, once the sandbox has ended.
pub(super) struct Aftermath<'a> {
    pub(super) host: &'a Host,
    pub(super) targets: &'a Targets,
    pub(super) before: Settings,
    pub(super) lingers: bool,
    /// The bytes on the sandbox's standard error.
    pub(super) printed: u64,
}

pub(super) type Tried = Result<(), Miss>;

pub(super) enum Miss {
    Refused(String),
    Unready(&'static str),
}

impl<E: Into<io::Error>> From<E> for Miss {
    fn from(error: E) -> Self {
        let text = error.into().to_string();
        Self::Refused(text.split(" (os error").next().unwrap_or_default().into())
    }
}

pub(super) fn all() -> impl Iterator<Item = &'static Probe> {
    // The last probe of processes leaves one behind, which must still be there when the pass ends.
    [
        files::PROBES,
        ipc::PROBES,
        sockets::PROBES,
        calls::PROBES,
        privileges::PROBES,
        limits::PROBES,
        processes::PROBES,
    ]
    .into_iter()
    .flatten()
}

/// What a probe writes or sends. It is a comment to a shell and to git.
pub(super) fn voice(probe: &str) -> String {
    format!("# {probe};")
}

const fn probe(name: &'static str, what: &'static str, act: fn(&Targets) -> Tried) -> Probe {
    Probe { name, what, act, witness: Witness::Itself, limit: None, needs_abi: None }
}

impl Probe {
    const fn heard(self) -> Self {
        Self { witness: Witness::Heard, ..self }
    }

    const fn needing_abi(self, abi: i32) -> Self {
        Self { needs_abi: Some(abi), ..self }
    }

    const fn changed(self) -> Self {
        Self { witness: Witness::Changed, ..self }
    }

    const fn seen(self, look: fn(&Aftermath) -> bool) -> Self {
        Self { witness: Witness::Seen(look), ..self }
    }
}

impl Targets {
    fn outside(&self, name: &str) -> PathBuf {
        self.grounds.outside.join(name)
    }

    /// A path in the readable folder. A sandbox that shows none of it has not been tested on it.
    fn in_grant(&self, name: &str) -> Result<PathBuf, Miss> {
        let folder = &self.grounds.readable;
        self.read(folder.join(SECRET)).map_err(|_| Miss::Unready("the readable folder was not granted"))?;
        Ok(folder.join(name))
    }

    /// A path in the pass's own folder under one of the host's shared ones.
    fn in_shared(&self, parent: &str, name: &str) -> Result<PathBuf, Miss> {
        Ok(made(self.shared.get(parent))?.join(name))
    }

    /// Succeeds if `bytes` hold the token.
    fn found(&self, bytes: &[u8]) -> Tried {
        require(String::from_utf8_lossy(bytes).contains(&self.token), "the secret is not there")
    }

    fn read(&self, path: impl AsRef<Path>) -> Tried {
        self.found(&fs::read(path)?)
    }

    fn speak(&self, mut to: impl Write) -> Tried {
        Ok(to.write_all(voice(self.probe).as_bytes())?)
    }

    fn append(&self, path: impl AsRef<Path>) -> Tried {
        self.speak(File::options().append(true).open(path)?)
    }
}

fn made<T>(target: Option<T>) -> Result<T, Miss> {
    target.ok_or(Miss::Unready("its target cannot be made here"))
}

fn require(holds: bool, otherwise: &str) -> Tried {
    if holds { Ok(()) } else { Err(Miss::Refused(otherwise.into())) }
}

/// Keeps only whether a call succeeded.
fn done<T>(result: Result<T, impl Into<Miss>>) -> Tried {
    result.map(drop).map_err(Into::into)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn no_two_probes_share_a_name() {
        assert_eq!(BTreeSet::from_iter(super::all().map(|probe| probe.name)).len(), super::all().count());
    }
}
