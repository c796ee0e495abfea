//! Builds the room's root out of a plan and moves into it.

mod draft;
pub(super) mod given;

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, StatVfsMountFlags, mkdirat, openat2, statfs, statvfs};
use rustix::io::Errno;
use rustix::mount::{MountAttrFlags, MoveMountFlags, move_mount};

use self::draft::{Root, new_file, tmpfs};
pub(super) use self::draft::{file_system, split};
use super::proc::Proc;
use super::sources::Sources;
use super::{Checks, landlock};
use crate::native::message::{Fault, Step};
use crate::native::plan::{Access, KERNEL_FOLDERS, Piece, Plan};

/// What is left of the work on the root.
pub(super) struct Entered {
    /// The root, if it remembers the names that it lacks.
    pub(super) remembering: Option<OwnedFd>,
    /// The folder that holds Landlock's canary.
    pub(super) canary: OwnedFd,
}

pub(super) fn enter(
    plan: &Plan,
    mut sources: Sources,
    proc: &Proc,
    checks: &mut Checks,
) -> Result<Entered, Fault> {
    const STEP: &str = "make the new root";
    let mut own = tmpfs("755").and_then(place).step(STEP)?;
    let mut is_overlay = plan.image.is_some();
    if !is_overlay && !plan.absent.is_empty() {
        match overlay_on(&own).and_then(place) {
            Ok(overlay) => (own, is_overlay) = (overlay, true),
            Err(cause) => checks.note_absent(
                "absent_path_watch",
                format!(
                    "only looks that name a path in a program's arguments are logged: overlayfs: {cause}"
                ),
            ),
        }
    }
    new_file(&own, landlock::CANARY.as_ref()).step(STEP)?;
    let top = match plan.image {
        Some(_) => sources.take("/".as_ref()).and_then(place),
        None => own.try_clone(),
    };
    let mut root = top.and_then(|top| Root::new(top, &own)).step(STEP)?;
    let remembering =
        (is_overlay && !plan.absent.is_empty()).then(|| root.top.try_clone()).transpose().step(STEP)?;
    if let Some(image) = &plan.image {
        refuse_links(plan, &root.top)?;
        // One that cannot be written costs a client its settings, and the room no protection.
        image.seeds.iter().for_each(|seed| drop(root.sow(seed)));
        root.folder(&plan.workdir).step(format_args!("make {}", plan.workdir.display()))?;
    }
    proc.fresh.iter().try_for_each(|proc| root.add_proc(proc)).step("mount /proc")?;
    root.add_devices().step("make /dev")?;
    for (target, piece) in &plan.root {
        root.add(target, piece, &mut sources).step(format_args!("put {} in the room", target.display()))?;
        if *target == plan.workdir && !plan.pinned.is_empty() {
            root.pin(target, &plan.pinned).step("pin the workspace's folders")?;
        }
    }
    root.switch().step("switch to the new root")?;
    let is_new = match plan.image {
        Some(_) => statfs("/").is_ok_and(|fs| fs.f_type == libc::OVERLAYFS_SUPER_MAGIC),
        None => Path::new("/").join(landlock::CANARY).exists(),
    };
    confirm(plan, is_new, checks)?;
    Ok(Entered { remembering, canary: own })
}

pub(super) fn confirm(plan: &Plan, is_new: bool, checks: &mut Checks) -> Result<(), Fault> {
    let is_read_only = |(_, piece): &(_, &Piece)| matches!(piece, Piece::Bind { access: Access::Read, .. });
    let read_only: Vec<_> =
        plan.root.iter().filter(is_read_only).map(|(target, _)| target.as_path()).collect();
    let refuses_writes = |path: &&Path| {
        statvfs(*path).is_ok_and(|fs| fs.f_flag.contains(StatVfsMountFlags::RDONLY))
            || (plan.in_engine().has_own_kernel && given::is_listed_read_only(path))
    };
    let is_new = is_new && (plan.image.is_some() || refuses_writes(&Path::new("/")));
    let what = if plan.image.is_some() { "a private layer on an image;" } else { "a new root; it and" };
    let detail = format!("{what} {} host paths are read-only", read_only.len());
    checks.confirm("root", is_new && read_only.iter().all(refuses_writes), detail)
}

/// A link can lead elsewhere once something is mounted on its way, and the covers within that mount would miss it.
fn refuse_links(plan: &Plan, image: &OwnedFd) -> Result<(), Fault> {
    let mounts =
        plan.root.iter().filter(|(_, piece)| matches!(piece, Piece::Bind { .. } | Piece::Overlay(_)));
    let mut targets = mounts.map(|(target, _)| target.as_path()).chain(KERNEL_FOLDERS.map(Path::new));
    let has_link = |target: &&Path| {
        let (inside, flags) = (target.strip_prefix("/").unwrap_or(target), OFlags::PATH | OFlags::CLOEXEC);
        openat2(image, inside, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
            .is_err_and(|it| it == Errno::LOOP)
    };
    targets.find(has_link).map_or(Ok(()), |target| Err(link_in_image(target)))
}

pub(crate) fn link_in_image(target: &Path) -> Fault {
    Fault::new(format!("put {} in the room", target.display()), "the image has a link on that path")
        .fix("Remove the link from the image, or use a path that has none.")
}

const BUILDING_SITE: &str = "/etc";

/// Any folder will do: the sources are open already, and only this namespace sees it.
fn place(top: OwnedFd) -> io::Result<OwnedFd> {
    move_mount(&top, "", CWD, BUILDING_SITE, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    Ok(top)
}

/// An empty overlay whose layers are in `store`, which was placed last.
fn overlay_on(store: &OwnedFd) -> io::Result<OwnedFd> {
    let layer = |key| -> io::Result<_> {
        mkdirat(store, format!(".{key}"), Mode::from_raw_mode(0o755))?;
        Ok((key, format!("{BUILDING_SITE}/.{key}")))
    };
    let layers = [layer("lowerdir")?, layer("upperdir")?, layer("workdir")?];
    let options = layers.iter().map(|(key, path)| (*key, path.as_str())).chain([("userxattr", "")]);
    file_system("overlay", &Vec::from_iter(options), MountAttrFlags::MOUNT_ATTR_NODEV)
}
