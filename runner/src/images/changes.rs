//! Work that changed an image: frozen as one layer, and laid over a fresh image for grading.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use examroom_grader::Fault;
use examroom_images::{Change, Error, LayerLimits, OPAQUE, pack_layer, unpack_layer};
use examroom_policies::printable;
use examroom_sandbox::trees::{CopyOptions, Entry, Frozen, Kind, LeftOut, Tree, WhyLeftOut};
use examroom_sandbox::{ImageFiles, Mount, RootChanges, Site};
use rustix::fs::XattrFlags;

use super::Machine;
use super::machine::layers;
use super::suspects::{self, Untrusted};
use crate::Harness;

/// What the harness and the kernel put in a room. No work reaches grading there.
const RESERVED: [&str; 7] = ["tests", "solution", "logs", "run/examroom", "proc", "dev", "sys"];
/// The folders under `/logs` that artifacts can fill for the verifier.
const LOGS: [&str; 2] = ["agent", "artifacts"];
const MAX_LEFT_OUT: usize = 100;
/// The kernel reads no more of a script.
const MAX_SHEBANG: u64 = 256;
const MAX_HIDDEN: usize = 10_000;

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
    /// The work of the earlier steps.
    below: Option<Arc<Laid>>,
    /// What it has of [`LOGS`] is set aside here.
    site: Site,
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

    /// Writes a layer with each of `files` at its path, and returns its hash. They are moved to the empty `folder`.
    pub(crate) fn of_files(
        files: &BTreeMap<PathBuf, PathBuf>,
        folder: &Path,
        out: &mut dyn Write,
    ) -> Result<String, Fault> {
        let mut last: Option<&Path> = None;
        for (path, copy) in files {
            // The outer one has it already, and may have a link on the way to it.
            if last.is_some_and(|outer| path.starts_with(outer)) {
                continue;
            }
            last = Some(path);
            let place = folder.join(path.strip_prefix("/").unwrap_or(path));
            let moved =
                fs::create_dir_all(place.parent().unwrap_or(folder)).and_then(|()| fs::rename(copy, &place));
            moved.map_err(Fault::file("write", &place))?;
            if place.is_dir() {
                // It replaces the image's folder, so that a file that the agent deleted stays deleted.
                rustix::fs::setxattr(&place, OPAQUE.0, OPAQUE.1, XattrFlags::empty())
                    .map_err(|cause| Fault::file("mark", &place)(cause.into()))?;
            }
        }
        Ok(pack_layer(folder, &[], &LayerLimits::default(), out).map_err(Fault::host)?.sha256)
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
        below: Option<Arc<Laid>>,
    ) -> Result<Result<Laid, String>, Fault> {
        let site = harness.scratch()?;
        let folder = site.path().join("changes");
        fs::create_dir(&folder).map_err(Fault::file("create", &folder))?;
        let mut layer = BufReader::new(File::open(&self.0).map_err(Fault::file("read", &self.0))?);
        if let Err(why) = blame(unpack_layer(&mut layer, &folder, &LayerLimits::default()))? {
            return Ok(Err(format!("it is no layer of changes to an image: {why}")));
        }
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|meta| meta.is_dir());
        for name in LOGS.into_iter().filter(|_| is_folder(&folder.join("logs"))) {
            let from = folder.join("logs").join(name);
            if is_folder(&from) {
                fs::rename(&from, site.path().join(name)).map_err(Fault::file("move", &from))?;
            }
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
                Ok(Ok(Laid { folder, machine, entries: entries?, started, below, site }))
            }
        }
    }
}

impl Laid {
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Its folder and those below it, lowest first.
    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        self.below.iter().flat_map(|below| below.folders()).chain([self.folder.clone()]).collect()
    }

    /// The image's files with it on top. It must outlive them.
    pub(crate) fn files(&self, harness: &Harness) -> Result<ImageFiles, Fault> {
        Ok(ImageFiles::open(harness.scratch()?, &[layers(&self.machine.image), self.folders()].concat())?)
    }

    /// Copies the artifacts that it has under `/logs` into a grading room's site.
    pub(crate) fn logs(&self, site: &Site) -> Result<Vec<Mount>, Fault> {
        let mount = |name: &str| {
            let (source, _) = site.copy(&self.site.path().join(name), name, CopyOptions::default())?;
            Ok(Mount { source, target: Path::new("/logs").join(name), writable: true })
        };
        LOGS.into_iter().filter(|name| self.site.path().join(name).exists()).map(mount).collect()
    }

    /// What the image has in its `folder`, if the work replaced that folder and has nothing by the same name.
    pub(super) fn hidden_by(&self, folder: &Path) -> Vec<PathBuf> {
        if rustix::fs::lgetxattr(self.folder.join(folder), OPAQUE.0, &mut [0; 1]).is_err() {
            return Vec::new();
        }
        let mut paths = self.machine.files.list(&Path::new("/").join(folder), MAX_HIDDEN);
        paths.retain(|path| !self.has(path));
        paths
    }

    fn has(&self, path: &Path) -> bool {
        path.strip_prefix("/")
            .is_ok_and(|path| self.entries.binary_search_by(|it| (*it.path).cmp(path)).is_ok())
    }

    /// A room is starting the program at `path`.
    pub(crate) fn note_start(&self, path: &Path) {
        let head = self.machine.files.read(path, MAX_SHEBANG).unwrap_or_default();
        let words = head.strip_prefix(b"#!").into_iter().flat_map(|line| line.split(u8::is_ascii_whitespace));
        let interpreter = words.filter(|word| !word.is_empty()).take(1).map(OsStr::from_bytes).map(Path::new);
        interpreter.chain([path]).for_each(|path| self.note_use(path));
    }

    /// Also notes each of its links on the way.
    fn note_use(&self, path: &Path) {
        self.below.iter().for_each(|below| below.note_use(path));
        let files = &self.machine.files;
        let in_folder =
            path.parent().and_then(|parent| Some(files.real_path(parent)?.join(path.file_name()?)));
        let names = [Some(path.to_owned()), in_folder, files.real_path(path)];
        self.started.lock().unwrap_or_else(PoisonError::into_inner).extend(
            names
                .iter()
                .flatten()
                .flat_map(|name| name.ancestors())
                .filter(|path| self.has(path))
                .map(Path::to_owned),
        );
    }

    /// Its changes that could have decided the verdict. Without `is_watched`, any program may have been started.
    pub(crate) fn untrusted(&self, workdir: &Path, is_watched: bool) -> Option<Untrusted> {
        let started = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        let below = self.below.as_ref().and_then(|below| below.untrusted(workdir, is_watched));
        Untrusted::join(below, suspects::find(self, workdir, is_watched.then_some(&started)))
    }
}

fn blame<T>(result: Result<T, Error>) -> Result<Result<T, String>, Fault> {
    match result {
        Err(error) if error.blames_content() => Ok(Err(error.to_string())),
        other => other.map(Ok).map_err(Fault::host),
    }
}
