//! Reads an archive that may be hostile. It is imported whole or not at all.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_runner::{Folders, RunFolder};
use percent_encoding::percent_decode_str;
use rustix::fs::FileType;
use zip::ZipArchive;

use super::{FORMAT_VERSION, MANIFEST, MAX_MANIFEST_BYTES, MAX_MEMBERS, Manifest, Member, RUNS, copy};
use crate::attempt::cut;

/// The most bytes that it may unpack to, for each of its own.
const MAX_RATIO: u64 = 200;
/// Folders are not in the size, so there may be only this many, and a few for each member.
const SPARE_FOLDERS: usize = 20_000;
const MAX_NAME_BYTES: usize = 16 << 10;
/// Once it is registered, no room sees a folder of this name.
const RECORDS: &str = "trajectories";

type Archive<'a> = ZipArchive<BufReader<&'a File>>;

/// The runs of an archive, in their new place.
#[derive(Debug)]
pub struct Imported {
    /// The folder that has them.
    pub folder: PathBuf,
    /// How many there are.
    pub runs: u64,
}

/// Unpacks `path` into a new folder in `out`, which is named by the manifest's hash.
pub fn import_zip(path: &Path, out: &Path, folders: &Folders) -> Result<Imported, Fault> {
    let refused =
        |why: String| Fault::input(printable(&format!("{} was not imported: {why}", path.display())));
    let file = File::open(path).map_err(|error| refused(error.to_string()))?;
    let mut zip = ZipArchive::new(BufReader::new(&file))
        .map_err(|error| refused(format!("it is no ZIP file ({error})")))?;
    let bytes = survey(&file, &mut zip).map_err(refused)?;
    let (manifest, digest) = manifest(&mut zip).map_err(refused)?;

    let [whole, partial] = RunFolder::IMPORT_PREFIXES;
    fs::create_dir_all(out).map_err(Fault::file("create", out))?;
    let folder = out.canonicalize().map_err(Fault::file("open", out))?.join(format!("{whole}{digest:.12}"));
    if folder.exists() {
        return Err(refused(format!("it is already in {}", folder.display())));
    }
    if rustix::fs::statvfs(out).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < bytes) {
        return Err(refused(format!("it needs {} MiB, which {} lacks", bytes >> 20, out.display())));
    }
    let draft = tempfile::Builder::new()
        .prefix(partial)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(folder.with_file_name(""));
    let draft = draft.map_err(Fault::file("write", out))?;
    let records = draft.path().join(RECORDS);
    fs::create_dir(&records).map_err(Fault::file("write", out))?;
    folders.register(&records)?;
    for member in &manifest.files {
        extract(&mut zip, member, &records)
            .map_err(|why| refused(format!("{}: {why}", cut(&member.name, 200))))?;
    }
    let runs = RunFolder::find_readable(&records).0.len() as u64;
    if runs == 0 {
        return Err(refused("it holds no run".into()));
    }
    fs::rename(draft.path(), &folder).map_err(Fault::file("write", &folder))?;
    folders.register(&folder.join(RECORDS)).map(|()| Imported { folder, runs })
}

/// Checks what the members say of themselves, and returns their size.
fn survey(file: &File, zip: &mut Archive) -> Result<u64, String> {
    if zip.len() > MAX_MEMBERS {
        return Err("it has over a million members".into());
    }
    if has_more_headers(file, zip.central_directory_start(), zip.len()).map_err(|error| error.to_string())? {
        return Err("two members have the same name".into());
    }
    let (mut bytes, mut folders, hasher) = (0u64, HashSet::new(), RandomState::new());
    let most_folders = SPARE_FOLDERS + 3 * zip.len();
    for index in 0..zip.len() {
        let member = zip.by_index_raw(index).map_err(|error| error.to_string())?;
        let (name, mode) = (String::from_utf8_lossy(member.name_raw()), member.unix_mode().unwrap_or(0));
        if member.is_dir()
            || !matches!(FileType::from_raw_mode(mode), FileType::RegularFile | FileType::Unknown)
        {
            return Err(format!("{} is a link, or otherwise no regular file", cut(&name, 200)));
        }
        let path = relative(&name)
            .ok_or_else(|| format!("{} is no plain path inside the archive", cut(&name, 200)))?;
        path.ancestors().skip(1).all(|folder| folders.insert(hasher.hash_one(folder)));
        if folders.len() > most_folders {
            return Err("it has too many folders for its files".into());
        }
        bytes = bytes.saturating_add(member.size());
    }
    match bytes / MAX_RATIO > file.metadata().map_err(|error| error.to_string())?.len() {
        true => Err(format!("it would unpack to over {MAX_RATIO} times its size")),
        false => Ok(bytes),
    }
}

/// The library keeps one member of each name, so the central directory is walked to find the others.
fn has_more_headers(mut file: &File, start: u64, known: usize) -> io::Result<bool> {
    let (mut header, before) = ([0; 46], file.stream_position()?);
    let mut reader = BufReader::new(file);
    reader.seek(SeekFrom::Start(start))?;
    for _ in 0..known {
        reader.read_exact(&mut header)?;
        let lengths = [28, 30, 32].map(|at| i64::from(u16::from_le_bytes([header[at], header[at + 1]])));
        reader.seek_relative(lengths.iter().sum())?;
    }
    reader.read_exact(&mut header[..4])?;
    file.seek(SeekFrom::Start(before)).map(|_| header.starts_with(b"PK\x01\x02"))
}

/// With its hash. It names each other member once.
fn manifest(zip: &mut Archive) -> Result<(Manifest, String), String> {
    let mut text = Vec::new();
    let member =
        zip.by_name(MANIFEST).map_err(|_| format!("it has no {MANIFEST}; make it with `examroom export`"))?;
    let most = member.size().min(MAX_MANIFEST_BYTES);
    let read = copy(MANIFEST, member.take(most), &mut text).map_err(|error| error.to_string())?;
    #[derive(serde::Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let damaged =
        |error: serde_json::Error| format!("{MANIFEST} is damaged: {}", cut(&error.to_string(), 200));
    if serde_json::from_slice::<Versioned>(&text).map_err(damaged)?.format_version > FORMAT_VERSION {
        return Err("it was written by a later examroom; upgrade to read it".into());
    }
    let manifest: Manifest = serde_json::from_slice(&text).map_err(damaged)?;
    let names: HashSet<_> = manifest.files.iter().map(|member| &*member.name).chain([MANIFEST]).collect();
    match [names.len(), manifest.files.len() + 1] == [zip.len(); 2] {
        true => Ok((manifest, read.sha256)),
        false => Err(format!("{MANIFEST} does not name each member once")),
    }
}

/// `records` holds only what this has made, which is never a link.
fn extract(zip: &mut Archive, wanted: &Member, records: &Path) -> io::Result<()> {
    let member = zip.by_name(&wanted.name)?;
    let size = member.size();
    let from = member.take(size);
    let found = match wanted.name.strip_prefix(RUNS).and_then(relative) {
        Some(path) => {
            let path = records.join(path);
            fs::create_dir_all(path.parent().unwrap_or(records))?;
            copy(&wanted.name, from, &mut File::create_new(path)?)?
        }
        None => copy(&wanted.name, from, &mut io::sink())?,
    };
    if found == *wanted {
        Ok(())
    } else {
        Err(io::Error::other("its contents are not those in the manifest"))
    }
}

/// A `.git` would make the folder a repository whose settings a stranger chose.
fn relative(name: &str) -> Option<PathBuf> {
    let part = |part: &str| {
        let bytes = Vec::from_iter(percent_decode_str(part));
        let is_special = matches!(&*bytes.to_ascii_lowercase(), b"" | b"." | b".." | b".git");
        (!is_special && !bytes.contains(&b'/') && !bytes.contains(&0))
            .then(|| OsStr::from_bytes(&bytes).to_owned())
    };
    (name.len() <= MAX_NAME_BYTES && !name.contains('\\')).then(|| name.split('/').map(part).collect())?
}
