//! What the tests share. A test starts with a [`Desk`].

mod desk;
pub(crate) mod images;
mod model;
mod origin;
mod process;
mod record;
mod server;
mod task;
mod terminal;
mod tools;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

pub(crate) use desk::Desk;
pub(crate) use model::{Asked, Model, Protocol, Turn, Usage};
pub(crate) use origin::{Origin, Reply};
pub(crate) use process::{Invoke, Ran, Running, parent_of, processes_with};
pub(crate) use record::Record;
pub(crate) use server::Server;
pub(crate) use task::Task;
pub(crate) use terminal::Terminal;
pub(crate) use tools::{shared_cache, tool};

/// Seconds that a test waits for anything, unless `EXAMROOM_TEST_PATIENCE` says. It only turns a hang into a
/// failure.
const PATIENCE: u64 = 900;

/// A random word that stands in for a secret or an answer. It is valid in host names and paths.
pub(crate) fn marker() -> String {
    let mut random = [0; 10];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty()).unwrap();
    format!("m{}", hex::encode(random))
}

/// Writes a file and its folders. One that starts with `#!` is made executable.
pub(crate) fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    let (path, content) = (path.as_ref(), content.as_ref());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
    let mode = if content.starts_with(b"#!") { 0o755 } else { 0o644 };
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[track_caller]
pub(crate) fn read(path: impl AsRef<Path>) -> String {
    match fs::read(&path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(error) => panic!("cannot read {}: {error}", path.as_ref().display()),
    }
}

/// The names in a folder, sorted. A missing folder has none.
pub(crate) fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

/// Polls until `condition` holds.
#[track_caller]
pub(crate) fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let chosen = std::env::var("EXAMROOM_TEST_PATIENCE").map(|seconds| seconds.parse().unwrap());
    let (start, patience) = (Instant::now(), Duration::from_secs(chosen.unwrap_or(PATIENCE)));
    while !condition() {
        assert!(start.elapsed() < patience, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub(crate) fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}
