//! What this host gives a room, found by starting real ones.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{NativeRoom, limit_mechanisms};
use crate::{Command, Error, Layers, Protections, Room, RoomSpec, Site, Waiver, sys};

/// What the kernel gained with each Landlock ABI that a room uses, and what a room lacks without it.
const LANDLOCK_RIGHTS: [(i32, &str, &str); 4] = [
    (3, "6.2", "only the read-only mounts keep a granted file from being truncated"),
    (5, "6.10", "only the mounts decide which devices take an ioctl"),
    (6, "6.12", "only the namespaces keep signals and abstract sockets in the room"),
    (9, "7.1", "a room can connect to a Unix socket that lies in a folder granted for reading"),
];

/// One thing that was looked at.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What it is.
    pub name: String,
    /// What it means for rooms.
    pub state: CheckState,
    /// What was observed.
    pub detail: String,
    /// What the operator can do about it.
    pub fix: Option<String>,
    /// What the operator could give up instead.
    pub without: Option<Waiver>,
}

/// What a [`Check`] means for rooms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    /// All is there.
    Ok,
    /// Rooms start, with less than another host would give them.
    Limited,
    /// Rooms do not start.
    Missing,
    /// Something else that is missing kept it from being tried.
    Untried,
}

impl Check {
    /// A check with nothing to fix.
    pub fn new(name: &str, state: CheckState, detail: impl ToString) -> Self {
        Self { name: name.into(), state, detail: detail.to_string(), fix: None, without: None }
    }

    /// Adds the fix.
    #[must_use]
    pub fn fix(self, fix: impl ToString) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }

    fn failed(name: &str, state: CheckState, error: Error) -> Self {
        match error {
            Error::Unsealed { step, cause, fix, waiver } => {
                Self { fix, without: waiver, ..Self::new(name, state, format!("cannot {step}: {cause}")) }
            }
            other => Self::new(name, state, other),
        }
    }
}

/// Starts rooms in `site`, giving up each protection that fails, so that one gap does not hide the next.
pub fn examine(site: &Site) -> Vec<Check> {
    let mut spec = RoomSpec { workdir: "/".into(), ..RoomSpec::default() };
    let mut missing = BTreeMap::new();
    let started = loop {
        match visit(&spec, site) {
            Err(error @ Error::Unsealed { waiver: Some(waiver), .. }) if spec.waived.insert(waiver) => {
                missing.insert(waiver, Check::failed(waiver.name(), CheckState::Missing, error));
            }
            other => break other,
        }
    };
    let (room, protections, git) = match started {
        Ok((protections, git)) => {
            let namespaces = protections.get("namespaces").map(|it| it.detail.clone()).unwrap_or_default();
            (Check::new("namespaces", CheckState::Ok, namespaces), protections, Some(git))
        }
        Err(error) => (Check::failed("namespaces", CheckState::Missing, error), Protections::new(), None),
    };
    let mut checks = vec![room];
    for waiver in Waiver::ALL {
        let name = waiver.name();
        let check = missing.remove(&waiver).unwrap_or_else(|| match protections.get(name) {
            Some(protection) if protection.enforced => Check::new(name, CheckState::Ok, &protection.detail),
            // A room that started has mounted it.
            None if waiver == Waiver::Proc && git.is_some() => {
                Check::new(name, CheckState::Ok, "the room has its own")
            }
            _ => untried(name),
        });
        checks.push(if waiver == Waiver::Landlock {
            landlock(check, sys::landlock_abi().ok())
        } else {
            check
        });
    }
    checks.extend(match git {
        Some(git) => [overlay(spec, site), git],
        None => ["overlay", "git"].map(untried),
    });
    checks.extend(limit_mechanisms().into_iter().map(|found| {
        let state = if found.fix.is_some() { CheckState::Limited } else { CheckState::Ok };
        let check = Check::new(&format!("{}-limit", found.limit.name()), state, found.mechanism);
        Check { fix: found.fix, ..check }
    }));
    checks
}

/// Returns the room's protections, and whether it has git.
fn visit(spec: &RoomSpec, site: &Site) -> Result<(Protections, Check), Error> {
    let mut room: Box<dyn Room> = Box::new(NativeRoom::start(spec, site)?.0);
    let mut version = Vec::new();
    let ending = room.run(&Command::new(["git", "--version"]), &mut |_, bytes: &[u8]| {
        version.extend(bytes.iter().take(200 - version.len()));
        Ok(())
    })?;
    let git = match ending.success() {
        true => Check::new("git", CheckState::Ok, String::from_utf8_lossy(&version).trim()),
        false => Check::new("git", CheckState::Limited, format!("in a room, git {ending}"))
            .fix("Agents and `run --in-place` need git in a repository. Install it in /usr/bin."),
    };
    Ok((room.stop()?.protections, git))
}

fn untried(name: &str) -> Check {
    Check::new(name, CheckState::Untried, "it needs something that is missing")
}

/// Adds what the kernel's own answer says. No list of security modules is read: it may be hidden, or wrong.
fn landlock(check: Check, abi: Option<i32>) -> Check {
    let Some(abi) = abi else { return check };
    let lacking: Vec<_> = LANDLOCK_RIGHTS
        .iter()
        .filter(|(since, ..)| abi < *since)
        .map(|(since, linux, loss)| format!("Before Linux {linux} (ABI {since}), {loss}."))
        .collect();
    match check.state {
        CheckState::Ok if !lacking.is_empty() => {
            Check { state: CheckState::Limited, ..check }.fix(lacking.join("\n"))
        }
        CheckState::Ok | CheckState::Limited => check,
        CheckState::Missing | CheckState::Untried => {
            Check { detail: format!("the kernel has ABI {abi}; {}", check.detail), ..check }
        }
    }
}

fn overlay(spec: RoomSpec, site: &Site) -> Check {
    let mounted = || {
        let layers =
            Layers { lower: site.folder("lower")?, upper: site.folder("upper")?, work: site.folder("work")? };
        NativeRoom::start(&RoomSpec { workdir: "/workspace".into(), layers: Some(layers), ..spec }, site)
    };
    match mounted() {
        Ok(_) => {
            Check::new("overlay", CheckState::Ok, "a room mounted one, so a large tree need not be copied")
        }
        Err(error) => Check::failed("overlay", CheckState::Limited, error),
    }
}
