//! A run's folder. One with no `result.json` is unfinished, and only its seal is written after that.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_policies::{Policy, printable};
use examroom_proxy::AuditLog;
use examroom_sandbox::trees::{Frozen, Patch, Tree};
use serde::{Deserialize, Serialize};

use super::result::FORMAT_VERSION;
use super::{Outcome, RunResult, SealKey, seal};
use crate::Folders;
use crate::images::Changes;

pub(super) const RESULT: &str = "result.json";
/// The result so far, from the freeze until grading ends.
pub(super) const PENDING: &str = "pending.json";
pub(super) const PATCH: &str = "agent/patch.diff";
/// In place of the patch, when the work was done on an image.
pub(super) const CHANGES: &str = "agent/changes.tar";
/// The artifacts that go to the verifier, as a layer.
pub(super) const ARTIFACTS: &str = "agent/artifacts.tar";
pub(crate) const CHANGED_PATHS: &str = "agent/changes.txt";
pub(super) const AUDIT: &str = "audit.jsonl";
const STEPS: &str = "steps";
const MAX_RESULT_BYTES: u64 = 64 << 20;

/// Frozen work.
pub(crate) enum Handin {
    Patch(Patch),
    Changes { changes: Changes, artifacts: Option<Changes> },
}

/// A run's folder, for reading. It may have come from anywhere.
#[derive(Clone, Debug)]
pub struct RunFolder {
    path: PathBuf,
}

impl RunFolder {
    /// A workspace that was too large or too strange to freeze, and so to hash. It is kept for its owner to pick from.
    pub const RESCUED: &str = "unfrozen-workspace";

    /// The one at `path`, which is not checked.
    pub fn at(path: PathBuf) -> Self {
        Self { path }
    }

    /// Takes the first free name in `parent` that is `prefix` and a number. Making the folder is the claim.
    pub fn claim(parent: &Path, prefix: &str) -> Result<Self, Fault> {
        fs::create_dir_all(parent).map_err(Fault::file("create", parent))?;
        let mut number = 1u64;
        loop {
            let path = parent.join(format!("{prefix}{number}"));
            if make_private(&path).map_err(Fault::file("create", &path))? {
                return Ok(Self { path });
            }
            number += 1;
        }
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a process is still writing it.
    pub fn is_live(&self) -> bool {
        File::open(&self.path)
            .is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether a file in `verifier/` is what a stage printed.
    pub fn is_stage_log(file: &Path) -> bool {
        file.extension().is_some_and(|it| it == "log") || file.ends_with("test-stdout.txt")
    }

    /// The audit log's path.
    pub fn audit(&self) -> PathBuf {
        self.path.join(AUDIT)
    }

    /// The result's path.
    pub fn result_path(&self) -> PathBuf {
        self.path.join(RESULT)
    }

    /// The result of a finished run.
    pub fn result(&self) -> Result<RunResult, Fault> {
        self.read_result(RESULT)?.ok_or_else(|| self.bad("the run did not finish, so it has no result.json"))
    }

    /// The frozen patch's path.
    pub fn patch_path(&self) -> Result<PathBuf, Fault> {
        self.own_file(PATCH).ok_or_else(|| match self.own_file(CHANGES) {
            Some(_) => self.bad(&format!("it changed an image, so its work is {CHANGES} and no patch")),
            None if self.path.join(STEPS).is_dir() => {
                self.bad("each step has its own work; name RUN/steps/NAME")
            }
            None => self.bad("no patch was frozen"),
        })
    }

    /// The path of what to show of the work: the patch, or the list of changes to an image.
    pub fn diff_path(&self) -> Result<PathBuf, Fault> {
        self.own_file(CHANGED_PATHS).map_or_else(|| self.patch_path(), Ok)
    }

    /// The frozen work of either kind, if it is still what `result` names.
    pub(crate) fn handin(&self, result: &RunResult) -> Result<Handin, Fault> {
        self.handin_of(result.patch.as_ref(), result.artifacts_sha256.as_ref())
    }

    /// The same, for a description of the work and the hash of its artifacts.
    pub(crate) fn handin_of(
        &self,
        work: Option<&Frozen>,
        artifacts: Option<&String>,
    ) -> Result<Handin, Fault> {
        if self.own_file(CHANGES).is_none() {
            return self.patch_of(work).map(Handin::Patch);
        }
        let layer = |name: &str, expected: Option<&String>| {
            let hash =
                |path: &PathBuf| File::open(path).and_then(seal::sha256).map_err(Fault::file("read", path));
            match self.own_file(name) {
                Some(path) if Some(&hash(&path)?) == expected => Ok(Changes(path)),
                _ => Err(self.bad(&format!("{name} is not the work that was frozen"))),
            }
        };
        Ok(Handin::Changes {
            changes: layer(CHANGES, work.map(|frozen| &frozen.sha256))?,
            artifacts: artifacts.map(|sha256| layer(ARTIFACTS, Some(sha256))).transpose()?,
        })
    }

    /// The folder of one of its steps.
    pub(crate) fn step(&self, name: &str) -> Self {
        Self::at(self.path.join(STEPS).join(name))
    }

    /// Its path.
    pub(crate) fn handin_path(&self) -> Result<PathBuf, Fault> {
        self.own_file(CHANGES).map_or_else(|| self.patch_path(), Ok)
    }

    /// The frozen patch, if it is still the one that `result` names.
    pub fn patch(&self, result: &RunResult) -> Result<Patch, Fault> {
        self.patch_of(result.patch.as_ref())
    }

    fn patch_of(&self, frozen: Option<&Frozen>) -> Result<Patch, Fault> {
        let patch = Patch::read(&self.patch_path()?)?;
        if frozen.is_none_or(|frozen| frozen.sha256 != patch.sha256()) {
            return Err(self.bad("agent/patch.diff is not the patch that was frozen"));
        }
        Ok(patch)
    }

    /// The result so far of a run that was frozen and not graded.
    pub(crate) fn pending(&self) -> Result<Option<RunResult>, Fault> {
        self.read_result(PENDING)
    }

    fn own_file(&self, name: &str) -> Option<PathBuf> {
        let path = self.path.join(name);
        let is_file = path.symlink_metadata().is_ok_and(|meta| meta.is_file());
        (is_file && !self.path.join("agent").is_symlink()).then_some(path)
    }

    pub(super) fn read_result(&self, name: &str) -> Result<Option<RunResult>, Fault> {
        let Some(bytes) = Tree::open_as_is(&self.path)?.read(name.as_ref(), MAX_RESULT_BYTES)? else {
            return Ok(None);
        };
        let damaged = |error: serde_json::Error| {
            self.bad(&format!("{name} is damaged: {}", printable(&error.to_string())))
        };
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let parsed = serde_json::from_slice::<RunResult>(&bytes);
        let version = match &parsed {
            Ok(result) => result.format_version,
            Err(_) => serde_json::from_slice(&bytes).map_or(0, |it: Versioned| it.format_version),
        };
        if version > FORMAT_VERSION {
            return Err(self.bad(&format!("{name} was written by a later examroom; upgrade to read it")));
        }
        parsed.map(Some).map_err(damaged)
    }

    fn bad(&self, why: &str) -> Fault {
        Fault::input(format_args!("run {}: {why}", printable(&self.path.to_string_lossy())))
    }
}

/// A run's folder while this process writes it. The folder's lock says so to other processes.
pub(crate) struct Recorder {
    pub(crate) folder: RunFolder,
    pub(crate) audit: AuditLog,
    lock: Lock,
}

/// Closing would not release it while a child that another thread is starting has a copy.
struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Recorder {
    /// Takes `path`, which must be new or empty: a record is never overwritten.
    pub(crate) fn create(path: &Path, folders: &Folders) -> Result<Self, Fault> {
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).map_err(Fault::file("create", parent))?;
        }
        let fresh = make_private(path).map_err(Fault::file("create", path))?;
        if !fresh && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            let path = path.display();
            return Err(Fault::input(format_args!(
                "{path} is not an empty folder, and a run never overwrites; choose another --out"
            )));
        }
        if !fresh {
            fs::set_permissions(path, fs::Permissions::from_mode(0o700))
                .map_err(Fault::file("protect", path))?;
        }
        let recorder = Self::start(path)?;
        folders.register(recorder.folder.path())?;
        Ok(recorder)
    }

    /// Takes the first free `run_N` in `parent`.
    pub(crate) fn claim(parent: &Path) -> Result<Self, Fault> {
        Self::start(RunFolder::claim(parent, "run_")?.path())
    }

    /// Goes on with an unfinished run, unless a live process has it or has finished it.
    pub(crate) fn resume(folder: RunFolder) -> Result<Option<Self>, Fault> {
        let lock = File::open(&folder.path).map_err(Fault::file("open", &folder.path))?;
        // Whoever asks if it is live holds a shared lock for a moment.
        let is_taken = lock.try_lock().is_ok() || (!folder.is_live() && lock.lock().is_ok());
        if !is_taken || folder.result_path().exists() {
            return Ok(None);
        }
        let (lock, audit) = (Lock(lock), AuditLog::resume(folder.audit()).map_err(Fault::host)?);
        Ok(Some(Self { audit, folder, lock }))
    }

    /// A folder laid out like its own, for a part of the run. It writes to the same audit log.
    pub(crate) fn part(&self, folder: &RunFolder) -> Result<Self, Fault> {
        fs::create_dir_all(&folder.path).map_err(Fault::file("create", &folder.path))?;
        Self::start_with(&folder.path, |_| Ok(self.audit.clone()))
    }

    pub(crate) fn start(path: &Path) -> Result<Self, Fault> {
        Self::start_with(path, |folder| AuditLog::create(folder.audit()).map_err(Fault::host))
    }

    fn start_with(
        path: &Path,
        audit: impl FnOnce(&RunFolder) -> Result<AuditLog, Fault>,
    ) -> Result<Self, Fault> {
        let folder = RunFolder { path: path.canonicalize().map_err(Fault::file("open", path))? };
        let lock = File::open(path)
            .and_then(|file| file.lock().map(|()| Lock(file)))
            .map_err(Fault::file("lock", path))?;
        let audit = audit(&folder)?;
        for part in ["agent", "verifier", "artifacts"].map(|name| folder.path.join(name)) {
            fs::create_dir(&part).map_err(Fault::file("create", &part))?;
        }
        Ok(Self { folder, audit, lock })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path.join(name)
    }

    /// Writes a small file that can be derived from the result.
    pub(crate) fn write(&self, name: &str, text: &str) -> Result<(), Fault> {
        fs::write(self.path(name), text).map_err(Fault::file("write", &self.path(name)))
    }

    pub(crate) fn write_json(&self, name: &str, value: &impl Serialize) -> Result<(), Fault> {
        self.write(name, &to_json(value)?)
    }

    /// The patch appears whole or not at all.
    pub(crate) fn write_patch<T>(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.write_whole(PATCH, true, fill)
    }

    /// Like [`Recorder::write_patch`], for changes to an image.
    pub(crate) fn write_changes<T>(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.write_whole(CHANGES, true, fill)
    }

    /// Like [`Recorder::write_patch`], for the artifacts that go to the verifier.
    pub(crate) fn write_artifacts<T>(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.write_whole(ARTIFACTS, true, fill)
    }

    /// Keeps the agent's finished work, so that a kill during grading loses none of it.
    pub(crate) fn save_pending(&self, result: &RunResult) -> Result<(), Fault> {
        self.audit.finish().map_err(Fault::host)?;
        self.save(PENDING, true, result)
    }

    /// Completes the record and seals it. One whose audit log lost anything is an error, whatever the verdict.
    pub(crate) fn finish(
        self,
        mut result: RunResult,
        policy: &Policy,
        key: &SealKey,
    ) -> Result<(RunFolder, RunResult), Fault> {
        // A command that changed nothing has no work for a power cut to lose, and the disk is slow to wait for.
        let is_durable =
            result.outcome != Outcome::Completed || result.patch.as_ref().is_none_or(|patch| patch.files > 0);
        let head = if is_durable { self.audit.finish() } else { self.audit.head() };
        let head = head.map_err(Fault::host).inspect_err(|fault| result.set_fault(fault));
        if result.reward.is_none() {
            let _ = fs::remove_file(self.path("verifier/reward.txt"));
        }
        result.finish(head.ok(), policy);
        self.save(RESULT, is_durable, &result)?;
        let _ = fs::remove_file(self.path(PENDING));
        seal::write(&self.folder.path, key, result.claims(), result.audit.clone())?;
        Ok((self.folder, result))
    }

    fn save(&self, name: &str, is_durable: bool, result: &RunResult) -> Result<(), Fault> {
        let text = to_json(result)?;
        self.write_whole(name, is_durable, |file| {
            file.write_all(text.as_bytes()).map_err(Fault::file("write", &self.path(name)))
        })?;
        let synced = if is_durable { self.lock.0.sync_all() } else { Ok(()) };
        synced.map_err(Fault::file("write", &self.folder.path))
    }

    fn write_whole<T>(
        &self,
        name: &str,
        is_durable: bool,
        fill: impl FnOnce(&mut dyn Write) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (path, draft) = (self.path(name), self.path(".draft"));
        let written = File::create(&draft).map_err(Fault::file("write", &path)).and_then(|file| {
            let mut writer = BufWriter::new(&file);
            let value = fill(&mut writer)?;
            let sync = |()| {
                if !is_durable || file.metadata()?.len() == 0 {
                    return Ok(());
                }
                if name == PATCH {
                    self.audit.sync_soon();
                }
                file.sync_data()
            };
            let placed = writer.flush().and_then(sync).and_then(|()| fs::rename(&draft, &path));
            placed.map(|()| value).map_err(Fault::file("write", &path))
        });
        written.inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

/// Returns whether the folder is new.
fn make_private(path: &Path) -> io::Result<bool> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        other => other.map(|()| true),
    }
}

pub(super) fn to_json(value: &impl Serialize) -> Result<String, Fault> {
    serde_json::to_string_pretty(value).map(|text| text + "\n").map_err(Fault::host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_its_handle_does_not_keep_a_run_live() {
        let scratch = tempfile::tempdir().unwrap();
        let recorder = Recorder::start(scratch.path()).unwrap();
        let (folder, _inherited) = (recorder.folder.clone(), recorder.lock.0.try_clone().unwrap());
        assert!(folder.is_live() && Recorder::resume(folder.clone()).unwrap().is_none());
        drop(recorder);
        assert!(Recorder::resume(folder).unwrap().is_some());
    }
}
