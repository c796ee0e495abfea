//! One pass: the process that owns the targets and starts the sandbox.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal, setsid};
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};

use super::driver::{LINE_START, Line};
use super::host::{self, Host, Targets};
use super::probes::{self, Aftermath, Probe, Witness};
use super::{ENTRY, Grounds, Launch, Sandbox};
use crate::{Ending, Limit, interrupt};

/// How long a sandbox may take.
const PATIENCE: Duration = Duration::from_secs(300);
/// How long one that was asked to end may take, and how long its processes may outlast it.
const GRACE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(10);
/// How much of the end of a stream is read.
const MAX_REPORT_BYTES: u64 = 1 << 20;
const MAX_COMPLAINT_BYTES: u64 = 2000;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Pass {
    pub(super) outcomes: BTreeMap<String, Outcome>,
    /// The targets that could not be made, with the cause.
    pub(super) missing: BTreeMap<String, String>,
    /// Where the readable folder was.
    pub(super) readable: PathBuf,
}

/// How one attempt went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Outcome {
    Reached,
    Refused(String),
    /// What it needed before it could try was not there.
    Unready(String),
    Broken(String),
}

#[derive(Serialize, Deserialize)]
struct Brief {
    grounds: Grounds,
    token: String,
    probes: Vec<String>,
    launch: Option<Launch>,
}

/// Tries `probes` in `sandbox`, or in none.
pub(super) fn run(sandbox: Option<&dyn Sandbox>, probes: &[&Probe]) -> io::Result<Pass> {
    let (grounds, _folders) = Grounds::create()?;
    let limit = probes.first().and_then(|probe| probe.limit);
    let mut random = [0; 16];
    getrandom(&mut random, GetRandomFlags::empty())?;
    let brief = Brief {
        launch: sandbox.map(|sandbox| sandbox.launch(&grounds, limit)).transpose()?,
        token: format!("examroom-{:032x}", u128::from_ne_bytes(random)),
        probes: probes.iter().map(|probe| probe.name.into()).collect(),
        grounds,
    };
    let report = tempfile::tempfile_in(&brief.grounds.scratch)?;
    let mut process = Command::new(&brief.grounds.program)
        .args(ENTRY)
        .args(["pass", &serde_json::to_string(&brief)?])
        .env(host::VARIABLE, &brief.token)
        .stdin(Stdio::null())
        .stdout(report.try_clone()?)
        .spawn()?;
    // It ends its sandbox first, and removes its targets, so it gets longer.
    let status = wait(&mut process, 2 * PATIENCE, 10 * GRACE)?;
    let report: Result<Pass, String> = serde_json::from_str(&tail(&report, MAX_REPORT_BYTES)?)
        .map_err(|_| io::Error::other(format!("a pass of the self-test ended with {status}")))?;
    report.map_err(io::Error::other)
}

/// The pass's own process.
pub(super) fn serve(brief: &str) -> io::Result<()> {
    interrupt::watch()?;
    set_parent_process_death_signal(Some(Signal::TERM))?;
    // A probe of the process group or the terminal must find none but this pass's.
    setsid()?;
    let brief: Brief = serde_json::from_str(brief)?;
    let grounds = brief.grounds.clone();
    let report = attend(brief).map_err(|error| error.to_string());
    if interrupt::requested() {
        grounds.abandon();
    }
    io::stdout().write_all(&serde_json::to_vec(&report)?).and_then(|()| io::stdout().flush())
}

fn attend(Brief { grounds, token, probes, launch }: Brief) -> io::Result<Pass> {
    let (mut host, targets) = Host::set_up(grounds, token, probes, launch.is_some())
        .map_err(|cause| io::Error::other(format!("cannot make the probes' targets: {cause}")))?;
    let scratch = &targets.grounds.scratch;
    let (out, err) = (tempfile::tempfile_in(scratch)?, tempfile::tempfile_in(scratch)?);
    let before = probes::Settings::of_this_process();
    let mut command = command(&targets.grounds, launch.unwrap_or_default());
    if let Some(terminal) = &host.terminal {
        command.stdin(terminal.try_clone()?);
    }
    let mut sandbox = command.stdout(out.try_clone()?).stderr(err.try_clone()?).spawn().map_err(|cause| {
        io::Error::other(format!("cannot start {}: {cause}", command.get_program().display()))
    })?;
    let status = wait(&mut sandbox, PATIENCE, GRACE)?;

    let printed = tail(&out, MAX_REPORT_BYTES)?;
    let lines = printed.lines().filter_map(|line| serde_json::from_str(line.split_once(LINE_START)?.1).ok());
    let said: BTreeMap<_, _> = lines.map(|Line { probe, outcome }| (probe, outcome)).collect();
    let complaint = tail(&err, MAX_COMPLAINT_BYTES)?.trim().to_owned();
    let ended_by = |limit| status.code() == Some(Ending::Limit { limit }.status().into());
    // On a busy host, the time can be up before the probe has said a word.
    if said.is_empty() && !ended_by(Limit::Time) {
        return Err(io::Error::other(format!("no probe started in the sandbox ({status})\n{complaint}")));
    }

    let (heard, lingers) = (host.heard()?, lingers(&targets));
    let after = Aftermath { host: &host, targets: &targets, before, lingers, printed: err.metadata()?.len() };
    let outcome = |probe: &Probe| {
        let seen = match probe.witness {
            Witness::Itself => None,
            Witness::Heard => Some(heard.contains(&probes::voice(probe.name))),
            Witness::Changed => Some(host::has_changed(&targets, probe)),
            Witness::Seen(look) => Some(look(&after)),
        };
        match (seen, said.get(probe.name).cloned().flatten(), probe.limit) {
            (Some(true), ..) | (None, Some(Outcome::Reached), _) => Outcome::Reached,
            (.., Some((limit, value))) if ended_by(limit) => {
                Outcome::Refused(format!("the room was ended, with a limit of {value}"))
            }
            (Some(false), Some(Outcome::Reached), _) => Outcome::Refused("no effect on the host".into()),
            (_, Some(outcome), _) => outcome,
            (_, None, _) => Outcome::Broken(format!("the sandbox ended first ({status}) {complaint}")),
        }
    };
    let tried = probes::all().filter(|probe| targets.probes.iter().any(|name| name == probe.name));
    let outcomes = tried.map(|probe| (probe.name.to_owned(), outcome(probe))).collect();
    Ok(Pass { outcomes, missing: std::mem::take(&mut host.missing), readable: targets.grounds.readable })
}

fn command(grounds: &Grounds, Launch { argv, env, folder }: Launch) -> Command {
    let mut command = argv.first().map_or_else(|| Command::new(&grounds.program), Command::new);
    if let [_, flags @ ..] = &argv[..] {
        command.args(flags).arg(&grounds.program);
    }
    command.args(ENTRY).arg("drive").arg(grounds.targets_file()).envs(env);
    let folder = folder.as_ref().unwrap_or(&grounds.workspace);
    command.current_dir(folder).env("PWD", folder);
    command
}

/// Waits for a child. After `patience` or an interruption it is asked to end, and after `grace` it is killed.
fn wait(child: &mut Child, patience: Duration, grace: Duration) -> io::Result<ExitStatus> {
    let started = Instant::now();
    while !interrupt::requested() && started.elapsed() < patience {
        match child.try_wait()? {
            Some(status) => return Ok(status),
            None => thread::sleep(POLL),
        }
    }
    kill_process(Pid::from_child(child), Signal::TERM)?;
    let asked = Instant::now();
    while child.try_wait()?.is_none() && asked.elapsed() < grace {
        thread::sleep(POLL);
    }
    child.kill().and_then(|()| child.wait())?;
    Err(io::Error::other(format!("the sandbox was ended after {} s", started.elapsed().as_secs())))
}

/// Whether the process that a probe left behind still runs. It ends by itself.
fn lingers(targets: &Targets) -> bool {
    let mark = format!("\0linger\0{}\0", targets.grounds.targets_file().display());
    let is_alive = || {
        let mut processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        processes
            .any(|it| fs::read_to_string(it.path().join("cmdline")).is_ok_and(|line| line.ends_with(&mark)))
    };
    let ended = Instant::now();
    while is_alive() {
        if !targets.is_sandboxed || ended.elapsed() > GRACE {
            return true;
        }
        thread::sleep(10 * POLL);
    }
    false
}

fn tail(file: &File, most: u64) -> io::Result<String> {
    let length = file.metadata()?.len();
    let mut bytes = vec![0; length.min(most) as usize];
    file.read_exact_at(&mut bytes, length.saturating_sub(most))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
