//! Brings what was committed in a private repository to the real one, much as a fetch would.
//!
//! Git reads the agent's repository in one room, which cannot write the real one. It writes the real one in
//! another, which gets nothing of the agent's but a pack and some names.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_policies::printable;
use examroom_trees::{FreezeLimits, FreezeOptions, Tree, freeze};

use super::Repository;
use super::state::{GitRoom, State, is_id};
use crate::paths::tidy;
use crate::{Error, Mount, RoomSpec, Site, Waiver};

const AGENTS: &str = "/run/examroom/agents";
const BEFORE: &str = "/run/examroom/before";
const PARCEL: &str = "/run/examroom/parcel";
const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_PACK_BYTES: u64 = 4 << 30;
const MAX_UPDATES: usize = 1000;
/// A header and a checksum of either kind.
const EMPTY_PACK_BYTES: u64 = 12 + 32;
/// Each marks an operation that is under way. The rest go with them.
const OPERATIONS: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];
const LEFTOVERS: [&str; 5] = ["MERGE_MSG", "MERGE_MODE", "AUTO_MERGE", "REBASE_HEAD", "sequencer"];

/// What reached the real repository, and what did not. All of it is safe to print.
#[derive(Default)]
pub(in crate::workspace) struct Carried {
    pub(in crate::workspace) refs: Vec<String>,
    pub(in crate::workspace) left: Vec<String>,
}

/// `before` and `after` are private versions of the repository, of which a room had the second.
/// `tools` says where git is and what may be waived.
pub(in crate::workspace) fn carry_back(
    repository: &Repository,
    site: &Site,
    [before, after]: [&Path; 2],
    tools: &RoomSpec,
) -> Result<Carried, Error> {
    let limits = FreezeLimits { changed_files: 0, ..FreezeLimits::default() };
    if freeze(before, after, &FreezeOptions { limits, ..FreezeOptions::default() }, &mut io::sink()).is_ok() {
        return Ok(Carried::default());
    }
    let parcel = site.folder("parcel")?;
    let spec = |private: &Path, target: &str, writes: Vec<PathBuf>| {
        let mut spec = RoomSpec { workdir: "/tmp".into(), writes, ..tools.clone() };
        (spec.limits.time, spec.limits.output) = (Some(TIME_LIMIT), Some(MAX_PACK_BYTES));
        spec.waived.insert(Waiver::Watcher);
        spec.borrowed.push(repository.objects());
        spec.mounts.push(Mount { source: private.into(), target: target.into(), writable: true });
        spec.mounts.push(Mount { source: parcel.clone(), target: PARCEL.into(), writable: false });
        spec
    };
    let [agents, pristine] = [AGENTS, BEFORE].map(|folder| tidy(&Path::new(folder).join(&repository.own)));
    let mut writer = GitRoom::start(&spec(before, BEFORE, vec![repository.common.clone()]), site)?;
    let old = writer.state(&pristine)?;

    let mut reader = GitRoom::start(&spec(after, AGENTS, Vec::new()), site)?;
    let mut new = reader.state(&agents)?;
    if new.staged.is_none() && new.tip() != old.tip() {
        new.staged = reader.git(&agents, &["rev-parse", "HEAD^{tree}"]).ok().filter(|id| is_id(id));
    }
    let has_objects = new != old && pack(&mut reader, &agents, &old, &new, &parcel)?;
    drop(reader);

    let real = repository.common.join(&repository.own);
    if has_objects {
        let pack = Path::new(PARCEL).join("pack");
        writer.stream(&real, &["index-pack", "--strict", "--stdin"], &pack, &mut io::sink())?;
    }
    if old.staged.is_some() && new.staged != old.staged {
        // The operator's staged work may be a tree that only the copy has.
        writer.store_index(&pristine, &repository.common)?;
    }
    let mut carrier = Carrier { room: writer, real, old, new, carried: Carried::default() };
    if carrier.update_refs()? {
        carrier.update_checkout()?;
        carrier.end_operations(&before.join(&repository.own), &Tree::open(after)?, &repository.own)?;
    }
    Ok(carrier.carried)
}

/// Packs the objects that the real repository lacks, and returns whether there are any.
fn pack(reader: &mut GitRoom, folder: &Path, old: &State, new: &State, parcel: &Path) -> Result<bool, Error> {
    let wanted = new.refs.values().chain(new.tip()).chain(&new.stashes).chain(&new.staged);
    let known = old.refs.values().chain(old.tip()).chain(&old.stashes);
    let list: String = wanted.map(|id| format!("{id}\n")).chain(known.map(|id| format!("^{id}\n"))).collect();
    let files = Tree::open(parcel)?;
    files.write("wanted".as_ref(), list.as_bytes(), false)?;
    files.write("pack".as_ref(), b"", false)?;
    let path = parcel.join("pack");
    let mut pack = File::create(&path).map_err(Error::file("write", &path))?;
    let arguments = ["pack-objects", "-q", "--revs", "--local", "--missing=allow-any", "--stdout"];
    reader.stream(folder, &arguments, &Path::new(PARCEL).join("wanted"), &mut pack)?;
    Ok(pack.metadata().map_err(Error::file("write", &path))?.len() > EMPTY_PACK_BYTES)
}

struct Carrier {
    room: GitRoom,
    real: PathBuf,
    old: State,
    new: State,
    carried: Carried,
}

impl Carrier {
    /// Each moves only from where it was when the run began. Returns whether the current branch could.
    fn update_refs(&mut self) -> Result<bool, Error> {
        let Self { room, real, old, new, carried, .. } = self;
        let moved: Vec<_> = new.refs.iter().filter(|(name, id)| old.refs.get(*name) != Some(id)).collect();
        let stashed: Vec<_> =
            new.stashes.iter().filter(|id| !old.stashes.contains(id)).take(MAX_UPDATES + 1).collect();
        if moved.len() + stashed.len() > MAX_UPDATES {
            return Err(Error::Git(format!("more than {MAX_UPDATES} branches, tags and stashes changed")));
        }
        let mut update = |arguments: &[&str]| {
            room.git(
                real,
                &[&["update-ref", "--no-deref", "--create-reflog", "-m", "examroom"], arguments].concat(),
            )
        };
        let mut has_head = true;
        for (name, id) in moved {
            let shown = printable(name);
            if update(&[name, id, old.refs.get(name).map_or("", String::as_str)]).is_ok() {
                carried.refs.push(shown.into());
                continue;
            }
            let spare = format!("refs/examroom/{id}");
            update(&[&spare, id])?;
            carried
                .left
                .push(format!("{shown} could not be moved, as when you have moved it too; see {spare}"));
            has_head &= *name != new.head;
        }
        for id in stashed {
            update(&["refs/stash", id])?;
            carried.refs.push("refs/stash".into());
        }
        carried.refs.dedup();
        Ok(has_head)
    }

    /// Moves `HEAD` and the index. The files are in place already.
    fn update_checkout(&mut self) -> Result<(), Error> {
        let Self { room, real, old, new, carried } = self;
        if new.head != old.head {
            if room.head(real)? != old.head {
                carried
                    .left
                    .push(format!("HEAD was not moved to {}, since you moved it too", printable(&new.head)));
                return Ok(());
            }
            let verb: &[&str] =
                if is_id(&new.head) { &["update-ref", "--no-deref"] } else { &["symbolic-ref"] };
            room.git(real, &[verb, &["-m", "examroom", "HEAD", &new.head]].concat())?;
            carried.refs.push("HEAD".into());
        }
        let Some(staged) = new.staged.as_ref().filter(|_| new.staged != old.staged) else { return Ok(()) };
        let merged = match &old.staged {
            // Going from one tree to the other keeps what the operator has staged meanwhile.
            Some(was) => room.git(real, &["read-tree", "-i", "-m", was, staged]),
            None => room.git(real, &["read-tree", "--reset", staged]),
        };
        carried.left.extend(merged.err().map(|error| format!("the index was not updated: {error}")));
        Ok(())
    }

    /// Forgets a merge or a rebase that the room finished. One that it began holds commands, and stays behind.
    fn end_operations(&mut self, before: &Path, after: &Tree, own: &Path) -> Result<(), Error> {
        let listed = after.list(&|path| own.starts_with(path), 100_000)?;
        if OPERATIONS.iter().any(|name| listed.iter().any(|entry| entry.path == own.join(name))) {
            self.carried
                .left
                .push("the room left a merge or a rebase unfinished, and its progress is lost".into());
        } else if OPERATIONS.iter().any(|name| fs::symlink_metadata(before.join(name)).is_ok()) {
            let real = Tree::open_as_is(&self.real)?;
            OPERATIONS.iter().chain(&LEFTOVERS).try_for_each(|name| real.remove(name.as_ref()))?;
        }
        Ok(())
    }
}
