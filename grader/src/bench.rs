//! A patched tree, and the stages that run on it.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_sandbox::trees::{CopyOptions, Patch, Tree};
use examroom_sandbox::workspace::View;
use examroom_sandbox::{Command, Ending, Error as SandboxError, Mount, Output, Site, Workspace};

use crate::{Downloader, Extras, Failure, Fault, FaultKind, Layout, Log, Reason, Rooms, Verdict, Visit};

/// Decides a verdict.
pub trait Judge: Sync {
    /// Grades a candidate. A [`FaultKind::BadInput`] from [`Candidate::bench`]
    /// may simply be passed on.
    fn judge(&self, candidate: &Candidate) -> Result<Verdict, Fault>;

    /// Whether it has findings to give of an empty patch, which fails all the same.
    fn sees_empty_patches(&self) -> bool {
        false
    }

    /// The names of its [other scores](Extras::scores). A patch that is refused unseen gets 0 for each, and so
    /// stays in their denominators.
    fn scores(&self) -> Vec<&'static str> {
        Vec::new()
    }
}

/// All that grading may know: the base, the patch, and where to get rooms.
pub struct Candidate<'a> {
    /// With none, the work is in the rooms' image.
    base: Option<&'a Path>,
    patch: Option<&'a Patch>,
    workdir: &'a Path,
    rooms: &'a dyn Rooms,
    logs: &'a Path,
    extras: Extras<'a>,
    misfit: RefCell<Option<String>>,
    visits: RefCell<Vec<Visit>>,
}

/// A fresh copy of the base with the patch applied, which no code of the patch has touched until a stage runs.
pub struct Bench<'a> {
    candidate: &'a Candidate<'a>,
    site: Site,
    tree: Tree,
}

/// One command in a room of its own.
#[derive(Clone, Debug, Default)]
pub struct Stage {
    /// The file name of its log.
    pub log: String,
    /// What to run, in the working directory.
    pub command: Command,
    /// Folders of the bench's site to show beside the tree.
    pub mounts: Vec<Mount>,
    /// Its time limit.
    pub time: Option<Duration>,
    /// Host folders to show read-only, under their own names.
    pub grants: Vec<PathBuf>,
}

/// A finished stage. Its room is stopped, so the tree can be read.
#[derive(Clone, Debug)]
pub struct StageRun {
    /// How its command ended.
    pub ending: Ending,
    /// The end of its output, which is hostile text.
    pub tail: String,
    /// Its whole log.
    pub log: PathBuf,
}

impl<'a> Candidate<'a> {
    /// With no patch, the candidate is the untouched base. Stage logs go to the folder `logs`.
    pub fn new(
        base: &'a Path,
        patch: Option<&'a Patch>,
        workdir: &'a Path,
        rooms: &'a dyn Rooms,
        logs: &'a Path,
    ) -> Self {
        Self { base: Some(base), patch, ..Self::in_image(workdir, rooms, logs) }
    }

    /// Work that has no tree of its own: each of `rooms` starts with it.
    pub fn in_image(workdir: &'a Path, rooms: &'a dyn Rooms, logs: &'a Path) -> Self {
        let (misfit, visits) = (RefCell::default(), RefCell::default());
        Self { base: None, patch: None, workdir, rooms, logs, extras: Extras::default(), misfit, visits }
    }

    /// The same, with more to measure than the reward.
    pub fn with_extras(self, extras: Extras<'a>) -> Self {
        Self { extras, ..self }
    }

    /// The same base and rooms, with another patch or none.
    pub fn with_patch<'b>(&'b self, patch: Option<&'b Patch>) -> Candidate<'b> {
        Candidate { base: self.base, patch, ..Candidate::in_image(self.workdir, self.rooms, self.logs) }
    }

    /// What to measure beside the reward.
    pub fn extras(&self) -> Extras<'a> {
        self.extras
    }

    /// The patch, which is hostile.
    pub fn patch(&self) -> Option<&'a Patch> {
        self.patch
    }

    /// Downloads from the registries that its rooms have.
    pub fn downloader(&self) -> Result<Box<dyn Downloader + 'a>, Fault> {
        self.rooms.downloader()
    }

    /// Grades it. An empty patch, or one that does not apply, fails.
    pub fn grade(&self, judge: &dyn Judge) -> Result<Verdict, Fault> {
        if self.patch.is_some_and(Patch::is_empty) {
            let failure = Failure::new(Reason::EmptyPatch, "nothing was changed");
            let checks = judge.sees_empty_patches().then(|| judge.judge(self)).transpose()?;
            return Ok(match checks {
                Some(Verdict { kind, checks, rewards, .. }) => {
                    let rewards = rewards.into_keys().map(|name| (name, 0.0)).collect();
                    Verdict { kind, checks, rewards, failure: Some(failure) }
                }
                None => Verdict::refused(failure),
            });
        }
        let judged = judge.judge(self);
        self.misfit.take().map_or(judged, |why| Ok(Verdict::refused(Failure::new(Reason::BadPatch, why))))
    }

    /// The base tree, to read trusted files from.
    pub fn base(&self) -> Result<Tree, Fault> {
        Ok(Tree::open_as_is(self.base_path()?)?)
    }

    /// The folder that stage logs go to.
    pub fn logs(&self) -> &Path {
        self.logs
    }

    /// Makes a new patched copy.
    pub fn bench(&'a self) -> Result<Bench<'a>, Fault> {
        let site = self.rooms.site()?;
        let tree = Tree::open(&site.copy(self.base_path()?, "workspace", CopyOptions::default())?.0)?;
        if let Some(patch) = self.patch {
            patch.apply(&tree).inspect_err(|error| {
                self.misfit.replace(error.blames_content().then(|| error.to_string()));
            })?;
        }
        Ok(Bench { candidate: self, site, tree })
    }

    /// Runs one stage on a patched tree that the judge has no need to see, so that a large base is not copied.
    /// `stage` makes its other folders in the site, which is returned.
    pub fn run_unseen(
        &self,
        stage: impl FnOnce(&Site) -> Result<Stage, Fault>,
    ) -> Result<(Site, StageRun), Fault> {
        let (site, setup) = (self.rooms.site()?, self.rooms.setup());
        let Some(base) = self.base else {
            return self.run(&site, stage(&site)?, View::default()).map(|run| (site, run));
        };
        let workspace = match self.patch {
            Some(patch) => Workspace::patched(&site, base, &setup, patch).inspect_err(|error| {
                let is_misfit = matches!(error, SandboxError::Tree(error) if error.blames_content());
                self.misfit.replace(is_misfit.then(|| error.to_string()));
            })?,
            None => Workspace::new(&site, base, &setup)?,
        };
        let run = self.run(&site, stage(&site)?, workspace.view(&site, self.workdir)?)?;
        Ok((site, run))
    }

    /// Where its rooms come from.
    pub fn rooms(&self) -> &dyn Rooms {
        self.rooms
    }

    /// Runs a command in a room that the judge has laid out itself.
    pub fn visit(
        &self,
        site: &Site,
        layout: Layout,
        command: &Command,
        output: &mut dyn Output,
    ) -> Result<Visit, Fault> {
        let visit = self.rooms.visit(site, layout, command, output)?;
        let visit = Visit { room: visit.room.released(), ..visit };
        self.visits.borrow_mut().push(visit.clone());
        match visit.ending {
            Ending::Interrupted => Err(Fault::new(FaultKind::Interrupted, "interrupted")),
            _ => Ok(visit),
        }
    }

    fn base_path(&self) -> Result<&Path, Fault> {
        self.base
            .ok_or_else(|| Fault::input("this grading needs a workspace, and the task has only an image"))
    }

    /// Runs a stage that needs none of the tree.
    pub fn run_apart(&self, site: &Site, mut stage: Stage) -> Result<StageRun, Fault> {
        stage.mounts.push(Mount {
            source: site.folder("empty")?,
            target: self.workdir.into(),
            writable: true,
        });
        self.run(site, stage, View::default())
    }

    fn run(&self, site: &Site, stage: Stage, view: View) -> Result<StageRun, Fault> {
        let Stage { mounts, time, grants, .. } = stage;
        let layout = Layout { workdir: self.workdir.into(), mounts, view, time, grants, ..Layout::default() };
        let path = self.logs.join(stage.log);
        let mut log = Log::create(&path)?;
        let Visit { ending, .. } = self.visit(site, layout, &stage.command, &mut log)?;
        Ok(StageRun { ending, tail: log.finish()?, log: path })
    }

    /// The first trouble of its rooms with a registry that may pass.
    pub fn outage(&self) -> Option<String> {
        self.visits.borrow().iter().find_map(|visit| visit.trouble.outage())
    }

    /// The rooms that have run so far.
    pub fn into_visits(self) -> Vec<Visit> {
        self.visits.into_inner()
    }
}

impl Bench<'_> {
    /// The patched tree. What is in it is hostile.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The site, for a stage's other folders.
    pub fn site(&self) -> &Site {
        &self.site
    }

    /// Runs a stage in a fresh room, and stops that room.
    pub fn run(&self, mut stage: Stage) -> Result<StageRun, Fault> {
        let (source, target) = (self.tree.path().to_owned(), self.candidate.workdir.into());
        stage.mounts.push(Mount { source, target, writable: true });
        self.candidate.run(&self.site, stage, View::default())
    }
}
