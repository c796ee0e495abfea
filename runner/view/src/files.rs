//! The files of a record, the workspace that its patch makes, and the patch itself.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use examroom_grader::Task;
use examroom_runner::RunFolder;
use examroom_sandbox::trees::{ChangeKind, Kind, Patch, Tree};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::routes::{Answer, Refusal};
use crate::run::{MAX_ENTRIES, Run};

pub(crate) const DIFFS: [&str; 3] = ["agent/patch.diff", "agent/changes.txt", RunFolder::LIVE_PATCH];
const CHUNK_BYTES: u64 = 256 << 10;
const MAX_LISTED: usize = 2000;
/// Of a patch, and of the files that it changes together, for the workspace to be shown.
const MAX_PATCHED_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    #[default]
    Record,
    Workspace,
}

#[derive(Deserialize)]
pub(crate) struct Place {
    #[serde(default)]
    source: Source,
    #[serde(default)]
    path: PathBuf,
    #[serde(default)]
    offset: u64,
}

pub(crate) fn diff(run: &Run, place: Place) -> Answer {
    let Some((path, file)) = run.first(&DIFFS)? else { return Ok(Value::Null) };
    let mut chunk = chunk(&file, place.offset)?;
    chunk["is_frozen"] = (!path.ends_with(RunFolder::LIVE_PATCH)).into();
    Ok(chunk)
}

/// One folder's entries, with its folders first.
pub(crate) fn tree(run: &Run, place: Place) -> Answer {
    let (tree, patch) = match place.source {
        Source::Record => (run.tree.clone(), None),
        Source::Workspace => workspace(run).map(|(base, patch)| (base, Some(patch)))?,
    };
    let mut entries = BTreeMap::new();
    for entry in tree.list(&|folder| place.path.starts_with(folder), MAX_ENTRIES)? {
        let kind = match entry.kind {
            Kind::Folder => "folder",
            Kind::File => "file",
            Kind::Link => "link",
            Kind::Special => "special",
        };
        if entry.path.parent() == Some(&place.path) {
            entries.insert((entry.kind != Kind::Folder, entry.path), (kind, None));
        }
    }
    for (path, change) in patch.iter().flat_map(Patch::changes) {
        let Some(name) = path.strip_prefix(&place.path).ok().and_then(|rest| rest.iter().next()) else {
            continue;
        };
        let child = place.path.join(name);
        let (kind, change) = if child == path { ("file", change) } else { ("folder", ChangeKind::Modified) };
        entries.insert((kind != "folder", child), (kind, Some(change)));
    }
    let listed = entries.iter().take(MAX_LISTED).map(|((_, path), (kind, change))| json!({ "path": path.to_string_lossy(), "kind": kind, "change": change }));
    Ok(json!({ "total": entries.len(), "entries": Vec::from_iter(listed) }))
}

pub(crate) fn file(run: &Run, place: Place) -> Answer {
    let file = match place.source {
        Source::Record => run.tree.open_file(&place.path)?,
        Source::Workspace => patched(run, &place.path)?,
    };
    chunk(&file.ok_or_else(|| Refusal::missing("such file"))?, place.offset)
}

pub(crate) fn read_at(mut file: &File, offset: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(most).read_to_end(&mut bytes).map(|_| bytes)
}

/// It ends with a line where it can.
fn chunk(file: &File, offset: u64) -> Answer {
    let size = file.metadata()?.len();
    let offset = offset.min(size);
    let mut bytes = read_at(file, offset, CHUNK_BYTES)?;
    if let Some(last) = bytes.iter().rposition(|byte| *byte == b'\n').filter(|_| offset + CHUNK_BYTES < size)
    {
        bytes.truncate(last + 1);
    }
    let text = (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes));
    Ok(json!({ "bytes": size, "start": offset, "end": offset + bytes.len() as u64, "text": text }))
}

/// A result can name any path, so only a task with the digest that it names is read.
fn workspace(run: &Run) -> Answer<(Tree, Patch)> {
    let result = run.result.as_ref().filter(|result| !result.task_checksum.is_empty());
    let result = result.ok_or_else(|| Refusal::missing("task whose files this run began with"))?;
    let base = run.app.bases.with(result.task_checksum.as_ref(), |base| {
        let load = |dir: PathBuf| {
            Task::load(&dir).ok().filter(|task| task.digest == result.task_checksum)?.workspace()
        };
        if base.is_none() {
            *base =
                load(result.task_path().into()).or_else(|| load(crate::order::namesake(run.app, result)?));
        }
        base.clone()
    });
    let base = base
        .ok_or_else(|| Refusal::missing("workspace to show: its task has none, or has moved or changed"))?;
    let bytes = match run.first(&[DIFFS[0], DIFFS[2]])? {
        Some((path, _)) => run.tree.read(&path, MAX_PATCHED_BYTES)?,
        None => None,
    };
    Ok((Tree::open_as_is(&base)?, Patch::parse(bytes.unwrap_or_default())?))
}

/// For a file that the patch changes, the patch is applied to a copy of just the files that it names.
fn patched(run: &Run, wanted: &Path) -> Answer<Option<File>> {
    let (base, patch) = workspace(run)?;
    if patch.changes().all(|(path, _)| path != wanted) {
        return Ok(base.open_file(wanted)?);
    }
    let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
    let (copy, mut allowance) = (Tree::open(scratch.path())?, MAX_PATCHED_BYTES);
    let named = BTreeMap::from_iter(patch.changes());
    let leads_on =
        |folder: &Path| named.range(folder..).next().is_some_and(|(path, _)| path.starts_with(folder));
    for entry in base.list(&leads_on, MAX_ENTRIES)?.iter().filter(|entry| named.contains_key(&*entry.path)) {
        match entry.kind {
            Kind::Link => copy.symlink(&entry.path, &fs::read_link(base.path().join(&entry.path))?)?,
            Kind::File => {
                let bytes = base.read(&entry.path, allowance)?.unwrap_or_default();
                allowance -= bytes.len() as u64;
                copy.write(&entry.path, &bytes, entry.executable)?;
            }
            Kind::Folder | Kind::Special => {}
        }
    }
    patch.apply(&copy)?;
    Ok(copy.open_file(wanted)?)
}
