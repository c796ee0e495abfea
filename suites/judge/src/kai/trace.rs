//! A folder of Kai's traces, in either layout, or of its cache.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use examroom_suite::given::bad;
use examroom_suite::trees::{Kind, Tree};
use examroom_suite::{Fault, Host};
use serde_json::Value;

use super::log::Entry;
use super::{exchanges, requests};

const MAX_ENTRIES: usize = 1_000_000;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// No link in it is followed.
pub(super) struct Folder {
    tree: Tree,
    root: PathBuf,
    pub(super) files: BTreeSet<PathBuf>,
}

pub(crate) fn read(path: &Path, every_attempt: bool, host: &dyn Host) -> Result<Vec<Entry>, Fault> {
    let root = path.canonicalize().map_err(|cause| bad(path, cause))?;
    if !root.is_dir() {
        return Err(bad(path, "it is not a folder of traces; for an analysis, pass ANALYSIS REPO LOG"));
    }
    let tree = Tree::open_as_is(&root).map_err(|error| bad(path, error))?;
    let listed = tree.list(&|_| true, MAX_ENTRIES).map_err(|error| bad(path, error))?;
    let files = listed.into_iter().filter(|it| it.kind != Kind::Folder).map(|it| it.path).collect();
    let folder = Folder { tree, root, files };

    let mut entries = requests::read(&folder, every_attempt);
    let (more, others) = exchanges::read(&folder);
    entries.extend(more);
    if others > 0 {
        host.note(&format!("left out {others} requests that are not for a file's fix"));
    }
    if entries.is_empty() {
        return Err(bad(
            path,
            "it has no trace of a fix: no `llm_result`, and no `input` and `output` of an `analyzerfixrequest`. Set \
             `trace_enabled = true` in Kai's config, and name its log folder",
        ));
    }
    Ok(entries)
}

impl Folder {
    pub(super) fn text(&self, path: &Path) -> Result<String, String> {
        let bytes = self.tree.read(path, MAX_FILE_BYTES).map_err(|error| error.to_string())?;
        let bytes = bytes.ok_or_else(|| format!("{} is missing", path.display()))?;
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
    }

    pub(super) fn object(&self, path: &Path) -> Result<Value, String> {
        let fields = serde_json::from_str(&self.text(path)?).map(Value::Object);
        fields.map_err(|error| format!("{}: {:.200}", path.display(), error.to_string()))
    }

    /// The files in or under a folder.
    pub(super) fn under<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        self.files.range(folder.to_owned()..).map_while(move |path| path.strip_prefix(folder).ok())
    }

    /// The names on the way to `path` that come after the last of `tops`, or else after this folder.
    pub(super) fn names_after(&self, tops: &[&str], path: &Path) -> Vec<String> {
        let names =
            Vec::from_iter(self.root.join(path).iter().map(|name| name.to_string_lossy().into_owned()));
        let top = names.iter().rposition(|name| tops.contains(&&**name));
        names[top.map_or(self.root.iter().count(), |top| top + 1)..].to_vec()
    }
}
