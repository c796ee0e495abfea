//! `examroom doctor`.

use std::env;
use std::path::Path;

use clap::Args;
use examroom_grader::Fault;
use examroom_policies::{Ceiling, printable};
use examroom_runner::Folders;
use examroom_sandbox::native::{Check, CheckState, examine};
use examroom_sandbox::{Site, Waiver};
use serde_json::json;

use super::{DONE, FAILED};
use crate::terminal::{say, table};

const FORMAT_VERSION: u32 = 1;
const APPARMOR_PROFILE: &str = include_str!("doctor/apparmor.profile");

#[derive(Args)]
pub(crate) struct DoctorFlags {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print the AppArmor profile that lets this binary make namespaces, as Ubuntu 24.04 requires
    #[arg(long, conflicts_with = "json")]
    apparmor_profile: bool,
}

pub(super) fn doctor(flags: &DoctorFlags) -> Result<u8, Fault> {
    if flags.apparmor_profile {
        let program = env::current_exe().map_err(Fault::file("find", "/proc/self/exe".as_ref()))?;
        return say(apparmor_profile(&program)?.trim_end()).map(|()| DONE);
    }
    let mut checks = match Folders::find().and_then(|folders| Ok(Site::create(&folders.rooms())?)) {
        Ok(site) => examine(&site),
        Err(fault) => vec![
            Check::new("folders", CheckState::Missing, fault)
                .fix("Set XDG_CACHE_HOME and XDG_STATE_HOME to folders of your own."),
        ],
    };
    let ceiling = Ceiling::system();
    checks.push(match &ceiling {
        Ok(None) => Check::new("system-policy", CheckState::Ok, "there is none"),
        Ok(Some(ceiling)) => {
            Check::new("system-policy", CheckState::Ok, format!("{} applies", ceiling.name()))
        }
        Err(error) => Check::new("system-policy", CheckState::Missing, error)
            .fix("No room starts until an administrator corrects or removes it."),
    });

    let missing = checks.iter().filter(|check| check.state == CheckState::Missing);
    let is_permitted = |waiver: &Waiver| {
        let mut given_up =
            [*waiver].into_iter().chain((*waiver == Waiver::Seccomp).then_some(Waiver::Watcher));
        given_up.all(|waiver| ceiling.iter().flatten().all(|ceiling| ceiling.allows_without(waiver.name())))
    };
    // `None` if no flag can make a room start.
    let without: Option<Vec<_>> = missing.map(|check| check.without.filter(is_permitted)).collect();
    let ready = without.as_ref().is_some_and(Vec::is_empty);
    if flags.json {
        say(json!({ "version": FORMAT_VERSION, "ready": ready, "without": without, "checks": checks }))?;
    } else {
        print(&checks, without.as_deref())?;
    }
    Ok(if ready { DONE } else { FAILED })
}

fn print(checks: &[Check], without: Option<&[Waiver]>) -> Result<(), Fault> {
    let word = |state| match state {
        CheckState::Ok => "ok",
        CheckState::Limited => "limited",
        CheckState::Missing => "MISSING",
        CheckState::Untried => "untried",
    };
    let rows =
        checks.iter().map(|check| [check.name.clone(), word(check.state).into(), check.detail.clone()]);
    say(table(["CHECK", "STATE", "DETAIL"], rows))?;
    for check in checks {
        let Some(fix) = &check.fix else { continue };
        say(format_args!("\n{}:", check.name))?;
        fix.lines().try_for_each(|line| say(format_args!("  {}", printable(line))))?;
    }
    match without {
        Some([]) => say("\nRooms start here. `examroom selftest` shows what they contain."),
        Some(waivers) => {
            let names = Vec::from_iter(waivers.iter().map(|waiver| waiver.name())).join(",");
            let costs = Vec::from_iter(waivers.iter().map(|waiver| waiver.cost())).join("; ");
            say(format_args!(
                "\nUntil that is fixed, rooms start only with `--without {names}`: then {costs}."
            ))
        }
        None => say("\nNo room can start here until that is fixed."),
    }
}

/// Refuses a path in which AppArmor could see a pattern, and so grant other programs too.
fn apparmor_profile(program: &Path) -> Result<String, Fault> {
    let is_plain = |path: &&str| path.chars().all(|c| c.is_alphanumeric() || "/._-+ ".contains(c));
    let path = program.to_str().filter(is_plain).ok_or_else(|| {
        Fault::input(format_args!(
            "a profile cannot name {} exactly; install examroom in /usr/local/bin, and ask that copy",
            program.display()
        ))
    })?;
    Ok(APPARMOR_PROFILE.replace("{program}", path))
}
