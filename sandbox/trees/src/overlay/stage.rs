//! Puts in the upper layer what a survey found it needs.

use rustix::fs::{FileType, Mode, mknodat};

use super::survey::{Need, Survey};
use super::{Marks, Overlay};
use crate::copy::{Was, check_cancelled, copy_blobs, make_blank, read_clock, set_attributes};
use crate::cursor::{Access, Cursor, Folder};
use crate::meta::Meta;
use crate::{CopyOptions, Error, Kind, Tree, names};

struct Stager {
    lower: Cursor,
    upper: Cursor,
    marks: Marks,
    /// New folders with their originals, outermost first.
    made: Vec<(Vec<u8>, Meta)>,
}

pub(super) fn stage(
    overlay: &Overlay,
    survey: &mut Survey,
    options: &CopyOptions,
    is_fresh: bool,
) -> Result<(), Error> {
    let mut stager = Stager {
        lower: Tree::open_as_is(&overlay.lower)?.cursor(Access::AsIs)?,
        upper: Tree::open(&overlay.upper)?.cursor(Access::Write)?,
        marks: overlay.marks,
        made: Vec::new(),
    };
    let (root, root_meta) = (stager.upper.folder().reopen()?, stager.lower.folder().meta()?);
    let fail = |cause| Error::io("set the attributes of", &overlay.upper, cause);
    let mut copies = Vec::new();
    for (path, need) in &survey.needs {
        check_cancelled(options)?;
        if let Some(copy) = stager.meet(path, *need, options)? {
            copies.push((path, copy));
        }
    }
    let now = read_clock(&root).map_err(fail)?;
    for (path, mut was) in copies {
        let (folder, name) = names::split(path);
        if let Was::Blob(blob) = &mut was {
            blob.allow_for_races(stager.upper.reach(folder)?, name, survey.started, now)?;
        }
        survey.snapshot.set(path, Some(was));
    }
    while let Some((path, original)) = stager.made.pop() {
        let (parent, name) = names::split(&path);
        let folder = stager.upper.reach(parent)?.open_folder(name)?;
        set_attributes(folder, &original, options.owner).map_err(fail)?;
    }
    drop(stager);
    if is_fresh {
        set_attributes(root, &root_meta, options.owner).map_err(fail)?;
    }
    Ok(())
}

impl Stager {
    /// Returns the record of a copy.
    fn meet(&mut self, path: &[u8], need: Need, options: &CopyOptions) -> Result<Option<Was>, Error> {
        let (parent, name) = names::split(path);
        for folder in names::ancestors(path) {
            if names::below(folder, self.upper.path()).is_none() {
                self.enter_or_make(folder)?;
            }
        }
        let to = self.upper.reach(parent)?;
        match need {
            Need::Whiteout => make_whiteout(to, name)?,
            Need::Blank(kind) => {
                make_blank(to, name, kind, options.owner)?;
                if kind == Kind::Folder {
                    self.marks.make_opaque(to, name)?;
                }
            }
            Need::Folder { opaque } => {
                self.enter_or_make(path)?;
                if opaque {
                    self.marks.make_opaque(self.upper.folder(), b".")?;
                }
            }
            Need::Copy(kind) => {
                let copied = copy_blobs(self.lower.reach(parent)?, to, vec![(name.to_vec(), kind)], options)?;
                return Ok(copied.into_iter().next().map(|record| record.was));
            }
        }
        Ok(None)
    }

    fn enter_or_make(&mut self, path: &[u8]) -> Result<(), Error> {
        let (parent, name) = names::split(path);
        let folder = self.upper.reach(parent)?;
        if folder.stat(name)?.is_none() {
            folder.make_folder(name, 0o700)?;
            self.made.push((path.to_vec(), self.lower.reach(path)?.meta()?));
        }
        self.upper.enter(name)
    }
}

/// Device 0:0 is how an overlay records a deletion, and any user may make it.
fn make_whiteout(folder: Folder<'_>, name: &[u8]) -> Result<(), Error> {
    mknodat(folder.handle, name, FileType::CharacterDevice, Mode::empty(), 0)
        .map_err(|cause| folder.fail("make a whiteout for", name, cause))
}
