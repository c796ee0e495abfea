//! A range of commits as pieces, any of which can be left out: each hunk of a build file, and each other file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use examroom_suite::trees::{ChangeKind, Patch, Tree};
use examroom_suite::{Fault, Repository, Revisions};
use serde::{Deserialize, Serialize};

use crate::project::{Files, is_under, xml};

const BUILD_FILES: [&str; 4] = ["pom.xml", "build.gradle", "build.gradle.kts", "gradle.properties"];

/// The indices of some pieces.
pub(super) type Part = BTreeSet<usize>;
/// The first line, from 0, and the number of lines: in the base, and then in the golden commit.
type Hunk = [usize; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Bucket {
    Build,
    Main,
    Test,
    Other,
}

/// Added and deleted lines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Split(BTreeMap<Bucket, u64>);

#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub(super) path: PathBuf,
    pub(super) bucket: Bucket,
    pub(super) lines: u64,
    pub(super) hunk: Option<Hunk>,
    /// Whether it changes what builds the project, which a new JDK calls for more often than anything else.
    pub(super) is_tooling: bool,
}

/// A file of the reference, as the ledger has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Kept {
    path: String,
    /// Without them, all of its changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hunks: Option<Vec<Hunk>>,
}

/// The base's build files with a part applied.
pub(super) struct Composed<'a> {
    revisions: &'a Revisions,
    kept: Vec<Kept>,
}

impl Bucket {
    pub(super) const ALL: [Self; 4] = [Self::Build, Self::Main, Self::Test, Self::Other];

    pub(super) fn of(path: &Path) -> Self {
        match path {
            _ if BUILD_FILES.iter().any(|name| path.ends_with(name)) => Self::Build,
            _ if is_under(path, "src/test") => Self::Test,
            _ if is_under(path, "src/main") => Self::Main,
            _ => Self::Other,
        }
    }
}

impl Split {
    pub(super) fn of<'a>(pieces: impl IntoIterator<Item = &'a Piece>) -> Self {
        let mut lines = BTreeMap::from(Bucket::ALL.map(|bucket| (bucket, 0)));
        pieces.into_iter().for_each(|piece| *lines.entry(piece.bucket).or_default() += piece.lines);
        Self(lines)
    }

    pub(super) fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// To three decimals.
    pub(super) fn other_share(&self) -> f64 {
        let other = self.0.get(&Bucket::Other).copied().unwrap_or_default();
        (other as f64 / self.total().max(1) as f64 * 1000.0).round() / 1000.0
    }
}

pub(super) fn pieces(repository: &Repository, revisions: &Revisions) -> Result<Vec<Piece>, Fault> {
    let diff = |options: &[&str], path: Option<&str>| {
        let start =
            ["--literal-pathspecs", "diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv"];
        repository.query(
            &[&start, options, &[&revisions.base_commit, &revisions.golden_commit, "--"], path.as_slice()]
                .concat(),
        )
    };
    let counts = diff(&["--numstat", "-z"], None)?;
    let counts = BTreeMap::from_iter(counts.split('\0').filter_map(|entry| {
        let [added, deleted, path] = Vec::from_iter(entry.splitn(3, '\t'))[..] else { return None };
        Some((path, [added, deleted].iter().filter_map(|count| count.parse::<u64>().ok()).sum()))
    }));
    let mut pieces = Vec::new();
    for (path, kind) in revisions.patch.changes() {
        let (name, bucket) = (path.to_string_lossy(), Bucket::of(path));
        let lines = counts.get(&*name).copied().unwrap_or_default();
        let whole =
            Piece { path: path.into(), bucket, lines, hunk: None, is_tooling: path.starts_with(".mvn") };
        let has_hunks = bucket == Bucket::Build && kind == ChangeKind::Modified;
        let Some(after) =
            read(&revisions.golden, &name).filter(|_| has_hunks && read(&revisions.base, &name).is_some())
        else {
            pieces.push(whole);
            continue;
        };
        let hunks = Vec::from_iter(
            diff(&["--patch", "--unified=0", "--text"], Some(&name))?.lines().filter_map(parse_hunk),
        );
        let tooling = tooling_lines(&after, name == "pom.xml");
        pieces.extend(hunks.iter().map(|&hunk @ [_, count, start, new_count]| {
            let is_tooling = tooling.range(start..start + new_count.max(1)).next().is_some();
            Piece { lines: (count + new_count) as u64, hunk: Some(hunk), is_tooling, ..whole.clone() }
        }));
        pieces.extend(hunks.is_empty().then_some(whole));
    }
    Ok(pieces)
}

/// The lines of a pom that are in its `build` or in the parent of the root, or that name a plug-in's version or Lombok.
fn tooling_lines(pom: &[u8], is_root: bool) -> BTreeSet<usize> {
    let root = xml::Element::parse(pom).unwrap_or_default();
    let is_tooling = |it: &&xml::Element| match &*it.name {
        "build" => true,
        "parent" => is_root,
        "dependency" => it.value("artifactId") == Some("lombok"),
        name => {
            name.ends_with("version") && ["plugin", "lombok", "jacoco"].iter().any(|word| name.contains(word))
        }
    };
    let ends = Vec::from_iter((0..pom.len()).filter(|at| pom[*at] == b'\n'));
    let line = |offset: usize| ends.partition_point(|end| *end < offset);
    root.descendants()
        .filter(is_tooling)
        .filter_map(|it| it.content.clone())
        .flat_map(|it| line(it.start)..=line(it.end))
        .collect()
}

/// What a part keeps, and a line for each file that it drops or cuts.
pub(super) fn describe(pieces: &[Piece], part: &Part) -> (Vec<Kept>, Vec<String>) {
    let (mut kept, mut dropped) = (Vec::new(), Vec::new());
    for of_file in Vec::from_iter(pieces.iter().enumerate()).chunk_by(|one, next| one.1.path == next.1.path) {
        let path = of_file[0].1.path.to_string_lossy().into_owned();
        let chosen =
            Vec::from_iter(of_file.iter().filter(|(at, _)| part.contains(at)).map(|(_, piece)| piece.hunk));
        match (chosen.len(), of_file.len()) {
            (0, _) => dropped.push(path),
            (some, all) if some == all => kept.push(Kept { path, hunks: None }),
            (some, all) => {
                dropped.push(format!("{path} ({} of {all} hunks)", all - some));
                kept.push(Kept { path, hunks: chosen.into_iter().collect() });
            }
        }
    }
    (kept, dropped)
}

impl<'a> Composed<'a> {
    pub(super) fn new(revisions: &'a Revisions, kept: Vec<Kept>) -> Self {
        Self { revisions, kept }
    }

    /// Its patch for the files that are `chosen`.
    pub(super) fn patch(&self, chosen: &dyn Fn(&Path) -> bool) -> Result<Patch, Fault> {
        let names = BTreeSet::from_iter(self.kept.iter().map(|kept| &*kept.path));
        let content = |kept: &Kept| {
            let misfit = || Fault::input(format_args!("bad row: its hunks do not fit {:?}", kept.path));
            Ok((kept.path.clone().into(), self.content(kept).ok_or_else(misfit)?))
        };
        let partly: Vec<_> = self
            .kept
            .iter()
            .filter(|kept| kept.hunks.is_some())
            .map(content)
            .collect::<Result<_, Fault>>()?;
        self.revisions.part(&|path| chosen(path) && names.contains(&*path.to_string_lossy()), &partly)
    }

    /// Some hunks of a pom without the others may not be XML.
    pub(super) fn is_well_formed(&self) -> bool {
        let mut cut = self.kept.iter().filter(|kept| kept.hunks.is_some() && kept.path.ends_with(".xml"));
        cut.all(|kept| self.content(kept).is_some_and(|bytes| xml::Element::parse(&bytes).is_ok()))
    }

    fn content(&self, Kept { path, hunks }: &Kept) -> Option<Vec<u8>> {
        let after = read(&self.revisions.golden, path)?;
        let Some(hunks) = hunks else { return Some(after) };
        let before = read(&self.revisions.base, path)?;
        let [old, new] =
            [&before, &after].map(|bytes| Vec::from_iter(bytes.split_inclusive(|byte| *byte == b'\n')));
        let (mut lines, mut done) = (Vec::<&[u8]>::new(), 0);
        for &[start, count, new_start, new_count] in hunks {
            lines.extend(old.get(done..start)?.iter().chain(new.get(new_start..)?.get(..new_count)?));
            done = start.checked_add(count)?;
        }
        lines.extend(old.get(done..)?);
        Some(lines.concat())
    }
}

impl Files for Composed<'_> {
    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self
            .kept
            .iter()
            .find(|kept| kept.path == path)
            .map_or_else(|| read(&self.revisions.base, path), |it| self.content(it)))
    }
}

fn read(side: &Path, path: &str) -> Option<Vec<u8>> {
    Tree::open_as_is(side).and_then(|tree| tree.read(path.as_ref(), xml::MAX_BYTES)).ok()?
}

/// `@@ -3,2 +3 @@`. An empty range is given by the line before it.
fn parse_hunk(line: &str) -> Option<Hunk> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let range = |text: &str| {
        let (first, count) = text.split_once(',').unwrap_or((text, "1"));
        let (first, count): (usize, usize) = (first.parse().ok()?, count.parse().ok()?);
        Some((first.saturating_sub(count.min(1)), count))
    };
    let ((start, count), (new_start, new_count)) = (range(old)?, range(new)?);
    Some([start, count, new_start, new_count])
}
