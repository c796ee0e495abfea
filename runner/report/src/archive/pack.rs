//! Writes an archive.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use examroom_grader::Fault;
use examroom_runner::{Export, RunFolder};
use examroom_sandbox::trees::{Kind, Tree};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{FORMAT_VERSION, MANIFEST, MAX_MEMBERS, Manifest, Member, RUNS, copy};
use crate::Board;

const ENCODED: &AsciiSet = &CONTROLS.add(b'%').add(b'\\').add(b':');

struct Packer<'a> {
    zip: ZipWriter<BufWriter<&'a File>>,
    members: Vec<Member>,
}

/// Writes the runs in or under `dir` to `to`, and returns their number. `note` hears of what is left out.
pub fn export_zip(dir: &Path, to: &File, note: &dyn Fn(&str)) -> Result<u64, Fault> {
    let runs = RunFolder::find_all(&[dir.into()])?;
    let top = dir.canonicalize().unwrap_or_default();
    let (mut packer, mut count) =
        (Packer { zip: ZipWriter::new(BufWriter::new(to)), members: Vec::new() }, 0);
    for run in &runs {
        if run.is_live() {
            note(&format!("left out {}: it is still going on", run.path().display()));
            continue;
        }
        let inside = run.path().strip_prefix(&top).ok().filter(|path| *path != Path::new(""));
        packer.add_run(run, inside.unwrap_or(run.path().file_name().unwrap_or_default().as_ref()), note)?;
        count += 1;
    }
    if count == 0 {
        return Err(Fault::input("no run has ended yet; export it once one has"));
    }
    let sheet = Board::of(&Export::find(dir)?).csv(true)?;
    packer.add("results.csv", &sheet[..], sheet.len() as u64)?;
    let manifest = Manifest { format_version: FORMAT_VERSION, files: std::mem::take(&mut packer.members) };
    let manifest = serde_json::to_vec(&manifest).map_err(Fault::host)?;
    packer.add(MANIFEST, &manifest[..], manifest.len() as u64)?;
    let written = packer.zip.finish().map_err(io::Error::from).and_then(|it| Ok(it.into_inner()?));
    written.map(|_| count).map_err(unwritten)
}

impl Packer<'_> {
    fn add_run(&mut self, run: &RunFolder, place: &Path, note: &dyn Fn(&str)) -> Result<(), Fault> {
        let is_record = |path: &Path| path != Path::new(RunFolder::RESCUED) && !path.ends_with(".git");
        let tree = Tree::open_as_is(run.path())?;
        for entry in tree.list(&is_record, MAX_MEMBERS)? {
            match (entry.kind, is_record(&entry.path)) {
                (Kind::Folder, true) => {}
                (Kind::File, true) => {
                    let path = place.join(&entry.path);
                    let name = format!("{RUNS}{}", percent_encode(path.as_os_str().as_bytes(), ENCODED));
                    let Some(file) = tree.open_file(&entry.path)? else { continue };
                    self.add(&name, file, entry.size)?;
                }
                _ => note(&format!(
                    "left out {}: it is no file of a record",
                    run.path().join(&entry.path).display()
                )),
            }
            if self.members.len() + 2 > MAX_MEMBERS {
                return Err(Fault::input(
                    "an archive holds at most a million files; export fewer runs at a time",
                ));
            }
        }
        Ok(())
    }

    /// The fastest level never shrinks a file by as much as an import refuses.
    fn add(&mut self, name: &str, from: impl Read, bytes: u64) -> Result<(), Fault> {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Deflated)
            .compression_level(Some(1))
            .large_file(bytes > 1 << 31);
        self.zip.start_file(name, options).map_err(|error| unwritten(error.into()))?;
        self.members.push(copy(name, from.take(bytes), &mut self.zip).map_err(unwritten)?);
        Ok(())
    }
}

fn unwritten(error: io::Error) -> Fault {
    Fault::host(format_args!("cannot write the archive: {error}"))
}
