//! Gives a tree its first commit, by writing git's files directly.
//!
//! Git itself would need a room, since the tree may be hostile, and takes longer than all the rest of a
//! short trial.

mod pack;

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use sha1::{Digest, Sha1};

use self::pack::{Id, Object, Pack};
use crate::{Entry, Error, Kind, Tree, names};

/// With a fixed date, the commit's id depends on the files alone.
const SIGNATURE: &str = "examroom <examroom@localhost> 946684800 +0000";
const SETTINGS: [(&str, &str); 3] = [
    ("HEAD", "ref: refs/heads/main\n"),
    (
        "config",
        "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\
         [user]\n\tname = examroom\n\temail = examroom@localhost\n",
    ),
    // Git converts nothing, so that a file is the same bytes to it and to the freeze.
    ("info/attributes", "* -text -ident -filter -working-tree-encoding\n"),
];
const MAX_ENTRIES: usize = 5_000_000;

/// A file or link, as the index and the trees name it.
struct Blob<'a> {
    path: &'a [u8],
    mode: u32,
    id: Id,
    meta: Metadata,
}

/// Commits every file and link under `root`, ignored or not, but for `skip` and names that git refuses. Each
/// entry becomes writable, as in a checkout. `root` must be a private copy with no `.git`.
pub fn commit_tree(root: &Path, skip: &[PathBuf], cancel: &AtomicBool) -> Result<(), Error> {
    let tree = Tree::open(root)?;
    let mut entries = tree.list(&|_| true, MAX_ENTRIES)?;
    let unlinked =
        entries.iter().filter(|entry| entry.kind != Kind::Link).map(|entry| root.join(&entry.path));
    for path in [root.to_owned()].into_iter().chain(unlinked) {
        make_writable(&path).map_err(|cause| Error::io("set the mode of", &path, cause))?;
    }
    entries.retain(|entry| !skip.iter().any(|skipped| entry.path.starts_with(skipped)));
    entries
        .retain(|entry| entry.kind.is_blob() && !names::git_refuses(bytes(entry), entry.kind == Kind::Link));
    entries.sort_by(|a, b| bytes(a).cmp(bytes(b)));

    let git = Path::new(".git");
    let write = |name: &str, bytes: &[u8]| tree.write(&git.join(name), bytes, false);
    SETTINGS.iter().try_for_each(|(name, text)| write(name, text.as_bytes()))?;
    write("objects/pack/draft", b"")?;
    let draft = root.join(git).join("objects/pack/draft");
    let failed = |cause| Error::io("write", &draft, cause);
    let mut pack = Pack::over(&draft).map_err(failed)?;
    let mut blobs = Vec::new();
    for entry in &entries {
        if cancel.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        let path = root.join(&entry.path);
        blobs.push(add_blob(&mut pack, entry, &path).map_err(|cause| Error::io("commit", &path, cause))?);
    }
    let top = hex::encode(add_trees(&mut pack, &blobs).map_err(failed)?);
    let commit = format!("tree {top}\nauthor {SIGNATURE}\ncommitter {SIGNATURE}\n\nInitial state\n");
    let commit = pack.add_bytes(Object::Commit, commit.as_bytes()).map_err(failed)?;
    let (name, pack_index) = pack.finish().map_err(failed)?;
    fs::rename(&draft, draft.with_file_name(format!("{name}.pack"))).map_err(failed)?;
    write(&format!("objects/pack/{name}.idx"), &pack_index)?;
    write("refs/heads/main", format!("{}\n", hex::encode(commit)).as_bytes())?;
    write("index", &index(&blobs))
}

fn make_writable(path: &Path) -> io::Result<()> {
    match path.symlink_metadata()?.mode() {
        mode if mode & 0o200 == 0 => fs::set_permissions(path, Permissions::from_mode(mode | 0o200)),
        _ => Ok(()),
    }
}

fn bytes(entry: &Entry) -> &[u8] {
    entry.path.as_os_str().as_bytes()
}

fn add_blob<'a>(pack: &mut Pack, entry: &'a Entry, path: &Path) -> io::Result<Blob<'a>> {
    let meta = path.symlink_metadata()?;
    let (mode, id) = if entry.kind == Kind::Link {
        (0o120_000, pack.add_bytes(Object::Blob, fs::read_link(path)?.as_os_str().as_bytes())?)
    } else {
        let mode = if entry.executable { 0o100_755 } else { 0o100_644 };
        (mode, pack.add(Object::Blob, meta.len(), File::open(path)?)?)
    };
    Ok(Blob { path: bytes(entry), mode, id, meta })
}

/// Returns the top tree. Whole paths sort as the names in git's trees do.
fn add_trees(pack: &mut Pack, blobs: &[Blob]) -> io::Result<Id> {
    let line = |mode: u32, name: &[u8], id: &Id| [format!("{mode:o} ").as_bytes(), name, b"\0", id].concat();
    // The folders on the way to the last blob, each with its lines so far.
    let (mut open, mut top): (Vec<(&[u8], Vec<u8>)>, _) = (Vec::new(), Vec::new());
    for blob in blobs.iter().map(Some).chain([None]) {
        let mut folders: Vec<_> =
            blob.iter().flat_map(|blob| blob.path.split(|byte| *byte == b'/')).collect();
        let name = folders.pop();
        let shared = open.iter().zip(&folders).take_while(|((open, _), folder)| open == *folder).count();
        while let Some((folder, lines)) = (open.len() > shared).then(|| open.pop()).flatten() {
            let id = pack.add_bytes(Object::Tree, &lines)?;
            open.last_mut().map_or(&mut top, |(_, lines)| lines).extend(line(0o40_000, folder, &id));
        }
        open.extend(folders[shared..].iter().map(|folder| (*folder, Vec::new())));
        if let Some((blob, name)) = blob.zip(name) {
            open.last_mut().map_or(&mut top, |(_, lines)| lines).extend(line(blob.mode, name, &blob.id));
        }
    }
    pack.add_bytes(Object::Tree, &top)
}

/// Version 2, which keeps the low 32 bits of each number.
fn index(blobs: &[Blob]) -> Vec<u8> {
    let mut out = [&b"DIRC"[..], &2u32.to_be_bytes(), &(blobs.len() as u32).to_be_bytes()].concat();
    for Blob { path, mode, id, meta } in blobs {
        let start = out.len();
        let times =
            [meta.ctime(), meta.ctime_nsec(), meta.mtime(), meta.mtime_nsec()].map(|time| time as u32);
        let rest = [meta.dev() as u32, meta.ino() as u32, *mode, meta.uid(), meta.gid(), meta.len() as u32];
        out.extend(times.into_iter().chain(rest).flat_map(u32::to_be_bytes));
        out.extend([id, &(path.len().min(0xfff) as u16).to_be_bytes()[..], path].concat());
        out.resize(out.len() + 8 - (out.len() - start) % 8, 0);
    }
    out.extend(Sha1::digest(&out));
    out
}
