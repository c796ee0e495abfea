//! Java levels along a repository's history, and the commit at which it came to 17.

use std::collections::{BTreeSet, HashMap};

use examroom_suite::{Blobs, Fault, Repository};

use crate::TARGET_JDK;
use crate::project::{Files, LevelReader, Levels, Parents, xml};

/// What a level is read from.
const BUILD_FILES: [&str; 5] = ["pom.xml", ".gradle", ".gradle.kts", "gradle.properties", "maven.config"];
const MAX_PATH_BYTES: usize = 1000;
const MAX_MERGES: usize = 20;

pub(super) struct History<'a> {
    repository: &'a Repository,
    reader: LevelReader<'a>,
    known: HashMap<String, Levels>,
    blobs: Blobs,
    /// The poms that have other names.
    others: BTreeSet<String>,
}

struct Commit<'a> {
    id: &'a str,
    repository: &'a Repository,
    blobs: &'a mut Blobs,
    others: &'a mut BTreeSet<String>,
}

impl Files for Commit<'_> {
    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>, Fault> {
        if !BUILD_FILES.iter().any(|name| path.ends_with(name)) {
            if path.contains('\0') || path.len() > MAX_PATH_BYTES {
                return Ok(None);
            }
            let entry = self.repository.query(&[
                "--literal-pathspecs",
                "ls-tree",
                "--full-tree",
                self.id,
                "--",
                path,
            ])?;
            let [_, "blob", id, ..] = Vec::from_iter(entry.split_whitespace())[..] else { return Ok(None) };
            self.repository.gather([id])?;
            self.others.insert(path.into());
        }
        self.blobs.read(&format!("{}:{path}", self.id), xml::MAX_BYTES)
    }
}

impl<'a> History<'a> {
    /// Gets the build files of `commits`, and with `range` those of all commits between the first and the last.
    pub(super) fn open(
        repository: &'a Repository,
        parents: &'a Parents,
        commits: &[&str],
        range: bool,
    ) -> Result<Self, Fault> {
        let mut listing = String::new();
        for commit in commits {
            listing += &repository.query(&["ls-tree", "-r", "--full-tree", commit])?;
        }
        if let ([first, .., last], true) = (commits, range) {
            let options =
                ["log", "--raw", "--format=", "--no-renames", "--no-abbrev", "-m", "--no-show-signature"];
            listing += &repository.query(&[&options[..], &[&format!("{first}..{last}")]].concat())?;
        }
        // Both have ids before a tab, and the path after it.
        let is_wanted = |(_, path): &(&str, &str)| {
            BUILD_FILES.iter().any(|name| path.trim_end_matches('"').ends_with(name))
        };
        let entries = listing.lines().filter_map(|line| line.split_once('\t')).filter(is_wanted);
        let ids = entries
            .filter(|(fields, _)| !fields.contains("160000 "))
            .flat_map(|(fields, _)| fields.split(' '));
        repository.gather(ids.filter(|id| id.len() >= 40 && id.contains(|c| c != '0')))?;
        let (reader, blobs) = (LevelReader::new(parents), repository.blobs()?);
        let mut history = Self { repository, reader, known: HashMap::new(), blobs, others: BTreeSet::new() };
        commits.iter().try_for_each(|commit| history.levels(commit).map(drop)).map(|()| history)
    }

    pub(super) fn levels(&mut self, commit: &str) -> Result<Levels, Fault> {
        if let Some(levels) = self.known.get(commit) {
            return Ok(levels.clone());
        }
        let Self { repository, reader, blobs, others, .. } = self;
        let levels = reader.read(&mut Commit { id: commit, repository, blobs, others })?;
        self.known.insert(commit.into(), levels.clone());
        Ok(levels)
    }

    pub(super) fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool, Fault> {
        Ok(self.repository.query(&["rev-list", "-n", "1", older, "--not", newer])?.is_empty())
    }

    pub(super) fn parents(&self, commit: &str) -> Result<Vec<String>, Fault> {
        Ok(self.repository.query(&["rev-parse", &format!("{commit}^@")])?.lines().map(Into::into).collect())
    }

    /// The commit from which on `tip`'s line stays at the target or above. A move that was taken back does not
    /// count, and one that a merge brought in is followed into its branch.
    pub(super) fn golden(&mut self, base: &str, tip: &str) -> Result<Option<String>, Fault> {
        let (mut golden, mut tip) = (None, tip.to_owned());
        for _ in 0..MAX_MERGES {
            let Some(found) = self.last_rise(base, &tip)? else { break };
            if !self.is_ancestor(base, &found)? {
                break;
            }
            let merged = self.parents(&found)?.into_iter().nth(1);
            golden = Some(found);
            match merged {
                Some(merged) if self.levels(&merged)?.least() >= Some(TARGET_JDK) => tip = merged,
                _ => break,
            }
        }
        Ok(golden)
    }

    /// The levels at `tip`, or if they cannot be read there, at the last commit before it where they can.
    pub(super) fn latest_levels(&mut self, base: &str, tip: &str) -> Result<Option<Levels>, Fault> {
        for commit in self.build_changes(base, tip)?.lines() {
            if self.levels(commit)?.least().is_some() {
                return self.levels(commit).map(Some);
            }
        }
        Ok(None)
    }

    /// A commit whose level cannot be read is passed over.
    fn last_rise(&mut self, base: &str, tip: &str) -> Result<Option<String>, Fault> {
        let mut rise = None;
        for commit in self.build_changes(base, tip)?.lines() {
            match self.levels(commit)?.least() {
                Some(level) if level >= TARGET_JDK => rise = Some(commit.to_owned()),
                Some(_) => break,
                None => {}
            }
        }
        Ok(rise)
    }

    /// The commits of `tip`'s own line that change a build file, the newest first.
    fn build_changes(&self, base: &str, tip: &str) -> Result<String, Fault> {
        let (range, others) =
            (format!("{base}..{tip}"), self.others.iter().map(|path| format!(":(literal){path}")));
        let patterns = Vec::from_iter(BUILD_FILES.iter().map(|name| format!("*{name}")).chain(others));
        let arguments = ["rev-list", "--first-parent", &range, "--"].into_iter();
        self.repository.query(&Vec::from_iter(arguments.chain(patterns.iter().map(|it| &**it))))
    }
}
