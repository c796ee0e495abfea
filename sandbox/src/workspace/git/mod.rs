//! A private version of the operator's repository: its small files copied, and its objects borrowed.

mod carry;
mod reach;
mod state;

use std::fs;
use std::path::{Path, PathBuf};

use examroom_trees::{CopyOptions, Tree};

pub(super) use self::carry::carry_back;
pub(super) use self::reach::configured_paths;
pub(super) use self::state::skip_in_work_tree;
use super::{Mode, Setup, View};
use crate::paths::tidy;
use crate::{Error, Mount, Site};

/// The site's folder for it.
pub(super) const PRIVATE: &str = "git";
/// Where a room sees the host's objects.
const OBJECTS: &str = "/run/examroom/git-objects";
/// What a linked worktree shares with the others, apart from objects. See gitrepository-layout(5).
const SHARED: [&str; 10] =
    ["HEAD", "config", "hooks", "info", "logs", "packed-refs", "refs", "reftable", "shallow", "worktrees"];
/// Too large to copy, or another work tree's.
const NOT_COPIED: [&str; 4] = ["objects", "modules", "lfs", "worktrees"];
const MAX_POINTER_BYTES: u64 = 8192;
const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// A commit needs a name, and root's rooms see some of the host's files as a stranger's.
const SETTINGS: &str = "[user]\n\tname = agent\n\temail = agent@examroom.invalid\n[safe]\n\tdirectory = *\n";
/// The index records another owner than root's rooms see, so git would read every file again.
const SAME_FILES: &str = "[core]\n\tcheckStat = minimal\n";

/// Where git keeps a work tree's history.
#[derive(Debug)]
pub(super) struct Repository {
    /// The folder with the objects and branches.
    pub(super) common: PathBuf,
    /// That folder as the work tree's `.git` spells it.
    spelt: PathBuf,
    /// The work tree's own folder, relative to it. It is empty unless the work tree is a linked one.
    own: PathBuf,
}

impl Repository {
    /// The repository whose work tree is `tree`, unless any of it is hidden.
    ///
    /// A `.git` file could name any repository of the host, so one outside the tree must name the tree in turn.
    pub(super) fn of(tree: &Path, setup: &Setup) -> Option<Self> {
        let dot_git = tree.join(".git");
        let spelt = if dot_git.symlink_metadata().ok()?.is_dir() {
            dot_git.clone()
        } else {
            tidy(&tree.join(read(tree, ".git", MAX_POINTER_BYTES)?.strip_prefix("gitdir: ")?.trim_end()))
        };
        let folder = spelt.canonicalize().ok()?;
        let leads_to = |pointer: &str, place: &Path| {
            folder.join(pointer.trim()).canonicalize().is_ok_and(|found| found == place)
        };
        let found = if let Some(pointer) = read(&folder, "commondir", MAX_POINTER_BYTES) {
            let common = folder.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
            let is_ours = leads_to(&pointer, common)
                && leads_to(&read(&folder, "gitdir", MAX_POINTER_BYTES)?, &dot_git);
            let (spelt, own) = (spelt.parent()?.parent()?.into(), folder.strip_prefix(common).ok()?.into());
            is_ours.then(|| Self { common: common.into(), spelt, own })?
        } else {
            let config = read(&folder, "config", MAX_CONFIG_BYTES)?;
            let mut work_trees = config.lines().filter_map(|line| line.trim().strip_prefix("worktree = "));
            let is_ours =
                folder.starts_with(tree) || work_trees.any(|path| leads_to(path.trim_matches('"'), tree));
            is_ours.then(|| Self { common: folder.clone(), spelt, own: PathBuf::new() })?
        };
        let masks = setup.masks.iter().filter_map(|mask| mask.canonicalize().ok());
        let mut hidden = setup.hidden.iter().map(|path| tree.join(path)).chain(masks);
        // A bare repository may hold worktrees, and so what is hidden in them.
        let is_shown = |inside: &Path| {
            found.own.as_os_str().is_empty()
                || SHARED.iter().chain(&["objects"]).any(|it| inside.starts_with(it))
        };
        let hides_part = |path: PathBuf| {
            dot_git == path
                || folder.starts_with(&path)
                || path.strip_prefix(&found.common).is_ok_and(is_shown)
        };
        let has_own_objects = found.common.join("objects").symlink_metadata().is_ok_and(|meta| meta.is_dir());
        (has_own_objects && !hidden.any(hides_part)).then_some(found)
    }

    pub(super) fn lies_in(&self, tree: &Path) -> bool {
        self.common.starts_with(tree)
    }

    /// Makes a private version in the site.
    pub(super) fn copy(&self, site: &Site, name: &str) -> Result<PathBuf, Error> {
        let names_in = |folder: &Path| {
            fs::read_dir(self.common.join(folder))
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name())
        };
        let mut skip = vec![self.own.join("modules")];
        if self.own.as_os_str().is_empty() {
            skip.extend(NOT_COPIED.map(PathBuf::from));
        } else {
            skip.extend(
                names_in("".as_ref()).filter(|name| !SHARED.iter().any(|it| name == it)).map(PathBuf::from),
            );
            let worktrees = Path::new("worktrees");
            skip.extend(
                names_in(worktrees).map(|name| worktrees.join(name)).filter(|path| *path != self.own),
            );
        }
        let (copy, _) = site.copy(&self.common, name, CopyOptions { skip, ..CopyOptions::default() })?;
        Tree::open(&copy)?.write(
            "objects/info/alternates".as_ref(),
            format!("{OBJECTS}\n").as_bytes(),
            false,
        )?;
        Ok(copy)
    }

    /// Shows a private version where the work tree expects the real one.
    pub(super) fn show(&self, private: &Path, view: &mut View) {
        view.mounts.push(Mount { source: private.into(), target: self.spelt.clone(), writable: true });
        view.borrowed.push(self.objects());
        let modules = self.own.join("modules");
        if self.common.join(&modules).symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
            view.borrowed.push((self.common.join(&modules), self.spelt.join(&modules)));
        }
    }

    fn objects(&self) -> (PathBuf, PathBuf) {
        (self.common.join("objects"), OBJECTS.into())
    }
}

/// Gives the room's home the settings that git needs in `tree`, unless it has some.
pub(super) fn configure(site: &Site, tree: &Path, mode: Mode) -> Result<(), Error> {
    let is_there = |path: PathBuf| path.symlink_metadata().is_ok();
    if !is_there(tree.join(".git")) || is_there(site.home()?.join(".gitconfig")) {
        return Ok(());
    }
    let same_files = if site.identity().switched && mode != Mode::Copy { SAME_FILES } else { "" };
    Ok(Tree::open(&site.home()?)?.write(
        ".gitconfig".as_ref(),
        [SETTINGS, same_files].concat().as_bytes(),
        false,
    )?)
}

fn read(folder: &Path, name: &str, max_bytes: u64) -> Option<String> {
    String::from_utf8(Tree::open_as_is(folder).ok()?.read(name.as_ref(), max_bytes).ok()??).ok()
}
