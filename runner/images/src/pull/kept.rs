//! Images in the package store: the registry's own files by digest, and a note that leads from a name to them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use examroom_store::{Key, Store};

use super::{Sink, Source};
use crate::Error;
use crate::digest::Digest;
use crate::layer::copy;
use crate::manifest::{Part, Platform};
use crate::name::Name;

#[derive(Clone, Copy)]
pub(super) struct Kept<'a> {
    pub(super) store: &'a Store,
    pub(super) name: &'a Name,
    pub(super) interrupt: &'a AtomicBool,
}

impl Kept<'_> {
    pub(super) fn has(&self, digest: &Digest) -> bool {
        self.open(digest).is_some()
    }

    /// Stores `files`, and only then the note that names the first of them.
    pub(super) fn keep(&self, files: &[(Digest, PathBuf)]) -> Result<(), Error> {
        let fail = |cause| Error::io("add to", Path::new("the package store"))(cause);
        for (digest, path) in files.iter().filter(|(digest, _)| !self.has(digest)) {
            let mut deposit = self.store.deposit(key(digest), Vec::new()).map_err(fail)?;
            let mut file = File::open(path).map_err(Error::io("read", path))?;
            copy(&mut file, self.interrupt, &mut |chunk| deposit.write(chunk).map_err(fail))?;
            deposit.commit(&digest.0).map_err(fail)?;
        }
        let note = |(top, _): &(Digest, _)| self.store.set_note(&self.note_name(), &top.to_string());
        files.first().map_or(Ok(()), note).map_err(fail)
    }

    pub(super) fn pass_over(&self) {
        let why = "it was pulled with your credential; carry it with `examroom image save`";
        self.store.pass_over(&Key::own(&self.name.to_string()), why);
    }

    fn open(&self, digest: &Digest) -> Option<File> {
        self.store.find(&key(digest)).filter(|stored| stored.sha256 == digest.0).map(|stored| stored.file)
    }

    fn note_name(&self) -> String {
        format!("image/v1/{}/{}", Platform::here(), self.name)
    }
}

impl Source for Kept<'_> {
    fn top(&mut self, sink: &mut Sink<'_>) -> Result<(), Error> {
        let noted = || Digest::parse(&self.store.note(&self.note_name())?).ok();
        self.part(Part::Manifest, &self.name.digest.or_else(noted).ok_or(Error::NotStored)?, sink)
    }

    fn part(&mut self, _: Part, digest: &Digest, sink: &mut Sink<'_>) -> Result<(), Error> {
        copy(&mut self.open(digest).ok_or(Error::NotStored)?, self.interrupt, sink).map(drop)
    }
}

fn key(digest: &Digest) -> Key {
    Key::own(&format!("image:{digest}"))
}
