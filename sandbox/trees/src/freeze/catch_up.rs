//! Bringing a snapshot up to date with changes that have reached the base.

use std::path::Path;

use super::Sides;
use super::compare::is_same;
use crate::copy::{Blob, Was};
use crate::cursor::Access;
use crate::meta::Meta;
use crate::{Error, Snapshot, Tree, names};

impl Snapshot {
    /// Readies a stored snapshot for more work. Those of `paths` at which the two trees now agree, as they do
    /// once an earlier patch is applied, count as if they had just been copied.
    pub fn catch_up<'a>(
        &mut self,
        base: &Tree,
        work: &Tree,
        paths: impl IntoIterator<Item = &'a Path>,
    ) -> Result<(), Error> {
        let mut sides =
            Sides { base: base.cursor(Access::AsIs)?, work: work.cursor(Access::Read)?, upper: None };
        self.base_root = sides.base.id();
        for path in paths {
            let path = names::relative(path)?;
            let is_blob = |meta: &Meta| meta.kind.is_blob();
            match (sides.base.look_up(&path)?.filter(is_blob), sides.work.look_up(&path)?.filter(is_blob)) {
                (None, None) if matches!(self.find(&path), Some(Was::Blob(_))) => self.set(&path, None),
                (Some(old), Some(new)) if is_same(&mut sides, &path, &old, &new)? => {
                    let (mut blob, (folder, name)) = (Blob::new(&old, &new), names::split(&path));
                    blob.allow_for_races(sides.work.reach(folder)?, name, 0, 0)?;
                    self.set(&path, Some(Was::Blob(blob)));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
