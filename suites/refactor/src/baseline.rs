//! What a stage measures before any agent starts, kept for all later trials in the same rooms.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::Path;

use examroom_suite::trees::{Tree, remove_tree};
use examroom_suite::{Candidate, Fault, FaultKind, StageRun, folder_digest, given, printable};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::scene::Scene;

/// Raised when what is kept changes its meaning.
const VERSION: u32 = 1;
const MEASURED: &str = "measured.json";
const SIDES: [&str; 2] = ["baseline", "reference"];

/// The result of `measure`, which gets the untouched base. It runs only if nothing is known for this workspace,
/// reference and `config`. A fault is not kept.
pub(crate) fn recall<T: Serialize + DeserializeOwned>(
    scene: Scene,
    config: impl Serialize,
    measure: impl FnOnce(&Candidate) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let (candidate, task) = (scene.candidate(), scene.sitting.task);
    let workspace = task.shared_workspace.as_ref().map_or(&task.digest, |shared| &shared.digest);
    let solution = folder_digest(&Tree::open_as_is(&task.dir)?, &|path| path.starts_with("solution"))?;
    let key = given::json(&(VERSION, workspace, solution, scene.stage, config))?;
    let (memory, name) = (candidate.rooms().memory(), hex::encode(&Sha256::digest(key)[..16]));
    let (folder, logs) = (memory.join(&name), SIDES.map(|side| scene.log_of(side)));

    let lock = fs::create_dir_all(&memory).and_then(|()| File::create(folder.with_extension("lock")));
    let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(Fault::file("lock", &memory))?;
    let known = fs::read(folder.join(MEASURED)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    if let Some(known) = known.filter(|_| !scene.sitting.is_fresh) {
        return copy_logs(&logs, &folder, candidate.logs()).map(|()| known);
    }
    remove_tree(&folder)?;
    let measured = measure(&candidate.with_patch(None))?;
    fs::create_dir(&folder).map_err(Fault::file("create", &folder))?;
    copy_logs(&logs, candidate.logs(), &folder)?;
    // A file that is cut short does not parse, and is measured again.
    given::write_json(&folder.join(MEASURED), &measured).map(|()| measured)
}

/// Why a side is not as it must be: the registry, if that failed it, or else the task.
pub(crate) fn broken(side: &Candidate, why: impl Display, run: &StageRun) -> Fault {
    match side.outage() {
        Some(outage) => Fault::new(FaultKind::RegistryUnavailable, printable(&outage)),
        None => {
            let message = format!("baseline_infrastructure_error: {why}. See {}", run.log.display());
            Fault::new(FaultKind::BrokenTask, printable(&message))
        }
    }
}

fn copy_logs(names: &[String], from: &Path, to: &Path) -> Result<(), Fault> {
    names.iter().filter(|name| from.join(name).exists()).try_for_each(|name| {
        fs::copy(from.join(name), to.join(name)).map(drop).map_err(Fault::file("write", &to.join(name)))
    })
}
