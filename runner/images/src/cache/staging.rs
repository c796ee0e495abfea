//! Additions to the images' folder, which appear only once all of them are checked.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use examroom_trees::remove_tree;

use super::{CONFIGS, Hold, LAYERS, TARS, WORK, list};
use crate::digest::Digest;
use crate::image::Description;
use crate::layer::{Author, Budget, heed, unpack};
use crate::{Error, Images};

const POLL: Duration = Duration::from_millis(50);

/// A locked folder, which is removed when dropped, or by the next if its process is killed.
pub(crate) struct Staging<'a> {
    images: &'a Images,
    folder: PathBuf,
    lock: File,
    budget: Budget,
    files: u32,
    /// What is to be moved, in this order.
    moves: Vec<(PathBuf, PathBuf)>,
    _hold: Hold,
}

/// Writes down what is read through it.
struct Tee<'a> {
    from: &'a mut dyn Read,
    to: (File, &'a Path),
}

impl<'a> Staging<'a> {
    pub(crate) fn new(images: &'a Images) -> Result<Self, Error> {
        let mut random = [0; 16];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())
            .map_err(Error::io("name a folder in", &images.cache.root))?;
        Self::exclusive(images, &hex::encode(random), &|| {})
    }

    /// Waits until no one else works on `subject`.
    pub(crate) fn exclusive(images: &'a Images, subject: &str, on_wait: &dyn Fn()) -> Result<Self, Error> {
        let (hold, folder) = (images.cache.hold()?, images.cache.entry(WORK, &Digest::of(subject)));
        sweep(&images.cache.root.join(WORK));
        let mut has_waited = false;
        let lock = loop {
            let made = match fs::create_dir(&folder) {
                Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(cause),
                _ => claim(&folder),
            };
            if let Some(lock) = made.map_err(Error::io("make the folder", &folder))? {
                break lock;
            }
            if !std::mem::replace(&mut has_waited, true) {
                on_wait();
            }
            heed(images.interrupt)?;
            thread::sleep(POLL);
        };
        // The one that was waited for may have been killed.
        list(&folder)?.iter().try_for_each(|left| remove_tree(left))?;
        let budget = Budget::new(images.limits);
        Ok(Self { images, folder, lock, budget, files: 0, moves: Vec::new(), _hold: hold })
    }

    /// A new file, which goes with the folder.
    pub(crate) fn file(&mut self) -> Result<(File, PathBuf), Error> {
        let path = self.new_path();
        File::create_new(&path).map_err(Error::io("create", &path)).map(|file| (file, path))
    }

    pub(crate) fn has_layer(&self, diff_id: &Digest) -> bool {
        let place = self.images.cache.entry(LAYERS, diff_id);
        self.images.cache.has_layer(diff_id) || self.moves.iter().any(|(_, to)| *to == place)
    }

    /// Adds a layer, and returns its diff id.
    pub(crate) fn add_stream(
        &mut self,
        tar: &mut dyn Read,
        diff_id: Option<&Digest>,
    ) -> Result<Digest, Error> {
        let (file, path) = self.file()?;
        self.add(&mut Tee { from: tar, to: (file, &path) }, &path, diff_id)
    }

    /// Adds the layer that was written to a [`Staging::file`].
    pub(crate) fn add_file(&mut self, path: &Path, diff_id: &Digest) -> Result<(), Error> {
        self.add(&mut File::open(path).map_err(Error::io("read", path))?, path, Some(diff_id)).map(drop)
    }

    /// Adds an image, after its layers, and returns its id.
    pub(crate) fn add_description(&mut self, json: &[u8]) -> Result<Digest, Error> {
        Description::parse(json)?;
        let ((mut file, path), id) = (self.file()?, Digest::of(json));
        file.write_all(json).map_err(Error::io("write", &path))?;
        self.moves.push((path, self.images.cache.entry(CONFIGS, &id)));
        Ok(id)
    }

    /// The next image has the limits to itself.
    pub(crate) fn renew_budget(&mut self) {
        self.budget = Budget::new(self.images.limits);
    }

    pub(crate) fn commit(&mut self) -> Result<(), Error> {
        // After a power cut, a layer must not be there without its files' contents.
        if self.moves.iter().any(|(from, to)| from.is_dir() && !to.exists()) {
            rustix::fs::syncfs(&self.lock).map_err(Error::io("write", &self.folder))?;
        }
        for (from, to) in self.moves.drain(..) {
            // Another process may have added the same layer, and a room may be using it.
            if let Err(cause) = if to.is_dir() { Ok(()) } else { fs::rename(&from, &to) }
                && !to.is_dir()
            {
                return Err(Error::io("write", &to)(cause));
            }
        }
        Ok(())
    }

    fn add(&mut self, tar: &mut dyn Read, kept: &Path, expected: Option<&Digest>) -> Result<Digest, Error> {
        let (folder, cache) = (self.new_path(), &self.images.cache);
        fs::create_dir(&folder).map_err(Error::io("make the folder", &folder))?;
        let diff_id = unpack(tar, &folder, Author::Image, expected, &mut self.budget, self.images.interrupt)?;
        if !self.has_layer(&diff_id) {
            self.moves.extend([
                (kept.into(), cache.entry(TARS, &diff_id)),
                (folder, cache.entry(LAYERS, &diff_id)),
            ]);
        }
        Ok(diff_id)
    }

    fn new_path(&mut self) -> PathBuf {
        self.files += 1;
        self.folder.join(self.files.to_string())
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        // The next sweep tries again.
        let _ = remove_tree(&self.folder);
    }
}

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, (file, path)) = (self.from.read(buffer)?, &mut self.to);
        file.write_all(&buffer[..length]).map_err(Error::io("write", path)).map_err(io::Error::other)?;
        Ok(length)
    }
}

/// Removes what killed processes left. A failure only costs space.
fn sweep(work: &Path) {
    for folder in list(work).unwrap_or_default() {
        if let Ok(Some(_lock)) = claim(&folder) {
            let _ = remove_tree(&folder);
        }
    }
}

/// Locks a folder, unless another has, or has just removed it.
fn claim(folder: &Path) -> io::Result<Option<File>> {
    let lock = match File::open(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    match lock.try_lock() {
        Ok(()) => {
            let locked = lock.metadata()?.ino();
            Ok(folder.metadata().is_ok_and(|now| now.is_dir() && now.ino() == locked).then_some(lock))
        }
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}
