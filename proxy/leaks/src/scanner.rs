//! Scans texts, downloads and folders for one answer.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::SpooledTempFile;

use crate::cache::{CleanFiles, CleanLayer};
use crate::unpack::Unpacker;
use crate::walk::reachable;
use crate::{Coding, Error, Fingerprint, Folder, Watch};

/// A temporary copy stays in memory up to this size.
const IN_MEMORY: usize = 1 << 20;
/// Less than this is scanned sooner than a list of it is written.
const WORTH_CACHING: u64 = 256 << 10;
const MAX_REMEMBERED: usize = 1 << 16;

/// Looks for one answer. Any number of threads may share it.
#[derive(Debug)]
pub struct Scanner {
    fingerprint: Arc<Fingerprint>,
    folder: PathBuf,
    /// The hashes of downloads that were clean.
    clean: Mutex<HashSet<([u8; 32], Coding)>>,
}

/// What a scan came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// All was read, and none of it is the answer.
    Clean,
    /// It holds the answer.
    Hit(Hit),
    /// What could be read is not the answer, but not all could.
    Unread(Unread),
}

/// A copy of a part of the answer. Both names may be hostile text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    /// The archive members that lead to it, outermost first.
    pub inside: Vec<String>,
    /// Which part.
    pub part: String,
}

/// Why something could not be inspected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unread {
    /// An archive bomb.
    #[error("it unpacks to more than 256 MiB plus 100 times its size, or to more than 16 GiB")]
    Bomb,
    /// Archives in archives.
    #[error("its archives are nested too deeply")]
    TooDeep,
    /// A decoder's window, or a git object.
    #[error("unpacking it would take too much memory")]
    TooLarge,
    /// Its outermost archive is cut short or corrupt.
    #[error("it is a damaged archive")]
    Damaged,
    /// A format that is known, and not unpacked.
    #[error("it holds {0}")]
    Format(&'static str),
}

/// What the scan of a folder came to.
#[derive(Debug, Default)]
pub struct Survey {
    /// The first file that holds the answer. The scan ends there.
    pub hit: Option<(PathBuf, Hit)>,
    /// The files that could not be read in full.
    pub unread: Vec<(PathBuf, Unread)>,
    /// How many files were known to be clean from an earlier scan.
    pub cached: u64,
}

impl Scanner {
    /// `folder` is for temporary files and the cache. No room may be able to write there.
    pub fn new(fingerprint: Fingerprint, folder: &Path) -> Result<Self, Error> {
        fs::create_dir_all(folder).map_err(Error::file(folder))?;
        Ok(Self { fingerprint: Arc::new(fingerprint), folder: folder.into(), clean: Mutex::default() })
    }

    /// What it looks for.
    pub fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }

    /// A watch for bytes that cannot be held back.
    pub fn watch(&self) -> Box<Watch> {
        Watch::new(self.fingerprint.clone())
    }

    /// An empty place to hold bytes until they are scanned. It has no name.
    pub fn spool(&self) -> SpooledTempFile {
        SpooledTempFile::new_in(IN_MEMORY, &self.folder)
    }

    /// Scans a text, or an archive in memory. An error is the host's, as with a full disk.
    pub fn bytes(&self, bytes: &[u8]) -> io::Result<Finding> {
        Unpacker::new(self).scan(&mut Cursor::new(bytes), Coding::Evident)
    }

    /// Scans a download with this SHA-256, unless it was clean before.
    pub fn download(&self, body: impl Read + Seek, sha256: [u8; 32], coding: Coding) -> io::Result<Finding> {
        let clean = || self.clean.lock().unwrap_or_else(PoisonError::into_inner);
        if clean().contains(&(sha256, coding)) {
            return Ok(Finding::Clean);
        }
        let finding = Unpacker::new(self).scan(&mut BufReader::new(body), coding)?;
        if finding == Finding::Clean && clean().len() < MAX_REMEMBERED {
            clean().insert((sha256, coding));
        }
        Ok(finding)
    }

    /// Scans a file, an archive or a folder, apart from the files that are unchanged since they were clean.
    pub fn folder(&self, folder: &Folder) -> Result<Survey, Error> {
        let files = folder.files()?;
        let is_large = files.iter().map(|(_, meta)| meta.len()).sum::<u64>() >= WORTH_CACHING;
        let mut clean = is_large.then(|| CleanFiles::load(&self.folder, &self.fingerprint, folder.path));
        let (mut survey, mut unpacker) = (Survey::default(), Unpacker::new(self));
        for (path, meta) in files {
            folder.check_interrupt()?;
            let finding = if clean.as_ref().is_some_and(|clean| clean.has(&meta)) {
                survey.cached += 1;
                Finding::Clean
            } else {
                let Some(file) = reachable(&path, File::open(&path))? else { continue };
                unpacker.scan(&mut BufReader::new(file), Coding::Evident).map_err(Error::file(&path))?
            };
            match finding {
                Finding::Clean => clean.iter_mut().for_each(|clean| clean.add(&meta)),
                Finding::Unread(why) => survey.unread.push((path, why)),
                Finding::Hit(hit) => {
                    survey.hit = Some((path, hit));
                    break;
                }
            }
        }
        // The next scan does the work again.
        let _ = clean.map(CleanFiles::save);
        Ok(survey)
    }

    /// Like [`Scanner::folder`], for one whose files never change and are all seen, such as an image's layer.
    /// Once it is known to be clean, it is not even listed.
    pub fn layer(&self, folder: &Folder) -> Result<Survey, Error> {
        let clean = CleanLayer::of(&self.folder, &self.fingerprint, folder.path);
        let clean = clean.map_err(Error::file(folder.path))?;
        let Some(unread) = clean.unread() else {
            let survey = self.folder(folder)?;
            if survey.hit.is_none() {
                let _ = clean.save(survey.unread.iter().map(|(path, _)| path));
            }
            return Ok(survey);
        };
        unread.iter().try_fold(Survey::default(), |mut all, path| {
            let one = self.folder(&Folder { path, ..*folder })?;
            all.unread.extend(one.unread);
            Ok(Survey { hit: all.hit.or(one.hit), ..all })
        })
    }
}

impl std::fmt::Display for Hit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if !self.inside.is_empty() {
            write!(f, "its member {} ", self.inside.join(" > "))?;
        } else {
            f.write_str("it ")?;
        }
        write!(f, "matches {}", self.part)
    }
}
