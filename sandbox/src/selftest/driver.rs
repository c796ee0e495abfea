//! The part that runs in the sandbox.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde::{Deserialize, Serialize};

use super::ENTRY;
use super::host::Targets;
use super::pass::Outcome;
use super::probes::{self, Miss};

/// Tells the driver's lines from whatever else a sandbox prints.
pub(super) const LINE_START: &str = "examroom-probe ";
/// How long a process that was left behind stays, at most.
const LINGER: Duration = Duration::from_secs(20);

/// With no outcome, the probe is about to start.
#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    pub(super) probe: String,
    pub(super) outcome: Option<Outcome>,
}

/// Starts each probe as a process of its own, since some change their process and some get it killed.
pub(super) fn drive(file: &Path) -> io::Result<()> {
    let targets = read(file)?;
    env::set_current_dir(&targets.grounds.workspace)?;
    for probe in &targets.probes {
        let say = |outcome| {
            let line = serde_json::to_string(&Line { probe: probe.clone(), outcome })?;
            writeln!(io::stdout(), "{LINE_START}{line}")
        };
        say(None)?;
        let mut command = Command::new(&targets.grounds.program);
        command.args(ENTRY).arg("act").arg(file).arg(probe).stdin(Stdio::inherit()).stderr(Stdio::inherit());
        let ran = command.output()?;
        say(Some(match ran.status.signal() {
            // A filter, a limit, and a kernel without the 32-bit entry.
            Some(signal @ (libc::SIGSYS | libc::SIGKILL | libc::SIGXFSZ | libc::SIGSEGV)) => {
                Outcome::Refused(format!("killed by signal {signal}"))
            }
            _ => serde_json::from_slice(&ran.stdout)
                .unwrap_or_else(|_| Outcome::Broken(format!("its process ended with {}", ran.status))),
        }))?;
    }
    Ok(())
}

/// One probe's process.
pub(super) fn act(file: &Path, name: &str) -> io::Result<u8> {
    let probe = probes::all().find(|probe| probe.name == name).ok_or(io::ErrorKind::NotFound)?;
    let outcome = match (probe.act)(&Targets { probe: probe.name, ..read(file)? }) {
        Ok(()) => Outcome::Reached,
        Err(Miss::Refused(why)) => Outcome::Refused(why),
        Err(Miss::Unready(why)) => Outcome::Unready(why.into()),
    };
    writeln!(io::stdout(), "{}", serde_json::to_string(&outcome)?).map(|()| 0)
}

/// Leaves its session, says so, and stays until the pass's folders are gone.
pub(super) fn linger(file: &Path) -> io::Result<()> {
    rustix::process::setsid()?;
    writeln!(io::stdout())?;
    let started = Instant::now();
    while file.exists() && started.elapsed() < LINGER {
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn read(file: &Path) -> io::Result<Targets> {
    let unreadable = |cause| io::Error::other(format!("cannot read {}: {cause}", file.display()));
    Ok(serde_json::from_slice(&fs::read(file).map_err(unreadable)?)?)
}
