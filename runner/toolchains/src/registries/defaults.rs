//! The registry that an installed tool uses when nothing is configured: what it reports, or first asks for.
//!
//! A tool runs in `/` with no home and none of the operator's variables. Its answer is kept until it changes.

use std::fs;
use std::io::{BufRead, BufReader, Read, Seek};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use examroom_policies::RegistryKind;
use sha2::{Digest, Sha256};

use crate::files::{read_text, text};
use crate::{Search, Toolchain, Toolchains};

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(2);
/// A distribution's Python may have pip only as the wheel that it puts in virtual environments.
const PIP_HELP: &str = "\
import glob, runpy, sys, sysconfig
for folder in (sysconfig.get_config_var('WHEEL_PKG_DIR'), sysconfig.get_path('stdlib') + '/ensurepip/_bundled'):
    sys.path += glob.glob(f'{folder}/pip-*.whl')
sys.argv[1:] = ['--isolated', 'download', '--help']
runpy.run_module('pip', run_name='__main__')";

impl Toolchains {
    /// The default of pip or uv, npm, Cargo or Go.
    pub fn default_registry(&self, kind: RegistryKind, chosen: &[Toolchain]) -> Result<String, String> {
        let ask = |toolchain, program, arguments: &[&str], hear: fn(Command) -> Option<String>| {
            self.remembered(&self.tool(toolchain, chosen)?.bin, program, arguments, hear)
        };
        let (found, tool) = match kind {
            RegistryKind::Pypi => {
                let pip = ask("python", "python3", &["-IBc", PIP_HELP], index_in_help);
                (pip.or_else(|| ask("uv", "uv", &["pip", "install", "--help"], index_in_help)), "pip or uv")
            }
            RegistryKind::Npm => (ask("node", "npm", &["config", "get", "registry"], printed), "npm"),
            RegistryKind::Cargo => (ask("rust", "cargo", &["search", "examroom"], first_asked), "Cargo"),
            RegistryKind::Go => (self.go_default("GOPROXY", chosen), "Go"),
            RegistryKind::Maven | RegistryKind::Apt | RegistryKind::Conda => (None, "tool"),
        };
        found.ok_or_else(|| {
            format!("no registry is configured, and no {tool} is installed that tells its default")
        })
    }

    pub(super) fn go_default(&self, name: &str, chosen: &[Toolchain]) -> Option<String> {
        self.remembered(&self.tool("go", chosen)?.bin, "go", &["env", name], printed)
    }

    fn remembered(
        &self,
        bin: &Path,
        program: &str,
        arguments: &[&str],
        hear: fn(Command) -> Option<String>,
    ) -> Option<String> {
        let program = bin.join(program);
        let file = fs::metadata(&program).ok()?;
        let identity = format!("{program:?} {arguments:?} {} {} {}", file.ino(), file.len(), file.mtime());
        let folder = self.cache.join("defaults-v1");
        let note = folder.join(hex::encode(Sha256::digest(identity)));
        if let Some(answer) = text(&note).as_deref().and_then(|text| text.strip_suffix('\n')) {
            return Some(answer.to_owned());
        }
        let home = tempfile::tempdir().ok()?;
        let mut command = bare(&program, arguments);
        command.env("PATH", format!("{}:/usr/bin:/bin", bin.display())).env("HOME", home.path());
        let answer = hear(command)?;
        // It only saves time, and one that is cut short lacks its newline.
        let _ = fs::create_dir_all(folder).and_then(|()| fs::write(note, format!("{answer}\n")));
        Some(answer)
    }
}

/// The archives in apt's sources, as apt itself reads them.
pub(super) fn apt_archives(search: &Search) -> Result<Vec<String>, String> {
    let arguments = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)"];
    let mut command = bare(Path::new("/usr/bin/apt-get"), &arguments);
    command.envs(search.path("APT_CONFIG").map(|file| ("APT_CONFIG", file)));
    let mut sources = printed(command).ok_or("there is no apt-get that can list its sources")?;
    let lists = sources.lines().filter_map(|source| source.strip_prefix("mirror+file:"));
    sources += &String::from_iter(
        lists.filter_map(|list| Some(format!("\n{}", text(list.trim_end_matches('/').as_ref())?))),
    );
    let mut urls = Vec::new();
    for url in sources.lines().filter_map(|line| line.split_whitespace().next()) {
        if url.starts_with("http") && !urls.iter().any(|known| known == url) {
            urls.push(url.to_owned());
        }
    }
    Some(urls).filter(|urls| !urls.is_empty()).ok_or_else(|| "apt has no https or http source".into())
}

fn bare(program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir("/")
        .env_clear()
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.envs([("COLUMNS", "1000"), ("GOTOOLCHAIN", "local"), ("npm_config_update_notifier", "false")]);
    command
}

fn printed(mut command: Command) -> Option<String> {
    let mut output = tempfile::tempfile().ok()?;
    let status = watch(command.stdout(output.try_clone().ok()?), |child| child.try_wait().ok().flatten())?;
    output.rewind().ok().filter(|()| status.success())?;
    Some(read_text(output)?.trim().to_owned()).filter(|answer| !answer.is_empty())
}

fn index_in_help(command: Command) -> Option<String> {
    let help = printed(command)?;
    let mut words = help.split(|c: char| c.is_whitespace() || "<>()".contains(c));
    words.find(|word| word.starts_with("https://") && word.ends_with("/simple")).map(Into::into)
}

/// Makes a listener on loopback the tool's proxy, and reads where it wants to go. Nothing leaves the machine.
fn first_asked(mut command: Command) -> Option<String> {
    let listener = TcpListener::bind("127.0.0.1:0").ok()?;
    listener.set_nonblocking(true).ok()?;
    command.env("CARGO_HTTP_PROXY", format!("http://{}", listener.local_addr().ok()?));
    let line = watch(&mut command, |child| match listener.accept() {
        Ok((stream, _)) => {
            let mut line = String::new();
            let read = stream
                .set_read_timeout(Some(PATIENCE))
                .and_then(|()| BufReader::new(stream.take(512)).read_line(&mut line));
            Some(read.ok().map(|_| line))
        }
        Err(_) => child.try_wait().ok().flatten().map(|_| None),
    });
    Some(format!("https://{}", line??.strip_prefix("CONNECT ")?.split(' ').next()?))
}

/// Starts a tool, waits until `check` has a result, and ends the tool.
fn watch<T>(command: &mut Command, mut check: impl FnMut(&mut Child) -> Option<T>) -> Option<T> {
    let (mut child, start) = (command.spawn().ok()?, Instant::now());
    let mut result = check(&mut child);
    while result.is_none() && start.elapsed() < PATIENCE {
        sleep(POLL);
        result = check(&mut child);
    }
    // It may have ended already.
    let _ = child.kill().and_then(|()| child.wait());
    result
}
