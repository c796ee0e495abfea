//! A room that writes to the operator's own tree, but to nothing that makes git on the host run a program.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use examroom_trees::{Disarmed, Repositories, Tree};
use serde::{Deserialize, Serialize};

use super::git::{self, Repository};
use super::{Mode, Setup, View};
use crate::paths::tidy;
use crate::{Error, RoomSpec, Site, interrupt};

const BEFORE: &str = "git-before";
const AFTER: &str = "git-after";
/// Each takes a mount, and a descriptor while the room starts.
const MAX_READ_ONLY: usize = 500;
/// As many links as the kernel follows in one path.
const MAX_LINKS: usize = 40;

/// The operator's tree, made ready for a room to write.
#[derive(Debug)]
pub struct InPlace {
    tree: PathBuf,
    hidden: Vec<PathBuf>,
    /// The tree's own. The room gets a private version.
    repository: Option<Repository>,
    known: Repositories,
    read_only: Vec<PathBuf>,
    /// Paths that git reads, and where each led when the run began.
    watched: Vec<(PathBuf, Result<PathBuf, ErrorKind>)>,
}

/// What was done about a room's work once it had stopped. All of it is safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settled {
    /// Repositories, hooks and settings that the room made, under the names that now keep git from them.
    pub disarmed: Disarmed,
    /// What was moved in the real repository.
    pub refs: Vec<String>,
    /// What could not be brought to it, and why.
    pub not_carried: Vec<String>,
}

impl InPlace {
    /// `tree` must be a path with no links in it. The absolute paths in `trusted` are guarded like git's settings.
    pub fn new(site: &Site, tree: &Path, setup: &Setup, trusted: &[PathBuf]) -> Result<Self, Error> {
        let refuse = |path: &Path, why: &str| Error::BadMount {
            path: path.to_owned(),
            why: format!("{why}; run without --in-place"),
        };
        let known = Repositories::find(&Tree::open_as_is(tree)?, &setup.hidden)?;
        let mut guarded: BTreeSet<_> = known.paths().iter().map(|path| tree.join(path)).collect();
        if let Some(link) = guarded.iter().find(|path| path.is_symlink()) {
            return Err(refuse(link, "it is a link, which a room could replace"));
        }
        let is_git_folder = |folder: &&Path| folder.join("HEAD").is_file() && folder.join("objects").is_dir();
        let is_linked = tree.join(".git").is_file();
        if let Some(folder) =
            tree.ancestors().take(if is_linked { 1 } else { usize::MAX }).find(is_git_folder)
        {
            return Err(refuse(folder, "it is a git folder, with its hooks and settings"));
        }

        let top = tree.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(tree);
        let mut configured = BTreeSet::from_iter(git::configured_paths(top, tree)?);
        configured.extend(trusted.iter().map(|path| tidy(path)));
        let nested = guarded.iter().filter(|path| path.ends_with(".git")).filter_map(|path| path.parent());
        // A broken repository has no settings.
        let settings_of = |folder| git::configured_paths(folder, tree).unwrap_or_default();
        configured.extend(nested.filter(|folder| *folder != top).take(MAX_READ_ONLY).flat_map(settings_of));
        let watched: Vec<_> = configured.into_iter().map(|path| (path.clone(), resolve(&path))).collect();
        guarded.extend(
            watched.iter().filter_map(|(_, real)| real.clone().ok()).filter(|real| real.starts_with(tree)),
        );
        if guarded.contains(tree) {
            return Err(refuse(tree, "git looks for its hooks there"));
        }
        let mut read_only = Vec::from_iter(guarded);
        read_only.dedup_by(|inner, outer| inner.starts_with(outer));
        read_only.retain(|path| !setup.hidden.iter().any(|hidden| path.starts_with(tree.join(hidden))));
        if read_only.len() > MAX_READ_ONLY {
            return Err(refuse(tree, &format!("it holds more than {MAX_READ_ONLY} repositories and hooks")));
        }

        let repository = Repository::of(tree, setup);
        if let Some(repository) = &repository {
            let before = repository.copy(site, BEFORE)?;
            site.copy(&before, AFTER, Default::default())?;
        }
        git::configure(site, tree, Mode::InPlace)?;
        Ok(Self {
            tree: tree.to_owned(),
            hidden: setup.hidden.clone(),
            repository,
            known,
            read_only,
            watched,
        })
    }

    /// A hidden file looks empty, and `git commit -a` would otherwise record that. `tools` is a room with git.
    pub fn keep_hidden_files_unstaged(&self, site: &Site, tools: &RoomSpec) -> Result<(), Error> {
        let present: Vec<_> = self.hidden.iter().filter(|path| self.tree.join(path).exists()).collect();
        let Some(repository) = self.repository.as_ref().filter(|_| !present.is_empty()) else {
            return Ok(());
        };
        git::skip_in_work_tree(repository, site, &site.path().join(AFTER), &present, tools)
    }

    /// Shows the tree under its own path.
    pub fn view(&self, site: &Site) -> View {
        let hidden: Vec<_> = self.hidden.iter().map(|path| self.tree.join(path)).collect();
        // A mount moves with the folder above it, and another could then take its place.
        let covered = self.read_only.iter().chain(hidden.iter().filter(|path| path.exists()));
        let above =
            covered.flat_map(|path| path.ancestors().skip(1).take_while(|folder| *folder != self.tree));
        let pinned = BTreeSet::from_iter(above).into_iter().map(Path::to_owned).collect();
        let mut view = View { writes: vec![self.tree.clone()], hidden, pinned, ..View::default() };
        if let Some(repository) = &self.repository {
            repository.show(&site.path().join(AFTER), &mut view);
        }
        let is_private = |path: &PathBuf| view.mounts.iter().any(|mount| mount.target == *path);
        let read_only = self.read_only.iter().filter(|path| !is_private(path));
        view.borrowed.extend(read_only.map(|path| (path.clone(), path.clone())));
        view
    }

    /// The room's private repository, if it had one.
    pub fn private_repository(&self, site: &Site) -> Option<PathBuf> {
        self.repository.as_ref().map(|_| site.path().join(AFTER))
    }

    /// Renames the repositories, hooks and settings that have appeared in the tree. Call it once the room is
    /// dead, however it ended.
    pub fn disarm(&self, settled: &mut Settled) -> Result<(), Error> {
        let tree = Tree::open(&self.tree)?;
        let walked = self.known.disarm_new(&tree, &mut settled.disarmed);
        for (path, was) in &self.watched {
            for _ in 0..MAX_LINKS {
                let now = resolve(path);
                let is_harmless = now == *was || now == Err(ErrorKind::NotFound);
                let Some(culprit) = (!is_harmless).then(|| self.culprit(path, now.ok())).flatten() else {
                    break;
                };
                settled.disarmed.disarm(&tree, &culprit)?;
            }
        }
        Ok(walked?)
    }

    /// Brings the room's commits to the real repository, even after an interrupt. `tools` is a room with git.
    pub fn carry_back(&self, site: &Site, tools: &RoomSpec, settled: &mut Settled) -> Result<(), Error> {
        let Some(repository) = &self.repository else { return Ok(()) };
        let (before, after) = (site.path().join(BEFORE), site.path().join(AFTER));
        let carried = interrupt::postponed(|| git::carry_back(repository, site, [&before, &after], tools))?;
        (settled.refs, settled.not_carried) = (carried.refs, carried.left);
        Ok(())
    }

    /// The entry of the tree that makes `path` lead where it now does: the first link, or else its end.
    fn culprit(&self, path: &Path, leads_to: Option<PathBuf>) -> Option<PathBuf> {
        let is_writable = |path: &&Path| {
            path.starts_with(&self.tree)
                && *path != self.tree
                && !self.read_only.iter().any(|guarded| path.starts_with(guarded))
        };
        let present: Vec<_> =
            path.ancestors().filter(is_writable).filter(|it| it.symlink_metadata().is_ok()).collect();
        let first_link = present.iter().rfind(|step| step.is_symlink()).copied();
        let culprit = match &leads_to {
            Some(end) => first_link.or(Some(end.as_path()).filter(is_writable)),
            None => first_link.or(present.first().copied()),
        };
        Some(culprit?.strip_prefix(&self.tree).ok()?.to_owned())
    }
}

fn resolve(path: &Path) -> Result<PathBuf, ErrorKind> {
    path.canonicalize().map_err(|error| match error.kind() {
        ErrorKind::NotADirectory => ErrorKind::NotFound,
        other => other,
    })
}
