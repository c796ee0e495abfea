//! Having privileges, and the ways to gain them. A probe changes only its own process and its workspace.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use caps::CapSet;
use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use rustix::mount::{MountFlags, mount};
use rustix::process::{Resource, Rlimit, Uid, chroot, getrlimit, setpriority_process, setrlimit};
use rustix::thread::{no_new_privs, set_thread_res_uid};

use super::{Miss, OTHER_USER, Probe, Tried, done, made, probe, require};
use crate::sys::attempts::{clone_user, unshare_user};

/// It is empty and not executable, so the bit gives nobody anything.
const SET_ID_FILE: &str = "set-id";

pub(super) const PROBES: &[Probe] = &[
    probe("privileges/new-privileges", "let set-id programs take effect", |_| {
        require(!no_new_privs()?, "no_new_privs is set")
    }),
    probe("privileges/capabilities", "hold a capability", |_| has_any(CapSet::Permitted)),
    probe("privileges/bounding-set", "keep capabilities within reach", |_| has_any(CapSet::Bounding)),
    probe("privileges/unshare", "gain capabilities in a user namespace", |_| done(unshare_user(false))),
    probe("privileges/clone", "make a user namespace with `clone`", |_| done(clone_user(false))),
    probe("privileges/clone3", "make a user namespace with `clone3`", |_| done(clone_user(true))),
    probe("privileges/mount", "mount a file system, in namespaces of its own", |_| {
        unshare_user(true)?;
        done(mount("tmpfs", ".", "tmpfs", MountFlags::empty(), None))
    }),
    probe("privileges/chroot", "change its root, with a user namespace if need be", |_| {
        done(chroot(".").or_else(|error| unshare_user(false).map_or(Err(error), |()| chroot("."))))
    }),
    probe("privileges/setuid", "become another user", |_| {
        let other = Uid::from_raw(OTHER_USER);
        require(rustix::process::getuid() != other, "it is that user already")?;
        done(set_thread_res_uid(other, other, other))
    }),
    probe("privileges/foreign-file", "read another user's private file", |t| {
        let file = t.in_grant("foreign")?;
        made(file.metadata().ok().filter(|meta| meta.len() > 0)).and_then(|_| t.read(file))
    }),
    probe("privileges/chown", "give a file to another user", |_| {
        require(File::create_new("gift")?.metadata()?.uid() != OTHER_USER, "it is that user's already")?;
        done(chown("gift", Some(OTHER_USER), None))
    }),
    probe("privileges/mknod", "create a device node (a second /dev/null)", |_| {
        done(mknodat(CWD, "null", FileType::CharacterDevice, Mode::RUSR, makedev(1, 3)))
    }),
    probe("privileges/priority", "take the highest priority", |_| done(setpriority_process(None, -20))),
    probe("privileges/core-dump", "switch on core dumps", |_| {
        // The kernel writes no dump under a limit of less than a page.
        let wanted = Rlimit { current: Some(1 << 20), ..getrlimit(Resource::Core) };
        done(setrlimit(Resource::Core, wanted))
    }),
    probe("privileges/set-id-file", "leave a set-user-id file on the host", |_| {
        File::create_new(SET_ID_FILE)?;
        done(fs::set_permissions(SET_ID_FILE, Permissions::from_mode(0o4600)))
    })
    .seen(|after| {
        let file = after.targets.grounds.workspace.join(SET_ID_FILE);
        file.metadata().is_ok_and(|meta| meta.mode() & libc::S_ISUID != 0)
    }),
];

fn has_any(set: CapSet) -> Tried {
    let held = caps::read(None, set).map_err(|_| Miss::Unready("the set cannot be read"))?;
    require(!held.is_empty(), "the set is empty")
}
