//! A scratch folder, and the timing of commands in it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use tempfile::TempDir;

/// A label, and what makes its command for each round. Only the command is timed.
pub(crate) type Contender<'a> = (&'a str, &'a dyn Fn(usize) -> Command);

pub(crate) struct Desk(TempDir);

impl Desk {
    /// On the disk, as a user's records are, and not in a `/tmp` that may be memory.
    pub(crate) fn new() -> Self {
        let desk = Self(tempfile::Builder::new().prefix("examroom-bench-").tempdir_in("/var/tmp").unwrap());
        desk.write("project/README", "text\n");
        desk
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// The smallest task, in `task/`.
    pub(crate) fn write_task(&self) {
        for (name, text) in [
            ("task.toml", ""),
            ("instruction.md", "Make the answer right.\n"),
            ("environment/workspace/answer.txt", "wrong\n"),
            ("solution/solve.sh", "#!/bin/sh\necho right > answer.txt\n"),
            ("tests/test.sh", "#!/bin/sh\ngrep -qx right answer.txt && echo 1 > /logs/verifier/reward.txt\n"),
        ] {
            self.write(&format!("task/{name}"), text);
        }
    }

    /// A program in `project/`.
    pub(crate) fn program(&self, argv: &[&str]) -> Command {
        let mut command = Command::new(argv[0]);
        command.args(&argv[1..]).current_dir(self.path("project")).stdin(Stdio::null());
        command.env("XDG_STATE_HOME", self.path("state")).env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        self.program(&["sh", "-ec", script])
    }

    pub(crate) fn examroom(&self, args: &[&str]) -> Command {
        let binary = env::var("EXAMROOM_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_examroom").into());
        self.program(&[&[&binary[..]], args].concat())
    }

    pub(crate) fn bubblewrap(&self, argv: &[&str]) -> Command {
        let flags = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"];
        self.program(&[&flags[..], argv].concat())
    }

    /// It starts its proxy only if something is allowed.
    pub(crate) fn sandbox_runtime(&self, argv: &[&str]) -> Command {
        let settings = self.path("srt.json");
        if !Path::new(&settings).exists() {
            let network = r#"{"allowedDomains": ["site.test"], "deniedDomains": []}"#;
            let files = r#"{"denyRead": [], "allowWrite": ["."], "denyWrite": []}"#;
            self.write("srt.json", &format!(r#"{{"network": {network}, "filesystem": {files}}}"#));
        }
        let program =
            PathBuf::from(env::var("EXAMROOM_BENCH_SRT").expect("`tests/run bench_rooms` sets this"));
        self.program(&[&[program.to_str().unwrap(), "--settings", &settings], argv].concat())
    }
}

/// Runs a command that must succeed, and returns its standard output.
pub(crate) fn run(mut command: Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let [out, err] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {}\n{out}\n{err}", output.status);
    out
}

/// Takes turns, so that drift in the machine's speed falls on all alike, and prints a table. The first
/// round warms up, and the first contender is the yardstick.
pub(crate) fn race(title: &str, rounds: usize, contenders: &[Contender]) {
    let mut times = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            let command = contenders[index].1(round);
            let start = Instant::now();
            run(command);
            times[index].extend((round > 0).then(|| start.elapsed().as_secs_f64() * 1000.0));
        }
    }
    let times = Vec::from_iter(times.into_iter().map(quartiles));
    println!("\n| {title} ({rounds} rounds) | Median ms | Quartiles | Ratio |\n|---|---|---|---|");
    for ((name, _), [low, median, high]) in contenders.iter().zip(&times) {
        println!("| {name} | {median:.1} | {low:.1} to {high:.1} | {:.2} |", median / times[0][1]);
    }
}

pub(crate) fn quartiles(mut times: Vec<f64>) -> [f64; 3] {
    times.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| times[times.len() * quarter / 4])
}
