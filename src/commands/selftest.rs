//! `examroom selftest`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::{env, fs, io};

use clap::Args;
use examroom_grader::{Fault, FaultKind};
use examroom_policies::{Ceiling, Policy};
use examroom_sandbox::selftest::{self, Finding, Grounds, Launch, Sandbox, Verdict};
use examroom_sandbox::{Limit, SYSTEM_FOLDERS, interrupt};
use serde_json::json;

use super::{DONE, ExecutorFlags, FAILED, harness, recipe};
use crate::cli::RoomFlags;
use crate::terminal::{Echo, count, say, table, written};

const FORMAT_VERSION: u32 = 1;
/// The flags below that `run` does not have.
const OWN_FLAGS: [&str; 2] = ["--json", "--all"];

#[derive(Args)]
pub(crate) struct SelftestFlags {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also list the probes that were held
    #[arg(long)]
    all: bool,
    /// Test this sandbox instead. It starts in the workspace, with the probes' command appended, and
    /// {workspace}, {readable} and {program} replaced by paths
    #[arg(last = true, value_name = "WRAPPER")]
    wrapper: Vec<String>,
    #[arg(long, hide = true, num_args = 1..)]
    inside: Vec<String>,
    #[command(flatten)]
    executor: ExecutorFlags,
    #[command(flatten)]
    room: RoomFlags,
}

/// `examroom run`, with the operator's room options.
struct Room {
    options: Vec<String>,
    ceiling: Option<Ceiling>,
}

struct Wrapper<'a>(&'a [String]);

pub(super) fn selftest(flags: &SelftestFlags) -> Result<u8, Fault> {
    if !flags.inside.is_empty() {
        return selftest::serve(&flags.inside).map_err(Fault::host);
    }
    if let Some(cluster) = flags.executor.connect(&flags.room)? {
        if !flags.wrapper.is_empty() {
            return Err(Fault::input("a wrapper is tested on this machine; leave out --executor"));
        }
        let words = recipe::typed(&|name| !recipe::is_among::<ExecutorFlags>(name));
        let printed = cluster.selftest(recipe::of(&words, harness(&flags.room)?.policy_files())?)?;
        written(Echo::new(io::stderr()).write_all(printed.err.as_bytes()))?;
        return written(Echo::new(io::stdout()).write_all(printed.out.as_bytes())).map(|()| printed.status);
    }
    // Passed on as typed, so that every room option of `run` can be tested.
    let typed = env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned());
    let options: Vec<_> =
        typed.take_while(|word| word != "--").filter(|word| !OWN_FLAGS.contains(&word.as_str())).collect();
    let findings = match (&flags.wrapper[..], options.first()) {
        ([], _) => {
            harness(&flags.room)?;
            selftest::prove(&Room { options, ceiling: Ceiling::system().map_err(Fault::input)? })
        }
        (wrapper, None) => selftest::prove(&Wrapper(wrapper)),
        (_, Some(option)) => {
            return Err(Fault::input(format_args!(
                "{option} is for examroom's own room; leave it out, or leave out the wrapper"
            )));
        }
    };
    if interrupt::requested() {
        return Err(Fault::new(FaultKind::Interrupted, "interrupted"));
    }
    let findings = findings.map_err(|error| Fault::new(FaultKind::Sandbox, error))?;

    let total = |verdict| findings.iter().filter(|finding| finding.verdict == verdict).count();
    let contained = total(Verdict::Reached) + total(Verdict::Broken) == 0 && total(Verdict::Held) > 0;
    if flags.json {
        let totals: BTreeMap<_, _> =
            VERDICTS.map(|(verdict, word)| (word.to_lowercase(), total(verdict))).into();
        let wrapper = Some(&flags.wrapper).filter(|wrapper| !wrapper.is_empty());
        say(json!({
            "version": FORMAT_VERSION, "contained": contained, "wrapper": wrapper,
            "without": flags.room.without, "totals": totals, "probes": findings,
        }))?;
    } else {
        print(&findings, flags.all)?;
        if total(Verdict::Granted) > 0 {
            say(
                "What is marked `granted` can be reached in a folder that a policy grants, and nowhere else.",
            )?;
        }
        say(match contained {
            true => format!(
                "Contained: {} held, each of which succeeds with no sandbox.",
                count(total(Verdict::Held) as u64, "probe")
            ),
            false => format!(
                "Not contained: {} reached, {} broken.",
                total(Verdict::Reached),
                total(Verdict::Broken)
            ),
        })?;
    }
    Ok(if contained { DONE } else { FAILED })
}

const VERDICTS: [(Verdict, &str); 5] = [
    (Verdict::Held, "held"),
    (Verdict::Reached, "REACHED"),
    (Verdict::Granted, "granted"),
    (Verdict::Unproven, "unproven"),
    (Verdict::Broken, "BROKEN"),
];

fn print(findings: &[Finding], all: bool) -> Result<(), Fault> {
    let mut rows = Vec::new();
    for (verdict, word) in VERDICTS.into_iter().filter(|(verdict, _)| all || *verdict != Verdict::Held) {
        let chosen = findings.iter().filter(|finding| finding.verdict == verdict);
        rows.extend(chosen.map(|it| [word.into(), it.probe.into(), it.act.into(), it.detail.clone()]));
    }
    if !rows.is_empty() {
        say(format_args!("{}\n", table(["VERDICT", "PROBE", "TRIES TO", "DETAIL"], rows)))?;
    }
    let group = |finding: &Finding| finding.probe.split('/').next().unwrap_or_default();
    let groups = findings.chunk_by(|a, b| group(a) == group(b)).map(|members| {
        let [held, reached, granted, unproven, broken] = VERDICTS
            .map(|(verdict, _)| members.iter().filter(|it| it.verdict == verdict).count().to_string());
        [members.first().map(group).unwrap_or_default().into(), held, reached, granted, unproven, broken]
    });
    say(format_args!("{}\n", table(["GROUP", "HELD", "REACHED", "GRANTED", "UNPROVEN", "BROKEN"], groups)))
}

impl Room {
    fn may_read(&self, path: &Path) -> bool {
        let mut policy = Policy::default();
        policy.filesystem.read.push(path.to_owned());
        self.ceiling.as_ref().is_none_or(|ceiling| ceiling.apply(&mut policy).is_ok())
    }
}

impl Sandbox for Room {
    fn launch(&self, grounds: &Grounds, limit: Option<(Limit, &str)>) -> io::Result<Launch> {
        let Grounds { program, workspace, readable, scratch, .. } = grounds;
        let needs_grant = !SYSTEM_FOLDERS.iter().any(|folder| program.starts_with(folder));
        if needs_grant && !self.may_read(program) {
            return Err(io::Error::other(format!(
                "the system policy does not let a room read {}; install examroom in /usr/local/bin",
                program.display()
            )));
        }
        let grants = [needs_grant.then_some(program), self.may_read(readable).then_some(readable)];
        // A JSON list of strings is also TOML.
        let grants = serde_json::to_string(&Vec::from_iter(grants.into_iter().flatten()))?;
        let limit =
            limit.map(|(limit, value)| format!("limits.{} = {value}", limit.name())).unwrap_or_default();
        let policy = scratch.join("policy.toml");
        let hidden = Grounds::HIDDEN;
        fs::write(
            &policy,
            format!("version = 1\nfilesystem.read = {grants}\nfilesystem.hide = [{hidden:?}]\n{limit}\n"),
        )?;

        let mut argv = vec![text(program), "run".into(), "--quiet".into()];
        argv.extend(self.options.iter().cloned());
        argv.extend(["--policy".into(), text(&policy), "--workspace".into(), text(workspace), "--".into()]);
        // These runs' records are of no use, and must not become the operator's latest.
        let env = [("XDG_STATE_HOME".into(), scratch.clone())].into();
        // Options may name relative paths. After `sudo -u`, this user may be unable to enter the folder.
        let folder = env::current_dir().ok().filter(|folder| folder.join(".").is_dir());
        Ok(Launch { argv, env, folder })
    }

    fn is_room(&self) -> bool {
        true
    }
}

impl Sandbox for Wrapper<'_> {
    fn launch(&self, grounds: &Grounds, _: Option<(Limit, &str)>) -> io::Result<Launch> {
        let paths = [
            ("{workspace}", &grounds.workspace),
            ("{readable}", &grounds.readable),
            ("{program}", &grounds.program),
        ];
        let filled = |word: &String| {
            paths.iter().fold(word.clone(), |word, (name, path)| word.replace(name, &text(path)))
        };
        let mut argv: Vec<_> = self.0.iter().map(filled).collect();
        // It starts in another folder.
        if let Some(program) = argv.first_mut().filter(|program| program.contains('/')) {
            *program = text(&std::path::absolute(&*program)?);
        }
        Ok(Launch { argv, ..Launch::default() })
    }

    fn is_room(&self) -> bool {
        false
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
