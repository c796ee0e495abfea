//! A room's private version of a tree, and the patch that it becomes.

mod git;
mod in_place;
mod kept;
mod layered;
mod rename;
mod view;

use std::io::Write;
use std::path::{Path, PathBuf};

use examroom_trees::{
    CopyOptions, FreezeLimits, FreezeOptions, Frozen, Overlay, Patch, Snapshot, Tracked, Tree, freeze_trees,
};
use serde::{Deserialize, Serialize};

use self::git::Repository;
pub use self::in_place::{InPlace, Settled};
pub(crate) use self::kept::KEPT_PARTS;
pub(crate) use self::rename::Renamer;
pub use self::view::View;
use crate::{Error, Live, Mount, Site, Stopped};

const COPY: &str = "workspace";
/// Up to here a copy takes a few tens of milliseconds, and it has none of an overlay's oddities.
const MAX_COPIED_ENTRIES: u64 = 1000;
const MAX_COPIED_BYTES: u64 = 64 << 20;

/// How a room got its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// A private copy.
    Copy,
    /// A private layer on top of the tree.
    Overlay,
    /// The tree itself, through [`InPlace`].
    InPlace,
    /// No tree apart: the room worked on its image.
    Image,
}

/// Which kind of private workspace to make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    /// An overlay on a large tree, where the host can make one, and otherwise a copy.
    #[default]
    Auto,
    /// Always a copy.
    Copy,
    /// An overlay, or else an error.
    Overlay,
}

/// How to make a workspace.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Its kind.
    pub choice: Choice,
    /// Paths, relative to the tree, that are there but empty.
    pub hidden: Vec<PathBuf>,
    /// Host paths that no room may see.
    pub masks: Vec<PathBuf>,
    /// Whether the room will have a watcher, which an overlay needs unless root made it.
    pub is_watched: bool,
}

/// A private version of a base tree. The base is never written.
#[derive(Debug)]
pub struct Workspace {
    base: PathBuf,
    form: Form,
    hidden: Vec<PathBuf>,
    snapshot: Snapshot,
    /// The base's repository, if that lies outside it. The site has a private version.
    repository: Option<Repository>,
}

#[derive(Debug)]
enum Form {
    Copy(PathBuf),
    Overlay(Overlay),
}

impl Workspace {
    /// Makes one in the site. `base` must be a path with no links in it.
    pub fn new(site: &Site, base: &Path, setup: &Setup) -> Result<Self, Error> {
        let is_small =
            || Tree::open_as_is(base)?.is_within(MAX_COPIED_ENTRIES, MAX_COPIED_BYTES, &setup.hidden);
        let overlay = match setup.choice {
            Choice::Copy => None,
            Choice::Auto if is_small()? => None,
            Choice::Auto => layered::check(site, base, setup).ok(),
            Choice::Overlay => Some(layered::check(site, base, setup)?),
        };
        let (form, snapshot) = match overlay {
            Some(overlay) => {
                let snapshot = layered::prepare(site, &overlay, &setup.hidden, None)?;
                (Form::Overlay(overlay), snapshot)
            }
            None => {
                let options = CopyOptions { blank: setup.hidden.clone(), ..CopyOptions::default() };
                site.copy(base, COPY, options).map(|(copy, snapshot)| (Form::Copy(copy), snapshot))?
            }
        };
        Ok(Self { base: base.to_owned(), form, hidden: setup.hidden.clone(), snapshot, repository: None })
    }

    /// Like [`Workspace::new`], with a patch applied.
    pub fn patched(site: &Site, base: &Path, setup: &Setup, patch: &Patch) -> Result<Self, Error> {
        let workspace = Self::new(site, base, setup)?;
        let files = workspace.open(site)?;
        if let Form::Overlay(overlay) = &workspace.form {
            // A folder that gives way to a file is renamed first.
            patch.changes().try_for_each(|(path, _)| overlay.make_movable(&files, path))?;
        }
        patch.apply(&files)?;
        Ok(workspace)
    }

    /// Readies git for use in an operator's own tree, which the room must see under the same path.
    ///
    /// A linked worktree or a submodule gets a private version of its repository.
    pub fn with_git(mut self, site: &Site, setup: &Setup) -> Result<Self, Error> {
        self.repository = Repository::of(&self.base, setup).filter(|found| !found.lies_in(&self.base));
        if let Some(repository) =
            self.repository.as_ref().filter(|_| !site.path().join(git::PRIVATE).exists())
        {
            repository.copy(site, git::PRIVATE)?;
        }
        git::configure(site, &self.base, self.mode())?;
        Ok(self)
    }

    /// Whether it is a copy or an overlay.
    pub fn mode(&self) -> Mode {
        match self.form {
            Form::Copy(_) => Mode::Copy,
            Form::Overlay(_) => Mode::Overlay,
        }
    }

    /// The folder on the host that holds, at least, every file that a room wrote.
    pub fn folder(&self) -> &Path {
        match &self.form {
            Form::Copy(copy) => copy,
            Form::Overlay(overlay) => &overlay.upper,
        }
    }

    /// Shows it at `workdir`.
    pub fn view(&self, site: &Site, workdir: &Path) -> Result<View, Error> {
        let mut view =
            View { hidden: self.hidden.iter().map(|path| workdir.join(path)).collect(), ..View::default() };
        match &self.form {
            Form::Copy(copy) => {
                view.mounts.push(Mount { source: copy.clone(), target: workdir.to_owned(), writable: true })
            }
            Form::Overlay(overlay) => view.layers = Some(layered::layers(site, overlay)?),
        }
        if let Some(repository) = &self.repository {
            repository.show(&site.path().join(git::PRIVATE), &mut view);
        }
        Ok(view)
    }

    /// Writes the difference from the base as a git patch. `ignore` adds to the base's ignore rules.
    pub fn freeze(
        &self,
        room: &Stopped,
        tracked: Tracked,
        ignore: &[String],
        out: &mut dyn Write,
    ) -> Result<Frozen, Error> {
        self.freeze_live(&self.files(&Live(room.merged.clone()))?, tracked, ignore, out)
    }

    /// Like [`Workspace::freeze`], from its [`Workspace::files`] while the room may be writing. It stays within the workspace, but it
    /// may fail, or mix two states: no verdict may rest on it.
    pub fn freeze_live(
        &self,
        files: &Tree,
        tracked: Tracked,
        ignore: &[String],
        out: &mut dyn Write,
    ) -> Result<Frozen, Error> {
        let options = FreezeOptions {
            snapshot: Some(&self.snapshot),
            tracked,
            ignore: ignore.to_vec(),
            skip: self.hidden.clone(),
            limits: FreezeLimits::default(),
        };
        Ok(match &self.form {
            Form::Copy(_) => freeze_trees(&Tree::open_as_is(&self.base)?, files, None, &options, out)?,
            Form::Overlay(overlay) => overlay.freeze(files, &options, out)?,
        })
    }

    /// Its files, as the room sees them.
    pub fn files(&self, room: &Live) -> Result<Tree, Error> {
        let lost = || Error::Lost(std::io::Error::other("it did not have this workspace"));
        match &self.form {
            Form::Copy(copy) => Ok(Tree::open(copy)?),
            Form::Overlay(_) => Ok(Tree::from_handle(room.0.clone().ok_or_else(lost)?, &self.base)),
        }
    }

    /// Its files, while no room has them.
    fn open(&self, site: &Site) -> Result<Tree, Error> {
        match &self.form {
            Form::Copy(copy) => Ok(Tree::open(copy)?),
            Form::Overlay(overlay) => layered::mount(site, overlay),
        }
    }
}
