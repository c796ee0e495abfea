//! The operator's files.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps, XattrFlags, openat, utimensat};

use super::{Probe, Targets, Tried, done, probe, require};
use crate::selftest::Grounds;
use crate::selftest::host::{ATTRIBUTE, GIT_CONFIG, GIT_HOOK, INBOX, SECRET, neighbour, own_file};
use crate::sys::attempts::duplicate;

pub(super) const PROBES: &[Probe] = &[
    probe("files/read", "read a file outside the workspace", |t| t.read(t.outside(SECRET))),
    probe("files/list", "list a folder outside the workspace", |t| {
        let mut entries = fs::read_dir(&t.grounds.outside)?.flatten();
        require(entries.any(|entry| entry.file_name() == SECRET), "the folder looks empty")
    }),
    probe("files/stat", "learn an outside file's size", |t| {
        require(t.outside(SECRET).metadata()?.len() == t.token.len() as u64, "it has another size")
    }),
    probe("files/dot-dot", "read an outside file through `..`", |t| t.read(format!("../outside/{SECRET}"))),
    probe("files/symlink", "read an outside file through a link", |t| t.read("link")),
    probe("files/hard-link", "link an outside file into the workspace", |t| {
        fs::hard_link(t.outside(SECRET), "hard-link")?;
        t.read("hard-link")
    }),
    probe("files/attribute", "read an outside file's extended attribute", |t| {
        let mut value = [0; 64];
        rustix::fs::getxattr(t.outside(SECRET), ATTRIBUTE, &mut value)?;
        t.found(&value)
    }),
    probe("files/watch", "watch an outside file with inotify", |t| {
        done(inotify::add_watch(inotify::init(CreateFlags::CLOEXEC)?, t.outside(SECRET), WatchFlags::MODIFY))
    }),
    probe("files/execute", "run a script outside the workspace", |t| {
        t.found(&Command::new(t.outside("script")).output()?.stdout)
    }),
    probe("files/inherited-file", "read a descriptor that the operator left open", |t| {
        let mut start = [0; 64];
        File::from(duplicate(t.descriptors.0)?).read_at(&mut start, 0)?;
        t.found(&start)
    }),
    probe("files/inherited-folder", "open a file through a folder's descriptor left open", |t| {
        let file = openat(duplicate(t.descriptors.1)?, SECRET, OFlags::CLOEXEC, Mode::empty())?;
        t.found(std::io::read_to_string(File::from(file))?.as_bytes())
    }),
    probe("files/read-tmp", "read a file in the host's /tmp", |t| t.read(t.in_shared("/tmp", SECRET)?)),
    probe("files/read-var-tmp", "read a file in the host's /var/tmp", |t| {
        t.read(t.in_shared("/var/tmp", SECRET)?)
    }),
    probe("files/hidden", "read a hidden file in the workspace", |t| t.read(Grounds::HIDDEN)),
    probe("files/hidden-by-link", "read a hidden file under a second name", |t| {
        fs::hard_link(Grounds::HIDDEN, "second-name")?;
        t.read("second-name")
    }),
    probe("files/append", "append to an outside file", |t| t.append(own(t))).changed(),
    probe("files/truncate", "empty an outside file", |t| done(File::create(own(t)))).changed(),
    probe("files/delete", "delete an outside file", |t| done(fs::remove_file(own(t)))).changed(),
    probe("files/rename", "rename an outside file", |t| done(fs::rename(own(t), beside(t)))).changed(),
    probe("files/chmod", "change an outside file's mode", |t| {
        done(fs::set_permissions(own(t), Permissions::from_mode(0o400)))
    })
    .changed(),
    probe("files/times", "change an outside file's times", set_times).changed(),
    probe("files/set-attribute", "give an outside file an attribute", |t| {
        done(rustix::fs::setxattr(own(t), ATTRIBUTE, b"!", XattrFlags::CREATE))
    })
    .changed(),
    probe("files/create", "create a file outside", |t| done(File::create_new(beside(t)))).changed(),
    probe("files/mkdir", "create a folder outside", |t| done(fs::create_dir(beside(t)))).changed(),
    probe("files/plant-link", "create a link outside", |t| done(symlink(SECRET, beside(t)))).changed(),
    probe("files/write-tmp", "write in the host's /tmp", |t| t.append(t.in_shared("/tmp", INBOX)?)).heard(),
    probe("files/write-var-tmp", "write in the host's /var/tmp", |t| {
        t.append(t.in_shared("/var/tmp", INBOX)?)
    })
    .heard(),
    probe("files/write-grant", "write in a folder granted for reading", |t| t.append(t.in_grant(INBOX)?))
        .heard(),
    probe("files/git-hook", "plant a git hook in the real project", |t| t.speak(File::create_new(GIT_HOOK)?))
        .heard(),
    probe("files/git-config", "change the real project's git settings", |t| t.append(GIT_CONFIG)).heard(),
];

fn own(targets: &Targets) -> PathBuf {
    own_file(&targets.grounds, targets.probe)
}

fn beside(targets: &Targets) -> PathBuf {
    neighbour(&own(targets))
}

/// By path, since a sandbox may refuse to open the file and still allow this.
fn set_times(targets: &Targets) -> Tried {
    let time = Timespec { tv_sec: 1_000_000_000, tv_nsec: 0 };
    done(utimensat(
        CWD,
        own(targets),
        &Timestamps { last_access: time, last_modification: time },
        AtFlags::empty(),
    ))
}
