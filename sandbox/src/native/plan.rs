//! Turns a [`RoomSpec`] into the exact list of things that the room's root is made of.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{HOSTNAME, NAME_SERVER};
use crate::identity::Identity;
use crate::site::HOME_FOLDER;
use crate::{Error, HOME, RoomSpec, SYSTEM_FOLDERS, SYSTEM_PATH, Site};

/// Runtimes size their thread pools from this, and it is all that the room sees of `/sys`.
const CPU_INFO: &str = "/sys/devices/system/cpu";
/// The room makes its own.
const KERNEL_FOLDERS: [&str; 2] = ["/proc", "/dev"];
/// Site folders that every room has, and where they appear.
const PRIVATE_FOLDERS: [(&str, &str); 3] = [(HOME_FOLDER, HOME), ("tmp", "/tmp"), ("var-tmp", "/var/tmp")];
const USER: &str = "agent";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) identity: Identity,
    pub(super) workdir: PathBuf,
    pub(super) env: BTreeMap<String, String>,
    /// By path in the room. Sorted paths put every parent before its children.
    pub(super) root: BTreeMap<PathBuf, Piece>,
    pub(super) time: Option<Duration>,
}

/// What stands at one path of the room's root.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Piece {
    Bind {
        source: PathBuf,
        writable: bool,
    },
    Link(PathBuf),
    File(Vec<u8>),
    /// An empty, read-only cover over something that a bind would show.
    Mask {
        folder: bool,
    },
}

impl Plan {
    pub(super) fn new(spec: &RoomSpec, site: &Site) -> Result<Self, Error> {
        refuse_unenforced_limits(spec)?;
        let identity = site.identity();
        let mut root = system_folders();
        for (name, target) in PRIVATE_FOLDERS {
            root.insert(target.into(), Piece::Bind { source: site.folder(name)?, writable: true });
        }
        let masks: Vec<_> = spec.masks.iter().filter_map(|mask| mask.canonicalize().ok()).collect();
        for grant in &spec.grants {
            add_grant(&mut root, grant, &masks)?;
        }
        root.extend(covers(&root, &masks));
        root.extend(
            identity_files(identity).map(|(path, text)| (path.into(), Piece::File(text.into_bytes()))),
        );
        root.extend(spec.files.iter().map(|(path, bytes)| (path.clone(), Piece::File(bytes.clone()))));
        for mount in &spec.mounts {
            check_target(&mount.target)?;
            // A cover or file planned below this point belongs to the folder that the mount replaces.
            root.retain(|path, piece| {
                matches!(piece, Piece::Bind { .. }) || !shadowed(path, &mount.target, spec)
            });
            root.insert(
                mount.target.clone(),
                Piece::Bind { source: mount.source.clone(), writable: mount.writable },
            );
        }
        let defaults =
            [("PATH", SYSTEM_PATH), ("HOME", HOME), ("USER", USER), ("LOGNAME", USER), ("LANG", "C.UTF-8")];
        let env = defaults
            .map(|(name, value)| (name.into(), value.into()))
            .into_iter()
            .chain(spec.env.clone())
            .collect();
        Ok(Self { identity, workdir: spec.workdir.clone(), env, root, time: spec.limits.time })
    }
}

fn shadowed(path: &Path, mount: &Path, spec: &RoomSpec) -> bool {
    path.starts_with(mount)
        && !spec.grants.iter().any(|grant| grant.starts_with(mount) && path.starts_with(grant))
}

fn refuse_unenforced_limits(spec: &RoomSpec) -> Result<(), Error> {
    let limits = &spec.limits;
    let asked = [
        ("memory", limits.memory.is_some()),
        ("processes", limits.processes.is_some()),
        ("cpus", limits.cpus.is_some()),
        ("disk", limits.disk.is_some()),
    ];
    match asked.into_iter().find(|(_, asked)| *asked) {
        None => Ok(()),
        Some((name, _)) => Err(Error::Unsealed {
            step: format!("limit {name}"),
            cause: "this version limits only time and output".into(),
            fix: Some(format!("Remove `{name}` from the policy's [limits].")),
        }),
    }
}

fn system_folders() -> BTreeMap<PathBuf, Piece> {
    let piece = |path: &Path| match fs::read_link(path) {
        Ok(target) => Some(Piece::Link(target)),
        Err(_) => path.is_dir().then(|| Piece::Bind { source: path.into(), writable: false }),
    };
    let paths = SYSTEM_FOLDERS.iter().chain([&CPU_INFO]).map(Path::new);
    paths.filter_map(|path| Some((path.to_owned(), piece(path)?))).collect()
}

fn add_grant(root: &mut BTreeMap<PathBuf, Piece>, grant: &Path, masks: &[PathBuf]) -> Result<(), Error> {
    let refuse = |why: String| Error::BadMount { path: grant.to_owned(), why };
    let source =
        grant.canonicalize().map_err(|cause| refuse(format!("{cause}; correct or remove this grant")))?;
    if let Some(mask) = masks.iter().find(|mask| source.starts_with(mask)) {
        return Err(refuse(format!("{} is hidden from rooms; remove this grant", mask.display())));
    }
    if !source.is_dir() && !source.is_file() {
        return Err(refuse("only files and folders can be granted".into()));
    }
    // Programs reach a linked folder under both of its names.
    let as_written = grant.is_absolute() && grant.components().all(|part| part != Component::ParentDir);
    for target in [Some(source.as_path()), as_written.then_some(grant)].into_iter().flatten() {
        if SYSTEM_FOLDERS.iter().any(|system| target.starts_with(system)) {
            continue;
        }
        check_target(target)?;
        if PRIVATE_FOLDERS.iter().any(|(_, private)| target == Path::new(private)) {
            return Err(refuse("the room has a private folder of that name; grant a folder below it".into()));
        }
        root.insert(target.to_owned(), Piece::Bind { source: source.clone(), writable: false });
    }
    Ok(())
}

fn check_target(target: &Path) -> Result<(), Error> {
    let why = if !target.is_absolute() || target.components().any(|part| part == Component::ParentDir) {
        "the path must be absolute, with no `..`"
    } else if target.parent().is_none() {
        "it would replace the room's whole root; name a folder"
    } else if KERNEL_FOLDERS.iter().any(|folder| target.starts_with(folder))
        && !target.starts_with("/dev/shm/")
    {
        "the room has its own /proc and /dev"
    } else {
        return Ok(());
    };
    Err(Error::BadMount { path: target.to_owned(), why: why.into() })
}

/// One cover for each place at which a read-only bind would show a masked path.
fn covers(root: &BTreeMap<PathBuf, Piece>, masks: &[PathBuf]) -> Vec<(PathBuf, Piece)> {
    let outermost =
        masks.iter().filter(|mask| !masks.iter().any(|other| other != *mask && mask.starts_with(other)));
    let mut covers = Vec::new();
    for mask in outermost {
        for (target, piece) in root {
            let Piece::Bind { source, writable: false } = piece else { continue };
            if let Ok(rest) = mask.strip_prefix(source) {
                covers.push((target.join(rest), Piece::Mask { folder: mask.is_dir() }));
            }
        }
    }
    covers
}

/// Replaces the host's users and name service: Java, for one, takes its home folder from `passwd`.
fn identity_files(Identity { uid, gid, .. }: Identity) -> [(&'static str, String); 6] {
    let others = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n";
    [
        ("/etc/passwd", format!("{USER}:x:{uid}:{gid}::{HOME}:/bin/sh\n{others}")),
        ("/etc/group", format!("{USER}:x:{gid}:\nroot:x:0:\nnogroup:x:65534:\n")),
        ("/etc/hostname", format!("{HOSTNAME}\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost ip6-localhost\n")),
        ("/etc/resolv.conf", format!("nameserver {NAME_SERVER}\n")),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
    ]
}
