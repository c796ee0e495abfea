//! Keeps the answer from the agent: makes its fingerprint, and scans all that the agent is about to be given.

mod integrity;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use examroom_grader::{Fault, FaultKind, Layout, Task};
use examroom_leaks::{Answer, Error, Finding, Folder, Role, Scanner, Survey, Unread};
use examroom_policies::printable;
use examroom_proxy::{Decision, Kind, Record};
use examroom_sandbox::{Mount, interrupt};

pub use self::integrity::{Integrity, IntegrityFinding};
use crate::rooms::ProxiedRooms;

const ANSWER_EXPOSED: &str = "answer_exposed";
const UNREAD: &str = "unread";
/// Files of one folder that are logged as unread.
const MAX_UNREAD: usize = 16;
/// A download is held until all of it is scanned, and these clients would wait only 15 to 60 s for a byte.
const PATIENCE: [(&str, &str); 4] = [
    ("CARGO_HTTP_TIMEOUT", "600"),
    ("MAMBA_NO_LOW_SPEED_LIMIT", "1"),
    ("PIP_DEFAULT_TIMEOUT", "600"),
    ("UV_HTTP_TIMEOUT", "600"),
];

/// Something that the agent will have.
pub(crate) enum Given<'a> {
    /// A prompt, a variable or a file that is made for the room.
    Text { name: &'a str, bytes: &'a [u8] },
    /// A file, an archive or a folder, all of which the room sees.
    Path(&'a Path),
    /// The same, less the paths that a room's grants hide.
    Grant(&'a Path),
    /// An image's layer, which never changes.
    Layer(&'a Path),
    /// The tree that its workspace is made from.
    Workspace { tree: &'a Path, with_git: bool },
}

impl ProxiedRooms<'_> {
    /// A scanner for what the policy's answers, and a task's solution and tests, add to `bases`. None if they
    /// add nothing that could be recognised.
    pub(crate) fn derive_scanner(
        &self,
        task: Option<&Task>,
        bases: &[PathBuf],
    ) -> Result<Option<Arc<Scanner>>, Fault> {
        let leak = &self.setting.policy.leak;
        if task.is_none() && leak.answers.is_empty() {
            return Ok(None);
        }
        let mut answer = Answer::ignoring(&leak.ignore);
        for path in &leak.answers {
            let real = path.canonicalize().map_err(|cause| {
                Fault::input(format_args!(
                    "`leak.answers` names {}: {cause}; correct or remove it",
                    path.display()
                ))
            })?;
            answer.add(&folder(&real, &[], false), Role::Solution).map_err(fault)?;
        }
        let tests = task.iter().flat_map(|task| task.test_folders()).map(|path| (path, Role::Tests));
        for (path, role) in task.map(|task| (task.solution_folder(), Role::Solution)).into_iter().chain(tests)
        {
            answer.add(&folder(&path, &[], false), role).map_err(fault)?;
        }
        let hidden = Vec::from_iter(bases.iter().flat_map(|base| self.hidden_under(base)));
        let bases = Vec::from_iter(bases.iter().map(|base| folder(base, &hidden, false)));
        match answer.fingerprint(&bases).map_err(fault)? {
            fingerprint if !fingerprint.is_empty() => {
                Ok(Some(Arc::new(Scanner::new(fingerprint, &self.harness.folders.scans()).map_err(fault)?)))
            }
            _ if leak.answers.is_empty() => Ok(None),
            _ => Err(Fault::input(
                "nothing in `leak.answers` could be recognised: it must add about 80 letters and digits that \
                 are neither boilerplate nor in the workspace already. Name the solution's patch or files",
            )),
        }
    }

    /// A file of `trees` that belongs to a whole copy of the task's solution.
    pub(crate) fn find_solution(&self, task: &Task, trees: &[PathBuf]) -> Result<Option<PathBuf>, Fault> {
        let mut answer = Answer::ignoring(&self.setting.policy.leak.ignore);
        answer.add(&folder(&task.solution_folder(), &[], false), Role::Solution).map_err(fault)?;
        let copy_in = |tree: &PathBuf| answer.copy_in(&folder(tree, &self.hidden_under(tree), false));
        trees.iter().find_map(|tree| copy_in(tree).transpose()).transpose().map_err(fault)
    }

    pub(crate) fn stop_at_solution(&self, copy: &Path) -> Result<(), Fault> {
        self.stop(&copy.to_string_lossy(), &"each file of `solution/` has a copy there", "Take them out")
    }

    /// Keeps the policy's answers out of a run on `tree`.
    pub(crate) fn guard_tree(&mut self, tree: &Path) -> Result<(), Fault> {
        self.scanner = self.derive_scanner(None, &[tree.into()])?;
        self.screen([Given::Workspace { tree, with_git: true }])
    }

    /// The variables of its rooms: the setting's, over those that a scan calls for.
    pub(crate) fn variables(&self) -> BTreeMap<String, String> {
        let patience = self.scanner.iter().flat_map(|_| PATIENCE);
        patience.map(|(name, value)| (name.into(), value.into())).chain(self.setting.env.clone()).collect()
    }

    pub(crate) fn answer_parts(&self) -> Option<usize> {
        Some(self.scanner.as_ref()?.fingerprint().parts().count())
    }

    /// Fails if the answer is in a room's image, files, mounts, grants, toolchains or variables.
    pub(crate) fn screen_room(&self, layout: &Layout, env: &BTreeMap<String, String>) -> Result<(), Fault> {
        // Only the oracle's room has it.
        let is_solution = |mount: &&Mount| mount.target == Path::new("/solution");
        let mounts =
            layout.mounts.iter().filter(|mount| !is_solution(mount)).map(|mount| mount.source.as_path());
        let borrowed = layout.view.borrowed().filter(|path| !path.starts_with(&layout.workdir));
        let own = env.iter().filter(|_| !layout.mounts.iter().any(|mount| is_solution(&mount)));
        let variables = own.chain(&self.setting.env).map(|(name, value)| (name.as_str(), value.as_bytes()));
        let files = layout.files.iter().map(|(path, bytes)| (path.to_str().unwrap_or_default(), &bytes[..]));
        let grants = [&layout.grants, &self.setting.policy.filesystem.write, &self.setting.grants];
        self.screen(files.chain(variables).map(|(name, bytes)| Given::Text { name, bytes }))?;
        self.screen(mounts.chain(borrowed).map(Given::Path))?;
        let layers = self.setting.image.iter().flat_map(|image| &image.machine.image.layers);
        self.screen(layers.map(|layer| Given::Layer(&layer.folder)))?;
        self.screen(grants.into_iter().flatten().map(|path| Given::Grant(path)))
    }

    /// Fails, naming the file, if the answer is in `given`.
    pub(crate) fn screen<'g>(&self, given: impl IntoIterator<Item = Given<'g>>) -> Result<(), Fault> {
        let Some(scanner) = &self.scanner else { return Ok(()) };
        given.into_iter().try_for_each(|given| match given {
            Given::Text { name, bytes } => match scanner.bytes(bytes).map_err(Fault::host)? {
                Finding::Clean => Ok(()),
                Finding::Unread(why) => self.note_unread(name, why),
                Finding::Hit(hit) => self.stop(name, &hit, "Take it out"),
            },
            Given::Path(path) => self.screen_folder(scanner, path, &[], true),
            Given::Grant(path) => self.screen_folder(scanner, path, &self.masked(), true),
            Given::Layer(path) => {
                let real = path.canonicalize().map_err(Fault::file("scan", path))?;
                self.heed(&scanner.layer(&folder(&real, &[], true)).map_err(fault)?)
            }
            Given::Workspace { tree, with_git } => {
                self.screen_folder(scanner, tree, &self.hidden_under(tree), with_git)
            }
        })
    }

    fn screen_folder(
        &self,
        scanner: &Scanner,
        path: &Path,
        hidden: &[PathBuf],
        with_git: bool,
    ) -> Result<(), Fault> {
        let real = path.canonicalize().map_err(Fault::file("scan", path))?;
        self.heed(&scanner.folder(&folder(&real, hidden, with_git)).map_err(fault)?)
    }

    fn heed(&self, survey: &Survey) -> Result<(), Fault> {
        for (path, why) in survey.unread.iter().take(MAX_UNREAD) {
            self.note_unread(&path.to_string_lossy(), *why)?;
        }
        survey.hit.as_ref().map_or(Ok(()), |(path, hit)| {
            self.stop(
                &path.to_string_lossy(),
                hit,
                "Remove it, or list it under `filesystem.hide` in a policy",
            )
        })
    }

    fn hidden_under(&self, tree: &Path) -> Vec<PathBuf> {
        self.hidden_in(tree).iter().map(|path| tree.join(path)).collect()
    }

    /// The host's paths that no grant shows.
    fn masked(&self) -> Vec<PathBuf> {
        let named = self.setting.policy.filesystem.hide.iter().filter(|path| path.is_absolute());
        let all = self
            .harness
            .secret()
            .into_iter()
            .chain(named.chain(&self.masks).chain(&self.setting.policy.leak.answers).cloned());
        all.filter_map(|path| path.canonicalize().ok()).collect()
    }

    fn note_unread(&self, name: &str, why: Unread) -> Result<(), Fault> {
        self.log(Decision::Allow, UNREAD, name, why.to_string())
    }

    fn stop(&self, name: &str, hit: &dyn Display, advice: &str) -> Result<(), Fault> {
        self.log(Decision::Deny, ANSWER_EXPOSED, name, hit.to_string())?;
        let message = format!(
            "the agent would be given the answer in {name}: {hit}. {advice}; if that part of the answer is no \
             secret, list its file under `leak.ignore`"
        );
        Err(Fault::new(FaultKind::AnswerExposed, printable(&message)))
    }

    fn log(&self, decision: Decision, reason: &str, name: &str, detail: String) -> Result<(), Fault> {
        let record =
            Record { path: Some(name.into()), ..Record::new(self.role.name(), Kind::Leak, decision, reason) };
        self.audit.append(record.with_detail(detail)).map_err(Fault::host)
    }
}

fn folder<'a>(path: &'a Path, hidden: &'a [PathBuf], with_git: bool) -> Folder<'a> {
    Folder { path, hidden, with_git, interrupt: interrupt::flag() }
}

fn fault(error: Error) -> Fault {
    match error {
        Error::Interrupted => Fault::new(FaultKind::Interrupted, error),
        Error::File { .. } => Fault::host(printable(&error.to_string())),
    }
}
