//! Finds the cgroups under which this process may make those of its rooms.
//!
//! They are its own, or a scope that lifts none of its limits, so what limits examroom limits its rooms too.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::systemd;

const MOUNTS: &str = "/proc/self/mountinfo";
const CONTROLLERS: [&str; 4] = ["memory", "pids", "cpu", "cpuacct"];
/// A v2 cgroup cannot both hold processes and limit its children, so its processes move into this child.
const LEAF: &str = "examroom-host";
/// Processes that fork while they are being moved leave children behind.
const MOVE_ATTEMPTS: usize = 20;

const NOT_MOUNTED: &str = "Mount the cgroup file system, with this controller, at /sys/fs/cgroup.";
const NOT_WRITABLE: &str = "Run examroom as root, or in a cgroup that is delegated to its user. In a \
                            container, mount /sys/fs/cgroup read-write in a private cgroup namespace.";
const NOT_PASSED_DOWN: &str = "Enable this controller for examroom's cgroup. With systemd, put \
                               `Delegate=cpu memory pids` in a drop-in for user@.service, and log in again.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in super::super) enum Version {
    V1,
    V2,
}

/// A cgroup whose children have a controller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in super::super) struct Place {
    pub(in super::super) version: Version,
    pub(super) folder: PathBuf,
}

/// This process's cgroup in one hierarchy.
#[derive(Debug, PartialEq, Eq)]
struct Membership {
    /// Empty for v2.
    controllers: Vec<String>,
    folder: PathBuf,
    /// Whether it is the root of the cgroup namespace.
    is_top: bool,
}

/// The place for a controller, or how to get one. The first call may move this process to another cgroup.
pub(in super::super) fn place(controller: &str) -> Result<&'static Place, &'static str> {
    static FOUND: OnceLock<Vec<Result<Place, String>>> = OnceLock::new();
    let mut found = CONTROLLERS.iter().zip(FOUND.get_or_init(find_all));
    let (_, place) = found.find(|(name, _)| **name == controller).ok_or(NOT_MOUNTED)?;
    place.as_ref().map_err(String::as_str)
}

impl Place {
    /// The cgroup that a process is in.
    pub(in super::super) fn of(process: Pid, controller: &str) -> Option<Self> {
        let all = parse(&read(&format!("/proc/{}/cgroup", process.as_raw_pid())), &read(MOUNTS));
        let named = all.iter().find(|own| own.controllers.iter().any(|name| name == controller));
        let own = named.or_else(|| all.iter().find(|own| own.controllers.is_empty()))?;
        Some(Self {
            version: if named.is_some() { Version::V1 } else { Version::V2 },
            folder: own.folder.clone(),
        })
    }
}

/// Every path at which this process sees a mount, and whether that is read-only.
pub(crate) fn mounts() -> BTreeMap<PathBuf, bool> {
    let mount = |line: &str| {
        let mut fields = line.split(' ').skip(4);
        Some((unescape(fields.next()?).into(), fields.next()?.starts_with("ro")))
    };
    read(MOUNTS).lines().filter_map(mount).collect()
}

/// Where earlier runs that were started like this one made their rooms' cgroups. It changes nothing.
pub(super) fn earlier_places() -> Vec<PathBuf> {
    let has_rooms = |own: &Membership| {
        own.controllers.is_empty() || own.controllers.iter().any(|name| CONTROLLERS.contains(&name.as_str()))
    };
    memberships().into_iter().filter(has_rooms).map(|own| above_leaf(&own.folder).to_owned()).collect()
}

fn find_all() -> Vec<Result<Place, String>> {
    let all = memberships();
    let mut unified = None;
    let mut find = |controller: &str| {
        if let Some(own) = all.iter().find(|own| own.controllers.iter().any(|name| name == controller)) {
            let place = Place { version: Version::V1, folder: own.folder.clone() };
            return is_writable(&own.folder).then_some(place).ok_or(NOT_WRITABLE.to_owned());
        }
        let own = all.iter().find(|own| own.controllers.is_empty() && controller != "cpuacct");
        let own = own.ok_or(NOT_MOUNTED)?;
        let folder = unified.get_or_insert_with(|| claim(own)).clone()?;
        enable(&folder, controller).map(|()| Place { version: Version::V2, folder })
    };
    CONTROLLERS.map(&mut find).into()
}

/// A v2 cgroup that is this process's to divide.
fn claim(own: &Membership) -> Result<PathBuf, String> {
    let folder = above_leaf(&own.folder);
    if !folder.join("cgroup.procs").exists() {
        return Err(NOT_MOUNTED.into());
    }
    if folder == own.folder && !own.is_top && systemd::manages(folder) {
        let unified = || memberships().into_iter().find(|own| own.controllers.is_empty());
        return systemd::new_scope(folder, || unified().map(|own| own.folder));
    }
    is_writable(folder).then(|| folder.to_owned()).ok_or(NOT_WRITABLE.into())
}

fn enable(folder: &Path, controller: &str) -> Result<(), String> {
    let lists = |file: &str| {
        let names = fs::read_to_string(folder.join(file)).unwrap_or_default();
        names.split_whitespace().any(|name| name == controller)
    };
    if !lists("cgroup.controllers") {
        return Err(NOT_PASSED_DOWN.into());
    }
    // Only the machine's root cgroup lacks this file, and only it may keep its processes.
    let must_be_empty = folder.join("cgroup.type").exists();
    let attempt = || {
        if must_be_empty {
            move_to_leaf(folder)?;
        }
        fs::write(folder.join("cgroup.subtree_control"), format!("+{controller}"))
    };
    let mut outcome = if lists("cgroup.subtree_control") && !must_be_empty { Ok(()) } else { attempt() };
    for _ in 0..MOVE_ATTEMPTS {
        if outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy) {
            outcome = attempt();
        }
    }
    outcome.map_err(|cause| format!("{} cannot be divided: {cause}. {NOT_WRITABLE}", folder.display()))
}

fn move_to_leaf(folder: &Path) -> io::Result<()> {
    let leaf = folder.join(LEAF);
    for process in fs::read_to_string(folder.join("cgroup.procs"))?.lines() {
        fs::create_dir_all(&leaf)?;
        // It may have ended. One that stays makes the next step fail.
        let _ = fs::write(leaf.join("cgroup.procs"), process);
    }
    Ok(())
}

fn above_leaf(folder: &Path) -> &Path {
    folder.parent().filter(|_| folder.ends_with(LEAF)).unwrap_or(folder)
}

fn is_writable(folder: &Path) -> bool {
    let paths = [folder.to_owned(), folder.join("cgroup.procs")];
    paths.iter().all(|path| accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS).is_ok())
}

fn memberships() -> Vec<Membership> {
    parse(&read("/proc/self/cgroup"), &read(MOUNTS))
}

fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// See cgroups(7) and proc_pid_mountinfo(5) for the two formats.
fn parse(cgroups: &str, mounts: &str) -> Vec<Membership> {
    let membership = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let controllers: Vec<_> = controllers.split_terminator(',').map(str::to_owned).collect();
        // A later mount covers an earlier one.
        let folder = mounts.lines().rev().find_map(|mount| folder_in(mount, &controllers, path))?;
        Some(Membership { controllers, folder, is_top: path == "/" })
    };
    cgroups.lines().filter_map(membership).collect()
}

fn folder_in(mount: &str, controllers: &[String], path: &str) -> Option<PathBuf> {
    let (place, source) = mount.split_once(" - ")?;
    let (mut place, mut source) = (place.split(' ').skip(3).map(unescape), source.split(' '));
    let (root, point, kind, options) = (place.next()?, place.next()?, source.next()?, source.nth(1)?);
    let matches = match controllers.first() {
        Some(controller) => kind == "cgroup" && options.split(',').any(|option| option == controller),
        None => kind == "cgroup2",
    };
    let below =
        Path::new(path).strip_prefix(root).ok().filter(|below| matches && !below.starts_with(".."))?;
    Some(Path::new(&point).components().chain(below.components()).collect())
}

fn unescape(field: &str) -> String {
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders(cgroups: &str, mounts: &str) -> Vec<String> {
        parse(cgroups, mounts).iter().map(|own| own.folder.display().to_string()).collect()
    }

    #[test]
    fn each_hierarchy_is_found_under_its_own_mount() {
        let mounts = "30 1 0:1 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
                      31 1 0:2 / /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n\
                      32 1 0:3 /docker/a /cg/my\\040memory rw - cgroup cgroup rw,memory\n\
                      33 1 0:4 / /cg/unified rw - cgroup2 cgroup2 rw";
        let cgroups = "4:pids:/\n3:memory:/docker/a/b\n2:cpu,cpuacct:/\n0::/a:b.scope";
        assert_eq!(folders(cgroups, mounts), ["/cg/my memory/b", "/cg/cpu,cpuacct", "/cg/unified/a:b.scope"]);
    }

    #[test]
    fn a_cgroup_that_its_mount_does_not_show_is_no_place() {
        assert!(folders("0::/../other", "33 1 0:4 / /cg rw - cgroup2 cgroup2 rw").is_empty());
        assert!(folders("0::/", "33 1 0:4 /../.. /cg rw - cgroup2 cgroup2 rw").is_empty());
    }
}
