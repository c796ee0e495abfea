//! Fetches what a dead container did to its image, in the form that a native room leaves.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bollard::models::ChangeType;
use examroom_trees::{Owner, Tree, Visited};
use rustix::fs::FileType;
use tar::{Archive, Builder, EntryType, Header};

use super::LayerFault::{self, Content, Host};
use super::engine::{explain, status_of};
use super::fleet::{Fleet, ROOM};
use super::mounts::Mounts;
use crate::native::ENTRANCE;
use crate::native::plan::Plan;
use crate::{Error, RootChanges, Site};

const WHITEOUT: &str = ".wh.";
/// Podman makes this link as a container starts.
const MOUNT_TABLE: &str = "etc/mtab";
/// Those of the largest image, and as many again.
const MAX_ENTRIES: u64 = 8_000_000;
/// Files are stamped by a clock that moves in ticks.
const CLOCK_LAG: Duration = Duration::from_millis(20);
/// What engines put in every container.
const ENGINE_PATHS: [&str; 7] =
    ["/dev", "/proc", "/sys", "/.dockerenv", "/run/.containerenv", "/run/secrets", ENTRANCE];

/// What examroom and the engine put in an image. Paths are relative to its top.
pub(super) struct Scaffold {
    upper: PathBuf,
    mounted: BTreeSet<PathBuf>,
    workdir: PathBuf,
    /// The seeds, whose time is zero until the room writes them.
    sown: BTreeSet<PathBuf>,
    /// It stays readable when the container is dead.
    root: Option<Tree>,
    /// After the image was loaded, and before the container started.
    began: Duration,
}

impl Scaffold {
    pub(super) fn new(site: &Site, plan: &Plan, mounts: &Mounts) -> Result<Self, Error> {
        let targets =
            mounts.binds.iter().map(|bind| bind.target.as_path()).chain(ENGINE_PATHS.map(Path::new));
        let (upper, mounted) = (site.new_folder("changes")?, targets.map(relative).collect());
        let workdir = relative(&plan.workdir);
        Ok(Self { upper, mounted, workdir, sown: BTreeSet::new(), root: None, began: now() })
    }

    /// For a room whose root cannot be read: Docker overlooks an edit in the second of a file's last write.
    pub(super) fn await_next_second(&self) {
        thread::sleep((Duration::from_secs(self.began.as_secs() + 1) + CLOCK_LAG).saturating_sub(now()));
    }

    pub(super) fn complete(&mut self, sown: Vec<PathBuf>, root: Option<Arc<OwnedFd>>) {
        self.sown = sown.iter().map(|path| relative(path)).collect();
        self.root = root.map(|root| Tree::from_handle(root, "the container".as_ref()));
    }

    pub(super) fn collect(self, fleet: &Fleet) -> Result<RootChanges, Error> {
        let engine = fleet.engine();
        let listed = match engine.wait(engine.api.container_changes(&fleet.name(ROOM))) {
            // A room can make a path that is too long for the engine.
            Err(cause) if status_of(&cause) == Some(500) && explain(&cause).contains("too long") => {
                return Ok(RootChanges::lost(self.upper, explain(&cause)));
            }
            listed => listed.map_err(|cause| engine.failed("list a container's changes", &cause))?,
        };
        let (mut written, mut deleted) = (BTreeSet::new(), BTreeSet::new());
        for change in listed.into_iter().flatten() {
            let path = relative(change.path.as_ref());
            match change.kind {
                _ if path.ancestors().any(|part| self.mounted.contains(part)) || is_whiteout(&path) => {}
                ChangeType::_2 => drop(deleted.insert(path)),
                _ => written.extend(path.ancestors().map(Path::to_owned)),
            }
        }
        if self.root.is_none() && !self.sown.is_empty() && self.sown.is_disjoint(&written) {
            let fix = "Have the runtime write to the engine's layer: for gVisor, add `--overlay2=none` to its arguments.";
            return Err(engine.unfit("it does not see what its runtime's containers change", fix));
        }
        match self.correct(&mut written, &deleted) {
            Err(cause) if cause.blames_content() => {
                return Ok(RootChanges::lost(self.upper, cause.to_string()));
            }
            other => other?,
        }
        match self.unpack(fleet, &deleted, &|path| written.contains(&as_listed(path))) {
            Err(Content(why)) => Ok(RootChanges::lost(self.upper, why)),
            Err(fault) => Err(fault.into()),
            Ok(()) => {
                let inside = self.mounted.iter().chain(&self.sown).filter_map(|path| path.parent());
                let folders = inside.chain([self.workdir.as_path()]).flat_map(Path::ancestors);
                Ok(RootChanges::around(self.upper.clone(), folders.map(Path::to_owned).collect()))
            }
        }
    }

    /// Docker's list goes by sizes and times of last write, which an edit can keep. No program can set a change time.
    fn correct(
        &self,
        written: &mut BTreeSet<PathBuf>,
        deleted: &BTreeSet<PathBuf>,
    ) -> Result<(), examroom_trees::Error> {
        let Some(root) = &self.root else { return Ok(()) };
        // Only root may be able to examine what was a mount point.
        let is_work = |path: &Path| !self.mounted.contains(path) && !is_whiteout(path) && path != MOUNT_TABLE;
        root.visit(MAX_ENTRIES, &is_work, &mut |Visited { path, stat, .. }| {
            let changed = Duration::new(stat.st_ctime.unsigned_abs(), stat.st_ctime_nsec as u32);
            let is_rewritten = !FileType::from_raw_mode(stat.st_mode).is_dir() && changed > self.began;
            // Podman lists a folder that was replaced only as deleted.
            let is_replaced = deleted.contains(*path);
            if self.is_as_sown(path, stat.st_mtime) {
                written.remove(*path);
            } else if is_rewritten || is_replaced {
                written.extend(path.ancestors().map(as_listed));
            }
            Ok(true)
        })
    }

    fn is_as_sown(&self, path: &Path, time: i64) -> bool {
        time == 0 && self.sown.contains(path)
    }

    fn unpack(
        &self,
        fleet: &Fleet,
        deleted: &BTreeSet<PathBuf>,
        keeps: &dyn Fn(&Path) -> bool,
    ) -> Result<(), LayerFault> {
        let (engine, host) = (fleet.engine(), |cause: io::Error| Host(cause.to_string()));
        let mut layer = tempfile::tempfile_in(fleet.scratch()).map_err(host)?;
        write_whiteouts(deleted, &mut layer).map_err(host)?;
        match &self.root {
            Some(root) => drop(engine.format.pack(root, keeps, Owner { uid: 0, gid: 0 }, &mut layer)?),
            None => {
                let all = engine.download(engine.api.export_container(&fleet.name(ROOM)));
                sift(all, &|path, time| keeps(path) && !self.is_as_sown(path, time), &mut layer)
                    .map_err(host)?;
            }
        }
        layer.rewind().map_err(host)?;
        engine.format.unpack(&mut BufReader::new(layer), &self.upper)
    }
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// With no end mark, so that the rest of the layer can follow.
fn write_whiteouts(deleted: &BTreeSet<PathBuf>, out: &mut File) -> io::Result<()> {
    let mut tar = Builder::new(Vec::new());
    for path in deleted {
        let mut name = std::ffi::OsString::from(WHITEOUT);
        name.push(path.file_name().unwrap_or_default());
        tar.append_data(
            &mut header(EntryType::Regular, 0o644, 0, 0),
            path.with_file_name(name),
            io::empty(),
        )?;
    }
    out.write_all(tar.get_ref())
}

/// Copies what `keeps` accepts from a tar of a whole container.
fn sift(all: impl Read, keeps: &dyn Fn(&Path, i64) -> bool, out: &mut File) -> io::Result<()> {
    let (mut tar, mut kept) = (Builder::new(io::BufWriter::new(out)), BTreeSet::new());
    for entry in Archive::new(all).entries()? {
        let mut entry = entry?;
        let (path, time) = (relative(&entry.path()?), entry.header().mtime().unwrap_or(0));
        if !keeps(&path, time as i64) || path.file_name().is_none() {
            continue;
        }
        let (kind, mode) = (entry.header().entry_type(), entry.header().mode()?);
        match entry.link_name()?.map(|target| target.into_owned()) {
            // A new name for a file of the image cannot be a hard link in another layer.
            Some(target) if kind == EntryType::Link && !kept.contains(&relative(&target)) => tar
                .append_link(
                    &mut header(EntryType::Symlink, mode, time, 0),
                    &path,
                    Path::new("/").join(target),
                )?,
            Some(target) => tar.append_link(&mut header(kind, mode, time, 0), &path, target)?,
            None => tar.append_data(&mut header(kind, mode, time, entry.size()), &path, &mut entry)?,
        }
        kept.insert(path);
    }
    tar.into_inner()?.flush()
}

fn header(kind: EntryType, mode: u32, time: u64, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_mtime(time);
    header.set_size(size);
    header
}

/// An engine's list is JSON, with a stand-in for each byte that is not UTF-8.
fn as_listed(path: &Path) -> PathBuf {
    let chunks = path.as_os_str().as_bytes().utf8_chunks();
    String::from_iter(chunks.map(|it| it.valid().to_owned() + &"\u{fffd}".repeat(it.invalid().len()))).into()
}

/// A layer would take such a name for a deletion.
fn is_whiteout(path: &Path) -> bool {
    path.iter().any(|name| name.as_bytes().starts_with(WHITEOUT.as_bytes()))
}

fn relative(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, std::path::Component::Normal(_))).collect()
}
