//! `examroom run`: one command in a room, on a copy of the operator's tree.

use std::fs;
use std::path::{Path, PathBuf};

use examroom_grader::{Fault, FaultKind, Layout};
use examroom_sandbox::trees::Tracked;
use examroom_sandbox::{Command, Ending, Output, SYSTEM_FOLDERS, Workspace, interrupt};

use crate::record::{AgentConfig, Recorder};
use crate::rooms::{ProxiedRooms, Role, Work};
use crate::{Harness, Outcome, RunFolder, RunResult};

/// Runs `command` and freezes its work. The record goes to `out`, or else to the state folder.
///
/// A fault after the record was begun is in the result, as its outcome.
pub fn run(
    harness: &Harness,
    tree: &Path,
    out: Option<&Path>,
    command: Command,
    echo: &mut dyn Output,
) -> Result<(RunFolder, RunResult), Fault> {
    let tree = check_workspace(harness, tree)?;
    let setting = harness.setting(None)?;
    interrupt::watch().map_err(Fault::host)?;
    let out = out.map_or_else(|| harness.folders.new_run(), Path::to_owned);
    if out.canonicalize().is_ok_and(|out| out == tree) {
        return Err(Fault::input("--out is the workspace itself; choose another folder"));
    }
    let recorder = Recorder::create(&out, &harness.folders)?;
    harness.folders.set_latest(recorder.folder.path())?;

    let words: Vec<_> = command.argv.iter().map(|word| word.to_string_lossy()).collect();
    let agent = AgentConfig { name: "command".into(), kwargs: [("command".into(), words.join(" "))].into() };
    let mut result = RunResult::begin(recorder.folder.path(), "run", &tree, "", agent);
    result.workspace = Some(tree.clone());
    let rooms = ProxiedRooms {
        harness,
        setting,
        role: Role::Agent,
        audit: recorder.audit.clone(),
        masks: Vec::new(),
        forbidden: Vec::new(),
    };
    match work(&rooms, &tree, command, &recorder, &mut result, echo) {
        Ok(()) => result.outcome = Outcome::Completed,
        Err(fault) => result.set_fault(&fault),
    }
    recorder.finish(result, &rooms.setting.policy, &harness.key)
}

fn work(
    rooms: &ProxiedRooms,
    tree: &Path,
    command: Command,
    recorder: &Recorder,
    result: &mut RunResult,
    echo: &mut dyn Output,
) -> Result<(), Fault> {
    let site = rooms.harness.scratch()?;
    let workspace = Workspace::copy(&site, tree, rooms.hidden_in(tree))?;
    let layout = Layout { workdir: tree.to_owned(), ..Layout::default() };
    let work = Work {
        site: &site,
        workspace: &workspace,
        layout,
        command,
        instruction: "",
        tracked: Tracked::Index,
        ignore: Vec::new(),
    };
    if let Err(why) = work.perform(rooms, recorder, result, echo)? {
        let kept = recorder.path("unfrozen-workspace");
        let rescue = match fs::rename(workspace.mount(tree).source, &kept) {
            Ok(()) => format!(
                "\nThe files are kept in {}. Do not run git there: its settings are the agent's.",
                kept.display()
            ),
            Err(_) => String::new(),
        };
        return Err(Fault::input(format_args!(
            "{why}\nList such files in .gitignore before the run.{rescue}"
        )));
    }
    match result.ending {
        Some(Ending::Interrupted) => {
            Err(Fault::new(FaultKind::Interrupted, "interrupted; the work so far is frozen"))
        }
        _ => Ok(()),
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
