//! Changes to an image, as files before and after.

use std::path::Path;

use examroom_grader::Fault;
use examroom_sandbox::trees::{Entry, Kind, Tree};
use examroom_suite::Edit;

use super::Laid;

/// A layer knows no ignore rules.
const OUTPUT: [&str; 8] =
    [".git", ".gradle", ".pytest_cache", ".venv", "__pycache__", "build", "node_modules", "target"];

impl Laid {
    /// The files that it writes or deletes in `workdir`, apart from new ones in tools' folders.
    pub(crate) fn edits(&self, workdir: &Path) -> Result<Vec<Edit>, Fault> {
        let (files, layer) = (&self.machine.files, Tree::open(&self.folder)?);
        let workdir = files.real_path(workdir).unwrap_or(workdir.into());
        let is_work = |entry: &&Entry| {
            let path = Path::new("/").join(&entry.path);
            let Ok(inside) = path.strip_prefix(&workdir) else { return false };
            let is_in = |name: &&str| inside.parent().is_some_and(|it| it.iter().any(|part| part == *name));
            let is_output = is_in(&".git") || (OUTPUT.iter().any(is_in) && files.mode(&path).is_none());
            entry.kind != Kind::Folder && !is_output
        };
        let edit = |(number, entry): (usize, &Entry)| {
            let path = Path::new("/").join(&entry.path);
            Edit::numbered(number, path.strip_prefix(&workdir).unwrap_or(&path), || {
                let before = files.read(&path, Edit::MAX_BYTES + 1);
                if before.as_ref().is_some_and(|bytes| bytes.len() as u64 > Edit::MAX_BYTES) {
                    return Err(format!("it was over {} MiB", Edit::MAX_BYTES >> 20));
                }
                // The only special file of a layer is the mark of a deletion.
                let after = (entry.kind != Kind::Special).then(|| layer.read(&entry.path, Edit::MAX_BYTES));
                Ok([before, after.transpose().map_err(|error| error.to_string())?.flatten()])
            })
        };
        Ok(self.entries.iter().filter(is_work).enumerate().map(edit).collect())
    }
}
