//! Tars that no well-behaved tool would write, and a look at what they became.

use std::fmt::Debug;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use examroom_images::{Config, Error, Image, Images};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};
use tempfile::TempDir;

pub(crate) const TIME: u64 = 1_600_000_000;

pub(crate) struct Tar(Builder<Vec<u8>>);

/// A scratch folder with images that are never pulled.
pub(crate) struct Machine {
    pub(crate) images: Images,
    scratch: TempDir,
}

impl Tar {
    pub(crate) fn new() -> Tar {
        Tar(Builder::new(Vec::new()))
    }

    pub(crate) fn entry(mut self, kind: EntryType, path: &str, mode: u32, link: &str, content: &[u8]) -> Tar {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_link_name_literal(link).unwrap();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_mtime(TIME);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.0.append(&header, content).unwrap();
        self
    }

    pub(crate) fn file(self, path: &str, content: impl AsRef<[u8]>) -> Tar {
        self.entry(EntryType::Regular, path, 0o644, "", content.as_ref())
    }

    pub(crate) fn folder(self, path: &str) -> Tar {
        self.entry(EntryType::Directory, path, 0o755, "", b"")
    }

    pub(crate) fn symlink(self, path: &str, to: &str) -> Tar {
        self.entry(EntryType::Symlink, path, 0o777, to, b"")
    }

    pub(crate) fn hard_link(self, path: &str, to: &str) -> Tar {
        self.entry(EntryType::Link, path, 0o644, to, b"")
    }

    pub(crate) fn bytes(self) -> Vec<u8> {
        self.0.into_inner().unwrap()
    }
}

impl Machine {
    pub(crate) fn new() -> Machine {
        let scratch = TempDir::new().unwrap();
        Machine { images: Images::new(scratch.path().join("images"), true), scratch }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// `parent` with one more layer, which holds a file of this name.
    pub(crate) fn image(&self, parent: Option<&Image>, file: &str) -> Image {
        let layer = self.images.add_layer(&mut &Tar::new().file(file, file).bytes()[..]).unwrap();
        self.images.derive(parent, Some(layer), Config::default()).unwrap()
    }

    pub(crate) fn count(&self, shelf: &str) -> usize {
        fs::read_dir(self.path("images/v1").join(shelf)).map_or(0, Iterator::count)
    }

    #[track_caller]
    pub(crate) fn assert_empty(&self) {
        assert_eq!(["layers", "tars", "configs", "names", "work"].map(|shelf| self.count(shelf)), [0; 5]);
    }
}

#[track_caller]
pub(crate) fn assert_refused(outcome: Result<impl Debug, Error>, part: &str) {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(part) && error.blames_content(), "expected {part:?} in: {error}");
}

pub(crate) fn hash(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

pub(crate) fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn is_deletion(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|meta| meta.file_type().is_char_device() && meta.rdev() == 0)
}

pub(crate) fn is_opaque(path: &Path) -> bool {
    let mut value = [0];
    rustix::fs::getxattr(path, "user.overlay.opaque", &mut value[..]).is_ok() && value == *b"y"
}

pub(crate) fn mode(path: &Path) -> u32 {
    path.symlink_metadata().unwrap().mode() & 0o7777
}
