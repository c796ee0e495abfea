//! Clones that are kept, and that get a file's content only when it is needed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use super::repository::{Repository, git, no_git};
use crate::trees::remove_tree;
use crate::{Fault, FaultKind, Host, printable};

const TIP: &str = "refs/examroom/tip";
/// What git says of a repository or a commit that is not there. A forge asks for a login instead of saying so.
const GONE: [&str; 10] = [
    "not found",
    "does not exist",
    "does not appear to be a git repository",
    "repository not exported",
    "could not read username",
    "error: 410",
    "error: 451",
    "not our ref",
    "couldn't find remote ref",
    "unadvertised object",
];

impl Repository {
    /// The clone of a path or a URL, which is made if there is none yet. A repository that is gone is
    /// [`FaultKind::BadInput`]; any other fault may pass.
    pub fn kept(source: &str, host: &dyn Host) -> Result<Self, Fault> {
        let local = Path::new(source).canonicalize().ok();
        let origin = local.as_ref().map_or(source.into(), |path| path.to_string_lossy());
        let (folder, name) = (host.sources().join("clones"), hex::encode(&Sha256::digest(&*origin)[..16]));
        let (dir, draft, lock) =
            (folder.join(&name), folder.join(format!("{name}.new")), format!("{name}.lock"));
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(lock)));
        let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(Fault::file("lock", &folder))?;
        if !dir.exists() {
            remove_tree(&draft)?;
            let mut git = git(host.is_offline());
            git.args(["clone", "--quiet", "--bare", "--single-branch", "--no-tags", "--template="]);
            git.args(local.is_none().then_some("--filter=blob:none")).arg("--").arg(&*origin).arg(&draft);
            transfer(&mut git, "")?;
            fs::rename(&draft, &dir).map_err(Fault::file("create", &dir))?;
        }
        let (is_offline, is_partial) = (host.is_offline(), local.is_none());
        Ok(Self { source: source.into(), dir, is_offline, is_partial })
    }

    /// Gets the commits that the default branch of a kept clone has gained, unless that takes a connection that
    /// is forbidden.
    pub fn update(&self) -> Result<(), Fault> {
        match self.is_offline && self.is_partial {
            true => Ok(()),
            false => self.fetch(&format!("+HEAD:{TIP}\n")),
        }
    }

    /// The newest commit of its default branch.
    pub fn tip(&self) -> Result<String, Fault> {
        self.resolve(TIP).or_else(|_| self.resolve("HEAD"))
    }

    /// The full id of a commit, which a kept clone asks for if it lacks it.
    pub fn obtain(&self, id: &str) -> Result<String, Fault> {
        match self.resolve(id) {
            Err(absent) if absent.kind == FaultKind::BadInput => match self.fetch(&format!("{id}\n")) {
                Err(fault) if fault.kind != FaultKind::BadInput => Err(fault),
                _ => self.resolve(id),
            },
            found => found,
        }
    }

    /// Gets those of these blobs that a kept clone lacks, in one exchange.
    pub fn gather<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Result<(), Fault> {
        if !self.is_partial {
            return Ok(());
        }
        let present =
            self.query(&["cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"])?;
        let mut wanted = BTreeSet::from_iter(ids);
        present.lines().for_each(|id| _ = wanted.remove(id));
        match wanted.is_empty() {
            true => Ok(()),
            false => self.fetch(&String::from_iter(wanted.into_iter().flat_map(|id| [id, "\n"]))),
        }
    }

    fn fetch(&self, wants: &str) -> Result<(), Fault> {
        let mut git = self.git();
        // Having a commit must not be taken for having its files.
        git.args(["-c", "fetch.negotiationAlgorithm=noop"].into_iter().filter(|_| !wants.starts_with('+')));
        git.args([
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
            "--stdin",
        ]);
        transfer(git.args(self.is_partial.then_some("--filter=blob:none")).arg("origin"), wants)
    }
}

fn transfer(git: &mut Command, input: &str) -> Result<(), Fault> {
    git.env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_HTTP_LOW_SPEED_LIMIT", "100")
        .env("GIT_HTTP_LOW_SPEED_TIME", "120");
    let mut git =
        git.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().map_err(no_git)?;
    // If git has left already, its status says why.
    let _ = git.stdin.take().map(|mut pipe| pipe.write_all(input.as_bytes()));
    let output = git.wait_with_output().map_err(no_git)?;
    match output.status.success() {
        true => Ok(()),
        false => Err(failed_transfer(&String::from_utf8_lossy(&output.stderr))),
    }
}

fn failed_transfer(said: &str) -> Fault {
    let errors =
        || said.lines().filter_map(|line| line.strip_prefix("fatal: ").or(line.strip_prefix("error: ")));
    let line = printable(errors().next().unwrap_or("git was stopped"));
    let is_gone = errors().any(|line| GONE.iter().any(|words| line.to_lowercase().contains(words)));
    Fault::new(
        if is_gone { FaultKind::BadInput } else { FaultKind::RegistryUnavailable },
        format_args!("{line:.300}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_that_the_repository_is_gone_is_final() {
        let is_final = |said: &str| failed_transfer(said).kind == FaultKind::BadInput;
        assert!(is_final("remote: no\nfatal: repository 'https://a.test/b/' not found"));
        assert!(is_final("fatal: could not read Username for 'https://a.test': terminal prompts disabled"));
        for cause in
            ["The requested URL returned error: 429", "Could not resolve host: a.test", "Timeout was reached"]
        {
            assert!(!is_final(&format!("fatal: unable to access 'https://a.test/b/': {cause}")), "{cause}");
        }
        assert!(
            !is_final("sh: 1: ssh: not found\nfatal: Could not read from remote repository.")
                && !is_final("")
        );
    }
}
