//! Scratch trees, and ways to look at them that do not use the crate under test.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use examroom_trees::{
    CopyOptions, Error, FreezeOptions, Frozen, Limit, Patch, Snapshot, Tree, copy_tree, freeze, remove_tree,
};
use rustix::fs::{CWD, FileType, Mode, OFlags};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Node {
    File { contents: Vec<u8>, executable: bool },
    Link(Vec<u8>),
}

pub(crate) type Nodes = BTreeMap<PathBuf, Node>;

/// An empty `base` and `work`, and room beside them.
pub(crate) struct Scratch {
    pub(crate) root: PathBuf,
    pub(crate) base: PathBuf,
    pub(crate) work: PathBuf,
}

impl Scratch {
    pub(crate) fn new() -> Scratch {
        let root = tempfile::tempdir().unwrap().keep();
        let (base, work) = (root.join("base"), root.join("work"));
        fs::create_dir(&base).unwrap();
        fs::create_dir(&work).unwrap();
        Scratch { root, base, work }
    }

    pub(crate) fn with_base(files: &[(&str, &str)]) -> Scratch {
        let scratch = Scratch::new();
        put_all(&scratch.base, files);
        scratch
    }

    pub(crate) fn copy(&self) -> Snapshot {
        copy_tree(&self.base, &self.work, &CopyOptions::default()).unwrap()
    }

    pub(crate) fn try_freeze(&self, options: &FreezeOptions) -> Result<(Frozen, Patch), Error> {
        let mut bytes = Vec::new();
        let frozen = freeze(&self.base, &self.work, options, &mut bytes)?;
        Ok((frozen, Patch::parse(bytes).unwrap()))
    }

    pub(crate) fn freeze(&self, options: &FreezeOptions) -> (Frozen, Patch) {
        self.try_freeze(options).unwrap()
    }

    pub(crate) fn changes(&self, options: &FreezeOptions) -> Vec<String> {
        changes(&self.freeze(options).1)
    }

    pub(crate) fn git_apply(&self, folder: &Path, patch: &Patch, flags: &[&str]) {
        let file = self.root.join("patch.diff");
        fs::write(&file, patch.as_bytes()).unwrap();
        git(folder, &[&["apply", "--whitespace=nowarn", file.to_str().unwrap()], flags].concat());
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let removed = remove_tree(&self.root);
        assert!(removed.is_ok() || std::thread::panicking(), "{removed:?}");
    }
}

pub(crate) fn changes(patch: &Patch) -> Vec<String> {
    patch.changes().map(|(path, kind)| format!("{kind:?} {}", path.display())).collect()
}

pub(crate) fn apply(text: impl AsRef<[u8]>, folder: &Path) -> Result<(), Error> {
    Patch::parse(text.as_ref().to_vec())?.apply(&Tree::open(folder)?)
}

pub(crate) fn put(root: &Path, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

pub(crate) fn put_all(root: &Path, files: &[(&str, &str)]) {
    for (path, contents) in files {
        put(root, path, contents);
    }
}

pub(crate) fn text(root: &Path, path: &str) -> String {
    fs::read_to_string(root.join(path)).unwrap()
}

pub(crate) fn chmod(root: &Path, path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(root.join(path), Permissions::from_mode(mode)).unwrap();
}

pub(crate) fn mode(root: &Path, path: &str) -> u32 {
    fs::symlink_metadata(root.join(path)).unwrap().mode() & 0o7777
}

pub(crate) fn fifo(root: &Path, path: &str) {
    rustix::fs::mknodat(CWD, root.join(path), FileType::Fifo, Mode::RWXU, 0).unwrap();
}

pub(crate) fn sparse(root: &Path, path: &str, size: u64) -> fs::File {
    let file = fs::File::create(root.join(path)).unwrap();
    file.set_len(size).unwrap();
    file
}

/// Makes `d/d/.../d/leaf`, and returns the innermost folder.
pub(crate) fn dig(root: &Path, depth: usize) -> std::os::fd::OwnedFd {
    let mut folder = rustix::fs::open(root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).unwrap();
    for _ in 0..depth {
        rustix::fs::mkdirat(&folder, "d", Mode::RWXU).unwrap();
        folder = rustix::fs::openat(&folder, "d", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).unwrap();
    }
    rustix::fs::mknodat(&folder, "leaf", FileType::RegularFile, Mode::RWXU, 0).unwrap();
    folder
}

pub(crate) fn build(root: &Path, nodes: &Nodes) {
    for (path, node) in nodes {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        match node {
            Node::Link(target) => {
                symlink(std::ffi::OsString::from_vec(target.clone()), root.join(path)).unwrap()
            }
            Node::File { contents, executable } => {
                put(root, path, contents);
                chmod(root, path, if *executable { 0o755 } else { 0o644 });
            }
        }
    }
}

/// The files and links under `root`, but for its `.git`.
pub(crate) fn nodes(root: &Path) -> Nodes {
    let (mut nodes, mut folders) = (Nodes::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let (meta, inner) = (fs::symlink_metadata(&path).unwrap(), path.strip_prefix(root).unwrap());
            if meta.is_symlink() {
                nodes.insert(
                    inner.into(),
                    Node::Link(fs::read_link(&path).unwrap().into_os_string().into_vec()),
                );
            } else if meta.is_file() {
                let executable = meta.mode() & 0o100 != 0;
                nodes.insert(inner.into(), Node::File { contents: fs::read(&path).unwrap(), executable });
            } else if meta.is_dir() && inner != Path::new(".git") {
                folders.push(path);
            }
        }
    }
    nodes
}

pub(crate) fn paths(root: &Path) -> Vec<String> {
    nodes(root).keys().map(|path| path.display().to_string()).collect()
}

/// Runs git with none of the machine's configuration.
pub(crate) fn git(folder: &Path, arguments: &[&str]) -> Vec<u8> {
    let output = Command::new("git")
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null")])
        .env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap())
        .args(["-c", "user.name=Test", "-c", "user.email=test@example.test", "-c", "gc.auto=0"])
        .args(["-c", "maintenance.auto=false"])
        .args(arguments)
        .current_dir(folder)
        .output()
        .expect("these tests need git");
    assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub(crate) fn commit_all(folder: &Path, message: &str) {
    git(folder, &["init", "-q"]);
    git(folder, &["add", "-A"]);
    git(folder, &["commit", "-q", "--allow-empty", "-m", message]);
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[track_caller]
pub(crate) fn assert_over<T: std::fmt::Debug>(result: Result<T, Error>, expected: Limit) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::OverLimit { limit, .. } if limit == expected), "{error}");
    assert!(error.blames_content() && error.to_string().contains(&expected.to_string()), "{error}");
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.blames_content() && error.to_string().contains(words), "expected {words:?} in: {error}");
}

/// Runs the calling test again in a mount namespace of its own, where a 256 KiB tmpfs is mounted at
/// `outer/mounted`, and calls `test` there with `outer`.
pub(crate) fn with_small_disk(test: impl FnOnce(&Path)) {
    const OUTER: &str = "EXAMROOM_TEST_OUTER";
    if let Some(outer) = std::env::var_os(OUTER).map(PathBuf::from) {
        let flags = rustix::mount::MountFlags::empty();
        rustix::mount::mount("tmpfs", outer.join("mounted"), "tmpfs", flags, c"size=256k").unwrap();
        return test(&outer);
    }
    let scratch = Scratch::new();
    fs::create_dir(scratch.work.join("mounted")).unwrap();
    run_again_under_unshare(&["--map-root-user", "--mount"], OUTER, &scratch.work);
}

/// Runs the calling test again in a mount namespace of its own, and tells `test` whether it is truly root.
pub(crate) fn in_mount_namespace(test: impl FnOnce(bool)) {
    const USER: &str = "EXAMROOM_TEST_USER";
    match std::env::var(USER) {
        Ok(user) => test(user == "root"),
        Err(_) if is_root() => run_again_under_unshare(&["--mount"], USER, "root".as_ref()),
        Err(_) => run_again_under_unshare(&["--map-root-user", "--mount"], USER, "other".as_ref()),
    }
}

fn run_again_under_unshare(flags: &[&str], variable: &str, value: &Path) {
    let output = Command::new("unshare")
        .args(flags)
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--test-threads=2"])
        .env(variable, value)
        .output()
        .expect("this test needs unshare");
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}{stderr}");
}
