//! Turns a [`RoomSpec`] into the exact list of things that the room's root is made of.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use examroom_trees::{Owner, Tree};
use rustix::fs::{FileType, Stat};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::inside::namespace_ids;
use super::limits::Confinement;
use super::message::text_bytes;
use super::{HOSTNAME, NAME_SERVER};
use crate::identity::Identity;
use crate::image::Stack;
use crate::site::HOME_FOLDER;
use crate::{Error, HOME, Layers, RoomSpec, SYSTEM_FOLDERS, SYSTEM_PATH, Seed, Site, Waiver};

/// Runtimes size their thread pools from this, and it is all that the room sees of `/sys`.
pub(crate) const CPU_INFO: &str = "/sys/devices/system/cpu";
/// The room makes its own.
pub(crate) const KERNEL_FOLDERS: [&str; 2] = ["/proc", "/dev"];
/// Site folders that every room has, and where they appear.
const PRIVATE_FOLDERS: [(&str, &str); 3] = [(HOME_FOLDER, HOME), ("tmp", "/tmp"), ("var-tmp", "/var/tmp")];
const USER: &str = "agent";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) identity: Identity,
    pub(crate) workdir: PathBuf,
    pub(crate) env: BTreeMap<String, String>,
    /// What lies under `root`, if not an empty, read-only folder.
    pub(crate) image: Option<Image>,
    /// By path in the room. Sorted paths put every parent before its children.
    pub(crate) root: BTreeMap<PathBuf, Piece>,
    /// Folders below the working directory that may not move.
    pub(crate) pinned: Vec<PathBuf>,
    /// The site, where root mounts what it prepares, unseen by the host.
    pub(crate) staging: PathBuf,
    /// Ports of the room, each with the port of the host that it leads to.
    pub(crate) host_ports: Vec<(u16, u16)>,
    pub(crate) time: Option<Duration>,
    pub(super) confinement: Confinement,
    /// Paths directly in the root that it lacks, and that a look for is logged.
    pub(crate) absent: Vec<PathBuf>,
    pub(crate) watch_opens: bool,
    pub(crate) waived: BTreeSet<Waiver>,
    /// Whether it has its warden's PID namespace, and that container's `/proc`.
    pub(crate) shares_pids: bool,
    container: InEngine,
}

/// What differs when an engine makes the room.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct InEngine {
    /// The ids of the host's namespaces.
    pub(crate) outer: Vec<u64>,
    /// The room's user and group, as the engine counts them.
    ids: (u32, u32),
    pub(crate) has_own_kernel: bool,
    /// The id of its init on the host, once there is one.
    pub(crate) init: Option<i32>,
}

impl InEngine {
    pub(crate) fn owner(&self) -> Owner {
        Owner { uid: self.ids.0, gid: self.ids.1 }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Image {
    pub(crate) stack: Stack,
    pub(crate) seeds: Vec<Seed>,
}

/// What stands at one path of the room's root.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Piece {
    Bind {
        source: PathBuf,
        access: Access,
    },
    Overlay(Layers),
    Link(PathBuf),
    File(#[serde(with = "text_bytes")] Vec<u8>),
    /// An empty, read-only cover over something that a bind would show.
    Mask,
}

/// What the room may do with a bound path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    Read,
    /// Write to a folder of the site.
    Private,
    /// Write to the host's own files.
    Shared,
    Socket,
    Device,
}

impl Access {
    /// Root's rooms run as a stranger, to whom such a grant would be of no use. A folder that all may read
    /// keeps its private files private.
    pub(crate) fn is_closed(self, stat: &Stat, identity: Identity) -> bool {
        let others_may = |bits| stat.st_mode & bits == bits;
        stat.st_uid != identity.host_uid
            && match self {
                Self::Read => {
                    !others_may(if FileType::from_raw_mode(stat.st_mode).is_dir() { 0o005 } else { 0o004 })
                }
                Self::Socket => !others_may(0o002),
                Self::Shared => true,
                Self::Private | Self::Device => false,
            }
    }
}

impl Plan {
    pub(crate) fn in_container(
        spec: &RoomSpec,
        site: &Site,
        is_rootless: bool,
        has_own_kernel: bool,
    ) -> Result<Self, Error> {
        let mut plan = Self::new(spec, site, Confinement::default())?;
        let Identity { host_uid, host_gid, uid, .. } = plan.identity;
        // A rootless engine calls its own user root.
        let ids = if is_rootless { (0, 0) } else { (host_uid, host_gid) };
        plan.container = InEngine { outer: namespace_ids()?, ids, has_own_kernel, init: None };
        if let Some(Piece::File(users)) =
            plan.root.get_mut(Path::new("/etc/passwd")).filter(|_| uid != host_uid)
        {
            // Where it can have no user namespace, the room keeps these ids.
            users.extend(format!("{USER}:x:{host_uid}:{host_gid}::{HOME}:/bin/sh\n").bytes());
        }
        Ok(plan)
    }

    pub(crate) fn in_engine(&self) -> &InEngine {
        &self.container
    }

    pub(super) fn adopt(&mut self, init: Pid, confinement: Confinement) {
        (self.container.init, self.confinement) = (Some(init.as_raw_pid()), confinement);
    }

    pub(super) fn new(spec: &RoomSpec, site: &Site, confinement: Confinement) -> Result<Self, Error> {
        let (mut identity, mut image) = (site.identity(), None);
        let mut root = host_folders(&[CPU_INFO]);
        if let Some(given) = &spec.image {
            (identity.uid, identity.gid) = (given.uid, given.gid);
            image = Some(Image { stack: Stack::new(site, &given.layers)?, seeds: given.seeds.clone() });
        } else {
            root.extend(host_folders(&SYSTEM_FOLDERS));
            for (name, target) in PRIVATE_FOLDERS {
                root.insert(
                    target.into(),
                    Piece::Bind { source: site.folder(name)?, access: Access::Private },
                );
            }
        }
        let masks: Vec<_> = spec.masks.iter().filter_map(|mask| mask.canonicalize().ok()).collect();
        let caches: Vec<_> = spec.caches.iter().filter_map(|cache| cache.canonicalize().ok()).collect();
        let unwritable = [&masks[..], &caches].concat();
        for (paths, access, closed) in [
            (&spec.grants, Access::Read, &masks),
            (&spec.writes, Access::Shared, &unwritable),
            (&spec.sockets, Access::Socket, &masks),
        ] {
            paths.iter().try_for_each(|path| add_grant(&mut root, path, access, closed, image.is_none()))?;
        }
        for (target, piece) in pins(&root, &unwritable, &caches) {
            root.entry(target).or_insert(piece);
        }
        spec.devices.iter().try_for_each(|path| add_device(&mut root, path))?;
        root.extend(covers(&root, &masks));
        let files = user_files(identity)
            .into_iter()
            .filter(|_| image.is_none())
            .chain(network_files(&spec.neighbours));
        root.extend(files.map(|(path, text)| (path.into(), Piece::File(text.into_bytes()))));
        // Sidecars share the file, and neither side may redirect the other's names.
        if let Some(image) = spec.image.as_ref().filter(|_| spec.neighbours.is_empty()) {
            unlock_hosts(&mut root, &image.layers, site)?;
        }
        root.extend(spec.files.iter().map(|(path, bytes)| (path.clone(), Piece::File(bytes.clone()))));

        let bind = |source: &PathBuf, access| Piece::Bind { source: source.clone(), access };
        let own = spec.mounts.iter().map(|mount| {
            (&mount.target, bind(&mount.source, if mount.writable { Access::Private } else { Access::Read }))
        });
        let borrowed = spec.borrowed.iter().map(|(source, target)| (target, bind(source, Access::Read)));
        let overlay = spec.layers.clone().map(|layers| (&spec.workdir, Piece::Overlay(layers)));
        let both_names = |grant: &PathBuf| [Some(grant.clone()), grant.canonicalize().ok()];
        let granted: Vec<_> = spec.grants.iter().chain(&spec.writes).flat_map(both_names).flatten().collect();
        for (target, piece) in own.chain(overlay).chain(borrowed) {
            check_target(target)?;
            // A cover, a pin or a file below this point belongs to the folder that the mount replaces, unless a
            // grant shows that folder again.
            let is_granted = |path: &Path| {
                granted
                    .iter()
                    .any(|grant| grant.starts_with(target) && grant != target && path.starts_with(grant))
            };
            root.retain(|path, piece| {
                matches!(piece, Piece::Bind { access, .. } if *access != Access::Shared)
                    || matches!(piece, Piece::Overlay(_))
                    || !path.starts_with(target)
                    || is_granted(path)
            });
            root.insert(target.clone(), piece);
        }
        root.extend(spec.hidden.iter().map(|path| (path.clone(), Piece::Mask)));

        let defaults =
            [("PATH", SYSTEM_PATH), ("HOME", HOME), ("USER", USER), ("LOGNAME", USER), ("LANG", "C.UTF-8")];
        let env = defaults
            .map(|(name, value)| (name.into(), value.into()))
            .into_iter()
            .chain(spec.env.clone())
            .collect();
        let mut waived = spec.waived.clone();
        waived.extend((!spec.is_watched()).then_some(Waiver::Watcher));
        Ok(Self {
            identity,
            workdir: spec.workdir.clone(),
            env,
            image,
            root,
            pinned: spec.pinned.clone(),
            staging: site.path().to_owned(),
            host_ports: spec.ports.host.iter().map(|map| (map.room, map.host)).collect(),
            time: spec.limits.time,
            confinement,
            absent: spec
                .forbidden
                .iter()
                .filter(|path| path.parent() == Some("/".as_ref()))
                .cloned()
                .collect(),
            watch_opens: spec.watch_opens && spec.is_watched(),
            waived,
            shares_pids: false,
            container: InEngine::default(),
        })
    }

    /// The paths in the room that are covered.
    pub(crate) fn masked(&self) -> impl Iterator<Item = &Path> {
        self.root.iter().filter(|(_, piece)| matches!(piece, Piece::Mask)).map(|(path, _)| path.as_path())
    }

    pub(crate) fn has(&self, wanted: impl Fn(&Piece) -> bool) -> bool {
        self.root.values().any(wanted)
    }
}

fn host_folders(paths: &[&str]) -> BTreeMap<PathBuf, Piece> {
    let piece = |path: &Path| match fs::read_link(path) {
        Ok(target) => Some(Piece::Link(target)),
        Err(_) => path.is_dir().then(|| Piece::Bind { source: path.into(), access: Access::Read }),
    };
    paths.iter().map(Path::new).filter_map(|path| Some((path.to_owned(), piece(path)?))).collect()
}

fn add_grant(
    root: &mut BTreeMap<PathBuf, Piece>,
    grant: &Path,
    access: Access,
    masks: &[PathBuf],
    has_system: bool,
) -> Result<(), Error> {
    let refuse = |why: String| Error::BadMount { path: grant.to_owned(), why };
    let found = grant.canonicalize().and_then(|source| Ok((source.metadata()?.file_type(), source)));
    let (kind, source) = found.map_err(|cause| refuse(format!("{cause}; correct or remove this grant")))?;
    if let Some(mask) = masks.iter().find(|mask| source.starts_with(mask)) {
        return Err(refuse(format!("{} is hidden from rooms; remove this grant", mask.display())));
    }
    match (access == Access::Socket, kind.is_socket(), kind.is_dir() || kind.is_file()) {
        (true, true, _) | (false, _, true) => {}
        (true, ..) => return Err(refuse("it is not a socket".into())),
        (false, ..) => {
            return Err(refuse("it is neither a file nor a folder; use `sockets` or `devices`".into()));
        }
    }
    // Programs reach a linked folder under both of its names.
    let as_written = grant.is_absolute() && grant.components().all(|part| part != Component::ParentDir);
    for target in [Some(source.as_path()), as_written.then_some(grant)].into_iter().flatten() {
        let in_system = has_system && SYSTEM_FOLDERS.iter().any(|system| target.starts_with(system));
        if in_system && (access == Access::Read || target != source) {
            continue;
        }
        check_target(target)?;
        if PRIVATE_FOLDERS.iter().any(|(_, private)| target == Path::new(private)) {
            return Err(refuse("the room has a private folder of that name; grant a folder below it".into()));
        }
        root.insert(target.to_owned(), Piece::Bind { source: source.clone(), access });
    }
    Ok(())
}

/// Grants a device node, or each one directly in a folder.
fn add_device(root: &mut BTreeMap<PathBuf, Piece>, path: &Path) -> Result<(), Error> {
    let listed = fs::read_dir(path).map(|entries| entries.flatten().map(|entry| entry.path()).collect());
    let mut nodes: Vec<PathBuf> = listed.unwrap_or_else(|_| vec![path.to_owned()]);
    nodes.retain(|node| {
        node.metadata()
            .is_ok_and(|meta| meta.file_type().is_char_device() || meta.file_type().is_block_device())
    });
    if nodes.is_empty() || !path.starts_with("/dev") || path.starts_with("/dev/pts") {
        let why =
            "it is not a device node under /dev, or a folder of them; correct or remove this grant".into();
        return Err(Error::BadMount { path: path.to_owned(), why });
    }
    root.extend(
        nodes.into_iter().map(|node| (node.clone(), Piece::Bind { source: node, access: Access::Device })),
    );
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

/// Keeps a write grant from changing a cache, and from moving aside a folder on the way to something
/// `unwritable`: a mount point cannot be renamed.
fn pins(
    root: &BTreeMap<PathBuf, Piece>,
    unwritable: &[PathBuf],
    caches: &[PathBuf],
) -> Vec<(PathBuf, Piece)> {
    let mut pins = Vec::new();
    for (target, piece) in root {
        let Piece::Bind { source, access: Access::Shared } = piece else { continue };
        for path in unwritable
            .iter()
            .flat_map(|path| path.ancestors().skip(1))
            .chain(caches.iter().map(PathBuf::as_path))
        {
            let Ok(below) = path.strip_prefix(source) else { continue };
            let is_closed = unwritable.iter().any(|closed| path.starts_with(closed));
            let access = if is_closed { Access::Read } else { Access::Shared };
            if !is_closed || caches.iter().any(|cache| cache == path) {
                pins.push((target.join(below), Piece::Bind { source: path.to_owned(), access }));
            }
        }
    }
    pins
}

/// One cover for each place at which a bind of the host's files would show a masked path.
fn covers(root: &BTreeMap<PathBuf, Piece>, masks: &[PathBuf]) -> Vec<(PathBuf, Piece)> {
    let mut covers = Vec::new();
    for (target, piece) in root {
        let Piece::Bind { source, access: Access::Read | Access::Shared } = piece else { continue };
        covers.extend(
            masks.iter().filter_map(|mask| Some((target.join(mask.strip_prefix(source).ok()?), Piece::Mask))),
        );
    }
    covers
}

/// Replaces the host's users and name service: Java, for one, takes its home folder from `passwd`.
fn user_files(Identity { uid, gid, .. }: Identity) -> [(&'static str, String); 3] {
    let others = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n";
    [
        ("/etc/passwd", format!("{USER}:x:{uid}:{gid}::{HOME}:/bin/sh\n{others}")),
        ("/etc/group", format!("{USER}:x:{gid}:\nroot:x:0:\nnogroup:x:65534:\n")),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
    ]
}

fn network_files(neighbours: &[String]) -> [(&'static str, String); 3] {
    let neighbours: String = neighbours.iter().map(|name| format!(" {name}")).collect();
    [
        ("/etc/hostname", format!("{HOSTNAME}\n")),
        // Given both, Node listens on `localhost` at ::1, and then connects to it at 127.0.0.1.
        ("/etc/hosts", format!("127.0.0.1 localhost {HOSTNAME}{neighbours}\n::1 ip6-localhost\n")),
        ("/etc/resolv.conf", format!("nameserver {NAME_SERVER}\n")),
    ]
}

/// Lets the room add names, as an engine does. The file is the site's, and so no part of the room's changes.
fn unlock_hosts(root: &mut BTreeMap<PathBuf, Piece>, layers: &[PathBuf], site: &Site) -> Result<(), Error> {
    let has_link = |layer: &PathBuf| ["etc", "etc/hosts"].iter().any(|path| layer.join(path).is_symlink());
    if let Some(piece) = root.get_mut(Path::new("/etc/hosts")).filter(|_| !layers.iter().any(has_link))
        && let Piece::File(bytes) = piece
    {
        let folder = site.new_folder("names")?;
        Tree::open(&folder)?.write("hosts".as_ref(), bytes, false)?;
        *piece = Piece::Bind { source: folder.join("hosts"), access: Access::Private };
    }
    Ok(())
}
