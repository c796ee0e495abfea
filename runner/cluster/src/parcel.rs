//! What goes to a pod and what comes back, as tars.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use examroom_grader::{Fault, Task};
use examroom_runner::{Half, Order, Recipe, RunFolder};
use examroom_sandbox::trees::{Kind, Tree};
use serde::{Deserialize, Serialize};
use tar::{Archive, Builder, Header};

use crate::worker::{INBOX, own};

pub(crate) const ERRAND: &str = "errand.json";
pub(crate) const RECORD: &str = "record";
const FILES: &str = "files";
pub(crate) const EXAMROOM: &str = env!("CARGO_PKG_VERSION");
const MAX_ENTRIES: usize = 1_000_000;

/// What a pod is to do.
#[derive(Serialize, Deserialize)]
pub(crate) enum Errand {
    Trial(Order),
    Selftest(Recipe),
}

/// Where a pod has the coordinator's files.
pub(crate) fn mirror() -> PathBuf {
    own().join(INBOX).join(FILES)
}

/// The texts of this machine's system policy, if it has one.
pub(crate) fn ceiling() -> Result<Option<Vec<String>>, Fault> {
    let ceiling = examroom_policies::Ceiling::system().map_err(Fault::input)?;
    Ok(ceiling.map(|ceiling| ceiling.sources().iter().map(|source| source.text.to_string()).collect()))
}

impl Errand {
    pub(crate) fn purpose(&self) -> &'static str {
        match self {
            Self::Trial(Order { half: Half::Generate, .. }) => "agent",
            Self::Trial(_) => "grader",
            Self::Selftest(_) => "selftest",
        }
    }

    /// The errand with the files that it names. A grader also gets what it needs of `record`.
    pub(crate) fn pack(&self, record: &RunFolder) -> Result<File, Fault> {
        let (Self::Trial(Order { recipe, .. }) | Self::Selftest(recipe)) = self;
        let mut places = recipe.files.clone();
        let mut tar = builder(tempfile::tempfile().map_err(Fault::host)?);
        if let Self::Trial(order) = self {
            places.push(order.task.clone());
            places.extend(Task::load(&order.task)?.shared_workspace.map(|shared| shared.path));
            let needed = RunFolder::FOR_GRADER.iter().filter(|_| order.half == Half::Grade);
            for (path, name) in
                needed.map(|name| (record.path().join(name), name)).filter(|(path, _)| path.exists())
            {
                append(&mut tar, &path, &Path::new(RECORD).join(name))?;
            }
        }
        places.sort();
        places.dedup_by(|later, earlier| later.starts_with(earlier));
        for place in places {
            append(&mut tar, &place, &Path::new(FILES).join(place.strip_prefix("/").unwrap_or(&place)))?;
        }
        let text = serde_json::to_vec(&(EXAMROOM, ceiling()?, self)).map_err(Fault::host)?;
        let mut header = Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        let file = tar.append_data(&mut header, ERRAND, &text[..]).and_then(|()| tar.into_inner());
        file.and_then(|mut file| file.rewind().map(|()| file))
            .map_err(Fault::file("write", "a parcel".as_ref()))
    }

    /// The same, with its paths as a pod has them.
    pub(crate) fn relocated(mut self) -> Self {
        let moved = |path: &Path| mirror().join(path.strip_prefix("/").unwrap_or(path));
        let (Self::Trial(Order { recipe: Recipe { words, files }, .. })
        | Self::Selftest(Recipe { words, files })) = &mut self;
        for word in words {
            if let Some((flag, path)) =
                word.split_once('=').filter(|(_, value)| files.iter().any(|it| it == Path::new(value)))
            {
                *word = format!("{flag}={}", moved(path.as_ref()).display());
            }
        }
        if let Self::Trial(order) = &mut self {
            order.task = moved(&order.task);
        }
        self
    }
}

pub(crate) fn pack_folder(folder: &Path, out: impl Write) -> Result<(), Fault> {
    let mut tar = builder(out);
    append(&mut tar, folder, ".".as_ref())?;
    tar.into_inner().and_then(|mut out| out.flush()).map_err(Fault::host)
}

/// Nothing lands outside `folder`. A record has only files and folders.
pub(crate) fn unpack(from: impl Read, folder: &Path, may_have_links: bool) -> Result<(), Fault> {
    let unpack = || {
        fs::create_dir_all(folder)?;
        for entry in Archive::new(from).entries()? {
            let mut entry = entry?;
            let kind = entry.header().entry_type();
            if !(kind.is_file() || kind.is_dir() || (kind.is_symlink() && may_have_links)) {
                return Err(io::Error::other("it has what is neither a file nor a folder"));
            }
            entry.unpack_in(folder)?;
        }
        Ok(())
    };
    unpack().map_err(Fault::file("unpack a parcel in", folder))
}

fn builder<W: Write>(out: W) -> Builder<W> {
    let mut tar = Builder::new(out);
    tar.follow_symlinks(false);
    tar.sparse(false);
    // Folders are then writable, so they can be filled in the order that they come.
    tar.mode(tar::HeaderMode::Deterministic);
    tar
}

/// No link is followed. A task's own trials, which may lie in it, are left out.
fn append(tar: &mut Builder<impl Write>, path: &Path, name: &Path) -> Result<(), Fault> {
    tar.append_path_with_name(path, name).map_err(Fault::file("pack", path))?;
    if !path.is_dir() {
        return Ok(());
    }
    let entries = Tree::open_as_is(path)?.list(&|folder| folder != "trajectories", MAX_ENTRIES)?;
    entries.iter().filter(|entry| entry.kind != Kind::Special).try_for_each(|entry| {
        let from = path.join(&entry.path);
        tar.append_path_with_name(&from, name.join(&entry.path)).map_err(Fault::file("pack", &from))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_with_a_link_is_refused() {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink("/etc", from.path().join("agent")).unwrap();
        let mut tar = Vec::new();
        pack_folder(from.path(), &mut tar).unwrap();
        assert!(
            unpack(&tar[..], to.path(), false).unwrap_err().message.contains("neither a file nor a folder")
        );
        assert!(!to.path().join("agent").is_symlink());
        unpack(&tar[..], to.path(), true).unwrap();
        assert!(to.path().join("agent").is_symlink());
    }
}
