//! What is read back from a run: its audit log, and its terminal's output.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use examroom_proxy::{ChainHead, audit_marks, compare_audit, read_audit};
use examroom_sandbox::native::Screen;
use tempfile::NamedTempFile;

const SEALED: &[u8] = include_bytes!("../seeds/records/audit.jsonl");
/// The hash of its last line.
const HEAD: &str = "fe75b09860e9f1ce58fc44ceee65b235455e2b5c861e428ca73ab63fc79daa99";

static LOG: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
static MARKS: LazyLock<Vec<u8>> = LazyLock::new(|| {
    fs::write(LOG.path(), SEALED).unwrap();
    audit_marks(LOG.path()).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_log(bytes);
    check_screen(bytes);
});

/// The sealed log passes, and no other does.
fn check_log(bytes: &[u8]) {
    let head = ChainHead { records: MARKS.len() as u64 / 8, sha256: HEAD.into() };
    fs::write(LOG.path(), bytes).unwrap();
    let damages = compare_audit(LOG.path(), &MARKS, &head).unwrap();
    assert_eq!(damages.is_empty(), bytes == SEALED);
    let errors = read_audit(LOG.path()).unwrap().filter_map(|record| record.map(|it| it.url()).err());
    for message in damages.iter().map(ToString::to_string).chain(errors.map(|error| error.to_string())) {
        assert!(!message.contains(char::is_control), "{message:?}");
    }
}

/// What passes is text and the sequences that draw, and passes again as it is.
fn check_screen(bytes: &[u8]) {
    let shown = String::from_utf8(Screen::default().filter(bytes)).unwrap();
    assert!(shown.chars().all(|c| !c.is_control() || matches!(c, '\x07'..='\r' | '\x1b')));
    for sequence in shown.split('\x1b').skip(1) {
        assert!(sequence.starts_with(['[', '(', '7', '8', 'D', 'E', 'M', '=', '>']), "{sequence:?}");
    }
    assert_eq!(Screen::default().filter(shown.as_bytes()), shown.as_bytes());
}
