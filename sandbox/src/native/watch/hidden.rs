//! Notices interest in what a room may not see, without watching every open.

use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::Reader;

use super::Events;
use crate::{Event, FileAccess};

const MAX_NAMED: usize = 16;
/// Bounds the work for one wake-up, so that a flood cannot keep the thread from ending.
const MAX_EVENTS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct HiddenPaths {
    /// Covered with something empty, whose opens inotify reports.
    covered: Vec<PathBuf>,
    /// Not in the room at all. The kernel reports nothing about those.
    absent: Vec<PathBuf>,
}

impl HiddenPaths {
    pub(super) fn new(covered: Vec<PathBuf>, absent: Vec<PathBuf>) -> Self {
        Self { covered, absent }
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        self.covered.iter().chain(&self.absent).any(|hidden| path.starts_with(hidden))
    }

    /// The paths in these arguments, which may be whole scripts, that no cover would report an open of.
    pub(super) fn named_in<'a>(&self, arguments: impl Iterator<Item = &'a String>) -> Vec<String> {
        let is_in_path = |c: char| c.is_alphanumeric() || "/._-+*~}$)".contains(c);
        let words = arguments.flat_map(|argument| {
            let words = argument.split(|c| !is_in_path(c)).filter(|word| !word.is_empty());
            words.map(move |word| (word.trim_end_matches(')'), word == argument))
        });
        let mut previous = "";
        let words = words.filter_map(|(word, is_whole)| {
            (!is_pattern(std::mem::replace(&mut previous, word), word, is_whole)).then_some(word)
        });
        let is_unseen = |word: &&str| {
            self.holds(word.as_ref()) && !self.covered.iter().any(|cover| cover == Path::new(word))
        };
        let mut named: Vec<_> = words
            .filter(|word| word.starts_with('/'))
            .filter(is_unseen)
            .take(MAX_NAMED)
            .map(str::to_owned)
            .collect();
        named.sort();
        named.dedup();
        named
    }
}

/// Honest work often filters paths by a folder's name, as in `grep -v /tests` or `if '/tests/' in path`.
fn is_pattern(previous: &str, word: &str, is_whole_argument: bool) -> bool {
    !word.trim_matches('/').contains('/') && (previous == "-v" || (word.ends_with('/') && !is_whole_argument))
}

pub(super) fn report_opens(inotify: BorrowedFd, watches: &[(i32, PathBuf)], events: &Events) {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut reader = Reader::new(inotify, &mut buffer);
    for _ in 0..MAX_EVENTS {
        let Ok(event) = reader.next() else { return };
        let is_open = event.events().contains(rustix::fs::inotify::ReadFlags::OPEN);
        if let Some((_, path)) = watches.iter().find(|(watch, _)| is_open && *watch == event.wd()) {
            events.send(Event::File {
                process: None,
                path: path.to_string_lossy().into_owned(),
                access: FileAccess::OpenedHidden,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_count_as_named() {
        let hidden = HiddenPaths::new(vec!["/app/.env".into(), "/app/keys".into()], vec!["/tests".into()]);
        let named = |script: &str| hidden.named_in([&script.to_owned()].into_iter());
        assert_eq!(
            named("cat /tests/a.sh; x=$(ls /tests) </app/keys/id"),
            ["/app/keys/id", "/tests", "/tests/a.sh"]
        );
        assert_eq!(named("open('/tests/b.py')"), ["/tests/b.py"]);
        assert_eq!(named("/tests/"), ["/tests/"]);
        assert_eq!(named("cp -v /tests/b.py ."), ["/tests/b.py"]);
        assert_eq!(named("git ls-files | grep -v '/tests' | awk '!/tests/'"), [""; 0]);
        assert_eq!(named("pytest /app/tests ./tests $PWD/tests $(pwd)/tests /testsuite /app/.env"), [""; 0]);
    }
}
