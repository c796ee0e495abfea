//! The files outside a git folder that git on the host reads settings from, or runs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use examroom_policies::printable;

use crate::Error;
use crate::paths::tidy;

/// Those that count for git started in `top`, which is the top of a work tree or in none. They need not exist.
///
/// It asks the host's git, before any room has touched `tree`, and takes none from inside it.
pub(in crate::workspace) fn configured_paths(top: &Path, tree: &Path) -> Result<Vec<PathBuf>, Error> {
    let listing = match git(top, tree, &["config", "--list", "--show-origin", "-z"]) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.map_err(Error::file("read the git configuration of", top))?,
    };
    let home = env::home_dir();
    let config_home =
        env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).or(home.as_ref().map(|it| it.join(".config")));
    let (mut files, mut hook_folders) = parse(&listing, top, home.as_deref());
    files.extend(home.map(|home| home.join(".gitconfig")));
    files.extend(config_home.map(|folder| folder.join("git/config")));
    if let Ok(common) = git(top, tree, &["rev-parse", "--git-common-dir"]) {
        hook_folders.push(top.join(OsStr::from_bytes(common.trim_ascii_end())).join("hooks"));
    }
    for folder in hook_folders.iter().map(|folder| tidy(folder)) {
        let hooks = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        files.extend(hooks.filter(|hook| hook.is_symlink()));
        // Husky's hooks are stubs that run the scripts one folder up.
        files.extend(folder.parent().filter(|_| folder.ends_with(".husky/_")).map(Path::to_owned));
        files.push(folder);
    }
    Ok(files.iter().map(|path| tidy(path)).collect())
}

fn git(folder: &Path, tree: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let is_outside = |folder: &PathBuf| {
        folder.is_absolute() && folder.canonicalize().is_ok_and(|real| !real.starts_with(tree))
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(env::split_paths(crate::SYSTEM_PATH)).filter(is_outside);
    let mut command = Command::new("git");
    command.env("PATH", env::join_paths(folders).map_err(io::Error::other)?);
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_CONFIG"] {
        command.env_remove(name);
    }
    // Otherwise root would not be told of another user's settings.
    command.args(["-c", "safe.directory=*"]).args(arguments).current_dir(folder).stdin(Stdio::null());
    let output = command.output()?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(printable(complaint.trim())));
    }
    Ok(output.stdout)
}

/// Returns files, and folders of hooks. Each setting is its origin, then its key and value on two lines.
fn parse(listing: &[u8], top: &Path, home: Option<&Path>) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (mut files, mut hook_folders) = (Vec::new(), Vec::new());
    let mut fields = listing.split(|&byte| byte == 0);
    while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
        let origin = origin.strip_prefix(b"file:").map(|path| top.join(OsStr::from_bytes(path)));
        let mut lines = setting.splitn(2, |&byte| byte == b'\n');
        let (key, value) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let resolve = |from: &Path| match (value.strip_prefix(b"~/"), home) {
            (Some(rest), Some(home)) => home.join(OsStr::from_bytes(rest)),
            _ => from.join(OsStr::from_bytes(value)),
        };
        match key {
            _ if value.is_empty() => {}
            b"core.hookspath" => hook_folders.push(resolve(top)),
            b"core.fsmonitor" if value.contains(&b'/') => files.push(resolve(top)),
            _ if key.starts_with(b"include") && key.ends_with(b".path") => {
                files.extend(origin.as_deref().and_then(Path::parent).map(resolve))
            }
            _ => {}
        }
        files.extend(origin);
    }
    (files, hook_folders)
}
