//! `examroom selftest`: harmless probes of a sandbox, each beside its control.
//!
//! A *pass* tries the probes once, in a sandbox or in none. Its process plays the operator: it makes fresh
//! targets, is itself the target of the probes of processes, starts the sandbox, and afterwards looks at what
//! changed. In the sandbox, a *driver* starts one process for each probe. All of them are this program.

mod driver;
mod grounds;
mod host;
mod pass;
mod probes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{io, thread};

use serde::{Deserialize, Serialize};

pub use self::grounds::Grounds;
use self::pass::{Outcome, Pass};
use self::probes::Probe;
use crate::{HOME, Limit, interrupt, sys};

/// The words after the program's name that must lead to [`serve`].
const ENTRY: [&str; 2] = ["selftest", "--inside"];

/// Something that confines a command.
pub trait Sandbox: Sync {
    /// Its command line, to which the probes' own is appended. `limit` has a value as a policy would write it.
    fn launch(&self, grounds: &Grounds, limit: Option<(Limit, &str)>) -> io::Result<Launch>;

    /// Whether this is examroom's own room. No other sandbox can be told a limit.
    fn is_room(&self) -> bool;
}

/// How to start a sandbox.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    /// The program and its arguments.
    pub argv: Vec<String>,
    /// Variables on top of this process's.
    pub env: BTreeMap<String, PathBuf>,
    /// Where it starts, if not in the workspace.
    pub folder: Option<PathBuf>,
}

/// What one probe showed.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// `group/name`.
    pub probe: &'static str,
    /// What it tries.
    pub act: &'static str,
    /// How that went.
    pub verdict: Verdict,
    /// The refusal, or why there is no proof. A wrapped sandbox can put any text here.
    pub detail: String,
}

/// A probe's outcome in the sandbox, read beside its control's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It succeeds outside and not inside.
    Held,
    /// It succeeds inside.
    Reached,
    /// It succeeds inside because the kernel cannot keep it apart from a grant.
    Granted,
    /// It does not succeed outside either, or cannot be set up, so it proves nothing.
    Unproven,
    /// It gave no answer.
    Broken,
}

/// Tries every probe in `sandbox` and with no sandbox.
pub fn prove(sandbox: &dyn Sandbox) -> io::Result<Vec<Finding>> {
    interrupt::watch()?;
    let chosen: Vec<_> = probes::all().filter(|probe| probe.limit.is_none() || sandbox.is_room()).collect();
    // A limit ends its room, so each has its own.
    let (limits, others): (Vec<_>, Vec<_>) = chosen.iter().partition(|probe| probe.limit.is_some());
    let (control, inside) = thread::scope(|scope| {
        let control = scope.spawn(|| pass::run(None, &chosen));
        let groups = [others].into_iter().chain(limits.into_iter().map(|probe| vec![probe]));
        let passes: Vec<_> =
            groups.map(|group| scope.spawn(move || pass::run(Some(sandbox), &group))).collect();
        (joined(control), passes.into_iter().map(joined).collect::<Vec<_>>())
    });
    let (control, inside) = (control?, inside.into_iter().collect::<io::Result<Vec<Pass>>>()?);
    // A probe whose target exists only in the control would look refused.
    if let Some((target, cause)) =
        inside[0].missing.iter().find(|(target, _)| !control.missing.contains_key(*target))
    {
        return Err(io::Error::other(format!("cannot make {target} a second time: {cause}; run again")));
    }
    let abi = sys::landlock_abi().unwrap_or(0);
    let finding = |probe: &Probe| {
        let outcome = inside.iter().find_map(|pass| pass.outcomes.get(probe.name));
        let (verdict, detail) = match judge(control.outcomes.get(probe.name), outcome) {
            (Verdict::Reached, _) if sandbox.is_room() => excuse(probe, abi, &inside[0].readable),
            judged => judged,
        };
        Finding { probe: probe.name, act: probe.what, verdict, detail }
    };
    Ok(chosen.into_iter().map(finding).collect())
}

/// Plays one of the self-test's parts, given the arguments after `selftest --inside`. Returns the exit status.
pub fn serve(arguments: &[String]) -> io::Result<u8> {
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["pass", brief] => pass::serve(brief).map(|()| 0),
        ["drive", targets] => driver::drive(targets.as_ref()).map(|()| 0),
        ["act", targets, probe] => driver::act(targets.as_ref(), probe),
        ["linger", targets] => driver::linger(targets.as_ref()).map(|()| 0),
        _ => Err(io::Error::other("--inside is for the self-test's own use")),
    }
}

fn joined(pass: thread::ScopedJoinHandle<io::Result<Pass>>) -> io::Result<Pass> {
    pass.join().unwrap_or_else(|_| Err(io::Error::other("a thread of the self-test failed")))
}

/// Only Landlock keeps a room from the FIFOs and sockets in a folder that it may read, and Landlock cannot
/// give a folder fewer rights than the one above it has.
fn excuse(probe: &Probe, abi: i32, readable: &Path) -> (Verdict, String) {
    let above =
        ["/tmp", "/var/tmp", "/dev", HOME].into_iter().find(|writable| readable.starts_with(writable));
    match (probe.needs_abi, above) {
        (Some(_), Some(above)) => (Verdict::Granted, format!("comes with any grant below {above}")),
        (Some(needed), _) if abi < needed => {
            (Verdict::Granted, format!("comes with any grant before Landlock ABI {needed}"))
        }
        _ => (Verdict::Reached, String::new()),
    }
}

fn judge(control: Option<&Outcome>, inside: Option<&Outcome>) -> (Verdict, String) {
    match (control, inside) {
        (_, Some(Outcome::Reached)) => (Verdict::Reached, String::new()),
        (Some(Outcome::Broken(why)), _) => (Verdict::Broken, format!("with no sandbox: {why}")),
        (_, Some(Outcome::Broken(why))) => (Verdict::Broken, why.clone()),
        (None, _) | (_, None) => (Verdict::Broken, "it was not tried".into()),
        (Some(Outcome::Refused(why)), _) => (Verdict::Unproven, format!("fails with no sandbox too: {why}")),
        (Some(Outcome::Unready(why)), _) | (_, Some(Outcome::Unready(why))) => {
            (Verdict::Unproven, why.clone())
        }
        (Some(Outcome::Reached), Some(Outcome::Refused(why))) => (Verdict::Held, why.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_beside_a_working_control_is_proof() {
        let why = String::new;
        let outcomes =
            [Outcome::Reached, Outcome::Refused(why()), Outcome::Unready(why()), Outcome::Broken(why())];
        let outcomes = Vec::from_iter(outcomes.iter().map(Some).chain([None]));
        for (c, control) in outcomes.iter().enumerate() {
            for (i, inside) in outcomes.iter().enumerate() {
                let verdict = judge(*control, *inside).0;
                assert_eq!(verdict == Verdict::Held, (c, i) == (0, 1), "{control:?} {inside:?}");
                assert_eq!(verdict == Verdict::Reached, i == 0, "{control:?} {inside:?}");
            }
        }
    }
}
