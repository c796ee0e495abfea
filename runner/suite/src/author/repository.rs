//! Reads commits through git's plumbing, which runs no hook or filter of the repository.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::trees::Tree;
use crate::{Fault, FaultKind, Host, printable};

const MAX_FILE_BYTES: u64 = 1 << 30;

pub(super) struct Repository {
    source: String,
    dir: PathBuf,
    is_offline: bool,
}

impl Repository {
    /// Uses a local repository where it is, and clones anything else to `clone`.
    pub(super) fn open(source: &str, clone: &Path, host: &dyn Host) -> Result<Self, Fault> {
        let is_offline = host.is_offline();
        if let Ok(dir) = Path::new(source).canonicalize() {
            let repository = Self { source: dir.to_string_lossy().into_owned(), dir, is_offline };
            output(
                repository.git().args(["rev-parse", "--git-dir"]),
                &format!("{source} is not a git repository"),
            )?;
            return Ok(repository);
        }
        host.note("cloning the repository");
        let mut git = git(is_offline);
        git.args(["-c", "protocol.ext.allow=never", "clone", "--quiet", "--bare", "--"])
            .arg(source)
            .arg(clone);
        let problem = match is_offline {
            true => "with --offline, --repo must be a repository on this machine",
            false => "--repo is neither a folder nor a URL that git can clone",
        };
        output(&mut git, problem)?;
        Ok(Self { source: source.into(), dir: clone.to_owned(), is_offline })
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

    pub(super) fn resolve(&self, revision: &str) -> Result<String, Fault> {
        let mut git = self.git();
        git.args(["rev-parse", "--verify", "--quiet", "--end-of-options"])
            .arg(format!("{revision}^{{commit}}"));
        let id = output(&mut git, &format!("the repository has no commit {}", printable(revision)))?;
        Ok(String::from_utf8_lossy(&id).trim().to_owned())
    }

    /// Writes a commit's files byte for byte. Unlike `git archive`, it obeys no attribute.
    pub(super) fn export(&self, commit: &str, to: &Path) -> Result<(), Fault> {
        fs::create_dir(to).map_err(Fault::file("create", to))?;
        let tree = Tree::open(to)?;
        let listing = output(
            self.git().args(["ls-tree", "-r", "-z", "--full-tree", commit]),
            "cannot list the commit",
        )?;
        let mut reader = self.git();
        let mut reader = reader
            .args(["cat-file", "--batch"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(no_git)?;
        let (Some(mut requests), Some(replies)) = (reader.stdin.take(), reader.stdout.take()) else {
            return Err(Fault::host("git has no pipes"));
        };
        let mut replies = BufReader::new(replies);
        let exported =
            listing.split(|byte| *byte == 0).filter_map(parse_entry).try_for_each(|(mode, id, path)| {
                if mode == "160000" {
                    return Err(Fault::input(format_args!(
                        "{path:?} is a submodule, and a task holds one repository's files"
                    )));
                }
                let content = writeln!(requests, "{id}").and_then(|()| read_blob(&mut replies));
                let content = content.map_err(|cause| {
                    Fault::input(format_args!("cannot read {path:?} from the repository: {cause}"))
                })?;
                match mode {
                    "120000" => tree.symlink(path, OsStr::from_bytes(&content).as_ref())?,
                    _ => tree.write(path, &content, mode == "100755")?,
                }
                Ok(())
            });
        drop((requests, replies));
        reader.wait().map_err(no_git)?;
        exported
    }

    fn git(&self) -> Command {
        let mut git = git(self.is_offline);
        git.current_dir(&self.dir).env_remove("GIT_DIR").args(["-c", "core.fsmonitor=false"]);
        git
    }
}

/// Even a read may dial: a partial clone fetches the files that it lacks.
fn git(is_offline: bool) -> Command {
    let mut git = Command::new("git");
    git.envs(is_offline.then_some(("GIT_ALLOW_PROTOCOL", "file")));
    git
}

/// `MODE TYPE ID`, a tab, and the path.
fn parse_entry(line: &[u8]) -> Option<(&str, &str, &Path)> {
    let tab = line.iter().position(|byte| *byte == b'\t')?;
    let mut fields = str::from_utf8(&line[..tab]).ok()?.split(' ');
    Some((fields.next()?, fields.nth(1)?, OsStr::from_bytes(&line[tab + 1..]).as_ref()))
}

/// `ID blob SIZE`, a newline, the content, and a newline.
fn read_blob(replies: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut header = String::new();
    replies.read_line(&mut header)?;
    let size: u64 = header
        .split_whitespace()
        .nth(2)
        .and_then(|size| size.parse().ok())
        .ok_or(io::Error::other("its content is missing"))?;
    if size > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over the limit of 1 GiB"));
    }
    let mut content = vec![0; size as usize];
    replies.read_exact(&mut content)?;
    replies.read_exact(&mut [0])?;
    Ok(content)
}

fn output(git: &mut Command, problem: &str) -> Result<Vec<u8>, Fault> {
    let output = git.stdin(Stdio::null()).output().map_err(no_git)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said.lines().next().map(|line| format!(": {}", printable(line))).unwrap_or_default();
    Err(Fault::input(format_args!("{problem}{said}")))
}

fn no_git(cause: io::Error) -> Fault {
    Fault::new(FaultKind::Toolchain, format_args!("cannot run git: {cause}; install it"))
}
