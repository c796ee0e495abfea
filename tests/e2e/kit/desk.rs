//! One test's user: a home, a project, and examroom's folders, all in a scratch folder.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use examroom_sandbox::SYSTEM_PATH;
use rustix::process::geteuid;
use tempfile::TempDir;

use super::origin::Authority;
use super::{
    Asked, Invoke, Model, Origin, Ran, Record, Reply, Task, Turn, marker, shared_cache, tool, write,
};

/// What examroom needs of the tester's environment to reach registries and engines.
const KEPT: [&str; 5] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "CONDA_CHANNEL_ALIAS", "DOCKER_HOST", "CONTAINER_HOST"];
/// The tester's files that name mirrors.
const MIRROR_SETTINGS: [&str; 6] = [
    ".m2/settings.xml",
    ".condarc",
    ".config/pip/pip.conf",
    ".npmrc",
    ".cargo/config.toml",
    ".config/go/env",
];
const ROOM_COMMANDS: [&str; 11] =
    ["demo", "run", "eval", "grade", "regrade", "validate", "java", "task", "framework", "refactor", "judge"];

pub(crate) struct Desk {
    root: PathBuf,
    /// Given to every command that starts a room.
    room_flags: Vec<String>,
    /// The same, and to the self-test, unless examroom runs under a wrapper that changes its host.
    backend: Vec<String>,
    /// The start of `PATH`, for the tools.
    bins: String,
    authority: Option<Authority>,
    _scratch: TempDir,
}

impl Desk {
    pub(crate) fn new() -> Self {
        super::process::ignore_no_signal();
        let scratch = tempfile::Builder::new().prefix("examroom-e2e-").tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        // A test of what a room cannot read must not pass thanks to the folder's mode.
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        for folder in ["home/.cache/examroom", "project"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        Self {
            root,
            room_flags: Vec::new(),
            backend: backend_flags(),
            bins: String::new(),
            authority: None,
            _scratch: scratch,
        }
    }

    /// Uses the toolchains that all tests share, and the tester's mirrors.
    pub(crate) fn with_toolchains(self) -> Self {
        let toolchains = shared_cache().join("toolchains");
        fs::create_dir_all(&toolchains).unwrap();
        symlink(toolchains, self.path("home/.cache/examroom/toolchains")).unwrap();
        for name in MIRROR_SETTINGS {
            if let Some(Ok(settings)) = env::home_dir().map(|home| fs::read(home.join(name))) {
                self.write(&format!("home/{name}"), settings);
            }
        }
        self
    }

    /// Uses the package store that all tests share.
    pub(crate) fn with_shared_store(mut self) -> Self {
        self.room_flags.extend(["--store".into(), shared_cache().join("store").display().to_string()]);
        self
    }

    /// Puts these tools on `PATH`, on the host and in every room. A room's `PATH` then has no toolchain.
    pub(crate) fn with_tools(mut self, names: &[&str]) -> Self {
        let mut prefixes: Vec<_> = names.iter().map(|name| tool(name)).collect();
        prefixes.retain(|prefix| prefix != Path::new("/usr"));
        let bins: String = prefixes.iter().map(|prefix| format!("{}/bin:", prefix.display())).collect();
        self.bins.clone_from(&bins);
        self.with_policy(&format!(
            "filesystem.read = {prefixes:?}\nenvironment.set.PATH = \"{bins}{SYSTEM_PATH}\""
        ))
    }

    /// Gives every room this policy.
    pub(crate) fn with_policy(mut self, text: &str) -> Self {
        self.room_flags.extend(["--policy".into(), self.policy(text)]);
        self
    }

    /// Has examroom trust the authority of [`Desk::https`], and no other.
    pub(crate) fn with_authority(mut self) -> Self {
        let authority = Authority::new();
        write(self.path("roots.pem"), authority.pem());
        self.authority = Some(authority);
        self
    }

    /// A TLS origin with a certificate for `host`.
    pub(crate) fn https(&self, host: &str, serve: impl Fn(&str) -> Reply + Send + Sync + 'static) -> Origin {
        let authority = self.authority.as_ref().expect("the desk needs `with_authority`");
        Origin::start(Some(authority.server(host)), serve)
    }

    /// Like [`Desk::https`], but `handle` gets each request's head and body, and writes the whole reply.
    pub(crate) fn https_handling(
        &self,
        host: &str,
        handle: impl Fn(&str, Vec<u8>, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Origin {
        let authority = self.authority.as_ref().expect("the desk needs `with_authority`");
        Origin::handling(Some(authority.server(host)), handle)
    }

    /// A scripted model with a certificate for `host`.
    pub(crate) fn https_model(
        &self,
        host: &str,
        answer: impl Fn(&Asked) -> Turn + Send + Sync + 'static,
    ) -> Model {
        let authority = self.authority.as_ref().expect("the desk needs `with_authority`");
        Model::start(Some(authority.server(host)), answer)
    }

    /// An absolute path in the scratch folder, which starts with `home/` and `project/`.
    pub(crate) fn path(&self, name: &str) -> String {
        self.root.join(name).display().to_string()
    }

    /// Writes a file in the scratch folder, and returns its path.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        write(self.path(name), content);
        self.path(name)
    }

    /// Writes a policy, with its version added, and returns its path.
    pub(crate) fn policy(&self, text: &str) -> String {
        self.write(&format!("policies/{}.toml", marker()), format!("version = 1\n{text}\n"))
    }

    /// Writes the smallest task, in `tasks/NAME`.
    pub(crate) fn task(&self, name: &str) -> Task {
        Task::create(self.path(&format!("tasks/{name}")))
    }

    /// The path of the binary under test.
    pub(crate) fn binary() -> String {
        env::var("EXAMROOM_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_examroom").into())
    }

    /// Any program, in `project/` and with this desk's environment.
    pub(crate) fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("project")).stdin(Stdio::null()).env_clear();
        command.envs(KEPT.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("PATH", self.bins.clone() + &env::var("PATH").unwrap());
        command.env("HOME", self.path("home"));
        if self.authority.is_some() {
            command.env("SSL_CERT_FILE", self.path("roots.pem")).env_remove("SSL_CERT_DIR");
        }
        command
    }

    /// examroom, not yet started.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(Self::binary());
        let mut all = self.arguments(args);
        if args.first().is_some_and(|name| {
            ROOM_COMMANDS.contains(name) || (*name == "selftest" && !args.contains(&"--"))
        }) {
            all.splice(1..1, self.backend.iter().map(String::as_str));
        }
        command.args(all);
        command
    }

    /// examroom, as the last arguments of `wrapper`.
    pub(crate) fn command_under(&self, wrapper: &[&str], args: &[&str]) -> Command {
        let mut command = self.program(wrapper[0]);
        command.args(&wrapper[1..]).arg(Self::binary()).args(self.arguments(args));
        command
    }

    /// examroom as the `"$@"` of a script that is root in new namespaces, given as flags of `unshare`.
    pub(crate) fn command_in_namespaces(&self, kinds: &[&str], script: &str, args: &[&str]) -> Command {
        let user: &[&str] = if geteuid().is_root() { &[] } else { &["--map-root-user"] };
        self.command_under(&[&["unshare"], user, kinds, &["sh", "-ec", script, "sh"]].concat(), args)
    }

    /// Runs examroom to its end.
    pub(crate) fn examroom(&self, args: &[&str]) -> Ran {
        self.command(args).run()
    }

    /// `examroom run FLAGS -- sh -ec SCRIPT`.
    pub(crate) fn room(&self, flags: &[&str], script: &str) -> Ran {
        self.examroom(&[&["run"], flags, &["--", "sh", "-ec", script]].concat())
    }

    /// Runs a script with no room, as a control or to set something up.
    pub(crate) fn host(&self, script: &str) -> Ran {
        let mut command = self.program("sh");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Test");
            command.env(format!("GIT_{role}_EMAIL"), "test@example.test");
        }
        command.args(["-ec", script]).run()
    }

    /// Runs a Python script with no room, and with the libraries that `tests/run` installs.
    pub(crate) fn python(&self, script: &str, args: &[&str]) -> Ran {
        let mut command = self.program(tool("python").join("bin/python"));
        command.env("PYTHONPATH", tool("python-libraries")).args(["-B", "-c", script]).args(args).run()
    }

    /// One trial of the `command` agent, which must end with no error.
    #[track_caller]
    pub(crate) fn attempt(&self, task: &str, script: &str) -> Record {
        self.examroom(&["eval", task, "--agent", "command", "--agent-command", script]).ok();
        self.latest()
    }

    /// The run that was started last.
    #[track_caller]
    pub(crate) fn latest(&self) -> Record {
        Record::at(fs::read_link(self.path("home/.local/state/examroom/latest")).expect("no run was started"))
    }

    fn arguments<'a>(&'a self, args: &[&'a str]) -> Vec<&'a str> {
        let mut all = args.to_vec();
        if args.first().is_some_and(|name| ROOM_COMMANDS.contains(name)) {
            all.splice(1..1, self.room_flags.iter().map(String::as_str));
        } else if args.starts_with(&["store", "prefetch"]) {
            all.splice(2..2, self.room_flags.iter().map(String::as_str));
        }
        all
    }
}

/// The same tests run on every back end.
fn backend_flags() -> Vec<String> {
    env::var("EXAMROOM_TEST_BACKEND").map_or(Vec::new(), |name| vec!["--backend".into(), name])
}
