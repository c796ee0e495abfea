//! A record that is made on another machine.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_sandbox::trees::{Kind, Tree};
use regex::bytes::Regex;

use super::folder::{ARTIFACTS, AUDIT, CHANGES, PATCH, PENDING, RESULT, to_json};
use super::seal::{self, SEAL};
use super::{RunFolder, RunResult, SealKey};

const MAX_ENTRIES: usize = 1_000_000;
/// Shorter values are stand-ins such as `EMPTY`, which any text may have.
const MIN_SECRET_BYTES: usize = 12;
/// Says what was found where the keys were known.
const EXPOSED: &str = "holds-a-key.txt";
const CHUNK_BYTES: u64 = 1 << 20;

/// Looks for the values of keys in records.
pub struct SecretSearch {
    /// Each variable that is set, with its value.
    secrets: Vec<(String, Regex)>,
    longest: usize,
}

impl RunFolder {
    /// What a grader needs of saved work: the work, and the result and the log that it adds to.
    pub const FOR_GRADER: [&str; 5] = [PENDING, AUDIT, PATCH, CHANGES, ARTIFACTS];

    /// The file beside it that names its job, while a cluster has one.
    pub fn job_path(&self) -> PathBuf {
        self.path().with_added_extension("job")
    }

    pub(crate) fn check_is_here(&self) -> Result<(), Fault> {
        let path = self.path().display();
        match self.job_path().exists() {
            true => {
                Err(Fault::input(format_args!("{path} is under way on a cluster; pass the same --executor")))
            }
            false => Ok(()),
        }
    }

    /// Whether its work is saved and awaits a grade.
    pub fn is_saved(&self) -> bool {
        self.path().join(PENDING).exists() && !self.result_path().exists()
    }

    /// Moves in the record in `incoming`, and seals it if it is finished. The other machine had this one's files
    /// under `mirror`. A kill leaves the folder unfinished, and this may then be done again.
    pub fn take_over(&self, incoming: &Path, mirror: &str, key: &SealKey) -> Result<(), Fault> {
        let theirs = Self::at(incoming.into());
        let (name, result) = match theirs.result_path().exists() {
            true => (RESULT, theirs.result()?),
            false => {
                (PENDING, theirs.pending()?.ok_or_else(|| Fault::host("the record came back unfinished"))?)
            }
        };
        if name == PENDING {
            theirs.handin(&result)?;
        }
        let mut result: RunResult =
            serde_json::from_str(&to_json(&result)?.replace(&format!("{mirror}/"), "/"))
                .map_err(Fault::host)?;
        result.set_folder(self.path());
        fs::write(incoming.join(name), to_json(&result)?).map_err(Fault::file("write", incoming))?;

        let mut entries = Tree::open(incoming)?.list(&|_| true, MAX_ENTRIES)?;
        entries.retain(|entry| entry.path != Path::new(SEAL));
        entries.sort_by_key(|entry| (entry.path == Path::new(name), entry.kind != Kind::Folder));
        for entry in entries {
            let (from, to) = (incoming.join(&entry.path), self.path().join(&entry.path));
            let moved = match entry.kind {
                Kind::Folder => fs::create_dir_all(&to),
                _ => {
                    File::open(&from).and_then(|file| file.sync_data()).and_then(|()| fs::rename(&from, &to))
                }
            };
            moved.map_err(Fault::file("write", &to))?;
        }
        File::open(self.path()).and_then(|it| it.sync_all()).map_err(Fault::file("write", self.path()))?;
        if name == RESULT { self.seal(key) } else { Ok(()) }
    }

    /// Seals a finished record that has no seal. The caller vouches for it.
    pub fn seal(&self, key: &SealKey) -> Result<(), Fault> {
        if self.path().join(SEAL).exists() {
            return Ok(());
        }
        let result = self.result()?;
        [PENDING, ".draft"].iter().for_each(|name| drop(fs::remove_file(self.path().join(name))));
        seal::write(self.path(), key, result.claims(), result.audit.clone())
    }
}

impl SecretSearch {
    /// For those of these variables that are set here.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let set = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
        let values =
            Vec::from_iter(names.into_iter().filter_map(set).filter(|(_, it)| it.len() >= MIN_SECRET_BYTES));
        let exact =
            |(name, value): &(String, String)| Some((name.clone(), Regex::new(&regex::escape(value)).ok()?));
        Self {
            secrets: values.iter().filter_map(exact).collect(),
            longest: values.iter().map(|(_, value)| value.len()).max().unwrap_or(0),
        }
    }

    /// The variables that it knows the values of.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(|(name, _)| name.as_str())
    }

    /// Makes a record that has one of them fail the check on any machine. It must be sealed afterwards.
    pub fn mark(&self, folder: &RunFolder) -> Result<(), Fault> {
        let path = folder.path().join(EXPOSED);
        self.check(folder)
            .or_else(|found| fs::write(&path, found.message).map_err(Fault::file("write", &path)))
    }

    /// Fails if a file of the record has one of them.
    pub fn check(&self, folder: &RunFolder) -> Result<(), Fault> {
        if let Ok(found) = fs::read_to_string(folder.path().join(EXPOSED)) {
            return Err(Fault::host(found));
        }
        if self.secrets.is_empty() {
            return Ok(());
        }
        let entries = Tree::open_as_is(folder.path())?.list(&|_| true, MAX_ENTRIES)?;
        for entry in entries.iter().filter(|entry| entry.kind == Kind::File) {
            let path = folder.path().join(&entry.path);
            if let Some(name) = self.find(&path).map_err(Fault::file("read", &path))? {
                let file = entry.path.display();
                return Err(Fault::host(format_args!(
                    "its {file} holds the value of {name}; revoke that key"
                )));
            }
        }
        Ok(())
    }

    fn find(&self, path: &Path) -> std::io::Result<Option<&str>> {
        let (file, mut window) = (File::open(path)?, Vec::new());
        while (&file).take(CHUNK_BYTES).read_to_end(&mut window)? > 0 {
            if let Some((name, _)) = self.secrets.iter().find(|(_, value)| value.is_match(&window)) {
                return Ok(Some(name));
            }
            window.drain(..window.len().saturating_sub(self.longest));
        }
        Ok(None)
    }
}
