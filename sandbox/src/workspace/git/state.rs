//! Git in a room of its own, and what it says of a repository.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use examroom_policies::printable;

use super::Repository;
use crate::native::NativeRoom;
use crate::{Command, Error, Mount, Room, RoomSpec, Site, Stream};

/// Remote branches and replacements say how to read other history, so they are not among these.
const CARRIED_REFS: [&str; 3] = ["refs/heads/", "refs/tags/", "refs/notes/"];
const MAX_LISTING_BYTES: usize = 64 << 20;
const MAX_COMPLAINT_BYTES: usize = 2000;
/// Nothing that a repository's settings name is run. Its work tree is not in the room.
const GIT: [&str; 8] = [
    "git",
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "core.fsmonitor=false",
    "--work-tree",
    "/tmp",
    "--git-dir",
];

/// A room with no proxy and nothing of the agent's home.
pub(super) struct GitRoom {
    room: NativeRoom,
    /// Outlives the room.
    _site: Site,
}

/// Every name and id in it is well formed, whoever wrote the repository.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct State {
    pub(super) refs: BTreeMap<String, String>,
    /// A branch, or else a commit.
    pub(super) head: String,
    /// Oldest first.
    pub(super) stashes: Vec<String>,
    /// The index as a tree, unless it has conflicts.
    pub(super) staged: Option<String>,
}

impl GitRoom {
    pub(super) fn start(spec: &RoomSpec, beside: &Site) -> Result<Self, Error> {
        let site = beside.sibling()?;
        Ok(Self { room: NativeRoom::start(spec, &site)?.0, _site: site })
    }

    /// Runs git on the repository in `folder`, and returns what it printed.
    pub(super) fn git(&mut self, folder: &Path, arguments: &[&str]) -> Result<String, Error> {
        let mut printed = Bounded(Vec::new());
        self.stream(folder, arguments, "/dev/null".as_ref(), &mut printed)?;
        Ok(String::from_utf8_lossy(&printed.0).trim_end().to_owned())
    }

    /// Like [`GitRoom::git`], with a file of the room for its input.
    pub(super) fn stream(
        &mut self,
        folder: &Path,
        arguments: &[&str],
        input: &Path,
        out: &mut dyn Write,
    ) -> Result<(), Error> {
        let words =
            ["/bin/sh", "-c", r#"exec "$@" < "$0""#].map(PathBuf::from).into_iter().chain([input.into()]);
        let words = words.chain(GIT.map(PathBuf::from)).chain([folder.into()]);
        let command = Command::new(words.chain(arguments.iter().map(PathBuf::from)));
        self.run(&command, arguments.first().unwrap_or(&""), out)
    }

    /// Makes the index of the repository `from` a tree among the objects of the one whose folder is `common`.
    pub(super) fn store_index(&mut self, from: &Path, common: &Path) -> Result<(), Error> {
        let mut command =
            Command::new(GIT.map(PathBuf::from).into_iter().chain([from.into(), "write-tree".into()]));
        command
            .env
            .insert("GIT_OBJECT_DIRECTORY".into(), common.join("objects").to_string_lossy().into_owned());
        self.run(&command, "write-tree", &mut io::sink())
    }

    fn run(&mut self, command: &Command, verb: &str, out: &mut dyn Write) -> Result<(), Error> {
        let mut complaint = Vec::new();
        let ending = self.room.run(command, &mut |stream, bytes: &[u8]| match stream {
            Stream::Out => out.write_all(bytes),
            Stream::Err => {
                complaint.extend(bytes.iter().take(MAX_COMPLAINT_BYTES - complaint.len()));
                Ok(())
            }
        })?;
        if ending.success() {
            return Ok(());
        }
        let complaint = String::from_utf8_lossy(&complaint);
        Err(Error::Git(format!("git {verb} {ending}: {}", printable(complaint.trim()))))
    }

    pub(super) fn state(&mut self, folder: &Path) -> Result<State, Error> {
        let listing = self.git(folder, &["for-each-ref", "--format=%(objectname) %(refname) %(symref)"])?;
        let mut refs = BTreeMap::new();
        let mut stashes = Vec::new();
        for line in listing.lines() {
            match line.trim_end().split(' ').collect::<Vec<_>>()[..] {
                [_, "refs/stash"] => {
                    let entries = self.git(folder, &["rev-list", "--walk-reflogs", "refs/stash"])?;
                    stashes = entries.lines().rev().filter(|id| is_id(id)).map(str::to_owned).collect();
                }
                [id, name] if is_id(id) && is_carried(name) => drop(refs.insert(name.into(), id.into())),
                _ => {}
            }
        }
        let staged = self.git(folder, &["write-tree"]).ok().filter(|id| is_id(id));
        Ok(State { refs, head: self.head(folder)?, stashes, staged })
    }

    pub(super) fn head(&mut self, folder: &Path) -> Result<String, Error> {
        let head = self
            .git(folder, &["symbolic-ref", "-q", "HEAD"])
            .or_else(|_| self.git(folder, &["rev-parse", "HEAD"]))?;
        let is_valid = is_id(&head) || (is_carried(&head) && head.starts_with("refs/heads/"));
        is_valid.then_some(head).ok_or_else(|| Error::Git("HEAD is neither a branch nor a commit".into()))
    }
}

impl State {
    /// The commit that is checked out, if there is one yet.
    pub(super) fn tip(&self) -> Option<&String> {
        if is_id(&self.head) { Some(&self.head) } else { self.refs.get(&self.head) }
    }
}

/// Has git in the `private` version of a repository take these paths to be as the index has them.
pub(in crate::workspace) fn skip_in_work_tree(
    repository: &Repository,
    site: &Site,
    private: &Path,
    paths: &[&PathBuf],
    tools: &RoomSpec,
) -> Result<(), Error> {
    const SCRIPT: &str =
        r#"git --literal-pathspecs ls-files -z -- "$@" | git update-index -z --skip-worktree --stdin"#;
    let mut spec = RoomSpec { workdir: "/tmp".into(), ..tools.clone() };
    spec.borrowed.push(repository.objects());
    spec.mounts.push(Mount { source: private.into(), target: "/git".into(), writable: true });
    let words = ["/bin/sh", "-c", SCRIPT, "sh"].map(PathBuf::from);
    let mut command = Command::new(words.iter().chain(paths.iter().copied()));
    let folder = Path::new("/git").join(&repository.own).to_string_lossy().into_owned();
    command.env.extend([("GIT_DIR".into(), folder), ("GIT_WORK_TREE".into(), "/tmp".into())]);
    GitRoom::start(&spec, site)?.run(&command, "update-index", &mut io::sink())
}

pub(super) fn is_id(word: &str) -> bool {
    matches!(word.len(), 40 | 64) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Git makes the other checks when it is asked to write the name.
fn is_carried(name: &str) -> bool {
    CARRIED_REFS.iter().any(|prefix| name.starts_with(prefix))
        && name.len() <= 1024
        && !name.contains(char::is_control)
}

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_LISTING_BYTES {
            return Err(io::Error::other("git printed more than 64 MiB"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
