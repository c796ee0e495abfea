//! Finding the runs that the operator means.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_policies::printable;

use super::RunFolder;
use super::folder::{AUDIT, CHANGED_PATHS};
use super::seal::SEAL;
use crate::Folders;

/// A trial lies five folders below the `--out` of `eval`, and each import adds two.
const MAX_DEPTH: usize = 24;
const MAX_FOLDERS: usize = 1_000_000;

impl RunFolder {
    /// How the name of an import's folder starts, and that of one that is not whole yet.
    pub const IMPORT_PREFIXES: [&str; 2] = ["imported-", ".importing-"];

    /// Whether it came from an archive, so that nothing in it is the operator's word.
    pub fn is_imported(&self) -> bool {
        let is_import =
            |folder: &Path| starts_with(folder.parent().unwrap_or(folder), Self::IMPORT_PREFIXES[0]);
        self.path().ancestors().any(|folder| folder.ends_with("trajectories") && is_import(folder))
    }

    /// The run in `path`, or else the latest one.
    pub fn find(path: Option<&Path>) -> Result<Self, Fault> {
        let path = locate(path)?;
        let real = path.canonicalize().ok().filter(|real| is_run(real));
        real.map(Self::at).ok_or_else(|| no_run(&path))
    }

    /// The runs in or under each of `paths`, each once, or else the latest one. No link is followed.
    pub fn find_all(paths: &[PathBuf]) -> Result<Vec<Self>, Fault> {
        if paths.is_empty() {
            return Ok(vec![Self::find(None)?]);
        }
        let (mut runs, mut seen) = (Vec::new(), HashSet::new());
        for path in paths {
            let path = locate(Some(path))?;
            let real = path.canonicalize().ok().filter(|real| real.is_dir());
            let found = real.map(|top| search(top, &mut Err)).transpose()?.filter(|found| !found.is_empty());
            runs.extend(
                found.ok_or_else(|| no_run(&path))?.into_iter().filter(|run| seen.insert(run.clone())),
            );
        }
        Ok(runs.into_iter().map(Self::at).collect())
    }

    /// The runs in or under `top`, which may be none, and what kept any folder from being read.
    pub fn find_readable(top: &Path) -> (Vec<Self>, Vec<Fault>) {
        let mut faults = Vec::new();
        let found = search(top.into(), &mut |fault| {
            faults.push(fault);
            Ok(())
        });
        let runs = found.map_err(|fault| faults.push(fault)).unwrap_or_default();
        (runs.into_iter().map(Self::at).collect(), faults)
    }
}

/// A name that is no path may be that of a run in the state folder.
fn locate(path: Option<&Path>) -> Result<PathBuf, Fault> {
    match path {
        Some(path) if path.exists() => Ok(path.to_owned()),
        Some(name) if name != Path::new("latest") => {
            Ok(Some(Folders::find()?.runs().join(name)).filter(|path| path.exists()).unwrap_or(name.into()))
        }
        _ => Folders::find()?.latest(),
    }
}

/// A run is not searched: what an agent left in it could pose as another. `unreadable` decides about a folder that
/// cannot be read, since a run that is passed over would not be verified.
fn search(
    top: PathBuf,
    unreadable: &mut dyn FnMut(Fault) -> Result<(), Fault>,
) -> Result<Vec<PathBuf>, Fault> {
    let (mut runs, mut queue, mut folders) = (Vec::new(), vec![(top, 0)], 0);
    while let Some((folder, depth)) = queue.pop() {
        if is_run(&folder) {
            runs.push(folder);
        } else if depth < MAX_DEPTH {
            let mut inside = folders_in(&folder).or_else(|error| {
                let fault = Fault::input(printable(&format!("cannot read {}: {error}", folder.display())));
                unreadable(fault).map(|()| Vec::new())
            })?;
            folders += inside.len();
            if folders > MAX_FOLDERS {
                return Err(Fault::input(
                    "there are over a million folders to search; name one nearer the runs",
                ));
            }
            inside.sort_by_cached_key(|path| numbered(path));
            queue.extend(inside.into_iter().rev().map(|path| (path, depth + 1)));
        }
    }
    Ok(runs)
}

fn folders_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut inside = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        inside.extend(entry.file_type()?.is_dir().then(|| entry.path()));
    }
    inside.retain(|path| !starts_with(path, RunFolder::IMPORT_PREFIXES[1]));
    Ok(inside)
}

fn starts_with(folder: &Path, prefix: &str) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// Any of these will do, so that a run with the others removed is still found wanting.
fn is_run(folder: &Path) -> bool {
    [AUDIT, SEAL, "agent/patch.diff", CHANGED_PATHS]
        .iter()
        .any(|name| folder.join(name).symlink_metadata().is_ok())
}

/// Sorts `run_2` before `run_10`.
fn numbered(path: &Path) -> (String, Option<u64>) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match name.strip_prefix("run_").and_then(|number| number.parse().ok()) {
        Some(number) => ("run_".into(), Some(number)),
        None => (name.into_owned(), None),
    }
}

fn no_run(path: &Path) -> Fault {
    Fault::input(format_args!(
        "{} is not a run's folder: it has no {AUDIT}. A trial's is OUT/TASK/trajectories/MODEL/AGENT/run_N",
        printable(&path.to_string_lossy())
    ))
}
