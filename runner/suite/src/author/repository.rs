//! Reads commits through git's plumbing, which runs no hook or filter of the repository.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Blobs;
use crate::trees::Tree;
use crate::{Fault, FaultKind, Host, printable};

const MAX_FILE_BYTES: u64 = 1 << 30;

/// A git repository.
#[derive(Debug)]
pub struct Repository {
    pub(super) source: String,
    pub(super) dir: PathBuf,
    pub(super) is_offline: bool,
    /// Whether it is a kept clone that lacks most files' contents.
    pub(super) is_partial: bool,
}

impl Repository {
    /// Uses a local repository where it is, and clones anything else into the folder `scratch`.
    pub fn open(source: &str, scratch: &Path, host: &dyn Host) -> Result<Self, Fault> {
        let (is_offline, is_partial, clone) = (host.is_offline(), false, scratch.join("clone"));
        if let Ok(dir) = Path::new(source).canonicalize() {
            let repository = Self { source: dir.to_string_lossy().into_owned(), dir, is_offline, is_partial };
            output(
                repository.git().args(["rev-parse", "--git-dir"]),
                &format!("{source} is not a git repository"),
            )?;
            return Ok(repository);
        }
        host.note("cloning the repository");
        let mut git = git(is_offline);
        git.args(["clone", "--quiet", "--bare", "--"]).arg(source).arg(&clone);
        let problem = match is_offline {
            true => "with --offline, --repo must be a repository on this machine",
            false => "--repo is neither a folder nor a URL that git can clone",
        };
        output(&mut git, problem)?;
        Ok(Self { source: source.into(), dir: clone, is_offline, is_partial })
    }

    /// The last part of its path or URL, spelt as a task's name may be.
    pub(super) fn name(&self) -> String {
        let last = self
            .source
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .trim_end_matches('/')
            .rsplit(['/', ':'])
            .next();
        let words = last
            .unwrap_or_default()
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty());
        Some(words.collect::<Vec<_>>().join("-"))
            .filter(|name| name.starts_with(char::is_alphanumeric))
            .unwrap_or("project".into())
    }

    /// The full id of a commit.
    pub fn resolve(&self, revision: &str) -> Result<String, Fault> {
        let mut git = self.git();
        git.args(["rev-parse", "--verify", "--quiet", "--end-of-options"])
            .arg(format!("{revision}^{{commit}}"));
        let id = output(&mut git, &format!("the repository has no commit {}", printable(revision)))?;
        Ok(String::from_utf8_lossy(&id).trim().to_owned())
    }

    /// What a git command that only reads prints. No argument may be hostile.
    pub fn query(&self, arguments: &[&str]) -> Result<String, Fault> {
        let printed = output(self.git().args(arguments), "git failed").map_err(Fault::host)?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    /// Starts to read files. A kept clone has only those that were [gathered](Self::gather).
    pub fn blobs(&self) -> Result<Blobs, Fault> {
        Blobs::start(self.git())
    }

    /// Writes a commit's files byte for byte. Unlike `git archive`, it obeys no attribute.
    pub fn export(&self, commit: &str, to: &Path) -> Result<(), Fault> {
        fs::create_dir(to).map_err(Fault::file("create", to))?;
        let listing = output(
            self.git().args(["ls-tree", "-r", "-z", "--full-tree", commit]),
            "cannot list the commit",
        )?;
        let entries = Vec::from_iter(listing.split(|byte| *byte == 0).filter_map(parse_entry));
        if let Some((.., path)) = entries.iter().find(|(mode, ..)| *mode == "160000") {
            return Err(Fault::input(format_args!(
                "{path:?} is a submodule, and a task holds one repository's files"
            )));
        }
        self.gather(entries.iter().map(|(_, id, _)| *id))?;
        let (tree, mut blobs) = (Tree::open(to)?, self.blobs()?);
        for (mode, id, path) in entries {
            let lost = || {
                Fault::input(format_args!(
                    "the repository lacks the content of {path:?}, or it is over 1 GiB"
                ))
            };
            let content = blobs.read(id, MAX_FILE_BYTES)?.ok_or_else(lost)?;
            match mode {
                "120000" => tree.symlink(path, OsStr::from_bytes(&content).as_ref())?,
                _ => tree.write(path, &content, mode == "100755")?,
            }
        }
        Ok(())
    }

    pub(super) fn git(&self) -> Command {
        let mut git = git(self.is_offline);
        git.current_dir(&self.dir).envs(self.is_partial.then_some(("GIT_NO_LAZY_FETCH", "1")));
        git
    }
}

/// Even a read may dial: a partial clone fetches the files that it lacks.
pub(super) fn git(is_offline: bool) -> Command {
    let mut git = Command::new("git");
    git.env("LC_ALL", "C").env_remove("GIT_DIR").envs(is_offline.then_some(("GIT_ALLOW_PROTOCOL", "file")));
    let settings = [
        "core.fsmonitor=false",
        "core.hooksPath=/dev/null",
        "protocol.ext.allow=never",
        "maintenance.auto=false",
    ];
    git.args(settings.into_iter().flat_map(|setting| ["-c", setting]));
    git
}

/// `MODE TYPE ID`, a tab, and the path.
fn parse_entry(line: &[u8]) -> Option<(&str, &str, &Path)> {
    let tab = line.iter().position(|byte| *byte == b'\t')?;
    let mut fields = str::from_utf8(&line[..tab]).ok()?.split(' ');
    Some((fields.next()?, fields.nth(1)?, OsStr::from_bytes(&line[tab + 1..]).as_ref()))
}

fn output(git: &mut Command, problem: &str) -> Result<Vec<u8>, Fault> {
    let output = git.stdin(Stdio::null()).output().map_err(no_git)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said.lines().next().map(|line| format!(": {}", printable(line))).unwrap_or_default();
    let kind = if output.status.code().is_some() { FaultKind::BadInput } else { FaultKind::Host };
    Err(Fault::new(kind, format_args!("{problem}{said}")))
}

pub(super) fn no_git(cause: io::Error) -> Fault {
    Fault::new(FaultKind::Toolchain, format_args!("cannot run git: {cause}; install it"))
}
