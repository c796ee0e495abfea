//! Fingerprints and scans, through the crate's interface, with archives that real tools made.

// Clippy's exemption for tests does not reach their helpers.
#![allow(clippy::panic, clippy::unwrap_used)]

mod fingerprints;
mod folders;
mod formats;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;

use examroom_leaks::{Answer, Finding, Folder, Role, Scanner, Survey};
use tempfile::TempDir;

const BEFORE: &str = include_str!("../../../../tests/fixtures/ledger/before.txt");
const AFTER: &str = include_str!("../../../../tests/fixtures/ledger/after.txt");

/// A folder with `base/`, `solution/` and `tests/`. `before` and `after` lie beside them.
struct Task(TempDir);

impl Task {
    fn unsolved() -> Self {
        Self(TempDir::new().unwrap())
            .file("base/src/ledger.py", BEFORE)
            .file("before", BEFORE)
            .file("after", AFTER)
    }

    fn new() -> Self {
        Self::unsolved().patched("src/ledger.py", BEFORE, AFTER)
    }

    /// Adds this change to the solution's patch.
    fn patched(self, path: &str, before: &str, after: &str) -> Self {
        let task = self.file(&format!("base/{path}"), before).file(&format!("a/{path}"), before);
        let task = task.file(&format!("b/{path}"), after);
        task.sh("mkdir -p solution; git diff --no-index --no-prefix a b > solution/fix.patch || true");
        task
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// What a script prints.
    #[track_caller]
    fn sh(&self, script: &str) -> Vec<u8> {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.0.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "Test")
                .env(format!("GIT_{role}_EMAIL"), "t@example.test");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn scanner(&self) -> Scanner {
        self.scanner_of(Answer::default())
    }

    fn scanner_of(&self, mut answer: Answer) -> Scanner {
        answer.add(&folder(&self.path("solution")), Role::Solution).unwrap();
        answer.add(&folder(&self.path("tests")), Role::Tests).unwrap();
        Scanner::new(answer.fingerprint(Some(&folder(&self.path("base")))).unwrap(), &self.path("cache"))
            .unwrap()
    }

    fn survey(&self, name: &str) -> Survey {
        self.scanner().folder(&folder(&self.path(name))).unwrap()
    }
}

fn folder(path: &Path) -> Folder<'_> {
    static NEVER: AtomicBool = AtomicBool::new(false);
    Folder { path, hidden: &[], with_git: true, interrupt: &NEVER }
}

/// Fails if not all of it could be read.
#[track_caller]
fn is_hit(scanner: &Scanner, bytes: impl AsRef<[u8]>) -> bool {
    match scanner.bytes(bytes.as_ref()).unwrap() {
        Finding::Unread(why) => panic!("unread: {why}"),
        finding => finding != Finding::Clean,
    }
}
