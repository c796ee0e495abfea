//! The changes to an image that could make a verifier lie.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use examroom_policies::printable;
use examroom_sandbox::trees::Kind;
use serde::{Deserialize, Serialize};

use super::Laid;

const MAX_NAMED: usize = 100;
/// Read by the loader or a shell before any program runs.
const SYSTEM_START_UP: [&str; 6] =
    ["/etc/ld.so.", "/etc/ld-musl-", "/etc/profile", "/etc/bash.bashrc", "/etc/bashrc", "/etc/environment"];
/// Read by a shell, an interpreter or a test runner, wherever it finds them.
const START_UP_NAMES: [&str; 11] = [
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".profile",
    ".zshenv",
    ".mavenrc",
    "sitecustomize.py",
    "usercustomize.py",
    "pyvenv.cfg",
    ".curlrc",
    ".wgetrc",
];
/// pytest looks for these in each folder above its tests.
const IN_THE_ROOT: [&str; 6] =
    ["conftest.py", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"];
const CODE: [&str; 11] = ["so", "py", "pyc", "js", "cjs", "mjs", "jar", "jmod", "pm", "rb", "sh"];

/// Why a verdict may be the agent's own doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Untrusted {
    /// The first 100 programs, libraries and start-up files that it changed under the verifier.
    pub paths: Vec<String>,
    /// How many there are.
    pub total: u64,
    /// Whether the tests ran in the agent's own room, where anything could have decided them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_place: bool,
}

impl Untrusted {
    pub(crate) fn in_place() -> Self {
        Self { paths: Vec::new(), total: 0, in_place: true }
    }

    /// The reasons of both. A path beyond the first 100 may be counted twice.
    pub(crate) fn join(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).reduce(|mut all, more| {
            let (known, new): (Vec<_>, Vec<_>) =
                more.paths.into_iter().partition(|it| all.paths.contains(it));
            all.paths.extend(new);
            all.paths.truncate(MAX_NAMED);
            let total = all.total + more.total - known.len() as u64;
            Self { total, in_place: all.in_place || more.in_place, ..all }
        })
    }
}

/// What is known of one changed path.
#[derive(Clone, Copy, Debug, Default)]
struct Facts {
    /// The mode of what the image has there.
    replaced: Option<u32>,
    was_started: bool,
    /// Whether it is in the working directory, where the work belongs.
    is_work: bool,
}

/// With no `started`, any program may have been.
pub(super) fn find(laid: &Laid, workdir: &Path, started: Option<&BTreeSet<PathBuf>>) -> Option<Untrusted> {
    let files = &laid.machine.files;
    let workdir = files.real_path(workdir).unwrap_or(workdir.into());
    let changed = laid.entries.iter().flat_map(|entry| match entry.kind {
        Kind::Folder => Vec::from_iter(laid.hidden_by(&entry.path).into_iter().map(|path| (path, false))),
        kind => vec![(Path::new("/").join(&entry.path), entry.executable || kind == Kind::Link)],
    });
    let mut suspects = changed.filter_map(|(path, may_start)| {
        let facts = Facts {
            replaced: files.mode(&path),
            was_started: started.map_or(may_start, |all| all.contains(&path)),
            is_work: workdir.parent().is_some() && path.starts_with(&workdir),
        };
        is_suspect(&path, facts).then(|| printable(&path.to_string_lossy()).into_owned())
    });
    let paths = Vec::from_iter(suspects.by_ref().take(MAX_NAMED));
    let total = (paths.len() + suspects.count()) as u64;
    (total > 0).then_some(Untrusted { paths, total, in_place: false })
}

fn is_suspect(path: &Path, facts: Facts) -> bool {
    let (text, name) = (path.to_string_lossy(), path.file_name().unwrap_or_default().to_string_lossy());
    let is_in = |folders: &[&str]| path.iter().any(|part| folders.iter().any(|folder| part == *folder));
    let is_installed = is_in(&["site-packages", "dist-packages", "node_modules", ".venv", "venv"]);
    let is_start_up = SYSTEM_START_UP.iter().any(|start| text.starts_with(start))
        || START_UP_NAMES.contains(&&*name)
        || (is_installed && name.ends_with(".pth"))
        || (path.parent() == Some("/".as_ref()) && IN_THE_ROOT.contains(&&*name));
    let is_code = name.contains(".so.") || name.rsplit_once('.').is_some_and(|(_, end)| CODE.contains(&end));
    // Folders and links have the executable bits too, and can lead to any code.
    let replaces_code = facts.replaced.is_some_and(|mode| is_code || mode & 0o111 != 0);
    is_start_up || ((is_installed || !facts.is_work) && (replaces_code || facts.was_started))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_verifier_runs_is_suspect_and_the_work_itself_is_not() {
        let (new, work) = (Facts::default(), Facts { is_work: true, ..Facts::default() });
        for (path, facts, expected) in [
            ("/etc/ld.so.preload", new, true),
            ("/root/.bashrc", new, true),
            ("/conftest.py", new, true),
            ("/usr/lib/python3/dist-packages/evil.pth", new, true),
            ("/data/model.pth", new, false),
            ("/usr/bin/grep", Facts { replaced: Some(0o755), ..new }, true),
            ("/usr/lib/libc.so.6", Facts { replaced: Some(0o644), ..new }, true),
            ("/etc/nginx/nginx.conf", Facts { replaced: Some(0o644), ..new }, false),
            ("/usr/local/bin/pytest", Facts { was_started: true, ..new }, true),
            ("/usr/local/bin/jq", new, false),
            ("/app/solution.py", Facts { replaced: Some(0o755), was_started: true, ..work }, false),
            ("/app/.venv/bin/pytest", Facts { was_started: true, ..work }, true),
        ] {
            assert_eq!(is_suspect(path.as_ref(), facts), expected, "{path}");
        }
    }
}
