//! The tasks that a manifest lists. It may be anyone's, so it can name only files under its own folder.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use examroom_suite::trees::{Patch, Tree};
use examroom_suite::{Draft, Fault, Host, Repository, Revisions, given};
use serde::Deserialize;

use super::writer::{Entry, Writer};
use crate::manifest::{Manifest, Params};
use crate::scene::MAX_FILE_BYTES;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listed {
    #[serde(rename = "key")]
    _key: String,
    workspace: Workspace,
    #[serde(default)]
    instructions: String,
    solution: Option<PathBuf>,
    #[serde(default)]
    files: Vec<PathBuf>,
    #[serde(default)]
    params: Params,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
struct Workspace {
    folder: Option<PathBuf>,
    git: Option<String>,
    commit: Option<String>,
}

pub(super) fn import(
    file: &Path,
    git_base: &str,
    manifest: &Manifest,
    writer: &mut Writer,
) -> Result<(), Fault> {
    let home = std::path::absolute(file).map_err(Fault::file("open", file))?;
    let (tree, mut shared) = (Tree::open_as_is(home.parent().unwrap_or(&home))?, BTreeMap::new());
    let read =
        |path: &Path| tree.read(path, MAX_FILE_BYTES)?.ok_or_else(|| given::bad(path, "it is missing"));
    let (out, host) = (writer.out, writer.host);
    for (number, table) in (1..).zip(&manifest.tasks) {
        let Some(key) = table.get("key").and_then(|key| key.as_str()) else {
            writer.skip(&format!("task {number}"), "it needs a `key`, as a string");
            continue;
        };
        writer.add(key, || {
            let Listed { workspace, instructions, solution, files, params, .. } =
                table.clone().try_into().map_err(|error: toml::de::Error| {
                    Fault::input(error.to_string().trim().replace('\n', " "))
                })?;
            let names =
                |path: &Path| PathBuf::from_iter(path.components().filter(|part| *part != Component::CurDir));
            let is_shown = |path: &&PathBuf| {
                workspace.folder.iter().any(|folder| names(path).starts_with(names(folder)))
            };
            if let Some(path) = files.iter().chain(&solution).find(is_shown) {
                return Err(given::bad(
                    path,
                    "it lies in the workspace, where the agent would see it; move it out",
                ));
            }
            let solution =
                solution.map(|path| Patch::parse(read(&path)?).map_err(|why| given::bad(&path, why)));
            let hidden = files.into_iter().map(|path| read(&path).map(|bytes| (path, bytes)));
            let (solution, hidden) = (solution.transpose()?, hidden.collect::<Result<_, _>>()?);
            let share = || workspace.share(&tree, git_base, out, host);
            let workspace = shared.entry(workspace.clone()).or_insert_with(share).clone()?;
            Ok(Entry { instructions, params, workspace, solution, hidden, remarks: Vec::new() })
        })?;
    }
    Ok(())
}

impl Workspace {
    fn share(&self, home: &Tree, git_base: &str, out: &Path, host: &dyn Host) -> Result<String, Fault> {
        match self {
            Self { folder: Some(path), git: None, commit: None } => Draft::share(
                out,
                &path.file_name().unwrap_or_default().to_string_lossy(),
                &folder(home, path)?,
            ),
            Self { folder: None, git: Some(git), commit: Some(commit) } => {
                let is_name = |name: &str| {
                    !name.starts_with(['.', '-'])
                        && !name.is_empty()
                        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
                };
                if !git.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)) {
                    return Err(Fault::input(
                        "its `git` must be OWNER/NAME, which is cloned from under --git-base",
                    ));
                }
                let repository =
                    Repository::kept(&format!("{}/{git}", git_base.trim_end_matches('/')), host)?;
                let commit = obtain(&repository, commit)?;
                let revisions = Revisions::of(&repository, &commit, &commit, host)?;
                Draft::share(out, &revisions.name, &revisions.base)
            }
            _ => Err(Fault::input("its `workspace` needs either `folder`, or `git` and `commit`")),
        }
    }
}

/// A folder in `tree`, with no link on the way.
pub(super) fn folder(tree: &Tree, path: &Path) -> Result<PathBuf, Fault> {
    let is_inside = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    let root = tree.path().canonicalize().map_err(Fault::file("open", tree.path()))?;
    let is_real = |full: &PathBuf| {
        *full != root && full.is_dir() && full.canonicalize().is_ok_and(|real| real == *full)
    };
    Some(root.join(path)).filter(|full| is_inside && is_real(full)).ok_or_else(|| {
        given::bad(path, format_args!("it must be a folder under {}, and no link", root.display()))
    })
}

/// A commit, which no branch need reach.
pub(super) fn obtain(repository: &Repository, commit: &str) -> Result<String, Fault> {
    match (7..=64).contains(&commit.len()) && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => repository.obtain(commit),
        false => Err(Fault::input(format_args!("{commit:.80?} is not the hash of a commit"))),
    }
}
