//! The base's ignore rules, and which of its files count in spite of them.

use std::path::Path;

use gix_glob::Pattern;
use gix_glob::pattern::Case;
use gix_glob::wildmatch::Mode;

use super::index::Index;
use super::{FreezeOptions, Tracked};
use crate::cursor::Folder;
use crate::names::{self, as_path};
use crate::{Error, Kind, Tree};

const MAX_RULES_BYTES: u64 = 1 << 20;
const MAX_POINTER_BYTES: u64 = 8192;

/// The rules in force in one folder of a walk.
pub(super) struct Rules {
    tracked: Tracked,
    extra: Vec<Pattern>,
    /// One for each folder from the root down.
    scopes: Vec<Scope>,
}

struct Scope {
    folder: Vec<u8>,
    /// A later pattern overrides an earlier one.
    patterns: Vec<Pattern>,
    repository: Option<Repository>,
}

struct Repository {
    git_folder: Tree,
    index: Option<Index>,
}

impl Rules {
    pub(super) fn new(options: &FreezeOptions<'_>) -> Rules {
        let extra = parse(options.ignore.join("\n").as_bytes()).collect();
        Rules { tracked: options.tracked, extra, scopes: Vec::new() }
    }

    /// Adds the rules of the base's folder at `path`, given what its `.gitignore` and `.git` are.
    pub(super) fn enter(
        &mut self,
        path: &[u8],
        base: Option<Folder<'_>>,
        gitignore: Option<Kind>,
        git: Option<Kind>,
    ) -> Result<(), Error> {
        let mut scope = Scope { folder: path.to_vec(), patterns: Vec::new(), repository: None };
        if let Some(base) = base {
            if let Some(git_folder) = self.git_folder(base, git)? {
                scope.patterns.extend(parse(&self.excludes(&git_folder)?));
                scope.repository = Some(Repository { git_folder, index: None });
            }
            // Git does not follow a linked .gitignore either.
            if gitignore == Some(Kind::File) {
                scope.patterns.extend(parse(&base.read(b".gitignore", MAX_RULES_BYTES)?.unwrap_or_default()));
            }
        }
        self.scopes.push(scope);
        Ok(())
    }

    pub(super) fn leave(&mut self) {
        self.scopes.pop();
    }

    /// Whether an entry of the current folder is ignored in its own right.
    pub(super) fn ignores(&self, path: &[u8], is_folder: bool) -> bool {
        let decide = |patterns: &[Pattern], path: &[u8]| {
            let name_at = memchr::memrchr(b'/', path).map(|slash| slash + 1);
            let matches = |pattern: &&Pattern| {
                let mode = Mode::NO_MATCH_SLASH_LITERAL;
                pattern.matches_repo_relative_path(
                    path.into(),
                    name_at,
                    Some(is_folder),
                    Case::Sensitive,
                    mode,
                )
            };
            patterns.iter().rev().find(matches).map(|pattern| !pattern.is_negative())
        };
        let by_scope = |scope: &Scope| decide(&scope.patterns, names::below(&scope.folder, path)?);
        let mut scopes = self.scopes.iter().rev().filter(|scope| !scope.patterns.is_empty());
        decide(&self.extra, path).or_else(|| scopes.find_map(by_scope)).unwrap_or(false)
    }

    /// Whether an ignored file of the base, or anything in an ignored folder of it, counts.
    pub(super) fn tracks(&mut self, path: &[u8], is_folder: bool) -> Result<bool, Error> {
        if self.tracked == Tracked::All {
            return Ok(true);
        }
        for scope in self.scopes.iter_mut().rev() {
            if let (Some(repository), Some(inner)) =
                (&mut scope.repository, names::below(&scope.folder, path))
            {
                let index = match &mut repository.index {
                    Some(index) => index,
                    unread => unread.insert(Index::read(&repository.git_folder)?),
                };
                // A submodule is a folder here and a single entry in the index.
                if index.has(inner) || (is_folder && index.has_under(inner)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn git_folder(&self, base: Folder<'_>, git: Option<Kind>) -> Result<Option<Tree>, Error> {
        match git {
            Some(Kind::Folder) => Tree::inside(base, b".git"),
            // A linked worktree or a submodule. Only a user's tree may point outside itself.
            Some(Kind::File) if self.tracked == Tracked::Index => {
                let pointer = base.read(b".git", MAX_POINTER_BYTES)?.unwrap_or_default();
                let folder = base.root.join(as_path(base.path));
                Ok(pointer.strip_prefix(b"gitdir: ").and_then(|target| follow(&folder, target)))
            }
            _ => Ok(None),
        }
    }

    /// The contents of `info/exclude`, which linked worktrees share with the main one.
    fn excludes(&self, git_folder: &Tree) -> Result<Vec<u8>, Error> {
        let common = match self.tracked {
            Tracked::Index => read_plain(git_folder, "commondir", MAX_POINTER_BYTES)?,
            Tracked::All => None,
        };
        let common = common.and_then(|target| follow(git_folder.path(), &target));
        Ok(read_plain(common.as_ref().unwrap_or(git_folder), "info/exclude", MAX_RULES_BYTES)?
            .unwrap_or_default())
    }
}

/// Reads a file of git's, taking a link or the like for no file.
pub(super) fn read_plain(tree: &Tree, path: &str, max_bytes: u64) -> Result<Option<Vec<u8>>, Error> {
    match tree.read(Path::new(path), max_bytes) {
        Err(Error::WrongKind { .. }) => Ok(None),
        other => other,
    }
}

/// A pointer that leads nowhere means that there is no repository.
fn follow(from: &Path, target: &[u8]) -> Option<Tree> {
    Tree::open_as_is(&from.join(as_path(target.trim_ascii_end()))).ok()
}

fn parse(lines: &[u8]) -> impl Iterator<Item = Pattern> {
    gix_ignore::parse(lines, false).map(|(pattern, _, _)| pattern)
}
