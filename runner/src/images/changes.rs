//! Work that changed an image: frozen as one layer, and laid over a fresh image for grading.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use examroom_grader::Fault;
use examroom_images::{Change, Error, LayerLimits, pack_layer, unpack_layer};
use examroom_policies::printable;
use examroom_sandbox::trees::{Entry, Frozen, Kind, LeftOut, Tree, WhyLeftOut};
use examroom_sandbox::{RootChanges, Site};

use super::Machine;
use super::suspects::{self, Untrusted};
use crate::Harness;

/// What the harness and the kernel put in a room. No work reaches grading there.
const RESERVED: [&str; 7] = ["tests", "solution", "logs", "run/examroom", "proc", "dev", "sys"];
const MAX_LEFT_OUT: usize = 100;

/// An OCI layer, as a file.
#[derive(Clone, Debug)]
pub(crate) struct Changes(pub(crate) PathBuf);

/// That layer, unpacked for grading rooms.
#[derive(Debug)]
pub(crate) struct Laid {
    pub(super) folder: PathBuf,
    pub(super) machine: Arc<Machine>,
    pub(super) entries: Vec<Entry>,
    /// Those of its paths that a room has started.
    started: Mutex<BTreeSet<PathBuf>>,
    _site: Site,
}

impl Changes {
    /// Writes the layer, and returns its description and a line for each change. The inner error is the work's fault.
    pub(crate) fn freeze(
        changes: &RootChanges,
        machine: &Machine,
        out: &mut dyn Write,
    ) -> Result<Result<(Frozen, String), String>, Fault> {
        if let Some(why) = changes.loss() {
            return Ok(Err(format!("the image's changes cannot be frozen: {why}")));
        }
        let mut skip = changes.untouched().map_err(Fault::file("read", changes.upper()))?;
        skip.extend(RESERVED.map(PathBuf::from));
        let packed = match blame(pack_layer(changes.upper(), &skip, &LayerLimits::default(), out))? {
            Ok(packed) => packed,
            Err(why) => return Ok(Err(format!("the image's changes cannot be frozen: {why}"))),
        };
        let shown = |path: &Path| printable(&Path::new("/").join(path).to_string_lossy()).into_owned();
        let left_out = packed.left_out.iter().take(MAX_LEFT_OUT);
        let mut frozen = Frozen {
            sha256: packed.sha256,
            bytes: packed.bytes,
            left_out: left_out
                .map(|path| LeftOut { path: shown(path), why: WhyLeftOut::SpecialFile })
                .collect(),
            left_out_total: packed.left_out.len() as u64,
            ..Frozen::default()
        };
        let mut listing = String::new();
        for (path, change) in &packed.changes {
            let (letter, count) = match (change, machine.files.mode(path)) {
                (Change::Deleted, _) => ('D', &mut frozen.deleted),
                (_, None) => ('A', &mut frozen.added),
                (Change::Folder, Some(_)) => continue,
                (Change::OpaqueFolder | Change::Written, Some(_)) => ('M', &mut frozen.modified),
            };
            *count += 1;
            listing += &format!("{letter} {}\n", shown(path));
        }
        frozen.files = frozen.added + frozen.modified + frozen.deleted;
        Ok(Ok((frozen, listing)))
    }

    /// Copies a layer that was frozen elsewhere. Its changes are not counted.
    pub(crate) fn copy(&self, out: &mut dyn Write) -> Result<Frozen, Fault> {
        let copy = |out| {
            let bytes = io::copy(&mut File::open(&self.0)?, out)?;
            Ok(Frozen { sha256: crate::record::sha256(File::open(&self.0)?)?, bytes, ..Frozen::default() })
        };
        copy(out).map_err(Fault::file("copy", &self.0))
    }

    /// The inner error says why it is no layer.
    pub(crate) fn lay(
        &self,
        harness: &Harness,
        machine: &Arc<Machine>,
    ) -> Result<Result<Laid, String>, Fault> {
        let site = harness.scratch()?;
        let folder = site.path().join("changes");
        fs::create_dir(&folder).map_err(Fault::file("create", &folder))?;
        let mut layer = BufReader::new(File::open(&self.0).map_err(Fault::file("read", &self.0))?);
        if let Err(why) = blame(unpack_layer(&mut layer, &folder, &LayerLimits::default()))? {
            return Ok(Err(format!("it is no layer of changes to an image: {why}")));
        }
        let tree = Tree::open(&folder)?;
        let cleared = RESERVED.iter().try_for_each(|path| tree.remove(path.as_ref())).and_then(|()| {
            let mut entries = tree.list(&|_| true, usize::MAX)?;
            // Python makes these again, and one that is planted would pass for a trusted module.
            let is_compiled = |entry: &mut Entry| {
                entry.kind == Kind::File && entry.path.parent().is_some_and(|it| it.ends_with("__pycache__"))
            };
            entries.extract_if(.., is_compiled).try_for_each(|entry| tree.remove(&entry.path))?;
            Ok(entries)
        });
        match cleared {
            Err(error) if error.blames_content() => Ok(Err(error.to_string())),
            entries => {
                let (machine, started) = (Arc::clone(machine), Mutex::default());
                Ok(Ok(Laid { folder, machine, entries: entries?, started, _site: site }))
            }
        }
    }
}

impl Laid {
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// A room is starting the program at `path`.
    pub(crate) fn note_start(&self, path: &Path) {
        let files = &self.machine.files;
        let in_folder =
            path.parent().and_then(|parent| Some(files.real_path(parent)?.join(path.file_name()?)));
        let names = [Some(path.to_owned()), in_folder, files.real_path(path)];
        let is_own = |path: &PathBuf| {
            path.strip_prefix("/")
                .is_ok_and(|path| self.entries.binary_search_by(|it| (*it.path).cmp(path)).is_ok())
        };
        self.started
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(names.into_iter().flatten().filter(is_own));
    }

    /// Its changes that could have decided the verdict. Without `is_watched`, any program may have been started.
    pub(crate) fn untrusted(&self, workdir: &Path, is_watched: bool) -> Option<Untrusted> {
        let started = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        suspects::find(self, workdir, is_watched.then_some(&started))
    }
}

fn blame<T>(result: Result<T, Error>) -> Result<Result<T, String>, Fault> {
    match result {
        Err(error) if error.blames_content() => Ok(Err(error.to_string())),
        other => other.map(Ok).map_err(Fault::host),
    }
}
