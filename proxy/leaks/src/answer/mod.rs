//! Makes a fingerprint: the grams of each change, less boilerplate and less what the base has already.

mod base;
mod boilerplate;
mod changes;
mod draft;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use self::base::Base;
use self::changes::Change;
use self::draft::{Draft, MIN_FLOOR};
use crate::text::GRAM;
use crate::{Error, Fingerprint, Folder};

/// The new grams that are kept of all changes together, and the least and most that are kept of one.
const MAX_GRAMS: usize = 2 << 20;
const GRAMS_OF_ONE: (usize, usize) = (256, 32 << 10);

/// What a file is to the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It solves the task. A copy in the base is a leak.
    Solution,
    /// It checks the work. What the base has of it is not hidden.
    Tests,
}

/// The files of an answer, as they are gathered.
#[derive(Default)]
pub struct Answer {
    ignored: Vec<PathBuf>,
    changes: Vec<Sourced>,
}

struct Sourced {
    change: Change,
    role: Role,
    name: String,
    /// The file that it was read from.
    file: PathBuf,
}

impl Answer {
    /// One that leaves out each file, and each change to a file, whose path ends with one of `ignored`.
    pub fn ignoring(ignored: &[PathBuf]) -> Self {
        Self { ignored: ignored.to_vec(), changes: Vec::new() }
    }

    /// Adds a file, or each one in a folder. Binary files are left out.
    pub fn add(&mut self, folder: &Folder, role: Role) -> Result<(), Error> {
        for (file, _) in folder.files()? {
            let shown = file.strip_prefix(folder.path.parent().unwrap_or(folder.path)).unwrap_or(&file);
            let inside = file.strip_prefix(folder.path).ok().filter(|path| path.file_name().is_some());
            let inside = inside.unwrap_or(shown);
            let Some(text) = base::text(&file)?.filter(|_| !self.ignores(shown)) else { continue };
            for mut change in changes::read(inside, &text) {
                if self.ignores(&change.target) || boilerplate::is_stock(&change.target) {
                    change.after.clear();
                }
                let name = match change.target == inside || change.target.file_name().is_none() {
                    true => shown.display().to_string(),
                    false => format!("{} in {}", change.target.display(), shown.display()),
                };
                self.changes.push(Sourced { change, role, name, file: file.clone() });
            }
        }
        Ok(())
    }

    /// The fingerprint of what it adds to all of `bases`.
    pub fn fingerprint<'a>(
        &self,
        bases: impl IntoIterator<Item = &'a Folder<'a>>,
    ) -> Result<Fingerprint, Error> {
        let (mut fingerprint, bases) = (Fingerprint::default(), Vec::from_iter(bases));
        let length = |sourced: &Sourced| sourced.change.after.iter().map(String::len).sum::<usize>();
        if self.changes.iter().all(|sourced| length(sourced) < MIN_FLOOR + GRAM - 1) {
            return Ok(fingerprint);
        }
        let files = Base::list(&bases)?;
        let quota = (MAX_GRAMS / self.changes.len()).clamp(GRAMS_OF_ONE.0, GRAMS_OF_ONE.1);
        let (mut drafts, mut changed) = (Vec::new(), HashSet::<&Path>::new());
        for sourced in &self.changes {
            let mut sources = sourced.change.source.as_ref().map_or(Vec::new(), |source| files.find(source));
            sources.retain(|path| *path != sourced.file);
            let texts = sources.iter().filter_map(|path| base::text(path).transpose());
            let texts = texts.map(|text| text.map(|text| changes::start(&text).to_owned()));
            drafts.push(Draft::new(sourced, &texts.collect::<Result<Vec<_>, _>>()?, quota));
            changed.extend(sources);
        }
        if let Some(base) = bases.first() {
            draft::subtract(&mut drafts, base, &files.files, &changed)?;
        }
        draft::finish(drafts, &mut fingerprint);
        Ok(fingerprint)
    }

    /// If `folder` has an exact copy of each of its files, the largest. A fingerprint would take those for the base.
    pub fn copy_in(&self, folder: &Folder) -> Result<Option<PathBuf>, Error> {
        let originals = BTreeSet::from_iter(self.changes.iter().map(|sourced| &sourced.file));
        if originals.is_empty() {
            return Ok(None);
        }
        let (files, mut copies) = (Base::list(&[folder])?, Vec::new());
        for original in originals {
            let text = base::text(original)?;
            let is_copy = |path: &&PathBuf| *path != original && base::text(path).is_ok_and(|it| it == text);
            let Some(copy) = files.named_like(original).find(is_copy) else { return Ok(None) };
            copies.push((text.map_or(0, |text| text.len()), copy));
        }
        Ok(copies.into_iter().max().filter(|(size, _)| *size >= MIN_FLOOR).map(|(_, copy)| copy.clone()))
    }

    fn ignores(&self, path: &Path) -> bool {
        self.ignored.iter().any(|ignored| path.ancestors().any(|path| path.ends_with(ignored)))
    }
}
