//! Where examroom keeps things, all of which no room may see.

use std::env;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_sandbox::Shelf;
use rustix::process::geteuid;
use sha2::{Digest, Sha256};

use crate::RunFolder;

/// Links to the run folders that lie outside the state folder.
const REGISTER: &str = "elsewhere";
const LATEST: &str = "latest";

/// The operator's state and cache folders.
#[derive(Clone, Debug)]
pub struct Folders {
    state: PathBuf,
    cache: PathBuf,
}

impl Folders {
    /// Finds them by the XDG rules, and makes them. A user with no home gets them in the temporary folder.
    pub fn find() -> Result<Self, Fault> {
        Ok(Self {
            state: find("XDG_STATE_HOME", ".local/state", "state")?,
            cache: find("XDG_CACHE_HOME", ".cache", "cache")?,
        })
    }

    /// Makes both in `folder`.
    pub(crate) fn within(folder: &Path) -> Result<Self, Fault> {
        let own = |name| private(&folder.join(name)).map_err(Fault::file("use", folder));
        Ok(Self { state: own("state")?, cache: own("cache")? })
    }

    /// The folder of the run that was started last.
    pub fn latest(&self) -> Result<PathBuf, Fault> {
        fs::read_link(self.state.join(LATEST))
            .map_err(|_| Fault::input("there is no earlier run; name a run's folder"))
    }

    /// A name for a new run in the state folder. Such names sort by time.
    pub fn new_run(&self) -> PathBuf {
        let unique = uuid::Uuid::new_v4().as_fields().0;
        self.runs().join(format!("{}-{unique:08x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S")))
    }

    /// Where runs with no `--out` are.
    pub fn runs(&self) -> PathBuf {
        self.state.join("runs")
    }

    pub(crate) fn seal_key(&self) -> PathBuf {
        self.state.join("seal-key.pem")
    }

    pub(crate) fn logins(&self) -> PathBuf {
        self.state.join("logins")
    }

    /// The parent of every room's private folder.
    pub fn rooms(&self) -> PathBuf {
        self.cache.join("rooms")
    }

    /// The sites of runs that can be continued.
    pub(crate) fn shelf(&self) -> Shelf {
        Shelf { path: self.cache.join("kept"), sites: self.rooms() }
    }

    /// Work that could be neither frozen nor moved into its record.
    pub(crate) fn rescued(&self) -> PathBuf {
        self.cache.join("rescued")
    }

    /// The default package store.
    pub fn store(&self) -> PathBuf {
        self.cache.join("store")
    }

    /// Downloads that wait for their scan, and the lists of files that were clean.
    pub(crate) fn scans(&self) -> PathBuf {
        self.cache.join("scans")
    }

    /// The toolchains that were installed on first use.
    pub fn toolchains(&self) -> PathBuf {
        self.cache.join("toolchains")
    }

    /// Images, some of which came with the operator's credentials or hold a verifier's tests.
    pub(crate) fn images(&self) -> PathBuf {
        self.cache.join("images")
    }

    /// What suites make tasks from, such as clones, which hold the answers.
    pub(crate) fn sources(&self) -> PathBuf {
        self.state.join("sources")
    }

    /// What suites have measured of tasks' bases and references.
    pub(crate) fn measurements(&self) -> PathBuf {
        self.state.join("baselines")
    }

    /// The folders that later rooms are built from. The toolchains may be linked from elsewhere.
    pub(crate) fn caches(&self) -> Vec<PathBuf> {
        vec![self.cache.clone(), self.toolchains()]
    }

    pub(crate) fn set_latest(&self, run: &Path) -> Result<(), Fault> {
        let (draft, latest) =
            (self.state.join(format!(".{}", uuid::Uuid::new_v4())), self.state.join(LATEST));
        symlink(run, &draft).and_then(|()| fs::rename(&draft, &latest)).map_err(Fault::file("write", &latest))
    }

    /// Notes a folder of records, so that later rooms do not see it either.
    pub fn register(&self, records: &Path) -> Result<(), Fault> {
        let mut trials = records
            .ancestors()
            .filter(|it| records.ends_with("trajectories") && it.ends_with("trajectories"));
        let is_covered = trials.any(|folder| self.entry(folder).is_symlink());
        if is_covered || records.starts_with(&self.state) || records.starts_with(self.rooms()) {
            return Ok(());
        }
        let entry = self.entry(records);
        match fs::create_dir_all(self.state.join(REGISTER)).and_then(|()| symlink(records, &entry)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                Err(Fault::file("write", &entry)(error))
            }
            _ => Ok(()),
        }
    }

    /// Whether this user's examroom wrote the run in `folder`.
    pub(crate) fn is_own_run(&self, folder: &Path) -> bool {
        (folder.starts_with(&self.state) || self.entry(folder).is_symlink())
            && !RunFolder::at(folder.into()).is_imported()
    }

    /// The folders that hold records, stored packages, images or other rooms' files.
    pub(crate) fn secret(&self) -> Vec<PathBuf> {
        let mut folders = vec![
            self.state.clone(),
            self.rescued(),
            self.rooms(),
            self.shelf().path,
            self.store(),
            self.images(),
        ];
        for entry in fs::read_dir(self.state.join(REGISTER)).into_iter().flatten().flatten() {
            let Ok(records) = fs::read_link(entry.path()) else { continue };
            match records.try_exists() {
                Ok(false) => drop(fs::remove_file(entry.path())),
                // The operator may have deleted the records and used the name for something else.
                _ if records.ends_with("trajectories") || records.join("audit.jsonl").exists() => {
                    folders.push(records)
                }
                _ => {}
            }
        }
        folders
    }

    fn entry(&self, records: &Path) -> PathBuf {
        self.state.join(REGISTER).join(hex::encode(Sha256::digest(records.as_os_str().as_bytes())))
    }
}

fn find(variable: &str, in_home: &str, name: &str) -> Result<PathBuf, Fault> {
    let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    if let Some(chosen) = absolute(variable).map(|base| base.join("examroom")) {
        return private(&chosen).map_err(Fault::file("use", &chosen));
    }
    let is_own = |home: &PathBuf| home.metadata().is_ok_and(|meta| meta.uid() == geteuid().as_raw());
    if let Some(Ok(found)) =
        absolute("HOME").filter(is_own).map(|home| private(&home.join(in_home).join("examroom")))
    {
        return Ok(found);
    }
    let fallback = env::temp_dir().join(format!("examroom-{}", geteuid().as_raw()));
    if fallback.is_symlink() {
        return Err(Fault::host(format_args!(
            "{} is a link; set {variable} to a folder of your own",
            fallback.display()
        )));
    }
    private(&fallback).and_then(|base| private(&base.join(name))).map_err(|cause| {
        Fault::host(format_args!(
            "cannot use {}: {cause}; set {variable} to a folder of your own",
            fallback.display()
        ))
    })
}

fn private(path: &Path) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let meta = path.metadata()?;
    if meta.uid() != geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    if meta.mode() & 0o077 != 0 {
        fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
    }
    path.canonicalize()
}
