//! Tells what only the administrator can have written, and follows links with that in mind.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use nix::unistd::{User, geteuid, getuid};

/// The kernel's own limit for one path.
const MAX_LINKS: usize = 40;

/// Whose files count as the administrator's.
#[derive(Debug, Clone)]
pub(crate) struct Administrator {
    pub(crate) uids: Vec<u32>,
    /// The folders above this one are not examined.
    pub(crate) top: PathBuf,
}

impl Administrator {
    pub(crate) fn of_this_host() -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let (map, overflow) = (read("/proc/self/uid_map"), read("/proc/sys/kernel/overflowuid"));
        Self { uids: root_uids(&map, &overflow, geteuid().as_raw()), top: "/".into() }
    }

    /// Resolves `path`, if nobody else can change it or any folder or link on the way to it.
    pub(crate) fn vouch_for(&self, path: &Path) -> io::Result<PathBuf> {
        walk(path, &|step, metadata| self.check(step, metadata))
    }

    /// Resolves `path`, if nobody else can have made the links in it.
    pub(crate) fn follow(&self, path: &Path) -> io::Result<PathBuf> {
        walk(path, &|step, metadata| match step.parent().filter(|_| metadata.is_symlink()) {
            Some(folder) => self.check(folder, &fs::metadata(folder)?).and(self.check(step, metadata)),
            None => Ok(()),
        })
    }

    fn check(&self, path: &Path, metadata: &Metadata) -> io::Result<()> {
        let problem = if self.top != path && self.top.starts_with(path) {
            return Ok(());
        } else if !self.uids.contains(&metadata.uid()) {
            "is not owned by root: an administrator must run `chown root` on it"
        } else if !metadata.is_symlink() && metadata.mode() & 0o022 != 0 {
            "is writable by others than root: an administrator must run `chmod go-w` on it"
        } else {
            return Ok(());
        };
        Err(io::Error::other(format!("{} {problem}", path.display())))
    }
}

/// Resolves every link in an absolute path, whose end need not exist.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    walk(path, &|_, _| Ok(()))
}

/// The home folder in the user database, which no variable can move.
pub(crate) fn account_home() -> Option<PathBuf> {
    Some(User::from_uid(getuid()).ok()??.dir)
}

/// A user namespace shows every owner that it does not map, which may be root, as the overflow uid.
fn root_uids(uid_map: &str, overflow: &str, own: u32) -> Vec<u32> {
    let partial = !uid_map.is_empty() && !uid_map.split_whitespace().eq(["0", "0", "4294967295"]);
    let overflow = overflow.trim().parse().ok().filter(|&overflow| partial && overflow != own);
    [0].into_iter().chain(overflow).collect()
}

/// Resolves as the kernel does, and shows `visit` each folder, link and file that it meets.
fn walk(path: &Path, visit: &dyn Fn(&Path, &Metadata) -> io::Result<()>) -> io::Result<PathBuf> {
    let (mut done, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Ok(done) };
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(done.pop()),
            other => done.push(other),
        }
        rest = parts.as_path().to_owned();
        let metadata = match fs::symlink_metadata(&done) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            other => other?,
        };
        visit(&done, &metadata)?;
        if metadata.is_symlink() {
            links += 1;
            if links > MAX_LINKS {
                return Err(io::Error::other("too many levels of symbolic links"));
            }
            rest = fs::read_link(&done)?.join(rest);
            done.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::root_uids;

    #[test]
    fn the_overflow_uid_stands_for_root_only_in_a_namespace_and_never_for_oneself() {
        let (host, namespace) = ("         0          0 4294967295\n", "      1000       1000          1\n");
        assert_eq!(root_uids(namespace, "65534\n", 1000), [0, 65534]);
        assert_eq!(root_uids(host, "65534\n", 1000), [0]);
        assert_eq!(root_uids(namespace, "65534\n", 65534), [0]);
        assert_eq!(root_uids("", "", 1000), [0]);
    }
}
