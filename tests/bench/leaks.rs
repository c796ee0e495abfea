//! Measures the scan for the answer on one core: `tests/run bench_leaks`. See docs/performance.md.

// A benchmark that cannot be set up should stop with the cause.
#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use examroom_leaks::{Answer, Coding, Finding, Folder, Role, Scanner};
use flate2::Compression;
use flate2::write::GzEncoder;
use zip::write::SimpleFileOptions;

const TEXT_BYTES: usize = 256 << 20;
const ROUNDS: u8 = 5;
/// The checkout's sources are the text. Those of the last folder, respelt, are the answer.
const SOURCES: [&str; 5] = ["docs", "proxy", "runner", "sandbox", "policies"];

type Files<'a> = &'a mut dyn Iterator<Item = (String, &'a [u8])>;
type Packer = fn(File, Files);

fn main() {
    let (scratch, root) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    let texts = SOURCES
        .map(|folder| Vec::from_iter(files(&root.join(folder)).iter().map(|it| fs::read(it).unwrap())));
    let scanner = scanner(&texts[SOURCES.len() - 1], scratch.path());
    let texts = texts.concat();
    let once: usize = texts.iter().map(Vec::len).sum();
    let copies = TEXT_BYTES.div_ceil(once);
    let packers: [(&str, Packer); 3] = [
        ("Plain text", |file, files| {
            let mut file = BufWriter::new(file);
            files.for_each(|(_, text)| file.write_all(text).unwrap());
        }),
        (".tar.gz", |file, files| tar(GzEncoder::new(file, Compression::default()), files)),
        (".zip", zip),
    ];
    println!("| Form | MB/s of unpacked text | Peak memory (MiB) |\n|---|---|---|");
    for (form, (name, pack)) in (0..).zip(packers) {
        let path = scratch.path().join("object");
        let all = texts.iter().cycle().take(copies * texts.len()).enumerate();
        pack(File::create(&path).unwrap(), &mut all.map(|(index, text)| (index.to_string(), &text[..])));
        let mut seconds = Vec::from_iter((0..ROUNDS).map(|round| {
            // A hash that it has seen would be answered from memory.
            let (started, hash) = (Instant::now(), [form * ROUNDS + round; 32]);
            assert_eq!(
                scanner.download(File::open(&path).unwrap(), hash, Coding::Evident).unwrap(),
                Finding::Clean
            );
            started.elapsed().as_secs_f64()
        }));
        seconds.sort_by(f64::total_cmp);
        let speed = (copies * once) as f64 / 1e6 / seconds[seconds.len() / 2];
        println!("| {name} | {speed:.0} | {} |", peak_mebibytes());
    }
}

fn scanner(texts: &[Vec<u8>], scratch: &Path) -> Scanner {
    let (path, never, mut answer) = (scratch.join("solution"), AtomicBool::new(false), Answer::default());
    let respelt = |text: &[u8]| String::from_utf8_lossy(text).replace('e', "3").replace('t', "e");
    fs::create_dir(&path).unwrap();
    for (index, text) in texts.iter().enumerate() {
        fs::write(path.join(index.to_string()), respelt(text)).unwrap();
    }
    answer
        .add(&Folder { path: &path, hidden: &[], with_git: false, interrupt: &never }, Role::Solution)
        .unwrap();
    let scanner = Scanner::new(answer.fingerprint(None).unwrap(), scratch).unwrap();
    assert!(matches!(scanner.bytes(respelt(&texts.concat()).as_bytes()).unwrap(), Finding::Hit(_)));
    println!("The answer is {} kB in {} files.\n", texts.concat().len() / 1000, texts.len());
    scanner
}

fn tar(out: impl Write, files: Files) {
    let mut archive = tar::Builder::new(out);
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, name, text).unwrap();
    }
}

fn zip(out: File, files: Files) {
    let mut archive = zip::ZipWriter::new(BufWriter::new(out));
    for (name, text) in files {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(text).unwrap();
    }
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// That of the whole process so far, with the making of the archives.
fn peak_mebibytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}
