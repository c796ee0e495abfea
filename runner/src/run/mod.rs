//! `examroom run`: one command in a room, on the operator's tree or a private version of it.

mod in_place;
mod private;
mod program;

use std::path::{Path, PathBuf};
use std::{fs, thread};

use examroom_grader::{Fault, FaultKind, Layout};
use examroom_policies::printable;
use examroom_sandbox::trees::Tracked;
use examroom_sandbox::workspace::View;
use examroom_sandbox::{Command, Ending, Output, SYSTEM_FOLDERS, Site, Workspace, interrupt};

pub use self::program::Program;
use crate::images::Source as ImageSource;
use crate::record::Recorder;
use crate::rooms::{ProxiedRooms, Role, Work};
use crate::{Harness, Integrity, Outcome, Rootfs, RunFolder, RunResult};

/// What a run works on. A path alone stands for a private version of that folder, which is not kept.
#[derive(Clone, Debug)]
pub struct Start {
    /// Where its files come from.
    pub source: Source,
    /// Whether it writes to the operator's tree itself.
    pub in_place: bool,
    /// Whether its workspace and home are kept for a later run to go on in.
    pub keep: bool,
}

/// Where a run's files come from.
#[derive(Clone, Debug)]
pub enum Source {
    /// A folder of the operator's.
    Tree(PathBuf),
    /// An earlier run's workspace and home.
    Run(RunFolder),
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Start {
    fn from(tree: &P) -> Self {
        Self { source: Source::Tree(tree.as_ref().into()), in_place: false, keep: false }
    }
}

/// Runs `program` and freezes its work. The record goes to `out`, or else to the state folder.
///
/// A fault after the record was begun is in the result, as its outcome.
pub fn run<'a>(
    harness: &Harness,
    start: impl Into<Start>,
    out: Option<&Path>,
    program: impl Into<Program<'a>>,
    echo: &mut dyn Output,
) -> Result<(RunFolder, RunResult), Fault> {
    let Start { source, in_place, keep } = start.into();
    if in_place {
        in_place::check_ceiling(harness)?;
    }
    let (earlier, tree) = match source {
        Source::Tree(tree) => (None, tree),
        Source::Run(folder) => {
            Earlier::read(harness, folder, in_place).map(|(run, tree)| (Some(run), tree))?
        }
    };
    let tree = check_workspace(harness, &tree)?;
    let setting = match &harness.options.rootfs {
        Rootfs::Usual | Rootfs::Host => harness.setting(None)?,
        Rootfs::Described => return Err(Fault::input("name the image with --image")),
        Rootfs::Image(name) => {
            let machine = ImageSource::Named(name.clone()).open(harness)?;
            harness.setting_for(None, true)?.on(machine.tenancy(None)?).into()
        }
    };
    let program = program.into();
    let (layout, _seat) = program.prepare(harness, &setting)?;
    interrupt::watch().map_err(Fault::host)?;
    let out = out.map_or_else(|| harness.folders.new_run(), Path::to_owned);
    if out.canonicalize().is_ok_and(|out| out == tree) {
        return Err(Fault::input("--out is the workspace itself; choose another folder"));
    }
    let recorder = Recorder::create(&out, &harness.folders)?;
    harness.folders.set_latest(recorder.folder.path())?;

    let mut result = RunResult::begin(recorder.folder.path(), "run", &tree, "", program.config());
    result.workspace = Some(tree.clone());
    result.continues = earlier.as_ref().map(|earlier| earlier.folder.path().to_owned());
    let mut rooms = ProxiedRooms {
        harness,
        role: Role::Agent,
        store: harness.store.clone(),
        audit: recorder.audit.clone(),
        // A grant may show what is hidden in the tree, under another name.
        masks: setting.policy.filesystem.hide.iter().map(|path| tree.join(path)).collect(),
        setting,
        forbidden: Vec::new(),
        scanner: None,
    };
    let guarded = rooms.guard_tree(&tree);
    result.answer_parts = rooms.answer_parts();
    let mut sitting = Sitting {
        rooms: &rooms,
        tree: &tree,
        layout,
        recorder: &recorder,
        result: &mut result,
        keep,
        is_worth_keeping: false,
    };
    match guarded.and_then(|()| sitting.sit(earlier.as_ref(), in_place, program, echo)) {
        Ok(()) => result.outcome = Outcome::Completed,
        Err(fault) => result.set_fault(&fault),
    }
    if let Some(earlier) = earlier.filter(|_| result.ending.is_none()) {
        // The work is still that run's.
        harness.folders.set_latest(earlier.folder.path())?;
    }
    result.integrity = Integrity::assess(&recorder.folder, &result, &rooms.setting.policy, None);
    recorder.finish(result, &rooms.setting.policy, &harness.key)
}

/// The run to go on from.
struct Earlier {
    folder: RunFolder,
    result: RunResult,
}

impl Earlier {
    /// Returns it with its tree.
    fn read(harness: &Harness, folder: RunFolder, in_place: bool) -> Result<(Self, PathBuf), Fault> {
        let result = folder.result()?;
        let bad = |why: &str| {
            Fault::input(format_args!(
                "cannot continue {}: {why}",
                printable(&folder.path().to_string_lossy())
            ))
        };
        // A run from elsewhere could name any folder.
        let tree = result.workspace.clone().filter(|_| harness.folders.is_own_run(folder.path()));
        let tree = tree.ok_or_else(|| bad("it is not a run of yours that `examroom run` made"))?;
        match (result.in_place.is_some(), in_place) {
            (true, false) => Err(bad("it worked in place; pass --in-place again")),
            (false, true) => {
                Err(bad("it worked on a private copy; apply its patch, then start a new run in place"))
            }
            (false, false) if result.patch.is_none() => Err(bad("it froze no patch; name an earlier run")),
            _ => Ok((Self { folder, result }, tree)),
        }
    }
}

/// One run, from its site to its result.
struct Sitting<'a> {
    rooms: &'a ProxiedRooms<'a>,
    tree: &'a Path,
    /// What the program needs in its room.
    layout: Layout,
    recorder: &'a Recorder,
    result: &'a mut RunResult,
    keep: bool,
    is_worth_keeping: bool,
}

impl Sitting<'_> {
    fn sit(
        &mut self,
        earlier: Option<&Earlier>,
        in_place: bool,
        program: Program,
        echo: &mut dyn Output,
    ) -> Result<(), Fault> {
        let harness = self.rooms.harness;
        let shelf = harness.folders.shelf();
        let earlier_key = earlier.map(|earlier| earlier.result.id.to_string());
        let taken = earlier_key.as_ref().map(|key| shelf.take(key)).transpose()?.flatten();
        if in_place && earlier.is_some() && taken.is_none() {
            (harness.note)("that run's home is no longer kept; starting with an empty one");
        }
        let earlier_key = earlier_key.filter(|_| taken.is_some());
        let site = taken.map_or_else(|| harness.scratch(), Ok)?;
        let worked = thread::scope(|scope| {
            if self.keep {
                let _ = thread::Builder::new().spawn_scoped(scope, || shelf.make_space());
            }
            let command = program.command(harness, &self.rooms.setting, &site, self.tree)?;
            match in_place {
                true => self.work_in_place(&site, command, echo),
                false => self.work_privately(&site, earlier, command, echo),
            }
        });
        // A command that never ran to an end leaves the site as the earlier run's.
        let key = match self.is_worth_keeping {
            true => Some(self.result.id.to_string()),
            false => earlier_key.filter(|_| self.result.ending.is_none()),
        };
        if let Some(Err(error)) = key.map(|key| shelf.put(site, &key)) {
            (harness.note)(&format!("{error}; --continue will have only this run's patch"));
        }
        worked?;
        match self.result.ending {
            Some(Ending::Interrupted) if in_place => Err(Fault::new(FaultKind::Interrupted, "interrupted")),
            Some(Ending::Interrupted) => {
                Err(Fault::new(FaultKind::Interrupted, "interrupted; the work so far is frozen"))
            }
            _ => Ok(()),
        }
    }

    /// Moves work out of the site, which is about to be removed. Returns a line that says where `what` went.
    fn rescue(&self, what: &str, folder: &Path, name: &str) -> String {
        // The record may be on another file system than the site.
        let spare = self.rooms.harness.folders.rescued().join(format!("{}-{name}", self.result.id));
        let can_move_to = |kept: &PathBuf| {
            kept.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(folder, kept)).is_ok()
        };
        match [self.recorder.path(name), spare].into_iter().find(can_move_to) {
            Some(kept) => format!(
                "\n{what} are kept in {}. Do not run git there: its settings are the agent's.",
                kept.display()
            ),
            None => format!("\n{what} could not be kept."),
        }
    }

    fn work<'w>(
        &self,
        site: &'w Site,
        workspace: Option<&'w Workspace>,
        view: View,
        command: &Command,
    ) -> Work<'w> {
        let layout = Layout { workdir: self.tree.to_owned(), view, ..self.layout.clone() };
        Work {
            site,
            workspace,
            layout,
            env: [].into(),
            input: command.input,
            instruction: "",
            tracked: Tracked::Index,
            ignore: Vec::new(),
            is_graded: false,
        }
    }
}

fn check_workspace(harness: &Harness, given: &Path) -> Result<PathBuf, Fault> {
    let bad = |why: &str| {
        Fault::input(format_args!(
            "the workspace {} {why}; name a project's folder with --workspace",
            given.display()
        ))
    };
    let tree =
        given.canonicalize().ok().filter(|tree| tree.is_dir()).ok_or_else(|| bad("is not a folder"))?;
    if SYSTEM_FOLDERS.iter().any(|folder| Path::new(folder).starts_with(&tree)) {
        return Err(bad("would replace the system's folders"));
    }
    if tree.to_str().is_none() {
        return Err(bad("has a path that is not UTF-8"));
    }
    let hidden = harness
        .policy
        .filesystem
        .hide
        .iter()
        .filter(|path| path.is_absolute())
        .filter_map(|path| path.canonicalize().ok());
    if harness.secret().into_iter().chain(hidden).any(|secret| tree.starts_with(secret)) {
        return Err(bad("lies in a folder that is hidden from rooms"));
    }
    Ok(tree)
}
